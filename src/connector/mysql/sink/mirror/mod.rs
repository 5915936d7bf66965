//! The sink of a pipeline file: many tables, each created from its events and altered as its source is.

mod declared;
mod history;
mod journal;
mod migrator;
mod targets;

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use self::declared::DeclaredChanges;
use self::history::Gap;
use self::migrator::TableMigrator;
use self::targets::BoundSchemas;
pub use self::targets::Targets;
use super::options::{DIRECT_LOAD, RENAMED_COLUMNS, SCHEMA_NAME, Settings, TABLE_NAME};
use super::table::{RowEncoder, Schema, ServerInfo};
use super::writer::{TableWriter, Tables};
use crate::connector::mysql::quote::{TableName, unquote};
use crate::error::ServiceError;
use crate::schema::{ColumnChange, Destination, EventOrigin, TableSchema};
use crate::settings::{ConfigError, Options};
use crate::sink::{Binding, Buffering, Changes, Encoder, Output, Sink, Writer};
use crate::value::{Arena, RecordError, Row};

pub struct MirrorSink {
    settings: Settings,
    /// From the options, for the tables that no route names.
    database: Option<String>,
    table: Option<String>,
    declared: DeclaredChanges,
    shapes: BoundSchemas,
}

impl MirrorSink {
    pub fn configure(options: &Options, settings: Settings) -> Result<Self, ConfigError> {
        if settings.direct.is_some() {
            return Err(options.error(
                &DIRECT_LOAD,
                "direct load cannot take a change stream's updates and deletes",
            ));
        }
        let declared = DeclaredChanges::parse(
            &options
                .maybe::<String>(&RENAMED_COLUMNS)?
                .unwrap_or_default(),
        );
        Ok(Self {
            settings,
            database: options
                .maybe::<String>(&SCHEMA_NAME)?
                .map(|name| unquote(&name)),
            table: options.maybe(&TABLE_NAME)?,
            declared: declared.map_err(|cause| {
                options.error(&RENAMED_COLUMNS, format!("`renamed-columns`: {cause}"))
            })?,
            shapes: BoundSchemas::default(),
        })
    }

    fn name_of(&self, to: &Destination) -> Result<TableName, RecordError> {
        let database = self
            .database
            .as_ref()
            .filter(|_| !to.names_database)
            .or(Some(&to.database).filter(|name| !name.is_empty()));
        let database = database.or(self.settings.server.url.database.as_ref());
        let name = match self.table.as_ref().filter(|_| !to.names_table) {
            Some(written) => TableName::parse(written, database.map(String::as_str)),
            None => database.map(|database| TableName {
                database: database.clone(),
                table: to.table.clone(),
            }),
        };
        match name {
            Some(name) if name.table.eq_ignore_ascii_case(journal::TABLE) => {
                Err(RecordError::new(format!("{name} is enrichd's own")))
            }
            name => name.ok_or_else(|| RecordError::new("it names no database; set `schema-name`")),
        }
    }

    async fn place(&self, shape: Schema, origin: &EventOrigin) -> Result<Binding, ServiceError> {
        let mut migrator = TableMigrator::open(&shape.name, &self.settings).await?;
        if let Err(gap) = migrator.admit(&shape, origin, &self.declared).await? {
            migrator.close().await?;
            return Ok(Binding::Wait(explain(&gap, &origin.source, &shape.name)));
        }
        let target = migrator.target(&shape, origin).await?;
        migrator.close().await?;
        let keyless = shape
            .key
            .is_empty()
            .then(|| "it has no key, so a replay after a crash can repeat rows".into());
        target
            .notices
            .iter()
            .chain(&keyless)
            .for_each(|notice| tracing::warn!(table = %shape.name, "{notice}"));
        let number = self.shapes.add(shape, origin.clone());
        Ok(Binding::Ready(Box::new(Numbered {
            number,
            row: target.encoder,
        })))
    }
}

fn explain(gap: &Gap, source: &str, table: &TableName) -> String {
    match gap {
        Gap::Exchange { older, newer } => format!(
            "{source} has `{newer}` in place of `{older}`, and no DDL event says why, so {table} is not changed. \
             If the column was renamed, set the sink's `renamed-columns` to {source}.{older}:{newer} \
             (the older name first); if it was dropped, to {source}.{older}:"
        ),
        Gap::Doubt(name) => format!(
            "`{name}` has come or gone in the middle of {source}, and no DDL event says whether another column took \
             over a name. If it was only added, set the sink's `renamed-columns` to {source}.:{name} and if it was \
             only dropped, to {source}.{name}:"
        ),
    }
}

impl Output for MirrorSink {
    fn describe(&self) -> Vec<String> {
        let database = self.database.as_deref();
        let table = self.table.as_deref();
        let unrouted = format!(
            "{}.{}",
            database.unwrap_or("<its database>"),
            table.unwrap_or("<its name>")
        );
        let mut lines = vec![
            format!("writes at {}", self.settings.server.describe()),
            format!("a table without a route goes to {unrouted}"),
            "creates each table from its events, and follows added and renamed columns".to_owned(),
            format!("records them in {}, in each database", journal::TABLE),
        ];
        lines.extend(
            self.declared
                .describe()
                .chain(self.settings.remarks.iter().cloned()),
        );
        lines
    }

    fn verify(&self) -> LocalBoxFuture<'_, Result<Vec<String>, ServiceError>> {
        Box::pin(async {
            self.settings.server.connect().await?;
            Ok(vec![
                "the login works; tables are tested as their events come".into(),
            ])
        })
    }

    fn buffering(&self) -> Buffering {
        self.settings.buffering
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        Box::pin(async {
            let server_info = ServerInfo::of(&mut self.settings.server.connect().await?).await?;
            let tables = Tables::Many(Targets::new(self.shapes.clone()));
            Ok(Box::new(TableWriter::new(
                "sink",
                self.settings.clone(),
                &server_info,
                tables,
            )) as Box<dyn Writer>)
        })
    }
}

impl Sink for MirrorSink {
    fn changes(&self) -> Changes {
        Changes::Keyed
    }

    fn bind<'a>(
        &'a self,
        to: &'a Destination,
        shape: &'a TableSchema,
        origin: Option<&'a EventOrigin>,
    ) -> LocalBoxFuture<'a, Result<Binding, ServiceError>> {
        Box::pin(async move {
            let schema = |name| {
                Schema::new(name, shape, Vec::new())
                    .map_err(|error| RecordError::new(error.message))
            };
            match self.name_of(to).and_then(schema) {
                Ok(shape) => {
                    self.place(shape, &origin.cloned().unwrap_or_default())
                        .await
                }
                Err(error) => Ok(Binding::Refused(error)),
            }
        })
    }

    fn alter<'a>(
        &'a self,
        to: &'a Destination,
        changes: &'a [ColumnChange],
        sql: &'a str,
        origin: &'a EventOrigin,
    ) -> LocalBoxFuture<'a, Result<(), ServiceError>> {
        Box::pin(async move {
            // The rows of a table without a name are refused, so there is nothing to alter.
            let Ok(name) = self.name_of(to) else {
                return Ok(());
            };
            let mut migrator = TableMigrator::open(&name, &self.settings).await?;
            migrator.alter(changes, sql, origin).await?;
            migrator.close().await
        })
    }
}

/// Puts the number of a row's shape in front of its key.
struct Numbered {
    number: [u8; 4],
    row: Arc<RowEncoder>,
}

impl Encoder for Numbered {
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        out.extend_from_slice(&self.number);
        Ok(self.number.len() + self.row.encode(row, arena, out)?)
    }
}
