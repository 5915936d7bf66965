//! What the database says about the columns in use. An ALTER TABLE can make it stale at any time.

use super::convert::{is_readable, narrowing};
use super::keys::{self, KeyRule};
use super::{Column, Connection, DatabaseType, Projection};
use crate::lookup::{Comparison, LookupError, TableInfo};
use crate::settings::nearest;
use crate::value::{Field, Type, name};

#[derive(PartialEq, Eq)]
pub struct Description {
    /// Quoted, in the spelling that the database knows.
    pub table: String,
    /// In the order of the projection's keys and columns.
    pub keys: Vec<Column>,
    pub columns: Vec<Column>,
    pub version: Option<Column>,
}

impl Description {
    /// Describes the first of `spellings` that names a table.
    pub fn read(
        connection: &mut dyn Connection,
        spellings: Vec<String>,
        projection: &Projection,
    ) -> Result<Self, LookupError> {
        let (table, present) = find_table(connection, spellings)?;
        let find = |fields: &[Field]| {
            fields
                .iter()
                .map(|field| find_column(&field.name, &present, &table).cloned())
                .collect::<Result<Vec<_>, _>>()
        };
        let keys = find(&projection.keys)?;
        let mut columns = find(&projection.columns)?;
        for (field, column) in projection.columns.iter().zip(&mut columns) {
            let Field { name, ty } = field;
            if matches!(ty, Type::TimestampLtz(_)) && column.unix_time.is_some() {
                column.db_type = DatabaseType::UnixTime;
            }
            if !is_readable(ty, column.db_type) {
                return Err(LookupError::Unreadable(format!(
                    "`{name}` is declared {ty}, and is {} in the database; declare it as the database has it, and CAST it in the query",
                    column.db_type
                )));
            }
        }
        let version = projection.version.as_ref();
        let version = version.map(|name| find_version(connection, name, &present, &table));
        Ok(Self {
            version: version.transpose()?,
            table,
            keys,
            columns,
        })
    }

    /// How each key column is compared. For text, that takes a query.
    pub fn comparisons(
        &self,
        connection: &mut dyn Connection,
        projection: &Projection,
    ) -> Result<Vec<Comparison>, LookupError> {
        let mut comparisons = Vec::new();
        for (field, column) in projection.keys.iter().zip(&self.keys) {
            comparisons.push(match keys::rule(&field.ty, column.db_type) {
                KeyRule::Fixed(Comparison::Opaque(_)) | KeyRule::AskDatabase
                    if projection.compares_exactly =>
                {
                    match column.db_type {
                        DatabaseType::Text { padded: true, .. } => Comparison::Unpadded,
                        _ => Comparison::Exact,
                    }
                }
                KeyRule::Fixed(comparison) => comparison,
                KeyRule::AskDatabase => {
                    let name = connection.syntax().quoted(&column.name);
                    connection.comparison(&self.table, &name, column.db_type)?
                }
                KeyRule::Unfit => {
                    let way_out = match column.db_type {
                        DatabaseType::Other => "join to a view that casts it to text",
                        _ => {
                            "declare it as the database has it, and CAST the other side of the join"
                        }
                    };
                    let difference = key_difference(field, column);
                    return Err(LookupError::Unreadable(format!("{difference}; {way_out}")));
                }
            });
        }
        Ok(comparisons)
    }

    pub fn info(&self, comparisons: Vec<Comparison>, projection: &Projection) -> TableInfo {
        let mut info = TableInfo {
            comparisons,
            facts: vec![format!("{} has every column in use", self.table)],
            warnings: Vec::new(),
        };
        for (field, column) in projection.keys.iter().zip(&self.keys) {
            if narrowing(&field.ty, column.db_type).is_some() {
                info.warnings.push(format!(
                    "{}: a row whose key is not exactly such a value matches nothing",
                    key_difference(field, column)
                ));
            }
        }
        for (Field { name, ty }, column) in projection.columns.iter().zip(&self.columns) {
            let db_type = column.db_type;
            let is_key = projection.keys.iter().any(|key| key.name == *name);
            if !is_key && let Some(effect) = narrowing(ty, db_type) {
                info.facts.push(format!(
                    "`{name}` is declared {ty}, narrower than the database's column, which is {db_type}: {effect}"
                ));
            }
        }
        info
    }
}

fn key_difference(Field { name, ty }: &Field, column: &Column) -> String {
    let db_type = column.db_type;
    format!("the key `{name}` is declared {ty}, and is {db_type} in the database")
}

/// The first spelling that names a table, and that table's columns.
fn find_table(
    connection: &mut dyn Connection,
    spellings: Vec<String>,
) -> Result<(String, Vec<Column>), LookupError> {
    let mut refusal = None;
    for table in spellings {
        let columns = connection.columns(&format!("SELECT * FROM {table} WHERE 1 = 0"));
        match columns.map_err(LookupError::from) {
            Ok(columns) => return Ok((table, columns)),
            Err(LookupError::Unreadable(cause)) => {
                refusal.get_or_insert(format!("cannot read {table}: {cause}"));
            }
            Err(other) => return Err(other),
        }
    }
    Err(LookupError::Unreadable(refusal.unwrap_or_default()))
}

/// `SELECT *` leaves out a hidden column, which Db2's ROW CHANGE TIMESTAMP often is.
fn find_version(
    connection: &mut dyn Connection,
    name: &str,
    present: &[Column],
    table: &str,
) -> Result<Column, LookupError> {
    let column = match find_column(name, present, table) {
        Ok(column) => column.clone(),
        Err(missing) => {
            let syntax = connection.syntax();
            let hidden = syntax.quoted(&syntax.usual_name(name));
            let found = connection.columns(&format!("SELECT {hidden} FROM {table} WHERE 1 = 0"));
            match found.map_err(LookupError::from) {
                Ok(mut columns) => columns.pop().ok_or(missing)?,
                Err(LookupError::Unreadable(_)) => return Err(missing),
                Err(other) => return Err(other),
            }
        }
    };
    match column.db_type {
        DatabaseType::Timestamp(_)
        | DatabaseType::Integer { .. }
        | DatabaseType::Decimal { scale: 0, .. } => Ok(column),
        other => Err(LookupError::Unreadable(format!(
            "lookup.refresh.column `{name}` is {other} in the database, and must be a timestamp or an integer"
        ))),
    }
}

/// The column of that name, or else the only one that differs from it in letter case alone.
fn find_column<'a>(
    name: &str,
    columns: &'a [Column],
    table: &str,
) -> Result<&'a Column, LookupError> {
    let names = || columns.iter().map(|column| column.name.as_str());
    if let Some(index) = name::position(name, names()) {
        return Ok(&columns[index]);
    }
    let near = nearest(name, names());
    let hint = near
        .map(|name| format!("; did you mean `{name}`?"))
        .unwrap_or_default();
    Err(LookupError::Unreadable(format!(
        "{table} has no column `{name}`{hint}"
    )))
}
