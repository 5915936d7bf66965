//! Sends rows a window at a time. A window makes one batch per partition, which the broker takes or refuses whole, so a
//! refused row can be singled out with the others still in order, and none of them written twice.

use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer, PurgeConfig};

use super::config::{Partitioner, TopicSink};
use super::envelope::Envelope;
use crate::connector::kafka::cluster::{
    POLL_INTERVAL, fatal_error, not_created, partitions_of, retry_a_few_times,
};
use crate::connector::kafka::listener::Listener;
use crate::connector::kafka::native;
use crate::error::{Retry, ServiceError};
use crate::sink::{Chunk, DeadLetters, EncodedRow, Outcome, Refusal, Writer};
use crate::value::RecordError;

/// Under the broker's default limit on a batch.
const WINDOW_BYTES: usize = 990_000;
/// What a record adds to its key and payload in a batch, at most.
const RECORD_OVERHEAD: usize = 32;
/// How long an acknowledgement may take before that counts as an outage.
const ACK_TIMEOUT: Duration = Duration::from_secs(5);
const RECOUNT_INTERVAL: Duration = Duration::from_secs(30);

pub struct TopicWriter {
    sink: TopicSink,
    producer: BaseProducer<Listener>,
    pub partitions: usize,
    /// When `partitions` was counted. None after a failed write, since the topic may have been created again.
    counted_at: Option<Instant>,
    round_robin: usize,
    /// Shrinks to fit a topic with a lower limit.
    window_bytes: usize,
    retry: Retry,
}

#[derive(Clone, Copy)]
struct Outgoing<'a> {
    chunk: usize,
    row: EncodedRow<'a>,
}

impl Outgoing<'_> {
    fn size(&self) -> usize {
        self.row.key.len() + self.row.body.len() + RECORD_OVERHEAD
    }
}

enum Interruption {
    /// A partition has gone to another copy.
    NotHeld,
    Failed(ServiceError),
}

impl From<ServiceError> for Interruption {
    fn from(error: ServiceError) -> Self {
        Self::Failed(error)
    }
}

impl TopicWriter {
    pub fn open(sink: TopicSink) -> Result<Self, ServiceError> {
        let config = sink.properties.client_config()?;
        let producer = config
            .create_with_context(Listener::new(&config))
            .map_err(not_created)?;
        let retry = Retry::new(sink.component.clone(), 0, sink.outage_timeout);
        let mut writer = Self {
            sink,
            producer,
            partitions: 0,
            counted_at: Some(Instant::now()),
            round_robin: 0,
            window_bytes: WINDOW_BYTES,
            retry,
        };
        // A broker that creates topics on first use says for a moment that it has no such topic.
        let give_up_at = Instant::now() + Duration::from_secs(2);
        writer.partitions = loop {
            match retry_a_few_times(|timeout| writer.count_partitions(timeout)) {
                Err(ServiceError::Misconfigured(_))
                    if writer.serve().is_ok() && Instant::now() < give_up_at =>
                {
                    thread::sleep(POLL_INTERVAL * 4);
                }
                count => break count?,
            }
        };
        Ok(writer)
    }

    fn count_partitions(&self, timeout: Duration) -> Result<usize, ServiceError> {
        self.serve()?;
        Ok(partitions_of(
            self.producer.client(),
            self.producer.context(),
            &self.sink.topic,
            timeout,
        )?
        .len())
    }

    /// Only round-robin picks partitions itself. Without an answer it keeps the old count, and the write shows the cause.
    fn recount_partitions(&mut self) {
        let is_fresh = self
            .counted_at
            .is_some_and(|at| at.elapsed() < RECOUNT_INTERVAL);
        if self.sink.partitioner == Partitioner::RoundRobin && !is_fresh {
            self.partitions = self
                .count_partitions(ACK_TIMEOUT)
                .unwrap_or(self.partitions);
            self.counted_at = Some(Instant::now());
        }
    }

    fn serve(&self) -> Result<(), ServiceError> {
        while native::has_events(self.producer.client()) {
            self.producer.poll(Duration::ZERO);
        }
        self.producer.context().check()?;
        fatal_error(self.producer.client())
    }

