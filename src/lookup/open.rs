//! A configured lookup, and how it becomes a cache.

use std::sync::Arc;

use futures_util::FutureExt;

use super::backend::LookupBackend;
use super::cache::{Cache, Store, Upkeep};
use super::changes::{ChangeQueue, ChangedKeys, ColumnPoller};
use super::feed::{Feed, Start};
use super::key::check_comparisons;
use super::key_cache::KeyCache;
use super::loader::Loader;
use super::metrics::Metrics;
use super::policy::{Follow, Mode, Policy};
use super::pool::Pool;
use super::table::{Table, TableInfo};
use super::topic_table::{TopicLayout, TopicTable};
use crate::error::{Retry, ServiceError};
use crate::plan;
use crate::telemetry::Stall;

/// Where a lookup's rows come from, and how to cache them. Nothing has been connected yet.
pub struct Lookup {
    name: String,
    /// How many cells a match adds to a row.
    width: usize,
    rows: RowSource,
    policy: Policy,
    /// The topic that tells which of a table's keys change.
    changes: Option<Arc<Feed>>,
}

enum RowSource {
    Table(Arc<dyn Table>),
    Topic(Arc<Feed>, TopicLayout),
}

impl Lookup {
    pub fn new(plan: &plan::Lookup, table: impl Table + 'static, policy: Policy) -> Self {
        Self::of(plan, RowSource::Table(Arc::new(table)), policy)
    }

    /// The feed must decode the layout's columns.
    pub fn of_topic(plan: &plan::Lookup, feed: Feed, layout: TopicLayout, policy: Policy) -> Self {
        Self::of(plan, RowSource::Topic(Arc::new(feed), layout), policy)
    }

    fn of(plan: &plan::Lookup, rows: RowSource, policy: Policy) -> Self {
        Self {
            name: plan.table.name.clone(),
            width: plan.columns.len(),
            rows,
            policy,
            changes: None,
        }
    }

    /// Whether `lookup.changes` has an effect. If so, its feed must be given to [`Self::follow`].
    pub fn follows_a_topic(&self) -> bool {
        matches!(self.policy.follows, Some(Follow::Topic(_)))
    }

    /// The feed must decode the lookup's key.
    pub fn follow(&mut self, feed: Feed) {
        self.changes = Some(Arc::new(feed));
    }

