//! Comparison.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::{Definition, MANY, resolve};
use crate::expr::call::{Call, ExprResult};
use crate::expr::cast::comparable;
use crate::expr::order::{compare, same};
use crate::expr::typing::{digits, is_temporal};
use crate::expr::{Context, Conversion, Expr, convert};
use crate::settings::ConfigError;
use crate::value::{Arena, Cell, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("=", 2..=2, |call| equality(call, true)),
    ("<>", 2..=2, |call| equality(call, false)),
    ("<", 2..=2, |call| ordering(call, Ordering::is_lt)),
    ("<=", 2..=2, |call| ordering(call, Ordering::is_le)),
    (">", 2..=2, |call| ordering(call, Ordering::is_gt)),
    (">=", 2..=2, |call| ordering(call, Ordering::is_ge)),
    ("IS NULL", 1..=1, |call| {
        call.returns(Type::Boolean, |_, value: Option<Cell>| {
            Ok(Cell::Bool(value.is_none()))
        })
    }),
    ("IS DISTINCT FROM", 2..=2, is_distinct),
    ("BETWEEN", 3..=3, |call| between(call, false)),
    ("BETWEEN SYMMETRIC", 3..=3, |call| between(call, true)),
    ("IN", 2..=MANY, is_in),
    ("NULLIF", 2..=2, null_if),
    ("GREATEST", 1..=MANY, |call| extreme(call, Greater)),
    ("LEAST", 1..=MANY, |call| extreme(call, Less)),
];

/// The call with arguments that can be compared, and the type of the first.
fn aligned(call: Call) -> Result<(Call, Type), ConfigError> {
    let args = comparable(call.args, &call.context)?;
    let ty = args[0].ty.clone();
    Ok((Call { args, ..call }, ty))
}

/// `(a, b) = (c, d)` means `a = c AND b = d`, so that a NULL field can make it unknown. `None` for other operands.
fn field_by_field(left: &Expr, right: &Expr, context: &Context) -> Option<ExprResult> {
    let (left, right) = left
        .args_of("ROW")
        .zip(right.args_of("ROW"))
        .filter(|(a, b)| a.len() == b.len())?;
    let tests = left
        .iter()
        .zip(right)
        .map(|(a, b)| resolve("=", vec![a.clone(), b.clone()], context));
    Some(
        tests
            .collect::<Result<_, _>>()
            .and_then(|tests| resolve("AND", tests, context)),
    )
}

fn equality(mut call: Call, wanted: bool) -> ExprResult {
    if let Some(equal) = field_by_field(&call.args[0], &call.args[1], &call.context) {
        return if wanted {
            equal
        } else {
            resolve("NOT", vec![equal?], &call.context)
        };
    }
    // Whether a time equals text that is no time is unknown, where `<` would fail.
    for (text, time) in [(0, 1), (1, 0)] {
        if call.ty(text).is_text()
            && call.args[text].constant().is_none()
            && is_temporal(call.ty(time))
        {
            call.args[text] = convert(
                call.args[text].clone(),
                call.ty(time),
                Conversion::TryCast,
                &call.context,
            )?;
        }
    }
    let (call, ty) = aligned(call)?;
    call.returns(Type::Boolean, move |arena, (a, b): (Cell, Cell)| {
        Ok(Cell::Bool(same(a, b, &ty, arena) == wanted))
    })
}

fn ordering(call: Call, test: impl Fn(Ordering) -> bool + Send + Sync + 'static) -> ExprResult {
    aligned(call)?
        .0
        .returns(Type::Boolean, move |arena, (a, b): (Cell, Cell)| {
            Ok(Cell::Bool(compare(a, arena, b, arena).is_some_and(&test)))
        })
}

fn is_distinct(call: Call) -> ExprResult {
    let (call, ty) = aligned(call)?;
    call.returns(
        Type::Boolean,
        move |arena, (a, b): (Option<Cell>, Option<Cell>)| {
            Ok(Cell::Bool(!same(
                a.unwrap_or_default(),
                b.unwrap_or_default(),
                &ty,
                arena,
            )))
        },
    )
}

