//! A database's values as cells of the declared types, by the rule for reading.

use std::borrow::Cow;

use super::{DatabaseType, Value};
use crate::lookup::{exact_number, unpadded};
use crate::value::read::from_text;
use crate::value::time::NANOS_PER_SECOND;
use crate::value::{Arena, Cell, Decimal, Field, RecordError, Timestamp, Type, text};

/// The error names the column and the value.
#[inline]
pub fn read_column(
    value: Value,
    db_type: DatabaseType,
    field: &Field,
    arena: &mut Arena,
) -> Result<Cell, RecordError> {
    let value = match (value, db_type) {
        (Value::Text(bytes), DatabaseType::Text { padded: true, .. }) => {
            Value::Text(unpadded(bytes))
        }
        _ => value,
    };
    read(value, db_type, &field.ty, arena).map_err(|error| match value {
        Value::TooLong(_) => error.within(format_args!("column `{}` cannot be read", field.name)),
        _ => error.in_column(&field.name, &field.ty, &shown(value)),
    })
}

#[inline]
pub fn read(
    value: Value,
    db_type: DatabaseType,
    ty: &Type,
    arena: &mut Arena,
) -> Result<Cell, RecordError> {
    match (value, ty) {
        (Value::Null, _) => Ok(Cell::Null),
        (Value::Int(value), _)
            if ty
                .integer_range()
                .is_some_and(|range| range.contains(&value)) =>
        {
            Ok(Cell::Int(value))
        }
        (Value::Float(value), Type::Float) => Ok(Cell::Float(value)),
        (Value::Float(value), Type::Double) => Ok(Cell::Double(value.into())),
        (Value::Double(value), Type::Double) => Ok(Cell::Double(value)),
        (Value::Text(bytes) | Value::Bytes(bytes), _) if ty.is_binary() => {
            Ok(arena.add_bytes(bytes))
        }
        (Value::Int(_) | Value::Float(_) | Value::Double(_), _) if ty.is_binary() => {
            Err(RecordError::new("it is a number"))
        }
        // As in SQL, any number but 0 is true.
        (_, Type::Boolean) if db_type.is_numeric() => {
            let text = as_text(value, db_type)?;
            match exact_number(&text) {
                Some(number) => Ok(Cell::Bool(number.unscaled() != 0)),
                None => from_text(&text, ty, arena),
            }
        }
        (Value::Int(year), Type::Date | Type::Timestamp(_)) if db_type == DatabaseType::Year => {
            match year {
                0 => Err(RecordError::new(
                    "it is the YEAR 0000, which is no date; declare the column INT",
                )),
                _ => from_text(&format!("{year:04}-01-01"), ty, arena),
            }
        }
        (_, Type::TimestampLtz(_)) if db_type == DatabaseType::UnixTime => {
            instant(&as_text(value, db_type)?)
        }
        _ => from_text(&as_text(value, db_type)?, ty, arena),
    }
}

fn instant(unix_time: &str) -> Result<Cell, RecordError> {
    let nanos = Decimal::parse(unix_time, 27, 9)?.unscaled();
    if nanos <= 0 {
        return Err(RecordError::new(
            "it is a zero date; zeroDateTimeBehavior=convertToNull in the URL reads it as NULL",
        ));
    }
    let per_second = i128::from(NANOS_PER_SECOND);
    Ok(Cell::Timestamp(Timestamp {
        seconds: (nanos / per_second) as i64,
        nanos: (nanos % per_second) as u32,
    }))
}

/// False if no value of the column could be read, so that every match would make its record bad.
pub fn is_readable(ty: &Type, db_type: DatabaseType) -> bool {
    match db_type {
        DatabaseType::Timestamp(_) => {
            !(ty.is_numeric() || matches!(ty, Type::Boolean | Type::TimestampLtz(_)))
        }
        DatabaseType::Date => !matches!(ty, Type::Boolean | Type::Time(_) | Type::TimestampLtz(_)),
        DatabaseType::Time(_) => ty.is_text() || ty.is_binary() || matches!(ty, Type::Time(_)),
        _ => !(db_type.is_numeric() && matches!(ty, Type::TimestampLtz(_))),
    }
}

