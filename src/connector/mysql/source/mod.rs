//! MySQL and MariaDB as a source: a snapshot of the tables, and their changes from the binary log.
//!
//! The log is one partition. A session holds it from the moment it claims the stored position, and whatever goes wrong
//! ends the session, so that there is one way to recover: the next session starts from what is stored.

mod binlog;
mod catalog;
mod charset;
mod column;
mod feed;
mod keeper;
mod monitor;
mod offsets;
mod options;
mod progress;
mod reader;
mod select;
mod server;
mod start;
mod state;
mod temporal;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::binlog::Coordinates;
use self::charset::Charsets;
use self::column::Layout;
use self::feed::Feed;
use self::keeper::Keeper;
use self::monitor::{LOCK_TIMEOUT, Monitor};
pub use self::offsets::Move;
pub use self::options::{Config, OPTIONS};
use self::reader::Reader;
use self::server::SourceServer;
use self::state::State;
use crate::connector::kafka::JobIdentity;
use crate::connector::mysql::connection::executor;
use crate::delivery::{Batcher, TablesOfTopic};
use crate::error::{Retry, ServiceError};
use crate::settings::ConfigError;
use crate::sink::Sink;
use crate::source::Source;

pub const NAMES: &[&str] = &["mysql-cdc", "mysql"];
/// How long a session that has failed waits for the rows that are on their way.
const DRAIN_AFTER_ERROR: Duration = Duration::from_secs(10);
/// A session that fails sooner is a part of the same outage.
const PROBATION: Duration = Duration::from_secs(2);
const PAUSE_STEP: Duration = Duration::from_millis(50);

/// It is the only source of its job.
pub struct MySqlSource {
    config: Config,
    keeper: Keeper,
    owner: JobIdentity,
    is_bounded: bool,
    outage_timeout: Option<Duration>,
}

impl MySqlSource {
    /// `sinks` have their tables' names.
    pub fn new(
        config: Config,
        sinks: &[(&str, &dyn Sink)],
        owner: JobIdentity,
        outage_timeout: Option<Duration>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            keeper: Keeper::choose(&config, sinks)?,
            is_bounded: config.is_bounded,
            config,
            owner,
            outage_timeout,
        })
    }

    /// Has it stop once the tables are copied and the log is read.
    pub fn until_end(mut self, is_wanted: bool) -> Self {
        self.is_bounded |= is_wanted;
        self
    }

    /// Lines for `check`.
    pub fn describe(&self) -> Vec<String> {
        vec![
            format!("reads the log of {}", self.config.server.describe()),
            format!("without a stored position, it {}", self.config.start),
            self.keeper.describe(),
        ]
    }

    /// Finds all that would end a run at once, changes nothing, and returns lines for `check --connect`.
    pub fn check(&self) -> Result<Vec<String>, ServiceError> {
        executor()?.block_on(async {
            let mut server = SourceServer::connect(&self.config).await?;
            let stored = self.keeper.read()?;
            let state = self.starting_state(&mut server, stored.as_ref()).await?;
            // This needs the privilege of a replica, and a position that has not been purged.
            let mut stream = server.stream(None, &state.progress.log).await?;
            stream.next().await?;
            stream.next().await?;
            let mut lines = vec![format!(
                "{} logs full rows, {} GTIDs",
                server.variable("version"),
                if server.has_gtids() { "with" } else { "without" }
            )];
            let start = if stored.is_some() { "goes on from" } else { "starts at" };
            lines.push(format!("the job {start} {}", state.progress.log));
            for table in state.catalog().tables.keys().filter(|table| self.config.takes(table)) {
                if let Some(described) = server.describe(table).await? {
                    let layout = Layout::new(table, &described.definition, &mut Charsets::default(), self.config.typing)?;
                    server.connection.execute(select::whole(&layout) + " LIMIT 0").await?;
                    lines.push(match described.definition.key.join(", ") {
                        key if key.is_empty() => format!("reads {table}, which has no key"),
                        key => format!("reads {table} by {key}"),
                    });
                }
            }
            if stored.is_none() && state.catalog().tables.is_empty() {
                return Err(ServiceError::Misconfigured(
                    "no table matches, of those that the login may see; check the pattern, and grant SELECT".into(),
                ));
            }
            Ok(lines)
        })
    }

    /// Returns once the run is over. `is_reading` is called when the session is under way.
    async fn session(
        &self,
        batcher: &mut Batcher,
        is_reading: &mut dyn FnMut(),
    ) -> Result<(), ServiceError> {
        let shutdown = batcher.shutdown().clone();
        let claimed = tokio::select! {
            claimed = self.claim() => claimed,
            () = shutdown.requested() => return Ok(()),
            never = keep_beating(batcher) => never,
        };
        let (monitor, server, state, first_offset) = claimed?;
        tracing::info!("reading the log from {}", state.progress.log);
        batcher.fence(LOCK_TIMEOUT / 2)?;
        monitor.stored(first_offset, &state.progress.log);
        let feed = Feed::new(batcher, &self.keeper, &monitor, first_offset);
        let mut reader = Reader::open(&self.config, server, feed, state).await?;
        let proven = async {
            tokio::time::sleep(PROBATION).await;
            is_reading();
            std::future::pending().await
        };
        let ended = tokio::select! {
            ended = reader.run(self.is_bounded) => ended,
            () = shutdown.requested() => Ok(()),
            never = proven => never,
        };
        if ended.is_ok() && !shutdown.is_requested() {
            return Ok(());
        }
        reader.mark();
        let deadline = shutdown
            .drain_deadline()
            .unwrap_or(Instant::now() + DRAIN_AFTER_ERROR);
        let closed = reader.feed.close(deadline);
        ended?;
        if !closed? {
            tracing::warn!("some rows are not durable, and will be read again");
        }
        Ok(())
    }

    /// Waits for the job's lock, and begins an epoch.
    async fn claim(&self) -> Result<(Monitor, SourceServer<'_>, State, i64), ServiceError> {
        let monitor = Monitor::start(&self.config, &self.keeper).await?;
        let mut server = SourceServer::connect(&self.config).await?;
        loop {
            let stored = self.keeper.read()?;
            let state = self.starting_state(&mut server, stored.as_ref()).await?;
            if let Some(first_offset) = self.keeper.claim(stored.as_ref(), &state)? {
                return Ok((monitor, server, state, first_offset));
            }
            tokio::task::yield_now().await;
        }
    }
}

impl Source for MySqlSource {
    fn name(&self) -> &str {
        "MySQL"
    }

    fn tables_of_topic(&self) -> TablesOfTopic {
        Arc::new(|_| vec![0])
    }

    fn verify(&self) -> Result<(), ServiceError> {
        self.check().map(drop)
    }

    fn run(self: Box<Self>, mut batcher: Batcher) -> Result<(), ServiceError> {
        let retry = Retry::new(
            self.name().to_owned(),
            self.config.max_retries,
            self.outage_timeout,
        );
        let mut attempts = retry.begin();
        loop {
            // The session's connections end with its executor.
            let Err(error) =
                executor()?.block_on(self.session(&mut batcher, &mut || attempts = retry.begin()))
            else {
                return Ok(());
            };
            let resume_at = Instant::now() + attempts.pause_after(error)?;
            while Instant::now() < resume_at && !batcher.shutdown().is_requested() {
                batcher.beat();
                std::thread::sleep(PAUSE_STEP);
            }
            if batcher.shutdown().is_requested() {
                return Ok(());
            }
        }
    }
}

/// A copy that stands by is alive.
async fn keep_beating<T>(batcher: &Batcher) -> T {
    loop {
        batcher.beat();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
