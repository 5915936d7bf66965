//! The sink for OceanBase and MySQL. `table/` knows one table; the rest knows the connections and the flush.

mod arrange;
mod direct;
mod memstore;
mod mirror;
mod options;
mod table;
mod transaction;
mod writer;

use std::sync::{Arc, OnceLock};

use futures_util::future::LocalBoxFuture;

use self::mirror::MirrorSink;
use self::options::{OnDuplicate, Settings};
use self::table::{Migration, RowEncoder, Schema, ServerInfo, Target};
use self::writer::{TableWriter, Tables};
use crate::connector::SinkConnector;
use crate::connector::mysql::connection::Connection;
use crate::error::ServiceError;
use crate::plan::Table;
use crate::schema::{Destination, EventOrigin, TableSchema};
use crate::settings::{ConfigError, Options};
use crate::sink::{Binding, Buffering, Changes, Output, Sink, Writer};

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

fn configure(
    table: &Table,
    options: &Options,
    mut settings: Settings,
) -> Result<Box<dyn Sink>, ConfigError> {
    if table.takes_changes || table.columns.is_empty() {
        settings.take_change_stream();
    }
    // Only a pipeline file's sink has no columns.
    if table.columns.is_empty() {
        return Ok(Box::new(MirrorSink::configure(options, settings)?));
    }
    let schema = options::schema(table, options, &settings.server)?;
    Ok(Box::new(TableSink {
        component: format!("sink {}", table.name),
        settings,
        schema,
        encoder: OnceLock::new(),
    }))
}

struct TableSink {
    component: String,
    settings: Settings,
    schema: Schema,
    /// It depends on the stored table, which [`Output::open`] finds.
    encoder: OnceLock<Arc<RowEncoder>>,
}

impl TableSink {
    /// For a table that needs DDL: makes every check that can be made before it.
    async fn rehearse(
        &self,
        connection: &mut Connection,
        server_info: &ServerInfo,
        migration: &Migration,
    ) -> Result<(), ServiceError> {
        if let Some(direct) = &self.settings.direct {
            let mut connection = direct.server.connect().await?;
            let name = &self.schema.name;
            direct::check_server(&connection, name)?;
            if !migration.creates_table {
                direct::check_table(&mut connection, name, &migration.stored).await?;
            }
        }
        migration
            .rehearse(connection, server_info, &self.schema, &self.settings)
            .await
    }

    /// For a table that needs no DDL.
    async fn target(
        &self,
        connection: &mut Connection,
        server_info: &ServerInfo,
        migration: Migration,
    ) -> Result<Target, ServiceError> {
        let target = Target::open(
            connection,
            server_info,
            &self.schema,
            migration.stored,
            &self.settings,
        )
        .await?;
        if let Some(direct) = &self.settings.direct {
            direct::probe(&mut direct.server.connect().await?, &target, direct).await?;
        }
        Ok(target)
    }
}

impl Output for TableSink {
    fn describe(&self) -> Vec<String> {
        let Self {
            settings, schema, ..
        } = self;
        let mut lines = vec![format!(
            "writes {} at {}",
            schema.name,
            settings.server.describe()
        )];
        lines.push(
            match settings.on_duplicate() {
                _ if schema.key.is_empty() => {
                    "has no key: every row is inserted, so a replay after a crash can repeat rows; \
                 to upsert, declare a PRIMARY KEY or set the option `primary-key`"
                }
                OnDuplicate::Overwrite => "upserts by its key",
                OnDuplicate::OverwriteUnlessNull => {
                    "upserts by its key; a NULL keeps the stored value (sink.all-replace)"
                }
                OnDuplicate::Ignore => "keeps the first row of each key",
                OnDuplicate::Refuse => "makes a dead letter of a row whose key is stored already",
            }
            .into(),
        );
        let timer = settings
            .buffering
            .interval
            .map(|interval| format!(", or after {interval:?}"))
            .unwrap_or_default();
        let route = if settings.direct.is_some() {
            " by direct load"
        } else {
            ""
        };
        lines.push(format!(
            "flushes{route} at {} rows{timer}",
            settings.buffering.rows
        ));
        lines.extend(settings.remarks.iter().cloned());
        lines.extend(
            schema
                .renames
                .iter()
                .map(|rename| format!("renames `{}` to `{}`", rename.old, rename.new)),
        );
        lines.extend(
            schema
                .create_statement(&ServerInfo::oceanbase())
                .lines()
                .map(String::from),
        );
        lines
    }

    fn verify(&self) -> LocalBoxFuture<'_, Result<Vec<String>, ServiceError>> {
        Box::pin(async {
            let mut connection = self.settings.server.connect().await?;
            let server_info = ServerInfo::of(&mut connection).await?;
            let migration =
                Migration::plan(&mut connection, &server_info, &self.schema, &self.settings)
                    .await?;
            let mut found = migration.notices.clone();
            if migration.statements.is_empty() {
                let target = self
                    .target(&mut connection, &server_info, migration)
                    .await?;
                found.push(format!("{} fits the job", self.schema.name));
                found.extend(target.notices);
            } else {
                self.rehearse(&mut connection, &server_info, &migration)
                    .await?;
                for statement in &migration.statements {
                    found.push(format!("at start it will run: {statement}"));
                }
            }
            if let Some(check) = self.settings.memstore.filter(|_| server_info.is_oceanbase) {
                found.push(memstore::describe(&mut connection, check).await?);
            }
            Ok(found)
        })
    }

    fn buffering(&self) -> Buffering {
        self.settings.buffering
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        Box::pin(async {
            let mut connection = self.settings.server.connect().await?;
            let server_info = ServerInfo::of(&mut connection).await?;
            let mut migration =
                Migration::plan(&mut connection, &server_info, &self.schema, &self.settings)
                    .await?;
            if !migration.statements.is_empty() {
                self.rehearse(&mut connection, &server_info, &migration)
                    .await?;
                migration =
                    Migration::apply(&mut connection, &server_info, &self.schema, &self.settings)
                        .await?;
            }
            let target = self
                .target(&mut connection, &server_info, migration)
                .await?;
            for notice in &target.notices {
                tracing::warn!(table = %self.schema.name, "{notice}");
            }
            self.encoder.get_or_init(|| Arc::clone(&target.encoder));
            Ok(Box::new(TableWriter::new(
                &self.component,
                self.settings.clone(),
                &server_info,
                Tables::One(Box::new(target)),
            )) as Box<dyn Writer>)
        })
    }
}

impl Sink for TableSink {
    fn destination(&self) -> Option<String> {
        Some(format!("table {}", self.schema.name))
    }

    fn changes(&self) -> Changes {
        match self.settings.on_duplicate() {
            _ if self.schema.key.is_empty() => Changes::InsertOnly("give it a PRIMARY KEY"),
            _ if self.settings.direct.is_some() => Changes::InsertOnly("turn direct load off"),
            OnDuplicate::Overwrite => Changes::Keyed,
            _ => Changes::InsertOnly(
                "set 'sink.all-replace' = 'true', or an update to NULL would be lost",
            ),
        }
    }

    fn bind<'a>(
        &'a self,
        _: &'a Destination,
        _: &'a TableSchema,
        _: Option<&'a EventOrigin>,
    ) -> LocalBoxFuture<'a, Result<Binding, ServiceError>> {
        let encoder = Arc::clone(self.encoder.get().expect("the sink is opened first"));
        Box::pin(async { Ok(Binding::Ready(Box::new(encoder))) })
    }
}
