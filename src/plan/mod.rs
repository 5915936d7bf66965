//! A job as plain data: which tables it reads and writes, and the steps between them.

mod key;
mod provenance;
mod transform;

use std::time::Duration;

pub use key::keeps_apart;
pub use provenance::Unrepeatable;
pub use transform::{TableTransform, TransformRule};

use crate::expr::Expr;
use crate::schema::{Column, Evolution, Routes, SourceTable, TableFilter, TableSchema};
use crate::settings::{Setting, Span};
use crate::value::name;
use crate::value::{Field, Zone};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub sources: Vec<Source>,
    pub lookups: Vec<Lookup>,
    pub sinks: Vec<Table>,
    /// Declared, and never connected.
    pub unused: Vec<Table>,
    /// Clauses and hints that were accepted and change nothing, for `check`.
    pub no_effect: Vec<String>,
}

/// A declared table. Its computed columns have become expressions, and are not listed.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub name: String,
    /// Empty where the schemas come from a source's events.
    pub columns: Vec<Column>,
    /// Indexes into `columns`.
    pub primary_key: Vec<usize>,
    /// The WITH clause, then any OPTIONS hint, still as text.
    pub options: Vec<Setting>,
    pub comment: Option<String>,
    /// Whether a change stream writes to it.
    pub takes_changes: bool,
    /// For a pipeline's sink.
    pub evolution: Evolution,
    pub span: Span,
}

impl Table {
    pub fn schema(&self) -> TableSchema {
        TableSchema {
            columns: self.columns.clone(),
            primary_key: self.primary_key.clone(),
            comment: self.comment.clone(),
        }
    }

    /// The column of this name, or else the only one that has it in another letter case.
    pub fn column_named(&self, name: &str) -> Option<usize> {
        name::position(name, self.columns.iter().map(|column| column.name.as_str()))
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub table: Table,
    /// The columns in use, as indexes into the table's. A decoded row has these cells, in this order.
    pub columns: Vec<usize>,
    /// Set if the source has many tables, whose schemas come from its events.
    pub discovery: Option<Discovery>,
    pub branches: Vec<Branch>,
}

/// Which tables a source takes from its events, and where they go.
#[derive(Clone, Debug)]
pub struct Discovery {
    pub tables: TableFilter,
    pub transforms: Vec<TransformRule>,
    pub routes: Routes,
    /// How long a partition waits for the DDL that explains its next row.
    pub schema_change_timeout: Duration,
}

impl Discovery {
    /// Only the first rule that matches a table applies.
    pub fn transform_of(&self, table: &SourceTable) -> Option<&TransformRule> {
        self.transforms
            .iter()
            .find(|rule| rule.tables.matches(table))
    }
}

/// One way from a source to a sink. Its last step leaves exactly the sink's columns, in the sink's types.
#[derive(Clone, Debug)]
pub struct Branch {
    pub steps: Vec<Step>,
    /// An index into [`Plan::sinks`].
    pub sink: usize,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Keeps the rows for which it is TRUE.
    Filter(Expr),
    /// Replaces a row by these values.
    Project(Vec<Expr>),
    Unnest(Unnest),
    Join(Join),
}

/// One row per element of an array or entry of a map, which is appended to the row.
#[derive(Clone, Debug)]
pub struct Unnest {
    /// An array of ROW appends the row's fields, any other array one cell, and a map its key and value.
    pub collection: Expr,
    /// The ON of a LEFT JOIN, over the appended row. An element that fails it does not count, nor does a NULL ROW.
    pub condition: Option<Expr>,
    /// Keeps a row without elements, filled with NULLs.
    pub outer: bool,
}

/// One row per match, with the lookup's [`Lookup::columns`] appended.
#[derive(Clone, Debug)]
pub struct Join {
    /// An index into [`Plan::lookups`].
    pub lookup: usize,
    /// One per [`Lookup::keys`], of that column's declared type; NULL where the value cannot equal any of that type.
    pub keys: Vec<Expr>,
    /// The rest of ON, over the joined row.
    pub condition: Option<Expr>,
    /// Keeps a row without a match, filled with NULLs.
    pub outer: bool,
    pub retry_on_miss: Option<RetryOnMiss>,
}

#[derive(Clone, Copy, Debug)]
pub struct RetryOnMiss {
    pub delay: Duration,
    pub max_attempts: u32,
}

/// A table and one key into it. Joins that agree in both share one, and so one cache.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub table: Table,
    /// Indexes into the table's columns.
    pub keys: Vec<usize>,
    /// The columns in use, as indexes into the table's. May be empty.
    pub columns: Vec<usize>,
    /// Set for a JOIN without FOR SYSTEM_TIME AS OF, which sees the table as it was at start.
    pub scans_once: bool,
}

impl Lookup {
    /// The names and types of the table's columns at `indexes`.
    pub fn fields(&self, indexes: &[usize]) -> Vec<Field> {
        let columns = indexes.iter().map(|index| &self.table.columns[*index]);
        columns.map(Column::field).collect()
    }
}

/// The daemon's settings that connectors need.
#[derive(Clone, Debug)]
pub struct Environment {
    pub zone: Zone,
    pub outage_timeout: Option<Duration>,
    pub has_dead_letters: bool,
    /// Whether rows for stdout are JSON lines, in place of their connector's own form.
    pub prints_json: bool,
    /// The shortest session timeout of the job's consumer groups. A sink's transaction must end sooner.
    pub session_timeout: Duration,
}
