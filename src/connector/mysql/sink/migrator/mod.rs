//! Keeps one stored table in step with its history. An entry is recorded first, and the table altered after it.

mod columns;
mod rows;
mod tables;

pub use rows::{Placed, Placement};

use super::journal::Journal;
use super::options::Settings;
use super::session::Session;
use super::table::{DDL_LIMIT, StoredTable};
use crate::connector::mysql::quote::TableName;
use crate::error::ServiceError;
use crate::schema::EventOrigin;
use crate::schema::history::{Entry, History, Kind, is_set_aside};
use crate::telemetry;

pub struct TableMigrator<'a> {
    name: TableName,
    settings: &'a Settings,
    session: &'a mut Session,
    journal: Journal,
    /// None while it does not exist.
    table: Option<StoredTable>,
}

impl<'a> TableMigrator<'a> {
    /// Waits for its turn, and finishes what a copy that was killed has left undone.
    pub async fn open(
        session: &'a mut Session,
        name: &TableName,
        settings: &'a Settings,
    ) -> Result<Self, ServiceError> {
        let mut migrator = Self {
            journal: Journal::open(session, name, settings).await?,
            table: StoredTable::find(&mut session.connection, name).await?,
            name: name.clone(),
            settings,
            session,
        };
        let history = migrator.history();
        if migrator.table.is_none()
            && history.has(Kind::TableExists)
            && history.unfinished().is_none()
        {
            tracing::warn!(
                table = %name, "the table has been dropped, so what was known of its columns is forgotten"
            );
            migrator
                .journal
                .clear(&mut migrator.session.connection)
                .await?;
        }
        migrator.finish().await?;
        Ok(migrator)
    }

    fn history(&self) -> &History {
        &self.journal.history
    }

    /// The names of the table's columns that rows may write.
    fn stored(&self) -> Vec<String> {
        let columns = self.table.iter().flat_map(|table| &table.columns);
        let names = columns.map(|column| column.name.clone());
        names.filter(|name| !is_set_aside(name)).collect()
    }

    async fn record(&mut self, entries: Vec<Entry>) -> Result<(), ServiceError> {
        self.journal
            .record(&mut self.session.connection, entries)
            .await
    }

    /// Does the work that is recorded. Each piece can be done twice, as long as no later one has begun.
    async fn finish(&mut self) -> Result<(), ServiceError> {
        // A lone rename needs no entry for its one step.
        if let Some(rename) = self
            .history()
            .0
            .last()
            .filter(|last| last.kind == Kind::Rename)
        {
            self.rename_column(&rename.clone()).await?;
        }
        while let Some(work) = self.history().unfinished().cloned() {
            match work.kind {
                Kind::Step => self.rename_column(&work).await?,
                Kind::Leave => self.leave(&work).await?,
                _ => self.destroy(&work).await?,
            }
            self.record(vec![Entry {
                kind: Kind::Done,
                ..work
            }])
            .await?;
        }
        let overtaken = self
            .history()
            .0
            .iter()
            .filter(|entry| entry.kind == Kind::Overtaken);
        match overtaken.min_by_key(|entry| entry.time) {
            Some(entry) => Err(self.demand_replay(entry)),
            None => Ok(()),
        }
    }

    /// An entry that stops the pipeline, if a row from another partition was written too early: one from `since` or
    /// later that had any of these columns, or any such row if none is named.
    async fn overtaking(
        &mut self,
        columns: &[&str],
        since: i64,
        id: &str,
        origin: &EventOrigin,
    ) -> Result<Option<Entry>, ServiceError> {
        if origin.time == 0 {
            return Ok(None);
        }
        let connection = &mut self.session.connection;
        let found = self
            .journal
            .has_written(connection, columns, since, origin)
            .await?;
        Ok(found.then(|| Entry::of_statement(Kind::Overtaken, ["", ""], id, origin)))
    }

    fn demand_replay(&self, overtaken: &Entry) -> ServiceError {
        let Entry { source, time, .. } = overtaken;
        ServiceError::Misconfigured(format!(
            "rows of {source} have overtaken a statement that changes their meaning, so {} may hold wrong values. \
             The statement is applied now, and a replay mends them: stop all copies, run `enrichd offsets JOB --to {}`, \
             and then run: {}",
            self.name,
            time - 60_000,
            self.journal.pardon_statement(),
        ))
    }

    /// Runs DDL, and looks at the table again.
    async fn run(&mut self, statement: String, change: &str) -> Result<(), ServiceError> {
        self.settings.permit_ddl(&statement)?;
        let connection = &mut self.session.connection;
        let usual = std::mem::replace(&mut connection.timeout, DDL_LIMIT);
        let done = connection.execute(&statement).await;
        connection.timeout = usual;
        // A killed copy loses its lock at once, but the server may still finish its statement.
        if let Err(error) = &done
            && !matches!(error.cause, ServiceError::Outage(_))
            && StoredTable::find(connection, &self.name).await? != self.table
        {
            let cause = format!("{} was altered by someone else meanwhile", self.name);
            return Err(ServiceError::Outage(cause));
        }
        done.map_err(|error| match error.cause {
            ServiceError::Outage(cause) => ServiceError::Outage(cause),
            cause => ServiceError::Misconfigured(format!("{cause}, from: {statement}")),
        })?;
        tracing::info!(table = %self.name, "ran {statement}");
        count(change, 1);
        self.table = StoredTable::find(connection, &self.name).await?;
        Ok(())
    }

    /// For DDL that rows can be written without.
    async fn attempt(
        &mut self,
        statement: String,
        change: &str,
        may_fail: bool,
    ) -> Result<(), ServiceError> {
        match self.run(statement, change).await {
            Err(ServiceError::Misconfigured(cause)) if may_fail => {
                tracing::warn!(table = %self.name, "a schema change is not applied: {cause}");
                Ok(())
            }
            done => done,
        }
    }
}

fn count(change: &str, statements: usize) {
    telemetry::counter(
        "schema_changes",
        "Changes that this copy has made to a pipeline's tables",
        &[("change", change)],
    )
    .inc_by(statements as u64);
}
