//! Which partition of the table a row belongs to. The server still routes each row, so a stale answer costs only speed.

use std::cmp::Ordering;
use std::sync::LazyLock;

use chrono::Datelike;
use regex::Regex;

use super::Schema;
use super::stored::StoredColumn;
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::quote;
use crate::error::ServiceError;
use crate::schema::MySqlType;
use crate::value::name::alike;
use crate::value::time::{date_of, parse_timestamp};
use crate::value::{Arena, Cell, Timestamp, Type};

/// TO_DAYS('1970-01-01')
const EPOCH_DAYS: i64 = 719_528;

pub struct Partitions {
    terms: Vec<Term>,
    rule: Rule,
}

/// A column, or a function of one, by which the table is partitioned.
struct Term {
    column: usize,
    of_date: Option<fn(i32) -> i64>,
    /// A collation that is not followed here compares it.
    is_collated: bool,
}

/// Tuples of one value for each term, with their partitions.
type Bounds = Vec<(Vec<Value<String>>, u16)>;

enum Rule {
    Hash(u64),
    /// The upper bounds, in order.
    Range(Bounds),
    /// The listed values, in order, and the DEFAULT partition.
    List(Bounds, Option<u16>),
}

/// In the order in which the server sorts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Value<Text> {
    Null,
    Number(i64),
    Time(Timestamp),
    Text(Text),
    Max,
}

impl Partitions {
    /// The inner error says why rows cannot be grouped.
    pub async fn read(
        connection: &mut Connection,
        schema: &Schema,
        columns: &[&StoredColumn],
    ) -> Result<Result<Self, String>, ServiceError> {
        let query = format!(
            "SELECT DISTINCT PARTITION_ORDINAL_POSITION, PARTITION_METHOD, PARTITION_EXPRESSION, PARTITION_DESCRIPTION \
             FROM information_schema.PARTITIONS WHERE LOWER(TABLE_SCHEMA) = LOWER({}) AND LOWER(TABLE_NAME) = LOWER({}) \
             AND PARTITION_METHOD IS NOT NULL ORDER BY 1",
            quote::text(&schema.name.database),
            quote::text(&schema.name.table),
        );
        let found: Vec<(u64, String, Option<String>, Option<String>)> =
            connection.query(&query).await?;
        let Some((_, method, expression, _)) = found.first() else {
            return Ok(Err("the table has no partitions".into()));
        };
        let expression = expression.as_deref().unwrap_or_default();
        let descriptions: Vec<_> = found
            .iter()
            .map(|(.., bounds)| bounds.as_deref().unwrap_or_default())
            .collect();
        let terms = expression
            .split(',')
            .map(|term| Term::parse(term, schema, columns))
            .collect::<Option<_>>();
        let partitions = terms.and_then(|terms| Self::new(method, terms, &descriptions, schema));
        Ok(partitions.ok_or_else(|| {
            format!("partitions by {method} ({expression}) are not worked out here")
        }))
    }

