//! Captured records to rows: of their own table's schema in a pipeline, and of the declared one in a script.

use std::sync::{Arc, RwLock};

use super::value::{Operation, Value};
use crate::delivery::Record;
use crate::expr::{self, Context, Conversion, Expr};
use crate::format::decoded::{Decoded, DiscoveredSchema};
use crate::plan;
use crate::schema::{Column, ColumnChange, Fill, SchemaChange, SourceTable, Statement};
use crate::settings::ConfigError;
use crate::value::{
    Arena, Cell, Decimal, RecordError, RowKind, RowTag, Timestamp, Type, Zone, irregular, name,
    read,
};

const METADATA: [(&str, Type); 4] = [
    ("database_name", Type::STRING),
    ("table_name", Type::STRING),
    ("op_ts", Type::TimestampLtz(3)),
    ("row_kind", Type::STRING),
];

#[derive(Debug)]
pub struct CapturedReader {
    /// In which an instant is shown by a column without a zone.
    zone: Zone,
    /// None in a pipeline.
    declared: Option<DeclaredTable>,
}

#[derive(Debug)]
struct DeclaredTable {
    /// Each with its position in a row.
    columns: Vec<(usize, Column)>,
    /// A position, a key of [`METADATA`], and the cast to the declared type.
    metadata: Vec<(usize, &'static str, Expr)>,
    placements: RwLock<Vec<Arc<Placement>>>,
}

/// For each column of a source's table, the index of the declared one that it fills.
#[derive(Debug)]
struct Placement {
    table: Arc<DiscoveredSchema>,
    columns: Vec<Option<usize>>,
}

impl CapturedReader {
    pub fn configure(
        source: &plan::Source,
        zone: Zone,
        context: &Context,
    ) -> Result<Self, ConfigError> {
        let declared = source.discovery.is_none();
        let declared = declared.then(|| DeclaredTable::configure(source, context));
        Ok(Self {
            zone,
            declared: declared.transpose()?,
        })
    }

    /// A record without a payload only moves the position.
    #[inline]
    pub fn read(
        &self,
        record: &Record<'_>,
        index: u32,
        decoded: &mut Decoded,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        let Some(payload) = record.payload else {
            return Ok(());
        };
        let (operation, mut values) = Operation::read(payload).ok_or_else(not_captured)?;
        let time = record.timestamp.unwrap_or(0);
        let kinds: &[RowKind] = match operation {
            Operation::Read | Operation::Insert => &[RowKind::Insert],
            Operation::Update => &[RowKind::UpdateBefore, RowKind::UpdateAfter],
            Operation::Delete => &[RowKind::Delete],
            Operation::Table => &[],
            Operation::Statement => return self.read_statement(values, time, decoded),
        };
        let table = record.context.and_then(|context| context.table());
        let table = table.ok_or_else(not_captured)?;
        if operation == Operation::Table && self.declared.is_none() {
            decoded.announce(table, index, time);
        }
        let mut read_row = |&kind: &RowKind| {
            let tag = RowTag {
                record: index,
                kind,
            };
            let Some(declared) = &self.declared else {
                let cells = decoded.rows_of(Some(table), || time).push(tag, &[]);
                for (cell, column) in cells.iter_mut().zip(&table.schema.columns) {
                    *cell = self.cell(next(&mut values)?, column, arena)?;
                }
                return Ok(());
            };
            let cells = decoded.rows_of(None, || 0).push(tag, &[]);
            for placed in &declared.placement(table)?.columns {
                let value = next(&mut values)?;
                if let Some((position, column)) = placed.map(|placed| &declared.columns[placed]) {
                    cells[*position] = self.cell(value, column, arena)?;
                }
            }
            // As in Flink CDC, a row of the snapshot has the time 0.
            let time = if operation == Operation::Read {
                0
            } else {
                time
            };
            declared.fill_metadata(&table.table, kind, time, cells, arena)
        };
        let read: Result<(), RecordError> = kinds.iter().try_for_each(&mut read_row);
        read.map_err(|error| error.within(format_args!("table {}", table.table)))
    }

