//! Sorts a job's outputs by their guarantee: a task for each at-least-once output, and one for all the others.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Barrier;

use super::bad_records::BadRecords;
use super::exactly_once::{Committer, CommitterHandle, Lane};
use super::outcome::RunOutcome;
use super::sink_task::{SinkHandle, SinkTask};
use crate::delivery::MemoryBudget;
use crate::error::ServiceError;
use crate::plan::Plan;
use crate::sink::{DeadLetters, Guarantee, Output, Sink, Target, Transaction};

const DEAD_LETTERS: &str = "dead-letters";

/// Where workers hand in rows and bad records.
pub struct Outputs {
    /// None for an exactly-once sink, whose rows go to `committer`.
    pub sinks: Vec<Option<SinkHandle>>,
    pub committer: Option<CommitterHandle>,
    pub bad_records: Arc<BadRecords>,
}

/// The other end of [`Outputs`]. It may block, so it needs a thread of its own.
pub enum OutputTask {
    AtLeastOnce(String, SinkTask),
    ExactlyOnce(Committer, Arc<BadRecords>),
}

impl Outputs {
    pub fn new(
        plan: &Plan,
        sinks: &[Arc<dyn Sink>],
        dead_letters: Option<DeadLetters>,
        transaction: Option<Transaction>,
        budget: &Arc<MemoryBudget>,
        outage_timeout: Option<Duration>,
    ) -> (Self, Vec<OutputTask>) {
        let mut tasks = Vec::new();
        let mut at_least_once = |name: &str, output: Arc<dyn Output>, stops_at_refusal| {
            let budget = Arc::clone(budget);
            let (task, handle) =
                SinkTask::new(name, output, budget, outage_timeout, stops_at_refusal);
            tasks.push(OutputTask::AtLeastOnce(name.to_owned(), task));
            handle
        };
        let mut handles = Vec::new();
        let mut databases = Vec::new();
        let mut members = Vec::new();
        for (index, (table, sink)) in plan.sinks.iter().zip(sinks).enumerate() {
            let output: Arc<dyn Output> = sink.clone();
            let mut handle = None;
            if transaction
                .as_ref()
                .is_some_and(|it| it.sinks.contains(&index))
            {
                members.push((Target::Sink(index), &*table.name, output));
            } else if sink.guarantee() == Guarantee::ExactlyOnce {
                databases.push(Lane::database(index, &table.name, output, outage_timeout));
            } else {
                handle = Some(at_least_once(&table.name, output, dead_letters.is_none()));
            }
            handles.push(handle);
        }
        let mut letters_handle = None;
        if let Some(letters) = &dead_letters {
            let output = Arc::clone(&letters.output);
            if transaction.as_ref().is_some_and(|it| it.has_dead_letters) {
                members.push((Target::DeadLetters, DEAD_LETTERS, output));
            } else {
                letters_handle = Some(at_least_once(DEAD_LETTERS, output, true));
            }
        }

        let bad_records = Arc::new(BadRecords::new(dead_letters, letters_handle));
        let transaction =
            transaction.map(|it| Lane::transaction(it.output, members, outage_timeout));
        let (task, committer) = Committer::new(databases, transaction, Arc::clone(budget)).unzip();
        tasks.extend(task.map(|task| OutputTask::ExactlyOnce(task, Arc::clone(&bad_records))));
        let outputs = Self {
            sinks: handles,
            committer,
            bad_records,
        };
        (outputs, tasks)
    }
}

impl OutputTask {
    /// What `/readyz` calls it.
    pub fn name(&self) -> String {
        match self {
            Self::AtLeastOnce(name, _) => format!("sink {name}"),
            Self::ExactlyOnce(..) => "exactly-once sinks".to_owned(),
        }
    }

    /// It waits at `barrier` once it is verified, and again once it is open.
    pub async fn run(self, barrier: &Barrier, outcome: &RunOutcome) -> Result<(), ServiceError> {
        match self {
            Self::AtLeastOnce(_, task) => {
                task.verify().await?;
                barrier.wait().await;
                let writer = task.open().await?;
                barrier.wait().await;
                task.run(writer).await
            }
            Self::ExactlyOnce(committer, bad_records) => {
                committer.verify().await?;
                barrier.wait().await;
                committer.run(barrier.wait(), &bad_records, outcome).await
            }
        }
    }
}
