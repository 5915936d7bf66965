use std::fmt;

use super::mysql_type::MySqlType;
use super::routes::Destination;
use super::table::SourceTable;
use super::tokens::quote_name;

/// A statement of the source that is not about rows.
#[derive(Clone, Debug)]
pub struct SchemaChange {
    /// Its name is empty if the statement is about a whole database.
    pub table: SourceTable,
    pub statement: Statement,
    /// With its time, this tells it from all others. A producer that restarts sends a statement again.
    pub sql: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    /// Its drops, then its renames, its additions and its other changes. They all happen at once.
    Alter(Vec<ColumnChange>),
    /// Each table with its new name, in turn, after these changes to the first. A name may lack its database.
    Rename(Vec<ColumnChange>, Vec<(SourceTable, SourceTable)>),
    Create {
        replaces: bool,
    },
    Drop,
    Truncate,
    /// One that is never applied, in words.
    Withheld(&'static str),
    Other,
}

/// What a statement does to one table that a sink writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TableChange {
    Alter(Vec<ColumnChange>),
    Rename(Destination),
    Create,
    Drop,
    Truncate,
    /// An online schema change has altered its copy of the table.
    AlterShadow(Vec<ColumnChange>),
    DropShadow,
    /// The copy has taken the table's place.
    SwapShadow,
}

/// One clause of the source's ALTER TABLE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnChange {
    Drop(String),
    Rename {
        old: String,
        new: String,
    },
    Add {
        name: String,
        ty: MySqlType,
        fill: Fill,
        not_null: bool,
    },
    /// It has this type now, and perhaps another place.
    Modify {
        name: String,
        ty: MySqlType,
    },
}

/// What an added column holds in the rows that were there before it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fill {
    Null,
    /// As SQL.
    Literal(String),
    /// The instant of the statement, in whole seconds.
    Now,
    /// Values that the statement does not tell, such as a counter's.
    Unknown,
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
    /// Whether that topic is one of its own. Otherwise the DDL is in the first partition, among the rows.
    pub has_ddl_topic: bool,
}

impl Statement {
    pub fn column_changes(&mut self) -> &mut [ColumnChange] {
        match self {
            Self::Alter(changes) | Self::Rename(changes, _) => changes,
            _ => &mut [],
        }
    }
}

/// As a clause that [`Statement::parse`] reads back.
impl fmt::Display for ColumnChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drop(name) => write!(f, "DROP COLUMN {}", quote_name(name)),
            Self::Rename { old, new } => {
                write!(
                    f,
                    "RENAME COLUMN {} TO {}",
                    quote_name(old),
                    quote_name(new)
                )
            }
            Self::Modify { name, ty } => write!(f, "MODIFY COLUMN {} {ty}", quote_name(name)),
            Self::Add {
                name,
                ty,
                fill,
                not_null,
            } => {
                let default = match fill {
                    Fill::Null => "NULL",
                    Fill::Literal(literal) => literal,
                    Fill::Now => "CURRENT_TIMESTAMP",
                    Fill::Unknown => "(unknown)",
                };
                let null = if *not_null { "NOT NULL" } else { "NULL" };
                write!(
                    f,
                    "ADD COLUMN {} {ty} {null} DEFAULT {default}",
                    quote_name(name)
                )
            }
        }
    }
}
