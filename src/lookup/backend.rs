//! Where a cache gets its rows, and the query for keys that all of them use.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::key::{self, Comparison, KeyList};
use super::metrics::Metrics;
use super::packed::{self, Matches};
use super::policy::Policy;
use super::pool::Pool;
use crate::error::{Retry, ServiceError};
use crate::value::{Arena, Cell};

/// The most keys in one query. More are spread over the connections.
const MAX_KEYS: usize = 500;

pub type Key = Arc<[u8]>;

pub struct LookupBackend {
    pub name: String,
    /// The name under which stalls and errors are reported.
    pub component: String,
    pub pool: Pool,
    pub retry: Retry,
    pub policy: Policy,
    pub metrics: Arc<Metrics>,
}

/// The distinct keys of one query.
pub struct Request {
    pub comparisons: Arc<[Comparison]>,
    /// Where each key's answer is in the reply.
    pub places: HashMap<Key, usize>,
    keys: KeyList,
}

pub enum Reply {
    /// An answer's age counts from when it was asked for.
    Answers {
        answers: Vec<Answer>,
        asked: Instant,
    },
    /// The table now compares keys in this other way, so keys that were taken for one may differ.
    ComparisonsChanged(Arc<[Comparison]>),
}

/// A key and its packed matches in one allocation, so that one cache miss brings both.
#[derive(Clone)]
pub struct Answer(Arc<[u8]>);

impl LookupBackend {
    /// Waits out an outage.
    pub async fn fetch(&self, request: &Arc<Request>) -> Result<Reply, ServiceError> {
        self.metrics.misses.inc_by(request.places.len() as u64);
        self.retry.run(|| self.try_fetch(request.clone())).await
    }

    async fn try_fetch(&self, request: Arc<Request>) -> Result<Reply, ServiceError> {
        let metrics = self.metrics.clone();
        let limit = self.policy.max_memory;
        let query = self.pool.run(move |session, heartbeat| {
            let asked = Instant::now();
            let mut gathered = vec![Matches::default(); request.places.len()];
            let mut key = Vec::new();
            let mut size = 0;
            session.fetch(&request.keys.rows, &request.keys.arena, &mut |row| {
                key.clear();
                key::encode(row.key, &request.comparisons, row.arena, &mut key);
                if let Some(place) = request.places.get(key.as_slice()) {
                    size += gathered[*place].add(row.cells, row.arena);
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
            let answers = request.answers(gathered);
            Ok(Reply::Answers { answers, asked })
        });
        query.await
    }
}

impl Request {
    pub fn new(comparisons: &Arc<[Comparison]>) -> Self {
        Self {
            comparisons: comparisons.clone(),
            places: HashMap::default(),
            keys: KeyList::default(),
        }
    }

    /// As many requests as it takes to ask for all of `keys`.
    pub fn all_of(keys: &KeyList, comparisons: &Arc<[Comparison]>) -> impl Iterator<Item = Self> {
        let mut rows = keys.rows.iter();
        let mut key = Vec::new();
        std::iter::from_fn(move || {
            let mut request = Self::new(comparisons);
            while !request.is_full()
                && let Some(row) = rows.next()
            {
                key.clear();
                if key::encode(row.cells, comparisons, &keys.arena, &mut key) {
                    request.add(key.as_slice().into(), row.cells, &keys.arena);
                }
            }
            (!request.places.is_empty()).then_some(request)
        })
    }

    pub fn is_full(&self) -> bool {
        self.places.len() >= MAX_KEYS
    }

    /// Returns the key's place.
    pub fn add(&mut self, key: Key, cells: &[Cell], arena: &Arena) -> usize {
        *self.places.entry(key).or_insert_with(|| {
            self.keys.push(cells, arena);
            self.keys.len() - 1
        })
    }

    fn answers(&self, gathered: Vec<Matches>) -> Vec<Answer> {
        let mut keys: Vec<_> = self.places.iter().collect();
        keys.sort_unstable_by_key(|(_, place)| **place);
        let pairs = keys.into_iter().zip(gathered);
        pairs
            .map(|((key, _), matches)| Answer::new(key, &matches.into_bytes()))
            .collect()
    }
}

impl Answer {
    /// It follows any matches, so that their last numbers too can be read with whole loads.
    const PADDING: [u8; 8] = [0; 8];

    fn new(key: &[u8], matches: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(key.len() + matches.len() + 24);
        packed::put_bytes(key, &mut bytes);
        if !matches.is_empty() {
            bytes.extend_from_slice(matches);
            bytes.extend_from_slice(&Self::PADDING);
        }
        Self(bytes.into())
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        packed::take_bytes(&self.0).0
    }

    /// Empty if the key has no row.
    #[inline]
    pub fn padded_matches(&self) -> &[u8] {
        packed::take_bytes(&self.0).1
    }

    pub fn matches(&self) -> &[u8] {
        let padded = self.padded_matches();
        padded.strip_suffix(&Self::PADDING).unwrap_or(padded)
    }
}
