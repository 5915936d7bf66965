//! Lookup joins. A connector offers `scan` and `fetch`; caches, batching and retries are written once, here.

mod full_cache;
mod join;
mod key;
mod key_cache;
mod login;
mod metrics;
mod packed;
pub mod policy;
mod pool;
mod refill;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use key::{Comparison, exact_number, unpadded};
pub use policy::{Mode, Policy};
pub use table::{LookupError, Session, Table, TableInfo, TableRow, Visit};

use self::full_cache::FullCache;
use self::key::Keys;
use self::key_cache::{Completion, KeyCache};
use self::metrics::Metrics;
use self::pool::Pool;
use crate::error::{Retry, ServiceError};
use crate::plan;
use crate::value::{BatchContext, Rows};

/// A configured lookup: a connector's table and how to cache it. Nothing has been connected yet.
pub struct Lookup {
    name: String,
    /// How many cells a match adds to a row.
    width: usize,
    table: Arc<dyn Table>,
    policy: Policy,
}

impl Lookup {
    pub fn new(plan: &plan::Lookup, table: impl Table + 'static, policy: Policy) -> Self {
        Self {
            name: plan.table.name.clone(),
            width: plan.columns.len(),
            table: Arc::new(table),
            policy,
        }
    }

    /// Lines for `check`: the cache, and the SQL that is sent.
    pub fn describe(&self) -> Vec<String> {
        [
            self.policy.describe(),
            self.table.describe(self.policy.mode),
        ]
        .concat()
    }

    /// For `check --connect`: tests the service, table and columns once, and returns what it found.
    pub async fn verify(&self) -> Result<Vec<String>, ServiceError> {
        let info = self.inspect(&self.pool(), true).await?;
        Ok([info.facts, info.warnings].concat())
    }

    /// Connects, waiting out an outage, and loads an ALL cache.
    pub async fn open(&self) -> Result<Arc<Cache>, ServiceError> {
        let pool = self.pool();
        let metrics = Arc::new(Metrics::new(&self.name));
        let component = self.component();
        let retry = Retry::new(
            component.clone(),
            self.policy.max_retries,
            self.policy.outage_timeout,
        );
        let TableInfo {
            comparisons,
            warnings,
            ..
        } = retry
            .run(|| self.inspect(&pool, self.policy.mode != Mode::All))
            .await?;
        for warning in warnings {
            tracing::warn!(table = %self.name, "{warning}");
        }
        let backend = LookupBackend {
            name: self.name.clone(),
            component,
            pool,
            retry,
            policy: self.policy.clone(),

            metrics: metrics.clone(),
        };
        let store = match self.policy.mode {
            Mode::All => Store::FullCache(FullCache::open(backend).await?),
            Mode::Lru | Mode::None => Store::KeyCache(KeyCache::open(backend, comparisons.into())),
        };
        Ok(Arc::new(Cache {
            store,
            width: self.width,
            metrics,
        }))
    }

    fn component(&self) -> String {
        format!("lookup {}", self.name)
    }

    fn pool(&self) -> Pool {
        Pool::new(self.component(), self.table.clone(), &self.policy)
    }

    async fn inspect(&self, pool: &Pool, try_fetch: bool) -> Result<TableInfo, ServiceError> {
        let inspection = pool.run(move |session, _| {
            if try_fetch {
                session.try_fetch()?;
            }
            Ok(session.info().clone())
        });
        let info = inspection.await?;
        if self.policy.mode == Mode::All {
            full_cache::check_comparisons(&info.comparisons)?;
        }
        Ok(info)
    }
}

/// Where a store gets its rows.
struct LookupBackend {
    name: String,
    /// The name under which stalls and errors are reported.
    component: String,
    pool: Pool,
    retry: Retry,
    policy: Policy,

    metrics: Arc<Metrics>,
}

enum Store {
    FullCache(FullCache),
    KeyCache(Arc<KeyCache>),
}

/// An open lookup, shared by all workers.
pub struct Cache {
    store: Store,

    width: usize,
    metrics: Arc<Metrics>,
}

impl Cache {
    /// Joins a batch's rows, in their order. Runs on a worker's single-threaded runtime, a few batches at a time.
    ///
    /// A retraction skips the lookup and is kept, filled with NULLs, even by an inner join. An error in a row makes its record bad.
    pub async fn join(
        &self,
        join: &plan::Join,
        rows: &Rows,
        work: &mut BatchContext,
    ) -> Result<Rows, ServiceError> {
        let mut pauses = join
            .retry_on_miss
            .iter()
            .flat_map(|retry| (0..retry.max_attempts).map(|_| retry.delay));
        let mut answers = Vec::new();
        loop {
            let snapshot;
            let keys;
            let matches = match &self.store {
                Store::FullCache(cache) => {
                    snapshot = cache.current().await?;
                    keys = Keys::of(rows, &join.keys, &snapshot.comparisons, work);
                    self.metrics.hits.inc_by(keys.present() as u64);
                    snapshot.find_all(&keys)
                }
                Store::KeyCache(cache) => {
                    keys = Keys::of(rows, &join.keys, &cache.comparisons(), work);
                    let trust_misses = join.retry_on_miss.is_none();
                    let completion = cache.complete(&mut answers, &keys, &work.arena, trust_misses);
                    if completion.await? == Completion::ComparisonsChanged {
                        answers.clear();
                        continue;
                    }
                    answers
                        .iter()
                        .map(|answer| answer.as_deref().unwrap_or_default())
                        .collect()
                }
            };
            let any_miss = || {
                keys.iter()
                    .zip(&matches)
                    .any(|(key, found)| key.is_some() && found.is_empty())
            };
            match pauses.next().filter(|_| any_miss()) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => {
                    return Ok(join::emit(
                        join,
                        rows,
                        &matches,
                        self.width,
                        work,
                        &self.metrics,
                    ));
                }
            }
        }
    }

    /// Returns once a reload in the background has met an error that ends the run, such as a refused password.
    pub async fn failed(&self) -> ServiceError {
        match &self.store {
            Store::FullCache(cache) => cache.failed().await,
            Store::KeyCache(_) => std::future::pending().await,
        }
    }

    /// Reloads an ALL cache in the background now, or empties an LRU one.
    pub fn refresh(&self) {
        match &self.store {
            Store::FullCache(cache) => cache.reload_now(),
            Store::KeyCache(store) => store.clear(),
        }
    }
}
