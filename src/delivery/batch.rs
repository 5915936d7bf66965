use std::ops::Range;
use std::sync::Arc;

use super::lease::Lease;
use super::record::{Header, Record, RecordContext};

/// About what one takes.
const CONTEXT_BYTES: usize = 400;

/// Records of one worker's partitions, kept as they came until they are acknowledged.
#[derive(Debug, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    headers: Vec<Header>,
    header_bytes: usize,
    records: Vec<StoredRecord>,
    runs: Vec<Run>,
    contexts: Vec<Arc<dyn RecordContext>>,
}

/// Neighbouring records of one partition.
#[derive(Debug)]
struct Run {
    lease: Arc<Lease>,
    records: Range<u32>,
    /// The reading position before the first record.
    from: i64,
}

#[derive(Debug)]
struct StoredRecord {
    offset: i64,
    timestamp: Option<i64>,
    key: Option<Range<u32>>,
    payload: Option<Range<u32>>,
    headers: Range<u32>,
    leader_epoch: Option<i32>,
    log_append_time: bool,
    /// An index into the contexts.
    context: Option<u32>,
}

impl Batch {
    /// An empty batch with room for as much as `self` holds.
    pub(super) fn successor(&self) -> Self {
        let bytes = Vec::with_capacity(self.bytes.len() + self.bytes.len() / 8);
        Self {
            bytes,
            records: Vec::with_capacity(self.records.len()),
            ..Self::default()
        }
    }

    /// Adds a record that was read at position `from`, which is its offset or the start of a gap before it.
    #[inline]
    pub(super) fn push(&mut self, lease: &Arc<Lease>, from: i64, record: &Record<'_>) {
        let index = self.len();
        match self.runs.last_mut() {
            Some(run) if Arc::ptr_eq(&run.lease, lease) => run.records.end += 1,
            _ => self.runs.push(Run {
                lease: Arc::clone(lease),
                records: index..index + 1,
                from,
            }),
        }
        let mut keep = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            (self.bytes.len() - bytes.len()) as u32..self.bytes.len() as u32
        };
        let key = record.key.map(&mut keep);
        let payload = record.payload.map(&mut keep);
        let first_header = self.headers.len() as u32;
        for header @ (name, value) in record.headers {
            self.header_bytes +=
                size_of::<Header>() + name.len() + value.as_ref().map_or(0, Vec::len);
            self.headers.push(header.clone());
        }
        let context = record.context.map(|context| {
            if !self
                .contexts
                .last()
                .is_some_and(|last| Arc::ptr_eq(last, context))
            {
                self.contexts.push(Arc::clone(context));
            }
            self.contexts.len() as u32 - 1
        });
        let Record {
            offset,
            timestamp,
            leader_epoch,
            log_append_time,
            ..
        } = *record;
        let headers = first_header..self.headers.len() as u32;
        self.records.push(StoredRecord {
            offset,
            timestamp,
            key,
            payload,
            headers,
            leader_epoch,
            log_append_time,
            context,
        });
    }

    /// A batch of just these records.
    pub fn copy(&self, records: Range<u32>) -> Self {
        let mut copy = Self::default();
        copy.extend(self, records);
        copy
    }

    /// Adds records of the batch that came next.
    pub fn extend(&mut self, other: &Self, records: Range<u32>) {
        for (run, part) in other.overlaps(records) {
            let mut from = other.position_before(run, part.start);
            for record in part.map(|index| other.record(index)) {
                self.push(&run.lease, from, &record);
                from = record.offset + 1;
            }
        }
    }

    /// Small enough for a batch's rows to stay in the processor's cache.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= 1000 || self.size() >= 512 << 10
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.records.len() as u32
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
            + self.header_bytes
            + self.contexts.len() * CONTEXT_BYTES
            + size_of_val(self.records.as_slice())
    }

    #[inline]
    pub fn record(&self, index: u32) -> Record<'_> {
        let stored = &self.records[index as usize];
        let bytes = |range: &Range<u32>| &self.bytes[range.start as usize..range.end as usize];
        Record {
            offset: stored.offset,
            key: stored.key.as_ref().map(bytes),
            payload: stored.payload.as_ref().map(bytes),
            headers: &self.headers[stored.headers.start as usize..stored.headers.end as usize],
            timestamp: stored.timestamp,
            log_append_time: stored.log_append_time,
            leader_epoch: stored.leader_epoch,
            context: stored.context.map(|index| &self.contexts[index as usize]),
        }
    }

    /// About the bytes that `records` take.
    pub fn size_of(&self, records: &Range<u32>) -> usize {
        (self.size() * records.len()).div_ceil(self.records.len().max(1))
    }

    pub fn lease(&self, record: u32) -> &Arc<Lease> {
        &self.runs[self.run_of(record)].lease
    }

    /// The parts of `records` that each belong to one partition.
    pub fn runs(&self, records: Range<u32>) -> impl Iterator<Item = (&Arc<Lease>, Range<u32>)> {
        self.overlaps(records).map(|(run, part)| (&run.lease, part))
    }

    /// The offsets of `records`, which are of one run, with the gap before each.
    pub fn offsets_of(&self, records: Range<u32>) -> Range<i64> {
        let run = &self.runs[self.run_of(records.start)];
        self.position_before(run, records.start)..self.position_before(run, records.end)
    }

    /// Tells the ledger that every row and dead letter of `records` is durable, and how many bad records they end in.
    pub fn acknowledge(&self, records: Range<u32>, bad_in_a_row: u64) {
        for (run, part) in self.overlaps(records) {
            // Rows of a partition that is no longer held were dropped, not written.
            if run.lease.is_held() {
                run.lease
                    .mark_durable(self.offsets_of(part), Some(bad_in_a_row));
            }
        }
    }

    /// The reading position before a record of `run`, or at the run's end.
    fn position_before(&self, run: &Run, record: u32) -> i64 {
        if record == run.records.start {
            run.from
        } else {
            self.records[record as usize - 1].offset + 1
        }
    }

    fn run_of(&self, record: u32) -> usize {
        self.runs.partition_point(|run| run.records.end <= record)
    }

    fn overlaps(&self, records: Range<u32>) -> impl Iterator<Item = (&Run, Range<u32>)> {
        self.runs[self.run_of(records.start)..]
            .iter()
            .map(move |run| {
                (
                    run,
                    run.records.start.max(records.start)..run.records.end.min(records.end),
                )
            })
            .take_while(|(_, part)| !part.is_empty())
    }
}
