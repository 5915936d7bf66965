//! Splits JSON into its parts, each still as text, so that only the parts in use are converted.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use crate::value::Fault;

/// Calls `each` with the text of every object in a payload: one object, an array of them, or a run of them.
pub fn objects<'a>(text: &'a str, mut each: impl FnMut(&'a str) -> Result<(), Fault>) -> Result<(), Fault> {
    for value in Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(malformed)?.get();
        if value.starts_with('[') { elements(value, &mut each)? } else { each(value)? }
    }
    Ok(())
}

/// Calls `each` with the name and the text of every member of the one object in `text`.
#[inline]
pub fn members<'a>(text: &'a str, each: impl FnMut(&str, &'a str) -> Result<(), Fault>) -> Result<(), Fault> {
    if !text.starts_with('{') {
        return Err(Fault::new("it is not a JSON object"));
    }
    let (mut parser, mut fault) = (Deserializer::from_str(text), None);
    let parsed = parser.deserialize_map(Members(each, &mut fault)).and_then(|()| parser.end());
    parsed.map_err(|error| fault.unwrap_or_else(|| malformed(error)))
}

/// The text of each of the members that have these names. That of a missing one is empty.
#[inline]
pub fn pick<'a, const N: usize>(text: &'a str, names: [&str; N]) -> Result<[&'a str; N], Fault> {
    let mut picked = [""; N];
    members(text, |name, value| {
        names.iter().position(|wanted| *wanted == name).into_iter().for_each(|index| picked[index] = value);
        Ok(())
    })?;
    Ok(picked)
}

pub fn elements<'a>(text: &'a str, each: impl FnMut(&'a str) -> Result<(), Fault>) -> Result<(), Fault> {
    let mut fault = None;
    let parsed = Deserializer::from_str(text).deserialize_seq(Elements(each, &mut fault));
    parsed.map_err(|error| fault.unwrap_or_else(|| malformed(error)))
}

/// What a JSON string says. `None` for any other value.
#[inline]
pub fn string(value: &str) -> Result<Option<Cow<'_, str>>, Fault> {
    match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None => Ok(None),
        Some(inner) if !inner.bytes().fold(false, |found, byte| found | (byte == b'\\')) => {
            Ok(Some(Cow::Borrowed(inner)))
        }
        Some(_) => serde_json::from_str(value).map(|text: String| Some(Cow::Owned(text))).map_err(malformed),
    }
}

#[cold]
fn malformed(error: serde_json::Error) -> Fault {
    Fault::new(format!("it is not valid JSON: {error}"))
}

/// serde's errors cannot carry a fault, so it leaves beside them.
#[cold]
fn abandon<E: de::Error>(slot: &mut Option<Fault>, fault: Fault) -> E {
    *slot = Some(fault);
    E::custom("")
}

#[derive(serde::Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members<'f, F>(F, &'f mut Option<Fault>);

impl<'a, F: FnMut(&str, &'a str) -> Result<(), Fault>> Visitor<'a> for Members<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((Name(name), value)) = map.next_entry::<_, &RawValue>()? {
            self.0(&name, value.get()).map_err(|fault| abandon(self.1, fault))?;
        }
        Ok(())
    }
}

struct Elements<'f, F>(F, &'f mut Option<Fault>);

impl<'a, F: FnMut(&'a str) -> Result<(), Fault>> Visitor<'a> for Elements<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut array: A) -> Result<(), A::Error> {
        while let Some(value) = array.next_element::<&RawValue>()? {
            self.0(value.get()).map_err(|fault| abandon(self.1, fault))?;
        }
        Ok(())
    }
}
