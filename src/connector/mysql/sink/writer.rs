//! A flush: every connection's rows are sent, and only then is any of them committed.

use futures_util::future::{LocalBoxFuture, join_all, try_join_all};
use tokio::time::Instant;

use super::arrange::{self, Pending, Share};
use super::direct::Loader;
use super::memstore::Memstore;
use super::mirror::Targets;
use super::options::Settings;
use super::table::{Dialect, Target};
use super::transaction::{Lane, Refused, check_deadline};
use crate::connector::mysql::error::Error;
use crate::error::ServiceError;
use crate::sink::{Chunk, Outcome, Writer};

pub enum Tables {
    One(Box<Target>),
    /// A pipeline's, whose columns another copy may rename at any time.
    Many(Targets),
}

impl Tables {
    fn shares<'a>(&'a self, chunks: &'a [Chunk], most_lanes: usize) -> Vec<Share<'a>> {
        match self {
            Self::One(target) => {
                let lanes = arrange::into_lanes(
                    Pending::all(chunks),
                    target.keys,
                    target.on_duplicate,
                    most_lanes,
                );
                lanes
                    .into_iter()
                    .map(|rows| vec![(&**target, rows)])
                    .collect()
            }
            Self::Many(targets) => targets.shares(chunks, most_lanes),
        }
    }
}

pub struct TableWriter {
    settings: Settings,
    tables: Tables,
    memstore: Option<Memstore>,
    loader: Option<Loader>,
    /// Outside any transaction. A flush takes them out, so one that fails or is abandoned closes them.
    idle: Vec<Lane>,
    /// On MySQL one, since its gap locks could make the lanes wait for each other.
    most_lanes: usize,
    /// A trigger or foreign key can do the same, so a flush that has failed is repeated on one connection.
    is_repeat: bool,
    /// Follows the server's pace, so that a transaction ends well within its limit.
    most_rows: usize,
}

impl TableWriter {
    pub fn new(component: &str, settings: Settings, dialect: &Dialect, tables: Tables) -> Self {
        Self {
            memstore: settings
                .memstore
                .filter(|_| dialect.is_oceanbase)
                .map(|check| Memstore::new(component, check)),
            loader: settings
                .direct
                .clone()
                .map(|direct| Loader::new(component, direct)),
            idle: Vec::new(),
            most_lanes: if dialect.is_oceanbase {
                settings.connections
            } else {
                1
            },
            is_repeat: false,
            most_rows: usize::MAX,
            settings,
            tables,
        }
    }

    async fn flush(&mut self, chunks: &[Chunk]) -> Result<Outcome, ServiceError> {
        let mut lanes = std::mem::take(&mut self.idle);
        if let Some(memstore) = self.memstore.as_mut().filter(|memstore| memstore.is_due()) {
            open_lanes(&mut lanes, 1, &self.settings).await?;
            let room = memstore.check(&mut lanes[0].connection).await?;
            if let Err(full) = room {
                self.idle = lanes;
                return Err(full);
            }
        }
        let outcome = match (&mut self.loader, &mut self.tables) {
            (Some(loader), Tables::One(target)) => loader.load(target, chunks).await?,
            (_, Tables::Many(targets)) => {
                open_lanes(&mut lanes, 1, &self.settings).await?;
                targets
                    .prepare(chunks, &mut lanes[0].connection, &self.settings)
                    .await
                    .map(|()| None)?
            }
            _ => None,
        };
        let outcome = match outcome {
            Some(outcome) => {
                self.most_rows = usize::MAX;
                outcome
            }
            None => self.transact(&mut lanes, chunks).await?,
        };
        self.idle = lanes;
        Ok(outcome)
    }

    async fn transact(
        &mut self,
        lanes: &mut Vec<Lane>,
        chunks: &[Chunk],
    ) -> Result<Outcome, ServiceError> {
        let Self {
            settings, tables, ..
        } = self;
        let most_lanes = if std::mem::replace(&mut self.is_repeat, true) {
            1
        } else {
            self.most_lanes
        };
        let shares = tables.shares(chunks, most_lanes);
        let count = shares.len();
        open_lanes(lanes, count, settings).await?;

        let started = Instant::now();
        let deadline = started + settings.transaction_limit;
        // Without dead letters the first bad record ends the run, and later ones do not matter.
        let most_refusals = if settings.has_dead_letters {
            usize::MAX
        } else {
            1
        };
        let mut found: Vec<_> = shares.iter().map(|_| Refused::default()).collect();
        let sends = lanes.iter_mut().zip(&shares).zip(&mut found).map(
            |((lane, share), refused)| async move {
                lane.begin().await?;
                for (target, rows) in share {
                    lane.send(target, rows, deadline, most_refusals, refused)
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
            && !targets.are_current(&mut lanes[0].connection).await?
        {
            targets.forget();
            try_join_all(lanes[..count].iter_mut().map(|lane| lane.end(false))).await?;
            return Ok(Outcome::RolledBack(Vec::new()));
        }

        if started.elapsed() > settings.transaction_limit / 2 {
            self.most_rows = chunks.iter().map(Chunk::len).sum::<usize>().div_ceil(2);
        } else if sent.is_ok() && started.elapsed() < settings.transaction_limit / 5 {
            self.most_rows = self.most_rows.saturating_mul(2);
        }

        let duplicates = found.iter().map(|refused| refused.duplicates).sum();
        let mut refusals: Vec<_> = found.into_iter().flat_map(|refused| refused.rows).collect();
        refusals.sort_by_key(|refusal| (refusal.chunk, refusal.record));
        let commit = refusals.is_empty() && chunks.iter().all(Chunk::is_held);
        let ended = async {
            sent?;
            check_deadline(deadline)?;
            try_join_all(lanes[..count].iter_mut().map(|lane| lane.end(commit))).await
        };
        match ended.await {
            Ok(_) => self.is_repeat = false,
            // A search that ran out of time has still made the next one shorter.
            Err(error) if error.is_outage() && !refusals.is_empty() => lanes.clear(),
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

async fn open_lanes(
    lanes: &mut Vec<Lane>,
    count: usize,
    settings: &Settings,
) -> Result<(), ServiceError> {
    while lanes.len() < count {
        lanes.push(Lane::open(&settings.server, settings.transaction_limit).await?);
    }
    Ok(())
}

impl Writer for TableWriter {
    fn portion(&self, chunks: &[Chunk]) -> usize {
        let mut rows = 0;
        let fitting = chunks.iter().take_while(|chunk| {
            rows += chunk.len();
            rows <= self.most_rows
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
