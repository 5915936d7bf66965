//! A thread that holds the job's lock on the source, so that other copies stand by, and reports on the position.
//!
//! The lock only says who should read. The mark in the sink is what fences a copy that has lost it.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::binlog::{Coordinates, LogPosition};
use super::keeper::Keeper;
use super::options::Config;
use super::server::SourceServer;
use crate::connector::mysql::connection::executor;
use crate::error::ServiceError;
use crate::telemetry;

/// The server frees the lock of a copy that has been silent for so long.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(20);
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
const EPOCH_CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// The lock is given up when this is dropped.
pub struct Monitor {
    shared: Arc<Mutex<Shared>>,
    _stop: oneshot::Sender<()>,
}

#[derive(Default)]
struct Shared {
    error: Option<ServiceError>,
    /// The mark's offset, and the position that it stands for.
    stored: Option<(i64, LogPosition)>,
}

impl Monitor {
    /// Waits until this copy has the lock.
    pub async fn start(config: &Config, keeper: &Keeper) -> Result<Self, ServiceError> {
        let (stop, stopped) = oneshot::channel();
        let (locked, has_lock) = oneshot::channel();
        let monitor = Self {
            shared: Arc::default(),
            _stop: stop,
        };
        let shared = Arc::downgrade(&monitor.shared);
        let config = config.clone();
        let keeper = keeper.clone();
        let executor = executor()?;
        let run = async move {
            let mut locked = Some(locked);
            tokio::select! {
                _ = stopped => {}
                Err(error) = hold(&config, &keeper, &mut locked, &shared) => {
                    if let Some(shared) = shared.upgrade() {
                        shared.lock().unwrap().error = Some(error);
                    }
                }
            }
        };
        let thread = std::thread::Builder::new().name("source-monitor".into());
        let started = thread.spawn(move || executor.block_on(run));
        started.map_err(|error| ServiceError::Fatal(format!("cannot start a thread: {error}")))?;
        // If no answer comes, the thread has left its error.
        let _ = has_lock.await;
        monitor.check()?;
        Ok(monitor)
    }

    pub fn check(&self) -> Result<(), ServiceError> {
        self.shared
            .lock()
            .unwrap()
            .error
            .clone()
            .map_or(Ok(()), Err)
    }

    pub fn stored(&self, offset: i64, position: &LogPosition) {
        self.shared.lock().unwrap().stored = Some((offset, position.clone()));
    }
}

async fn hold(
    config: &Config,
    keeper: &Keeper,
    locked: &mut Option<oneshot::Sender<()>>,
    shared: &Weak<Mutex<Shared>>,
) -> Result<(), ServiceError> {
    let mut server = SourceServer::connect(config).await?;
    server.connection.timeout = LOCK_TIMEOUT / 2;
    server
        .connection
        .execute(format!("SET wait_timeout = {}", LOCK_TIMEOUT.as_secs()))
        .await?;
    let lock = keeper.lock_name();
    let standby = telemetry::gauge("binlog_standby", "1 while another copy reads the log", &[]);
    if !server.lock(&lock).await? {
        tracing::info!(
            "another copy has the position `{}`, so this one stands by",
            keeper.name
        );
        standby.set(1.0);
        while !server.lock(&lock).await? {}
        tracing::info!("the other copy is gone, so this one takes over");
    }
    standby.set(0.0);
    locked.take().map(|locked| locked.send(()));

    let mut checked_at = Instant::now();
    let mut check: Option<tokio::task::JoinHandle<_>> = None;
    loop {
        tokio::time::sleep(REPORT_INTERVAL).await;
        let stored = shared
            .upgrade()
            .and_then(|shared| shared.lock().unwrap().stored.clone());
        report(&mut server, stored.as_ref().map(|(_, position)| position)).await?;
        // The sink may be slow to answer, and the lock must be kept meanwhile.
        if let Some(finished) = check.take_if(|check| check.is_finished())
            && let Ok(Ok(false)) = finished.await
        {
            return Err(keeper.taken_over());
        }
        if let Some((offset, _)) =
            stored.filter(|_| check.is_none() && checked_at.elapsed() > EPOCH_CHECK_INTERVAL)
        {
            let keeper = keeper.clone();
            check = Some(tokio::task::spawn_blocking(move || {
                keeper.has_epoch(offset)
            }));
            checked_at = Instant::now();
        }
    }
}

async fn report(
    server: &mut SourceServer<'_>,
    stored: Option<&LogPosition>,
) -> Result<(), ServiceError> {
    let files = server.files().await?;
    let Some(stored) = stored else {
        return Ok(());
    };
    let set = |name, help, value| telemetry::gauge(name, help, &[]).set(value);
    if let Some(margin) = Margin::of(stored, &files, server.retention()) {
        set(
            "binlog_lag_bytes",
            "The bytes of the log after the stored position",
            margin.lag_bytes as f64,
        );
        set(
            "binlog_older_files",
            "The log's files before the stored position's",
            margin.older_files as f64,
        );
        let seconds = margin
            .time_left
            .map_or(f64::INFINITY, |left| left.as_secs() as f64);
        set(
            "binlog_purge_margin_seconds",
            "The least time until the stored position's file expires",
            seconds,
        );
    }
    Ok(())
}

/// Where a position lies between the log's ends.
pub struct Margin {
    pub lag_bytes: u64,
    pub older_files: usize,
    /// None if files never expire.
    pub time_left: Option<Duration>,
}

impl Margin {
    /// None if the server has no such file.
    pub fn of(
        position: &LogPosition,
        files: &[Coordinates],
        retention: Option<Duration>,
    ) -> Option<Self> {
        let older_files = files.iter().position(|end| end.file == position.at.file)?;
        let bytes: u64 = files[older_files..].iter().map(|end| end.offset).sum();
        let age = chrono::Utc::now().timestamp_millis() - position.time;
        let age = Duration::from_millis(age.try_into().unwrap_or(0));
        Some(Self {
            lag_bytes: bytes.saturating_sub(position.at.offset),
            older_files,
            time_left: retention.map(|retention| retention.saturating_sub(age)),
        })
    }
}