    fn new(method: &str, terms: Vec<Term>, descriptions: &[&str], schema: &Schema) -> Option<Self> {
        static VALUE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"'(?:[^']|'')*'|[^,()\s]+").expect("the pattern is fixed")
        });
        let mut bounds = Bounds::new();
        let mut default = None;
        for (partition, description) in (0..).zip(descriptions) {
            let texts: Vec<_> = VALUE
                .find_iter(description)
                .map(|value| value.as_str())
                .collect();
            if texts == ["DEFAULT"] {
                default = Some(partition);
                continue;
            }
            for tuple in texts.chunks(terms.len()) {
                let values = terms
                    .iter()
                    .zip(tuple)
                    .map(|(term, text)| term.bound(text, &schema.columns[term.column].ty));
                bounds.push((values.collect::<Option<_>>()?, partition));
            }
        }
        bounds.sort();
        let is_collated = terms.iter().any(|term| term.is_collated);
        let rule = match method {
            "HASH" => Rule::Hash(descriptions.len() as u64),
            "RANGE" | "RANGE COLUMNS" if !is_collated => Rule::Range(bounds),
            // Text that is not listed byte for byte may still equal a listed one.
            "LIST" | "LIST COLUMNS" => Rule::List(bounds, default.filter(|_| !is_collated)),
            _ => return None,
        };
        Some(Self { terms, rule })
    }

    pub fn place(&self, cells: &[Cell], arena: &Arena) -> Option<u16> {
        let values = || {
            self.terms
                .iter()
                .map(|term| term.value(cells[term.column], arena))
        };
        let compare = |bound: &[Value<String>]| {
            let mut orders = bound
                .iter()
                .zip(values())
                .map(|(bound, value)| bound.borrowed().cmp(&value));
            orders
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        };
        match &self.rule {
            Rule::Hash(count) => match values().next()? {
                Value::Number(number) => Some((number.unsigned_abs() % count) as u16),
                _ => Some(0),
            },
            Rule::Range(bounds) => {
                let above =
                    bounds.partition_point(|(bound, _)| compare(bound) != Ordering::Greater);
                bounds.get(above).map(|(_, partition)| *partition)
            }
            Rule::List(listed, default) => listed
                .binary_search_by(|(tuple, _)| compare(tuple))
                .map(|index| listed[index].1)
                .ok()
                .or(*default),
        }
    }
}

impl Term {
    fn parse(text: &str, schema: &Schema, stored: &[&StoredColumn]) -> Option<Self> {
        let (function, name) = text
            .trim()
            .strip_suffix(')')
            .and_then(|call| call.split_once('('))
            .unwrap_or(("", text));
        let name = quote::unquote(name.trim());
        let column = schema
            .columns
            .iter()
            .position(|column| alike(&column.name, &name))?;
        let of_date: Option<fn(i32) -> i64> = match function.to_lowercase().as_str() {
            "" => None,
            "year" => Some(|day| date_of(day).year().into()),
            "month" => Some(|day| date_of(day).month().into()),
            "to_days" => Some(|day| i64::from(day) + EPOCH_DAYS),
            _ => return None,
        };
        let ty = &schema.columns[column].ty;
        let stored = stored[column];
        let is_followed = match stored.kind {
            MySqlType::Integer { .. } => ty.is_integer() && of_date.is_none(),
            _ if stored.kind.is_text() => ty.is_text() && of_date.is_none(),
            MySqlType::Date | MySqlType::DateTime(_) => {
                matches!(ty, Type::Date | Type::Timestamp(_))
            }
            _ => false,
        };
        is_followed.then(|| Self {
            column,
            of_date,
            is_collated: !stored.compares_exactly(),
        })
    }

    fn bound(&self, text: &str, ty: &Type) -> Option<Value<String>> {
        Some(
            match text
                .strip_prefix('\'')
                .and_then(|text| text.strip_suffix('\''))
            {
                Some(text) if ty.is_text() => Value::Text(text.replace("''", "'")),
                Some(text) => Value::Time(parse_timestamp(text).ok()?.0),
                None if text == "NULL" => Value::Null,
                None if text == "MAXVALUE" => Value::Max,
                None => Value::Number(text.parse().ok()?),
            },
        )
    }

    fn value<'a>(&self, cell: Cell, arena: &'a Arena) -> Value<&'a str> {
        let time = match cell {
            Cell::Int(number) => return Value::Number(number),
            Cell::Text(span) => return Value::Text(arena.text(span)),
            Cell::Date(day) => Timestamp::new(day, 0),
            Cell::Timestamp(time) => time,
            _ => return Value::Null,
        };
        self.of_date.map_or(Value::Time(time), |of_date| {
            Value::Number(of_date(time.day()))
        })
    }
}

impl Value<String> {
    fn borrowed(&self) -> Value<&str> {
        match self {
            Self::Null => Value::Null,
            Self::Number(number) => Value::Number(*number),
            Self::Time(time) => Value::Time(*time),
            Self::Text(text) => Value::Text(text),
            Self::Max => Value::Max,
        }
    }
}
