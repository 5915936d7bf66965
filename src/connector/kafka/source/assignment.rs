//! The partitions that this copy holds, and the way of their records into the pipeline.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::connector::kafka::listener::classify;
use crate::connector::kafka::native::{Fetched, Message};
use crate::connector::kafka::partitions::{Checkpoints, Offsets, Partitions};
use crate::delivery::{Batcher, Checkpoint, Header, Lease, Partition, PartitionId, Slot};
use crate::error::ServiceError;
use crate::telemetry::{self, Gauge};

pub struct Assignment {
    pub batcher: Batcher,
    assigned: BTreeMap<Arc<str>, BTreeMap<i32, AssignedPartition>>,
    /// A buffer, if headers are read at all.
    headers: Option<Vec<Header>>,
    count: Gauge,
}

struct AssignedPartition {
    slot: Slot,
    /// No record at or past this is taken.
    end: i64,
    /// The partition has shown that it has nothing more before `end`.
    passed_end: bool,
    /// At its worker's wish.
    paused: bool,
    /// See [`Backlog::taken`].
    taken: i64,
}

/// A partition that may be given a turn.
pub struct Backlog<'a> {
    pub partition: Partition,
    /// The offsets left to read, as of its last fetch.
    pub lag: i64,
    /// How many more records it has had than others.
    pub taken: &'a mut i64,
}

/// What came with the records, and is the poller's to act on.
#[derive(Default)]
pub struct FetchEvents {
    pub past_their_end: Partitions,
    /// A partition whose next offset is not in its log, with librdkafka's words.
    pub out_of_range: Option<(Partition, String)>,
}

impl Assignment {
    pub fn new(batcher: Batcher, keeps_headers: bool) -> Self {
        let count = telemetry::gauge(
            "kafka_assigned_partitions",
            "Partitions that this copy holds",
            &[],
        );
        Self {
            batcher,
            assigned: BTreeMap::new(),
            headers: keeps_headers.then(Vec::new),
            count,
        }
    }

    pub fn assign(
        &mut self,
        partition: &Partition,
        id: Option<PartitionId>,
        start: Checkpoint,
        end: Option<i64>,
    ) {
        self.release(partition);
        let slot = self.batcher.assign_with_id(partition.clone(), id, start);
        let assigned = AssignedPartition {
            slot,
            end: end.unwrap_or(i64::MAX),
            passed_end: false,
            paused: false,
            taken: 0,
        };
        self.assigned
            .entry(Arc::clone(&partition.topic))
            .or_default()
            .insert(partition.number, assigned);
        self.count.inc();
    }

    pub fn release(&mut self, partition: &Partition) {
        if let Some(assigned) = self
            .assigned
            .get_mut(&partition.topic)
            .and_then(|topic| topic.remove(&partition.number))
        {
            self.batcher.release(assigned.slot);
            self.count.dec();
        }
    }

    pub fn release_all(&mut self) {
        self.positions()
            .keys()
            .for_each(|partition| self.release(partition));
    }

    /// The partitions whose workers have newly asked for a pause (`true`) or for its end.
    pub fn pause_changes(&mut self, paused: bool) -> Partitions {
        let mut partitions = Partitions::new();
        for assigned in self
            .assigned
            .values_mut()
            .flat_map(BTreeMap::values_mut)
            .filter(|assigned| assigned.paused != paused)
        {
            if let Some((partition, _)) = self
                .batcher
                .pause_wanted(assigned.slot)
                .filter(|(_, wanted)| *wanted == paused)
            {
                assigned.paused = paused;
                partitions.extend((!assigned.passed_end).then(|| partition.clone()));
            }
        }
        partitions
    }

