//! Runs a plan: a thread for each source, worker and sink. `run`, `try` and `demo` share it.

mod mirror;
mod steps;
mod transform;
mod verdict;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use mirror::Mirroring;
use tokio::sync::{Notify, mpsc, oneshot};
use transform::Transform;
use verdict::Verdict;
pub use verdict::{BadRecord, Halt};
use worker::{Work, Worker, Workshop};

use crate::error::{Retry, ServiceError};
use crate::format::RecordDecoder;
use crate::lookup::Lookup;
use crate::plan::Plan;
use crate::sink::{DeadLetters, Driver, Inlet, Sink};
use crate::source::{Control, Intake, Source};
use crate::telemetry::Stall;

/// A plan and its configured connectors, none of which is connected yet.
pub struct Pipeline {
    pub plan: Plan,
    pub readers: Vec<Box<dyn Source>>,
    /// One for each of the plan's sources.
    pub decoders: Vec<RecordDecoder>,
    pub lookups: Vec<Lookup>,
    pub sinks: Vec<Box<dyn Sink>>,
    pub dead_letters: Option<DeadLetters>,
    pub workers: usize,
    pub outage_timeout: Option<Duration>,
    /// Whether a row with NULL in a sink's NOT NULL column is filtered out. Otherwise its record is bad.
    pub drops_null_rows: bool,
}

impl Pipeline {
    /// Bytes of records in flight that keep the workers busy and let each sink fill its buffer.
    pub fn budget(&self) -> usize {
        let buffered_rows = self
            .sinks
            .iter()
            .map(|sink| sink.buffering().rows)
            .max()
            .unwrap_or(0);
        self.workers * (4 << 20) + buffered_rows.saturating_mul(1 << 10).min(128 << 20)
    }

    /// Returns once the sources have ended, or have been stopped through `control` and have committed.
    pub async fn run(
        self,
        control: Arc<Control>,
        refresh: Arc<Notify>,
        shutdown_timeout: Duration,
    ) -> Result<(), Halt> {
        let verdict = Arc::new(Verdict::new(Arc::clone(&control)));
        let starting = Stall::expected("daemon", "it is starting");
        let mut openings = Vec::new();
        let mut start_sink = |name: &str,
                              sink: Arc<dyn Sink>,
                              stops_at_refusal: bool|
         -> Result<Inlet, ServiceError> {
            let (driver, inlet) = Driver::new(
                name,
                sink,
                Arc::clone(&control),
                self.outage_timeout,
                stops_at_refusal,
            );
            let (opened, opening) = oneshot::channel();
            openings.push(opening);
            spawn_runtime("sink", &verdict, move || driver.run(|| _ = opened.send(())))?;
            Ok(inlet)
        };
        let sinks: Vec<Arc<dyn Sink>> = self.sinks.into_iter().map(Arc::from).collect();
        let stops = self.dead_letters.is_none();
        let inlets = (self.plan.sinks.iter().zip(&sinks))
            .map(|(table, sink)| start_sink(&table.name, Arc::clone(sink), stops));
        let inlets = inlets.collect::<Result<_, _>>()?;
        let dead_letters = match self.dead_letters {
            Some(letters) => Some((
                start_sink("dead-letters", Arc::clone(&letters.sink), true)?,
                letters,
            )),
            None => None,
        };

        let opening = async {
            let sinks_open = async {
                if try_join_all(openings).await.is_err() {
                    // The sink's thread is about to stop the run with its reason.
                    std::future::pending::<()>().await;
                }
                Ok(())
            };
            tokio::try_join!(
                sinks_open,
                try_join_all(self.lookups.iter().map(Lookup::open))
            )
        };
        let caches = tokio::select! {
            opened = opening => opened?.1,
            () = verdict.stopped() => return verdict.take(),
        };

        let work = match self
            .plan
            .mirror
            .clone()
            .zip(self.decoders.first().and_then(RecordDecoder::producer))
        {
            Some((rules, producer)) => {
                let sink = Arc::clone(&sinks[0]);
                let retry = Retry::new(
                    "schema".into(),
                    sink.buffering().max_retries,
                    self.outage_timeout,
                );
                Work::Mirror(Mirroring {
                    rules,
                    producer,
                    routes: self.readers[0].routes(),
                    sink,
                    retry,
                    stops_at_bad_record: stops,
                })
            }
            None => Work::Script(Transform::new(
                self.plan,
                self.decoders,
                caches.clone(),
                &sinks,
                stops,
                self.drops_null_rows,
            )),
        };
        let workshop = Arc::new(Workshop::new(
            work,
            inlets,
            dead_letters,
            Arc::clone(&control),
            Arc::clone(&verdict),
        ));
        let mut queues = Vec::new();
        for _ in 0..self.workers {
            let (queue, batches) = mpsc::unbounded_channel();
            let workshop = Arc::clone(&workshop);
            spawn_runtime("worker", &verdict, move || {
                Worker::new(workshop).run(batches)
            })?;
            queues.push(queue);
        }
        let mut readings = Vec::new();
        for reader in self.readers {
            let intake = Intake::new(Arc::clone(&control), reader.routes(), queues.clone());
            readings.push(spawn("source", &verdict, move || reader.run(intake))?);
        }
        drop(starting);

        let refreshing = async {
            loop {
                refresh.notified().await;
                caches.iter().for_each(|cache| cache.refresh());
            }
        };
        let overdue = async {
            verdict.stopped().await;
            tokio::time::sleep(shutdown_timeout).await;
            let cause = format!(
                "could not stop within shutdown.timeout ({shutdown_timeout:?}); what is not committed will be read again"
            );
            verdict.halt(ServiceError::Fatal(cause).into());
        };
        tokio::select! {
            _ = join_all(readings) => verdict.take(),
            () = overdue => verdict.take(),
            never = refreshing => never,
        }
    }
}

/// Starts a thread whose failure stops the run. The receiver hears of its end.
fn spawn(
    name: &str,
    verdict: &Arc<Verdict>,
    work: impl FnOnce() -> Result<(), ServiceError> + Send + 'static,
) -> Result<oneshot::Receiver<()>, ServiceError> {
    let (verdict, (ended, end)) = (Arc::clone(verdict), oneshot::channel());
    let thread = std::thread::Builder::new()
        .name(name.to_owned())
        .stack_size(16 << 20)
        .spawn(move || {
            work().unwrap_or_else(|failure| verdict.halt(failure.into()));
            let _ = ended.send(());
        });
    thread
        .map(|_| end)
        .map_err(|error| ServiceError::Fatal(format!("cannot start a thread: {error}")))
}

fn spawn_runtime<F: Future<Output = Result<(), ServiceError>>>(
    name: &str,
    verdict: &Arc<Verdict>,
    work: impl FnOnce() -> F + Send + 'static,
) -> Result<oneshot::Receiver<()>, ServiceError> {
    let runtime = runtime()?;
    spawn(name, verdict, move || {
        tokio::task::LocalSet::new().block_on(&runtime, work())
    })
}

pub fn runtime() -> Result<tokio::runtime::Runtime, ServiceError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    runtime.map_err(|error| ServiceError::Fatal(format!("cannot start a runtime: {error}")))
}
