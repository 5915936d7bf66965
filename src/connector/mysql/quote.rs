//! Names and values as SQL text. Every connection runs in utf8mb4 with backslash escapes on, which these rely on.

use std::fmt;

pub use crate::schema::tokens::{quote_name as name, unquote};

pub fn text(text: &str) -> String {
    let mut quoted = Vec::new();
    write_text(text.as_bytes(), &mut quoted);
    String::from_utf8_lossy(&quoted).into_owned()
}

/// `text` is UTF-8.
#[inline]
pub fn write_text(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'\'');
    write_escaped(text, out);
    out.push(b'\'');
}

pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"x'");
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    hex::encode_to_slice(bytes, &mut out[start..]).expect("the room was just made");
    out.push(b'\'');
}

/// The escapes that a string literal and a LOAD DATA field have in common.
#[inline]
pub fn write_escaped(bytes: &[u8], out: &mut Vec<u8>) {
    // No early exit, so that the test is vectorised. Most text needs no escape.
    if !bytes.iter().fold(false, |found, &byte| {
        found | (byte < 0x20) | (byte == b'\'') | (byte == b'\\')
    }) {
        return out.extend_from_slice(bytes);
    }
    for &byte in bytes {
        match byte {
            0 => out.extend_from_slice(br"\0"),
            b'\t' => out.extend_from_slice(br"\t"),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\'' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            _ => out.push(byte),
        }
    }
}

/// Splits a list of the literals that the sink writes at its commas.
pub fn literals(mut list: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (literal, rest) = list.split_at(literal_length(list));
        list = rest.get(1..).unwrap_or_default();
        Some(literal).filter(|literal| !literal.is_empty())
    })
}

#[inline]
fn literal_length(list: &[u8]) -> usize {
    let mut at = 0;
    let mut is_in_call = false;
    while let Some(&byte) = list.get(at) {
        at += 1;
        match byte {
            b',' if !is_in_call => return at - 1,
            b'(' | b')' => is_in_call = byte == b'(',
            b'\'' => {
                while let Some(found) = list
                    .get(at..)
                    .and_then(|rest| memchr::memchr2(b'\'', b'\\', rest))
                {
                    at += found + 1;
                    if list[at - 1] == b'\'' {
                        break;
                    }
                    at += 1;
                }
            }
            _ => {}
        }
    }
    list.len()
}

/// The bytes that [`write_text`] made this literal from.
pub fn unescape(literal: &[u8]) -> Vec<u8> {
    let [b'\'', inside @ .., b'\''] = literal else {
        return literal.to_vec();
    };
    let mut bytes = Vec::with_capacity(inside.len());
    let mut rest = inside.iter().copied();
    while let Some(byte) = rest.next() {
        bytes.push(match byte {
            b'\\' => match rest.next() {
                Some(b'0') => 0,
                Some(b't') => b'\t',
                Some(b'n') => b'\n',
                escaped => escaped.unwrap_or(byte),
            },
            _ => byte,
        });
    }
    bytes
}

/// Shown with its quotes, ready for a statement.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    /// Reads `table` or `database.table`, each part with or without backticks. Without a database in either, it is `None`.
    pub fn parse(written: &str, default_database: Option<&str>) -> Option<Self> {
        let mut quoted = false;
        let dot = written.find(|c| {
            quoted ^= c == '`';
            c == '.' && !quoted
        });
        Some(match dot {
            Some(dot) => Self {
                database: unquote(&written[..dot]),
                table: unquote(&written[dot + 1..]),
            },
            None => Self {
                database: default_database?.to_owned(),
                table: unquote(written),
            },
        })
    }

    /// As an option names it.
    pub fn plain(&self) -> String {
        format!("{}.{}", self.database, self.table)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", name(&self.database), name(&self.table))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_name_or_value_ends_its_quotes() {
        assert_eq!(name("a`; DROP"), "`a``; DROP`");
        assert_eq!(text("it's \\\0\n🙂"), r"'it\'s \\\0\n🙂'");
    }

    #[test]
    fn a_list_of_literals_splits_into_what_was_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let awkward = b"a0,'\\()\0\n\t ";
            let value: Vec<_> = (0..random.usize(..8))
                .map(|_| awkward[random.usize(..awkward.len())])
                .collect();
            let mut list = b"NULL,CONVERT_TZ('a','b','c'),".to_vec();
            write_text(&value, &mut list);
            list.extend(b",x'00',-1.5");
            let found: Vec<_> = literals(&list).collect();
            assert_eq!(found.len(), 5);
            assert_eq!(unescape(found[2]), value);
        }
    }

    #[test]
    fn a_dot_parts_database_from_table_unless_it_is_quoted() {
        let parsed = |written| TableName::parse(written, Some("main")).unwrap().to_string();
        assert_eq!(parsed("orders"), "`main`.`orders`");
        assert_eq!(parsed("shop.orders"), "`shop`.`orders`");
        assert_eq!(parsed("`a.b`"), "`main`.`a.b`");
        assert_eq!(parsed("`s``1`.`a.b`"), "`s``1`.`a.b`");
        assert_eq!(TableName::parse("orders", None), None);
    }
}
