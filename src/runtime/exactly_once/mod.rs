//! Commits the exactly-once outputs, which store their position with their rows.
//!
//! A record that such an output has passed never reaches it again. So all else that the record needs comes first:
//! its rows in the at-least-once sinks, and then its dead letter. The databases follow, and last the transaction that
//! holds the source's own offsets. A refused row makes its record bad, which sends the flush back to the dead letters.

mod lane;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};

pub use self::lane::Lane;
use self::lane::{OpenLane, Refused};
use super::bad_records::BadRecords;
use super::buffer::{Buffer, BufferSender, Size, buffer};
use super::outcome::{BadRecord, Halt, RunError, RunOutcome};
use super::pending::{Finished, Pending};
use crate::delivery::{Lease, MemoryBudget};
use crate::error::ServiceError;
use crate::sink::{Buffering, Chunk, Target};

/// The way into the running [`Committer`].
pub struct CommitterHandle(BufferSender<Pending>);

impl CommitterHandle {
    pub async fn wait_for_room(&self) {
        self.0.wait_for_room().await;
    }

    /// Takes records whose rows are durable in every at-least-once sink. False if the committer has ended.
    pub fn submit(&self, pending: Pending) -> bool {
        let rows = pending.chunks.iter().map(Chunk::len).max().unwrap_or(0);
        let bytes: usize = pending.chunks.iter().map(Chunk::size).sum();
        let size = Size {
            // Records without rows move a position too.
            rows: rows.max(pending.records.len()),
            bytes: bytes + pending.batch.size_of(&pending.records),
        };
        self.0.send(pending, size);
        !self.0.is_closed()
    }
}

pub struct Committer {
    databases: Vec<Lane>,
    transaction: Option<Lane>,
    buffer: Buffer<Pending>,
    budget: Arc<MemoryBudget>,
}

/// A [`Committer`]'s lanes, with their writers.
struct Writers<'a> {
    databases: Vec<OpenLane<'a>>,
    transaction: Option<OpenLane<'a>>,
}

impl Committer {
    /// None if there is no exactly-once output.
    pub fn new(
        databases: Vec<Lane>,
        transaction: Option<Lane>,
        budget: Arc<MemoryBudget>,
    ) -> Option<(Self, CommitterHandle)> {
        let lanes = databases.iter().chain(&transaction);
        let buffering = lanes.map(Lane::buffering).reduce(soonest)?;
        let (sender, buffer) = buffer(buffering, Arc::clone(&budget));
        let committer = Self {
            databases,
            transaction,
            buffer,
            budget,
        };
        Some((committer, CommitterHandle(sender)))
    }

    pub async fn verify(&self) -> Result<(), ServiceError> {
        let lanes = self.databases.iter().chain(&self.transaction);
        try_join_all(lanes.map(Lane::verify)).await.map(drop)
    }

    /// Opens the writers, awaits `opened`, and commits until the handle is gone or the run has failed.
    pub async fn run(
        mut self,
        opened: impl Future,
        bad_records: &BadRecords,
        outcome: &RunOutcome,
    ) -> Result<(), ServiceError> {
        let mut writers = Writers {
            databases: try_join_all(self.databases.iter().map(Lane::open)).await?,
            transaction: match &self.transaction {
                Some(lane) => Some(lane.open().await?),
                None => None,
            },
        };
        opened.await;
        while let Some(parts) = self.buffer.next_flush().await {
            let mut commit = Commit::new(parts, &mut writers);
            // Each error is reported while the records are still held, since the run may end once they are let go.
            if let Err(halt) = commit.write(&mut writers, bad_records, &self.budget).await {
                outcome.halt(halt).await;
                break;
            }
            let stops = commit.stop.is_some();
            if let Some(bad_record) = commit.stop.take() {
                outcome.fail(RunError::BadRecord(bad_record));
            }
            commit.acknowledge();
            if stops {
                break;
            }
        }
        Ok(())
    }
}

fn soonest(one: Buffering, other: Buffering) -> Buffering {
    let intervals = one.interval.into_iter().chain(other.interval);
    Buffering {
        rows: one.rows.min(other.rows),
        interval: intervals.reduce(Duration::min),
        ..one
    }
}

