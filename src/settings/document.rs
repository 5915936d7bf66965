//! A YAML or TOML file as a tree in which every key and value knows its place.

use super::{ConfigError, Span};

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// A value as it is written, so that a password of 007 is not 7.
    Text(String),
    /// YAML's ways to write no value: nothing, `~` or `null`. It holds that spelling.
    Null(String),
    List(Vec<Node>),
    /// In the order of the file. No key comes twice.
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    /// The place of the key.
    pub span: Span,
    pub value: Node,
}

impl Node {
    /// `owner` reads as "a route".
    pub fn entries(&self, owner: &str) -> Result<&[Entry], ConfigError> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            Content::Null(_) => Ok(&[]),
            _ => Err(
                ConfigError::new(format!("{owner} must hold lines of `key: value`"))
                    .help("put a space after each colon")
                    .at(self.span.clone()),
            ),
        }
    }

    /// The entry for each of `keys`. Any other key is an error.
    pub fn fields<const N: usize>(
        &self,
        owner: &str,
        keys: [&str; N],
    ) -> Result<[Option<&Entry>; N], ConfigError> {
        let mut found = [None; N];
        for entry in self.entries(owner)? {
            let known = |key: &&str| key.eq_ignore_ascii_case(&entry.key);
            let Some(index) = keys.iter().position(known) else {
                return Err(entry
                    .error(format!("{owner} has no key `{}`", entry.key))
                    .help(format!("its keys are {}", keys.join(", ")))
                    .suggest(&entry.key, keys));
            };
            if found[index].replace(entry).is_some() {
                return Err(duplicate(&entry.key, entry.span.clone()));
            }
        }
        Ok(found)
    }
}

impl Entry {
    pub fn error(&self, message: impl Into<String>) -> ConfigError {
        ConfigError::new(message).at(self.span.clone())
    }

    pub fn text(&self) -> Result<&str, ConfigError> {
        let found = match &self.value.content {
            Content::Text(text) | Content::Null(text) => return Ok(text),
            Content::List(_) => "a list",
            Content::Map(_) => "a block",
        };
        Err(self
            .error(format!("`{}` is {found}; write it as one text", self.key))
            .help("a value that starts with [ or { needs quotes"))
    }

    pub fn items(&self) -> Result<&[Node], ConfigError> {
        match &self.value.content {
            Content::List(items) => Ok(items),
            Content::Null(_) => Ok(&[]),
            _ => Err(self
                .error(format!("`{}` must be a list", self.key))
                .help("start each of its items with `- `")),
        }
    }
}

pub(super) fn duplicate(key: &str, span: Span) -> ConfigError {
    ConfigError::new(format!("duplicate key `{key}`"))
        .help("it is also set further up; keep one of the two")
        .at(span)
}
