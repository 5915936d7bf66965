//! From records to a chunk for each sink: decode, bind, follow each branch, encode.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::binder::{Binder, Bound, BoundSchema, SchemaWait};
use super::encode::{BoundSink, encode};
use super::inbox::Part;
use super::operators;
use super::pending::RecordErrors;
use super::program::Program;
use crate::delivery::Batch;
use crate::error::ServiceError;
use crate::format::{Decoded, Run};
use crate::lookup::{Joined, MissingKeys};
use crate::plan::{Join, Step, TableTransform};
use crate::sink::{Changes, Chunk, Target};
use crate::value::{Arena, BatchContext, Row, RowKind, RowTag, Rows};

/// One worker's.
pub struct Transform<'a> {
    program: &'a Program,
    binder: Binder<'a>,
    stops_at_bad_record: bool,
    drops_null_rows: bool,
}

pub enum Attempt {
    Done(Transformed),
    /// The rows need more memory than they were given.
    TooLarge,
}

/// What a part's joins have done about their retry hints.
#[derive(Default)]
pub struct Retries<'a> {
    /// The joins that have waited, and now take a miss as it is.
    pub done: Vec<&'a Join>,
    /// What the other joins have missed. Unless it is empty, the attempt gave no result.
    pub missed: Vec<(&'a Join, MissingKeys)>,
}

pub struct Transformed {
    /// The first of the records that were asked for. Those after them are yet to be done.
    pub records: Range<u32>,
    /// One for each sink. Without dead letters they end before the first bad record.
    pub chunks: Vec<Chunk>,
    pub errors: RecordErrors,
    /// Why the next record cannot be done now, if it cannot.
    pub stop: Option<Stop>,
    /// About the most memory that the rows took at once.
    pub peak_bytes: usize,
}

pub enum Stop {
    Wait(SchemaWait),
    Fail(ServiceError),
    /// The run is stopping, and does not wait for a retry.
    Shutdown,
}

/// The state of one attempt.
struct Progress<'a> {
    batch: &'a Arc<Batch>,
    records: Range<u32>,
    stop: Option<Stop>,
    context: BatchContext,
    filtered: usize,
    /// Each sink that passes the source's statements on, with one that it has encoded.
    statements: Vec<(usize, Vec<u8>)>,
}

impl Progress<'_> {
    fn transform(&mut self, rule: &TableTransform, run: &Run) -> Rows {
        let (rows, filtered) = operators::transform(rule, run, &mut self.context);
        self.filtered += filtered;
        self.context.arena.count_outside(rows.size());
        rows
    }
}

/// The rows that have come through a branch.
struct Arrival<'a> {
    rows: Cow<'a, Rows>,
    /// The rows as they were decoded.
    run: &'a Run,
    bound: Rc<BoundSchema>,
    branch: usize,
}

impl<'a> Transform<'a> {
    pub fn new(program: &'a Program, stops_at_bad_record: bool, drops_null_rows: bool) -> Self {
        Self {
            program,
            binder: Binder::new(program),
            stops_at_bad_record,
            drops_null_rows,
        }
    }

    /// The rows may take `limit` bytes. None if keys have been added to `retries`, to be waited for.
    pub async fn apply(
        &self,
        part: &Part,
        limit: usize,
        retries: &mut Retries<'a>,
    ) -> Result<Option<Attempt>, ServiceError> {
        let Program { plan, .. } = self.program;
        let batch = &part.batch;
        let mut progress = Progress {
            batch,
            records: part.records.clone(),
            stop: None,
            context: BatchContext::new(Arena::with_limit(batch.size_of(&part.records), limit)),
            filtered: 0,
            statements: Vec::new(),
        };
        let sources: Vec<Decoded> = (0..plan.sources.len())
            .map(|source| self.decode(source, &mut progress))
            .collect();
        let mut arrivals: Vec<Vec<Arrival<'_>>> = plan.sinks.iter().map(|_| Vec::new()).collect();
        for (source, decoded) in sources.iter().enumerate() {
            if !progress.context.arena.is_overfull() {
                self.route(source, decoded, &mut arrivals, &mut progress, retries)
                    .await?;
            }
        }
        let known_errors = progress.context.bad.len();
        let mut chunks: Vec<Chunk> = (0..arrivals.len())
            .map(|sink| self.encode(sink, &arrivals[sink], &mut progress))
            .collect();
        if let ([decoded], [chunk]) = (&sources[..], &mut chunks[..]) {
            chunk.times = decoded.runs.iter().flat_map(Run::record_times).collect();
        }
        let Progress {
            records,
            stop,
            mut context,
            filtered,
            ..
        } = progress;
        if context.arena.is_overfull() {
            retries.missed.clear();
            return Ok(Some(Attempt::TooLarge));
        }
        if !retries.missed.is_empty() {
            return Ok(None);
        }

        let has_new_errors = context.bad.len() > known_errors;
        context.bad.split_off(&records.end);
        let first_bad = context
            .bad
            .keys()
            .next()
            .filter(|_| self.stops_at_bad_record);
        let end = first_bad.map_or(records.end, |first| *first);
        if has_new_errors || end < part.records.end {
            for chunk in &mut chunks {
                chunk.retain(|_, record| record < end && !context.is_bad(record));
            }
        }
        for (lease, run) in batch
            .runs(records.clone())
            .filter(|(lease, _)| lease.is_held())
        {
            for source in &lease.tables {
                self.program.records_in[*source].inc_by(run.len() as u64);
            }
        }
        self.program.rows_filtered.inc_by(filtered as u64);
        Ok(Some(Attempt::Done(Transformed {
            records,
            chunks,
            peak_bytes: context.arena.peak_bytes(),
            errors: context.bad,
            stop,
        })))
    }

