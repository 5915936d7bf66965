//! One worker: transforms a few batches at a time, hands them to the sinks in order, and acknowledges what became durable.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::{StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::mirror::Mirroring;
use super::transform::{Transform, Transformed};
use super::verdict::Verdict;
use super::{BadRecord, Halt};
use crate::error::ServiceError;
use crate::sink::{Chunk, DeadLetters, Inlet, Receipt};
use crate::source::{Batch, Control};
use crate::telemetry::{self, Counter};
use crate::value::{RecordError, RowKind, RowTag};

/// How many batches may wait for their lookups at once.
const BATCHES_IN_PROGRESS: usize = 8;

pub enum Work {
    Script(Transform),
    Mirror(Mirroring),
}

/// What all workers share.
pub struct Workshop {
    work: Work,
    sinks: Vec<Inlet>,
    dead_letters: Option<(Inlet, DeadLetters)>,
    control: Arc<Control>,
    verdict: Arc<Verdict>,
    bad_records: Counter,
    set_aside: AtomicU64,
}

impl Workshop {
    pub fn new(
        work: Work,
        sinks: Vec<Inlet>,
        dead_letters: Option<(Inlet, DeadLetters)>,
        control: Arc<Control>,
        verdict: Arc<Verdict>,
    ) -> Self {
        let bad_records =
            telemetry::counter("records_bad", "Records that became dead letters", &[]);
        Self {
            work,
            sinks,
            dead_letters,
            control,
            verdict,
            bad_records,
            set_aside: AtomicU64::new(0),
        }
    }
}

pub struct Worker {
    shop: Arc<Workshop>,
    /// Bytes of encoded rows that may be on their way to the sinks.
    output_room: Arc<Semaphore>,
    output_budget: usize,
    bad_in_a_row: Cell<u64>,
    halted: Cell<bool>,
}

/// Records whose rows the sinks have been given.
struct Pending {
    batch: Arc<Batch>,
    records: Range<u32>,
    bad: BTreeMap<u32, (&'static str, RecordError)>,
    receipts: Vec<oneshot::Receiver<Receipt>>,
    _room: Option<OwnedSemaphorePermit>,
}

impl Worker {
    pub fn new(shop: Arc<Workshop>) -> Self {
        let output_budget = (shop.control.budget() * 2).min(1 << 30);
        let output_room = Arc::new(Semaphore::new(output_budget));
        Self {
            shop,
            output_room,
            output_budget,
            bad_in_a_row: Cell::new(0),
            halted: Cell::new(false),
        }
    }

    pub async fn run(self, queue: mpsc::UnboundedReceiver<Batch>) -> Result<(), ServiceError> {
        let (pending, mut settling) = mpsc::unbounded_channel();
        let settle = async {
            while let Some(pending) = settling.recv().await {
                self.settle(pending).await;
            }
        };
        let feed = async {
            match &self.shop.work {
                Work::Script(transform) => self.feed(transform, queue, pending).await,
                Work::Mirror(mirroring) => {
                    let worker = &self;
                    let hand_over = async move |done| {
                        pending.send(worker.hand_over(done).await).is_ok() && !worker.halted.get()
                    };
                    let fed = mirroring.feed(queue, &self.shop.control, hand_over).await;
                    fed.unwrap_or_else(|error| self.halt(error.into()));
                }
            }
        };
        tokio::join!(feed, settle);
        Ok(())
    }

    async fn feed(
        &self,
        transform: &Transform,
        queue: mpsc::UnboundedReceiver<Batch>,
        pending: mpsc::UnboundedSender<Pending>,
    ) {
        let batches = stream::unfold(queue, async |mut queue| {
            let mut batch = queue.recv().await?;
            while !batch.is_full()
                && let Ok(next) = queue.try_recv()
            {
                batch.absorb(next);
            }
            Some((Arc::new(batch), queue))
        });
        let transformed =
            batches.map(async |batch| (transform.apply(&batch, 0..batch.len()).await, batch));
        let mut transformed = std::pin::pin!(transformed.buffered(BATCHES_IN_PROGRESS));
        while let Some((whole, batch)) = transformed.next().await {
            let (mut next, mut start, mut part) = (whole, 0, batch.len());
            while !self.halted.get() {
                match next {
                    Ok(Some(done)) => {
                        start = done.records.end;
                        let _ = pending.send(self.hand_over(done).await);
                    }
                    Ok(None) => part = part.div_ceil(2),
                    Err(error) => return self.halt(error.into()),
                }
                if start == batch.len() {
                    break;
                }
                next = transform
                    .apply(&batch, start..batch.len().min(start + part))
                    .await;
            }
            if self.halted.get() {
                break;
            }
            // Lets earlier batches be acknowledged, even if the queue never runs dry.
            tokio::task::yield_now().await;
        }
    }

