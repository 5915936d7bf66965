//! From a batch of records to a chunk for each sink: decode, steps, encode.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::steps;
use crate::error::ServiceError;
use crate::format::{RecordDecoder, require_values};
use crate::lookup::Cache;
use crate::plan::{Branch, Plan, Step, Unrepeatable};
use crate::sink::{Changes, Chunk, Encoder, Sink};
use crate::source::Batch;
use crate::telemetry::{self, Counter};
use crate::value::{Arena, BatchContext, RecordError, Row, RowKind, Rows};

/// What several records may grow to at any step. Past it they are done in parts.
const BATCH_BYTES: usize = 16 << 20;
/// What one record may grow to.
const RECORD_BYTES: usize = 512 << 20;

pub struct Transform {
    inputs: Vec<Input>,
    caches: Vec<Arc<Cache>>,
    outputs: Vec<Output>,
    stops_at_bad_record: bool,
    drops_null_rows: bool,
    filtered: Counter,
}

struct Input {
    decoder: RecordDecoder,
    width: usize,
    branches: Vec<(Branch, Vec<Unrepeatable>)>,
    records_in: Counter,
}

struct Output {
    encoder: Box<dyn Encoder>,
    names: Vec<String>,
    not_null: Vec<(usize, String)>,
    /// Empty unless the sink deletes by it.
    key: Vec<usize>,
    /// Of the last chunk, to size the next.
    bytes_per_row: AtomicUsize,
}

pub struct Transformed {
    pub batch: Arc<Batch>,
    pub records: Range<u32>,
    /// One for each sink. Without dead letters they end before the first bad record.
    pub chunks: Vec<Chunk>,
    pub bad: BTreeMap<u32, (&'static str, RecordError)>,
}

impl Transform {
    pub fn new(
        plan: Plan,
        decoders: Vec<RecordDecoder>,
        caches: Vec<Arc<Cache>>,
        sinks: &[Arc<dyn Sink>],
        stops_at_bad_record: bool,
        drops_null_rows: bool,
    ) -> Self {
        let inputs = plan
            .sources
            .iter()
            .zip(decoders)
            .map(|(source, decoder)| Input {
                decoder,
                width: source.columns.len(),
                branches: source
                    .branches
                    .iter()
                    .map(|branch| (branch.clone(), Unrepeatable::along(&plan, source, branch)))
                    .collect(),
                records_in: records_in(&source.table.name),
            });
        let outputs = plan.sinks.iter().zip(sinks).map(|(table, sink)| Output {
            encoder: sink.encoder(),
            names: table
                .columns
                .iter()
                .map(|column| column.name.clone())
                .collect(),
            not_null: (table.columns.iter().enumerate())
                .filter(|(_, column)| column.not_null)
                .map(|(position, column)| (position, column.name.clone()))
                .collect(),
            key: if sink.changes() == Changes::Keyed {
                table.primary_key.clone()
            } else {
                Vec::new()
            },
            bytes_per_row: AtomicUsize::new(0),
        });
        let filtered = telemetry::counter(
            "rows_filtered",
            "Rows that a condition or an inner join left out",
            &[],
        );
        Self {
            inputs: inputs.collect(),
            caches,
            outputs: outputs.collect(),
            stops_at_bad_record,
            drops_null_rows,
            filtered,
        }
    }

    /// None if the records grow too large together.
    pub async fn apply(
        &self,
        batch: &Arc<Batch>,
        records: Range<u32>,
    ) -> Result<Option<Transformed>, ServiceError> {
        let limit = if records.len() == 1 {
            RECORD_BYTES
        } else {
            BATCH_BYTES
        };
        let mut work = BatchContext {
            limit,
            arena: Arena::with_capacity(batch.size()),
            ..BatchContext::default()
        };
        let mut arrivals: Vec<Vec<Rows>> = vec![Vec::new(); self.outputs.len()];
        let (mut read, mut filtered) = (Vec::new(), 0);
        for (table, input) in self.inputs.iter().enumerate() {
            let (decoded, count) = input.decode(table, batch, records.clone(), &mut work);
            read.push(count);
            for (branch, unrepeatable) in input.branches.iter().filter(|_| !decoded.is_empty()) {
                arrivals[branch.sink].push(
                    self.follow(branch, unrepeatable, &decoded, &mut work, &mut filtered)
                        .await?,
                );
            }
        }
        let chunks = self.encode(batch, &records, &arrivals, &mut work, &mut filtered);
        if work.overfull && records.len() > 1 {
            return Ok(None);
        } else if work.overfull {
            work.reject(
                records.start,
                "expression",
                RecordError::new("its rows are larger than the limit of 512 MiB"),
            );
        }
        for (input, count) in self.inputs.iter().zip(read) {
            input.records_in.inc_by(count);
        }
        self.filtered.inc_by(filtered as u64);
        Ok(Some(Transformed {
            batch: Arc::clone(batch),
            records,
            chunks,
            bad: work.bad,
        }))
    }

