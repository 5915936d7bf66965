//! A flush: every connection's rows are sent, and only then is any of them committed.
//!
//! Between the two, each table is compared with its description, so no row is durable or bad on the word of a stale one.

use futures_util::future::{LocalBoxFuture, join_all, try_join_all};
use tokio::time::Instant;

use super::arrange::{self, ConnectionRows, PendingRow};
use super::direct::{Load, Loader};
use super::memstore::Memstore;
use super::mirror::Targets;
use super::options::Settings;
use super::table::{Misfit, ServerInfo, Target};
use super::transaction::{Refusals, WriteConnection, check_deadline};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote::TableName;
use crate::error::ServiceError;
use crate::sink::{Chunk, Outcome, Refusal, Writer};

pub enum Tables {
    One(Box<Target>),
    /// A pipeline's, whose columns another copy may rename at any time.
    Many(Targets),
}

impl Tables {
    /// The rows that do not fit their table as it was last seen.
    fn misfits<'a>(&'a self, chunks: &'a [Chunk]) -> Vec<(&'a Target, PendingRow<'a>, Misfit)> {
        let mut misfits = Vec::new();
        for (index, chunk) in chunks.iter().enumerate() {
            for row in chunk.rows() {
                let (target, row) = match self {
                    Self::One(target) => (&**target, row),
                    Self::Many(targets) => targets.target_of(row),
                };
                let row = PendingRow::of(index, row);
                if let Err(misfit) = row.check(target) {
                    misfits.push((target, row, misfit));
                }
            }
        }
        misfits
    }

    /// Has the tables that were altered checked and described anew.
    async fn refresh(
        &mut self,
        altered: &[TableName],
        connection: &mut Connection,
        settings: &Settings,
    ) -> Result<(), ServiceError> {
        match self {
            Self::One(target) => target.refresh(connection, settings).await?,
            Self::Many(targets) => targets.forget_tables(altered),
        }
        Ok(())
    }

    fn rows_by_connection<'a>(
        &'a self,
        chunks: &'a [Chunk],
        max_connections: usize,
    ) -> Vec<ConnectionRows<'a>> {
        match self {
            Self::One(target) => {
                let connections = arrange::split_by_connection(
                    PendingRow::all(chunks),
                    target.keys,
                    target.on_duplicate,
                    max_connections,
                );
                connections
                    .into_iter()
                    .map(|rows| vec![(&**target, rows)])
                    .collect()
            }
            Self::Many(targets) => targets.rows_by_connection(chunks, max_connections),
        }
    }
}

