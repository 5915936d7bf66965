//! The LRU and NONE modes: a batch's unknown keys go to the database together. NONE is a time to live of zero.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::runtime::Handle;
use tokio::sync::SetOnce;

use super::backend::{Answer, Key, LookupBackend, Reply, Request};
use super::changes::ChangeQueue;
use super::key::{self, Comparison, KeyList, Keys};
use super::policy::Policy;
use super::recent::RecentAnswers;
use crate::error::ServiceError;
use crate::value::Arena;

/// The longest that a key in use waits for others to be asked for again with it.
const MAX_LINGER: Duration = Duration::from_millis(250);

pub struct KeyCache {
    backend: Arc<LookupBackend>,
    /// Queries run here, so that they outlive a batch that is dropped while others wait for its keys.
    runtime: Handle,
    state: Mutex<State>,
}

struct State {
    /// How the keys here are encoded. It follows the table.
    comparisons: Arc<[Comparison]>,
    known: RecentAnswers,
    /// The keys that have been asked for, each with its place in its query.
    in_flight: HashMap<Key, (Arc<PendingQuery>, usize)>,
    /// Keys in use whose answers expire soon. It is set while a task asks for them.
    due: Option<KeyList>,
    /// Where changes are followed, all those before this moment have been.
    complete_at: Option<Instant>,
}

/// A query under way.
struct PendingQuery {
    since: Instant,
    reply: SetOnce<Result<Reply, ServiceError>>,
}

/// The moments that decide, for one batch, what becomes of an answer that was asked for before them.
struct Expiry {
    expired: Option<Instant>,
    due: Option<Instant>,
}

impl PendingQuery {
    fn new(since: Instant) -> Arc<Self> {
        let reply = SetOnce::new();
        Arc::new(Self { since, reply })
    }
}

impl Expiry {
    /// An answer that is used in the last quarter of its time is asked for again.
    fn new(now: Instant, ttl: Duration) -> Self {
        Self {
            expired: now.checked_sub(ttl),
            due: now.checked_sub(ttl - ttl / 4),
        }
    }
}

impl KeyCache {
    pub fn new(backend: Arc<LookupBackend>, comparisons: Arc<[Comparison]>) -> Arc<Self> {
        let state = State {
            comparisons,
            known: RecentAnswers::default(),
            in_flight: HashMap::default(),
            due: None,
            complete_at: backend.policy.follows.is_some().then(Instant::now),
        };
        Arc::new(Self {
            backend,
            runtime: Handle::current(),
            state: Mutex::new(state),
        })
    }

    pub fn comparisons(&self) -> Arc<[Comparison]> {
        self.state.lock().unwrap().comparisons.clone()
    }

    /// The answer for each row that has a key. None if the keys must be encoded again, for new [`Self::comparisons`].
    pub async fn answers(
        self: &Arc<Self>,
        keys: &Keys,
        arena: &Arena,
        trust_misses: bool,
    ) -> Result<Option<Vec<Option<Answer>>>, ServiceError> {
        let mut answers;
        let mut awaited = Vec::new();
        let mut queries = Vec::<(Request, Arc<PendingQuery>)>::new();
        {
            let mut state = self.state.lock().unwrap();
            if !Arc::ptr_eq(&state.comparisons, &keys.comparisons) {
                return Ok(None);
            }
            let now = Instant::now();
            let ttl = state.ttl(now, &self.backend.policy);
            answers = self.remembered(&mut state, keys, arena, trust_misses, now);
            for (row, (key, answer)) in keys.iter().zip(&answers).enumerate() {
                let (Some(key), None) = (key, answer) else {
                    continue;
                };
                if let Some((query, place)) = state.in_flight.get(key)
                    && now - query.since <= ttl
                {
                    awaited.push((row, query.clone(), *place));
                    continue;
                }
                let (mut request, query) = queries
                    .pop_if(|(request, _)| !request.is_full())
                    .unwrap_or_else(|| (Request::new(&keys.comparisons), PendingQuery::new(now)));
                let key = Key::from(key);
                let place = request.add(key.clone(), keys.cells(row), arena);
                state.in_flight.insert(key, (query.clone(), place));
                awaited.push((row, query.clone(), place));
                queries.push((request, query));
            }
        }
        let mut hits = keys.present();
        for (request, query) in queries {
            hits -= request.places.len();
            self.runtime.spawn(self.clone().run_query(request, query));
        }
        self.backend.metrics.hits.inc_by(hits as u64);
        for (row, query, place) in awaited {
            match query.reply.wait().await {
                Ok(Reply::Answers { answers: found, .. }) => {
                    answers[row] = Some(found[place].clone());
                }
                Ok(Reply::ComparisonsChanged(_)) => return Ok(None),
                Err(error) => return Err(error.clone()),
            }
        }
        Ok(Some(answers))
    }

    pub fn clear(&self) {
        let mut state = self.state.lock().unwrap();
        state.clear();
        self.report(&state);
    }

