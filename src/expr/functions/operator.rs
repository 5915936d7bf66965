//! The five arithmetic operators on single values.

use crate::expr::call::CellResult;
use crate::telemetry::redact;
use crate::value::decimal::MAX_PRECISION;
use crate::value::{Cell, Decimal, RecordError, Type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    #[inline]
    pub fn on_integers(self, a: i64, b: i64, ty: &Type) -> CellResult {
        let result = match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide | Self::Remainder if b == 0 => {
                return Err(RecordError::new("division by zero"));
            }
            Self::Divide => a.checked_div(b),
            Self::Remainder => Some(a.wrapping_rem(b)),
        };
        fitting(result, ty).map_err(|error| with_operands(error, a, b))
    }

    #[inline]
    pub fn on_doubles(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
        }
    }

    #[inline]
    pub fn on_decimals(
        self,
        a: Decimal,
        b: Decimal,
        precision: u8,
        scale: u8,
    ) -> Result<Decimal, RecordError> {
        match self {
            Self::Add => a.plus(b, precision, scale),
            Self::Subtract => a.plus(b.negated(), precision, scale),
            Self::Multiply => a.times(b, precision, scale),
            Self::Divide => a.divided_by(b, precision, scale),
            Self::Remainder => a.remainder(b, precision, scale),
        }
    }

    /// Past 38 digits the fraction gives way, down to 6 digits.
    pub fn decimal_digits(self, (p1, s1): (u8, u8), (p2, s2): (u8, u8)) -> (u8, u8) {
        let (whole, scale) = match self {
            Self::Add | Self::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
            Self::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            Self::Divide => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
            Self::Remainder => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        };
        if whole + scale <= MAX_PRECISION {
            return (whole + scale, scale);
        }
        (
            MAX_PRECISION,
            MAX_PRECISION.saturating_sub(whole).max(scale.min(6)),
        )
    }
}

/// An integer result, unless Flink would wrap it.
#[inline]
pub fn fitting(result: Option<i64>, ty: &Type) -> CellResult {
    match result {
        Some(value)
            if ty
                .integer_range()
                .is_none_or(|range| range.contains(&value)) =>
        {
            Ok(Cell::Int(value))
        }
        _ => Err(RecordError::new(format!(
            "the result does not fit {ty}; CAST an operand to a wider type"
        ))),
    }
}

#[cold]
fn with_operands(error: RecordError, a: i64, b: i64) -> RecordError {
    error.within(format_args!(
        "with {} and {}",
        redact::value(a),
        redact::value(b)
    ))
}
