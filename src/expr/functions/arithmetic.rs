//! The arithmetic operators, with Flink's result types.

use super::operator::{Operator, fitting};
use super::{Definition, time_arithmetic};
use crate::expr::call::{Call, ExprResult};
use crate::expr::typing::{common_type, digits, is_interval};
use crate::value::decimal::MAX_PRECISION;
use crate::value::{Cell, Decimal, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("+", 1..=2, |call| {
        if call.args.len() == 1 {
            signed(call, |_| false)
        } else {
            binary(call, Operator::Add)
        }
    }),
    ("-", 1..=2, |call| {
        if call.args.len() == 1 {
            signed(call, |_| true)
        } else {
            binary(call, Operator::Subtract)
        }
    }),
    ("*", 2..=2, |call| binary(call, Operator::Multiply)),
    ("/", 2..=2, |call| binary(call, Operator::Divide)),
    ("%", 2..=2, |call| binary(call, Operator::Remainder)),
    ("MOD", 2..=2, |call| binary(call, Operator::Remainder)),
    ("ABS", 1..=1, |call| signed(call, |negative| negative)),
];

fn binary(call: Call, operator: Operator) -> ExprResult {
    let left = call.ty(0);
    let right = call.ty(1);
    let Some(common) = common_type([left, right]).filter(|ty| ty.is_numeric() || *ty == Type::Null)
    else {
        return time_arithmetic::operator(call, operator);
    };
    let whole = |ty| digits(ty).is_some_and(|(_, scale)| scale == 0);
    let ty = if operator == Operator::Remainder && whole(left) && whole(right) {
        right.clone()
    } else {
        common
    };
    match ty {
        Type::Double => call.returns(ty, move |_, (a, b): (f64, f64)| {
            Ok(Cell::Double(operator.on_doubles(a, b)))
        }),
        // A double has over twice a float's digits, so rounding twice gives the same as rounding once.
        Type::Float => (call.cast(0, &ty)?.cast(1, &ty)?)
            .returns(ty, move |_, (a, b): (f64, f64)| {
                Ok(Cell::Float(operator.on_doubles(a, b) as f32))
            }),
        Type::Decimal { precision, scale } => {
            let (precision, scale) = match (digits(left), digits(right)) {
                (Some((_, 0)), Some((_, 0))) if operator == Operator::Remainder => {
                    (precision, scale)
                }
                (Some(left), Some(right)) => operator.decimal_digits(left, right),
                _ => (precision, scale),
            };
            call.returns(
                Type::Decimal { precision, scale },
                move |_, (a, b): (Decimal, Decimal)| {
                    operator
                        .on_decimals(a, b, precision, scale)
                        .map(Cell::Decimal)
                },
            )
        }
        _ if matches!(left, Type::Decimal { .. }) => {
            call.returns(ty, |_, (a, b): (Decimal, Decimal)| {
                Ok(Cell::Int(
                    a.remainder(b, MAX_PRECISION, 0)?.unscaled() as i64
                ))
            })
        }
        _ => call.returns(ty.clone(), move |_, (a, b): (i64, i64)| {
            operator.on_integers(a, b, &ty)
        }),
    }
}

/// Changes the sign of a value if `flips` says so, given whether it is negative.
fn signed(call: Call, flips: fn(bool) -> bool) -> ExprResult {
    let ty = call.ty(0).clone();
    if !(ty.is_numeric() || is_interval(&ty) || ty == Type::Null) {
        return Err(call.mismatch());
    }
    call.returns(ty.clone(), move |_, value: Cell| match value {
        Cell::Int(value) if flips(value < 0) => fitting(value.checked_neg(), &ty),
        Cell::Decimal(value) if flips(value.unscaled() < 0) => Ok(Cell::Decimal(value.negated())),
        Cell::Float(value) if flips(value.is_sign_negative()) => Ok(Cell::Float(-value)),
        Cell::Double(value) if flips(value.is_sign_negative()) => Ok(Cell::Double(-value)),
        _ => Ok(value),
    })
}
