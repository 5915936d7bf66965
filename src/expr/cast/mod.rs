//! Conversions between types: which are allowed, and what they cost.

mod fit;
mod parse;
mod render;
mod value;

pub use parse::{float as parse_float, parse_date, parse_timestamp, timestamp_parts};
pub use render::{part, quoted, write_as_text, written};
use value::Caster;

use super::order::same;
use super::typing::{digits, is_interval, is_temporal, is_timestamp, widest_type};
use super::{Context, Expr, in_flink_order};
use crate::settings::ConfigError;
use crate::value::{Cell, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    Cast,
    /// NULL where CAST fails.
    TryCast,
    /// Into a sink's column, by Flink's rules for INSERT: an error where it needs a CAST. Text is neither cut nor padded.
    Assign,
    /// To a lookup key's type: the value that `=` finds equal, or NULL if the type has none.
    Key,
}

pub fn convert(
    value: Expr,
    to: &Type,
    conversion: Conversion,
    context: &Context,
) -> Result<Expr, ConfigError> {
    let from = value.ty.clone();
    let to = to.clone();
    let caster = Caster {
        zone: context.zone,
        fits_length: matches!(conversion, Conversion::Cast | Conversion::TryCast),
    };
    if keeps_cells(&from, &to, caster.fits_length) {
        return Ok(Expr { ty: to, ..value });
    }
    match conversion {
        Conversion::Key => return key(value, to, caster, context),
        Conversion::Assign if !assignable(&from, &to) => {
            let error = ConfigError::new(format!("a column of type {to} cannot take {from}"));
            return Err(if castable(&from, &to) {
                error.help(format!("write CAST(… AS {to})"))
            } else {
                error
            });
        }
        _ if !castable(&from, &to) => return Err(refusal(&from, &to)),
        _ => {}
    }
    let value = if to.is_text() {
        in_flink_order(value)
    } else {
        value
    };
    let name = if conversion == Conversion::TryCast {
        "TRY_CAST"
    } else {
        "CAST"
    };
    Ok(Expr::computed(
        name,
        to.clone(),
        vec![value],
        move |args, row, arena| {
            let cell = args[0].eval(row, arena)?;
            caster
                .cast(cell, &from, &to, arena)
                .or_else(|error| match conversion {
                    Conversion::TryCast => Ok(Cell::Null),
                    _ => Err(error.within(format_args!(
                        "cannot cast {} to {to}",
                        render::shown(cell, &from, caster.zone, arena)
                    ))),
                })
        },
    ))
}

fn key(value: Expr, to: Type, caster: Caster, context: &Context) -> Result<Expr, ConfigError> {
    if to.is_text() || to == Type::Null {
        return Err(ConfigError::new(format!(
            "a key of type {to} cannot be compared with {}",
            value.ty
        ))
        .help("CAST the value to STRING"));
    }
    let value = if value.ty.is_text() {
        // A CAST to an integer would drop a fraction, and 7.5 would find 7.
        let exact = digits(&to).map(|(precision, scale)| Type::Decimal {
            precision: 38,
            scale: 38 - precision + scale,
        });
        convert(
            value,
            exact.as_ref().unwrap_or(&to),
            Conversion::TryCast,
            context,
        )?
    } else {
        comparable(vec![value, Expr::literal(Cell::Null, to.clone())], context)?.swap_remove(0)
    };
    let from = value.ty.clone();
    Ok(Expr::computed(
        "CAST",
        to.clone(),
        vec![value],
        move |args, row, arena| {
            let cell = args[0].eval(row, arena)?;
            let key = caster.cast(cell, &from, &to, arena).unwrap_or_default();
            let unchanged = caster
                .cast(key, &to, &from, arena)
                .is_ok_and(|back| same(cell, back, &from, arena));
            Ok(if unchanged { key } else { Cell::Null })
        },
    ))
}

fn refusal(from: &Type, to: &Type) -> ConfigError {
    let error = ConfigError::new(format!("cannot cast {from} to {to}"));
    if from.is_numeric() && is_temporal(to) {
        error.help("for time since 1970, write TO_TIMESTAMP_LTZ(seconds, 0) or TO_TIMESTAMP_LTZ(milliseconds, 3)")
    } else if is_temporal(from) && to.is_numeric() {
        error.help("for seconds since 1970, write UNIX_TIMESTAMP(CAST(… AS STRING))")
    } else if from.is_numeric() && is_interval(to) {
        error.help("multiply instead, as in n * INTERVAL '1' DAY")
    } else {
        error
    }
}

