//! The questions that the reader asks the source's server, and what it needs of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mysql_async::Row;

use super::binlog::{Coordinates, Gtids, LogPosition, LogStream};
use super::catalog::{
    ColumnDefinition, Definition, Names, Statement, TableId, UNKNOWN_LABEL, cascades,
};
use super::options::Config;
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote;
use crate::error::ServiceError;
use crate::schema::tokens::tokens;
use crate::schema::{MySqlType, Words};

const VARIABLES: &str = "'version', 'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_value_options', 'gtid_mode', \
    'server_id', 'server_uuid', 'log_slave_updates', 'log_replica_updates', 'lower_case_table_names', \
    'binlog_expire_logs_seconds', 'expire_logs_days'";
/// The server's number for a missing privilege that is not a table's.
const NEEDS_PRIVILEGE: u16 = 1227;

/// For a query that may read a whole table.
const SCAN_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct SourceServer<'a> {
    config: &'a Config,
    pub connection: Connection,
    variables: BTreeMap<String, String>,
    pub is_mariadb: bool,
}

/// What the server says of a table now.
pub struct Description {
    pub definition: Arc<Definition>,
    /// Whether a query sees its rows as they were at one moment.
    pub has_transactions: bool,
}

impl<'a> SourceServer<'a> {
    pub async fn connect(config: &'a Config) -> Result<Self, ServiceError> {
        let mut connection = config.server.connect().await?;
        if connection.is_oceanbase {
            return Err(ServiceError::Misconfigured(
                "the source is OceanBase, whose own log is not MySQL's; send it to Kafka as Canal's JSON".into(),
            ));
        }
        let select = format!("SHOW GLOBAL VARIABLES WHERE Variable_name IN ({VARIABLES})");
        let variables = BTreeMap::<String, String>::from_iter(connection.query(&select).await?);
        Ok(Self {
            is_mariadb: variables
                .get("version")
                .is_some_and(|version| version.contains("MariaDB")),
            config,
            connection,
            variables,
        })
    }

