use std::ops::Range;

use super::{Decimal, Timestamp};

/// One value. Text, bytes and nested values are spans into an [`Arena`](super::Arena), so two cells
/// are compared with [`Arena::equal`](super::Arena::equal).
#[derive(Clone, Copy, Debug, Default)]
#[repr(u32)]
pub enum Cell {
    #[default]
    Null,
    Bool(bool),
    /// Every integer type, and both kinds of interval.
    Int(i64),
    Float(f32),
    Double(f64),
    /// Always at its type's scale.
    Decimal(Decimal),
    Text(ArenaRange),
    Bytes(ArenaRange),
    /// Days since 1970-01-01. In a pipeline, this and the next two may be [irregular](super::irregular).
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    /// A wall clock for TIMESTAMP, an instant for TIMESTAMP_LTZ.
    Timestamp(Timestamp),
    /// An ARRAY's elements, a ROW's fields, or a MAP's keys and values in turn.
    List(ArenaRange),
}

impl Cell {
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }
}

/// A place in one of an [`Arena`](super::Arena)'s buffers.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(8))]
pub struct ArenaRange {
    start: u32,
    len: u32,
}

impl ArenaRange {
    #[inline]
    pub(super) fn new(range: Range<usize>) -> Self {
        Self {
            start: range.start as u32,
            len: range.len() as u32,
        }
    }

    #[inline]
    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// A part of this span, without a copy. For text, `part` must lie on character boundaries.
    #[inline]
    pub fn part(self, part: Range<usize>) -> Self {
        let start = self.start as usize;
        Self::new(start + part.start..start + part.end)
    }
}
