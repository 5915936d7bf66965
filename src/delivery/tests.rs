//! Seeded schedules against a model that knows, record by record, what is durable.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::*;

const SCHEDULES: u64 = 3000;
const STEPS: usize = 120;

fn partition(number: i32) -> Partition {
    Partition {
        topic: "t".into(),
        number,
    }
}

fn batcher() -> (Batcher, UnboundedReceiver<QueuedBatch>) {
    batcher_on(MemoryBudget::new(MemoryLimits::new(16 << 20, 1)))
}

fn batcher_on(budget: Arc<MemoryBudget>) -> (Batcher, UnboundedReceiver<QueuedBatch>) {
    let (queue, batches) = unbounded_channel();
    let shutdown = Shutdown::new(Duration::from_secs(1));
    (
        Batcher::new(budget, shutdown, Arc::new(|_| vec![0]), vec![queue]),
        batches,
    )
}

fn record(offset: i64) -> Record<'static> {
    Record {
        offset,
        ..Record::default()
    }
}

fn committable(batcher: &Batcher) -> BTreeMap<i32, i64> {
    batcher
        .ledger()
        .lock()
        .unwrap()
        .committable()
        .map(|(partition, checkpoint)| (partition.number, checkpoint.offset))
        .collect()
}

/// One assignment of a partition, as the model sees it.
struct Assignment {
    slot: Slot,
    generation: Generation,
    position: i64,
    waiting: BTreeSet<i64>,
    /// The records that it has read, and the markers that it has skipped, each as the position after it.
    steps: Vec<i64>,
}

struct Simulation {
    rng: Rng,
    batcher: Batcher,
    queue: UnboundedReceiver<QueuedBatch>,
    assignments: BTreeMap<i32, Assignment>,
    generations: Generation,
    batches: Vec<Batch>,
    /// What the group has stored.
    committed: [i64; 3],
    read: BTreeSet<(i32, i64)>,
    written: BTreeSet<(i32, i64)>,
}

impl Simulation {
    /// The log is the same for every owner. Two offsets in five hold no record.
    fn next_record(number: i32, from: i64) -> i64 {
        (from..)
            .find(|offset| Rng::with_seed((offset * 3 + i64::from(number)) as u64).u8(..5) >= 2)
            .unwrap()
    }

    fn step(&mut self) {
        let number = self.rng.i32(0..3);
        match (self.rng.u8(..20), self.assignments.get_mut(&number)) {
            (0..10, None) => self.assign(number),
            (0..7, Some(assignment)) => {
                let offset = Self::next_record(number, assignment.position);
                self.batcher.push(assignment.slot, &record(offset));
                assignment.position = offset + 1;
                assignment.waiting.insert(offset);
                assignment.steps.push(offset + 1);
                self.read.insert((number, offset));
            }
            (7, Some(assignment)) => {
                assignment.position = Self::next_record(number, assignment.position);
                self.batcher.skip_to(assignment.slot, assignment.position);
                assignment.steps.push(assignment.position);
            }
            // The client delivers a record again.
            (8, Some(assignment)) => self
                .batcher
                .push(assignment.slot, &record(assignment.position - 1)),
            (9, Some(_)) => {
                let is_lost = self.rng.bool();
                if !is_lost {
                    self.commit();
                }
                self.batcher
                    .release(self.assignments.remove(&number).unwrap().slot);
            }
            (10..13, _) => self.dispatch(),
            (13, _) => self.commit(),
            _ if self.batches.is_empty() => {}
            // The batch fails, and is never acknowledged.
            (14, _) => drop(
                self.batches
                    .swap_remove(self.rng.usize(..self.batches.len())),
            ),
            _ => {
                let index = self.rng.usize(..self.batches.len());
                let length = self.batches[index].len();
                let start = if self.rng.bool() {
                    0
                } else {
                    self.rng.u32(..length)
                };
                let end = if self.rng.bool() {
                    length
                } else {
                    self.rng.u32(start..=length)
                };
                self.acknowledge(index, start..end);
            }
        }
    }

    fn assign(&mut self, number: i32) {
        let position = self.committed[number as usize];
        let slot = self
            .batcher
            .assign(partition(number), Checkpoint::at(position));
        self.generations += 1;
        let assignment = Assignment {
            slot,
            generation: self.generations,
            position,
            waiting: BTreeSet::new(),
            steps: vec![position],
        };
        self.assignments.insert(number, assignment);
    }

    fn dispatch(&mut self) {
        self.batcher.dispatch();
        while let Ok(batch) = self.queue.try_recv() {
            self.batches.push(batch.batch);
        }
    }

