//! The positions of jobs that write a database's log to Kafka, in a compacted topic with a key for each job.
//!
//! Kafka cannot compare and set. A late write of a former reader only sets the position back, which repeats changes.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::BaseRecord;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::cluster::{Cluster, POLL_INTERVAL, not_created};
use super::listener::{Listener, classify};
use super::producer::{ACK_TIMEOUT, Producer};
use super::properties::Properties;
use crate::error::ServiceError;
use crate::sink::{PositionMark, PositionStore};

const TOPIC: &str = "_enrichd_positions";
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub struct PositionTopic {
    login: Properties,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    marks: BTreeMap<String, PositionMark>,
    /// The topic's next offset to read.
    next: i64,
    producer: Option<Producer>,
}

impl PositionTopic {
    /// `properties` are a sink's.
    pub fn new(properties: &Properties) -> Self {
        let mut login = properties.login();
        login.set("bootstrap.servers", properties.servers());
        Self {
            login,
            known: Mutex::default(),
        }
    }

    fn config(&self, own: &[(&str, &str)]) -> Result<ClientConfig, ServiceError> {
        let mut config = self.login.client_config()?;
        for (name, value) in own {
            config.set(*name, *value);
        }
        Ok(config)
    }

    /// Reads what has been added to the topic.
    fn catch_up(&self, known: &mut Known) -> Result<(), ServiceError> {
        // The client assigns no partition without a group, though it never joins it.
        let own = [
            ("group.id", TOPIC),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "earliest"),
        ];
        let cluster = Cluster::connect(&self.config(&own)?)?;
        match cluster.retry_a_few_times(|timeout| cluster.partitions_of(TOPIC, timeout)) {
            Err(ServiceError::Misconfigured(cause)) if cause.contains("does not exist") => {
                return Ok(());
            }
            found => found?,
        };
        let explain = |error| {
            cluster
                .listener()
                .explain(&format!("read topic `{TOPIC}`"), &error)
        };
        let mut start = TopicPartitionList::new();
        start
            .add_partition_offset(TOPIC, 0, Offset::Offset(known.next))
            .map_err(explain)?;
        cluster.consumer.assign(&start).map_err(explain)?;
        let started = Instant::now();
        while started.elapsed() < READ_TIMEOUT {
            let record = match cluster.consumer.poll(POLL_INTERVAL) {
                Some(Err(KafkaError::PartitionEOF(_))) => return Ok(()),
                Some(record) => record.map_err(explain)?,
                None => continue,
            };
            let name = String::from_utf8_lossy(record.key().unwrap_or_default()).into_owned();
            let mark = record.payload().map(serde_json::from_slice).transpose();
            let foreign = |_| {
                ServiceError::Misconfigured(format!(
                    "offset {} of topic `{TOPIC}` holds no position",
                    record.offset()
                ))
            };
            match mark.map_err(foreign)? {
                Some(mark) => known.marks.insert(name, mark),
                None => known.marks.remove(&name),
            };
            known.next = record.offset() + 1;
        }
        Err(ServiceError::Outage(format!(
            "topic `{TOPIC}` was not read to its end in {READ_TIMEOUT:?}"
        )))
    }

    /// A topic that the brokers created by themselves would forget a position after its retention.
    fn create_topic(&self) -> Result<(), ServiceError> {
        let config = self.config(&[])?;
        let admin: AdminClient<_> = config
            .create_with_context(Listener::new(&config))
            .map_err(not_created)?;
        let topic = NewTopic::new(TOPIC, 1, TopicReplication::Fixed(-1))
            .set("cleanup.policy", "compact")
            .set("segment.ms", "600000");
        let options = AdminOptions::new().request_timeout(Some(ACK_TIMEOUT));
        let mut creating = Box::pin(admin.create_topics([&topic], &options));
        let created = loop {
            match creating.as_mut().now_or_never() {
                Some(created) => break created,
                None => std::thread::sleep(POLL_INTERVAL),
            }
        };
        let doing = format!("create the compacted topic `{TOPIC}`");
        match created
            .map_err(|error| admin.inner().context().explain(&doing, &error))?
            .pop()
        {
            Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
                Err(classify(code, &format!("cannot {doing}: {code}")))
            }
            _ => Ok(()),
        }
    }

    fn producer(&self) -> Result<Producer, ServiceError> {
        Producer::connect(&self.config(&[
            ("enable.idempotence", "true"),
            ("allow.auto.create.topics", "false"),
            ("delivery.report.only.error", "true"),
            // The brokers' limit applies to the compressed record.
            ("compression.type", "zstd"),
            ("message.max.bytes", "100000000"),
        ])?)
    }
}

impl PositionStore for PositionTopic {
    fn location(&self) -> String {
        format!("topic `{TOPIC}` at {}", self.login.servers())
    }

    fn read(&self, name: &str) -> Result<Option<PositionMark>, ServiceError> {
        let mut known = self.known.lock().unwrap();
        self.catch_up(&mut known)?;
        Ok(known.marks.get(name).cloned())
    }

    fn swap(&self, name: &str, from: Option<i64>, to: &PositionMark) -> Result<bool, ServiceError> {
        let mut known = self.known.lock().unwrap();
        if known.marks.get(name).map(|mark| mark.offset) != from {
            return Ok(false);
        }
        if known.marks.is_empty() {
            self.create_topic()?;
        }
        // One that has failed is not used again.
        let mut producer = known.producer.take().map_or_else(|| self.producer(), Ok)?;
        let doing = format!("store the position in topic `{TOPIC}`");
        let value = serde_json::to_vec(to).expect("every key is text");
        let record = BaseRecord::with_opaque_to(TOPIC, 0)
            .partition(0)
            .key(name)
            .payload(&value);
        producer
            .client
            .send(record)
            .map_err(|(error, _)| producer.explain(&doing, &error))?;
        if !producer.flush(ACK_TIMEOUT) {
            producer.purge();
            return Err(ServiceError::Outage(format!(
                "cannot {doing}: no answer in {ACK_TIMEOUT:?}"
            )));
        }
        if let Some((_, code)) = producer.take_undelivered().pop() {
            return Err(classify(code, &format!("cannot {doing}: {code}")));
        }
        known.marks.insert(name.to_owned(), to.clone());
        known.producer = Some(producer);
        Ok(true)
    }
}
