//! Each connector name's own options and defaults.

mod settings;

pub use settings::{DirectLoad, MemstoreCheck, OnDuplicate, Settings};

use crate::connector::mysql::connection::{PASSWORD, URL, USERNAME};
use crate::settings::{Kind, Opt, OptionSet};

pub const SCHEMA_NAME: Opt = Opt::new(
    "schema-name",
    Kind::Text,
    "The database, if not the URL's. It is created if it is missing.",
)
.aliases(&["schema"]);
pub const TABLE_NAME: Opt = Opt::new(
    "table-name",
    Kind::Text,
    "The table, as `name` or `database.name`. By default, the declared name.",
);
pub const RENAMED_COLUMNS: Opt = Opt::new(
    "renamed-columns",
    Kind::Text,
    "Columns to rename at start, keeping their data: `old:new, other:newer`. It may stay set afterwards. \
     `:new` says that a column is an addition, and `old:` that one is left out on purpose. \
     In a pipeline it stands in for missing DDL, as `table.old:new`, `table.old:` for a drop, or `table.:new` for an addition.",
);
const CONNECTIONS: Opt = Opt::new(
    "sink.connections",
    Kind::Integer,
    "The most connections that share a large flush to a keyed table, or to any under `exactly-once`.",
)
.default("4");
const DDL: Opt = Opt::new(
    "sink.ddl",
    Kind::Choice(&["auto", "none"]),
    "`auto` creates the table, and adds and renames columns. `none` runs no DDL, and stops with the statement that is needed.",
)
.default("auto");
const KEY_COMPARISON: Opt = Opt::new(
    "sink.key-comparison",
    Kind::Choice(&["exact", "collation"]),
    "Where the table takes different keys for equal, as `a` and `A`: `exact` makes the later record bad, and `collation` \
     lets it update the row. A change stream always follows the collation.",
)
.default("exact");
pub const GUARANTEE: Opt = Opt::new(
    "sink.delivery-guarantee",
    Kind::Choice(&["at-least-once", "none", "exactly-once"]),
    "`exactly-once` writes each record's rows once, with or without a key, by keeping each partition's offset in the \
     same transaction. Otherwise a crash writes some rows again. `none` is `at-least-once`.",
)
.aliases(&["sink.semantic"])
.default("at-least-once");
pub const MARKS_TABLE: Opt = Opt::new(
    "sink.marks-table",
    Kind::Text,
    "For `exactly-once`: the table that holds those offsets, as `name` or `database.name`. Jobs may share it.",
)
.default("_enrichd_marks");
pub const MARKS_NAME: Opt = Opt::new(
    "sink.marks-name",
    Kind::Text,
    "For `exactly-once`: the sink's name in that table. By default its own `database.table`, or `*` in a pipeline file.",
);
const COMMON: &[Opt] = &[
    URL,
    USERNAME,
    PASSWORD,
    SCHEMA_NAME,
    TABLE_NAME,
    RENAMED_COLUMNS,
    DDL,
    KEY_COMPARISON,
    CONNECTIONS,
    GUARANTEE,
    MARKS_TABLE,
    MARKS_NAME,
];

