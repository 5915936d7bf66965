//! Sends rows a window at a time. A window makes one batch per partition, which the broker takes or refuses whole, so a
//! refused row can be singled out with the others still in order, and none of them written twice.

use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, Producer as _};

use super::config::{Partitioner, TopicSink};
use super::envelope::Envelope;
use crate::connector::kafka::cluster::{POLL_INTERVAL, partitions_of, retry_a_few_times};
use crate::connector::kafka::producer::{ACK_TIMEOUT, Interruption, Producer};
use crate::error::{Retry, ServiceError};
use crate::sink::{Chunk, DeadLetters, EncodedRow, Outcome, Refusal, Writer};
use crate::value::RecordError;

/// Under the broker's default limit on a batch.
const WINDOW_BYTES: usize = 990_000;
/// What a record adds to its key and payload in a batch, at most.
const RECORD_OVERHEAD: usize = 32;
const RECOUNT_INTERVAL: Duration = Duration::from_secs(30);

/// A topic with a producer of its own.
pub struct TopicWriter {
    producer: Producer,
    sender: TopicSender,
}

/// What is known of one topic, whichever producer writes it.
pub struct TopicSender {
    sink: TopicSink,
    partitions: usize,
    /// When `partitions` was counted. None after a failed write, since the topic may have been created again.
    counted_at: Option<Instant>,
    round_robin: usize,
    /// Shrinks to fit a topic with a lower limit.
    window_bytes: usize,
    /// The size of the smallest letter that has spoilt a transaction. The next attempt cuts such letters unasked.
    refused_letter_bytes: usize,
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

impl TopicSender {
    pub fn open(sink: TopicSink, producer: &Producer) -> Result<Self, ServiceError> {
        let retry = Retry::new(sink.component.clone(), 0, sink.outage_timeout);
        let mut sender = Self {
            sink,
            partitions: 0,
            counted_at: Some(Instant::now()),
            round_robin: 0,
            window_bytes: WINDOW_BYTES,
            refused_letter_bytes: usize::MAX,
            retry,
        };
        match sender.sink.topic.as_str() {
            "" => retry_a_few_times(|timeout| producer.reach_brokers(timeout))?,
            topic => sender.partitions = await_topic(producer, topic)?,
        }
        Ok(sender)
    }

    /// Only round-robin picks partitions itself. Without an answer it keeps the old count, and the write shows the cause.
    fn recount_partitions(&mut self, producer: &Producer) {
        let is_fresh = self
            .counted_at
            .is_some_and(|at| at.elapsed() < RECOUNT_INTERVAL);
        if self.sink.partitioner == Partitioner::RoundRobin && !is_fresh {
            self.partitions = count_partitions(producer, &self.sink.topic, ACK_TIMEOUT)
                .unwrap_or(self.partitions);
            self.counted_at = Some(Instant::now());
        }
    }

    /// Sends the rows of those of `chunks` that are `wanted`, and returns once each is acknowledged or refused.
    pub fn send_chunks(
        &mut self,
        producer: &mut Producer,
        chunks: &[Chunk],
        wanted: impl Fn(&Chunk) -> bool,
        refusals: &mut Vec<Refusal>,
    ) -> Result<(), Interruption> {
        let own = || chunks.iter().enumerate().filter(|(_, chunk)| wanted(chunk));
        let mut rows = Vec::with_capacity(own().map(|(_, chunk)| chunk.len()).sum());
        for (index, chunk) in own() {
            rows.extend(chunk.rows().map(|row| Outgoing { chunk: index, row }));
        }
        self.recount_partitions(producer);
        let delivered = self.deliver(producer, &rows, chunks, refusals);
        if let Err(Interruption::Failed(_)) = delivered {
            self.counted_at = None;
        }
        delivered
    }

    pub fn forget_refused_letters(&mut self) {
        self.refused_letter_bytes = usize::MAX;
    }

