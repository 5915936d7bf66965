//! Reads every partition of a table's topics, outside any consumer group.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::cluster::{Cluster, POLL_INTERVAL};
use super::identity::TopicIds;
use super::listener::classify;
use super::native::{PartitionFetch, RecordQueue};
use super::partitions::{Offsets, Partitions, topics_of};
use super::properties::{Properties, Role};
use super::subscription::{Position, Topics};
use crate::delivery::{Header, Partition};
use crate::error::ServiceError;
use crate::lookup::{LookupError, Reading, Start, Topic, TopicReader, VisitRecord};
use crate::plan::Table;
use crate::settings::{ConfigError, Options};

/// How often the brokers are asked where the topics end.
const END_INTERVAL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(5);

const NO_GROUP: &str = "a lookup reads its topic outside any group";
const READER: Role = Role {
    defaults: &[
        ("queued.min.messages", "10000"),
        ("queued.max.messages.kbytes", "4096"),
        ("fetch.max.bytes", "1048576"),
        ("fetch.queue.backoff.ms", "4"),
        // Partitions that have become ready wait behind an idle fetch.
        ("fetch.wait.max.ms", "100"),
        // The rows are stale for as long as the reader is away.
        ("reconnect.backoff.max.ms", "1000"),
        ("check.crcs", "true"),
    ],
    fixed: &[
        ("enable.auto.commit", "false", NO_GROUP),
        ("auto.commit.enable", "false", NO_GROUP),
        ("enable.auto.offset.store", "false", NO_GROUP),
        (
            "enable.partition.eof",
            "true",
            "it moves the offset past a transaction's marker",
        ),
        (
            "allow.auto.create.topics",
            "false",
            "a topic that does not exist is reported",
        ),
    ],
    declared: &["bootstrap.servers"],
    no_effect: &[
        "group.id",
        "group.instance.id",
        "group.protocol",
        "session.timeout.ms",
        "auto.offset.reset",
        "auto.commit.interval.ms",
        "partition.assignment.strategy",
        "partition.discovery.interval.ms",
    ],
    renamed: &[("request.timeout.ms", "socket.timeout.ms")],
};

#[derive(Clone)]
pub struct WholeTopic {
    topics: Topics,
    properties: Properties,
    reads_headers: bool,
}

struct Reader {
    config: WholeTopic,
    /// Before the queue and the client, which must outlive them.
    partitions: BTreeMap<Partition, ReadPartition>,
    records: RecordQueue,
    fetcher: Cluster,
    /// Asks about the topics. On the fetcher's connections, each question would wait behind an idle fetch.
    cluster: Cluster,
    topic_ids: TopicIds,
    headers: Vec<Header>,
    /// Where the partitions ended when they were last asked about, until that has been reached.
    ends: Option<Offsets>,
    asked_at: Option<Instant>,
}

struct ReadPartition {
    _fetch: PartitionFetch,
    /// The next offset to read.
    position: i64,
}

impl WholeTopic {
    pub fn configure(table: &Table, options: &Options) -> Result<Self, ConfigError> {
        let mut metadata = table
            .columns
            .iter()
            .filter_map(|column| column.metadata.as_deref());
        Ok(Self {
            topics: Topics::configure(options)?,
            properties: Properties::translate(options, &READER)?,
            reads_headers: metadata.any(|key| key == "headers"),
        })
    }

    fn partitions(&self, cluster: &Cluster, timeout: Duration) -> Result<Partitions, LookupError> {
        let mut partitions = Partitions::new();
        let Topics::Named(names) = &self.topics else {
            partitions = cluster.all_partitions(timeout)?;
            partitions.retain(|partition| self.topics.contains(&partition.topic));
            return Ok(partitions);
        };
        for name in names {
            match cluster.partitions_of(name, timeout) {
                Err(ServiceError::Misconfigured(cause)) if cause.contains("does not exist") => {
                    return Err(LookupError::Unreadable(cause));
                }
                found => partitions.extend(found?),
            }
        }
        Ok(partitions)
    }
}

impl Topic for WholeTopic {
    fn describe(&self) -> Vec<String> {
        let servers = self.properties.servers();
        let reads = format!(
            "each copy reads {} at {servers}, outside any consumer group",
            self.topics
        );
        [vec![reads], self.properties.notes.clone()].concat()
    }

    fn open(&self, start: Start) -> Result<Box<dyn TopicReader>, LookupError> {
        let mut config = self.properties.client_config()?;
        config.set("auto.offset.reset", "error");
        // librdkafka wants these in order, and Java does not.
        let fetch_bytes = self
            .properties
            .number("fetch.max.bytes")
            .unwrap_or_default()
            .max(1000);
        config.set("fetch.max.bytes", fetch_bytes.to_string());
        config.set("message.max.bytes", fetch_bytes.min(1_000_000).to_string());
        let fetcher = Cluster::connect(&config)?;
        let mut reader = Reader {
            config: self.clone(),
            partitions: BTreeMap::new(),
            records: RecordQueue::new(fetcher.consumer.clone()),
            fetcher,
            cluster: Cluster::connect(&config)?,
            topic_ids: TopicIds::new(),
            headers: Vec::new(),
            ends: None,
            asked_at: None,
        };
        let found = reader.find_partitions(match start {
            Start::Earliest => &Position::Earliest,
            Start::Latest => &Position::Latest,
        });
        // A refused login comes as an event.
        reader.cluster.serve()?;
        found?;
        Ok(Box::new(reader))
    }
}

