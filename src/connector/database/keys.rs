//! Keys on their way to the database and back. Neither way rounds: a value that the other side's type does not
//! hold exactly matches nothing, which is the answer that the database's own `=` gives.

use chrono::Datelike;

use super::convert::{as_text, read};
use super::{DatabaseType, Parameter, Value};
use crate::lookup::{Comparison, exact_number, unpadded};
use crate::value::decimal::MAX_PRECISION;
use crate::value::text::{self, Fraction};
use crate::value::time::fraction_unit;
use crate::value::{Arena, Cell, Decimal, Timestamp, Type};

/// What memory needs to know to compare a key as the database does.
pub enum KeyRule {
    Fixed(Comparison),
    /// It depends on the column's collation.
    AskDatabase,
    /// The database would have to convert the column, which neither an index nor a cache can follow.
    Unfit,
}

pub fn rule(ty: &Type, db_type: DatabaseType) -> KeyRule {
    let is_exact_number = ty.is_integer() || matches!(ty, Type::Decimal { .. });
    KeyRule::Fixed(match (ty, db_type) {
        (Type::Date | Type::Timestamp(_), DatabaseType::Year) => Comparison::Exact,
        (_, DatabaseType::Year) => return rule(ty, DatabaseType::Integer { bits: 16 }),
        (_, DatabaseType::Bits(bits)) => return rule(ty, DatabaseType::Integer { bits: bits + 1 }),
        (_, DatabaseType::Text { .. }) if ty.is_text() => return KeyRule::AskDatabase,
        (_, DatabaseType::Bytes { .. }) if ty.is_binary() => return KeyRule::AskDatabase,
        (_, DatabaseType::Integer { .. } | DatabaseType::Decimal { .. } | DatabaseType::Number)
            if ty.is_text() =>
        {
            Comparison::Number
        }
        _ if is_exact_number && (db_type.is_numeric() || db_type == DatabaseType::Boolean) => {
            Comparison::Exact
        }
        (
            Type::Double,
            DatabaseType::Real | DatabaseType::Double | DatabaseType::Integer { bits: ..=32 },
        )
        | (Type::Float, DatabaseType::Real)
        | (Type::Boolean, DatabaseType::Boolean | DatabaseType::Integer { .. })
        | (Type::Date | Type::Timestamp(_), DatabaseType::Date | DatabaseType::Timestamp(_))
        | (Type::Time(_), DatabaseType::Time(_)) => Comparison::Exact,
        (Type::Float | Type::Double, _) if db_type.is_numeric() => Comparison::Opaque(format!(
            "{ty} cannot tell all values of a key that is {db_type} apart"
        )),
        _ => return KeyRule::Unfit,
    })
}

/// The key of a fetched row, or NULL if no value of `ty` equals it.
#[inline]
pub fn read_key(value: Value, db_type: DatabaseType, ty: &Type, arena: &mut Arena) -> Cell {
    let cell = read(value, db_type, ty, arena).unwrap_or_default();
    let text = || as_text(value, db_type).unwrap_or_default();
    let is_exact = match (cell, ty) {
        (Cell::Decimal(_), Type::Decimal { scale, .. }) => {
            exact_number(&text()).is_some_and(|exact| exact.scale() <= *scale)
        }
        (Cell::Time(_), Type::Time(precision)) => {
            !has_digits_past(&text(), usize::from(*precision))
        }
        // A stored 21 reads as TRUE, and yet does not equal it.
        (Cell::Bool(true), _) => {
            exact_number(&text()).is_none_or(|number| number == Decimal::new(1, 0))
        }
        (Cell::Text(_), _) if db_type.is_numeric() => exact_number(&text()).is_some(),
        (Cell::Date(_) | Cell::Timestamp(_), _) => !has_digits_past(&text(), 9),
        _ => true,
    };
    if is_exact { cell } else { Cell::Null }
}

