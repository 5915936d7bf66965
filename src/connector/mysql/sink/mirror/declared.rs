//! A pipeline's `renamed-columns`, which stands in for DDL that does not come.

use super::history::{DECLARED, Entry, Kind};
use crate::connector::mysql::quote::{TableName, unquote};
use crate::connector::mysql::sink::table::{Rename, same_name};
use crate::schema::EventOrigin;

#[derive(Debug)]
pub struct DeclaredChanges(Vec<Declaration>);

#[derive(Debug)]
struct Declaration {
    /// `.table` or `.database.table`, of the source or the sink. Empty for any table.
    table: String,
    /// Empty for a column that was added.
    old: String,
    /// Empty for a column that was dropped.
    new: String,
}

impl DeclaredChanges {
    /// Reads `shop.orders.old:new, orders.dropped:, orders.:added, other:newer`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let declaration = |(old, new): (&str, &str)| {
            let (table, old) = old
                .rsplit_once('.')
                .map_or((String::new(), old), |(table, old)| {
                    (format!(".{table}"), old)
                });
            Declaration {
                table: table.replace('`', ""),
                old: unquote(old),
                new: unquote(new),
            }
        };
        Ok(Self(
            Rename::split(text)?.into_iter().map(declaration).collect(),
        ))
    }

    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|Declaration { table, old, new }| {
            let table = table.strip_prefix('.').unwrap_or("any table");
            match (old.as_str(), new.as_str()) {
                ("", _) => format!("takes `{new}` of {table} to be added"),
                (_, "") => format!("takes `{old}` of {table} to be dropped"),
                _ => format!("takes `{old}` of {table} to be renamed to `{new}`"),
            }
        })
    }

    /// What it says of the stored columns that a row lacks and the row's that are not stored. The row may be the older.
    pub fn explain(
        &self,
        vanished: &[&String],
        appeared: &[&String],
        table: &TableName,
        origin: &EventOrigin,
    ) -> Vec<Entry> {
        let names = [
            format!(".{}", origin.source),
            format!(".{}.{}", table.database, table.table),
        ];
        let own = || {
            self.0
                .iter()
                .filter(|declaration| names.iter().any(|name| name.ends_with(&declaration.table)))
        };
        let entry = |kind, old: &str, new: &str| Entry {
            new_name: new.into(),
            event: DECLARED.into(),
            ..Entry::new(kind, old, origin)
        };
        let follow = |old: &str, others: &[&String]| {
            let mut name = old;
            for declaration in own() {
                if same_name(&declaration.old, name) {
                    name = &declaration.new;
                    if name.is_empty() {
                        return Some(entry(Kind::Drop, old, ""));
                    } else if let Some(new) = others.iter().find(|other| same_name(other, name)) {
                        return Some(entry(Kind::Rename, old, new));
                    }
                }
            }
            None
        };
        let forwards = vanished.iter().filter_map(|old| follow(old, appeared));
        let backwards = appeared.iter().filter_map(|old| follow(old, vanished));
        let is_added = |name: &str| {
            own().any(|declaration| declaration.old.is_empty() && same_name(&declaration.new, name))
        };
        let added = appeared
            .iter()
            .chain(vanished)
            .filter(|name| is_added(name))
            .map(|name| entry(Kind::Add, name, ""));
        forwards.chain(backwards).chain(added).collect()
    }
}
