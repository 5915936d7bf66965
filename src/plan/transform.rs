//! A pipeline's `transform`: a rule as it is written, and what it becomes for one schema.

use super::provenance::Unrepeatable;
use crate::expr::{Expr, Node};
use crate::schema::{TablePattern, TableSchema};
use crate::value::{Type, Zone};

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
    /// How many cells the source's rows have.
    pub source_width: usize,
    pub soft_delete: bool,
}

impl TableTransform {
    /// Whether a row gives the same values when it is deleted as when it was written.
    pub fn is_repeatable(&self) -> bool {
        let hidden = Unrepeatable([vec![false; self.source_width], vec![true; 2]].concat());
        !self.values.iter().any(|value| hidden.affects(value))
    }

    /// The source's dates and times that are more than copied or compared.
    pub fn computed_times(&self) -> Vec<usize> {
        let mut found = Vec::new();
        let mut waiting: Vec<&Expr> = self.values.iter().chain(&self.filter).collect();
        while let Some(Expr { ty, node }) = waiting.pop() {
            let Node::Call(_, args) = node else {
                continue;
            };
            for arg in args {
                let is_time = matches!(
                    arg.ty,
                    Type::Date | Type::Time(_) | Type::Timestamp(_) | Type::TimestampLtz(_)
                );
                match arg.node {
                    Node::Column(position) if is_time && *ty != Type::Boolean => {
                        found.push(position)
                    }
                    _ => waiting.push(arg),
                }
            }
        }
        found
    }
}
