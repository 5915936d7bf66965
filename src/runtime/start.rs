//! The order of a start, and the wait for the end.
//!
//! Sources are verified, lookups loaded and sinks verified, all at once. Only then may a sink run DDL, and only after
//! that does a source join its group.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Barrier, Notify, mpsc, oneshot};

use super::outcome::{RunError, RunOutcome};
use super::outputs::Outputs;
use super::program::Program;
use super::threads::{spawn, spawn_async};
use super::worker::{WorkerShared, run_worker};
use crate::delivery::{Batcher, MemoryBudget, MemoryLimits, Shutdown};
use crate::error::{Retry, ServiceError};
use crate::format::RecordDecoder;
use crate::lookup::Lookup;
use crate::plan::Plan;
use crate::sink::{DeadLetters, Sink, Transaction};
use crate::source::Source;
use crate::telemetry::Stall;

/// A plan and its configured connectors, none of which is connected yet.
pub struct Runtime {
    pub plan: Plan,
    pub sources: Vec<Box<dyn Source>>,
    /// One for each of the plan's sources.
    pub decoders: Vec<RecordDecoder>,
    pub lookups: Vec<Lookup>,
    pub sinks: Vec<Box<dyn Sink>>,
    pub dead_letters: Option<DeadLetters>,
    pub transaction: Option<Transaction>,
    pub workers: usize,
    pub memory: MemoryLimits,
    pub outage_timeout: Option<Duration>,
    /// Whether a row with NULL in a sink's NOT NULL column is filtered out. Otherwise its record is bad.
    pub drops_null_rows: bool,
}

impl Runtime {
    /// Returns once the sources have ended, or have been stopped and have committed. `refresh` reloads the caches.
    pub async fn run(self, shutdown: Shutdown, refresh: &Notify) -> Result<(), RunError> {
        let outcome = Arc::new(RunOutcome::new(shutdown.clone()));
        let overdue = async {
            shutdown.requested().await;
            tokio::time::sleep(shutdown.timeout()).await;
            ServiceError::Fatal(format!(
                "could not stop within shutdown.timeout ({:?}); what is not committed will be read again",
                shutdown.timeout()
            ))
        };
        let ended = tokio::select! {
            ended = self.start_and_wait(&outcome, refresh) => ended,
            error = overdue => Err(error),
        };
        if let Err(error) = ended {
            outcome.fail(error);
        }
        outcome.take()
    }

    async fn start_and_wait(
        self,
        outcome: &Arc<RunOutcome>,
        refresh: &Notify,
    ) -> Result<(), ServiceError> {
        let starting = Stall::expected("daemon", "it is starting");
        let budget = MemoryBudget::new(self.memory);
        let sinks: Vec<Arc<dyn Sink>> = self.sinks.into_iter().map(Arc::from).collect();
        let (outputs, tasks) = Outputs::new(
            &self.plan,
            &sinks,
            self.dead_letters,
            self.transaction,
            &budget,
            self.outage_timeout,
        );
        // The outputs and this thread meet twice: when all is verified, and when all is open.
        let barrier = Arc::new(Barrier::new(tasks.len() + 1));
        for task in tasks {
            let barrier = Arc::clone(&barrier);
            let own_outcome = Arc::clone(outcome);
            spawn_async("sink", &task.name(), outcome, async move || {
                task.run(&barrier, &own_outcome).await
            })?;
        }
        let opening = async {
            let sources = try_join_all(
                self.sources
                    .into_iter()
                    .map(|source| verify(source, outcome, self.outage_timeout)),
            );
            let opened =
                tokio::try_join!(sources, try_join_all(self.lookups.iter().map(Lookup::open)))?;
            barrier.wait().await;
            barrier.wait().await;
            Ok::<_, ServiceError>(opened)
        };
        let (sources, caches) = tokio::select! {
            opened = opening => opened?,
            () = outcome.shutdown.requested() => return Ok(()),
        };

        let readers = sources
            .iter()
            .map(|source| source.tables_of_topic())
            .collect();
        let shared = Arc::new(WorkerShared {
            program: Program::new(
                self.plan,
                self.decoders,
                caches.clone(),
                sinks,
                readers,
                self.outage_timeout,
            ),
            outputs,
            budget: Arc::clone(&budget),
            outcome: Arc::clone(outcome),
            drops_null_rows: self.drops_null_rows,
        });
        let mut queues = Vec::new();
        for number in 1..=self.workers {
            let (sender, queue) = mpsc::unbounded_channel();
            let shared = Arc::clone(&shared);
            spawn_async(
                "worker",
                &format!("worker {number}"),
                outcome,
                async move || {
                    run_worker(&shared, queue).await;
                    Ok(())
                },
            )?;
            queues.push(sender);
        }
        let mut ends = Vec::new();
        for source in sources {
            let batcher = Batcher::new(
                Arc::clone(&budget),
                outcome.shutdown.clone(),
                source.tables_of_topic(),
                queues.clone(),
            );
            ends.push(spawn("source", outcome, move || source.run(batcher))?);
        }
        drop(starting);

        let refreshing = async {
            loop {
                refresh.notified().await;
                for cache in &caches {
                    cache.refresh();
                }
            }
        };
        let mut failures: FuturesUnordered<_> = caches.iter().map(|cache| cache.failed()).collect();
        let cache_failed = async {
            if let Some(error) = failures.next().await {
                outcome.fail(error);
            }
            std::future::pending().await
        };
        tokio::select! {
            _ = join_all(ends) => Ok(()),
            never = cache_failed => never,
            never = refreshing => never,
        }
    }
}

/// Verifies a source on a thread of its own, since that may block, and gives it back.
async fn verify(
    source: Box<dyn Source>,
    outcome: &Arc<RunOutcome>,
    outage_timeout: Option<Duration>,
) -> Result<Box<dyn Source>, ServiceError> {
    let retry = Retry::new(source.name().to_owned(), 1, outage_timeout);
    let (verified, answer) = oneshot::channel();
    spawn("verify", outcome, move || {
        let mut attempts = retry.begin();
        while let Err(error) = source.verify() {
            std::thread::sleep(attempts.pause_after(error)?);
        }
        let _ = verified.send(source);
        Ok(())
    })?;
    match answer.await {
        Ok(source) => Ok(source),
        // Its thread is about to stop the run with the error.
        Err(_) => std::future::pending().await,
    }
}