/// For two nested types of one shape, whether `test` holds for each pair of their parts.
fn all_parts(from: &Type, to: &Type, test: impl Fn(&Type, &Type) -> bool) -> bool {
    match (from, to) {
        (Type::Array(a), Type::Array(b)) => test(a, b),
        (Type::Map(key_a, a), Type::Map(key_b, b)) => test(key_a, key_b) && test(a, b),
        (Type::Row(a), Type::Row(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| test(&a.ty, &b.ty))
        }
        _ => false,
    }
}

/// Whether every value of `from` is a value of `to` as it stands.
fn keeps_cells(from: &Type, to: &Type, fits_length: bool) -> bool {
    use Type::*;
    match (from, to) {
        (Null, _) => true,
        (Char(_) | Varchar(_), Char(_) | Varchar(_))
        | (Binary(_) | Varbinary(_), Binary(_) | Varbinary(_))
            if !fits_length =>
        {
            true
        }
        (Char(a) | Varchar(a), Varchar(b)) | (Binary(a) | Varbinary(a), Varbinary(b)) => a <= b,
        (Time(a), Time(b)) | (Timestamp(a), Timestamp(b)) | (TimestampLtz(a), TimestampLtz(b)) => {
            a <= b
        }
        (
            Decimal {
                precision: p1,
                scale: s1,
            },
            Decimal {
                precision: p2,
                scale: s2,
            },
        ) => s1 == s2 && p1 <= p2,
        _ if from.is_integer() && to.is_integer() => digits(from) <= digits(to),
        _ => from == to || all_parts(from, to, |from, to| keeps_cells(from, to, fits_length)),
    }
}

fn assignable(from: &Type, to: &Type) -> bool {
    match to {
        _ if keeps_cells(from, to, false) => true,
        Type::Decimal { .. } | Type::Double => from.is_numeric(),
        Type::Float => digits(from).is_some(),
        Type::Date => matches!(from, Type::Timestamp(_)),
        Type::Time(_) => matches!(from, Type::Time(_) | Type::Timestamp(_)),
        Type::Timestamp(_) | Type::TimestampLtz(_) => is_timestamp(from),
        _ => all_parts(from, to, assignable),
    }
}

fn castable(from: &Type, to: &Type) -> bool {
    let is_number = |ty: &Type| ty.is_numeric() || *ty == Type::Boolean;
    match (from, to) {
        _ if keeps_cells(from, to, false) || to.is_text() => true,
        (_, Type::Null) | (Type::Date, Type::Time(_)) | (Type::Time(_), Type::Date) => false,
        _ if from.is_text() => !to.is_nested() && !is_interval(to),

        _ => {
            (is_number(from) && is_number(to))
                || (is_temporal(from) && is_temporal(to))
                || all_parts(from, to, castable)
        }
    }
}

/// Converts `values` so that [`compare`](super::order::compare) can take any two. Text that meets another type is cast to it.
pub fn comparable(values: Vec<Expr>, context: &Context) -> Result<Vec<Expr>, ConfigError> {
    let types = || {
        values
            .iter()
            .map(|value| &value.ty)
            .filter(|ty| **ty != Type::Null)
    };
    if types().all(|ty| digits(ty).is_some()) {
        return Ok(values);
    }
    let without_text = || {
        let others =
            widest_type(types().filter(|ty| !ty.is_text())).filter(|ty| !ty.is_nested())?;
        widest_type([&others, &Type::BigInt]).or(Some(others))
    };
    let common = (widest_type(types()).or_else(without_text)).ok_or_else(|| {
        let mut names: Vec<_> = types().map(Type::to_string).collect();
        names.dedup();
        ConfigError::new(format!("cannot compare {}", names.join(" with ")))
            .help("CAST one side to the other's type")
    })?;
    values
        .into_iter()
        .map(|value| convert(value, &common, Conversion::Cast, context))
        .collect()
}
