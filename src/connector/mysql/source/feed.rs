//! One session's records on their way to the workers, and how far they are durable.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::keeper::{EPOCH, Keeper, Keeping};
use super::monitor::Monitor;
use super::state::{Bookmark, BookmarkedRows, State};
use crate::delivery::{Batcher, Checkpoint, PartitionId, Record, RecordContext, Slot};
use crate::error::ServiceError;
use crate::sink::PositionMark;

/// How many bytes are pushed between two looks at the memory budget.
const UNCHECKED_BYTES: usize = 256 << 10;
/// What a record takes besides its payload.
const RECORD_BYTES: usize = 64;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How often a position is saved that no sink saves with its rows.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// Payloads that will share a context.
#[derive(Default)]
pub struct Payloads {
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Payloads {
    /// Makes a payload of the bytes that have been appended since the last one, and returns them.
    pub fn finish(&mut self) -> &[u8] {
        let start = self.ends.last().copied().unwrap_or(0);
        self.ends.push(self.bytes.len());
        &self.bytes[start..]
    }

    /// Drops those bytes.
    pub fn discard(&mut self) {
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(4 << 20);
        self.ends.clear();
    }
}

pub struct Feed<'a> {
    batcher: &'a mut Batcher,
    keeper: &'a Keeper,
    monitor: &'a Monitor,
    id: PartitionId,
    slot: Slot,
    next_offset: i64,
    unchecked_bytes: usize,
    /// From the one of the last durable record on.
    bookmarks: VecDeque<Arc<Bookmark>>,
    saved_offset: i64,
    saved_at: Instant,
    /// When the last record was pushed, give or take a tick.
    quiet_since: Option<Instant>,
}

impl<'a> Feed<'a> {
    pub fn new(
        batcher: &'a mut Batcher,
        keeper: &'a Keeper,
        monitor: &'a Monitor,
        first_offset: i64,
    ) -> Self {
        let id = PartitionId::of_log(&keeper.name);
        Self {
            slot: batcher.assign_with_id(
                id.partition.clone(),
                Some(id.clone()),
                Checkpoint::at(first_offset),
            ),
            batcher,
            keeper,
            monitor,
            id,
            next_offset: first_offset,
            unchecked_bytes: 0,
            bookmarks: VecDeque::new(),
            saved_offset: first_offset,
            saved_at: Instant::now(),
            quiet_since: None,
        }
    }

    /// Whether no sink can hold rows from beyond the stored position.
    pub fn is_atomic(&self) -> bool {
        self.keeper.kind == Keeping::WithAllRows
    }

    /// `state` is as it was before these records. The payloads are cleared.
    pub fn push(
        &mut self,
        state: &State,
        rows: Option<BookmarkedRows>,
        payloads: &mut Payloads,
        time: i64,
    ) {
        let mut start = 0;
        let each = payloads
            .ends
            .iter()
            .map(|end| Some(&payloads.bytes[std::mem::replace(&mut start, *end)..*end]));
        self.push_records(state, rows, each, time);
        payloads.clear();
    }

    /// Adds a record that only moves the position.
    pub fn mark(&mut self, state: &State) {
        self.push_records(state, None, [None].into_iter(), state.progress.clock);
    }

