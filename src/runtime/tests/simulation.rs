//! The real workers and sink tasks on one thread and a fake clock, so that a seed gives one schedule.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::unbounded_channel;
use tokio::task::{LocalSet, spawn_local};

use super::fake_sink::{Behaviour, FakeSink, WrittenRow};
use crate::delivery::{
    Batcher, Checkpoint, MemoryBudget, MemoryLimits, Partition, Record, Shutdown, Slot,
};
use crate::format::{RecordDecoder, SOURCE_OPTIONS};
use crate::plan::Plan;
use crate::runtime::outcome::RunOutcome;
use crate::runtime::outputs::Outputs;
use crate::runtime::program::Program;
use crate::runtime::worker::{WorkerShared, run_worker};
use crate::settings::{OptionSet, Options, Origin, Setting};
use crate::sink::{DeadLetters, Sink, Transaction};
use crate::sql::Script;
use crate::value::Zone;
use tokio::sync::Barrier;

/// The first sink gets a row for each element of `numbers`, and the second one row for each record.
const JOB: &str = "
    CREATE TABLE source (numbers ARRAY<INT>) WITH ('connector' = 'kafka');
    CREATE TABLE elements (number INT) WITH ('connector' = 'print');
    CREATE TABLE records (number INT) WITH ('connector' = 'print');
    INSERT INTO elements SELECT number FROM source, UNNEST(numbers) AS u (number);
    INSERT INTO records SELECT 0 FROM source;";

pub const BAD_PAYLOAD: &str = "{\"numbers\": \"none\"}";

/// A record whose rows in the first sink are numbered from 0.
pub fn payload(rows: usize) -> String {
    format!("{{\"numbers\": {:?}}}", (0..rows).collect::<Vec<_>>())
}

pub struct Setup {
    pub seed: u64,
    pub workers: usize,
    pub memory: usize,
    pub sinks: [Behaviour; 2],
    /// None stops the run at a bad record.
    pub dead_letters: Option<Behaviour>,
    pub max_bad_in_a_row: u64,
    /// Whether the first sink and the dead letters share a transaction.
    pub has_transaction: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            seed: 0,
            workers: 1,
            memory: 64 << 20,
            sinks: Default::default(),
            dead_letters: None,
            max_bad_in_a_row: u64::MAX,
            has_transaction: false,
        }
    }
}

/// What a test does with it makes it the source.
pub struct Simulation {
    pub batcher: Batcher,
    pub budget: Arc<MemoryBudget>,
    pub outcome: Arc<RunOutcome>,
    pub sinks: [FakeSink; 2],
    pub letters: FakeSink,
    slots: BTreeMap<i32, Slot>,
}

pub fn simulate<T>(setup: Setup, test: impl AsyncFnOnce(&mut Simulation) -> T) -> T {
    // The pauses between retries are drawn from it.
    fastrand::seed(setup.seed);
    let executor = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    LocalSet::new().block_on(&executor, async {
        test(&mut Simulation::start(setup)).await
    })
}

