use std::borrow::Cow;

use super::{canal, debezium};
use crate::format::JsonReader;
use crate::format::json::scan;
use crate::value::{Arena, RecordError, RowKind, RowTag, Rows};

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
    /// Canal's.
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

    /// Calls `each` with every event of a payload, which nearly always has one.
    #[inline]
    pub fn events<'a>(
        self,
        payload: &'a [u8],
        mut each: impl FnMut(Event<'a>) -> Result<(), RecordError>,
    ) -> Result<(), RecordError> {
        let parse = match self {
            Self::Canal => canal::parse,
            Self::Debezium => debezium::parse,
        };
        match JsonReader::text(payload)? {
            "null" => Ok(()),
            text => match parse(text) {
                Ok(event) => each(event),
                Err(_) => scan::objects(text, |object| each(parse(object)?)),
            },
        }
    }

    /// Adds the event's rows. An update gives the row before it, and then the row after it.
    #[inline]
    pub fn read_rows(
        self,
        event: &Event<'_>,
        reader: &JsonReader,
        record: u32,
        rows: &mut Rows,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        let tag = |kind: RowKind| RowTag { record, kind };
        match self {
            Self::Canal => canal::read_rows(event, reader, tag, rows, arena),
            Self::Debezium => debezium::read_rows(event, reader, tag, rows, arena),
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
