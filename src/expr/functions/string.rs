//! Making text from text. A result that is a part of its argument is not copied.

use super::{Definition, MANY};
use crate::expr::Expr;
use crate::expr::call::{Call, CellResult, ExprResult, Text, append, eval_all, integer_literal};
use crate::expr::cast::written;
use crate::value::{Arena, Cell, RecordError, Type};

pub const FUNCTIONS: &[Definition] = &[
    ("||", 2..=2, concat),
    ("CONCAT", 1..=MANY, concat),
    ("CONCAT_WS", 1..=MANY, concat_with_separator),
    ("CHAR_LENGTH", 1..=1, length),
    ("CHARACTER_LENGTH", 1..=1, length),
    ("UPPER", 1..=1, |call| {
        recase(call, <[u8]>::make_ascii_uppercase, str::to_uppercase)
    }),
    ("LOWER", 1..=1, |call| {
        recase(call, <[u8]>::make_ascii_lowercase, str::to_lowercase)
    }),
    ("INITCAP", 1..=1, initial_capitals),
    ("TRIM", 3..=3, trim),
    ("LTRIM", 1..=2, |call| trim_ends(call, true, false)),
    ("RTRIM", 1..=2, |call| trim_ends(call, false, true)),
    ("SUBSTRING", 2..=3, substring),
    ("SUBSTR", 2..=3, substring),
    ("LEFT", 2..=2, |call| {
        cut(call, |text, count| &text[..offset(text, count)])
    }),
    ("RIGHT", 2..=2, |call| {
        cut(call, |text, count| {
            &text[offset(text, char_count(text).saturating_sub(count))..]
        })
    }),
    ("LPAD", 3..=3, |call| pad(call, true)),
    ("RPAD", 3..=3, |call| pad(call, false)),
    ("OVERLAY", 3..=4, overlay),
    ("REPEAT", 2..=2, repeat),
    ("REVERSE", 1..=1, reverse),
    ("ASCII", 1..=1, ascii),
    ("CHR", 1..=1, character),
];

