//! A table's history as the sink keeps it, so that every copy and every replay has the same one.
//!
//! Entries have the steps from 1. Below 0 are the latest times of the rows that have come by other partitions than the DDL.

use std::collections::HashMap;

use sha1::{Digest, Sha1};

use super::options::Settings;
use super::session::Session;
use super::table::{HistoryStamp, Migration, Schema};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::{DUPLICATE_KEY, Error};
use crate::connector::mysql::quote::{self, TableName};
use crate::error::ServiceError;
use crate::schema::history::{Entry, History, Kind};
use crate::schema::{Column, EventOrigin};
use crate::value::Type;
use crate::value::name::alike;

/// One in each database that a pipeline writes to.
pub const TABLE: &str = "_enrichd_columns";
const TEXT_LENGTH: u32 = 1024;

const KINDS: [(Kind, &str); 22] = [
    (Kind::Add, "add"),
    (Kind::Drop, "drop"),
    (Kind::Rename, "rename"),
    (Kind::Modify, "modify"),
    (Kind::Repeat, "repeat"),
    (Kind::Noted, "noted"),
    (Kind::Seen, "seen"),
    (Kind::Absent, "absent"),
    (Kind::Null, "null"),
    (Kind::Filled, "filled"),
    (Kind::Layout, "layout"),
    (Kind::TableExists, "stored"),
    (Kind::Dropped, "dropped"),
    (Kind::Arrive, "arrive"),
    (Kind::Shadow, "shadow"),
    (Kind::ShadowEnd, "shadow end"),
    (Kind::Overtaken, "overtaken"),
    (Kind::Step, "step"),
    (Kind::Truncate, "truncate"),
    (Kind::Erase, "erase"),
    (Kind::Leave, "leave"),
    (Kind::Done, "done"),
];

pub struct Journal {
    pub history: History,
    name: TableName,
    /// The table's name as the entries spell it.
    key: String,
}

/// The latest row of one layout that is about to be written from one partition.
pub struct Written<'a> {
    pub stamp: &'a HistoryStamp,
    pub shape: &'a Schema,
    pub source: &'a str,
    pub partition: String,
    pub time: i64,
}

impl Journal {
    /// Until the session is unlocked, no other copy or worker opens this table's history.
    pub async fn open(
        session: &mut Session,
        table: &TableName,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        let name = name_in(&table.database);
        let folded = table.table.to_lowercase();
        let key = if session.server_info.folds_names {
            &folded
        } else {
            &table.table
        };
        // Step 0 is never committed.
        let take = format!(
            "INSERT INTO {name} (table_name, step) VALUES ({}, 0)",
            quote::text(key)
        );
        match session.lock(&take, settings).await {
            Err(error) if error.is_missing_table() => {
                session.unlock().await?;
                create(session, &name, settings).await?;
                session.lock(&take, settings).await?;
            }
            taken => taken?,
        }
        Self::read(session, table).await
    }

    /// For a second table, without its lock. Of two copies that add the same step, one fails.
    pub async fn beside(
        session: &mut Session,
        table: &TableName,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        create(session, &name_in(&table.database), settings).await?;
        Self::read(session, table).await
    }

    async fn read(session: &mut Session, table: &TableName) -> Result<Self, ServiceError> {
        let mut journal = Self {
            history: History::default(),
            name: name_in(&table.database),
            key: table.table.clone(),
        };
        let connection = &mut session.connection;
        journal.read_entries(connection).await?;
        if journal.history.0.is_empty() && session.server_info.folds_names {
            let spelling = format!(
                "SELECT table_name FROM {} WHERE step = 1 AND LOWER(CONVERT(table_name USING utf8mb4)) = {}",
                journal.name,
                quote::text(&table.table.to_lowercase())
            );
            let found = connection.query::<String>(&spelling).await?;
            if let Some(key) = found.into_iter().find(|key| alike(key, &table.table)) {
                journal.key = key;
                journal.read_entries(connection).await?;
            }
        }
        Ok(journal)
    }

    async fn read_entries(&mut self, connection: &mut Connection) -> Result<(), ServiceError> {
        let read = format!(
            "SELECT kind, column_name, new_name, source_table, source_partition, source_time, event \
             FROM {} AND step > 0 ORDER BY step",
            self.own_rows()
        );
        for row in connection.query(&read).await? {
            let (word, column, new_name, source, partition, time, event): (
                String,
                _,
                _,
                _,
                _,
                _,
                _,
            ) = row;
            let known = KINDS.iter().find(|(_, known)| *known == word);
            let (kind, _) = *known.ok_or_else(|| {
                ServiceError::Fatal(format!("{} has the unknown kind `{word}`", self.name))
            })?;
            self.history.0.push(Entry {
                kind,
                column,
                new_name,
                source,
                partition,
                time,
                event,
            });
        }
        Ok(())
    }

    fn own_rows(&self) -> String {
        format!(
            "{} WHERE table_name = {}",
            self.name,
            quote::text(&self.key)
        )
    }

    pub fn stamp(&self) -> HistoryStamp {
        HistoryStamp {
            key: self.key.clone(),
            version: self.history.version(),
        }
    }

