//! A whole table in memory: each key with its packed matches.

use std::sync::Arc;

use super::index::{Index, IndexBuilder};
use super::key::{self, Comparison, Keys};
use super::packed::{self, Matches};
use super::table::TableRow;

pub struct Snapshot {
    /// How the table compared its keys when it was loaded.
    pub comparisons: Arc<[Comparison]>,
    index: Index,
    rows: usize,
}

pub struct Builder {
    comparisons: Arc<[Comparison]>,
    index: IndexBuilder,
    rows: usize,
    key: Vec<u8>,
    row: Vec<u8>,
}

impl Builder {
    pub fn new(comparisons: &[Comparison]) -> Self {
        Self {
            comparisons: comparisons.into(),
            index: IndexBuilder::default(),
            rows: 0,
            key: Vec::new(),
            row: Vec::new(),
        }
    }

    /// Leaves out a row that no key can match.
    pub fn add(&mut self, found: TableRow) {
        self.key.clear();
        self.row.clear();
        if key::encode(found.key, &self.comparisons, found.arena, &mut self.key) {
            packed::pack(found.cells, found.arena, &mut self.row);
            self.index.add(&self.key, &self.row);
            self.rows += 1;
        }
    }

    /// The bytes that the snapshot will take.
    pub fn size(&self) -> usize {
        self.index.size()
    }

    pub fn finish(self) -> Snapshot {
        let chain = |rows: &[&[u8]]| Matches::from_iter(rows.iter().copied()).into_bytes();
        Snapshot {
            comparisons: self.comparisons,
            index: self.index.finish(chain),
            rows: self.rows,
        }
    }
}

impl Snapshot {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn size(&self) -> usize {
        self.index.size()
    }

    /// The packed matches of each key.
    pub fn find_all(&self, keys: &Keys) -> Vec<&[u8]> {
        self.index.find_all(keys)
    }

    pub fn matches(&self, key: &[u8]) -> &[u8] {
        self.index.get(key)
    }

    /// Gives a key other matches, or none.
    pub fn replace(&mut self, key: &[u8], matches: &[u8]) {
        let old = self.index.get(key);
        if old != matches {
            self.rows += packed::each_row(matches).count();
            self.rows -= packed::each_row(old).count();
            self.index.put(key, matches);
        }
    }
}
