//! Finds the table and the columns for a pipeline's rows, and makes them ready.

use super::{TableMigrator, count};
use crate::connector::mysql::quote::TableName;
use crate::connector::mysql::sink::options::Settings;
use crate::connector::mysql::sink::session::Session;
use crate::connector::mysql::sink::table::{
    Migration, Misfit, Remedy, Schema, StoredColumn, StoredTable, Target,
};
use crate::error::ServiceError;
use crate::schema::history::{Entry, Gap, Kind, Landmark, Layout, Reading, Side, contains};
use crate::schema::{Behavior, ChangeKind, EventOrigin};

/// Where a row goes, with what that depends on.
pub struct Placed {
    pub placement: Placement,
    /// It has an encoder for the row's layout, whatever the placement.
    pub target: Target,
    /// Another row of this layout goes the same way if it is on the same side of each of these.
    pub landmarks: Vec<Landmark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Written,
    /// The source has truncated or dropped its table since.
    Gone,
    /// It has the time of a statement that gives it another meaning, and is in another partition.
    Doubtful,
}

impl From<Target> for Placed {
    fn from(target: Target) -> Self {
        Self {
            placement: Placement::Written,
            target,
            landmarks: Vec::new(),
        }
    }
}

impl TableMigrator<'_> {
    /// Follows the row's table through its renames. With `may_wait`, a layout that needs explaining is a gap.
    pub async fn place(
        session: &mut Session,
        shape: &Schema,
        origin: &EventOrigin,
        may_wait: bool,
        settings: &Settings,
    ) -> Result<Result<Placed, Gap>, ServiceError> {
        let mut shape = shape.clone();
        let mut arrival = None;
        let mut landmarks = Vec::new();
        loop {
            let mut migrator = TableMigrator::open(session, &shape.name, settings).await?;
            let history = migrator.history();
            let mut ends = history.ends(arrival.as_deref());
            let end = ends.find_map(|end| {
                landmarks.push(end.landmark());
                let side = end.landmark().side(origin);
                (side != Side::After).then(|| (end.clone(), side))
            });
            drop(ends);
            let is_name_free = history.current().is_empty();
            let placement = match end {
                None => {
                    let placed = migrator.place_here(&shape, origin, may_wait).await?;
                    return Ok(placed.map(|placed| Placed {
                        landmarks: [landmarks, placed.landmarks].concat(),
                        ..placed
                    }));
                }
                Some((end, side))
                    if end.kind == Kind::Leave && (side == Side::Before || is_name_free) =>
                {
                    arrival = Some(end.statement_id().to_owned());
                    shape.name = TableName {
                        database: end.column,
                        table: end.new_name,
                    };
                    session.unlock().await?;
                    continue;
                }
                Some((_, Side::Before)) => Placement::Gone,
                Some(_) => Placement::Doubtful,
            };
            let target = migrator.imagined_target(&shape)?;
            return Ok(Ok(Placed {
                placement,
                target,
                landmarks,
            }));
        }
    }

    async fn place_here(
        &mut self,
        shape: &Schema,
        origin: &EventOrigin,
        may_wait: bool,
    ) -> Result<Result<Placed, Gap>, ServiceError> {
        let layout = Layout::of(&shape.columns);
        if let Some(twin) = self
            .history()
            .twin_of(origin)
            .filter(|_| self.session.server_info.folds_names)
        {
            return Err(ServiceError::Misconfigured(format!(
                "{} and {twin} differ only in letter case, which the server ignores (lower_case_table_names), \
                 so both would go to {}; route one of them to another table",
                origin.source, self.name
            )));
        }
        if (may_wait || !self.history().has(Kind::TableExists))
            && let Err(gap) = self.admit(&layout, origin).await?
        {
            return Ok(Err(gap));
        }
        let reading = self.history().read(&layout, origin);
        Ok(Ok(Placed {
            placement: if reading.is_doubtful {
                Placement::Doubtful
            } else {
                Placement::Written
            },
            target: self.target(shape, &reading, origin).await?,
            landmarks: reading.landmarks,
        }))
    }

    /// Records what rows of this layout show, unless they have to wait.
    async fn admit(
        &mut self,
        layout: &Layout,
        origin: &EventOrigin,
    ) -> Result<Result<(), Gap>, ServiceError> {
        let Settings {
            declared_changes: declared,
            evolution,
            ..
        } = self.settings;
        let table = self.name.plain();
        loop {
            let names: Vec<_> = self
                .history()
                .read(layout, origin)
                .names
                .into_iter()
                .flatten()
                .collect();
            let stored = self.stored();
            let gap = match self.history().fit(layout, &names, &stored, origin) {
                Ok(entries) => {
                    for Entry { column, .. } in
                        entries.iter().filter(|entry| entry.kind == Kind::Absent)
                    {
                        tracing::warn!(
                            table = %self.name, source = %origin.source,
                            "the source has no column `{column}`, which stays in the table as it is"
                        );
                    }
                    return self.record(entries).await.map(Ok);
                }
                Err(gap) => gap,
            };
            let is_moved =
                gap == Gap::Order && names.iter().any(|name| declared.adds(name, &table, origin));
            // Only a rename is worth waiting for.
            if is_moved || !evolution.applies(ChangeKind::RenameColumn) {
                let layout = self.history().new_layout(layout, origin);
                return self.record(Vec::from_iter(layout)).await.map(Ok);
            }
            let vanished: Vec<_> = stored
                .iter()
                .filter(|name| !contains(&names, name))
                .collect();
            let appeared: Vec<_> = names
                .iter()
                .filter(|name| !contains(&stored, name))
                .collect();
            let mut explanations = declared
                .explain(&vanished, &appeared, &table, origin)
                .into_iter();
            match explanations.find(|entry| !self.history().repeats(entry)) {
                // The statement's own time is not known.
                Some(entry) => {
                    self.apply(
                        vec![entry],
                        &EventOrigin {
                            time: 0,
                            ..origin.clone()
                        },
                    )
                    .await?
                }
                None => return Ok(Err(gap)),
            }
        }
    }

    /// Creates the table or adds to it. The target's schema has today's names.
    async fn target(
        &mut self,
        shape: &Schema,
        reading: &Reading,
        origin: &EventOrigin,
    ) -> Result<Target, ServiceError> {
        let mut schema = self.schema(shape, reading, origin)?;
        for index in 0..schema.columns.len() {
            if self.table.is_some() && self.column(&schema.columns[index].name).is_none() {
                self.add_column(&schema, index).await?;
            }
        }
        self.allow_absences(&schema).await?;
        let Session {
            connection,
            server_info,
            ..
        } = &mut *self.session;
        let planned = self
            .table
            .clone()
            .map(|found| Migration::between(found, &schema, server_info, self.settings));
        let stored = match planned.transpose()? {
            Some(planned) if planned.statements.is_empty() => planned.stored,
            planned => {
                let kind = planned
                    .as_ref()
                    .map_or(ChangeKind::CreateTable, |_| ChangeKind::AlterColumnType);
                self.settings.permit_change(kind, &self.name)?;
                count(
                    "widen",
                    planned.map_or(0, |planned| planned.statements.len()),
                );
                Migration::apply(connection, server_info, &schema, self.settings)
                    .await?
                    .stored
            }
        };
        self.table = Some(stored.clone());
        if !self.history().has(Kind::TableExists) {
            self.record(vec![Entry::new(Kind::TableExists, "", origin)])
                .await?;
        }
        self.fill_columns().await?;
        let is_written = |name: &str| {
            stored
                .column(name)
                .is_some_and(|column| !column.is_generated)
        };
        schema.fills = reading
            .fills
            .iter()
            .filter(|(name, _)| is_written(name) && !schema.has_column(name))
            .cloned()
            .collect();
        let is_watched =
            |name: &String| origin.sends_ddl && self.history().has_only_unfilled_nulls(name);
        schema.watched = schema
            .columns
            .iter()
            .map(|column| column.name.clone())
            .filter(is_watched)
            .collect();
        let Session {
            connection,
            server_info,
            ..
        } = &mut *self.session;
        let mut target =
            Target::open(connection, server_info, &schema, stored, self.settings).await?;
        target.history = Some(self.journal.stamp());
        Ok(target)
    }

    /// The shape with today's names, and without the columns that are not to be written.
    fn schema(
        &self,
        shape: &Schema,
        reading: &Reading,
        origin: &EventOrigin,
    ) -> Result<Schema, ServiceError> {
        let evolution = &self.settings.evolution;
        let mut schema = shape.clone();
        for (column, name) in schema.columns.iter_mut().zip(&reading.names) {
            column.name = name.clone().unwrap_or_else(|| column.name.clone());
        }
        let adds_columns = self.table.is_none() || evolution.applies(ChangeKind::AddColumn);
        let is_erased = |name: &str| {
            evolution.applies(ChangeKind::DropColumn) && self.history().is_dropped(name)
        };
        schema.omit(|position, column| match self.column(&column.name) {
            _ if reading.names[position].is_none() => true,
            Some(stored) => stored.is_generated,
            None => !adds_columns || is_erased(&column.name),
        });
        let mut omitted = schema.omitted.iter().map(|(_, column)| &column.name);
        match omitted
            .find(|name| evolution.behavior == Behavior::Exception && self.column(name).is_none())
        {
            Some(name) => Err(ServiceError::Misconfigured(format!(
                "{} has the new column `{name}`, and `schema.change.behavior` is exception",
                origin.source
            ))),
            None => Ok(schema),
        }
    }

    /// A column that the source has at other times must not keep out the rows without it.
    async fn allow_absences(&mut self, schema: &Schema) -> Result<(), ServiceError> {
        let is_in_the_way = |migrator: &Self, column: &StoredColumn| {
            column.is_required()
                && !schema.has_column(&column.name)
                && migrator.history().has_had(&column.name)
        };
        let statements: Vec<_> = self
            .table
            .iter()
            .flat_map(|table| {
                let columns = table
                    .columns
                    .iter()
                    .filter(|column| is_in_the_way(self, column));
                columns.map(|column| table.modify_statement(&self.name, column, &column.kind, true))
            })
            .collect();
        for statement in statements {
            self.run(statement, "widen").await?;
        }
        Ok(())
    }

    /// For rows that are not written. Later ones of their layout are encoded as it says.
    fn imagined_target(&self, shape: &Schema) -> Result<Target, ServiceError> {
        let server_info = &self.session.server_info;
        let mut stored = StoredTable::default();
        for (column, ty) in shape.columns.iter().zip(shape.column_types(server_info)) {
            let found = self
                .column(&column.name)
                .filter(|found| found.kind.keeps(&column.ty));
            stored.columns.push(
                found
                    .cloned()
                    .unwrap_or_else(|| StoredColumn::planned(&column.name, &ty)),
            );
        }
        Target::new(server_info, shape, stored, None, self.settings)
    }

    /// Makes the table take a value, unless it has changed since `target` was made.
    pub async fn make_room(
        &mut self,
        target: &Target,
        misfit: &Misfit,
        remedy: Remedy,
    ) -> Result<(), ServiceError> {
        match remedy {
            Remedy::NoteNull => {
                let name = &target.schema.columns[misfit.column].name;
                self.record(vec![Entry::new(Kind::Null, name, &EventOrigin::default())])
                    .await
            }
            Remedy::Run(statement) if self.table.as_ref() == Some(&target.stored) => {
                self.settings
                    .permit_change(ChangeKind::AlterColumnType, &self.name)?;
                self.run(statement, "widen").await
            }
            Remedy::Run(_) => Ok(()),
        }
    }
}
