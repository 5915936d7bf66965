//! One exactly-once writer, and the chunks of a flush that it has yet to commit.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Retry, ServiceError};
use crate::runtime::bad_records::{letter_refused, letters_written};
use crate::runtime::pending::Pending;
use crate::runtime::sink_task::{SinkMetrics, retry_of};
use crate::sink::{Buffering, Chunk, Outcome, Output, Refusal, Target, Writer};
use crate::value::RecordError;

pub struct Lane {
    output: Arc<dyn Output>,
    members: Vec<Member>,
    retry: Retry,
    /// Whether a chunk may be split between writes. A record's rows for several targets must commit in one.
    splits: bool,
}

/// A sink, or the dead letters, whose rows a lane writes.
struct Member {
    target: Target,
    output: Arc<dyn Output>,
    metrics: SinkMetrics,
}

pub struct OpenLane<'a> {
    lane: &'a Lane,
    writer: Box<dyn Writer>,
    chunks: Vec<Chunk>,
    /// For each chunk, the index of its part in the flush. They are in order.
    parts: Vec<usize>,
}

pub struct Refused {
    pub part: usize,
    pub record: u32,
    pub error: RecordError,
}

impl Lane {
    /// For a sink that keeps a position of its own.
    pub fn database(
        index: usize,
        name: &str,
        sink: Arc<dyn Output>,
        outage_timeout: Option<Duration>,
    ) -> Self {
        Self {
            retry: retry_of(name, &*sink, outage_timeout),
            members: vec![Member::new(Target::Sink(index), name, Arc::clone(&sink))],
            output: sink,
            splits: true,
        }
    }

    /// For the output that writes the rows of `members` together with the source's offsets.
    pub fn transaction(
        output: Arc<dyn Output>,
        members: Vec<(Target, &str, Arc<dyn Output>)>,
        outage_timeout: Option<Duration>,
    ) -> Self {
        let names: Vec<&str> = members.iter().map(|(_, name, _)| *name).collect();
        Self {
            retry: retry_of(&names.join(", "), &*output, outage_timeout),
            members: members
                .into_iter()
                .map(|(target, name, output)| Member::new(target, name, output))
                .collect(),
            output,
            splits: false,
        }
    }

    pub fn buffering(&self) -> Buffering {
        self.output.buffering()
    }

    pub async fn verify(&self) -> Result<(), ServiceError> {
        for member in &self.members {
            if !Arc::ptr_eq(&member.output, &self.output) {
                self.retry.run(|| member.output.check_at_start()).await?;
            }
        }
        self.retry.run(|| self.output.check_at_start()).await
    }

    pub async fn open(&self) -> Result<OpenLane<'_>, ServiceError> {
        Ok(OpenLane {
            lane: self,
            writer: self.retry.run(|| self.output.open()).await?,
            chunks: Vec::new(),
            parts: Vec::new(),
        })
    }

    fn member(&self, target: Target) -> Option<&Member> {
        self.members.iter().find(|member| member.target == target)
    }
}

impl Member {
    fn new(target: Target, name: &str, output: Arc<dyn Output>) -> Self {
        Self {
            target,
            output,
            metrics: SinkMetrics::new(name),
        }
    }
}

impl OpenLane<'_> {
    pub fn takes(&self, target: Target) -> bool {
        self.lane.member(target).is_some()
    }

    pub fn add(&mut self, part: usize, chunk: Chunk) {
        let at = self.end_of(part);
        self.chunks.insert(at, chunk);
        self.parts.insert(at, part);
    }

    /// How many chunks belong to `part` or to an earlier one.
    fn end_of(&self, part: usize) -> usize {
        self.parts.partition_point(|known| *known <= part)
    }

    /// Cuts each chunk to the records that its part still has, and takes the rows of the bad ones out.
    pub fn keep<'p>(&mut self, part: impl Fn(usize) -> &'p Pending) {
        for (chunk, index) in self.chunks.iter_mut().zip(&self.parts) {
            let Pending {
                records, errors, ..
            } = part(*index);
            chunk.truncate(records.end);
            if !errors.is_empty() && chunk.target() != Target::DeadLetters {
                chunk.retain(|_, record| !errors.contains_key(&record));
            }
        }
    }

    /// Commits the chunks in their order, until all are durable or some records are refused.
    pub async fn write(&mut self) -> Result<Vec<Refused>, ServiceError> {
        let started = Instant::now();
        let mut attempts = self.lane.retry.begin();
        while self.drop_lost_rows() {
            let count = self.next_write();
            match self.writer.write(&self.chunks[..count]).await {
                Ok(Outcome::Durable(refusals) | Outcome::RolledBack(refusals))
                    if !refusals.is_empty() =>
                {
                    let refused = refusals.into_iter().map(|refusal| self.refused(refusal));
                    return refused.collect();
                }
                Ok(Outcome::Durable(_)) => {
                    self.finish(count);
                    attempts = self.lane.retry.begin();
                }
                Ok(Outcome::RolledBack(_)) => tokio::task::yield_now().await,
                Err(error) => sleep(attempts.pause_after(error)?).await,
            }
        }
        self.finish(self.chunks.len());
        for member in &self.lane.members {
            let seconds = started.elapsed().as_secs_f64();
            member.metrics.flush_seconds.observe(seconds);
        }
        Ok(Vec::new())
    }

    /// Returns whether anything is left to commit.
    fn drop_lost_rows(&mut self) -> bool {
        self.chunks.iter_mut().for_each(Chunk::drop_lost_rows);
        let moves = |chunk: &Chunk| chunk.progress().next().is_some();
        self.chunks.iter().any(moves)
    }

    /// How many chunks the next write gets. A first chunk with too many rows is split between two records.
    fn next_write(&mut self) -> usize {
        let max_rows = self.writer.max_rows().max(1);
        if !self.lane.splits {
            let count = Chunk::count_within(&self.chunks, max_rows).max(1);
            return self.end_of(self.parts[count - 1]);
        }
        if let Some(rest) = self.chunks[0].split_off_records(max_rows) {
            self.chunks.insert(1, rest);
            self.parts.insert(1, self.parts[0]);
        }
        Chunk::count_within(&self.chunks, max_rows).max(1)
    }

    fn refused(&self, refusal: Refusal) -> Result<Refused, ServiceError> {
        if self.chunks[refusal.chunk].target() == Target::DeadLetters {
            return Err(letter_refused(&refusal.error));
        }
        Ok(Refused {
            part: self.parts[refusal.chunk],
            record: refusal.record,
            error: refusal.error,
        })
    }

    fn finish(&mut self, count: usize) {
        self.parts.drain(..count);
        for chunk in self.chunks.drain(..count) {
            if let Some(member) = self.lane.member(chunk.target()) {
                member.metrics.rows_out.inc_by(chunk.len() as u64);
            }
            if chunk.target() == Target::DeadLetters {
                letters_written().inc_by(chunk.len() as u64);
            }
        }
    }
}
