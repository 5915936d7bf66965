//! Java's date patterns, such as `yyyy-MM-dd HH:mm`, with English names and weeks that start on Sunday.

use crate::expr::cast::quoted;
use crate::telemetry::redact;
use crate::value::RecordError;

/// Java has two pattern languages, and Flink's functions use both.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PatternSyntax {
    /// `DateTimeFormatter`: strict, with optional parts in brackets.
    Modern,
    /// `SimpleDateFormat`: takes numbers of any width, and ignores what follows the date.
    Legacy,
}

pub struct DatePattern {
    pub(super) items: Vec<Item>,
    pub(super) syntax: PatternSyntax,
}

pub(super) enum Item {
    Literal(String),
    /// A letter, and how often it is repeated.
    Field(u8, usize),
    /// The start of an optional part, and the number of items in it.
    Optional(usize),
}

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

impl DatePattern {
    pub fn new(pattern: &str, syntax: PatternSyntax) -> Result<Self, RecordError> {
        let wrong =
            |why: &str| RecordError::new(format!("the date pattern {} {why}", quoted(pattern)));
        let letters = match syntax {
            PatternSyntax::Modern => "GuyDMLdQqYwWEecFahKkHmsSAnNVzOXxZ",
            PatternSyntax::Legacy => "GyYMLwWDdFEuaHkKhmsSzZX",
        };
        if pattern.len() > 1000 {
            return Err(wrong("is longer than the limit of 1000 bytes"));
        }
        let mut items = Vec::new();
        let mut open = Vec::new();
        let mut in_quotes = false;
        let mut chars = pattern.chars().peekable();
        while let Some(next) = chars.next() {
            match next {
                '\'' if chars.next_if_eq(&'\'').is_none() => in_quotes = !in_quotes,
                _ if in_quotes => items.push(Item::Literal(next.into())),
                '[' if syntax == PatternSyntax::Modern => {
                    open.push(items.len());
                    items.push(Item::Optional(usize::MAX));
                }
                ']' if syntax == PatternSyntax::Modern => {
                    let start = open.pop().ok_or_else(|| wrong("has a ] without a ["))?;
                    items[start] = Item::Optional(items.len() - start - 1);
                }
                _ if letters.contains(next) => {
                    items.push(Item::Field(
                        next as u8,
                        1 + std::iter::from_fn(|| chars.next_if_eq(&next)).count(),
                    ));
                }
                _ if next.is_ascii_alphabetic() => {
                    let next = redact::value(next);
                    return Err(wrong(&format!(
                        "has the unknown letter {next}; to mean the letter itself, write ''{next}''"
                    )));
                }
                _ => items.push(Item::Literal(next.into())),
            }
        }
        if in_quotes {
            return Err(wrong("has a quote that is not closed"));
        }
        Ok(Self { items, syntax })
    }

    /// A pattern to read by. It is refused if Flink would drop a part of the time that it reads.
    pub fn for_reading(pattern: &str, syntax: PatternSyntax) -> Result<Self, RecordError> {
        let compiled = Self::new(pattern, syntax)?;
        let why = if compiled.has_any(b"Y") {
            "has Y, the year of the week, which loses the date; write yyyy"
        } else if compiled.has_any(b"wWFAN") {
            "counts weeks or parts of a day, which can be written but not read"
        } else if syntax == PatternSyntax::Modern
            && compiled.has_any(b"hK")
            && !compiled.has_any(b"a")
        {
            "has an hour of the half day but no `a` for AM or PM, which loses the hour; write HH"
        } else {
            return Ok(compiled);
        };
        Err(RecordError::new(format!(
            "the date pattern {} {why}",
            quoted(pattern)
        )))
    }

    pub fn has_zone(&self) -> bool {
        self.has_any(b"VzOXxZ")
    }

    fn has_any(&self, letters: &[u8]) -> bool {
        self.items
            .iter()
            .any(|item| matches!(item, Item::Field(letter, _) if letters.contains(letter)))
    }
}
