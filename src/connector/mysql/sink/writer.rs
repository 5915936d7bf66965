//! A flush: every connection's rows are sent, and only then is any of them committed.
//!
//! Between the two, each table is compared with its description, so no row is durable or bad on the word of a stale one.

use std::sync::Arc;

use futures_util::future::{LocalBoxFuture, join_all, try_join_all};
use tokio::time::Instant;

use super::arrange::{self, PendingRow, Runs};
use super::direct::{Load, Loader};
use super::marks::{KnownMarks, MarksTable, Progress, Share};
use super::memstore::Memstore;
use super::options::Settings;
use super::table::{ServerInfo, Target};
use super::tables::Tables;
use super::transaction::{Refusals, WriteConnection, check_deadline};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::error::ServiceError;
use crate::sink::{Chunk, Outcome, Writer};

/// Nothing was written and no row is to blame, so all are offered again.
const AGAIN: Outcome = Outcome::RolledBack(Vec::new());

pub struct TableWriter {
    settings: Settings,
    tables: Arc<Tables>,
    memstore: Option<Memstore>,
    loader: Option<Loader>,
    marks: Option<KnownMarks>,
    /// Outside any transaction. A flush takes them out, so one that fails or is abandoned closes them.
    idle: Vec<WriteConnection>,
    /// On MySQL one, since its gap locks could make the connections wait for each other.
    max_connections: usize,
    /// A trigger or foreign key can do the same, so a flush that has failed is repeated on one connection.
    is_repeat: bool,
    /// Follows the server's pace, so that a transaction ends well within its limit.
    max_rows: usize,
}

impl TableWriter {
    pub fn new(
        component: &str,
        settings: Settings,
        server_info: &ServerInfo,
        tables: Arc<Tables>,
        marks: Option<Arc<MarksTable>>,
    ) -> Self {
        Self {
            marks: marks.map(KnownMarks::new),
            memstore: settings
                .memstore
                .filter(|_| server_info.is_oceanbase)
                .map(|check| Memstore::new(component, check)),
            loader: settings
                .direct
                .clone()
                .map(|direct| Loader::new(component, direct)),
            idle: Vec::new(),
            max_connections: if server_info.is_oceanbase {
                settings.connections
            } else {
                1
            },
            is_repeat: false,
            max_rows: usize::MAX,
            settings,
            tables,
        }
    }

    async fn flush(&mut self, chunks: &[Chunk]) -> Result<Outcome, ServiceError> {
        let mut connections = std::mem::take(&mut self.idle);
        open_connections(&mut connections, 1, &self.settings).await?;
        let connection = &mut connections[0].connection;
        if let Some(memstore) = self.memstore.as_mut().filter(|memstore| memstore.is_due())
            && let Err(full) = memstore.check(connection).await?
        {
            self.idle = connections;
            return Err(full);
        }
        let mut bodies = Vec::new();
        let mut rows = PendingRow::all(chunks);
        let mut progress = None;
        if let Some(marks) = &mut self.marks {
            let Some(begun) = marks.begin(chunks, connection).await? else {
                self.idle = connections;
                return Ok(AGAIN);
            };
            begun.drop_written(&mut rows);
            progress = Some(begun);
        }
        let targets = match self
            .tables
            .place(&mut rows, chunks, connection, &self.settings)
            .await?
        {
            Ok(targets) => targets,
            Err(refusals) => {
                self.idle = connections;
                return Ok(Outcome::RolledBack(refusals));
            }
        };
        arrange::omit_values(&mut rows, &targets, &mut bodies);
        let tables = arrange::by_table(&rows, &targets);
        drop(rows);
        let outcome = if let Some(refused) = self.refuse_misfits(connection, &tables).await? {
            refused
        } else if let Some(loaded) = self.load(connection, &tables, chunks).await? {
            loaded
        } else {
            self.transact(&mut connections, tables, chunks, progress.as_ref())
                .await?
        };
        if let (Outcome::Durable(_), Some(marks), Some(progress)) =
            (&outcome, &mut self.marks, &progress)
        {
            marks.committed(progress);
        }
        self.idle = connections;
        Ok(outcome)
    }

