//! Rounding numbers.

use super::operator::fitting;
use super::{Definition, calendar};
use crate::expr::call::{Call, ExprResult, integer_literal};
use crate::value::decimal::MAX_PRECISION;
use crate::value::{Cell, Decimal, RecordError, Rounding, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("ROUND", 1..=2, |call| {
        to_digits(call, Rounding::HalfAwayFromZero)
    }),
    ("TRUNCATE", 1..=2, |call| {
        to_digits(call, Rounding::TowardZero)
    }),
    ("FLOOR", 1..=2, |call| {
        to_whole(call, Rounding::Floor, f64::floor)
    }),
    ("CEIL", 1..=2, |call| {
        to_whole(call, Rounding::Ceiling, f64::ceil)
    }),
    ("CEILING", 1..=2, |call| {
        to_whole(call, Rounding::Ceiling, f64::ceil)
    }),
    ("SIGN", 1..=1, sign),
];

fn to_digits(call: Call, rounding: Rounding) -> ExprResult {
    let call = call.or_default(1, integer_literal(0));
    let ty = match (call.number_type(0)?, call.args[1].constant_integer()) {
        (Type::Decimal { precision, scale }, Some(digits)) if digits < scale.into() => {
            let kept = digits.max(0) as u8;
            Type::Decimal {
                precision: (1 + precision - scale + kept).min(MAX_PRECISION),
                scale: kept,
            }
        }
        (ty, _) => ty,
    };
    call.returns(ty.clone(), move |_, (value, digits): (Cell, i64)| {
        match (value, &ty) {
            (Cell::Decimal(value), &Type::Decimal { precision, scale }) => value
                .round(digits, rounding, precision, scale)
                .map(Cell::Decimal),
            (Cell::Int(value), _) => fitting(
                Decimal::new(value.into(), 0)
                    .round(digits, rounding, MAX_PRECISION, 0)?
                    .unscaled()
                    .try_into()
                    .ok(),
                &ty,
            ),
            (Cell::Float(value), _) => Ok(Cell::Float(
                round_double(value.into(), digits, rounding)? as f32,
            )),
            (Cell::Double(value), _) => round_double(value, digits, rounding).map(Cell::Double),
            _ => Ok(value),
        }
    })
}

/// Rounds the double's shortest spelling, so that 2.675 gives 2.68.
fn round_double(value: f64, digits: i64, rounding: Rounding) -> Result<f64, RecordError> {
    if !value.is_finite() {
        return Err(RecordError::new("NaN and infinity cannot be rounded"));
    }
    // A double has at most 17 significant digits, so this scale holds them all.
    let scale = (18.0 - value.abs().log10()).clamp(0.0, MAX_PRECISION.into()) as u8;
    if digits >= scale.into() || value.abs() >= 1e37 {
        return Ok(value + 0.0);
    }
    let exact = Decimal::from_f64(value, MAX_PRECISION, scale)?;
    Ok(exact
        .round(digits, rounding, MAX_PRECISION, digits.max(0) as u8)?
        .to_f64())
}

fn to_whole(call: Call, rounding: Rounding, on_double: fn(f64) -> f64) -> ExprResult {
    if call.args.len() == 2 {
        return calendar::round(call, rounding == Rounding::Ceiling);
    }
    let ty = match call.number_type(0)? {
        Type::Decimal { precision, .. } => Type::Decimal {
            precision,
            scale: 0,
        },
        ty => ty,
    };
    call.returns(ty, move |_, value: Cell| match value {
        Cell::Decimal(value) => value
            .round(0, rounding, MAX_PRECISION, 0)
            .map(Cell::Decimal),
        Cell::Float(value) => Ok(Cell::Float(on_double(value.into()) as f32)),
        Cell::Double(value) => Ok(Cell::Double(on_double(value))),
        _ => Ok(value),
    })
}

fn sign(call: Call) -> ExprResult {
    let ty = call.number_type(0)?;
    call.returns(ty.clone(), move |_, value: Cell| match (value, &ty) {
        (Cell::Int(value), _) => Ok(Cell::Int(value.signum())),
        (Cell::Decimal(value), &Type::Decimal { precision, scale }) => {
            Decimal::new(value.unscaled().signum(), 0)
                .rescale(precision, scale)
                .map(Cell::Decimal)
        }
        (Cell::Float(value), _) if value != 0.0 => Ok(Cell::Float(value.signum())),
        (Cell::Double(value), _) if value != 0.0 => Ok(Cell::Double(value.signum())),
        _ => Ok(value),
    })
}
