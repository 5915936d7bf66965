//! Keeps one stored table in step with its history. An entry is recorded first, and the table altered after it.

use sha1::{Digest, Sha1};

use super::journal::Journal;
use super::options::Settings;
use super::session::Session;
use super::table::{DDL_LIMIT, Migration, Schema, StoredTable, Target};
use crate::connector::mysql::quote::{self, TableName};
use crate::error::ServiceError;
use crate::schema::history::{Entry, Gap, History, Kind, contains};
use crate::schema::{Additions, Column, ColumnChange, DeclaredChanges, EventOrigin};
use crate::telemetry;
use crate::value::name::alike;

pub struct TableMigrator<'a> {
    name: &'a TableName,
    settings: &'a Settings,
    session: &'a mut Session,
    journal: Journal,
    /// The table's columns. Empty while it does not exist.
    stored: Vec<String>,
    /// The table as it was found, until DDL runs.
    found: Option<StoredTable>,
}

impl<'a> TableMigrator<'a> {
    /// Waits for its turn, and finishes what a copy that was killed has left undone.
    pub async fn open(
        session: &'a mut Session,
        name: &'a TableName,
        settings: &'a Settings,
    ) -> Result<Self, ServiceError> {
        let mut journal = Journal::open(session, name, settings).await?;
        let found = match StoredTable::read(&mut session.connection, name).await {
            Err(error) if error.is_missing_table() => None,
            found => Some(found?),
        };
        let columns = found.iter().flat_map(|table| &table.columns);
        let stored: Vec<_> = columns.map(|column| column.name.clone()).collect();
        if stored.is_empty()
            && journal
                .history
                .0
                .iter()
                .any(|entry| entry.kind == Kind::TableExists)
        {
            tracing::warn!(
                table = %name, "the table has been dropped, so what was known of its columns is forgotten"
            );
            journal.clear(&mut session.connection).await?;
        }
        let mut migrator = Self {
            name,
            settings,
            session,
            journal,
            stored,
            found,
        };
        migrator.finish_rename().await?;
        Ok(migrator)
    }

    fn history(&self) -> &History {
        &self.journal.history
    }

    /// Records what rows of this shape show, unless they have to wait.
    pub async fn admit(
        &mut self,
        shape: &Schema,
        origin: &EventOrigin,
        declared: &DeclaredChanges,
    ) -> Result<Result<(), Gap>, ServiceError> {
        loop {
            let names = self.current_names(shape, origin);
            let gap = match self.history().fit(&names, &self.stored, origin) {
                Ok(entries) => {
                    for Entry { column, .. } in
                        entries.iter().filter(|entry| entry.kind == Kind::Absent)
                    {
                        tracing::warn!(
                            table = %self.name, source = %origin.source,
                            "the source has no column `{column}`, which stays in the table as it is"
                        );
                    }
                    return self
                        .journal
                        .record(&mut self.session.connection, entries)
                        .await
                        .map(Ok);
                }
                Err(gap) => gap,
            };
            let vanished: Vec<_> = self
                .stored
                .iter()
                .filter(|name| !contains(&names, name))
                .collect();
            let appeared: Vec<_> = names
                .iter()
                .filter(|name| !contains(&self.stored, name))
                .collect();
            let table = format!("{}.{}", self.name.database, self.name.table);
            let explanations = declared.explain(&vanished, &appeared, &table, origin);
            match explanations
                .into_iter()
                .find(|entry| !self.history().repeats(entry))
            {
                Some(entry) => self.apply(entry).await?,
                None => return Ok(Err(gap)),
            }
        }
    }

    fn current_names(&self, shape: &Schema, origin: &EventOrigin) -> Vec<String> {
        let names: Vec<_> = shape
            .columns
            .iter()
            .map(|column| column.name.clone())
            .collect();
        self.history().current_names(&names, origin.time)
    }

    /// Creates the table or adds to it, for a shape that was admitted. The target's schema has today's names.
    pub async fn target(
        &mut self,
        shape: &Schema,
        origin: &EventOrigin,
    ) -> Result<Target, ServiceError> {
        let mut schema = shape.clone();
        for (column, name) in schema
            .columns
            .iter_mut()
            .zip(self.current_names(shape, origin))
        {
            column.name = name;
        }
        if let Some(found) = &self.found {
            schema.omit(|_, column| {
                found
                    .column(&column.name)
                    .is_some_and(|stored| stored.is_generated)
            });
        }
        let added = schema
            .columns
            .iter()
            .filter(|column| !self.stored.is_empty() && !contains(&self.stored, &column.name));
        let added = added.count();
        let Self {
            settings, journal, ..
        } = self;
        let Session {
            connection,
            server_info,
            ..
        } = self.session;
        let planned = self
            .found
            .take()
            .map(|found| Migration::between(found, &schema, server_info, settings));
        let Migration { stored, .. } = match planned.transpose()? {
            Some(planned) if planned.statements.is_empty() => planned,
            _ => Migration::apply(connection, server_info, &schema, settings).await?,
        };
        count("add", added);
        if journal
            .history
            .0
            .iter()
            .all(|entry| entry.kind != Kind::TableExists)
        {
            journal
                .record(connection, vec![Entry::new(Kind::TableExists, "", origin)])
                .await?;
        }
        let mut target = Target::open(connection, server_info, &schema, stored, settings).await?;
        target.history_version = Some(journal.history.version());
        Ok(target)
    }

