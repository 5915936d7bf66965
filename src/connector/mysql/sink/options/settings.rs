//! The options of any of the connector names, read into one set of settings.

use std::num::NonZeroUsize;
use std::time::Duration;

use super::{
    ALL_REPLACE, BUFFER_SIZE, BY_PARTITION, CONNECTIONS, DDL, DIRECT_DUP_ACTION,
    DIRECT_HEARTBEAT_TIMEOUT, DIRECT_HOST, DIRECT_LOAD, DIRECT_MAX_ERROR_ROWS, DIRECT_PARALLEL,
    DIRECT_TIMEOUT, DRUID_PROPERTIES, GUARANTEE, INTERVAL, KEY_COMPARISON, MAX_RETRIES,
    MEMSTORE_CHECK, MEMSTORE_INTERVAL, MEMSTORE_THRESHOLD, SINK_INTERVAL, SINK_MAX_RETRIES,
    SINK_MAX_ROWS, SYNC_WRITE,
};
use crate::connector::mysql::connection::Server;
use crate::connector::mysql::quote::TableName;
use crate::error::ServiceError;
use crate::plan::Environment;
use crate::schema::{ChangeKind, DeclaredChanges, Evolution};
use crate::settings::{ConfigError, Opt, Options};
use crate::sink::Buffering;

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
    /// Its tables follow the source's, so a column is judged by the values that come, and is widened for them.
    pub is_pipeline: bool,
    pub evolution: Evolution,
    pub declared_changes: DeclaredChanges,
    pub is_exactly_once: bool,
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
            is_pipeline: false,
            evolution: Evolution::default(),
            declared_changes: DeclaredChanges::default(),
            is_exactly_once: options.get::<String>(&GUARANTEE)? == "exactly-once",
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
        if self.is_exactly_once {
            let message =
                "direct load cannot be exactly-once, since a load is not part of a transaction";
            return Err(options
                .error(&DIRECT_LOAD, message)
                .help("turn direct load off, or use at-least-once with a primary key"));
        }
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

    /// For a table of enrichd's own, to which the options for the job's rows do not apply.
    pub fn for_own_table(&self) -> Self {
        Self {
            keep_stored: false,
            by_partition: false,
            ..self.clone()
        }
    }

    pub fn permit_ddl(&self, statement: &str) -> Result<(), ServiceError> {
        if !self.runs_ddl {
            return Err(ServiceError::Misconfigured(format!(
                "`sink.ddl` is none, and the job needs this statement to be run: {statement}"
            )));
        }
        Ok(())
    }

    pub fn permit_change(&self, kind: ChangeKind, table: &TableName) -> Result<(), ServiceError> {
        if !self.evolution.applies(kind) {
            return Err(ServiceError::Misconfigured(format!(
                "{table} cannot take the source's rows without {kind}, which `schema.change.behavior` or the sink's \
                 lists of schema changes rule out"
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
