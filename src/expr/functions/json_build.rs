//! Writing values as JSON text. Unlike the `json` format, these functions sort an object's members by name.

use super::{Definition, MANY};
use crate::expr::Expr;
use crate::expr::call::{Call, ExprResult, Text, eval_all};
use crate::expr::cast::part;
use crate::settings::ConfigError;
use crate::value::json::{Style, write_string};
use crate::value::text::write_integer;
use crate::value::{Arena, Cell, Decimal, RecordError, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("JSON_STRING", 1..=1, json_string),
    ("JSON_OBJECT", 1..=MANY, object),
    ("JSON_ARRAY", 1..=MANY, array),
];

/// A value and its type. Without a type it is text that is JSON already.
type TypedCell<'a> = (Cell, Option<&'a Type>);

fn typed(arg: &Expr, value: Cell) -> TypedCell<'_> {
    let is_json = arg
        .args_of("JSON_OBJECT")
        .or(arg.args_of("JSON_ARRAY"))
        .is_some();
    (value, (!is_json).then_some(&arg.ty))
}

fn json_string(call: Call) -> ExprResult {
    call.lazy(Type::STRING, |args, row, arena| {
        match args[0].eval(row, arena)? {
            Cell::Null => Ok(Cell::Null),
            value => arena.build_text(|arena, out| write_value(typed(&args[0], value), arena, out)),
        }
    })
}

fn array(mut call: Call) -> ExprResult {
    let keeps_null = call.keyword(0)? == "NULL";
    call.unfolded(Type::STRING, move |args, row, arena| {
        let values = eval_all(args, row, arena)?;
        arena.build_text(|arena, out| {
            let elements = args
                .iter()
                .zip(arena.list(values))
                .filter(|(_, value)| keeps_null || !value.is_null());
            write_array(elements.map(|(arg, value)| typed(arg, *value)), arena, out)
        })
    })
}

fn object(mut call: Call) -> ExprResult {
    let keeps_null = call.keyword(0)? == "NULL";
    if call.args.len() % 2 == 1 {
        return Err(ConfigError::new(
            "`JSON_OBJECT` takes a value after each key",
        ));
    }
    (0..call.args.len())
        .step_by(2)
        .try_fold(call, Call::expect::<Text>)?
        .unfolded(Type::STRING, move |args, row, arena| {
            let values = eval_all(args, row, arena)?;
            arena.build_text(|arena, out| {
                let members = (args
                    .as_chunks()
                    .0
                    .iter()
                    .zip(arena.list(values).as_chunks().0))
                .filter(|(_, [_, value])| keeps_null || !value.is_null())
                .map(|([_, arg], [key, value])| Ok((name(*key, arena)?, typed(arg, *value))));
                write_object(members.collect::<Result<_, RecordError>>()?, arena, out)
            })
        })
}

fn name(key: Cell, arena: &Arena) -> Result<&str, RecordError> {
    match key {
        Cell::Text(span) => Ok(arena.text(span)),
        _ => Err(RecordError::new(
            "the key of a JSON object must be text, and not NULL",
        )),
    }
}

fn write_value(
    (value, ty): TypedCell,
    arena: &Arena,
    out: &mut Vec<u8>,
) -> Result<(), RecordError> {
    arena.make_room(out.len())?;
    match (value, ty) {
        (Cell::Text(json), None) => out.extend_from_slice(arena.text(json).as_bytes()),
        (Cell::Decimal(value), _) => write_decimal(value, out),
        (Cell::List(items), Some(ty)) => {
            let items = arena.list(items);
            let item = |index| (items[index], Some(part(ty, index)));
            match ty {
                Type::Row(fields) => {
                    write_object(
                        fields
                            .iter()
                            .map(|field| &*field.name)
                            .zip((0..items.len()).map(item))
                            .collect(),
                        arena,
                        out,
                    )?;
                }
                Type::Map(..) => {
                    let members = (1..items.len())
                        .step_by(2)
                        .map(|index| Ok((name(items[index - 1], arena)?, item(index))));
                    write_object(members.collect::<Result<_, RecordError>>()?, arena, out)?;
                }
                _ => write_array((0..items.len()).map(item), arena, out)?,
            }
        }
        _ => Style {
            iso_timestamps: true,
            ..Style::default()
        }
        .write(value, ty.unwrap_or(&Type::Null), arena, out)?,
    }
    Ok(())
}

/// Writes `items` between `brackets`, with commas.
pub fn write_list<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<(), RecordError>,
) -> Result<(), RecordError> {
    out.push(brackets[0]);
    for item in items {
        write(item, out)?;
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(brackets[1]);
    Ok(())
}

fn write_array<'a>(
    elements: impl Iterator<Item = TypedCell<'a>>,
    arena: &Arena,
    out: &mut Vec<u8>,
) -> Result<(), RecordError> {
    write_list(b"[]", elements, out, |element, out| {
        write_value(element, arena, out)
    })
}

/// Of several members with one name, the last stays.
fn write_object(
    mut members: Vec<(&str, TypedCell)>,
    arena: &Arena,
    out: &mut Vec<u8>,
) -> Result<(), RecordError> {
    members.reverse();
    members.sort_by_key(|(name, _)| *name);
    members.dedup_by_key(|(name, _)| *name);
    write_list(b"{}", members, out, |(name, value), out| {
        write_string(name, out);
        out.push(b':');
        write_value(value, arena, out)
    })
}

/// As Java prints a decimal without its trailing zeros: `1.5`, `1E+2`, `1.2E-8`.
fn write_decimal(value: Decimal, out: &mut Vec<u8>) {
    let value = value.trimmed();
    let digits = value
        .unscaled()
        .unsigned_abs()
        .checked_ilog10()
        .unwrap_or(0) as u8;
    let exponent = i64::from(digits) - i64::from(value.scale());
    if value.unscaled() == 0 || (value.unscaled() % 10 != 0 && exponent >= -6) {
        return value.write(out);
    }
    Decimal::new(value.unscaled(), digits).trimmed().write(out);
    out.extend_from_slice(if exponent < 0 { b"E" } else { b"E+" });
    write_integer(exponent, out);
}
