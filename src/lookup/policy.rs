//! What a lookup's options ask of its cache.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use super::options::*;
use crate::plan::{self, Environment};
use crate::settings::{ConfigError, Opt, Options};

/// How far a cache that follows changes may fall behind, unless the job says.
const DEFAULT_LAG: Duration = Duration::from_secs(60);
/// With a change topic, the time to live only guards against a producer that has stopped.
const FOLLOWED_TTL: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    None,
    Lru,
    All,
}

/// What tells a cache which keys have changed.
#[derive(Clone, Debug)]
pub enum Follow {
    /// The name of a table of the script.
    Topic(String),
    Column(Refresh),
}

#[derive(Clone, Debug)]
pub struct Refresh {
    pub column: String,
    pub interval: Duration,
    pub overlap: Duration,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub follows: Option<Follow>,
    pub recheck: Duration,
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

impl Follow {
    fn read(options: &Options) -> Result<Option<Self>, ConfigError> {
        let name = |opt| -> Result<Option<String>, ConfigError> {
            let name = options.maybe::<String>(opt)?.unwrap_or_default();
            let name = name.trim().trim_matches(['`', '"']);
            Ok((!name.is_empty()).then(|| name.to_owned()))
        };
        match (name(&CHANGES)?, name(&REFRESH_COLUMN)?) {
            (Some(_), Some(_)) => Err(options.error(
                &REFRESH_COLUMN,
                "give `lookup.changes` or `lookup.refresh.column`, not both",
            )),
            (None, Some(column)) => Ok(Some(Self::Column(Refresh {
                column,
                interval: positive(options, &REFRESH_INTERVAL)?,
                overlap: options.get(&REFRESH_OVERLAP)?,
            }))),
            (table, None) => Ok(table.map(Self::Topic)),
        }
    }
}

fn positive(options: &Options, opt: &Opt) -> Result<Duration, ConfigError> {
    match options.get(opt)? {
        Duration::ZERO => Err(options.error(opt, format!("`{}` must be more than 0", opt.name))),
        duration => Ok(duration),
    }
}

/// The rows are renewed only so often, and must be allowed to last that long.
fn max_staleness(
    options: &Options,
    follows: Option<&Follow>,
    period: Duration,
) -> Result<Duration, ConfigError> {
    let (renewal, what, default) = match follows {
        Some(Follow::Topic(_)) => (
            Duration::from_secs(1),
            "a look at the topic's end",
            DEFAULT_LAG,
        ),
        Some(Follow::Column(Refresh { interval, .. })) => (
            *interval,
            "`lookup.refresh.interval`",
            DEFAULT_LAG.max(*interval * 3),
        ),
        None if period == NEVER => return Ok(NEVER),
        None => (period, "`lookup.cache-period`", period * 3),
    };
    match options.maybe(&MAX_STALENESS)?.unwrap_or(default) {
        limit if limit > renewal => Ok(limit),
        _ => Err(options.error(
            &MAX_STALENESS,
            format!("`lookup.max-staleness` must be longer than {what} ({renewal:?})"),
        )),
    }
}

impl Policy {
    pub fn read(
        lookup: &plan::Lookup,
        options: &Options,
        environment: &Environment,
    ) -> Result<Self, ConfigError> {
        let base = Self {
            max_memory: options.get(&MAX_MEMORY)?,
            max_retries: options.get(&MAX_RETRIES)?,
            timeout: positive(options, &TIMEOUT)?,
            outage_timeout: environment.outage_timeout,
            ..Self::load_once()
        };
        if !lookup.scans_once {
            return base.with_cache(options);
        }
        let applies = [MAX_MEMORY.name, MAX_RETRIES.name, TIMEOUT.name];
        let idle = OPTIONS.iter().chain([&CACHE_TYPE]);
        let unused = idle.filter(|opt| options.is_set(opt) && !applies.contains(&opt.name));
        Ok(Self {
            unused: unused.map(|opt| opt.name).collect(),
            ..base
        })
    }

