//! A pipeline's Kafka sink: the changes of many tables, as Debezium's or Canal's events.

mod encoder;
mod options;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures_util::future::LocalBoxFuture;

use self::encoder::{ChangeEncoder, KeyWriter};
use self::options::*;
use super::PRODUCER;
use super::config::{Partitioner, TopicSink};
use super::envelope::Address;
use super::writer::TopicWriter;
use crate::connector::SinkConnector;
use crate::connector::kafka::properties::Properties;
use crate::connector::kafka::subscription::topic_name;
use crate::error::ServiceError;
use crate::format::{EventFormat, EventWriter, Producer};
use crate::plan::{Environment, Table};
use crate::schema::{
    Destination, EventOrigin, SchemaChange, SourceTable, TablePattern, TableSchema,
};
use crate::settings::{ConfigError, Opt, Options};
use crate::sink::{
    Binding, Buffering, Changes, Chunk, Guarantee, Outcome, Output, PositionStore, Sink, Writer,
};
use crate::value::RecordError;

pub const PIPELINE_SINK: SinkConnector = SinkConnector {
    names: &["kafka"],
    option_set: OPTIONS,
    configure: ChangeSink::configure,
};

struct ChangeSink {
    /// Its own topic is empty, since each record names one.
    topics: TopicSink,
    one_topic: Option<String>,
    mapping: Vec<(TablePattern, String)>,
    format: EventFormat,
    has_csv_keys: bool,
    writes_ddl: bool,
    has_table_headers: bool,
    headers: Vec<(String, String)>,
    /// The topics that workers have named since the writer last looked.
    named: Arc<Mutex<BTreeSet<String>>>,
}

impl ChangeSink {
    fn configure(
        _: &Table,
        options: &Options,
        environment: &Environment,
    ) -> Result<Box<dyn Sink>, ConfigError> {
        let is = |opt: &Opt, choice: &str| options.get::<String>(opt).map(|value| value == choice);
        let format = EventFormat {
            producer: match is(&VALUE_FORMAT, "canal-json")? {
                true => Producer::Canal,
                false => Producer::Debezium,
            },
            with_schema: options.get(&WITH_SCHEMA)?,
            iso_timestamps: is(&TIMESTAMPS, "ISO-8601")?,
        };
        if format.with_schema && format.producer == Producer::Canal {
            return Err(options.error(&WITH_SCHEMA, "only debezium-json comes with a schema"));
        }
        let mut mapping = Vec::new();
        for (tables, topic) in pairs(options, &TOPIC_MAPPING)? {
            let parsed =
                TablePattern::parse(&tables).and_then(|tables| Ok((tables, topic_name(&topic)?)));
            mapping.push(parsed.map_err(|cause| options.error(&TOPIC_MAPPING, cause))?);
        }
        let one_topic = options
            .maybe::<String>(&TOPIC)?
            .map(|name| topic_name(&name));
        Ok(Box::new(Self {
            topics: TopicSink {
                component: "sink".into(),
                topic: String::new(),
                properties: Properties::translate(options, &PRODUCER)?,
                partitioner: match is(&STRATEGY, "hash-by-key")? {
                    true => Partitioner::ByKey,
                    false => Partitioner::First,
                },
                changes: Changes::Paired,
                guarantee: Guarantee::AtLeastOnce,
                encoder: None,
                writes_letters: false,
                outage_timeout: environment.outage_timeout,
                stops_at_refusal: !environment.has_dead_letters,
            },
            one_topic: (one_topic.transpose()).map_err(|cause| options.error(&TOPIC, cause))?,
            mapping,
            format,
            has_csv_keys: is(&KEY_FORMAT, "csv")?,
            writes_ddl: options.get(&WITH_DDL)?,
            has_table_headers: options.get(&TABLE_HEADERS)?,
            headers: pairs(options, &CUSTOM_HEADERS)?,
            named: Arc::default(),
        }))
    }

    fn address(&self, to: &Destination) -> Result<Address, RecordError> {
        let table = SourceTable {
            database: to.database.clone(),
            name: to.table.clone(),
            ..SourceTable::default()
        };
        let mapped = self
            .mapping
            .iter()
            .find(|(tables, _)| tables.matches(&table));
        let topic = match self.one_topic.as_ref().or(mapped.map(|(_, topic)| topic)) {
            Some(topic) => topic.clone(),
            None => topic_name(&table_id(to)).map_err(|cause| {
                RecordError::refused(format!("{cause}; set `topic`, or route the table"))
            })?,
        };
        self.named.lock().unwrap().insert(topic.clone());
        let own = [
            ("namespace", ""),
            ("schemaName", &to.database),
            ("tableName", &to.table),
        ];
        let own = own.into_iter().filter(|_| self.has_table_headers);
        let custom = self.headers.iter().map(|(name, value)| (&**name, &**value));
        Ok(Address::new(&topic, &own.chain(custom).collect::<Vec<_>>()))
    }

    /// Those that are known without any event.
    fn stated_topics(&self) -> Vec<&String> {
        match &self.one_topic {
            Some(topic) => vec![topic],
            None => self.mapping.iter().map(|(_, topic)| topic).collect(),
        }
    }
}