fn has_digits_past(time: &str, precision: usize) -> bool {
    let fraction = time
        .rsplit_once(':')
        .and_then(|(_, seconds)| seconds.split_once('.'))
        .unwrap_or_default()
        .1;
    fraction
        .bytes()
        .skip(precision)
        .any(|digit| matches!(digit, b'1'..=b'9'))
}

/// The parameter for a key, or `None` if the column cannot hold it. Db2 would fail the whole query for such a key.
pub fn parameter(cell: Cell, db_type: DatabaseType, arena: &Arena) -> Option<Parameter> {
    match (cell, db_type) {
        (Cell::Text(span), DatabaseType::Text { length, .. }) => {
            let fits = |text: &&str| length.is_none_or(|length| text.chars().count() <= length);
            let text = arena.text(span);
            [text, text.trim_end_matches(' ')]
                .into_iter()
                .find(fits)
                .map(|text| Parameter::Text(text.to_owned()))
        }
        (Cell::Bytes(span), DatabaseType::Bytes { length }) => {
            let fits = |bytes: &&[u8]| length.is_none_or(|length| bytes.len() <= length);
            let bytes = arena.bytes(span);
            [bytes, unpadded(bytes)]
                .into_iter()
                .find(fits)
                .map(|bytes| Parameter::Bytes(bytes.to_owned()))
        }
        (Cell::Date(day), _) => moment(Timestamp::new(day, 0), db_type),
        (Cell::Timestamp(time), _) => moment(time, db_type),
        (Cell::Time(nanos), DatabaseType::Time(precision)) => {
            (nanos % i64::from(fraction_unit(precision.min(9))) == 0)
                .then(|| written(|out| text::write_time(nanos, Fraction::AtLeast(0), out)))
        }
        (Cell::Float(value), _) => float(value.into(), db_type),
        (Cell::Double(value), _) => float(value, db_type),
        (Cell::Bool(value), _) => number(Decimal::new(value.into(), 0), db_type),
        (Cell::Int(value), _) => number(Decimal::new(value.into(), 0), db_type),
        (Cell::Decimal(value), _) => number(value.trimmed(), db_type),
        (Cell::Text(span), _) => number(exact_number(arena.text(span))?, db_type),
        _ => None,
    }
}

/// Some key that the column could hold.
pub fn any_parameter(db_type: DatabaseType) -> Parameter {
    match db_type {
        DatabaseType::Text { .. } | DatabaseType::Other => Parameter::Text("?".into()),
        DatabaseType::Bytes { .. } => Parameter::Bytes(vec![0]),
        DatabaseType::Date => Parameter::Text("2000-01-01".into()),
        DatabaseType::Time(_) => Parameter::Text("00:00:00".into()),
        DatabaseType::Timestamp(_) => Parameter::Text("2000-01-01 00:00:00".into()),
        _ => Parameter::Int(0),
    }
}

fn moment(time: Timestamp, db_type: DatabaseType) -> Option<Parameter> {
    match db_type {
        DatabaseType::Year if time.nanos_of_day() == 0 && time.naive().ordinal() == 1 => {
            Some(Parameter::Int(time.naive().year().into()))
        }
        DatabaseType::Date if time.nanos_of_day() == 0 => {
            Some(written(|out| text::write_date(time.day(), out)))
        }
        DatabaseType::Timestamp(precision) if time.truncated(precision.min(9)) == time => {
            Some(written(|out| {
                text::write_timestamp(time, b' ', Fraction::AtLeast(0), out)
            }))
        }
        _ => None,
    }
    // Db2's calendar starts with the year 1.
    .filter(|parameter| !matches!(parameter, Parameter::Text(text) if text.starts_with("0000")))
}

fn float(value: f64, db_type: DatabaseType) -> Option<Parameter> {
    match db_type {
        _ if !value.is_finite() => None,
        DatabaseType::Double => Some(Parameter::Double(value)),
        DatabaseType::Real => {
            (f64::from(value as f32) == value).then_some(Parameter::Float(value as f32))
        }
        _ => number(exact_number(&value.to_string())?, db_type),
    }
}

