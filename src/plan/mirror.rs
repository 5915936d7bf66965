//! What a pipeline file adds to a plan: its tables come from the events, and these rules say where each goes.

use std::fmt;
use std::time::Duration;

use regex::Regex;

use crate::value::Type;

#[derive(Clone, Debug)]
pub struct Mirror {
    /// None takes every table.
    pub tables: Option<TablePattern>,
    pub excluded: Option<TablePattern>,
    pub routes: Vec<Route>,
    /// How long a partition waits for the explanation of a vanished column.
    pub patience: Duration,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub from: TablePattern,
    /// `table` or `database.table`.
    pub to: String,
    /// Stands for the source table's name in `to`.
    pub symbol: Option<String>,
}

/// A table of the source database.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceTable {
    pub database: String,
    /// Db2's schema. Empty for MySQL.
    pub schema: String,
    pub name: String,
}

/// Where a source table's rows go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub database: String,
    pub table: String,
    /// Whether a route has named the part. If not, the sink's options may.
    pub names_database: bool,
    pub names_table: bool,
}

/// One clause of the source's ALTER TABLE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnChange {
    Drop(String),
    Rename {
        old: String,
        new: String,
    },
    /// The type is None where only rows can tell it. `fills` is true if the source gives existing rows a value.
    Add {
        name: String,
        ty: Option<Type>,
        fills: bool,
    },
}

/// Flink CDC's form: patterns with commas, in which `.` parts database from table and `\.` is any character.
#[derive(Clone, Debug)]
pub struct TablePattern {
    written: String,
    alternatives: Vec<Vec<Regex>>,
}

impl Mirror {
    /// One for each route that matches, or else the table's own name. Empty for a table that is left out.
    pub fn destinations(&self, table: &SourceTable) -> Vec<Destination> {
        let is_taken = self
            .tables
            .as_ref()
            .is_none_or(|tables| tables.matches(table));
        if !is_taken
            || self
                .excluded
                .as_ref()
                .is_some_and(|excluded| excluded.matches(table))
        {
            return Vec::new();
        }
        let (database, name) = (table.namespace().to_owned(), table.name.clone());
        let own = Destination {
            database,
            table: name,
            names_database: false,
            names_table: false,
        };
        let mut found = Vec::new();
        for Route { to, symbol, .. } in self.routes.iter().filter(|route| route.from.matches(table))
        {
            let fill = |part: &str| {
                symbol
                    .as_ref()
                    .map_or(part.to_owned(), |symbol| part.replace(symbol, &table.name))
            };
            let routed = match to.split_once('.') {
                Some((database, name)) => Destination {
                    database: fill(database),
                    table: fill(name),
                    names_database: true,
                    names_table: true,
                },
                None => Destination {
                    table: fill(to),
                    names_table: true,
                    ..own.clone()
                },
            };
            if !found.contains(&routed) {
                found.push(routed);
            }
        }
        if found.is_empty() { vec![own] } else { found }
    }

    /// Lines for `check`.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = vec![
            self.tables
                .as_ref()
                .map_or("reads every table".into(), |tables| {
                    format!("reads {tables}")
                }),
        ];
        lines.extend(
            self.excluded
                .iter()
                .map(|excluded| format!("except {excluded}")),
        );
        lines.extend(
            self.routes
                .iter()
                .map(|route| format!("{} → {}", route.from, route.to)),
        );
        lines.push(format!(
            "waits {:?} for the explanation of a vanished column",
            self.patience
        ));
        lines
    }
}

impl SourceTable {
    fn namespace(&self) -> &str {
        if self.schema.is_empty() {
            &self.database
        } else {
            &self.schema
        }
    }
}

impl TablePattern {
    pub fn parse(written: &str) -> Result<Self, String> {
        let (mut alternatives, mut parts, mut part) = (Vec::new(), Vec::new(), String::new());
        let (mut characters, mut depth) = (written.chars().chain([',']), 0usize);
        while let Some(next) = characters.next() {
            match next {
                '\\' => match characters.next() {
                    Some('.') => part.push('.'),
                    escaped => part.extend(['\\'].into_iter().chain(escaped)),
                },
                '.' | ',' if depth == 0 => {
                    let whole = format!("^(?:{})$", std::mem::take(&mut part).trim());
                    parts.push(
                        Regex::new(&whole)
                            .map_err(|_| format!("`{written}` is not a valid pattern"))?,
                    );
                    alternatives.extend((next == ',').then(|| std::mem::take(&mut parts)));
                }
                _ => {
                    depth = (depth + usize::from("([{".contains(next)))
                        .saturating_sub(usize::from(")]}".contains(next)));
                    part.push(next);
                }
            }
        }
        let is_whole = |parts: &Vec<Regex>| {
            parts.len() <= 3
                && parts.len() > 1
                && parts
                    .iter()
                    .all(|part| !part.is_match("") || part.is_match("a"))
        };
        if !part.is_empty() || !alternatives.iter().all(is_whole) {
            return Err(format!(
                "`{written}` is not written as database.table, with `\\.` for any character"
            ));
        }
        Ok(Self {
            written: written.to_owned(),
            alternatives,
        })
    }

    fn matches(&self, table: &SourceTable) -> bool {
        self.alternatives.iter().any(|parts| match &parts[..] {
            [namespace, name] => {
                namespace.is_match(table.namespace()) && name.is_match(&table.name)
            }
            [database, schema, name] => {
                database.is_match(&table.database)
                    && schema.is_match(&table.schema)
                    && name.is_match(&table.name)
            }
            _ => false,
        })
    }
}

impl fmt::Display for TablePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl fmt::Display for SourceTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace(), self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dot_parts_the_names_and_an_escaped_one_is_any_character() {
        let pattern = TablePattern::parse(r"shop.\.*, db[0-9]{1,2}.user_\d+").unwrap();
        let matches = |database: &str, name: &str| {
            pattern.matches(&SourceTable {
                database: database.into(),
                name: name.into(),
                ..SourceTable::default()
            })
        };
        assert!(matches("shop", "orders") && matches("db12", "user_7"));
        assert!(!matches("shop2", "orders") && !matches("db1", "user_x"));
        for wrong in [
            "orders", "shop.*", "shop..*", "shop.(a", "shop.", r"shop.a\",
        ] {
            assert!(TablePattern::parse(wrong).is_err(), "{wrong}");
        }
    }
}