    /// The batch stays, so it may be acknowledged again, or after its partitions have gone.
    fn acknowledge(&mut self, index: usize, records: Range<u32>) {
        let batch = &self.batches[index];
        batch.acknowledge(records.clone(), 0);
        for (lease, offset) in
            records.map(|record| (batch.lease(record), batch.record(record).offset))
        {
            let number = lease.partition.number;
            match self
                .assignments
                .get_mut(&number)
                .filter(|assignment| assignment.generation == lease.generation)
            {
                Some(assignment) => {
                    assignment.waiting.remove(&offset);
                    self.written.insert((number, offset));
                }
                // As if the acknowledgement had raced with the release, and reached the ledger.
                None => lease.mark_durable(0..offset + 1, None),
            }
        }
    }

    fn commit(&mut self) {
        for (number, offset) in committable(&self.batcher) {
            assert!(
                offset >= self.committed[number as usize],
                "a commit goes backwards"
            );
            self.committed[number as usize] = offset;
        }
        let is_passed = |(number, offset): &&(i32, i64)| *offset < self.committed[*number as usize];
        assert!(
            self.read
                .iter()
                .filter(is_passed)
                .all(|record| self.written.contains(record)),
            "a record is lost"
        );
    }

    fn expected(&self) -> BTreeMap<i32, i64> {
        let last_safe_step = |assignment: &Assignment| {
            let limit = assignment.waiting.first().copied().unwrap_or(i64::MAX);
            *assignment
                .steps
                .iter()
                .rfind(|step| **step <= limit)
                .unwrap()
        };
        self.assignments
            .iter()
            .map(|(number, assignment)| (*number, last_safe_step(assignment)))
            .collect()
    }
}

#[test]
fn under_any_schedule_exactly_the_durable_prefix_is_committable() {
    let mut committed = 0;
    for seed in 0..SCHEDULES {
        let (batcher, queue) = batcher();
        let mut simulation = Simulation {
            rng: Rng::with_seed(seed),
            batcher,
            queue,
            assignments: BTreeMap::new(),
            generations: 0,
            batches: Vec::new(),
            committed: [0; 3],
            read: BTreeSet::new(),
            written: BTreeSet::new(),
        };
        for step in 0..STEPS {
            simulation.step();
            assert_eq!(
                committable(&simulation.batcher),
                simulation.expected(),
                "seed {seed}, step {step}"
            );
        }
        committed += simulation.committed.iter().sum::<i64>();
    }
    assert!(
        committed > SCHEDULES as i64 * 10,
        "the schedules must get somewhere: {committed}"
    );
}

#[test]
fn a_failed_batch_holds_back_the_offsets_of_later_ones() {
    let (mut batcher, mut queue) = batcher();
    let slot = batcher.assign(partition(0), Checkpoint::at(5));
    let [first, failed, later] = [5, 6, 7].map(|offset| {
        batcher.push(slot, &record(offset));
        batcher.dispatch();
        queue.try_recv().unwrap().batch
    });
    first.acknowledge(0..1, 0);
    drop(failed);
    later.acknowledge(0..1, 0);
    assert_eq!(committable(&batcher), BTreeMap::from([(0, 6)]));
}

#[test]
fn a_drain_ends_once_its_own_records_are_durable_though_another_source_is_busy() {
    let budget = MemoryBudget::new(MemoryLimits::new(16 << 20, 1));
    let _other_source = budget.reserve_input(100);
    let (mut batcher, mut queue) = batcher_on(budget);
    let slot = batcher.assign(partition(0), Checkpoint::at(0));
    batcher.push(slot, &record(0));
    assert!(!batcher.drain(Instant::now()));
    queue.try_recv().unwrap().batch.acknowledge(0..1, 0);
    assert!(batcher.drain(Instant::now()));
}

#[test]
fn once_the_process_has_frozen_a_lease_is_not_held_even_before_the_source_releases_it() {
    for (limit, is_held) in [(Duration::from_secs(3600), true), (Duration::ZERO, false)] {
        let (mut batcher, mut queue) = batcher();
        batcher.fence(limit).unwrap();
        let slot = batcher.assign(partition(0), Checkpoint::at(0));
        batcher.push(slot, &record(0));
        batcher.dispatch();
        let batch = queue.try_recv().unwrap().batch;
        batch.acknowledge(0..1, 0);
        assert_eq!(
            (batch.lease(0).is_held(), batcher.is_fenced()),
            (is_held, !is_held)
        );
        assert_eq!(committable(&batcher)[&0], i64::from(is_held));
    }
}
