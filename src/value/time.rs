//! Dates and times from year 1 to 9999, and the spellings that are read without a pattern.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};

use super::RecordError;
use crate::telemetry::redact;

pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;
/// From 0001-01-01, chrono's day 1, to 1970-01-01.
const EPOCH_DAY: i32 = 719_163;
const FIRST_DAY: i64 = -719_162;
const LAST_DAY: i64 = 2_932_896;

/// Time since 1970-01-01 00:00:00, on a wall clock or in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    pub seconds: i64,
    pub nanos: u32,
}

impl Timestamp {
    #[inline]
    pub fn new(day: i32, nanos_of_day: i64) -> Self {
        Self {
            seconds: i64::from(day) * SECONDS_PER_DAY + nanos_of_day / NANOS_PER_SECOND,
            nanos: (nanos_of_day % NANOS_PER_SECOND) as u32,
        }
    }

    pub fn from_millis(millis: i64) -> Self {
        Self {
            seconds: millis.div_euclid(1000),
            nanos: millis.rem_euclid(1000) as u32 * 1_000_000,
        }
    }

    /// Whatever computes a timestamp passes it through here, so that all others may rely on the range.
    #[inline]
    pub fn checked(self) -> Result<Self, RecordError> {
        let is_inside =
            (FIRST_DAY * SECONDS_PER_DAY..(LAST_DAY + 1) * SECONDS_PER_DAY).contains(&self.seconds);
        if is_inside {
            Ok(self)
        } else {
            Err(no_such_year())
        }
    }

    pub fn naive(self) -> NaiveDateTime {
        DateTime::from_timestamp(self.seconds, self.nanos)
            .unwrap_or_default()
            .naive_utc()
    }

    pub fn millis(self) -> i64 {
        self.seconds * 1000 + i64::from(self.nanos / 1_000_000)
    }

    #[inline]
    pub fn day(self) -> i32 {
        self.seconds.div_euclid(SECONDS_PER_DAY) as i32
    }

    #[inline]
    pub fn nanos_of_day(self) -> i64 {
        self.seconds.rem_euclid(SECONDS_PER_DAY) * NANOS_PER_SECOND + i64::from(self.nanos)
    }

    /// Cuts the fraction to `precision` digits.
    pub fn truncated(self, precision: u8) -> Self {
        Self {
            nanos: self.nanos - self.nanos % fraction_unit(precision),
            ..self
        }
    }
}

/// The nanoseconds in the last digit of a fraction of `precision` digits.
#[inline]
pub fn fraction_unit(precision: u8) -> u32 {
    const UNITS: [u32; 10] = [
        1_000_000_000,
        100_000_000,
        10_000_000,
        1_000_000,
        100_000,
        10_000,
        1000,
        100,
        10,
        1,
    ];
    UNITS[usize::from(precision.min(9))]
}

#[inline]
pub fn checked_day(day: i64) -> Result<i32, RecordError> {
    match day {
        FIRST_DAY..=LAST_DAY => Ok(day as i32),
        _ => Err(no_such_year()),
    }
}

#[inline]
pub fn day_of(date: NaiveDate) -> i32 {
    date.num_days_from_ce() - EPOCH_DAY
}

#[inline]
pub fn date_of(day: i32) -> NaiveDate {
    NaiveDate::from_num_days_from_ce_opt(day.saturating_add(EPOCH_DAY)).unwrap_or_default()
}

/// A day's year, month and day of the month, quicker than through [`date_of`]. Years are counted from March, which
/// puts the leap day last, and in quarter days.
#[inline(always)]
pub fn calendar_parts(day: i32) -> (u32, u32, u32) {
    let quarters = day.wrapping_add(719_468).cast_unsigned().wrapping_mul(4) | 3;
    let century = quarters / 146_097;
    let in_century = (quarters % 146_097) | 3;
    let year = century * 100 + in_century / 1461;
    let day_of_year = in_century % 1461 / 4;
    // From March on, every five months have 153 days.
    let month = (5 * day_of_year + 461) / 153;
    let day = (5 * day_of_year + 461) % 153 / 5 + 1;
    if day_of_year < 306 {
        (year, month, day)
    } else {
        (year + 1, month - 12, day)
    }
}

