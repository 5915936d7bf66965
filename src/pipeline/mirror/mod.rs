//! A worker's part in a pipeline file's job: events go straight to the sink, and a partition waits if its next one must.

mod translate;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use translate::{Stop, Translator};

use super::transform::Transformed;
use crate::failure::{Failure, Retry};
use crate::format::Producer;
use crate::plan::Mirror;
use crate::sink::Sink;
use crate::source::{Batch, Control, Lease};
use crate::telemetry::Stall;

/// How often a waiting partition asks the sink again, where another copy may have recorded the explanation.
const RETRY: Duration = Duration::from_millis(500);

/// What all workers share.
pub struct Mirroring {
    pub rules: Mirror,
    pub producer: Producer,
    pub sink: Arc<dyn Sink>,
    pub retry: Retry,
    pub stops_at_bad_record: bool,
}

/// A partition that is paused. Its records are kept outside the byte budget, so that the others flow on.
struct Waiting {
    /// Never empty, and all of one lease.
    batches: VecDeque<Batch>,
    /// When the first record was first held back.
    since: Instant,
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
    patience: Duration,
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
    ) -> Result<(), Failure> {
        let (translator, patience) = (Translator::new(self)?, self.rules.patience);
        let mut feed = Feed { translator, patience, waiting: Vec::new(), hand_over, halted: false };
        while !feed.halted {
            feed.waiting.retain(|waiting| waiting.lease().is_held());
            let next = feed.waiting.iter().enumerate().map(|(index, waiting)| (waiting.due, index)).min();
            let (due, index) = next.unwrap_or((Instant::now(), 0));
            tokio::select! {
                () = sleep_until(due), if next.is_some() && control.deadline().is_none() => feed.retry(index, control).await?,
                batch = queue.recv() => match batch {
                    Some(batch) => feed.take(Arc::new(batch)).await?,
                    None => break,
                },
            }
            // Lets earlier batches be acknowledged, even if the queue never runs dry.
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}

impl<H: AsyncFnMut(Transformed) -> bool> Feed<'_, H> {
    async fn take(&mut self, batch: Arc<Batch>) -> Result<(), Failure> {
        for (lease, records) in batch.runs(0..batch.len()).filter(|(lease, _)| lease.is_held()) {
            if let Some(waiting) = self.waiting.iter_mut().find(|waiting| std::ptr::eq(waiting.lease(), lease)) {
                waiting.batches.push_back(batch.copy(records));
            } else if let Some((record, reason)) = self.pass(&batch, records.clone(), false).await? {
                lease.set_paused(true);
                let (now, mut stall) = (Instant::now(), Stall::new(&lease.partition.to_string()));
                stall.because(&reason);
                let batches = [batch.copy(record..records.end)].into();
                self.waiting.push(Waiting { batches, since: now, due: now + RETRY, stall });
            }
        }
        Ok(())
    }

    async fn retry(&mut self, index: usize, control: &Arc<Control>) -> Result<(), Failure> {
        let mut waiting = self.waiting.swap_remove(index);
        while let Some(batch) = waiting.batches.pop_front() {
            let batch = Arc::new(batch.within(control));
            // A doubt is settled sooner than a contradiction. Only the record that has waited gets the benefit.
            let resolute = waiting.since.elapsed() >= self.patience / 4;
            let Some((record, reason)) = self.pass(&batch, 0..batch.len(), resolute).await? else {
                waiting.since = Instant::now();
                batch.lease(0).set_paused(!waiting.batches.is_empty());
                continue;
            };
            if record > 0 {
                waiting.since = Instant::now();
            } else if waiting.since.elapsed() >= self.patience {
                let (partition, offset, patience) = (&batch.lease(0).partition, batch.record(0).offset, self.patience);
                let waited = format!("{partition} offset {offset} has waited for schema-change.timeout ({patience:?})");
                return Err(Failure::Fatal(format!("{waited}: {reason}")));
            }
            waiting.stall.because(&reason);
            waiting.batches.push_front(batch.copy(record..batch.len()));
            self.waiting.push(Waiting { due: Instant::now() + RETRY, ..waiting });
            break;
        }
        Ok(())
    }

    /// Hands over the records of one partition, up to the first that must wait, which it returns with the reason.
    async fn pass(
        &mut self,
        batch: &Arc<Batch>,
        records: std::ops::Range<u32>,
        resolute: bool,
    ) -> Result<Option<(u32, String)>, Failure> {
        if self.halted {
            return Ok(None);
        }
        let (done, stop) = self.translator.translate(batch, records, resolute).await;
        let next = done.records.end;
        self.halted = !done.records.is_empty() && !(self.hand_over)(done).await;
        match stop {
            Some(Stop::Held(reason)) if !self.halted => Ok(Some((next, reason))),
            Some(Stop::Failed(failure)) if !self.halted => Err(failure),
            _ => Ok(None),
        }
    }
}
