//! MySQL's dates that the calendar lacks, such as `0000-00-00`, and its times beyond a day or below zero.
//!
//! A pipeline carries them from its source to its sink. They are written as they were read, and nothing computes with them.

use super::time::{NANOS_PER_SECOND, SECONDS_PER_DAY, parse_time};
use super::{Cell, Timestamp, Type};

/// The day that stands for `0000-00-00`. The others follow it in their order, and all lie far before the year 1.
const ZERO_DAY: i32 = -(1 << 24);
const END_DAY: i32 = ZERO_DAY + (10_000 << 9);

/// The day of a date that the calendar lacks. None if MySQL cannot store it either.
pub fn day(year: u32, month: u32, day: u32) -> Option<i32> {
    (year < 10_000 && month <= 12 && day <= 31)
        .then(|| ZERO_DAY + (year << 9 | month << 5 | day) as i32)
}

/// The year, month and day of the month, if `day` is irregular.
#[inline(always)]
pub fn parts(day: i32) -> Option<(u32, u32, u32)> {
    let packed = (ZERO_DAY..END_DAY)
        .contains(&day)
        .then(|| (day - ZERO_DAY) as u32)?;
    Some((packed >> 9, packed >> 5 & 15, packed & 31))
}

pub fn is_irregular(cell: Cell) -> bool {
    match cell {
        Cell::Date(day) => parts(day).is_some(),
        Cell::Timestamp(time) => parts(time.day()).is_some(),
        Cell::Time(nanos) => !(0..SECONDS_PER_DAY * NANOS_PER_SECOND).contains(&nanos),
        _ => false,
    }
}

/// Reads a DATE or DATETIME that is known not to be in the calendar, such as `2024-00-00 10:08:22`.
pub fn read_date(text: &str, ty: &Type) -> Option<Cell> {
    let (date, time) = text.split_once(' ').unwrap_or((text, "00:00:00"));
    let (year, rest) = date.split_once('-').filter(|(year, _)| year.len() == 4)?;
    let (month, day_of_month) = rest.split_once('-')?;
    let day = day(
        year.parse().ok()?,
        month.parse().ok()?,
        day_of_month.parse().ok()?,
    )?;
    match (ty, parse_time(time).ok()?) {
        (Type::Date, 0) => Some(Cell::Date(day)),
        (Type::Date, _) => None,
        (_, nanos) => Some(Cell::Timestamp(Timestamp::new(day, nanos))),
    }
}

/// The nanoseconds of a TIME such as `-838:59:59.5`.
pub fn read_time(text: &str) -> Option<i64> {
    let (hours, _) = text.split_once(':')?;
    let whole_hours = hours
        .parse::<i16>()
        .ok()?
        .checked_abs()
        .filter(|hours| *hours <= 838)?;
    // The last digit of the hours is kept, so that the rest reads as a time of day.
    let within_hour = parse_time(&text[hours.len() - 1..]).ok()? % (3600 * NANOS_PER_SECOND);
    let nanos = i64::from(whole_hours) * 3600 * NANOS_PER_SECOND + within_hour;
    Some(if hours.starts_with('-') {
        -nanos
    } else {
        nanos
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::text::{Fraction, write_time, write_timestamp};

    #[test]
    fn irregular_values_are_written_as_they_were_read() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut number = |most: u32| random.u32(..=most) * random.u32(..4).min(1);
            let rest = format!(
                "{:02}:{:02}.{:06}",
                number(59),
                number(59),
                number(999_998) + 1
            );
            let time = format!("{}{:02}:{rest}", ["", "-"][number(1) as usize], number(838));
            let date = format!(
                "{:04}-{:02}-{:02} 23:{rest}",
                number(9999),
                number(12),
                number(31)
            );
            let mut out = Vec::new();
            write_time(read_time(&time).unwrap(), Fraction::Exactly(6), &mut out);
            let Some(Cell::Timestamp(read)) = read_date(&date, &Type::Timestamp(6)) else {
                panic!("{date}");
            };
            write_timestamp(read, b' ', Fraction::Exactly(6), &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), time + &date);
        }
    }
}