    /// Forgets each key that changes, until an error ends the run.
    pub async fn follow(&self, changes: &ChangeQueue) -> ServiceError {
        let mut key = Vec::new();
        loop {
            let changed = changes.next().await;
            let mut state = self.state.lock().unwrap();
            if changed.is_unknown {
                state.clear();
            }
            for row in changed.keys.rows.iter() {
                key.clear();
                key::encode(row.cells, &state.comparisons, &changed.keys.arena, &mut key);
                state.known.remove(&key);
                // The query may have read the row before the change, so its answer is neither shared nor remembered.
                state.in_flight.remove(key.as_slice());
            }
            if let Some(moment) = changed.complete_at {
                state.complete_at = Some(moment);
                self.backend.metrics.note_complete(moment);
            }
            self.report(&state);
            if let Err(error) = key::check_comparisons(&state.comparisons, &self.backend.policy) {
                return error.within(&self.backend.component);
            }
        }
    }

    /// The answers that are young enough to use. Those that soon will not be are asked for again in the background.
    fn remembered(
        self: &Arc<Self>,
        state: &mut State,
        keys: &Keys,
        arena: &Arena,
        trust_misses: bool,
        now: Instant,
    ) -> Vec<Option<Answer>> {
        let policy = &self.backend.policy;
        let ttl = state.ttl(now, policy);
        let miss_ttl = match trust_misses {
            true => ttl.min(policy.miss_ttl),
            false => Duration::ZERO,
        };
        let expiries = [Expiry::new(now, ttl), Expiry::new(now, miss_ttl)];
        let idle = policy.max_idle.and_then(|limit| now.checked_sub(limit));
        let hashes = state.known.prefetch(keys);
        let answer = |(row, (key, hash)): (usize, (Option<&[u8]>, u64))| {
            let entry = state.known.get(key?, hash)?;
            let expiry = &expiries[usize::from(entry.is_miss)];
            if Some(entry.asked) <= expiry.expired || Some(entry.last_used) <= idle {
                return None;
            }
            entry.last_used = now;
            if Some(entry.asked) <= expiry.due && !entry.is_due {
                entry.is_due = true;
                let due = state.due.get_or_insert_with(|| {
                    let linger = (ttl / 16).min(MAX_LINGER);
                    self.runtime.spawn(self.clone().ask_ahead(linger));
                    KeyList::default()
                });
                due.push(keys.cells(row), arena);
            }
            Some(entry.answer.clone())
        };
        keys.iter().zip(hashes).enumerate().map(answer).collect()
    }

    /// Asks for the keys that are due, one query at a time, so that the other connections stay free for waiting batches.
    async fn ask_ahead(self: Arc<Self>, linger: Duration) {
        loop {
            tokio::time::sleep(linger).await;
            let due = {
                let mut state = self.state.lock().unwrap();
                let Some(due) = state.due.take().filter(|due| due.len() > 0) else {
                    return;
                };
                state.due = Some(KeyList::default());
                due
            };
            let comparisons = self.comparisons();
            for request in Request::all_of(&due, &comparisons) {
                let query = PendingQuery::new(Instant::now());
                self.state.lock().unwrap().announce(&request, &query);
                self.clone().run_query(request, query).await;
            }
        }
    }

    async fn run_query(self: Arc<Self>, request: Request, query: Arc<PendingQuery>) {
        let request = Arc::new(request);
        let reply = self.backend.fetch(&request).await;
        let policy = &self.backend.policy;
        let mut state = self.state.lock().unwrap();
        if let Ok(Reply::ComparisonsChanged(comparisons)) = &reply
            && Arc::ptr_eq(&state.comparisons, &request.comparisons)
        {
            state.clear();
            state.comparisons = comparisons.clone();
        }
        for (key, place) in &request.places {
            // A later query may have taken the key over, and its answer is the newer one.
            let pending = state.in_flight.get(key);
            if pending.is_some_and(|(other, _)| Arc::ptr_eq(other, &query)) {
                state.in_flight.remove(key);
                if let Ok(Reply::Answers { answers, asked }) = &reply {
                    state.remember(&answers[*place], *asked, policy);
                }
            }
        }
        state.known.shrink_to(policy.max_keys, policy.max_memory);
        self.report(&state);
        drop(state);
        let _ = query.reply.set(reply);
    }

    fn report(&self, state: &State) {
        self.backend.metrics.rows.set(state.known.len());
        self.backend.metrics.bytes.set(state.known.size());
    }
}

impl State {
    /// Answers that are under way are not remembered either.
    fn clear(&mut self) {
        self.known = RecentAnswers::default();
        self.in_flight.clear();
    }

    /// While changes are not being followed, an answer's age is all that speaks for it.
    fn ttl(&self, now: Instant, policy: &Policy) -> Duration {
        match self.complete_at {
            Some(moment) if now - moment >= policy.max_staleness => {
                policy.ttl.min(policy.max_staleness)
            }
            _ => policy.ttl,
        }
    }

    /// Lets batches share the query, and changes cancel its answers.
    fn announce(&mut self, request: &Request, query: &Arc<PendingQuery>) {
        if Arc::ptr_eq(&self.comparisons, &request.comparisons) {
            for (key, place) in &request.places {
                self.in_flight.insert(key.clone(), (query.clone(), *place));
            }
        }
    }

    fn remember(&mut self, answer: &Answer, asked: Instant, policy: &Policy) {
        // Asking ahead is no use of a key.
        let last_used = match self.known.remove(answer.key()) {
            Some(old) if old.is_due => old.last_used,
            _ => asked,
        };
        let ttl = match answer.matches() {
            [] => policy.miss_ttl,
            _ => policy.ttl,
        };
        if ttl > Duration::ZERO {
            self.known.insert(answer.clone(), asked, last_used);
        }
    }
}
