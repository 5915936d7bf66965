//! The ALL cache: loaded before the first record, reloaded in the background, and swapped at once.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tokio::sync::{Notify, watch};

use super::metrics::LoadMetrics;
use super::refill::RefillCheck;
use super::snapshot::{Builder, Snapshot};
use super::{Comparison, LookupBackend};
use crate::error::ServiceError;
use crate::telemetry::Stall;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone)]
enum State {
    Ready(Arc<Snapshot>),
    /// The rows are older than `lookup.max-staleness`.
    Stale,
    Failed(ServiceError),
}

pub struct FullCache {
    state: watch::Receiver<State>,
    reload: Arc<Notify>,
}

impl FullCache {
    pub async fn open(backend: LookupBackend) -> Result<Self, ServiceError> {
        let loader = Loader {
            metrics: Arc::new(backend.metrics.for_loads()),
            backend,
            reload: Arc::default(),
        };
        let first = {
            let _loading = Stall::expected(&loader.backend.component, "loading the table");
            loader.backend.retry.run(|| loader.load(false)).await?
        };
        loader.report(&first);
        if first.rows() == 0 {
            tracing::warn!(table = %loader.backend.name, "the table has no row with a key, so nothing matches until a reload finds some");
        }
        loader.backend.pool.enter_service();
        let rows = first.rows();
        let reload = loader.reload.clone();
        let (sender, state) = watch::channel(State::Ready(Arc::new(first)));
        tokio::spawn(async move {
            tokio::select! {
            () = sender.closed() => {}
            () = loader.run(rows, &sender) => {}
            }
        });
        Ok(Self { state, reload })
    }

    /// Waits while the rows are too old to use.
    pub async fn current(&self) -> Result<Arc<Snapshot>, ServiceError> {
        let mut state = self.state.clone();
        match state
            .wait_for(|state| !matches!(state, State::Stale))
            .await
            .as_deref()
        {
            Ok(State::Ready(snapshot)) => Ok(snapshot.clone()),
            Ok(State::Failed(error)) => Err(error.clone()),
            _ => Err(ServiceError::Fatal("the lookup has stopped".into())),
        }
    }

    pub async fn failed(&self) -> ServiceError {
        let mut state = self.state.clone();
        match state
            .wait_for(|state| matches!(state, State::Failed(_)))
            .await
            .as_deref()
        {
            Ok(State::Failed(error)) => error.clone(),
            _ => ServiceError::Fatal("the lookup has stopped".into()),
        }
    }

    pub fn reload_now(&self) {
        self.reload.notify_one();
    }
}

/// Fails if only the database can tell which keys are equal.
pub fn check_comparisons(comparisons: &[Comparison]) -> Result<(), ServiceError> {
    for comparison in comparisons {
        if let Comparison::Opaque(reason) = comparison {
            return Err(ServiceError::Misconfigured(format!(
                "the ALL cache cannot match keys as the database does: {reason}. Set lookup.cache-type to LRU"
            )));
        }
    }
    Ok(())
}

struct Loader {
    backend: LookupBackend,
    metrics: Arc<LoadMetrics>,
    reload: Arc<Notify>,
}

impl Loader {
    /// Reloads until an error ends the run, and from then on reports not ready.
    async fn run(&self, rows: usize, state: &watch::Sender<State>) {
        let error = self.keep_fresh(rows, state).await;
        tracing::error!(table = %self.backend.name, %error, "the table is no longer reloaded");
        let _not_ready = Stall::expected(&self.backend.component, error.cause());
        state.send_replace(State::Failed(error));
        std::future::pending().await
    }

    async fn keep_fresh(&self, mut rows: usize, state: &watch::Sender<State>) -> ServiceError {
        let policy = &self.backend.policy;
        // Whoever fills a table may merely have paused. So after one that was empty or had shrunk, the next reload comes
        // soon, and the intervals then double back to the period.
        let soon = policy.settle_time.max(FIRST_PAUSE).min(policy.period);
        let mut interval = if rows == 0 { soon } else { policy.period };
        loop {
            let mut refill = RefillCheck::new(rows, policy.settle_time);
            let reloaded = tokio::select! {
            reloaded = self.reload(interval, rows, &mut refill) => reloaded,
            error = self.go_stale(state) => Err(error),
            };
            let snapshot = match reloaded {
                Ok(snapshot) => snapshot,
                Err(error) => return error,
            };
            interval = if refill.has_shrunk() {
                soon
            } else {
                (interval * 2).min(policy.period)
            };
            rows = snapshot.rows();
            self.report(&snapshot);
            state.send_replace(State::Ready(Arc::new(snapshot)));
        }
    }

