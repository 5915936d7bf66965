//! The settings of the daemon as a whole.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::delivery::MemoryLimits;
use crate::settings::{ConfigError, FromOption, Kind, Opt, OptionSet, Options, Origin, Setting};
use crate::value::Zone;

const NAME: Opt = Opt::new(
    "pipeline.name",
    Kind::Text,
    "Names the job as the owner of its consumer group, and tells apart jobs that only print. In a pipeline file, `name`.",
);
pub const OUTPUT_FORMAT: Opt = Opt::new(
    "output.format",
    Kind::Choice(&["table", "json"]),
    "How rows print: in their connector's own form, or as JSON lines. Also `--format`.",
)
.default("table");
pub const DEAD_LETTER_FILE: Opt = Opt::new(
    "dead-letter.file",
    Kind::Text,
    "Bad records are appended to this file, and the stream goes on. Also `--dead-letter`.",
);
pub const DEAD_LETTER_TOPIC: Opt = Opt::new(
    "dead-letter.topic",
    Kind::Text,
    "Bad records go to this topic, on the cluster of the first source. A file, if set, wins.",
);
const MAX_IN_A_ROW: Opt = Opt::new(
    "dead-letter.max-records",
    Kind::Integer,
    "More bad records in a row than this, in one partition, stop the daemon. A restart goes on counting.",
)
.default("10000");
const MAX_DIRTY_ROWS: Opt = Opt::new(
    "chunjun.dirty-data.max-rows",
    Kind::Integer,
    "The daemon stops at this many bad records in all; negative means never. Without a dead-letter target, those before go to stderr.",
);
const HTTP_LISTEN: Opt = Opt::new(
    "http.listen",
    Kind::Text,
    "Serves health, metrics and the status page at this address, such as `127.0.0.1:9464`.",
);
const WORKERS: Opt = Opt::new(
    "parallelism.default",
    Kind::Integer,
    "Worker threads. Partitions are spread over them.",
)
.default("1");
const BUFFERS: Opt = Opt::new(
    "memory.buffers",
    Kind::Size,
    "The most that records and rows on their way may take, in the whole process. One record's rows may take half. Lookup caches come on top.",
)
.default("320mb");
const ZONE: Opt = Opt::new(
    "table.local-time-zone",
    Kind::Text,
    "The zone of TIMESTAMP_LTZ values and the clock. By default the machine's.",
);
const OUTAGE_TIMEOUT: Opt = Opt::new(
    "outage.timeout",
    Kind::Duration,
    "Exits once a service has been away this long. By default it waits without limit.",
);
const SHUTDOWN_TIMEOUT: Opt = Opt::new(
    "shutdown.timeout",
    Kind::Duration,
    "How long a stop may take to flush and commit.",
)
.default("25s");
const LOG_FORMAT: Opt = Opt::new(
    "log.format",
    Kind::Choice(&["text", "json"]),
    "The form of the log on stderr.",
)
.default("text");
const LOG_LEVEL: Opt = Opt::new(
    "log.level",
    Kind::Choice(&["warn", "info", "debug"]),
    "The least that is logged.",
)
.default("info");
const LOG_VALUES: Opt = Opt::new(
    "log.values",
    Kind::Flag,
    "Whether errors on stderr quote records' values, or only their shapes. By default they do on a terminal and in `try`.",
);
const NULL_ENFORCER: Opt = Opt::new(
    "table.exec.sink.not-null-enforcer",
    Kind::Choice(&["ERROR", "DROP"]),
    "A NULL for a sink's NOT NULL column makes its record bad, or drops its row.",
)
.default("ERROR");

/// Flink's switches that would change the rows, of which only the default is supported.
const FIXED: &[Opt] = &[
    Opt::new(
        "table.exec.sink.type-length-enforcer",
        Kind::Choice(&["IGNORE"]),
        "Text is never cut or padded on its way into a sink; use CAST.",
    ),
    Opt::new(
        "table.exec.legacy-cast-behaviour",
        Kind::Choice(&["DISABLED"]),
        "A CAST that fails makes its record bad; use TRY_CAST for NULL.",
    ),
    Opt::new(
        "table.sql-dialect",
        Kind::Choice(&["default"]),
        "Scripts are Flink SQL.",
    ),
];

pub const OPTIONS: OptionSet = OptionSet {
    options: &[
        &[
            NAME,
            OUTPUT_FORMAT,
            DEAD_LETTER_TOPIC,
            DEAD_LETTER_FILE,
            MAX_IN_A_ROW,
            MAX_DIRTY_ROWS,
            HTTP_LISTEN,
            WORKERS,
            BUFFERS,
            ZONE,
        ],
        &[
            OUTAGE_TIMEOUT,
            SHUTDOWN_TIMEOUT,
            LOG_FORMAT,
            LOG_LEVEL,
            LOG_VALUES,
            NULL_ENFORCER,
        ],
        FIXED,
    ],
    no_effect: &[
        "execution.*",
        "state.*",
        "pipeline.*",
        "restart-strategy",
        "restart-strategy.*",
        "jobmanager.*",
        "taskmanager.*",
        "sql-client.*",
        "chunjun.*",
        "table.exec.*",
        "table.optimizer.*",
        "table.dynamic-table-options.enabled",
    ],
};