/// `value` has no trailing zeros in its fraction.
fn number(value: Decimal, db_type: DatabaseType) -> Option<Parameter> {
    let whole = || {
        i64::try_from(value.unscaled())
            .ok()
            .filter(|_| value.scale() == 0)
    };
    let digits = || {
        let mut digits = Vec::new();
        value.write(&mut digits);
        String::from_utf8(digits).unwrap_or_default()
    };
    match db_type {
        DatabaseType::Boolean => whole()
            .filter(|value| matches!(value, 0 | 1))
            .map(Parameter::Int),
        DatabaseType::Integer { bits } => whole()
            .filter(|value| matches!(value >> (bits - 1), 0 | -1))
            .map(Parameter::Int),
        DatabaseType::Year => number(value, DatabaseType::Integer { bits: 16 }),
        DatabaseType::Bits(bits @ ..=63) => number(value, DatabaseType::Integer { bits: bits + 1 }),
        DatabaseType::Bits(_) if whole().is_some() => whole().map(Parameter::Int),
        DatabaseType::Decimal { scale, .. } if value.scale() > scale => None,
        DatabaseType::Decimal {
            precision: precision @ ..=MAX_PRECISION,
            scale,
        } if scale <= precision => value
            .rescale(precision, scale)
            .ok()
            .map(|_| Parameter::Text(digits())),
        DatabaseType::Real => digits()
            .parse()
            .ok()
            .filter(|value: &f32| value.is_finite())
            .map(Parameter::Float),
        DatabaseType::Double => digits().parse().ok().map(Parameter::Double),
        _ => Some(Parameter::Text(digits())),
    }
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Parameter {
    let mut text = Vec::new();
    write(&mut text);
    Parameter::Text(String::from_utf8(text).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MONEY: DatabaseType = DatabaseType::Decimal {
        precision: 5,
        scale: 2,
    };

    fn for_text(text: &str, db_type: DatabaseType) -> Option<Parameter> {
        let mut arena = Arena::default();
        parameter(arena.add_text(text), db_type, &arena)
    }

    fn key(text: &str, db_type: DatabaseType, ty: Type) -> Cell {
        read_key(
            Value::Text(text.as_bytes()),
            db_type,
            &ty,
            &mut Arena::default(),
        )
    }

    #[test]
    fn a_key_that_its_column_cannot_hold_is_not_sent() {
        let short = DatabaseType::Text {
            length: Some(2),
            padded: true,
        };
        assert_eq!(for_text("ab   ", short), Some(Parameter::Text("ab".into())));
        assert_eq!(for_text("abc", short), None);
        assert_eq!(
            for_text("-32768", DatabaseType::Integer { bits: 16 }),
            Some(Parameter::Int(-32768))
        );
        assert_eq!(for_text("32768", DatabaseType::Integer { bits: 16 }), None);
        assert_eq!(
            for_text("999.990", MONEY),
            Some(Parameter::Text("999.99".into()))
        );
        assert_eq!(
            [
                for_text("1000", MONEY),
                for_text("0.001", MONEY),
                for_text("one", MONEY)
            ],
            [None, None, None]
        );
    }

    #[test]
    fn a_stored_key_that_reading_would_round_matches_nothing() {
        let whole = || Type::Decimal {
            precision: 10,
            scale: 0,
        };
        assert!(
            matches!(key("2.00", MONEY, whole()), Cell::Decimal(two) if two == Decimal::new(2, 0))
        );
        assert!(key("1.50", MONEY, whole()).is_null());
        assert!(key("10:08:22.5", DatabaseType::Time(1), Type::Time(0)).is_null());
        assert!(
            key(
                "2020-07-30 10:08:22.000000000001",
                DatabaseType::Timestamp(12),
                Type::Timestamp(9)
            )
            .is_null()
        );
        assert!(
            !key(
                "2020-07-30 10:08:22.000000001000",
                DatabaseType::Timestamp(12),
                Type::Timestamp(9)
            )
            .is_null()
        );
    }
}
