//! A table's history as the sink keeps it, so that every copy and every replay has the same one.

use super::history::{Entry, History, Kind};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::{DUPLICATE_KEY, Error};
use crate::connector::mysql::quote::{self, TableName};
use crate::connector::mysql::sink::options::Settings;
use crate::connector::mysql::sink::table::{Additions, Migration, Schema, ServerInfo};
use crate::connector::mysql::sink::transaction::WriteConnection;
use crate::error::ServiceError;
use crate::schema::Column;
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

/// While it lives, no other copy or worker reads or changes this table's history.
pub struct Journal {
    pub history: History,
    name: TableName,
    /// The table's name, as a literal.
    table: String,
    /// Its open transaction holds step 0, which is never committed.
    lock: WriteConnection,
}

impl Journal {
    pub async fn open(
        connection: &mut Connection,
        server_info: &ServerInfo,
        table: &TableName,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        let name = name_in(&table.database);
        let table = quote::text(&table.table);
        let mut lock = WriteConnection::open(&settings.server, settings.transaction_limit).await?;
        let take = format!("INSERT INTO {name} (table_name, step) VALUES ({table}, 0)");
        lock.begin().await?;
        match lock.connection.execute(&take).await {
            Err(error) if error.is_missing_table() => {
                lock.end(false).await?;
                Migration::apply(connection, server_info, &schema(&name), settings).await?;
                lock.begin().await?;
                lock.connection.execute(&take).await?;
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
        let entries = connection
            .query(&read)
            .await?
            .into_iter()
            .map(entry)
            .collect::<Result<_, ServiceError>>()?;
        Ok(Self {
            history: History(entries),
            name,
            table,
            lock,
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

    /// Dropping it does the same, less tidily.
    pub async fn close(mut self) -> Result<(), ServiceError> {
        Ok(self.lock.end(false).await?)
    }
}

/// Changes before any column in the database changes its name or meaning.
pub async fn version(connection: &mut Connection, database: &str) -> Result<u64, Error> {
    let count = format!(
        "SELECT COUNT(*) FROM {} WHERE kind IN ('add', 'drop', 'rename')",
        name_in(database)
    );
    Ok(connection.query(&count).await?.pop().unwrap_or(0))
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
        key: vec![0, 1],
        comment,
        renames: Vec::new(),
        additions: Additions::Any,
    }
}
