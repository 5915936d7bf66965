//! Writers of numbers, dates and times, shared by every output format.

use super::time::{NANOS_PER_SECOND, SECONDS_PER_DAY, calendar_parts};
use super::{Timestamp, irregular};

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
    let shortest = buffer.format(value);
    let wide = value.into();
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
        if size_of::<F>() == 4 {
            f32::MANTISSA_DIGITS
        } else {
            f64::MANTISSA_DIGITS
        },
    ) {
        Some(number) => whole.format(number),
        None => shortest.trim_start_matches('-'),
    };
    let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let significant = mantissa.trim_start_matches(['0', '.']);
    let point = mantissa.find('.').unwrap_or(mantissa.len()) as i64;
    let first = (mantissa.len() - significant.len()) as i64;
    let mut digits = significant
        .trim_end_matches(['0', '.'])
        .bytes()
        .filter(u8::is_ascii_digit);
    out.extend([
        digits.next().unwrap_or(b'0'),
        b'.',
        digits.next().unwrap_or(b'0'),
    ]);
    out.extend(digits);
    out.push(b'E');
    write_integer(
        exponent.parse().unwrap_or(0) + point - first - i64::from(first < point),
        out,
    );
}

/// Java 17 prints a large whole number from its exact digits, with more of them than it needs: 2.68999987E9 for 2.69E9.
fn long_spelling(size: f64, mantissa_bits: u32) -> Option<u64> {
    let whole = size as u64;
    let spare_bits = whole
        .checked_ilog2()
        .filter(|log| *log < 63)?
        .checked_sub(mantissa_bits)?
        .saturating_sub(1);
    let unit = 10_u64.pow((1_u64 << spare_bits).ilog10());
    Some((whole + unit / 2) / unit * unit)
}

/// Three numbers below 100 as in `10:08:22`, all computed at once.
#[inline(always)]
fn three_pairs(numbers: [u32; 3], separator: u8) -> [u8; 8] {
    let [first, second, third] = numbers.map(u64::from);
    let spread = first | second << 24 | third << 48;
    // Below 100, times 103 and shifted by 10 divides by ten.
    let tens = ((spread * 103) >> 10) & 0x000f_0000_0f00_000f;
    let zeros = u64::from_le_bytes([b'0', b'0', separator, b'0', b'0', separator, b'0', b'0']);
    (zeros | tens | (spread - tens * 10) << 8).to_le_bytes()
}

#[inline]
pub fn write_date(day: i32, out: &mut Vec<u8>) {
    let (year, month, day) = irregular::parts(day).unwrap_or_else(|| calendar_parts(day));
    out.extend_from_slice(&[
        b'0' + (year / 1000 % 10) as u8,
        b'0' + (year / 100 % 10) as u8,
    ]);
    out.extend_from_slice(&three_pairs([year % 100, month, day], b'-'));
}

#[inline]
pub fn write_time(nanos: i64, fraction: Fraction, out: &mut Vec<u8>) {
    let second = (nanos.abs() / NANOS_PER_SECOND) as u32;
    // MySQL's TIME has a sign, and up to 838 hours.
    if nanos < 0 {
        out.push(b'-');
    }
    if second >= 360_000 {
        write_integer((second / 360_000).into(), out);
    }
    write_clock(
        second,
        (nanos.abs() % NANOS_PER_SECOND) as u32,
        fraction,
        out,
    );
}

#[inline(always)]
fn write_clock(second: u32, nanos: u32, fraction: Fraction, out: &mut Vec<u8>) {
    out.extend_from_slice(&three_pairs(
        [second / 3600 % 100, second / 60 % 60, second % 60],
        b':',
    ));
    if nanos == 0 && matches!(fraction, Fraction::Exactly(0) | Fraction::AtLeast(0)) {
        return;
    }
    // The last eight digits, one to a byte: halved into fours, then twos, then ones.
    let fours = u64::from(nanos / 10_000 % 10_000) | u64::from(nanos % 10_000) << 32;
    let hundreds = ((fours * 5243) >> 19) & 0x7f_0000_007f;
    let twos = hundreds | (fours - hundreds * 100) << 16;
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    let ones = tens | (twos - tens * 10) << 8;
    let digits = match fraction {
        Fraction::Exactly(digits) => usize::from(digits),
        Fraction::AtLeast(digits) => (9 - ones.leading_zeros() as usize / 8).max(digits.into()),
    };
    // A copy of fixed size is quicker than one of the right size.
    let end = out.len() + if digits == 0 { 0 } else { 1 + digits.min(9) };
    out.extend_from_slice(&[b'.', b'0' + (nanos / 100_000_000) as u8]);
    out.extend_from_slice(&(ones | u64::from_le_bytes([b'0'; 8])).to_le_bytes());
    out.truncate(end);
}

#[inline]
pub fn write_timestamp(time: Timestamp, separator: u8, fraction: Fraction, out: &mut Vec<u8>) {
    write_date(time.day(), out);
    out.push(separator);
    write_clock(
        time.seconds.rem_euclid(SECONDS_PER_DAY) as u32,
        time.nanos,
        fraction,
        out,
    );
}
