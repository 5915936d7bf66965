//! The LRU and NONE modes: a batch's unknown keys go to the database together. NONE is a time to live of zero.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use lru::LruCache;
use tokio::runtime::Handle;
use tokio::sync::SetOnce;

use super::key::{self, Keys};
use super::{Comparison, LookupBackend, Mode, Policy, TableRow, packed};
use crate::error::ServiceError;
use crate::value::{Arena, RowKind, RowTag, Rows};

/// The most keys in one `fetch`. More are spread over the connections.
pub const MAX_KEYS: usize = 500;
/// About what the map and the allocator add to an entry.
const ENTRY_OVERHEAD: usize = 128;

type Key = Arc<[u8]>;
/// A key's packed matches, if it has any.
pub type Answer = Option<Arc<[u8]>>;

pub struct KeyCache {
    backend: LookupBackend,
    /// Queries run here, so that they outlive a batch that is dropped while others wait for its keys.
    runtime: Handle,
    entries: Mutex<Entries>,
}

struct Entries {
    /// How the keys here are encoded. It follows the table.
    comparisons: Arc<[Comparison]>,
    known: LruCache<Key, Entry, RandomState>,
    bytes: usize,
    /// The keys that have been asked for, each with its place in its query.
    in_flight: HashMap<Key, (Arc<PendingQuery>, usize)>,
}

struct Entry {
    answer: Answer,
    expires: Instant,
    last_used: Instant,
}

/// A query under way.
struct PendingQuery {
    since: Instant,
    reply: SetOnce<Result<Reply, ServiceError>>,
}

enum Reply {
    /// An answer's age counts from when it was asked for.
    Answers {
        answers: Vec<Answer>,
        asked: Instant,
    },
    /// The table now compares keys in this other way, so keys that were taken for one may differ.
    ComparisonsChanged(Arc<[Comparison]>),
}

#[derive(PartialEq, Eq)]
pub enum Completion {
    Done,
    /// The keys must be encoded again, for the new [`KeyCache::comparisons`].
    ComparisonsChanged,
}

/// The keys of one query.
struct Request {
    comparisons: Arc<[Comparison]>,
    query: Arc<PendingQuery>,
    places: HashMap<Key, usize>,
    keys: Rows,
    arena: Arena,
}

impl KeyCache {
    pub fn open(backend: LookupBackend, comparisons: Arc<[Comparison]>) -> Arc<Self> {
        backend.pool.enter_service();
        let known = LruCache::unbounded_with_hasher(RandomState::default());
        let entries = Mutex::new(Entries {
            comparisons,
            known,
            bytes: 0,
            in_flight: HashMap::default(),
        });
        Arc::new(Self {
            backend,
            runtime: Handle::current(),
            entries,
        })
    }

    pub fn comparisons(&self) -> Arc<[Comparison]> {
        self.entries.lock().unwrap().comparisons.clone()
    }

    /// Looks up each key that has no matches in `answers` yet.
    pub async fn complete(
        self: &Arc<Self>,
        answers: &mut Vec<Answer>,
        keys: &Keys,
        arena: &Arena,
        trust_misses: bool,
    ) -> Result<Completion, ServiceError> {
        answers.resize(keys.iter().len(), None);
        let policy = &self.backend.policy;
        let mut awaited = Vec::new();
        let mut requests = Vec::<Request>::new();
        let mut sought = 0;
        {
            let mut entries = self.entries.lock().unwrap();
            if !Arc::ptr_eq(&entries.comparisons, &keys.comparisons) {
                return Ok(Completion::ComparisonsChanged);
            }
            let now = Instant::now();
            for (row, (key, answer)) in keys.iter().zip(answers.iter_mut()).enumerate() {
                let (Some(key), None) = (key, &answer) else {
                    continue;
                };
                sought += 1;
                if let Some(known) = entries.get(key, now, policy)
                    && (known.is_some() || trust_misses)
                {
                    answer.clone_from(known);
                } else if let Some((query, place)) = entries.in_flight.get(key)
                    && now - query.since <= policy.ttl
                {
                    awaited.push((row, query.clone(), *place));
                } else {
                    let unfilled = requests.pop_if(|request| request.keys.len() < MAX_KEYS);
                    let mut request =
                        unfilled.unwrap_or_else(|| Request::new(&keys.comparisons, now));
                    let key = Key::from(key);
                    let place = request.add(key.clone(), keys, row, arena);
                    entries
                        .in_flight
                        .insert(key, (request.query.clone(), place));
                    awaited.push((row, request.query.clone(), place));
                    requests.push(request);
                }
            }
        }
        let asked: usize = requests.iter().map(|request| request.keys.len()).sum();
        self.backend.metrics.misses.inc_by(asked as u64);
        self.backend.metrics.hits.inc_by((sought - asked) as u64);
        for request in requests {
            self.runtime
                .spawn(self.clone().run_query(Arc::new(request)));
        }
        for (row, query, place) in awaited {
            match query.reply.wait().await {
                Ok(Reply::Answers { answers: found, .. }) => answers[row].clone_from(&found[place]),
                Ok(Reply::ComparisonsChanged(_)) => return Ok(Completion::ComparisonsChanged),
                Err(error) => return Err(error.clone()),
            }
        }
        Ok(Completion::Done)
    }

    pub fn clear(&self) {
        let mut entries = self.entries.lock().unwrap();
        entries.clear();
        self.report(&entries);
    }

