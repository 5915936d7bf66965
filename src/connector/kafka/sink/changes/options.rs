//! The options of a pipeline's Kafka sink, under Flink CDC's names.

use crate::connector::kafka::options::{PROPERTIES, SERVERS};
use crate::settings::{Kind, Opt, OptionSet};

pub const OPTIONS: OptionSet = OptionSet {
    options: &[
        &[TOPIC, TOPIC_MAPPING, SERVERS, STRATEGY, KEY_FORMAT],
        &[VALUE_FORMAT, WITH_SCHEMA, TIMESTAMPS, WITH_DDL],
        &[TABLE_HEADERS, CUSTOM_HEADERS, GUARANTEE, PROPERTIES],
    ],
    no_effect: &[
        "debezium-json.encode.decimal-as-plain-number",
        "canal-json.encode.decimal-as-plain-number",
    ],
};

pub const TOPIC: Opt = Opt::new(
    "topic",
    Kind::Text,
    "One topic for all tables. By default each has its own, named `database.table` after the routes.",
);
pub const TOPIC_MAPPING: Opt = Opt::new(
    "sink.tableId-to-topic.mapping",
    Kind::Text,
    "Topics for some tables, as `pattern:topic;pattern:topic`. The first pattern that matches applies.",
);
pub const STRATEGY: Opt = Opt::new(
    "partition.strategy",
    Kind::Choice(&["all-to-zero", "hash-by-key"]),
    "Whether all records go to partition 0, or each to that of its key.",
)
.default("all-to-zero");
pub const KEY_FORMAT: Opt = Opt::new(
    "key.format",
    Kind::Choice(&["json", "csv"]),
    "The form of the key, which has the table's name and its primary key.",
)
.default("json");
pub const VALUE_FORMAT: Opt = Opt::new(
    "value.format",
    Kind::Choice(&["debezium-json", "canal-json"]),
    "The form of the events.",
)
.aliases(&["format"])
.default("debezium-json");
pub const WITH_SCHEMA: Opt = Opt::new(
    "sink.debezium-json.include-schema.enabled",
    Kind::Flag,
    "Wraps each event with its schema for Kafka Connect, and writes dates and times as Debezium's numbers.",
)
.default("false");
pub const TIMESTAMPS: Opt = Opt::new(
    "debezium-json.timestamp-format.standard",
    Kind::Choice(&["SQL", "ISO-8601"]),
    "Whether a space or a `T` parts date from time.",
)
.aliases(&["canal-json.timestamp-format.standard"])
.default("SQL");
pub const WITH_DDL: Opt = Opt::new(
    "sink.include-ddl.enabled",
    Kind::Flag,
    "Writes the source's DDL to partition 0. Turn it off for a reader that takes only rows, as Flink SQL does.",
)
.default("true");
pub const TABLE_HEADERS: Opt = Opt::new(
    "sink.add-tableId-to-header-enabled",
    Kind::Flag,
    "Gives each record the headers `namespace`, `schemaName` and `tableName`.",
)
.default("false");
pub const CUSTOM_HEADERS: Opt = Opt::new(
    "sink.custom-header",
    Kind::Text,
    "More headers for each record, as `name:value;name:value`.",
);
const GUARANTEE: Opt = Opt::new(
    "sink.delivery-guarantee",
    Kind::Choice(&["at-least-once", "none"]),
    "Delivery is at least once. A replay repeats changes in their order, so each key ends with its last one.",
)
.default("at-least-once");
