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
