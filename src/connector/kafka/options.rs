use crate::format;
use crate::settings::{Kind, Opt, OptionSet};

pub const SOURCE_NAMES: &[&str] = &["kafka", "kafka-x"];

pub const SOURCE_OPTIONS: OptionSet = OptionSet {
    options: &[
        &[
            TOPIC,
            TOPIC_PATTERN,
            SERVERS,
            GROUP_ID,
            STARTUP_MODE,
            STARTUP_OFFSETS,
            STARTUP_TIMESTAMP,
        ],
        &[
            BOUNDED_MODE,
            BOUNDED_OFFSETS,
            BOUNDED_TIMESTAMP,
            DISCOVERY_INTERVAL,
        ],
        &[
            GROUP_PROTOCOL,
            SESSION_TIMEOUT,
            OFFSET_RESET,
            COMMIT_INTERVAL,
            PROPERTIES,
        ],
        format::SOURCE_OPTIONS,
        format::CHANGE_OPTIONS,
    ],
    no_effect: &[
        "scan.parallelism",
        "scan.watermark.*",
        "sink.*",
        "properties.zookeeper.connect",
    ],
};

pub const SINK_OPTIONS: OptionSet = OptionSet {
    options: &[
        &[SINK_TOPIC, SERVERS, PARTITIONER],
        TRANSACTION_OPTIONS,
        &[PROPERTIES],
        format::SINK_OPTIONS,
    ],
    no_effect: SINK_NO_EFFECT,
};

/// A key decides its partition, so there is no partitioner.
pub const UPSERT_OPTIONS: OptionSet = OptionSet {
    options: &[
        &[SINK_TOPIC, SERVERS],
        TRANSACTION_OPTIONS,
        &[PROPERTIES],
        format::SINK_OPTIONS,
    ],
    no_effect: SINK_NO_EFFECT,
};

const SINK_NO_EFFECT: &[&str] = &[
    "scan.*",
    "sink.parallelism",
    "sink.buffer-flush.*",
    "sink.transaction-naming-strategy",
    "properties.group.id",
    "properties.zookeeper.connect",
];

pub const SINK_TOPIC: Opt = Opt::new("topic", Kind::Text, "The topic to write.");
pub const PARTITIONER: Opt = Opt::new(
    "sink.partitioner",
    Kind::Choice(&["default", "fixed", "round-robin"]),
    "A key picks the partition, as in Java's client. Records without one fill a partition at a time by `default`, and \
     take turns by `round-robin`. `fixed` puts every record in partition 0.",
)
.default("default");
pub const GUARANTEE: Opt = Opt::new(
    "sink.delivery-guarantee",
    Kind::Choice(&["at-least-once", "none", "exactly-once"]),
    "`exactly-once` commits rows and the group's offsets in one transaction, so that a `read_committed` reader sees each \
     row once. Otherwise a crash writes some rows again. `none` is `at-least-once`.",
)
.aliases(&["sink.semantic"])
.default("at-least-once");
pub const TRANSACTION_INTERVAL: Opt = Opt::new(
    "sink.transaction-interval",
    Kind::Duration,
    "For `exactly-once`: how long rows gather for a transaction, and so about how late they become visible. Flink's \
     checkpoint interval has no effect.",
)
.default("100ms");
pub const TRANSACTIONAL_ID_PREFIX: Opt = Opt::new(
    "sink.transactional-id-prefix",
    Kind::Text,
    "For `exactly-once`: what the transactional id starts with, for the broker's ACLs. Each process adds a random part. \
     By default the consumer group's id.",
);
pub const TRANSACTION_TIMEOUT: Opt = Opt::new(
    "properties.transaction.timeout.ms",
    Kind::Duration,
    "For `exactly-once`: when the broker aborts the transaction of a copy that has crashed, which holds readers up until \
     then. It is cut to the source's session timeout.",
)
.default("10s");
const TRANSACTION_OPTIONS: &[Opt] = &[
    GUARANTEE,
    TRANSACTION_INTERVAL,
    TRANSACTIONAL_ID_PREFIX,
    TRANSACTION_TIMEOUT,
];

