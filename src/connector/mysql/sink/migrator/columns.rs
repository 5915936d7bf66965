//! The source's ALTER TABLE.

use super::TableMigrator;
use crate::connector::mysql::quote;
use crate::connector::mysql::sink::table::{DDL_LIMIT, Schema, StoredColumn};
use crate::error::ServiceError;
use crate::schema::history::{Entry, Kind, contains, is_set_aside};
use crate::schema::{Behavior, ChangeKind, Column, ColumnChange, EventOrigin, Fill, MySqlType};
use crate::value::Timestamp;
use crate::value::name::alike;
use crate::value::text::{Fraction, write_timestamp};
use crate::value::time::parse_offset;

/// The rows that one statement gives an added column's value.
const FILL_ROWS: u64 = 50_000;

impl TableMigrator<'_> {
    /// Follows the statement that has this `id`. Doing so again changes nothing.
    pub async fn alter(
        &mut self,
        changes: &[ColumnChange],
        id: &str,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        let is_new = !self.history().knows(id);
        if is_new {
            let clauses = self.clauses(changes, id, origin)?;
            self.apply(clauses, origin).await?;
        }
        let last = self
            .history()
            .current()
            .iter()
            .rfind(|entry| entry.kind.is_new_version() || entry.kind == Kind::Modify);
        if last.is_none_or(|last| last.statement_id() != id) {
            return Ok(());
        }
        for change in changes {
            match change {
                ColumnChange::Drop(name) if self.history().is_dropped(name) => {
                    self.drop_column(name, origin).await?
                }
                ColumnChange::Add { name, ty, .. } => self.add_announced(name, ty, origin).await?,
                ColumnChange::Modify { name, ty } if is_new => {
                    self.modify(name, ty, origin).await?
                }
                _ => {}
            }
        }
        self.fill_columns().await
    }

    fn clauses(
        &self,
        changes: &[ColumnChange],
        id: &str,
        origin: &EventOrigin,
    ) -> Result<Vec<Entry>, ServiceError> {
        let entry = |kind, column: &str, other: &str| {
            Entry::of_statement(kind, [column, other], id, origin)
        };
        let mut clauses = Vec::new();
        let mut filled = Vec::new();
        for change in changes {
            clauses.push(match change {
                ColumnChange::Drop(name) => entry(Kind::Drop, name, ""),
                ColumnChange::Modify { name, .. } => entry(Kind::Modify, name, ""),
                ColumnChange::Rename { .. }
                    if !self.settings.evolution.applies(ChangeKind::RenameColumn) =>
                {
                    continue;
                }
                ColumnChange::Rename { old, new } => entry(Kind::Rename, old, new),
                ColumnChange::Add {
                    name,
                    fill,
                    not_null,
                    ..
                } => {
                    let is_vacated = clauses.iter().any(|clause: &Entry| clause.takes(name));
                    let added = entry(
                        Kind::Add,
                        name,
                        &self.literal(fill, origin).unwrap_or_default(),
                    );
                    let is_news = is_vacated || !self.history().repeats(&added);
                    if is_news
                        && *fill != Fill::Null
                        && !self.needs_fill(&added, *not_null, is_vacated, origin)?
                    {
                        filled.push(entry(Kind::Filled, name, ""));
                    }
                    added
                }
            });
        }
        self.history().mark_repeats(&mut clauses);
        Ok([clauses, filled].concat())
    }

    fn literal(&self, fill: &Fill, origin: &EventOrigin) -> Option<String> {
        match fill {
            Fill::Literal(literal) => Some(literal.clone()),
            Fill::Now if origin.time > 0 => {
                let offset = parse_offset(&self.session.server_info.zone)?;
                let time =
                    Timestamp::from_millis(origin.time.checked_add(i64::from(offset) * 1000)?);
                let mut text = Vec::new();
                write_timestamp(time.checked().ok()?, b' ', Fraction::Exactly(0), &mut text);
                Some(quote::text(&String::from_utf8_lossy(&text)))
            }
            _ => None,
        }
    }

    /// Whether the stored rows are to get the added column's value. It fails if that value, or those rows, are not known.
    fn needs_fill(
        &self,
        added: &Entry,
        not_null: bool,
        is_vacated: bool,
        origin: &EventOrigin,
    ) -> Result<bool, ServiceError> {
        let (history, name) = (self.history(), &added.column);
        let Some(table) = self
            .table
            .as_ref()
            .filter(|_| self.settings.evolution.applies(ChangeKind::AddColumn))
        else {
            return Ok(true);
        };
        let stored = table
            .column(name)
            .filter(|_| !is_vacated && !history.is_dropped(name));
        let has_literal = !added.new_name.is_empty();
        if let Some(stored) = stored {
            let is_in_all_rows =
                history.has_had(name) && history.of_kind(Kind::Layout).count() == 1;
            if stored.has_default
                || stored.is_generated
                || stored.is_auto_increment
                || is_in_all_rows && has_literal
            {
                return Ok(false);
            }
        }
        if has_literal && (stored.is_none() || not_null || history.has_only_unfilled_nulls(name)) {
            return Ok(true);
        }
        if self
            .settings
            .declared_changes
            .adds(name, &self.name.plain(), origin)
        {
            return Ok(false);
        }
        let (source, table) = (&origin.source, &self.name);
        let cause = match has_literal {
            true => "rows that overtook the statement have written NULL to it",
            false => "its statement does not say which",
        };
        Err(ServiceError::Misconfigured(format!(
            "{source} has added `{name}` with a value for its earlier rows, and {cause}. Give {table} the column, with \
             the source's values or as a generated one. If it then has no default, or to go on with NULL in those rows, \
             set the sink's `renamed-columns` to {source}.:{name}"
        )))
    }

    /// Records the clauses of one statement, and gives the columns their new names.
    pub(super) async fn apply(
        &mut self,
        mut clauses: Vec<Entry>,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        let Some(first) = clauses.first().cloned() else {
            return Ok(());
        };
        let id = first.statement_id();
        let mut steps = self.history().steps(&clauses, &self.stored()).map_err(|clause| {
            let (old, new, table) = (&clause.column, &clause.new_name, &self.name);
            ServiceError::Misconfigured(format!(
                "{} has renamed `{old}` to `{new}`, and {table} has both; move what is to be kept into {}, \
                 and run: ALTER TABLE {table} DROP COLUMN {}",
                clause.source,
                quote::name(old),
                quote::name(new),
            ))
        })?;
        if !self.settings.evolution.applies(ChangeKind::AddColumn) {
            steps.retain(|(old, _)| {
                !clauses
                    .iter()
                    .any(|clause| clause.kind == Kind::Add && clause.column == *old)
            });
        }
        let reused: Vec<String> = self
            .history()
            .reused_names(&clauses)
            .into_iter()
            .map(String::from)
            .collect();
        let is_lone_rename =
            matches!((&clauses[..], &steps[..]), ([only], [_]) if only.kind == Kind::Rename);
        // A row from the second of a swap is known by the order of its columns.
        let is_swap = clauses
            .iter()
            .all(|clause| matches!(clause.kind, Kind::Rename | Kind::Modify))
            && steps.iter().all(|(_, new)| !is_set_aside(new));
        if !is_lone_rename || !reused.is_empty() {
            let step = |(old, new): &(String, String)| {
                Entry::of_statement(Kind::Step, [old, new], id, origin)
            };
            clauses.extend(steps.iter().map(step));
        }
        self.record(clauses).await?;
        if !reused.is_empty() {
            let names: Vec<_> = reused.iter().map(String::as_str).collect();
            let overtaken = self
                .overtaking(&names, origin.time + i64::from(is_swap), id, origin)
                .await?;
            self.record(Vec::from_iter(overtaken)).await?;
        }
        self.finish().await
    }

    pub(super) async fn rename_column(&mut self, step: &Entry) -> Result<(), ServiceError> {
        let Entry {
            column: old,
            new_name: new,
            ..
        } = step;
        if self.column(old).is_some() && self.column(new).is_none() {
            self.run(Schema::rename_statement(&self.name, old, new), "rename")
                .await?;
        }
        let Some((table, aside)) = self
            .table
            .as_ref()
            .zip(self.column(new))
            .filter(|_| is_set_aside(new))
        else {
            return Ok(());
        };
        let optional = table.modify_statement(&self.name, aside, &aside.kind, true);
        if self.settings.evolution.applies(ChangeKind::DropColumn) {
            return self.run_drop(new).await;
        }
        if !aside.nullable {
            self.run(optional.clone(), "widen").await?;
        }
        // Older servers have no invisible columns.
        self.attempt(format!("{optional} INVISIBLE"), "hide", true)
            .await
    }

    pub(super) fn column(&self, name: &str) -> Option<&StoredColumn> {
        self.table.as_ref()?.column(name)
    }

    async fn drop_column(&mut self, name: &str, origin: &EventOrigin) -> Result<(), ServiceError> {
        if self.settings.evolution.applies(ChangeKind::DropColumn)
            && self.column(name).is_some()
            && self.is_only_for(origin)
        {
            self.run_drop(name).await?;
        }
        Ok(())
    }

    async fn run_drop(&mut self, name: &str) -> Result<(), ServiceError> {
        let statement = format!(
            "ALTER TABLE {} DROP COLUMN {}",
            self.name,
            quote::name(name)
        );
        self.attempt(
            statement,
            "drop",
            self.settings.evolution.behavior == Behavior::TryEvolve,
        )
        .await
    }

    /// Where it is not safe yet, the first row that has the column adds it.
    async fn add_announced(
        &mut self,
        name: &str,
        ty: &MySqlType,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        let stored = self.stored();
        let is_due = self.table.is_some()
            && self.settings.evolution.applies(ChangeKind::AddColumn)
            && !contains(&stored, name)
            && self.history().all_precede(&stored, origin);
        match Column::of_mysql(name, ty.clone()).filter(|_| is_due) {
            Some(column) => {
                self.add_column(&Schema::of_column(&self.name, column), 0)
                    .await
            }
            None => Ok(()),
        }
    }

    /// A default gives the stored rows their value at once.
    pub(super) async fn add_column(
        &mut self,
        schema: &Schema,
        index: usize,
    ) -> Result<(), ServiceError> {
        let server_info = &self.session.server_info;
        let statement = schema.add_statement(index, server_info);
        let takes_default = !matches!(
            MySqlType::parse(&schema.column_types(server_info)[index]),
            MySqlType::Text(_) | MySqlType::Blob(_) | MySqlType::Json | MySqlType::Geometry(_)
        );
        let mut unfilled = self.history().unfilled().into_iter();
        match unfilled.find(|(_, name)| takes_default && alike(name, &schema.columns[index].name)) {
            Some((added, _)) => {
                self.run(format!("{statement} DEFAULT {}", added.new_name), "add")
                    .await?;
                self.record(vec![Entry {
                    kind: Kind::Filled,
                    ..added
                }])
                .await
            }
            None => self.run(statement, "add").await,
        }
    }

    /// Gives their value to the rows from before each added column that the table has by now.
    pub(super) async fn fill_columns(&mut self) -> Result<(), ServiceError> {
        for (added, name) in self.history().unfilled() {
            if self.column(&name).is_none() {
                continue;
            }
            let (table, name, literal) = (&self.name, quote::name(&name), &added.new_name);
            let update = format!(
                "UPDATE /*+ query_timeout({}) */ {table} SET {name} = {literal} WHERE {name} IS NULL LIMIT {FILL_ROWS}",
                DDL_LIMIT.as_micros()
            );
            let connection = &mut self.session.connection;
            let usual = std::mem::replace(&mut connection.timeout, DDL_LIMIT);
            connection.execute(&update).await?;
            while connection.raw.affected_rows() == FILL_ROWS {
                connection.execute(&update).await?;
            }
            connection.timeout = usual;
            self.record(vec![Entry {
                kind: Kind::Filled,
                ..added
            }])
            .await?;
        }
        Ok(())
    }

    /// Where no type holds the old values and the new, the first new row says so.
    async fn modify(
        &mut self,
        name: &str,
        ty: &MySqlType,
        origin: &EventOrigin,
    ) -> Result<(), ServiceError> {
        let evolution = &self.settings.evolution;
        let (Some(table), Some(column)) = (&self.table, Column::of_mysql(name, ty.clone())) else {
            return Ok(());
        };
        let Some(stored) = table
            .column(name)
            .filter(|stored| !stored.is_generated && stored.kind != *ty)
        else {
            return Ok(());
        };
        let created = MySqlType::parse(
            &Schema::of_column(&self.name, column).column_types(&self.session.server_info)[0],
        );
        let converts = evolution.converts_columns() && !self.history().is_shared(origin);
        let wanted = match stored.kind.widened_for(ty) {
            _ if converts => Some(created),
            Some(wider)
                if wider != stored.kind && evolution.applies(ChangeKind::AlterColumnType) =>
            {
                stored.kind.widened_for(&created).or(Some(wider))
            }
            _ => None,
        };
        let Some(wanted) = wanted.filter(|wanted| *wanted != stored.kind) else {
            return Ok(());
        };
        let statement = table.modify_statement(&self.name, stored, &wanted, false);
        self.attempt(statement, "widen", evolution.behavior != Behavior::Evolve)
            .await
    }
}
