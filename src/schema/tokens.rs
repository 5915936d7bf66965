//! The words of a MySQL statement or type.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    Word(String),
    /// In backticks or double quotes.
    Name(String),
    Text(String),
    Sign(char),
}

impl Token {
    /// How much deeper in brackets the next one is.
    pub fn depth(&self) -> i64 {
        i64::from(*self == Self::Sign('(')) - i64::from(*self == Self::Sign(')'))
    }

    /// What it says as a string. Unless ANSI_QUOTES is on, one may stand in double quotes.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Name(text) => Some(text),
            _ => None,
        }
    }

    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word.eq_ignore_ascii_case(keyword))
    }
}

pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn quote_text(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('\n', r"\n")
        .replace('\0', r"\0");
    format!("'{}'", escaped.replace('\'', "''"))
}

pub fn unquote(name: &str) -> String {
    match name
        .strip_prefix('`')
        .and_then(|name| name.strip_suffix('`'))
    {
        Some(inside) => inside.replace("``", "`"),
        None => name.to_owned(),
    }
}

pub fn tokens(sql: &str) -> Vec<Token> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_' || c == '$' || !c.is_ascii();
    let (mut tokens, mut rest) = (Vec::new(), sql.trim_start());
    while let Some(first) = rest.chars().next() {
        let after = |end: &str| rest.split_once(end).map_or("", |(_, after)| after);
        rest = match first {
            // The server runs what such a comment holds.
            '/' if rest.starts_with("/*!") || rest.starts_with("/*M!") => {
                after("!").trim_start_matches(|digit: char| digit.is_ascii_digit())
            }
            '*' if rest.starts_with("*/") => after("*/"),
            '/' if rest.starts_with("/*") => after("*/"),
            '#' | '-' if first == '#' || rest.starts_with("-- ") => after("\n"),
            '`' | '"' | '\'' => {
                let (mut inside, mut characters) = (String::new(), rest[1..].chars());
                while let Some(next) = characters.next() {
                    match next {
                        '\\' if first != '`' => match characters.next() {
                            Some('0') => inside.push('\0'),
                            Some('b') => inside.push('\x08'),
                            Some('n') => inside.push('\n'),
                            Some('r') => inside.push('\r'),
                            Some('t') => inside.push('\t'),
                            Some('Z') => inside.push('\x1a'),
                            Some(wildcard @ ('%' | '_')) => inside.extend(['\\', wildcard]),
                            other => inside.extend(other),
                        },
                        _ if next != first => inside.push(next),
                        _ if characters.as_str().starts_with(first) => {
                            inside.extend(characters.next())
                        }
                        _ => break,
                    }
                }
                tokens.push(if first == '\'' {
                    Token::Text(inside)
                } else {
                    Token::Name(inside)
                });
                characters.as_str()
            }
            _ if is_letter(first) => {
                let (word, after) =
                    rest.split_at(rest.find(|c| !is_letter(c)).unwrap_or(rest.len()));
                tokens.push(Token::Word(word.to_owned()));
                after
            }
            _ => {
                tokens.push(Token::Sign(first));
                &rest[1..]
            }
        }
        .trim_start();
    }
    tokens
}
