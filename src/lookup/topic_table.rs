//! A topic as the lookup table: the latest row of each primary key, in an ALL cache.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::feed::{Event, Feed, Subscriber};
use super::full_cache::FullCache;
use super::index::Index;
use super::key::{self, Comparison};
use super::metrics::Metrics;
use super::packed::{self, Matches};
use super::policy::Policy;
use super::snapshot::{Builder, Snapshot};
use crate::delivery::{Partition, Record};
use crate::error::ServiceError;
use crate::format::StatementKind;
use crate::plan;
use crate::telemetry::Counter;
use crate::value::{Arena, Cell, RecordError, Row, RowKind};

/// How many rows gather before they are applied, while no join waits for them. A key's matches are copied each time.
const MAX_EDITS: usize = 50_000;

/// Where the parts of a row are among the cells that the feed decodes.
#[derive(Clone)]
pub struct TopicLayout {
    /// The table's columns that are decoded: those in use, and then any others of the two keys.
    pub decoded: Vec<usize>,
    width: usize,
    primary_key: Vec<usize>,
    key: Vec<usize>,
}

pub struct TopicTable {
    feed: Arc<Feed>,
    layout: TopicLayout,
    policy: Policy,
    pub cache: Arc<FullCache>,
    /// The rows until the reader has caught up. Joins use the cache's old ones meanwhile.
    staged: Option<Snapshot>,
    /// For each primary key, the [`Stamp`] of its last change, and then its row's key.
    latest: Index,
    truncated: Option<Stamp>,
    /// By key and primary key, the new row, or no bytes for none.
    edits: HashMap<Vec<u8>, HashMap<Vec<u8>, Vec<u8>>>,
    edit_count: usize,
    metrics: Arc<Metrics>,
    told: Counter,
}

/// Orders the changes of one row that are in different partitions, as after its key or their number has changed.
#[derive(Clone, Copy)]
struct Stamp {
    partition: i32,
    millis: i64,
}

impl Stamp {
    /// Whether this change, which is read now, was made before one that has been read already.
    fn precedes(self, applied: Self) -> bool {
        self.partition != applied.partition && self.millis < applied.millis
    }

    fn before(self, key: &[u8]) -> Vec<u8> {
        let partition = self.partition.to_le_bytes();
        [&partition[..], &self.millis.to_le_bytes(), key].concat()
    }

    fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (partition, rest) = bytes.split_first_chunk()?;
        let (millis, key) = rest.split_first_chunk()?;
        let stamp = Self {
            partition: i32::from_le_bytes(*partition),
            millis: i64::from_le_bytes(*millis),
        };
        Some((stamp, key))
    }
}

impl TopicLayout {
    pub fn new(lookup: &plan::Lookup) -> Self {
        let mut decoded = lookup.columns.clone();
        let mut place = |column: &usize| {
            decoded
                .iter()
                .position(|other| other == column)
                .unwrap_or_else(|| {
                    decoded.push(*column);
                    decoded.len() - 1
                })
        };
        Self {
            primary_key: lookup.table.primary_key.iter().map(&mut place).collect(),
            key: lookup.keys.iter().map(&mut place).collect(),
            width: lookup.columns.len(),
            decoded,
        }
    }

    fn no_rows(&self) -> Snapshot {
        Builder::new(&vec![Comparison::Exact; self.key.len()]).finish()
    }
}

