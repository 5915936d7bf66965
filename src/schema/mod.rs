//! Tables' schemas and their changes, as values. Nothing here does I/O.

mod change;
mod ddl;
mod effects;
mod evolution;
pub mod history;
mod mysql_type;
mod renamed_columns;
mod routes;
mod shadow;
mod table;
pub mod tokens;
mod words;

pub use change::{ColumnChange, EventOrigin, Fill, SchemaChange, Statement, TableChange};
pub use effects::Effect;
pub use evolution::{Behavior, ChangeKind, Evolution};
pub use mysql_type::{MAX_FRACTION, MySqlType};
pub use renamed_columns::{Additions, DeclaredChanges, Rename};
pub use routes::{Destination, Route, Routes, TableFilter, TablePattern};
pub use shadow::Shadow;
pub use table::{Column, DiscoveredSchema, SourceTable, TableSchema};
pub use words::Words;
