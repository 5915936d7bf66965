//! Splits JSON into its parts, each still as text, so that only the parts in use are converted.

use std::borrow::Cow;

use super::scanner::Scanner;
use crate::value::RecordError;
use crate::value::json::{write_scalar, write_string};

/// Calls `each` with the text of every object in a payload: one object, an array of them, or a run of them.
pub fn objects<'a>(
    text: &'a str,
    mut each: impl FnMut(&'a str) -> Result<(), RecordError>,
) -> Result<(), RecordError> {
    let mut scanner = Scanner::new(text);
    while !scanner.is_at_end() {
        let value = scanner.value()?;
        if value.starts_with('[') {
            elements(value, &mut each)?
        } else {
            each(value)?
        }
    }
    Ok(())
}

/// A scanner in front of the object that `text` starts with.
#[inline]
pub fn object(text: &str) -> Result<Scanner<'_>, RecordError> {
    Some(Scanner::new(text))
        .filter(|json| json.peek() == b'{')
        .ok_or_else(|| RecordError::malformed("it is not a JSON object"))
}

/// Calls `each` with the name and the text of every member of the one object in `text`.
#[inline]
pub fn members<'a>(
    text: &'a str,
    mut each: impl FnMut(&str, &'a str) -> Result<(), RecordError>,
) -> Result<(), RecordError> {
    let mut json = object(text)?;
    json.items(|json| each(&json.name()?, json.value()?))?;
    json.finish()
}

/// The text of each of the members that have these names. That of a missing one is empty.
#[inline]
pub fn pick<'a, const N: usize>(
    text: &'a str,
    names: [&str; N],
) -> Result<[&'a str; N], RecordError> {
    pick_with(text, names, |_, json| json.value())
}

/// The same, with `value` going past the member at an index. It is quickest if the names are in the members' order.
#[inline(always)]
pub fn pick_with<'a, const N: usize>(
    text: &'a str,
    names: [&str; N],
    mut value: impl FnMut(usize, &mut Scanner<'a>) -> Result<&'a str, RecordError>,
) -> Result<[&'a str; N], RecordError> {
    let mut json = object(text)?;
    let mut picked = [""; N];
    let mut next = 0;
    json.items(
        #[inline(always)]
        |json| {
            if !names
                .get(next)
                .is_some_and(|expected| json.skip_name(expected))
            {
                let name = json.name()?;
                let Some(index) = names.iter().position(|wanted| *wanted == name) else {
                    return json.value().map(drop);
                };
                next = index;
            }
            picked[next] = value(next, json)?;
            next += 1;
            Ok(())
        },
    )?;
    json.finish().map(|()| picked)
}

/// The last few objects that a member has had. One that comes again is not scanned again, as a table's schema would be.
#[derive(Default)]
pub struct Recent {
    objects: [String; 4],
    oldest: usize,
}

impl Recent {
    const MOST_BYTES: usize = 1 << 20;

    #[inline]
    pub fn value<'a>(&mut self, json: &mut Scanner<'a>) -> Result<&'a str, RecordError> {
        if let Some(known) = self
            .objects
            .iter()
            .filter(|known| !known.is_empty())
            .find_map(|known| json.repeat(known))
        {
            return Ok(known);
        }
        let value = json.value()?;
        if value.starts_with('{') && value.len() < Self::MOST_BYTES {
            value.clone_into(&mut self.objects[self.oldest]);
            self.oldest = (self.oldest + 1) % self.objects.len();
        }
        Ok(value)
    }
}

pub fn elements<'a>(
    text: &'a str,
    mut each: impl FnMut(&'a str) -> Result<(), RecordError>,
) -> Result<(), RecordError> {
    let mut json = Scanner::new(text);
    if json.peek() != b'[' {
        return Err(RecordError::malformed("it is not a JSON array"));
    }
    json.items(|json| each(json.value()?))?;
    json.finish()
}

/// What a JSON string says. `None` for any other value.
#[inline]
pub fn string(value: &str) -> Result<Option<Cow<'_, str>>, RecordError> {
    value
        .starts_with('"')
        .then(|| Scanner::new(value).string())
        .transpose()
}

/// An object or array as Flink gives it to a STRING column: without blanks, and with its numbers rewritten.
/// Its depth must have been checked, by going past it.
pub fn write_compact(json: &mut Scanner<'_>, out: &mut Vec<u8>) -> Result<(), RecordError> {
    match json.peek() {
        open @ (b'{' | b'[') => {
            out.push(open);
            json.items(|json| {
                if open == b'{' {
                    write_string(&json.name()?, out);
                    out.push(b':');
                }
                write_compact(json, out).map(|()| out.push(b','))
            })?;
            out.pop_if(|last| *last == b',');
            out.push(if open == b'[' { b']' } else { b'}' });
        }
        b'"' => write_string(&json.string()?, out),
        _ => match json.value()? {
            "-0" => out.push(b'0'),
            value => write_scalar(value, out),
        },
    }
    Ok(())
}
