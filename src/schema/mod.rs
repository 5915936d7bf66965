//! Tables' schemas and their changes, as values. Nothing here does I/O.

mod change;
mod ddl;
pub mod history;
mod mysql_type;
mod renamed_columns;
mod routes;
mod table;
pub mod tokens;

pub use change::{ColumnChange, EventOrigin, SchemaChange, Statement};
pub use mysql_type::{MAX_FRACTION, MySqlType};
pub use renamed_columns::{Additions, DeclaredChanges, Rename};
pub use routes::{Destination, Route, Routes, TableFilter, TablePattern};
pub use table::{Column, DiscoveredSchema, SourceTable, TableSchema};