    /// Applies the DDL that `part` holds, ahead of its turn. In its turn it then changes nothing.
    pub async fn look_ahead(&self, part: &Part) -> Result<(), ServiceError> {
        let batch = &part.batch;
        for record in part.records.clone() {
            for &source in &batch.lease(record).tables {
                let found = self.program.decoders[source].schema_changes(&batch.record(record));
                for (change, time) in &found.schema_changes {
                    self.binder
                        .alter(source, change, *time, batch, record)
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// A record with a schema change ends the attempt, and is alone in it. So no change is applied before it is known
    /// that the records in front of it do not stop the run.
    fn decode(&self, source: usize, progress: &mut Progress<'_>) -> Decoded {
        let Progress {
            batch,
            records,
            context,
            ..
        } = progress;
        let decoder = &self.program.decoders[source];
        let mut decoded = decoder.begin(records.len());
        let own = batch
            .runs(records.clone())
            .filter(|(lease, _)| lease.tables.contains(&source) && lease.is_held());
        'records: for (lease, run) in own {
            for index in run {
                let record = batch.record(index);
                if let Err(error) = decoder.decode(
                    &lease.partition,
                    &record,
                    index,
                    &mut decoded,
                    &mut context.arena,
                ) {
                    context.reject(index, "decode", error);
                }
                if context.arena.check_room(decoded.size()).is_err() {
                    break 'records;
                }
                if !decoded.schema_changes.is_empty() {
                    records.end = index.max(records.start + 1);
                    if index > records.start {
                        decoded.schema_changes.clear();
                        decoded.discard(index);
                    }
                    break 'records;
                }
            }
        }
        context.arena.count_outside(decoded.size());
        decoded
    }

    /// Follows the source's schema changes, and takes each run of its rows through each branch.
    async fn route<'r>(
        &self,
        source: usize,
        decoded: &'r Decoded,
        arrivals: &mut [Vec<Arrival<'r>>],
        progress: &mut Progress<'_>,
        retries: &mut Retries<'a>,
    ) -> Result<(), ServiceError> {
        for (change, time) in &decoded.schema_changes {
            let record = progress.records.start;
            let followed = (self.binder).follow(source, change, *time, progress.batch, record);
            progress.statements.extend(followed.await?);
        }
        for run in &decoded.runs {
            let Some(first) = run.first_record() else {
                continue;
            };
            let first_bad = progress.context.bad.keys().next();
            if self.stops_at_bad_record && first_bad.is_some_and(|bad| *bad < first) {
                break;
            }
            let stop = match self.binder.bind(source, run, progress.batch).await {
                Ok(Bound::Ready(bound)) => {
                    for (branch, planned) in self.program.plan.sources[source]
                        .branches
                        .iter()
                        .enumerate()
                    {
                        let rows = match &bound.transform {
                            Some(rule) => Cow::Owned(progress.transform(rule, run)),
                            None => {
                                self.follow_branch(source, branch, &run.rows, progress, retries)
                                    .await?
                            }
                        };
                        arrivals[planned.sink].push(Arrival {
                            rows,
                            run,
                            bound: bound.clone(),
                            branch,
                        });
                    }
                    continue;
                }
                Ok(Bound::Refused(error)) => {
                    for row in run.rows.iter() {
                        progress
                            .context
                            .reject(row.tag.record, "sink", error.clone());
                    }
                    continue;
                }
                Ok(Bound::Wait(wait)) => Stop::Wait(wait),
                Err(error) => Stop::Fail(error),
            };
            progress.records.end = first;
            progress.stop = Some(stop);
            break;
        }
        Ok(())
    }

    async fn follow_branch<'r>(
        &self,
        source: usize,
        branch: usize,
        decoded: &'r Rows,
        progress: &mut Progress<'_>,
        retries: &mut Retries<'a>,
    ) -> Result<Cow<'r, Rows>, ServiceError> {
        let Program { plan, caches, .. } = self.program;
        let planned = &plan.sources[source].branches[branch];
        let context = &mut progress.context;
        let mut rows = Cow::Borrowed(decoded);
        let mut own_bytes = 0;
        for (index, step) in planned.steps.iter().enumerate() {
            let unrepeatable = &self.program.unrepeatable[source][branch][index];
            let is_last = index + 1 == planned.steps.len();
            let sink_columns = if is_last {
                &plan.sinks[planned.sink].columns[..]
            } else {
                &[]
            };
            let output = match step {
                Step::Filter(condition) => {
                    let is_keyed = self.program.sinks[planned.sink].changes() == Changes::Keyed;
                    operators::filter(condition, is_keyed, unrepeatable, &rows, context)
                }
                Step::Project(values) => {
                    operators::project(values, sink_columns, unrepeatable, &rows, context)
                }
                Step::Unnest(unnest) => operators::unnest(unnest, unrepeatable, &rows, context),
                Step::Join(join) => {
                    let has_waited = retries.done.iter().any(|done| std::ptr::eq(*done, join));
                    let may_wait = join.retry_on_miss.is_some() && !has_waited;
                    match caches[join.lookup]
                        .join(join, &rows, context, may_wait)
                        .await?
                    {
                        Joined::Rows(rows) => rows,
                        Joined::Missed(keys) => {
                            retries.missed.push((join, keys));
                            return Ok(Cow::Owned(Rows::default()));
                        }
                    }
                }
            };
            if matches!(step, Step::Filter(_) | Step::Join(_)) {
                progress.filtered +=
                    count_good(&rows, context).saturating_sub(count_good(&output, context));
            }
            context.arena.count_outside(output.size());
            context.arena.forget_outside(own_bytes);
            own_bytes = output.size();
            rows = Cow::Owned(output);
            if context.arena.is_overfull() {
                break;
            }
        }
        Ok(rows)
    }

    fn encode(&self, sink: usize, arrivals: &[Arrival<'_>], progress: &mut Progress<'_>) -> Chunk {
        let targets = || {
            arrivals.iter().flat_map(|arrival| {
                arrival.bound.branches[arrival.branch]
                    .iter()
                    .map(|to| (&*arrival.rows, to))
            })
        };
        let expected_bytes: usize = targets()
            .map(|(rows, to)| rows.len() * to.bytes_per_row.get())
            .sum();
        let capacity = (expected_bytes + expected_bytes / 8).min(progress.context.arena.limit());
        let mut chunk = Chunk::new(
            Arc::clone(progress.batch),
            progress.records.clone(),
            Target::Sink(sink),
            capacity,
        );
        let tag = RowTag {
            record: progress.records.start,
            kind: RowKind::Insert,
        };
        for (_, body) in progress.statements.iter().filter(|(to, _)| *to == sink) {
            chunk.push_body(tag, body);
        }
        let time_of = |record| {
            let begun =
                arrivals.partition_point(|arrival| arrival.run.rows.get(0).tag.record <= record);
            arrivals[..begun]
                .last()
                .map_or(0, |arrival| arrival.run.time_of_record(record))
        };
        let context = &mut progress.context;
        progress.filtered += if targets().count() == 1 {
            encode(
                targets().flat_map(rows_for),
                time_of,
                self.drops_null_rows,
                &mut chunk,
                context,
            )
        } else {
            // An update may leave by one branch and arrive by another, and must leave first.
            let retracts_first = self.program.branches_into(sink) > 1;
            let mut merged: Vec<_> = targets().flat_map(rows_for).collect();
            merged.sort_by_key(|(row, _)| {
                (row.tag.record, retracts_first && !row.tag.kind.retracts())
            });
            encode(
                merged.into_iter(),
                time_of,
                self.drops_null_rows,
                &mut chunk,
                context,
            )
        };
        context.arena.count_outside(chunk.size());
        for (_, to) in targets() {
            to.bytes_per_row
                .set(chunk.bytes().len() / chunk.len().max(1));
        }
        chunk
    }
}

fn rows_for<'r>(
    (rows, to): (&'r Rows, &'r BoundSink),
) -> impl Iterator<Item = (Row<'r>, &'r BoundSink)> {
    rows.iter().map(move |row| (row, to))
}

fn count_good(rows: &Rows, context: &BatchContext) -> usize {
    if context.bad.is_empty() {
        return rows.len();
    }
    rows.iter()
        .filter(|row| !context.is_bad(row.tag.record))
        .count()
}
