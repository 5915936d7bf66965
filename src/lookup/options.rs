//! The `lookup.*` options, under ChunJun's names and Flink's.

use crate::settings::{Kind, Opt};

/// Each connector declares it with its own default.
pub const CACHE_TYPE: Opt = Opt::new(
    "lookup.cache-type",
    Kind::Choice(&["NONE", "LRU", "ALL"]),
    "NONE asks the database for every batch, LRU remembers recent keys, and ALL holds the whole table.",
);
pub const FLINK_CACHE: Opt = Opt::new(
    "lookup.cache",
    Kind::Choice(&["NONE", "PARTIAL", "FULL"]),
    "Flink's names for NONE, LRU and ALL. `lookup.cache-type` wins where both are set.",
);
pub const PERIOD: Opt = Opt::new(
    "lookup.cache-period",
    Kind::Duration,
    "ALL: the time from one load to the next.",
)
.aliases(&["lookup.full-cache.periodic-reload.interval"])
.default("3600000");
pub const RELOAD_STRATEGY: Opt = Opt::new(
    "lookup.full-cache.reload-strategy",
    Kind::Choice(&["PERIODIC"]),
    "ALL: to reload at a set time, send SIGHUP.",
);
pub const MAX_STALENESS: Opt = Opt::new(
    "lookup.max-staleness",
    Kind::Duration,
    "How far the rows may fall behind. Then ALL pauses the daemon as in an outage, and LRU asks the database again. By default three periods. With a topic or a refresh column it is 1min, or three refresh intervals if that is longer.",
);
pub const ALLOW_EMPTY: Opt = Opt::new(
    "lookup.allow-empty-reload",
    Kind::Flag,
    "ALL: accept a reload that finds no rows where there were some. Otherwise it counts as failed.",
)
.default("false");
pub const SETTLE_TIME: Opt = Opt::new(
    "lookup.settle-time",
    Kind::Duration,
    "ALL: a table that has lost over a tenth of its rows is taken only once it has not grown for this long. By default 30s, or the period if that is shorter.",
);
pub const MAX_ROWS: Opt = Opt::new(
    "lookup.cache.max-rows",
    Kind::Integer,
    "LRU: how many keys are remembered. 0 or less turns the cache off.",
)
.default("10000");
pub const TTL: Opt = Opt::new(
    "lookup.cache.ttl",
    Kind::Duration,
    "LRU: the greatest age of an answer, from when it was asked for. With `lookup.changes` the default is an hour.",
)
.default("60000");
pub const FLINK_MAX_ROWS: Opt = Opt::new(
    "lookup.partial-cache.max-rows",
    Kind::Integer,
    "LRU: Flink's name for `lookup.cache.max-rows`.",
);
pub const FLINK_TTL: Opt = Opt::new(
    "lookup.partial-cache.expire-after-write",
    Kind::Duration,
    "LRU: Flink's name for `lookup.cache.ttl`.",
);
pub const MAX_IDLE: Opt = Opt::new(
    "lookup.partial-cache.expire-after-access",
    Kind::Duration,
    "LRU: an answer that was not used for this long is asked for again, even within its TTL.",
);
pub const CACHE_MISSES: Opt = Opt::new(
    "lookup.partial-cache.cache-missing-key",
    Kind::Flag,
    "LRU: remember that a key has no row.",
)
.aliases(&[
    "lookup.cache.caching-missing-key",
    "lookup.partial-cache.caching-missing-key",
])
.default("true");
pub const MISS_TTL: Opt = Opt::new(
    "lookup.cache.miss-ttl",
    Kind::Duration,
    "LRU: how long a key without a row is remembered. By default, and at most, `lookup.cache.ttl`.",
);
pub const MAX_MEMORY: Opt = Opt::new(
    "lookup.cache.max-memory",
    Kind::Size,
    "The most that the cache, or one query's rows, may take. While ALL reloads, the old rows are held as well.",
)
.default("2gb");
pub const CONNECTIONS: Opt = Opt::new(
    "lookup.parallelism",
    Kind::Integer,
    "NONE and LRU: how many connections may be at work, up to 256.",
)
.default("4");
pub const MAX_RETRIES: Opt = Opt::new(
    "lookup.max-retries",
    Kind::Integer,
    "How often a failed query is tried again before the daemon reports an outage. It goes on trying after that.",
)
.default("3");
pub const TIMEOUT: Opt = Opt::new(
    "lookup.timeout",
    Kind::Duration,
    "A connection that stays silent for this long, while connecting or in a query, is replaced.",
)
.aliases(&["lookup.async-timeout"])
.default("30s");
pub const CHANGES: Opt = Opt::new(
    "lookup.changes",
    Kind::Text,
    "ALL and LRU: a Kafka table of the script that carries this table's changes. Each key that it names is read again at once.",
);
pub const RECHECK: Opt = Opt::new(
    "lookup.recheck-delay",
    Kind::Duration,
    "A changed key is read a second time after this long, since a replica may show the change late. 0 turns that off.",
)
.default("2s");
pub const REFRESH_COLUMN: Opt = Opt::new(
    "lookup.refresh.column",
    Kind::Text,
    "ALL and LRU: a timestamp or a table-wide counter that every insert and update sets. Rows with a newer value are read again.",
);
pub const REFRESH_INTERVAL: Opt = Opt::new(
    "lookup.refresh.interval",
    Kind::Duration,
    "The time from one look at `lookup.refresh.column` to the next.",
)
.default("5s");
pub const REFRESH_OVERLAP: Opt = Opt::new(
    "lookup.refresh.overlap",
    Kind::Duration,
    "The longest that a transaction may stay open after it has set `lookup.refresh.column`.",
)
.default("1min");

/// Those of a topic that is looked up.
pub const TOPIC_OPTIONS: &[Opt] = &[MAX_STALENESS, MAX_MEMORY];

/// All but [`CACHE_TYPE`].
pub const OPTIONS: &[Opt] = &[
    FLINK_CACHE,
    PERIOD,
    RELOAD_STRATEGY,
    MAX_STALENESS,
    ALLOW_EMPTY,
    SETTLE_TIME,
    MAX_ROWS,
    TTL,
    MISS_TTL,
    FLINK_MAX_ROWS,
    FLINK_TTL,
    MAX_IDLE,
    CACHE_MISSES,
    CHANGES,
    RECHECK,
    REFRESH_COLUMN,
    REFRESH_INTERVAL,
    REFRESH_OVERLAP,
    MAX_MEMORY,
    CONNECTIONS,
    MAX_RETRIES,
    TIMEOUT,
];
pub const FOR_ALL: &[Opt] = &[PERIOD, RELOAD_STRATEGY, ALLOW_EMPTY, SETTLE_TIME];
pub const FOR_LRU: &[Opt] = &[
    MAX_ROWS,
    TTL,
    MISS_TTL,
    FLINK_MAX_ROWS,
    FLINK_TTL,
    MAX_IDLE,
    CACHE_MISSES,
];