pub struct TableWriter {
    settings: Settings,
    tables: Tables,
    memstore: Option<Memstore>,
    loader: Option<Loader>,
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
        tables: Tables,
    ) -> Self {
        Self {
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
        if let Some(memstore) = self.memstore.as_mut().filter(|memstore| memstore.is_due()) {
            open_connections(&mut connections, 1, &self.settings).await?;
            let room = memstore.check(&mut connections[0].connection).await?;
            if let Err(full) = room {
                self.idle = connections;
                return Err(full);
            }
        }
        open_connections(&mut connections, 1, &self.settings).await?;
        let connection = &mut connections[0].connection;
        if let Tables::Many(targets) = &mut self.tables {
            targets.prepare(chunks, connection, &self.settings).await?;
        }
        let misfits = self.refuse_misfits(connection, chunks).await?;
        let outcome = if !misfits.is_empty() {
            Outcome::RolledBack(misfits)
        } else if self.loader.is_some() {
            self.load(&mut connections, chunks).await?
        } else {
            self.transact(&mut connections, chunks).await?
        };
        self.idle = connections;
        Ok(outcome)
    }

    /// The rows that do not fit their table as it is now.
    async fn refuse_misfits(
        &mut self,
        connection: &mut Connection,
        chunks: &[Chunk],
    ) -> Result<Vec<Refusal>, ServiceError> {
        loop {
            let misfits = self.tables.misfits(chunks);
            let targets = misfits.iter().map(|(target, ..)| *target);
            let altered = altered(targets.collect(), connection)
                .await
                .map_err(Error::in_service)?;
            if !altered.is_empty() {
                self.tables
                    .refresh(&altered, connection, &self.settings)
                    .await?;
                if let Tables::Many(targets) = &mut self.tables {
                    targets.prepare(chunks, connection, &self.settings).await?;
                }
                continue;
            }
            let mut refusals = Vec::new();
            for (target, row, Misfit { column, error }) in misfits {
                // A pipeline's row is not at fault where its source could store it.
                if let (Tables::Many(_), Some(statement)) = (&self.tables, target.widening(column))
                {
                    return Err(ServiceError::Misconfigured(format!(
                        "table {}: {error}; the source's column is wider, so run: {statement}",
                        target.schema.name
                    )));
                }
                refusals.push(row.refusal(error));
            }
            if let Some(loader) = &mut self.loader {
                loader.count_errors(&refusals, 0)?;
            }
            return Ok(refusals);
        }
    }

    /// A load cannot be rolled back, so the table is looked at before it as well as after it.
    async fn load(
        &mut self,
        connections: &mut Vec<WriteConnection>,
        chunks: &[Chunk],
    ) -> Result<Outcome, ServiceError> {
        let connection = &mut connections[0].connection;
        let (Some(loader), Tables::One(target)) = (&mut self.loader, &mut self.tables) else {
            return self.transact(connections, chunks).await;
        };
        if !target
            .is_current(connection)
            .await
            .map_err(Error::in_service)?
        {
            target.refresh(connection, &self.settings).await?;
            return Ok(Outcome::RolledBack(Vec::new()));
        }
        if !target.suits_direct_load {
            return self.transact(connections, chunks).await;
        }
        match loader.load(target, chunks).await? {
            Load::HasBadRow => return self.transact(connections, chunks).await,
            Load::LeaseLost => return Ok(Outcome::RolledBack(Vec::new())),
            Load::Done => self.max_rows = usize::MAX,
        }
        if !target
            .is_current(connection)
            .await
            .map_err(Error::in_service)?
        {
            target.refresh(connection, &self.settings).await?;
            if !target.suits_direct_load || !self.tables.misfits(chunks).is_empty() {
                return Err(ServiceError::Misconfigured(
                    "the table was altered during a direct load, which may have changed its rows"
                        .into(),
                ));
            }
        }
        Ok(Outcome::Durable(Vec::new()))
    }

    async fn transact(
        &mut self,
        connections: &mut Vec<WriteConnection>,
        chunks: &[Chunk],
    ) -> Result<Outcome, ServiceError> {
        let Self {
            settings, tables, ..
        } = self;
        let max_connections = if std::mem::replace(&mut self.is_repeat, true) {
            1
        } else {
            self.max_connections
        };
        let parts = tables.rows_by_connection(chunks, max_connections);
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
                for (target, rows) in part {
                    connection
                        .send(target, rows, deadline, max_refusals, refused)
                        .await?;
                }
                // The open transaction keeps out any later DDL that would matter.
                let targets = part.iter().map(|(target, _)| *target).collect();
                altered(targets, &mut connection.connection).await
            },
        );
        let sent = join_all(sends)
            .await
            .into_iter()
            .collect::<Result<Vec<_>, Error>>()
            .map(|altered| altered.concat());
        // A statement may have named a column that is gone, or that is another one by now.
        if let Tables::Many(targets) = tables
            && !sent.as_ref().is_err_and(Error::is_outage)
            && !targets.are_current(&mut connections[0].connection).await?
        {
            targets.forget();
            end_all(&mut connections[..count], false).await?;
            return Ok(Outcome::RolledBack(Vec::new()));
        }

        if let Ok(altered) = &sent
            && !altered.is_empty()
        {
            end_all(&mut connections[..count], false).await?;
            tables
                .refresh(altered, &mut connections[0].connection, settings)
                .await?;
            self.is_repeat = false;
            return Ok(Outcome::RolledBack(Vec::new()));
        }

        if started.elapsed() > settings.transaction_limit / 2 {
            self.max_rows = chunks.iter().map(Chunk::len).sum::<usize>().div_ceil(2);
        } else if sent.is_ok() && started.elapsed() < settings.transaction_limit / 5 {
            self.max_rows = self.max_rows.saturating_mul(2);
        }

        let duplicates = found.iter().map(|refused| refused.duplicates).sum();
        let mut refusals: Vec<_> = found.into_iter().flat_map(|refused| refused.rows).collect();
        refusals.sort_by_key(|refusal| (refusal.chunk, refusal.record));
        let commit = refusals.is_empty() && chunks.iter().all(Chunk::is_held);
        let ended = async {
            sent?;
            check_deadline(deadline)?;
            end_all(&mut connections[..count], commit).await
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

/// The names of those tables that are no longer as described.
async fn altered(
    mut targets: Vec<&Target>,
    connection: &mut Connection,
) -> Result<Vec<TableName>, Error> {
    targets.sort_by_key(|target| std::ptr::from_ref(*target));
    targets.dedup_by_key(|target| std::ptr::from_ref(*target));
    let mut names = Vec::new();
    for target in targets {
        if !target.is_current(connection).await? {
            names.push(target.schema.name.clone());
        }
    }
    Ok(names)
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
