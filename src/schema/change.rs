use super::table::SourceTable;
use crate::value::Type;

/// A statement of the source that is not about rows.
#[derive(Clone, Debug)]
pub struct SchemaChange {
    /// Its name is empty if the statement is about a whole database.
    pub table: SourceTable,
    pub statement: Statement,
    pub sql: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    /// Its drops, then its renames, then its additions.
    Alter(Vec<ColumnChange>),
    /// One that is never applied, in words.
    Withheld(&'static str),
    Other,
}

/// One clause of the source's ALTER TABLE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnChange {
    Drop(String),
    Rename {
        old: String,
        new: String,
    },
    /// The type is None where only rows can tell it. `fills` is true if the source gives existing rows a value.
    Add {
        name: String,
        ty: Option<Type>,
        fills: bool,
    },
}

impl ColumnChange {
    /// An ALTER TABLE that makes these changes, and is read as them again.
    pub fn as_statement(table: &str, changes: &[Self]) -> String {
        let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
        let clause = |change: &Self| match change {
            Self::Drop(name) => format!("DROP COLUMN {}", quoted(name)),
            Self::Rename { old, new } => {
                format!("RENAME COLUMN {} TO {}", quoted(old), quoted(new))
            }
            Self::Add { name, .. } => format!("ADD COLUMN {}", quoted(name)),
        };
        let clauses: Vec<_> = changes.iter().map(clause).collect();
        format!("ALTER TABLE {} {}", quoted(table), clauses.join(", "))
    }
}

/// Where and when an event came from.
#[derive(Clone, Debug, Default)]
pub struct EventOrigin {
    pub source: String,
    pub partition: String,
    pub offset: i64,
    /// When the source made the change, in milliseconds since 1970. It is 0 if the event does not say.
    pub time: i64,
    /// Whether the job reads the topic to which the producer sends its DDL.
    pub sends_ddl: bool,
}
