//! The sink for OceanBase and MySQL. `table/` knows one table; the rest knows the connections and the flush.
//!
//! A script declares its table, which is made ready at start. A pipeline's tables are made ready as their events come.

mod arrange;
mod declared;
mod direct;
mod journal;
mod marks;
mod memstore;
mod migrator;
mod options;
mod session;
mod table;
mod tables;
mod transaction;
mod writer;

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use self::declared::DeclaredTable;
use self::marks::MarksTable;
use self::migrator::TableMigrator;
use self::options::{DIRECT_LOAD, OnDuplicate, RENAMED_COLUMNS, SCHEMA_NAME, Settings, TABLE_NAME};
pub use self::options::{GUARANTEE, MARKS_TABLE};
use self::session::Session;
use self::table::Schema;
pub use self::table::{StoredColumn, StoredTable};
use self::tables::{DECLARED_BINDING, Tables};
use self::writer::TableWriter;
use super::connection::URL;
use super::quote::{TableName, unquote};
use crate::connector::SinkConnector;
use crate::error::ServiceError;
use crate::plan::Table;
use crate::schema::{
    Additions, ChangeKind, DeclaredChanges, Destination, EventOrigin, Rename, TableChange,
    TableSchema,
};
use crate::settings::{ConfigError, Options};
use crate::sink::{
    Binding, Buffering, Changes, Guarantee, MarkStore, Output, PositionStore, Sink, Writer,
};
use crate::value::RecordError;

pub const OCEANBASE: SinkConnector = SinkConnector {
    names: &["oceanbase"],
    option_set: options::OCEANBASE,
    configure: |table, options, environment| {
        configure(table, options, Settings::oceanbase(options, environment)?)
    },
};

pub const CHUNJUN: SinkConnector = SinkConnector {
    names: &["oceanbase-x", "mysql-x"],
    option_set: options::CHUNJUN,
    configure: |table, options, environment| {
        configure(table, options, Settings::chunjun(options, environment)?)
    },
};

pub const JDBC: SinkConnector = SinkConnector {
    names: &["jdbc"],
    option_set: options::JDBC,
    configure: |table, options, environment| {
        configure(table, options, Settings::jdbc(options, environment)?)
    },
};

struct DatabaseSink {
    component: String,
    settings: Settings,
    /// From the options, for the tables that no route names.
    database: Option<String>,
    table: Option<String>,
    /// A script's table. A pipeline file's sink has none.
    declared: Option<Schema>,
    tables: Arc<Tables>,
    /// None unless it is exactly-once.
    marks: Option<Arc<MarksTable>>,
}

fn configure(
    table: &Table,
    options: &Options,
    mut settings: Settings,
) -> Result<Box<dyn Sink>, ConfigError> {
    let is_pipeline = table.columns.is_empty();
    settings.is_pipeline = is_pipeline;
    if table.takes_changes || is_pipeline {
        settings.take_change_stream();
    }
    if is_pipeline && settings.direct.is_some() {
        return Err(options.error(
            &DIRECT_LOAD,
            "direct load cannot take a change stream's updates and deletes",
        ));
    }
    let renamed = options
        .maybe::<String>(&RENAMED_COLUMNS)?
        .unwrap_or_default();
    let invalid = |cause| options.error(&RENAMED_COLUMNS, format!("`renamed-columns`: {cause}"));
    settings.declared_changes = DeclaredChanges::parse(&renamed).map_err(invalid)?;
    settings.evolution = table.evolution.clone();
    let mut sink = DatabaseSink {
        component: "sink".into(),
        settings,
        database: options
            .maybe::<String>(&SCHEMA_NAME)?
            .map(|name| unquote(&name)),
        table: options.maybe(&TABLE_NAME)?,
        declared: None,
        tables: Arc::default(),
        marks: None,
    };
    if !is_pipeline {
        let own = Destination {
            table: table.name.clone(),
            ..Destination::default()
        };
        let name = sink.name_of(&own).ok_or_else(|| {
            options
                .error(&URL, "the URL names no database")
                .help("end it with /database, or set `schema-name`")
        })?;
        let renames = Rename::parse_list(&renamed, &table.columns).map_err(invalid)?;
        sink.component = format!("sink {}", table.name);
        sink.declared = Some(Schema {
            additions: Additions::parse(&renamed).map_err(invalid)?,
            ..Schema::new(name, &table.schema(), renames)?
        });
    }
    if sink.settings.is_exactly_once {
        let written = sink.declared.as_ref().map(|schema| &schema.name);
        let database = written
            .map(|name| &name.database)
            .or(sink.database.as_ref())
            .or(sink.settings.server.url.database.as_ref());
        let marks = MarksTable::configure(
            options,
            &sink.settings,
            database.map(String::as_str),
            written,
        )?;
        sink.marks = Some(Arc::new(marks));
    }
    Ok(Box::new(sink))
}

