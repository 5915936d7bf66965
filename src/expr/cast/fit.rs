//! The last step of a cast: an integer or a wall clock is made to fit its type.

use crate::value::time::{checked_day, fraction_unit};
use crate::value::{Cell, RecordError, Timestamp, Type, Zone};

pub fn integer(value: i128, to: &Type) -> Result<Cell, RecordError> {
    match i64::try_from(value) {
        Ok(value)
            if to
                .integer_range()
                .is_none_or(|range| range.contains(&value)) =>
        {
            Ok(Cell::Int(value))
        }
        _ => Err(out_of_range()),
    }
}

pub fn out_of_range() -> RecordError {
    RecordError::new("it is out of range")
}

pub fn wall_clock(time: Timestamp, to: &Type, zone: Zone) -> Result<Cell, RecordError> {
    match *to {
        Type::Time(precision) => Ok(Cell::Time(
            time.nanos_of_day() - i64::from(time.nanos % fraction_unit(precision)),
        )),
        Type::Timestamp(precision) => time.truncated(precision).checked().map(Cell::Timestamp),
        Type::TimestampLtz(precision) => zone
            .instant(time.truncated(precision))
            .checked()
            .map(Cell::Timestamp),
        _ => checked_day(time.day().into()).map(Cell::Date),
    }
}
