//! The patterns of LIKE and SIMILAR TO.

use memchr::memmem::Finder;

use super::Regex;
use super::regex::push_literal;
use crate::expr::cast::quoted;
use crate::telemetry::redact;
use crate::value::RecordError;

pub enum Like {
    Exactly(String),
    /// Plain text around each `%`, which is the usual kind and needs no regular expression.
    Pieces {
        first: String,
        middle: Vec<Finder<'static>>,
        last: String,
    },
    Regex(Box<Regex>),
}

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Plain(char),
    Escaped(char),
}

fn tokens(pattern: &str, escape: Option<char>, special: &str) -> Result<Vec<Token>, RecordError> {
    let mut chars = pattern.chars();
    let next = || match chars.next()? {
        plain if Some(plain) != escape => Some(Ok(Token::Plain(plain))),
        escape => Some(match chars.next() {
            Some(escaped) if escaped == escape || special.contains(escaped) => {
                Ok(Token::Escaped(escaped))
            }
            _ => Err(RecordError::new(format!(
                "in {}, {} must come before itself or one of {special}",
                quoted(pattern),
                redact::value(escape)
            ))),
        }),
    };
    std::iter::from_fn(next).collect()
}

impl Like {
    pub fn new(pattern: &str, escape: Option<char>) -> Result<Self, RecordError> {
        let tokens = tokens(pattern, escape, "%_")?;
        if tokens.contains(&Token::Plain('_')) {
            return Self::regex(&tokens, "");
        }
        let mut pieces = (tokens.split(|token| *token == Token::Plain('%'))).map(|piece| {
            piece
                .iter()
                .map(|(Token::Plain(c) | Token::Escaped(c))| c)
                .collect::<String>()
        });
        let first = pieces.next().unwrap_or_default();
        Ok(match pieces.next_back() {
            Some(last) => Self::Pieces {
                first,
                middle: pieces
                    .map(|piece| Finder::new(&piece).into_owned())
                    .collect(),
                last,
            },
            None => Self::Exactly(first),
        })
    }

    pub fn similar(pattern: &str, escape: Option<char>) -> Result<Self, RecordError> {
        const CLASSES: [(&str, &str); 7] = [
            ("[:ALPHA:]", "a-zA-Z"),
            ("[:UPPER:]", "A-Z"),
            ("[:LOWER:]", "a-z"),
            ("[:DIGIT:]", "0-9"),
            ("[:ALNUM:]", "a-zA-Z0-9"),
            ("[:SPACE:]", " "),
            ("[:WHITESPACE:]", " \t-\r"),
        ];
        let spelled_out = CLASSES
            .iter()
            .fold(pattern.to_owned(), |pattern, (name, members)| {
                pattern
                    .replace(name, members)
                    .replace(&name.to_lowercase(), members)
            });
        Self::regex(
            &tokens(&spelled_out, escape, "%_[]()|^-+*?{}")?,
            "[]()|^-+*?{},.",
        )
    }

    /// `operators` mean what they do in a regular expression.
    fn regex(tokens: &[Token], operators: &str) -> Result<Self, RecordError> {
        let mut regex = String::new();
        let mut in_class = false;
        for token in tokens {
            match *token {
                Token::Plain('%') if !in_class => regex.push_str("(?s:.*)"),
                Token::Plain('_') if !in_class => regex.push('.'),
                Token::Plain(operator) if operators.contains(operator) => {
                    in_class = operator == '[' || (in_class && operator != ']');
                    regex.push(operator);
                }
                Token::Plain(literal) | Token::Escaped(literal) => {
                    push_literal(literal, &mut regex)
                }
            }
        }
        Ok(Self::Regex(
            Regex::new(&format!(r"\A(?:{regex})\z"))?.into(),
        ))
    }

    #[inline]
    pub fn matches(&self, text: &str) -> Result<bool, RecordError> {
        match self {
            Self::Exactly(wanted) => Ok(text == wanted),
            Self::Pieces {
                first,
                middle,
                last,
            } => {
                let between = text
                    .strip_prefix(first)
                    .and_then(|rest| rest.strip_suffix(last));
                let after = between.and_then(|between| {
                    (middle.iter()).try_fold(between.as_bytes(), |rest, piece| {
                        Some(&rest[piece.find(rest)? + piece.needle().len()..])
                    })
                });
                Ok(after.is_some())
            }
            Self::Regex(regex) => regex.is_found(text),
        }
    }
}