    fn push_records<'p>(
        &mut self,
        state: &State,
        rows: Option<BookmarkedRows>,
        payloads: impl ExactSizeIterator<Item = Option<&'p [u8]>>,
        time: i64,
    ) {
        if payloads.len() == 0 {
            return;
        }
        let bookmark = Arc::new(Bookmark {
            state: state.clone(),
            first_offset: self.next_offset,
            rows,
        });
        self.bookmarks.push_back(Arc::clone(&bookmark));
        let context: Arc<dyn RecordContext> = bookmark;
        for payload in payloads {
            let record = Record {
                offset: self.next_offset,
                payload,
                timestamp: Some(time),
                context: Some(&context),
                ..Record::default()
            };
            self.batcher.push(self.slot, &record);
            self.next_offset += 1;
            self.unchecked_bytes += payload.map_or(0, <[u8]>::len) + RECORD_BYTES;
        }
        self.quiet_since = None;
    }

    /// Counts an event that gave no record, so that a long run of them does not hold up the checks.
    pub fn pass(&mut self) {
        self.unchecked_bytes += RECORD_BYTES;
    }

    pub fn needs_room(&self) -> bool {
        self.unchecked_bytes >= UNCHECKED_BYTES
    }

    pub async fn wait_for_room(&mut self) -> Result<(), ServiceError> {
        self.unchecked_bytes = 0;
        loop {
            self.tick()?;
            // A request to stop is seen only while this task yields.
            tokio::task::yield_now().await;
            if self.batcher.wait_for_room(POLL_INTERVAL) {
                return Ok(());
            }
        }
    }

    /// To be called before a wait for the server.
    pub fn dispatch(&mut self) {
        self.batcher.beat();
        self.batcher.dispatch();
    }

    /// How long no record has been pushed.
    pub fn quiet_time(&mut self) -> Duration {
        self.quiet_since.get_or_insert_with(Instant::now).elapsed()
    }

    /// Waits until all records so far are durable, their position is stored, and it is still this session's.
    pub async fn barrier(&mut self) -> Result<(), ServiceError> {
        while !self.drain() {
            self.tick()?;
            tokio::task::yield_now().await;
        }
        self.save()?;
        let is_own = self.keeper.has_epoch(self.next_offset)?;
        is_own.then_some(()).ok_or_else(|| self.keeper.taken_over())
    }

    /// Ends the session with as much stored as can be by the deadline, and returns whether that is all.
    pub fn close(&mut self, deadline: Instant) -> Result<bool, ServiceError> {
        // The wait ends early if the sinks have nothing left, as after a bad record.
        while !self.batcher.is_fenced()
            && !self
                .batcher
                .drain(deadline.min(Instant::now() + POLL_INTERVAL))
        {
            if Instant::now() >= deadline {
                break;
            }
        }
        self.save()?;
        Ok(self.durable_offset() == self.next_offset)
    }

    fn drain(&mut self) -> bool {
        self.batcher.drain(Instant::now() + 4 * POLL_INTERVAL)
            && self.durable_offset() == self.next_offset
    }

    /// Fails once the session has lost its right to read.
    pub fn tick(&mut self) -> Result<(), ServiceError> {
        self.monitor.check()?;
        if self.batcher.is_fenced() {
            return Err(ServiceError::Outage(
                "the process has stood still, so another copy may have taken over".into(),
            ));
        }
        if self.next_offset % EPOCH > EPOCH / 10 * 9 {
            return Err(ServiceError::Outage(
                "the session has used up its offsets".into(),
            ));
        }
        self.forget_durable();
        if self.saved_at.elapsed() >= SAVE_INTERVAL {
            self.save()?;
        }
        Ok(())
    }

    fn durable_offset(&self) -> i64 {
        let ledger = self.batcher.ledger().lock().unwrap();
        ledger
            .durable_to(&self.id.partition)
            .unwrap_or(self.saved_offset)
    }

    /// Leaves the bookmark of the last durable record first, and returns the offset after that record.
    fn forget_durable(&mut self) -> i64 {
        let durable = self.durable_offset();
        let passed = self
            .bookmarks
            .partition_point(|bookmark| bookmark.first_offset < durable);
        self.bookmarks.drain(..passed.saturating_sub(1));
        durable
    }

    fn save(&mut self) -> Result<(), ServiceError> {
        self.saved_at = Instant::now();
        let offset = self.forget_durable();
        let Some(bookmark) = self
            .bookmarks
            .front()
            .filter(|_| offset > self.saved_offset)
        else {
            return Ok(());
        };
        if matches!(self.keeper.kind, Keeping::AfterRows | Keeping::InMemory) {
            let position = bookmark.position_after(offset - 1);
            self.keeper
                .save(self.saved_offset, &PositionMark { offset, position })?;
        }
        self.saved_offset = offset;
        self.monitor.stored(offset, &bookmark.state.progress.log);
        Ok(())
    }
}

impl Drop for Feed<'_> {
    fn drop(&mut self) {
        self.batcher.release(self.slot);
    }
}
