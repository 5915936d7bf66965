//! A row as SQL literals with commas, which is also a line of a direct load.

use std::sync::Arc;

use super::partitions::Partitions;
use super::stored::StoredColumn;
use super::{Schema, ServerInfo};
use crate::connector::mysql::quote;
use crate::connector::mysql::sink::options::Settings;
use crate::error::ServiceError;
use crate::schema::{MAX_FRACTION, MySqlType};
use crate::sink::Encoder;
use crate::value::irregular::is_irregular;
use crate::value::text::{
    Fraction, write_date, write_float, write_integer, write_time, write_timestamp,
};
use crate::value::time::{fraction_unit, parse_offset};
use crate::value::{Arena, Cell, RecordError, Row, Type, Zone, json};

const UTC: &str = "+00:00";
const UNPLACED: u16 = u16::MAX;

/// What the encoder puts in front of a row's values.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    /// Tells the writer the row's table and columns.
    pub binding: u32,
    /// The same for all rows of one partition of the table, where it is known.
    pub partition: Option<u16>,
    /// The key's literals, if the table has a key.
    pub values: &'a [u8],
}

impl<'a> Key<'a> {
    #[inline]
    pub fn read(encoded: &'a [u8]) -> Self {
        let (&[a, b, c, d, e, f], values) = encoded
            .split_first_chunk()
            .expect("the encoder wrote the binding and the partition");
        Self {
            binding: u32::from_ne_bytes([a, b, c, d]),
            partition: Some(u16::from_ne_bytes([e, f])).filter(|partition| *partition != UNPLACED),
            values,
        }
    }
}

pub struct RowEncoder {
    /// The session's time zone that the literals are meant for.
    pub zone: String,
    fields: Vec<Field>,
    key: Vec<usize>,
    partitions: Option<Partitions>,
    max_row_bytes: usize,
    /// LOAD DATA knows no hexadecimal literals.
    raw_bytes: bool,
    /// A fraction is written whole, so that the writer can tell whether its column must be widened.
    whole_fractions: bool,
}

struct Field {
    ty: Type,
    stored: StoredColumn,
    is_key: bool,
    clock: Clock,
}

/// How a timestamp gets from its own time zone to the one in which the server takes it.
enum Clock {
    Same,
    Shift(Zone),
    /// The last two arguments of CONVERT_TZ, for a zone whose rules only the server knows.
    Convert(String),
}

impl RowEncoder {
    /// `columns` are the stored ones, in the schema's order.
    pub fn new(
        schema: &Schema,
        columns: &[&StoredColumn],
        server_info: &ServerInfo,
        partitions: Option<Partitions>,
        max_row_bytes: usize,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        let pairs = || schema.columns.iter().map(|column| &column.ty).zip(columns);
        // The session stays in the server's zone, which its column defaults rely on. But where that zone
        // repeats an hour each autumn, only UTC can name every instant.
        let offset = parse_offset(&server_info.zone).map(Zone::Fixed);
        let in_utc = offset.is_none()
            && pairs().any(|(ty, stored)| {
                matches!(
                    (ty, &stored.kind),
                    (Type::TimestampLtz(_), MySqlType::Timestamp(_))
                )
            });
        let convert =
            |from, to| Clock::Convert(format!("{},{}", quote::text(from), quote::text(to)));
        let field = |(index, (ty, stored)): (usize, (&Type, &&StoredColumn))| {
            let clock = match (ty, &stored.kind, offset) {
                (
                    Type::TimestampLtz(_),
                    MySqlType::Timestamp(_) | MySqlType::DateTime(_),
                    Some(zone),
                ) => Clock::Shift(zone),
                (Type::TimestampLtz(_), MySqlType::DateTime(_), None) => {
                    convert(UTC, &server_info.zone)
                }
                (Type::Timestamp(_), MySqlType::Timestamp(_), _) if in_utc => {
                    convert(&server_info.zone, UTC)
                }
                _ => Clock::Same,
            };
            Field {
                ty: ty.clone(),
                stored: (*stored).clone(),
                is_key: schema.key.contains(&index),
                clock,
            }
        };
        let mut fields: Vec<_> = pairs().enumerate().map(field).collect();
        // Their values are encoded too, since other rows of the same shape may need them.
        for (position, column) in &schema.omitted {
            let types = Schema::of_column(&schema.name, column.clone());
            let stored = StoredColumn::planned(&column.name, &types.column_types(server_info)[0]);
            fields.insert(*position, field((usize::MAX, (&column.ty, &&stored))));
        }
        let positions = schema.positions();
        if settings.direct.is_some()
            && fields
                .iter()
                .any(|field| matches!(field.clock, Clock::Convert(_)))
        {
            return Err(ServiceError::Misconfigured(format!(
                "direct load cannot convert this table's timestamps to the server's time zone {}; \
                 give the URL its offset, as in sessionVariables=time_zone='%2B08:00'",
                server_info.zone
            )));
        }
        Ok(Self {
            zone: if in_utc {
                UTC.into()
            } else {
                server_info.zone.clone()
            },
            fields,
            key: schema.key.iter().map(|&index| positions[index]).collect(),
            partitions,
            max_row_bytes,
            raw_bytes: settings.direct.is_some(),
            whole_fractions: settings.is_pipeline,
        })
    }