    fn read_statement(
        &self,
        mut values: &[u8],
        time: i64,
        decoded: &mut Decoded,
    ) -> Result<(), RecordError> {
        let mut text = || match next(&mut values)? {
            Value::Text(text) => Ok(String::from_utf8_lossy(text).into_owned()),
            _ => Err(not_captured()),
        };
        let table = SourceTable {
            database: text()?,
            name: text()?,
            schema: String::new(),
        };
        let sql = text()?;
        if self.declared.is_some() {
            tracing::warn!(%table, "a script does not apply the source's DDL or TRUNCATE");
            return Ok(());
        }
        let mut statement = Statement::parse(&sql);
        // The source copies a table again where a statement computes its values.
        for change in statement.column_changes() {
            if let ColumnChange::Add { fill, .. } = change
                && !fill.is_constant()
            {
                *fill = Fill::Null;
            }
        }
        let change = SchemaChange {
            table,
            statement,
            sql,
        };
        decoded.schema_changes.push((change, time));
        Ok(())
    }

    #[inline(always)]
    fn cell(
        &self,
        value: Value<'_>,
        column: &Column,
        arena: &mut Arena,
    ) -> Result<Cell, RecordError> {
        let ty = &column.ty;
        let cell = match (value, ty) {
            (Value::Null, _) => Ok(Cell::Null),
            (Value::Int(number), _)
                if ty
                    .integer_range()
                    .is_some_and(|range| range.contains(&number)) =>
            {
                Ok(Cell::Int(number))
            }
            (Value::Int(number), &Type::Decimal { precision, scale }) => {
                let decimal = Decimal::new(number.into(), 0);
                decimal.rescale(precision, scale).map(Cell::Decimal)
            }
            (Value::Int(number @ (0 | 1)), Type::Boolean) => Ok(Cell::Bool(number == 1)),
            (Value::Float(number), Type::Float) => Ok(Cell::Float(number)),
            (Value::Float(number), Type::Double) => Ok(Cell::Double(number.into())),
            (Value::Double(number), Type::Double) => Ok(Cell::Double(number)),
            (Value::Text(bytes) | Value::Bytes(bytes), Type::Binary(_) | Type::Varbinary(_)) => {
                Ok(arena.add_bytes(bytes))
            }
            (Value::Text(text) | Value::Bytes(text), _) => from_text(text, ty, arena),
            (Value::Date(day), Type::Date) => Ok(Cell::Date(day)),
            (Value::Time(nanos), Type::Time(_)) if self.declared.is_none() => Ok(Cell::Time(nanos)),
            (Value::WallClock(time), Type::Timestamp(_))
            | (Value::Instant(time), Type::TimestampLtz(_)) => Ok(Cell::Timestamp(time)),
            _ => self.convert(value, ty, arena),
        };
        cell.map_err(|error| blame(error, value, column))
    }

    #[cold]
    fn convert(&self, value: Value<'_>, ty: &Type, arena: &mut Arena) -> Result<Cell, RecordError> {
        let value = match (value, ty) {
            (Value::WallClock(time), Type::TimestampLtz(_)) => {
                return self.zone.instant(time).checked().map(Cell::Timestamp);
            }
            (Value::Instant(time), _) => Value::WallClock(self.zone.wall_clock(time).checked()?),
            (Value::Irregular(text), _) if !ty.is_text() => {
                let text = String::from_utf8_lossy(text);
                let cell = match ty {
                    Type::Time(_) => irregular::read_time(&text).map(Cell::Time),
                    _ => irregular::read_date(&text, ty),
                };
                let unknown = || {
                    RecordError::new("no calendar or clock has it; declare the column as STRING")
                };
                return cell.filter(|_| self.declared.is_none()).ok_or_else(unknown);
            }
            (_, Type::Binary(_) | Type::Varbinary(_)) => {
                return Err(RecordError::new("it is not bytes"));
            }
            _ => value,
        };
        let mut text = Vec::new();
        value.write_text(&mut text);
        from_text(&text, ty, arena)
    }
}

impl DeclaredTable {
    fn configure(source: &plan::Source, context: &Context) -> Result<Self, ConfigError> {
        let mut columns = Vec::new();
        let mut metadata = Vec::new();
        for (index, column) in source.table.columns.iter().enumerate() {
            let position = source.columns.iter().position(|used| *used == index);
            let Some(key) = &column.metadata else {
                columns.extend(position.map(|position| (position, column.clone())));
                continue;
            };
            let Some((key, ty)) = METADATA.into_iter().find(|(name, _)| name == key) else {
                return Err(
                    ConfigError::new(format!("a change in MySQL has no metadata `{key}`"))
                        .help(format!(
                            "it has {}",
                            METADATA.map(|(name, _)| name).join(", ")
                        ))
                        .at(column.span.clone()),
                );
            };
            let cast = expr::convert(Expr::column(0, ty), &column.ty, Conversion::Cast, context);
            let cast = cast.map_err(|error| error.at(column.span.clone()))?;
            metadata.extend(position.map(|position| (position, key, cast)));
        }
        Ok(Self {
            columns,
            metadata,
            placements: RwLock::default(),
        })
    }

