//! One connection to one table: finds its columns, sends the queries, and converts what comes back.

use std::sync::Arc;

use super::convert::{as_text, narrowing, read_column};
use super::keys::{self, KeyRule};
use super::query::{LIST_SIZES, Queries, UNION_SIZES};
use super::{Column, Connection, DatabaseType, Driver, Parameter, Projection, QueryError, Value};
use crate::error::ServiceError;
use crate::lookup::{Comparison, LookupError, Session, TableInfo, TableRow, Visit};
use crate::settings::nearest;
use crate::value::{Arena, Cell, Field, RecordError, Rows};

pub struct DatabaseSession {
    connection: Box<dyn Connection>,
    queries: Queries,
    reader: RowReader,
    info: TableInfo,
}

/// A key that is sent, with its parameters.
struct BoundKey<'a> {
    cells: &'a [Cell],
    parameters: Vec<Parameter>,
}

impl DatabaseSession {
    pub fn open(driver: &dyn Driver, declared: Arc<Projection>) -> Result<Self, LookupError> {
        let mut connection = driver.connect()?;
        let (table, present) = find_table(&mut *connection)?;
        let find = |fields: &[Field]| {
            fields
                .iter()
                .map(|field| find_column(field, &present, &table))
                .collect::<Result<Vec<_>, _>>()
        };
        let (keys, columns) = (find(&declared.keys)?, find(&declared.columns)?);
        let syntax = connection.syntax();
        let mut info = TableInfo {
            facts: vec![format!("{table} has every column in use")],
            ..TableInfo::default()
        };
        for (
            Field { name, ty },
            &Column {
                name: ref found,
                db_type,
            },
        ) in declared.keys.iter().zip(keys.iter().copied())
        {
            let difference =
                format!("the key `{name}` is declared {ty}, and is {db_type} in the database");
            info.comparisons.push(match keys::rule(ty, db_type) {
                KeyRule::Fixed(comparison) => comparison,
                KeyRule::AskDatabase => {
                    connection.comparison(&table, &syntax.quoted(found), db_type)?
                }
                KeyRule::Unfit if db_type == DatabaseType::Other => {
                    return Err(LookupError::Unreadable(format!(
                        "{difference}; join to a view that casts it to text"
                    )));
                }
                KeyRule::Unfit => {
                    let way_out =
                        "declare it as the database has it, and CAST the other side of the join";
                    return Err(LookupError::Unreadable(format!("{difference}; {way_out}")));
                }
            });
            if narrowing(ty, db_type).is_some() {
                info.warnings.push(format!(
                    "{difference}: a row whose key is not exactly such a value matches nothing"
                ));
            }
        }
        for (Field { name, ty }, Column { db_type, .. }) in
            declared.columns.iter().zip(columns.iter().copied())
        {
            if let Some(effect) = narrowing(ty, *db_type)
                .filter(|_| declared.keys.iter().all(|key| key.name != *name))
            {
                info.facts.push(format!(
                    "`{name}` is declared {ty}, narrower than the database's column, which is {db_type}: {effect}"
                ));
            }
        }
        let names = |columns: &[&Column]| {
            columns
                .iter()
                .map(|column| column.name.clone())
                .collect::<Vec<_>>()
        };
        let queries = Queries::new(&syntax, table, &names(&keys), &names(&columns));
        let places = |columns: &[&Column]| {
            let place = |column: &Column| {
                queries
                    .selected
                    .iter()
                    .position(|name| *name == column.name)
            };
            columns
                .iter()
                .filter_map(|column| Some((place(column)?, column.db_type)))
                .collect()
        };
        let reader = RowReader {
            key_places: places(&keys),
            column_places: places(&columns),
            key: vec![Cell::Null; keys.len()],
            cells: vec![Cell::Null; columns.len()],
            arena: Arena::default(),
            declared,
        };
        Ok(Self {
            connection,
            queries,
            reader,
            info,
        })
    }

    fn uses_list(&self) -> bool {
        matches!(self.info.comparisons.as_slice(), [only] if !matches!(only, Comparison::Opaque(_)))
    }

    /// One statement. If the database refuses a key's text, the halves are asked for apart, until that key is alone.
    fn query_once(
        &mut self,
        asked: &[BoundKey],
        size: usize,
        arena: &Arena,
        visit: &mut Visit,
    ) -> Result<(), LookupError> {
        let uses_list = self.uses_list();
        let Self {
            connection,
            queries,
            reader,
            info,
        } = self;
        let sql = if uses_list {
            queries.by_list(size)
        } else {
            queries.by_union(size)
        };
        let filled = asked
            .iter()
            .chain(asked.last().into_iter().cycle())
            .take(size);
        let parameters: Vec<_> = filled
            .flat_map(|key| key.parameters.iter().cloned())
            .collect();
        let mut any_row = false;
        let outcome = connection.query(&sql, &parameters, &mut |row| {
            any_row = true;
            reader.read_key(row);
            if !uses_list {
                // The rest are the repeats that fill the statement up.
                let Some(key) = asked.get(branch_of(row)?) else {
                    return Ok(());
                };
                for ((cell, asked), comparison) in
                    reader.key.iter_mut().zip(key.cells).zip(&info.comparisons)
                {
                    if let Comparison::Opaque(_) = comparison {
                        *cell = reader.arena.import(*asked, arena);
                    }
                }
            }
            visit(reader.read_columns(row))
        });
        // A plain ASCII key has been checked already, so then the error is about something else.
        let is_suspect = |parameter: &Parameter| matches!(parameter, Parameter::Text(text) if !text.is_ascii() || text.contains('\0'));
        match outcome {
            Err(QueryError::Parameter(_)) if !any_row && parameters.iter().any(is_suspect) => {
                match asked.len() {
                    1 => Ok(()),
                    count => asked
                        .chunks(count.div_ceil(2))
                        .try_for_each(|half| self.query_keys(half, arena, visit)),
                }
            }
            outcome => Ok(outcome?),
        }
    }

