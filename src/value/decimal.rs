//! Exact decimals of up to 38 digits.

use super::RecordError;

pub const MAX_PRECISION: u8 = 38;

/// `unscaled` × 10^-`scale`. Packed, to keep a cell at 24 bytes. `==` compares at one scale only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed(4))]
pub struct Decimal {
    scale: u8,
    unscaled: i128,
}

/// 10^0 to 10^38.
pub const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

impl Decimal {
    #[inline]
    pub fn new(unscaled: i128, scale: u8) -> Self {
        Self { unscaled, scale }
    }

    /// The decimal, unless it has more than `precision` digits.
    #[inline]
    pub fn within(unscaled: i128, precision: u8, scale: u8) -> Result<Self, RecordError> {
        if unscaled.unsigned_abs() >= POWERS[usize::from(precision)].unsigned_abs() {
            return Err(overflow(precision, scale));
        }
        Ok(Self { unscaled, scale })
    }

    #[inline]
    pub fn unscaled(self) -> i128 {
        self.unscaled
    }

    #[inline]
    pub fn scale(self) -> u8 {
        self.scale
    }

    /// Reads plain or E notation of any length, rounding half away from zero.
    #[inline]
    pub fn parse(text: &str, precision: u8, scale: u8) -> Result<Self, RecordError> {
        let (unscaled, _) = Numeral::parse(text)?
            .at_scale(scale)
            .ok_or_else(|| overflow(precision, scale))?;
        Self::within(unscaled, precision, scale)
    }

    /// Converts to another type, rounding half away from zero.
    pub fn rescale(self, precision: u8, scale: u8) -> Result<Self, RecordError> {
        let unscaled = self.unscaled;
        let factor = POWERS[usize::from(scale.abs_diff(self.scale))];
        let rescaled = if scale >= self.scale {
            unscaled
                .checked_mul(factor)
                .ok_or_else(|| overflow(precision, scale))?
        } else {
            unscaled / factor
                + unscaled.signum() * i128::from((unscaled % factor).abs() >= factor / 2)
        };
        Self::within(rescaled, precision, scale)
    }

    /// The same number without zeros at the end of its fraction.
    #[inline]
    pub fn trimmed(mut self) -> Self {
        while self.scale > 0 && self.unscaled % 10 == 0 {
            self = Self::new(self.unscaled / 10, self.scale - 1);
        }
        self
    }

    /// Plain notation, with every digit of the scale.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let magnitude = self.unscaled().unsigned_abs();
        let digits = match u64::try_from(magnitude) {
            Ok(small) => buffer.format(small),
            Err(_) => buffer.format(magnitude),
        };
        if self.unscaled() < 0 {
            out.push(b'-');
        }
        let scale = usize::from(self.scale);
        let (whole, fraction) = digits
            .as_bytes()
            .split_at(digits.len().saturating_sub(scale));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(b'.');
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    }
}

#[cold]
pub(super) fn overflow(precision: u8, scale: u8) -> RecordError {
    RecordError::new(format!(
        "it has more than {} digits before the point",
        precision.saturating_sub(scale)
    ))
}

/// A number as it is written.
pub struct Numeral<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Numeral<'a> {
    #[inline]
    pub fn parse(text: &'a str) -> Result<Self, RecordError> {
        let digits = |bytes: &'a [u8]| {
            bytes.split_at(
                bytes
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit())
                    .count(),
            )
        };
        let (negative, rest) = match text.as_bytes() {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] | rest => (false, rest),
        };
        let (whole, rest) = digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
        let exponent = match rest {
            [] => Some(0),
            [b'e' | b'E', exponent @ ..] => text[text.len() - exponent.len()..].parse::<i32>().ok(),
            _ => None,
        };
        match exponent {
            Some(exponent) if whole.len() + fraction.len() > 0 => Ok(Self {
                negative,
                whole,
                fraction,
                exponent: exponent.into(),
            }),
            _ => Err(RecordError::new("it is not a number")),
        }
    }

    /// The number × 10^`scale`, rounded half away from zero, and whether it is exact. `None` past 38 digits.
    #[inline]
    pub fn at_scale(&self, scale: u8) -> Option<(i128, bool)> {
        let kept = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let mut digits = self
            .whole
            .iter()
            .chain(self.fraction)
            .map(|digit| digit - b'0');
        let mut unscaled: i128 = 0;
        let mut missing = usize::try_from(kept).unwrap_or(0);
        for digit in digits.by_ref().take(missing) {
            if unscaled >= POWERS[37] {
                return None;
            }
            unscaled = unscaled * 10 + i128::from(digit);
            missing -= 1;
        }
        if missing > 0 && unscaled != 0 {
            unscaled = unscaled.checked_mul(*POWERS.get(missing)?)?;
        }
        let first_dropped = digits.next().unwrap_or(0);
        unscaled += i128::from(kept >= 0 && first_dropped >= 5);
        let exact = first_dropped == 0 && digits.all(|digit| digit == 0);
        Some((if self.negative { -unscaled } else { unscaled }, exact))
    }
}
