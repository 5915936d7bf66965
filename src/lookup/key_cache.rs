//! The LRU and NONE modes: a batch's unknown keys go to the database together. NONE is a time to live of zero.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use lru::LruCache;
use tokio::runtime::Handle;
use tokio::sync::SetOnce;

use super::key::{self, Keys};
use super::{LookupBackend, Mode, Policy, TableRow, packed};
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
    answers: SetOnce<Result<Vec<Answer>, ServiceError>>,
}

/// The keys of one query.
struct Request {
    query: Arc<PendingQuery>,
    places: HashMap<Key, usize>,
    keys: Rows,
    arena: Arena,
}

impl KeyCache {
    pub fn open(backend: LookupBackend) -> Arc<Self> {
        backend.pool.enter_service();
        let known = LruCache::unbounded_with_hasher(RandomState::default());
        let entries = Mutex::new(Entries {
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

    /// Looks up each key that has no matches in `answers` yet.
    pub async fn complete(
        self: &Arc<Self>,
        answers: &mut Vec<Answer>,
        keys: &Keys,
        arena: &Arena,
        trust_misses: bool,
    ) -> Result<(), ServiceError> {
        answers.resize(keys.iter().len(), None);
        let (mut awaited, mut requests, mut sought) = (Vec::new(), Vec::<Request>::new(), 0);
        {
            let (policy, mut entries) = (&self.backend.policy, self.entries.lock().unwrap());
            let now = Instant::now();
            for (row, (key, answer)) in keys.iter().zip(answers.iter_mut()).enumerate() {
                let (Some(key), None) = (key, &answer) else {
                    continue;
                };
                sought += 1;
                if let Some(known) = entries
                    .get(key, now, policy)
                    .filter(|known| known.is_some() || trust_misses)
                {
                    answer.clone_from(known);
                    continue;
                }
                let young = entries
                    .in_flight
                    .get(key)
                    .filter(|(query, _)| now - query.since <= policy.ttl)
                    .cloned();
                let (query, place) = young.unwrap_or_else(|| {
                    let mut request = (requests.pop_if(|request| request.keys.len() < MAX_KEYS))
                        .unwrap_or_else(|| Request::new(keys.cells(row).len(), now));
                    let key = Key::from(key);
                    let seat = (
                        request.query.clone(),
                        request.add(key.clone(), keys, row, arena),
                    );
                    entries.in_flight.insert(key, seat.clone());
                    requests.push(request);
                    seat
                });
                awaited.push((row, query, place));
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
            answers[row].clone_from(
                &query
                    .answers
                    .wait()
                    .await
                    .as_ref()
                    .map_err(ServiceError::clone)?[place],
            );
        }
        Ok(())
    }

    /// Answers that are under way are not remembered either.
    pub fn clear(&self) {
        let mut entries = self.entries.lock().unwrap();
        entries.known.clear();
        entries.in_flight.clear();
        entries.bytes = 0;
        self.report(&entries);
    }

    async fn run_query(self: Arc<Self>, request: Arc<Request>) {
        let outcome = self.backend.retry.run(|| self.query(request.clone())).await;
        let mut entries = self.entries.lock().unwrap();
        for (key, place) in &request.places {
            // A later query may have taken the key over, and its answer is the newer one.
            if entries
                .in_flight
                .get(key)
                .is_some_and(|(query, _)| Arc::ptr_eq(query, &request.query))
            {
                entries.in_flight.remove(key);
                if let (Ok((answers, asked)), Mode::Lru) = (&outcome, self.backend.policy.mode) {
                    entries.insert(key, &answers[*place], *asked, &self.backend.policy);
                }
            }
        }
        self.report(&entries);
        drop(entries);
        let _ = request
            .query
            .answers
            .set(outcome.map(|(answers, _)| answers));
    }

    /// The answers, and when they were asked for, which is where their age counts from.
    async fn query(&self, request: Arc<Request>) -> Result<(Vec<Answer>, Instant), ServiceError> {
        let LookupBackend {
            pool,
            policy,
            comparisons,
            metrics,
            ..
        } = &self.backend;
        let (comparisons, metrics, limit) =
            (comparisons.clone(), metrics.clone(), policy.max_memory);
        let query = pool.run(move |session, heartbeat| {
            let asked = Instant::now();
            let (mut gathered, mut key, mut size) =
                (vec![Matches::default(); request.keys.len()], Vec::new(), 0);
            session.fetch(&request.keys, &request.arena, &mut |found| {
                key.clear();
                key::encode(found.key, &comparisons, found.arena, &mut key);
                size += request
                    .places
                    .get(key.as_slice())
                    .map_or(0, |place| gathered[*place].add(found));
                if size > limit {
                    return Err(ServiceError::Fatal(format!(
                        "one query's rows exceed lookup.cache.max-memory ({limit} bytes)"
                    )));
                }
                heartbeat.beat()
            })?;
            metrics.query_seconds.observe(asked.elapsed().as_secs_f64());
            Ok((
                gathered
                    .into_iter()
                    .map(|matches| matches.last.map(|_| matches.bytes.into()))
                    .collect(),
                asked,
            ))
        });
        query.await
    }

    fn report(&self, entries: &Entries) {
        self.backend.metrics.rows.set(entries.known.len());
        self.backend.metrics.bytes.set(entries.bytes);
    }
}

impl Entries {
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
    fn new(width: usize, since: Instant) -> Self {
        let query = Arc::new(PendingQuery {
            since,
            answers: SetOnce::new(),
        });
        Self {
            query,
            places: HashMap::default(),
            keys: Rows::with_capacity(width, 0),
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
        copy.iter_mut()
            .zip(keys.cells(row))
            .for_each(|(copy, cell)| *copy = self.arena.import(*cell, arena));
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
