//! The source's statements about whole tables, and those of tools that alter a copy and then swap it in.

use super::TableMigrator;
use crate::connector::mysql::quote::{self, TableName};
use crate::connector::mysql::sink::journal::Journal;
use crate::connector::mysql::sink::table::StoredTable;
use crate::error::ServiceError;
use crate::schema::history::{Entry, Kind};
use crate::schema::{Behavior, ChangeKind, ColumnChange, EventOrigin, Statement};
use crate::value::name::alike;

/// What one entry has room for.
const PIECE_CHARACTERS: usize = 1000;

impl TableMigrator<'_> {
    /// Whether the table is known to hold the rows of this source table and of no other.
    pub(super) fn is_only_for(&self, origin: &EventOrigin) -> bool {
        let history = self.history();
        let has_its_name = alike(
            origin.source.rsplit('.').next().unwrap_or_default(),
            &self.name.table,
        );
        !history.is_shared(origin) && (history.has(Kind::Layout) || has_its_name)
    }

    /// `kind` is [`ChangeKind::TruncateTable`] or [`ChangeKind::DropTable`].
    pub async fn empty(
        &mut self,
        kind: ChangeKind,
        id: &str,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        let is_wanted = self.settings.evolution.applies(kind);
        let is_own = self.is_only_for(origin);
        if is_wanted && !is_own {
            tracing::warn!(table = %self.name, source = %origin.source, "it may hold other tables' rows, and so is not emptied");
        }
        let recorded = match kind {
            _ if !is_own => Kind::Noted,
            ChangeKind::TruncateTable if is_wanted => Kind::Truncate,
            ChangeKind::TruncateTable => Kind::Noted,
            _ if is_wanted => Kind::Erase,
            _ => Kind::Dropped,
        };
        self.begin(recorded, None, origin.time, id, origin).await
    }

    /// A table that the source has dropped makes way for the new one of its name.
    pub async fn create(&mut self, id: &str, origin: &EventOrigin) -> Result<(), ServiceError> {
        let is_in_the_way = self.history().has(Kind::Dropped) && self.is_only_for(origin);
        if !(is_in_the_way && self.settings.evolution.applies(ChangeKind::RenameTable)) {
            return self.begin(Kind::Noted, None, 0, id, origin).await;
        }
        let aside = TableName {
            table: self.history().name_aside(&self.name.table, 0),
            ..self.name.clone()
        };
        self.begin(Kind::Leave, Some(&aside), origin.time, id, origin)
            .await
    }

    pub async fn rename(
        &mut self,
        new: &TableName,
        id: &str,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        if self.history().knows(id) || self.session.server_info.is_one_table(&self.name, new) {
            return Ok(());
        }
        let (old, source) = (&self.name, &origin.source);
        let is_taken = StoredTable::find(&mut self.session.connection, new)
            .await?
            .is_some();
        let obstacle = match self.table {
            Some(_) if self.history().is_shared(origin) => "has other tables' rows too",
            Some(_) if is_taken => "cannot take the name, since that table exists",
            _ => {
                return self
                    .begin(Kind::Leave, Some(new), origin.time + 1, id, origin)
                    .await;
            }
        };
        Err(ServiceError::Misconfigured(format!(
            "{source} has been renamed, so that its rows go to {new}, and {old} {obstacle}. Move its rows there \
             yourself and drop it, or add rename.table to the sink's `exclude.schema.changes`"
        )))
    }

    /// Records a statement and does its work, which rows from `since` on must not have overtaken.
    async fn begin(
        &mut self,
        kind: Kind,
        to: Option<&TableName>,
        since: i64,
        id: &str,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        if self.history().knows(id) {
            return Ok(());
        }
        let names = to.map_or(["", ""], |to| [&to.database, &to.table]);
        let entry = Entry::of_statement(kind, names, id, origin);
        let is_work = entry.kind.is_new_version();
        self.record(vec![entry]).await?;
        if is_work {
            let overtaken = self.overtaking(&[], since, id, origin).await?;
            self.record(Vec::from_iter(overtaken)).await?;
        }
        self.finish().await
    }

    pub(super) async fn destroy(&mut self, work: &Entry) -> Result<(), ServiceError> {
        let verb = if work.kind == Kind::Erase {
            "DROP"
        } else {
            "TRUNCATE"
        };
        if self.table.is_none() {
            return Ok(());
        }
        let may_fail = self.settings.evolution.behavior == Behavior::TryEvolve;
        self.attempt(
            format!("{verb} TABLE {}", self.name),
            &verb.to_lowercase(),
            may_fail,
        )
        .await
    }

    /// Renames the table, and hands its history to the new name.
    pub(super) async fn leave(&mut self, work: &Entry) -> Result<(), ServiceError> {
        let new = TableName {
            database: work.column.clone(),
            table: work.new_name.clone(),
        };
        let mut journal = Journal::beside(self.session, &new, self.settings).await?;
        if self.table.is_some() {
            let statement = format!("RENAME TABLE {} TO {new}", self.name);
            self.run(statement, "rename").await?;
        }
        let is_arrival = |entry: &Entry| entry.kind == Kind::Arrive && entry.event == work.event;
        if journal.history.0.iter().any(is_arrival) {
            return Ok(());
        }
        let arrival = Entry {
            kind: Kind::Arrive,
            ..work.clone()
        };
        let entries = [arrival]
            .into_iter()
            .chain(self.history().belongings().cloned())
            .collect();
        journal.record(&mut self.session.connection, entries).await
    }

    /// Keeps the clauses until the copy is swapped in.
    pub async fn alter_shadow(
        &mut self,
        changes: &[ColumnChange],
        id: &str,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        if self.history().knows(id) {
            return Ok(());
        }
        let clauses: Vec<_> = changes.iter().map(ToString::to_string).collect();
        let characters: Vec<_> = clauses.join(", ").chars().collect();
        let piece =
            |piece| Entry::of_statement(Kind::Shadow, ["", &String::from_iter(piece)], id, origin);
        self.record(characters.chunks(PIECE_CHARACTERS).map(piece).collect())
            .await
    }

    /// With `is_swapped`, what was done to the copy has now been done to the table.
    pub async fn end_shadow(
        &mut self,
        is_swapped: bool,
        id: &str,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        if self.history().knows(id) {
            return Ok(());
        }
        let statements = self.history().shadow_statements(origin);
        for (number, clauses) in statements.iter().enumerate().filter(|_| is_swapped) {
            let mut statement = Statement::parse(&format!(
                "ALTER TABLE {} {clauses}",
                quote::name(&self.name.table)
            ));
            self.alter(
                statement.column_changes(),
                &format!("{id}.{number}"),
                origin,
            )
            .await?;
        }
        self.begin(Kind::ShadowEnd, None, 0, id, origin).await
    }
}
