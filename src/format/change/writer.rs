//! Change events as Flink CDC writes them, with what a faithful copy needs besides: the columns' types, the time of
//! each change, and the source's DDL.

use serde_json::{Value, json};

use super::column_types::{self, connect_schema};
use super::event::Producer;
use crate::format::JsonWriter;
use crate::schema::{Destination, TableSchema};
use crate::value::json::{Style, write_string};
use crate::value::text::write_integer;
use crate::value::{Arena, Cell, RecordError, Type, irregular};

/// How a sink's events are written.
#[derive(Clone, Debug)]
pub struct EventFormat {
    pub producer: Producer,
    /// Whether each event comes with its schema for Kafka Connect, and has the times that such a schema names.
    pub with_schema: bool,
    pub iso_timestamps: bool,
}

/// Writes the events of one schema of one table.
pub struct EventWriter {
    format: EventFormat,
    row: JsonWriter,
    types: Vec<Type>,
    /// What every event starts with.
    head: Vec<u8>,
    /// The members that are the same in every event, up to the value of its time.
    middle: Vec<u8>,
    tail: &'static [u8],
}

impl EventFormat {
    pub fn style(&self) -> Style {
        Style {
            iso_timestamps: self.iso_timestamps || self.with_schema,
            ..Style::default()
        }
    }

    /// The event for a statement of the source. Its empty `columnTypes` says that its types mean what they do in rows.
    pub fn statement(&self, to: &Destination, sql: &str, time: i64) -> Vec<u8> {
        let event = match self.producer {
            Producer::Canal => json!({
                "old": null, "data": null, "type": canal_statement_type(sql), "isDdl": true, "sql": sql,
                "database": to.database, "table": to.table, "columnTypes": {}, "es": time,
            }),
            Producer::Debezium => json!({
                "ddl": sql, "columnTypes": {}, "source": {"db": to.database, "table": to.table, "ts_ms": time},
            }),
        };
        match self.with_schema {
            true => json!({"schema": null, "payload": event}),
            false => event,
        }
        .to_string()
        .into_bytes()
    }
}

fn canal_statement_type(sql: &str) -> &'static str {
    let words = crate::schema::tokens::tokens(sql);
    let kinds = [
        ("create", "CREATE"),
        ("drop", "ERASE"),
        ("rename", "RENAME"),
        ("truncate", "TRUNCATE"),
    ];
    let is_first = |word| words.first().is_some_and(|first| first.is(word));
    let found = kinds.into_iter().find(|(word, _)| is_first(word));
    found.map_or("ALTER", |(_, kind)| kind)
}

impl EventWriter {
    pub fn new(format: EventFormat, to: &Destination, schema: &TableSchema) -> Self {
        let columns = &schema.columns;
        let key: Value = (schema.primary_key.iter().map(|key| &*columns[*key].name)).collect();
        let types = column_types::written(columns);
        let (database, table) = (json!(to.database), json!(to.table));
        let middle = match format.producer {
            Producer::Canal => format!(
                r#","database":{database},"table":{table},"pkNames":{key},"columnTypes":{types},"es":"#
            ),
            Producer::Debezium => format!(
                r#","pkNames":{key},"columnTypes":{types},"source":{{"db":{database},"table":{table},"ts_ms":"#
            ),
        };
        let (head, tail): (String, &[u8]) = match (format.producer, format.with_schema) {
            (Producer::Canal, _) => (r#"{"old":"#.into(), b"}"),
            (Producer::Debezium, false) => (r#"{"before":"#.into(), b"}}"),
            (Producer::Debezium, true) => {
                let schema = connect_schema(columns);
                (
                    format!(r#"{{"schema":{schema},"payload":{{"before":"#),
                    b"}}}",
                )
            }
        };
        let fields = columns.iter().map(|column| column.field());
        Self {
            row: JsonWriter::new(fields.zip(0..), format.style()),
            types: columns.iter().map(|column| column.ty.clone()).collect(),
            head: head.into_bytes(),
            middle: middle.into_bytes(),
            tail,
            format,
        }
    }

    /// An insert has no `before`, and a delete no `after`.
    pub fn write(
        &self,
        [before, after]: [Option<&[Cell]>; 2],
        time: i64,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), RecordError> {
        let (op, kind) = match (before, after) {
            (None, _) => ("c", "INSERT"),
            (_, None) => ("d", "DELETE"),
            _ => ("u", "UPDATE"),
        };
        out.extend_from_slice(&self.head);
        match self.format.producer {
            Producer::Canal => {
                self.write_row(before.filter(|_| after.is_some()), arena, out)?;
                out.extend_from_slice(br#","data":"#);
                self.write_row(after.or(before), arena, out)?;
                out.extend_from_slice(br#","type":"#);
                write_string(kind, out);
            }
            Producer::Debezium => {
                self.write_row(before, arena, out)?;
                out.extend_from_slice(br#","after":"#);
                self.write_row(after, arena, out)?;
                out.extend_from_slice(br#","op":"#);
                write_string(op, out);
            }
        }
        out.extend_from_slice(&self.middle);
        write_integer(time, out);
        out.extend_from_slice(self.tail);
        Ok(())
    }

    fn write_row(
        &self,
        cells: Option<&[Cell]>,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<(), RecordError> {
        match cells {
            None => out.extend_from_slice(b"null"),
            Some(cells) if self.format.producer == Producer::Canal => {
                out.push(b'[');
                self.row.write(cells, arena, out)?;
                out.push(b']');
            }
            Some(cells) if self.format.with_schema => {
                let counted: Vec<_> = cells.iter().zip(&self.types).map(as_count).collect();
                self.row.write(&counted, arena, out)?;
            }
            Some(cells) => self.row.write(cells, arena, out)?,
        }
        Ok(())
    }
}

/// Debezium's days, milliseconds and microseconds. A date that the calendar lacks has no number, and stays text.
fn as_count((cell, ty): (&Cell, &Type)) -> Cell {
    match (*cell, ty) {
        (Cell::Time(nanos), _) => Cell::Int(nanos / 1000),
        _ if irregular::is_irregular(*cell) => *cell,
        (Cell::Date(day), _) => Cell::Int(day.into()),
        (Cell::Timestamp(time), Type::Timestamp(..=3)) => Cell::Int(time.millis()),
        (Cell::Timestamp(time), Type::Timestamp(_)) => {
            Cell::Int(time.seconds * 1_000_000 + i64::from(time.nanos / 1000))
        }
        _ => *cell,
    }
}