impl Simulation {
    fn start(setup: Setup) -> Self {
        let budget = MemoryBudget::new(MemoryLimits::new(setup.memory, setup.workers));
        let shutdown = Shutdown::new(Duration::from_secs(25));
        let outcome = Arc::new(RunOutcome::new(shutdown.clone()));
        let sinks = [0, 1]
            .map(|index| FakeSink::new(setup.sinks[index].clone(), setup.seed * 3 + index as u64));
        let letters = FakeSink::new(
            setup.dead_letters.clone().unwrap_or_default(),
            setup.seed * 3 + 2,
        );
        let dead_letters = setup.dead_letters.is_some().then(|| DeadLetters {
            output: Arc::new(letters.clone()),
            max_in_a_row: setup.max_bad_in_a_row,
            stop_at: None,
            in_log: false,
        });
        let transaction = setup.has_transaction.then(|| Transaction {
            output: Arc::new(sinks[0].with_letters_in(&letters)),
            sinks: vec![0],
            has_dead_letters: dead_letters.is_some(),
        });
        let plan = Script::parse(JOB, &|_| None)
            .unwrap()
            .plan(Zone::UTC)
            .unwrap();
        let shared_sinks: Vec<_> = sinks
            .iter()
            .map(|sink| Arc::new(sink.clone()) as Arc<dyn Sink>)
            .collect();
        let (outputs, tasks) = Outputs::new(
            &plan,
            &shared_sinks,
            dead_letters,
            transaction,
            &budget,
            None,
        );
        for task in tasks {
            let outcome = Arc::clone(&outcome);
            spawn_local(async move { task.run(&Barrier::new(1), &outcome).await.unwrap() });
        }
        let shared = Arc::new(WorkerShared {
            program: program(plan, shared_sinks),
            outputs,
            budget: Arc::clone(&budget),
            outcome: Arc::clone(&outcome),
            drops_null_rows: false,
        });
        let mut queues = Vec::new();
        for _ in 0..setup.workers {
            let (sender, queue) = unbounded_channel();
            let shared = Arc::clone(&shared);
            spawn_local(async move { run_worker(&shared, queue).await });
            queues.push(sender);
        }
        // The sinks run for as long as the simulation, as they do in a daemon.
        spawn_local(async move {
            let _shared = shared;
            std::future::pending::<()>().await;
        });
        let batcher = Batcher::new(Arc::clone(&budget), shutdown, Arc::new(|_| vec![0]), queues);
        Self {
            batcher,
            budget,
            outcome,
            sinks,
            letters,
            slots: BTreeMap::new(),
        }
    }

    /// Also takes the partition away from an earlier assignment, whose rows may still be on their way.
    pub fn assign(&mut self, number: i32, start: Checkpoint) {
        if let Some(slot) = self.slots.remove(&number) {
            self.batcher.release(slot);
        }
        let partition = Partition {
            topic: "t".into(),
            number,
        };
        self.slots
            .insert(number, self.batcher.assign(partition, start));
    }

    pub fn position(&self, number: i32) -> i64 {
        self.batcher.position(self.slots[&number]).unwrap()
    }

    pub fn push(&mut self, number: i32, payload: &str) {
        let record = Record {
            offset: self.position(number),
            payload: Some(payload.as_bytes()),
            ..Record::default()
        };
        self.batcher.push(self.slots[&number], &record);
    }

    pub fn has_room(&mut self) -> bool {
        self.batcher.wait_for_room(Duration::ZERO)
    }

    /// Waits for room first, as a source must.
    pub async fn feed(&mut self, number: i32, payload: &str) {
        while !self.has_room() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        self.push(number, payload);
    }

    /// As [`Batcher::drain`], which would block the one thread.
    pub async fn drain(&mut self) {
        self.batcher.dispatch();
        let _flush = self.budget.request_flush();
        let deadline = tokio::time::Instant::now() + Duration::from_secs(3600);
        while !self.budget.wait_for_sinks(Duration::ZERO) {
            assert!(
                tokio::time::Instant::now() < deadline,
                "the records never come through"
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub fn committable(&self, number: i32) -> Checkpoint {
        let ledger = self.batcher.ledger().lock().unwrap();
        ledger
            .committable()
            .find(|(partition, _)| partition.number == number)
            .unwrap()
            .1
    }
}

pub fn rows_of(sink: &FakeSink) -> Vec<WrittenRow> {
    sink.written.lock().unwrap().rows.clone()
}

fn program(plan: Plan, sinks: Vec<Arc<dyn Sink>>) -> Program {
    let format = Setting {
        key: "format".into(),
        value: "json".into(),
        origin: Origin::CommandLine,
    };
    let known = OptionSet {
        options: &[SOURCE_OPTIONS],
        no_effect: &[],
    };
    let (options, _) = Options::resolve(String::new(), None, known, [format]).unwrap();
    let decoder = RecordDecoder::configure(&plan.sources[0], &options, Zone::UTC).unwrap();
    Program::new(plan, vec![decoder], Vec::new(), sinks, Vec::new(), None)
}