const SYNC_WRITE: Opt = Opt::new(
    "sync-write",
    Kind::Flag,
    "Writes each row as it comes, without waiting for others.",
)
.default("false");
const INTERVAL: Opt = Opt::new(
    "buffer-flush.interval",
    Kind::Duration,
    "The longest that a row waits for a flush; 0 turns the timer off. Unless set, direct load takes 10s.",
)
.default("1s");
const BUFFER_SIZE: Opt = Opt::new(
    "buffer-flush.buffer-size",
    Kind::Integer,
    "How many waiting rows start a flush. Unless set, direct load takes 100000.",
)
.default("1000");
const MAX_RETRIES: Opt = Opt::new(
    "max-retries",
    Kind::Integer,
    "Attempts after an outage before the sink is reported as stalled.",
)
.default("3");
const DRUID_PROPERTIES: Opt = Opt::new(
    "druid-properties",
    Kind::Text,
    "`name=value;…`. `maxActive` stands for `sink.connections`, and `maxWait` and `connectTimeout` limit a login.",
);
const MEMSTORE_CHECK: Opt = Opt::new(
    "memstore-check.enabled",
    Kind::Flag,
    "Holds writes back while the memstore is nearly full.",
)
.default("true");
const MEMSTORE_THRESHOLD: Opt = Opt::new(
    "memstore-check.threshold",
    Kind::Number,
    "The share of the memstore's limit above which writes wait.",
)
.default("0.9");
const MEMSTORE_INTERVAL: Opt = Opt::new(
    "memstore-check.interval",
    Kind::Duration,
    "How often the memstore is checked while writes flow.",
)
.default("30s");
const BY_PARTITION: Opt = Opt::new(
    "partition.enabled",
    Kind::Flag,
    "Gives each statement the rows of one HASH, RANGE or LIST partition. Not with `sync-write` or direct load.",
)
.default("false");
pub const DIRECT_LOAD: Opt = Opt::new(
    "direct-load.enabled",
    Kind::Flag,
    "Writes large batches by OceanBase's bypass import.",
)
.default("false");
const DIRECT_HOST: Opt = Opt::new(
    "direct-load.host",
    Kind::Text,
    "The host that takes the loads, if not the URL's.",
);
const DIRECT_PARALLEL: Opt = Opt::new(
    "direct-load.parallel",
    Kind::Integer,
    "The server's threads for one load.",
)
.default("8");
const DIRECT_MAX_ERROR_ROWS: Opt = Opt::new(
    "direct-load.max-error-rows",
    Kind::Integer,
    "If set, the most rows of one load that may become dead letters; more stop the daemon. Duplicates do not count.",
);
const DIRECT_DUP_ACTION: Opt = Opt::new(
    "direct-load.dup-action",
    Kind::Choice(&["REPLACE", "IGNORE", "STOP_ON_DUP"]),
    "A row whose key is stored already replaces that row, is dropped, or becomes a dead letter.",
)
.default("REPLACE");
const DIRECT_TIMEOUT: Opt = Opt::new(
    "direct-load.timeout",
    Kind::Duration,
    "The longest that one load may take.",
)
.default("7d");
const DIRECT_HEARTBEAT_TIMEOUT: Opt = Opt::new(
    "direct-load.heartbeat-timeout",
    Kind::Duration,
    "A load is given up and tried again once the server has not answered a heartbeat for this long.",
)
.default("30s");

const SINK_MAX_ROWS: Opt = Opt::new(
    "sink.buffer-flush.max-rows",
    Kind::Integer,
    "How many waiting rows start a flush.",
);
const SINK_INTERVAL: Opt = Opt::new(
    "sink.buffer-flush.interval",
    Kind::Duration,
    "The longest that a row waits for a flush; 0 turns the timer off.",
);
const SINK_MAX_RETRIES: Opt = Opt {
    name: "sink.max-retries",
    ..MAX_RETRIES
};
const ALL_REPLACE: Opt = Opt::new(
    "sink.all-replace",
    Kind::Flag,
    "Whether a NULL overwrites a stored value.",
)
.default("false");
const PRE_SQL: Opt = Opt::new(
    "sink.pre-sql",
    Kind::Refused,
    "Run the statements yourself, before the job starts.",
);
const POST_SQL: Opt = Opt::new(
    "sink.post-sql",
    Kind::Refused,
    "Run the statements yourself, after `run --until-end`.",
);

pub const OCEANBASE: OptionSet = OptionSet {
    options: &[
        COMMON,
        &[
            SYNC_WRITE,
            INTERVAL,
            BUFFER_SIZE,
            MAX_RETRIES,
            DRUID_PROPERTIES,
        ],
        &[
            MEMSTORE_CHECK,
            MEMSTORE_THRESHOLD,
            MEMSTORE_INTERVAL,
            BY_PARTITION,
        ],
        &[
            DIRECT_LOAD,
            DIRECT_HOST,
            DIRECT_PARALLEL,
            DIRECT_MAX_ERROR_ROWS,
            DIRECT_DUP_ACTION,
        ],
        &[DIRECT_TIMEOUT, DIRECT_HEARTBEAT_TIMEOUT],
    ],
    no_effect: &[
        "driver-class-name",
        "driver",
        "direct-load.port",
        "sink.parallelism",
        "sink.transactional-id-prefix",
        "sink.xa.*",
    ],
};

pub const CHUNJUN: OptionSet = OptionSet {
    options: &[
        COMMON,
        &[
            SINK_MAX_ROWS.default("1024"),
            SINK_INTERVAL.default("10s"),
            SINK_MAX_RETRIES,
            ALL_REPLACE,
        ],
        &[PRE_SQL, POST_SQL],
    ],
    no_effect: JDBC.no_effect,
};

pub const JDBC: OptionSet = OptionSet {
    options: &[
        COMMON,
        &[
            SINK_MAX_ROWS.default("100"),
            SINK_INTERVAL.default("1s"),
            SINK_MAX_RETRIES,
        ],
    ],
    no_effect: &[
        "driver",
        "sink.parallelism",
        "sink.transactional-id-prefix",
        "sink.xa.*",
        "connection.max-retry-timeout",
        "druid.*",
        "vertx.*",
        "scan.*",
        "lookup.*",
    ],
};
