use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::pulse::Pulse;
use super::{Control, Generation, Ledger, Permit};
use crate::value::{Header, Partition, Record};

/// This copy's hold on a partition, for one assignment.
#[derive(Debug)]
pub struct Lease {
    pub partition: Partition,
    /// The plan's sources that read it.
    pub tables: Vec<usize>,
    pub(super) generation: Generation,
    pub(super) ledger: Arc<Mutex<Ledger>>,
    pub(super) held: AtomicBool,
    pub(super) paused: AtomicBool,
    pub(super) pulse: Option<Arc<Pulse>>,
}

impl Lease {
    /// Once false, another copy may own the partition, and none of its rows may be written any more.
    pub fn is_held(&self) -> bool {
        self.held.load(Ordering::Acquire) && !self.pulse.as_deref().is_some_and(Pulse::has_stopped)
    }

    /// Asks the source to read no more of the partition for now, or to go on.
    pub fn set_paused(&self, paused: bool) {
        self.paused.store(paused, Ordering::Release);
    }

    pub(super) fn durable(&self, offsets: Range<i64>) {
        self.ledger
            .lock()
            .unwrap()
            .durable(&self.partition, self.generation, offsets);
    }
}

/// Records of one worker's partitions, kept as they came until they are acknowledged.
#[derive(Debug, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    headers: Vec<Header>,
    header_bytes: usize,
    records: Vec<Stored>,
    runs: Vec<Run>,
    pub(super) permits: Vec<Permit>,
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
struct Stored {
    offset: i64,
    timestamp: Option<i64>,
    key: Option<Range<u32>>,
    payload: Option<Range<u32>>,
    headers: Range<u32>,
    leader_epoch: Option<i32>,
    log_append_time: bool,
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
        let (key, payload) = (record.key.map(&mut keep), record.payload.map(&mut keep));
        let first_header = self.headers.len() as u32;
        for header @ (name, value) in record.headers {
            self.header_bytes +=
                size_of::<Header>() + name.len() + value.as_ref().map_or(0, Vec::len);
            self.headers.push(header.clone());
        }
        let Record {
            offset,
            timestamp,
            leader_epoch,
            log_append_time,
            ..
        } = *record;
        let headers = first_header..self.headers.len() as u32;
        self.records.push(Stored {
            offset,
            timestamp,
            key,
            payload,
            headers,
            leader_epoch,
            log_append_time,
        });
    }

    /// Takes in the batch that came next.
    pub fn absorb(&mut self, mut next: Self) {
        self.extend(&next, 0..next.len());
        self.permits.append(&mut next.permits);
    }

    /// A batch of these records, which does not count against the byte budget.
    pub fn copy(&self, records: Range<u32>) -> Self {
        let mut copy = Self::default();
        copy.extend(self, records);
        copy
    }

    /// Makes a copy count against the byte budget.
    pub fn within(mut self, control: &Arc<Control>) -> Self {
        self.permits.push(control.permit(self.size()));
        self
    }

    fn extend(&mut self, other: &Self, records: Range<u32>) {
        for (run, part) in other.overlaps(records) {
            let mut from = if part.start == run.records.start {
                run.from
            } else {
                other.record(part.start - 1).offset + 1
            };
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
        self.bytes.len() + self.header_bytes + size_of_val(self.records.as_slice())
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
        }
    }

    pub fn lease(&self, record: u32) -> &Lease {
        &self.runs[self.runs.partition_point(|run| run.records.end <= record)].lease
    }

    /// The parts of `records` that each belong to one partition.
    pub fn runs(&self, records: Range<u32>) -> impl Iterator<Item = (&Lease, Range<u32>)> {
        self.overlaps(records)
            .map(|(run, part)| (&*run.lease, part))
    }

    /// Tells the ledger that every row and dead letter of `records` is durable.
    pub fn acknowledge(&self, records: Range<u32>) {
        for (run, part) in self.overlaps(records) {
            let after = |record: u32| self.records[record as usize].offset + 1;
            let from = if part.start == run.records.start {
                run.from
            } else {
                after(part.start - 1)
            };
            // Rows of a partition that is no longer held were dropped, not written.
            if run.lease.is_held() {
                run.lease.durable(from..after(part.end - 1));
            }
        }
    }

    fn overlaps(&self, records: Range<u32>) -> impl Iterator<Item = (&Run, Range<u32>)> {
        (self.runs.iter())
            .map(move |run| {
                (
                    run,
                    run.records.start.max(records.start)..run.records.end.min(records.end),
                )
            })
            .filter(|(_, part)| !part.is_empty())
    }
}
