//! A row as SQL literals with commas, which is also a line of a direct load.

use std::sync::Arc;

use super::column_type::ColumnType;
use super::partitions::Partitions;
use super::schema::MAX_FRACTION;
use super::stored::StoredColumn;
use super::{Schema, ServerInfo};
use crate::connector::mysql::quote;
use crate::connector::mysql::sink::options::Settings;
use crate::error::ServiceError;
use crate::sink::Encoder;

use crate::value::text::{
    Fraction, write_date, write_float, write_integer, write_time, write_timestamp,
};
use crate::value::time::parse_offset;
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
                    (ty, stored.kind),
                    (Type::TimestampLtz(_), ColumnType::Timestamp(_))
                )
            });
        let convert =
            |from, to| Clock::Convert(format!("{},{}", quote::text(from), quote::text(to)));
        let field = |(index, (ty, stored)): (usize, (&Type, &&StoredColumn))| {
            let clock = match (ty, stored.kind, offset) {
                (
                    Type::TimestampLtz(_),
                    ColumnType::Timestamp(_) | ColumnType::DateTime(_),
                    Some(zone),
                ) => Clock::Shift(zone),
                (Type::TimestampLtz(_), ColumnType::DateTime(_), None) => {
                    convert(UTC, &server_info.zone)
                }
                (Type::Timestamp(_), ColumnType::Timestamp(_), _) if in_utc => {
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
        let fields: Vec<_> = pairs().enumerate().map(field).collect();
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
            key: schema.key.clone(),
            partitions,
            max_row_bytes,
            raw_bytes: settings.direct.is_some(),
        })
    }

    /// The first column that would misread this encoder's literals, if the table now has these `columns`.
    pub fn first_outdated<'a>(&self, columns: &[&'a StoredColumn]) -> Option<&'a StoredColumn> {
        let mut pairs = self.fields.iter().zip(columns);
        let outdated =
            pairs.find(|(field, column)| !column.kind.reads_literals_for(field.stored.kind));
        outdated.map(|(_, column)| *column)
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
        let kind = field.stored.kind;
        // Compared with a bare number, a text key would be read as one.
        let number = |out: &mut Vec<u8>, write: &dyn Fn(&mut Vec<u8>)| match kind {
            ColumnType::Text(_) => quoted(out, write),
            _ => write(out),
        };
        let digits = || match kind {
            ColumnType::Time(digits)
            | ColumnType::DateTime(digits)
            | ColumnType::Timestamp(digits) => Fraction::Exactly(digits.min(MAX_FRACTION)),
            _ => Fraction::AtLeast(0),
        };
        match cell {
            Cell::Null if field.is_key => return Err(RecordError::new("it is part of the key")),
            Cell::Null => out.extend_from_slice(b"NULL"),
            Cell::Bool(value) => number(out, &|out| out.push(b'0' + u8::from(value))),
            Cell::Int(value) => number(out, &|out| write_integer(value, out)),
            Cell::Decimal(value) => number(out, &|out| value.write(out)),
            // Literals are doubles, and the shortest digits of a float can round to another one, or out of range.
            Cell::Float(value) if kind == ColumnType::Float => {
                field.write_float(f64::from(value), out)?
            }
            Cell::Float(value) => field.write_float(value, out)?,
            Cell::Double(value) => field.write_float(value, out)?,
            Cell::Text(span) => quote::write_text(arena.text(span).as_bytes(), out),
            Cell::Bytes(span) if self.raw_bytes => quote::write_text(arena.bytes(span), out),
            Cell::Bytes(span) => quote::write_bytes(arena.bytes(span), out),
            Cell::Date(day) => quoted(out, |out| write_date(day, out)),
            Cell::Time(time) => quoted(out, |out| write_time(time, digits(), out)),
            Cell::Timestamp(time) => {
                let write = |time, out: &mut Vec<u8>| {
                    quoted(out, |out| write_timestamp(time, b' ', digits(), out))
                };
                match &field.clock {
                    Clock::Same => write(time, out),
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
        if !row.tag.kind.retracts() {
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
        if matches!(self.stored.kind, ColumnType::Text(_)) {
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