/// A route that names only a table gives a name without a database.
fn table_id(to: &Destination) -> String {
    match to.names_table && !to.names_database {
        true => to.table.clone(),
        false => format!("{}.{}", to.database, to.table),
    }
}

/// Reads `name:value;name:value`.
fn pairs(options: &Options, opt: &Opt) -> Result<Vec<(String, String)>, ConfigError> {
    let written = options.maybe::<String>(opt)?.unwrap_or_default();
    let pair = |item: &str| match item.split(':').map(str::trim).collect::<Vec<_>>()[..] {
        [name, value] if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err(options
            .error(
                opt,
                format!("`{}` needs one `:` between any two `;`", opt.name),
            )
            .help(opt.doc)),
    };
    let items = written.split(';').filter(|item| !item.trim().is_empty());
    items.map(pair).collect()
}

impl Output for ChangeSink {
    fn describe(&self) -> Vec<String> {
        let format = match self.format.producer {
            Producer::Canal => "canal-json",
            Producer::Debezium => "debezium-json",
        };
        let placed = match self.topics.partitioner {
            Partitioner::First => "all in partition 0",
            _ => "partitioned by key as Java does",
        };
        let servers = self.topics.properties.servers();
        let mut lines = vec![format!("writes {format} at {servers}, {placed}")];
        match &self.one_topic {
            Some(topic) => lines.push(format!("every table goes to topic {topic}")),
            None => {
                let mapped = self.mapping.iter();
                lines.extend(
                    mapped.map(|(tables, topic)| format!("{tables} goes to topic {topic}")),
                );
                lines.push("a table without a topic goes to <its database>.<its name>".into());
            }
        }
        lines.extend(
            self.writes_ddl
                .then(|| "writes the source's DDL too".into()),
        );
        lines.extend(self.topics.properties.notes.iter().cloned());
        lines
    }

    fn verify(&self) -> LocalBoxFuture<'_, Result<Vec<String>, ServiceError>> {
        Box::pin(async {
            let mut looking = self.topics.clone();
            looking.properties.set("allow.auto.create.topics", false);
            let writer = TopicWriter::open(looking)?;
            let mut lines = vec!["the brokers answer".to_owned()];
            for topic in self.stated_topics() {
                let partitions = writer.partitions_of(topic)?;
                lines.push(format!("topic {topic} has {partitions} partition(s)"));
            }
            Ok(lines)
        })
    }

    /// Unlike [`Self::verify`], it lets the brokers create the topics.
    fn check_at_start(&self) -> LocalBoxFuture<'_, Result<(), ServiceError>> {
        Box::pin(async {
            let writer = TopicWriter::open(self.topics.clone())?;
            let mut topics = self.stated_topics().into_iter();
            topics.try_for_each(|topic| writer.partitions_of(topic).map(drop))
        })
    }

    fn buffering(&self) -> Buffering {
        self.topics.buffering()
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        Box::pin(async {
            Ok(Box::new(ChangeWriter {
                writer: TopicWriter::open(self.topics.clone())?,
                named: Arc::clone(&self.named),
            }) as Box<dyn Writer>)
        })
    }
}

impl Sink for ChangeSink {
    fn changes(&self) -> Changes {
        Changes::Paired
    }

    fn positions(&self) -> Option<Arc<dyn PositionStore>> {
        self.topics.positions()
    }

    fn bind<'a>(
        &'a self,
        to: &'a Destination,
        schema: &'a TableSchema,
        _: Option<&'a EventOrigin>,
    ) -> LocalBoxFuture<'a, Result<Binding, ServiceError>> {
        let binding = match self.address(to) {
            Ok(address) => Binding::Ready(Box::new(ChangeEncoder {
                address,
                key: KeyWriter::new(
                    &table_id(to),
                    schema,
                    self.format.style(),
                    self.has_csv_keys,
                ),
                event: EventWriter::new(self.format.clone(), to, schema),
            })),
            Err(error) => Binding::Refused(error),
        };
        Box::pin(async { Ok(binding) })
    }

    fn encode_statement(
        &self,
        to: &Destination,
        change: &SchemaChange,
        time: i64,
    ) -> Option<Vec<u8>> {
        // A table that no topic can be named after has its rows refused.
        let address = self.writes_ddl.then(|| self.address(to).ok())??;
        let mut body = Vec::new();
        address.write_without_key(&mut body);
        body.extend(self.format.statement(to, &change.sql, time));
        Some(body)
    }
}

/// Asks for each new topic before it writes, so that a missing one is created, or else named at once.
struct ChangeWriter {
    writer: TopicWriter,
    named: Arc<Mutex<BTreeSet<String>>>,
}

impl Writer for ChangeWriter {
    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        Box::pin(async {
            let named = self.named.lock().unwrap().clone();
            for topic in named {
                self.writer.partitions_of(&topic)?;
                self.named.lock().unwrap().remove(&topic);
            }
            self.writer.write(chunks).await
        })
    }
}