    fn deliver(
        &mut self,
        producer: &mut Producer,
        mut rows: &[Outgoing<'_>],
        chunks: &[Chunk],
        refusals: &mut Vec<Refusal>,
    ) -> Result<(), Interruption> {
        while !rows.is_empty() {
            if !refusals.is_empty() && (self.sink.stops_at_refusal || producer.has_searched_long())
            {
                break;
            }
            let mut bytes = 0;
            let fitting = rows.iter().take_while(|row| {
                bytes += row.size();
                bytes <= self.window_bytes
            });
            let (window, rest) = rows.split_at(fitting.count().max(1));
            rows = rest;
            let refused = self.send(producer, window, chunks)?;
            if let ([alone], [(_, code)]) = (window, &refused[..]) {
                if !(is_too_large(*code) && self.send_cut_letter(producer, alone, chunks)?) {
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
                self.deliver(producer, half, chunks, refusals)?;
            }
        }
        Ok(())
    }

    /// True if the row is a dead letter, and was taken once it was cut.
    fn send_cut_letter(
        &mut self,
        producer: &mut Producer,
        whole: &Outgoing<'_>,
        chunks: &[Chunk],
    ) -> Result<bool, Interruption> {
        if !self.sink.writes_letters {
            return Ok(false);
        }
        if producer.has_restarted() {
            self.refused_letter_bytes = self.refused_letter_bytes.min(whole.size());
        }
        let body = &DeadLetters::cut(
            whole.row.body,
            &chunks[whole.chunk].batch().record(whole.row.tag.record),
        );
        Ok(self
            .send(
                producer,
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
        producer: &mut Producer,
        window: &[Outgoing<'_>],
        chunks: &[Chunk],
    ) -> Result<Vec<(usize, Code)>, Interruption> {
        let chunks = &chunks[window[0].chunk..=window[window.len() - 1].chunk];
        if !chunks.iter().all(Chunk::is_held) {
            return Err(Interruption::RolledBack);
        }
        // Left to librdkafka, it would read the clock for each record.
        let now = rdkafka::util::current_time_millis();
        let mut failed = Vec::new();
        for (index, outgoing) in window.iter().enumerate() {
            if outgoing.size() >= self.refused_letter_bytes {
                failed.push((index, Code::MessageSizeTooLarge));
            } else if let Err(code) = self.produce(producer, index, &outgoing.row, now) {
                failed.push((index, code));
            }
        }
        let flushed = self.flush(producer, chunks);
        if flushed.is_err() {
            producer.purge();
        }
        let mut undelivered = producer.take_undelivered();
        flushed?;
        if producer.is_transactional && undelivered.iter().any(|(_, code)| is_refusal(*code)) {
            // The other rows have only gone down with the transaction.
            undelivered.retain(|(_, code)| is_refusal(*code));
            producer.restart()?;
        }
        failed.append(&mut undelivered);
        if let Some((index, code)) = failed.iter().find(|(_, code)| !is_refusal(*code)) {
            let doing = format!("write topic `{}`", self.topic_of(&window[*index]));
            return Err(producer
                .explain(&doing, &KafkaError::MessageProduction(*code))
                .into());
        }
        failed.sort_unstable_by_key(|(index, _)| *index);
        Ok(failed)
    }

    #[inline]
    fn produce(
        &mut self,
        producer: &Producer,
        index: usize,
        row: &EncodedRow<'_>,
        now: i64,
    ) -> Result<(), Code> {
        let Envelope {
            topic,
            in_first_partition,
            key,
            payload,
            timestamp,
            headers,
        } = self.open_envelope(row);
        let partition = match self.sink.partitioner {
            _ if in_first_partition => Some(0),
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
            topic: topic.unwrap_or(&self.sink.topic),
            partition,
            payload,
            key,
            timestamp: timestamp.or(Some(now)),
            headers,
            delivery_opaque: index,
        };
        producer
            .client
            .send(record)
            .map_err(|(error, _)| error.rdkafka_error_code().unwrap_or(Code::Fail))
    }

    #[inline]
    fn open_envelope<'a>(&self, row: &EncodedRow<'a>) -> Envelope<'a> {
        match self.sink.writes_letters {
            true => Envelope {
                payload: Some(row.body),
                ..Envelope::default()
            },
            false => Envelope::open(row),
        }
    }

    fn topic_of<'a>(&'a self, outgoing: &Outgoing<'a>) -> &'a str {
        (self.open_envelope(&outgoing.row).topic).unwrap_or(&self.sink.topic)
    }

    /// An outage is waited out here, since only this producer can send its rows again without duplicates.
    fn flush(&self, producer: &Producer, chunks: &[Chunk]) -> Result<(), Interruption> {
        let mut attempts = self.retry.begin();
        let mut since = Instant::now();
        let mut step = Duration::from_millis(4);
        while !producer.flush(step) {
            step = POLL_INTERVAL.min(step * 2);
            producer.serve()?;
            if !chunks.iter().all(Chunk::is_held) {
                return Err(Interruption::RolledBack);
            }
            if since.elapsed() > ACK_TIMEOUT {
                since = Instant::now();
                let timed_out = KafkaError::Flush(Code::OperationTimedOut);
                attempts.pause_after(producer.listener().explain("write", &timed_out))?;
            }
        }
        producer.serve()?;
        producer.listener().forget_error();
        Ok(())
    }

    fn refusal(&self, outgoing: &Outgoing<'_>, code: Code) -> Refusal {
        let topic = self.topic_of(outgoing);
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

/// Returns how many partitions it has. A broker that creates topics on first use says for a moment that it has no such topic.
fn await_topic(producer: &Producer, topic: &str) -> Result<usize, ServiceError> {
    let give_up_at = Instant::now() + Duration::from_secs(2);
    loop {
        match retry_a_few_times(|timeout| count_partitions(producer, topic, timeout)) {
            Err(ServiceError::Misconfigured(_))
                if producer.serve().is_ok() && Instant::now() < give_up_at =>
            {
                thread::sleep(POLL_INTERVAL * 4);
            }
            count => return count,
        }
    }
}

fn count_partitions(
    producer: &Producer,
    topic: &str,
    timeout: Duration,
) -> Result<usize, ServiceError> {
    producer.serve()?;
    let client = producer.client.client();
    Ok(partitions_of(client, producer.listener(), topic, timeout)?.len())
}

fn is_too_large(code: Code) -> bool {
    matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
}

fn is_refusal(code: Code) -> bool {
    is_too_large(code)
        || matches!(
            code,
            Code::InvalidRecord
                | Code::InvalidDifferentRecord
                | Code::InvalidTimestamp
                | Code::InvalidMessage
        )
}

impl TopicWriter {
    pub fn open(sink: TopicSink) -> Result<Self, ServiceError> {
        let producer = Producer::connect(&sink.properties.client_config()?)?;
        let sender = TopicSender::open(sink, &producer)?;
        Ok(Self { producer, sender })
    }

    pub fn partitions(&self) -> usize {
        self.sender.partitions
    }

    /// For a sink whose records name their topics.
    pub fn partitions_of(&self, topic: &str) -> Result<usize, ServiceError> {
        await_topic(&self.producer, topic)
    }
}

impl Writer for TopicWriter {
    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        Box::pin(async {
            let mut refusals = Vec::new();
            match self
                .sender
                .send_chunks(&mut self.producer, chunks, |_| true, &mut refusals)
            {
                Ok(()) => Ok(Outcome::Durable(refusals)),
                Err(Interruption::RolledBack) => Ok(Outcome::RolledBack(Vec::new())),
                Err(Interruption::Failed(error)) => Err(error),
            }
        })
    }
}
