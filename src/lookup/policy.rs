//! The `lookup.*` options, under ChunJun's names and Flink's.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use crate::plan::Environment;
use crate::settings::{ConfigError, Kind, Opt, Options};

/// Each connector declares it with its own default.
pub const CACHE_TYPE: Opt = Opt::new(
    "lookup.cache-type",
    Kind::Choice(&["NONE", "LRU", "ALL"]),
    "NONE asks the database for every batch, LRU remembers recent keys, and ALL holds the whole table.",
);
const FLINK_CACHE: Opt = Opt::new(
    "lookup.cache",
    Kind::Choice(&["NONE", "PARTIAL", "FULL"]),
    "Flink's names for NONE, LRU and ALL. `lookup.cache-type` wins where both are set.",
);
const PERIOD: Opt = Opt::new(
    "lookup.cache-period",
    Kind::Duration,
    "ALL: the time from one load to the next.",
)
.aliases(&["lookup.full-cache.periodic-reload.interval"])
.default("3600000");
const RELOAD_STRATEGY: Opt = Opt::new(
    "lookup.full-cache.reload-strategy",
    Kind::Choice(&["PERIODIC"]),
    "ALL: to reload at a set time, send SIGHUP.",
);
const MAX_STALENESS: Opt = Opt::new(
    "lookup.max-staleness",
    Kind::Duration,
    "ALL: when no reload has succeeded for this long, the daemon pauses as in an outage. By default three periods.",
);
const ALLOW_EMPTY: Opt = Opt::new(
    "lookup.allow-empty-reload",
    Kind::Flag,
    "ALL: accept a reload that finds no rows where there were some. Otherwise it counts as failed.",
)
.default("false");
const SETTLE_TIME: Opt = Opt::new(
    "lookup.settle-time",
    Kind::Duration,
    "ALL: a table that has lost over a tenth of its rows is taken only once it has not grown for this long. By default 30s, or the period if that is shorter.",
);
const MAX_ROWS: Opt = Opt::new(
    "lookup.cache.max-rows",
    Kind::Integer,
    "LRU: how many keys are remembered. 0 or less turns the cache off.",
)
.default("10000");
const TTL: Opt = Opt::new(
    "lookup.cache.ttl",
    Kind::Duration,
    "LRU: the greatest age of an answer, from when it was asked for.",
)
.default("60000");
const FLINK_MAX_ROWS: Opt = Opt::new(
    "lookup.partial-cache.max-rows",
    Kind::Integer,
    "LRU: Flink's name for `lookup.cache.max-rows`.",
);
const FLINK_TTL: Opt = Opt::new(
    "lookup.partial-cache.expire-after-write",
    Kind::Duration,
    "LRU: Flink's name for `lookup.cache.ttl`.",
);
const MAX_IDLE: Opt = Opt::new(
    "lookup.partial-cache.expire-after-access",
    Kind::Duration,
    "LRU: an answer that was not used for this long is asked for again, even within its TTL.",
);
const CACHE_MISSES: Opt = Opt::new(
    "lookup.partial-cache.cache-missing-key",
    Kind::Flag,
    "LRU: remember that a key has no row.",
)
.aliases(&[
    "lookup.cache.caching-missing-key",
    "lookup.partial-cache.caching-missing-key",
])
.default("true");
const MISS_TTL: Opt = Opt::new(
    "lookup.cache.miss-ttl",
    Kind::Duration,
    "LRU: how long a key without a row is remembered. By default, and at most, `lookup.cache.ttl`.",
);
const MAX_MEMORY: Opt = Opt::new(
    "lookup.cache.max-memory",
    Kind::Size,
    "The most that the cache, or one query's rows, may take. While ALL reloads, the old rows are held as well.",
)
.default("2gb");
const CONNECTIONS: Opt = Opt::new(
    "lookup.parallelism",
    Kind::Integer,
    "NONE and LRU: how many connections may be at work, up to 256.",
)
.default("4");
const MAX_RETRIES: Opt = Opt::new(
    "lookup.max-retries",
    Kind::Integer,
    "How often a failed query is tried again before the daemon reports an outage. It goes on trying after that.",
)
.default("3");
const TIMEOUT: Opt = Opt::new(
    "lookup.timeout",
    Kind::Duration,
    "A connection that stays silent for this long, while connecting or in a query, is replaced.",
)
.aliases(&["lookup.async-timeout"])
.default("30s");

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
    MAX_MEMORY,
    CONNECTIONS,
    MAX_RETRIES,
    TIMEOUT,
];
const FOR_ALL: &[Opt] = &[
    PERIOD,
    RELOAD_STRATEGY,
    MAX_STALENESS,
    ALLOW_EMPTY,
    SETTLE_TIME,
];
const FOR_LRU: &[Opt] = &[
    MAX_ROWS,
    TTL,
    MISS_TTL,
    FLINK_MAX_ROWS,
    FLINK_TTL,
    MAX_IDLE,
    CACHE_MISSES,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    None,
    Lru,
    All,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub period: Duration,
    pub max_staleness: Duration,
    pub allow_empty: bool,
    pub settle_time: Duration,
    pub max_keys: usize,
    /// Zero under NONE.
    pub ttl: Duration,
    pub miss_ttl: Duration,
    pub max_idle: Option<Duration>,
    pub max_memory: usize,
    pub connections: usize,
    pub max_retries: u32,
    pub timeout: Duration,
    pub outage_timeout: Option<Duration>,
    /// Options that are set, and belong to another mode or have lost to ChunJun's name.
    pub unused: BTreeSet<&'static str>,
}