#[inline]
pub fn as_text<'a>(value: Value<'a>, db_type: DatabaseType) -> Result<Cow<'a, str>, RecordError> {
    let mut written = Vec::new();
    match value {
        Value::Bytes(bits) if matches!(db_type, DatabaseType::Bits(_)) => {
            let number = bits
                .iter()
                .fold(0, |number, byte| number << 8 | u64::from(*byte));
            return Ok(number.to_string().into());
        }
        Value::Text(bytes) | Value::Bytes(bytes) => {
            let text = std::str::from_utf8(bytes)
                .map_err(|_| RecordError::new("it is not UTF-8; declare the column BYTES"))?;
            return Ok(match db_type {
                // IBM's driver writes a decimal comma in some territories.
                DatabaseType::Decimal { .. } | DatabaseType::Number if text.contains(',') => {
                    text.replace(',', ".").into()
                }
                // DECFLOAT's signalling NaN.
                DatabaseType::Number
                    if text
                        .trim_start_matches(['+', '-'])
                        .eq_ignore_ascii_case("sNaN") =>
                {
                    "NaN".into()
                }
                _ => text.into(),
            });
        }
        Value::TooLong(limit) => {
            return Err(RecordError::too_large(format!(
                "it is longer than lookup.max-value-size ({limit} bytes)"
            )));
        }
        Value::Null => {}
        Value::Int(value) => text::write_integer(value, &mut written),
        Value::Float(value) => text::write_float(value, &mut written),
        Value::Double(value) => text::write_float(value, &mut written),
    }
    Ok(String::from_utf8(written).unwrap_or_default().into())
}

#[cold]
fn shown(value: Value) -> String {
    match value {
        Value::Text(bytes) => format!(
            "{:?}",
            String::from_utf8_lossy(&bytes[..bytes.len().min(200)])
        ),
        Value::Bytes(bytes) => format!("x'{}'", hex::encode(&bytes[..bytes.len().min(100)])),

        number => as_text(number, DatabaseType::Other)
            .unwrap_or_default()
            .into_owned(),
    }
}

