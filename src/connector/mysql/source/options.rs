//! Flink CDC's options for MySQL, in pipeline files and in scripts.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

use super::binlog::{Coordinates, Gtids};
use super::catalog::{Stage, TableId};
use super::column::Typing;
use crate::connector::mysql::connection::{PASSWORD, Server, USERNAME};
use crate::connector::mysql::url::Url;
use crate::plan::Source;
use crate::schema::TableFilter;
use crate::settings::{ConfigError, Kind, Opt, OptionSet, Options};
use crate::value::Zone;

const HOSTNAME: Opt = Opt::new("hostname", Kind::Text, "The server's host.");
const PORT: Opt = Opt::new("port", Kind::Integer, "Its port.").default("3306");
const DATABASE_NAME: Opt = Opt::new(
    "database-name",
    Kind::Text,
    "In a script: the database, as a regular expression.",
);
const TABLE_NAME: Opt = Opt::new(
    "table-name",
    Kind::Text,
    "In a script: the table, as a regular expression.",
);
const SERVER_ID: Opt = Opt::new(
    "server-id",
    Kind::Text,
    "The reader's id as a replica, or a range whose first is taken. By default a random one.",
);
const ZONE: Opt = Opt::new(
    "server-time-zone",
    Kind::Text,
    "In a script: the zone of a column that is declared with a zone where MySQL's has none, or the reverse. \
     By default the job's.",
);
const MODE: Opt = Opt::new(
    "scan.startup.mode",
    Kind::Choice(&["initial", "snapshot", "earliest-offset", "latest-offset", "specific-offset", "timestamp"]),
    "Where a job without a stored position starts. `initial` copies the tables and then follows them, and `snapshot` \
     stops after the copy.",
)
.default("initial");
const FILE: Opt = Opt::new(
    "scan.startup.specific-offset.file",
    Kind::Text,
    "For `specific-offset`: the log's file.",
);
const POS: Opt = Opt::new(
    "scan.startup.specific-offset.pos",
    Kind::Integer,
    "The position in that file.",
);
const GTID_SET: Opt = Opt::new(
    "scan.startup.specific-offset.gtid-set",
    Kind::Text,
    "In place of those two: the transactions to pass over.",
);
const SKIP: Opt = Opt::new(
    "scan.startup.specific-offset.skip-events",
    Kind::Refused,
    "Start between two transactions.",
)
.aliases(&["scan.startup.specific-offset.skip-rows"]);
const TIMESTAMP: Opt = Opt::new(
    "scan.startup.timestamp-millis",
    Kind::Integer,
    "For `timestamp`: milliseconds since 1970.",
);
const CHUNK_SIZE: Opt = Opt::new(
    "scan.incremental.snapshot.chunk.size",
    Kind::Integer,
    "The most rows in one query of the snapshot.",
)
.default("8096");
const NEW_TABLES: Opt = Opt::new(
    "scan.newly-added-table.enabled",
    Kind::Flag,
    "Whether a table that comes to match later gets a snapshot, if the startup mode has one. Its changes are followed \
     either way.",
)
.default("true");
const CASCADES: Opt = Opt::new(
    "scan.foreign-key-cascades",
    Kind::Choice(&["refuse", "ignore"]),
    "The log lacks the rows that a foreign key deletes or updates. `ignore` reads such a table all the same.",
)
.default("refuse");
const SCHEMA_CHANGES: Opt = Opt::new(
    "schema-change.enabled",
    Kind::Flag,
    "Whether DDL is passed to the sink.",
)
.default("true");
const BOOLEANS: Opt = Opt::new(
    "treat-tinyint1-as-boolean.enabled",
    Kind::Flag,
    "Whether TINYINT(1) is a BOOLEAN. A row with another value than 0 or 1 is then bad.",
)
.default("false");
const HEARTBEAT: Opt = Opt::new(
    "heartbeat.interval",
    Kind::Duration,
    "How often the position is stored while the job's tables do not change.",
)
.default("30s");
const CONNECT_TIMEOUT: Opt = Opt::new(
    "connect.timeout",
    Kind::Duration,
    "The longest wait for a login.",
)
.default("30s");
const MAX_RETRIES: Opt = Opt::new(
    "connect.max-retries",
    Kind::Integer,
    "After so many failed attempts the daemon reports that it is stalled, and goes on trying.",
)
.default("3");
const JDBC: Opt = Opt::new(
    "jdbc.properties.*",
    Kind::Text,
    "Parameters as in a JDBC URL, such as `sslMode`.",
);
const DEBEZIUM: Opt = Opt::new(
    "debezium.*",
    Kind::Refused,
    "No Debezium runs here; docs/mysql-source.md says how each type is read.",
);
pub const POSITION_NAME: Opt = Opt::new(
    "position.name",
    Kind::Text,
    "The name under which the position is stored. By default the job's name.",
);
pub const POSITION_FILE: Opt = Opt::new(
    "position.file",
    Kind::Text,
    "A file that holds the position, for a job whose sinks cannot.",
);

