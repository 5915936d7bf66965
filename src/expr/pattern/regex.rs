//! Java's regular expressions, rewritten for Rust's engines.

use std::ops::Range;

use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, meta};

use crate::expr::cast::quoted;
use crate::telemetry::redact;
use crate::value::RecordError;

/// What Java's `.` does not match.
pub const NOT_LINE_END: &str = r"[^\n\r\x{85}\x{2028}\x{2029}]";
const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
/// Java's `$` also matches before a last line break.
const END_OF_LAST_LINE: &str = r"(?=(?:\r\n|(?<!\r)\n|[\r\x{85}\x{2028}\x{2029}])?\z)";

/// Escapes that mean a class of characters, which Java limits to ASCII.
const CLASSES: &[(&str, &str)] = &[
    ("d", "0-9"),
    ("w", "a-zA-Z0-9_"),
    ("s", r"\x20\t-\r"),
    (
        "h",
        r"\x20\t\xA0\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}",
    ),
    ("v", r"\n-\r\x{85}\x{2028}\x{2029}"),
];
const POSIX_CLASSES: &str =
    "Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space";

pub struct Regex {
    /// Runs in linear time, but has no look-around, back-reference or possessive repeat.
    linear: Option<meta::Regex>,
    backtracking: fancy_regex::Regex,
    /// The two differ on text that ends in a line break.
    has_line_end: bool,
}

impl Regex {
    pub fn new(java: &str) -> Result<Self, RecordError> {
        let quick = translate(java, r"\z");
        let exact = translate(java, END_OF_LAST_LINE);
        let backtracking = fancy_regex::Regex::new(&exact.out).map_err(|error| {
            RecordError::new(format!(
                "{} is not a regular expression: {}",
                quoted(java),
                redact::value(error)
            ))
        })?;
        let linear = if quick.possessive {
            None
        } else {
            meta::Regex::new(&quick.out).ok()
        };
        Ok(Self {
            linear,
            backtracking,
            has_line_end: quick.out != exact.out,
        })
    }

    /// Counts the whole match too.
    pub fn groups(&self) -> usize {
        self.backtracking.captures_len()
    }

    fn linear_for(&self, text: &str) -> Option<&meta::Regex> {
        self.linear
            .as_ref()
            .filter(|_| !(self.has_line_end && text.ends_with(LINE_ENDS)))
    }

    pub fn is_found(&self, text: &str) -> Result<bool, RecordError> {
        match self.linear_for(text) {
            Some(linear) => Ok(linear.is_match(text)),
            None => self.backtracking.is_match(text).map_err(gave_up),
        }
    }

    /// What a group holds in the first match.
    pub fn group(&self, text: &str, group: usize) -> Result<Option<Range<usize>>, RecordError> {
        let mut slots = [None::<NonMaxUsize>; 20];
        match (self.linear_for(text), slots.get_mut(..group * 2 + 2)) {
            (Some(linear), Some(slots)) => {
                let found = linear.search_slots(&Input::new(text), slots);
                Ok(found
                    .and(slots[group * 2].zip(slots[group * 2 + 1]))
                    .map(|(start, end)| start.get()..end.get()))
            }
            _ => Ok(self
                .backtracking
                .captures(text)
                .map_err(gave_up)?
                .and_then(|all| Some(all.get(group)?.range()))),
        }
    }

    /// As in Java, an empty match may follow another match directly.
    pub fn matches(&self, text: &str) -> impl Iterator<Item = Result<Range<usize>, RecordError>> {
        let linear = self.linear_for(text);
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let from = next.take()?;
            let found = match linear {
                Some(linear) => linear.search(&Input::new(text).range(from..))?.range(),
                None => match self.backtracking.find_from_pos(text, from) {
                    Ok(found) => found?.range(),
                    Err(error) => return Some(Err(gave_up(error))),
                },
            };
            let after_one_more = || {
                text[found.end..]
                    .chars()
                    .next()
                    .map(|skipped| found.end + skipped.len_utf8())
            };
            next = if found.is_empty() {
                after_one_more()
            } else {
                Some(found.end)
            };
            Some(Ok(found))
        })
    }
}

fn gave_up(error: fancy_regex::Error) -> RecordError {
    RecordError::new(format!(
        "the regular expression is too costly for this text: {error}"
    ))
}

/// Adds a character that stands for itself.
pub fn push_literal(literal: char, out: &mut String) {
    if literal.is_ascii() && !literal.is_ascii_alphanumeric() {
        out.push_str(&format!(r"\x{:02X}", literal as u32));
    } else {
        out.push(literal);
    }
}

#[derive(Clone, Copy, Default)]
struct Flags {
    dot_is_all: bool,
    multiline: bool,
    unicode_classes: bool,
}

#[derive(Default)]
struct Translation<'a> {
    rest: &'a str,
    out: String,
    text_end: &'a str,
    flags: Flags,
    /// The flags to restore at the end of each open group.
    outer_flags: Vec<Flags>,
    class_depth: usize,
    possessive: bool,
}

fn translate<'a>(java: &'a str, text_end: &'a str) -> Translation<'a> {
    let mut translation = Translation {
        rest: java,
        text_end,
        ..Translation::default()
    };
    while let Some(next) = translation.next() {
        match next {
            '\\' => translation.escape(),
            '[' => translation.open_class(),
            _ if translation.class_depth > 0 => translation.within_class(next),
            _ => translation.outside_class(next),
        }
    }
    translation
}

