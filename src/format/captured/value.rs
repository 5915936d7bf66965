//! The bytes of a captured record. They never leave the process.

use crate::value::Timestamp;
use crate::value::text::{
    Fraction, write_date, write_float, write_integer, write_time, write_timestamp,
};

/// A payload's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A row follows, from the snapshot.
    Read,
    Insert,
    /// The row before the update follows, and then the row after it.
    Update,
    Delete,
    /// Three texts follow: a database, a table, and the DDL that changed it.
    Statement,
    /// Nothing follows. It has a sink get ready for a table that may never have a row.
    Table,
}

impl Operation {
    pub(super) fn read(payload: &[u8]) -> Option<(Self, &[u8])> {
        let (first, values) = payload.split_first()?;
        let all = [
            Self::Read,
            Self::Insert,
            Self::Update,
            Self::Delete,
            Self::Statement,
            Self::Table,
        ];
        Some((*all.get(usize::from(*first))?, values))
    }
}

/// A value as the database holds it, before it is given a column's type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Float(f32),
    Double(f64),
    /// UTF-8, unless the text is broken. A decimal is written in its digits.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// Days since 1970-01-01.
    Date(i32),
    /// Nanoseconds since midnight.
    Time(i64),
    WallClock(Timestamp),
    Instant(Timestamp),
    /// The text of a date or time that no calendar or clock has, such as `0000-00-00` or `-30:00:00`.
    Irregular(&'a [u8]),
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, head: &[u8], rest: &[u8]| {
            out.push(tag);
            out.extend_from_slice(head);
            out.extend_from_slice(rest);
        };
        let length = |bytes: &[u8]| (bytes.len() as u32).to_ne_bytes();
        match self {
            Self::Null => put(0, &[], &[]),
            Self::Int(number) => put(1, &number.to_ne_bytes(), &[]),
            Self::Float(number) => put(2, &number.to_ne_bytes(), &[]),
            Self::Double(number) => put(3, &number.to_ne_bytes(), &[]),
            Self::Text(text) => put(4, &length(text), text),
            Self::Bytes(bytes) => put(5, &length(bytes), bytes),
            Self::Date(day) => put(6, &day.to_ne_bytes(), &[]),
            Self::Time(nanos) => put(7, &nanos.to_ne_bytes(), &[]),
            Self::WallClock(time) => put(8, &time.seconds.to_ne_bytes(), &time.nanos.to_ne_bytes()),
            Self::Instant(time) => put(9, &time.seconds.to_ne_bytes(), &time.nanos.to_ne_bytes()),
            Self::Irregular(text) => put(10, &length(text), text),
        }
    }

    /// Takes the next value off `input`.
    #[inline(always)]
    pub fn read(input: &mut &'a [u8]) -> Option<Self> {
        let bytes = |input: &mut &'a [u8]| {
            let length = u32::from_ne_bytes(take(input)?);
            input.split_off(..length as usize)
        };
        let timestamp = |input: &mut &[u8]| {
            Some(Timestamp {
                seconds: i64::from_ne_bytes(take(input)?),
                nanos: u32::from_ne_bytes(take(input)?),
            })
        };
        Some(match input.split_off_first()? {
            0 => Self::Null,
            1 => Self::Int(i64::from_ne_bytes(take(input)?)),
            2 => Self::Float(f32::from_ne_bytes(take(input)?)),
            3 => Self::Double(f64::from_ne_bytes(take(input)?)),
            4 => Self::Text(bytes(input)?),
            5 => Self::Bytes(bytes(input)?),
            6 => Self::Date(i32::from_ne_bytes(take(input)?)),
            7 => Self::Time(i64::from_ne_bytes(take(input)?)),
            8 => Self::WallClock(timestamp(input)?),
            9 => Self::Instant(timestamp(input)?),
            10 => Self::Irregular(bytes(input)?),
            _ => return None,
        })
    }

    /// An instant is shown in UTC, and NULL as nothing.
    pub fn write_text(self, out: &mut Vec<u8>) {
        let fraction = Fraction::AtLeast(0);
        match self {
            Self::Null => {}
            Self::Int(number) => write_integer(number, out),
            Self::Float(number) => write_float(number, out),
            Self::Double(number) => write_float(number, out),
            Self::Text(text) | Self::Bytes(text) | Self::Irregular(text) => {
                out.extend_from_slice(text);
            }
            Self::Date(day) => write_date(day, out),
            Self::Time(nanos) => write_time(nanos, fraction, out),
            Self::WallClock(time) | Self::Instant(time) => {
                write_timestamp(time, b' ', fraction, out);
            }
        }
    }
}

#[inline(always)]
fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(*first)
}
