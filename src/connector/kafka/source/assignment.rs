//! The partitions that this copy holds, and the way of their records into the pipeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::connector::kafka::cluster::{Offsets, Partitions};
use crate::connector::kafka::listener::classify;
use crate::connector::kafka::native::{Fetched, Message};
use crate::error::ServiceError;
use crate::source::{Intake, Slot};
use crate::telemetry::{self, Gauge};
use crate::value::{Header, Partition};

pub struct Assignment {
    pub intake: Intake,
    held: BTreeMap<Arc<str>, BTreeMap<i32, Held>>,
    /// A buffer, if headers are read at all.
    headers: Option<Vec<Header>>,
    count: Gauge,
}

struct Held {
    slot: Slot,
    /// No record at or past this is taken.
    end: i64,
    /// The partition has shown that it has nothing more before `end`.
    passed_end: bool,
    /// At its worker's wish.
    paused: bool,
}

/// What came with the records, and is the poller's to act on.
#[derive(Default)]
pub struct News {
    pub past_their_end: Partitions,
    /// A partition whose next offset is not in its log, with librdkafka's words.
    pub out_of_range: Option<(Partition, String)>,
}

impl Assignment {
    pub fn new(intake: Intake, keeps_headers: bool) -> Self {
        let count = telemetry::gauge(
            "kafka_assigned_partitions",
            "Partitions that this copy holds",
            &[],
        );
        Self {
            intake,
            held: BTreeMap::new(),
            headers: keeps_headers.then(Vec::new),
            count,
        }
    }

    pub fn hold(&mut self, partition: &Partition, start: i64, end: Option<i64>) {
        self.release(partition);
        let slot = self.intake.assign(partition.clone(), start);
        let held = Held {
            slot,
            end: end.unwrap_or(i64::MAX),
            passed_end: false,
            paused: false,
        };
        self.held
            .entry(Arc::clone(&partition.topic))
            .or_default()
            .insert(partition.number, held);
        self.count.inc();
    }

    pub fn release(&mut self, partition: &Partition) {
        if let Some(held) = self
            .held
            .get_mut(&partition.topic)
            .and_then(|topic| topic.remove(&partition.number))
        {
            self.intake.release(held.slot);
            self.count.dec();
        }
    }

    pub fn release_all(&mut self) {
        self.positions()
            .keys()
            .for_each(|partition| self.release(partition));
    }

    /// The partitions whose workers have newly asked for a pause (`true`) or for its end.
    pub fn newly(&mut self, paused: bool) -> Partitions {
        let mut partitions = Partitions::new();
        for held in self
            .held
            .values_mut()
            .flat_map(BTreeMap::values_mut)
            .filter(|held| held.paused != paused)
        {
            if let Some((partition, _)) = self
                .intake
                .pause_wanted(held.slot)
                .filter(|(_, wanted)| *wanted == paused)
            {
                held.paused = paused;
                partitions.extend((!held.passed_end).then(|| partition.clone()));
            }
        }
        partitions
    }

    pub fn len(&self) -> usize {
        self.held.values().map(BTreeMap::len).sum()
    }

    /// The next offset to read, in each partition.
    pub fn positions(&self) -> Offsets {
        let held = self
            .held
            .iter()
            .flat_map(|(topic, held)| held.iter().map(move |held| (topic, held)));
        held.map(|(topic, (&number, held))| {
            (
                Partition {
                    topic: Arc::clone(topic),
                    number,
                },
                self.position(held),
            )
        })
        .collect()
    }

    pub fn committable(&self) -> Offsets {
        let ledger = self.intake.ledger().lock().unwrap();
        ledger
            .committable()
            .map(|(partition, offset)| (partition.clone(), offset))
            .collect()
    }

    /// A position beyond the end proves nothing: it may be beyond the log too, which only a fetch shows.
    pub fn is_at_end(&self) -> bool {
        self.all()
            .all(|held| held.passed_end || self.position(held) == held.end)
    }

    pub fn records_to_end(&self) -> f64 {
        self.all()
            .map(|held| (held.end - self.position(held)).max(0) as f64)
            .sum()
    }

    fn all(&self) -> impl Iterator<Item = &Held> {
        self.held.values().flat_map(BTreeMap::values)
    }

    fn position(&self, held: &Held) -> i64 {
        self.intake.position(held.slot).unwrap_or_default()
    }

    pub fn take(&mut self, fetched: &Fetched<'_>) -> Result<News, ServiceError> {
        let mut news = News::default();
        for (topic, number, messages) in fetched.runs() {
            let Some(held) = self
                .held
                .get_mut(topic)
                .and_then(|topic| topic.get_mut(&number))
            else {
                continue;
            };
            let partition = || Partition {
                topic: topic.into(),
                number,
            };
            for message in messages {
                match message.error() {
                    None if message.offset() < held.end => {
                        let headers = self.headers.as_mut().map_or(&[][..], |buffer| {
                            let count = message.read_headers(buffer);
                            &buffer[..count]
                        });
                        self.intake.push(held.slot, &message.record(headers));
                    }
                    // What lies between the last record and the end is gaps and markers, and must be committed too.
                    None | Some(Code::PartitionEOF) => {
                        self.intake
                            .skip_to(held.slot, message.offset().min(held.end));
                        if message.offset() >= held.end
                            && !std::mem::replace(&mut held.passed_end, true)
                        {
                            news.past_their_end.insert(partition());
                        }
                    }
                    Some(Code::AutoOffsetReset | Code::LogTruncation | Code::OffsetOutOfRange) => {
                        news.out_of_range = Some((partition(), message.reason()));
                    }
                    Some(code) => fetch_error(&partition(), code, message)?,
                }
            }
        }
        Ok(news)
    }
}

#[cold]
fn fetch_error(partition: &Partition, code: Code, message: &Message) -> Result<(), ServiceError> {
    let cause = format!("{partition}: {}", message.reason());
    match (code, classify(code, &cause)) {
        // librdkafka would go on behind the records that it could not read.
        (
            Code::BadMessage
            | Code::BadCompression
            | Code::NotImplemented
            | Code::CriticalSystemResource,
            _,
        ) => Err(ServiceError::Fatal(cause)),
        (_, ServiceError::Outage(cause)) => {
            tracing::warn!("kafka: {cause}");
            Ok(())
        }
        (_, error) => Err(error),
    }
}
