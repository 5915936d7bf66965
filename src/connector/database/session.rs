//! One connection to one table: sends the queries, and converts what comes back.
//!
//! The table's description decides which keys are sent and how rows are read, so no answer counts until the description
//! has been confirmed after it. That is mostly free, because a query's result tells its columns' types.

use std::collections::HashMap;
use std::sync::Arc;

use super::convert::{as_text, read_column};
use super::description::Description;
use super::query::{LIST_SIZES, Queries, UNION_SIZES};
use super::{Column, Connection, DatabaseType, Driver, Parameter, Projection, QueryError, Value};
use super::{keys, version};
use crate::error::ServiceError;
use crate::lookup::{
    Comparison, LookupError, Session, TableInfo, TableRow, Version, Visit, VisitVersion,
};
use crate::value::{Arena, Cell, RecordError, Rows};

pub struct DatabaseSession {
    connection: Box<dyn Connection>,
    description: Description,
    info: TableInfo,
    queries: Queries,
    reader: RowReader,
    /// The types of the latest result of the statement of each size.
    result_types: HashMap<usize, Vec<DatabaseType>>,
    /// Whether an answer relies on the description in a way that no result's types have confirmed.
    is_unconfirmed: bool,
}

/// A key that is sent, with its parameters.
struct BoundKey<'a> {
    cells: &'a [Cell],
    parameters: Vec<Parameter>,
}

impl DatabaseSession {
    pub fn open(driver: &dyn Driver, projection: Arc<Projection>) -> Result<Self, LookupError> {
        let mut connection = driver.connect()?;
        let spellings = connection.spellings();
        let description = Description::read(&mut *connection, spellings, &projection)?;
        let comparisons = description.comparisons(&mut *connection, &projection)?;
        let syntax = connection.syntax();
        let select = |columns: &[Column]| -> Vec<String> {
            columns
                .iter()
                .map(|column| column.selected(&syntax))
                .collect()
        };
        let keys = select(&description.keys);
        let columns = select(&description.columns);
        let queries = Queries::new(&syntax, description.table.clone(), &keys, &columns);
        let places = |columns: &[Column]| {
            let place =
                |column: &Column| Some((queries.place(&column.selected(&syntax))?, column.db_type));
            columns.iter().filter_map(place).collect()
        };
        let info = description.info(comparisons, &projection);
        let reader = RowReader {
            key_places: places(&description.keys),
            column_places: places(&description.columns),
            key: vec![Cell::Null; keys.len()],
            cells: vec![Cell::Null; columns.len()],
            arena: Arena::default(),
            projection,
        };
        Ok(Self {
            connection,
            description,
            info,
            queries,
            reader,
            result_types: HashMap::new(),
            is_unconfirmed: false,
        })
    }

    /// Fails if the table has been altered. The work is then done again by a new session, as after any outage.
    fn confirm_description(&mut self) -> Result<(), LookupError> {
        let altered =
            || ServiceError::Outage("a column in use has changed its type or collation".into());
        let connection = &mut *self.connection;
        let projection = &self.reader.projection;
        if std::mem::take(&mut self.is_unconfirmed) {
            let table = vec![self.description.table.clone()];
            if Description::read(connection, table, projection)? != self.description {
                return Err(altered().into());
            }
        }
        if connection.can_change_collation()
            && self.description.comparisons(connection, projection)? != self.info.comparisons
        {
            return Err(altered().into());
        }
        Ok(())
    }

    /// The quoted name and the type of `lookup.refresh.column`.
    fn version_column(&self) -> (String, DatabaseType) {
        let column = self.description.version.as_ref();
        let column = column.expect("versions are asked for only with a refresh column");
        (
            self.connection.syntax().quoted(&column.name),
            column.db_type,
        )
    }

    fn uses_list(&self) -> bool {
        matches!(self.info.comparisons.as_slice(), [only] if !matches!(only, Comparison::Opaque(_)))
    }

    fn statement_sizes(&self) -> &'static [usize] {
        if self.uses_list() {
            LIST_SIZES
        } else {
            UNION_SIZES
        }
    }

    /// If the database refuses a key, the halves are asked for apart, until that key is alone and so a miss.
    fn query_keys(
        &mut self,
        keys: &[BoundKey],
        arena: &Arena,
        visit: &mut Visit,
    ) -> Result<(), LookupError> {
        match self.query_once(keys, arena, visit) {
            Err(error) if keys.iter().any(|key| error.may_blame(&key.parameters)) => {
                if keys.len() == 1 {
                    self.is_unconfirmed = true;
                    // If the database refuses even a key that fits, this one was not to blame.
                    return self.try_fetch();
                }
                let (first, second) = keys.split_at(keys.len() / 2);
                self.query_keys(first, arena, visit)?;
                self.query_keys(second, arena, visit)
            }
            outcome => Ok(outcome?),
        }
    }

    /// One statement, of the least size that holds `keys`.
    fn query_once(
        &mut self,
        keys: &[BoundKey],
        arena: &Arena,
        visit: &mut Visit,
    ) -> Result<(), QueryError> {
        let uses_list = self.uses_list();
        let mut sizes = self.statement_sizes().iter().copied();
        let size = sizes.find(|size| *size >= keys.len()).unwrap_or(keys.len());
        let sql = if uses_list {
            self.queries.by_list(size)
        } else {
            self.queries.by_union(size)
        };
        let repeats = keys.last().into_iter().cycle();
        let filled = keys.iter().chain(repeats).take(size);
        let parameters: Vec<_> = filled.flat_map(|key| key.parameters.clone()).collect();
        let reader = &mut self.reader;
        let mut any_row = false;
        let outcome = self.connection.query(&sql, &parameters, &mut |row| {
            any_row = true;
            reader.read_key(row);
            if !uses_list {
                // The rest are the repeats that fill the statement up.
                let Some(key) = keys.get(branch_of(row)?) else {
                    return Ok(());
                };
                reader.take_opaque_parts(key.cells, arena, &self.info.comparisons);
            }
            visit(reader.read_columns(row))
        });
        match outcome {
            Ok(types) => {
                self.is_unconfirmed |= self.result_types.get(&size) != Some(&types);
                self.result_types.insert(size, types);
                Ok(())
            }
            // Parameters are refused before the first row, so this error is about something else.
            Err(error) if any_row => Err(QueryError::Other(error.into())),
            Err(error) => Err(error),
        }
    }
}