/// What happens to the values that the declared type cannot hold, if there may be any.
pub fn narrowing(ty: &Type, db_type: DatabaseType) -> Option<&'static str> {
    const ROUNDED: &str = "values are rounded";
    const TOO_LARGE: &str = "a value that does not fit makes its records bad";
    let fits = |digits: u8| match ty {
        Type::Decimal { precision, scale } => digits <= precision - scale,
        _ => ty
            .integer_range()
            .is_some_and(|range| u32::from(digits) <= range.end().ilog10()),
    };
    match (ty, db_type) {
        _ if ty.is_text() => None,
        (_, DatabaseType::Bits(_)) if ty.is_binary() => None,
        (_, DatabaseType::Bits(bits)) => narrowing(ty, DatabaseType::Integer { bits: bits + 1 }),
        (Type::Date | Type::Timestamp(_), DatabaseType::Year) | (_, DatabaseType::UnixTime) => None,
        (_, DatabaseType::Year) => narrowing(ty, DatabaseType::Integer { bits: 16 }),
        (_, DatabaseType::Text { .. } | DatabaseType::Bytes { .. } | DatabaseType::Other)
            if ty.is_binary() =>
        {
            None
        }
        (Type::Boolean, _) if db_type == DatabaseType::Boolean || db_type.is_numeric() => None,
        (
            Type::Double,
            DatabaseType::Real | DatabaseType::Double | DatabaseType::Integer { bits: ..=32 },
        )
        | (Type::Float, DatabaseType::Real) => None,
        (
            Type::Double,
            DatabaseType::Decimal {
                precision: ..=15, ..
            },
        ) => None,
        (Type::Float | Type::Double, _) if db_type.is_numeric() => Some(ROUNDED),
        (
            Type::Decimal {
                scale: declared, ..
            },
            DatabaseType::Decimal { scale, .. },
        ) if scale > *declared => Some(ROUNDED),
        (
            Type::Decimal { .. },
            DatabaseType::Number | DatabaseType::Real | DatabaseType::Double,
        ) => Some(ROUNDED),
        (Type::Decimal { .. }, DatabaseType::Decimal { precision, scale })
            if fits(precision.saturating_sub(scale)) =>
        {
            None
        }
        (
            _,
            DatabaseType::Decimal {
                precision,
                scale: 0,
            },
        ) if fits(precision) => None,
        (_, DatabaseType::Integer { bits })
            if ty
                .integer_range()
                .is_some_and(|range| range.end().count_ones() + 1 >= bits.into()) =>
        {
            None
        }
        (_, DatabaseType::Integer { bits }) if fits(bits / 3) => None,
        (_, DatabaseType::Boolean) if ty.is_numeric() => None,
        (Type::Date | Type::Timestamp(_), DatabaseType::Date)
        | (Type::Timestamp(_), DatabaseType::Timestamp(..=9)) => None,
        (Type::Time(declared), DatabaseType::Time(precision)) if precision <= *declared => None,
        (Type::Time(_), DatabaseType::Time(_))
        | (Type::Timestamp(_), DatabaseType::Timestamp(_)) => {
            Some("the last digits of a second are dropped")
        }
        _ => Some(TOO_LARGE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::json::Style;

    /// The cell as JSON, or the error.
    fn json(text: &str, db_type: DatabaseType, ty: Type) -> String {
        let mut arena = Arena::default();
        let mut out = Vec::new();
        let field = Field::new("C", ty);
        let cell = read_column(Value::Text(text.as_bytes()), db_type, &field, &mut arena);
        let written =
            cell.and_then(|cell| Style::default().write(cell, &field.ty, &arena, &mut out));
        written.map_or_else(
            |error| error.with_values(),
            |()| String::from_utf8(out).unwrap(),
        )
    }

    fn decimal(precision: u8, scale: u8) -> Type {
        Type::Decimal { precision, scale }
    }

    #[test]
    fn decfloat_keeps_all_of_its_34_digits() {
        let digits = "1234567890123456789012345678901234";
        assert_eq!(json(digits, DatabaseType::Number, decimal(38, 0)), digits);
        assert_eq!(
            json(
                "1.234567890123456789012345678901234E+33",
                DatabaseType::Number,
                decimal(38, 0)
            ),
            digits
        );
        assert_eq!(
            json("-1,5E-1", DatabaseType::Number, decimal(5, 2)),
            "-0.15"
        );
        assert_eq!(json("1E-6143", DatabaseType::Number, decimal(5, 0)), "0");
        assert!(json("9.9E+6144", DatabaseType::Number, decimal(38, 0)).contains("cannot hold"));
    }

    #[test]
    fn special_decfloats_are_doubles_and_never_decimals() {
        let double = |text: &str| match read(
            Value::Text(text.as_bytes()),
            DatabaseType::Number,
            &Type::Double,
            &mut Arena::default(),
        ) {
            Ok(Cell::Double(value)) => value,
            other => panic!("{text} gave {other:?}"),
        };
        assert_eq!(
            [double("INFINITY"), double("-Inf")],
            [f64::INFINITY, f64::NEG_INFINITY]
        );
        assert!(
            ["NAN", "-NaN", "SNAN", "-sNaN"]
                .into_iter()
                .all(|text| double(text).is_nan())
        );
        assert!(
            json("INFINITY", DatabaseType::Number, decimal(38, 0))
                .contains("cannot hold \"INFINITY\"")
        );
    }

    #[test]
    fn db2s_timestamps_are_read_to_the_nanosecond() {
        let timestamp = |text| json(text, DatabaseType::Timestamp(12), Type::Timestamp(9));
        assert_eq!(
            timestamp("2020-07-30 10:08:22.123456789012"),
            r#""2020-07-30 10:08:22.123456789""#
        );
        assert_eq!(
            timestamp("2020-07-30-10.08.22.123456789012"),
            r#""2020-07-30 10:08:22.123456789""#
        );
        assert_eq!(
            timestamp("2020-07-30 24:00:00.000000000000"),
            r#""2020-07-31 00:00:00""#
        );
    }

    #[test]
    fn only_a_padded_column_loses_its_trailing_blanks() {
        assert_eq!(
            json(
                " 图 ",
                DatabaseType::Text {
                    length: None,
                    padded: true
                },
                Type::Char(1)
            ),
            r#"" 图""#
        );
        assert_eq!(
            json(
                " 图 ",
                DatabaseType::Text {
                    length: None,
                    padded: false
                },
                Type::Char(1)
            ),
            r#"" 图 ""#
        );
    }

    #[test]
    fn a_narrower_declared_type_is_told_from_one_that_holds_every_value() {
        let int = DatabaseType::Integer { bits: 32 };
        let money = DatabaseType::Decimal {
            precision: 12,
            scale: 2,
        };
        for (ty, db_type) in [
            (Type::Int, int),
            (decimal(10, 0), int),
            (decimal(12, 2), money),
            (Type::STRING, money),
        ] {
            assert_eq!(narrowing(&ty, db_type), None, "{ty} over {db_type}");
        }
        for (ty, db_type) in [
            (Type::SmallInt, int),
            (decimal(9, 0), int),
            (decimal(10, 0), money),
            (Type::Date, int),
        ] {
            assert!(narrowing(&ty, db_type).is_some(), "{ty} over {db_type}");
        }
    }
}
