use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::pulse::Pulse;
use super::{Batch, Control, Lease, Ledger, Routes};
use crate::error::ServiceError;
use crate::value::{Partition, Record};

/// A source's way into the pipeline: it gathers records into batches, and keeps each partition to one worker.
pub struct Intake {
    control: Arc<Control>,
    ledger: Arc<Mutex<Ledger>>,
    routes: Routes,
    workers: Vec<Worker>,
    readings: Vec<Option<Reading>>,
    pulse: Option<Arc<Pulse>>,
}

struct Worker {
    queue: UnboundedSender<Batch>,
    open: Batch,
    partitions: usize,
}

struct Reading {
    lease: Arc<Lease>,
    worker: usize,
    position: i64,
}

/// Stands for an assigned partition until it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(usize);

impl Intake {
    pub fn new(control: Arc<Control>, routes: Routes, queues: Vec<UnboundedSender<Batch>>) -> Self {
        let workers = queues
            .into_iter()
            .map(|queue| Worker {
                queue,
                open: Batch::default(),
                partitions: 0,
            })
            .collect();
        Self {
            control,
            ledger: Arc::default(),
            routes,
            workers,
            readings: Vec::new(),
            pulse: None,
        }
    }

    pub fn control(&self) -> &Arc<Control> {
        &self.control
    }

    pub fn ledger(&self) -> &Arc<Mutex<Ledger>> {
        &self.ledger
    }

    /// Partitions assigned from now on are no longer held once the process has stood still for `limit`.
    pub fn fence(&mut self, limit: Duration) -> Result<(), ServiceError> {
        let pulse = Pulse::start(limit)
            .map_err(|error| ServiceError::Fatal(format!("cannot start a thread: {error}")))?;
        self.pulse = Some(pulse);
        Ok(())
    }

    pub fn is_fenced(&self) -> bool {
        self.pulse.as_deref().is_some_and(Pulse::has_stopped)
    }

    pub fn assign(&mut self, partition: Partition, start: i64) -> Slot {
        let worker = (0..self.workers.len())
            .min_by_key(|worker| self.workers[*worker].partitions)
            .unwrap_or(0);
        self.workers[worker].partitions += 1;
        let lease = Arc::new(Lease {
            tables: (self.routes)(&partition.topic),
            generation: self
                .ledger
                .lock()
                .unwrap()
                .assigned(partition.clone(), start),
            ledger: Arc::clone(&self.ledger),
            held: AtomicBool::new(true),
            paused: AtomicBool::new(false),
            pulse: self.pulse.clone(),
            partition,
        });
        let slot = self
            .readings
            .iter()
            .position(Option::is_none)
            .unwrap_or(self.readings.len());
        self.readings
            .resize_with(self.readings.len().max(slot + 1), || None);
        self.readings[slot] = Some(Reading {
            lease,
            worker,
            position: start,
        });
        Slot(slot)
    }

    /// Gives a partition up. Its rows that are still on their way are dropped, to be read again by the next owner.
    pub fn release(&mut self, slot: Slot) {
        if let Some(Reading { lease, worker, .. }) = self.readings[slot.0].take() {
            lease.held.store(false, Ordering::Release);
            self.ledger.lock().unwrap().released(&lease.partition);
            self.workers[worker].partitions -= 1;
        }
    }

    /// Takes a record. True if that filled a batch, which is the time to ask [`Self::has_room`].
    #[inline]
    pub fn push(&mut self, slot: Slot, record: &Record<'_>) -> bool {
        let Some(reading) = &mut self.readings[slot.0] else {
            return false;
        };
        // librdkafka goes back a little when a rebalance interrupts a batch.
        if record.offset < reading.position {
            return false;
        }
        let worker = &mut self.workers[reading.worker];
        worker.open.push(&reading.lease, reading.position, record);
        reading.position = record.offset + 1;
        let full = worker.open.is_full();
        if full {
            worker.dispatch(&self.control);
        }
        full
    }

    /// Moves past offsets that hold no record, such as a transaction's marker.
    pub fn skip_to(&mut self, slot: Slot, position: i64) {
        if let Some(reading) = self.readings[slot.0]
            .as_mut()
            .filter(|reading| reading.position < position)
        {
            reading.lease.durable(reading.position..position);
            reading.position = position;
        }
    }

    /// The partition, and whether its worker wants no more of its records for now.
    pub fn pause_wanted(&self, slot: Slot) -> Option<(&Partition, bool)> {
        let lease = &self.readings[slot.0].as_ref()?.lease;
        Some((&lease.partition, lease.paused.load(Ordering::Acquire)))
    }

    /// The next offset to read.
    pub fn position(&self, slot: Slot) -> Option<i64> {
        self.readings[slot.0]
            .as_ref()
            .map(|reading| reading.position)
    }

    /// Sends the batches that are not full yet. Call it whenever no record is waiting.
    pub fn dispatch(&mut self) {
        self.workers
            .iter_mut()
            .for_each(|worker| worker.dispatch(&self.control));
    }

    /// Whether the byte budget allows more records, after waiting for that no longer than `patience`.
    pub fn has_room(&self, patience: Duration) -> bool {
        self.control
            .wait_for_at_most(self.control.budget(), patience)
    }

    /// Forces a flush, and waits until every record taken so far is durable or given up. False past the deadline.
    pub fn drain(&mut self, deadline: Instant) -> bool {
        self.dispatch();
        let _hurry = self.control.hurry();
        // Other sources may keep the pipeline busy, so an empty one is not the only sign.
        while !self.is_durable() && !self.control.wait_for_at_most(0, Duration::from_millis(5)) {
            if Instant::now() >= deadline {
                return false;
            }
        }
        true
    }

    fn is_durable(&self) -> bool {
        let ledger = self.ledger.lock().unwrap();
        self.readings
            .iter()
            .flatten()
            .all(|reading| ledger.durable_to(&reading.lease.partition) == Some(reading.position))
    }
}

impl Worker {
    fn dispatch(&mut self, control: &Arc<Control>) {
        if !self.open.is_empty() {
            let successor = self.open.successor();
            let mut batch = std::mem::replace(&mut self.open, successor);
            batch.permits.push(control.permit(batch.size()));
            // A worker that has stopped takes no more. Its records are never acknowledged, so they are read again.
            let _ = self.queue.send(batch);
        }
    }
}
