//! Making arrays, maps and rows, and reaching into them.

use super::map::build_map;
use super::{Definition, MANY};
use crate::expr::call::{Call, CellResult, ExprResult, List, eval_all};
use crate::expr::order::same;
use crate::expr::{Conversion, Expr, convert, field};
use crate::settings::ConfigError;
use crate::value::{Arena, Cell, Field, RecordError, Type, name};

pub const FUNCTIONS: &[Definition] = &[
    ("ARRAY", 1..=MANY, array),
    ("MAP", 2..=MANY, map),
    ("ROW", 1..=MANY, row),
    ("ITEM", 2..=2, item),
    ("CARDINALITY", 1..=1, cardinality),
    ("ELEMENT", 1..=1, sole_element),
    ("TYPEOF", 1..=2, type_of),
    ("CURRENT_DATABASE", 0..=0, |_| {
        Ok(Expr {
            ty: Type::STRING,
            ..Expr::text("default_database")
        })
    }),
];

fn listed(args: &[Expr], row: &[Cell], arena: &mut Arena) -> CellResult {
    eval_all(args, row, arena).map(Cell::List)
}

fn array(call: Call) -> ExprResult {
    let all = 0..call.args.len();
    let (call, element) = call.unify(all)?;
    call.lazy(Type::Array(element.into()), listed)
}

fn row(call: Call) -> ExprResult {
    let fields = call
        .args
        .iter()
        .enumerate()
        .map(|(index, arg)| Field::new(format!("EXPR${index}"), arg.ty.clone()));
    let ty = Type::Row(fields.collect());
    call.unfolded(ty, listed)
}

fn map(call: Call) -> ExprResult {
    let count = call.args.len();
    if count % 2 == 1 {
        return Err(ConfigError::new("`MAP` takes a value after each key"));
    }
    let (call, key) = call.unify((0..count).step_by(2))?;
    let (call, value) = call.unify((1..count).step_by(2))?;
    call.lazy(
        Type::Map(key.clone().into(), value.into()),
        move |args, row, arena| {
            let entries = eval_all(args, row, arena)?;
            build_map(arena.list(entries).as_chunks().0.to_vec(), &key, arena)
        },
    )
}

fn item(mut call: Call) -> ExprResult {
    match call.ty(0).clone() {
        Type::Array(element) => {
            if call.args[1]
                .constant_integer()
                .is_some_and(|position| position < 1)
            {
                return Err(ConfigError::new("an array's first element is [1]"));
            }
            call.returns(*element, |arena, (array, position): (List, i64)| {
                let index = usize::try_from(position.saturating_sub(1)).ok();
                Ok(index
                    .and_then(|index| arena.list(array.0).get(index).copied())
                    .unwrap_or_default())
            })
        }
        Type::Map(key_type, value) => {
            call.args[1] = convert(
                call.args[1].clone(),
                &key_type,
                Conversion::Key,
                &call.context,
            )?;
            call.returns(*value, move |arena, (map, wanted): (List, Cell)| {
                let entry = arena
                    .list(map.0)
                    .as_chunks()
                    .0
                    .iter()
                    .rfind(|[key, _]| same(*key, wanted, &key_type, arena));
                Ok(entry.map_or(Cell::Null, |[_, value]| *value))
            })
        }
        Type::Row(fields) => {
            let position = call.args[1].constant_integer();
            let index = match call.args[1].constant_text() {
                Some(wanted) => name::position(wanted, fields.iter().map(|field| &*field.name)),
                None => (1..).take(fields.len()).position(|at| position == Some(at)),
            };
            let index = index.ok_or_else(|| {
                call.mismatch()
                    .help("name one of the row's fields, as row.field")
            })?;
            Ok(field(call.args.swap_remove(0), index))
        }
        other => Err(ConfigError::new(format!(
            "only an ARRAY, MAP or ROW takes […], and this is {other}"
        ))),
    }
}

fn cardinality(call: Call) -> ExprResult {
    let cells_per_item = match call.ty(0) {
        Type::Array(_) => 1,
        Type::Map(..) => 2,
        _ => return Err(call.mismatch()),
    };
    call.returns(Type::Int, move |_, list: List| {
        Ok(Cell::Int((list.0.len() / cells_per_item) as i64))
    })
}

fn sole_element(call: Call) -> ExprResult {
    let element = super::array::element_type(&call)?;
    call.returns(element, |arena, array: List| match arena.list(array.0) {
        [] => Ok(Cell::Null),
        [only] => Ok(*only),
        several => Err(RecordError::new(format!(
            "the array has {} elements, and may have one at most",
            several.len()
        ))),
    })
}

fn type_of(call: Call) -> ExprResult {
    let never_null = call.args[0]
        .constant()
        .is_some_and(|(cell, _)| !cell.is_null());
    let name = format!(
        "{}{}",
        call.ty(0),
        if never_null { " NOT NULL" } else { "" }
    );
    Ok(Expr {
        ty: Type::STRING,
        ..Expr::text(&name)
    })
}
