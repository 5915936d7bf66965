//! The one table that a script declares. Its columns stay as they are, but events spell their values in several ways.

use std::sync::Arc;

use fancy_regex::Regex;

use super::debezium::{self, Modes};
use super::event::{Event, Producer, is_present, text};
use super::layout::RowLayout;
use super::memo::Memo;
use super::options::{DATABASES, DECIMALS, TABLES, TIMES};
use crate::format::json::{Encoding, JsonReader, Leniency};
use crate::settings::{ConfigError, Opt, Options};
use crate::telemetry::redact;
use crate::value::name;
use crate::value::{Field, RecordError};

#[derive(Debug)]
pub struct DeclaredTable {
    producer: Producer,
    fields: Vec<(Field, Option<usize>)>,
    leniency: Leniency,
    /// For events that do not state their types.
    untyped: Arc<RowLayout>,
    /// Canal writes bytes as characters. Others that write its format use base64, and state no types.
    from_canal: Arc<RowLayout>,
    by_schema: Memo<Arc<RowLayout>>,
    databases: Option<Regex>,
    tables: Option<Regex>,
}

impl DeclaredTable {
    pub fn configure(
        producer: Producer,
        fields: Vec<(Field, Option<usize>)>,
        leniency: Leniency,
        options: &Options,
    ) -> Result<Self, ConfigError> {
        let modes = Modes {
            decimals: options.maybe(&DECIMALS)?,
            times: options.maybe(&TIMES)?,
        };
        let reader = || JsonReader::placed(fields.iter().cloned(), leniency.clone());
        let untyped = reader().encoded(|_, ty| {
            modes
                .encoding_for(ty)
                .filter(|_| producer == Producer::Debezium)
        });
        let from_canal = reader().encoded(|_, ty| ty.is_binary().then_some(Encoding::Latin1));
        Ok(Self {
            untyped: Arc::new(RowLayout::declared(untyped)),
            from_canal: Arc::new(RowLayout::declared(from_canal)),
            by_schema: Memo::new(),
            databases: whole_name(&DATABASES, options)?,
            tables: whole_name(&TABLES, options)?,
            producer,
            fields,
            leniency,
        })
    }

    #[inline]
    pub fn takes(&self, event: &Event<'_>) -> Result<bool, RecordError> {
        Ok(matches(&self.databases, event.database)? && matches(&self.tables, event.table)?)
    }

    /// None if the event is of another table.
    #[inline]
    pub fn layout(&self, event: &Event<'_>) -> Result<Option<Arc<RowLayout>>, RecordError> {
        if !self.takes(event)? {
            return Ok(None);
        }
        Ok(Some(match self.producer {
            _ if !is_present(event.types) => Arc::clone(&self.untyped),
            Producer::Canal => Arc::clone(&self.from_canal),
            Producer::Debezium => self
                .by_schema
                .get(&[event.types], || self.layout_for(event.types))?,
        }))
    }

    fn layout_for(&self, schema: &str) -> Result<Arc<RowLayout>, RecordError> {
        let columns = debezium::columns(schema)?;
        let names = columns
            .iter()
            .map(|column| column["field"].as_str().unwrap_or_default());
        let reader = JsonReader::placed(self.fields.iter().cloned(), self.leniency.clone())
            .encoded(|name, ty| {
                debezium::encoding_for(ty, &columns[name::position(name, names.clone())?])
            });
        Ok(Arc::new(RowLayout::declared(reader)))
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
fn matches(pattern: &Option<Regex>, name: &str) -> Result<bool, RecordError> {
    let Some(pattern) = pattern else {
        return Ok(true);
    };
    pattern
        .is_match(&*text(name)?)
        .map_err(|error| RecordError::new(redact::server_text(error)))
}
