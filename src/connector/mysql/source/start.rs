//! The state that a session starts from: the stored one if it fits the job and the server, or else a first one.

use super::MySqlSource;
use super::binlog::{Coordinates, LogPosition};
use super::catalog::{Catalog, Stage, Table, TableId};
use super::options::{POSITION_NAME, Start};
use super::server::SourceServer;
use super::state::{Progress, Registry, SharedRegistry, State};
use crate::error::ServiceError;
use crate::sink::PositionMark;
use std::time::Duration;

impl MySqlSource {
    /// It stores nothing.
    pub(super) async fn starting_state(
        &self,
        server: &mut SourceServer<'_>,
        stored: Option<&PositionMark>,
    ) -> Result<State, ServiceError> {
        let (mut state, stage) = match stored {
            Some(mark) => {
                let mut state = State::from_stored(&mark.position)?;
                self.check_owner(server, &mut state).await?;
                (state, self.config.stage_of_new_tables())
            }
            None => {
                server.check(&[]).await?;
                self.refuse_renamed_job(server).await?;
                let stage = if self.config.has_snapshot() {
                    Stage::Waiting
                } else {
                    Stage::Following
                };
                (self.first_state(server, &self.config.start).await?, stage)
            }
        };
        // They are listed after the position is taken, so the log shows any table that the list lacks.
        let tables = server.tables().await?;
        server.check(&tables).await?;
        let registry = state.registry.edit();
        registry.owner = self.owner.clone();
        registry.server = server.identity();
        let is_wanted = |id: &TableId, table: &Table| match table.stage {
            Stage::Shadow { .. } => !self.config.takes(id),
            _ => self.config.takes(id),
        };
        let catalog = &mut registry.catalog;
        catalog.tables.retain(|id, table| is_wanted(id, table));
        for table in tables {
            catalog
                .tables
                .entry(table)
                .or_insert(Table::undefined(stage));
        }
        let mut snapshots = (*state.progress.snapshots).clone();
        snapshots.retain(|table, _| state.catalog().tables.contains_key(table));
        state.progress.snapshots = snapshots.into();
        Ok(state)
    }

    /// It has no tables yet.
    pub(super) async fn first_state(
        &self,
        server: &mut SourceServer<'_>,
        start: &Start,
    ) -> Result<State, ServiceError> {
        Ok(State {
            progress: Progress {
                log: locate(server, start).await?,
                ..Progress::default()
            },
            registry: SharedRegistry::new(Registry {
                owner: self.owner.clone(),
                server: server.identity(),
                catalog: Catalog {
                    databases: server.databases().await?,
                    ..Catalog::default()
                },
            }),
        })
    }

    pub(super) async fn check_owner(
        &self,
        server: &mut SourceServer<'_>,
        state: &mut State,
    ) -> Result<(), ServiceError> {
        if !server.has_gtids() {
            state.progress.log.gtids = None;
        }
        let name = &self.keeper.name;
        let cause = if !self.owner.is_same_job(&state.registry.owner) {
            format!("belongs to a different job ({})", state.registry.owner)
        } else if !has_position(server, state).await? {
            format!(
                "is {} of the server {}, which this server's log does not have",
                state.progress.log, state.registry.server
            )
        } else {
            return Ok(());
        };
        Err(ServiceError::Misconfigured(format!(
            "the position `{name}` in {} {cause}. If this job is another one, give its source a `{}` of its own; \
             if it is the same, run `enrichd offsets JOB --take-over`",
            self.keeper.store.location(),
            POSITION_NAME.name
        )))
    }

    /// A new snapshot over the old rows would leave those that have been deleted since.
    async fn refuse_renamed_job(&self, server: &mut SourceServer<'_>) -> Result<(), ServiceError> {
        if self.config.names_position {
            return Ok(());
        }
        for (name, state) in self.keeper.others()? {
            if name != self.keeper.name
                && self.owner.is_same_job(&state.registry.owner)
                && has_position(server, &state).await?
            {
                return Err(ServiceError::Misconfigured(format!(
                    "the job has no position as `{}`, but the same tables have been written from this server as `{name}`; \
                     set the source's `{}` to the one that is meant",
                    self.keeper.name, POSITION_NAME.name
                )));
            }
        }
        Ok(())
    }
}

/// MySQL's GTIDs are unique among all servers. MariaDB's are not, and neither are files' names.
async fn has_position(server: &mut SourceServer<'_>, state: &State) -> Result<bool, ServiceError> {
    match &state.progress.log.gtids {
        _ if state.registry.server == server.identity() => Ok(true),
        Some(gtids) if gtids.are_unique() && server.variable("gtid_mode") == "ON" => {
            server.has_executed(gtids, Duration::from_secs(5)).await
        }
        _ => Ok(false),
    }
}

pub async fn locate(
    server: &mut SourceServer<'_>,
    start: &Start,
) -> Result<LogPosition, ServiceError> {
    let refusal = |cause: String| Err(ServiceError::Misconfigured(cause));
    let files = server.files().await?;
    let file = match start {
        Start::Initial | Start::Latest => return server.latest().await,
        Start::After(_) if !server.has_gtids() => {
            return refusal("the server has no GTIDs; name a file and a position".into());
        }
        Start::After(gtids) => {
            return Ok(LogPosition {
                gtids: Some(gtids.clone()),
                ..LogPosition::default()
            });
        }
        Start::Earliest => files.first(),
        Start::At(at) => files
            .iter()
            .find(|end| end.file == at.file && end.has_reached(at)),
        Start::Time(time) => files.get(file_at(server, &files, *time).await?),
    };
    let Some(file) = file else {
        let [first, last] =
            [files.first(), files.last()].map(|end| end.cloned().unwrap_or_default());
        return refusal(format!(
            "the log has no such position; it runs from {} to {last}",
            first.file
        ));
    };
    let mut position = LogPosition::start_of(&file.file);
    let mut stream = server.stream(None, &position).await?;
    if server.has_gtids() {
        position = stream.count_gtids().await?;
    }
    let mut is_past_start = false;
    loop {
        match start {
            Start::At(at) if is_past_start && position.at.offset > at.offset => {
                return refusal(format!(
                    "{at} is not between two transactions; the next such place is {}",
                    position.at
                ));
            }
            Start::At(at) if position.at.has_reached(at) => return Ok(position),
            Start::Earliest => return Ok(position),
            _ => is_past_start = true,
        }
        let Some(step) = stream.next().await? else {
            return Ok(position);
        };
        if matches!(start, Start::Time(time) if step.transaction.is_some() && step.time >= *time) {
            return Ok(position);
        }
        position = step.end.unwrap_or(position);
    }
}

/// The index of the last file that was begun before `time`, or else of the first.
async fn file_at(
    server: &SourceServer<'_>,
    files: &[Coordinates],
    time: i64,
) -> Result<usize, ServiceError> {
    let mut candidates = 0..files.len();
    while candidates.len() > 1 {
        let middle = candidates.start.midpoint(candidates.end);
        let mut stream = server
            .stream(None, &LogPosition::start_of(&files[middle].file))
            .await?;
        while stream.position().file_time == 0 {
            stream.expect_next().await?;
        }
        if (i64::from(stream.position().file_time) + 1) * 1000 <= time {
            candidates.start = middle;
        } else {
            candidates.end = middle;
        }
    }
    Ok(candidates.start)
}
