use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::connector::mysql::quote::TableName;
use crate::schema::{Shadow, SourceTable};

/// A table's name, cheap to copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TableId {
    pub database: Arc<str>,
    pub name: Arc<str>,
}

impl TableId {
    pub fn new(database: &str, name: &str) -> Self {
        Self {
            database: database.into(),
            name: name.into(),
        }
    }

    /// Ready for a statement.
    pub fn quoted(&self) -> String {
        let name = TableName {
            database: self.database.to_string(),
            table: self.name.to_string(),
        };
        name.to_string()
    }

    /// The table that gh-ost or pt-online-schema-change would replace with one of this name.
    pub fn replaces(&self) -> Option<Self> {
        let shadow = Shadow::of(&self.into()).filter(|shadow| shadow.is_copy)?;
        Some(Self::new(&self.database, &shadow.of.name))
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}

impl From<&TableId> for SourceTable {
    fn from(table: &TableId) -> Self {
        Self {
            database: table.database.to_string(),
            schema: String::new(),
            name: table.name.to_string(),
        }
    }
}

impl From<TableId> for String {
    fn from(table: TableId) -> Self {
        table.quoted()
    }
}

impl TryFrom<String> for TableId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let name = TableName::parse(&text, None).ok_or("a table's name lacks its database")?;
        Ok(Self::new(&name.database, &name.table))
    }
}