    fn query_keys(
        &mut self,
        mut asked: &[BoundKey],
        arena: &Arena,
        visit: &mut Visit,
    ) -> Result<(), LookupError> {
        let sizes = if self.uses_list() {
            LIST_SIZES
        } else {
            UNION_SIZES
        };
        while !asked.is_empty() {
            let size = sizes
                .iter()
                .copied()
                .find(|size| *size >= asked.len())
                .unwrap_or(sizes[sizes.len() - 1]);
            let (now, later) = asked.split_at(size.min(asked.len()));
            self.query_once(now, size, arena, visit)?;
            asked = later;
        }
        Ok(())
    }
}

impl Session for DatabaseSession {
    fn info(&self) -> &TableInfo {
        &self.info
    }

    fn scan(&mut self, visit: &mut Visit) -> Result<(), LookupError> {
        let Self {
            connection,
            queries,
            reader,
            ..
        } = self;
        Ok(connection.query(&queries.scan(), &[], &mut |row| {
            reader.read_key(row);
            visit(reader.read_columns(row))
        })?)
    }

    fn try_fetch(&mut self) -> Result<(), LookupError> {
        let parameters = self
            .reader
            .key_places
            .iter()
            .map(|(_, db_type)| keys::any_parameter(*db_type))
            .collect();
        self.query_keys(
            &[BoundKey {
                cells: &[],
                parameters,
            }],
            &Arena::default(),
            &mut |_| Ok(()),
        )
    }

    fn fetch(&mut self, keys: &Rows, arena: &Arena, visit: &mut Visit) -> Result<(), LookupError> {
        let possible = keys.iter().filter_map(|key| {
            let parts = key.cells.iter().zip(&self.reader.key_places);
            let parameters =
                parts.map(|(cell, (_, db_type))| keys::parameter(*cell, *db_type, arena));
            Some(BoundKey {
                cells: key.cells,
                parameters: parameters.collect::<Option<_>>()?,
            })
        });
        self.query_keys(&possible.collect::<Vec<_>>(), arena, visit)
    }
}

/// Which query of a union a row comes from.
fn branch_of(row: &[Value]) -> Result<usize, ServiceError> {
    let number = match row.last() {
        Some(Value::Int(number)) => usize::try_from(*number).ok(),
        other => other.and_then(|value| as_text(*value, DatabaseType::Other).ok()?.parse().ok()),
    };
    number.ok_or_else(|| ServiceError::Fatal("the database's answer has an unexpected form".into()))
}

/// The first spelling that names a table, and that table's columns.
fn find_table(connection: &mut dyn Connection) -> Result<(String, Vec<Column>), LookupError> {
    let mut refusal = None;
    for table in connection.spellings() {
        match connection
            .columns(&format!("SELECT * FROM {table} WHERE 1 = 0"))
            .map_err(LookupError::from)
        {
            Ok(columns) => return Ok((table, columns)),
            Err(LookupError::Unreadable(cause)) => {
                refusal.get_or_insert(format!("cannot read {table}: {cause}"));
            }
            Err(other) => return Err(other),
        }
    }
    Err(LookupError::Unreadable(refusal.unwrap_or_default()))
}

/// The column of that name, or else the only one that differs from it in letter case alone.
fn find_column<'a>(
    field: &Field,
    columns: &'a [Column],
    table: &str,
) -> Result<&'a Column, LookupError> {
    let alike: Vec<_> = columns
        .iter()
        .filter(|column| column.name.to_lowercase() == field.name.to_lowercase())
        .collect();
    match (
        alike.iter().find(|column| column.name == field.name),
        alike.as_slice(),
    ) {
        (Some(column), _) | (None, [column]) => Ok(column),
        _ => {
            let near = nearest(&field.name, columns.iter().map(|column| &column.name));
            let hint = near
                .map(|name| format!("; did you mean `{name}`?"))
                .unwrap_or_default();
            Err(LookupError::Unreadable(format!(
                "{table} has no column `{}`{hint}",
                field.name
            )))
        }
    }
}

/// Converts fetched rows, one at a time.
struct RowReader {
    declared: Arc<Projection>,
    /// Where each declared column is in a fetched row, and its type there.
    key_places: Vec<(usize, DatabaseType)>,
    column_places: Vec<(usize, DatabaseType)>,
    key: Vec<Cell>,
    cells: Vec<Cell>,
    arena: Arena,
}

impl RowReader {
    /// Starts on a row.
    fn read_key(&mut self, row: &[Value]) {
        self.arena.clear();
        for ((cell, field), (place, db_type)) in self
            .key
            .iter_mut()
            .zip(&self.declared.keys)
            .zip(&self.key_places)
        {
            *cell = row.get(*place).map_or(Cell::Null, |value| {
                keys::read_key(*value, *db_type, &field.ty, &mut self.arena)
            });
        }
    }

    fn read_columns(&mut self, row: &[Value]) -> TableRow<'_> {
        let mut columns = self
            .cells
            .iter_mut()
            .zip(&self.declared.columns)
            .zip(&self.column_places);
        let read = columns.try_for_each(|((cell, field), (place, db_type))| {
            let value = row
                .get(*place)
                .ok_or_else(|| RecordError::new("the database left out a column"))?;
            read_column(*value, *db_type, field, &mut self.arena).map(|read| *cell = read)
        });
        TableRow {
            key: &self.key,
            cells: read.map(|()| self.cells.as_slice()),
            arena: &self.arena,
        }
    }
}
