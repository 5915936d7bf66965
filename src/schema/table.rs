use std::fmt;

use super::mysql_type::MySqlType;
use crate::settings::Span;
use crate::value::{Field, Type};

#[derive(Clone, Debug, Default)]
pub struct TableSchema {
    pub columns: Vec<Column>,
    /// Indexes into `columns`.
    pub primary_key: Vec<usize>,
    pub comment: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    /// Its type in a pipeline's source, where that is MySQL and states it in full.
    pub source_type: Option<MySqlType>,
    pub not_null: bool,
    /// The key of a METADATA column. A sink's VIRTUAL columns are not listed.
    pub metadata: Option<String>,
    pub comment: Option<String>,
    pub span: Span,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
            source_type: None,
            not_null: false,
            metadata: None,
            comment: None,
            span: Span::default(),
        }
    }

    /// A column of a MySQL source. None if no type of the job holds its values.
    pub fn of_mysql(name: impl Into<String>, source_type: MySqlType) -> Option<Self> {
        let column = Self::new(name, source_type.value_type()?);
        Some(Self {
            source_type: Some(source_type),
            ..column
        })
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.ty.clone())
    }
}

/// A table of the source database.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceTable {
    pub database: String,
    /// Db2's schema. Empty for MySQL.
    pub schema: String,
    pub name: String,
}

impl SourceTable {
    /// What stands in front of its name.
    pub fn namespace(&self) -> &str {
        if self.schema.is_empty() {
            &self.database
        } else {
            &self.schema
        }
    }
}

impl fmt::Display for SourceTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace(), self.name)
    }
}

/// A table's columns and key, as some of its events state them.
#[derive(Debug)]
pub struct DiscoveredSchema {
    pub table: SourceTable,
    pub schema: TableSchema,
    /// Where the producer sends its DDL, if that is a topic of its own.
    pub ddl_topic: Option<String>,
}