    async fn hand_over(
        &self,
        Transformed {
            batch,
            records,
            chunks,
            bad,
        }: Transformed,
    ) -> Pending {
        let bytes = chunks
            .iter()
            .map(|chunk| chunk.bytes().len())
            .sum::<usize>()
            .min(self.output_budget);
        let hurry =
            (self.output_room.available_permits() < bytes).then(|| self.shop.control.hurry());
        let room = Arc::clone(&self.output_room)
            .acquire_many_owned(bytes as u32)
            .await
            .ok();
        drop(hurry);
        let filled = chunks
            .into_iter()
            .zip(&self.shop.sinks)
            .filter(|(chunk, _)| !chunk.is_empty());
        let receipts = filled.map(|(chunk, sink)| sink.submit(chunk)).collect();
        if let (Some((record, (_, error))), None) = (bad.first_key_value(), &self.shop.dead_letters)
        {
            self.halt(Halt::BadRecord(BadRecord::new(
                &batch,
                *record,
                error.clone(),
                None,
            )));
        }
        Pending {
            batch,
            records,
            bad,
            receipts,
            _room: room,
        }
    }

    async fn settle(
        &self,
        Pending {
            batch,
            mut records,
            mut bad,
            receipts,
            _room,
        }: Pending,
    ) {
        for receipt in receipts {
            let Ok(refused) = receipt.await else {
                self.halted.set(true);
                return self.shop.verdict.stopped().await;
            };
            for (record, error) in refused {
                bad.entry(record).or_insert(("sink", error));
            }
        }
        let (mut letters, mut after_last_bad) = (
            Chunk::new(Arc::clone(&batch), records.clone(), 0),
            records.start,
        );
        for (&record, (stage, error)) in &bad {
            let in_a_row = if record == after_last_bad {
                self.bad_in_a_row.get() + 1
            } else {
                1
            };
            self.bad_in_a_row.set(in_a_row);
            after_last_bad = record + 1;
            match self.admit(in_a_row) {
                Ok(format) => {
                    let _ = letters.push(
                        RowTag {
                            record,
                            kind: RowKind::Insert,
                        },
                        |out| {
                            format.write(
                                &batch.lease(record).partition,
                                &batch.record(record),
                                stage,
                                error,
                                out,
                            );
                            Ok(0)
                        },
                    );
                }
                Err(limit) => {
                    self.halt(Halt::BadRecord(BadRecord::new(
                        &batch,
                        record,
                        error.clone(),
                        limit,
                    )));
                    records.end = record;
                    break;
                }
            }
        }
        if after_last_bad < records.end {
            self.bad_in_a_row.set(0);
        }
        match &self.shop.dead_letters {
            Some((inlet, _)) if !letters.is_empty() => {
                tracing::warn!("bad records are being set aside; each dead letter says why");
                let (shop, count, receipt) =
                    (Arc::clone(&self.shop), letters.len(), inlet.submit(letters));
                tokio::task::spawn_local(async move {
                    match receipt.await.as_deref() {
                        Ok([]) => {
                            shop.bad_records.inc_by(count as u64);
                            batch.acknowledge(records);
                        }
                        Ok([(_, error), ..]) => shop.verdict.halt(
                            ServiceError::Fatal(format!("a dead letter was refused: {error}"))
                                .into(),
                        ),
                        Err(_) => shop.verdict.stopped().await,
                    }
                });
            }
            _ => batch.acknowledge(records),
        }
    }

    /// Where one more bad record may go, or else the limit that it meets.
    fn admit(&self, in_a_row: u64) -> Result<&DeadLetters, Option<String>> {
        let (_, letters) = self.shop.dead_letters.as_ref().ok_or(None)?;
        let in_all = self.shop.set_aside.fetch_add(1, Ordering::Relaxed) + 1;
        match letters.stop_at {
            Some(limit) if in_all >= limit => Err(Some(format!(
                "That makes {in_all} bad records, and chunjun.dirty-data.max-rows is {limit}."
            ))),
            _ if in_a_row > letters.max_in_a_row => Err(Some(format!(
                "That makes {in_a_row} bad records in a row, and dead-letter.max-records is {}.",
                letters.max_in_a_row
            ))),
            _ => Ok(letters),
        }
    }

    fn halt(&self, halt: Halt) {
        self.halted.set(true);
        self.shop.verdict.halt(halt);
    }
}
