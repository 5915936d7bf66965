//! MySQL's dates and times, which need not be in any calendar.

use chrono::NaiveDate;

use crate::format::Value;
use crate::value::Timestamp;
use crate::value::time::{NANOS_PER_SECOND, day_of};

/// A TIME, which is a span of up to 838 hours in either direction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub is_negative: bool,
    pub hour: u32,
    pub minute: u8,
    pub second: u8,
    pub micros: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DateTime {
    pub year: u16,
    pub month: u8,
    pub day: u8,
    pub clock: Clock,
}

impl Clock {
    fn nanos(self) -> i64 {
        let seconds =
            i64::from(self.hour) * 3600 + i64::from(self.minute) * 60 + i64::from(self.second);
        seconds * NANOS_PER_SECOND + i64::from(self.micros) * 1000
    }

    /// As the server shows it in a column with so many `digits`.
    pub fn text(self, digits: u8) -> String {
        let Self {
            hour,
            minute,
            second,
            micros,
            ..
        } = self;
        let sign = if self.is_negative { "-" } else { "" };
        let mut fraction = format!(".{micros:06}");
        fraction.truncate(if digits == 0 {
            0
        } else {
            usize::from(digits) + 1
        });
        format!("{sign}{hour:02}:{minute:02}:{second:02}{fraction}")
    }

    #[inline]
    pub fn write(self, digits: u8, out: &mut Vec<u8>) {
        if self.is_negative || self.hour >= 24 {
            Value::Irregular(self.text(digits).as_bytes()).write(out);
        } else {
            Value::Time(self.nanos()).write(out);
        }
    }
}

impl DateTime {
    pub fn date_text(self) -> String {
        format!("{:04}-{:02}-{:02}", self.year, self.month, self.day)
    }

    pub fn text(self, digits: u8) -> String {
        format!("{} {}", self.date_text(), self.clock.text(digits))
    }

    /// Days since 1970-01-01, if there is such a day.
    #[inline]
    fn day(self) -> Option<i32> {
        let date = NaiveDate::from_ymd_opt(self.year.into(), self.month.into(), self.day.into());
        date.filter(|_| (1..=9999).contains(&self.year)).map(day_of)
    }

    pub fn is_zero(self) -> bool {
        (self.year, self.month, self.day) == (0, 0, 0)
    }

    #[inline]
    pub fn write_date(self, out: &mut Vec<u8>) {
        match self.day() {
            Some(day) => Value::Date(day).write(out),
            None => Value::Irregular(self.date_text().as_bytes()).write(out),
        }
    }

    /// `value` says whether it is a wall clock, or an instant in UTC.
    #[inline]
    pub fn write(self, value: fn(Timestamp) -> Value<'static>, digits: u8, out: &mut Vec<u8>) {
        match self.day() {
            Some(day) => value(Timestamp::new(day, self.clock.nanos())).write(out),
            None => Value::Irregular(self.text(digits).as_bytes()).write(out),
        }
    }
}
