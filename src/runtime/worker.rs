//! The worker loop: transforms a few parts at a time, and hands them to the sinks in their order.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::acknowledge::{Submitted, acknowledge, forward};
use super::inbox::{Inbox, Part};
use super::outcome::{RunError, RunOutcome};
use super::outputs::Outputs;
use super::pending::{Pending, RecordErrors};
use super::program::Program;
use super::retry::Retrier;
use super::transform::{Attempt, Stop, Transform, Transformed};
use crate::delivery::{MemoryBudget, QueuedBatch, Reservation};
use crate::error::ServiceError;
use crate::sink::{Chunk, Target};
use crate::value::RecordError;

/// How many parts may wait for their lookups at once, if each gets [`MIN_PART_BYTES`].
const MAX_PARTS_IN_PROGRESS: usize = 8;
const MIN_PART_BYTES: usize = 2 << 20;
/// Larger parts are no faster.
const MAX_PART_BYTES: usize = 16 << 20;

/// What all workers share.
pub struct WorkerShared {
    pub program: Program,
    pub outputs: Outputs,
    pub budget: Arc<MemoryBudget>,
    pub outcome: Arc<RunOutcome>,
    /// Whether a row with NULL in a sink's NOT NULL column is filtered out. Otherwise its record is bad.
    pub drops_null_rows: bool,
}

/// Returns once the sources have ended or a record has stopped the run, and all that was submitted is acknowledged.
pub async fn run_worker(shared: &WorkerShared, queue: UnboundedReceiver<QueuedBatch>) {
    let (submitted, to_acknowledge) = unbounded_channel();
    let transforming = async {
        let inbox = Inbox::new(
            queue,
            Arc::clone(&shared.budget),
            shared.outcome.shutdown.clone(),
        );
        Worker::new(shared, submitted).run(inbox).await;
    };
    let finishing = async {
        match &shared.outputs.committer {
            Some(committer) => {
                forward(
                    to_acknowledge,
                    committer,
                    &shared.outputs.bad_records,
                    &shared.outcome,
                )
                .await
            }
            None => acknowledge(to_acknowledge, &shared.outputs.bad_records, &shared.outcome).await,
        }
    };
    tokio::join!(transforming, finishing);
}

struct Worker<'a> {
    shared: &'a WorkerShared,
    transform: Transform<'a>,
    retrier: Retrier<'a>,
    submitted: UnboundedSender<Submitted>,
    parts_in_progress: usize,
    /// The memory for one part's rows.
    part_bytes: usize,
    /// How many records are likely to fit in `part_bytes`.
    part_records: Cell<u32>,
}

impl<'a> Worker<'a> {
    fn new(shared: &'a WorkerShared, submitted: UnboundedSender<Submitted>) -> Self {
        let work_bytes = shared.budget.limits().work;
        let parts_in_progress = match shared.program.overlaps_parts() {
            true => (work_bytes / MIN_PART_BYTES).clamp(1, MAX_PARTS_IN_PROGRESS),
            false => 1,
        };
        // Under a retry hint, as many parts again may be looking for their misses.
        let shares = parts_in_progress * (1 + shared.program.retrying_joins().min(1));
        Self {
            retrier: Retrier::new(
                &shared.program,
                &shared.budget,
                &shared.outcome.shutdown,
                parts_in_progress,
            ),
            transform: Transform::new(
                &shared.program,
                shared.outputs.bad_records.stop_the_run(),
                shared.drops_null_rows,
            ),
            shared,
            submitted,
            parts_in_progress,
            part_bytes: (work_bytes / shares).min(MAX_PART_BYTES),
            part_records: Cell::new(u32::MAX),
        }
    }

    /// It reports an error while it still has the records, or a draining source could end the run as if all were well.
    async fn run(&self, mut inbox: Inbox) {
        let mut in_progress = FuturesOrdered::new();
        let mut has_input = true;
        while has_input || !in_progress.is_empty() {
            let has_room = has_input
                && (in_progress.len() < self.parts_in_progress || self.retrier.has_room());
            tokio::select! {
                biased;
                () = self.submitted.closed() => return,
                Some((part, attempt)) = in_progress.next() => {
                    match self.finish(&part, attempt, &mut inbox).await {
                        Ok(ControlFlow::Continue(())) => self.retrier.finish_first(),
                        Ok(ControlFlow::Break(())) => return,
                        Err(error) => return self.shared.outcome.fail(error),
                    }
                    // Lets earlier parts be acknowledged, even if the queue never runs dry.
                    tokio::task::yield_now().await;
                }
                part = self.next_part(&mut inbox), if has_room => {
                    has_input = part.is_some();
                    in_progress.extend(part.map(|part| self.attempt(part, self.retrier.enqueue())));
                    if let Err(error) = self.look_ahead(&mut inbox).await {
                        return self.shared.outcome.fail(error);
                    }
                }
            }
        }
    }

    async fn next_part(&self, inbox: &mut Inbox) -> Option<Part> {
        self.retrier.wait_for_slot().await;
        inbox.next(self.part_records.get()).await
    }

    async fn attempt(
        &self,
        mut part: Part,
        number: usize,
    ) -> (Part, Result<Attempt, ServiceError>) {
        let attempt = self
            .retrier
            .apply_in_queue(&self.transform, &mut part, number, self.part_bytes)
            .await;
        (part, attempt)
    }

