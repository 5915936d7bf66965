//! The parser's place in the tokens, and the small steps that every part of the grammar takes.

use super::tokens::{Kind, Token};
use super::tree::Name;
use crate::settings::{ConfigError, Origin, Setting, Span};
use crate::sql::limits;

pub type Parsed<T> = Result<T, ConfigError>;

/// The words that would make a query ambiguous as names. Flink reserves hundreds more; here those are plain names.
const RESERVED: &str = "AND AS BETWEEN CASE CREATE CROSS DISTINCT DROP ELSE END EXCEPT FALSE FETCH FOR FROM FULL \
    GROUP HAVING IN INNER INSERT INTERSECT IS JOIN LEFT LIKE LIMIT MATCH_RECOGNIZE NATURAL NOT NULL ON OR ORDER OUTER \
    OVER RIGHT SELECT SET TABLESAMPLE THEN TRUE UNION USING WHEN WHERE WINDOW WITH";

pub struct Parser {
    /// Never empty: the last is the end.
    tokens: Vec<Token>,
    at: usize,
    nesting: usize,
    pub no_effect: Vec<String>,
}

impl Parser {
    pub fn new(tokens: Vec<Token>) -> Self {
        Self {
            tokens,
            at: 0,
            nesting: 0,
            no_effect: Vec::new(),
        }
    }

    pub fn ahead(&self, distance: usize) -> &Token {
        &self.tokens[(self.at + distance).min(self.tokens.len() - 1)]
    }

    pub fn peek(&self) -> &Token {
        self.ahead(0)
    }

    pub fn take(&mut self) -> Token {
        let token = self.peek().clone();
        self.at = (self.at + 1).min(self.tokens.len() - 1);
        token
    }

    pub fn here(&self) -> Span {
        self.peek().span.clone()
    }

    /// From `start` to the end of the last token taken.
    pub fn since(&self, start: &Span) -> Span {
        start.start
            ..self.tokens[self.at.saturating_sub(1)]
                .span
                .end
                .max(start.end)
    }

    /// Whether the keywords and symbols of `phrase`, which spaces separate, come next.
    pub fn sees(&self, phrase: &str) -> bool {
        phrase
            .split(' ')
            .enumerate()
            .all(|(distance, spelling)| self.ahead(distance).is(spelling))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let seen = self.sees(phrase);
        if seen {
            self.at += phrase.split(' ').count();
        }
        seen
    }

    pub fn eat_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Parsed<()> {
        match phrase.split(' ').find(|spelling| !self.eat(spelling)) {
            Some(missing) => Err(self.expected(&format!("`{missing}`"))),
            None => Ok(()),
        }
    }

    pub fn expect_any(&mut self, phrases: &[&'static str]) -> Parsed<&'static str> {
        self.eat_any(phrases)
            .ok_or_else(|| self.expected(&format!("one of {}", phrases.join(", "))))
    }

    pub fn expected(&self, wanted: &str) -> ConfigError {
        let token = self.peek();
        let found = match token.kind {
            Kind::End => "the end of the script".to_owned(),
            // It may be a password.
            Kind::Text => "text in quotes".to_owned(),
            _ if token.is("/*+") => {
                "a hint, which belongs right after SELECT or a table's name".to_owned()
            }
            _ => format!("`{}`", token.text),
        };
        ConfigError::new(format!("expected {wanted}, found {found}")).at(self.here())
    }

    /// Whether a name comes next that cannot be a keyword.
    pub fn sees_name(&self) -> bool {
        let token = self.peek();
        token.kind == Kind::Quoted
            || token.kind == Kind::Word && !RESERVED.split(' ').any(|word| token.is(word))
    }

    /// A name where no keyword can stand.
    pub fn any_name(&mut self) -> Parsed<Name> {
        if !matches!(self.peek().kind, Kind::Word | Kind::Quoted) || self.peek().text.is_empty() {
            return Err(self.expected("a name"));
        }
        let Token { text, span, .. } = self.take();
        Ok(Name { text, span })
    }

    pub fn name(&mut self) -> Parsed<Name> {
        if self.peek().kind == Kind::Word && !self.sees_name() {
            return Err(self
                .expected("a name")
                .help("a keyword needs `backticks` to be a name"));
        }
        self.any_name()
    }

    /// `(a, b)`, or nothing.
    pub fn names(&mut self) -> Parsed<Vec<Name>> {
        if self.sees("(") {
            self.parenthesized(Self::any_name)
        } else {
            Ok(Vec::new())
        }
    }

    pub fn text(&mut self) -> Parsed<String> {
        if self.peek().kind != Kind::Text {
            return Err(self.expected("text in single quotes"));
        }
        Ok(self.take().text)
    }

    pub fn comment(&mut self) -> Parsed<Option<String>> {
        self.eat("COMMENT").then(|| self.text()).transpose()
    }

    /// `'key' = 'value'`.
    pub fn setting(&mut self) -> Parsed<Setting> {
        let span = self.here();
        let key = self.text()?;
        self.expect("=")?;
        // These two errors quote no token, since it may be part of a password.
        let value = self
            .text()
            .map_err(|_| ConfigError::new("a value goes in single quotes").at(self.here()))?;
        if self.peek().kind != Kind::End && ![",", ")", ";"].iter().any(|end| self.sees(end)) {
            let error = ConfigError::new(format!(
                "expected `,`, `)` or `;` after the value of `{key}`"
            ));
            return Err(error
                .help("a quote inside a value is written twice: ''")
                .at(span));
        }
        Ok(Setting {
            key,
            value,
            origin: Origin::Job(span),
        })
    }

    /// One or more, with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            if self.sees(")") || self.sees("FROM") {
                return Err(self
                    .expected("one more item")
                    .help("remove the comma before it"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list, perhaps empty, up to and including `close`.
    pub fn list_until<T>(
        &mut self,
        close: &str,
        item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let items = if self.sees(close) {
            Vec::new()
        } else {
            self.list(item)?
        };
        if !self.eat(close) {
            return Err(self.expected(&format!("`,` or `{close}`")));
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.expect("(")?;
        self.list_until(")", item)
    }

    /// Every recursion of the grammar passes through here.
    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == limits::NESTING {
            return Err(ConfigError::new(format!(
                "this is nested more than {} deep",
                limits::NESTING
            ))
            .at(self.here()));
        }
        self.nesting += 1;
        let parsed = inner(self);
        self.nesting -= 1;
        parsed
    }
}