/// A date with an optional time and UTC offset, as `2020-07-30 10:08:22.123+08:00`. The date may use `/` or `.`,
/// a `T` may stand for the space, and Db2's `2020-07-30-10.08.22` is understood. The offset is in seconds.
#[inline(always)]
pub fn parse_timestamp(text: &str) -> Result<(Timestamp, Option<i32>), RecordError> {
    let mut rest = Cursor(text.as_bytes());
    let day = rest.date()?;
    let (second, nanos) = if rest.skip(b" Tt-") {
        rest.time()?
    } else {
        (0, 0)
    };
    let offset = if rest.0.is_empty() {
        None
    } else {
        Some(rest.offset().ok_or_else(unknown_time)?)
    };
    Ok((
        Timestamp {
            seconds: i64::from(day) * SECONDS_PER_DAY + i64::from(second),
            nanos,
        }
        .checked()?,
        offset,
    ))
}

/// Nanoseconds since midnight. Db2's `24:00:00` is midnight.
#[inline]
pub fn parse_time(text: &str) -> Result<i64, RecordError> {
    let mut rest = Cursor(text.as_bytes());
    let (second, nanos) = rest.time()?;
    if !rest.0.is_empty() {
        return Err(unknown_time());
    }
    Ok(i64::from(second) % SECONDS_PER_DAY * NANOS_PER_SECOND + i64::from(nanos))
}

