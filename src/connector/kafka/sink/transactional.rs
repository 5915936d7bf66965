//! The one writer of a job's exactly-once topics. Each write is a transaction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;

use super::config::TopicSink;
use super::writer::TopicSender;
use crate::connector::kafka::producer::{Interruption, Producer};
use crate::connector::kafka::transactions::{Progress, Transactions};
use crate::delivery::Checkpoint;
use crate::error::ServiceError;
use crate::sink::{Buffering, Chunk, Outcome, Output, Refusal, Target, Writer};

/// With this many rows a transaction's fixed cost no longer counts, so it does not wait for its interval.
const ENOUGH_ROWS: usize = 50_000;

pub struct TransactionalOutput {
    pub transactions: Arc<Transactions>,
    pub topics: Vec<(Target, TopicSink)>,
    pub id_prefix: String,
    pub interval: Duration,
    pub timeout: Duration,
}

impl Output for TransactionalOutput {
    fn describe(&self) -> Vec<String> {
        let topics: Vec<_> = self.topics.iter().map(|(_, sink)| &*sink.topic).collect();
        vec![
            format!(
                "commits {} and the group's offsets together, every {:?}",
                topics.join(", "),
                self.interval
            ),
            format!(
                "transactional ids start with `{}-`, and a transaction times out after {:?}",
                self.id_prefix, self.timeout
            ),
            "readers need `isolation.level` = `read_committed`".to_owned(),
        ]
    }

    /// It registers a transactional id, which the brokers forget by themselves.
    fn verify(&self) -> LocalBoxFuture<'_, Result<Vec<String>, ServiceError>> {
        Box::pin(async {
            self.transactions.committer.lock().await.producer()?;
            Ok(vec![
                "the brokers accept the transactional id and the timeout".to_owned(),
            ])
        })
    }

    fn buffering(&self) -> Buffering {
        Buffering {
            rows: ENOUGH_ROWS,
            interval: Some(self.interval),
            max_retries: 0,
        }
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        Box::pin(async {
            let mut committer = self.transactions.committer.lock().await;
            let producer = committer.producer()?;
            let mut senders = Vec::new();
            for (target, sink) in &self.topics {
                senders.push((*target, TopicSender::open(sink.clone(), producer)?));
            }
            Ok(Box::new(TransactionalWriter {
                transactions: Arc::clone(&self.transactions),
                senders,
                timeout: self.timeout,
                max_rows: usize::MAX,
            }) as Box<dyn Writer>)
        })
    }
}

struct TransactionalWriter {
    transactions: Arc<Transactions>,
    senders: Vec<(Target, TopicSender)>,
    timeout: Duration,
    max_rows: usize,
}

impl TransactionalWriter {
    fn send(
        &mut self,
        producer: &mut Producer,
        chunks: &[Chunk],
        refusals: &mut Vec<Refusal>,
    ) -> Result<(), Interruption> {
        for (target, sender) in &mut self.senders {
            let own = |chunk: &Chunk| chunk.target() == *target;
            sender.send_chunks(producer, chunks, own, refusals)?;
        }
        if producer.has_restarted() || !refusals.is_empty() {
            return Err(Interruption::RolledBack);
        }
        Ok(())
    }

    /// The broker aborts a transaction that outlasts its timeout, so a slow one is followed by smaller ones.
    fn fit_to_timeout(&mut self, rows: usize, took: Duration) {
        if took > self.timeout / 2 {
            self.max_rows = rows.div_ceil(2).max(1);
        } else if took < self.timeout / 8 {
            self.max_rows = self.max_rows.saturating_mul(2);
        }
    }
}

impl Writer for TransactionalWriter {
    fn max_rows(&self) -> usize {
        self.max_rows
    }

    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        Box::pin(async {
            let progress = progress_of(chunks);
            let rows = chunks.iter().map(Chunk::len).sum();
            // Every partition has been given up.
            if progress.is_empty() {
                return Ok(match rows {
                    0 => Outcome::Durable(Vec::new()),
                    _ => Outcome::RolledBack(Vec::new()),
                });
            }
            let transactions = Arc::clone(&self.transactions);
            let mut committer = transactions.committer.lock().await;
            let started = Instant::now();
            let mut refusals = Vec::new();
            let ended = committer.run(progress, |producer| {
                self.send(producer, chunks, &mut refusals)
            });
            self.fit_to_timeout(rows, started.elapsed());
            match ended {
                Ok(()) => {
                    for (_, sender) in &mut self.senders {
                        sender.forget_refused_letters();
                    }
                    Ok(Outcome::Durable(Vec::new()))
                }
                Err(Interruption::RolledBack) => Ok(Outcome::RolledBack(refusals)),
                Err(Interruption::Failed(error)) => Err(error),
            }
        })
    }
}

/// The end of what `chunks` cover, in each partition that is still held. Rows of any other stop the sender.
fn progress_of(chunks: &[Chunk]) -> Progress {
    let mut progress = Progress::new();
    for (lease, offsets) in chunks.iter().flat_map(Chunk::progress) {
        let known = progress.get(&lease.partition);
        if lease.is_held() && known.is_none_or(|(_, at)| at.offset < offsets.end) {
            let checkpoint = Checkpoint {
                offset: offsets.end,
                bad_in_a_row: lease.bad_in_a_row(),
            };
            progress.insert(lease.partition.clone(), (Arc::clone(lease), checkpoint));
        }
    }
    progress
}
