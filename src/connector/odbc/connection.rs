//! An open ODBC connection.

use super::Odbc;
use super::diagnostic::Diagnostic;
use super::handle::{ConnectionHandle, TextInfo};
use super::statement::Statement;
use super::types::ColumnDescription;
use crate::connector::database::{
    Column, Connection, DatabaseType, Driver, Parameter, QueryError, SqlSyntax, TableName, Value,
    VisitRow,
};
use crate::lookup::{Comparison, LookupError};

pub struct OdbcConnection {
    connection: ConnectionHandle,
    settings: Odbc,
    syntax: SqlSyntax,
    length_width: usize,
    is_sqlite: bool,
}

impl OdbcConnection {
    pub fn new(connection: ConnectionHandle, settings: &Odbc) -> Result<Self, Diagnostic> {
        let quote = connection
            .info(TextInfo::Quote)?
            .chars()
            .next()
            .filter(|quote| *quote == '`')
            .unwrap_or('"');
        Ok(Self {
            length_width: Statement::new(&connection)?.length_width()?,
            syntax: SqlSyntax {
                quote,
                ..settings.syntax()
            },
            settings: settings.clone(),
            is_sqlite: connection
                .info(TextInfo::DriverName)?
                .to_lowercase()
                .contains("sqlite"),
            connection,
        })
    }

    fn is_db2(&self) -> bool {
        self.settings.address.is_db2
    }

    fn db_type(&self, column: &ColumnDescription) -> DatabaseType {
        match column.db_type(self.is_db2()) {
            // SQLite keeps and compares a time as the text that was written, in any of its many spellings.
            DatabaseType::Time(_) | DatabaseType::Timestamp(_) if self.is_sqlite => {
                DatabaseType::Text {
                    length: None,
                    padded: false,
                }
            }
            db_type => db_type,
        }
    }

    /// How many of `literals` the database tells apart under the column's collation, which a UNION takes over.
    fn count_distinct(
        &mut self,
        table: &str,
        column: &str,
        literals: &[&str],
    ) -> Result<usize, QueryError> {
        let mut sql = format!("SELECT {column} FROM {table} WHERE 1 = 0");
        for literal in literals {
            // No table of one row has the same name in every database, but a count always gives one.
            sql += &format!(
                " UNION SELECT {literal} FROM (SELECT COUNT(*) AS N FROM {table} WHERE 1 = 0) ONE_ROW"
            );
        }
        let mut count = 0;
        self.query(&sql, &[], &mut |_| {
            count += 1;
            Ok(())
        })?;
        Ok(count)
    }

    /// The rows, as text, of one of the catalog procedures that Db2 has on every platform. `rest` follows the table.
    fn catalog(&mut self, procedure: &str, table: &str, rest: &str) -> Option<Vec<Vec<String>>> {
        let (schema, name) = TableName::split(table);
        let schema = schema.or_else(|| {
            self.settings
                .address
                .get("CurrentSchema")
                .map(str::to_owned)
        });
        let marker = if schema.is_some() { "?" } else { "NULL" };
        let sql =
            format!("CALL SYSIBM.{procedure}(NULL, {marker}, ?, {rest}, 'DATATYPE=''ODBC'';')");
        let parameters: Vec<_> = schema
            .into_iter()
            .chain([name])
            .map(Parameter::Text)
            .collect();
        let text = |value: &Value| match value {
            Value::Text(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            Value::Int(number) => number.to_string(),
            _ => String::new(),
        };
        let mut rows = Vec::new();
        let called = self.query(&sql, &parameters, &mut |row| {
            rows.push(row.iter().map(text).collect());
            Ok(())
        });
        called.ok().map(|_| rows)
    }

    fn probe(
        &mut self,
        table: &str,
        column: &str,
        db_type: DatabaseType,
    ) -> Result<Comparison, QueryError> {
        let is_text = matches!(db_type, DatabaseType::Text { .. });
        // Letter case, an accent, and a control character, which collations by Unicode's rules pass over.
        if is_text && self.count_distinct(table, column, &["'a'", "'A'", "'á'", "'a\u{1}'"])? != 4
        {
            return Ok(Comparison::Opaque(format!(
                "the collation of {column} finds different texts equal"
            )));
        }
        let padded = self.count_distinct(
            table,
            column,
            if is_text {
                &["'a'", "'a '"]
            } else {
                &["X'61'", "X'6120'"]
            },
        )? == 1;
        Ok(if padded {
            Comparison::Unpadded
        } else {
            Comparison::Exact
        })
    }
}

impl Connection for OdbcConnection {
    fn spellings(&self) -> Vec<String> {
        let folds = [
            str::to_owned,
            str::to_ascii_uppercase,
            str::to_ascii_lowercase,
        ];
        let mut spellings = Vec::new();
        for spelling in folds
            .iter()
            .take(if self.is_db2() { 2 } else { 3 })
            .map(|fold| self.settings.table.spelled(&self.syntax, fold))
        {
            if !spellings.contains(&spelling) {
                spellings.push(spelling);
            }
        }
        spellings
    }

