//! A table's columns, ready to write values that come from the log or from a query.

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::rc::Rc;
use std::sync::Arc;

use uuid::Uuid;

use super::catalog::{Address, ColumnDefinition, Definition, TableId, UNKNOWN_LABEL};
use super::charset::{Charset, Charsets};
use super::temporal::DateTime;
use crate::error::ServiceError;
use crate::format::Value;
use crate::schema::MySqlType;
use crate::schema::{Column, DiscoveredSchema, TableSchema};
use crate::value::Type;

/// What a job may ask to be read otherwise than as it is stored.
#[derive(Clone, Copy)]
pub struct Typing {
    /// For TINYINT(1).
    pub has_booleans: bool,
    pub zero_dates_are_null: bool,
}

/// One definition of a table, as the reader and the workers need it.
pub struct Layout {
    pub table: TableId,
    pub columns: Vec<ColumnWriter>,
    pub discovered: Arc<DiscoveredSchema>,
}

pub struct ColumnWriter {
    pub name: String,
    pub kind: Kind,
    zero_dates_are_null: bool,
}

pub enum Kind {
    /// The width is in bytes.
    Integer {
        width: usize,
        is_unsigned: bool,
    },
    Bit,
    Float,
    Double,
    /// With its precision and scale.
    Decimal((u8, u8)),
    Year,
    Date,
    /// With its fraction's digits, as have the next two.
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
    Text(Rc<Charset>),
    /// The log leaves out the zeros that pad a BINARY to its width.
    Bytes {
        width: usize,
    },
    Enum(Vec<String>),
    Set(Vec<String>),
    Json,
    Address(Address),
}

impl Layout {
    pub fn new(
        table: &TableId,
        definition: &Definition,
        charsets: &mut Charsets,
        typing: Typing,
    ) -> Result<Self, ServiceError> {
        let mut columns = Vec::new();
        let mut schema = TableSchema {
            primary_key: definition.key_positions(),
            ..TableSchema::default()
        };
        for column in &definition.columns {
            let (Some(kind), Some(mut described)) = (
                Kind::of(column, charsets),
                Column::of_mysql(&column.name, column.ty.clone()),
            ) else {
                return Err(ServiceError::Misconfigured(format!(
                    "column `{}` of {table} has a type that is not supported; leave the table out",
                    column.name
                )));
            };
            if typing.has_booleans && column.is_boolean {
                described = Column::new(&column.name, Type::Boolean);
            }
            schema.columns.push(described);
            columns.push(ColumnWriter {
                name: column.name.clone(),
                kind,
                zero_dates_are_null: typing.zero_dates_are_null,
            });
        }
        Ok(Self {
            table: table.clone(),
            columns,
            discovered: Arc::new(DiscoveredSchema {
                table: table.into(),
                schema,
                ddl_topic: None,
            }),
        })
    }

    pub fn key(&self) -> &[usize] {
        &self.discovered.schema.primary_key
    }
}

impl Kind {
    fn of(column: &ColumnDefinition, charsets: &mut Charsets) -> Option<Self> {
        Some(match column.ty {
            _ if let Some(address) = column.address => Self::Address(address),
            MySqlType::Integer { bits, unsigned } => Self::Integer {
                width: usize::from(bits / 8),
                is_unsigned: unsigned,
            },
            MySqlType::Decimal { precision, scale } => Self::Decimal((precision, scale)),
            MySqlType::Float
            | MySqlType::Rounded {
                is_double: false, ..
            } => Self::Float,
            MySqlType::Double | MySqlType::Rounded { .. } => Self::Double,
            MySqlType::Bit(_) => Self::Bit,
            MySqlType::Year => Self::Year,
            MySqlType::Char(_) | MySqlType::Varchar(_) | MySqlType::Text(_) => {
                Self::Text(charsets.get(column.charset.as_ref()?))
            }
            MySqlType::Enum(ref labels) => Self::Enum(labels.clone()),
            MySqlType::Set(ref labels) => Self::Set(labels.clone()),
            MySqlType::Json => Self::Json,
            MySqlType::Binary(width) => Self::Bytes {
                width: width as usize,
            },
            MySqlType::Varbinary(_) | MySqlType::Blob(_) | MySqlType::Geometry(_) => {
                Self::Bytes { width: 0 }
            }
            MySqlType::Date => Self::Date,
            MySqlType::Time(digits) => Self::Time(digits),
            MySqlType::DateTime(digits) => Self::DateTime(digits),
            MySqlType::Timestamp(digits) => Self::Timestamp(digits),
            _ => return None,
        })
    }
}

impl ColumnWriter {
    #[inline]
    pub fn write_unsigned(&self, number: u64, out: &mut Vec<u8>) {
        match i64::try_from(number) {
            Ok(number) => Value::Int(number).write(out),
            Err(_) => Value::Text(itoa::Buffer::new().format(number).as_bytes()).write(out),
        }
    }

    /// Appends the text of an ENUM's index or a SET's bits. None if a label is not known.
    pub fn spell_labels(&self, number: u64, out: &mut Vec<u8>) -> Option<()> {
        let (Kind::Enum(labels) | Kind::Set(labels)) = &self.kind else {
            return None;
        };
        let label = |index: usize| {
            labels
                .get(index)
                .filter(|label| !label.starts_with(UNKNOWN_LABEL))
        };
        if matches!(self.kind, Kind::Set(_)) {
            let start = out.len();
            for bit in (0..64).filter(|bit| number >> bit & 1 == 1) {
                out.extend((out.len() > start).then_some(b','));
                out.extend_from_slice(label(bit)?.as_bytes());
            }
        } else if number > 0 {
            // A value that was not in the list is stored as 0.
            out.extend_from_slice(label(number as usize - 1)?.as_bytes());
        }
        Some(())
    }

    /// For a string as the table stores it.
    #[inline]
    pub fn write_stored_string(
        &self,
        stored: &[u8],
        out: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> Option<()> {
        scratch.clear();
        match &self.kind {
            Kind::Text(charset) => Value::Text(charset.to_utf8(stored, scratch)).write(out),
            Kind::Bytes { width } if stored.len() < *width => {
                scratch.extend_from_slice(stored);
                scratch.resize(*width, 0);
                Value::Bytes(scratch).write(out);
            }
            Kind::Address(address) => {
                let mut bytes = [0; 16];
                bytes.get_mut(..stored.len())?.copy_from_slice(stored);
                let written = match address {
                    Address::Uuid => write!(scratch, "{}", Uuid::from_bytes(bytes)),
                    Address::Inet4 => write!(scratch, "{}", Ipv4Addr::from(*bytes.first_chunk()?)),
                    Address::Inet6 => write!(scratch, "{}", Ipv6Addr::from(bytes)),
                };
                written.ok()?;
                Value::Text(scratch).write(out);
            }
            _ => Value::Bytes(stored).write(out),
        }
        Some(())
    }

    /// For a DATE, a DATETIME, or a TIMESTAMP in UTC.
    #[inline]
    pub fn write_datetime(&self, time: DateTime, out: &mut Vec<u8>) {
        match self.kind {
            _ if self.zero_dates_are_null && time.is_zero() => Value::Null.write(out),
            Kind::DateTime(digits) => time.write(Value::WallClock, digits, out),
            Kind::Timestamp(digits) => time.write(Value::Instant, digits, out),
            _ => time.write_date(out),
        }
    }
}
