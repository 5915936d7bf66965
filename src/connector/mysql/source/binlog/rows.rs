//! Row images, and the table maps that say how they are laid out.

use std::borrow::Cow;

use super::bytes::Bytes;
use super::{json, scalar};
use crate::connector::mysql::source::catalog::TableId;
use crate::connector::mysql::source::column::{ColumnWriter, Kind};
use crate::connector::mysql::source::temporal::DateTime;
use crate::format::{Operation, Value};
use crate::value::{Timestamp, name};

/// The optional part of a table map that lists the columns' names.
const NAMES: u8 = 4;

pub struct TableMap<'a> {
    pub id: u64,
    database: &'a [u8],
    table: &'a [u8],
    columns: Bytes<'a>,
}

pub struct RowsEvent<'a> {
    pub table_id: u64,
    pub operation: Operation,
    /// Why its rows cannot be known, as a setting of the session that wrote them.
    pub distortion: Option<&'static str>,
    images: &'a [u8],
    is_compressed: bool,
}

/// How a column's values are stored.
#[derive(Clone, Copy, Debug)]
enum Storage {
    /// With its number of bytes, as have the next four.
    Integer(usize),
    Bit(usize),
    Labels(usize),
    /// The number is that of the length in front, as it is for JSON.
    String(usize),
    Json(usize),
    Float,
    Double,
    Decimal(u8, u8),
    Year,
    Date,
    /// With its fraction's digits, as have the next two.
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
}

/// Turns one table's row images into captured values.
pub struct RowDecoder(Vec<Storage>);

impl<'a> TableMap<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let mut bytes = Bytes(body);
        let id = bytes.little_endian(6)?;
        bytes.take(2)?;
        let database = bytes.prefixed(1)?;
        bytes.take(1)?;
        let table = bytes.prefixed(1)?;
        bytes.take(1)?;
        Some(Self {
            id,
            database,
            table,
            columns: bytes,
        })
    }

    pub fn name(&self) -> TableId {
        TableId::new(
            &String::from_utf8_lossy(self.database),
            &String::from_utf8_lossy(self.table),
        )
    }

    /// The error says how the log differs from `columns`.
    pub fn decoder(&self, columns: &[ColumnWriter]) -> Result<RowDecoder, String> {
        let (types, mut metadata, mut names) =
            self.parts().ok_or("its table map cannot be read")?;
        if types.len() != columns.len() {
            return Err(format!(
                "the log has {} columns, and its definition {}",
                types.len(),
                columns.len()
            ));
        }
        let storage = |(code, column): (&u8, &ColumnWriter)| {
            let logged = names.length().and_then(|length| names.take(length));
            let logged = logged.map(String::from_utf8_lossy);
            if let Some(logged) = logged.filter(|logged| !name::alike(logged, &column.name)) {
                return Err(format!(
                    "the log has the column `{logged}` in place of `{}`",
                    column.name
                ));
            }
            let storage =
                Storage::read(*code, &mut metadata).filter(|storage| storage.holds(&column.kind));
            storage.ok_or_else(|| match code {
                7 | 11 | 12 => format!(
                    "column `{}` has the format of MySQL 5.5, which ALTER TABLE … FORCE replaces",
                    column.name
                ),
                _ => format!(
                    "the log has column `{}` with the unexpected type {code}",
                    column.name
                ),
            })
        };
        let storages: Result<_, _> = types.iter().zip(columns).map(storage).collect();
        storages.map(RowDecoder)
    }

    /// The types, their parameters, and the names if the server logs them.
    fn parts(&self) -> Option<(&'a [u8], Bytes<'a>, Bytes<'a>)> {
        let mut bytes = self.columns;
        let count = bytes.length()?;
        let types = bytes.take(count)?;
        let length = bytes.length()?;
        let metadata = Bytes(bytes.take(length)?);
        bytes.take(count.div_ceil(8))?;
        while let Some(part) = bytes.byte() {
            let length = bytes.length()?;
            let content = bytes.take(length)?;
            if part == NAMES {
                return Some((types, metadata, Bytes(content)));
            }
        }
        Some((types, metadata, Bytes(&[])))
    }
}