    async fn apply(&self, part: &Part, limit: usize) -> Result<Attempt, ServiceError> {
        self.retrier.apply(&self.transform, part, limit).await
    }

    async fn look_ahead(&self, inbox: &mut Inbox) -> Result<(), ServiceError> {
        for part in inbox.take_unsearched() {
            self.transform.look_ahead(&part).await?;
        }
        Ok(())
    }

    /// Submits all of `part`, given the first attempt at it, or leaves the rest with a partition that waits.
    async fn finish(
        &self,
        part: &Part,
        first: Result<Attempt, ServiceError>,
        inbox: &mut Inbox,
    ) -> Result<ControlFlow<()>, RunError> {
        let mut tried = part.clone();
        let mut attempt = first?;
        loop {
            let done = match attempt {
                Attempt::Done(done) => {
                    self.adapt_part_size(&done);
                    let reservation = self
                        .shared
                        .budget
                        .reserve_output(output_bytes(part, &done))
                        .await;
                    Some((done, reservation))
                }
                Attempt::TooLarge if tried.records.len() == 1 => {
                    Some(self.transform_large_record(&tried).await?)
                }
                Attempt::TooLarge => {
                    self.part_records.set(tried.records.len() as u32 / 2);
                    None
                }
            };
            let mut start = tried.records.start;
            if let Some((mut done, reservation)) = done {
                start = done.records.end;
                let stop = done.stop.take();
                self.submit(part, done, reservation).await?;
                match stop {
                    Some(Stop::Fail(error)) => return Err(error.into()),
                    Some(Stop::Wait(wait)) => {
                        inbox.hold(part.with_records(start..part.records.end), wait)?;
                        return Ok(ControlFlow::Continue(()));
                    }
                    Some(Stop::Shutdown) => return Ok(ControlFlow::Break(())),
                    None => {}
                }
            }
            if start == part.records.end {
                return Ok(ControlFlow::Continue(()));
            }
            tried.records = start
                ..part
                    .records
                    .end
                    .min(start.saturating_add(self.part_records.get()));
            // The sinks' answers must be served meanwhile, and the heartbeat too.
            tokio::task::yield_now().await;
            attempt = self.apply(&tried, self.part_bytes).await?;
        }
    }

    /// Lets parts grow again once their rows leave most of the memory unused.
    fn adapt_part_size(&self, done: &Transformed) {
        let records = self.part_records.get();
        if done.records.len() as u32 >= records && done.peak_bytes < self.part_bytes / 4 {
            self.part_records.set(records.saturating_mul(2));
        }
    }

    /// Gives one record more and more of the output stage's memory. Past the limit for a record, it is bad.
    async fn transform_large_record(
        &self,
        record: &Part,
    ) -> Result<(Transformed, Reservation), ServiceError> {
        let budget = &self.shared.budget;
        let most = budget.limits().record;
        let mut limit = self.part_bytes.max(record.batch.size_of(&record.records));
        loop {
            limit = (limit * 4).min(most);
            let mut reservation = budget.reserve_output(limit).await;
            let done = match self.apply(record, limit).await? {
                Attempt::Done(done) => done,
                Attempt::TooLarge if limit < most => continue,
                Attempt::TooLarge => too_large(record, most, self.shared.outputs.sinks.len()),
            };
            reservation.shrink_to(output_bytes(record, &done).max(1));
            return Ok((done, reservation));
        }
    }

    async fn submit(
        &self,
        part: &Part,
        done: Transformed,
        reservation: Reservation,
    ) -> Result<(), RunError> {
        let mut acks = Vec::new();
        let mut exactly_once = Vec::new();
        for (chunk, sink) in done.chunks.into_iter().zip(&self.shared.outputs.sinks) {
            match sink {
                Some(_) if chunk.is_empty() => {}
                Some(sink) => acks.push(sink.submit(chunk).await),
                None => exactly_once.push(chunk),
            }
        }
        if let Some(committer) = &self.shared.outputs.committer {
            committer.wait_for_room().await;
        }
        let pending = Pending {
            batch: Arc::clone(&part.batch),
            records: done.records,
            errors: done.errors,
            chunks: exactly_once,
            _reservation: reservation,
        };
        // No later row may be written, so the worker stops now, and not once the earlier rows are durable.
        let stop = self.shared.outputs.bad_records.first_stop(&pending);
        let _ = self.submitted.send(Submitted { pending, acks });
        stop.map_or(Ok(()), |bad_record| Err(RunError::BadRecord(bad_record)))
    }
}

/// What is kept until the rows are durable: they, and their records.
fn output_bytes(part: &Part, done: &Transformed) -> usize {
    let rows: usize = done.chunks.iter().map(|chunk| chunk.size()).sum();
    rows + part.batch.size_of(&done.records)
}

fn too_large(record: &Part, limit: usize, sinks: usize) -> Transformed {
    let error = RecordError::too_large(format!(
        "its rows are larger than the limit of {} MiB, which follows from memory.buffers",
        limit >> 20
    ));
    let no_rows = |sink| {
        Chunk::new(
            Arc::clone(&record.batch),
            record.records.clone(),
            Target::Sink(sink),
            0,
        )
    };
    Transformed {
        records: record.records.clone(),
        chunks: (0..sinks).map(no_rows).collect(),
        errors: RecordErrors::from([(record.records.start, ("expression", error))]),
        stop: None,
        peak_bytes: limit,
    }
}
