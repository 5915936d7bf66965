//! Functions of maps.

use super::array::{element_type, flatten, gather};
use super::{Definition, MANY};
use crate::expr::call::{Call, CellResult, ExprResult, List, eval_all};
use crate::expr::in_flink_order;
use crate::expr::order::Positions;
use crate::settings::ConfigError;
use crate::value::{Arena, ArenaRange, Cell, Field, RecordError, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("MAP_KEYS", 1..=1, |call| {
        listing(call, |key, _| key, |entry, arena| arena.list(entry)[0])
    }),
    ("MAP_VALUES", 1..=1, |call| {
        listing(call, |_, value| value, |entry, arena| arena.list(entry)[1])
    }),
    ("MAP_ENTRIES", 1..=1, |call| {
        listing(
            call,
            |key, value| Type::Row(vec![Field::new("key", key), Field::new("value", value)]),
            |entry, _| Cell::List(entry),
        )
    }),
    ("MAP_UNION", 1..=MANY, union),
    ("MAP_FROM_ARRAYS", 2..=2, from_arrays),
];

/// Of several entries with one key, the last one's value stays.
pub fn build_map(entries: Vec<[Cell; 2]>, key_type: &Type, arena: &mut Arena) -> CellResult {
    arena.make_room(size_of_val(entries.as_slice()))?;
    let mut keys = Positions::new(key_type);
    let mut kept = Vec::with_capacity(entries.len());
    for entry in entries {
        match keys.add(entry[0], arena) {
            Some(earlier) => kept[earlier] = entry,
            None => kept.push(entry),
        }
    }
    Ok(arena.add_list(kept.into_flattened()))
}

fn entry_types(call: &Call) -> Result<(Type, Type), ConfigError> {
    match call.ty(0) {
        Type::Map(key, value) => Ok((Type::clone(key), Type::clone(value))),
        _ => Err(call.mismatch().help("the first argument must be a map")),
    }
}

fn listing(
    mut call: Call,
    element: fn(Type, Type) -> Type,
    pick: fn(ArenaRange, &Arena) -> Cell,
) -> ExprResult {
    let (key, value) = entry_types(&call)?;
    call.args = call.args.into_iter().map(in_flink_order).collect();
    call.returns(
        Type::Array(element(key, value).into()),
        move |arena, map: List| {
            gather(map.0.len() / 2, arena, |index, arena| {
                Some(pick(map.0.part(index * 2..index * 2 + 2), arena))
            })
        },
    )
}

fn union(call: Call) -> ExprResult {
    let (call, ty) = call.widen()?;
    let (key, _) = entry_types(&call)?;
    call.lazy(ty, move |args, row, arena| {
        let Some(all) = flatten(eval_all(args, row, arena)?, arena) else {
            return Ok(Cell::Null);
        };
        build_map(all.as_chunks().0.to_vec(), &key, arena)
    })
}

fn from_arrays(call: Call) -> ExprResult {
    let (key, Type::Array(value)) = (element_type(&call)?, call.ty(1).clone()) else {
        return Err(call.mismatch());
    };
    call.returns(
        Type::Map(key.clone().into(), value),
        move |arena, (keys, values): (List, List)| {
            if keys.0.len() != values.0.len() {
                return Err(RecordError::new(format!(
                    "there are {} keys and {} values",
                    keys.0.len(),
                    values.0.len()
                )));
            }
            build_map(
                arena
                    .list(keys.0)
                    .iter()
                    .zip(arena.list(values.0))
                    .map(|(key, value)| [*key, *value])
                    .collect(),
                &key,
                arena,
            )
        },
    )
}
