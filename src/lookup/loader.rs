//! Fills an ALL cache from its table: before the first record, and then again in the background.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::backend::LookupBackend;
use super::changes::{ChangeQueue, Patcher};
use super::full_cache::FullCache;
use super::key::check_comparisons;
use super::metrics::LoadMetrics;
use super::policy::NEVER;
use super::refill::RefillCheck;
use super::snapshot::{Builder, Snapshot};
use crate::error::ServiceError;
use crate::telemetry::Stall;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub struct Loader {
    backend: Arc<LookupBackend>,
    pub cache: Arc<FullCache>,
    patcher: Option<Patcher>,
    metrics: Arc<LoadMetrics>,
}

impl Loader {
    /// Returns once the table is loaded. `changes` must have begun before this call.
    pub async fn open(
        backend: Arc<LookupBackend>,
        changes: Option<Arc<ChangeQueue>>,
    ) -> Result<Self, ServiceError> {
        let loader = Self {
            cache: FullCache::new(Builder::new(&[]).finish(), backend.metrics.clone()),
            patcher: changes.map(|changes| Patcher::new(backend.clone(), changes)),
            metrics: Arc::new(backend.metrics.for_loads()),
            backend,
        };
        let _loading = Stall::expected(&loader.backend.component, "loading the table");
        let first = loader.backend.retry.run(|| loader.load(false)).await?;
        loader.install(first).await?;
        if loader.cache.rows() == 0 {
            tracing::warn!(table = %loader.backend.name, "the table has no row with a key, so nothing matches until a reload finds some");
        }
        Ok(loader)
    }

    /// Keeps the rows fresh until an error ends the run.
    pub async fn run(&self) -> ServiceError {
        let LookupBackend {
            component, policy, ..
        } = &*self.backend;
        let cause = match self.patcher {
            Some(_) => "the table's changes have not all been read",
            None => "no reload has succeeded",
        };
        tokio::select! {
            Err(error) = self.reload_forever() => error,
            error = self.cache.watch_age(component, cause, policy) => error,
        }
    }

    async fn reload_forever(&self) -> Result<(), ServiceError> {
        let policy = &self.backend.policy;
        // Whoever fills a table may merely have paused. So after one that was empty or had shrunk, the next reload comes
        // soon, and the intervals then double back to the period.
        let soon = match policy.period {
            NEVER => NEVER,
            period => policy.settle_time.max(FIRST_PAUSE).min(period),
        };
        let mut interval = match self.cache.rows() {
            0 => soon,
            _ => policy.period,
        };
        loop {
            let (snapshot, has_shrunk) = tokio::select! {
                reloaded = self.reload(interval) => reloaded?,
                error = self.patch() => return Err(error),
            };
            interval = if has_shrunk {
                soon
            } else {
                (interval * 2).min(policy.period)
            };
            self.install(snapshot).await?;
        }
    }

    async fn patch(&self) -> ServiceError {
        match &self.patcher {
            Some(patcher) => patcher.follow(&self.cache).await,
            None => pending().await,
        }
    }

    /// Waits for `pause`, and then tries until a load succeeds and finds a table that is not being filled.
    /// Also tells whether the table was seen to have shrunk.
    async fn reload(&self, mut pause: Duration) -> Result<(Snapshot, bool), ServiceError> {
        let LookupBackend {
            name,
            component,
            policy,
            ..
        } = &*self.backend;
        let mut backoff = FIRST_PAUSE;
        let mut refill = RefillCheck::new(policy.settle_time);
        loop {
            let _ = tokio::time::timeout(pause, self.reload_wanted()).await;
            pause = backoff.min(policy.period);
            backoff = (backoff * 2).min(LONGEST_PAUSE);
            let error = match self.load(self.cache.rows() > 0).await {
                Ok(snapshot) => {
                    let rows = snapshot.rows();
                    let rows_before = self.cache.rows();
                    let wait = refill.time_to_settle(rows_before, rows, Instant::now());
                    if rows == 0 && rows_before > 0 && !policy.allow_empty {
                        ServiceError::Outage(format!(
                            "the table had {rows_before} rows and is now empty; to accept that, set lookup.allow-empty-reload"
                        ))
                    } else if rows == 0 || wait.is_zero() {
                        return Ok((snapshot, refill.has_shrunk()));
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

    async fn reload_wanted(&self) {
        match &self.patcher {
            Some(patcher) => tokio::select! {
                () = self.cache.reload.notified() => {}
                () = patcher.reload_wanted() => {}
            },
            None => self.cache.reload.notified().await,
        }
    }

    /// Puts the rows of the latest load into use.
    async fn install(&self, snapshot: Snapshot) -> Result<(), ServiceError> {
        match &self.patcher {
            Some(patcher) => patcher.install(snapshot, &self.cache).await?,
            None => {
                self.cache.swap(snapshot);
                let until = tokio::time::Instant::now() + self.backend.policy.max_staleness;
                self.cache.set_usable_until(until);
            }
        }
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        self.metrics.loaded_at.set(now.as_secs_f64());
        Ok(())
    }

    async fn load(&self, has_old_rows: bool) -> Result<Snapshot, ServiceError> {
        let started = Instant::now();
        if let Some(patcher) = &self.patcher {
            patcher.begin_load();
        }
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

    async fn scan(&self, has_old_rows: bool) -> Result<Snapshot, ServiceError> {
        let metrics = self.metrics.clone();
        let backend = self.backend.clone();
        let limit = backend.policy.max_memory;
        let too_large = if has_old_rows {
            ServiceError::Outage
        } else {
            ServiceError::Misconfigured
        };
        let scan = self.backend.pool.run(move |session, heartbeat| {
            check_comparisons(&session.info().comparisons, &backend.policy)?;
            let mut builder = Builder::new(&session.info().comparisons);
            let mut read = 0;
            session.scan(&mut |found| {
                builder.add(found);
                if builder.size() > limit {
                    return Err(too_large(format!(
                        "the first {read} rows fill lookup.cache.max-memory ({limit} bytes); raise it, or look rows up with lookup.cache-type LRU"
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