impl TopicTable {
    pub fn new(
        feed: Arc<Feed>,
        layout: TopicLayout,
        policy: Policy,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            cache: FullCache::new(layout.no_rows(), metrics.clone()),
            staged: Some(layout.no_rows()),
            latest: Index::default(),
            truncated: None,
            edits: HashMap::default(),
            edit_count: 0,
            told: metrics.changes(),
            feed,
            layout,
            policy,
            metrics,
        }
    }

    /// A payload that cannot be read spoils only its own row, if the record's key tells which joins that concerns.
    fn upsert(
        &mut self,
        partition: &Partition,
        record: &Record,
        stamp: Stamp,
    ) -> Result<(), RecordError> {
        let arena = &mut Arena::default();
        let Event { rows: keyed, .. } = self.feed.read_key(record, arena)?;
        let keyed = keyed.get(0);
        if record.payload.is_none() {
            self.remove(keyed, arena, stamp, false);
            return Ok(());
        }
        let TopicLayout {
            key, primary_key, ..
        } = &self.layout;
        match self.feed.read(partition, record, arena) {
            Ok(event) => {
                for row in event.rows.iter() {
                    self.insert(row, Ok(()), arena, stamp);
                }
            }
            Err(error) if key.iter().all(|part| primary_key.contains(part)) => {
                let error = error.within(format_args!("{partition} offset {}", record.offset));
                self.insert(keyed, Err(error), arena, stamp);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn change(
        &mut self,
        partition: &Partition,
        record: &Record,
        stamp: Stamp,
    ) -> Result<(), RecordError> {
        let arena = &mut Arena::default();
        let event = self.feed.read(partition, record, arena)?;
        if event.statement == Some(StatementKind::Truncate) {
            self.truncate(stamp);
        }
        for row in event.rows.iter() {
            match row.tag.kind {
                RowKind::Insert | RowKind::UpdateAfter => self.insert(row, Ok(()), arena, stamp),
                RowKind::Delete => self.remove(row, arena, stamp, false),
                // If the primary key changes, the old one's insert may be in a partition that is read later.
                RowKind::UpdateBefore => self.remove(row, arena, stamp, true),
            }
        }
        Ok(())
    }

    /// A row ends with its primary key and that key's length, which joins never get as far as.
    fn insert(&mut self, row: Row, readable: Result<(), RecordError>, arena: &Arena, stamp: Stamp) {
        let id = encoded(&self.layout.primary_key, row, arena);
        if id.is_empty() || !self.take_out(&id, stamp) {
            return;
        }
        let key = encoded(&self.layout.key, row, arena);
        self.latest.put(&id, &stamp.before(&key));
        let mut bytes = Vec::new();
        let cells = readable.map(|()| &row.cells[..self.layout.width]);
        packed::pack(cells, arena, &mut bytes);
        bytes.extend_from_slice(&id);
        bytes.extend_from_slice(&(id.len() as u32).to_le_bytes());
        self.edit(key, id, bytes);
    }

    fn remove(&mut self, row: Row, arena: &Arena, stamp: Stamp, keeps_stamp: bool) {
        let id = encoded(&self.layout.primary_key, row, arena);
        if self.take_out(&id, stamp) {
            let mark = keeps_stamp.then(|| stamp.before(&[]));
            self.latest.put(&id, &mark.unwrap_or_default());
        }
    }

    /// Takes the row with this primary key out of its key's matches. False if a later change has been applied.
    fn take_out(&mut self, id: &[u8], stamp: Stamp) -> bool {
        let latest = Stamp::split(self.latest.get(id));
        let mut applied = latest.iter().map(|(stamp, _)| stamp).chain(&self.truncated);
        if applied.any(|applied| stamp.precedes(*applied)) {
            return false;
        }
        if let Some((_, key)) = latest {
            self.edit(key.to_vec(), id.to_vec(), Vec::new());
        }
        true
    }

    fn truncate(&mut self, stamp: Stamp) {
        let ids: Vec<_> = self.latest.iter().map(|(id, _)| id.to_vec()).collect();
        for id in ids {
            if self.take_out(&id, stamp) {
                self.latest.put(&id, &[]);
            }
        }
        self.truncated = Some(stamp);
    }

    fn edit(&mut self, key: Vec<u8>, id: Vec<u8>, row: Vec<u8>) {
        if !key.is_empty() {
            self.edits.entry(key).or_default().insert(id, row);
            self.edit_count += 1;
        }
    }

    fn apply_edits(&mut self) -> Result<(), ServiceError> {
        let mut in_use;
        let snapshot = match &mut self.staged {
            Some(staged) => staged,
            None => {
                in_use = self.cache.snapshot.write().unwrap();
                &mut *in_use
            }
        };
        self.edit_count = 0;
        for (key, edits) in std::mem::take(&mut self.edits) {
            let old = packed::each_row(snapshot.matches(&key));
            let kept = old.filter(|row| !edits.contains_key(primary_key_of(row)));
            let new = edits
                .values()
                .map(Vec::as_slice)
                .filter(|row| !row.is_empty());
            let matches = Matches::from_iter(kept.chain(new));
            snapshot.replace(&key, &matches.into_bytes());
        }
        let size = snapshot.size() + self.latest.size();
        self.metrics.rows.set(snapshot.rows());
        self.metrics.bytes.set(size);
        let limit = self.policy.max_memory;
        if size > limit {
            return Err(ServiceError::Misconfigured(format!(
                "the topic's rows fill lookup.cache.max-memory ({limit} bytes); raise it"
            )));
        }
        Ok(())
    }
}

impl Subscriber for TopicTable {
    fn restart(&mut self) {
        self.staged = Some(self.layout.no_rows());
        self.latest = Index::default();
        self.truncated = None;
        self.edits.clear();
    }

    fn record(&mut self, partition: &Partition, record: &Record) -> Result<(), ServiceError> {
        let stamp = Stamp {
            partition: partition.number,
            millis: record.timestamp.unwrap_or_default(),
        };
        self.told.inc();
        let applied = match self.feed.is_upsert {
            true => self.upsert(partition, record, stamp),
            false => self.change(partition, record, stamp),
        };
        applied.map_err(|error| {
            ServiceError::Fatal(format!(
                "{partition} offset {} cannot be read, so any row of the table may be wrong: {}; \
                 mend the table's declaration, or skip such records with the format's ignore-parse-errors",
                record.offset,
                error.cause()
            ))
        })
    }

    fn flush(&mut self, caught_up: Option<Instant>) -> Result<(), ServiceError> {
        let is_awaited = self.staged.is_none() || caught_up.is_some();
        if self.edit_count > if is_awaited { 0 } else { MAX_EDITS } {
            self.apply_edits()?;
        }
        if let Some(moment) = caught_up {
            if let Some(staged) = self.staged.take() {
                tracing::info!(table = %self.feed.name, bytes = staged.size(), "loaded {} rows", staged.rows());
                self.cache.swap(staged);
            }
            self.metrics.note_complete(moment);
            self.cache
                .set_usable_until((moment + self.policy.max_staleness).into());
        }
        Ok(())
    }
}

/// The cells at `places` as a key. It is empty if one is NULL.
fn encoded(places: &[usize], row: Row, arena: &Arena) -> Vec<u8> {
    let cells: Vec<Cell> = places.iter().map(|place| row.cells[*place]).collect();
    let mut bytes = Vec::new();
    key::encode(
        &cells,
        &vec![Comparison::Exact; cells.len()],
        arena,
        &mut bytes,
    );
    bytes
}

fn primary_key_of(row: &[u8]) -> &[u8] {
    let (rest, length) = row.split_last_chunk().expect("a row ends with a length");
    &rest[rest.len() - u32::from_le_bytes(*length) as usize..]
}
