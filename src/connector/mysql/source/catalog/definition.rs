//! As much of a table's definition as reading its rows needs, from CREATE TABLE.

use serde::{Deserialize, Serialize};

use crate::schema::MySqlType;
use crate::schema::Words;
use crate::value::name::alike;

/// What starts an entry of a table that is not a column.
const NOT_COLUMNS: [&str; 11] = [
    "index",
    "key",
    "primary",
    "unique",
    "foreign",
    "fulltext",
    "spatial",
    "constraint",
    "check",
    "period for",
    "vector index",
];

/// Starts an ENUM's or a SET's label that the server does not show, and no row had.
pub const UNKNOWN_LABEL: char = char::REPLACEMENT_CHARACTER;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// In the order of a row image.
    pub columns: Vec<ColumnDefinition>,
    /// The columns of the primary key, or else of the first unique index that takes no NULL.
    pub key: Vec<String>,
    /// The name of that unique index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_index: Option<String>,
    /// The default for columns that are added.
    pub charset: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    #[serde(rename = "type", with = "as_text")]
    pub ty: MySqlType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// Whether it is declared as TINYINT(1) or BOOLEAN.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_boolean: bool,
}

/// MariaDB's types that are shown as text and stored as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Address {
    Uuid,
    Inet4,
    Inet6,
}

/// A column, and what else its part of a statement says.
pub struct ColumnClause<'a> {
    pub column: ColumnDefinition,
    /// From its type on.
    pub words: Words<'a>,
}

impl Definition {
    /// `words` follow the table's name. `charset` is the database's.
    pub fn parse(mut words: Words<'_>, charset: &str, is_mariadb: bool) -> Option<Self> {
        let entries = words.bracketed()?;
        let mut definition = Self {
            charset: words.charset().unwrap_or_else(|| charset.to_owned()),
            ..Self::default()
        };
        let mut not_null = Vec::new();
        let mut unique = Vec::new();
        for entry in entries.list() {
            if !is_column(entry) {
                definition.key.extend(
                    index(entry, "primary key")
                        .into_iter()
                        .flat_map(|(_, columns)| columns),
                );
                unique.extend(index(entry, "unique"));
                continue;
            }
            let ColumnClause { column, mut words } =
                ColumnClause::parse(entry, &definition.charset, is_mariadb)?;
            let name = &column.name;
            let is_serial = words.skip("serial");
            not_null.extend((is_serial || words.has("not null")).then(|| name.clone()));
            if is_primary(words) {
                definition.key.push(name.clone());
            } else if is_serial || words.has("unique") {
                unique.push((name.clone(), vec![name.clone()]));
            }
            definition.columns.push(column);
        }
        let takes_no_null = |column: &String| not_null.iter().any(|name| alike(name, column));
        let stand_in = unique
            .into_iter()
            .find(|(_, columns)| columns.iter().all(takes_no_null));
        if let Some((name, columns)) = stand_in.filter(|_| definition.key.is_empty()) {
            definition.key = columns;
            definition.key_index = Some(name);
        }
        definition.is_whole().then_some(definition)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|column| alike(&column.name, name))
    }

    pub fn key_positions(&self) -> Vec<usize> {
        self.key
            .iter()
            .filter_map(|name| self.position(name))
            .collect()
    }

    pub(super) fn is_whole(&self) -> bool {
        !self.columns.is_empty() && self.key_positions().len() == self.key.len()
    }
}

impl<'a> ColumnClause<'a> {
    /// `charset` is the table's.
    pub fn parse(mut words: Words<'a>, charset: &str, is_mariadb: bool) -> Option<Self> {
        let name = words.name()?.to_owned();
        let attributes = match words.0 {
            [rest @ .., after, _] if after.is("after") => Words(rest),
            _ => words,
        };
        let starts = |phrases: &[&str]| { words }.skip_any(phrases);
        let implied = match () {
            () if starts(&["national", "nchar", "nvarchar"]) => Some("utf8mb3"),
            () if starts(&["json"]) => Some("utf8mb4"),
            () if attributes.has("ascii") => Some("latin1"),
            () if attributes.has("unicode") => Some("ucs2"),
            () if attributes.has("byte") => Some("binary"),
            () => None,
        };
        let charset = attributes
            .charset()
            .unwrap_or_else(|| implied.unwrap_or(charset).to_owned());
        let addresses = [
            ("uuid", Address::Uuid),
            ("inet4", Address::Inet4),
            ("inet6", Address::Inet6),
        ];
        let mut column = ColumnDefinition {
            name,
            ty: match MySqlType::of_words(words.0) {
                MySqlType::Json if is_mariadb => MySqlType::LONGTEXT,
                ty => ty,
            },
            charset: None,
            address: addresses
                .iter()
                .find(|(name, _)| starts(&[name]))
                .map(|(_, address)| *address),
            is_boolean: starts(&["bool", "boolean"]) || is_tinyint_of_one(words),
        };
        column.set_charset(&charset);
        Some(Self { column, words })
    }
}

impl ColumnDefinition {
    /// It changes nothing unless the column holds text.
    pub(super) fn set_charset(&mut self, charset: &str) {
        self.charset = None;
        match self.ty {
            MySqlType::Char(length) if charset == "binary" => self.ty = MySqlType::Binary(length),
            MySqlType::Varchar(length) if charset == "binary" => {
                self.ty = MySqlType::Varbinary(length)
            }
            MySqlType::Text(most) if charset == "binary" => self.ty = MySqlType::Blob(most),
            _ => self.charset = self.ty.is_text().then(|| charset.to_owned()),
        }
    }
}

fn is_tinyint_of_one(mut words: Words<'_>) -> bool {
    words.skip("tinyint")
        && words.bracketed().is_some_and(|mut width| width.skip("1"))
        && !words.has("unsigned")
}

pub fn is_column(mut entry: Words<'_>) -> bool {
    !entry.skip_any(&NOT_COLUMNS)
}

/// For the words of a column, in which KEY alone means the primary key.
pub fn is_primary(words: Words<'_>) -> bool {
    words.has("primary key") || words.has("key") && !words.has("unique key")
}

/// The name and columns of an index, if `entry` is one of that `kind` and has no expression.
pub fn index(mut entry: Words<'_>, kind: &str) -> Option<(String, Vec<String>)> {
    let mut name = None;
    if entry.skip("constraint") && !{ entry }.skip(kind) {
        name = entry.name();
    }
    entry.skip(kind).then_some(())?;
    entry.skip_any(&["key", "index"]);
    entry.skip("if not exists");
    while !{ entry }.sign('(') {
        match entry.skip("using") {
            true => drop(entry.name()?),
            false => name = Some(entry.name()?),
        }
    }
    let parts = entry.bracketed()?.list();
    let columns: Vec<_> = parts
        .map(|mut part| part.name().map(String::from))
        .collect::<Option<_>>()?;
    Some((name.unwrap_or(columns.first()?).to_owned(), columns))
}

/// Whether the words define a foreign key that changes this table's rows. The log lacks such changes.
pub fn cascades(words: Words<'_>) -> bool {
    (0..words.0.len()).any(|start| {
        let mut rest = Words(&words.0[start..]);
        rest.skip_any(&["on delete", "on update"])
            && rest.skip_any(&["cascade", "set null", "set default"])
    })
}

mod as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::MySqlType;

    pub fn serialize<S: Serializer>(ty: &MySqlType, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(ty)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<MySqlType, D::Error> {
        String::deserialize(deserializer).map(|text| MySqlType::parse(&text))
    }
}
