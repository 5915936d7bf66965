//! Adding intervals to dates and times, and measuring between them.

use chrono::{Datelike, Months};

use super::Definition;
use super::operator::{Operator, fitting};
use crate::expr::Expr;
use crate::expr::call::{Call, CellResult, ExprResult};
use crate::expr::typing::{is_interval, is_temporal};
use crate::settings::ConfigError;
use crate::value::time::{NANOS_PER_SECOND, SECONDS_PER_DAY, checked_day, date_of, day_of};
use crate::value::{Cell, RecordError, Timestamp, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("TIMESTAMPADD", 3..=3, timestamp_add),
    ("TIMESTAMPDIFF", 3..=3, timestamp_diff),
    ("INTERVAL", 3..=3, interval_between),
    ("OVERLAPS", 4..=4, overlaps),
];

const MILLIS_PER_DAY: i64 = SECONDS_PER_DAY * 1000;

/// A unit as a kind of interval and a size.
pub fn unit(name: &str) -> Result<(Type, i64), ConfigError> {
    let singular = name.trim_start_matches("SQL_TSI_").trim_end_matches('S');
    Ok(match singular {
        "MILLENNIUM" => (Type::IntervalMonths, 12_000),
        "CENTURY" => (Type::IntervalMonths, 1200),
        "DECADE" => (Type::IntervalMonths, 120),
        "YEAR" => (Type::IntervalMonths, 12),
        "QUARTER" => (Type::IntervalMonths, 3),
        "MONTH" => (Type::IntervalMonths, 1),
        "WEEK" => (Type::IntervalMillis, 7 * MILLIS_PER_DAY),
        "DAY" => (Type::IntervalMillis, MILLIS_PER_DAY),
        "HOUR" => (Type::IntervalMillis, 3_600_000),
        "MINUTE" => (Type::IntervalMillis, 60_000),
        "SECOND" => (Type::IntervalMillis, 1000),
        "MILLISECOND" => (Type::IntervalMillis, 1),
        _ => {
            return Err(
                ConfigError::new(format!("`{name}` is not a unit of time here")).help(
                    "use YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND or MILLISECOND",
                ),
            );
        }
    })
}

/// An arithmetic operator whose operands are not both numbers.
pub fn operator(mut call: Call, operator: Operator) -> ExprResult {
    use Operator::{Add, Divide, Multiply, Subtract};
    if (operator == Add && is_temporal(call.ty(1)))
        || (operator == Multiply && is_interval(call.ty(1)))
    {
        call.args.swap(0, 1);
    }
    let left = call.ty(0).clone();
    let right = call.ty(1).clone();
    match operator {
        Add | Subtract if is_temporal(&left) && is_interval(&right) => {
            call.returns(left, move |_, (time, amount): (Cell, Cell)| {
                let amount = size(amount);
                shift(
                    time,
                    if operator == Add {
                        amount
                    } else {
                        amount.saturating_neg()
                    },
                    &right,
                )
            })
        }
        Add | Subtract if is_interval(&left) && left == right => call
            .returns(left, move |_, (a, b): (Cell, Cell)| {
                operator.on_integers(size(a), size(b), &right)
            }),
        Multiply | Divide if is_interval(&left) && right.is_numeric() => {
            call.returns(left.clone(), move |_, (interval, factor): (Cell, f64)| {
                let scaled = operator.on_doubles(size(interval) as f64, factor);
                fitting(
                    (scaled.abs() < i64::MAX as f64).then_some(scaled as i64),
                    &left,
                )
            })
        }
        Subtract if is_temporal(&left) && is_temporal(&right) => Err(call
            .mismatch()
            .help("write TIMESTAMPDIFF(unit, earlier, later)")),
        Add if left.is_text() && right.is_text() => {
            Err(call.mismatch().help("to join text, write || or CONCAT"))
        }
        _ if left.is_text() || right.is_text() => {
            Err(call.mismatch().help("CAST the text to a number or a time"))
        }
        _ => Err(call.mismatch()),
    }
}

fn size(interval: Cell) -> i64 {
    if let Cell::Int(size) = interval {
        size
    } else {
        0
    }
}

/// A date or time as a point on the wall clock.
pub fn moment(cell: Cell) -> Timestamp {
    match cell {
        Cell::Timestamp(time) => time,
        Cell::Date(day) => Timestamp::new(day, 0),
        Cell::Time(time) => Timestamp::new(0, time),
        _ => Timestamp::default(),
    }
}

/// The 31st becomes the last day of a shorter month.
pub fn add_months(day: i32, months: i64) -> Result<i32, RecordError> {
    let date = date_of(day);
    let count = Months::new(months.unsigned_abs().try_into().unwrap_or(u32::MAX));
    let moved = if months < 0 {
        date.checked_sub_months(count)
    } else {
        date.checked_add_months(count)
    };
    checked_day(moved.map_or(i64::MAX, |date| day_of(date).into()))
}

