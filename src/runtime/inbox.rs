//! The records that a worker has yet to transform, and the partitions among them that wait for a schema change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::binder::SchemaWait;
use crate::delivery::{Batch, Lease, MemoryBudget, QueuedBatch, Reservation, Shutdown};
use crate::error::ServiceError;
use crate::telemetry::Stall;

/// How often a waiting partition asks the sink again, where another copy may have recorded the schema change.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// Neighbouring records of a batch.
#[derive(Clone)]
pub struct Part {
    pub batch: Arc<Batch>,
    pub records: Range<u32>,
    /// The batch's memory, which is given back with its last part.
    reservations: Arc<[Reservation]>,
}

/// A partition whose next record cannot be bound yet. Its records are kept apart, so that the others flow on.
struct WaitingPartition {
    lease: Arc<Lease>,
    parts: VecDeque<Part>,
    /// The parts that have not been searched for the schema change.
    unsearched: Vec<Part>,
    wait: SchemaWait,
    offset: i64,
    /// Counted in retries, so that an outage of the sink uses none of the timeout.
    waited: Duration,
    retry_at: Instant,
    stall: Stall,
}

pub struct Inbox {
    queue: UnboundedReceiver<QueuedBatch>,
    /// What has been taken from the queue, and comes before the rest of it.
    taken: VecDeque<Part>,
    waiting: Vec<WaitingPartition>,
    budget: Arc<MemoryBudget>,
    shutdown: Shutdown,
}

impl Part {
    pub fn with_records(&self, records: Range<u32>) -> Self {
        Self {
            records,
            ..self.clone()
        }
    }

    /// Gives back this part's share of the batch's memory, which `reservation` now counts.
    pub fn move_to(&mut self, reservation: Reservation) {
        self.reservations = Arc::new([reservation]);
    }

    /// Keeps at most `count` records, and returns any others.
    fn split_off(&mut self, count: u32) -> Option<Self> {
        let rest = self.records.start.saturating_add(count)..self.records.end;
        self.records.end = rest.start.min(rest.end);
        (!rest.is_empty()).then(|| self.with_records(rest))
    }
}

impl Inbox {
    pub fn new(
        queue: UnboundedReceiver<QueuedBatch>,
        budget: Arc<MemoryBudget>,
        shutdown: Shutdown,
    ) -> Self {
        Self {
            queue,
            taken: VecDeque::new(),
            waiting: Vec::new(),
            budget,
            shutdown,
        }
    }

    /// The next records, at most `max_records`. None once the sources have ended. It is safe to cancel.
    ///
    /// A worker whose partitions can wait must finish one part before it asks for the next.
    pub async fn next(&mut self, max_records: u32) -> Option<Part> {
        loop {
            self.waiting
                .retain(|waiting| waiting.lease.is_held() && !waiting.parts.is_empty());
            let retry = self
                .waiting
                .iter_mut()
                .min_by_key(|waiting| waiting.retry_at)
                .filter(|_| !self.shutdown.is_requested());
            let retry_at = retry.as_ref().map(|waiting| waiting.retry_at);
            if let Some(waiting) = retry.filter(|waiting| waiting.retry_at <= Instant::now()) {
                let mut part = take_part(&mut waiting.parts, max_records)?;
                // A drain waits for the input stage, and must wait for these records too.
                part.reservations = Arc::new([self.budget.reserve_input(part.batch.size())]);
                return Some(part);
            }
            self.divert_waiting_records();
            if let Some(part) = self.taken.front() {
                let flowing = self.count_flowing(part);
                return take_part(&mut self.taken, flowing.min(max_records));
            }
            tokio::select! {
                queued = self.queue.recv() => self.take(queued?),
                () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => {}
            }
        }
    }

