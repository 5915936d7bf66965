use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::batch::Batch;
use super::budget::{MemoryBudget, Reservation};
use super::freeze::FreezeDetector;
use super::lease::Lease;
use super::ledger::{Checkpoint, Ledger};
use super::record::{Partition, PartitionId, Record};
use super::shutdown::Shutdown;
use crate::error::ServiceError;
use crate::telemetry::Heartbeat;

/// How long a batch that is not full waits for more records, while other workers' records keep the source busy.
const LINGER: Duration = Duration::from_millis(5);

/// For a topic, the indexes of the plan's sources that read it.
pub type TablesOfTopic = Arc<dyn Fn(&str) -> Vec<usize> + Send + Sync>;

/// A source's way to the workers: it gathers records into batches, and keeps each partition to one worker.
pub struct Batcher {
    budget: Arc<MemoryBudget>,
    shutdown: Shutdown,
    heartbeat: Heartbeat,
    ledger: Arc<Mutex<Ledger>>,
    tables_of_topic: TablesOfTopic,
    workers: Vec<WorkerQueue>,
    slots: Vec<Option<AssignedPartition>>,
    freeze_detector: Option<Arc<FreezeDetector>>,
}

/// A batch with its share of the input stage.
pub struct QueuedBatch {
    pub batch: Batch,
    pub reservation: Reservation,
}

struct WorkerQueue {
    sender: UnboundedSender<QueuedBatch>,
    open: Batch,
    /// When `open` was first seen to hold a record.
    lingers_since: Option<tokio::time::Instant>,
    partitions: usize,
}

struct AssignedPartition {
    lease: Arc<Lease>,
    worker: usize,
    position: i64,
}

/// Stands for an assigned partition until it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(usize);

impl Batcher {
    pub fn new(
        budget: Arc<MemoryBudget>,
        shutdown: Shutdown,
        tables_of_topic: TablesOfTopic,
        workers: Vec<UnboundedSender<QueuedBatch>>,
    ) -> Self {
        let queue = |sender| WorkerQueue {
            sender,
            open: Batch::default(),
            lingers_since: None,
            partitions: 0,
        };
        Self {
            budget,
            shutdown,
            heartbeat: Heartbeat::start("source"),
            ledger: Arc::default(),
            tables_of_topic,
            workers: workers.into_iter().map(queue).collect(),
            slots: Vec::new(),
            freeze_detector: None,
        }
    }

    pub fn shutdown(&self) -> &Shutdown {
        &self.shutdown
    }

    pub fn ledger(&self) -> &Arc<Mutex<Ledger>> {
        &self.ledger
    }

    /// Shows that the source is alive. The waits here do so by themselves.
    pub fn beat(&self) {
        self.heartbeat.beat();
    }

    /// Partitions assigned from now on are no longer held once the process has stood still for `limit`.
    pub fn fence(&mut self, limit: Duration) -> Result<(), ServiceError> {
        let detector = FreezeDetector::start(limit)
            .map_err(|error| ServiceError::Fatal(format!("cannot start a thread: {error}")))?;
        self.freeze_detector = Some(detector);
        Ok(())
    }

    pub fn is_fenced(&self) -> bool {
        self.freeze_detector
            .as_deref()
            .is_some_and(FreezeDetector::has_frozen)
    }

    pub fn assign(&mut self, partition: Partition, start: Checkpoint) -> Slot {
        self.assign_with_id(partition, None, start)
    }

    /// A sink that keeps marks takes only partitions that have an id.
    pub fn assign_with_id(
        &mut self,
        partition: Partition,
        id: Option<PartitionId>,
        start: Checkpoint,
    ) -> Slot {
        let least_busy =
            (0..self.workers.len()).min_by_key(|worker| self.workers[*worker].partitions);
        let worker = least_busy.unwrap_or(0);
        self.workers[worker].partitions += 1;
        let tables = (self.tables_of_topic)(&partition.topic);
        let lease = Lease::begin(
            partition,
            id,
            tables,
            start,
            &self.ledger,
            self.freeze_detector.clone(),
        );
        let free = self.slots.iter().position(Option::is_none);
        let slot = free.unwrap_or(self.slots.len());
        if free.is_none() {
            self.slots.push(None);
        }
        self.slots[slot] = Some(AssignedPartition {
            lease: Arc::new(lease),
            worker,
            position: start.offset,
        });
        Slot(slot)
    }

