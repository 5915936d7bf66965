//! The waits of a lookup's retry hint.
//!
//! A part with a miss keeps only its records and its missing keys while it waits, and is transformed anew afterwards. So
//! as many parts wait at once as memory holds, and they still end in their order.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::try_join_all;
use tokio::sync::{Semaphore, watch};

use super::inbox::Part;
use super::program::Program;
use super::transform::{Attempt, Retries, Stop, Transform};
use crate::delivery::{MemoryBudget, Shutdown};
use crate::error::ServiceError;
use crate::lookup::MissingKeys;
use crate::plan::Join;

/// About what a part takes besides its records and rows.
const PART_OVERHEAD: usize = 8 << 10;

/// One worker's. It numbers the parts in progress, and counts the memory of those that wait.
pub struct Retrier<'a> {
    program: &'a Program,
    budget: &'a Arc<MemoryBudget>,
    shutdown: &'a Shutdown,
    retrying_joins: usize,
    /// So many parts at the front of the queue have memory for their rows, whatever the others take.
    front: usize,
    /// As many of the others may be transformed at once.
    slots: Semaphore,
    finished: watch::Sender<usize>,
    /// What each part in progress takes while it waits, and the sum of that.
    part_bytes: RefCell<VecDeque<usize>>,
    bytes: Cell<usize>,
}

impl<'a> Retrier<'a> {
    pub fn new(
        program: &'a Program,
        budget: &'a Arc<MemoryBudget>,
        shutdown: &'a Shutdown,
        front: usize,
    ) -> Self {
        Self {
            retrying_joins: program.retrying_joins(),
            slots: Semaphore::new(front),
            finished: watch::Sender::new(0),
            part_bytes: RefCell::default(),
            bytes: Cell::new(0),
            program,
            budget,
            shutdown,
            front,
        }
    }

    /// Whether another part may wait behind those in progress.
    pub fn has_room(&self) -> bool {
        self.retrying_joins > 0
            && self.program.overlaps_parts()
            && self.bytes.get() < self.budget.limits().retrying
    }

    pub async fn wait_for_slot(&self) {
        let _ = self.slots.acquire().await;
    }

    /// Returns the number of a new part.
    pub fn enqueue(&self) -> usize {
        let mut parts = self.part_bytes.borrow_mut();
        parts.push_back(0);
        *self.finished.borrow() + parts.len() - 1
    }

    pub fn finish_first(&self) {
        let bytes = self.part_bytes.borrow_mut().pop_front().unwrap_or(0);
        self.bytes.update(|sum| sum - bytes);
        self.finished.send_modify(|count| *count += 1);
    }

    /// Transforms a part whose turn it is, and waits in its place.
    pub async fn apply(
        &self,
        transform: &Transform<'a>,
        part: &Part,
        limit: usize,
    ) -> Result<Attempt, ServiceError> {
        self.apply_after(transform, part, limit, Retries::default())
            .await
    }

    /// Transforms a part that may be far behind the first.
    pub async fn apply_in_queue(
        &self,
        transform: &Transform<'a>,
        part: &mut Part,
        number: usize,
        limit: usize,
    ) -> Result<Attempt, ServiceError> {
        let is_in_front = |finished: &usize| number < finished + self.front;
        let mut retries = Retries::default();
        while retries.done.len() < self.retrying_joins {
            let slot = self.slots.acquire().await;
            let attempt = transform.apply(part, limit, &mut retries).await?;
            drop(slot);
            let missed: usize = retries.missed.iter().map(|(_, keys)| keys.size()).sum();
            self.count(part, number, missed);
            match attempt {
                Some(Attempt::Done(done))
                    if self.has_room() || is_in_front(&self.finished.borrow()) =>
                {
                    let rows = done.chunks.iter().map(|chunk| chunk.size()).sum();
                    self.count(part, number, rows);
                    return Ok(Attempt::Done(done));
                }
                Some(Attempt::TooLarge) => return Ok(Attempt::TooLarge),
                None if self.wait_out(&mut retries).await? => {}
                _ => break,
            }
        }
        let _ = self.finished.subscribe().wait_for(is_in_front).await;
        self.apply_after(transform, part, limit, retries).await
    }

    async fn apply_after(
        &self,
        transform: &Transform<'a>,
        part: &Part,
        limit: usize,
        mut retries: Retries<'a>,
    ) -> Result<Attempt, ServiceError> {
        loop {
            if let Some(attempt) = transform.apply(part, limit, &mut retries).await? {
                return Ok(attempt);
            }
            if !self.wait_out(&mut retries).await? {
                let start = part.records.start;
                let none = part.with_records(start..start);
                if let Some(Attempt::Done(mut done)) =
                    transform.apply(&none, limit, &mut retries).await?
                {
                    done.stop = Some(Stop::Shutdown);
                    return Ok(Attempt::Done(done));
                }
            }
        }
    }

    /// Moves the part out of the input stage. It takes its records, and `more`.
    fn count(&self, part: &mut Part, number: usize, more: usize) {
        let bytes = part.batch.size_of(&part.records) + more + PART_OVERHEAD;
        part.move_to(self.budget.reserve_retrying(bytes));
        let own = &mut self.part_bytes.borrow_mut()[number - *self.finished.borrow()];
        let before = std::mem::replace(own, bytes);
        self.bytes.update(|sum| sum + bytes - before);
    }

    /// Waits until the missing keys have rows, or only their last attempt is left. False if the run is stopping first.
    async fn wait_out(&self, retries: &mut Retries<'a>) -> Result<bool, ServiceError> {
        let missed = std::mem::take(&mut retries.missed);
        let waits = missed
            .into_iter()
            .map(|(join, keys)| self.wait_for(join, keys));
        tokio::select! {
            biased;
            () = self.shutdown.requested() => return Ok(false),
            joins = try_join_all(waits) => retries.done.extend(joins?),
        }
        Ok(true)
    }

    async fn wait_for(
        &self,
        join: &'a Join,
        mut keys: MissingKeys,
    ) -> Result<&'a Join, ServiceError> {
        let retry = join
            .retry_on_miss
            .expect("only a join with a hint reports misses");
        let cache = &self.program.caches[join.lookup];
        tokio::time::sleep(retry.delay).await;
        for _ in 1..retry.max_attempts {
            match cache.retry(join, keys).await? {
                Some(still_missing) => keys = still_missing,
                None => break,
            }
            tokio::time::sleep(retry.delay).await;
        }
        Ok(join)
    }
}
