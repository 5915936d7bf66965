//! From the stored table to the job's: create, rename and add, but never drop or narrow.

use std::time::Duration;

use mysql_async::prelude::Queryable;

use super::stored::{KeyPart, StoredColumn, StoredTable, has_whole_key};
use super::{Schema, ServerInfo, grants};
use crate::connector::mysql::connection::{Connection, within};
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote;
use crate::connector::mysql::sink::options::{OnDuplicate, Settings};
use crate::error::ServiceError;
use crate::schema::{Column, MySqlType, Rename};
use crate::value::Type;

const UNKNOWN_DATABASE: u16 = 1049;
/// The database, table or column is there already, or the old name is gone: another copy was quicker.
const OVERTAKEN: [u16; 4] = [1007, 1050, 1054, 1060];
/// MySQL may copy the table to add a column.
pub const DDL_LIMIT: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub struct Migration {
    /// What is still to be run.
    pub statements: Vec<String>,
    /// The table as the statements will leave it.
    pub stored: StoredTable,
    pub creates_table: bool,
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
            Ok(stored) => Self::between(stored, schema, server_info, settings),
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
                let mut stored = StoredTable::default();
                for (column, ty) in schema.columns.iter().zip(schema.column_types(server_info)) {
                    stored
                        .columns
                        .push(StoredColumn::planned(&column.name, &ty));
                }
                Ok(Self {
                    statements,
                    stored,
                    creates_table: true,
                    notices: Vec::new(),
                })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Finds, without running them, what would stop the statements or the writes after them.
    pub async fn rehearse(
        &self,
        connection: &mut Connection,
        server_info: &ServerInfo,
        schema: &Schema,
        settings: &Settings,
    ) -> Result<(), ServiceError> {
        settings.permit_ddl(&one_line(&self.statements.join("; ")))?;
        let mut privileges = vec![
            if self.creates_table {
                "CREATE"
            } else {
                "ALTER"
            },
            "INSERT",
        ];
        let upserts = !schema.key.is_empty() && settings.on_duplicate() != OnDuplicate::Refuse;
        if upserts {
            privileges.push("UPDATE");
        }
        // OceanBase wants it for an upsert, a load, and to describe a table that has no grant of its own.
        if server_info.is_oceanbase && (upserts || self.creates_table || settings.direct.is_some())
        {
            privileges.push("SELECT");
        }
        if settings.direct.is_some() {
            privileges.push("FILE");
        }
        grants::require(connection, &privileges, &schema.name).await?;
        for statement in &self.statements {
            // The server checks a prepared statement's names and sizes. Other errors may come from the statements before it not having run.
            match connection
                .execute(format!("PREPARE rehearsal FROM {}", quote::text(statement)))
                .await
            {
                Err(error) if error.is_outage() => return Err(error.into()),
                Err(error) if error.is_bad_definition() => {
                    return Err(ServiceError::Misconfigured(format!(
                        "{error}, from: {}",
                        one_line(statement)
                    )));
                }
                _ => {}
            }
        }
        Ok(())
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
            let shown = one_line(statement);
            settings.permit_ddl(&shown)?;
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

    pub fn between(
        stored: StoredTable,
        schema: &Schema,
        server_info: &ServerInfo,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        let mut migration = Self {
            stored,
            ..Self::default()
        };
        let misfit = |cause| {
            ServiceError::Misconfigured(format!(
                "table {} does not fit the job: {cause}",
                schema.name
            ))
        };
        migration.rename_columns(schema).map_err(misfit)?;
        let added = migration
            .add_columns(schema, server_info, settings)
            .map_err(misfit)?;
        migration.check_keys(schema, settings).map_err(misfit)?;
        migration
            .check_other_columns(schema, &added)
            .map_err(misfit)?;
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
                (Some(_), Some(_)) if !schema.has_column(old) => {
                    return Err(format!(
                        "`{old}` is to be renamed to `{new}`, and it has both; move the data into one and drop the other"
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns the names of those that are added.
    fn add_columns<'a>(
        &mut self,
        schema: &'a Schema,
        server_info: &ServerInfo,
        settings: &Settings,
    ) -> Result<Vec<&'a str>, String> {
        let mut added = Vec::new();
        for (index, column) in schema.columns.iter().enumerate() {
            let name = &column.name;
            let ty = &column.ty;
            match self.stored.column(name) {
                None => {
                    self.statements
                        .push(schema.add_statement(index, server_info));
                    let ty = &schema.column_types(server_info)[index];
                    self.stored.columns.push(StoredColumn::planned(name, ty));
                    added.push(name.as_str());
                }
                Some(stored) if stored.is_generated => {
                    return Err(format!(
                        "its column `{name}` is generated; leave it out of the sink"
                    ));
                }
                Some(stored) if stored.kind.keeps(ty) => {}
                Some(stored) if settings.is_pipeline && takes_some_values(&stored.kind, column) => {
                }
                Some(stored) if settings.is_pipeline => {
                    let wanted = schema.wanted_type(index, server_info);
                    let modify = |ty| {
                        self.stored
                            .modify_statement(&schema.name, stored, ty, false)
                    };
                    let wider = stored
                        .kind
                        .widened_for(&wanted)
                        .filter(|wider| wider.keeps(ty) || takes_some_values(wider, column));
                    let Some(wider) = wider else {
                        return Err(format!(
                            "its column `{name}` is {}, the source's is {wanted}, and no type holds both; \
                             to convert the stored values, run: {}",
                            stored.sql_type,
                            modify(&wanted),
                        ));
                    };
                    self.statements.push(modify(&wider));
                }
                Some(stored) => {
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
            }
        }
        Ok(added)
    }

    fn check_other_columns(&mut self, schema: &Schema, added: &[&str]) -> Result<(), String> {
        for column in self
            .stored
            .columns
            .iter()
            .filter(|column| !schema.has_column(&column.name))
        {
            let name = &column.name;
            if column.is_required() {
                return Err(format!(
                    "its column `{name}` is NOT NULL without a default, and the job does not write it; \
                     if it has a new name, set `renamed-columns`"
                ));
            }
            let fills_itself = column.is_auto_increment || column.is_generated;
            let doubtful = added
                .iter()
                .find(|new| !fills_itself && !schema.additions.allow(new, name));
            if let Some(new) = doubtful {
                return Err(format!(
                    "it has `{name}`, which the job does not write, and lacks `{new}`; if that is a misspelling, correct it; \
                     otherwise set `renamed-columns` to '{name}:{new}' to rename the column, or to ':{new}' to add one"
                ));
            }
            if !self.statements.is_empty() {
                self.notices.push(format!(
                    "the job does not write `{name}`, which stays as it is"
                ));
            }
        }
        Ok(())
    }

    fn check_keys(&self, schema: &Schema, settings: &Settings) -> Result<(), String> {
        let mut clashing = self.stored.clashing_keys(schema);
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
                Some(key) if !settings.has_dead_letters && !settings.is_exactly_once => {
                    Err(format!(
                        "it has the key {key} and the job has none, so a replay would stop every start at a duplicate; \
                     declare the PRIMARY KEY or set the option `primary-key` to upsert, \
                     or set dead-letter.topic or dead-letter.file to set duplicates aside"
                    ))
                }
                _ => Ok(()),
            };
        }
        let key = schema.key_names();
        let has_own = (clashing.clone())
            .any(|(_, parts)| has_whole_key(parts, schema) && parts.len() == schema.key.len());
        if settings.is_pipeline && !has_own {
            let drop = if self.stored.unique.contains_key("PRIMARY") {
                "DROP PRIMARY KEY, "
            } else {
                ""
            };
            return Err(format!(
                "the source's key is ({key}), and the table's is not; once all rows with an earlier key are written, \
                 run: ALTER TABLE {} {drop}ADD PRIMARY KEY ({key})",
                schema.name
            ));
        }
        // A pipeline's source has the same index, and its statements fail where they would meet another key's row.
        if let Some(other) = clashing
            .clone()
            .find(|(_, parts)| !has_whole_key(parts, schema) && !settings.is_pipeline)
        {
            return Err(format!(
                "it has the unique key {}, through which an upsert by ({key}) could change another key's row; \
                 make that index a plain one, or make it the job's key",
                shown(other)
            ));
        }
        if !has_own {
            return Err(format!(
                "it has no unique key on exactly ({key}), so an upsert would add rows; \
                 change the job's key, or give the table that one: ALTER TABLE {} ADD UNIQUE ({key})",
                schema.name
            ));
        }
        Ok(())
    }
}

fn one_line(statement: &str) -> String {
    statement.replace("\n ", "").replace('\n', " ")
}

/// Whether a pipeline's values can go into such a column, if each is checked. Events often state a wider type than
/// their source has.
fn takes_some_values(kind: &MySqlType, column: &Column) -> bool {
    use MySqlType::*;
    match (&column.ty, kind) {
        (Type::Time(_), Time(_)) | (Type::Date, Timestamp(_)) => true,
        (Type::Timestamp(_) | Type::TimestampLtz(_), DateTime(_) | Timestamp(_)) => true,
        (Type::Float | Type::Double | Type::Varchar(_), Decimal { .. } | Rounded { .. }) => {
            (column.source_type.as_ref()).is_none_or(|own| {
                own == kind || matches!((own, kind), (Decimal { .. }, Decimal { .. }))
            })
        }
        _ => false,
    }
}