impl<'a> RowsEvent<'a> {
    pub(super) fn parse(
        body: &'a [u8],
        operation: Operation,
        has_extra: bool,
        is_compressed: bool,
    ) -> Option<Self> {
        let mut bytes = Bytes(body);
        let table_id = bytes.little_endian(6)?;
        bytes.take(2)?;
        if has_extra {
            let length = bytes.little_endian(2)?.checked_sub(2)?;
            bytes.take(length as usize)?;
        }
        let count = bytes.length()?;
        let mut is_full = true;
        for _ in 0..images(operation) {
            let present = bytes.take(count.div_ceil(8))?;
            is_full &= (0..count).all(|column| is_set(present, column));
        }
        Some(Self {
            table_id,
            operation,
            distortion: (!is_full).then_some("a binlog_row_image other than FULL"),
            images: bytes.0,
            is_compressed,
        })
    }

    pub(super) fn with_json_edits(self) -> Self {
        Self {
            distortion: Some("binlog_row_value_options = PARTIAL_JSON"),
            ..self
        }
    }

    pub fn images(&self) -> Option<Cow<'a, [u8]>> {
        match self.is_compressed {
            true => Bytes(self.images).inflate().map(Cow::Owned),
            false => Some(self.images.into()),
        }
    }
}

fn images(operation: Operation) -> usize {
    if operation == Operation::Update { 2 } else { 1 }
}

#[inline]
fn is_set(bitmap: &[u8], index: usize) -> bool {
    bitmap[index / 8] >> (index % 8) & 1 == 1
}

impl RowDecoder {
    /// Appends the payload of the first change in `input`, and returns the rest. None if the images do not fit.
    #[inline]
    pub fn read<'a>(
        &self,
        operation: Operation,
        input: &'a [u8],
        columns: &[ColumnWriter],
        out: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        let mut bytes = Bytes(input);
        out.push(operation as u8);
        for _ in 0..images(operation) {
            let nulls = bytes.take(self.0.len().div_ceil(8))?;
            for (index, (storage, column)) in self.0.iter().zip(columns).enumerate() {
                if is_set(nulls, index) {
                    Value::Null.write(out);
                } else {
                    storage.decode(&mut bytes, column, out, scratch)?;
                }
            }
        }
        (bytes.0.len() < input.len()).then_some(bytes.0)
    }
}

impl Storage {
    fn read(code: u8, metadata: &mut Bytes<'_>) -> Option<Self> {
        let prefix_for = |most_bytes: u64| Self::String(if most_bytes > 255 { 2 } else { 1 });
        Some(match code {
            1 => Self::Integer(1),
            2 => Self::Integer(2),
            9 => Self::Integer(3),
            3 => Self::Integer(4),
            8 => Self::Integer(8),
            4 => metadata.byte().map(|_| Self::Float)?,
            5 => metadata.byte().map(|_| Self::Double)?,
            246 => Self::Decimal(metadata.byte()?, metadata.byte()?),
            16 => Self::Bit(usize::from(metadata.byte()? > 0) + usize::from(metadata.byte()?)),
            13 => Self::Year,
            10 => Self::Date,
            17 => Self::Timestamp(metadata.byte()?),
            18 => Self::DateTime(metadata.byte()?),
            19 => Self::Time(metadata.byte()?),
            15 => prefix_for(metadata.little_endian(2)?),
            242 | 252 | 255 => Self::String(metadata.byte()?.into()),
            245 => Self::Json(metadata.byte()?.into()),
            254 => match (metadata.byte()?, metadata.byte()?) {
                (247 | 248, width) => Self::Labels(width.into()),
                // Two bits of the type are the inverted high bits of a CHAR's length.
                (real, low) => prefix_for(u64::from(!real & 0x30) << 4 | u64::from(low)),
            },
            _ => return None,
        })
    }

