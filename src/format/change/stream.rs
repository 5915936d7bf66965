//! Reads the events of many tables that nothing declares, by the types and keys that the events state.

use super::columns::{self, Labels, SourceColumn};
use super::event::{Action, Event, Producer, is_present, text};
use super::options::{CANAL, DATABASES, DEBEZIUM, TABLES};
use super::statement::Statement;
use crate::format::decoder::payload_of;
use crate::format::json::scan;
use crate::format::options::FORMAT;
use crate::format::{JsonReader, Leniency};
use crate::plan::{Column, ColumnChange, SourceTable, Table, find_name};
use crate::settings::{ConfigError, Opt, Options};
use crate::value::{Arena, Cell, Record, RecordError, Rows};

/// One event of a stream.
pub struct Change<'a> {
    producer: Producer,
    event: Event<'a>,
    /// Canal's `pkNames`, or the payload of Debezium's record key.
    key: &'a str,
}

/// A source table's columns and key, as they were for some of its events.
#[derive(Debug)]
pub struct Shape {
    pub table: Table,
    reader: JsonReader,
    labels: Vec<(usize, Labels)>,
}

impl Producer {
    /// Refuses the options that only a script's table can follow.
    pub fn of_pipeline(options: &Options) -> Result<Self, ConfigError> {
        let producer = Self::named(&options.get::<String>(&FORMAT)?);
        let producer = producer.ok_or_else(|| {
            options.error(&FORMAT, "a pipeline reads canal-json or debezium-json")
        })?;
        let is_on =
            |opt: &Opt| options.is_set(opt) && !matches!(options.get::<bool>(opt), Ok(false));
        match [DATABASES, TABLES, CANAL[0], DEBEZIUM[0]].iter().find(|opt| is_on(opt)) {
            Some(opt) => Err((options.error(opt, format!("a pipeline does not take `{}`", opt.name))).help(
                "choose tables with `tables`, and set bad records aside with dead-letter.topic or dead-letter.file",
            )),
            None => Ok(producer),
        }
    }

    /// Adds the events of a record that tell of a table.
    pub fn changes<'a>(
        self,
        record: &Record<'a>,
        changes: &mut Vec<Change<'a>>,
    ) -> Result<(), RecordError> {
        let Some(payload) = payload_of(record)? else {
            return Ok(());
        };
        self.events(payload, |event| {
            let key = match (self, record.key) {
                (Self::Debezium, Some(key)) if event.action != Action::Ddl => {
                    JsonReader::text(key)?
                }
                _ => event.key_names,
            };
            if event.action != Action::Nothing {
                changes.push(Change {
                    producer: self,
                    event: event.with_source()?,
                    key,
                });
            }
            Ok(())
        })
    }
}

impl<'a> Change<'a> {
    /// Makes `out` the same for two events only if their table and shape are.
    pub fn identify(&self, out: &mut Vec<u8>) -> Result<(), RecordError> {
        let Event {
            database,
            namespace,
            table,
            types,
            ..
        } = self.event;
        out.clear();
        let mut add = |part: &str| {
            out.extend_from_slice(part.as_bytes());
            out.push(0);
        };
        [database, namespace, table, types]
            .into_iter()
            .for_each(&mut add);
        self.key_names(add)
    }

    fn key_names(&self, mut each: impl FnMut(&str)) -> Result<(), RecordError> {
        let found = match self.producer {
            _ if !is_present(self.key) => Ok(()),
            Producer::Canal => scan::elements(self.key, |name| text(name).map(|name| each(&name))),
            Producer::Debezium => {
                scan::pick(self.key, ["schema", "payload"]).and_then(|[schema, payload]| {
                    let columns = if !schema.is_empty() && payload.starts_with('{') {
                        payload
                    } else {
                        self.key
                    };
                    scan::members(columns, |name, _| {
                        // A topic that tables share has this in its keys, to keep them apart.
                        if name != "__dbz__physicalTableIdentifier" {
                            each(name);
                        }
                        Ok(())
                    })
                })
            }
        };
        found.map_err(|error| error.within("its key"))
    }

