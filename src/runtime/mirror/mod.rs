//! A worker's part in a pipeline file's job: events go straight to the sink, and a partition waits if its next one must.

mod translate;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use translate::{Hold, Stop, Translator};

use super::transform::Transformed;
use crate::error::{Retry, ServiceError};
use crate::format::Producer;
use crate::plan::Mirror;
use crate::sink::Sink;
use crate::source::{Batch, Control, Lease, Routes};
use crate::telemetry::Stall;

/// How often a waiting partition asks the sink again, where another copy may have recorded the explanation.
const RETRY: Duration = Duration::from_millis(500);
/// How many bytes a worker's waiting partitions may hold while it looks for DDL behind their first records.
const READ_AHEAD: usize = 64 << 20;

/// What all workers share.
pub struct Mirroring {
    pub rules: Mirror,
    pub producer: Producer,
    pub routes: Routes,
    pub sink: Arc<dyn Sink>,
    pub retry: Retry,
    pub stops_at_bad_record: bool,
}

/// A partition whose first record is held back. Its records are kept outside the byte budget, so that the others flow on.
struct Waiting {
    /// Never empty, and all of one lease.
    batches: VecDeque<Batch>,
    hold: Hold,
    /// How many of the batches have been searched for DDL.
    searched: usize,
    /// Counted in retries, so that an outage of the sink uses none of the patience.
    waited: Duration,
    due: Instant,
    stall: Stall,
}

impl Waiting {
    fn lease(&self) -> &Lease {
        self.batches[0].lease(0)
    }
}

struct Feed<'a, H> {
    translator: Translator<'a>,
    shared: &'a Mirroring,
    waiting: Vec<Waiting>,
    /// Gives rows to the sink. False once the worker has halted.
    hand_over: H,
    halted: bool,
}

impl Mirroring {
    pub async fn feed(
        &self,
        mut queue: UnboundedReceiver<Batch>,
        control: &Arc<Control>,
        hand_over: impl AsyncFnMut(Transformed) -> bool,
    ) -> Result<(), ServiceError> {
        let mut feed = Feed {
            translator: Translator::new(self)?,
            shared: self,
            waiting: Vec::new(),
            hand_over,
            halted: false,
        };
        while !feed.halted {
            feed.waiting.retain(|waiting| waiting.lease().is_held());
            let next = feed
                .waiting
                .iter()
                .enumerate()
                .map(|(index, waiting)| (waiting.due, index))
                .min();
            let (due, index) = next.unwrap_or((Instant::now(), 0));
            tokio::select! {
                () = sleep_until(due), if next.is_some() && control.deadline().is_none() => feed.retry(index, control).await?,
                batch = queue.recv() => match batch {
                    Some(batch) => feed.take(Arc::new(batch)).await?,
                    None => break,
                },
            }
            feed.read_ahead().await?;
            // Lets earlier batches be acknowledged, even if the queue never runs dry.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

impl<H: AsyncFnMut(Transformed) -> bool> Feed<'_, H> {
    async fn take(&mut self, batch: Arc<Batch>) -> Result<(), ServiceError> {
        for (lease, records) in batch
            .runs(0..batch.len())
            .filter(|(lease, _)| lease.is_held())
        {
            if let Some(waiting) = self
                .waiting
                .iter_mut()
                .find(|waiting| std::ptr::eq(waiting.lease(), lease))
            {
                waiting.batches.push_back(batch.copy(records));
            } else if let Some((record, hold)) = self.pass(&batch, records.clone()).await? {
                let mut stall = Stall::new(&lease.partition.to_string());
                stall.because(&hold.reason);
                let (batches, due) = (
                    [batch.copy(record..records.end)].into(),
                    Instant::now() + RETRY,
                );
                self.waiting.push(Waiting {
                    batches,
                    hold,
                    searched: 0,
                    waited: Duration::ZERO,
                    due,
                    stall,
                });
            }
        }
        Ok(())
    }

    /// Pauses the waiting partitions, but for those that carry DDL: Canal's first. There a row that is older than the
    /// stored table comes before the statement that explains it.
    async fn read_ahead(&mut self) -> Result<(), ServiceError> {
        let held: usize = self
            .waiting
            .iter()
            .flat_map(|waiting| &waiting.batches)
            .map(Batch::size)
            .sum();
        for waiting in &mut self.waiting {
            let carries_ddl =
                self.shared.producer == Producer::Canal && waiting.lease().partition.number == 0;
            waiting
                .lease()
                .set_paused(!carries_ddl || held > READ_AHEAD);
            for batch in waiting
                .batches
                .range(waiting.searched..)
                .filter(|_| carries_ddl)
            {
                self.translator
                    .anticipate(&waiting.hold.table, batch)
                    .await?;
            }
            waiting.searched = waiting.batches.len();
        }
        Ok(())
    }

    async fn retry(&mut self, index: usize, control: &Arc<Control>) -> Result<(), ServiceError> {
        let (mut waiting, patience) = (self.waiting.swap_remove(index), self.shared.rules.patience);
        waiting.waited += RETRY;
        while let Some(batch) = waiting.batches.pop_front() {
            let batch = Arc::new(batch.within(control));
            let held = self.pass(&batch, 0..batch.len()).await?;
            if !matches!(held, Some((0, _))) {
                (waiting.waited, waiting.searched) = (Duration::ZERO, 0);
            }
            let Some((record, hold)) = held else {
                batch.lease(0).set_paused(!waiting.batches.is_empty());
                continue;
            };
            if waiting.waited >= patience {
                let (partition, offset) = (&batch.lease(0).partition, batch.record(0).offset);
                let waited = format!(
                    "{partition} offset {offset} has waited for schema-change.timeout ({patience:?})"
                );
                return Err(ServiceError::Fatal(format!("{waited}: {}", hold.reason)));
            }
            waiting.stall.because(&hold.reason);
            waiting.batches.push_front(batch.copy(record..batch.len()));
            self.waiting.push(Waiting {
                hold,
                due: Instant::now() + RETRY,
                ..waiting
            });
            break;
        }
        Ok(())
    }

    /// Hands over the records of one partition, up to the first that must wait, which it returns with the reason.
    async fn pass(
        &mut self,
        batch: &Arc<Batch>,
        records: std::ops::Range<u32>,
    ) -> Result<Option<(u32, Hold)>, ServiceError> {
        if self.halted {
            return Ok(None);
        }
        let (done, stop) = self.translator.translate(batch, records).await;
        let next = done.records.end;
        self.halted = !done.records.is_empty() && !(self.hand_over)(done).await;
        match stop {
            Some(Stop::Held(hold)) if !self.halted => Ok(Some((next, hold))),
            Some(Stop::Failed(failure)) if !self.halted => Err(failure),
            _ => Ok(None),
        }
    }
}