    pub async fn alter(
        &mut self,
        changes: &[ColumnChange],
        sql: &str,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        // Not the offset: a producer that restarts sends a statement again.
        let statement = hex::encode(Sha1::digest(format!(
            "{} {} {sql}",
            origin.source, origin.time
        )));
        for (clause, change) in changes.iter().enumerate() {
            let (kind, column, new_name) = match change {
                ColumnChange::Drop(name) => (Kind::Drop, name, ""),
                ColumnChange::Rename { old, new } => (Kind::Rename, old, new.as_str()),
                ColumnChange::Add { name, .. } => (Kind::Add, name, ""),
            };
            let event = format!("{statement} clause {clause}");
            let mut entry = Entry {
                new_name: new_name.into(),
                event,
                ..Entry::new(kind, column, origin)
            };
            if self
                .history()
                .0
                .iter()
                .any(|known| known.event == entry.event)
            {
                continue;
            }
            if self.history().repeats(&entry) {
                entry.kind = Kind::Repeat;
            } else if let ColumnChange::Add { name, ty, fills } = change {
                if *fills {
                    tracing::warn!(
                        table = %self.name, source = %origin.source,
                        "the source has given its rows a default for the new column `{name}`; here they have NULL until they change"
                    );
                }
                // Otherwise the first row that has the column adds it.
                let is_safe =
                    !self.stored.is_empty() && self.history().all_precede(&self.stored, origin);
                if let Some(ty) = ty
                    .clone()
                    .filter(|_| is_safe && !contains(&self.stored, name))
                {
                    let columns = vec![Column::new(name, ty)];
                    let schema = Schema {
                        name: self.name.clone(),
                        columns,
                        omitted: Vec::new(),
                        key: Vec::new(),
                        comment: None,
                        renames: Vec::new(),
                        additions: Additions::Any,
                    };
                    self.apply(entry).await?;
                    self.run(schema.add_statement(0, &self.session.server_info), "add")
                        .await?;
                    self.stored.push(name.clone());
                    continue;
                }
            }
            self.apply(entry).await?;
        }
        Ok(())
    }

    pub async fn widen(
        &mut self,
        known: &StoredTable,
        statement: String,
    ) -> Result<(), ServiceError> {
        if self.found.as_ref() != Some(known) {
            return Ok(());
        }
        self.run(statement, "widen").await
    }

    async fn apply(&mut self, entry: Entry) -> Result<(), ServiceError> {
        if entry.kind == Kind::Rename {
            self.check_rename(&entry)?;
        }
        self.journal
            .record(&mut self.session.connection, vec![entry])
            .await?;
        self.finish_rename().await
    }

    fn check_rename(&self, entry: &Entry) -> Result<(), ServiceError> {
        let (
            Entry {
                source,
                column: old,
                new_name: new,
                ..
            },
            table,
        ) = (entry, self.name);
        let renamed = format!("{source} has renamed `{old}` to `{new}`");
        if contains(&self.stored, old) && contains(&self.stored, new) {
            let old_name = quote::name(old);
            let new_name = quote::name(new);
            return match self.history().came_together(old, new) {
                true => Ok(()),
                false => Err(ServiceError::Misconfigured(format!(
                    "{renamed}, and {table} has both; move what is to be kept into {old_name}, \
                     and run: ALTER TABLE {table} DROP COLUMN {new_name}"
                ))),
            };
        }
        let after: Vec<_> = self
            .stored
            .iter()
            .map(|name| if alike(name, old) { new } else { name }.clone())
            .collect();
        let history = History(self.history().0.iter().chain([entry]).cloned().collect());
        let current = history.current_names(&after, i64::MAX);
        if after
            .iter()
            .zip(&current)
            .any(|(name, current)| !alike(name, current) && contains(&after, current))
        {
            return Err(ServiceError::Misconfigured(format!(
                "{renamed}, which swaps names, so its rows no longer show which column is which; \
                 drop {table}, and read the source table anew from after the change"
            )));
        }
        Ok(())
    }

    /// Only the last entry can be undone, since whoever comes next starts here.
    async fn finish_rename(&mut self) -> Result<(), ServiceError> {
        let Some(Entry {
            kind: Kind::Rename,
            column,
            new_name,
            ..
        }) = self.history().0.last().cloned()
        else {
            return Ok(());
        };
        let at = self.stored.iter().position(|name| alike(name, &column));
        if let Some(at) = at.filter(|_| !contains(&self.stored, &new_name)) {
            self.run(
                Schema::rename_statement(self.name, &column, &new_name),
                "rename",
            )
            .await?;
            self.stored[at] = new_name;
        }
        Ok(())
    }

    async fn run(&mut self, statement: String, change: &str) -> Result<(), ServiceError> {
        self.settings.permit_ddl(&statement)?;
        self.found = None;
        let usual = std::mem::replace(&mut self.session.connection.timeout, DDL_LIMIT);
        self.session
            .connection
            .execute(&statement)
            .await
            .map_err(|error| error.cause.within(&statement))?;
        self.session.connection.timeout = usual;
        tracing::info!(table = %self.name, "ran {statement}");
        count(change, 1);
        Ok(())
    }
}

fn count(change: &str, columns: usize) {
    telemetry::counter(
        "schema_changes",
        "Columns that this copy has added or renamed",
        &[("change", change)],
    )
    .inc_by(columns as u64);
}