    /// Refuses the rows that do not fit their table as it is now. None if all fit.
    async fn refuse_misfits(
        &mut self,
        connection: &mut Connection,
        tables: &[Runs<'_>],
    ) -> Result<Option<Outcome>, ServiceError> {
        let mut misfits = Vec::new();
        for (target, rows) in tables.iter().flatten() {
            misfits.extend(
                rows.iter()
                    .filter_map(|row| Some((*target, row, row.check(target).err()?))),
            );
        }
        if misfits.is_empty() {
            return Ok(None);
        }
        if !self
            .are_current(misfits.iter().map(|(target, ..)| *target), connection)
            .await?
        {
            return Ok(Some(AGAIN));
        }
        let mut refusals = Vec::new();
        for (target, row, misfit) in misfits {
            // A pipeline's row is not at fault where its source could store it.
            if self.settings.is_pipeline
                && let Some(remedy) = target.remedy(&misfit)
            {
                let widened = self
                    .tables
                    .make_room(target, &misfit, remedy, &self.settings)
                    .await;
                widened.map_err(|error| error.within(&misfit.error.to_string()))?;
                return Ok(Some(AGAIN));
            }
            refusals.push(row.refusal(misfit.error));
        }
        refusals.sort_by_key(|refusal| (refusal.chunk, refusal.record));
        if let Some(loader) = &mut self.loader {
            loader.count_errors(&refusals, 0)?;
        }
        Ok(Some(Outcome::RolledBack(refusals)))
    }

    /// None where the rows need statements. A load cannot be rolled back, so the table is looked at before it too.
    async fn load(
        &mut self,
        connection: &mut Connection,
        tables: &[Runs<'_>],
        chunks: &[Chunk],
    ) -> Result<Option<Outcome>, ServiceError> {
        let (Some(_), [table]) = (&self.loader, tables) else {
            return Ok(None);
        };
        let [(target, rows)] = &table[..] else {
            return Ok(None);
        };
        if !self.are_current([*target], connection).await? {
            return Ok(Some(AGAIN));
        }
        let Some(loader) = self.loader.as_mut().filter(|_| target.suits_direct_load) else {
            return Ok(None);
        };
        match loader.load(target, chunks).await? {
            Load::HasBadRow => return Ok(None),
            Load::LeaseLost => return Ok(Some(AGAIN)),
            Load::Done => self.max_rows = usize::MAX,
        }
        if !self.are_current([*target], connection).await? {
            let target = self.tables.declared(&self.settings).await?;
            if !target.suits_direct_load || rows.iter().any(|row| row.check(&target).is_err()) {
                return Err(ServiceError::Misconfigured(
                    "the table was altered during a direct load, which may have changed its rows"
                        .into(),
                ));
            }
        }
        Ok(Some(Outcome::Durable(Vec::new())))
    }

    async fn are_current(
        &self,
        targets: impl IntoIterator<Item = &Target>,
        connection: &mut Connection,
    ) -> Result<bool, ServiceError> {
        let answer = self.tables.are_current(targets, connection).await;
        answer.map_err(Error::in_service)
    }

    async fn transact<'a>(
        &mut self,
        connections: &mut Vec<WriteConnection>,
        rows: Vec<Runs<'a>>,
        chunks: &[Chunk],
        progress: Option<&Progress<'a>>,
    ) -> Result<Outcome, ServiceError> {
        let settings = &self.settings;
        let tables = &*self.tables;
        let max_connections = if std::mem::replace(&mut self.is_repeat, true) {
            1
        } else {
            self.max_connections
        };
        let parts = match progress {
            Some(progress) => progress.share(rows, max_connections),
            None => arrange::by_connection(rows, max_connections)
                .into_iter()
                .map(Share::unmarked)
                .collect(),
        };
        let count = parts.len();
        open_connections(connections, count, settings).await?;

        let started = Instant::now();
        let deadline = started + settings.transaction_limit;
        // Without dead letters the first bad record ends the run, and later ones do not matter.
        let max_refusals = if settings.has_dead_letters {
            usize::MAX
        } else {
            1
        };
        let mut found: Vec<_> = parts.iter().map(|_| Refusals::default()).collect();
        let sends = connections.iter_mut().zip(&parts).zip(&mut found).map(
            |((connection, part), refused)| async move {
                connection.begin().await?;
                // The marks go first, so that a copy which is behind writes no row and takes no other lock.
                if let Some(Progress { table, .. }) = progress
                    && !part.marks.is_empty()
                    && !table
                        .advance(&mut connection.connection, &part.marks)
                        .await?
                {
                    return Ok(false);
                }
                let sent = connection
                    .send_all(&part.rows, deadline, max_refusals, refused)
                    .await;
                if sent
                    .as_ref()
                    .is_err_and(|error| error.code.is_none() || error.is_outage())
                {
                    return sent.map(|()| true);
                }
                // The open transaction keeps out any later DDL that would matter. Earlier DDL explains an error.
                let targets = part.rows.iter().map(|(target, _)| *target);
                match tables
                    .are_current(targets, &mut connection.connection)
                    .await
                {
                    Ok(false) => Ok(false),
                    answer => sent.and(answer),
                }
            },
        );
        let sent: Result<Vec<bool>, Error> = join_all(sends).await.into_iter().collect();
        if sent
            .as_ref()
            .is_ok_and(|are_current| are_current.contains(&false))
        {
            end_all(&mut connections[..count], false).await?;
            self.is_repeat = false;
            return Ok(AGAIN);
        }

        if started.elapsed() > settings.transaction_limit / 2 {
            self.max_rows = chunks.iter().map(Chunk::len).sum::<usize>().div_ceil(2);
        } else if sent.is_ok() && started.elapsed() < settings.transaction_limit / 5 {
            self.max_rows = self.max_rows.saturating_mul(2);
        }

        let duplicates = found.iter().map(|refused| refused.duplicates).sum();
        let mut refusals: Vec<_> = found.into_iter().flat_map(|refused| refused.rows).collect();
        refusals.sort_by_key(|refusal| (refusal.chunk, refusal.record));
        let is_held = chunks.iter().all(Chunk::is_held) && progress.is_none_or(Progress::is_held);
        let commit = refusals.is_empty() && is_held;
        let ended = async {
            sent?;
            check_deadline(deadline)?;
            // Rows that have no mark beside them are durable before a mark passes them.
            let marked = parts.iter().take_while(|part| !part.marks.is_empty());
            let (marked, unmarked) = connections[..count].split_at_mut(marked.count());
            end_all(unmarked, commit).await?;
            end_all(marked, commit).await
        };
        match ended.await {
            Ok(()) => self.is_repeat = false,
            // A search that ran out of time has still made the next one shorter.
            Err(error) if error.is_outage() && !refusals.is_empty() => connections.clear(),
            Err(error) => return Err(error.in_service()),
        }
        if let Some(loader) = &mut self.loader {
            loader.count_errors(&refusals, duplicates)?;
        }
        Ok(if commit {
            Outcome::Durable(Vec::new())
        } else {
            Outcome::RolledBack(refusals)
        })
    }
}

async fn end_all(connections: &mut [WriteConnection], commit: bool) -> Result<(), Error> {
    try_join_all(
        connections
            .iter_mut()
            .map(|connection| connection.end(commit)),
    )
    .await?;
    Ok(())
}

async fn open_connections(
    connections: &mut Vec<WriteConnection>,
    count: usize,
    settings: &Settings,
) -> Result<(), ServiceError> {
    while connections.len() < count {
        connections
            .push(WriteConnection::open(&settings.server, settings.transaction_limit).await?);
    }
    Ok(())
}

impl Writer for TableWriter {
    fn max_rows(&self) -> usize {
        self.max_rows
    }

    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        Box::pin(self.flush(chunks))
    }
}