    fn deliver(
        &mut self,
        mut rows: &[Outgoing<'_>],
        chunks: &[Chunk],
        refusals: &mut Vec<Refusal>,
    ) -> Result<(), Interruption> {
        while !rows.is_empty() && (refusals.is_empty() || !self.sink.stops_at_refusal) {
            let mut bytes = 0;
            let fitting = rows.iter().take_while(|row| {
                bytes += row.size();
                bytes <= self.window_bytes
            });
            let (window, rest) = rows.split_at(fitting.count().max(1));
            rows = rest;
            let refused = self.send(window, chunks)?;
            if let ([alone], [(_, code)]) = (window, &refused[..]) {
                if !(is_too_large(*code) && self.send_cut_letter(alone, chunks)?) {
                    refusals.push(self.refusal(alone, *code));
                }
                continue;
            }
            let again: Vec<_> = refused.iter().map(|(index, _)| window[*index]).collect();
            if refused.iter().any(|(_, code)| is_too_large(*code)) {
                self.window_bytes = self
                    .window_bytes
                    .min(again.iter().map(Outgoing::size).sum::<usize>() * 3 / 4);
            }
            for half in again.chunks(again.len().div_ceil(2).max(1)) {
                self.deliver(half, chunks, refusals)?;
            }
        }
        Ok(())
    }

    /// True if the row is a dead letter, and was taken once it was cut.
    fn send_cut_letter(
        &mut self,
        whole: &Outgoing<'_>,
        chunks: &[Chunk],
    ) -> Result<bool, Interruption> {
        if self.sink.encoder.is_some() {
            return Ok(false);
        }
        let body = &DeadLetters::cut(
            whole.row.body,
            &chunks[whole.chunk].batch().record(whole.row.tag.record),
        );
        Ok(self
            .send(
                &[Outgoing {
                    row: EncodedRow { body, ..whole.row },
                    ..*whole
                }],
                chunks,
            )?
            .is_empty())
    }

    /// Returns once each row is acknowledged or refused, with the refused ones in their order.
    fn send(
        &mut self,
        window: &[Outgoing<'_>],
        chunks: &[Chunk],
    ) -> Result<Vec<(usize, Code)>, Interruption> {
        let chunks = &chunks[window[0].chunk..=window[window.len() - 1].chunk];
        if !chunks.iter().all(Chunk::is_held) {
            return Err(Interruption::NotHeld);
        }
        // Left to librdkafka, it would read the clock for each record.
        let now = rdkafka::util::current_time_millis();
        let mut failed = Vec::new();
        for (index, outgoing) in window.iter().enumerate() {
            if let Err(code) = self.produce(index, &outgoing.row, now) {
                failed.push((index, code));
            }
        }
        let flushed = self.flush(chunks);
        if flushed.is_err() {
            self.producer
                .purge(PurgeConfig::default().queue().inflight());
            while !native::flush(self.producer.client(), Duration::from_millis(1)) {
                let _ = self.serve();
            }
        }
        failed.append(&mut self.producer.context().undelivered.lock().unwrap());
        flushed?;
        if let Some((_, code)) = failed
            .iter()
            .find(|(_, code)| !is_too_large(*code) && !is_invalid(*code))
        {
            let doing = format!("write topic `{}`", self.sink.topic);
            return Err(self
                .producer
                .context()
                .explain(&doing, &KafkaError::MessageProduction(*code))
                .into());
        }
        failed.sort_unstable_by_key(|(index, _)| *index);
        Ok(failed)
    }

    #[inline]
    fn produce(&mut self, index: usize, row: &EncodedRow<'_>, now: i64) -> Result<(), Code> {
        let Envelope {
            key,
            payload,
            timestamp,
            headers,
        } = match self.sink.encoder {
            Some(_) => Envelope::open(row),
            None => Envelope {
                payload: Some(row.body),
                ..Envelope::default()
            },
        };
        let partition = match self.sink.partitioner {
            Partitioner::First => Some(0),
            Partitioner::RoundRobin if key.is_none() => {
                self.round_robin += 1;
                self.round_robin
                    .checked_rem(self.partitions)
                    .map(|partition| partition as i32)
            }
            _ => None,
        };
        let record = BaseRecord {
            topic: &self.sink.topic,
            partition,
            payload,
            key,
            timestamp: timestamp.or(Some(now)),
            headers,
            delivery_opaque: index,
        };
        self.producer
            .send(record)
            .map_err(|(error, _)| error.rdkafka_error_code().unwrap_or(Code::Fail))
    }

    /// An outage is waited out here, since only this producer can send its rows again without duplicates.
    fn flush(&self, chunks: &[Chunk]) -> Result<(), Interruption> {
        let mut attempts = self.retry.begin();
        let mut since = Instant::now();
        let mut step = Duration::from_millis(4);
        while !native::flush(self.producer.client(), step) {
            step = POLL_INTERVAL.min(step * 2);
            self.serve()?;
            if !chunks.iter().all(Chunk::is_held) {
                return Err(Interruption::NotHeld);
            }
            if since.elapsed() > ACK_TIMEOUT {
                since = Instant::now();
                let timed_out = KafkaError::Flush(Code::OperationTimedOut);
                attempts.pause_after(self.producer.context().explain("write", &timed_out))?;
            }
        }
        self.serve()?;
        self.producer.context().forget_error();
        Ok(())
    }

    fn refusal(&self, outgoing: &Outgoing<'_>, code: Code) -> Refusal {
        let topic = &self.sink.topic;
        let bytes = outgoing.size() - RECORD_OVERHEAD;
        let cause = if is_too_large(code) {
            format!(
                "a record of about {bytes} bytes is too large for topic `{topic}`; the limits are the topic's \
                 max.message.bytes and `properties.max.request.size`"
            )
        } else {
            format!("topic `{topic}` refuses the record (a compacted topic needs a key): {code}")
        };
        Refusal {
            chunk: outgoing.chunk,
            record: outgoing.row.tag.record,
            error: RecordError::new(cause),
        }
    }
}

fn is_too_large(code: Code) -> bool {
    matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
}

fn is_invalid(code: Code) -> bool {
    matches!(
        code,
        Code::InvalidRecord
            | Code::InvalidDifferentRecord
            | Code::InvalidTimestamp
            | Code::InvalidMessage
    )
}

impl Writer for TopicWriter {
    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        Box::pin(async {
            let mut rows = Vec::with_capacity(chunks.iter().map(Chunk::len).sum());
            for (index, chunk) in chunks.iter().enumerate() {
                rows.extend(chunk.rows().map(|row| Outgoing { chunk: index, row }));
            }
            self.recount_partitions();
            let mut refusals = Vec::new();
            match self.deliver(&rows, chunks, &mut refusals) {
                Ok(()) => Ok(Outcome::Durable(refusals)),
                Err(Interruption::NotHeld) => Ok(Outcome::RolledBack(Vec::new())),
                Err(Interruption::Failed(error)) => {
                    self.counted_at = None;
                    Err(error)
                }
            }
        })
    }
}