    fn syntax(&self) -> SqlSyntax {
        self.syntax.clone()
    }

    fn columns(&mut self, sql: &str) -> Result<Vec<Column>, QueryError> {
        let described = Statement::prepare(&self.connection, sql)?
            .execute(&[])?
            .describe()?;
        Ok(described
            .into_iter()
            .map(|column| Column {
                db_type: self.db_type(&column),
                unix_time: None,
                name: column.name,
            })
            .collect())
    }

    fn comparison(
        &mut self,
        table: &str,
        column: &str,
        db_type: DatabaseType,
    ) -> Result<Comparison, QueryError> {
        match (
            self.probe(table, column, db_type)
                .map_err(LookupError::from),
            db_type,
        ) {
            (Err(LookupError::Unreadable(_)), DatabaseType::Bytes { .. }) => Ok(Comparison::Exact),
            // In Oracle's mode Db2 stops padding VARCHAR, which the probe's literals are, but still pads CHAR.
            (Ok(Comparison::Exact), DatabaseType::Text { padded: true, .. }) if self.is_db2() => {
                Ok(Comparison::Unpadded)
            }
            (Err(LookupError::Unreadable(cause)), _) => Ok(Comparison::Opaque(format!(
                "the collation of {column} is unknown ({cause})"
            ))),
            (probed, _) => probed.map_err(QueryError::Other),
        }
    }

    fn indexed_columns(&mut self, table: &str) -> Option<Vec<String>> {
        /// ODBC's place of ORDINAL_POSITION, which COLUMN_NAME follows.
        const POSITION: usize = 7;
        if !self.is_db2() || self.catalog("SQLTABLES", table, "'''TABLE'''")?.is_empty() {
            return None;
        }
        let parts = self.catalog("SQLSTATISTICS", table, "1, 0")?;
        let first = parts
            .into_iter()
            .filter_map(|part| match part.get(POSITION..)? {
                [position, name, ..] if position == "1" => Some(name.clone()),
                _ => None,
            });
        Some(first.collect())
    }

    /// Db2's collation belongs to the whole database.
    fn can_change_collation(&self) -> bool {
        !self.is_db2()
    }

    fn query(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        visit: &mut VisitRow,
    ) -> Result<Vec<DatabaseType>, QueryError> {
        let Odbc {
            fetch_size,
            max_value_size,
            ..
        } = self.settings;
        // A statement that was kept would go on describing its columns as they were before an ALTER TABLE.
        let mut statement = Statement::prepare(&self.connection, sql)?;
        let cursor = statement.execute(parameters)?;
        let columns = cursor.describe()?;
        let buffers = columns
            .iter()
            .map(|column| column.c_type(self.is_db2(), max_value_size));
        if self.is_db2() {
            // A key mostly has one row, and buffers take time to clear.
            let rows = if parameters.is_empty() {
                fetch_size
            } else {
                (parameters.len() + 8).min(fetch_size)
            };
            cursor.fetch_blocks(&buffers.collect::<Vec<_>>(), rows, self.length_width, visit)?;
        } else {
            let c_types: Vec<_> = buffers.map(|(c_type, _)| c_type).collect();
            cursor.fetch_values(&c_types, max_value_size, visit)?;
        }
        Ok(columns.iter().map(|column| self.db_type(column)).collect())
    }
}
