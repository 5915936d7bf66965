//! CAST from text. It takes the spellings that Flink's CAST takes, which differ from those of a record's field.

use chrono::NaiveDate;

use super::fit::{integer, wall_clock};
use crate::value::time::{self, checked_day, day_of};
use crate::value::{Cell, Decimal, RecordError, Timestamp, Type, Zone, read};

pub fn from_text(text: &str, to: &Type, zone: Zone) -> Result<Cell, RecordError> {
    match *to {
        Type::Boolean => read::boolean(text).map(Cell::Bool),
        Type::Float => float(text).map(Cell::Float),
        Type::Double => float(text).map(Cell::Double),
        Type::Decimal { precision, scale } => {
            Decimal::parse(trim(text), precision, scale).map(Cell::Decimal)
        }
        Type::Date => parse_date(text).map(Cell::Date),
        Type::Time(_) => wall_clock(Timestamp::new(0, parse_time(text)?), to, zone),
        Type::Timestamp(_) | Type::TimestampLtz(_) => wall_clock(parse_timestamp(text)?, to, zone),
        _ => integer(
            whole_part(text.trim_matches(' ')).ok_or_else(not_a_number)?,
            to,
        ),
    }
}

/// As Java trims: spaces and control characters.
fn trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn not_a_number() -> RecordError {
    RecordError::new("it is not a number")
}

fn whole_part(text: &str) -> Option<i128> {
    match text.split_once('.') {
        None => text.parse().ok(),
        Some((_, fraction)) if !is_digits(fraction) => None,
        Some(("" | "-" | "+", _)) => Some(0),
        Some((whole, _)) => whole.parse().ok(),
    }
}

pub fn float<F: std::str::FromStr>(text: &str) -> Result<F, RecordError> {
    let text = trim(text);
    let number = match text.trim_start_matches(['+', '-']) {
        "NaN" | "Infinity" => text,
        unsigned if unsigned.starts_with(char::is_alphabetic) => return Err(not_a_number()),
        _ => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text),
    };
    number.parse().map_err(|_| not_a_number())
}

/// Up to three numbers between separators. Those that are left out keep their default.
fn numbers(text: &str, separator: char, mut parts: [u32; 3]) -> Option<[u32; 3]> {
    for (index, part) in text.split(separator).map(trim).enumerate() {
        *parts.get_mut(index)? = part.parse().ok().filter(|_| is_digits(part))?;
    }
    Some(parts)
}

/// `2020-07-30`, `2020-7` or `2020`. Whatever follows a space is ignored.
pub fn parse_date(text: &str) -> Result<i32, RecordError> {
    let date = text
        .find(' ')
        .filter(|space| *space > 0)
        .map_or(text, |space| &text[..space]);
    let [year, month, day] = numbers(date, '-', [1; 3])
        .ok_or_else(|| RecordError::new("it is not written as 2020-07-30"))?;
    let date = i32::try_from(year)
        .ok()
        .and_then(|year| NaiveDate::from_ymd_opt(year, month, day));
    checked_day(day_of(date.ok_or_else(|| RecordError::new("there is no such date"))?).into())
}

/// `10:08:22.123`, `10:08` or `10`.
fn parse_time(text: &str) -> Result<i64, RecordError> {
    match numbers(text, ':', [0; 3]) {
        Some([hour @ 0..24, minute @ 0..60, second @ 0..60]) => {
            Ok(i64::from(hour * 3600 + minute * 60 + second) * time::NANOS_PER_SECOND)
        }
        _ => time::parse_time(trim(text)),
    }
}

/// `2020-07-30 10:08:22.123`, or a date alone.
pub fn parse_timestamp(text: &str) -> Result<Timestamp, RecordError> {
    if timestamp_parts(text).is_none() {
        return Err(RecordError::new(
            "it is not written as 2020-07-30 10:08:22; TO_TIMESTAMP(text, pattern) reads other forms",
        ));
    }
    Ok(time::parse_timestamp(text)?.0)
}

/// The numbers in the date and the time of day, if the text has the form that [`parse_timestamp`] takes.
pub fn timestamp_parts(text: &str) -> Option<([u32; 3], [u32; 3])> {
    let (date, time) = text.split_once(' ').unwrap_or((text, "0:0:0"));
    let (time, fraction) = time.split_once('.').unwrap_or((time, ""));
    let three = |text: &str, separator| {
        numbers(text, separator, [u32::MAX; 3]).filter(|parts| parts[2] != u32::MAX)
    };
    let plain = date.find('-') == Some(4)
        && !time.contains(' ')
        && is_digits(fraction)
        && fraction.len() <= 9;
    plain.then_some((three(date, '-')?, three(time, ':')?))
}