impl Session for DatabaseSession {
    fn info(&self) -> &TableInfo {
        &self.info
    }

    fn scan(&mut self, visit: &mut Visit) -> Result<(), LookupError> {
        let reader = &mut self.reader;
        self.connection
            .query(&self.queries.scan(), &[], &mut |row| {
                reader.read_key(row);
                visit(reader.read_columns(row))
            })?;
        self.is_unconfirmed = true;
        self.confirm_description()
    }

    fn newest_version(&mut self) -> Result<Option<Version>, LookupError> {
        let (column, db_type) = self.version_column();
        let mut newest = None;
        self.connection
            .query(&self.queries.newest(&column), &[], &mut |row| {
                newest = version::newest(row, db_type);
                Ok(())
            })?;
        Ok(newest)
    }

    fn scan_since(
        &mut self,
        since: Option<Version>,
        visit: &mut VisitVersion,
    ) -> Result<(), LookupError> {
        let (column, db_type) = self.version_column();
        let bound = since.and_then(|since| version::parameter(since, db_type));
        let sql = self.queries.scan_with(&column, bound.is_some());
        let reader = &mut self.reader;
        self.connection.query(&sql, bound.as_slice(), &mut |row| {
            reader.read_key(row);
            let version = row.last().and_then(|value| version::read(*value, db_type));
            visit(reader.read_columns(row), version)
        })?;
        self.is_unconfirmed = true;
        self.confirm_description()
    }

    fn missing_indexes(&mut self) -> Vec<String> {
        let Description {
            table,
            keys,
            version,
            ..
        } = &self.description;
        let Some(indexed) = self.connection.indexed_columns(table) else {
            return Vec::new();
        };
        let warning = |columns: &[Column], query: &str| {
            let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
            let is_indexed = indexed.iter().any(|first| names.contains(&first.as_str()));
            (!is_indexed && !names.is_empty()).then(|| {
                format!(
                    "warning: no index of {table} starts with {}, so each {query} scans the table",
                    names.join(" or ")
                )
            })
        };
        let warnings = [
            warning(keys, "query for keys"),
            warning(version.as_slice(), "refresh"),
        ];
        warnings.into_iter().flatten().collect()
    }

    fn try_fetch(&mut self) -> Result<(), LookupError> {
        let columns = self.description.keys.iter();
        let key = BoundKey {
            cells: &[],
            parameters: columns
                .map(|column| keys::any_parameter(column.db_type))
                .collect(),
        };
        Ok(self.query_once(&[key], &Arena::default(), &mut |_| Ok(()))?)
    }

    fn fetch(&mut self, keys: &Rows, arena: &Arena, visit: &mut Visit) -> Result<(), LookupError> {
        let mut bound = Vec::with_capacity(keys.len());
        for key in keys.iter() {
            let parts = key.cells.iter().zip(&self.description.keys);
            let parameters =
                parts.map(|(cell, column)| keys::parameter(*cell, column.db_type, arena));
            match parameters.collect() {
                Some(parameters) => bound.push(BoundKey {
                    cells: key.cells,
                    parameters,
                }),
                // The column cannot hold the key, unless it has been widened.
                None => self.is_unconfirmed = true,
            }
        }
        let sizes = self.statement_sizes();
        for keys in bound.chunks(sizes[sizes.len() - 1]) {
            self.query_keys(keys, arena, visit)?;
        }
        self.confirm_description()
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

/// Converts fetched rows, one at a time.
struct RowReader {
    projection: Arc<Projection>,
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
        let parts = self.projection.keys.iter().zip(&self.key_places);
        for (cell, (field, (place, db_type))) in self.key.iter_mut().zip(parts) {
            *cell = row.get(*place).map_or(Cell::Null, |value| {
                keys::read_key(*value, *db_type, &field.ty, &mut self.arena)
            });
        }
    }

    /// Where only the database can compare a part of the key, the row is reported under the part that was asked for.
    fn take_opaque_parts(&mut self, asked: &[Cell], arena: &Arena, comparisons: &[Comparison]) {
        for ((cell, asked), comparison) in self.key.iter_mut().zip(asked).zip(comparisons) {
            if let Comparison::Opaque(_) = comparison {
                *cell = self.arena.import(*asked, arena);
            }
        }
    }

    fn read_columns(&mut self, row: &[Value]) -> TableRow<'_> {
        let read = self.read_cells(row);
        TableRow {
            key: &self.key,
            cells: read.map(|()| self.cells.as_slice()),
            arena: &self.arena,
        }
    }

    fn read_cells(&mut self, row: &[Value]) -> Result<(), RecordError> {
        let columns = self.projection.columns.iter().zip(&self.column_places);
        for (cell, (field, (place, db_type))) in self.cells.iter_mut().zip(columns) {
            let value = row
                .get(*place)
                .ok_or_else(|| RecordError::new("the database left out a column"))?;
            *cell = read_column(*value, *db_type, field, &mut self.arena)?;
        }
        Ok(())
    }
}
