//! A pipeline's `transform`: a rule as it is written, and what it becomes for one schema.

use crate::expr::Expr;
use crate::schema::{TablePattern, TableSchema};
use crate::value::Zone;

/// Its expressions stay text, since their types depend on the columns that a table has at the time.
#[derive(Clone, Debug)]
pub struct TransformRule {
    pub tables: TablePattern,
    pub projection: String,
    pub filter: Option<String>,
    /// Columns of the projection. If there are none, the source's key is kept.
    pub primary_keys: Vec<String>,
    pub partition_keys: Vec<String>,
    pub comment: Option<String>,
    /// Whether a deleted row is written in place of being deleted.
    pub soft_delete: bool,
    pub zone: Zone,
}

/// A rule that has been compiled against one schema of one table.
///
/// Its expressions read the source's cells, and then two more: the kind of the change, and the time of it.
#[derive(Debug)]
pub struct TableTransform {
    pub filter: Option<Expr>,
    /// One for each column of `schema`.
    pub values: Vec<Expr>,
    pub schema: TableSchema,
    pub source_key: Vec<usize>,
    pub soft_delete: bool,
}