    /// Lines for `check`: the cache, and the SQL that is sent.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = match &self.rows {
            RowSource::Table(table) => {
                [self.policy.describe(), table.describe(self.policy.mode)].concat()
            }
            RowSource::Topic(..) => vec![format!(
                "holds the latest row of each primary key, and pauses when {:?} behind",
                self.policy.max_staleness
            )],
        };
        lines.extend(self.feed().iter().flat_map(|feed| feed.topic.describe()));
        lines
    }

    /// For `check --connect`: tests the services, table and columns once, and returns what it found.
    pub async fn verify(&self) -> Result<Vec<String>, ServiceError> {
        let mut lines = Vec::new();
        if let RowSource::Table(table) = &self.rows {
            let pool = self.pool(table);
            let info = self.inspect(&pool, true).await?;
            lines = [info.facts, info.warnings].concat();
            if self.policy.asks_for_keys() {
                let advice = pool.run(|session, _| Ok(session.missing_indexes()));
                lines.extend(advice.await?);
            }
        }
        lines.extend(self.feed().map(|feed| feed.verify()).transpose()?);
        Ok(lines)
    }

    /// Connects, waiting out an outage, and loads an ALL cache.
    pub async fn open(&self) -> Result<Arc<Cache>, ServiceError> {
        let metrics = Arc::new(Metrics::new(&self.name));
        let mut upkeep = Vec::new();
        let store = match &self.rows {
            RowSource::Table(table) => self.open_table(table, &metrics, &mut upkeep).await?,
            RowSource::Topic(feed, layout) => {
                let table = TopicTable::new(
                    feed.clone(),
                    layout.clone(),
                    self.policy.clone(),
                    metrics.clone(),
                );
                self.open_topic(feed, table, &mut upkeep).await?
            }
        };
        Ok(Cache::new(
            store,
            self.width,
            metrics,
            self.component(),
            upkeep,
        ))
    }

    async fn open_table(
        &self,
        table: &Arc<dyn Table>,
        metrics: &Arc<Metrics>,
        upkeep: &mut Vec<Upkeep>,
    ) -> Result<Store, ServiceError> {
        let backend = Arc::new(LookupBackend {
            name: self.name.clone(),
            component: self.component(),
            pool: self.pool(table),
            retry: self.retry(),
            policy: self.policy.clone(),
            metrics: metrics.clone(),
        });
        let inspect = || self.inspect(&backend.pool, self.policy.asks_for_keys());
        let info = backend.retry.run(inspect).await?;
        for warning in info.warnings {
            tracing::warn!(table = %self.name, "{warning}");
        }
        // This comes before the first row is read, so that no change falls between the two.
        let changes = self.open_changes(&backend, upkeep).await?;
        let store = if self.policy.mode == Mode::All {
            let loader = Loader::open(backend.clone(), changes).await?;
            let cache = loader.cache.clone();
            upkeep.push(async move { loader.run().await }.boxed());
            Store::FullCache(cache)
        } else {
            let cache = KeyCache::new(backend.clone(), info.comparisons.into());
            if let Some(changes) = changes {
                let cache = cache.clone();
                upkeep.push(async move { cache.follow(&changes).await }.boxed());
            }
            Store::KeyCache(cache)
        };
        backend.pool.enter_service();
        Ok(store)
    }

    async fn open_changes(
        &self,
        backend: &Arc<LookupBackend>,
        upkeep: &mut Vec<Upkeep>,
    ) -> Result<Option<Arc<ChangeQueue>>, ServiceError> {
        let queue = Arc::new(ChangeQueue::new(self.policy.recheck));
        match (&self.changes, &self.policy.follows) {
            (Some(feed), _) => {
                let keys = ChangedKeys::new(feed.clone(), queue.clone(), backend.metrics.changes());
                let subscription = feed.subscribe(Start::Latest, self.retry(), keys).await?;
                upkeep.push(subscription.failed().boxed());
            }
            (None, Some(Follow::Column(refresh))) => {
                let poller = ColumnPoller::open(backend.clone(), refresh.clone()).await?;
                let queue = queue.clone();
                upkeep.push(async move { poller.run(&queue).await }.boxed());
            }
            (None, _) => return Ok(None),
        }
        Ok(Some(queue))
    }

    async fn open_topic(
        &self,
        feed: &Arc<Feed>,
        table: TopicTable,
        upkeep: &mut Vec<Upkeep>,
    ) -> Result<Store, ServiceError> {
        let component = self.component();
        let _loading = Stall::expected(&component, "reading the topic");
        let cache = table.cache.clone();
        let subscription = feed.subscribe(Start::Earliest, self.retry(), table).await?;
        upkeep.push(subscription.failed().boxed());
        let watched = cache.clone();
        let policy = self.policy.clone();
        let cause = "the topic has not been read to its end";
        upkeep.push(async move { watched.watch_age(&component, cause, &policy).await }.boxed());
        Ok(Store::FullCache(cache))
    }

    fn feed(&self) -> Option<&Arc<Feed>> {
        match &self.rows {
            RowSource::Table(_) => self.changes.as_ref(),
            RowSource::Topic(feed, _) => Some(feed),
        }
    }

    fn component(&self) -> String {
        format!("lookup {}", self.name)
    }

    fn retry(&self) -> Retry {
        let policy = &self.policy;
        Retry::new(self.component(), policy.max_retries, policy.outage_timeout)
    }

    fn pool(&self, table: &Arc<dyn Table>) -> Pool {
        Pool::new(self.component(), table.clone(), &self.policy)
    }

    async fn inspect(&self, pool: &Pool, try_fetch: bool) -> Result<TableInfo, ServiceError> {
        let inspection = pool.run(move |session, _| {
            if try_fetch {
                session.try_fetch()?;
            }
            Ok(session.info().clone())
        });
        let info = inspection.await?;
        check_comparisons(&info.comparisons, &self.policy)?;
        Ok(info)
    }
}
