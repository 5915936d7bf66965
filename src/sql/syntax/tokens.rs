//! Text to tokens.

use super::parameters::{Expanded, starts_line_comment};
use crate::settings::{ConfigError, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or a plain name.
    Word,
    /// A name in backticks.
    Quoted,
    Text,
    Number,
    Symbol,
    End,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    /// Without its quotes.
    pub text: String,
    pub span: Span,
    pub starts_line: bool,
}

impl Token {
    /// Whether this is that keyword or symbol.
    pub fn is(&self, spelling: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(spelling)
    }
}

/// Longer ones first.
const SYMBOLS: [&str; 26] = [
    "/*+", "*/", "\\*", "<>", "!=", "<=", ">=", "||", "(", ")", "[", "]", ",", ";", ".", "+", "-",
    "*", "/", "%", "=", "<", ">", ":", "&", "?",
];

/// The last token is always [`Kind::End`].
pub fn tokenize(script: &Expanded) -> Result<Vec<Token>, ConfigError> {
    let mut reader = Reader {
        script,
        at: 0,
        in_hint: false,
        tokens: Vec::new(),
    };
    while let Some(next) = reader.skip_blanks()? {
        let starts_statement = reader.tokens.last().is_none_or(|token| token.is(";"));
        reader.token(next)?;
        if starts_statement
            && reader
                .tokens
                .last()
                .is_some_and(|token| token.is("SET") || token.is("RESET"))
        {
            reader.setting()?;
        }
    }
    let span = reader
        .tokens
        .last()
        .map_or(0..0, |token| token.span.clone());
    reader.tokens.push(Token {
        kind: Kind::End,
        text: String::new(),
        span,
        starts_line: false,
    });
    Ok(reader.tokens)
}

struct Reader<'a> {
    script: &'a Expanded,
    at: usize,
    in_hint: bool,
    tokens: Vec<Token>,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        &self.script.text[self.at..]
    }

    fn error(&self, message: impl Into<String>, len: usize) -> ConfigError {
        ConfigError::new(message).at(self.script.span(self.at..self.at + len))
    }

    fn push(&mut self, kind: Kind, text: impl Into<String>, len: usize) {
        let span = self.script.span(self.at..self.at + len);
        let starts_line = self.script.text[..self.at]
            .trim_end_matches([' ', '\t'])
            .ends_with(['\n', '\r']);
        self.tokens.push(Token {
            kind,
            text: text.into(),
            span,
            starts_line,
        });
        self.at += len;
    }

    /// Skips comments too, and returns the character after them.
    fn skip_blanks(&mut self) -> Result<Option<char>, ConfigError> {
        loop {
            let rest = self.rest();
            let Some(next) = rest.chars().next() else {
                return Ok(None);
            };
            self.at += if next.is_whitespace() || next == '\u{feff}' {
                next.len_utf8()
            } else if starts_line_comment(&self.script.text, self.at) {
                rest.find(['\n', '\r']).unwrap_or(rest.len())
            } else if let Some(comment) = rest
                .strip_prefix("/*")
                .filter(|comment| !comment.starts_with('+'))
            {
                comment
                    .find("*/")
                    .ok_or_else(|| self.error("this comment is not closed", 2))?
                    + 4
            } else {
                return Ok(Some(next));
            };
        }
    }

    fn token(&mut self, next: char) -> Result<(), ConfigError> {
        let rest = self.rest();
        let is_known =
            |symbol: &&str| rest.starts_with(symbol) && (self.in_hint || *symbol != "*/");
        if next == '\'' || next == '`' {
            self.quoted(next)?;
        } else if let Some(len) = number_length(rest) {
            if rest[len..].starts_with(is_in_word) {
                let help = "put a space after a number, and backticks around a name that starts with a digit";
                return Err(self.error("a letter follows this number", len).help(help));
            }
            self.push(Kind::Number, &rest[..len], len);
        } else if is_in_word(next) {
            let len = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len());
            self.push(Kind::Word, &rest[..len], len);
        } else if let Some(symbol) = SYMBOLS.into_iter().find(is_known) {
            self.in_hint = symbol == "/*+" || self.in_hint && symbol != "*/";
            self.push(Kind::Symbol, symbol, symbol.len());
        } else {
            let error = self.error(format!("unexpected character {next:?}"), next.len_utf8());
            return Err(match next {
                '"' | '“' | '”' | '‘' | '’' => {
                    error.help("text goes in 'single quotes', and a name in `backticks`")
                }
                '#' => error.help("a comment starts with --"),
                '，' | '；' | '（' | '）' | '＝' => {
                    error.help("this is the full-width form; use the ASCII one")
                }
                _ => error,
            });
        }
        Ok(())
    }

    fn quoted(&mut self, quote: char) -> Result<(), ConfigError> {
        let rest = self.rest();
        let mut text = String::new();
        let mut len = 1;
        loop {
            let part = rest[len..]
                .split_once(quote)
                .ok_or_else(|| self.error("this quote is not closed", 1))?
                .0;
            text.push_str(part);
            len += part.len() + 1;
            if !rest[len..].starts_with(quote) {
                break;
            }
            text.push(quote);
            len += 1;
        }
        self.push(
            if quote == '`' {
                Kind::Quoted
            } else {
                Kind::Text
            },
            text,
            len,
        );
        Ok(())
    }

    /// The `key = value` after SET. Either side may be bare, and becomes text all the same.
    fn setting(&mut self) -> Result<(), ConfigError> {
        self.setting_part(&['=', ';', '\n', '\r'])?;
        if self.skip_blanks()? == Some('=') {
            self.push(Kind::Symbol, "=", 1);
            self.setting_part(&[';', '\n', '\r'])?;
        }
        Ok(())
    }

    fn setting_part(&mut self, ends: &[char]) -> Result<(), ConfigError> {
        match self.skip_blanks()? {
            Some('\'') => self.quoted('\'')?,
            Some(next @ ('"' | '`')) => self.token(next)?,
            Some(next) if !ends.contains(&next) => {
                let rest = self.rest();
                let ends_here = |&(at, c): &(usize, char)| {
                    ends.contains(&c)
                        || starts_line_comment(rest, at)
                        || rest[at..].starts_with("/*")
                };
                let bare = rest[..rest
                    .char_indices()
                    .find(ends_here)
                    .map_or(rest.len(), |(at, _)| at)]
                    .trim_end();
                if bare.contains(['\'', '`']) {
                    return Err(self.error(
                        "a setting that holds a quote must be in quotes itself",
                        bare.len(),
                    ));
                }
                self.push(Kind::Text, bare, bare.len());
            }
            _ => {}
        }
        Ok(())
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

fn number_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let digits = |from: usize| {
        bytes
            .iter()
            .skip(from)
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    };
    let mut len = digits(0);
    if bytes.get(len) == Some(&b'.') && len + digits(len + 1) > 0 {
        len += 1 + digits(len + 1);
    }
    if len > 0 && matches!(bytes.get(len), Some(b'e' | b'E')) {
        let exponent = len + 1 + usize::from(matches!(bytes.get(len + 1), Some(b'+' | b'-')));
        if digits(exponent) > 0 {
            len = exponent + digits(exponent);
        }
    }
    (len > 0).then_some(len)
}
