use std::fmt;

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
            not_null: false,
            metadata: None,
            comment: None,
            span: Span::default(),
        }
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
