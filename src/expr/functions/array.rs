//! Functions of arrays. Within an array, NULL equals NULL.

use std::cmp::Ordering;

use super::string::join;
use super::{Definition, MANY};
use crate::expr::Expr;
use crate::expr::call::{Call, CellResult, ExprResult, List, Text, eval_all, integer_literal};
use crate::expr::order::{Positions, same, sort_order};
use crate::expr::typing::widest_type;
use crate::settings::ConfigError;
use crate::value::{Arena, ArenaRange, Cell, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("ARRAY_CONTAINS", 2..=2, contains),
    ("ARRAY_POSITION", 2..=2, position),
    ("ARRAY_APPEND", 2..=2, |call| extend(call, false)),
    ("ARRAY_PREPEND", 2..=2, |call| extend(call, true)),
    ("ARRAY_REMOVE", 2..=2, remove),
    ("ARRAY_REVERSE", 1..=1, reverse),
    ("ARRAY_SLICE", 2..=3, slice),
    ("ARRAY_SORT", 1..=3, sort),
    ("ARRAY_MIN", 1..=1, |call| extreme(call, Ordering::Less)),
    ("ARRAY_MAX", 1..=1, |call| extreme(call, Ordering::Greater)),
    ("ARRAY_JOIN", 2..=3, array_join),
    ("ARRAY_CONCAT", 1..=MANY, concat),
    ("ARRAY_DISTINCT", 1..=1, distinct),
    ("ARRAY_UNION", 2..=2, |call| {
        distinct(Call {
            name: call.name,
            context: call.context,
            args: vec![concat(call)?],
        })
    }),
    ("ARRAY_EXCEPT", 2..=2, |call| subtract(call, false)),
    ("ARRAY_INTERSECT", 2..=2, |call| subtract(call, true)),
];

pub fn element_type(call: &Call) -> Result<Type, ConfigError> {
    match call.ty(0) {
        Type::Array(element) => Ok(Type::clone(element)),
        _ => Err(call.mismatch().help("the first argument must be an array")),
    }
}

fn array_of(element: &Type) -> Type {
    Type::Array(element.clone().into())
}

/// For a call with an array and a value: casts both to one type of element.
fn with_element(call: Call) -> Result<(Call, Type), ConfigError> {
    let element =
        widest_type([&element_type(&call)?, call.ty(1)]).ok_or_else(|| call.mismatch())?;
    Ok((
        call.cast(0, &array_of(&element))?.cast(1, &element)?,
        element,
    ))
}

/// A new list of up to `most` cells, each from `pick`, which skips a position by giving `None`.
pub fn gather(
    most: usize,
    arena: &mut Arena,
    mut pick: impl FnMut(usize, &Arena) -> Option<Cell>,
) -> CellResult {
    arena.make_room(most * size_of::<Cell>())?;
    let list = arena.add_nulls(most);
    let mut length = 0;
    for index in 0..most {
        if let Some(cell) = pick(index, arena) {
            arena.set(list, length, cell);
            length += 1;
        }
    }
    Ok(Cell::List(list.part(0..length)))
}

fn keep(
    array: ArenaRange,
    arena: &mut Arena,
    mut test: impl FnMut(Cell, &Arena) -> bool,
) -> CellResult {
    gather(array.len(), arena, |index, arena| {
        Some(arena.list(array)[index]).filter(|item| test(*item, arena))
    })
}

fn contains(call: Call) -> ExprResult {
    let (call, element) = with_element(call)?;
    call.returns(
        Type::Boolean,
        move |arena, (array, wanted): (List, Option<Cell>)| {
            Ok(Cell::Bool(arena.list(array.0).iter().any(|item| {
                same(*item, wanted.unwrap_or_default(), &element, arena)
            })))
        },
    )
}

fn position(call: Call) -> ExprResult {
    let (call, element) = with_element(call)?;
    call.returns(Type::Int, move |arena, (array, wanted): (List, Cell)| {
        let index = arena
            .list(array.0)
            .iter()
            .position(|item| same(*item, wanted, &element, arena));
        Ok(Cell::Int(index.map_or(0, |index| index as i64 + 1)))
    })
}

fn extend(call: Call, in_front: bool) -> ExprResult {
    let (call, element) = with_element(call)?;
    call.returns(
        array_of(&element),
        move |arena, (array, new): (List, Option<Cell>)| {
            gather(array.0.len() + 1, arena, |index, arena| {
                let old = index
                    .checked_sub(in_front.into())
                    .and_then(|index| arena.list(array.0).get(index).copied());
                old.or(new).or(Some(Cell::Null))
            })
        },
    )
}

fn remove(call: Call) -> ExprResult {
    let (call, element) = with_element(call)?;
    call.returns(
        array_of(&element),
        move |arena, (array, unwanted): (List, Option<Cell>)| {
            keep(array.0, arena, |item, arena| {
                !same(item, unwanted.unwrap_or_default(), &element, arena)
            })
        },
    )
}

