//! What is stored so that reading can go on after any record. `docs/mysql-source.md` describes the format.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::binlog::{LogPosition, RawEvent};
use super::catalog::{Catalog, TableId};
use crate::connector::kafka::JobIdentity;
use crate::delivery::{RecordContext, SourcePosition};
use crate::error::ServiceError;
use crate::schema::DiscoveredSchema;

#[derive(Clone, Debug)]
pub struct State {
    pub progress: Progress,
    pub registry: SharedRegistry,
}

/// The part that changes with every record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// After the last whole transaction.
    pub log: LogPosition,
    /// The number in the GTID of the last transaction that was begun.
    pub transaction: u64,
    /// How many of its rows have been read, by table, if it is not finished.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows_read: Vec<(TableId, u64)>,
    /// No later record has an earlier time. The sinks tell by it whether a row is from before a statement.
    pub clock: i64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub snapshots: Arc<BTreeMap<TableId, Cursor>>,
    /// The events of each XA transaction that is neither committed nor rolled back.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub prepared: Arc<BTreeMap<String, Arc<[RawEvent]>>>,
}

/// How far a table's snapshot has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cursor {
    /// The last key, as SQL literals.
    After(Vec<String>),
    /// For a table without a key: so many rows, which have this CRC.
    Scanned { rows: u64, checksum: u32 },
}

/// The part that is large, and changes seldom.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registry {
    pub owner: JobIdentity,
    /// The server whose files the position names.
    pub server: String,
    #[serde(flatten)]
    pub catalog: Catalog,
}

/// A registry that is copied only when it changes, and made into text only once.
#[derive(Clone, Debug)]
pub struct SharedRegistry(Arc<(Registry, OnceLock<Arc<str>>)>);

/// The context of neighbouring records.
#[derive(Debug)]
pub struct Bookmark {
    /// As it was before them.
    pub state: State,
    pub first_offset: i64,
    pub rows: Option<BookmarkedRows>,
}

#[derive(Debug)]
pub struct BookmarkedRows {
    pub table: TableId,
    pub discovered: Arc<DiscoveredSchema>,
    pub count: Count,
}

/// What each row adds to the progress.
#[derive(Debug)]
pub enum Count {
    /// A chunk's rows are upserts, so one that is cut short is read again.
    Nothing,
    InTransaction,
    /// With the number of rows before these, and the checksum after each.
    Scanned(u64, Vec<u32>),
}

impl State {
    pub fn stored(&self) -> SourcePosition {
        let (registry, text) = &*self.registry.0;
        SourcePosition {
            place: to_json(&self.progress),
            schemas: Arc::clone(text.get_or_init(|| to_json(registry).into())),
        }
    }

    pub fn from_stored(stored: &SourcePosition) -> Result<Self, ServiceError> {
        let unreadable = |_| {
            ServiceError::Misconfigured(
                "the stored position cannot be read; `enrichd offsets JOB --to` replaces it".into(),
            )
        };
        Ok(Self {
            progress: serde_json::from_str(&stored.place).map_err(unreadable)?,
            registry: SharedRegistry::new(
                serde_json::from_str(&stored.schemas).map_err(unreadable)?,
            ),
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.registry.catalog
    }

    pub fn edit_catalog(&mut self) -> &mut Catalog {
        &mut self.registry.edit().catalog
    }
}

impl Progress {
    pub fn count_rows(&mut self, table: &TableId, rows: u64) {
        *count_of(&mut self.rows_read, table) += rows;
    }

    pub fn set_cursor(&mut self, table: &TableId, cursor: Option<Cursor>) {
        let snapshots = Arc::make_mut(&mut self.snapshots);
        snapshots.remove(table);
        snapshots.extend(cursor.map(|cursor| (table.clone(), cursor)));
    }
}

/// A transaction has few tables, so a list is quicker than a map.
pub fn count_of<'a>(counts: &'a mut Vec<(TableId, u64)>, table: &TableId) -> &'a mut u64 {
    let position = counts.iter().position(|(other, _)| other == table);
    let position = position.unwrap_or_else(|| {
        counts.push((table.clone(), 0));
        counts.len() - 1
    });
    &mut counts[position].1
}

impl SharedRegistry {
    pub fn new(registry: Registry) -> Self {
        Self(Arc::new((registry, OnceLock::new())))
    }

    pub fn edit(&mut self) -> &mut Registry {
        let (registry, text) = Arc::make_mut(&mut self.0);
        text.take();
        registry
    }
}

impl Deref for SharedRegistry {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        &self.0.0
    }
}

impl RecordContext for Bookmark {
    fn table(&self) -> Option<&Arc<DiscoveredSchema>> {
        Some(&self.rows.as_ref()?.discovered)
    }

    fn position_after(&self, offset: i64) -> SourcePosition {
        let mut state = self.state.clone();
        let index = (offset - self.first_offset) as usize;
        let rows = index as u64 + 1;
        match self.rows.as_ref().map(|rows| (&rows.table, &rows.count)) {
            Some((table, Count::InTransaction)) => state.progress.count_rows(table, rows),
            Some((table, Count::Scanned(before, checksums))) => {
                let cursor = Cursor::Scanned {
                    rows: before + rows,
                    checksum: checksums[index],
                };
                state.progress.set_cursor(table, Some(cursor));
            }
            _ => {}
        }
        state.stored()
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is text")
}
