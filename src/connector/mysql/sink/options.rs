//! Each connector name's own options and defaults, read into one set of settings.

use std::num::NonZeroUsize;
use std::time::Duration;

use super::table::{Additions, Rename, Schema};
use crate::connector::mysql::connection::{PASSWORD, Server, URL, USERNAME};
use crate::connector::mysql::quote::{TableName, unquote};
use crate::error::ServiceError;
use crate::plan::{Environment, Table};
use crate::settings::{ConfigError, Kind, Opt, OptionSet, Options};
use crate::sink::Buffering;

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
    "The most connections that share a large flush to a keyed table.",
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
const SEMANTIC: Opt = Opt::new(
    "sink.semantic",
    Kind::Text,
    "Only `at-least-once` is supported.",
);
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
        &[SEMANTIC, PRE_SQL, POST_SQL],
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
        "connection.max-retry-timeout",
        "druid.*",
        "vertx.*",
        "scan.*",
        "lookup.*",
    ],
};

/// How rows are written, whatever their table.
#[derive(Clone)]
pub struct Settings {
    pub server: Server,
    pub buffering: Buffering,
    pub connections: usize,
    /// A NULL leaves the stored value as it is.
    pub keep_stored: bool,
    pub memstore: Option<MemstoreCheck>,
    pub by_partition: bool,
    pub direct: Option<DirectLoad>,
    pub has_dead_letters: bool,
    pub runs_ddl: bool,
    /// Keys that differ in any byte are different keys, whatever the table's collation says.
    pub has_exact_keys: bool,
    pub is_change_stream: bool,
    /// No transaction is committed later than this after its start.
    pub transaction_limit: Duration,
    /// For `check`.
    pub remarks: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct MemstoreCheck {
    pub threshold: f64,
    pub interval: Duration,
}

#[derive(Clone)]
pub struct DirectLoad {
    pub server: Server,
    pub parallel: usize,
    pub max_error_rows: Option<usize>,
    pub on_duplicate: OnDuplicate,
    pub timeout: Duration,
    pub heartbeat_timeout: Duration,
}

/// What becomes of a row whose key is in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDuplicate {
    Overwrite,
    OverwriteUnlessNull,
    Ignore,
    Refuse,
}

impl Settings {
    pub fn oceanbase(options: &Options, environment: &Environment) -> Result<Self, ConfigError> {
        let mut settings = Self::common(
            options,
            environment,
            [&BUFFER_SIZE, &INTERVAL, &MAX_RETRIES],
        )?;
        settings.follow_druid(options)?;
        let threshold = options.get(&MEMSTORE_THRESHOLD)?;
        if threshold <= 0.0 || threshold > 1.0 {
            return Err(options.error(
                &MEMSTORE_THRESHOLD,
                "`memstore-check.threshold` must be above 0, up to 1",
            ));
        }
        let interval = options.get(&MEMSTORE_INTERVAL)?;
        settings.memstore = options
            .get::<bool>(&MEMSTORE_CHECK)?
            .then_some(MemstoreCheck {
                threshold,
                interval,
            });
        if options.get(&DIRECT_LOAD)? {
            settings.load_directly(options)?;
        }
        let sync_write: bool = options.get(&SYNC_WRITE)?;
        if sync_write && settings.direct.is_some() {
            return Err(options.error(
                &SYNC_WRITE,
                "direct load needs large batches, which `sync-write` rules out",
            ));
        }
        if sync_write {
            settings.buffering.rows = 1;
        }
        let by_partition: bool = options.get(&BY_PARTITION)?;
        settings.by_partition = by_partition && !sync_write && settings.direct.is_none();
        if by_partition && !settings.by_partition {
            settings
                .remarks
                .push("partition.enabled has no effect with sync-write or direct load".into());
        }
        Ok(settings)
    }

    pub fn chunjun(options: &Options, environment: &Environment) -> Result<Self, ConfigError> {
        let semantic = options.maybe::<String>(&SEMANTIC)?;
        if let Some(semantic) =
            semantic.filter(|semantic| !semantic.trim().eq_ignore_ascii_case("at-least-once"))
        {
            return Err((options.error(&SEMANTIC, format!("`sink.semantic` {semantic} is not supported")))
                .help("use at-least-once, and give the table a primary key so that a replay changes nothing"));
        }
        Ok(Self {
            keep_stored: !options.get::<bool>(&ALL_REPLACE)?,
            ..Self::jdbc(options, environment)?
        })
    }

    pub fn jdbc(options: &Options, environment: &Environment) -> Result<Self, ConfigError> {
        Self::common(
            options,
            environment,
            [&SINK_MAX_ROWS, &SINK_INTERVAL, &SINK_MAX_RETRIES],
        )
    }

    fn common(
        options: &Options,
        environment: &Environment,
        buffering: [&Opt; 3],
    ) -> Result<Self, ConfigError> {
        let [rows, interval, max_retries] = buffering;
        Ok(Self {
            server: Server::configure(options)?,
            buffering: Buffering {
                rows: options.get::<usize>(rows)?.max(1),
                interval: Some(options.get::<Duration>(interval)?)
                    .filter(|interval| !interval.is_zero()),
                max_retries: options.get(max_retries)?,
            },
            connections: options.get::<NonZeroUsize>(&CONNECTIONS)?.get(),
            keep_stored: false,
            memstore: None,
            by_partition: false,
            direct: None,
            has_dead_letters: environment.has_dead_letters,
            runs_ddl: options.get::<String>(&DDL)? == "auto",
            has_exact_keys: options.get::<String>(&KEY_COMPARISON)? == "exact",
            is_change_stream: false,
            transaction_limit: environment.session_timeout * 2 / 3,
            remarks: Vec::new(),
        })
    }