    fn placement(&self, table: &Arc<DiscoveredSchema>) -> Result<Arc<Placement>, RecordError> {
        let is_for_table = |known: &&Arc<Placement>| Arc::ptr_eq(&known.table, table);
        if let Some(known) = self.placements.read().unwrap().iter().find(is_for_table) {
            return Ok(Arc::clone(known));
        }
        let mut columns = vec![None; table.schema.columns.len()];
        for (index, (_, declared)) in self.columns.iter().enumerate() {
            let names = table
                .schema
                .columns
                .iter()
                .map(|column| column.name.as_str());
            let found = name::position(&declared.name, names);
            let missing = || RecordError::new(format!("it has no column `{}`", declared.name));
            columns[found.ok_or_else(missing)?] = Some(index);
        }
        let placement = Arc::new(Placement {
            table: Arc::clone(table),
            columns,
        });
        let mut placements = self.placements.write().unwrap();
        placements.retain(|known| Arc::strong_count(&known.table) > 1);
        placements.push(Arc::clone(&placement));
        Ok(placement)
    }

    fn fill_metadata(
        &self,
        table: &SourceTable,
        kind: RowKind,
        time: i64,
        cells: &mut [Cell],
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        for (position, key, cast) in &self.metadata {
            let cell = match (*key, kind) {
                ("database_name", _) => arena.add_text(&table.database),
                ("table_name", _) => arena.add_text(&table.name),
                ("op_ts", _) => Cell::Timestamp(Timestamp::from_millis(time).checked()?),
                (_, RowKind::Insert) => arena.add_text("+I"),
                (_, RowKind::UpdateBefore) => arena.add_text("-U"),
                (_, RowKind::UpdateAfter) => arena.add_text("+U"),
                (_, RowKind::Delete) => arena.add_text("-D"),
            };
            cells[*position] = cast.eval(&[cell], arena)?;
        }
        Ok(())
    }
}

#[inline(always)]
fn next<'a>(values: &mut &'a [u8]) -> Result<Value<'a>, RecordError> {
    Value::read(values).ok_or_else(not_captured)
}

#[inline(always)]
fn from_text(text: &[u8], ty: &Type, arena: &mut Arena) -> Result<Cell, RecordError> {
    match simdutf8::basic::from_utf8(text) {
        Ok(text) if ty.is_text() => Ok(arena.add_text(text)),
        Ok(text) => read::from_text(text, ty, arena),
        Err(_) => Err(RecordError::new("it has bytes that stand for no character")),
    }
}

#[cold]
fn not_captured() -> RecordError {
    RecordError::malformed("it does not come from a database's log")
}

#[cold]
fn blame(error: RecordError, value: Value<'_>, column: &Column) -> RecordError {
    let mut text = Vec::new();
    value.write_text(&mut text);
    error.in_column(&column.name, &column.ty, &String::from_utf8_lossy(&text))
}
