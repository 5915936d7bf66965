//! Rows to a topic, through an idempotent producer. Durable means acknowledged by all in-sync replicas.

mod changes;
mod config;
mod envelope;
mod transactional;
mod writer;

use std::sync::Arc;

pub use changes::PIPELINE_SINK;
use config::Partitioner;
pub(super) use config::TopicSink;
use envelope::RowEncoder;
use futures_util::future::LocalBoxFuture;
pub(super) use transactional::TransactionalOutput;
use writer::TopicWriter;

use super::options::{self, GUARANTEE, PARTITIONER, SINK_TOPIC};
use super::positions::PositionTopic;
use super::properties::{Properties, Role};
use super::subscription::topic_name;
use crate::connector::SinkConnector;
use crate::error::ServiceError;
use crate::plan::{Environment, Table};
use crate::schema::{Destination, EventOrigin, TableSchema};
use crate::settings::{ConfigError, Options};
use crate::sink::{Binding, Buffering, Changes, Guarantee, Output, PositionStore, Sink, Writer};

const APPENDS: Changes = Changes::InsertOnly("use upsert-kafka in place of kafka");

pub const SINK: SinkConnector = SinkConnector {
    names: options::SOURCE_NAMES,
    option_set: options::SINK_OPTIONS,
    configure: |table, options, environment| {
        Ok(Box::new(TopicSink::configure(
            table,
            options,
            environment,
            APPENDS,
        )?))
    },
};

pub const UPSERT_SINK: SinkConnector = SinkConnector {
    names: &["upsert-kafka", "upsert-kafka-x"],
    option_set: options::UPSERT_OPTIONS,
    configure: |table, options, environment| {
        Ok(Box::new(TopicSink::configure(
            table,
            options,
            environment,
            Changes::Keyed,
        )?))
    },
};

/// None if `connector` is neither of these two.
pub(super) fn changes_of(connector: &str) -> Option<Changes> {
    [(SINK, APPENDS), (UPSERT_SINK, Changes::Keyed)]
        .into_iter()
        .find_map(|(sink, changes)| sink.names.contains(&connector).then_some(changes))
}

const DURABLE: &str = "a row counts as written once every in-sync replica has it";
const ORDERED: &str = "retries must keep the order, and add no duplicates";
const RETRIED: &str = "an outage is waited out, until `outage.timeout`";
const BATCHED: &str = "rows are sent as soon as the last ones are acknowledged";

pub(super) const PRODUCER: Role = Role {
    defaults: &[
        ("message.max.bytes", "1048576"),
        ("partitioner", "murmur2_random"),
    ],
    fixed: &[
        ("acks", "all", DURABLE),
        ("enable.idempotence", "true", ORDERED),
        ("max.in.flight.requests.per.connection", "5", ORDERED),
        ("retries", "2147483647", RETRIED),
        ("delivery.timeout.ms", "0", RETRIED),
        ("linger.ms", "10000", BATCHED),
        ("batch.size", "1048576", BATCHED),
        ("batch.num.messages", "100000", BATCHED),
        ("queue.buffering.max.messages", "0", BATCHED),
        ("delivery.report.only.error", "true", DURABLE),
    ],
    declared: &["bootstrap.servers", "transaction.timeout.ms"],
    no_effect: &[
        "group.",
        "auto.",
        "fetch.",
        "enable.auto.",
        "session.timeout.ms",
        "partition.assignment.strategy",
        "partition.discovery.interval.ms",
        "isolation.level",
        "transactional.id",
    ],
    renamed: &[
        ("request.required.acks", "acks"),
        ("max.in.flight", "max.in.flight.requests.per.connection"),
        ("message.send.max.retries", "retries"),
        ("message.timeout.ms", "delivery.timeout.ms"),
        ("queue.buffering.max.ms", "linger.ms"),
    ],
};

