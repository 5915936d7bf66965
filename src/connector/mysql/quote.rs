//! Names and values as SQL text. Every connection runs in utf8mb4 with backslash escapes on, which these rely on.

use std::fmt;

pub fn name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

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

/// Shown with its quotes, ready for a statement.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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
}

pub fn unquote(name: &str) -> String {
    match name
        .strip_prefix('`')
        .and_then(|name| name.strip_suffix('`'))
    {
        Some(inside) => inside.replace("``", "`"),
        None => name.to_owned(),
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
    fn a_dot_parts_database_from_table_unless_it_is_quoted() {
        let parsed = |written| TableName::parse(written, Some("main")).unwrap().to_string();
        assert_eq!(parsed("orders"), "`main`.`orders`");
        assert_eq!(parsed("shop.orders"), "`shop`.`orders`");
        assert_eq!(parsed("`a.b`"), "`main`.`a.b`");
        assert_eq!(parsed("`s``1`.`a.b`"), "`s``1`.`a.b`");
        assert_eq!(TableName::parse("orders", None), None);
    }
}
