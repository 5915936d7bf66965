//! Keys on their way to the database and back. Neither way rounds: a value that the other side's type does not
//! hold exactly matches nothing, which is the answer that the database's own `=` gives.

use super::convert::{as_text, read};
use super::{Parameter, Stored, Value};
use crate::lookup::{Comparison, exact_number, unpadded};
use crate::value::decimal::MAX_PRECISION;
use crate::value::text::{self, Fraction};
use crate::value::time::fraction_unit;
use crate::value::{Arena, Cell, Decimal, Timestamp, Type};

/// What memory needs to know to compare a key as the database does.
pub enum Rule {
    Fixed(Comparison),
    /// It depends on the column's collation.
    AskDatabase,
    /// The database would have to convert the column, which neither an index nor a cache can follow.
    Unfit,
}

pub fn rule(ty: &Type, stored: Stored) -> Rule {
    let is_exact_number = ty.is_integer() || matches!(ty, Type::Decimal { .. });
    Rule::Fixed(match (ty, stored) {
        (_, Stored::Text { .. }) if ty.is_text() => return Rule::AskDatabase,
        (_, Stored::Bytes { .. }) if ty.is_binary() => return Rule::AskDatabase,
        (_, Stored::Integer { .. } | Stored::Decimal { .. } | Stored::Number) if ty.is_text() => {
            Comparison::Number
        }
        _ if is_exact_number && (stored.is_numeric() || stored == Stored::Boolean) => {
            Comparison::Exact
        }
        (Type::Double, Stored::Real | Stored::Double | Stored::Integer { bits: ..=32 })
        | (Type::Float, Stored::Real)
        | (Type::Boolean, Stored::Boolean | Stored::Integer { .. })
        | (Type::Date | Type::Timestamp(_), Stored::Date | Stored::Timestamp(_))
        | (Type::Time(_), Stored::Time(_)) => Comparison::Exact,
        (Type::Float | Type::Double, _) if stored.is_numeric() => Comparison::Opaque(format!(
            "{ty} cannot tell all values of a key that is {stored} apart"
        )),
        _ => return Rule::Unfit,
    })
}

