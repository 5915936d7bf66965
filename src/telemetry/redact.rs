//! Keeps records' values out of a daemon's log and pages.
//!
//! A message marks each value that it quotes, and then travels as an ordinary string:
//!
//! - [`value`] marks a value, a key, a row or any other text that a record supplied.
//! - [`server_text`] marks the values inside the error text of a server or a library.
//!
//! The marks are resolved where the message leaves the process:
//!
//! | Where | Call | `31/12/2020` reads |
//! |---|---|---|
//! | the log and the last words on stderr | [`for_log`] | `99/99/9999`, or itself after [`show_values_in_log`] |
//! | HTTP | [`shapes`] | `99/99/9999` |
//! | a dead letter | [`with_values`] | itself |
//!
//! `Display` of a `RecordError` or a `ServiceError` has already dropped the values that the log may not show. To build
//! one error from another and keep them for a dead letter, use `within`, or take the marked text from `cause`.

use std::fmt::Display;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use regex::{Captures, Regex};

// These brackets are rare in data, and printable, so that they outlast any escaping.
const OPEN: char = '⟦';
const CLOSE: char = '⟧';
const MAX_VALUE_BYTES: usize = 300;

static LOG_SHOWS_VALUES: AtomicBool = AtomicBool::new(false);

/// For a terminal, `enrichd try` and `log.values = true`.
pub fn show_values_in_log() {
    LOG_SHOWS_VALUES.store(true, Ordering::Relaxed);
}

pub fn log_shows_values() -> bool {
    LOG_SHOWS_VALUES.load(Ordering::Relaxed)
}

/// Marks text that a record supplied, and cuts it if it is long.
#[cold]
pub fn value(value: impl Display) -> String {
    let text = value.to_string().replace([OPEN, CLOSE], "");
    let kept = &text[..text.floor_char_boundary(MAX_VALUE_BYTES)];
    let rest = if kept.len() < text.len() { "…" } else { "" };
    format!("{OPEN}{kept}{CLOSE}{rest}")
}

/// Marks what a server's or a library's message quotes, and its long numbers. The names of columns, keys and tables
/// stay readable. For free text, such as a trigger's own message, use [`value`].
#[cold]
pub fn server_text(message: impl Display) -> String {
    // Servers do not escape the quotes inside a value, so a value runs to the last quote that can end it.
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r#"(?is)\b(?:column|for key|table|database|constraint|index|field|user|variable) (?:['"`][^'"`]*['"`][.@]?)+"#,
            r"| in '(?:field list|where clause)'",
            r#"|\B['"](?<before_name>.*)['"] for (?:column|key) (?:'[^']*')?"#,
            r#"|\B['"](?<quoted>.*)['"]\B"#,
            r#"|\B['"](?<unclosed>.+)"#,
            r"|\b(?<number>\d(?:[ -]?\d){5,})\b",
        ))
        .expect("the pattern is fixed")
    });
    let message = message.to_string().replace([OPEN, CLOSE], "");
    let mark = |found: &Captures<'_>| {
        let whole = found.get_match();
        match found.iter().skip(1).flatten().next() {
            Some(data) => format!(
                "{}{}{}",
                &message[whole.start()..data.start()],
                value(data.as_str()),
                &message[data.end()..whole.end()]
            ),
            None => whole.as_str().to_owned(),
        }
    };
    PARTS.replace_all(&message, mark).into_owned()
}

/// The message with its values.
pub fn with_values(message: &str) -> String {
    message.replace([OPEN, CLOSE], "")
}

/// The message with each value's shape: `9` for a digit, `A` or `a` for a letter, and ASCII punctuation as it is.
pub fn shapes(message: &str) -> String {
    let mut shaped = String::with_capacity(message.len());
    let mut in_value = false;
    for character in message.chars() {
        match character {
            OPEN | CLOSE => in_value = character == OPEN,
            _ if !in_value => shaped.push(character),
            _ if character.is_numeric() => shaped.push('9'),
            _ if character.is_uppercase() => shaped.push('A'),
            _ if character.is_alphabetic() => shaped.push('a'),
            _ if character.is_ascii() => shaped.push(character),
            _ => shaped.push('?'),
        }
    }
    shaped
}

/// The message as stderr may show it.
pub fn for_log(message: &str) -> String {
    with_values(&for_display(message))
}

/// The message without the values that the log may not show. Those that it may show stay marked, since pages never do.
pub fn for_display(message: &str) -> String {
    if log_shows_values() {
        message.to_owned()
    } else {
        shapes(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_end_its_own_mark() {
        let message = format!("cannot hold {}", value(format!("31/12{CLOSE}/2020 Zoë😀")));
        assert_eq!(shapes(&message), "cannot hold 99/99/9999 Aaa?");
        assert_eq!(with_values(&message), "cannot hold 31/12/2020 Zoë😀");
    }

    #[test]
    fn a_servers_text_keeps_its_names_and_loses_its_values() {
        for (text, shaped) in [
            (
                "Duplicate entry 'O'Brien-7' for key 'uk_name'",
                "Duplicate entry 'A'Aaaaa-9' for key 'uk_name'",
            ),
            (
                "Duplicate entry 'x' for key 'y' for key 'PRIMARY'",
                "Duplicate entry 'a' aaa aaa 'a' for key 'PRIMARY'",
            ),
            (
                "Incorrect date value: '31/12/2020' for column `db`.`t`.`day` at row 1",
                "Incorrect date value: '99/99/9999' for column `db`.`t`.`day` at row 1",
            ),
            (
                "Table 'db.t2' doesn't exist (error 1146)",
                "Table 'db.t2' doesn't exist (error 1146)",
            ),
            (
                "Unknown column 'c1' in 'field list'",
                "Unknown column 'c1' in 'field list'",
            ),
            (
                "syntax error near 'Ann', 12), ('Bo' at line 1",
                "syntax error near 'Aaa', 99), ('Aa' at line 1",
            ),
            ("cut short at \"Ann Le", "cut short at \"Aaa Aa"),
            (
                "no partition for value 4111 1111 1111 1111",
                "no partition for value 9999 9999 9999 9999",
            ),
        ] {
            assert_eq!(shapes(&server_text(text)), shaped);
            assert_eq!(with_values(&server_text(text)), text);
        }
    }
}