fn reverse(call: Call) -> ExprResult {
    let ty = array_of(&element_type(&call)?);
    call.returns(ty, |arena, array: List| {
        gather(array.0.len(), arena, |index, arena| {
            arena.list(array.0).iter().nth_back(index).copied()
        })
    })
}

/// Both ends are included. A negative one counts from the end, and 0 means 1.
fn slice(call: Call) -> ExprResult {
    let ty = array_of(&element_type(&call)?);
    call.or_default(2, integer_literal(i32::MAX)).returns(
        ty,
        |_, (array, first, last): (List, i64, i64)| {
            let length = array.0.len() as i64;
            let absolute = |position: i64| {
                if position < 0 {
                    position + length + 1
                } else {
                    position
                }
            };
            let end = if absolute(last) == 0 {
                1
            } else {
                absolute(last)
            }
            .clamp(0, length);
            Ok(Cell::List(array.0.part(
                (absolute(first) - 1).clamp(0, end) as usize..end as usize,
            )))
        },
    )
}

fn sort(call: Call) -> ExprResult {
    let ty = array_of(&element_type(&call)?);
    let call = call.or_default(1, Expr::literal(Cell::Bool(true), Type::Boolean));
    let ascending = call.args[1].clone();
    call.or_default(2, ascending).returns(
        ty,
        |arena, (array, ascending, nulls_first): (List, bool, bool)| {
            let mut items = arena.list(array.0).to_vec();
            items.sort_by(|a, b| {
                let forwards = if a.is_null() || b.is_null() {
                    nulls_first
                } else {
                    ascending
                };
                if forwards {
                    sort_order(*a, *b, arena)
                } else {
                    sort_order(*b, *a, arena)
                }
            });
            Ok(arena.add_list(items))
        },
    )
}

fn extreme(call: Call, wanted: Ordering) -> ExprResult {
    let element = element_type(&call)?;
    call.returns(element, move |arena, array: List| {
        let values = arena
            .list(array.0)
            .iter()
            .copied()
            .filter(|item| !item.is_null());
        Ok(values
            .reduce(|best, next| {
                if sort_order(next, best, arena) == wanted {
                    next
                } else {
                    best
                }
            })
            .unwrap_or_default())
    })
}

fn array_join(call: Call) -> ExprResult {
    fn joined(array: List, separator: Text, for_null: Cell, arena: &mut Arena) -> CellResult {
        arena.build_text(|arena, out| {
            let items = arena
                .list(array.0)
                .iter()
                .map(|item| if item.is_null() { for_null } else { *item });
            join(items, arena.text(separator.0), arena, out)
        })
    }
    element_type(&call)?;
    let call = call.cast(0, &array_of(&Type::STRING))?;
    if call.args.len() == 2 {
        return call.returns(Type::STRING, |arena, (array, separator)| {
            joined(array, separator, Cell::Null, arena)
        });
    }
    call.returns(
        Type::STRING,
        |arena, (array, separator, for_null): (List, Text, Text)| {
            joined(array, separator, Cell::Text(for_null.0), arena)
        },
    )
}

/// The cells of every list in `lists`, or `None` if one is NULL.
pub fn flatten(lists: ArenaRange, arena: &Arena) -> Option<Vec<Cell>> {
    arena
        .list(lists)
        .iter()
        .try_fold(Vec::new(), |mut all, list| {
            let Cell::List(items) = list else { return None };
            all.extend_from_slice(arena.list(*items));
            Some(all)
        })
}

fn concat(call: Call) -> ExprResult {
    element_type(&call)?;
    let (call, ty) = call.widen()?;
    call.lazy(ty, |args, row, arena| {
        let Some(all) = flatten(eval_all(args, row, arena)?, arena) else {
            return Ok(Cell::Null);
        };
        gather(all.len(), arena, |index, _| Some(all[index]))
    })
}

fn distinct(call: Call) -> ExprResult {
    let element = element_type(&call)?;
    call.returns(array_of(&element), move |arena, array: List| {
        let mut seen = Positions::new(&element);
        keep(array.0, arena, |item, arena| {
            seen.add(item, arena).is_none()
        })
    })
}

/// Keeps, once each, the first array's elements that the second has (`shared`) or lacks.
fn subtract(call: Call, shared: bool) -> ExprResult {
    let (call, ty) = call.widen()?;
    let element = element_type(&call)?;
    call.returns(ty, move |arena, (array, other): (List, List)| {
        let mut others = Positions::new(&element);
        let mut seen = Positions::new(&element);
        for item in arena.list(other.0) {
            others.add(*item, arena);
        }
        keep(array.0, arena, |item, arena| {
            others.contains(item, arena) == shared && seen.add(item, arena).is_none()
        })
    })
}
