//! The parts of a date or time, and rounding to one. An instant is seen on the session zone's wall clock.

use chrono::{Datelike, NaiveDate};

use super::Definition;
use super::time_arithmetic::{add_months, moment, unit};
use crate::expr::call::{Call, ExprResult};
use crate::expr::typing::{is_interval, is_temporal};
use crate::settings::ConfigError;
use crate::value::time::{NANOS_PER_SECOND, SECONDS_PER_DAY, date_of, day_of};
use crate::value::{Cell, RecordError, Timestamp, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("EXTRACT", 2..=2, |mut call| {
        extract(&call.keyword(0)?, call)
    }),
    ("YEAR", 1..=1, |call| extract("YEAR", call)),
    ("QUARTER", 1..=1, |call| extract("QUARTER", call)),
    ("MONTH", 1..=1, |call| extract("MONTH", call)),
    ("WEEK", 1..=1, |call| extract("WEEK", call)),
    ("DAYOFYEAR", 1..=1, |call| extract("DOY", call)),
    ("DAYOFMONTH", 1..=1, |call| extract("DAY", call)),
    ("DAYOFWEEK", 1..=1, |call| extract("DOW", call)),
    ("HOUR", 1..=1, |call| extract("HOUR", call)),
    ("MINUTE", 1..=1, |call| extract("MINUTE", call)),
    ("SECOND", 1..=1, |call| extract("SECOND", call)),
];

type Part<T> = (&'static str, fn(T) -> i64);

const DATE_PARTS: &[Part<NaiveDate>] = &[
    ("MILLENNIUM", |date| (i64::from(date.year()) + 999) / 1000),
    ("CENTURY", |date| (i64::from(date.year()) + 99) / 100),
    ("DECADE", |date| i64::from(date.year()) / 10),
    ("YEAR", |date| date.year().into()),
    ("ISOYEAR", |date| date.iso_week().year().into()),
    ("QUARTER", |date| date.quarter().into()),
    ("MONTH", |date| date.month().into()),
    ("WEEK", |date| date.iso_week().week().into()),
    ("DAY", |date| date.day().into()),
    ("DOY", |date| date.ordinal().into()),
    ("DOW", |date| date.weekday().number_from_sunday().into()),
    ("ISODOW", |date| date.weekday().number_from_monday().into()),
];

const TIME_PARTS: &[Part<Timestamp>] = &[
    ("HOUR", |time| {
        time.seconds.rem_euclid(SECONDS_PER_DAY) / 3600
    }),
    ("MINUTE", |time| time.seconds.rem_euclid(3600) / 60),
    ("SECOND", |time| time.seconds.rem_euclid(60)),
    ("MILLISECOND", |time| i64::from(time.nanos) / 1_000_000),
    ("MICROSECOND", |time| i64::from(time.nanos) / 1000),
    ("NANOSECOND", |time| time.nanos.into()),
    ("EPOCH", |time| time.millis() / 1000),
];

/// Of an interval in months or in milliseconds.
const INTERVAL_PARTS: &[Part<i64>] = &[
    ("YEAR", |months| months / 12),
    ("QUARTER", |months| (months % 12 - 1) / 3 + 1),
    ("MONTH", |months| months % 12),
    ("DAY", |millis| millis / 86_400_000),
    ("HOUR", |millis| millis / 3_600_000 % 24),
    ("MINUTE", |millis| millis / 60_000 % 60),
    ("SECOND", |millis| millis / 1000 % 60),
    ("MILLISECOND", |millis| millis % 1000),
];

fn find<T>(parts: &[Part<T>], name: &str) -> Option<fn(T) -> i64> {
    parts
        .iter()
        .find(|(known, _)| *known == name.trim_end_matches('S'))
        .map(|(_, part)| *part)
}

fn on_wall_clock(call: Call) -> Result<Call, ConfigError> {
    match *call.ty(0) {
        Type::TimestampLtz(precision) => call.cast(0, &Type::Timestamp(precision)),
        ref ty if is_temporal(ty) || *ty == Type::Null => Ok(call),
        _ => Err(call
            .mismatch()
            .help("CAST the value to DATE or TIMESTAMP, or read it with TO_TIMESTAMP")),
    }
}

fn extract(name: &str, call: Call) -> ExprResult {
    let ty = call.ty(0).clone();
    let missing = || ConfigError::new(format!("{ty} has no part `{name}`"));
    if is_interval(&ty) {
        let part = find(INTERVAL_PARTS, name)
            .filter(|_| unit(name).is_ok_and(|(kind, _)| kind == ty))
            .ok_or_else(missing)?;
        return call.returns(Type::BigInt, move |_, size: Cell| {
            Ok(if let Cell::Int(size) = size {
                Cell::Int(part(size))
            } else {
                size
            })
        });
    }
    let call = on_wall_clock(call)?;
    if let Some(part) = find(TIME_PARTS, name) {
        return call.returns(Type::BigInt, move |_, time: Cell| {
            Ok(Cell::Int(part(moment(time))))
        });
    }
    let part = find(DATE_PARTS, name)
        .filter(|_| !matches!(ty, Type::Time(_)))
        .ok_or_else(missing)?;
    call.returns(Type::BigInt, move |_, time: Cell| {
        Ok(Cell::Int(part(date_of(moment(time).day()))))
    })
}

/// FLOOR and CEIL of a time.
pub fn round(mut call: Call, up: bool) -> ExprResult {
    let (kind, size) = unit(&call.keyword(1)?)?;
    let ty = call.ty(0).clone();
    let zone = call.context.zone;
    on_wall_clock(call)?.returns(ty.clone(), move |_, time: Cell| {
        let rounded = match (&kind, moment(time)) {
            (Type::IntervalMonths, time) => {
                Timestamp::new(round_to_months(time.day(), size, up)?, 0)
            }
            (_, time) => round_to_millis(time, size, up, ty == Type::Date),
        }
        .checked()?;
        Ok(match ty {
            Type::Date => Cell::Date(rounded.day()),
            Type::Time(_) => {
                Cell::Time(rounded.seconds.rem_euclid(SECONDS_PER_DAY) * NANOS_PER_SECOND)
            }
            Type::TimestampLtz(_) => Cell::Timestamp(zone.instant(rounded).checked()?),
            _ => Cell::Timestamp(rounded),
        })
    })
}

/// As in Flink, the time of day does not count.
fn round_to_months(day: i32, size: i64, up: bool) -> Result<i32, RecordError> {
    let date = date_of(day);
    // Centuries and millennia start with year 1, and decades with year 0.
    let months = i64::from(date.year() - i32::from(size > 120)) * 12 + i64::from(date.month0());
    let floor = add_months(day_of(date) - date.day0() as i32, -(months % size))?;
    if up && floor != day {
        add_months(floor, size)
    } else {
        Ok(floor)
    }
}

fn round_to_millis(time: Timestamp, size: i64, up: bool, is_date: bool) -> Timestamp {
    const DAY: i64 = SECONDS_PER_DAY * 1000;
    // Weeks start on Sunday, as 4 January 1970 was, and the time of day does not count towards one.
    let millis = if size > DAY {
        i64::from(time.day()) * DAY
    } else {
        time.millis()
    };
    let floor = millis - (millis - 3 * DAY).rem_euclid(size);
    // In Flink the ceiling of a date is the next day.
    Timestamp::from_millis(if up && (floor != millis || (is_date && size == DAY)) {
        floor + size
    } else {
        floor
    })
}
