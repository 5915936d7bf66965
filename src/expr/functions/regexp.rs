//! Matching text against a pattern.

use super::Definition;
use super::map::build_map;
use crate::expr::Expr;
use crate::expr::call::{Call, ExprResult, Text, append, integer_literal};
use crate::expr::pattern::{Like, Regex};
use crate::settings::ConfigError;
use crate::value::{Cell, RecordError, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("LIKE", 2..=3, |call| like(call, Like::new)),
    ("SIMILAR TO", 2..=3, |call| like(call, Like::similar)),
    ("REGEXP", 2..=2, is_found),
    ("REGEXP_EXTRACT", 2..=3, extract),
    ("REGEXP_REPLACE", 3..=3, replace),
    ("STR_TO_MAP", 1..=3, text_to_map),
];

fn like(
    mut call: Call,
    compile: fn(&str, Option<char>) -> Result<Like, RecordError>,
) -> ExprResult {
    let escape = match call.args.split_off(2).first() {
        Some(escape) => Some(
            (escape.constant_text().and_then(|text| text.parse().ok()))
                .ok_or_else(|| ConfigError::new("ESCAPE must be one character in quotes"))?,
        ),
        None => None,
    };
    let compiled = call.compile(1, move |pattern| compile(pattern, escape))?;
    call.returns(
        Type::Boolean,
        move |arena, (text, pattern): (Text, Text)| {
            compiled.with(pattern, arena, |like, arena| {
                like.matches(arena.text(text.0)).map(Cell::Bool)
            })
        },
    )
}

/// In Flink an empty pattern is never found.
fn is_found(call: Call) -> ExprResult {
    let compiled = call.compile(1, Regex::new)?;
    call.returns(
        Type::Boolean,
        move |arena, (text, pattern): (Text, Text)| {
            let found = compiled.with(pattern, arena, |regex, arena| {
                regex.is_found(arena.text(text.0))
            })?;
            Ok(Cell::Bool(found && !pattern.0.is_empty()))
        },
    )
}

fn extract(call: Call) -> ExprResult {
    let compiled = call.compile(1, Regex::new)?;
    call.or_default(2, integer_literal(0)).returns(
        Type::STRING,
        move |arena, (text, pattern, group): (Text, Text, i64)| {
            compiled.with(pattern, arena, |regex, arena| {
                let Some(group) = usize::try_from(group)
                    .ok()
                    .filter(|group| *group < regex.groups())
                else {
                    return Ok(Cell::Null);
                };
                Ok(regex
                    .group(arena.text(text.0), group)?
                    .map_or(Cell::Null, |found| Cell::Text(text.0.part(found))))
            })
        },
    )
}

/// Flink 1.20 takes the replacement as plain text, `$1` included.
fn replace(call: Call) -> ExprResult {
    let compiled = call.compile(1, Regex::new)?;
    call.returns(
        Type::STRING,
        move |arena, (text, pattern, new): (Text, Text, Text)| {
            compiled.with(pattern, arena, |regex, arena| {
                arena.build_text(|arena, out| {
                    let text = arena.text(text.0);
                    let mut kept = 0;
                    for found in regex.matches(text) {
                        let found = found?;
                        out.extend_from_slice(&text.as_bytes()[kept..found.start]);
                        append(arena.text(new.0), arena, out)?;
                        kept = found.end;
                    }
                    append(&text[kept..], arena, out)
                })
            })
        },
    )
}

/// As Java's `split` does, into at most `limit` parts: an empty match at the start does not count.
fn split<'a>(text: &'a str, separator: &Regex, limit: usize) -> Result<Vec<&'a str>, RecordError> {
    let mut parts = Vec::new();
    let mut start = 0;
    for found in separator
        .matches(text)
        .filter(|found| *found != Ok(0..0))
        .take(limit - 1)
    {
        let found = found?;
        parts.push(&text[start..found.start]);
        start = found.end;
    }
    parts.push(&text[start..]);
    Ok(parts)
}

fn text_to_map(call: Call) -> ExprResult {
    let call = call
        .or_default(1, Expr::text(","))
        .or_default(2, Expr::text("="));
    let between_pairs = call.compile(1, Regex::new)?;
    let within_pair = call.compile(2, Regex::new)?;
    let ty = Type::Map(Type::STRING.into(), Type::STRING.into());
    call.returns(
        ty,
        move |arena, (text, between, within): (Text, Text, Text)| {
            between_pairs.with(between, arena, |between, arena| {
                within_pair.with(within, arena, |within, arena| {
                    let mut pairs = split(arena.text(text.0), between, usize::MAX)?;
                    while pairs.pop_if(|pair| pair.is_empty()).is_some() {}
                    let mut entries = Vec::with_capacity(pairs.len());
                    for pair in pairs {
                        let parts = split(pair, within, 2)?;
                        entries.push([0, 1].map(|index| {
                            parts
                                .get(index)
                                .map_or(Cell::Null, |part| text.slice(part, arena))
                        }));
                    }
                    build_map(entries, &Type::STRING, arena)
                })
            })
        },
    )
}
