//! Walks over JSON and checks its syntax, converting nothing.
//!
//! It takes what Flink takes and a strict parser does not: a raw control character in a string, and half a surrogate
//! pair in one that is not read.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer as _, Visitor};
use wide::u8x16;

use crate::value::RecordError;

const MAX_DEPTH: usize = 128;

/// A place in a text, which is never in front of a blank.
#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        let mut scanner = Self { text, at: 0 };
        scanner.advance(0);
        scanner
    }

    /// The first byte of what comes next, or zero at the end.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.byte(self.at)
    }

    pub fn is_at_end(&self) -> bool {
        self.at == self.text.len()
    }

    #[inline]
    pub fn finish(&self) -> Result<(), RecordError> {
        if self.is_at_end() {
            Ok(())
        } else {
            Err(self.expected(self.at, "the end"))
        }
    }

    /// Goes past `sign`, if that comes next.
    #[inline(always)]
    fn skip(&mut self, sign: u8) -> bool {
        let found = self.peek() == sign;
        if found {
            self.advance(self.at + 1);
        }
        found
    }

    /// Goes past a value, if it is `known` again.
    #[inline(always)]
    pub fn repeat(&mut self, known: &str) -> Option<&'a str> {
        self.text.as_bytes()[self.at..]
            .starts_with(known.as_bytes())
            .then(|| self.take(self.at + known.len()))
    }

    /// Goes past a member's name and its colon, if it is `plain`, which must need no escape.
    #[inline(always)]
    pub fn skip_name(&mut self, plain: &str) -> bool {
        let found = matches!(
            self.text.as_bytes()[self.at..].split_at_checked(1 + plain.len()),
            Some(([b'"', name @ ..], [b'"', b':', ..])) if is_same(name, plain.as_bytes())
        );
        if found {
            self.advance(self.at + plain.len() + 3);
        }
        found
    }

    /// Calls `each` in front of every member or element of the object or array that comes next. It must go past that.
    #[inline(always)]
    pub fn items(
        &mut self,
        mut each: impl FnMut(&mut Self) -> Result<(), RecordError>,
    ) -> Result<(), RecordError> {
        let close = if self.peek() == b'{' { b'}' } else { b']' };
        self.advance(self.at + 1);
        let mut more = self.peek() != close;
        while more {
            each(self)?;
            more = self.skip(b',');
        }
        if self.skip(close) {
            Ok(())
        } else {
            Err(self.expected(self.at, "a comma or a closing bracket"))
        }
    }

    /// Goes past a member's name and its colon.
    #[inline(always)]
    pub fn name(&mut self) -> Result<Cow<'a, str>, RecordError> {
        text_of(self.quoted_name()?)
    }

    #[inline(always)]
    fn quoted_name(&mut self) -> Result<(&'a str, bool), RecordError> {
        if self.peek() != b'"' {
            return Err(self.expected(self.at, "a name in double quotes"));
        }
        let name = self.quoted()?;
        if self.skip(b':') {
            Ok(name)
        } else {
            Err(self.expected(self.at, "a colon"))
        }
    }

    /// Goes past the string that comes next, and returns what it says.
    #[inline(always)]
    pub fn string(&mut self) -> Result<Cow<'a, str>, RecordError> {
        text_of(self.quoted()?)
    }

    /// Goes past any value, and returns its text.
    #[inline(always)]
    pub fn value(&mut self) -> Result<&'a str, RecordError> {
        self.value_within(0)
    }

    #[inline(always)]
    fn value_within(&mut self, depth: usize) -> Result<&'a str, RecordError> {
        let word = |word: &[u8]| self.text.as_bytes()[self.at..].starts_with(word);
        let end = match self.peek() {
            b'"' => return self.quoted().map(|(quoted, _)| quoted),
            b'{' | b'[' => return self.container(depth),
            b'-' | b'0'..=b'9' => self.end_of_number()?,
            _ if word(b"null") || word(b"true") => self.at + 4,
            _ if word(b"false") => self.at + 5,
            _ => return Err(self.expected(self.at, "a value")),
        };
        Ok(self.take(end))
    }

    fn container(&mut self, depth: usize) -> Result<&'a str, RecordError> {
        if depth == MAX_DEPTH {
            return Err(RecordError::too_large(format!(
                "it is nested deeper than the limit of {MAX_DEPTH}"
            )));
        }
        // A copy stays in registers.
        let mut inner = *self;
        let has_names = self.peek() == b'{';
        inner.items(
            #[inline(always)]
            |inner| {
                if has_names {
                    inner.quoted_name()?;
                }
                inner.value_within(depth + 1).map(drop)
            },
        )?;
        let start = std::mem::replace(&mut self.at, inner.at);
        Ok(self.text[start..self.at].trim_ascii_end())
    }

    /// A string with its quotes, and whether it has an escape.
    #[inline(always)]
    fn quoted(&mut self) -> Result<(&'a str, bool), RecordError> {
        let mut stop = self.quote_or_backslash(self.at + 1);
        let has_escapes = self.byte(stop) != b'"';
        if has_escapes {
            stop = self.end_of_escaped(stop)?;
        }
        Ok((self.take(stop + 1), has_escapes))
    }

    #[inline(never)]
    fn end_of_escaped(self, mut stop: usize) -> Result<usize, RecordError> {
        loop {
            let next = match self.text.as_bytes()[stop..] {
                [b'"', ..] => return Ok(stop),
                [
                    _,
                    b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                    ..,
                ] => stop + 2,
                [_, b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                    stop + 6
                }
                [] => return Err(self.expected(stop, "a closing quote")),
                _ => return Err(self.expected(stop, "a known escape")),
            };
            stop = self.quote_or_backslash(next);
        }
    }

    /// The place of the next one, or else the end.
    #[inline(always)]
    fn quote_or_backslash(&self, mut from: usize) -> usize {
        let bytes = self.text.as_bytes();
        while let Some(block) = bytes[from..].first_chunk() {
            let block = u8x16::from_array(*block);
            let found = (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')))
                .to_bitmask();
            if found != 0 {
                return from + found.trailing_zeros() as usize;
            }
            from += 16;
        }
        from + bytes[from..]
            .iter()
            .take_while(|byte| !matches!(byte, b'"' | b'\\'))
            .count()
    }

    #[inline(always)]
    fn end_of_number(&self) -> Result<usize, RecordError> {
        let first = self.at + usize::from(self.peek() == b'-');
        let mut end = if self.byte(first) == b'0' {
            first + 1
        } else {
            self.end_of_digits(first)?
        };
        if self.byte(end) == b'.' {
            end = self.end_of_digits(end + 1)?;
        }
        if self.byte(end) | 0x20 == b'e' {
            end = self
                .end_of_digits(end + 1 + usize::from(matches!(self.byte(end + 1), b'+' | b'-')))?;
        }
        Ok(end)
    }

    #[inline(always)]
    fn end_of_digits(&self, from: usize) -> Result<usize, RecordError> {
        match self.text.as_bytes()[from..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
        {
            0 => Err(self.expected(from, "a digit")),
            count => Ok(from + count),
        }
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn take(&mut self, end: usize) -> &'a str {
        let taken = &self.text[self.at..end];
        self.advance(end);
        taken
    }

    #[inline(always)]
    fn advance(&mut self, to: usize) {
        self.at = to;
        while self.peek() <= b' ' && matches!(self.peek(), b' ' | b'\n' | b'\r' | b'\t') {
            self.at += 1;
        }
    }

    #[cold]
    fn expected(self, at: usize, what: &str) -> RecordError {
        let place = if at < self.text.len() {
            format!("at byte {}", at + 1)
        } else {
            "where it ends".into()
        };
        RecordError::malformed(format!("it is not valid JSON: expected {what} {place}"))
    }
}

/// For two of one length. Names are short, and a call to memcmp would cost more than comparing them.
#[inline(always)]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    match one.len() {
        0..4 => one.iter().eq(other),
        4..8 => {
            one.first_chunk::<4>() == other.first_chunk()
                && one.last_chunk::<4>() == other.last_chunk()
        }
        8..=16 => {
            one.first_chunk::<8>() == other.first_chunk()
                && one.last_chunk::<8>() == other.last_chunk()
        }
        _ => one == other,
    }
}

#[inline(always)]
fn text_of((quoted, has_escapes): (&str, bool)) -> Result<Cow<'_, str>, RecordError> {
    if has_escapes {
        unescape(quoted).map(Cow::Owned)
    } else {
        Ok(Cow::Borrowed(&quoted[1..quoted.len() - 1]))
    }
}

/// Asked for bytes, serde_json lets control characters through.
fn unescape(quoted: &str) -> Result<String, RecordError> {
    struct Text;
    impl Visitor<'_> for Text {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E: serde::de::Error>(self, bytes: &[u8]) -> Result<String, E> {
            simdutf8::basic::from_utf8(bytes)
                .map(str::to_owned)
                .map_err(E::custom)
        }
    }
    let text = serde_json::Deserializer::from_str(quoted).deserialize_bytes(Text);
    text.map_err(|_| RecordError::new("it has half of a surrogate pair, which is no character"))
}
