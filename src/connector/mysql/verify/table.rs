//! The queries on one table, of the source or of the sink.

use mysql_async::{Row, Value};

use super::columns::ColumnPair;
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::quote::TableName;
use crate::connector::mysql::sink::StoredTable;
use crate::error::ServiceError;

/// A normalised value for each column of the key.
pub type Key = Vec<Vec<u8>>;
/// A normalised value or digest for each column.
pub type Values = Vec<Option<Vec<u8>>>;

/// The columns that are compared.
pub struct Layout {
    pub columns: Vec<ColumnPair>,
    /// Indexes into `columns`.
    pub key: Vec<usize>,
}

/// The keys after one, and up to another. None is no bound.
#[derive(Default)]
pub struct KeyRange {
    pub after: Option<Key>,
    pub last: Option<Key>,
}

/// The sums of several tables add up to that of one table with all their rows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Checksum {
    pub rows: u64,
    pub sum: u128,
}

pub struct Table<'a> {
    name: &'a TableName,
    layout: &'a Layout,
    /// In SQL, as is the next.
    key: Vec<String>,
    values: Vec<String>,
}

impl Layout {
    pub fn key_columns(&self) -> impl Iterator<Item = &ColumnPair> {
        self.key.iter().map(|index| &self.columns[*index])
    }

    fn literals(&self, key: &Key) -> Vec<String> {
        let parts = self.key_columns().zip(key);
        parts.map(|(column, value)| column.literal(value)).collect()
    }

    /// As in `id = 7, name = 'x'`.
    pub fn describe(&self, key: &Key) -> String {
        let parts = self.key_columns().zip(self.literals(key));
        let parts: Vec<_> = parts
            .map(|(column, value)| format!("{} = {value}", column.name))
            .collect();
        parts.join(", ")
    }
}

impl<'a> Table<'a> {
    /// A column that only other shards have is NULL. `zone` is as for [`ColumnPair::key`].
    pub fn new(
        name: &'a TableName,
        stored: &StoredTable,
        layout: &'a Layout,
        zone: Option<&str>,
    ) -> Self {
        let read = |pair: &ColumnPair, how: fn(&ColumnPair, &_, Option<&str>) -> String| {
            let column = stored.column(&pair.name);
            column.map_or("NULL".into(), |column| how(pair, column, zone))
        };
        Self {
            name,
            layout,
            key: (layout.key_columns().map(|pair| read(pair, ColumnPair::key))).collect(),
            values: (layout
                .columns
                .iter()
                .map(|pair| read(pair, ColumnPair::value)))
            .collect(),
        }
    }

    /// The key of the range's row number `rows`, if it has so many.
    pub async fn key_at(
        &self,
        connection: &mut Connection,
        range: &KeyRange,
        rows: u64,
    ) -> Result<Option<Key>, ServiceError> {
        let key = self.key.join(", ");
        let query = format!(
            "SELECT {key} {} ORDER BY {key} LIMIT 1 OFFSET {}",
            self.rows_in(range),
            rows - 1
        );
        Ok(self
            .read(connection, &query)
            .await?
            .pop()
            .map(|(key, _)| key))
    }

    pub async fn checksum(
        &self,
        connection: &mut Connection,
        range: &KeyRange,
    ) -> Result<Checksum, ServiceError> {
        let query = format!(
            "SELECT COUNT(*), COALESCE(SUM({}), 0) {}",
            self.row_hash(),
            self.rows_in(range)
        );
        let answer: Option<(u64, String)> = connection.query(&query).await?.pop();
        let checksum = answer.and_then(|(rows, sum)| Some((rows, sum.parse().ok()?)));
        let (rows, sum) =
            checksum.ok_or_else(|| ServiceError::Fatal("the server gives no checksum".into()))?;
        Ok(Checksum { rows, sum })
    }

    /// Each row's key, with a hash in place of its values.
    pub async fn hashes(
        &self,
        connection: &mut Connection,
        range: &KeyRange,
    ) -> Result<Vec<(Key, Values)>, ServiceError> {
        let key = self.key.join(", ");
        let query = format!("SELECT {key}, {} {}", self.row_hash(), self.rows_in(range));
        self.read(connection, &query).await
    }

    /// The rows of these keys, and any others that the table's collation takes for them.
    pub async fn rows(
        &self,
        connection: &mut Connection,
        keys: &[&Key],
    ) -> Result<Vec<(Key, Values)>, ServiceError> {
        let tuple = |key: &&Key| format!("({})", self.layout.literals(key).join(", "));
        let key = self.key.join(", ");
        let query = format!(
            "SELECT {key}, {} FROM {} WHERE ({key}) IN ({})",
            self.values.join(", "),
            self.name,
            keys.iter().map(tuple).collect::<Vec<_>>().join(", ")
        );
        let mut rows = self.read(connection, &query).await?;
        for (_, values) in &mut rows {
            for (value, column) in values.iter_mut().zip(&self.layout.columns) {
                *value = value.take().map(|value| column.normalised(value));
            }
        }
        Ok(rows)
    }

    /// 60 bits of a digest. Free text goes in as its own digest, so that no two rows are spelled alike.
    fn row_hash(&self) -> String {
        let spelled = |value: &String| match value.starts_with("CONVERT(") {
            true => format!("COALESCE(MD5({value}), '-')"),
            false => format!("COALESCE(CAST({value} AS CHAR), '-')"),
        };
        let values: Vec<_> = self.values.iter().map(spelled).collect();
        format!(
            "CAST(CONV(LEFT(MD5(CONCAT_WS('|', {})), 15), 16, 10) AS UNSIGNED)",
            values.join(", ")
        )
    }

    fn rows_in(&self, range: &KeyRange) -> String {
        let after = range.after.iter().map(|key| self.beyond(key, ">", ">"));
        let last = range.last.iter().map(|key| self.beyond(key, "<", "<="));
        let bounds: Vec<_> = after.chain(last).collect();
        match bounds.is_empty() {
            true => format!("FROM {}", self.name),
            false => format!("FROM {} WHERE {}", self.name, bounds.join(" AND ")),
        }
    }

    /// Written out column by column, since MySQL uses no index to compare rows.
    fn beyond(&self, key: &Key, strictly: &str, finally: &str) -> String {
        let mut test = String::new();
        for (column, value) in self.key.iter().zip(self.layout.literals(key)).rev() {
            test = match test.is_empty() {
                true => format!("{column} {finally} {value}"),
                false => format!("({column} {strictly} {value} OR {column} = {value} AND {test})"),
            };
        }
        test
    }

    /// The query selects the key first.
    async fn read(
        &self,
        connection: &mut Connection,
        query: &str,
    ) -> Result<Vec<(Key, Values)>, ServiceError> {
        let split = |row: Row| {
            let mut cells = row.unwrap().into_iter().map(|cell| match cell {
                Value::Bytes(text) => Some(text),
                _ => None,
            });
            let key = (self.layout.key_columns().zip(&mut cells))
                .map(|(column, cell)| column.normalised_key(cell.unwrap_or_default()));
            (key.collect(), cells.collect())
        };
        Ok(connection
            .query(query)
            .await?
            .into_iter()
            .map(split)
            .collect())
    }
}
