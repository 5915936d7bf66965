use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::freeze::FreezeDetector;
use super::ledger::{Checkpoint, Generation, Ledger};
use super::record::{Partition, PartitionId};

/// This copy's hold on a partition, for one assignment.
#[derive(Debug)]
pub struct Lease {
    pub partition: Partition,
    /// What a sink keeps the partition's mark under. None if the input has no lasting name, as a file has none.
    pub id: Option<PartitionId>,
    /// The plan's sources that read it.
    pub tables: Vec<usize>,
    pub(super) generation: Generation,
    ledger: Arc<Mutex<Ledger>>,
    freeze_detector: Option<Arc<FreezeDetector>>,
    held: AtomicBool,
    paused: AtomicBool,
    bad_in_a_row: AtomicU64,
}

impl Lease {
    pub(super) fn begin(
        partition: Partition,
        id: Option<PartitionId>,
        tables: Vec<usize>,
        start: Checkpoint,
        ledger: &Arc<Mutex<Ledger>>,
        freeze_detector: Option<Arc<FreezeDetector>>,
    ) -> Self {
        Self {
            generation: ledger.lock().unwrap().assigned(partition.clone(), start),
            partition,
            id,
            tables,
            ledger: Arc::clone(ledger),
            freeze_detector,
            held: AtomicBool::new(true),
            paused: AtomicBool::new(false),
            bad_in_a_row: AtomicU64::new(start.bad_in_a_row),
        }
    }

    pub(super) fn end(&self) {
        self.held.store(false, Ordering::Release);
        self.ledger.lock().unwrap().released(&self.partition);
    }

    /// Once false, another copy may own the partition, and none of its rows may be written any more.
    pub fn is_held(&self) -> bool {
        let has_frozen = self
            .freeze_detector
            .as_deref()
            .is_some_and(FreezeDetector::has_frozen);
        self.held.load(Ordering::Acquire) && !has_frozen
    }

    /// Asks the source to read no more of the partition for now, or to go on.
    pub fn set_paused(&self, paused: bool) {
        self.paused.store(paused, Ordering::Release);
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused.load(Ordering::Acquire)
    }

    /// How many bad records have come since the last good one. Only the partition's worker sets it.
    pub fn bad_in_a_row(&self) -> u64 {
        self.bad_in_a_row.load(Ordering::Relaxed)
    }

    pub fn set_bad_in_a_row(&self, count: u64) {
        self.bad_in_a_row.store(count, Ordering::Relaxed);
    }

    pub(super) fn mark_durable(&self, offsets: Range<i64>, bad_in_a_row: Option<u64>) {
        let mut ledger = self.ledger.lock().unwrap();
        ledger.durable(&self.partition, self.generation, offsets, bad_in_a_row);
    }
}