impl DatabaseSink {
    fn declared(&self) -> Option<DeclaredTable<'_>> {
        let settings = &self.settings;
        self.declared
            .as_ref()
            .map(|schema| DeclaredTable { schema, settings })
    }

    /// None if nothing names a database.
    fn name_of(&self, to: &Destination) -> Option<TableName> {
        let database = self
            .database
            .as_ref()
            .filter(|_| !to.names_database)
            .or(Some(&to.database).filter(|name| !name.is_empty()))
            .or(self.settings.server.url.database.as_ref());
        match self.table.as_ref().filter(|_| !to.names_table) {
            Some(written) => TableName::parse(written, database.map(String::as_str)),
            None => database.map(|database| TableName {
                database: database.clone(),
                table: to.table.clone(),
            }),
        }
    }

    fn discovered(&self, to: &Destination, schema: &TableSchema) -> Result<Schema, RecordError> {
        let name = self
            .name_of(to)
            .ok_or_else(|| RecordError::new("it names no database; set `schema-name`"))?;
        let holds_marks = self.marks.as_ref().is_some_and(|marks| marks.is(&name));
        if holds_marks || name.table.eq_ignore_ascii_case(journal::TABLE) {
            return Err(RecordError::new(format!("{name} is enrichd's own")));
        }
        Schema::new(name, schema, Vec::new()).map_err(|error| RecordError::new(error.message))
    }

    async fn bind_discovered(
        &self,
        session: &mut Session,
        shape: Schema,
        origin: EventOrigin,
    ) -> Result<Binding, ServiceError> {
        let mut placed =
            match TableMigrator::place(session, &shape, &origin, true, &self.settings).await? {
                Ok(placed) => placed,
                Err(gap) => {
                    return Ok(Binding::Wait(
                        gap.explain(&origin.source, &shape.name.to_string()),
                    ));
                }
            };
        if shape.key.is_empty() && self.marks.is_none() {
            let notice = "it has no key, so a replay after a crash can repeat rows";
            placed.target.notices.push(notice.into());
        }
        let binding = self.tables.add(placed, Some((shape, origin)));
        Ok(Binding::Ready(self.tables.encoder(binding)))
    }
}

impl Output for DatabaseSink {
    fn describe(&self) -> Vec<String> {
        let mut lines = self.settings.remarks.clone();
        lines.extend(self.marks.iter().flat_map(|marks| marks.describe()));
        if let Some(table) = self.declared() {
            return [table.describe(), lines].concat();
        }
        lines.extend(self.settings.declared_changes.describe());
        let unrouted = format!(
            "{}.{}",
            self.database.as_deref().unwrap_or("<its database>"),
            self.table.as_deref().unwrap_or("<its name>")
        );
        let own = vec![
            format!("writes at {}", self.settings.server.describe()),
            format!("a table without a route goes to {unrouted}"),
            self.settings.evolution.describe(),
            format!("records them in {}, in each database", journal::TABLE),
        ];
        [own, lines].concat()
    }

    fn verify(&self) -> LocalBoxFuture<'_, Result<Vec<String>, ServiceError>> {
        Box::pin(async {
            let mut session = Session::open(&self.settings).await?;
            let mut found = match self.declared() {
                Some(table) => table.verify(&mut session).await?,
                None => vec!["the login works; tables are tested as their events come".into()],
            };
            if let Some(marks) = &self.marks {
                found.extend(marks.verify(&mut session).await?);
            }
            if let Some(check) = self
                .settings
                .memstore
                .filter(|_| session.server_info.is_oceanbase)
            {
                found.push(memstore::describe(&mut session.connection, check).await?);
            }
            Ok(found)
        })
    }

    fn buffering(&self) -> Buffering {
        self.settings.buffering
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        Box::pin(async {
            let mut session = Session::open(&self.settings).await?;
            if let Some(table) = self.declared() {
                self.tables
                    .add(table.open(&mut session).await?.into(), None);
            }
            if let Some(marks) = &self.marks {
                marks.open(&mut session).await?;
            }
            Ok(Box::new(TableWriter::new(
                &self.component,
                self.settings.clone(),
                &session.server_info,
                Arc::clone(&self.tables),
                self.marks.clone(),
            )) as Box<dyn Writer>)
        })
    }
}

