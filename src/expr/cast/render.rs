//! CAST to text.

use std::io::Write;

use crate::telemetry::redact;
use crate::value::text::{
    Fraction, write_date, write_float, write_integer, write_time, write_timestamp,
};
use crate::value::{Arena, Cell, RecordError, Type, Zone};

/// Writes a value as CAST to STRING does.
pub fn write_as_text(cell: Cell, ty: &Type, zone: Zone, arena: &Arena, out: &mut Vec<u8>) {
    let precision = match *ty {
        Type::Timestamp(precision) | Type::TimestampLtz(precision) => precision,
        _ => 0,
    };
    match cell {
        Cell::Null => out.extend_from_slice(b"NULL"),
        Cell::Bool(value) => out.extend_from_slice(if value { b"TRUE" } else { b"FALSE" }),
        Cell::Int(value) if matches!(ty, Type::IntervalMonths | Type::IntervalMillis) => {
            write_interval(value, ty, out)
        }
        Cell::Int(value) => write_integer(value, out),
        Cell::Float(value) => write_float(value, out),
        Cell::Double(value) => write_float(value, out),
        Cell::Decimal(value) => value.write(out),
        Cell::Text(span) => out.extend_from_slice(arena.text(span).as_bytes()),
        Cell::Bytes(span) => {
            out.extend_from_slice(String::from_utf8_lossy(arena.bytes(span)).as_bytes())
        }
        Cell::Date(day) => write_date(day, out),
        Cell::Time(time) => write_time(time, Fraction::Exactly(0), out),
        Cell::Timestamp(time) => {
            let time = if matches!(ty, Type::TimestampLtz(_)) {
                zone.wall_clock(time)
            } else {
                time
            };
            write_timestamp(time, b' ', Fraction::AtLeast(precision), out);
        }
        Cell::List(span) => {
            let [open, close] = *match ty {
                Type::Array(_) => b"[]",
                Type::Map(..) => b"{}",
                _ => b"()",
            };
            out.push(open);
            for (index, item) in arena.list(span).iter().enumerate() {
                if index > 0 {
                    out.extend_from_slice(if open == b'{' && index % 2 == 1 {
                        b"="
                    } else {
                        b", "
                    });
                }
                write_as_text(*item, part(ty, index), zone, arena, out);
            }
            out.push(close);
        }
    }
}

fn write_interval(value: i64, ty: &Type, out: &mut Vec<u8>) {
    let sign = if value < 0 { '-' } else { '+' };
    let size = value.unsigned_abs();
    if *ty == Type::IntervalMonths {
        write!(out, "{sign}{}-{:02}", size / 12, size % 12).expect("a Vec takes any bytes");
    } else {
        write!(out, "{sign}{} ", size / 86_400_000).expect("a Vec takes any bytes");
        write_time(
            (size % 86_400_000) as i64 * 1_000_000,
            Fraction::Exactly(3),
            out,
        );
    }
}

/// A record's value for an error message.
#[cold]
pub fn shown(cell: Cell, ty: &Type, zone: Zone, arena: &Arena) -> String {
    let mut text = Vec::new();
    write_as_text(cell, ty, zone, arena, &mut text);
    let text = String::from_utf8_lossy(&text);
    if ty.is_numeric() {
        redact::value(text)
    } else {
        quoted(&text)
    }
}

/// A record's text for an error message: marked as a value, quoted, escaped, and cut if it is long.
#[cold]
pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(120)];
    let rest = if shown.len() < text.len() { "…" } else { "" };
    redact::value(format_args!("{shown:?}{rest}"))
}

/// The type of the cell at `index` in a nested value's list.
pub fn part(ty: &Type, index: usize) -> &Type {
    match ty {
        Type::Array(element) => element,
        Type::Map(key, _) if index.is_multiple_of(2) => key,
        Type::Map(_, value) => value,
        Type::Row(fields) => fields.get(index).map_or(&Type::Null, |field| &field.ty),
        _ => &Type::Null,
    }
}

/// Adds the text that `write` makes, which cannot fail.
#[inline]
pub fn written(
    arena: &mut Arena,
    write: impl FnOnce(&Arena, &mut Vec<u8>),
) -> Result<Cell, RecordError> {
    arena.build_text(|arena, out| {
        write(arena, out);
        Ok(())
    })
}