impl Reader {
    /// Starts on the partitions that are new. It fails as unreadable if a topic is not the one that it was.
    fn find_partitions(&mut self, start: &Position) -> Result<Partitions, LookupError> {
        let all = self.config.partitions(&self.cluster, TIMEOUT)?;
        let ids = match all.is_empty() {
            true => TopicIds::new(),
            false => self.cluster.topic_ids(&topics_of(&all), TIMEOUT)?,
        };
        let mut known = self.topic_ids.iter();
        if let Some((topic, _)) = known.find(|(topic, id)| ids.get(*topic) != Some(id)) {
            return Err(LookupError::Unreadable(format!(
                "topic `{topic}` has been deleted"
            )));
        }
        self.topic_ids = ids;
        let mut new = all.clone();
        new.retain(|partition| !self.partitions.contains_key(partition));
        for (partition, position) in self.cluster.offsets_at(&new, start, TIMEOUT)? {
            let _fetch = PartitionFetch::start(&self.records, &partition, position)
                .map_err(|code| ServiceError::Fatal(format!("cannot read {partition}: {code}")))?;
            self.partitions
                .insert(partition, ReadPartition { _fetch, position });
        }
        Ok(all)
    }

    fn ask_for_ends(&mut self) -> Result<(), LookupError> {
        self.ends = None;
        self.asked_at = Some(Instant::now());
        let all = self.find_partitions(&Position::Earliest)?;
        let ends = self.cluster.offsets_at(&all, &Position::Latest, TIMEOUT)?;
        self.cluster.listener().forget_error();
        self.ends = Some(ends);
        Ok(())
    }

    /// Visits the records that have been fetched. Tells whether that left none.
    fn take(&mut self, visit: &mut VisitRecord) -> Result<bool, LookupError> {
        let fetched = self.records.take();
        for (topic, number, messages) in fetched.runs() {
            let topic = topic.into();
            let partition = Partition { topic, number };
            let Some(read) = self.partitions.get_mut(&partition) else {
                continue;
            };
            for message in messages {
                match message.error() {
                    None if message.offset() < read.position => {}
                    None => {
                        let count = match self.config.reads_headers {
                            true => message.read_headers(&mut self.headers),
                            false => 0,
                        };
                        visit(&partition, &message.record(&self.headers[..count]))?;
                        read.position = message.offset() + 1;
                    }
                    Some(Code::PartitionEOF) => read.position = read.position.max(message.offset()),
                    // The client goes on past a batch that it cannot read, and a new reader would stop there again.
                    Some(Code::BadMessage | Code::BadCompression | Code::NotImplemented) => {
                        let cause = format!("{partition}: {}", message.reason());
                        return Err(ServiceError::Fatal(cause).into());
                    }
                    // Any other error, such as an offset that is out of range, may have cost records.
                    Some(code) => {
                        return Err(
                            match classify(code, &format!("{partition}: {}", message.reason())) {
                                ServiceError::Outage(cause) => LookupError::Unreadable(cause),
                                error => error.into(),
                            },
                        );
                    }
                }
            }
        }
        Ok(fetched.emptied_the_queue)
    }

    fn advance(&mut self, visit: &mut VisitRecord) -> Result<Reading, LookupError> {
        self.cluster.serve()?;
        self.fetcher.serve()?;
        let is_idle = self.take(visit)?;
        let is_reached =
            |(partition, end): (&Partition, &i64)| self.partitions[partition].position >= *end;
        match (&self.ends, self.asked_at) {
            (Some(ends), Some(asked_at)) if ends.iter().all(is_reached) => {
                self.ends = None;
                return Ok(Reading::CaughtUp(asked_at));
            }
            // Ends that are not being reached are asked for again, in case the topic or its broker has gone.
            (Some(_), Some(at)) if is_idle && at.elapsed() >= TIMEOUT => self.ask_for_ends()?,
            (None, at) if at.is_none_or(|at| at.elapsed() >= END_INTERVAL) => {
                self.ask_for_ends()?
            }
            _ if is_idle => thread::park_timeout(POLL_INTERVAL),
            _ => {}
        }
        Ok(Reading::UnderWay)
    }
}

impl TopicReader for Reader {
    fn read(&mut self, visit: &mut VisitRecord) -> Result<Reading, ServiceError> {
        match self.advance(visit) {
            Err(LookupError::Unreadable(cause)) => Ok(Reading::Lost(cause)),
            reading => reading.map_err(|error| error.into_service_error(true)),
        }
    }
}
