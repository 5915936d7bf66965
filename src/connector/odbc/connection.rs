//! An open ODBC connection, with its prepared statements.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::Odbc;
use super::diagnosis::Diagnosis;
use super::handle::{Link, TextInfo};
use super::statement::Statement;
use super::types::Form;
use crate::connector::database::{
    Column, Connection, Dialect, Driver, Error, Parameter, Stored, VisitRow,
};
use crate::lookup::{Comparison, Trouble};

pub struct OdbcConnection {
    link: Link,
    settings: Odbc,
    dialect: Dialect,
    length_width: usize,
    prepared: HashMap<String, Prepared>,
}

struct Prepared {
    statement: Statement,
    /// Each column's form and room, once the statement has run.
    forms: Vec<(Form, usize)>,
}

impl OdbcConnection {
    pub fn new(link: Link, settings: &Odbc) -> Result<Self, Diagnosis> {
        let quote = link
            .info(TextInfo::Quote)?
            .chars()
            .next()
            .filter(|quote| *quote == '`')
            .unwrap_or('"');
        Ok(Self {
            length_width: Statement::new(&link)?.length_width()?,
            dialect: Dialect {
                quote,
                ..settings.dialect()
            },
            settings: settings.clone(),
            prepared: HashMap::new(),
            link,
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
    ) -> Result<usize, Error> {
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

    fn probe(&mut self, table: &str, column: &str, stored: Stored) -> Result<Comparison, Error> {
        let is_text = matches!(stored, Stored::Text { .. });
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
            .map(|fold| self.settings.table.spelled(&self.dialect, fold))
        {
            if !spellings.contains(&spelling) {
                spellings.push(spelling);
            }
        }
        spellings
    }

    fn dialect(&self) -> Dialect {
        self.dialect.clone()
    }

    fn columns(&mut self, sql: &str) -> Result<Vec<Column>, Error> {
        let described = Statement::prepare(&self.link, sql)?
            .execute(&[])?
            .describe()?;
        Ok(described
            .into_iter()
            .map(|column| Column {
                stored: column.stored(self.is_db2()),
                name: column.name,
            })
            .collect())
    }

    fn comparison(
        &mut self,
        table: &str,
        column: &str,
        stored: Stored,
    ) -> Result<Comparison, Error> {
        match (
            self.probe(table, column, stored).map_err(Trouble::from),
            stored,
        ) {
            (Err(Trouble::Refused(_)), Stored::Bytes { .. }) => Ok(Comparison::Exact),
            // In Oracle's mode Db2 stops padding VARCHAR, which the probe's literals are, but still pads CHAR.
            (Ok(Comparison::Exact), Stored::Text { padded: true, .. }) if self.is_db2() => {
                Ok(Comparison::Unpadded)
            }
            (Err(Trouble::Refused(cause)), _) => Ok(Comparison::Opaque(format!(
                "the collation of {column} is unknown ({cause})"
            ))),
            (probed, _) => probed.map_err(Error::Other),
        }
    }

    fn query(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        visit: &mut VisitRow,
    ) -> Result<(), Error> {
        let (
            Odbc {
                fetch_size,
                max_value_size,
                ..
            },
            is_db2,
        ) = (&self.settings, self.is_db2());
        let Prepared { statement, forms } = match self.prepared.entry(sql.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Prepared {
                statement: Statement::prepare(&self.link, sql)?,
                forms: Vec::new(),
            }),
        };
        let cursor = statement.execute(parameters)?;
        if forms.is_empty() {
            forms.extend(
                cursor
                    .describe()?
                    .iter()
                    .map(|column| column.form(is_db2, *max_value_size)),
            );
        }
        if is_db2 {
            // A key mostly has one row, and buffers take time to clear.
            let rows = if parameters.is_empty() {
                *fetch_size
            } else {
                (parameters.len() + 8).min(*fetch_size)
            };
            cursor.fetch_blocks(forms, rows, self.length_width, visit)
        } else {
            cursor.fetch_values(
                &forms.iter().map(|(form, _)| *form).collect::<Vec<_>>(),
                *max_value_size,
                visit,
            )
        }
    }
}