/// The key of a fetched row, or NULL if no value of `ty` equals it.
#[inline]
pub fn read_key(value: Value, stored: Stored, ty: &Type, arena: &mut Arena) -> Cell {
    let cell = read(value, stored, ty, arena).unwrap_or_default();
    let text = || as_text(value, stored).unwrap_or_default();
    let is_exact = match (cell, ty) {
        (Cell::Decimal(_), Type::Decimal { scale, .. }) => {
            exact_number(&text()).is_some_and(|exact| exact.scale() <= *scale)
        }
        (Cell::Time(_), Type::Time(precision)) => {
            !has_digits_past(&text(), usize::from(*precision))
        }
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
pub fn parameter(cell: Cell, stored: Stored, arena: &Arena) -> Option<Parameter> {
    match (cell, stored) {
        (Cell::Text(span), Stored::Text { length, .. }) => {
            let fits = |text: &&str| length.is_none_or(|length| text.chars().count() <= length);
            let text = arena.text(span);
            [text, text.trim_end_matches(' ')]
                .into_iter()
                .find(fits)
                .map(|text| Parameter::Text(text.to_owned()))
        }
        (Cell::Bytes(span), Stored::Bytes { length }) => {
            let fits = |bytes: &&[u8]| length.is_none_or(|length| bytes.len() <= length);
            let bytes = arena.bytes(span);
            [bytes, unpadded(bytes)]
                .into_iter()
                .find(fits)
                .map(|bytes| Parameter::Bytes(bytes.to_owned()))
        }
        (Cell::Date(day), _) => moment(Timestamp::new(day, 0), stored),
        (Cell::Timestamp(time), _) => moment(time, stored),
        (Cell::Time(nanos), Stored::Time(precision)) => {
            (nanos % i64::from(fraction_unit(precision.min(9))) == 0)
                .then(|| written(|out| text::write_time(nanos, Fraction::AtLeast(0), out)))
        }
        (Cell::Float(value), _) => float(value.into(), stored),
        (Cell::Double(value), _) => float(value, stored),
        (Cell::Bool(value), _) => number(Decimal::new(value.into(), 0), stored),
        (Cell::Int(value), _) => number(Decimal::new(value.into(), 0), stored),
        (Cell::Decimal(value), _) => number(value.trimmed(), stored),
        (Cell::Text(span), _) => number(exact_number(arena.text(span))?, stored),
        _ => None,
    }
}

/// Some key that the column could hold.
pub fn any_parameter(stored: Stored) -> Parameter {
    match stored {
        Stored::Text { .. } | Stored::Other => Parameter::Text("?".into()),
        Stored::Bytes { .. } => Parameter::Bytes(vec![0]),
        Stored::Date => Parameter::Text("2000-01-01".into()),
        Stored::Time(_) => Parameter::Text("00:00:00".into()),
        Stored::Timestamp(_) => Parameter::Text("2000-01-01 00:00:00".into()),
        _ => Parameter::Int(0),
    }
}

fn moment(time: Timestamp, stored: Stored) -> Option<Parameter> {
    match stored {
        Stored::Date if time.nanos_of_day() == 0 => {
            Some(written(|out| text::write_date(time.day(), out)))
        }
        Stored::Timestamp(precision) if time.truncated(precision.min(9)) == time => {
            Some(written(|out| {
                text::write_timestamp(time, b' ', Fraction::AtLeast(0), out)
            }))
        }
        _ => None,
    }
    // Db2's calendar starts with the year 1.
    .filter(|parameter| !matches!(parameter, Parameter::Text(text) if text.starts_with("0000")))
}

fn float(value: f64, stored: Stored) -> Option<Parameter> {
    match stored {
        _ if !value.is_finite() => None,
        Stored::Double => Some(Parameter::Double(value)),
        Stored::Real => {
            (f64::from(value as f32) == value).then_some(Parameter::Float(value as f32))
        }
        _ => number(exact_number(&value.to_string())?, stored),
    }
}

/// `value` has no trailing zeros in its fraction.
fn number(value: Decimal, stored: Stored) -> Option<Parameter> {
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
    match stored {
        Stored::Boolean => whole()
            .filter(|value| matches!(value, 0 | 1))
            .map(Parameter::Int),
        Stored::Integer { bits } => whole()
            .filter(|value| matches!(value >> (bits - 1), 0 | -1))
            .map(Parameter::Int),
        Stored::Decimal { scale, .. } if value.scale() > scale => None,
        Stored::Decimal {
            precision: precision @ ..=MAX_PRECISION,
            scale,
        } if scale <= precision => value
            .rescale(precision, scale)
            .ok()
            .map(|_| Parameter::Text(digits())),
        Stored::Real => digits()
            .parse()
            .ok()
            .filter(|value: &f32| value.is_finite())
            .map(Parameter::Float),
        Stored::Double => digits().parse().ok().map(Parameter::Double),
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

    const MONEY: Stored = Stored::Decimal {
        precision: 5,
        scale: 2,
    };

    fn for_text(text: &str, stored: Stored) -> Option<Parameter> {
        let mut arena = Arena::default();
        parameter(arena.add_text(text), stored, &arena)
    }

    fn key(text: &str, stored: Stored, ty: Type) -> Cell {
        read_key(
            Value::Text(text.as_bytes()),
            stored,
            &ty,
            &mut Arena::default(),
        )
    }

    #[test]
    fn a_key_that_its_column_cannot_hold_is_not_sent() {
        let short = Stored::Text {
            length: Some(2),
            padded: true,
        };
        assert_eq!(for_text("ab   ", short), Some(Parameter::Text("ab".into())));
        assert_eq!(for_text("abc", short), None);
        assert_eq!(
            for_text("-32768", Stored::Integer { bits: 16 }),
            Some(Parameter::Int(-32768))
        );
        assert_eq!(for_text("32768", Stored::Integer { bits: 16 }), None);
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
        assert!(key("10:08:22.5", Stored::Time(1), Type::Time(0)).is_null());
        assert!(
            key(
                "2020-07-30 10:08:22.000000000001",
                Stored::Timestamp(12),
                Type::Timestamp(9)
            )
            .is_null()
        );
        assert!(
            !key(
                "2020-07-30 10:08:22.000000001000",
                Stored::Timestamp(12),
                Type::Timestamp(9)
            )
            .is_null()
        );
    }
}
