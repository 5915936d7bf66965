//! What `enrichd verify` asks of the source: its tables, and how far the job has come.

use super::MySqlSource;
use super::binlog::Coordinates;
use super::catalog::{Stage, TableId};
use super::server::SourceServer;
use super::state::State;
use crate::connector::mysql::connection::Server;
use crate::error::ServiceError;
use crate::schema::SourceTable;

impl MySqlSource {
    pub fn server(&self) -> &Server {
        &self.config.server
    }

    /// The tables that the job takes, each with the server's estimate of its rows.
    pub async fn sized_tables(&self) -> Result<Vec<(SourceTable, u64)>, ServiceError> {
        let mut server = SourceServer::connect(&self.config).await?;
        let select = "SELECT table_schema, table_name, COALESCE(table_rows, 0) FROM information_schema.tables";
        let sizes: Vec<(String, String, u64)> = server.connection.query(select).await?;
        let mut taken = server.tables().await?;
        taken.sort_unstable();
        let sized = sizes.into_iter().filter_map(|(database, name, rows)| {
            let table = TableId::new(&database, &name);
            taken.binary_search(&table).ok()?;
            Some(((&table).into(), rows))
        });
        Ok(sized.collect())
    }

    pub async fn log_end(&self) -> Result<Coordinates, ServiceError> {
        let mut server = SourceServer::connect(&self.config).await?;
        Ok(server.latest().await?.at)
    }

    /// Whether the sink has every snapshot, and every change up to `end`.
    pub fn has_copied(&self, end: &Coordinates) -> Result<bool, ServiceError> {
        let Some(stored) = self.keeper.read()? else {
            return Ok(false);
        };
        let state = State::from_stored(&stored.position)?;
        let mut stages = state.catalog().tables.values().map(|table| table.stage);
        let is_copying = stages.any(|stage| matches!(stage, Stage::Waiting | Stage::Copying));
        Ok(!is_copying && state.progress.log.at.has_reached(end))
    }
}
