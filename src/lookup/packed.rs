//! Rows as compact bytes, which every cache holds.
//!
//! A row is a link to the next match of its key, all of its text in one piece, and its cells. A cell is a head byte
//! (its kind, and the length of its number) and that number without its leading zero bytes. Unlike a varint, such a
//! number is read with one load and no branch.

use crate::value::time::NANOS_PER_SECOND;
use crate::value::{Arena, ArenaRange, Cell, Decimal, RecordError, Timestamp};

/// A link is the distance to the next match, or zero.
const LINK_BYTES: usize = 5;

const NULL: u8 = 0;
const BOOL: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const DOUBLE: u8 = 4;
/// Followed by the scale.
const DECIMAL: u8 = 5;
/// The low half, followed by the high half and the scale.
const WIDE_DECIMAL: u8 = 6;
/// The length of the next part of the row's text.
const TEXT: u8 = 7;
/// A length, followed by the bytes.
const BYTES: u8 = 8;
const DATE: u8 = 9;
const TIME_IN_SECONDS: u8 = 10;
const TIME: u8 = 11;
/// The seconds, followed by the nanoseconds.
const TIMESTAMP: u8 = 12;
/// A count, followed by the cells.
const LIST: u8 = 13;
/// In place of a row's text: why the row cannot be read.
const UNREADABLE: u8 = 14;

/// Appends a row that links to no other.
pub fn pack(cells: Result<&[Cell], RecordError>, arena: &Arena, out: &mut Vec<u8>) {
    out.extend_from_slice(&[0; LINK_BYTES]);
    match cells {
        Ok(cells) => {
            let mut length = 0;
            each_text(cells, arena, &mut |text| length += text.len());
            put(TEXT, length as i64, out);
            each_text(cells, arena, &mut |text| {
                out.extend_from_slice(text.as_bytes())
            });
            cells.iter().for_each(|cell| put_cell(*cell, arena, out));
        }
        Err(error) => put_run(UNREADABLE, error.cause().as_bytes(), out),
    }
}

/// One key's rows, each linked to the next.
#[derive(Clone, Default)]
pub struct Matches {
    bytes: Vec<u8>,
    last: Option<usize>,
}

impl Matches {
    /// Returns the bytes added.
    pub fn add(&mut self, cells: Result<&[Cell], RecordError>, arena: &Arena) -> usize {
        let place = self.link();
        self.bytes.reserve(256);
        pack(cells, arena, &mut self.bytes);
        self.bytes.len() - place
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Links the last row to the place of the next, and returns that place.
    fn link(&mut self) -> usize {
        let next = self.bytes.len();
        if let Some(last) = self.last.replace(next) {
            let distance = ((next - last) as u64).to_le_bytes();
            self.bytes[last..][..LINK_BYTES].copy_from_slice(&distance[..LINK_BYTES]);
        }
        next
    }
}

/// From rows that are packed already, whatever they link to.
impl<'a> FromIterator<&'a [u8]> for Matches {
    fn from_iter<I: IntoIterator<Item = &'a [u8]>>(rows: I) -> Self {
        let mut matches = Self::default();
        for row in rows {
            matches.link();
            matches.bytes.extend_from_slice(&[0; LINK_BYTES]);
            matches.bytes.extend_from_slice(&row[LINK_BYTES..]);
        }
        matches
    }
}

/// The rows of `matches`, which must end with the last of them.
pub fn each_row(mut matches: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let row = matches.split_off(..matches.len() - rest(matches).len())?;
        (!row.is_empty()).then_some(row)
    })
}

/// The matches after the first of `matches`. Empty if there is none.
#[inline]
pub fn rest(matches: &[u8]) -> &[u8] {
    match word(matches) & ((1 << (8 * LINK_BYTES)) - 1) {
        0 => &[],
        distance => &matches[distance as usize..],
    }
}

/// Reads the first of `matches`.
#[inline]
pub fn unpack(matches: &[u8], cells: &mut [Cell], arena: &mut Arena) -> Result<(), RecordError> {
    let mut reader = Reader {
        bytes: &matches[LINK_BYTES..],
        text: ArenaRange::default(),
        text_read: 0,
    };
    let (kind, length) = reader.number();
    let text = simdutf8::basic::from_utf8(reader.take(length)).unwrap_or_default();
    if kind == UNREADABLE {
        return Err(RecordError::new(text));
    }
    if let Cell::Text(span) = arena.add_text(text) {
        reader.text = span;
    }
    for cell in cells {
        reader.read(cell, arena);
    }
    Ok(())
}

/// Appends bytes so that they cannot be mistaken for what follows them.
#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_run(BYTES, bytes, out);
}

/// Splits off what [`put_bytes`] wrote.
#[inline]
pub fn take_bytes(bytes: &[u8]) -> (&[u8], &[u8]) {
    let mut reader = Reader {
        bytes,
        text: ArenaRange::default(),
        text_read: 0,
    };
    let length = reader.number().1;
    (reader.take(length), reader.bytes)
}