#[derive(Clone, Debug)]
pub struct Daemon {
    pub name: Option<String>,
    pub prints_json: bool,
    pub dead_letter_file: Option<PathBuf>,
    pub dead_letter_topic: Option<String>,
    pub max_bad_in_a_row: u64,
    pub max_dirty_rows: Option<i64>,
    pub http_listen: Option<SocketAddr>,
    pub workers: usize,
    pub buffer_bytes: usize,
    pub zone: Zone,
    pub outage_timeout: Option<Duration>,
    pub shutdown_timeout: Duration,
    pub logs_json: bool,
    pub log_level: tracing::Level,
    pub logs_values: Option<bool>,
    pub drops_null_rows: bool,
    /// What was set and changes nothing.
    pub no_effect: Vec<String>,
}

impl Daemon {
    pub fn memory(&self) -> MemoryLimits {
        MemoryLimits::new(self.buffer_bytes, self.workers)
    }

    /// Also returns the settings that are not the daemon's, but have the form of a table's.
    pub fn configure(
        settings: impl IntoIterator<Item = Setting>,
    ) -> Result<(Self, Vec<Setting>), ConfigError> {
        let (options, unknown) = Options::resolve("the daemon".into(), None, OPTIONS, settings)?;
        let (mut no_effect, mut for_tables) = (options.no_effect.clone(), Vec::new());
        let names = || OPTIONS.iter().map(|opt| opt.name);
        for setting in unknown {
            // A script may SET anything for the tools that ran it before, but not a near miss of ours.
            let is_ours = |name: &str| {
                let section = |key: &str| key.split('.').next().map(str::to_ascii_lowercase);
                (section(name) == section(&setting.key) && !name.starts_with("table."))
                    || strsim::damerau_levenshtein(name, &setting.key) <= 3
            };
            match setting.origin {
                _ if setting.is_for_a_table() => for_tables.push(setting),
                Origin::Job(_) if !names().any(is_ours) => no_effect.push(setting.key),
                _ => return Err(setting.unknown("enrichd", names())),
            }
        }
        let workers = options.get::<NonZeroUsize>(&WORKERS)?.get();
        if workers > 256 {
            return Err(options
                .error(&WORKERS, "`parallelism.default` is past the limit of 256")
                .help("start more copies"));
        }
        let buffer_bytes: usize = options.get(&BUFFERS)?;
        if buffer_bytes < 16 << 20 {
            return Err(options.error(&BUFFERS, "`memory.buffers` must be at least 16mb"));
        }
        let daemon = Self {
            name: options.maybe(&NAME)?,
            prints_json: options.get::<String>(&OUTPUT_FORMAT)? == "json",
            dead_letter_file: options
                .maybe::<String>(&DEAD_LETTER_FILE)?
                .map(PathBuf::from),
            dead_letter_topic: options.maybe(&DEAD_LETTER_TOPIC)?,
            max_bad_in_a_row: options.get(&MAX_IN_A_ROW)?,
            max_dirty_rows: options.maybe(&MAX_DIRTY_ROWS)?,
            http_listen: options.maybe(&HTTP_LISTEN)?,
            workers,
            buffer_bytes,
            zone: match options
                .maybe::<String>(&ZONE)?
                .filter(|name| name != "default")
            {
                Some(name) => name
                    .trim()
                    .parse()
                    .map_err(|cause| options.error(&ZONE, cause))?,
                None => machine_zone()?,
            },
            outage_timeout: options.maybe(&OUTAGE_TIMEOUT)?,
            shutdown_timeout: options.get(&SHUTDOWN_TIMEOUT)?,
            logs_json: options.get::<String>(&LOG_FORMAT)? == "json",
            log_level: options
                .get::<String>(&LOG_LEVEL)?
                .parse()
                .unwrap_or(tracing::Level::INFO),
            logs_values: options.maybe(&LOG_VALUES)?,
            drops_null_rows: options.get::<String>(&NULL_ENFORCER)? == "DROP",
            no_effect,
        };
        Ok((daemon, for_tables))
    }

    pub fn has_dead_letters(&self) -> bool {
        self.dead_letter_file.is_some()
            || self.dead_letter_topic.is_some()
            || self
                .max_dirty_rows
                .is_some_and(|rows| !(0..=1).contains(&rows))
    }
}

/// As Java finds it: `TZ`, then the system's setting, then UTC.
fn machine_zone() -> Result<Zone, ConfigError> {
    let from_variable = std::env::var("TZ")
        .ok()
        .filter(|name| !name.is_empty() && !name.ends_with("/etc/localtime"));
    match from_variable.or_else(|| iana_time_zone::get_timezone().ok()) {
        Some(name) => (name.trim_start_matches(':').parse()).map_err(|cause| {
            ConfigError::new(format!("the machine's time zone: {cause}"))
                .help("set table.local-time-zone")
        }),
        None => Ok(Zone::UTC),
    }
}

impl FromOption for SocketAddr {
    fn from_option(text: &str) -> Result<Self, String> {
        text.trim()
            .to_socket_addrs()
            .ok()
            .and_then(|mut found| found.next())
            .ok_or("an address such as 127.0.0.1:9464".into())
    }
}
