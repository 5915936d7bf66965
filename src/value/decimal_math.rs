//! Decimal arithmetic. Each result is exact, then rounded half away from zero to the type that the caller names.

use std::cmp::Ordering;

use ethnum::I256;

use super::decimal::{MAX_PRECISION, POWERS, overflow};
use super::{Decimal, RecordError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    HalfAwayFromZero,
    TowardZero,
    Floor,
    Ceiling,
}

/// 10^`exponent`, up to 10^76.
fn power(exponent: u8) -> I256 {
    let low = exponent.min(MAX_PRECISION);
    I256::new(POWERS[usize::from(low)]) * I256::new(POWERS[usize::from(exponent - low)])
}

fn divide(dividend: I256, divisor: I256, rounding: Rounding) -> I256 {
    let (quotient, rest) = dividend.div_rem(divisor);
    let away = match rounding {
        Rounding::HalfAwayFromZero => rest.abs() * 2 >= divisor,
        Rounding::TowardZero => false,
        Rounding::Floor => rest < 0,
        Rounding::Ceiling => rest > 0,
    };
    if away {
        quotient + rest.signum()
    } else {
        quotient
    }
}

fn narrow(exact: I256, exact_scale: u8, precision: u8, scale: u8) -> Result<Decimal, RecordError> {
    let rounded = match exact_scale.cmp(&scale) {
        Ordering::Equal => Some(exact),
        Ordering::Greater => Some(divide(
            exact,
            power(exact_scale - scale),
            Rounding::HalfAwayFromZero,
        )),
        Ordering::Less => exact.checked_mul(power(scale - exact_scale)),
    };
    let unscaled = rounded
        .and_then(|wide| wide.try_into().ok())
        .ok_or_else(|| overflow(precision, scale))?;
    Decimal::within(unscaled, precision, scale)
}

impl Decimal {
    /// Both numbers at the larger of their scales, and that scale.
    #[inline]
    fn aligned(self, other: Self) -> (I256, I256, u8) {
        let scale = self.scale().max(other.scale());
        let widen = |value: Self| match scale - value.scale() {
            0 => I256::new(value.unscaled()),
            digits => I256::new(value.unscaled()) * I256::new(POWERS[usize::from(digits)]),
        };
        (widen(self), widen(other), scale)
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        let (left, right, _) = self.aligned(other);
        left.cmp(&right)
    }

    #[inline]
    pub fn negated(self) -> Self {
        Self::new(-self.unscaled(), self.scale())
    }

    #[inline]
    pub fn plus(self, other: Self, precision: u8, scale: u8) -> Result<Self, RecordError> {
        let (left, right, exact_scale) = self.aligned(other);
        narrow(left + right, exact_scale, precision, scale)
    }

    #[inline]
    pub fn times(self, other: Self, precision: u8, scale: u8) -> Result<Self, RecordError> {
        narrow(
            I256::new(self.unscaled()) * I256::new(other.unscaled()),
            self.scale() + other.scale(),
            precision,
            scale,
        )
    }

    /// As in Flink, the quotient is rounded twice: to 38 significant digits, and then to `scale`.
    pub fn divided_by(self, other: Self, precision: u8, scale: u8) -> Result<Self, RecordError> {
        if other.unscaled() == 0 {
            return Err(RecordError::new("division by zero"));
        }
        let shift = scale + other.scale();
        let divisor = I256::new(other.unscaled().abs()) * power(self.scale().saturating_sub(shift));
        let dividend =
            I256::new(self.unscaled().abs()).checked_mul(power(shift.saturating_sub(self.scale())));
        let (quotient, rest) = dividend
            .ok_or_else(|| overflow(precision, scale))?
            .div_rem(divisor);
        let digits = u128::try_from(quotient).map_or(u32::MAX, |value| {
            value.checked_ilog10().map_or(0, |log| log + 1)
        });
        let short_of_half = divisor - rest * 2;
        let up = match u32::from(MAX_PRECISION).saturating_sub(digits) {
            spare @ 1.. if short_of_half > 0 => {
                short_of_half.saturating_mul(power(spare as u8)) <= divisor
            }
            _ => short_of_half <= 0,
        };
        let sign = self.unscaled().signum() * other.unscaled().signum();
        narrow((quotient + i128::from(up)) * sign, scale, precision, scale)
    }

    /// Has the sign of `self`.
    pub fn remainder(self, other: Self, precision: u8, scale: u8) -> Result<Self, RecordError> {
        let (left, right, exact_scale) = self.aligned(other);
        narrow(
            left.checked_rem(right)
                .ok_or_else(|| RecordError::new("division by zero"))?,
            exact_scale,
            precision,
            scale,
        )
    }

    /// Rounds to `digits` after the point, or before it if they are negative.
    pub fn round(
        self,
        digits: i64,
        rounding: Rounding,
        precision: u8,
        scale: u8,
    ) -> Result<Self, RecordError> {
        let unit = power(i64::from(self.scale()).saturating_sub(digits).clamp(0, 76) as u8);
        narrow(
            divide(I256::new(self.unscaled()), unit, rounding) * unit,
            self.scale(),
            precision,
            scale,
        )
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        // Both operands are exact, so the division rounds once.
        if self.unscaled().unsigned_abs() < 1 << 53 && self.scale() <= 22 {
            return self.unscaled() as i64 as f64 / POWERS[usize::from(self.scale())] as f64;
        }
        format!("{}e-{}", self.unscaled(), self.scale())
            .parse()
            .unwrap_or(f64::NAN)
    }

    /// Starts from the double's shortest spelling, so that 2.675 rounds to 2.68.
    pub fn from_f64(value: f64, precision: u8, scale: u8) -> Result<Self, RecordError> {
        Self::parse(ryu::Buffer::new().format(value), precision, scale)
    }
}
