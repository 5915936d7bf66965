//! A table's history as the sink keeps it, so that every copy and every replay has the same one.

use std::collections::HashMap;

use super::options::Settings;
use super::session::Session;
use super::table::{Migration, Schema};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::{DUPLICATE_KEY, Error};
use crate::connector::mysql::quote::{self, TableName};
use crate::error::ServiceError;
use crate::schema::history::{Entry, History, Kind};
use crate::schema::{Additions, Column};
use crate::value::Type;

/// One in each database that a pipeline writes to.
pub const TABLE: &str = "_enrichd_columns";

const KINDS: [(Kind, &str); 7] = [
    (Kind::Add, "add"),
    (Kind::Drop, "drop"),
    (Kind::Rename, "rename"),
    (Kind::Repeat, "repeat"),
    (Kind::Seen, "seen"),
    (Kind::Absent, "absent"),
    (Kind::TableExists, "stored"),
];

/// Until its session is unlocked, no other copy or worker reads or changes this table's history.
pub struct Journal {
    pub history: History,
    name: TableName,
    /// The table's name, as a literal.
    table: String,
}

impl Journal {
    pub async fn open(
        session: &mut Session,
        table: &TableName,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        let name = name_in(&table.database);
        let table = quote::text(&table.table);
        // Step 0 is never committed.
        let take = format!("INSERT INTO {name} (table_name, step) VALUES ({table}, 0)");
        match session.lock(&take, settings).await {
            Err(error) if error.is_missing_table() => {
                session.unlock().await?;
                Migration::apply(
                    &mut session.connection,
                    &session.server_info,
                    &schema(&name),
                    settings,
                )
                .await?;
                session.lock(&take, settings).await?;
            }
            taken => taken?,
        }
        let read = format!(
            "SELECT kind, column_name, new_name, source_table, source_partition, source_time, event \
             FROM {name} WHERE table_name = {table} AND step > 0 ORDER BY step"
        );
        let entry = |(word, column, new_name, source, partition, time, event): (
            String,
            _,
            _,
            _,
            _,
            _,
            _,
        )| {
            let known = KINDS.iter().find(|(_, known)| *known == word);
            let (kind, _) = *known.ok_or_else(|| {
                ServiceError::Fatal(format!("{name} has the unknown kind `{word}`"))
            })?;
            Ok(Entry {
                kind,
                column,
                new_name,
                source,
                partition,
                time,
                event,
            })
        };
        let entries = session
            .connection
            .query(&read)
            .await?
            .into_iter()
            .map(entry)
            .collect::<Result<_, ServiceError>>()?;
        Ok(Self {
            history: History(entries),
            name,
            table,
        })
    }

    pub async fn record(
        &mut self,
        connection: &mut Connection,
        entries: Vec<Entry>,
    ) -> Result<(), ServiceError> {
        let row = |(entry, step): (&Entry, usize)| {
            let kind = KINDS
                .iter()
                .find(|(kind, _)| *kind == entry.kind)
                .map_or("", |(_, word)| word);
            let texts = [
                kind,
                &entry.column,
                &entry.new_name,
                &entry.source,
                &entry.partition,
                &entry.event,
            ];
            format!(
                "({}, {step}, {}, {})",
                self.table,
                texts.map(quote::text).join(", "),
                entry.time
            )
        };
        let rows: Vec<_> = entries
            .iter()
            .zip(self.history.0.len() + 1..)
            .map(row)
            .collect();
        if rows.is_empty() {
            return Ok(());
        }
        match connection
            .execute(format!(
                "INSERT INTO {} VALUES {}",
                self.name,
                rows.join(", ")
            ))
            .await
        {
            Err(Error {
                code: Some(DUPLICATE_KEY),
                ..
            }) => {
                return Err(ServiceError::Outage(
                    "this copy stood still, and another has changed the table".into(),
                ));
            }
            written => written?,
        }
        self.history.0.extend(entries);
        Ok(())
    }

    pub async fn clear(&mut self, connection: &mut Connection) -> Result<(), ServiceError> {
        self.history.0.clear();
        Ok(connection
            .execute(format!(
                "DELETE FROM {} WHERE table_name = {} AND step > 0",
                self.name, self.table
            ))
            .await?)
    }
}

/// The [`History::version`] of each of these tables of one database. That of a table which is not listed is 0.
pub async fn versions(
    connection: &mut Connection,
    database: &str,
    tables: impl Iterator<Item = &str>,
) -> Result<HashMap<String, usize>, Error> {
    let counts = format!(
        "SELECT table_name, COUNT(*) FROM {} WHERE table_name IN ({}) AND kind IN ('add', 'drop', 'rename') GROUP BY 1",
        name_in(database),
        tables.map(quote::text).collect::<Vec<_>>().join(", ")
    );
    Ok(connection.query(&counts).await?.into_iter().collect())
}

fn name_in(database: &str) -> TableName {
    TableName {
        database: database.to_owned(),
        table: TABLE.into(),
    }
}

fn schema(name: &TableName) -> Schema {
    let texts = [
        "kind",
        "column_name",
        "new_name",
        "source_table",
        "source_partition",
        "event",
    ];
    let mut columns = vec![
        Column::new("table_name", Type::Varchar(255)),
        Column::new("step", Type::Int),
    ];
    columns.extend(texts.map(|name| Column::new(name, Type::Varchar(1024))));
    columns.push(Column::new("source_time", Type::BigInt));
    let comment = Some("What enrichd knows of the source's columns. Renames depend on it.".into());
    Schema {
        name: name.clone(),
        columns,
        omitted: Vec::new(),
        key: vec![0, 1],
        comment,
        renames: Vec::new(),
        additions: Additions::Any,
    }
}
