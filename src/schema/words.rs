//! A cursor over a statement's words.

use super::tokens::Token;

#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [Token]);

impl<'a> Words<'a> {
    pub fn skip(&mut self, phrase: &str) -> bool {
        let mut rest = self.0.iter();
        let mut keywords = phrase.split(' ');
        let found = keywords.all(|keyword| rest.next().is_some_and(|word| word.is(keyword)));
        if found {
            self.0 = rest.as_slice();
        }
        found
    }

    pub fn skip_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.skip(phrase))
    }

    pub fn sign(&mut self, sign: char) -> bool {
        let rest = self.0.strip_prefix(&[Token::Sign(sign)]);
        rest.map(|rest| self.0 = rest).is_some()
    }

    pub fn name(&mut self) -> Option<&'a str> {
        let [
            Token::Word(name) | Token::Name(name) | Token::Text(name),
            rest @ ..,
        ] = self.0
        else {
            return None;
        };
        self.0 = rest;
        Some(name)
    }

    /// Takes what is in the brackets that come next.
    pub fn bracketed(&mut self) -> Option<Self> {
        let mut after = *self;
        after.sign('(').then_some(())?;
        let mut depth = 1;
        let length = after.0.iter().position(|token| {
            depth += token.depth();
            depth == 0
        })?;
        self.0 = &after.0[length + 1..];
        Some(Self(&after.0[..length]))
    }

    /// Splits at the commas that are outside brackets.
    pub fn list(self) -> impl Iterator<Item = Self> {
        let mut depth = 0;
        let ends = move |token: &Token| {
            depth += token.depth();
            depth == 0 && *token == Token::Sign(',')
        };
        self.0.split(ends).map(Self)
    }

    /// What follows the first `phrase` outside brackets.
    pub fn after(mut self, phrase: &str) -> Option<Self> {
        while !self.skip(phrase) {
            if self.bracketed().is_none() {
                self.0.split_off_first()?;
            }
        }
        Some(self)
    }

    pub fn has(self, phrase: &str) -> bool {
        self.after(phrase).is_some()
    }

    /// The name that follows `phrase`, with or without `=` between them.
    pub fn value_of(self, phrase: &str) -> Option<&'a str> {
        let mut rest = self.after(phrase)?;
        rest.sign('=');
        rest.name()
    }

    /// The character set that the words name, by itself or through a collation.
    pub fn charset(self) -> Option<String> {
        let named = ["character set", "char set", "charset"]
            .iter()
            .find_map(|phrase| self.value_of(phrase));
        let of_collation = || self.value_of("collate")?.split('_').next();
        let charset = named.or_else(of_collation)?.to_ascii_lowercase();
        // MariaDB has collations that suit any character set.
        (charset != "default" && !charset.starts_with("uca")).then_some(charset)
    }
}