/// Appends a cell, and of text only its length. Equal cells of one type give equal bytes.
#[inline]
pub fn put_cell(cell: Cell, arena: &Arena, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => put(NULL, 0, out),
        Cell::Bool(value) => put(BOOL, value.into(), out),
        Cell::Int(value) => put(INT, value, out),
        Cell::Float(value) => put(FLOAT, (value.to_bits() as i32).into(), out),
        Cell::Double(value) => put(DOUBLE, value.to_bits() as i64, out),
        Cell::Decimal(value) => {
            match i64::try_from(value.unscaled()) {
                Ok(unscaled) => put(DECIMAL, unscaled, out),
                Err(_) => {
                    put(WIDE_DECIMAL, value.unscaled() as i64, out);
                    put(INT, (value.unscaled() >> 64) as i64, out);
                }
            }
            out.push(value.scale());
        }
        Cell::Text(span) => put(TEXT, span.len() as i64, out),
        Cell::Bytes(span) => put_bytes(arena.bytes(span), out),
        Cell::Date(day) => put(DATE, day.into(), out),
        Cell::Time(nanos) if nanos % NANOS_PER_SECOND == 0 => {
            put(TIME_IN_SECONDS, nanos / NANOS_PER_SECOND, out)
        }
        Cell::Time(nanos) => put(TIME, nanos, out),
        Cell::Timestamp(time) => {
            put(TIMESTAMP, time.seconds, out);
            put(INT, time.nanos.into(), out);
        }
        Cell::List(span) => {
            put(LIST, span.len() as i64, out);
            arena
                .list(span)
                .iter()
                .for_each(|item| put_cell(*item, arena, out));
        }
    }
}

pub fn each_text(cells: &[Cell], arena: &Arena, visit: &mut impl FnMut(&str)) {
    for cell in cells {
        match *cell {
            Cell::Text(span) => visit(arena.text(span)),
            Cell::List(span) => each_text(arena.list(span), arena, visit),
            _ => {}
        }
    }
}

#[inline]
fn put_run(kind: u8, bytes: &[u8], out: &mut Vec<u8>) {
    put(kind, bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

#[inline]
fn put(kind: u8, number: i64, out: &mut Vec<u8>) {
    let zigzag = ((number << 1) ^ (number >> 63)) as u64;
    let length = 8 - zigzag.leading_zeros() as usize / 8;
    let end = out.len() + 1 + length;
    out.push(kind << 4 | length as u8);
    out.extend_from_slice(&zigzag.to_le_bytes());
    out.truncate(end);
}

/// The first eight bytes, or as many as there are.
#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    #[cold]
    fn short(bytes: &[u8]) -> u64 {
        bytes
            .iter()
            .rfold(0, |word, byte| word << 8 | u64::from(*byte))
    }
    bytes
        .first_chunk()
        .map_or_else(|| short(bytes), |chunk| u64::from_le_bytes(*chunk))
}

/// The mask for a number of each length.
const MASKS: [u64; 16] = {
    let mut masks = [u64::MAX; 16];
    let mut length = 0;
    while length < 8 {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

struct Reader<'a> {
    bytes: &'a [u8],
    /// The row's text, already in the arena.
    text: ArenaRange,
    text_read: usize,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn number(&mut self) -> (u8, i64) {
        let head = self.bytes[0];
        let rest = &self.bytes[1..];
        let length = usize::from(head & 15);
        let zigzag = word(rest) & MASKS[length];
        self.bytes = &rest[length..];
        (head >> 4, (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline(always)]
    fn take(&mut self, length: i64) -> &'a [u8] {
        let taken;
        (taken, self.bytes) = self.bytes.split_at(length as usize);
        taken
    }

    /// Each arm stores its own cell, which is quicker than one store of a value that all arms have to merge into.
    #[inline(always)]
    fn read(&mut self, cell: &mut Cell, arena: &mut Arena) {
        let (kind, number) = self.number();
        match kind {
            BOOL => *cell = Cell::Bool(number != 0),
            INT => *cell = Cell::Int(number),
            FLOAT => *cell = Cell::Float(f32::from_bits(number as u32)),
            DOUBLE => *cell = Cell::Double(f64::from_bits(number as u64)),
            DECIMAL => *cell = Cell::Decimal(Decimal::new(number.into(), self.take(1)[0])),
            WIDE_DECIMAL => {
                let unscaled = i128::from(self.number().1) << 64 | i128::from(number as u64);
                *cell = Cell::Decimal(Decimal::new(unscaled, self.take(1)[0]));
            }
            TEXT => {
                let start = self.text_read;
                self.text_read += number as usize;
                *cell = Cell::Text(self.text.part(start..self.text_read));
            }
            BYTES => *cell = arena.add_bytes(self.take(number)),
            DATE => *cell = Cell::Date(number as i32),
            TIME_IN_SECONDS => *cell = Cell::Time(number * NANOS_PER_SECOND),
            TIME => *cell = Cell::Time(number),
            TIMESTAMP => {
                *cell = Cell::Timestamp(Timestamp {
                    seconds: number,
                    nanos: self.number().1 as u32,
                })
            }
            LIST => (*cell, *self) = Self { ..*self }.list(number as usize, arena),
            _ => *cell = Cell::Null,
        }
    }

    /// Takes the reader by value, so that the common path can keep it in registers.
    #[inline(never)]
    fn list(mut self, length: usize, arena: &mut Arena) -> (Cell, Self) {
        let list = arena.add_nulls(length);
        for index in 0..length {
            let mut item = Cell::Null;
            self.read(&mut item, arena);
            arena.set(list, index, item);
        }
        (Cell::List(list), self)
    }
}
