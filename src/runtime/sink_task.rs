//! Runs one output's writer: buffers chunks, flushes them, and waits out outages.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::flush::{ChunkAck, Flush};
use crate::delivery::MemoryBudget;
use crate::error::{Retry, ServiceError};
use crate::sink::{Buffering, Chunk, Outcome, Output, Writer};
use crate::telemetry::{self, Counter, Histogram};

/// Workers wait once the next flush has all its rows and this many bytes. More would only take memory.
const BACKLOG_BYTES: usize = 4 << 20;

/// What has been submitted since the last flush began.
#[derive(Clone, Copy, Default)]
struct Backlog {
    rows: usize,
    bytes: usize,
}

/// The way into a running output.
#[derive(Clone)]
pub struct SinkHandle {
    queue: mpsc::UnboundedSender<(Chunk, oneshot::Sender<ChunkAck>)>,
    backlog: watch::Sender<Backlog>,
    flush_rows: usize,
}

impl SinkHandle {
    /// Waits while a whole flush is ready behind the one in progress. The answer never comes if the task has ended.
    pub async fn submit(&self, chunk: Chunk) -> oneshot::Receiver<ChunkAck> {
        let mut backlog = self.backlog.subscribe();
        let has_room = |backlog: &Backlog| {
            backlog.rows < self.flush_rows.max(1) || backlog.bytes < BACKLOG_BYTES
        };
        tokio::select! {
            biased;
            _ = backlog.wait_for(has_room) => {}
            () = self.queue.closed() => {}
        }
        let (reply, ack) = oneshot::channel();
        // One step, so that the task never takes a chunk that is not counted yet.
        self.backlog.send_modify(|backlog| {
            backlog.rows += chunk.len();
            backlog.bytes += chunk.size() + chunk.records_size();
            let _ = self.queue.send((chunk, reply));
        });
        ack
    }
}

pub struct SinkTask {
    output: Arc<dyn Output>,
    queue: mpsc::UnboundedReceiver<(Chunk, oneshot::Sender<ChunkAck>)>,
    backlog: watch::Sender<Backlog>,
    budget: Arc<MemoryBudget>,
    retry: Retry,
    stops_at_refusal: bool,
    rows_out: Counter,
    flush_seconds: Histogram,
}

impl SinkTask {
    pub fn new(
        name: &str,
        output: Arc<dyn Output>,
        budget: Arc<MemoryBudget>,
        outage_timeout: Option<Duration>,
        stops_at_refusal: bool,
    ) -> (Self, SinkHandle) {
        let (sender, queue) = mpsc::unbounded_channel();
        let buffering = output.buffering();
        let backlog = watch::Sender::new(Backlog::default());
        let handle = SinkHandle {
            queue: sender,
            backlog: backlog.clone(),
            flush_rows: buffering.rows,
        };
        let labels = [("table", name)];
        let task = Self {
            retry: Retry::new(
                format!("sink {name}"),
                buffering.max_retries,
                outage_timeout,
            ),
            rows_out: telemetry::counter("rows_out", "Rows that are durable in a sink", &labels),
            flush_seconds: telemetry::histogram(
                "sink_flush_seconds",
                "The time of a flush, retries included",
                &labels,
            ),
            output,
            queue,
            backlog,
            budget,
            stops_at_refusal,
        };
        (task, handle)
    }

    pub async fn verify(&self) -> Result<(), ServiceError> {
        self.retry.run(|| self.output.check_at_start()).await
    }

    pub async fn open(&self) -> Result<Box<dyn Writer>, ServiceError> {
        self.retry.run(|| self.output.open()).await
    }

    /// Writes until every handle is gone or a refusal stops the run.
    pub async fn run(mut self, mut writer: Box<dyn Writer>) -> Result<(), ServiceError> {
        let buffering = self.output.buffering();
        while let Some(flush) = self.gather(buffering).await {
            let started = Instant::now();
            let has_refused = self.flush(&mut *writer, flush).await?;
            self.flush_seconds.observe(started.elapsed().as_secs_f64());
            if has_refused && self.stops_at_refusal {
                break;
            }
        }
        Ok(())
    }

    async fn gather(&mut self, buffering: Buffering) -> Option<Flush> {
        let mut flush = Flush::default();
        let mut rows = flush.add(self.queue.recv().await?);
        let due = buffering.interval.map(|interval| Instant::now() + interval);
        while rows < buffering.rows {
            tokio::select! {
                biased;
                next = self.queue.recv() => match next {
                    Some(next) => rows += flush.add(next),
                    None => break,
                },
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => break,
                () = self.budget.flush_requested() => break,
            }
        }
        self.backlog.send_modify(|backlog| {
            while let Ok(next) = self.queue.try_recv() {
                flush.add(next);
            }
            *backlog = Backlog::default();
        });
        Some(flush)
    }

    /// True if a row was refused.
    async fn flush(&self, writer: &mut dyn Writer, mut flush: Flush) -> Result<bool, ServiceError> {
        let mut attempts = self.retry.begin();
        let mut has_refused = false;
        loop {
            flush.drop_lost_rows();
            if flush.is_empty() {
                return Ok(has_refused);
            }
            let chunks = flush.next_write(writer.max_rows().max(1));
            let count = chunks.len();
            let (refusals, is_durable) = match writer.write(chunks).await {
                Ok(Outcome::Durable(refusals)) => (refusals, true),
                Ok(Outcome::RolledBack(refusals)) => (refusals, false),
                Err(error) => {
                    sleep(attempts.pause_after(error)?).await;
                    continue;
                }
            };
            has_refused |= !refusals.is_empty();
            flush.set_aside(refusals, self.stops_at_refusal);
            if is_durable {
                self.rows_out.inc_by(flush.acknowledge(count) as u64);
                attempts = self.retry.begin();
            }
        }
    }
}
