//! An open ODBC connection, with its prepared statements.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::Odbc;
use super::diagnostic::Diagnostic;
use super::handle::{ConnectionHandle, TextInfo};
use super::statement::Statement;
use super::types::CType;
use crate::connector::database::{
    Column, Connection, DatabaseType, Driver, Parameter, QueryError, SqlSyntax, VisitRow,
};
use crate::lookup::{Comparison, LookupError};

pub struct OdbcConnection {
    connection: ConnectionHandle,
    settings: Odbc,
    syntax: SqlSyntax,
    length_width: usize,
    prepared: HashMap<String, Prepared>,
}

struct Prepared {
    statement: Statement,
    /// Each column's form and room, once the statement has run.
    c_types: Vec<(CType, usize)>,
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
            prepared: HashMap::new(),
            connection,
        })
    }

    fn is_db2(&self) -> bool {
        self.settings.address.is_db2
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
                db_type: column.db_type(self.is_db2()),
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

    fn query(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        visit: &mut VisitRow,
    ) -> Result<(), QueryError> {
        let (
            Odbc {
                fetch_size,
                max_value_size,
                ..
            },
            is_db2,
        ) = (&self.settings, self.is_db2());
        let Prepared { statement, c_types } = match self.prepared.entry(sql.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Prepared {
                statement: Statement::prepare(&self.connection, sql)?,
                c_types: Vec::new(),
            }),
        };
        let cursor = statement.execute(parameters)?;
        if c_types.is_empty() {
            c_types.extend(
                cursor
                    .describe()?
                    .iter()
                    .map(|column| column.c_type(is_db2, *max_value_size)),
            );
        }
        if is_db2 {
            // A key mostly has one row, and buffers take time to clear.
            let rows = if parameters.is_empty() {
                *fetch_size
            } else {
                (parameters.len() + 8).min(*fetch_size)
            };
            cursor.fetch_blocks(c_types, rows, self.length_width, visit)
        } else {
            cursor.fetch_values(
                &c_types
                    .iter()
                    .map(|(c_type, _)| *c_type)
                    .collect::<Vec<_>>(),
                *max_value_size,
                visit,
            )
        }
    }
}