fn shift(time: Cell, amount: i64, interval: &Type) -> CellResult {
    let months = *interval == Type::IntervalMonths;
    match time {
        Cell::Date(day) if months => add_months(day, amount).map(Cell::Date),
        Cell::Date(day) => checked_day(i64::from(day) + amount / MILLIS_PER_DAY).map(Cell::Date),
        Cell::Time(nanos) if !months => Ok(Cell::Time(
            (nanos + amount % MILLIS_PER_DAY * 1_000_000).rem_euclid(MILLIS_PER_DAY * 1_000_000),
        )),
        Cell::Timestamp(time) if months => Ok(Cell::Timestamp(Timestamp::new(
            add_months(time.day(), amount)?,
            time.nanos_of_day(),
        ))),
        Cell::Timestamp(time) => {
            let nanos = i64::from(time.nanos) + amount.rem_euclid(1000) * 1_000_000;
            let seconds = time.seconds + amount.div_euclid(1000) + nanos / NANOS_PER_SECOND;
            Timestamp {
                seconds,
                nanos: (nanos % NANOS_PER_SECOND) as u32,
            }
            .checked()
            .map(Cell::Timestamp)
        }
        _ => Ok(time),
    }
}

fn timestamp_add(mut call: Call) -> ExprResult {
    let (interval, size) = unit(&call.keyword(0)?)?;
    let within_day = interval == Type::IntervalMillis && size < MILLIS_PER_DAY;
    let ty = match *call.ty(1) {
        Type::Timestamp(precision) if within_day && size == 1 => Type::Timestamp(precision.max(3)),
        Type::Date if within_day => Type::Timestamp(if size == 1 { 3 } else { 6 }),
        ref ty if is_temporal(ty) => ty.clone(),
        _ => {
            return Err(call
                .mismatch()
                .help("the last argument must be a date, time or timestamp"));
        }
    };
    call.cast(1, &ty)?
        .returns(ty, move |_, (count, time): (i64, Cell)| {
            shift(time, count.saturating_mul(size), &interval)
        })
}

fn timestamp_diff(mut call: Call) -> ExprResult {
    let (interval, size) = unit(&call.keyword(0)?)?;
    let (call, ty) = call.widen()?;
    if !is_temporal(&ty) {
        return Err(call.mismatch().help("CAST both values to TIMESTAMP"));
    }
    call.returns(Type::Int, move |_, (from, to): (Cell, Cell)| {
        fitting(Some(distance(from, to, &interval)? / size), &Type::Int)
    })
}

/// `(to - from) unit`. The last argument brings the unit's kind of interval as its type.
fn interval_between(mut call: Call) -> ExprResult {
    let interval = call.args.remove(2).ty;
    let (call, ty) = call.widen()?;
    if !(is_temporal(&ty) && is_interval(&interval)) {
        return Err(call
            .mismatch()
            .help("a unit after `(a - b)` needs two dates or timestamps; for a name, write AS"));
    }
    call.returns(interval.clone(), move |_, (from, to): (Cell, Cell)| {
        distance(from, to, &interval).map(Cell::Int)
    })
}

fn distance(from: Cell, to: Cell, interval: &Type) -> Result<i64, RecordError> {
    let from = moment(from);
    let to = moment(to);
    if *interval == Type::IntervalMonths {
        months_between(from, to)
    } else {
        Ok(to.millis() - from.millis())
    }
}

/// Flink's count: the whole months between the dates, less one if they match and the time of day is earlier.
fn months_between(from: Timestamp, to: Timestamp) -> Result<i64, RecordError> {
    let month = |day| i64::from(date_of(day).year()) * 12 + i64::from(date_of(day).month());
    let first = from.day().min(to.day());
    let last = from.day().max(to.day());
    let apart = month(last) - month(first);
    let whole = apart - i64::from(add_months(first, apart)? > last);
    let months = if to.day() < from.day() { -whole } else { whole };
    let earlier_in_day = to.nanos_of_day() / 1_000_000 < from.nanos_of_day() / 1_000_000;
    Ok(months - i64::from(earlier_in_day && add_months(from.day(), months)? == to.day()))
}

/// Each period is two times in either order, or a time and an interval. Periods that touch overlap.
fn overlaps(mut call: Call) -> ExprResult {
    for end in [1, 3] {
        if is_interval(call.ty(end)) {
            let operands: Vec<Expr> = call.args[end - 1..=end].to_vec();
            call.args[end] = super::resolve("+", operands, &call.context)?;
        }
    }
    let (call, ty) = call.widen()?;
    if !is_temporal(&ty) {
        return Err(call.mismatch());
    }
    call.returns(
        Type::Boolean,
        |_, (a, b, c, d): (Cell, Cell, Cell, Cell)| {
            let [a, b, c, d] = [a, b, c, d].map(moment);
            Ok(Cell::Bool(a.max(b) >= c.min(d) && c.max(d) >= a.min(b)))
        },
    )
}
