//! The keys that a change topic names.

use std::sync::Arc;
use std::time::Instant;

use super::queue::{ChangeQueue, Changes};
use crate::delivery::{Partition, Record};
use crate::error::ServiceError;
use crate::lookup::feed::{Feed, Subscriber};
use crate::telemetry::Counter;
use crate::value::Arena;

/// Its feed's rows must be the lookup's keys.
pub struct ChangedKeys {
    feed: Arc<Feed>,
    queue: Arc<ChangeQueue>,
    changes: Changes,
    arena: Arena,
    told: Counter,
    warned_at: Option<Instant>,
}

impl ChangedKeys {
    pub fn new(feed: Arc<Feed>, queue: Arc<ChangeQueue>, told: Counter) -> Self {
        Self {
            feed,
            queue,
            changes: Changes::default(),
            arena: Arena::default(),
            told,
            warned_at: None,
        }
    }

    /// Logs the cause twice a minute at most.
    fn give_up_keys(&mut self, partition: &Partition, offset: i64, cause: &str) {
        self.changes.is_unknown = true;
        if self.warned_at.is_none_or(|at| at.elapsed().as_secs() > 30) {
            self.warned_at = Some(Instant::now());
            tracing::warn!(table = %self.feed.name, %partition, offset, "any row may have changed, so all are read again: {cause}");
        }
    }
}

impl Subscriber for ChangedKeys {
    fn restart(&mut self) {
        self.changes.is_unknown = true;
    }

    fn record(&mut self, partition: &Partition, record: &Record) -> Result<(), ServiceError> {
        self.arena.clear();
        let event = match self.feed.is_upsert {
            true => self.feed.read_key(record, &mut self.arena),
            false => self.feed.read(partition, record, &mut self.arena),
        };
        match event {
            Ok(event) if event.statement.is_some() => {
                self.give_up_keys(partition, record.offset, "the event is DDL or a TRUNCATE");
            }
            Ok(event) => {
                for row in event.rows.iter() {
                    self.changes.keys.push(row.cells, &self.arena);
                }
                self.told.inc();
            }
            Err(error) => self.give_up_keys(partition, record.offset, &error.to_string()),
        }
        Ok(())
    }

    fn flush(&mut self, caught_up: Option<Instant>) -> Result<(), ServiceError> {
        self.changes.complete_at = caught_up;
        if !self.changes.is_empty() {
            self.queue.add(&std::mem::take(&mut self.changes));
        }
        Ok(())
    }
}
