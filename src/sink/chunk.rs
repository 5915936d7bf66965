use std::ops::Range;
use std::sync::Arc;

use crate::delivery::{Batch, Lease, Record};
use crate::value::{RecordError, RowTag};

/// The encoded rows that some records of one batch gave for one sink.
#[derive(Debug)]
pub struct Chunk {
    batch: Arc<Batch>,
    records: Range<u32>,
    target: Target,
    bytes: Vec<u8>,
    rows: Vec<Bounds>,
    /// In a pipeline, each record at which [`Self::time_of`] changes, with the time from there on.
    pub times: Arc<[(u32, i64)]>,
}

/// Whose rows a chunk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// An index into the plan's sinks.
    Sink(usize),
    DeadLetters,
}

#[derive(Clone, Copy, Debug)]
struct Bounds {
    tag: RowTag,
    start: u32,
    key_end: u32,
    end: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct EncodedRow<'a> {
    pub tag: RowTag,
    pub key: &'a [u8],
    pub body: &'a [u8],
}

impl Chunk {
    pub fn new(
        batch: Arc<Batch>,
        records: Range<u32>,
        target: Target,
        expected_bytes: usize,
    ) -> Self {
        Self {
            rows: Vec::with_capacity(records.len()),
            bytes: Vec::with_capacity(expected_bytes),
            times: Arc::default(),
            batch,
            records,
            target,
        }
    }

    /// Adds the row that `encode` appends, unless it fails. `encode` returns the length of the key.
    #[inline]
    pub fn push(
        &mut self,
        tag: RowTag,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<usize, RecordError>,
    ) -> Result<(), RecordError> {
        let start = self.bytes.len();
        let key_length = encode(&mut self.bytes).inspect_err(|_| self.bytes.truncate(start))?;
        self.rows.push(Bounds {
            tag,
            start: start as u32,
            key_end: (start + key_length) as u32,
            end: self.bytes.len() as u32,
        });
        Ok(())
    }

    /// Adds a row that is encoded already, and has no key.
    pub fn push_body(&mut self, tag: RowTag, body: &[u8]) {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(body);
        self.rows.push(Bounds {
            tag,
            start,
            key_end: start,
            end: self.bytes.len() as u32,
        });
    }

    pub fn batch(&self) -> &Arc<Batch> {
        &self.batch
    }

    /// When the source made the record's change, in milliseconds since 1970. It is 0 if that is not known.
    pub fn time_of(&self, record: u32) -> i64 {
        let earlier = &self.times[..self.times.partition_point(|(first, _)| *first <= record)];
        earlier.last().map_or(0, |(_, time)| *time)
    }

    pub fn target(&self) -> Target {
        self.target
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The bytes that it takes.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(self.rows.as_slice())
    }

    /// About the bytes of its records, which are kept until it is durable.
    pub fn records_size(&self) -> usize {
        self.batch.size_of(&self.records)
    }

