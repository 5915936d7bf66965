//! Flink's `+I[a, b]`, in which each value looks as its Java object does.

use crate::sink::Encoder;
use crate::telemetry::escape_controls;
use crate::value::text::{Fraction, write_date, write_float, write_integer, write_time};
use crate::value::time::NANOS_PER_SECOND;
use crate::value::{Arena, Cell, Field, RecordError, Row, RowKind, Type};

pub struct FlinkLines {
    pub prefix: String,
    pub fields: Vec<Field>,
}

impl Encoder for FlinkLines {
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        let start = out.len();
        out.extend_from_slice(self.prefix.as_bytes());
        write_row(row.tag.kind, row.cells, &self.fields, arena, out);
        escape_controls(out, start);
        out.push(b'\n');
        Ok(0)
    }
}

fn write_row(kind: RowKind, cells: &[Cell], fields: &[Field], arena: &Arena, out: &mut Vec<u8>) {
    out.extend_from_slice(match kind {
        RowKind::Insert => b"+I",
        RowKind::UpdateBefore => b"-U",
        RowKind::UpdateAfter => b"+U",
        RowKind::Delete => b"-D",
    });
    write_list(
        *b"[]",
        cells.iter().zip(fields),
        out,
        |(cell, field), out| write_value(*cell, &field.ty, arena, out),
    );
}

fn write_list<T>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.extend_from_slice(b", ");
        }
        write(item, out);
    }
    out.push(close);
}

fn write_value(cell: Cell, ty: &Type, arena: &Arena, out: &mut Vec<u8>) {
    match (cell, ty) {
        (Cell::Null, _) => out.extend_from_slice(b"null"),
        (Cell::Bool(value), _) => out.extend_from_slice(if value { b"true" } else { b"false" }),
        (Cell::Int(value), _) => write_integer(value, out),
        (Cell::Float(value), _) => write_float(value, out),
        (Cell::Double(value), _) => write_float(value, out),
        (Cell::Decimal(value), _) => value.write(out),
        (Cell::Text(span), _) => out.extend_from_slice(arena.text(span).as_bytes()),
        (Cell::Bytes(span), _) => write_list(*b"[]", arena.bytes(span).iter(), out, |byte, out| {
            write_integer((*byte as i8).into(), out)
        }),
        (Cell::Date(day), _) => write_date(day, out),
        (Cell::Time(time), _) => write_clock(time, false, out),
        (Cell::Timestamp(time), _) => {
            let is_instant = matches!(ty, Type::TimestampLtz(_));
            write_date(time.day(), out);
            out.push(b'T');
            write_clock(time.nanos_of_day(), is_instant, out);
            out.extend(is_instant.then_some(b'Z'));
        }
        (Cell::List(span), Type::Row(fields)) => {
            write_row(RowKind::Insert, arena.list(span), fields, arena, out)
        }
        (Cell::List(span), Type::Map(key_type, value_type)) => {
            write_list(
                *b"{}",
                arena.list(span).as_chunks().0.iter(),
                out,
                |[key, value], out| {
                    write_value(*key, key_type, arena, out);
                    out.push(b'=');
                    write_value(*value, value_type, arena, out);
                },
            );
        }
        (Cell::List(span), Type::Array(element)) => {
            write_list(*b"[]", arena.list(span).iter(), out, |item, out| {
                write_value(*item, element, arena, out)
            });
        }
        (Cell::List(_), _) => {}
    }
}

/// Java writes a fraction in groups of three digits, and leaves out a wall clock's seconds when they are zero.
fn write_clock(nanos: i64, always_seconds: bool, out: &mut Vec<u8>) {
    let digits = [(NANOS_PER_SECOND, 0), (1_000_000, 3), (1000, 6)]
        .into_iter()
        .find(|(unit, _)| nanos % unit == 0);
    write_time(
        nanos,
        Fraction::Exactly(digits.map_or(9, |(_, digits)| digits)),
        out,
    );
    if !always_seconds && nanos % (60 * NANOS_PER_SECOND) == 0 {
        out.truncate(out.len() - ":00".len());
    }
}
