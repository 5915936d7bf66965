//! Writers of numbers, dates and times, shared by every output format.

use chrono::Datelike;

use super::Timestamp;
use super::time::{NANOS_PER_SECOND, date_of};

/// How many digits of a second's fraction to write.
#[derive(Clone, Copy, Debug)]
pub enum Fraction {
    /// This many, cut and not rounded.
    Exactly(u8),
    /// All but the trailing zeros, and no fewer than this.
    AtLeast(u8),
}

#[inline]
pub fn write_integer(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// As Java 17 prints a float or double: `1.0`, `0.001`, `1.0E7`, `NaN`, `Infinity`.
pub fn write_float<F: ryu::Float + Into<f64>>(value: F, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let (shortest, wide) = (buffer.format(value), value.into());
    if wide == 0.0 || wide.is_nan() || (1e-3..1e7).contains(&wide.abs()) {
        return out.extend_from_slice(shortest.as_bytes());
    }
    if wide < 0.0 {
        out.push(b'-');
    }
    if wide.is_infinite() {
        return out.extend_from_slice(b"Infinity");
    }
    let mut whole = itoa::Buffer::new();
    let unsigned = match long_spelling(
        wide.abs(),
        if size_of::<F>() == 4 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS },
    ) {
        Some(number) => whole.format(number),
        None => shortest.trim_start_matches('-'),
    };
    let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let significant = mantissa.trim_start_matches(['0', '.']);
    let (point, first) =
        (mantissa.find('.').unwrap_or(mantissa.len()) as i64, (mantissa.len() - significant.len()) as i64);
    let mut digits = significant.trim_end_matches(['0', '.']).bytes().filter(u8::is_ascii_digit);
    out.extend([digits.next().unwrap_or(b'0'), b'.', digits.next().unwrap_or(b'0')]);
    out.extend(digits);
    out.push(b'E');
    write_integer(exponent.parse().unwrap_or(0) + point - first - i64::from(first < point), out);
}

/// Java 17 prints a large whole number from its exact digits, with more of them than it needs: 2.68999987E9 for 2.69E9.
fn long_spelling(size: f64, mantissa_bits: u32) -> Option<u64> {
    let whole = size as u64;
    let spare_bits = whole.checked_ilog2().filter(|log| *log < 63)?.checked_sub(mantissa_bits)?.saturating_sub(1);
    let unit = 10_u64.pow((1_u64 << spare_bits).ilog10());
    Some((whole + unit / 2) / unit * unit)
}

/// The two digits of each number below 100.
const PAIRS: [[u8; 2]; 100] = {
    let mut pairs = [[0; 2]; 100];
    let mut value = 0;
    while value < 100 {
        pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
        value += 1;
    }
    pairs
};

#[inline(always)]
fn pair(value: u32) -> [u8; 2] {
    PAIRS[(value % 100) as usize]
}

#[inline]
pub fn write_date(day: i32, out: &mut Vec<u8>) {
    let date = date_of(day);
    let year = date.year().unsigned_abs();
    let ([c0, c1], [y0, y1], [m0, m1], [d0, d1]) = (pair(year / 100), pair(year), pair(date.month()), pair(date.day()));
    out.extend_from_slice(&[c0, c1, y0, y1, b'-', m0, m1, b'-', d0, d1]);
}

#[inline]
pub fn write_time(nanos_of_day: i64, fraction: Fraction, out: &mut Vec<u8>) {
    let (seconds, nanos) = ((nanos_of_day / NANOS_PER_SECOND) as u32, (nanos_of_day % NANOS_PER_SECOND) as u32);
    let ([h0, h1], [m0, m1], [s0, s1]) = (pair(seconds / 3600), pair(seconds / 60 % 60), pair(seconds % 60));
    out.extend_from_slice(&[h0, h1, b':', m0, m1, b':', s0, s1]);
    if nanos == 0 && matches!(fraction, Fraction::Exactly(0) | Fraction::AtLeast(0)) {
        return;
    }
    let ([a, b], [c, d], [e, f], [g, h]) =
        (pair(nanos / 10_000_000), pair(nanos / 100_000), pair(nanos / 1000), pair(nanos / 10));
    let text = [b'.', a, b, c, d, e, f, g, h, b'0' + (nanos % 10) as u8];
    let digits = match fraction {
        Fraction::Exactly(digits) => usize::from(digits),
        Fraction::AtLeast(digits) => text.iter().rposition(|byte| *byte != b'0').unwrap_or(0).max(digits.into()),
    };
    // A copy of fixed size is quicker than one of the right size.
    let end = out.len() + if digits == 0 { 0 } else { 1 + digits.min(9) };
    out.extend_from_slice(&text);
    out.truncate(end);
}

#[inline]
pub fn write_timestamp(time: Timestamp, separator: u8, fraction: Fraction, out: &mut Vec<u8>) {
    write_date(time.day(), out);
    out.push(separator);
    write_time(time.nanos_of_day(), fraction, out);
}