impl TopicSink {
    pub fn configure(
        table: &Table,
        options: &Options,
        environment: &Environment,
        changes: Changes,
    ) -> Result<Self, ConfigError> {
        let is_upsert = changes == Changes::Keyed;
        if is_upsert == table.primary_key.is_empty() {
            let (message, help) = match is_upsert {
                true => (
                    "needs a PRIMARY KEY",
                    "add PRIMARY KEY (…) NOT ENFORCED: it becomes the record's key",
                ),
                false => (
                    "cannot have a PRIMARY KEY",
                    "use 'connector' = 'upsert-kafka', or `key.fields` for a key",
                ),
            };
            return Err(
                ConfigError::new(format!("Kafka table `{}` {message}", table.name))
                    .help(help)
                    .at(table.span.clone()),
            );
        }
        Ok(Self {
            component: format!("sink {}", table.name),
            topic: topic_name(&options.get::<String>(&SINK_TOPIC)?)
                .map_err(|why| options.error(&SINK_TOPIC, why))?,
            properties: Properties::translate(options, &PRODUCER)?,
            partitioner: match options.get::<String>(&PARTITIONER)?.as_str() {
                "fixed" => Partitioner::First,
                "round-robin" => Partitioner::RoundRobin,
                _ => Partitioner::ByKey,
            },
            changes,
            guarantee: match options.get::<String>(&GUARANTEE)?.as_str() {
                "exactly-once" => Guarantee::ExactlyOnce,
                _ => Guarantee::AtLeastOnce,
            },
            encoder: Some(Arc::new(RowEncoder::configure(
                table,
                options,
                is_upsert,
                environment.zone,
            )?)),
            writes_letters: false,
            outage_timeout: environment.outage_timeout,
            stops_at_refusal: !environment.has_dead_letters,
        })
    }

    /// The source, which uses the same brokers, keeps `outage.timeout`.
    pub fn for_dead_letters(topic: &str, properties: Properties) -> Self {
        Self {
            component: "dead letters".into(),
            topic: topic.trim().to_owned(),
            properties,
            partitioner: Partitioner::ByKey,
            changes: Changes::Shown,
            guarantee: Guarantee::AtLeastOnce,
            encoder: None,
            writes_letters: true,
            outage_timeout: None,
            stops_at_refusal: false,
        }
    }
}

impl Output for TopicSink {
    fn describe(&self) -> Vec<String> {
        let placed = match self.partitioner {
            Partitioner::ByKey => "partitioned by key as Java does",
            Partitioner::First => "all in partition 0",
            Partitioner::RoundRobin => "partitioned by key, or in turn without one",
        };
        let mut lines = vec![format!(
            "writes topic {} at {}, {placed}",
            self.topic,
            self.properties.servers()
        )];
        if !self.writes_letters {
            lines.extend(self.properties.notes.iter().cloned());
        }
        lines
    }

    fn verify(&self) -> LocalBoxFuture<'_, Result<Vec<String>, ServiceError>> {
        Box::pin(async {
            let mut looking = self.clone();
            looking.properties.set("allow.auto.create.topics", false);
            Ok(vec![format!(
                "topic {} has {} partition(s)",
                self.topic,
                TopicWriter::open(looking)?.partitions()
            )])
        })
    }

    /// Unlike [`Self::verify`], it lets the brokers create the topic.
    fn check_at_start(&self) -> LocalBoxFuture<'_, Result<(), ServiceError>> {
        Box::pin(async { self.open().await.map(drop) })
    }

    /// Rows gather by themselves while the writer waits for the broker.
    fn buffering(&self) -> Buffering {
        Buffering {
            rows: 1,
            interval: None,
            max_retries: 0,
        }
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        Box::pin(async { Ok(Box::new(TopicWriter::open(self.clone())?) as Box<dyn Writer>) })
    }
}

impl Sink for TopicSink {
    fn destination(&self) -> Option<String> {
        Some(format!("topic {}", self.topic))
    }

    fn changes(&self) -> Changes {
        self.changes
    }

    fn guarantee(&self) -> Guarantee {
        self.guarantee
    }

    fn positions(&self) -> Option<Arc<dyn PositionStore>> {
        Some(Arc::new(PositionTopic::new(&self.properties)))
    }

    fn bind<'a>(
        &'a self,
        _: &'a Destination,
        _: &'a TableSchema,
        _: Option<&'a EventOrigin>,
    ) -> LocalBoxFuture<'a, Result<Binding, ServiceError>> {
        let encoder = self
            .encoder
            .clone()
            .expect("only dead letters have none, and they are never bound");
        Box::pin(async { Ok(Binding::Ready(Box::new(encoder))) })
    }
}