impl Sink for DatabaseSink {
    fn destination(&self) -> Option<String> {
        self.declared
            .as_ref()
            .map(|schema| format!("table {}", schema.name))
    }

    fn changes(&self) -> Changes {
        let Some(schema) = &self.declared else {
            return Changes::Keyed;
        };
        match self.settings.on_duplicate() {
            _ if schema.key.is_empty() => Changes::InsertOnly("give it a PRIMARY KEY"),
            _ if self.settings.direct.is_some() => Changes::InsertOnly("turn direct load off"),
            OnDuplicate::Overwrite => Changes::Keyed,
            _ => Changes::InsertOnly(
                "set 'sink.all-replace' = 'true', or an update to NULL would be lost",
            ),
        }
    }

    fn guarantee(&self) -> Guarantee {
        match self.marks {
            Some(_) => Guarantee::ExactlyOnce,
            None => Guarantee::AtLeastOnce,
        }
    }

    fn marks(&self) -> Option<Arc<dyn MarkStore>> {
        Some(self.marks.clone()?)
    }

    fn table_of(&self, to: &Destination) -> Option<[String; 2]> {
        self.name_of(to).map(|name| [name.database, name.table])
    }

    fn positions(&self) -> Option<Arc<dyn PositionStore>> {
        Some(self.marks.clone()?)
    }

    fn bind<'a>(
        &'a self,
        to: &'a Destination,
        schema: &'a TableSchema,
        origin: Option<&'a EventOrigin>,
    ) -> LocalBoxFuture<'a, Result<Binding, ServiceError>> {
        Box::pin(async move {
            if self.declared.is_some() {
                return Ok(Binding::Ready(self.tables.encoder(DECLARED_BINDING)));
            }
            let shape = match self.discovered(to, schema) {
                Ok(shape) => shape,
                Err(error) => return Ok(Binding::Refused(error)),
            };
            let origin = origin.cloned().unwrap_or_default();
            let bind =
                async |session: &mut Session| self.bind_discovered(session, shape, origin).await;
            self.tables.sessions.with(&self.settings, bind).await
        })
    }

    fn alter<'a>(
        &'a self,
        to: &'a Destination,
        change: &'a TableChange,
        id: &'a str,
        origin: &'a EventOrigin,
    ) -> LocalBoxFuture<'a, Result<(), ServiceError>> {
        Box::pin(async move {
            // The rows of a table without a name are refused, so there is nothing to alter.
            let Ok(Schema { name, .. }) = self.discovered(to, &TableSchema::default()) else {
                return Ok(());
            };
            let alter = async |session: &mut Session| {
                let mut migrator = TableMigrator::open(session, &name, &self.settings).await?;
                match change {
                    TableChange::Alter(changes) => migrator.alter(changes, id, origin).await,
                    TableChange::Rename(to) => match self.discovered(to, &TableSchema::default()) {
                        Ok(new) if self.settings.evolution.applies(ChangeKind::RenameTable) => {
                            migrator.rename(&new.name, id, origin).await
                        }
                        _ => Ok(()),
                    },
                    TableChange::Create => migrator.create(id, origin).await,
                    TableChange::Drop => migrator.empty(ChangeKind::DropTable, id, origin).await,
                    TableChange::Truncate => {
                        migrator.empty(ChangeKind::TruncateTable, id, origin).await
                    }
                    TableChange::AlterShadow(changes) => {
                        migrator.alter_shadow(changes, id, origin).await
                    }
                    TableChange::DropShadow => migrator.end_shadow(false, id, origin).await,
                    TableChange::SwapShadow => migrator.end_shadow(true, id, origin).await,
                }
            };
            self.tables.sessions.with(&self.settings, alter).await?;
            // The next flush would find this out too, but only after it had sent all its rows.
            self.tables.forget(&name);
            Ok(())
        })
    }
}
