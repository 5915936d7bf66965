//! Runs one sink on a thread of its own: buffers chunks, flushes them, and waits out outages.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Buffering, Chunk, Outcome, Refusal, Sink, Writer};
use crate::error::{Retry, ServiceError};
use crate::source::Control;
use crate::telemetry::{self, Counter, Histogram};
use crate::value::RecordError;

/// A chunk's refused records. All its other rows are durable, or, where a refusal stops the run, those before the first.
pub type Receipt = Vec<(u32, RecordError)>;

struct Delivery {
    chunk: Chunk,
    reply: oneshot::Sender<Receipt>,
}

/// The way into a running sink.
#[derive(Clone)]
pub struct Inlet(mpsc::UnboundedSender<Delivery>);

impl Inlet {
    /// The receipt never comes if the chunk is given up.
    pub fn submit(&self, chunk: Chunk) -> oneshot::Receiver<Receipt> {
        let (reply, receipt) = oneshot::channel();
        let _ = self.0.send(Delivery { chunk, reply });
        receipt
    }
}

pub struct Driver {
    sink: Arc<dyn Sink>,
    queue: mpsc::UnboundedReceiver<Delivery>,
    control: Arc<Control>,
    retry: Retry,
    stops_at_refusal: bool,
    rows_out: Counter,
    flush_seconds: Histogram,
}

impl Driver {
    pub fn new(
        name: &str,
        sink: Arc<dyn Sink>,
        control: Arc<Control>,
        outage_timeout: Option<std::time::Duration>,
        stops_at_refusal: bool,
    ) -> (Self, Inlet) {
        let (inlet, queue) = mpsc::unbounded_channel();
        let driver = Self {
            retry: Retry::new(
                format!("sink {name}"),
                sink.buffering().max_retries,
                outage_timeout,
            ),
            rows_out: telemetry::counter(
                "rows_out",
                "Rows that are durable in a sink",
                &[("table", name)],
            ),
            flush_seconds: telemetry::histogram(
                "sink_flush_seconds",
                "The time of a flush, retries included",
                &[("table", name)],
            ),
            sink,
            queue,
            control,
            stops_at_refusal,
        };
        (driver, Inlet(inlet))
    }

    /// Opens the sink, calls `opened`, and writes until every inlet is gone or a refusal stops the run.
    pub async fn run(mut self, opened: impl FnOnce()) -> Result<(), ServiceError> {
        let sink = Arc::clone(&self.sink);
        let mut writer = self.retry.run(|| sink.open()).await?;
        opened();
        let buffering = sink.buffering();
        while let Some(deliveries) = self.gather(buffering).await {
            let started = Instant::now();
            let refused = self.flush(&mut *writer, deliveries).await?;
            self.flush_seconds.observe(started.elapsed().as_secs_f64());
            if refused && self.stops_at_refusal {
                break;
            }
        }
        Ok(())
    }

    async fn gather(&mut self, buffering: Buffering) -> Option<Vec<Delivery>> {
        let mut deliveries = vec![self.queue.recv().await?];
        let mut rows = deliveries[0].chunk.len();
        let due = buffering.interval.map(|interval| Instant::now() + interval);
        loop {
            let next = match self.queue.try_recv() {
                Ok(waiting) => Some(waiting),
                Err(_) if rows >= buffering.rows => None,
                Err(_) => tokio::select! {
                    next = self.queue.recv() => next,
                    () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => None,
                    () = self.control.hurried() => None,
                },
            };
            let Some(next) = next else {
                return Some(deliveries);
            };
            rows += next.chunk.len();
            deliveries.push(next);
        }
    }

    /// True if a row was refused.
    async fn flush(
        &self,
        writer: &mut dyn Writer,
        deliveries: Vec<Delivery>,
    ) -> Result<bool, ServiceError> {
        let (mut chunks, replies): (Vec<_>, Vec<_>) = deliveries
            .into_iter()
            .map(|delivery| (delivery.chunk, delivery.reply))
            .unzip();
        let mut receipts = vec![Receipt::new(); chunks.len()];
        let mut attempts = self.retry.begin();
        let mut written = 0;
        loop {
            for chunk in chunks[written..]
                .iter_mut()
                .filter(|chunk| !chunk.is_held())
            {
                chunk.retain(|batch, record| batch.lease(record).is_held());
            }
            written += chunks[written..]
                .iter()
                .take_while(|chunk| chunk.is_empty())
                .count();
            if written == chunks.len() {
                break;
            }
            let end = written + writer.portion(&chunks[written..]);
            let (refusals, durable) = match writer.write(&chunks[written..end]).await {
                Ok(Outcome::Durable(refusals)) => (refusals, true),
                Ok(Outcome::RolledBack(refusals)) => (refusals, false),
                Err(error) => {
                    sleep(attempts.pause_after(error)?).await;
                    continue;
                }
            };
            for Refusal {
                chunk,
                record,
                error,
            } in refusals
            {
                receipts[written + chunk].push((record, error));
            }
            self.set_aside(&mut chunks, &mut receipts);
            if durable {
                written = end.min(chunks.len());
                attempts = self.retry.begin();
            }
        }
        self.rows_out
            .inc_by(chunks.iter().map(|chunk| chunk.len() as u64).sum());
        let refused = receipts.iter().any(|receipt| !receipt.is_empty());
        for (reply, receipt) in replies.into_iter().zip(receipts).take(chunks.len()) {
            let _ = reply.send(receipt);
        }
        Ok(refused)
    }

    /// Moves refused records from the chunks to their receipts. Where they stop the run, all that follows goes too.
    fn set_aside(&self, chunks: &mut Vec<Chunk>, receipts: &mut [Receipt]) {
        for (index, receipt) in receipts
            .iter_mut()
            .enumerate()
            .filter(|(_, receipt)| !receipt.is_empty())
        {
            receipt.sort_by_key(|(record, _)| *record);
            if self.stops_at_refusal {
                chunks[index].retain(|_, record| record < receipt[0].0);
                return chunks.truncate(index + 1);
            }
            chunks[index].retain(|_, record| {
                receipt
                    .binary_search_by_key(&record, |(refused, _)| *refused)
                    .is_err()
            });
        }
    }
}