    /// Gives a partition up. Its rows that are still on their way are dropped, to be read again by the next owner.
    pub fn release(&mut self, slot: Slot) {
        if let Some(assigned) = self.slots[slot.0].take() {
            assigned.lease.end();
            self.workers[assigned.worker].partitions -= 1;
        }
    }

    #[inline]
    pub fn push(&mut self, slot: Slot, record: &Record<'_>) {
        let Some(assigned) = &mut self.slots[slot.0] else {
            return;
        };
        // librdkafka goes back a little when a rebalance interrupts a batch.
        if record.offset < assigned.position {
            return;
        }
        let worker = &mut self.workers[assigned.worker];
        worker.open.push(&assigned.lease, assigned.position, record);
        assigned.position = record.offset + 1;
        if worker.open.is_full() {
            worker.dispatch(&self.budget);
        }
    }

    /// Moves past offsets that hold no record, such as a transaction's marker.
    pub fn skip_to(&mut self, slot: Slot, position: i64) {
        if let Some(assigned) = &mut self.slots[slot.0]
            && assigned.position < position
        {
            assigned
                .lease
                .mark_durable(assigned.position..position, None);
            assigned.position = position;
        }
    }

    /// The partition, and whether its worker wants no more of its records for now.
    pub fn pause_wanted(&self, slot: Slot) -> Option<(&Partition, bool)> {
        let lease = &self.slots[slot.0].as_ref()?.lease;
        Some((&lease.partition, lease.is_paused()))
    }

    pub fn lease(&self, slot: Slot) -> Option<&Arc<Lease>> {
        self.slots[slot.0].as_ref().map(|assigned| &assigned.lease)
    }

    /// The next offset to read.
    pub fn position(&self, slot: Slot) -> Option<i64> {
        self.slots[slot.0]
            .as_ref()
            .map(|assigned| assigned.position)
    }

    /// Sends the batches that are not full yet. A source calls it whenever it has no record waiting.
    pub fn dispatch(&mut self) {
        for worker in &mut self.workers {
            worker.dispatch(&self.budget);
        }
    }

    /// Whether the source may push another megabyte or so, after waiting for that no longer than `timeout`.
    pub fn wait_for_room(&mut self, timeout: Duration) -> bool {
        self.beat();
        let now = tokio::time::Instant::now();
        for worker in self
            .workers
            .iter_mut()
            .filter(|worker| !worker.open.is_empty())
        {
            if now - *worker.lingers_since.get_or_insert(now) >= LINGER {
                worker.dispatch(&self.budget);
            }
        }
        self.budget.wait_for_input_room(timeout)
    }

    /// Whether the workers have records for a while yet.
    pub fn has_reserve(&self) -> bool {
        self.budget.is_input_half_full()
    }

    /// Forces a flush, and waits until every record taken so far is durable or given up. False past the deadline.
    pub fn drain(&mut self, deadline: Instant) -> bool {
        self.beat();
        self.dispatch();
        // If the workers finish first, one flush takes all that is left.
        self.budget
            .wait_for_workers(deadline.saturating_duration_since(Instant::now()) / 2);
        let _flush = self.budget.request_flush();
        // Other sources may keep the sinks busy, so idle sinks are not the only sign.
        while !self.is_durable() && !self.budget.wait_for_sinks(Duration::from_millis(5)) {
            if Instant::now() >= deadline {
                return false;
            }
        }
        true
    }

    fn is_durable(&self) -> bool {
        let ledger = self.ledger.lock().unwrap();
        let mut partitions = self.slots.iter().flatten();
        partitions
            .all(|assigned| ledger.durable_to(&assigned.lease.partition) == Some(assigned.position))
    }
}

impl WorkerQueue {
    fn dispatch(&mut self, budget: &Arc<MemoryBudget>) {
        if self.open.is_empty() {
            return;
        }
        let successor = self.open.successor();
        let batch = std::mem::replace(&mut self.open, successor);
        let reservation = budget.reserve_input(batch.size());
        self.lingers_since = None;
        // A worker that has stopped takes no more. Its records are never acknowledged, so they are read again.
        let _ = self.sender.send(QueuedBatch { batch, reservation });
    }
}