impl<'a> Translation<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn until(&mut self, end: &str) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        taken
    }

    fn number(&mut self, radix: u32, most_digits: usize) -> Option<u32> {
        let digits;
        (digits, self.rest) = self.rest.split_at(
            self.rest
                .chars()
                .take(most_digits)
                .take_while(|c| c.is_digit(radix))
                .count(),
        );
        u32::from_str_radix(digits, radix).ok()
    }

    fn outside_class(&mut self, next: char) {
        match next {
            '.' if !self.flags.dot_is_all => self.out.push_str(NOT_LINE_END),
            '$' if !self.flags.multiline => self.out.push_str(self.text_end),
            '(' => self.open_group(),
            ')' => {
                self.flags = self.outer_flags.pop().unwrap_or_default();
                self.out.push(next);
            }
            _ => {
                self.possessive |=
                    matches!(next, '*' | '+' | '?' | '}') && self.rest.starts_with('+');
                self.out.push(next);
            }
        }
    }

    fn open_group(&mut self) {
        self.outer_flags.push(self.flags);
        self.out.push('(');
        if !self.skip("?") {
            return;
        }
        let letters;
        (letters, self.rest) = self
            .rest
            .split_at(self.rest.find(|c| !"idmsuxU-".contains(c)).unwrap_or(0));
        let (on, off) = letters.split_once('-').unwrap_or((letters, ""));
        let flag = |letter, was: bool| (was || on.contains(letter)) && !off.contains(letter);
        self.flags = Flags {
            dot_is_all: flag('s', self.flags.dot_is_all),
            multiline: flag('m', self.flags.multiline),
            unicode_classes: flag('U', self.flags.unicode_classes),
        };
        let kept = letters.replace(['d', 'u', 'U'], "").replace('m', "mR");
        let kept = kept.trim_end_matches('-');
        self.out.push('?');
        self.out.push_str(kept);
        if !letters.is_empty() && self.skip(")") {
            // Flags alone are not a group, and last to the end of the one around them.
            self.outer_flags.pop();
            self.out.push_str(if kept.is_empty() { ":)" } else { ")" });
        }
    }

    fn open_class(&mut self) {
        self.class_depth += 1;
        self.out.push('[');
        if self.skip("^") {
            self.out.push('^');
        }
        if self.skip("]") {
            push_literal(']', &mut self.out);
        }
    }

    fn within_class(&mut self, next: char) {
        match next {
            ']' => {
                self.class_depth -= 1;
                self.out.push(next);
            }
            '-' if !self.out.ends_with([']', '[', '-']) => self.out.push(next),
            '&' if self.skip("&") => self.out.push_str("&&"),
            _ => push_literal(next, &mut self.out),
        }
    }

    fn escape(&mut self) {
        let Some(letter) = self.next() else {
            return self.out.push('\\');
        };
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        let class = CLASSES
            .iter()
            .find(|(name, _)| name.starts_with(letter.to_ascii_lowercase()));
        let code = match (letter, class) {
            ('d' | 'D' | 'w' | 'W' | 's' | 'S', _) if self.flags.unicode_classes => None,
            (_, Some((_, members))) => return self.out.push_str(&format!("[{negation}{members}]")),
            ('p' | 'P', _) => return self.property(negation),
            ('Q', _) => {
                return self
                    .until(r"\E")
                    .chars()
                    .for_each(|literal| push_literal(literal, &mut self.out));
            }
            ('Z', _) => return self.out.push_str(self.text_end),
            ('R', _) => return self.out.push_str(r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])"),
            ('u', _) => self.code_unit(),
            ('x', _) if self.skip("{") => u32::from_str_radix(self.until("}"), 16).ok(),
            ('x', _) => self.number(16, 2),
            ('0', _) => self.number(8, 3),
            ('c', _) => self.next().map(|control| control as u32 ^ 64),
            ('e', _) => Some(0x1B),
            _ if letter.is_ascii_alphanumeric() => None,
            _ => Some(letter as u32),
        };
        match code.and_then(char::from_u32) {
            Some(literal) => push_literal(literal, &mut self.out),
            None => self.out.extend(['\\', letter]),
        }
    }

    /// After `\u`. Two of them may spell one character.
    fn code_unit(&mut self) -> Option<u32> {
        match self.number(16, 4)? {
            high @ 0xD800..0xDC00 if self.skip(r"\u") => {
                Some(0x10000 + ((high - 0xD800) << 10) + self.number(16, 4)?.checked_sub(0xDC00)?)
            }
            unit => Some(unit),
        }
    }

    fn property(&mut self, negation: &str) {
        let name = if self.skip("{") {
            self.until("}").into()
        } else {
            self.next().map(String::from).unwrap_or_default()
        };
        let members = if POSIX_CLASSES.split(' ').any(|known| known == name) {
            format!("[:{}:]", name.to_lowercase())
        } else {
            format!(
                r"\p{{{}}}",
                name.trim_start_matches("Is").trim_start_matches("java")
            )
        };
        self.out.push_str(&format!("[{negation}{members}]"));
    }
}