    pub fn backlogs(&mut self, high_watermark: impl Fn(&Partition) -> i64) -> Vec<Backlog<'_>> {
        let mut backlogs = Vec::new();
        for (topic, partitions) in &mut self.assigned {
            for (&number, assigned) in partitions {
                if assigned.paused || assigned.passed_end {
                    continue;
                }
                let topic = Arc::clone(topic);
                let partition = Partition { topic, number };
                let position = self.batcher.position(assigned.slot).unwrap_or_default();
                backlogs.push(Backlog {
                    lag: (high_watermark(&partition).min(assigned.end) - position).max(0),
                    partition,
                    taken: &mut assigned.taken,
                });
            }
        }
        backlogs
    }

    /// Counts `records` for each of the partitions, as if it had had them.
    pub fn charge(&mut self, partitions: &[Partition], records: i64) {
        for partition in partitions {
            let topic = self.assigned.get_mut(&partition.topic);
            if let Some(assigned) = topic.and_then(|topic| topic.get_mut(&partition.number)) {
                assigned.taken += records;
            }
        }
    }

    pub fn len(&self) -> usize {
        self.assigned.values().map(BTreeMap::len).sum()
    }

    /// The next offset to read, in each partition.
    pub fn positions(&self) -> Offsets {
        let mut positions = Offsets::new();
        for (topic, partitions) in &self.assigned {
            for (&number, assigned) in partitions {
                let topic = Arc::clone(topic);
                positions.insert(Partition { topic, number }, self.position(assigned));
            }
        }
        positions
    }

    pub fn committable(&self) -> Checkpoints {
        let ledger = self.batcher.ledger().lock().unwrap();
        ledger
            .committable()
            .map(|(partition, checkpoint)| (partition.clone(), checkpoint))
            .collect()
    }

    pub fn lease(&self, partition: &Partition) -> Option<&Arc<Lease>> {
        let assigned = self
            .assigned
            .get(&partition.topic)?
            .get(&partition.number)?;
        self.batcher.lease(assigned.slot)
    }

    /// A position beyond the end proves nothing: it may be beyond the log too, which only a fetch shows.
    pub fn is_at_end(&self) -> bool {
        self.all()
            .all(|assigned| assigned.passed_end || self.position(assigned) == assigned.end)
    }

    pub fn records_to_end(&self) -> f64 {
        self.all()
            .map(|assigned| (assigned.end - self.position(assigned)).max(0) as f64)
            .sum()
    }

    fn all(&self) -> impl Iterator<Item = &AssignedPartition> {
        self.assigned.values().flat_map(BTreeMap::values)
    }

    fn position(&self, assigned: &AssignedPartition) -> i64 {
        self.batcher.position(assigned.slot).unwrap_or_default()
    }

    pub fn take(&mut self, fetched: &Fetched<'_>) -> Result<FetchEvents, ServiceError> {
        let mut events = FetchEvents::default();
        for (topic, number, messages) in fetched.runs() {
            let Some(assigned) = self
                .assigned
                .get_mut(topic)
                .and_then(|topic| topic.get_mut(&number))
            else {
                continue;
            };
            let partition = || Partition {
                topic: topic.into(),
                number,
            };
            assigned.taken += messages.len() as i64;
            for message in messages {
                match message.error() {
                    None if message.offset() < assigned.end => {
                        let headers = self.headers.as_mut().map_or(&[][..], |buffer| {
                            let count = message.read_headers(buffer);
                            &buffer[..count]
                        });
                        self.batcher.push(assigned.slot, &message.record(headers));
                    }
                    // What lies between the last record and the end is gaps and markers, and must be committed too.
                    None | Some(Code::PartitionEOF) => {
                        self.batcher
                            .skip_to(assigned.slot, message.offset().min(assigned.end));
                        if message.offset() >= assigned.end
                            && !std::mem::replace(&mut assigned.passed_end, true)
                        {
                            events.past_their_end.insert(partition());
                        }
                    }
                    Some(Code::AutoOffsetReset | Code::LogTruncation | Code::OffsetOutOfRange) => {
                        events.out_of_range = Some((partition(), message.reason()));
                    }
                    Some(code) => fetch_error(&partition(), code, message)?,
                }
            }
        }
        Ok(events)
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
            tracing::warn!(topic = %partition.topic, partition = partition.number, "kafka: {cause}");
            Ok(())
        }
        (_, error) => Err(error),
    }
}
