//! The ALL cache as joins see it: a whole table, and how long it may still be used.

use std::sync::{Arc, RwLock};

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::metrics::Metrics;
use super::policy::{NEVER, Policy};
use super::snapshot::Snapshot;
use crate::error::ServiceError;
use crate::telemetry::Stall;

pub struct FullCache {
    /// A join holds it for one batch, and never while it waits.
    pub snapshot: RwLock<Snapshot>,
    /// Asks whoever fills the cache to load it again now.
    pub reload: Notify,
    usable_until: watch::Sender<Instant>,
    metrics: Arc<Metrics>,
}

impl FullCache {
    /// The rows are not usable yet.
    pub fn new(snapshot: Snapshot, metrics: Arc<Metrics>) -> Arc<Self> {
        let cache = Self {
            snapshot: RwLock::new(snapshot),
            reload: Notify::new(),
            usable_until: watch::Sender::new(Instant::now()),
            metrics,
        };
        cache.report();
        Arc::new(cache)
    }

    pub fn rows(&self) -> usize {
        self.snapshot.read().unwrap().rows()
    }

    pub fn swap(&self, snapshot: Snapshot) {
        // The old rows are freed once the lock is.
        let _old = std::mem::replace(&mut *self.snapshot.write().unwrap(), snapshot);
        self.report();
    }

    pub fn set_usable_until(&self, moment: Instant) {
        self.usable_until.send_replace(moment);
    }

    /// Shows the rows in the metrics.
    pub fn report(&self) {
        let snapshot = self.snapshot.read().unwrap();
        self.metrics.rows.set(snapshot.rows());
        self.metrics.bytes.set(snapshot.size());
    }

    /// Waits while the rows are too old to use.
    pub async fn usable(&self) {
        let mut until = self.usable_until.subscribe();
        let _ = until.wait_for(|until| Instant::now() < *until).await;
    }

    /// Reports a stall while the rows are too old, and returns if that outlasts `outage.timeout`.
    ///
    /// `cause` reads as "no reload has succeeded".
    pub async fn watch_age(&self, component: &str, cause: &str, policy: &Policy) -> ServiceError {
        let reason = format!(
            "{cause} within lookup.max-staleness ({:?})",
            policy.max_staleness
        );
        let limit = policy.outage_timeout.unwrap_or(NEVER);
        let mut until = self.usable_until.subscribe();
        loop {
            let deadline = *until.borrow_and_update();
            if timeout_at(deadline, until.changed()).await.is_ok() {
                continue;
            }
            let mut stall = Stall::new(component);
            stall.because(&reason);
            if timeout(limit, self.usable()).await.is_err() {
                return ServiceError::Fatal(format!(
                    "{component}: still away after outage.timeout ({limit:?}): {reason}"
                ));
            }
        }
    }
}