    pub async fn record(
        &mut self,
        connection: &mut Connection,
        entries: Vec<Entry>,
    ) -> Result<(), ServiceError> {
        let row = |(entry, step): (&Entry, usize)| {
            let Entry {
                kind,
                column,
                new_name,
                source,
                partition,
                event,
                time,
            } = entry;
            let texts =
                [word_of(*kind), column, new_name, source, partition, event].map(quote::text);
            format!(
                "({}, {step}, {}, {time})",
                quote::text(&self.key),
                texts.join(", ")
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
        for steps in ["step < 0", "step > 0"] {
            connection
                .execute(format!("DELETE FROM {} AND {steps}", self.own_rows()))
                .await?;
        }
        Ok(())
    }

    /// Whether another partition than the origin's has had a row of its table from `since` or later. If any `columns`
    /// are named, the row has one of them.
    pub async fn has_written(
        &self,
        connection: &mut Connection,
        columns: &[&str],
        since: i64,
        origin: &EventOrigin,
    ) -> Result<bool, Error> {
        let read = format!(
            "SELECT source_table, column_name FROM {} AND step < 0 AND source_time >= {since} AND source_partition <> {}",
            self.own_rows(),
            quote::text(&origin.partition)
        );
        let has_any = |names: &str| {
            let mut names_had = names.split(',');
            columns.is_empty()
                || names.is_empty()
                || names_had.any(|name| columns.iter().any(|column| alike(column, name)))
        };
        let found = connection.query::<(String, String)>(&read).await?;
        Ok(found
            .iter()
            .any(|(source, names)| alike(source, &origin.source) && has_any(names)))
    }

    /// Lets the pipeline go on after rows have overtaken a statement.
    pub fn pardon_statement(&self) -> String {
        let (name, key) = (&self.name, quote::text(&self.key));
        format!("UPDATE {name} SET kind = 'noted' WHERE table_name = {key} AND kind = 'overtaken'")
    }
}

/// Records the times before the rows are sent. A statement that is recorded meanwhile then either finds them here, or
/// is found by the flush.
pub async fn note_written(
    connection: &mut Connection,
    database: &str,
    written: &[Written<'_>],
) -> Result<(), Error> {
    let row = |written: &Written<'_>| {
        let Written {
            stamp,
            shape,
            source,
            partition,
            time,
        } = written;
        let names: Vec<_> = shape.columns.iter().map(|column| &*column.name).collect();
        let mut list = names.join(",");
        let digest = Sha1::digest([*source, partition, &list].join("\0"));
        let step = i32::from_le_bytes([digest[0], digest[1], digest[2], digest[3]]) | i32::MIN;
        // An empty list stands for any column.
        if list.len() > TEXT_LENGTH as usize || names.iter().any(|name| name.contains(',')) {
            list.clear();
        }
        let texts = ["written", &list, "", source, partition, ""].map(quote::text);
        format!(
            "({}, {step}, {}, {time})",
            quote::text(&stamp.key),
            texts.join(", ")
        )
    };
    let mut rows: Vec<_> = written.iter().map(row).collect();
    rows.sort();
    for rows in rows.chunks(256) {
        let upsert =
            "ON DUPLICATE KEY UPDATE source_time = GREATEST(source_time, VALUES(source_time))";
        connection
            .execute(format!(
                "INSERT INTO {} VALUES {} {upsert}",
                name_in(database),
                rows.join(", ")
            ))
            .await?;
    }
    Ok(())
}

/// The [`History::version`] of each of these tables of one database. That of a table which is not listed is 0.
pub async fn versions(
    connection: &mut Connection,
    database: &str,
    keys: impl Iterator<Item = &str>,
) -> Result<HashMap<String, usize>, Error> {
    let counted = KINDS.iter().filter(|(kind, _)| kind.is_new_version());
    let counts = format!(
        "SELECT table_name, COUNT(*) FROM {} WHERE table_name IN ({}) AND kind IN ({}) GROUP BY 1",
        name_in(database),
        keys.map(quote::text).collect::<Vec<_>>().join(", "),
        counted
            .map(|(_, word)| quote::text(word))
            .collect::<Vec<_>>()
            .join(", "),
    );
    Ok(connection.query(&counts).await?.into_iter().collect())
}

fn word_of(kind: Kind) -> &'static str {
    KINDS
        .iter()
        .find(|(known, _)| *known == kind)
        .map_or("", |(_, word)| word)
}

fn name_in(database: &str) -> TableName {
    TableName {
        database: database.to_owned(),
        table: TABLE.into(),
    }
}

async fn create(
    session: &mut Session,
    name: &TableName,
    settings: &Settings,
) -> Result<(), ServiceError> {
    let texts = [
        "kind",
        "column_name",
        "new_name",
        "source_table",
        "source_partition",
        "event",
    ];
    let mut schema = Schema::of_column(name, Column::new("table_name", Type::Varchar(255)));
    schema.columns.push(Column::new("step", Type::Int));
    schema
        .columns
        .extend(texts.map(|name| Column::new(name, Type::Varchar(TEXT_LENGTH))));
    schema
        .columns
        .push(Column::new("source_time", Type::BigInt));
    schema.key = vec![0, 1];
    schema.comment =
        Some("What enrichd knows of the source's columns. Renames depend on it.".into());
    Migration::apply(
        &mut session.connection,
        &session.server_info,
        &schema,
        settings,
    )
    .await
    .map(drop)
}
