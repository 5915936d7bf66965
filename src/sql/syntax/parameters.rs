//! Replaces `${NAME}` and `${NAME:-default}`, and remembers where each byte came from.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::settings::{ConfigError, Span};
use crate::sql::limits;

#[derive(Default)]
pub struct Expanded {
    pub text: String,
    pub parameters: BTreeSet<String>,
    /// One for each byte of `text`.
    origins: Vec<Range<u32>>,
    within: Quoting,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Quoting {
    #[default]
    Code,
    Quotes(char),
    /// A value that is not SQL.
    Text,
    LineComment,
    /// Holds the offset of the comment's first byte after `/*`.
    BlockComment(usize),
}

pub fn expand(
    script: &str,
    parameter: &dyn Fn(&str) -> Option<String>,
) -> Result<Expanded, ConfigError> {
    expand_from(Quoting::Code, script, parameter)
}

/// For plain text, which has no quotes or comments. Also returns the names that were used.
pub fn expand_text(
    text: &str,
    parameter: &dyn Fn(&str) -> Option<String>,
) -> Result<(String, Vec<String>), ConfigError> {
    expand_from(Quoting::Text, text, parameter)
        .map(|out| (out.text, out.parameters.into_iter().collect()))
}

fn expand_from(
    within: Quoting,
    script: &str,
    parameter: &dyn Fn(&str) -> Option<String>,
) -> Result<Expanded, ConfigError> {
    let mut out = Expanded {
        within,
        ..Expanded::default()
    };
    let mut at = 0;
    check_size(script.len())?;
    while let Some(next) = script[at..].chars().next() {
        let rest = &script[at..];
        let in_comment = matches!(out.within, Quoting::LineComment | Quoting::BlockComment(_));
        if !in_comment && rest.starts_with("$${") {
            out.push("${", at..at + 3);
            at += 3;
        } else if !in_comment && let Some(name) = name_at(rest) {
            at = out.replace(name, rest, at, parameter)?;
            check_size(out.text.len())?;
        } else {
            if !rest.starts_with("\r\n") {
                out.push(&rest[..next.len_utf8()], at..at + next.len_utf8());
            }
            at += next.len_utf8();
        }
    }
    Ok(out)
}

fn check_size(bytes: usize) -> Result<(), ConfigError> {
    if bytes > limits::SCRIPT_BYTES {
        return Err(ConfigError::new(format!(
            "the script is larger than {} MiB",
            limits::SCRIPT_BYTES >> 20
        )));
    }
    Ok(())
}

fn name_at(text: &str) -> Option<&str> {
    let rest = text
        .strip_prefix("${")
        .filter(|rest| rest.starts_with(|c: char| c.is_alphabetic() || c == '_'))?;
    rest.split(|c: char| !c.is_alphanumeric() && !"_.-".contains(c))
        .next()
}

impl Expanded {
    /// For text whose parameters have been replaced before. It has no places.
    pub fn verbatim(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            ..Self::default()
        }
    }

    /// Where a range of `text` stands in the script.
    pub fn span(&self, range: Range<usize>) -> Span {
        let last = self
            .origins
            .get(range.end.saturating_sub(1))
            .map_or(0, |origin| origin.end as usize);
        let first = self
            .origins
            .get(range.start)
            .map_or(last, |origin| origin.start as usize);
        first.min(last)..last
    }

    /// Writes the value of the parameter that `rest` starts with, and returns the offset after it.
    fn replace(
        &mut self,
        name: &str,
        rest: &str,
        at: usize,
        parameter: &dyn Fn(&str) -> Option<String>,
    ) -> Result<usize, ConfigError> {
        let head = "${".len() + name.len();
        let tail = rest[head..].split_once('}').map(|(tail, _)| tail);
        let Some(tail) =
            tail.filter(|tail| tail.is_empty() || tail.starts_with(":-") && !tail.contains('\n'))
        else {
            let help = "write ${NAME} or ${NAME:-default}, or $${ for the two characters ${";
            return Err(ConfigError::new("this parameter is not closed")
                .help(help)
                .at(at..at + head));
        };
        let span = at..at + head + tail.len() + 1;
        let default = tail.strip_prefix(":-");
        if default
            .is_some_and(|default| name_at(&default[default.find("${").unwrap_or(0)..]).is_some())
        {
            return Err(ConfigError::new("a default cannot hold another parameter").at(span));
        }
        let value = parameter(name).filter(|value| !value.is_empty() || default.is_none());
        let text = match (value, default, self.within) {
            (Some(value), _, Quoting::Quotes(quote)) => {
                value.replace(quote, &format!("{quote}{quote}"))
            }
            (Some(value), ..) => value,
            (None, Some(default), _) => default.to_owned(),
            (None, None, _) => {
                let help = format!(
                    "set {name} in the environment, pass it with -p NAME=VALUE, or write ${{{name}:-default}}"
                );
                return Err(
                    ConfigError::new(format!("the parameter `{name}` is not set"))
                        .help(help)
                        .at(span),
                );
            }
        };
        self.push(&text, span.clone());
        self.parameters.insert(name.to_owned());
        Ok(span.end)
    }

    /// Follows quotes and comments through values too, so that it always agrees with the tokenizer.
    fn push(&mut self, text: &str, origin: Span) {
        for next in text.chars() {
            self.text.push(next);
            self.origins
                .resize(self.text.len(), origin.start as u32..origin.end as u32);
            let end = self.text.len();
            self.within = match (self.within, next) {
                (Quoting::Code, '\'' | '`') => Quoting::Quotes(next),
                (Quoting::Code, _) if starts_line_comment(&self.text, end.saturating_sub(2)) => {
                    Quoting::LineComment
                }
                (Quoting::Code, _) if self.text.ends_with("/*") => Quoting::BlockComment(end),
                (Quoting::Quotes(quote), _) if next == quote => Quoting::Code,
                (Quoting::LineComment, '\n' | '\r') => Quoting::Code,
                // `/*+` opens a hint, which is code.
                (Quoting::BlockComment(start), '+') if end == start + 1 => Quoting::Code,
                (Quoting::BlockComment(start), _) if self.text[start..].ends_with("*/") => {
                    Quoting::Code
                }
                (within, _) => within,
            };
        }
    }
}

/// The `//` of a URL in a bare SET starts none.
pub fn starts_line_comment(text: &str, at: usize) -> bool {
    let Some((before, rest)) = text.split_at_checked(at) else {
        return false;
    };
    rest.starts_with("--") || rest.starts_with("//") && !before.ends_with([':', '/'])
}
