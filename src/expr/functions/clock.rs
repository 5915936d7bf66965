//! The time now, read afresh for each row.

use chrono::Utc;

use super::Definition;
use crate::expr::call::{Call, ExprResult};
use crate::expr::{Conversion, convert};
use crate::value::{Cell, Timestamp, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("PROCTIME", 0..=0, instant),
    ("NOW", 0..=0, instant),
    ("CURRENT_TIMESTAMP", 0..=0, instant),
    ("CURRENT_ROW_TIMESTAMP", 0..=0, instant),
    ("LOCALTIMESTAMP", 0..=0, |call| {
        wall_clock(call, Type::Timestamp(3))
    }),
    ("CURRENT_DATE", 0..=0, |call| wall_clock(call, Type::Date)),
    ("CURRENT_TIME", 0..=0, |call| {
        wall_clock(call, Type::Time(0))
    }),
    ("LOCALTIME", 0..=0, |call| wall_clock(call, Type::Time(0))),
];

pub fn now() -> Timestamp {
    Timestamp::from_millis(Utc::now().timestamp_millis())
}

fn instant(call: Call) -> ExprResult {
    call.volatile(Type::TimestampLtz(3), |_, _, _| Ok(Cell::Timestamp(now())))
}

fn wall_clock(call: Call, ty: Type) -> ExprResult {
    let context = call.context;
    convert(instant(call)?, &ty, Conversion::Cast, &context)
}
