//! The log's statements: DDL is followed and passed on, and one that stands in for rows stops the job.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Reader;
use crate::connector::mysql::source::binlog::{Event, Query};
use crate::connector::mysql::source::catalog::{
    Catalog, Circumstances, ColumnDefinition, Definition, Effects, Stage, Statement, TableId,
};
use crate::connector::mysql::source::server::refuse_hidden_changes;
use crate::error::ServiceError;
use crate::format::{Operation, Value};
use crate::schema::tokens::tokens;

impl Reader<'_> {
    pub(super) async fn follow_query(
        &mut self,
        query: &Query<'_>,
        time: i64,
    ) -> Result<(), ServiceError> {
        let sql = self.text_of(query).await?;
        let transaction = self.transaction.get_or_insert_default();
        if let Some(id) = sql.strip_prefix("XA END ") {
            transaction.xa.id = id.to_owned();
        } else if let Some(id) = sql.strip_prefix("XA COMMIT ") {
            self.commit_prepared(id, time).await?;
        } else if let Some(id) = sql.strip_prefix("XA ROLLBACK ") {
            Arc::make_mut(&mut self.state.progress.prepared).remove(id);
        } else if sql.starts_with("ROLLBACK")
            && (!transaction.rows.is_empty() || !transaction.xa.events.is_empty())
        {
            return Err(self.stop(
                "a transaction that also changed a table without transactions was rolled back, so the log has rows that \
                 were undone",
            ));
        } else {
            let tokens = tokens(&sql);
            let database = String::from_utf8_lossy(query.database);
            match Statement::parse(&tokens, self.server.names(&database)) {
                Statement::Other => {}
                Statement::Write(tables) => self.refuse_write(&tables)?,
                statement => self.follow_ddl(&statement, &sql, query, time).await?,
            }
        }
        Ok(())
    }

    /// In UTF-8, and with backslashes as escapes.
    pub(super) async fn text_of(&mut self, query: &Query<'_>) -> Result<String, ServiceError> {
        let session = query.session();
        let name = self
            .collations
            .get(&session.client_collation)
            .filter(|name| *name != "binary");
        let charset = self.charsets.get(name.map_or("utf8mb4", String::as_str));
        charset.to_utf8(&query.sql, &mut self.scratch);
        self.charsets.learn(&mut self.server.connection).await?;
        let sql = String::from_utf8_lossy(charset.to_utf8(&query.sql, &mut self.scratch));
        Ok(if session.has_backslash_escapes() {
            sql.into_owned()
        } else {
            sql.replace('\\', r"\\")
        })
    }

    async fn commit_prepared(&mut self, id: &str, time: i64) -> Result<(), ServiceError> {
        if let Some(events) = self.state.progress.prepared.get(id).cloned() {
            self.replay(&events, time).await?;
            Arc::make_mut(&mut self.state.progress.prepared).remove(id);
        } else if self.config.has_snapshot() {
            // It was prepared before the job first started, so only the tables have its rows.
            let mut catalog = self.state.catalog().clone();
            let begun = catalog
                .tables
                .iter()
                .filter(|(_, table)| table.stage.passes_changes());
            let begun: Vec<_> = begun.map(|(id, _)| id.clone()).collect();
            for table in &begun {
                self.copy_again(
                    &mut catalog,
                    table,
                    table,
                    "an XA transaction from before the job's start",
                )?;
            }
            self.adopt(catalog, &begun, &[]);
        }
        Ok(())
    }

    fn refuse_write(&self, tables: &[TableId]) -> Result<(), ServiceError> {
        const CAUSE: &str =
            "by a session with binlog_format = STATEMENT or MIXED, so the log lacks the rows";
        let catalog = self.state.catalog();
        let is_read = |table: &&TableId| catalog.stage(table).is_some_and(Stage::passes_changes);
        if let Some(table) = tables.iter().find(is_read) {
            return Err(self.stop_for(table, &format!("was changed {CAUSE}")));
        }
        // A view, a trigger or a function may stand between the statement and a table that is read.
        let is_beside =
            |read: &&TableId| tables.iter().any(|table| table.database == read.database);
        match catalog.tables.keys().filter(is_read).find(is_beside) {
            Some(read) if tables.iter().all(|table| catalog.stage(table).is_none()) => Err(self
                .stop(&format!(
                    "the database {} was changed {CAUSE}",
                    read.database
                ))),
            _ => Ok(()),
        }
    }

    async fn follow_ddl(
        &mut self,
        statement: &Statement<'_>,
        sql: &str,
        query: &Query<'_>,
        time: i64,
    ) -> Result<(), ServiceError> {
        let session = query.session();
        let circumstances = Circumstances {
            takes: &|table| self.config.takes(table),
            first_stage: self.config.stage_of_new_tables(),
            is_mariadb: self.server.is_mariadb,
            is_strict: session.is_strict(),
            server_charset: self
                .collations
                .get(&session.server_collation)
                .map_or("utf8mb4", String::as_str),
        };
        let mut catalog = self.state.catalog().clone();
        let Effects {
            announced,
            rewritten,
            renamed,
        } = catalog.apply(statement, &circumstances);
        if let Statement::Create { table, words, .. }
        | Statement::Alter {
            table,
            clauses: words,
            ..
        } = statement
            && announced.contains(table)
        {
            refuse_hidden_changes(table, *words, self.config)?;
        }
        if let Statement::Alter {
            table,
            drops_rows: true,
            ..
        } = statement
            && self
                .state
                .catalog()
                .stage(table)
                .is_some_and(Stage::passes_changes)
        {
            return Err(self.stop_for(
                table,
                "may have lost rows to ALTER IGNORE, and the log does not say which",
            ));
        }
        for table in &rewritten {
            let is_new_name = |(_, new): &&(TableId, TableId)| {
                new == table && self.state.catalog().stage(table).is_none()
            };
            let old_name = renamed
                .iter()
                .find(is_new_name)
                .map_or(table, |(old, _)| old);
            self.copy_again(&mut catalog, table, old_name, "a statement")?;
        }
        if self.config.passes_ddl && !announced.is_empty() {
            match statement {
                // Its names may be of any database, and the sinks do not know the session's.
                Statement::Rename(pairs) => {
                    let pair = |(old, new): &(TableId, TableId)| {
                        format!("{} TO {}", old.quoted(), new.quoted())
                    };
                    let sql = format!(
                        "RENAME TABLE {}",
                        Vec::from_iter(pairs.iter().map(pair)).join(", ")
                    );
                    self.announce(&announced[..1], &sql, time).await?;
                }
                _ => self.announce(&announced, sql, time).await?,
            }
        }
        for table in &announced {
            self.layouts.remove(table);
        }
        if catalog != *self.state.catalog() || !rewritten.is_empty() {
            self.adopt(catalog, &rewritten, &renamed);
        }
        self.mapped.clear();
        if let Statement::Create { table, .. } = statement {
            self.announce_table(table)?;
        }
        Ok(())
    }

    /// The sinks get a statement only once they have all rows from before it, and the position is stored.
    async fn announce(
        &mut self,
        tables: &[TableId],
        sql: &str,
        time: i64,
    ) -> Result<(), ServiceError> {
        self.feed.mark(&self.state);
        self.feed.barrier().await?;
        for table in tables {
            self.payloads.bytes.push(Operation::Statement as u8);
            for text in [&table.database, &table.name, sql] {
                Value::Text(text.as_bytes()).write(&mut self.payloads.bytes);
            }
            self.payloads.finish();
        }
        let time = time.max(self.state.progress.clock + 1);
        self.feed.push(&self.state, None, &mut self.payloads, time);
        self.advance_clock(time + 1);
        self.transaction.get_or_insert_default().has_statement = true;
        Ok(())
    }

    /// For a table whose rows were changed by something that the log does not show as rows.
    fn copy_again(
        &self,
        catalog: &mut Catalog,
        id: &TableId,
        old_name: &TableId,
        changer: &str,
    ) -> Result<(), ServiceError> {
        let cause = format!("may have been changed by {changer}, whose rows the log lacks");
        if !self.config.has_snapshot() {
            tracing::warn!(table = %id, "{id} {cause}; the job takes no snapshots, so it does not read them");
            return Ok(());
        }
        if key_of(self.state.catalog(), old_name).is_some_and(|key| key.is_empty()) {
            return Err(self.stop_for(id, &format!("has no key, and {cause}")));
        }
        tracing::info!(table = %id, "{id} {cause}, so it is copied again");
        catalog
            .tables
            .entry(id.clone())
            .and_modify(|table| table.stage = Stage::Copying);
        Ok(())
    }

    /// A snapshot goes on from its cursor, unless the table is `rewritten` or its key has changed.
    fn adopt(&mut self, catalog: Catalog, rewritten: &[TableId], renamed: &[(TableId, TableId)]) {
        let mut snapshots = BTreeMap::new();
        for (old, cursor) in self.state.progress.snapshots.iter() {
            let new = renamed
                .iter()
                .fold(old, |name, (from, to)| if name == from { to } else { name });
            let is_unfinished = matches!(catalog.stage(new), Some(Stage::Waiting | Stage::Copying));
            if is_unfinished
                && !rewritten.contains(new)
                && key_of(self.state.catalog(), old) == key_of(&catalog, new)
            {
                snapshots.insert(new.clone(), cursor.clone());
            }
        }
        self.state.progress.snapshots = Arc::new(snapshots);
        *self.state.edit_catalog() = catalog;
        self.needs_definitions = true;
        self.stages_changed();
    }

    /// Asks the server for the definitions that are missing, before later DDL makes that impossible.
    pub(super) async fn define_tables(&mut self) -> Result<(), ServiceError> {
        let tables = self.state.catalog().tables.iter();
        let undefined =
            tables.filter(|(_, table)| table.stage.passes_changes() && table.definition.is_none());
        let undefined: Vec<_> = undefined.map(|(id, _)| id.clone()).collect();
        if undefined.is_empty() {
            return Ok(());
        }
        for (id, definition) in self.definitions_here(undefined).await? {
            let table = self.state.edit_catalog().tables.entry(id.clone());
            table.and_modify(|table| table.definition = Some(definition));
            self.announce_table(&id)?;
        }
        self.mark();
        Ok(())
    }

    /// Today's definitions of those tables that no statement has changed since the reader's position.
    pub(super) async fn definitions_here(
        &mut self,
        tables: Vec<TableId>,
    ) -> Result<BTreeMap<TableId, Arc<Definition>>, ServiceError> {
        let mut definitions = BTreeMap::new();
        for table in tables {
            let described = self.server.describe(&table).await?;
            definitions.extend(described.map(|described| (table, described.definition)));
            self.feed.dispatch();
        }
        let end = self.server.end().await?;
        let mut rest = self.server.stream(None, &self.state.progress.log).await?;
        while !definitions.is_empty()
            && let Some(step) = rest.next().await?
        {
            if let Event::Query(query) = step.event()?
                && *query.sql != *b"BEGIN"
            {
                let tokens = tokens(&self.text_of(&query).await?);
                let database = String::from_utf8_lossy(query.database);
                match Statement::parse(&tokens, self.server.names(&database)) {
                    Statement::Truncate(_) => {}
                    statement => definitions.retain(|table, _| !statement.concerns(table)),
                }
            }
            if step
                .end
                .is_some_and(|position| position.at.has_reached(&end))
            {
                break;
            }
            self.feed.dispatch();
        }
        Ok(definitions)
    }
}

/// None if the table or its definition is unknown.
fn key_of<'a>(catalog: &'a Catalog, table: &TableId) -> Option<Vec<&'a ColumnDefinition>> {
    let definition = catalog.tables.get(table)?.definition.as_ref()?;
    Some(
        definition
            .key_positions()
            .into_iter()
            .map(|position| &definition.columns[position])
            .collect(),
    )
}
