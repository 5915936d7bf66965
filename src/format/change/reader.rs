use fancy_regex::Regex;

use super::debezium::{self, Modes};
use super::event::{Action, Event, Producer, is_present, text};
use super::memo::Memo;
use super::metadata::EventMetadata;
use super::options::{CANAL, DATABASES, DEBEZIUM, DECIMALS, TABLES, TIMES};
use crate::expr::Context;
use crate::format::json::Encoding;
use crate::format::{JsonReader, Leniency};
use crate::plan::Column;
use crate::settings::{ConfigError, Opt, Options};
use crate::telemetry::Counter;
use crate::value::{Arena, Field, RecordError, Rows};

/// Reads change events into the rows of a table that a script declares.
#[derive(Debug)]
pub struct ChangeReader {
    pub producer: Producer,
    fields: Vec<(Field, Option<usize>)>,
    leniency: Leniency,
    /// For events that do not state their types.
    untyped: JsonReader,
    /// Canal writes bytes as characters. Others that write its format use base64, and state no types.
    from_canal: JsonReader,
    by_schema: Memo<JsonReader>,
    databases: Option<Regex>,
    tables: Option<Regex>,
    metadata: Vec<(usize, EventMetadata)>,
}

impl ChangeReader {
    pub fn configure(
        format: &str,
        fields: impl Iterator<Item = (Field, Option<usize>)>,
        options: &Options,
        ignored_fields: Counter,
    ) -> Result<Option<Self>, ConfigError> {
        let Some(producer) = Producer::named(format) else {
            return Ok(None);
        };
        let [ignore_errors, ..] = if producer == Producer::Canal {
            CANAL
        } else {
            DEBEZIUM
        };
        let ignored_fields = options
            .get::<bool>(&ignore_errors)?
            .then_some(ignored_fields);
        let leniency = Leniency {
            fail_on_missing_field: false,
            ignored_fields,
        };
        let modes = Modes {
            decimals: options.maybe(&DECIMALS)?,
            times: options.maybe(&TIMES)?,
        };
        let fields: Vec<_> = fields.collect();
        let reader = || JsonReader::placed(fields.iter().cloned(), leniency.clone());
        Ok(Some(Self {
            untyped: reader().encoded(|_, ty| {
                modes
                    .encoding_for(ty)
                    .filter(|_| producer == Producer::Debezium)
            }),
            from_canal: reader().encoded(|_, ty| ty.is_binary().then_some(Encoding::Latin1)),
            by_schema: Memo::new(),
            databases: whole_name(&DATABASES, options)?,
            tables: whole_name(&TABLES, options)?,
            metadata: Vec::new(),
            producer,
            fields,
            leniency,
        }))
    }

    /// A column without a `position` is only checked.
    pub fn add_metadata(
        &mut self,
        column: &Column,
        key: &str,
        position: Option<usize>,
        context: &Context,
    ) -> Result<(), ConfigError> {
        self.metadata
            .extend(position.zip(Some(EventMetadata::configure(
                self.producer,
                column,
                key,
                context,
            )?)));
        Ok(())
    }

    pub fn ignores_errors(&self) -> bool {
        self.leniency.ignored_fields.is_some()
    }

    /// Adds the rows of a payload, or none if there is a fault.
    #[inline]
    pub fn read(
        &self,
        payload: &[u8],
        record: u32,
        rows: &mut Rows,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        let first = rows.len();
        (self
            .producer
            .events(payload, |event| self.read_event(event, record, rows, arena)))
        .inspect_err(|_| rows.truncate(first))
    }

    #[inline]
    fn read_event(
        &self,
        event: Event<'_>,
        record: u32,
        rows: &mut Rows,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        if !(fits(&self.databases, event.database)? && fits(&self.tables, event.table)?) {
            return Ok(());
        }
        let (first, by_schema) = (rows.len(), &mut None);
        let reader = match (event.action, self.producer) {
            (Action::Nothing, _) => return Ok(()),
            (Action::Ddl | Action::Truncate, _) => {
                let Event {
                    database, table, ..
                } = event.with_source()?;
                let (database, table) = (text(database)?, text(table)?);
                tracing::warn!(
                    "a script does not apply the source's DDL or TRUNCATE on `{database}`.`{table}`"
                );
                return Ok(());
            }
            _ if !is_present(event.types) => &self.untyped,
            (_, Producer::Canal) => &self.from_canal,
            (_, Producer::Debezium) => &**by_schema.insert(
                self.by_schema
                    .get(&[event.types], || self.reader_for(event.types))?,
            ),
        };
        self.producer
            .read_rows(&event, reader, record, rows, arena)?;
        if !self.metadata.is_empty() {
            let event = event.with_source()?;
            for (position, metadata) in &self.metadata {
                let cell = metadata.read(&event, arena)?;
                (first..rows.len()).for_each(|row| rows.cells_mut(row)[*position] = cell);
            }
        }
        Ok(())
    }

    fn reader_for(&self, schema: &str) -> Result<JsonReader, RecordError> {
        let columns = debezium::columns(schema)?;
        let named = |same: &dyn Fn(&str) -> bool| {
            columns
                .iter()
                .find(|column| column["field"].as_str().is_some_and(same))
        };
        Ok(
            JsonReader::placed(self.fields.iter().cloned(), self.leniency.clone()).encoded(
                |name, ty| {
                    let column = named(&|field| field == name)
                        .or_else(|| named(&|field| field.eq_ignore_ascii_case(name)));
                    debezium::encoding_for(ty, column?)
                },
            ),
        )
    }
}

fn whole_name(opt: &Opt, options: &Options) -> Result<Option<Regex>, ConfigError> {
    let pattern = options
        .maybe::<String>(opt)?
        .map(|pattern| Regex::new(&format!("^(?:{pattern})$")));
    pattern
        .transpose()
        .map_err(|error| options.error(opt, format!("`{}` is not a pattern: {error}", opt.name)))
}

#[inline]
fn fits(pattern: &Option<Regex>, name: &str) -> Result<bool, RecordError> {
    let Some(pattern) = pattern else {
        return Ok(true);
    };
    pattern
        .is_match(&*text(name)?)
        .map_err(|error| RecordError::new(error.to_string()))
}