    pub fn source(&self) -> Result<SourceTable, RecordError> {
        let [database, schema, name] =
            [self.event.database, self.event.namespace, self.event.table].map(text);
        Ok(SourceTable {
            database: database?.into(),
            schema: schema?.into(),
            name: name?.into(),
        })
    }

    /// When the source made the change, in milliseconds since 1970. 0 if the event does not say.
    pub fn time(&self) -> i64 {
        self.event.changed_at.parse().unwrap_or(0)
    }

    /// Where the producer sends its DDL, if that is a topic of its own. Debezium names it after the server.
    pub fn ddl_topic(&self) -> Option<String> {
        let [server] = scan::pick(self.event.source, ["name"]).ok()?;
        Some(text(server).unwrap_or_default().into())
    }

    pub fn has_rows(&self) -> bool {
        !matches!(self.event.action, Action::Ddl | Action::Truncate)
    }

    /// What an event without rows did, and its SQL.
    pub fn statement(&self) -> Result<(Statement, String), RecordError> {
        let sql = text(self.event.sql)?.into_owned();
        let mut statement = if self.event.action == Action::Truncate {
            Statement::Withheld("TRUNCATE")
        } else {
            Statement::parse(&sql)
        };
        // The type that Debezium gives a column depends on the connector's settings.
        if let (Statement::Alter(changes), Producer::Debezium) = (&mut statement, self.producer) {
            for change in changes {
                if let ColumnChange::Add { ty, .. } = change {
                    *ty = None;
                }
            }
        }
        Ok((statement, sql))
    }

    pub fn shape(&self) -> Result<Shape, RecordError> {
        let found = match (self.producer, is_present(self.event.types)) {
            (Producer::Canal, true) => columns::of_canal(self.event.types)?,
            (Producer::Debezium, true) => columns::of_debezium(self.event.types)?,
            (Producer::Canal, false) => {
                return Err(untyped("`mysqlType`", "use Canal's own flat messages"));
            }
            (Producer::Debezium, false) => {
                return Err(untyped("schema", "set value.converter.schemas.enable=true"));
            }
        };
        let source = self.source()?;
        if source.name.is_empty() || found.is_empty() {
            return Err(RecordError::new("it names no table, or no column"));
        }
        let fields: Vec<_> = found.iter().map(|column| column.field.clone()).collect();
        let position = |name: &str| find_name(fields.iter().map(|field| field.name.as_str()), name);
        let mut key = Vec::new();
        self.key_names(|name| {
            key.push(position(name).ok_or_else(|| format!("its key `{name}` is not a column")))
        })?;
        let table = Table {
            name: source.to_string(),
            columns: fields
                .iter()
                .map(|field| Column::new(&field.name, field.ty.clone()))
                .collect(),
            primary_key: key
                .into_iter()
                .collect::<Result<_, _>>()
                .map_err(RecordError::new)?,
            ..Table::default()
        };
        let reader = JsonReader::new(&fields, Leniency::default())
            .encoded(|name, _| found[position(name)?].encoding);
        let labels = found
            .into_iter()
            .enumerate()
            .filter_map(|(index, SourceColumn { labels, .. })| Some((index, labels?)));
        Ok(Shape {
            table,
            reader,
            labels: labels.collect(),
        })
    }

    /// Makes `rows` the event's. `record` is its record's index in the batch.
    pub fn read(
        &self,
        shape: &Shape,
        record: u32,
        rows: &mut Rows,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        rows.truncate(0);
        self.producer
            .read_rows(&self.event, &shape.reader, record, rows, arena)?;
        for (column, labels) in &shape.labels {
            for row in 0..rows.len() {
                let cell = &mut rows.cells_mut(row)[*column];
                if let Cell::Text(number) = *cell
                    && let Some(label) = labels.spell(arena.text(number))
                {
                    *cell = arena.add_text(&label);
                }
            }
        }
        Ok(())
    }
}

fn untyped(what: &str, remedy: &str) -> RecordError {
    RecordError::new(format!(
        "it has no {what}, from which a pipeline takes a table's types; {remedy}, or declare the table in a script"
    ))
}