pub const OPTIONS: OptionSet = OptionSet {
    options: &[&[
        HOSTNAME,
        PORT,
        USERNAME,
        PASSWORD,
        DATABASE_NAME,
        TABLE_NAME,
        SERVER_ID,
        ZONE,
        MODE,
        FILE,
        POS,
        GTID_SET,
        SKIP,
        TIMESTAMP,
        CHUNK_SIZE,
        NEW_TABLES,
        CASCADES,
        SCHEMA_CHANGES,
        BOOLEANS,
        HEARTBEAT,
        CONNECT_TIMEOUT,
        MAX_RETRIES,
        POSITION_NAME,
        POSITION_FILE,
        JDBC,
        DEBEZIUM,
    ]],
    no_effect: &[
        "scan.incremental.snapshot.enabled",
        "scan.incremental.snapshot.chunk.key-column",
        "scan.incremental.snapshot.backfill.skip",
        "scan.incremental.snapshot.unbounded-chunk-first.enabled",
        "scan.incremental.close-idle-reader.enabled",
        "scan.snapshot.fetch.size",
        "scan.binlog.newly-added-table.enabled",
        "scan.parse.online.schema.changes.enabled",
        "chunk-key.even-distribution.factor.lower-bound",
        "chunk-key.even-distribution.factor.upper-bound",
        "chunk-meta.group.size",
        "connection.pool.size",
        "include-comments.enabled",
        "use.legacy.json.format",
        "debezium.snapshot.locking.mode",
        "debezium.min.row.count.to.stream.result",
    ],
};

const SYSTEM_DATABASES: [&str; 4] = ["information_schema", "mysql", "performance_schema", "sys"];
/// The limit of the column that holds it.
const MAX_NAME: usize = 255;

#[derive(Clone)]
pub struct Config {
    pub server: Server,
    tables: Tables,
    pub server_id: u32,
    pub zone: Zone,
    pub start: Start,
    /// Whether the run ends once the tables are copied and the log is read.
    pub is_bounded: bool,
    pub chunk_rows: usize,
    pub copies_new_tables: bool,
    pub ignores_cascades: bool,
    pub passes_ddl: bool,
    pub typing: Typing,
    pub heartbeat: Duration,
    pub max_retries: u32,
    pub position_name: String,
    /// Whether an option gives that name.
    pub names_position: bool,
    pub position_file: Option<PathBuf>,
}

#[derive(Clone)]
enum Tables {
    Patterns(TableFilter),
    Declared { database: Regex, table: Regex },
}

#[derive(Clone, Debug)]
pub enum Start {
    /// With a snapshot.
    Initial,
    Earliest,
    Latest,
    At(Coordinates),
    After(Gtids),
    /// Milliseconds since 1970.
    Time(i64),
}

impl Config {
    pub fn new(
        source: &Source,
        options: &Options,
        job_name: Option<&str>,
        job_zone: Zone,
    ) -> Result<Self, ConfigError> {
        let mode: String = options.get(&MODE)?;
        let position_name = options.maybe(&POSITION_NAME)?;
        let position_name: String =
            position_name.unwrap_or_else(|| job_name.unwrap_or("default").to_owned());
        if position_name.chars().count() > MAX_NAME {
            let message = format!(
                "`{}` may have {MAX_NAME} characters at most",
                POSITION_NAME.name
            );
            return Err(options.error(&POSITION_NAME, message));
        }
        let zone = options
            .maybe::<String>(&ZONE)?
            .map(|name| name.parse::<Zone>());
        let server = server(options)?;
        Ok(Self {
            typing: Typing {
                has_booleans: options.get(&BOOLEANS)?,
                zero_dates_are_null: server.url.zero_dates_are_null,
            },
            server,
            tables: Tables::new(source, options)?,
            server_id: server_id(options)?,
            zone: zone
                .transpose()
                .map_err(|cause| options.error(&ZONE, cause))?
                .unwrap_or(job_zone),
            start: Start::new(&mode, options)?,
            is_bounded: mode == "snapshot",
            chunk_rows: options.get::<usize>(&CHUNK_SIZE)?.max(1),
            copies_new_tables: options.get(&NEW_TABLES)?,
            ignores_cascades: options.get::<String>(&CASCADES)? == "ignore",
            passes_ddl: options.get(&SCHEMA_CHANGES)?,
            heartbeat: options
                .get::<Duration>(&HEARTBEAT)?
                .max(Duration::from_millis(100)),
            max_retries: options.get(&MAX_RETRIES)?,
            position_name,
            names_position: options.is_set(&POSITION_NAME),
            position_file: options.maybe::<String>(&POSITION_FILE)?.map(PathBuf::from),
        })
    }

    pub fn takes(&self, id: &TableId) -> bool {
        let matches = match &self.tables {
            Tables::Patterns(filter) => filter.takes(&id.into()),
            Tables::Declared { database, table } => {
                database.is_match(&id.database) && table.is_match(&id.name)
            }
        };
        matches && !SYSTEM_DATABASES.contains(&&*id.database) && !id.name.starts_with("_enrichd_")
    }