fn between(call: Call, symmetric: bool) -> ExprResult {
    aligned(call)?.0.returns(
        Type::Boolean,
        move |arena, (value, low, high): (Cell, Option<Cell>, Option<Cell>)| {
            let at_most = |a: Option<Cell>, b: Option<Cell>| {
                Some(compare(a?, arena, b?, arena).is_some_and(Ordering::is_le))
            };
            let within = |low, high| match (at_most(low, Some(value)), at_most(Some(value), high)) {
                (Some(false), _) | (_, Some(false)) => Some(false),
                (above, below) => above.and(below),
            };
            let answer = match within(low, high) {
                straight @ (None | Some(false)) if symmetric => match within(high, low) {
                    Some(false) => straight,
                    reversed => reversed,
                },
                straight => straight,
            };
            Ok(answer.map_or(Cell::Null, Cell::Bool))
        },
    )
}

fn is_in(mut call: Call) -> ExprResult {
    let rows = call.args[1..]
        .iter()
        .map(|choice| field_by_field(&call.args[0], choice, &call.context));
    if let Some(tests) = rows.collect::<Option<Result<_, _>>>() {
        return resolve("OR", tests?, &call.context);
    }
    // In a list, Flink gives numbers the type of the text or FLOAT that they are compared with.
    let to = if call.ty(0).is_text() {
        Type::STRING
    } else {
        Type::Float
    };
    if (call.ty(0).is_text() || *call.ty(0) == to)
        && call.args.len() > 2
        && call.args[1..].iter().all(|arg| digits(&arg.ty).is_some())
    {
        call = (1..call.args.len()).try_fold(call, |call, index| call.cast(index, &to))?;
    }
    let (mut call, ty) = aligned(call)?;
    // Constants are sorted now and searched by halves, since generated lists run to thousands.
    let mut home = Arena::default();
    let mut sorted = Vec::new();
    let mut has_null = false;
    for choice in call
        .args
        .extract_if(1.., |choice| choice.constant().is_some() && !ty.is_nested())
    {
        match choice.eval(&[], &mut home).unwrap_or_default() {
            Cell::Null => has_null = true,
            cell if compare(cell, &home, cell, &home).is_some() => sorted.push(cell),
            _not_a_number => {}
        }
    }
    sorted.sort_by(|a, b| compare(*a, &home, *b, &home).unwrap_or(Equal));
    call.lazy(Type::Boolean, move |args, row, arena| {
        let value = args[0].eval(row, arena)?;
        if value.is_null() {
            return Ok(Cell::Null);
        }
        if sorted
            .binary_search_by(|choice| compare(*choice, &home, value, arena).unwrap_or(Less))
            .is_ok()
        {
            return Ok(Cell::Bool(true));
        }
        let mut unknown = has_null;
        for choice in &args[1..] {
            match choice.eval(row, arena)? {
                Cell::Null => unknown = true,
                choice if same(value, choice, &ty, arena) => return Ok(Cell::Bool(true)),
                _ => {}
            }
        }
        Ok(if unknown {
            Cell::Null
        } else {
            Cell::Bool(false)
        })
    })
}

fn null_if(call: Call) -> ExprResult {
    // The test reads the two values as a row of their own, so that neither is evaluated twice.
    let pair = (0..2)
        .map(|index| Expr::column(index, call.ty(index).clone()))
        .collect();
    let equal = resolve("=", pair, &call.context)?;
    let ty = call.ty(0).clone();
    call.returns(ty, move |arena, (value, other): (Cell, Option<Cell>)| {
        Ok(
            if equal.holds(&[value, other.unwrap_or_default()], arena)? {
                Cell::Null
            } else {
                value
            },
        )
    })
}

fn extreme(call: Call, wanted: Ordering) -> ExprResult {
    let (call, ty) = call.widen()?;
    call.lazy(ty, move |args, row, arena| {
        let mut best = args[0].eval(row, arena)?;
        for arg in &args[1..] {
            let value = arg.eval(row, arena)?;
            if !best.is_null()
                && (value.is_null() || compare(value, arena, best, arena) == Some(wanted))
            {
                best = value;
            }
        }
        Ok(best)
    })
}
