//! Reading a value from its text, in a record or a database. Unlike CAST, it never cuts or pads.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::decimal::Numeral;
use super::time::{NANOS_PER_SECOND, fraction_unit, parse_time, parse_timestamp};
use super::{Arena, Cell, Decimal, RecordError, Timestamp, Type};

/// Reads `text` as a value of `ty`. Bytes are written in base64. Blank text is NULL in any other column than text or bytes.
pub fn from_text(text: &str, ty: &Type, arena: &mut Arena) -> Result<Cell, RecordError> {
    let mut cell = Cell::Null;
    into_cell(text, ty, arena, &mut cell).map(|()| cell)
}

/// The same for a hot loop: copying a cell that was just written in parts stalls the processor.
#[inline(always)]
pub fn into_cell(
    text: &str,
    ty: &Type,
    arena: &mut Arena,
    cell: &mut Cell,
) -> Result<(), RecordError> {
    let trimmed = text.trim_ascii();
    match *ty {
        Type::Char(_) | Type::Varchar(_) => *cell = arena.add_text(text),
        Type::Binary(_) | Type::Varbinary(_) => {
            *cell = arena.build_bytes(|_, out| decode_base64(trimmed.as_bytes(), out))?
        }
        _ if trimmed.is_empty() => *cell = Cell::Null,
        Type::Boolean => *cell = Cell::Bool(boolean(trimmed)?),
        Type::TinyInt
        | Type::SmallInt
        | Type::Int
        | Type::BigInt
        | Type::IntervalMonths
        | Type::IntervalMillis => *cell = Cell::Int(integer(trimmed, ty)?),
        Type::Float => *cell = Cell::Float(float(trimmed, f32::is_infinite)?),
        Type::Double => *cell = Cell::Double(float(trimmed, f64::is_infinite)?),
        Type::Decimal { precision, scale } => {
            *cell = Cell::Decimal(Decimal::parse(trimmed, precision, scale)?)
        }
        Type::Date => *cell = Cell::Date(date(trimmed)?),
        Type::Time(precision) => {
            let time = parse_time(trimmed)?;
            *cell = Cell::Time(
                time - i64::from((time % NANOS_PER_SECOND) as u32 % fraction_unit(precision)),
            )
        }
        Type::Timestamp(_) => *cell = Cell::Timestamp(wall_clock(trimmed)?),
        Type::TimestampLtz(_) => *cell = Cell::Timestamp(instant(trimmed)?),
        Type::Array(_) => return Err(RecordError::new("it is not an array")),
        Type::Map(..) | Type::Row(_) => return Err(RecordError::new("it is not an object")),
        Type::Null => return Err(RecordError::new("it is not NULL")),
    }
    Ok(())
}

pub fn boolean(text: &str) -> Result<bool, RecordError> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (
        is_any(["true", "1", "t", "yes", "y"]),
        is_any(["false", "0", "f", "no", "n"]),
    ) {
        (false, false) => Err(RecordError::new("it is neither true nor false")),
        (value, _) => Ok(value),
    }
}

#[inline(always)]
fn integer(text: &str, ty: &Type) -> Result<i64, RecordError> {
    let value = match text.parse::<i64>() {
        Ok(value) => Some(value),
        Err(_) => match Numeral::parse(text)?.at_scale(0) {
            Some((_, false)) => {
                return Err(RecordError::new(
                    "it has a fraction; declare the column DECIMAL or DOUBLE",
                ));
            }
            whole => whole.and_then(|(value, _)| value.try_into().ok()),
        },
    };
    match value {
        Some(value)
            if ty
                .integer_range()
                .is_none_or(|range| range.contains(&value)) =>
        {
            Ok(value)
        }
        _ => Err(RecordError::new("it is out of range")),
    }
}

#[inline]
fn float<F: std::str::FromStr + Copy>(
    text: &str,
    is_infinite: fn(F) -> bool,
) -> Result<F, RecordError> {
    let value = text
        .parse()
        .map_err(|_| RecordError::new("it is not a number"))?;
    if is_infinite(value) && text.bytes().any(|byte| byte.is_ascii_digit()) {
        return Err(RecordError::new("it is out of range"));
    }
    Ok(value)
}

pub fn decode_base64(text: &[u8], out: &mut Vec<u8>) -> Result<(), RecordError> {
    const PADDING_OPTIONAL: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const BASE64: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, PADDING_OPTIONAL);
    BASE64
        .decode_vec(text, out)
        .map_err(|_| RecordError::new("it is not base64"))
}

#[inline]
fn date(text: &str) -> Result<i32, RecordError> {
    let midnight = wall_clock(text)?;
    if midnight.nanos_of_day() != 0 {
        return Err(RecordError::new(
            "it has a time of day; declare the column TIMESTAMP and CAST it to DATE",
        ));
    }
    Ok(midnight.day())
}

#[inline(always)]
fn wall_clock(text: &str) -> Result<Timestamp, RecordError> {
    match parse_timestamp(text)? {
        (wall_clock, None) => Ok(wall_clock),
        _ => Err(RecordError::new(
            "it names a time zone; declare the column TIMESTAMP_LTZ",
        )),
    }
}

fn instant(text: &str) -> Result<Timestamp, RecordError> {
    match parse_timestamp(text)? {
        (wall_clock, Some(offset)) => super::Zone::Fixed(offset).instant(wall_clock).checked(),
        _ => Err(RecordError::new(
            "it names no time zone; declare the column TIMESTAMP, or end the value with Z or an offset",
        )),
    }
}