    pub fn has_snapshot(&self) -> bool {
        matches!(self.start, Start::Initial)
    }

    /// The stage of a table that comes to match after the job's first start.
    pub fn stage_of_new_tables(&self) -> Stage {
        if self.has_snapshot() && self.copies_new_tables {
            Stage::Waiting
        } else {
            Stage::Following
        }
    }
}

impl Tables {
    fn new(source: &Source, options: &Options) -> Result<Self, ConfigError> {
        let Some(discovery) = &source.discovery else {
            let pattern = |opt: &Opt| {
                let written: String = options.get(opt)?;
                let invalid = |_| {
                    options.error(
                        opt,
                        format!("`{written}` is not a valid regular expression"),
                    )
                };
                Regex::new(&format!("^(?:{written})$")).map_err(invalid)
            };
            return Ok(Self::Declared {
                database: pattern(&DATABASE_NAME)?,
                table: pattern(&TABLE_NAME)?,
            });
        };
        let misplaced = [DATABASE_NAME, TABLE_NAME]
            .into_iter()
            .find(|opt| options.is_set(opt));
        if misplaced.is_some() || discovery.tables.included.is_none() {
            return Err(options
                .error(
                    &misplaced.unwrap_or(TABLE_NAME),
                    "a pipeline chooses MySQL's tables with `tables` alone",
                )
                .help(r"write `tables: shop.\.*` for all tables of the database `shop`"));
        }
        Ok(Self::Patterns(discovery.tables.clone()))
    }
}

impl Start {
    fn new(mode: &str, options: &Options) -> Result<Self, ConfigError> {
        let needs = [
            (FILE, "specific-offset"),
            (POS, "specific-offset"),
            (GTID_SET, "specific-offset"),
            (TIMESTAMP, "timestamp"),
        ];
        if let Some((opt, needed)) = needs
            .iter()
            .find(|(opt, needed)| options.is_set(opt) && mode != *needed)
        {
            return Err(options.error(
                opt,
                format!("`{}` needs `{}` to be {needed}", opt.name, MODE.name),
            ));
        }
        Ok(match mode {
            "earliest-offset" => Self::Earliest,
            "latest-offset" => Self::Latest,
            "timestamp" => Self::Time(options.get(&TIMESTAMP)?),
            "specific-offset" if let Some(written) = options.maybe::<String>(&GTID_SET)? => {
                let invalid =
                    || options.error(&GTID_SET, format!("`{written}` is not a set of GTIDs"));
                Self::After(Gtids::parse(&written).ok_or_else(invalid)?)
            }
            "specific-offset" => Self::At(Coordinates {
                file: options.get::<String>(&FILE)?.into(),
                offset: options.get(&POS)?,
            }),
            _ => Self::Initial,
        })
    }
}

/// Reads on from "it".
impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Initial => f.write_str("starts with a snapshot"),
            Self::Earliest => f.write_str("starts at the oldest change"),
            Self::Latest => f.write_str("starts at the log's end"),
            Self::At(at) => write!(f, "starts at {at}"),
            Self::After(gtids) => write!(f, "starts after {gtids}"),
            Self::Time(millis) => write!(f, "starts at the time {millis}"),
        }
    }
}

fn server(options: &Options) -> Result<Server, ConfigError> {
    let mut parameters = vec![format!(
        "connectTimeout={}",
        options.get::<Duration>(&CONNECT_TIMEOUT)?.as_millis()
    )];
    for (name, setting) in options.family(&JDBC) {
        let value = utf8_percent_encode(&setting.value, NON_ALPHANUMERIC);
        parameters.push(format!("{name}={value}"));
    }
    let url = Url::parse(&format!("jdbc:mysql://host/?{}", parameters.join("&")));
    let mut url = url.map_err(|error| ConfigError {
        help: error.help,
        ..options.error(&JDBC, format!("in `{}`, {}", JDBC.name, error.message))
    })?;
    let host: String = options.get(&HOSTNAME)?;
    let port = u16::try_from(options.get::<i64>(&PORT)?);
    let port = port.map_err(|_| options.error(&PORT, "`port` must be a number up to 65535"))?;
    url.hosts = vec![(host.trim().to_owned(), port)];
    Server::at(url, options)
}

fn server_id(options: &Options) -> Result<u32, ConfigError> {
    let Some(written) = options.maybe::<String>(&SERVER_ID)? else {
        return Ok(fastrand::u32(1 << 30..1 << 31));
    };
    let (first, last) = written.split_once('-').unwrap_or((&written, &written));
    match [first, last].map(|id| id.trim().parse::<u32>()) {
        [Ok(first @ 1..), Ok(last)] if first <= last => Ok(first),
        _ => Err(options.error(
            &SERVER_ID,
            "`server-id` must be a positive number, or a range such as 5400-5404",
        )),
    }
}
