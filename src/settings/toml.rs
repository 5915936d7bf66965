//! TOML to a document.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::ConfigError;
use super::document::{Content, Entry, Node};

/// Errors point into `text`, and quote no value.
pub(super) fn parse_toml(text: &str) -> Result<Node, ConfigError> {
    let table = DeTable::parse(text).map_err(|error| {
        ConfigError::new(format!("this is not valid TOML: {}", error.message()))
            .at(error.span().unwrap_or_default())
    })?;
    Ok(Node {
        span: table.span(),
        content: map(table.get_ref(), text),
    })
}

fn map(table: &DeTable, text: &str) -> Content {
    let mut entries = Vec::new();
    for (key, value) in table {
        entries.push(Entry {
            key: key.get_ref().to_string(),
            span: key.span(),
            value: node(value, key.get_ref(), text),
        });
    }
    entries.sort_by_key(|entry| entry.span.start);
    Content::Map(entries)
}

fn node(value: &Spanned<DeValue>, key: &str, text: &str) -> Node {
    let written = || text.get(value.span()).unwrap_or_default().to_owned();
    let content = match value.get_ref() {
        DeValue::Table(table) => map(table, text),
        DeValue::Array(items) => {
            Content::List(items.iter().map(|item| node(item, key, text)).collect())
        }
        DeValue::String(string) => Content::Text(string.to_string()),
        // TOML may write a number as 10_000 or 0xff. A password is meant as it is written.
        DeValue::Integer(number) if !key.to_ascii_lowercase().ends_with("password") => {
            let number = i128::from_str_radix(number.as_str(), number.radix());
            Content::Text(number.map_or_else(|_| written(), |number| number.to_string()))
        }
        _ => Content::Text(written()),
    };
    Node {
        span: value.span(),
        content,
    }
}
