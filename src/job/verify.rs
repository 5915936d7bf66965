//! What `enrichd verify` compares with what.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Job;
use crate::connector::mysql::connection::Server;
use crate::connector::mysql::quote::TableName;
use crate::connector::mysql::verify::Verifier;
use crate::schema::{Destination, SourceTable};
use crate::settings::ConfigError;

/// The source's tables that go into one table of the sink.
#[derive(Default)]
pub struct Origin {
    pub tables: Vec<TableName>,
    pub estimated_rows: u64,
    pub is_transformed: bool,
}

impl Job {
    pub fn verifier(&self, wait: Duration, range_rows: u64) -> Result<Verifier, ConfigError> {
        let sinks = self.sinks()?;
        let is_copy = self.discovery().is_some() && sinks[0].table_of(&any_table()).is_some();
        let Some(source) = self.mysql_source(&sinks)?.filter(|_| is_copy) else {
            let message = "`verify` needs a pipeline file from `mysql` into `oceanbase` or `jdbc`";
            return Err(ConfigError::new(message).help(
                "for a copy that goes through Kafka, write such a file with the same tables and routes",
            ));
        };
        Ok(Verifier {
            source,
            sink: Server::configure(&self.sinks[0].options)?,
            wait,
            range_rows,
        })
    }

    /// By the sink's tables. Each of `tables` comes with an estimate of its rows.
    pub fn origins(
        &self,
        tables: Vec<(SourceTable, u64)>,
    ) -> Result<BTreeMap<TableName, Origin>, ConfigError> {
        let mut origins = BTreeMap::<_, Origin>::new();
        let sinks = self.sinks()?;
        let (Some(discovery), [sink]) = (self.discovery(), &sinks[..]) else {
            return Ok(origins);
        };
        for (source, rows) in tables {
            let name = TableName {
                database: source.database.clone(),
                table: source.name.clone(),
            };
            let destinations = discovery.routes.destinations(&source);
            for [database, table] in destinations.iter().filter_map(|to| sink.table_of(to)) {
                let origin = origins.entry(TableName { database, table }).or_default();
                if !origin.tables.contains(&name) {
                    origin.tables.push(name.clone());
                    origin.estimated_rows += rows;
                    origin.is_transformed |= discovery.transform_of(&source).is_some();
                }
            }
        }
        Ok(origins)
    }
}

fn any_table() -> Destination {
    Destination {
        database: "any".into(),
        table: "any".into(),
        ..Destination::default()
    }
}
