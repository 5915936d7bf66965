use super::declared::DeclaredTable;
use super::discovered::DiscoveredTables;
use super::event::{Action, Event, Producer, text};
use super::metadata::EventMetadata;
use super::options::{CANAL, DATABASES, DEBEZIUM, TABLES};
use super::{canal, debezium};
use crate::expr::Context;
use crate::format::decoded::{Decoded, StatementKind};
use crate::format::json::{JsonReader, Leniency, scan};
use crate::schema::{Column, Statement, TableFilter};
use crate::settings::{ConfigError, Opt, Options};
use crate::telemetry::Counter;
use crate::value::{Arena, Field, RecordError, RowKind, RowTag};

/// Reads change events into rows and schema changes.
#[derive(Debug)]
pub struct ChangeReader {
    pub producer: Producer,
    pub ignores_errors: bool,
    tables: Tables,
    metadata: Vec<(usize, EventMetadata)>,
    other_table_events: Counter,
}

#[derive(Debug)]
enum Tables {
    Declared(Box<DeclaredTable>),
    Discovered(DiscoveredTables),
}

impl ChangeReader {
    /// For the table that a script declares. Each field fills the cell at its position.
    pub fn declared(
        producer: Producer,
        fields: Vec<(Field, Option<usize>)>,
        options: &Options,
        ignored_fields: Counter,
        other_table_events: Counter,
    ) -> Result<Self, ConfigError> {
        let [ignore_errors, ..] = if producer == Producer::Canal {
            CANAL
        } else {
            DEBEZIUM
        };
        let ignores_errors: bool = options.get(&ignore_errors)?;
        let leniency = Leniency {
            fail_on_missing_field: false,
            ignored_fields: ignores_errors.then_some(ignored_fields),
        };
        Ok(Self {
            producer,
            ignores_errors,
            tables: Tables::Declared(Box::new(DeclaredTable::configure(
                producer, fields, leniency, options,
            )?)),
            metadata: Vec::new(),
            other_table_events,
        })
    }

    /// For the tables of a pipeline. It refuses the options that only a declared table can follow.
    pub fn discovering(
        producer: Producer,
        filter: TableFilter,
        options: &Options,
        other_table_events: Counter,
    ) -> Result<Self, ConfigError> {
        let is_on =
            |opt: &&Opt| options.is_set(opt) && !matches!(options.get::<bool>(opt), Ok(false));
        if let Some(opt) = [DATABASES, TABLES, CANAL[0], DEBEZIUM[0]]
            .iter()
            .find(is_on)
        {
            return Err(options.error(opt, format!("a pipeline does not take `{}`", opt.name)).help(
                "choose tables with `tables`, and set bad records aside with dead-letter.topic or dead-letter.file",
            ));
        }
        Ok(Self {
            producer,
            ignores_errors: false,
            tables: Tables::Discovered(DiscoveredTables::new(producer, filter)),
            metadata: Vec::new(),
            other_table_events,
        })
    }

    /// A column without a `position` is only checked.
    pub fn add_metadata(
        &mut self,
        column: &Column,
        key: &str,
        position: Option<usize>,
        context: &Context,
    ) -> Result<(), ConfigError> {
        let metadata = EventMetadata::configure(self.producer, column, key, context)?;
        self.metadata
            .extend(position.map(|position| (position, metadata)));
        Ok(())
    }

    /// Adds what the payload's events yield, and returns how many told of a table. Nearly every payload has one event.
    #[inline]
    pub fn read(
        &self,
        payload: &[u8],
        key: Option<&[u8]>,
        record: u32,
        decoded: &mut Decoded,
        arena: &mut Arena,
    ) -> Result<usize, RecordError> {
        let mut count = 0;
        self.each_event(payload, |event| {
            arena.check_room(decoded.size())?;
            count += usize::from(event.action != Action::Nothing);
            match event.action {
                Action::Nothing => Ok(()),
                Action::Ddl | Action::Truncate => self.read_statement(event, decoded),
                _ => self.read_rows(event, key, record, decoded, arena),
            }
        })?;
        Ok(count)
    }

    /// Adds only the payload's schema changes.
    pub fn read_schema_changes(
        &self,
        payload: &[u8],
        decoded: &mut Decoded,
    ) -> Result<(), RecordError> {
        self.each_event(payload, |event| match event.action {
            Action::Ddl => self.read_statement(event, decoded),
            _ => Ok(()),
        })
    }

    #[inline]
    fn each_event<'a>(
        &self,
        payload: &'a [u8],
        mut each: impl FnMut(Event<'a>) -> Result<(), RecordError>,
    ) -> Result<(), RecordError> {
        let parse = match self.producer {
            Producer::Canal => canal::parse,
            Producer::Debezium => debezium::parse,
        };
        match JsonReader::text(payload)? {
            "null" => Ok(()),
            text => match parse(text) {
                Ok(event) => each(event),
                Err(_) => scan::objects(text, |object| each(parse(object)?)),
            },
        }
    }

    fn read_statement(&self, event: Event<'_>, decoded: &mut Decoded) -> Result<(), RecordError> {
        let event = event.with_source()?;
        match &self.tables {
            Tables::Declared(table) if table.takes(&event)? => {
                if let Some(statements) = &mut decoded.statements {
                    statements.push(statement_kind(&event)?);
                    return Ok(());
                }
                let table = event.source_table()?;
                tracing::warn!(%table, "a script does not apply the source's DDL or TRUNCATE");
            }
            Tables::Discovered(tables) if let Some(change) = tables.schema_change(&event)? => {
                decoded.schema_changes.push((change, event.time()));
            }
            _ => {
                self.other_table_events.inc();
            }
        }
        Ok(())
    }

    /// An update gives the row before it, and then the row after it.
    #[inline]
    fn read_rows(
        &self,
        mut event: Event<'_>,
        key: Option<&[u8]>,
        record: u32,
        decoded: &mut Decoded,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        if !self.metadata.is_empty() || matches!(self.tables, Tables::Discovered(_)) {
            event = event.with_source()?;
        }
        let layout = match &self.tables {
            Tables::Declared(table) => table.layout(&event)?,
            Tables::Discovered(tables) => tables.layout(&event, key)?,
        };
        let Some(layout) = layout else {
            self.other_table_events.inc();
            return Ok(());
        };
        let rows = decoded.rows_of(layout.discovered.as_ref(), || event.time());
        let first = rows.len();
        let tag = |kind: RowKind| RowTag { record, kind };
        match self.producer {
            Producer::Canal => canal::read_rows(&event, &layout.reader, tag, rows, arena)?,
            Producer::Debezium => debezium::read_rows(&event, &layout.reader, tag, rows, arena)?,
        }
        for row in first..rows.len() {
            layout.spell_labels(rows.cells_mut(row), arena);
        }
        for (position, metadata) in &self.metadata {
            let cell = metadata.read(&event, arena)?;
            for row in first..rows.len() {
                rows.cells_mut(row)[*position] = cell;
            }
        }
        Ok(())
    }
}

fn statement_kind(event: &Event<'_>) -> Result<StatementKind, RecordError> {
    Ok(match (event.action, Statement::parse(&text(event.sql)?)) {
        (Action::Truncate, _) | (_, Statement::Truncate) => StatementKind::Truncate,
        _ => StatementKind::Ddl,
    })
}
