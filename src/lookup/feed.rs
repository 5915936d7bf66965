//! A topic of a table's changes, of which every copy reads all: what its connector offers, and the thread that reads it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::table::LookupError;
use crate::delivery::{Partition, Record};
use crate::error::{Retry, ServiceError};
use crate::format::{RecordDecoder, StatementKind};
use crate::value::{Arena, RecordError, RowKind, RowTag, Rows};

/// The pause after a failure, once the feed is in service.
const PAUSE: Duration = Duration::from_millis(250);

/// Every call may block for a few seconds. Each reader has a thread of its own, on which it is opened.
pub trait Topic: Send + Sync {
    /// Lines for `check`, made without any I/O.
    fn describe(&self) -> Vec<String>;

    /// The place where the reader starts is fixed when this returns. A partition that appears later is read whole.
    fn open(&self, start: Start) -> Result<Box<dyn TopicReader>, LookupError>;
}

pub trait TopicReader {
    /// Visits the next records, each once and in its partition's order. It waits a moment if there is none.
    ///
    /// After an outage the same reader goes on where it was.
    fn read(&mut self, visit: &mut VisitRecord) -> Result<Reading, ServiceError>;
}

pub type VisitRecord<'a> = dyn FnMut(&Partition, &Record) -> Result<(), ServiceError> + 'a;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Earliest,
    Latest,
}

pub enum Reading {
    UnderWay,
    /// Every record that was in the topic at this moment has been visited. It is told about twice a second.
    CaughtUp(Instant),
    /// Records are gone unread, for this reason. The reader is of no more use.
    Lost(String),
}

/// What a feed's records go to.
pub trait Subscriber: Send + 'static {
    /// Records were lost, and a new reader has been opened at the same start as the first.
    fn restart(&mut self);

    fn record(&mut self, partition: &Partition, record: &Record) -> Result<(), ServiceError>;

    /// Follows each few records, and comes when there are none too.
    fn flush(&mut self, caught_up: Option<Instant>) -> Result<(), ServiceError>;
}

pub struct Feed {
    /// The name of the script's table.
    pub name: String,
    pub topic: Box<dyn Topic>,
    pub decoder: RecordDecoder,
    /// Whether a record's key is the primary key, and a record without a payload deletes it.
    pub is_upsert: bool,
}

/// What one record tells.
pub struct Event {
    pub rows: Rows,
    pub statement: Option<StatementKind>,
}

/// The thread that reads a feed. It ends when this is dropped.
pub struct Subscription(oneshot::Receiver<ServiceError>);

impl Subscription {
    /// Returns the error that ends the run.
    pub async fn failed(self) -> ServiceError {
        let ended = ServiceError::Fatal("the topic's thread has ended".into());
        self.0.await.unwrap_or(ended)
    }
}

impl Feed {
    /// The rows of the record's payload.
    pub fn read(
        &self,
        partition: &Partition,
        record: &Record,
        arena: &mut Arena,
    ) -> Result<Event, RecordError> {
        let mut decoded = self.decoder.begin(2);
        decoded.statements = Some(Vec::new());
        self.decoder
            .decode(partition, record, 0, &mut decoded, arena)?;
        Ok(Event {
            statement: decoded.statements.into_iter().flatten().max(),
            rows: decoded.runs.pop().map(|run| run.rows).unwrap_or_default(),
        })
    }

    /// The deletion of an upsert record's key: one row, which has only the primary key.
    pub fn read_key(&self, record: &Record, arena: &mut Arena) -> Result<Event, RecordError> {
        let mut rows = Rows::with_capacity(self.decoder.width(), 1);
        let tag = RowTag {
            record: 0,
            kind: RowKind::Delete,
        };
        self.decoder
            .decode_key(record, rows.push(tag, &[]), arena)?;
        let statement = None;
        Ok(Event { rows, statement })
    }

    /// For `check --connect`.
    pub fn verify(&self) -> Result<String, ServiceError> {
        match self.topic.open(Start::Latest) {
            Ok(_) => Ok(format!("the topic of `{}` can be read", self.name)),
            Err(error) => Err(error.into_service_error(false)),
        }
    }

    /// Returns once the subscriber has caught up for the first time, waiting out an outage until then.
    pub async fn subscribe(
        self: &Arc<Self>,
        start: Start,
        retry: Retry,
        subscriber: impl Subscriber,
    ) -> Result<Subscription, ServiceError> {
        let (started, has_started) = oneshot::channel();
        let (failure, failed) = oneshot::channel();
        let mut thread = FeedThread {
            feed: self.clone(),
            start,
            subscriber,
            started: Some(started),
        };
        let run = move || {
            if let Err(error) = thread.run(&retry, || failure.is_closed()) {
                let _ = failure.send(error);
            }
        };
        let spawned = std::thread::Builder::new().name("feed".into()).spawn(run);
        spawned.map_err(|error| ServiceError::Fatal(format!("cannot start a thread: {error}")))?;
        let subscription = Subscription(failed);
        match has_started.await {
            Ok(()) => Ok(subscription),
            Err(_) => Err(subscription.failed().await),
        }
    }
}

struct FeedThread<S> {
    feed: Arc<Feed>,
    start: Start,
    subscriber: S,
    /// None once the feed is in service.
    started: Option<oneshot::Sender<()>>,
}

impl<S: Subscriber> FeedThread<S> {
    /// In service an outage is no stall. The rows grow stale, and the cache's own rule applies.
    fn run(&mut self, retry: &Retry, is_unwanted: impl Fn() -> bool) -> Result<(), ServiceError> {
        let table = self.feed.name.clone();
        let mut attempts = retry.begin();
        let mut reader = None;
        let mut has_lost = false;
        let mut is_away = false;
        while !is_unwanted() {
            match self.step(&mut reader, has_lost) {
                Ok(Reading::UnderWay) => {}
                Ok(Reading::CaughtUp(_)) => {
                    attempts = retry.begin();
                    if std::mem::take(&mut is_away) {
                        tracing::info!(%table, "the topic of `{table}` is read again");
                    }
                    self.started.take().map(|started| started.send(()));
                }
                Ok(Reading::Lost(cause)) => {
                    tracing::warn!(%table, "changes were missed, so all rows are read again: {cause}");
                    reader = None;
                    has_lost = true;
                }
                Err(error @ ServiceError::Outage(_)) if self.started.is_none() => {
                    if !std::mem::replace(&mut is_away, true) {
                        tracing::warn!(%table, "the topic of `{table}` is away, and the rows grow stale: {error}");
                    }
                    std::thread::sleep(PAUSE);
                }
                Err(error) => std::thread::sleep(attempts.pause_after(error)?),
            }
        }
        Ok(())
    }

    fn step(
        &mut self,
        reader: &mut Option<Box<dyn TopicReader>>,
        has_lost: bool,
    ) -> Result<Reading, ServiceError> {
        let Some(reader) = reader else {
            let opened = self.feed.topic.open(self.start);
            let in_service = self.started.is_none();
            *reader = Some(opened.map_err(|error| error.into_service_error(in_service))?);
            if has_lost {
                self.subscriber.restart();
            }
            return Ok(Reading::UnderWay);
        };
        let reading =
            reader.read(&mut |partition, record| self.subscriber.record(partition, record));
        self.subscriber.flush(match reading {
            Ok(Reading::CaughtUp(moment)) => Some(moment),
            _ => None,
        })?;
        reading
    }
}