    /// The first column that would misread this encoder's literals, if those at `positions` are now `columns`.
    pub fn first_outdated<'a>(
        &self,
        positions: &[usize],
        columns: &[&'a StoredColumn],
    ) -> Option<&'a StoredColumn> {
        let mut pairs = positions.iter().map(|&at| &self.fields[at]).zip(columns);
        let outdated = pairs.find(|(field, column)| !self.suits(field, &column.kind));
        outdated.map(|(_, column)| *column)
    }

    /// Whether the field's literals mean the same to a column that has become `now`.
    fn suits(&self, field: &Field, now: &MySqlType) -> bool {
        use MySqlType::*;
        let is_number = |ty: &MySqlType| ty.digits().is_some();
        match (&field.stored.kind, now) {
            (Time(written), Time(kept))
            | (DateTime(written), DateTime(kept))
            | (Timestamp(written), Timestamp(kept)) => written <= kept || self.whole_fractions,
            (Timestamp(_), DateTime(_)) => {
                self.whole_fractions
                    && matches!(field.clock, Clock::Same)
                    && matches!(field.ty, Type::Timestamp(_))
            }
            (Date, DateTime(_)) | (Float | Rounded { .. }, Double) => true,
            (old, _) if is_number(old) && is_number(now) => true,
            (old, _) if now.is_text() => old.is_text() || self.whole_fractions && !field.is_key,
            (old, _) if now.is_binary() => old.is_binary(),
            (old, _) => std::mem::discriminant(old) == std::mem::discriminant(now),
        }
    }

    #[inline]
    fn write_list<'a>(
        &'a self,
        values: impl Iterator<Item = (&'a Field, Cell)>,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), RecordError> {
        let start = out.len();
        for (field, cell) in values {
            self.write(field, cell, arena, out)
                .map_err(|error| field.blame(error, cell, arena))?;
            out.push(b',');
        }
        out.truncate(start.max(out.len() - 1));
        Ok(())
    }

    #[inline(always)]
    fn write(
        &self,
        field: &Field,
        cell: Cell,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), RecordError> {
        let kind = &field.stored.kind;
        // Compared with a bare number, a text key would be read as one.
        let number = |out: &mut Vec<u8>, write: &dyn Fn(&mut Vec<u8>)| match kind.is_text() {
            true => quoted(out, write),
            false => write(out),
        };
        let digits = |nanos: i64| match *kind {
            MySqlType::Time(digits)
            | MySqlType::DateTime(digits)
            | MySqlType::Timestamp(digits) => {
                let is_cut = nanos % i64::from(fraction_unit(digits)) / 1000 != 0;
                Fraction::Exactly(if self.whole_fractions && is_cut {
                    MAX_FRACTION
                } else {
                    digits
                })
            }
            _ => Fraction::AtLeast(0),
        };
        match cell {
            Cell::Null if field.is_key => return Err(RecordError::new("it is part of the key")),
            Cell::Null => out.extend_from_slice(b"NULL"),
            Cell::Bool(value) => number(out, &|out| out.push(b'0' + u8::from(value))),
            Cell::Int(value) => number(out, &|out| write_integer(value, out)),
            Cell::Decimal(value) => number(out, &|out| value.write(out)),
            // Literals are doubles, and the shortest digits of a float can round to another one, or out of range.
            Cell::Float(value) if *kind == MySqlType::Float => {
                field.write_float(f64::from(value), out)?
            }
            Cell::Float(value) => field.write_float(value, out)?,
            Cell::Double(value) => field.write_float(value, out)?,
            // Compared with text, a DECIMAL key would be read as a double.
            Cell::Text(span)
                if matches!(kind, MySqlType::Decimal { .. }) && is_numeral(arena.text(span)) =>
            {
                out.extend_from_slice(arena.text(span).as_bytes())
            }
            Cell::Text(span) => quote::write_text(arena.text(span).as_bytes(), out),
            Cell::Bytes(span) if self.raw_bytes => quote::write_text(arena.bytes(span), out),
            Cell::Bytes(span) => quote::write_bytes(arena.bytes(span), out),
            Cell::Date(day) => quoted(out, |out| write_date(day, out)),
            Cell::Time(time) => quoted(out, |out| write_time(time, digits(time), out)),
            Cell::Timestamp(time) => {
                let digits = digits(time.nanos.into());
                let write = |time, out: &mut Vec<u8>| {
                    quoted(out, |out| write_timestamp(time, b' ', digits, out))
                };
                match &field.clock {
                    Clock::Same => write(time, out),
                    _ if is_irregular(cell) => write(time, out),
                    Clock::Shift(zone) => write(zone.wall_clock(time).checked()?, out),
                    Clock::Convert(zones) => {
                        out.extend_from_slice(b"CONVERT_TZ(");
                        write(time, out);
                        out.extend(b",".iter().chain(zones.as_bytes()).chain(b")"));
                    }
                }
            }
            Cell::List(_) => {
                // The JSON is made at the buffer's end, escaped behind itself, and then taken out.
                let start = out.len();
                json::Style::default().write(cell, &field.ty, arena, out)?;
                let end = out.len();
                out.push(b'\'');
                for index in start..end {
                    if matches!(out[index], b'\'' | b'\\') {
                        out.push(b'\\');
                    }
                    out.push(out[index]);
                }
                out.push(b'\'');
                out.drain(start..end);
            }
        }
        Ok(())
    }

    /// Every row that the result encodes names this binding.
    pub fn bound(self: &Arc<Self>, binding: u32) -> Box<dyn Encoder> {
        Box::new(BoundEncoder(Arc::clone(self), binding))
    }

    #[inline]
    fn encode(
        &self,
        binding: u32,
        row: Row<'_>,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<usize, RecordError> {
        let start = out.len();
        out.extend_from_slice(&binding.to_ne_bytes());
        let partition = self
            .partitions
            .as_ref()
            .and_then(|partitions| partitions.place(row.cells, arena));
        out.extend_from_slice(&partition.unwrap_or(UNPLACED).to_ne_bytes());
        self.write_list(
            self.key
                .iter()
                .map(|&index| (&self.fields[index], row.cells[index])),
            arena,
            out,
        )?;
        let key_end = out.len();
        // Without a key, a row is deleted by all its values.
        if !row.tag.kind.retracts() || self.key.is_empty() {
            self.write_list(
                self.fields.iter().zip(row.cells.iter().copied()),
                arena,
                out,
            )?;
        }
        let bytes = (out.len() - key_end).max(key_end - start);
        if bytes > self.max_row_bytes {
            return Err(RecordError::too_large(format!(
                "the row takes {bytes} bytes as SQL, too many for the server's max_allowed_packet"
            )));
        }
        Ok(key_end - start)
    }
}

