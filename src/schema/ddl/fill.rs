//! The value that the source gives its rows when a column is added. A literal is written anew, and never copied.

use std::sync::LazyLock;

use regex::Regex;

use crate::schema::change::Fill;
use crate::schema::mysql_type::MySqlType;
use crate::schema::tokens::{Token, quote_text};

/// What the history has room for.
const MAX_LITERAL_BYTES: usize = 1000;
const NOW: [&str; 4] = ["current_timestamp", "now", "localtime", "localtimestamp"];

enum Constant {
    /// A number, or bits.
    Bare(String),
    Text(String),
    Bytes(Vec<u8>),
}

/// For a column without a DEFAULT.
pub fn implicit(ty: &MySqlType, not_null: bool) -> Fill {
    use MySqlType::*;
    let constant = match ty {
        _ if !not_null => return Fill::Null,
        Enum(labels) => Constant::Text(labels.first().cloned().unwrap_or_default()),
        Json => Constant::Text("null".into()),
        Date => Constant::Text("0000-00-00".into()),
        DateTime(_) | Timestamp(_) => Constant::Text("0000-00-00 00:00:00".into()),
        Geometry(_) | Array(_) | Other => return Fill::Unknown,
        _ if ty.is_text() || ty.is_binary() => Constant::Text(String::new()),
        _ => Constant::Bare("0".into()),
    };
    constant.fill(ty)
}

/// From what follows DEFAULT.
pub fn of_default(words: &[Token], ty: &MySqlType) -> Fill {
    let (is_bracketed, words) = match words {
        [Token::Sign('('), inside @ ..] => (true, inside),
        _ => (false, words),
    };
    let is_whole = |rest: &[Token]| !is_bracketed || rest.first() == Some(&Token::Sign(')'));
    match words {
        [first, rest @ ..] if first.is("null") && is_whole(rest) => Fill::Null,
        // A wall clock would need the zone of the session, and a fraction more than an event's time has.
        [first, ..] if NOW.iter().any(|now| first.is(now)) && !is_bracketed => match ty {
            MySqlType::Timestamp(0) => Fill::Now,
            _ => Fill::Unknown,
        },
        _ => match Constant::read(words) {
            Some((constant, rest)) if is_whole(rest) => constant.fill(ty),
            _ => Fill::Unknown,
        },
    }
}

impl Constant {
    fn read(words: &[Token]) -> Option<(Self, &[Token])> {
        let bytes = |digits: &str| hex::decode(["", "0"][digits.len() % 2].to_owned() + digits);
        let bits = |digits: &str| {
            let number = u64::from_str_radix(digits, 2).ok()?;
            Some(Self::Bare(format!("b'{number:b}'")))
        };
        let is_prefix = |word: &str| {
            let word = word.to_ascii_lowercase();
            word.starts_with("_utf8")
                || ["_binary", "n", "date", "time", "timestamp"].contains(&&*word)
        };
        match words {
            [x, Token::Text(digits), rest @ ..] if x.is("x") => {
                Some((Self::Bytes(bytes(digits).ok()?), rest))
            }
            [b, Token::Text(digits), rest @ ..] if b.is("b") => Some((bits(digits)?, rest)),
            [Token::Word(word), rest @ ..] if let Some(digits) = word.strip_prefix("0x") => {
                Some((Self::Bytes(bytes(digits).ok()?), rest))
            }
            [Token::Word(word), rest @ ..] if let Some(digits) = word.strip_prefix("0b") => {
                Some((bits(digits)?, rest))
            }
            [flag, rest @ ..] if flag.is("true") => Some((Self::Bare("1".into()), rest)),
            [flag, rest @ ..] if flag.is("false") => Some((Self::Bare("0".into()), rest)),
            [Token::Word(word), Token::Text(_), ..] if is_prefix(word) => Self::read(&words[1..]),
            [Token::Text(_), ..] => {
                let texts: Vec<_> = words.iter().map_while(Token::text).collect();
                Some((Self::Text(texts.concat()), &words[texts.len()..]))
            }
            // In backticks or double quotes, which the words do not tell apart. Only the former needs brackets.
            [Token::Name(text), rest @ ..] if rest.first() != Some(&Token::Sign(')')) => {
                Some((Self::Text(text.clone()), rest))
            }
            _ => Self::number(words),
        }
    }

    /// The longest run of words that spells one.
    fn number(words: &[Token]) -> Option<(Self, &[Token])> {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$")
                .expect("the pattern is fixed")
        });
        let mut spelled = String::new();
        let mut found = None;
        for (index, word) in words.iter().take(6).enumerate() {
            match word {
                Token::Word(word) => spelled.push_str(word),
                Token::Sign(sign) => spelled.push(*sign),
                _ => break,
            }
            if NUMBER.is_match(&spelled) {
                found = Some((Self::Bare(spelled.clone()), &words[index + 1..]));
            }
        }
        found
    }

    fn fill(self, ty: &MySqlType) -> Fill {
        let is_zero = |text: &str| !text.contains(|digit| matches!(digit, '1'..='9'));
        let literal = match (self, ty) {
            // Which instant it is depends on the zone of the session.
            (Self::Text(text) | Self::Bare(text), MySqlType::Timestamp(_)) if !is_zero(&text) => {
                return Fill::Unknown;
            }
            (Self::Text(text) | Self::Bare(text), MySqlType::Binary(_)) => {
                return Self::Bytes(text.into()).fill(ty);
            }
            (Self::Bytes(mut bytes), _) => {
                if let MySqlType::Binary(length @ ..256) = *ty {
                    bytes.resize(bytes.len().max(length as usize), 0);
                }
                format!("x'{}'", hex::encode(bytes))
            }
            (Self::Text(text), _) => quote_text(&text),
            (Self::Bare(literal), _) => literal,
        };
        match literal.len() {
            ..=MAX_LITERAL_BYTES => Fill::Literal(literal),
            _ => Fill::Unknown,
        }
    }
}
