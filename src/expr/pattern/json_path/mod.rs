//! JSON paths, as Flink reads them. A document is walked as text, and no tree is built.

mod filter;

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use self::filter::Filter;
use crate::expr::cast::quoted;
use crate::value::RecordError;

const MAX_DEPTH: usize = 128;

pub struct JsonPath {
    /// What is missing counts as empty, and not as an error.
    pub lax: bool,
    steps: Vec<Step>,
    /// The path ends in `.length()`.
    counts: bool,
}

enum Step {
    Member(String),

    /// A negative one counts from the end.
    Index(i64),
    Indexes(Vec<i64>),
    Slice(Option<i64>, Option<i64>),
    Children,
    /// The value and everything within it, at any depth.
    Descendants,
    Filter(Filter),
}

/// The first JSON value in `text`. As in Flink, what follows it is ignored.
pub fn document(text: &str) -> Option<&str> {
    <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text))
        .ok()
        .map(RawValue::get)
}

/// The text that a JSON string stands for.
#[derive(Deserialize)]
pub struct Unquoted<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Visits an object's members, or an array's elements, which have no name. A scalar has neither.
pub fn children<'a>(json: &'a str, visit: impl FnMut(Option<&str>, &'a str)) {
    struct Each<F>(F);

    impl<'a, F: FnMut(Option<&str>, &'a str)> Visitor<'a> for Each<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object or an array")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
            while let Some((name, value)) = members.next_entry::<Unquoted, &RawValue>()? {
                self.0(Some(&name.0), value.get());
            }
            Ok(())
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut elements: A) -> Result<(), A::Error> {
            while let Some(value) = elements.next_element::<&RawValue>()? {
                self.0(None, value.get());
            }
            Ok(())
        }
    }

    if json.starts_with(['{', '[']) {
        // The document has been checked. Only a name with half a surrogate pair can fail here, and no path spells one.
        let _ = serde_json::Deserializer::from_str(json).deserialize_any(Each(visit));
    }
}

fn count(json: &str) -> i64 {
    let mut count = 0;
    children(json, |_, _| count += 1);
    count
}

fn member<'a>(json: &'a str, wanted: &str) -> Option<&'a str> {
    let mut last = None;
    children(json, |name, value| {
        last = if name == Some(wanted) {
            Some(value)
        } else {
            last
        }
    });
    last
}

/// Visits the elements from `start` to before `end`.
fn slice<'a>(array: &'a str, start: i64, end: Option<i64>, mut visit: impl FnMut(&'a str)) {
    let absolute = |index: i64| {
        if index < 0 {
            count(array) + index
        } else {
            index
        }
    };
    let wanted = absolute(start)..end.map_or(i64::MAX, absolute);
    let mut index = 0;
    children(array, |_, value| {
        if wanted.contains(&index) {
            visit(value);
        }
        index += 1;
    });
}

fn element(json: &str, index: i64) -> Option<&str> {
    let mut found = None;
    if json.starts_with('[') {
        slice(
            json,
            index,
            (index != -1).then(|| index.saturating_add(1)),
            |value| found = Some(value),
        );
    }
    found
}

fn descend<'a>(json: &'a str, depth: usize, found: &mut Vec<&'a str>) -> Result<(), RecordError> {
    if depth > MAX_DEPTH {
        return Err(RecordError::too_large(format!(
            "the JSON is nested deeper than the limit of {MAX_DEPTH}"
        )));
    }
    found.push(json);
    let mut outcome = Ok(());
    children(json, |_, child| {
        if outcome.is_ok() {
            outcome = descend(child, depth + 1, found);
        }
    });
    outcome
}

impl Step {
    /// Adds what the step selects in `json`.
    fn select<'a>(&self, json: &'a str, found: &mut Vec<&'a str>) -> Result<(), RecordError> {
        let is_array = json.starts_with('[');
        match self {
            Self::Member(name) => found.extend(member(json, name)),

            Self::Index(index) => found.extend(element(json, *index)),
            Self::Indexes(indexes) => {
                found.extend(indexes.iter().filter_map(|index| element(json, *index)))
            }
            Self::Slice(start, end) if is_array => {
                slice(json, start.unwrap_or(0), *end, |value| found.push(value))
            }
            Self::Slice(..) => {}
            Self::Children => children(json, |_, value| found.push(value)),
            Self::Descendants => descend(json, 0, found)?,
            Self::Filter(filter) if is_array => children(json, |_, value| {
                found.extend(filter.keeps(value).then_some(value))
            }),
            Self::Filter(filter) => {
                found.extend((json.starts_with('{') && filter.keeps(json)).then_some(json))
            }
        }
        if found.len() > 1 << 20 {
            return Err(RecordError::new(
                "the JSON path selects more than the limit of a million values",
            ));
        }
        Ok(())
    }
}