    fn follow_druid(&mut self, options: &Options) -> Result<(), ConfigError> {
        let error = |message: String| {
            options.error(&DRUID_PROPERTIES, format!("`druid-properties`: {message}"))
        };
        let properties = options
            .maybe::<String>(&DRUID_PROPERTIES)?
            .unwrap_or_default();
        for property in properties
            .split(';')
            .map(str::trim)
            .filter(|property| !property.is_empty())
        {
            let (name, value) = property
                .split_once('=')
                .ok_or_else(|| error(format!("`{property}` is not written as name=value")))?;
            let name = name.trim().trim_start_matches("druid.");
            let number = || {
                value
                    .trim()
                    .parse::<i32>()
                    .map_err(|_| error(format!("`{name}` must be a number")))
            };
            match name {
                "maxActive" if !options.is_set(&CONNECTIONS) => {
                    self.connections = number()?.max(1) as usize
                }
                "maxWait" | "connectTimeout" if number()? > 0 => {
                    self.server.url.connect_timeout = Duration::from_millis(number()? as u64);
                }
                "initConnectionSqls"
                | "connectionInitSqls"
                | "connectProperties"
                | "connectionProperties"
                | "url"
                | "username"
                | "password" => {
                    return Err(error(format!("`{name}` is not supported"))
                        .help("use the sink's own options, or a parameter of the URL such as sessionVariables"));
                }
                _ => self
                    .remarks
                    .push(format!("the Druid property {name} has no effect")),
            }
        }
        Ok(())
    }

    fn load_directly(&mut self, options: &Options) -> Result<(), ConfigError> {
        let mut server = self.server.clone();
        if let Some(host) = options.maybe(&DIRECT_HOST)? {
            server.url.hosts = vec![(host, server.url.hosts[0].1)];
        }
        let positive = |opt: &Opt| match options.get(opt)? {
            Duration::ZERO => {
                Err(options.error(opt, format!("`{}` must be more than 0", opt.name)))
            }
            duration => Ok(duration),
        };
        let direct = DirectLoad {
            server,
            parallel: options.get::<NonZeroUsize>(&DIRECT_PARALLEL)?.get(),
            max_error_rows: options
                .maybe(&DIRECT_MAX_ERROR_ROWS)?
                .filter(|most| *most > 0 || self.has_dead_letters),
            on_duplicate: match options.get::<String>(&DIRECT_DUP_ACTION)?.as_str() {
                "REPLACE" => OnDuplicate::Overwrite,
                "IGNORE" => OnDuplicate::Ignore,
                _ => OnDuplicate::Refuse,
            },
            timeout: positive(&DIRECT_TIMEOUT)?,
            heartbeat_timeout: positive(&DIRECT_HEARTBEAT_TIMEOUT)?,
        };
        for (opt, is_used, why) in [
            (
                &DIRECT_MAX_ERROR_ROWS,
                direct.max_error_rows.is_some(),
                "no row may vanish",
            ),
            (
                &DIRECT_DUP_ACTION,
                direct.on_duplicate == OnDuplicate::Refuse,
                "with STOP_ON_DUP a replay would stop every start",
            ),
        ] {
            if is_used && !self.has_dead_letters {
                return Err((options.error(
                    opt,
                    format!("`{}` needs a dead-letter target, since {why}", opt.name),
                ))
                .help("set dead-letter.topic or dead-letter.file"));
            }
        }
        // After a dozen small loads in a row the server makes each further one wait for seconds.
        if !options.is_set(&BUFFER_SIZE) {
            self.buffering.rows = 100_000;
        }
        if !options.is_set(&INTERVAL) {
            self.buffering.interval = Some(Duration::from_secs(10));
        }
        self.direct = Some(direct);
        Ok(())
    }

    /// The source's own table has already decided which keys are equal, and an update may change a key's letter case.
    pub fn take_change_stream(&mut self) {
        self.is_change_stream = true;
        self.has_exact_keys = false;
    }

    pub fn permit_ddl(&self, statement: &str) -> Result<(), ServiceError> {
        if !self.runs_ddl {
            return Err(ServiceError::Misconfigured(format!(
                "`sink.ddl` is none, and the job needs this statement to be run: {statement}"
            )));
        }
        Ok(())
    }

    pub fn on_duplicate(&self) -> OnDuplicate {
        match &self.direct {
            Some(direct) => direct.on_duplicate,
            None if self.keep_stored => OnDuplicate::OverwriteUnlessNull,
            None => OnDuplicate::Overwrite,
        }
    }
}

/// The table that a script's sink declares.
pub fn schema(table: &Table, options: &Options, server: &Server) -> Result<Schema, ConfigError> {
    let database = options
        .maybe::<String>(&SCHEMA_NAME)?
        .map(|name| unquote(&name))
        .or(server.url.database.clone());
    let name = match options.maybe::<String>(&TABLE_NAME)? {
        Some(written) => TableName::parse(&written, database.as_deref()),
        None => database.map(|database| TableName {
            database,
            table: table.name.clone(),
        }),
    };
    let name = name.ok_or_else(|| {
        options
            .error(&URL, "the URL names no database")
            .help("end it with /database, or set `schema-name`")
    })?;
    let renamed = options
        .maybe::<String>(&RENAMED_COLUMNS)?
        .unwrap_or_default();
    let invalid = |cause| options.error(&RENAMED_COLUMNS, format!("`renamed-columns`: {cause}"));
    let renames = Rename::parse_list(&renamed, &table.columns).map_err(invalid)?;
    Ok(Schema {
        additions: Additions::parse(&renamed).map_err(invalid)?,
        ..Schema::new(name, table, renames)?
    })
}
