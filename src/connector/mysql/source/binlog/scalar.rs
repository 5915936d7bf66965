//! Decimals and times in the server's binary forms, which rows and JSON documents share.

use super::bytes::Bytes;
use crate::connector::mysql::source::temporal::{Clock, DateTime};

/// The bytes that so many decimal digits take, up to a group of nine.
const DIGIT_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

/// Appends the digits of a DECIMAL.
pub fn decimal(bytes: &mut Bytes<'_>, precision: u8, scale: u8, out: &mut Vec<u8>) -> Option<()> {
    let whole = usize::from(precision.checked_sub(scale)?);
    let scale = usize::from(scale);
    // The first bit is set for a positive number, and a negative one has all its bits inverted.
    let is_negative = bytes.0.first()? & 0x80 == 0;
    let mut sign_bit = 0x80;
    let mut group = |digits: usize, out: &mut Vec<u8>| {
        let mut number = 0;
        for byte in bytes.take(DIGIT_BYTES[digits])? {
            let byte = byte ^ std::mem::take(&mut sign_bit);
            number = number << 8 | u32::from(if is_negative { !byte } else { byte });
        }
        let start = out.len();
        out.resize(start + digits, 0);
        for digit in out[start..].iter_mut().rev() {
            *digit = b'0' + (number % 10) as u8;
            number /= 10;
        }
        Some(())
    };
    out.extend(is_negative.then_some(b'-'));
    let start = out.len();
    out.push(b'0');
    group(whole % 9, out)?;
    (0..whole / 9).try_for_each(|_| group(9, out))?;
    let zeros = out[start..out.len() - 1]
        .iter()
        .take_while(|digit| **digit == b'0');
    out.drain(start..start + zeros.count());
    out.extend((scale > 0).then_some(b'.'));
    (0..scale / 9).try_for_each(|_| group(9, out))?;
    group(scale % 9, out)
}

/// A number of `width` bytes and its fraction of so many `digits`, as the server keeps it in memory: the sign, and
/// the whole part 24 bits above the microseconds.
#[inline]
pub fn with_fraction(bytes: &mut Bytes<'_>, width: usize, digits: u8) -> Option<i64> {
    let fraction_width = usize::from(digits).div_ceil(2);
    let unit = [0, 10_000, 100, 1].get(fraction_width)?;
    let zero = 1 << (8 * (width + fraction_width) - 1);
    let number = bytes
        .big_endian(width + fraction_width)?
        .wrapping_sub(zero)
        .cast_signed();
    let bits = 8 * fraction_width;
    let magnitude = number.checked_abs()?;
    let packed = ((magnitude >> bits) << 24).checked_add((magnitude & ((1 << bits) - 1)) * unit)?;
    Some(packed * number.signum())
}

#[inline]
pub fn unpack_time(packed: i64) -> Clock {
    let magnitude = packed.unsigned_abs();
    let whole = magnitude >> 24;
    Clock {
        is_negative: packed < 0,
        hour: (whole >> 12 & 0x3ff) as u32,
        minute: (whole >> 6 & 0x3f) as u8,
        second: (whole & 0x3f) as u8,
        micros: (magnitude & 0xff_ffff) as u32,
    }
}

#[inline]
pub fn unpack_datetime(packed: i64) -> DateTime {
    let date = packed.unsigned_abs() >> 41;
    let months = date >> 5;
    DateTime {
        year: (months / 13) as u16,
        month: (months % 13) as u8,
        day: (date & 31) as u8,
        clock: unpack_time(packed & ((1 << 41) - 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_keeps_its_sign_and_scale_and_loses_its_leading_zeros() {
        for (bytes, precision, scale, expected) in [
            ("810dfb38d204d2", 14, 4, "1234567890.1234"),
            ("7ef204c72dfb2d", 14, 4, "-1234567890.1234"),
            ("8000000005", 10, 2, "0.05"),
            ("7a", 2, 2, "-0.05"),
            ("80", 1, 0, "0"),
        ] {
            let mut text = Vec::new();
            decimal(
                &mut Bytes(&hex::decode(bytes).unwrap()),
                precision,
                scale,
                &mut text,
            )
            .unwrap();
            assert_eq!(str::from_utf8(&text).unwrap(), expected);
        }
    }

    #[test]
    fn a_negative_time_borrows_from_its_fraction() {
        let packed = with_fraction(&mut Bytes(&[0x7f, 0xff, 0xfe, 0xce]), 3, 1).unwrap();
        assert_eq!(unpack_time(packed).text(1), "-00:00:01.5");
    }
}