#[inline]
pub fn char_count(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Where the first `count` characters end.
#[inline]
pub fn offset(text: &str, count: i64) -> usize {
    let count = usize::try_from(count).unwrap_or(0);
    match text.as_bytes().get(..count) {
        None => text.len(),
        Some(start) if start.is_ascii() => count,
        Some(_) => text
            .char_indices()
            .nth(count)
            .map_or(text.len(), |(at, _)| at),
    }
}

/// Writes the texts among `cells`, with `separator` between them.
pub fn join(
    cells: impl Iterator<Item = Cell>,
    separator: &str,
    arena: &Arena,
    out: &mut Vec<u8>,
) -> Result<(), RecordError> {
    let mut before = "";
    for cell in cells {
        if let Cell::Text(span) = cell {
            out.extend_from_slice(std::mem::replace(&mut before, separator).as_bytes());
            append(arena.text(span), arena, out)?;
        }
    }
    Ok(())
}

fn concat(call: Call) -> ExprResult {
    call.expect_all::<Text>()?
        .lazy(Type::STRING, |args, row, arena| {
            let parts = eval_all(args, row, arena)?;
            if arena.list(parts).iter().any(Cell::is_null) {
                return Ok(Cell::Null);
            }
            arena.build_text(|arena, out| join(arena.list(parts).iter().copied(), "", arena, out))
        })
}

fn concat_with_separator(call: Call) -> ExprResult {
    call.expect_all::<Text>()?
        .lazy(Type::STRING, |args, row, arena| {
            let Cell::Text(separator) = args[0].eval(row, arena)? else {
                return Ok(Cell::Null);
            };
            let parts = eval_all(&args[1..], row, arena)?;
            arena.build_text(|arena, out| {
                join(
                    arena.list(parts).iter().copied(),
                    arena.text(separator),
                    arena,
                    out,
                )
            })
        })
}

fn length(call: Call) -> ExprResult {
    call.returns(Type::Int, |arena, text: Text| {
        Ok(Cell::Int(char_count(arena.text(text.0))))
    })
}

fn rewrite(call: Call, write: impl Fn(&str, &mut Vec<u8>) + Send + Sync + 'static) -> ExprResult {
    call.returns(Type::STRING, move |arena, text: Text| {
        written(arena, |arena, out| write(arena.text(text.0), out))
    })
}

fn recase(call: Call, ascii: fn(&mut [u8]), unicode: fn(&str) -> String) -> ExprResult {
    rewrite(call, move |text, out| {
        if text.is_ascii() {
            out.extend_from_slice(text.as_bytes());
            ascii(out);
        } else {
            out.extend_from_slice(unicode(text).as_bytes());
        }
    })
}

/// A word is a run of ASCII letters and digits.
fn initial_capitals(call: Call) -> ExprResult {
    rewrite(call, |text, out| {
        for byte in text.bytes() {
            let in_word = out.last().is_some_and(u8::is_ascii_alphanumeric);
            out.push(if in_word {
                byte.to_ascii_lowercase()
            } else {
                byte.to_ascii_uppercase()
            });
        }
    })
}

fn reverse(call: Call) -> ExprResult {
    rewrite(call, |text, out| {
        text.chars().rev().for_each(|next| push_char(next, out))
    })
}

pub fn push_char(next: char, out: &mut Vec<u8>) {
    out.extend_from_slice(next.encode_utf8(&mut [0; 4]).as_bytes());
}

fn trim(mut call: Call) -> ExprResult {
    let side = call.keyword(0)?;
    call.args.swap(0, 1);
    trim_ends(call, side != "TRAILING", side != "LEADING")
}

fn trim_ends(call: Call, start: bool, end: bool) -> ExprResult {
    call.or_default(1, Expr::text(" ")).returns(
        Type::STRING,
        move |arena, (text, unwanted): (Text, Text)| {
            let unwanted = arena.text(unwanted.0);
            let is_unwanted = |next| unwanted.chars().any(|other| other == next);
            let kept = arena.text(text.0);
            let kept = if start {
                kept.trim_start_matches(is_unwanted)
            } else {
                kept
            };
            Ok(text.slice(
                if end {
                    kept.trim_end_matches(is_unwanted)
                } else {
                    kept
                },
                arena,
            ))
        },
    )
}

fn substring(call: Call) -> ExprResult {
    call.or_default(2, integer_literal(i32::MAX)).returns(
        Type::STRING,
        |arena, (text, start, count): (Text, i64, i64)| {
            let whole = arena.text(text.0);
            let skipped = if start < 0 {
                char_count(whole) + start
            } else {
                (start - 1).max(0)
            };
            let rest = &whole[offset(whole, skipped)..];
            Ok(if count < 0 {
                Cell::Null
            } else {
                text.slice(
                    &rest[..offset(rest, if skipped < 0 { 0 } else { count })],
                    arena,
                )
            })
        },
    )
}

fn cut(call: Call, part: fn(&str, i64) -> &str) -> ExprResult {
    call.returns(Type::STRING, move |arena, (text, count): (Text, i64)| {
        Ok(text.slice(part(arena.text(text.0), count), arena))
    })
}

/// LPAD, RPAD and OVERLAY count UTF-16 units, as Java does. Half of a pair becomes `?`, as when Java writes it.
pub fn write_utf16(units: impl Iterator<Item = u16>, out: &mut Vec<u8>) {
    char::decode_utf16(units).for_each(|next| push_char(next.unwrap_or('?'), out));
}

fn pad(call: Call, left: bool) -> ExprResult {
    call.returns(
        Type::STRING,
        move |arena, (text, length, filler): (Text, i64, Text)| {
            let (Ok(length), false) = (usize::try_from(length), filler.0.is_empty()) else {
                return Ok(Cell::Null);
            };
            arena.make_room(length)?;
            written(arena, |arena, out| {
                let text = arena.text(text.0).encode_utf16().take(length);
                let padding = arena
                    .text(filler.0)
                    .encode_utf16()
                    .cycle()
                    .take(length - text.clone().count());
                if left {
                    write_utf16(padding.chain(text), out)
                } else {
                    write_utf16(text.chain(padding), out)
                }
            })
        },
    )
}

fn overlay(call: Call) -> ExprResult {
    fn place(arena: &mut Arena, (text, new, start, count): (Text, Text, i64, i64)) -> CellResult {
        if !(1..=arena.text(text.0).encode_utf16().count() as i64).contains(&start) {
            return Ok(Cell::Text(text.0));
        }
        written(arena, |arena, out| {
            let old = arena.text(text.0).encode_utf16();
            let before = start as usize - 1;
            // Flink drops the rest of the text when nothing is replaced.
            let after = old.clone().skip(if count > 0 {
                before + count as usize
            } else {
                usize::MAX
            });
            write_utf16(
                old.take(before)
                    .chain(arena.text(new.0).encode_utf16())
                    .chain(after),
                out,
            );
        })
    }
    if call.args.len() == 4 {
        return call.returns(Type::STRING, place);
    }
    call.returns(
        Type::STRING,
        |arena, (text, new, start): (Text, Text, i64)| {
            let count = arena.text(new.0).encode_utf16().count() as i64;
            place(arena, (text, new, start, count))
        },
    )
}

fn repeat(call: Call) -> ExprResult {
    call.returns(Type::STRING, |arena, (text, count): (Text, i64)| {
        let size = text.0.len().saturating_mul(count.try_into().unwrap_or(0));
        arena.make_room(size)?;
        written(arena, |arena, out| {
            out.extend(arena.text(text.0).bytes().cycle().take(size))
        })
    })
}

/// The first byte, which Java takes to be signed.
fn ascii(call: Call) -> ExprResult {
    call.returns(Type::Int, |arena, text: Text| {
        Ok(Cell::Int(
            arena
                .text(text.0)
                .bytes()
                .next()
                .unwrap_or(0)
                .cast_signed()
                .into(),
        ))
    })
}

fn character(call: Call) -> ExprResult {
    call.returns(Type::STRING, |arena, code: i64| {
        let buffer = &mut [0; 4];
        Ok(arena.add_text(if code < 0 {
            ""
        } else {
            char::from(code as u8).encode_utf8(buffer)
        }))
    })
}