struct BoundEncoder(Arc<RowEncoder>, u32);

impl Encoder for BoundEncoder {
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        self.0.encode(self.1, row, arena, out)
    }
}

impl Field {
    fn write_float<F: ryu::Float + Into<f64>>(
        &self,
        value: F,
        out: &mut Vec<u8>,
    ) -> Result<(), RecordError> {
        if self.stored.kind.is_text() {
            quoted(out, |out| write_float(value, out));
            return Ok(());
        }
        if !value.into().is_finite() {
            return Err(RecordError::new("the server has no NaN or infinity"));
        }
        let mut buffer = ryu::Buffer::new();
        // As keys, 0 and -0 are one.
        let digits = if self.is_key && value.into() == 0.0 {
            "0.0"
        } else {
            buffer.format_finite(value)
        };
        out.extend_from_slice(digits.as_bytes());
        // Without an exponent it would be a DECIMAL first.
        if !digits.contains('e') {
            out.extend_from_slice(b"e0");
        }
        Ok(())
    }

    #[cold]
    fn blame(&self, error: RecordError, cell: Cell, arena: &Arena) -> RecordError {
        let mut value = Vec::new();
        let written = json::Style::default().write(cell, &self.ty, arena, &mut value);
        let value = if written.is_ok() {
            String::from_utf8_lossy(&value)
        } else {
            "its value".into()
        };
        error.in_column(&self.stored.name, &self.ty, &value)
    }
}

#[inline(always)]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'\'');
    write(out);
    out.push(b'\'');
}

fn is_numeral(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    [whole, fraction]
        .iter()
        .all(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
}