impl<'a> Writers<'a> {
    fn lanes(&mut self) -> impl Iterator<Item = &mut OpenLane<'a>> {
        self.databases.iter_mut().chain(&mut self.transaction)
    }

    /// Writes what is left in each lane, unless a record is refused on the way.
    async fn write(&mut self) -> Result<Vec<Refused>, ServiceError> {
        let mut refused = Vec::new();
        for written in join_all(self.databases.iter_mut().map(OpenLane::write)).await {
            refused.extend(written?);
        }
        match &mut self.transaction {
            Some(transaction) if refused.is_empty() => transaction.write().await,
            _ => Ok(refused),
        }
    }
}

/// The records of one flush.
struct Commit {
    parts: Vec<Part>,
    /// Each partition's count of bad records in a row, before these.
    counts: Vec<(Arc<Lease>, u64)>,
    /// The bad record that may not become a dead letter. The parts end before it.
    stop: Option<BadRecord>,
}

struct Part {
    pending: Pending,
    /// The bad records that have their letter.
    lettered: BTreeSet<u32>,
    finished: Finished,
}

impl Commit {
    fn new(pending: Vec<Pending>, writers: &mut Writers<'_>) -> Self {
        let mut parts = Vec::new();
        let mut counts = Vec::new();
        for (index, mut pending) in pending.into_iter().enumerate() {
            for chunk in pending.chunks.drain(..) {
                if let Some(lane) = writers.lanes().find(|lane| lane.takes(chunk.target())) {
                    lane.add(index, chunk);
                }
            }
            for (lease, _) in pending.batch.runs(pending.records.clone()) {
                counts.push((Arc::clone(lease), lease.bad_in_a_row()));
            }
            parts.push(Part {
                pending,
                lettered: BTreeSet::new(),
                finished: Finished::new(),
            });
        }
        Self {
            parts,
            counts,
            stop: None,
        }
    }

    async fn write(
        &mut self,
        writers: &mut Writers<'_>,
        bad_records: &BadRecords,
        budget: &MemoryBudget,
    ) -> Result<(), Halt> {
        loop {
            let mut in_flight = Vec::new();
            for (index, letters) in self.sort(bad_records) {
                match writers.lanes().find(|lane| lane.takes(Target::DeadLetters)) {
                    Some(transaction) => transaction.add(index, letters),
                    None => in_flight.extend(bad_records.submit(letters).await),
                }
            }
            for letters in in_flight {
                let _flush = budget.request_flush();
                letters.durable().await?;
            }
            for lane in writers.lanes() {
                lane.keep(|index| &self.parts[index].pending);
            }
            let refused = writers.write().await?;
            if refused.is_empty() {
                return Ok(());
            }
            for refused in refused {
                let pending = &mut self.parts[refused.part].pending;
                pending.refuse(refused.record, refused.error);
            }
        }
    }

    /// Counts the bad records anew, cuts the parts at one that stops the run, and returns the letters that are new.
    fn sort(&mut self, bad_records: &BadRecords) -> Vec<(usize, Chunk)> {
        for (lease, count) in &self.counts {
            lease.set_bad_in_a_row(*count);
        }
        let mut letters = Vec::new();
        let mut has_stopped = false;
        for (index, part) in self.parts.iter_mut().enumerate() {
            let records = &mut part.pending.records;
            if has_stopped {
                records.end = records.start;
            }
            let sorted = bad_records.sort(&part.pending, &part.lettered);
            part.finished = sorted.finished;
            if let Some((record, bad_record)) = sorted.stop {
                part.pending.records.end = record;
                self.stop = Some(bad_record);
                has_stopped = true;
            }
            if !sorted.letters.is_empty() {
                let records = sorted.letters.rows().map(|row| row.tag.record);
                part.lettered.extend(records);
                letters.push((index, sorted.letters));
            }
        }
        letters
    }

    fn acknowledge(self) {
        for part in self.parts {
            part.pending.acknowledge(part.finished);
        }
    }
}