    async fn run_query(self: Arc<Self>, request: Arc<Request>) {
        let policy = &self.backend.policy;
        let reply = self.backend.retry.run(|| self.query(request.clone())).await;
        let mut entries = self.entries.lock().unwrap();
        if let Ok(Reply::ComparisonsChanged(comparisons)) = &reply
            && Arc::ptr_eq(&entries.comparisons, &request.comparisons)
        {
            entries.clear();
            entries.comparisons = comparisons.clone();
        }
        for (key, place) in &request.places {
            // A later query may have taken the key over, and its answer is the newer one.
            let pending = entries.in_flight.get(key);
            if pending.is_some_and(|(query, _)| Arc::ptr_eq(query, &request.query)) {
                entries.in_flight.remove(key);
                if let (Ok(Reply::Answers { answers, asked }), Mode::Lru) = (&reply, policy.mode) {
                    entries.insert(key, &answers[*place], *asked, policy);
                }
            }
        }
        self.report(&entries);
        drop(entries);
        let _ = request.query.reply.set(reply);
    }

    async fn query(&self, request: Arc<Request>) -> Result<Reply, ServiceError> {
        let metrics = self.backend.metrics.clone();
        let limit = self.backend.policy.max_memory;
        let query = self.backend.pool.run(move |session, heartbeat| {
            let asked = Instant::now();
            let mut gathered = vec![Matches::default(); request.keys.len()];
            let mut key = Vec::new();
            let mut size = 0;
            session.fetch(&request.keys, &request.arena, &mut |row| {
                key.clear();
                key::encode(row.key, &request.comparisons, row.arena, &mut key);
                if let Some(place) = request.places.get(key.as_slice()) {
                    size += gathered[*place].add(row);
                }
                if size > limit {
                    return Err(ServiceError::Fatal(format!(
                        "one query's rows exceed lookup.cache.max-memory ({limit} bytes)"
                    )));
                }
                heartbeat.beat()
            })?;
            metrics.query_seconds.observe(asked.elapsed().as_secs_f64());
            // Only now, after the fetch has confirmed them, are the session's comparisons known to be the table's.
            let comparisons = session.info().comparisons.as_slice();
            if comparisons != &*request.comparisons {
                return Ok(Reply::ComparisonsChanged(comparisons.into()));
            }
            let answers = gathered.into_iter().map(Matches::into_answer).collect();
            Ok(Reply::Answers { answers, asked })
        });
        query.await
    }

    fn report(&self, entries: &Entries) {
        self.backend.metrics.rows.set(entries.known.len());
        self.backend.metrics.bytes.set(entries.bytes);
    }
}

impl Entries {
    /// Answers that are under way are not remembered either.
    fn clear(&mut self) {
        self.known.clear();
        self.in_flight.clear();
        self.bytes = 0;
    }

    #[inline]
    fn get(&mut self, key: &[u8], now: Instant, policy: &Policy) -> Option<&Answer> {
        let known = self.known.get_mut(key)?;
        if now >= known.expires
            || policy
                .max_idle
                .is_some_and(|limit| now - known.last_used >= limit)
        {
            return None;
        }
        known.last_used = now;
        Some(&known.answer)
    }

    fn insert(&mut self, key: &Key, answer: &Answer, asked: Instant, policy: &Policy) {
        let size = |key: &Key, known: &Entry| {
            key.len() + known.answer.as_deref().map_or(0, <[u8]>::len) + ENTRY_OVERHEAD
        };
        self.bytes -= self.known.pop(key).map_or(0, |old| size(key, &old));
        let ttl = if answer.is_some() {
            policy.ttl
        } else {
            policy.miss_ttl
        };
        if ttl > Duration::ZERO {
            let known = Entry {
                answer: answer.clone(),
                expires: asked + ttl,
                last_used: asked,
            };
            self.bytes += size(key, &known);
            self.known.put(key.clone(), known);
        }
        while (self.known.len() > policy.max_keys || self.bytes > policy.max_memory)
            && let Some((key, known)) = self.known.pop_lru()
        {
            self.bytes -= size(&key, &known);
        }
    }
}

impl Request {
    fn new(comparisons: &Arc<[Comparison]>, since: Instant) -> Self {
        let query = Arc::new(PendingQuery {
            since,
            reply: SetOnce::new(),
        });
        Self {
            comparisons: comparisons.clone(),
            query,
            places: HashMap::default(),
            keys: Rows::with_capacity(comparisons.len(), 0),
            arena: Arena::default(),
        }
    }

    /// Returns the key's place.
    fn add(&mut self, key: Key, keys: &Keys, row: usize, arena: &Arena) -> usize {
        let place = self.keys.len();
        self.places.insert(key, place);
        let copy = self.keys.push(
            RowTag {
                record: 0,
                kind: RowKind::Insert,
            },
            &[],
        );
        for (copy, cell) in copy.iter_mut().zip(keys.cells(row)) {
            *copy = self.arena.import(*cell, arena);
        }
        place
    }
}

/// One key's rows, as they arrive.
#[derive(Clone, Default)]
struct Matches {
    bytes: Vec<u8>,
    last: Option<usize>,
}

impl Matches {
    fn into_answer(self) -> Answer {
        self.last.map(|_| self.bytes.into())
    }

    /// Returns the bytes added.
    fn add(&mut self, found: TableRow) -> usize {
        let place = self.bytes.len();
        self.bytes.reserve(256);
        packed::pack(found.cells, found.arena, &mut self.bytes);
        if let Some(last) = self.last.replace(place) {
            packed::link(&mut self.bytes, last, place);
        }
        self.bytes.len() - place
    }
}