pub const TOPIC: Opt = Opt::new(
    "topic",
    Kind::Text,
    "The topic to read, or several with `;` between them.",
);
pub const TOPIC_PATTERN: Opt = Opt::new(
    "topic-pattern",
    Kind::Text,
    "In place of `topic`: a regular expression that a topic's whole name must match. Topics that appear later are read too.",
);
pub const SERVERS: Opt = Opt::new(
    "properties.bootstrap.servers",
    Kind::Text,
    "Brokers to ask first, as `host:port,host:port`.",
);
pub const GROUP_ID: Opt = Opt::new(
    "properties.group.id",
    Kind::Text,
    "The consumer group, which holds the job's offsets. Copies that share it share the partitions. `run` needs one.",
);
pub const STARTUP_MODE: Opt = Opt::new(
    "scan.startup.mode",
    Kind::Choice(&["group-offsets", "earliest-offset", "latest-offset", "specific-offsets", "timestamp"]),
    "Where a group without offsets starts. Committed offsets always win. `group-offsets` starts a new group at the \
     earliest, unless `properties.auto.offset.reset` says otherwise.",
)
.default("group-offsets");
pub const STARTUP_OFFSETS: Opt = Opt::new(
    "scan.startup.specific-offsets",
    Kind::Text,
    "For `specific-offsets`: `partition:0,offset:42;partition:1,offset:300`. Other partitions start at the earliest.",
);
pub const STARTUP_TIMESTAMP: Opt = Opt::new(
    "scan.startup.timestamp-millis",
    Kind::Integer,
    "For `timestamp`: start at the first record at or after this time, in milliseconds since 1970.",
);
pub const BOUNDED_MODE: Opt = Opt::new(
    "scan.bounded.mode",
    Kind::Choice(&["unbounded", "latest-offset", "specific-offsets", "timestamp", "group-offsets"]),
    "Where to stop, with exit 0. `latest-offset` is the same as `--until-end`. `group-offsets` is refused, since that \
     is where a run starts.",
)
.default("unbounded");
pub const BOUNDED_OFFSETS: Opt = Opt::new(
    "scan.bounded.specific-offsets",
    Kind::Text,
    "For `specific-offsets`: stop before these offsets. Other partitions stop at their end as found at start.",
);
pub const BOUNDED_TIMESTAMP: Opt = Opt::new(
    "scan.bounded.timestamp-millis",
    Kind::Integer,
    "For `timestamp`: stop before the first record at or after this time, or at the end if there is none at start.",
);
pub const DISCOVERY_INTERVAL: Opt = Opt::new(
    "scan.topic-partition-discovery.interval",
    Kind::Duration,
    "How often to look for new partitions, and for new topics that match `topic-pattern`. 0 turns that off.",
)
.aliases(&["properties.partition.discovery.interval.ms"])
.default("30s");
pub const GROUP_PROTOCOL: Opt = Opt::new(
    "properties.group.protocol",
    Kind::Choice(&["classic", "consumer"]),
    "`classic` rebalances cooperatively on any broker. `consumer` is KIP-848, and needs Kafka 4.",
)
.default("classic");
pub const SESSION_TIMEOUT: Opt = Opt::new(
    "properties.session.timeout.ms",
    Kind::Duration,
    "How long a silent copy keeps its partitions, and how long a revoked one may take to drain. With the `consumer` \
     protocol the broker has its own timeout, and this one must not be longer.",
)
.default("20s");
pub const OFFSET_RESET: Opt = Opt::new(
    "properties.auto.offset.reset",
    Kind::Choice(&["earliest", "latest", "none"]),
    "Where to go on when the next offset is no longer in the topic. Unset or `none`, the daemon stops and names the \
     lost range.",
);
pub const COMMIT_INTERVAL: Opt = Opt::new(
    "properties.auto.commit.interval.ms",
    Kind::Duration,
    "How often the offsets of durable records are committed: at least four times in a session timeout. A crash \
     replays about this much.",
)
.default("1s");
pub const PROPERTIES: Opt = Opt::new(
    "properties.*",
    Kind::Text,
    "Any property of the Java client or of librdkafka, such as `properties.security.protocol` and \
     `properties.sasl.jaas.config`. `check` lists those that are overruled or have no effect.",
);