    fn holds(self, kind: &Kind) -> bool {
        match (self, kind) {
            (Self::Integer(stored), Kind::Integer { width, .. }) => stored == *width,
            (Self::Decimal(precision, scale), Kind::Decimal(digits)) => {
                (precision, scale) == *digits
            }
            (Self::Time(stored), Kind::Time(digits))
            | (Self::DateTime(stored), Kind::DateTime(digits))
            | (Self::Timestamp(stored), Kind::Timestamp(digits)) => stored == *digits,
            (Self::Bit(_), Kind::Bit)
            | (Self::Labels(_), Kind::Enum(_) | Kind::Set(_))
            | (Self::String(_), Kind::Text(_) | Kind::Bytes { .. } | Kind::Address(_))
            | (Self::Json(_), Kind::Json)
            | (Self::Float, Kind::Float)
            | (Self::Double, Kind::Double)
            | (Self::Year, Kind::Year)
            | (Self::Date, Kind::Date) => true,
            _ => false,
        }
    }

    #[inline(always)]
    fn decode(
        self,
        bytes: &mut Bytes<'_>,
        column: &ColumnWriter,
        out: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> Option<()> {
        scratch.clear();
        match self {
            Self::Integer(width)
                if matches!(
                    column.kind,
                    Kind::Integer {
                        is_unsigned: true,
                        ..
                    }
                ) =>
            {
                column.write_unsigned(bytes.little_endian(width)?, out);
            }
            Self::Integer(width) => Value::Int(bytes.signed(width)?).write(out),
            Self::Bit(width) => column.write_unsigned(bytes.big_endian(width)?, out),
            Self::Labels(width) => {
                column.spell_labels(bytes.little_endian(width)?, scratch)?;
                Value::Text(scratch).write(out);
            }
            Self::String(width) => {
                column.write_stored_string(bytes.prefixed(width)?, out, scratch)?
            }
            Self::Json(width) => {
                json::write(bytes.prefixed(width)?, scratch)?;
                Value::Text(scratch).write(out);
            }
            Self::Float => Value::Float(f32::from_bits(bytes.little_endian(4)? as u32)).write(out),
            Self::Double => Value::Double(f64::from_bits(bytes.little_endian(8)?)).write(out),
            Self::Decimal(precision, scale) => {
                scalar::decimal(bytes, precision, scale, scratch)?;
                Value::Text(scratch).write(out);
            }
            Self::Year => match i64::from(bytes.byte()?) {
                0 => Value::Int(0).write(out),
                year => Value::Int(1900 + year).write(out),
            },
            Self::Date => {
                let date = bytes.little_endian(3)?;
                let date = DateTime {
                    year: (date >> 9) as u16,
                    month: (date >> 5 & 15) as u8,
                    day: (date & 31) as u8,
                    ..DateTime::default()
                };
                column.write_datetime(date, out);
            }
            Self::Time(digits) => {
                scalar::unpack_time(scalar::with_fraction(bytes, 3, digits)?).write(digits, out)
            }
            Self::DateTime(digits) => {
                column.write_datetime(
                    scalar::unpack_datetime(scalar::with_fraction(bytes, 5, digits)?),
                    out,
                );
            }
            Self::Timestamp(digits) => {
                let seconds = bytes.big_endian(4)?.cast_signed();
                let width = u32::from(digits.min(6)).div_ceil(2);
                let nanos = bytes.big_endian(width as usize)? * 10_u64.pow(9 - 2 * width);
                let nanos = u32::try_from(nanos)
                    .ok()
                    .filter(|nanos| *nanos < 1_000_000_000)?;
                match (seconds, nanos) {
                    (0, 0) => column.write_datetime(DateTime::default(), out),
                    _ => Value::Instant(Timestamp { seconds, nanos }).write(out),
                }
            }
        }
        Some(())
    }
}
