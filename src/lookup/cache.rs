//! An open lookup, and the join of a batch with it.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select_all};
use tokio::sync::SetOnce;
use tokio::task::JoinSet;

use super::backend::Answer;
use super::full_cache::FullCache;
use super::join;
use super::key::{KeyList, Keys};
use super::key_cache::KeyCache;
use super::metrics::Metrics;
use crate::error::ServiceError;
use crate::expr::Expr;
use crate::plan;
use crate::telemetry::Stall;
use crate::value::{BatchContext, Rows};

/// Work that keeps a cache fresh. It returns only with the error that ends the run.
pub(super) type Upkeep = BoxFuture<'static, ServiceError>;

pub(super) enum Store {
    FullCache(Arc<FullCache>),
    KeyCache(Arc<KeyCache>),
}

/// An open lookup, shared by all workers.
pub struct Cache {
    store: Store,
    /// How many cells a match adds to a row.
    width: usize,
    metrics: Arc<Metrics>,
    failure: Arc<SetOnce<ServiceError>>,
    _upkeep: JoinSet<()>,
}

pub enum Joined {
    Rows(Rows),
    /// These keys have no row yet, and the join's hint asks to wait for them.
    Missed(MissingKeys),
}

pub struct MissingKeys(KeyList);

impl MissingKeys {
    pub fn size(&self) -> usize {
        self.0.size()
    }
}

impl Cache {
    pub(super) fn new(
        store: Store,
        width: usize,
        metrics: Arc<Metrics>,
        component: String,
        mut upkeep: Vec<Upkeep>,
    ) -> Arc<Self> {
        let failure = Arc::new(SetOnce::new());
        let failed = failure.clone();
        upkeep.push(std::future::pending().boxed());
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            let (error, ..) = select_all(upkeep).await;
            let _not_ready = Stall::expected(&component, error.cause());
            let _ = failed.set(error);
            std::future::pending().await
        });
        Arc::new(Self {
            store,
            width,
            metrics,
            failure,
            _upkeep: tasks,
        })
    }

    /// Joins a batch's rows, in their order. Runs on a worker's single-threaded runtime, a few batches at a time.
    ///
    /// A retraction skips the lookup and is kept, filled with NULLs, even by an inner join. An error in a row makes its
    /// record bad. With `reports_misses`, there are rows only if every key has a match.
    pub async fn join(
        &self,
        join: &plan::Join,
        rows: &Rows,
        work: &mut BatchContext,
        reports_misses: bool,
    ) -> Result<Joined, ServiceError> {
        let trust_misses = join.retry_on_miss.is_none();
        let finish = |keys: &Keys, matches: &[&[u8]], work: &mut BatchContext| {
            if reports_misses && let Some(missing) = missing(keys, matches, work) {
                return Joined::Missed(missing);
            }
            Joined::Rows(join::emit(
                join,
                rows,
                matches,
                self.width,
                work,
                &self.metrics,
            ))
        };
        self.find(rows, &join.keys, work, trust_misses, finish)
            .await
    }

    /// Asks again, past any remembered miss. Returns the keys that still have no row, if there are any.
    pub async fn retry(
        &self,
        join: &plan::Join,
        MissingKeys(keys): MissingKeys,
    ) -> Result<Option<MissingKeys>, ServiceError> {
        let parts = join.keys.iter().enumerate();
        let parts: Vec<_> = parts
            .map(|(index, part)| Expr::column(index, part.ty.clone()))
            .collect();
        let mut work = BatchContext::new(keys.arena);
        self.find(&keys.rows, &parts, &mut work, false, missing)
            .await
    }

    /// Gives `finish` each row's key and its matches.
    async fn find<T>(
        &self,
        rows: &Rows,
        parts: &[Expr],
        work: &mut BatchContext,
        trust_misses: bool,
        finish: impl FnOnce(&Keys, &[&[u8]], &mut BatchContext) -> T,
    ) -> Result<T, ServiceError> {
        match &self.store {
            Store::FullCache(cache) => {
                tokio::select! {
                    biased;
                    error = self.failed() => return Err(error),
                    () = cache.usable() => {}
                }
                let snapshot = cache.snapshot.read().unwrap();
                let keys = Keys::of(rows, parts, &snapshot.comparisons, work);
                self.metrics.hits.inc_by(keys.present() as u64);
                Ok(finish(&keys, &snapshot.find_all(&keys), work))
            }
            Store::KeyCache(cache) => loop {
                let keys = Keys::of(rows, parts, &cache.comparisons(), work);
                if let Some(answers) = cache.answers(&keys, &work.arena, trust_misses).await? {
                    let matches: Vec<_> = answers
                        .iter()
                        .map(|answer| answer.as_ref().map_or(&[][..], Answer::padded_matches))
                        .collect();
                    return Ok(finish(&keys, &matches, work));
                }
            },
        }
    }

    /// Returns once the work in the background has met an error that ends the run, such as a refused password.
    pub async fn failed(&self) -> ServiceError {
        self.failure.wait().await.clone()
    }

    /// Reloads an ALL cache in the background now, or empties an LRU one.
    pub fn refresh(&self) {
        match &self.store {
            Store::FullCache(cache) => cache.reload.notify_one(),
            Store::KeyCache(cache) => cache.clear(),
        }
    }
}

fn missing(keys: &Keys, matches: &[&[u8]], work: &mut BatchContext) -> Option<MissingKeys> {
    let mut missing = KeyList::default();
    for (row, (key, found)) in keys.iter().zip(matches).enumerate() {
        if key.is_some() && found.is_empty() {
            missing.push(keys.cells(row), &work.arena);
        }
    }
    (missing.len() > 0).then_some(MissingKeys(missing))
}
