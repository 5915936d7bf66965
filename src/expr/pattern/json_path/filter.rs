//! The condition in a JSON path's `[?(…)]`: comparisons of a member with a constant, joined by `&&` and `||`.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::{JsonPath, split_outside_quotes, unquote};
use crate::value::Decimal;
use crate::value::decimal::MAX_PRECISION;

pub enum Filter {
    Any(Vec<Filter>),
    All(Vec<Filter>),
    Not(Box<Filter>),
    Exists(JsonPath),
    Compares(JsonPath, Test, Value),
}

/// Takes the order of two values, or `None` if they have none.
type Test = fn(Option<Ordering>) -> bool;

const TESTS: [(&str, Test); 6] = [
    ("==", |order| order == Some(Ordering::Equal)),
    ("!=", |order| order != Some(Ordering::Equal)),
    ("<=", |order| order.is_some_and(Ordering::is_le)),
    (">=", |order| order.is_some_and(Ordering::is_ge)),
    ("<", |order| order.is_some_and(Ordering::is_lt)),
    (">", |order| order.is_some_and(Ordering::is_gt)),
];

impl Filter {
    pub fn new(text: &str) -> Option<Self> {
        // Bounds the recursion, since a path may come from a record.
        if text.matches(['(', '!']).count() > 32 {
            return None;
        }
        let split = |separator| {
            Some(split_outside_quotes(text, separator).collect::<Vec<_>>())
                .filter(|parts| parts.len() > 1)
        };
        let each = |parts: Vec<&str>| parts.into_iter().map(Self::new).collect::<Option<_>>();
        let path = |text: &str| JsonPath::new(text).ok().filter(|_| text.starts_with('@'));
        if let Some(parts) = split("||") {
            return each(parts).map(Self::Any);
        }
        if let Some(parts) = split("&&") {
            return each(parts).map(Self::All);
        }
        if let Some((parts, test)) = TESTS
            .iter()
            .find_map(|(operator, test)| Some((split(operator)?, *test)))
        {
            let [member, constant] = parts[..] else {
                return None;
            };
            let constant = unquote(constant)
                .map(Value::String)
                .or_else(|| constant.parse().ok())?;
            return Some(Self::Compares(path(member)?, test, constant));
        }
        match text.trim().split_at_checked(1)? {
            ("!", rest) => Some(Self::Not(Self::new(rest)?.into())),
            ("(", rest) => Self::new(rest.strip_suffix(')')?),
            _ => path(text.trim()).map(Self::Exists),
        }
    }

    pub fn keeps(&self, json: &str) -> bool {
        match self {
            Self::Any(filters) => filters.iter().any(|filter| filter.keeps(json)),
            Self::All(filters) => filters.iter().all(|filter| filter.keeps(json)),
            Self::Not(filter) => !filter.keeps(json),
            Self::Exists(path) => matches!(path.find(json), Ok(Some(_))),
            Self::Compares(path, test, constant) => {
                let found = path
                    .find(json)
                    .ok()
                    .flatten()
                    .and_then(|found| found.parse().ok());
                test(found.and_then(|found| order(&found, constant)))
            }
        }
    }
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ if left == right => Some(Ordering::Equal),
        _ => order_numbers(numeral(left)?, numeral(right)?),
    }
}

fn numeral(value: &Value) -> Option<&str> {
    value.as_number().map(Number::as_str).or(value.as_str())
}

fn order_numbers(left: &str, right: &str) -> Option<Ordering> {
    let rough = left
        .parse::<f64>()
        .ok()?
        .partial_cmp(&right.parse().ok()?)?;
    // Two long ids can be one double, so a tie is settled at the largest scale that holds both.
    let exact = |scale| {
        let decimal = |text| Decimal::parse(text, MAX_PRECISION, scale).ok();
        Some(decimal(left)?.compare(decimal(right)?))
    };
    let tie_break = || (0..=MAX_PRECISION).rev().find_map(exact);
    Some(rough.then_with(|| tie_break().unwrap_or(Ordering::Equal)))
}
