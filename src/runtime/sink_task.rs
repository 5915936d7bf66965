//! Runs the writer of one at-least-once output: flushes its chunks, and waits out outages.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::buffer::{Buffer, BufferSender, Size, buffer};
use super::flush::{ChunkAck, Flush};
use crate::delivery::MemoryBudget;
use crate::error::{Retry, ServiceError};
use crate::sink::{Chunk, Outcome, Output, Writer};
use crate::telemetry::{self, Counter, Histogram};

type Submission = (Chunk, oneshot::Sender<ChunkAck>);

/// The way into a running output.
pub struct SinkHandle(BufferSender<Submission>);

impl SinkHandle {
    /// Waits while a whole flush is ready behind the one in progress. The answer never comes if the task has ended.
    pub async fn submit(&self, chunk: Chunk) -> oneshot::Receiver<ChunkAck> {
        self.0.wait_for_room().await;
        let size = Size {
            rows: chunk.len(),
            bytes: chunk.size() + chunk.records_size(),
        };
        let (reply, ack) = oneshot::channel();
        self.0.send((chunk, reply), size);
        ack
    }
}

pub struct SinkMetrics {
    pub rows_out: Counter,
    pub flush_seconds: Histogram,
}

impl SinkMetrics {
    pub fn new(table: &str) -> Self {
        let labels = [("table", table)];
        Self {
            rows_out: telemetry::counter("rows_out", "Rows that are durable in a sink", &labels),
            flush_seconds: telemetry::histogram(
                "sink_flush_seconds",
                "The time of a flush, retries included",
                &labels,
            ),
        }
    }
}

pub fn retry_of(name: &str, output: &dyn Output, outage_timeout: Option<Duration>) -> Retry {
    let max_retries = output.buffering().max_retries;
    Retry::new(format!("sink {name}"), max_retries, outage_timeout)
}

pub struct SinkTask {
    output: Arc<dyn Output>,
    buffer: Buffer<Submission>,
    retry: Retry,
    stops_at_refusal: bool,
    metrics: SinkMetrics,
}

impl SinkTask {
    pub fn new(
        name: &str,
        output: Arc<dyn Output>,
        budget: Arc<MemoryBudget>,
        outage_timeout: Option<Duration>,
        stops_at_refusal: bool,
    ) -> (Self, SinkHandle) {
        let (sender, buffer) = buffer(output.buffering(), budget);
        let task = Self {
            retry: retry_of(name, &*output, outage_timeout),
            metrics: SinkMetrics::new(name),
            output,
            buffer,
            stops_at_refusal,
        };
        (task, SinkHandle(sender))
    }

    pub async fn verify(&self) -> Result<(), ServiceError> {
        self.retry.run(|| self.output.check_at_start()).await
    }

    pub async fn open(&self) -> Result<Box<dyn Writer>, ServiceError> {
        self.retry.run(|| self.output.open()).await
    }

    /// Writes until the handle is gone or a refusal stops the run.
    pub async fn run(mut self, mut writer: Box<dyn Writer>) -> Result<(), ServiceError> {
        while let Some(chunks) = self.buffer.next_flush().await {
            let started = Instant::now();
            let has_refused = self.flush(&mut *writer, Flush::new(chunks)).await?;
            let seconds = started.elapsed().as_secs_f64();
            self.metrics.flush_seconds.observe(seconds);
            if has_refused && self.stops_at_refusal {
                break;
            }
        }
        Ok(())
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
                let rows = flush.acknowledge(count);
                self.metrics.rows_out.inc_by(rows as u64);
                attempts = self.retry.begin();
            }
        }
    }
}
