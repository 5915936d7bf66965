//! The tables that `lookup.changes` names.

use super::Job;
use super::connectors::{Chosen, choose};
use crate::connector::ConfigureLookup;
use crate::connector::kafka::lookup::{TOPIC_TABLE, configure_feed};
use crate::lookup::Feed;
use crate::lookup::options::CHANGES;
use crate::plan::{self, Environment, Table};
use crate::settings::{ConfigError, Options, Setting};
use crate::value::name;

pub struct ChangeTable {
    table: Table,
    options: Options,
}

/// For each of `lookups`, the one of `tables` that carries its changes.
pub fn choose_all(
    lookups: &[Chosen<ConfigureLookup>],
    tables: &[&Table],
    settings_of: impl Fn(&Table) -> Vec<Setting>,
) -> Result<Vec<Option<ChangeTable>>, ConfigError> {
    let mut tables = tables.to_vec();
    tables.sort_by_key(|table| &table.name);
    tables.dedup_by_key(|table| &table.name);
    let names = || tables.iter().map(|table| table.name.as_str());
    let find = |Chosen { options, .. }: &Chosen<ConfigureLookup>| {
        let written: String = options.maybe(&CHANGES)?.unwrap_or_default();
        let written = written.trim().trim_matches(['`', '"']);
        if written.is_empty() {
            return Ok(None);
        }
        let unknown = || {
            let error = options.error(&CHANGES, format!("the script has no table `{written}`"));
            let help = "declare a Kafka table that carries the changes, and give that table's name";
            error.help(help).suggest(written, names())
        };
        let table = tables[name::position(written, names()).ok_or_else(unknown)?];
        let chosen = choose(table, "a change topic", &[TOPIC_TABLE], settings_of(table))?;
        Ok(Some(ChangeTable {
            table: table.clone(),
            options: chosen.options,
        }))
    };
    lookups.iter().map(find).collect()
}

impl ChangeTable {
    /// A feed whose rows are the lookup's keys.
    pub fn feed(
        &self,
        lookup: &plan::Lookup,
        environment: &Environment,
    ) -> Result<Feed, ConfigError> {
        let table = &self.table;
        let side = &lookup.table.name;
        let refuse = |message: String| ConfigError::new(message).at(table.span.clone());
        let mut columns = Vec::new();
        for key in lookup.fields(&lookup.keys) {
            let fits = |index: &usize| {
                let ty = &table.columns[*index].ty;
                *ty == key.ty
                    || (ty.is_integer() && key.ty.is_integer())
                    || (ty.is_text() && key.ty.is_text())
            };
            columns.push(table.column_named(&key.name).filter(fits).ok_or_else(|| {
                refuse(format!(
                    "table `{}` carries the changes of `{side}`, so it needs the join's key `{}` {}",
                    table.name, key.name, key.ty
                ))
            })?);
        }
        let is_primary = columns
            .iter()
            .all(|column| table.primary_key.contains(column));
        let feed = configure_feed(table, columns, &self.options, environment)?;
        if feed.is_upsert && !is_primary {
            return Err(refuse(format!(
                "the join's key into `{side}` is not part of the PRIMARY KEY of `{}`, so a delete would not tell it",
                table.name
            ))
            .help("use a change format, such as debezium-json, whose events have the old row"));
        }
        Ok(feed)
    }
}

impl Job {
    pub(super) fn is_change_table(&self, table: &Table) -> bool {
        let mut feeds = self.feeds.iter().flatten();
        feeds.any(|changes| changes.table.name == table.name)
    }
}