/// Seconds east of UTC, from `Z`, `+8`, `+0800` or `+08:00`.
pub fn parse_offset(text: &str) -> Option<i32> {
    Cursor(text.as_bytes()).offset()
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    #[inline(always)]
    fn skip(&mut self, any_of: &[u8]) -> bool {
        match self.0 {
            [first, rest @ ..] if any_of.iter().any(|byte| byte == first) => {
                self.0 = rest;
                true
            }
            _ => false,
        }
    }

    #[inline(always)]
    fn digit(&mut self) -> Option<u32> {
        let [digit @ b'0'..=b'9', rest @ ..] = self.0 else {
            return None;
        };
        self.0 = rest;
        Some(u32::from(digit - b'0'))
    }

    #[inline(always)]
    fn one_or_two_digits(&mut self) -> Option<u32> {
        let first = self.digit()?;
        Some(self.digit().map_or(first, |second| first * 10 + second))
    }

    #[inline(always)]
    fn part_after(&mut self, separators: &[u8]) -> Option<u32> {
        self.skip(separators).then(|| self.one_or_two_digits())?
    }

    /// Three numbers of two digits each, as in `10:08:22`, read at once. Nearly every date and time is spelled so.
    #[inline(always)]
    fn three_pairs(&mut self, separator: u8) -> Option<(u32, u32, u32)> {
        let (head, rest) = self.0.split_first_chunk()?;
        let digits = u64::from_le_bytes(*head)
            ^ u64::from_le_bytes([b'0', b'0', separator, b'0', b'0', separator, b'0', b'0']);
        // Adding 6 carries a digit past 9 into its high half. A separator's byte must be zero.
        if (digits | digits.wrapping_add(0x0606_0006_0600_0606)) & 0xf0f0_fff0_f0ff_f0f0 != 0 {
            return None;
        }
        self.0 = rest;
        let pairs = (digits * 10 + (digits >> 8)).to_le_bytes();
        Some((pairs[0].into(), pairs[3].into(), pairs[6].into()))
    }

    #[inline(always)]
    fn date(&mut self) -> Result<i32, RecordError> {
        let whole = self.0;
        let (year, month, day) = self.date_parts().ok_or_else(|| unknown_date(whole))?;
        match NaiveDate::from_ymd_opt(year as i32, month, day) {
            Some(date) => checked_day(day_of(date).into()),
            None => Err(no_such_day(month, day)),
        }
    }

    #[inline(always)]
    fn date_parts(&mut self) -> Option<(u32, u32, u32)> {
        let century = self.digit()? * 1000 + self.digit()? * 100;
        let (year, month, day) = match self.three_pairs(b'-') {
            Some(parts) => parts,
            None => (
                self.digit()? * 10 + self.digit()?,
                self.part_after(b"-/.")?,
                self.part_after(b"-/.")?,
            ),
        };
        Some((century + year, month, day))
    }

    /// The second of the day, and its nanoseconds.
    #[inline(always)]
    fn time(&mut self) -> Result<(u32, u32), RecordError> {
        let (hour, minute, second) = match self.three_pairs(b':') {
            Some(parts) => parts,
            None => self.loose_time().ok_or_else(unknown_time)?,
        };
        match (
            hour,
            minute,
            second,
            if self.skip(b".,") { self.fraction() } else { 0 },
        ) {
            (hour @ 0..24, minute @ 0..60, second @ 0..60, nanos)
            | (hour @ 24, minute @ 0, second @ 0, nanos @ 0) => {
                Ok((hour * 3600 + minute * 60 + second, nanos))
            }
            _ => Err(RecordError::new("there is no such time of day")),
        }
    }

    #[inline(always)]
    fn loose_time(&mut self) -> Option<(u32, u32, u32)> {
        let hour = self.one_or_two_digits()?;
        let minute = self.part_after(b":.")?;
        let second = if self.skip(b":.") {
            Some(self.one_or_two_digits()?)
        } else {
            None
        };
        // A fraction belongs to the seconds.
        (second.is_some() || !self.0.starts_with(b",")).then_some((
            hour,
            minute,
            second.unwrap_or(0),
        ))
    }

    /// Digits past the ninth are dropped: Db2 has twelve.
    #[inline(always)]
    fn fraction(&mut self) -> u32 {
        let mut value = 0;
        let mut digits = 0;
        while let Some(digit) = self.digit() {
            if digits < 9 {
                (value, digits) = (value * 10 + digit, digits + 1);
            }
        }
        value * fraction_unit(digits)
    }

    fn offset(&mut self) -> Option<i32> {
        self.skip(b" ");
        if matches!(self.0, b"Z" | b"z" | b"UTC") {
            return Some(0);
        }
        let sign = if self.0.starts_with(b"-") { -1 } else { 1 };
        let hours = self.part_after(b"+-")?;
        self.skip(b":");
        let minutes = if self.0.is_empty() {
            0
        } else {
            self.digit()? * 10 + self.digit()?
        };
        (self.0.is_empty() && hours <= 18 && minutes < 60)
            .then(|| sign * (hours * 3600 + minutes * 60) as i32)
    }
}

#[cold]
fn unknown_date(text: &[u8]) -> RecordError {
    RecordError::new(
        if text
            .iter()
            .all(|byte| byte.is_ascii_digit() || matches!(byte, b'-' | b'.'))
            && !text[1.min(text.len())..].contains(&b'-')
        {
            "a number may count days, seconds or milliseconds; declare the column BIGINT and convert it with TO_TIMESTAMP_LTZ(column, 3)"
        } else {
            "only a date that starts with its year, as 2020-07-30, is unambiguous; declare the column STRING and convert it with TO_TIMESTAMP(column, pattern) or TO_DATE"
        },
    )
}

#[cold]
fn no_such_year() -> RecordError {
    RecordError::new("the year is not between 1 and 9999")
}

#[cold]
fn unknown_time() -> RecordError {
    RecordError::new("the time is not written as 10:08:22 or 10:08:22.123")
}

#[cold]
fn no_such_day(month: u32, day: u32) -> RecordError {
    RecordError::new(match chrono::Month::try_from(month as u8) {
        Ok(month) => format!(
            "{} has no day {}",
            redact::value(month.name()),
            redact::value(day)
        ),
        Err(_) => format!("there is no month {}", redact::value(month)),
    })
}