    /// Makes the partition of `part`'s first record wait, and takes the part back.
    pub fn hold(&mut self, mut part: Part, wait: SchemaWait) -> Result<(), ServiceError> {
        let lease = Arc::clone(part.batch.lease(part.records.start));
        let offset = part.batch.record(part.records.start).offset;
        if let Some(others) = part.split_off(first_run(&part)) {
            self.taken.push_front(others);
        }
        let earlier = self
            .waiting
            .iter()
            .position(|waiting| Arc::ptr_eq(&waiting.lease, &lease));
        let index = earlier.unwrap_or(self.waiting.len());
        if earlier.is_none() {
            self.waiting.push(WaitingPartition {
                stall: Stall::new(&lease.partition.to_string()),
                lease,
                parts: VecDeque::new(),
                unsearched: Vec::new(),
                wait: wait.clone(),
                offset: -1,
                waited: Duration::ZERO,
                retry_at: Instant::now(),
            });
        }
        let waiting = &mut self.waiting[index];
        waiting
            .parts
            .push_front(copy_for_waiting(&part, &self.budget));
        waiting
            .lease
            .set_paused(!wait.ddl_may_follow || !self.budget.has_waiting_room());
        waiting.stall.because(&wait.reason);
        waiting.retry_at = Instant::now() + RETRY_INTERVAL;
        if waiting.offset == offset {
            waiting.waited += RETRY_INTERVAL;
        } else {
            waiting.offset = offset;
            waiting.waited = Duration::ZERO;
            waiting.unsearched = waiting
                .parts
                .iter()
                .filter(|_| wait.ddl_may_follow)
                .cloned()
                .collect();
        }
        if waiting.waited >= wait.timeout && !waiting.waited.is_zero() {
            return Err(ServiceError::Fatal(format!(
                "{} offset {offset} has waited for schema-change.timeout ({:?}): {}",
                waiting.lease.partition, wait.timeout, wait.reason
            )));
        }
        waiting.wait = wait;
        Ok(())
    }

    /// Records behind a waiting row that may hold its table's DDL. Each is returned once for that row.
    pub fn take_unsearched(&mut self) -> Vec<Part> {
        let waiting = self.waiting.iter_mut();
        waiting
            .flat_map(|waiting| waiting.unsearched.drain(..))
            .collect()
    }

    /// Joins the small batches that have piled up, so that their lookups become one query.
    fn take(
        &mut self,
        QueuedBatch {
            mut batch,
            reservation,
        }: QueuedBatch,
    ) {
        let mut reservations = vec![reservation];
        while !batch.is_full()
            && let Ok(next) = self.queue.try_recv()
        {
            batch.extend(&next.batch, 0..next.batch.len());
            reservations.push(next.reservation);
        }
        self.taken.push_back(Part {
            records: 0..batch.len(),
            batch: Arc::new(batch),
            reservations: reservations.into(),
        });
    }

    /// Moves records from the front of `taken` to their waiting partitions, up to the first that flows.
    fn divert_waiting_records(&mut self) {
        while let Some(first) = self.taken.front() {
            let lease = first.batch.lease(first.records.start);
            let Some(waiting) = self
                .waiting
                .iter_mut()
                .find(|waiting| Arc::ptr_eq(&waiting.lease, lease))
            else {
                return;
            };
            let count = first_run(first);
            let Some(part) = take_part(&mut self.taken, count) else {
                return;
            };
            let part = copy_for_waiting(&part, &self.budget);
            if waiting.wait.ddl_may_follow {
                waiting.unsearched.push(part.clone());
            }
            waiting.parts.push_back(part);
            if !self.budget.has_waiting_room() {
                waiting.lease.set_paused(true);
            }
        }
    }

    /// How many of the part's first records are of partitions that do not wait.
    fn count_flowing(&self, part: &Part) -> u32 {
        let waits = |lease| {
            self.waiting
                .iter()
                .any(|waiting| Arc::ptr_eq(&waiting.lease, lease))
        };
        let first_waiting = part
            .batch
            .runs(part.records.clone())
            .find(|(lease, _)| waits(lease));
        first_waiting.map_or(part.records.end, |(_, run)| run.start) - part.records.start
    }
}

impl Drop for WaitingPartition {
    fn drop(&mut self) {
        self.lease.set_paused(false);
    }
}

fn take_part(parts: &mut VecDeque<Part>, max_records: u32) -> Option<Part> {
    let mut part = parts.pop_front()?;
    if let Some(rest) = part.split_off(max_records) {
        parts.push_front(rest);
    }
    Some(part)
}

/// How many of the part's first records are of one partition.
fn first_run(part: &Part) -> u32 {
    let first = part.batch.runs(part.records.clone()).next();
    first.map_or(0, |(_, run)| run.end - run.start)
}

/// A copy lets go of the other partitions' records, and of the input stage.
fn copy_for_waiting(part: &Part, budget: &Arc<MemoryBudget>) -> Part {
    let batch = part.batch.copy(part.records.clone());
    Part {
        records: 0..batch.len(),
        reservations: Arc::new([budget.reserve_waiting(batch.size())]),
        batch: Arc::new(batch),
    }
}