impl Policy {
    pub fn read(options: &Options, environment: &Environment) -> Result<Self, ConfigError> {
        let positive = |opt| match options.get(opt)? {
            Duration::ZERO => {
                Err(options.error(opt, format!("`{}` must be more than 0", opt.name)))
            }
            duration => Ok(duration),
        };
        let either = |own, flink| {
            if options.is_set(flink) && !options.is_set(own) {
                flink
            } else {
                own
            }
        };
        let max_keys =
            usize::try_from(options.get::<i64>(either(&MAX_ROWS, &FLINK_MAX_ROWS))?).unwrap_or(0);
        let ttl: Duration = options.get(either(&TTL, &FLINK_TTL))?;
        let mode = match options
            .maybe::<String>(either(&CACHE_TYPE, &FLINK_CACHE))?
            .as_deref()
        {
            Some("ALL" | "FULL") => Mode::All,
            _ if max_keys == 0 || ttl.is_zero() => Mode::None,
            Some("LRU" | "PARTIAL") => Mode::Lru,
            // Flink's older way to ask for a cache.
            None if options.is_set(&MAX_ROWS) || options.is_set(&TTL) => Mode::Lru,
            _ => Mode::None,
        };
        let period = if mode == Mode::All {
            positive(&PERIOD)?
        } else {
            NEVER
        };
        let max_staleness = options.maybe(&MAX_STALENESS)?.unwrap_or(period * 3);
        if mode == Mode::All && max_staleness <= period {
            let message = format!(
                "`lookup.max-staleness` must be longer than `lookup.cache-period` ({period:?})"
            );
            return Err(options.error(&MAX_STALENESS, message));
        }
        let connections = options.get::<NonZeroUsize>(&CONNECTIONS)?.get();
        if connections > 256 {
            return Err(options.error(&CONNECTIONS, "`lookup.parallelism` must be 256 at most"));
        }
        let ttl = if mode == Mode::Lru {
            ttl
        } else {
            Duration::ZERO
        };
        let miss_ttl = options.maybe(&MISS_TTL)?.unwrap_or(ttl).min(ttl);
        let of_other_modes = [(Mode::All, FOR_ALL), (Mode::Lru, FOR_LRU)]
            .into_iter()
            .filter(|(owner, _)| *owner != mode);
        let pairs = [
            (&CACHE_TYPE, &FLINK_CACHE),
            (&MAX_ROWS, &FLINK_MAX_ROWS),
            (&TTL, &FLINK_TTL),
        ];
        let overridden = pairs
            .into_iter()
            .filter(|(own, _)| options.is_set(own))
            .map(|(_, flink)| flink);
        let idle = of_other_modes.flat_map(|(_, opts)| opts).chain(overridden);
        Ok(Self {
            mode,
            period,
            max_staleness,
            allow_empty: options.get(&ALLOW_EMPTY)?,
            settle_time: options
                .maybe(&SETTLE_TIME)?
                .unwrap_or(period.min(Duration::from_secs(30))),
            max_keys,
            ttl,
            miss_ttl: if options.get(&CACHE_MISSES)? {
                miss_ttl
            } else {
                Duration::ZERO
            },
            max_idle: options.maybe(&MAX_IDLE)?,
            max_memory: options.get(&MAX_MEMORY)?,
            connections,
            max_retries: options.get(&MAX_RETRIES)?,
            timeout: positive(&TIMEOUT)?,
            outage_timeout: environment.outage_timeout,
            unused: idle
                .filter(|opt| options.is_set(opt))
                .map(|opt| opt.name)
                .collect(),
        })
    }

    /// An ALL cache that is loaded once, for a table that stands in for another.
    pub fn load_once() -> Self {
        Self {
            mode: Mode::All,
            period: NEVER,
            max_staleness: NEVER,
            allow_empty: true,
            settle_time: Duration::ZERO,
            max_keys: 0,
            ttl: Duration::ZERO,
            miss_ttl: Duration::ZERO,
            max_idle: None,
            max_memory: 2 << 30,
            connections: 1,
            max_retries: 0,
            timeout: NEVER,
            outage_timeout: Some(Duration::ZERO),
            unused: BTreeSet::new(),
        }
    }

    pub(super) fn describe(&self) -> Vec<String> {
        let Self {
            period,
            max_staleness,
            max_keys,
            ttl,
            miss_ttl,
            connections,
            ..
        } = self;
        let mut lines = vec![match self.mode {
            Mode::All if *period == NEVER => "cache ALL: loaded once".to_owned(),
            Mode::All => format!(
                "cache ALL: reloaded every {period:?}, and used for at most {max_staleness:?}"
            ),
            Mode::Lru => format!(
                "cache LRU: {max_keys} keys for {ttl:?}, misses for {miss_ttl:?}; up to {connections} connections"
            ),
            Mode::None => {
                format!("cache NONE: every batch asks the table; up to {connections} connections")
            }
        }];
        if !self.unused.is_empty() {
            lines.push(format!(
                "no effect with this cache: {}",
                Vec::from_iter(self.unused.clone()).join(", ")
            ));
        }
        lines
    }
}

const NEVER: Duration = Duration::from_secs(100 * 365 * 86_400);
