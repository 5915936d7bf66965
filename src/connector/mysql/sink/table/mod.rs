//! One table: the job's schema, what the server has, the DDL between the two, and how its rows are written.

mod encoder;
mod migration;
mod partitions;
mod schema;
mod server_info;
mod statements;
mod stored;

use std::sync::Arc;

pub use encoder::{Key, RowEncoder};
pub use migration::{DDL_LIMIT, Migration};
use partitions::Partitions;
pub use schema::{Rename, Schema};
pub use server_info::ServerInfo;
pub use statements::Statements;
use stored::StoredColumn;
pub use stored::{StoredTable, same_name};

use super::options::{OnDuplicate, Settings};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::quote::TableName;
use crate::error::ServiceError;

/// A table that fits its schema, ready for rows.
pub struct Target {
    pub name: TableName,
    pub encoder: Arc<RowEncoder>,
    pub statements: Statements,
    pub keys: Keys,
    /// [`OnDuplicate::Refuse`] for a job without a key.
    pub on_duplicate: OnDuplicate,
    pub has_generated_columns: bool,
    pub notices: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    None,
    /// Two keys are one to the server only if their bytes are, so rows of different keys may change places.
    Exact,
    /// A collation decides, so all rows keep their order.
    Collated,
}

impl Target {
    /// Also tests the privilege to write.
    pub async fn new(
        connection: &mut Connection,
        server_info: &ServerInfo,
        schema: &Schema,
        stored: &StoredTable,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        let columns: Vec<&StoredColumn> = schema
            .columns
            .iter()
            .filter_map(|column| stored.column(&column.name))
            .collect();
        let mut notices = Vec::new();
        let keys = match schema
            .key
            .iter()
            .map(|&index| columns[index])
            .find(|column| !column.compares_exactly())
        {
            _ if schema.key.is_empty() => Keys::None,
            None => Keys::Exact,
            Some(column) => {
                notices.push(format!(
                    "key column `{}` is {} with the collation {}, under which keys that differ in letter case, \
                     trailing spaces or emoji can be one row; a VARCHAR with {} keeps them apart",
                    column.name,
                    column.sql_type,
                    column.collation.as_deref().unwrap_or("binary"),
                    server_info.key_collation.as_deref().unwrap_or("the binary character set"),
                ));
                Keys::Collated
            }
        };
        let mut partitions = None;
        if settings.by_partition {
            match Partitions::read(connection, schema, &columns).await? {
                Ok(known) => partitions = Some(known),
                Err(why) => notices.push(format!("rows are written ungrouped, since {why}")),
            }
        }
        let on_duplicate = if keys == Keys::None {
            OnDuplicate::Refuse
        } else {
            settings.on_duplicate()
        };
        let statements = Statements::new(schema, on_duplicate, server_info.max_packet);
        connection.execute(&statements.write_nothing).await?;
        let encoder = RowEncoder::new(
            schema,
            &columns,
            server_info,
            partitions,
            statements.max_row_bytes(),
            settings,
        )?;
        Ok(Self {
            name: schema.name.clone(),
            encoder: Arc::new(encoder),
            statements,
            keys,
            on_duplicate,
            has_generated_columns: stored.columns.iter().any(|column| column.is_generated),
            notices,
        })
    }
}
