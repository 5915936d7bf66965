//! The keys of the rows whose version column has moved on.
//!
//! A row gets its version when it is written, and shows when its transaction commits. So each poll reads from the
//! version that was the newest one overlap ago, and leaves out the rows that the poll before it has seen.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::queue::{ChangeQueue, Changes};
use crate::error::ServiceError;
use crate::lookup::backend::LookupBackend;
use crate::lookup::policy::Refresh;
use crate::lookup::table::Version;
use crate::lookup::{key, packed};
use crate::value::Timestamp;

/// Rows that are written within this long may have the same timestamp.
const RESOLUTION: Duration = Duration::from_secs(1);
/// At start, how far before the newest number a transaction that is still open is looked for.
const FIRST_OVERLAP: i64 = 10_000;
/// More than any time zone is from UTC.
const DAY_SECONDS: i64 = 86_400;

pub struct ColumnPoller {
    backend: Arc<LookupBackend>,
    refresh: Refresh,
    /// The newest version at each poll within the overlap, and at the one before. An empty table has none.
    marks: VecDeque<(Instant, Option<Version>)>,
    /// A hash of each row that the last poll read.
    seen: Arc<HashSet<u64>>,
}

impl ColumnPoller {
    /// Notes where the table stands. What changes after this call is told.
    pub async fn open(backend: Arc<LookupBackend>, refresh: Refresh) -> Result<Self, ServiceError> {
        let newest = || backend.pool.run(|session, _| session.newest_version());
        let newest = backend.retry.run(newest).await?;
        let first = newest.map(|newest| before_open_transactions(newest, refresh.overlap));
        let mut poller = Self {
            backend: backend.clone(),
            refresh,
            marks: VecDeque::from([(Instant::now(), first)]),
            seen: Arc::default(),
        };
        let mut attempts = backend.retry.begin();
        while let Err(error) = poller.poll().await {
            tokio::time::sleep(attempts.pause_after(error)?).await;
        }
        Ok(poller)
    }

    /// Returns the error that ends the run. An outage only lets the rows grow stale.
    pub async fn run(mut self, queue: &ChangeQueue) -> ServiceError {
        let told = self.backend.metrics.changes();
        let mut is_failing = false;
        // The first poll comes at once, since the load before it may have taken long.
        loop {
            match self.poll().await {
                Ok(changes) => {
                    told.inc_by(changes.keys.len() as u64);
                    queue.add(&changes);
                    is_failing = false;
                }
                Err(ServiceError::Outage(_)) if is_failing => {}
                Err(error @ ServiceError::Outage(_)) => {
                    tracing::warn!(table = %self.backend.name, %error, "the refresh failed, and is tried again");
                    is_failing = true;
                }
                Err(error) => return error.within(&self.backend.component),
            }
            tokio::time::sleep(self.refresh.interval).await;
        }
    }

    async fn poll(&mut self) -> Result<Changes, ServiceError> {
        let began = Instant::now();
        // The least, and not the first, since a clock may be set back.
        let since = self.marks.iter().map(|(_, mark)| *mark).min().flatten();
        let seen_before = self.seen.clone();
        let poll = self.backend.pool.run(move |session, heartbeat| {
            let mark = session.newest_version()?;
            let marked_at = Instant::now();
            let comparisons = session.info().comparisons.clone();
            let mut changes = Changes::default();
            let mut seen = HashSet::default();
            let mut bytes = Vec::new();
            session.scan_since(since, &mut |row, version| {
                bytes.clear();
                key::encode(row.key, &comparisons, row.arena, &mut bytes);
                packed::pack(row.cells, row.arena, &mut bytes);
                let hash = FixedState::default().hash_one((&bytes, version));
                if seen.insert(hash) && !seen_before.contains(&hash) {
                    changes.keys.push(row.key, row.arena);
                    changes.limit();
                }
                heartbeat.beat()
            })?;
            Ok(((marked_at, mark), seen, changes))
        });
        let (mark, seen, mut changes) = poll.await?;
        self.seen = Arc::new(seen);
        self.marks.push_back(mark);
        let is_settled = |(at, _): &(Instant, _)| *at + self.refresh.overlap + RESOLUTION <= began;
        while self.marks.get(1).is_some_and(is_settled) {
            self.marks.pop_front();
        }
        changes.complete_at = Some(began);
        Ok(changes)
    }
}

/// A version that is older than those of the transactions that may be open now.
fn before_open_transactions(newest: Version, overlap: Duration) -> Version {
    let back = (overlap + RESOLUTION).as_secs() as i64;
    match newest {
        Version::Number(number) => Version::Number(number.saturating_sub(FIRST_OVERLAP)),
        Version::Time(time)
            if time.seconds + back + DAY_SECONDS < chrono::Utc::now().timestamp() =>
        {
            newest
        }
        Version::Time(time) => Version::Time(Timestamp {
            seconds: time.seconds - back,
            nanos: 0,
        }),
    }
}
