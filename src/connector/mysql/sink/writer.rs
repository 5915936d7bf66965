//! A flush: every connection's rows are sent, and only then is any of them committed.

use futures_util::future::{LocalBoxFuture, join_all, try_join_all};
use tokio::time::Instant;

use super::arrange::{self, ConnectionRows, PendingRow};
use super::direct::Loader;
use super::memstore::Memstore;
use super::mirror::Targets;
use super::options::Settings;
use super::table::{ServerInfo, Target};
use super::transaction::{Refusals, WriteConnection, check_deadline};
use crate::connector::mysql::error::Error;
use crate::error::ServiceError;
use crate::sink::{Chunk, Outcome, Writer};

pub enum Tables {
    One(Box<Target>),
    /// A pipeline's, whose columns another copy may rename at any time.
    Many(Targets),
}

impl Tables {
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
        let outcome = match (&mut self.loader, &mut self.tables) {
            (Some(loader), Tables::One(target)) => loader.load(target, chunks).await?,
            (_, Tables::Many(targets)) => {
                open_connections(&mut connections, 1, &self.settings).await?;
                targets
                    .prepare(chunks, &mut connections[0].connection, &self.settings)
                    .await
                    .map(|()| None)?
            }
            _ => None,
        };
        let outcome = match outcome {
            Some(outcome) => {
                self.max_rows = usize::MAX;
                outcome
            }
            None => self.transact(&mut connections, chunks).await?,
        };
        self.idle = connections;
        Ok(outcome)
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
                Ok(())
            },
        );
        let sent = join_all(sends)
            .await
            .into_iter()
            .collect::<Result<(), Error>>();
        // A statement may have named a column that is gone, or that is another one by now.
        if let Tables::Many(targets) = tables
            && !sent.as_ref().is_err_and(Error::is_outage)
            && !targets.are_current(&mut connections[0].connection).await?
        {
            targets.forget();
            try_join_all(
                connections[..count]
                    .iter_mut()
                    .map(|connection| connection.end(false)),
            )
            .await?;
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
            try_join_all(
                connections[..count]
                    .iter_mut()
                    .map(|connection| connection.end(commit)),
            )
            .await
        };
        match ended.await {
            Ok(_) => self.is_repeat = false,
            // A search that ran out of time has still made the next one shorter.
            Err(error) if error.is_outage() && !refusals.is_empty() => connections.clear(),
            Err(error) => return Err(error.into()),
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
    fn portion(&self, chunks: &[Chunk]) -> usize {
        let mut rows = 0;
        let fitting = chunks.iter().take_while(|chunk| {
            rows += chunk.len();
            rows <= self.max_rows
        });
        fitting.count().max(1)
    }

    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        Box::pin(self.flush(chunks))
    }
}
