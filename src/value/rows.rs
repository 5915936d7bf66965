use std::collections::BTreeMap;

use super::{Arena, Cell, RecordError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    Insert,
    UpdateBefore,
    UpdateAfter,
    Delete,
}

impl RowKind {
    /// Whether the row takes an earlier one back.
    #[inline]
    pub fn retracts(self) -> bool {
        matches!(self, Self::UpdateBefore | Self::Delete)
    }
}

/// What every row carries besides its cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTag {
    /// The index, in its batch, of the record that the row came from.
    pub record: u32,
    pub kind: RowKind,
}

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub tag: RowTag,
    pub cells: &'a [Cell],
}

/// Room for more is taken only as rows come, since a memory limit may stop them.
const MAX_INITIAL_CELLS: usize = 1 << 16;

/// Rows of one width in one flat buffer, in the order of their records.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    width: usize,
    tags: Vec<RowTag>,
    cells: Vec<Cell>,
}

impl Rows {
    pub fn with_capacity(width: usize, rows: usize) -> Self {
        Self {
            width,
            tags: Vec::with_capacity(rows),
            cells: Vec::with_capacity((width * rows).min(MAX_INITIAL_CELLS)),
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    /// Adds a row that starts with `prefix`, and returns the rest of its cells, all NULL.
    #[inline(always)]
    pub fn push(&mut self, tag: RowTag, prefix: &[Cell]) -> &mut [Cell] {
        let start = self.cells.len();
        self.tags.push(tag);
        self.cells.extend_from_slice(prefix);
        self.cells.resize_with(start + self.width, || Cell::Null);
        &mut self.cells[start + prefix.len()..]
    }

    /// Adds the last row again, under another tag.
    #[inline]
    pub fn repeat_last(&mut self, tag: RowTag) {
        self.tags.push(tag);
        self.cells
            .extend_from_within(self.cells.len() - self.width..);
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.tags.truncate(len);
        self.cells.truncate(len * self.width);
    }

    #[inline]
    pub fn get(&self, index: usize) -> Row<'_> {
        Row {
            tag: self.tags[index],
            cells: &self.cells[index * self.width..][..self.width],
        }
    }

    /// How many rows are of this record or of earlier ones.
    pub fn count_up_to(&self, record: u32) -> usize {
        self.tags.partition_point(|tag| tag.record <= record)
    }

    pub fn set_kind(&mut self, index: usize, kind: RowKind) {
        self.tags[index].kind = kind;
    }

    #[inline]
    pub fn cells_mut(&mut self, index: usize) -> &mut [Cell] {
        &mut self.cells[index * self.width..][..self.width]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + DoubleEndedIterator {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The bytes in use.
    #[inline]
    pub fn size(&self) -> usize {
        size_of_val(self.cells.as_slice()) + size_of_val(self.tags.as_slice())
    }
}

/// What the steps share while they work on one batch.
#[derive(Debug, Default)]
pub struct BatchContext {
    pub arena: Arena,
    /// The bad records by index, each with the stage that found it and its first fault.
    pub bad: BTreeMap<u32, (&'static str, RecordError)>,
}

impl BatchContext {
    pub fn new(arena: Arena) -> Self {
        Self {
            arena,
            bad: BTreeMap::new(),
        }
    }

    #[cold]
    pub fn reject(&mut self, record: u32, stage: &'static str, error: RecordError) {
        self.bad.entry(record).or_insert((stage, error));
    }

    #[inline]
    pub fn is_bad(&self, record: u32) -> bool {
        !self.bad.is_empty() && self.bad.contains_key(&record)
    }

    /// A step asks this as it adds rows, and gives up once it is true. That bounds a join that fans out.
    #[inline]
    pub fn is_overfull(&mut self, output: &Rows) -> bool {
        self.arena.check_room(output.size()).is_err()
    }
}