impl JsonPath {
    pub fn new(text: &str) -> Result<Self, RecordError> {
        let (mode, path) = text.trim().split_once(' ').unwrap_or_default();
        let lax = mode.eq_ignore_ascii_case("lax");
        let path = if lax || mode.eq_ignore_ascii_case("strict") {
            path
        } else {
            text
        }
        .trim();
        let counted = path
            .strip_suffix(".length()")
            .or_else(|| path.strip_suffix(".size()"));
        let path = counted.unwrap_or(path);
        let steps = match path.strip_prefix(['$', '@']) {
            Some(rest) => steps(rest),
            None => steps(&format!(".{path}")),
        };
        let steps = steps.ok_or_else(|| {
            RecordError::new(format!(
                "{} is not a JSON path such as $.a.b[0] or $.a[?(@.b == 1)].c",
                quoted(text)
            ))
        })?;
        Ok(Self {
            lax,
            steps,
            counts: counted.is_some(),
        })
    }

    /// The JSON at the path. A path that can select several values gives an array of them.
    /// What is borrowed is a slice of `json`.
    pub fn find<'a>(&self, mut json: &'a str) -> Result<Option<Cow<'a, str>>, RecordError> {
        for (index, step) in self.steps.iter().enumerate() {
            let next = match step {
                Step::Member(name) => member(json, name),
                Step::Index(index) => element(json, *index),
                Step::Indexes(_) | Step::Slice(..) if !json.starts_with('[') => None,
                _ => {
                    return self
                        .find_several(json, &self.steps[index..])
                        .map(|array| Some(array.into()));
                }
            };
            match next {
                Some(next) => json = next,
                None if self.lax && !self.is_definite() => {
                    return Ok(Some(Cow::Owned("[]".into())));
                }
                None => return Ok(None),
            }
        }
        Ok(if self.counts {
            json.starts_with(['{', '['])
                .then(|| count(json).to_string().into())
        } else {
            Some(json.into())
        })
    }

    fn is_definite(&self) -> bool {
        self.steps
            .iter()
            .all(|step| matches!(step, Step::Member(_) | Step::Index(_)))
    }

    fn find_several(&self, json: &str, steps: &[Step]) -> Result<String, RecordError> {
        let mut found = vec![json];
        for step in steps {
            std::mem::take(&mut found)
                .into_iter()
                .try_for_each(|json| step.select(json, &mut found))?;
        }
        crate::value::Arena::default().make_room(found.iter().map(|json| json.len()).sum())?;
        Ok(if self.counts {
            found.len().to_string()
        } else {
            format!("[{}]", found.join(","))
        })
    }
}

fn steps(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix('[') {
            let end = outside_quotes(after)
                .find(|(at, depth)| *depth == 0 && after[*at..].starts_with(']'))?
                .0;
            steps.push(bracketed(after[..end].trim())?);
            rest = &after[end + 1..];
            continue;
        }
        rest = rest.strip_prefix('.')?;
        if let Some(after) = rest.strip_prefix('.') {
            steps.push(Step::Descendants);
            rest = after;
        }
        let name;
        (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        match name {
            "" if rest.starts_with('[') => {}
            "*" => steps.push(Step::Children),
            _ if name.is_empty() || name.contains([' ', '(']) => return None,
            _ => steps.push(Step::Member(name.into())),
        }
    }
    Some(steps)
}

fn bracketed(inside: &str) -> Option<Step> {
    if let Some(condition) = inside.strip_prefix('?') {
        return Filter::new(condition).map(Step::Filter);
    }
    if inside.starts_with(['\'', '"']) {
        return unquote(inside)
            .filter(|_| split_outside_quotes(inside, ",").count() == 1)
            .map(Step::Member);
    }
    let bound = |text: &str| {
        if text.trim().is_empty() {
            Some(None)
        } else {
            text.trim().parse().ok().map(Some)
        }
    };
    Some(match inside.split_once(':') {
        Some((start, end)) => Step::Slice(bound(start)?, bound(end)?),
        None if inside == "*" => Step::Children,
        None if inside.contains(',') => Step::Indexes(
            inside
                .split(',')
                .map(|index| bound(index)?)
                .collect::<Option<_>>()?,
        ),
        None => Step::Index(inside.parse().ok()?),
    })
}

/// The positions that are not within quotes, each with the number of brackets that are open before it.
fn outside_quotes(text: &str) -> impl Iterator<Item = (usize, i32)> {
    let mut quote = None;
    let mut escaped = false;
    let mut depth = 0;
    text.char_indices().filter_map(move |(at, next)| {
        let found = quote.is_none().then_some((at, depth));
        match (quote, next) {
            _ if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if open == next => quote = None,
            (None, '\'' | '"') => quote = Some(next),
            (None, '[' | '(') => depth += 1,
            (None, ']' | ')') => depth -= 1,
            _ => {}
        }
        found
    })
}

/// Splits at each `separator` that is outside quotes and brackets, and trims the parts.
fn split_outside_quotes<'a>(text: &'a str, separator: &str) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = outside_quotes(text)
            .find(|(at, depth)| *depth == 0 && text[*at..].starts_with(separator));
        rest = end.map(|(at, _)| &text[at + separator.len()..]);
        Some(end.map_or(text, |(at, _)| &text[..at]).trim())
    })
}

fn unquote(text: &str) -> Option<String> {
    let quote = text
        .chars()
        .next()
        .filter(|first| matches!(first, '\'' | '"'))?;
    let mut chars = text[1..].strip_suffix(quote)?.chars();
    Some(
        std::iter::from_fn(|| {
            chars.next().and_then(|next| {
                if next == '\\' {
                    chars.next()
                } else {
                    Some(next)
                }
            })
        })
        .collect(),
    )
}