    /// All keys and bodies, one after another.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = EncodedRow<'_>> + DoubleEndedIterator {
        self.rows.iter().map(
            |&Bounds {
                 tag,
                 start,
                 key_end,
                 end,
             }| EncodedRow {
                tag,
                key: &self.bytes[start as usize..key_end as usize],
                body: &self.bytes[key_end as usize..end as usize],
            },
        )
    }

    /// Whether this copy still owns the partition of every row. A writer asks just before it commits.
    pub fn is_held(&self) -> bool {
        self.batch
            .runs(self.records.clone())
            .all(|(lease, records)| lease.is_held() || !self.has_rows_of(&records))
    }

    /// The offsets that it covers in each partition, those of records without rows included.
    /// A partition that is no longer held is left out, once its rows have been dropped.
    pub fn progress(&self) -> impl Iterator<Item = (&Arc<Lease>, Range<i64>)> {
        self.batch
            .runs(self.records.clone())
            .filter(|(lease, records)| lease.is_held() || self.has_rows_of(records))
            .map(|(lease, records)| (lease, self.batch.offsets_of(records)))
    }

    /// The last that [`Self::progress`] covers.
    pub fn last_record(&self) -> Option<Record<'_>> {
        let last = self.records.clone().next_back()?;
        self.batch
            .lease(last)
            .is_held()
            .then(|| self.batch.record(last))
    }

    fn has_rows_of(&self, records: &Range<u32>) -> bool {
        let first = self.rows.get(self.rows_before(records.start));
        first.is_some_and(|row| row.tag.record < records.end)
    }

    fn rows_before(&self, record: u32) -> usize {
        self.rows.partition_point(|row| row.tag.record < record)
    }

    pub fn drop_lost_rows(&mut self) {
        if !self.is_held() {
            // Each lease is asked once, so that one that ends meanwhile keeps all of its rows or none.
            let runs = self.batch.runs(self.records.clone());
            let lost: Vec<Range<u32>> = runs
                .filter_map(|(lease, records)| (!lease.is_held()).then_some(records))
                .collect();
            self.retain(|_, record| !lost.iter().any(|records| records.contains(&record)));
        }
    }

    /// How many of the first chunks have at most `max_rows` rows in all.
    pub fn count_within(chunks: &[Self], max_rows: usize) -> usize {
        let mut rows = 0;
        let fits = |chunk: &&Self| {
            rows += chunk.len();
            rows <= max_rows
        };
        chunks.iter().take_while(fits).count()
    }

    /// Ends it before `record`.
    pub fn truncate(&mut self, record: u32) {
        if record < self.records.end {
            let record = record.max(self.records.start);
            self.split_at(self.rows_before(record), record);
        }
    }

    /// Keeps at most `rows` rows, and returns the rest. A record's rows stay together, unless they alone are more.
    pub fn split_off(&mut self, rows: usize) -> Self {
        let record = self.rows[rows].tag.record;
        match self.rows_before(record) {
            0 => {
                let rest = self.split_at(rows, record);
                self.records.end += 1;
                rest
            }
            whole_records => self.split_at(whole_records, record),
        }
    }

    /// As [`Self::split_off`], but a record's rows always stay together. None if there is nothing to split off.
    pub fn split_off_records(&mut self, rows: usize) -> Option<Self> {
        let past_the_limit = self.rows.get(rows)?.tag.record;
        let record = past_the_limit.max(self.rows[0].tag.record + 1);
        let kept = self.rows_before(record);
        (kept < self.len()).then(|| self.split_at(kept, record))
    }

    /// Keeps the first `kept` rows and the records before `record`.
    fn split_at(&mut self, kept: usize, record: u32) -> Self {
        let shift = self
            .rows
            .get(kept)
            .map_or(self.bytes.len() as u32, |row| row.start);
        let shifted = |row: Bounds| Bounds {
            tag: row.tag,
            start: row.start - shift,
            key_end: row.key_end - shift,
            end: row.end - shift,
        };
        let rest = Self {
            batch: Arc::clone(&self.batch),
            records: record..self.records.end,
            target: self.target,
            times: Arc::clone(&self.times),
            bytes: self.bytes.split_off(shift as usize),
            rows: self.rows.drain(kept..).map(shifted).collect(),
        };
        self.records.end = record;
        rest
    }

    /// Keeps the rows of the records for which `keep` is true.
    pub fn retain(&mut self, keep: impl Fn(&Batch, u32) -> bool) {
        let mut length = 0;
        self.rows.retain_mut(|row| {
            let kept = keep(&self.batch, row.tag.record);
            if kept {
                self.bytes
                    .copy_within(row.start as usize..row.end as usize, length as usize);
                let shift = row.start - length;
                *row = Bounds {
                    tag: row.tag,
                    start: length,
                    key_end: row.key_end - shift,
                    end: row.end - shift,
                };
                length = row.end;
            }
            kept
        });
        self.bytes.truncate(length as usize);
    }
}
