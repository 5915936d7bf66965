//! Reads changed keys again into an ALL cache, and knows how fresh that makes it.

use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::queue::{ChangeQueue, Changes};
use crate::error::ServiceError;
use crate::lookup::backend::{LookupBackend, Reply, Request};
use crate::lookup::full_cache::FullCache;
use crate::lookup::key::KeyList;
use crate::lookup::snapshot::Snapshot;

/// The pause after each round, in which the next one's keys gather into few queries.
const PAUSE: Duration = Duration::from_millis(100);

pub struct Patcher {
    backend: Arc<LookupBackend>,
    changes: Arc<ChangeQueue>,
    state: Mutex<State>,
    reload: Notify,
}

struct State {
    /// The cache has every change from before this moment.
    complete_at: Instant,
    /// When changes were last missed, until a load that began later is in use.
    unknown_at: Option<Instant>,
    /// When the load that is under way began, and what has changed since. It may have read those keys too early.
    load: Option<(Instant, Changes)>,
    loaded_at: Instant,
    /// Missed changes start no load before this.
    rest_until: Instant,
}

impl Patcher {
    pub fn new(backend: Arc<LookupBackend>, changes: Arc<ChangeQueue>) -> Self {
        let now = Instant::now();
        let state = State {
            complete_at: now,
            unknown_at: None,
            load: None,
            loaded_at: now,
            rest_until: now,
        };
        Self {
            backend,
            changes,
            state: Mutex::new(state),
            reload: Notify::new(),
        }
    }

    /// Patches the rows in use, until an error ends the run. It may be cancelled only by a load that is then installed.
    pub async fn follow(&self, cache: &FullCache) -> ServiceError {
        loop {
            let changes = self.changes.next().await;
            self.note(&changes);
            if let Err(error) = self.patch(&cache.snapshot, &changes.keys).await {
                return error;
            }
            cache.report();
            self.advance(changes.complete_at, cache);
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Returns once changes have been missed. A topic that keeps causing this does not get one load after another.
    pub async fn reload_wanted(&self) {
        loop {
            let missed = {
                let state = self.state.lock().unwrap();
                let began = state.load.as_ref().map(|(began, _)| *began);
                (state.unknown_at > began).then_some(state.rest_until)
            };
            match missed {
                Some(rest_until) => return tokio::time::sleep_until(rest_until.into()).await,
                None => self.reload.notified().await,
            }
        }
    }

    pub fn begin_load(&self) {
        let now = Instant::now();
        let mut state = self.state.lock().unwrap();
        state.load = Some((now, Changes::default()));
        state.rest_until = now + Duration::from_secs(1);
    }

    /// Brings the latest load up to date, and only then puts it into use, so that no row goes back in time.
    pub async fn install(&self, loaded: Snapshot, cache: &FullCache) -> Result<(), ServiceError> {
        let latest = self.changes.take();
        self.note(&latest);
        let load = self.state.lock().unwrap().load.take();
        let (began, meanwhile) = load.expect("a load has begun");
        let loaded = RwLock::new(loaded);
        if meanwhile.is_unknown {
            self.note_unknown();
        }
        self.patch(&loaded, &meanwhile.keys).await?;
        cache.swap(loaded.into_inner().unwrap());
        {
            let mut state = self.state.lock().unwrap();
            state.unknown_at.take_if(|moment| *moment <= began);
            state.complete_at = match state.unknown_at {
                Some(_) => began,
                None => state.complete_at.max(began),
            };
            state.loaded_at = Instant::now();
            state.rest_until = state.rest_until.max(state.loaded_at + began.elapsed());
        }
        self.advance(latest.complete_at, cache);
        Ok(())
    }

    fn note(&self, changes: &Changes) {
        if changes.is_unknown {
            self.note_unknown();
        }
        if let Some((_, meanwhile)) = &mut self.state.lock().unwrap().load {
            meanwhile.add_keys(&changes.keys);
        }
    }

    fn note_unknown(&self) {
        self.state.lock().unwrap().unknown_at = Some(Instant::now());
        self.reload.notify_one();
    }

    async fn patch(&self, snapshot: &RwLock<Snapshot>, keys: &KeyList) -> Result<(), ServiceError> {
        let comparisons = snapshot.read().unwrap().comparisons.clone();
        let limit = self.backend.policy.max_memory;
        for request in Request::all_of(keys, &comparisons) {
            let reply = self.backend.fetch(&Arc::new(request)).await?;
            let Reply::Answers { answers, .. } = reply else {
                self.note_unknown();
                break;
            };
            let mut snapshot = snapshot.write().unwrap();
            for answer in answers {
                snapshot.replace(answer.key(), answer.matches());
            }
            if snapshot.size() > limit {
                return Err(ServiceError::Fatal(format!(
                    "{}: the table has grown past lookup.cache.max-memory ({limit} bytes)",
                    self.backend.component
                )));
            }
        }
        Ok(())
    }

    /// Loads must go on succeeding too, since only they find what the changes leave out.
    fn advance(&self, complete_at: Option<Instant>, cache: &FullCache) {
        let policy = &self.backend.policy;
        let mut state = self.state.lock().unwrap();
        if let (Some(moment), None) = (complete_at, state.unknown_at) {
            state.complete_at = state.complete_at.max(moment);
        }
        self.backend.metrics.note_complete(state.complete_at);
        let by_changes = state.complete_at + policy.max_staleness;
        let by_loads = state.loaded_at + policy.max_staleness.max(policy.period * 3);
        cache.set_usable_until(by_changes.min(by_loads).into());
    }
}