    pub fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", String::as_str)
    }

    pub fn has_gtids(&self) -> bool {
        self.is_mariadb || self.variable("gtid_mode") == "ON"
    }

    pub fn names<'n>(&self, database: &'n str) -> Names<'n> {
        Names {
            database,
            are_folded: self.variable("lower_case_table_names") == "1",
        }
    }

    /// MariaDB has no UUID, so its address has to do.
    pub fn identity(&self) -> String {
        match (
            self.variable("server_uuid"),
            &self.config.server.url.hosts[0],
        ) {
            ("", (host, port)) => format!("{host}:{port}"),
            (uuid, _) => uuid.to_owned(),
        }
    }

    /// How long it keeps a file of its log. None if it keeps them for ever.
    pub fn retention(&self) -> Option<Duration> {
        let seconds = |name, unit: f64| {
            Duration::try_from_secs_f64(self.variable(name).parse::<f64>().ok()? * unit).ok()
        };
        let both = [
            seconds("binlog_expire_logs_seconds", 1.0),
            seconds("expire_logs_days", 86_400.0),
        ];
        both.into_iter()
            .flatten()
            .find(|retention| !retention.is_zero())
    }

    /// Refuses a server whose log would not show every change of `tables`.
    pub async fn check(&mut self, tables: &[TableId]) -> Result<(), ServiceError> {
        let refusal = |cause: String| Err(ServiceError::Misconfigured(cause));
        let needs = [
            ("log_bin", "ON"),
            ("binlog_format", "ROW"),
            ("binlog_row_image", "FULL"),
            ("binlog_row_value_options", ""),
        ];
        for (name, needed) in needs {
            let value = self.variable(name);
            if !value.eq_ignore_ascii_case(needed) {
                return refusal(format!(
                    "the server has {name} = {value}, and reading its log needs {name} = '{needed}'"
                ));
            }
        }
        if self.variable("server_id") == self.config.server_id.to_string() {
            return refusal(
                "`server-id` is the server's own; choose another, or leave the option out".into(),
            );
        }
        let status = self.status().await?;
        let [only, never] = [2, 3].map(|column| text(&status, column));
        let lists =
            |list: &str, table: &TableId| list.split(',').any(|name| *name == *table.database);
        if let Some(table) = tables
            .iter()
            .find(|table| !only.is_empty() && !lists(&only, table) || lists(&never, table))
        {
            return refusal(format!(
                "the server's binlog-do-db or binlog-ignore-db keeps {table} out of its log"
            ));
        }
        let logs_replicated = ["log_replica_updates", "log_slave_updates"]
            .iter()
            .any(|name| self.variable(name) == "ON");
        let replicas = "SELECT COUNT(*) FROM information_schema.global_status WHERE variable_name = 'slave_running' \
                        AND variable_value = 'ON'";
        let is_replica = match (logs_replicated, self.is_mariadb) {
            (true, _) => false,
            (false, true) => self.connection.query::<u8>(replicas).await? != [0],
            (false, false) => !self
                .newer_or_older("SHOW REPLICA STATUS", "SHOW SLAVE STATUS")
                .await?
                .is_empty(),
        };
        if is_replica {
            return refusal("the server is a replica that does not log what it replicates; set log_replica_updates".into());
        }
        Ok(())
    }

    /// Runs a statement that servers have renamed.
    async fn newer_or_older(&mut self, newer: &str, older: &str) -> Result<Vec<Row>, ServiceError> {
        let is_newer = !self.is_mariadb && self.connection.raw.server_version() >= (8, 2, 0);
        self.connection
            .query(if is_newer { newer } else { older })
            .await
            .map_err(explain)
    }

    async fn status(&mut self) -> Result<Row, ServiceError> {
        let rows = self
            .newer_or_older("SHOW BINARY LOG STATUS", "SHOW MASTER STATUS")
            .await?;
        let missing =
            || ServiceError::Misconfigured("the server writes no binary log; set log_bin".into());
        rows.into_iter().next().ok_or_else(missing)
    }

    /// Every change that a query can see by now is before it.
    pub async fn end(&mut self) -> Result<Coordinates, ServiceError> {
        let status = self.status().await?;
        Ok(Coordinates {
            file: text(&status, 0).into(),
            offset: text(&status, 1).parse().unwrap_or(0),
        })
    }

    pub async fn latest(&mut self) -> Result<LogPosition, ServiceError> {
        let mut position = LogPosition {
            time: chrono::Utc::now().timestamp_millis(),
            ..LogPosition::default()
        };
        if self.has_gtids() {
            let variable = if self.is_mariadb {
                "gtid_binlog_pos"
            } else {
                "gtid_executed"
            };
            let shown: Vec<String> = self
                .connection
                .query(&format!("SELECT @@global.{variable}"))
                .await?;
            position.gtids = Gtids::parse(&shown.concat());
        }
        position.at = self.end().await?;
        Ok(position)
    }

    /// The log's files from the oldest on, each with its end.
    pub async fn files(&mut self) -> Result<Vec<Coordinates>, ServiceError> {
        let rows: Vec<Row> = self
            .connection
            .query("SHOW BINARY LOGS")
            .await
            .map_err(explain)?;
        let end = |row: &Row| Coordinates {
            file: text(row, 0).into(),
            offset: text(row, 1).parse().unwrap_or(0),
        };
        Ok(rows.iter().map(end).collect())
    }

    /// `server_id` is as for [`LogStream::open`].
    pub async fn stream(
        &self,
        server_id: Option<u32>,
        from: &LogPosition,
    ) -> Result<LogStream, ServiceError> {
        let connection = self.config.server.connect().await?;
        LogStream::open(connection, self.is_mariadb, server_id, from).await
    }

    /// Whether MySQL commits all of `gtids` within `wait`.
    pub async fn has_executed(
        &mut self,
        gtids: &Gtids,
        wait: Duration,
    ) -> Result<bool, ServiceError> {
        let select = format!(
            "SELECT WAIT_FOR_EXECUTED_GTID_SET('{gtids}', {})",
            wait.as_secs().max(1)
        );
        Ok(self.connection.query::<u8>(&select).await? == [0])
    }

    /// MySQL sends a transaction to its replicas before queries can see it. This waits until they see all up to `read`.
    pub async fn settle(&mut self, read: &LogPosition) -> Result<(), ServiceError> {
        const LIMIT: Duration = Duration::from_secs(30);
        let late = || {
            ServiceError::Outage(format!(
                "the server has not committed its log up to {} in {LIMIT:?}",
                read.at
            ))
        };
        if let Some(gtids) = &read.gtids {
            return self
                .has_executed(gtids, LIMIT)
                .await?
                .then_some(())
                .ok_or_else(late);
        }
        let started = Instant::now();
        let mut logged_before = None;
        while started.elapsed() < LIMIT {
            let select = "SHOW GLOBAL STATUS WHERE Variable_name IN \
                          ('Binlog_cache_use', 'Ongoing_anonymous_transaction_count')";
            let counts: Vec<(String, u64)> = self.connection.query(select).await?;
            let [(_, logged), (_, uncommitted)] = counts[..] else {
                return Ok(());
            };
            // Transactions commit in the log's order, so on a server that is never idle the latest are the open ones.
            let logged_since = logged.saturating_sub(*logged_before.get_or_insert(logged));
            if uncommitted == 0
                || started.elapsed() > Duration::from_millis(100) && uncommitted <= logged_since / 2
            {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Err(late())
    }

    /// Those that the job takes.
    pub async fn tables(&mut self) -> Result<Vec<TableId>, ServiceError> {
        let select = "SELECT table_schema, table_name FROM information_schema.tables \
                      WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')";
        let rows: Vec<(String, String)> = self.connection.query(select).await?;
        let tables = rows
            .iter()
            .map(|(database, name)| TableId::new(database, name));
        Ok(tables.filter(|table| self.config.takes(table)).collect())
    }

    /// Each with its default character set.
    pub async fn databases(&mut self) -> Result<BTreeMap<String, Arc<str>>, ServiceError> {
        let select =
            "SELECT schema_name, default_character_set_name FROM information_schema.schemata";
        let rows: Vec<(String, String)> = self.connection.query(select).await?;
        Ok(rows
            .into_iter()
            .map(|(name, charset)| (name, charset.into()))
            .collect())
    }

    /// Each collation's character set.
    pub async fn collations(&mut self) -> Result<BTreeMap<u16, String>, ServiceError> {
        let select =
            "SELECT id, character_set_name FROM information_schema.collations WHERE id IS NOT NULL";
        Ok(BTreeMap::from_iter(self.connection.query(select).await?))
    }

    /// None if there is no such table. It refuses one whose changes the log hides.
    pub async fn describe(&mut self, table: &TableId) -> Result<Option<Description>, ServiceError> {
        let rows: Vec<Row> = match self
            .connection
            .query(&format!("SHOW CREATE TABLE {}", table.quoted()))
            .await
        {
            Err(error) if error.is_missing_table() => return Ok(None),
            rows => rows?,
        };
        let tokens = tokens(&rows.first().map(|row| text(row, 1)).unwrap_or_default());
        let Statement::Create { words, .. } =
            Statement::parse(&tokens, self.names(&table.database))
        else {
            return Ok(None);
        };
        refuse_hidden_changes(table, words, self.config)?;
        let unreadable =
            || ServiceError::Fatal(format!("the definition of {table} cannot be read"));
        let mut definition =
            Definition::parse(words, "utf8mb4", self.is_mariadb).ok_or_else(unreadable)?;
        for column in &mut definition.columns {
            self.restore_labels(table, column).await?;
        }
        let engine = words.value_of("engine").unwrap_or_default();
        Ok(Some(Description {
            definition: Arc::new(definition),
            has_transactions: ["InnoDB", "RocksDB"]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(engine)),
        }))
    }

    /// The server shows `?` in a label for each character beyond U+FFFF, so such a label is read from a row that has it.
    async fn restore_labels(
        &mut self,
        table: &TableId,
        column: &mut ColumnDefinition,
    ) -> Result<(), ServiceError> {
        let is_set = matches!(column.ty, MySqlType::Set(_));
        let charset = column.charset.as_deref().unwrap_or_default();
        let has_all_characters =
            ["utf8mb4", "utf16", "utf16le", "utf32", "gb18030"].contains(&charset);
        let (MySqlType::Enum(labels) | MySqlType::Set(labels)) = &mut column.ty else {
            return Ok(());
        };
        let name = quote::name(&column.name);
        let doubtful = labels.iter_mut().enumerate();
        for (index, label) in
            doubtful.filter(|(_, label)| has_all_characters && label.contains('?'))
        {
            let (text, condition) = if is_set {
                let place = format!("BIT_COUNT({name} & {})", u64::MAX >> (63 - index % 64));
                let text =
                    format!("SUBSTRING_INDEX(SUBSTRING_INDEX({name}, ',', {place}), ',', -1)");
                (text, format!("{name} & {}", 1_u64 << (index % 64)))
            } else {
                (name.clone(), format!("{name} = {}", index + 1))
            };
            let select = format!(
                "SELECT {text} FROM {} WHERE {condition} LIMIT 1",
                table.quoted()
            );
            let usual = std::mem::replace(&mut self.connection.timeout, SCAN_TIMEOUT);
            let found = self.connection.query::<String>(&select).await?.pop();
            self.connection.timeout = usual;
            *label = found.unwrap_or_else(|| format!("{UNKNOWN_LABEL}{index}"));
        }
        Ok(())
    }

    /// Takes a lock that lasts as long as the connection, and waits a second for it.
    pub async fn lock(&mut self, name: &str) -> Result<bool, ServiceError> {
        let select = format!("SELECT GET_LOCK({}, 1)", quote::text(name));
        Ok(self.connection.query::<Option<u8>>(&select).await? == [Some(1)])
    }
}

/// `words` follow the table's name in CREATE TABLE or ALTER TABLE.
pub fn refuse_hidden_changes(
    table: &TableId,
    words: Words<'_>,
    config: &Config,
) -> Result<(), ServiceError> {
    let cause = if cascades(words) && !config.ignores_cascades {
        "has a foreign key that cascades or sets NULL, and the log lacks the rows that it changes; leave the table out, \
         or set `scan.foreign-key-cascades` to ignore if no such change matters"
    } else if words.has("with system versioning") || words.has("add system versioning") {
        "is system-versioned, so the log mixes its rows with their history; leave the table out"
    } else {
        return Ok(());
    };
    Err(ServiceError::Misconfigured(format!("{table} {cause}")))
}

fn text(row: &Row, column: usize) -> String {
    let bytes = row.get_opt::<Vec<u8>, _>(column).and_then(Result::ok);
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

fn explain(error: Error) -> ServiceError {
    match error.code {
        Some(NEEDS_PRIVILEGE) => error
            .cause
            .within("the login needs SELECT, REPLICATION CLIENT and REPLICATION SLAVE"),
        _ => error.cause,
    }
}
