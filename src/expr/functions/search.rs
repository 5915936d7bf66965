//! Looking for text within text, and testing what text is made of.

use super::Definition;
use super::string::{char_count, offset};
use crate::expr::call::{Call, ExprResult, Text, append, integer_literal};
use crate::expr::cast::parse_float;
use crate::value::{Cell, RecordError, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("POSITION", 2..=3, position),
    ("LOCATE", 2..=3, position),
    ("INSTR", 2..=4, instr),
    ("REPLACE", 3..=3, replace),
    ("SPLIT_INDEX", 3..=3, split_index),
    ("SPLIT", 2..=2, split),
    ("IS_DIGIT", 1..=1, |call| {
        looks_like(call, Type::is_integer, |text| text.chars().all(is_digit))
    }),
    ("IS_ALPHA", 1..=1, |call| {
        looks_like(
            call,
            |_| false,
            |text| text.chars().all(char::is_alphabetic),
        )
    }),
    ("IS_DECIMAL", 1..=1, |call| {
        looks_like(call, Type::is_numeric, |text| {
            parse_float::<f64>(text).is_ok() || text.chars().all(is_digit)
        })
    }),
];

/// Positions count characters from 1, and 0 means that it is not there.
fn find(text: &str, wanted: &str, from: i64) -> i64 {
    let start = if wanted.is_empty() {
        0
    } else {
        offset(text, from.saturating_sub(1))
    };
    text[start..]
        .find(wanted)
        .map_or(0, |at| char_count(&text[..start + at]) + 1)
}

fn position(call: Call) -> ExprResult {
    call.or_default(2, integer_literal(1)).returns(
        Type::Int,
        |arena, (wanted, text, from): (Text, Text, i64)| {
            Ok(Cell::Int(find(
                arena.text(text.0),
                arena.text(wanted.0),
                from,
            )))
        },
    )
}

/// Occurrences may overlap. A negative start searches backwards from the end.
fn instr(call: Call) -> ExprResult {
    let call = call
        .or_default(2, integer_literal(1))
        .or_default(3, integer_literal(1));
    call.returns(
        Type::Int,
        |arena, (text, wanted, from, occurrence): (Text, Text, i64, i64)| {
            let text = arena.text(text.0);
            let wanted = arena.text(wanted.0);
            let skipped = usize::try_from(occurrence.saturating_sub(1))
                .map_err(|_| RecordError::new("the occurrence must be 1 or more"))?;
            let starts = |at: &usize| text.get(*at..).is_some_and(|rest| rest.starts_with(wanted));
            let found = match from {
                0 => None,
                _ if wanted.is_empty() => Some(if from > 0 { 0 } else { text.len() }),
                1.. => (offset(text, from - 1)..text.len())
                    .filter(starts)
                    .nth(skipped),
                _ => {
                    let end = offset(text, char_count(text) + from + 1);
                    (0..(end + 1).saturating_sub(wanted.len()))
                        .rev()
                        .filter(starts)
                        .nth(skipped)
                }
            };
            Ok(Cell::Int(found.map_or(0, |at| char_count(&text[..at]) + 1)))
        },
    )
}

fn replace(call: Call) -> ExprResult {
    call.returns(
        Type::STRING,
        |arena, (text, old, new): (Text, Text, Text)| {
            arena.build_text(|arena, out| {
                let mut before = "";
                arena
                    .text(text.0)
                    .split(arena.text(old.0))
                    .try_for_each(|kept| {
                        out.extend_from_slice(
                            std::mem::replace(&mut before, arena.text(new.0)).as_bytes(),
                        );
                        append(kept, arena, out)
                    })
            })
        },
    )
}

/// An empty separator stands for white space, and a number for the character with that code.
fn split_index(mut call: Call) -> ExprResult {
    if call.ty(1).is_integer() {
        call.args[1] = super::resolve("CHR", vec![call.args[1].clone()], &call.context)?;
    }
    call.returns(
        Type::STRING,
        |arena, (text, separator, index): (Text, Text, i64)| {
            let whole = arena.text(text.0);
            let index = usize::try_from(index).unwrap_or(usize::MAX);
            let part = match arena.text(separator.0) {
                _ if whole.is_empty() => None,
                "" => whole.split(char::is_whitespace).nth(index),
                separator => whole.split(separator).nth(index),
            };
            Ok(part.map_or(Cell::Null, |part| text.slice(part, arena)))
        },
    )
}

/// An empty separator gives the characters.
fn split(call: Call) -> ExprResult {
    call.returns(
        Type::Array(Type::STRING.into()),
        |arena, (text, separator): (Text, Text)| {
            let count = match (arena.text(text.0), arena.text(separator.0)) {
                ("", _) => 0,
                (whole, "") => whole.chars().count(),
                (whole, separator) => whole.split(separator).count(),
            };
            arena.make_room(count * size_of::<Cell>())?;
            let parts = arena.add_nulls(count);
            let mut start = 0;
            for index in 0..count {
                let rest = &arena.text(text.0)[start..];
                let length = if separator.0.is_empty() {
                    Some(offset(rest, 1))
                } else {
                    rest.find(arena.text(separator.0))
                };
                let end = start + length.unwrap_or(rest.len());
                arena.set(parts, index, Cell::Text(text.0.part(start..end)));
                start = end + separator.0.len();
            }
            Ok(Cell::List(parts))
        },
    )
}

/// A decimal digit: ASCII, full-width, Arabic or Devanagari.
fn is_digit(next: char) -> bool {
    matches!(next, '0'..='9' | '０'..='９' | '\u{660}'..='\u{669}' | '\u{6F0}'..='\u{6F9}' | '\u{966}'..='\u{96F}')
}

/// Text is tested, another value is judged by its type, and NULL is FALSE.
fn looks_like(call: Call, by_type: fn(&Type) -> bool, test: fn(&str) -> bool) -> ExprResult {
    let by_type = by_type(call.ty(0));
    call.returns(Type::Boolean, move |arena, value: Option<Cell>| {
        Ok(Cell::Bool(match value {
            Some(Cell::Text(span)) => !span.is_empty() && test(arena.text(span)),
            value => value.is_some() && by_type,
        }))
    })
}
