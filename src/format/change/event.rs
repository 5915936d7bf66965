use std::borrow::Cow;

use crate::format::json::scan;
use crate::schema::SourceTable;
use crate::value::RecordError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Producer {
    Canal,
    Debezium,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    Insert,
    Update,
    Delete,
    /// A statement, in `sql`.
    Ddl,
    Truncate,
    /// A heartbeat, a transaction's bounds, a statement whose rows follow.
    #[default]
    Nothing,
}

/// The parts of one event, each still as JSON. A part that is missing is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Event<'a> {
    pub action: Action,
    /// Canal's `data` and `old` are arrays of rows, and `old` has only the columns that changed.
    pub after: &'a str,
    pub before: &'a str,
    /// Canal's `mysqlType`, or Debezium's `schema`.
    pub types: &'a str,
    pub sql: &'a str,
    pub sent_at: &'a str,
    /// Debezium's. [`Self::with_source`] takes the next four from it.
    pub source: &'a str,
    pub database: &'a str,
    pub namespace: &'a str,
    pub table: &'a str,
    pub changed_at: &'a str,
    /// The types as a pipeline writes them, in either format. They hold over [`Self::types`].
    pub column_types: &'a str,
    /// Canal's, and a pipeline's.
    pub key_names: &'a str,
    pub jdbc_types: &'a str,
}

impl Producer {
    pub fn named(format: &str) -> Option<Self> {
        match format {
            "canal-json" => Some(Self::Canal),
            "debezium-json" => Some(Self::Debezium),
            _ => None,
        }
    }
}

impl Event<'_> {
    /// Fills in where and when the change was made. Most scripts never ask.
    pub fn with_source(mut self) -> Result<Self, RecordError> {
        if is_present(self.source) {
            [self.database, self.namespace, self.table, self.changed_at] =
                scan::pick(self.source, ["db", "schema", "table", "ts_ms"])?;
        }
        Ok(self)
    }

    pub fn source_table(&self) -> Result<SourceTable, RecordError> {
        Ok(SourceTable {
            database: text(self.database)?.into(),
            schema: text(self.namespace)?.into(),
            name: text(self.table)?.into(),
        })
    }

    /// When the source made the change, in milliseconds since 1970. It is 0 if the event does not say.
    pub fn time(&self) -> i64 {
        self.changed_at.parse().unwrap_or(0)
    }

    pub fn is_of_snapshot(&self) -> bool {
        let found = scan::pick(self.source, ["snapshot"]);
        found.is_ok_and(|[flag]| !matches!(flag.trim_matches('"'), "" | "null" | "false"))
    }

    /// Where the producer sends its DDL, if that is a topic of its own. Debezium names it after the server.
    pub fn ddl_topic(&self) -> Option<String> {
        if is_present(self.column_types) {
            return None;
        }
        let [server, connector] = scan::pick(self.source, ["name", "connector"]).ok()?;
        // These send no statements, so no topic has them.
        if matches!(connector, r#""db2""# | r#""sqlserver""# | r#""postgresql""#) {
            return Some(String::new());
        }
        Some(text(server).unwrap_or_default().into())
    }
}

#[inline]
pub fn is_present(part: &str) -> bool {
    !matches!(part, "" | "null")
}

/// What a part says, if it is a string.
#[inline]
pub fn text(part: &str) -> Result<Cow<'_, str>, RecordError> {
    scan::string(part).map(Option::unwrap_or_default)
}