    /// For a topic that is the lookup table.
    pub fn of_topic(options: &Options, environment: &Environment) -> Result<Self, ConfigError> {
        Ok(Self {
            max_staleness: max_staleness(options, Some(&Follow::Topic(String::new())), NEVER)?,
            max_memory: options.get(&MAX_MEMORY)?,
            max_retries: options.get(&MAX_RETRIES)?,
            outage_timeout: environment.outage_timeout,
            ..Self::load_once()
        })
    }

    fn with_cache(self, options: &Options) -> Result<Self, ConfigError> {
        let follows = Follow::read(options)?;
        let either = |own, flink| {
            if options.is_set(flink) && !options.is_set(own) {
                flink
            } else {
                own
            }
        };
        let max_keys =
            usize::try_from(options.get::<i64>(either(&MAX_ROWS, &FLINK_MAX_ROWS))?).unwrap_or(0);
        let ttl = match (either(&TTL, &FLINK_TTL), &follows) {
            (opt, Some(Follow::Topic(_))) if !options.is_set(opt) => FOLLOWED_TTL,
            (opt, _) => options.get(opt)?,
        };
        let mode = match options
            .maybe::<String>(either(&CACHE_TYPE, &FLINK_CACHE))?
            .as_deref()
        {
            Some("ALL" | "FULL") => Mode::All,
            _ if max_keys == 0 || ttl.is_zero() => Mode::None,
            Some("LRU" | "PARTIAL") => Mode::Lru,
            // Flink's older way to ask for a cache.
            None if options.is_set(&MAX_ROWS) || options.is_set(&TTL) => Mode::Lru,
            None if follows.is_some() => Mode::Lru,
            _ => Mode::None,
        };
        let follows = follows.filter(|_| mode != Mode::None);
        let period = if mode == Mode::All {
            positive(options, &PERIOD)?
        } else {
            NEVER
        };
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
        let refreshes = matches!(follows, Some(Follow::Column(_)));
        let groups: [(bool, &[Opt]); _] = [
            (mode == Mode::All, FOR_ALL),
            (mode == Mode::Lru, FOR_LRU),
            (mode == Mode::All || follows.is_some(), &[MAX_STALENESS]),
            (follows.is_some(), &[CHANGES, REFRESH_COLUMN, RECHECK]),
            (refreshes, &[REFRESH_INTERVAL, REFRESH_OVERLAP]),
        ];
        let of_other_modes = groups.into_iter().filter(|(applies, _)| !applies);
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
            max_staleness: max_staleness(options, follows.as_ref(), period)?,
            recheck: options.get(&RECHECK)?,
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
            // Changes must not wait behind a reload.
            connections: connections.max(1 + usize::from(mode == Mode::All && follows.is_some())),
            follows,
            unused: idle
                .filter(|opt| options.is_set(opt))
                .map(|opt| opt.name)
                .collect(),
            ..self
        })
    }

    pub fn refresh_column(&self) -> Option<&str> {
        match &self.follows {
            Some(Follow::Column(refresh)) => Some(&refresh.column),
            _ => None,
        }
    }

    /// Whether rows are ever queried by their keys.
    pub(super) fn asks_for_keys(&self) -> bool {
        self.mode != Mode::All || self.follows.is_some()
    }

    /// An ALL cache that is loaded once, for a table that stands in for another.
    pub fn load_once() -> Self {
        Self {
            mode: Mode::All,
            follows: None,
            recheck: Duration::ZERO,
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
            Mode::All if *period == NEVER => "scanned once at start, as a JOIN without FOR SYSTEM_TIME AS OF is in Flink: later changes are not seen".to_owned(),
            Mode::All if self.follows.is_some() => format!("cache ALL: reloaded every {period:?}"),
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
        lines.extend(self.follows.as_ref().map(|follows| match follows {
            Follow::Topic(table) => format!("reads each key again that `{table}` names, at most {max_staleness:?} behind"),
            Follow::Column(Refresh { column, interval, overlap }) => format!(
                "reads the rows with a newer {column} every {interval:?}, with an overlap of {overlap:?}, at most {max_staleness:?} behind"
            ),
        }));
        if !self.unused.is_empty() {
            lines.push(format!(
                "no effect with this cache: {}",
                Vec::from_iter(self.unused.clone()).join(", ")
            ));
        }
        lines
    }
}

pub(super) const NEVER: Duration = Duration::from_secs(100 * 365 * 86_400);
