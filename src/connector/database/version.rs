//! The values of `lookup.refresh.column`, on their way from the database and back.

use super::{DatabaseType, Parameter, Value, convert, keys};
use crate::lookup::Version;
use crate::value::{Arena, Cell, Type};

pub fn read(value: Value, db_type: DatabaseType) -> Option<Version> {
    let ty = match db_type {
        DatabaseType::Timestamp(_) => Type::Timestamp(9),
        _ => Type::BigInt,
    };
    match convert::read(value, db_type, &ty, &mut Arena::default()) {
        Ok(Cell::Int(number)) => Some(Version::Number(number)),
        Ok(Cell::Timestamp(time)) => Some(Version::Time(time)),
        _ => None,
    }
}

/// From a row of the greatest version and the clock. One row that is dated in the future must not hide all changes.
pub fn newest(row: &[Value], db_type: DatabaseType) -> Option<Version> {
    let greatest = read(*row.first()?, db_type)?;
    let now = read(*row.last()?, DatabaseType::Timestamp(9));
    match (greatest, now) {
        (Version::Time(_), Some(now)) => Some(greatest.min(now)),
        _ => Some(greatest),
    }
}

/// None if the column cannot hold so small a value.
pub fn parameter(version: Version, db_type: DatabaseType) -> Option<Parameter> {
    let cell = match (version, db_type) {
        (Version::Time(time), DatabaseType::Timestamp(digits)) => {
            Cell::Timestamp(time.truncated(digits.min(9)))
        }
        (Version::Time(_), _) => return None,
        (Version::Number(number), _) => Cell::Int(number),
    };
    keys::parameter(cell, db_type, &Arena::default())
}
