//! From the stored table to the job's: create, rename and add, but never drop or narrow.

use std::time::Duration;

use mysql_async::prelude::Queryable;

use super::stored::{KeyPart, StoredTable, same_name};
use super::{Rename, Schema, ServerInfo};
use crate::connector::mysql::connection::{Connection, within};
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote;
use crate::connector::mysql::sink::options::Settings;
use crate::error::ServiceError;

const UNKNOWN_DATABASE: u16 = 1049;
/// The database, table or column is there already, or the old name is gone: another copy was quicker.
const OVERTAKEN: [u16; 4] = [1007, 1050, 1054, 1060];
/// MySQL may copy the table to add a column.
pub const DDL_LIMIT: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub struct Migration {
    /// What is still to be run.
    pub statements: Vec<String>,
    pub stored: StoredTable,
    pub notices: Vec<String>,
}

impl Migration {
    /// Changes nothing. A mismatch that no statement can mend is a error.
    pub async fn plan(
        connection: &mut Connection,
        server_info: &ServerInfo,
        schema: &Schema,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        match StoredTable::read(connection, &schema.name).await {
            Ok(stored) => Self::between(stored, schema, server_info, settings).map_err(|cause| {
                ServiceError::Misconfigured(format!(
                    "table {} does not fit the job: {cause}",
                    schema.name
                ))
            }),
            Err(error) if error.is_missing_table() => {
                // Asked first, since a login may have the right to create tables and not databases.
                let database = quote::name(&schema.name.database);
                let mut statements = match connection.execute(format!("USE {database}")).await {
                    Err(Error {
                        code: Some(UNKNOWN_DATABASE),
                        ..
                    }) => {
                        vec![format!("CREATE DATABASE IF NOT EXISTS {database}")]
                    }
                    other => other.map(|()| Vec::new())?,
                };
                statements.push(schema.create_statement(server_info));
                Ok(Self {
                    statements,
                    ..Self::default()
                })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Runs one statement at a time and looks again, so that several copies can do the same at once.
    pub async fn apply(
        connection: &mut Connection,
        server_info: &ServerInfo,
        schema: &Schema,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        let mut last: Option<(String, ServiceError)> = None;
        loop {
            let migration = Self::plan(connection, server_info, schema, settings).await?;
            let Some(statement) = migration.statements.first() else {
                return Ok(migration);
            };
            if let Some((_, error)) = last.filter(|(last, _)| last == statement) {
                return Err(error);
            }
            let shown = statement.replace("\n ", "").replace('\n', " ");
            let explain = |error| match error {
                ServiceError::Outage(cause) => ServiceError::Outage(cause),
                cause => ServiceError::Misconfigured(format!("{cause}, from: {shown}")),
            };
            // Said first, since the process may end for another reason while the server goes on.
            tracing::info!(table = %schema.name, "creating or altering the table");
            let done = within(DDL_LIMIT, connection.raw.query_drop(statement));
            let if_still_needed = match done.await {
                Ok(()) => {
                    tracing::info!(table = %schema.name, "ran {shown}");
                    ServiceError::Outage(format!(
                        "the server does not yet show the effect of: {shown}"
                    ))
                }
                Err(error) if error.code.is_some_and(|code| OVERTAKEN.contains(&code)) => {
                    explain(error.cause)
                }
                Err(error) => return Err(explain(error.cause)),
            };
            last = Some((statement.clone(), if_still_needed));
        }
    }

    fn between(
        stored: StoredTable,
        schema: &Schema,
        server_info: &ServerInfo,
        settings: &Settings,
    ) -> Result<Self, String> {
        let mut migration = Self {
            stored,
            ..Self::default()
        };
        migration.rename_columns(schema)?;
        migration.add_columns(schema, server_info)?;
        migration.check_other_columns(schema, settings)?;
        migration.check_keys(schema, settings)?;
        Ok(migration)
    }

    fn rename_columns(&mut self, schema: &Schema) -> Result<(), String> {
        for Rename { old, new } in &schema.renames {
            match (self.stored.column(old), self.stored.column(new)) {
                (Some(_), None) => {
                    self.statements
                        .push(Schema::rename_statement(&schema.name, old, new));
                    self.stored.rename(old, new);
                }
                (Some(_), Some(_)) if !writes(schema, old) => {
                    return Err(format!(
                        "`{old}` is to be renamed to `{new}`, and it has both; move the data into one and drop the other"
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_columns(&mut self, schema: &Schema, server_info: &ServerInfo) -> Result<(), String> {
        for (index, column) in schema.columns.iter().enumerate() {
            let name = &column.name;
            let ty = &column.ty;
            match self.stored.column(name) {
                None => self
                    .statements
                    .push(schema.add_statement(index, server_info)),
                Some(stored) if stored.is_generated => {
                    return Err(format!(
                        "its column `{name}` is generated; leave it out of the sink"
                    ));
                }
                Some(stored) if !stored.kind.keeps(ty) => {
                    return Err(format!(
                        "its column `{name}` is {}, which would change values of {ty}; CAST them in the job and \
                         declare that type, or run: ALTER TABLE {} MODIFY {} {}{}",
                        stored.sql_type,
                        schema.name,
                        quote::name(name),
                        schema.column_types(server_info)[index],
                        if stored.nullable { "" } else { " NOT NULL" },
                    ));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn check_other_columns(&mut self, schema: &Schema, settings: &Settings) -> Result<(), String> {
        for column in self
            .stored
            .columns
            .iter()
            .filter(|column| !writes(schema, &column.name))
        {
            let name = &column.name;
            if !(column.nullable
                || column.has_default
                || column.is_auto_increment
                || column.is_generated)
            {
                return Err(format!(
                    "its column `{name}` is NOT NULL without a default, and the job does not write it; \
                     if it has a new name, set `renamed-columns`"
                ));
            }
            if settings.direct.is_some() {
                self.notices.push(format!(
                    "the job does not write `{name}`, which a replaced row resets to its default"
                ));
            } else if !self.statements.is_empty() {
                self.notices.push(format!(
                    "the job does not write `{name}`, which stays as it is"
                ));
            }
        }
        Ok(())
    }

    fn check_keys(&self, schema: &Schema, settings: &Settings) -> Result<(), String> {
        // A counter that the job leaves alone is new in every row, so an index with it never clashes.
        let is_counter = |part: &KeyPart| {
            !writes(schema, &part.column)
                && self
                    .stored
                    .column(&part.column)
                    .is_some_and(|column| column.is_auto_increment)
        };
        let mut clashing = self
            .stored
            .unique
            .iter()
            .filter(|(_, parts)| !parts.iter().any(is_counter));
        let shown = |(name, parts): (&String, &Vec<KeyPart>)| {
            let part = |part: &KeyPart| {
                quote::name(&part.column) + if part.is_prefix { " in part" } else { "" }
            };
            format!(
                "{name} ({})",
                parts.iter().map(part).collect::<Vec<_>>().join(", ")
            )
        };
        if schema.key.is_empty() {
            return match clashing.next().map(shown) {
                Some(key) if settings.direct.is_some() => Err(format!(
                    "it has the key {key}; for direct load, declare it or set the option `primary-key`"
                )),
                Some(key) if !settings.has_dead_letters => Err(format!(
                    "it has the key {key} and the job has none, so a replay would stop every start at a duplicate; \
                     declare the PRIMARY KEY or set the option `primary-key` to upsert, \
                     or set dead-letter.topic or dead-letter.file to set duplicates aside"
                )),
                _ => Ok(()),
            };
        }
        let key = schema.key_names();
        let has_whole_key = |parts: &[KeyPart]| {
            let has = |name: &str| {
                parts
                    .iter()
                    .any(|part| !part.is_prefix && same_name(&part.column, name))
            };
            schema
                .key
                .iter()
                .all(|&index| has(&schema.columns[index].name))
        };
        if let Some(other) = clashing.clone().find(|(_, parts)| !has_whole_key(parts)) {
            return Err(format!(
                "it has the unique key {}, through which an upsert by ({key}) could change another key's row; \
                 make that index a plain one, or make it the job's key",
                shown(other)
            ));
        }
        if !clashing.any(|(_, parts)| parts.len() == schema.key.len()) {
            return Err(format!(
                "it has no unique key on exactly ({key}), so an upsert would add rows; \
                 change the job's key, or give the table that one: ALTER TABLE {} ADD UNIQUE ({key})",
                schema.name
            ));
        }
        Ok(())
    }
}

fn writes(schema: &Schema, name: &str) -> bool {
    schema
        .columns
        .iter()
        .any(|column| same_name(&column.name, name))
}
