//! A Kafka table that a lookup reads: as its rows, or as the changes of a table in a database.

use super::options::{PROPERTIES, SERVERS, TOPIC, TOPIC_PATTERN};
use super::reader::WholeTopic;
use crate::connector::LookupConnector;
use crate::format::{self, RecordDecoder};
use crate::lookup::{self, Feed, Lookup, Policy, TopicLayout};
use crate::plan::{self, Environment, Table};
use crate::settings::{ConfigError, OptionSet, Options};

pub const TOPIC_TABLE: LookupConnector = LookupConnector {
    names: &["upsert-kafka", "kafka", "kafka-x"],
    option_set: OptionSet {
        options: &[
            &[TOPIC, TOPIC_PATTERN, SERVERS, PROPERTIES],
            lookup::options::TOPIC_OPTIONS,
            format::SOURCE_OPTIONS,
            format::CHANGE_OPTIONS,
        ],
        no_effect: &[
            "scan.*",
            "sink.*",
            "properties.group.id",
            "properties.zookeeper.connect",
        ],
    },
    configure,
};

fn configure(
    lookup: &plan::Lookup,
    options: &Options,
    environment: &Environment,
) -> Result<Lookup, ConfigError> {
    let table = &lookup.table;
    let refuse = |message: &str, help: &str| {
        let error = ConfigError::new(format!("table `{}` is a topic, {message}", table.name));
        Err(error.help(help).at(table.span.clone()))
    };
    if lookup.scans_once {
        return refuse(
            "and a join of two streams is not supported",
            "to look rows up, add `FOR SYSTEM_TIME AS OF PROCTIME()` after the table's name",
        );
    }
    if table.primary_key.is_empty() {
        return refuse(
            "and needs a PRIMARY KEY to be looked up",
            "add PRIMARY KEY (…) NOT ENFORCED, which tells the row that a record replaces",
        );
    }
    let layout = TopicLayout::new(lookup);
    let feed = configure_feed(table, layout.decoded.clone(), options, environment)?;
    let policy = Policy::of_topic(options, environment)?;
    Ok(Lookup::of_topic(lookup, feed, layout, policy))
}

/// The feed decodes these `columns` of the table.
pub fn configure_feed(
    table: &Table,
    columns: Vec<usize>,
    options: &Options,
    environment: &Environment,
) -> Result<Feed, ConfigError> {
    let is_upsert = format::is_upsert(options);
    let source = plan::Source {
        table: table.clone(),
        columns,
        discovery: None,
        branches: Vec::new(),
    };
    let decoder = RecordDecoder::configure_as(&source, options, environment.zone, is_upsert)?;
    if is_upsert == decoder.is_change_stream() {
        let error = ConfigError::new(format!(
            "a lookup cannot follow the changes of table `{}` in this format",
            table.name
        ));
        let help = "use 'connector' = 'upsert-kafka' with `key.format` and a plain `value.format`, \
                    or 'connector' = 'kafka' with a change format such as debezium-json";
        return Err(error.help(help).at(table.span.clone()));
    }
    Ok(Feed {
        name: table.name.clone(),
        topic: Box::new(WholeTopic::configure(table, options)?),
        decoder,
        is_upsert,
    })
}
