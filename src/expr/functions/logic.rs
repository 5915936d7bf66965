//! Three-valued logic, and the choice between values. An argument that cannot change the answer is not evaluated.

use super::{Definition, MANY};
use crate::expr::call::{Call, ExprResult};
use crate::expr::typing::is_timestamp;
use crate::value::{Cell, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("AND", 1..=MANY, |call| connective(call, false)),
    ("OR", 1..=MANY, |call| connective(call, true)),
    ("NOT", 1..=1, |call| {
        call.returns(Type::Boolean, |_, value: bool| Ok(Cell::Bool(!value)))
    }),
    ("IS TRUE", 1..=1, |call| is(call, true)),
    ("IS FALSE", 1..=1, |call| is(call, false)),
    ("CASE", 3..=MANY, case),
    ("IF", 3..=3, if_else),
    ("COALESCE", 1..=MANY, coalesce),
    ("IFNULL", 2..=2, coalesce),
];

/// One argument that is `decisive` settles the answer.
fn connective(call: Call, decisive: bool) -> ExprResult {
    call.expect_all::<bool>()?
        .lazy(Type::Boolean, move |args, row, arena| {
            let mut answer = Cell::Bool(!decisive);
            for arg in args {
                match arg.eval(row, arena)? {
                    Cell::Bool(value) if value == decisive => return Ok(Cell::Bool(decisive)),
                    Cell::Null => answer = Cell::Null,
                    _ => {}
                }
            }
            Ok(answer)
        })
}

fn is(call: Call, wanted: bool) -> ExprResult {
    call.returns(Type::Boolean, move |_, value: Option<bool>| {
        Ok(Cell::Bool(value == Some(wanted)))
    })
}

fn case(call: Call) -> ExprResult {
    let last = call.args.len() - 1;
    let call = (0..last).step_by(2).try_fold(call, Call::expect::<bool>)?;
    let (call, ty) = call.unify((1..last).step_by(2).chain([last]))?;
    call.lazy(ty, move |args, row, arena| {
        for [when, then] in args.as_chunks().0 {
            if when.holds(row, arena)? {
                return then.eval(row, arena);
            }
        }
        args[last].eval(row, arena)
    })
}

fn if_else(call: Call) -> ExprResult {
    // Unlike CASE, IF gives two timestamps the type of the first.
    let first = call.ty(1).clone();
    case(if is_timestamp(&first) && is_timestamp(call.ty(2)) {
        call.cast(2, &first)?
    } else {
        call
    })
}

fn coalesce(call: Call) -> ExprResult {
    let (call, ty) = call.widen()?;
    call.lazy(ty, |args, row, arena| {
        let mut values = args.iter().map(|arg| arg.eval(row, arena));
        values
            .find(|value| !matches!(value, Ok(Cell::Null)))
            .unwrap_or(Ok(Cell::Null))
    })
}