    async fn follow(
        &self,
        branch: &Branch,
        unrepeatable: &[Unrepeatable],
        decoded: &Rows,
        work: &mut BatchContext,
        filtered: &mut usize,
    ) -> Result<Rows, ServiceError> {
        let mut rows = None;
        for (index, (step, unrepeatable)) in branch.steps.iter().zip(unrepeatable).enumerate() {
            let input = rows.as_ref().unwrap_or(decoded);
            let names = if index + 1 == branch.steps.len() {
                &self.outputs[branch.sink].names[..]
            } else {
                &[]
            };
            let output = match step {
                Step::Filter(condition) => steps::filter(condition, unrepeatable, input, work),
                Step::Project(values) => steps::project(values, names, unrepeatable, input, work),
                Step::Unnest(unnest) => steps::unnest(unnest, unrepeatable, input, work),
                Step::Join(join) => self.caches[join.lookup].join(join, input, work).await?,
            };
            if matches!(step, Step::Filter(_) | Step::Join(_)) {
                *filtered += unmatched(input, &output, work);
            }
            rows = Some(output);
        }
        Ok(rows.unwrap_or_else(|| decoded.clone()))
    }

    fn encode(
        &self,
        batch: &Arc<Batch>,
        records: &Range<u32>,
        arrivals: &[Vec<Rows>],
        work: &mut BatchContext,
        filtered: &mut usize,
    ) -> Vec<Chunk> {
        let known_bad = work.bad.len();
        let mut chunks = Vec::new();
        for (output, arrivals) in self.outputs.iter().zip(arrivals) {
            let rows: usize = arrivals.iter().map(Rows::len).sum();
            let expected_bytes =
                (output.bytes_per_row.load(Ordering::Relaxed) * rows).min(BATCH_BYTES);
            let mut chunk = Chunk::new(
                Arc::clone(batch),
                records.clone(),
                expected_bytes + expected_bytes / 8,
            );
            *filtered += match &arrivals[..] {
                [only] => self.fill(&mut chunk, output, only.iter(), work),
                several => {
                    // An update may leave by one branch and arrive by another, and must leave first.
                    let mut merged: Vec<_> = several.iter().flat_map(Rows::iter).collect();
                    merged.sort_by_key(|row| (row.tag.record, !row.tag.kind.retracts()));
                    self.fill(&mut chunk, output, merged.into_iter(), work)
                }
            };
            output
                .bytes_per_row
                .store(chunk.bytes().len() / rows.max(1), Ordering::Relaxed);
            chunks.push(chunk);
        }
        match work.bad.keys().next() {
            _ if work.overfull => chunks.clear(),
            Some(first) if self.stops_at_bad_record => chunks
                .iter_mut()
                .for_each(|chunk| chunk.retain(|_, record| record < *first)),
            _ if work.bad.len() > known_bad => chunks
                .iter_mut()
                .for_each(|chunk| chunk.retain(|_, record| !work.is_bad(record))),
            _ => {}
        }
        chunks
    }

    /// Returns how many rows were dropped for a NULL.
    fn fill<'a>(
        &self,
        chunk: &mut Chunk,
        output: &Output,
        rows: impl Iterator<Item = Row<'a>>,
        work: &mut BatchContext,
    ) -> usize {
        let (mut rows, mut dropped) = (rows.peekable(), 0);
        while let Some(row) = rows.next() {
            work.overfull |= chunk.bytes().len() > work.limit;
            if work.overfull {
                break;
            }
            let replaces = |next: &Row<'_>| {
                let same_key = work.arena.same_key(&output.key, row.cells, next.cells);
                let is_written =
                    !self.drops_null_rows || require_values(&output.not_null, next.cells).is_ok();
                next.tag.record == row.tag.record
                    && !next.tag.kind.retracts()
                    && same_key
                    && is_written
            };
            if work.is_bad(row.tag.record)
                || (row.tag.kind == RowKind::UpdateBefore
                    && !output.key.is_empty()
                    && rows.peek().is_some_and(replaces))
            {
                continue;
            }
            let complete = if row.tag.kind.retracts() {
                Ok(())
            } else {
                require_values(&output.not_null, row.cells)
            };
            if complete.is_err() && self.drops_null_rows {
                dropped += 1;
            } else if let Err(error) = complete.and_then(|()| {
                chunk.push(row.tag, |out| output.encoder.encode(row, &work.arena, out))
            }) {
                work.reject(row.tag.record, "sink", error);
            }
        }
        dropped
    }
}

impl Input {
    /// Also counts the records that were for this table.
    fn decode(
        &self,
        table: usize,
        batch: &Batch,
        records: Range<u32>,
        work: &mut BatchContext,
    ) -> (Rows, u64) {
        let (mut rows, mut count) = (Rows::with_capacity(self.width, records.len()), 0);
        for (lease, run) in batch
            .runs(records)
            .filter(|(lease, _)| lease.tables.contains(&table) && lease.is_held())
        {
            count += run.len() as u64;
            for index in run {
                if let Err(error) = self.decoder.decode(
                    &lease.partition,
                    &batch.record(index),
                    index,
                    &mut rows,
                    &mut work.arena,
                ) {
                    work.reject(index, "decode", error);
                }
            }
        }
        (rows, count)
    }
}

pub fn records_in(table: &str) -> Counter {
    telemetry::counter(
        "records_in",
        "Records that a source table has read",
        &[("table", table)],
    )
}

/// How many fewer rows of good records a step gave than it took.
fn unmatched(input: &Rows, output: &Rows, work: &BatchContext) -> usize {
    let good = |rows: &Rows| {
        if work.bad.is_empty() {
            rows.len()
        } else {
            rows.iter()
                .filter(|row| !work.is_bad(row.tag.record))
                .count()
        }
    };
    good(input).saturating_sub(good(output))
}
