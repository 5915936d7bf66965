//! The one table that a script declares. Its columns stay as they are, but events spell their values in several ways.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use fancy_regex::Regex;

use super::debezium::{self, Modes};
use super::event::{Action, Event, Producer, is_present, text};
use super::layout::RowLayout;
use super::memo::Memo;
use super::options::{DATABASES, DECIMALS, TABLES, TIMES};
use crate::format::json::{Encoding, JsonReader, Leniency, scan};
use crate::settings::{ConfigError, Opt, Options};
use crate::telemetry::redact;
use crate::value::name;
use crate::value::{Field, RecordError};

/// A stream of ever new tables must not fill the memory.
const MAX_SEEN: usize = 100_000;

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
    /// For each table and `mysqlType`, a column that it lacks and the table's earlier events had.
    left_out: Memo<Option<Arc<str>>>,
    /// Each table with each column of text or bytes that the script reads, and its events have had.
    seen: Mutex<HashSet<(String, String)>>,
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
            left_out: Memo::new(),
            seen: Mutex::default(),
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
            Producer::Canal => {
                self.check_whole(event)?;
                Arc::clone(&self.from_canal)
            }
            Producer::Debezium => self
                .by_schema
                .get(&[event.types], || self.layout_for(event.types))?,
        }))
    }

    /// An update that leaves a large value out would otherwise replace it with NULL.
    #[inline]
    fn check_whole(&self, event: &Event<'_>) -> Result<(), RecordError> {
        let identity = [event.database, event.table, event.types];
        let left_out = self.left_out.get(&identity, || {
            let mut stated = Vec::new();
            scan::members(event.types, |name, _| {
                stated.push(name.to_owned());
                Ok(())
            })?;
            let mut seen = self.seen.lock().unwrap();
            let mut left_out = None;
            for (Field { name, ty }, position) in &self.fields {
                let column = (identity[..2].concat(), name.clone());
                if position.is_none() || !(ty.is_text() || ty.is_binary()) {
                    continue;
                } else if !stated.iter().any(|other| name::alike(other, name)) {
                    left_out = left_out.or(seen.contains(&column).then(|| name.as_str().into()));
                } else if seen.len() < MAX_SEEN {
                    seen.insert(column);
                }
            }
            Ok(left_out)
        })?;
        match left_out {
            Some(name)
                if event.action == Action::Update && self.leniency.ignored_fields.is_none() =>
            {
                Err(RecordError::malformed(format!(
                    "the update lacks `{name}`, which earlier events had; the source needs binlog_row_image=FULL, \
                     and if it has dropped the column, the script must not read it"
                )))
            }
            _ => Ok(()),
        }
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
