//! The ALL cache: loaded before the first record, reloaded in the background, and swapped at once.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::LookupBackend;
use super::metrics::LoadMetrics;
use super::snapshot::{Builder, Snapshot};
use crate::error::ServiceError;
use crate::telemetry::Stall;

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
            loader.backend.retry.run(|| loader.load(0)).await?
        };
        if first.rows() == 0 {
            tracing::warn!(
                "{}: the table has no row with a key, so nothing matches",
                loader.backend.component
            );
        }
        loader.backend.pool.enter_service();
        let (rows, reload) = (first.rows(), loader.reload.clone());
        let (sender, state) = watch::channel(State::Ready(Arc::new(first)));
        tokio::spawn(async move {
            tokio::select! {
                () = sender.closed() => {}
                error = loader.keep_fresh(rows, &sender) => {
                    tracing::error!("{error}; the next record ends the run");
                    sender.send_replace(State::Failed(error));
                }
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

    pub fn reload_now(&self) {
        self.reload.notify_one();
    }
}

struct Loader {
    backend: LookupBackend,
    metrics: Arc<LoadMetrics>,
    reload: Arc<Notify>,
}

impl Loader {
    /// Returns only the failure that ends the run.
    async fn keep_fresh(&self, mut rows: usize, state: &watch::Sender<State>) -> ServiceError {
        loop {
            let reloaded = tokio::select! {
                reloaded = self.reload(rows) => reloaded,
                error = self.go_stale(state) => Err(error),
            };
            match reloaded {
                Ok(snapshot) => {
                    rows = snapshot.rows();
                    state.send_replace(State::Ready(Arc::new(snapshot)));
                }
                Err(error) => return error,
            }
        }
    }

    /// Waits for the next period, and then tries until a load succeeds.
    async fn reload(&self, rows_before: usize) -> Result<Snapshot, ServiceError> {
        let LookupBackend {
            component,
            policy,
            retry,
            ..
        } = &self.backend;
        let (mut pause, mut next_pause) = (policy.period, Duration::from_millis(500));
        loop {
            let _ = tokio::time::timeout(pause, self.reload.notified()).await;
            let error = match self.load(rows_before).await {
                Ok(snapshot) => return Ok(snapshot),
                Err(error) => error,
            };
            self.metrics.failures.inc();
            (pause, next_pause) = (
                next_pause.min(policy.period),
                (next_pause * 2).min(Duration::from_secs(15)),
            );
            match error {
                ServiceError::Outage(cause) => {
                    tracing::warn!(
                        "{component}: the reload failed, and is tried again in {pause:?}: {cause}"
                    );
                }
                // A wrong password, for one, must not be tried again.
                lasting => drop(retry.begin().pause_after(lasting)?),
            }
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

    async fn load(&self, rows_before: usize) -> Result<Snapshot, ServiceError> {
        let LookupBackend {
            component,
            pool,
            policy,
            metrics,
            ..
        } = &self.backend;
        let started = Instant::now();
        let loaded = self.scan(rows_before > 0).await;
        // An idle connection would not outlive a period anyway.
        pool.disconnect();
        self.metrics.loading_rows.set(0);
        let snapshot = loaded?;
        if snapshot.rows() == 0 && rows_before > 0 && !policy.allow_empty {
            return Err(ServiceError::Outage(format!(
                "the table had {rows_before} rows and is now empty; to accept that, set lookup.allow-empty-reload"
            )));
        }
        metrics
            .query_seconds
            .observe(started.elapsed().as_secs_f64());
        metrics.rows.set(snapshot.rows());
        metrics.bytes.set(snapshot.size());
        self.metrics.loaded_at.set(
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
                .as_secs_f64(),
        );
        let megabytes = snapshot.size() as f64 / f64::from(1 << 20);
        tracing::info!(
            "{component}: loaded {} rows ({megabytes:.1} MiB) in {:.2?}",
            snapshot.rows(),
            started.elapsed()
        );
        Ok(snapshot)
    }

    async fn scan(&self, has_old_rows: bool) -> Result<Snapshot, ServiceError> {
        let (comparisons, metrics) = (self.backend.comparisons.clone(), self.metrics.clone());
        let limit = self.backend.policy.max_memory;
        let too_large = if has_old_rows {
            ServiceError::Outage
        } else {
            ServiceError::Misconfigured
        };
        let scan = self.backend.pool.run(move |session, heartbeat| {
            let (mut builder, mut read) = (Builder::default(), 0);
            session.scan(&mut |found| {
                builder.add(found, &comparisons);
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