    /// Waits for `pause`, and then tries until a load succeeds and finds a table that is not being filled.
    async fn reload(
        &self,
        mut pause: Duration,
        rows_before: usize,
        refill: &mut RefillCheck,
    ) -> Result<Snapshot, ServiceError> {
        let LookupBackend {
            name,
            component,
            policy,
            ..
        } = &self.backend;
        let mut backoff = FIRST_PAUSE;
        loop {
            let _ = tokio::time::timeout(pause, self.reload.notified()).await;
            pause = backoff.min(policy.period);
            backoff = (backoff * 2).min(LONGEST_PAUSE);
            let error = match self.load(rows_before > 0).await {
                Ok(snapshot) => {
                    let rows = snapshot.rows();
                    let wait = refill.time_to_settle(rows, Instant::now());
                    if rows == 0 && rows_before > 0 && !policy.allow_empty {
                        ServiceError::Outage(format!(
                            "the table had {rows_before} rows and is now empty; to accept that, set lookup.allow-empty-reload"
                        ))
                    } else if rows == 0 || wait.is_zero() {
                        return Ok(snapshot);
                    } else {
                        tracing::warn!(table = %name, rows, rows_before, "the table has shrunk, so the old rows stay in use until it has stopped growing");
                        pause = pause.min(wait);
                        continue;
                    }
                }
                Err(error) => error,
            };
            self.metrics.failures.inc();
            // A wrong password, for one, must not be tried again.
            if !matches!(error, ServiceError::Outage(_)) {
                return Err(error.within(component));
            }
            tracing::warn!(table = %name, %error, ?pause, "the reload failed, and is tried again");
        }
    }

    /// Pauses the joins once the rows are too old, and returns if that outlasts `outage.timeout`.
    async fn go_stale(&self, state: &watch::Sender<State>) -> ServiceError {
        let LookupBackend {
            component, policy, ..
        } = &self.backend;
        tokio::time::sleep(policy.max_staleness).await;
        state.send_replace(State::Stale);
        let reason = format!(
            "no reload has succeeded within lookup.max-staleness ({:?})",
            policy.max_staleness
        );
        let mut stall = Stall::new(component);
        stall.because(&reason);
        let Some(limit) = policy.outage_timeout else {
            return std::future::pending().await;
        };
        tokio::time::sleep(limit).await;
        ServiceError::Fatal(format!(
            "{component}: still away after outage.timeout ({limit:?}): {reason}"
        ))
    }

    async fn load(&self, has_old_rows: bool) -> Result<Snapshot, ServiceError> {
        let started = Instant::now();
        let loaded = self.scan(has_old_rows).await;
        // An idle connection would not outlive a period anyway.
        self.backend.pool.disconnect();
        self.metrics.loading_rows.set(0);
        let snapshot = loaded?;
        let seconds = started.elapsed().as_secs_f64();
        self.backend.metrics.query_seconds.observe(seconds);
        tracing::info!(table = %self.backend.name, bytes = snapshot.size(), seconds = format_args!("{seconds:.3}"), "loaded {} rows", snapshot.rows());
        Ok(snapshot)
    }

    /// Shows in the metrics that these rows are now in use.
    fn report(&self, snapshot: &Snapshot) {
        self.backend.metrics.rows.set(snapshot.rows());
        self.backend.metrics.bytes.set(snapshot.size());
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        self.metrics.loaded_at.set(now.as_secs_f64());
    }

    async fn scan(&self, has_old_rows: bool) -> Result<Snapshot, ServiceError> {
        let metrics = self.metrics.clone();
        let limit = self.backend.policy.max_memory;
        let too_large = if has_old_rows {
            ServiceError::Outage
        } else {
            ServiceError::Misconfigured
        };
        let scan = self.backend.pool.run(move |session, heartbeat| {
            check_comparisons(&session.info().comparisons)?;
            let mut builder = Builder::new(&session.info().comparisons);
            let mut read = 0;
            session.scan(&mut |found| {
                builder.add(found);
                if builder.size() > limit {
                    return Err(too_large(format!(
                        "the first {read} rows fill lookup.cache.max-memory ({limit} bytes); raise it, or set lookup.cache-type to LRU"
                    )));
                }
                read += 1;
                if read % 64 == 1 {
                    heartbeat.beat()?;
                    metrics.loading_rows.set(read);
                }
                Ok(())
            })?;
            Ok(builder.finish())
        });
        scan.await
    }
}
