use super::{ArenaRange, Decimal, Timestamp};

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
    /// Days since 1970-01-01.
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

/// Why a value cannot be read, computed or written. It makes its record bad.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RecordError(Box<str>);

impl RecordError {
    #[cold]
    pub fn new(cause: impl Into<Box<str>>) -> Self {
        Self(cause.into())
    }

    /// Puts `context` and a colon in front of the cause.
    #[cold]
    pub fn within(self, context: impl std::fmt::Display) -> Self {
        Self::new(format!("{context}: {self}"))
    }

    /// The usual words for a value that does not fit its column, with a long value cut.
    #[cold]
    pub fn in_column(self, name: &str, ty: &super::Type, value: &str) -> Self {
        let shown = &value[..value.floor_char_boundary(120)];
        let rest = if shown.len() < value.len() { "…" } else { "" };
        self.within(format_args!(
            "column `{name}` {ty} cannot hold {shown}{rest}"
        ))
    }
}
