//! Which of a source's tables are read, and where each goes.

use std::fmt;

use regex::Regex;

use super::table::SourceTable;

#[derive(Clone, Debug)]
pub struct TableFilter {
    /// None takes every table.
    pub included: Option<TablePattern>,
    pub excluded: Option<TablePattern>,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub from: TablePattern,
    /// `table` or `database.table`.
    pub to: String,
    /// Stands for the source table's name in `to`.
    pub symbol: Option<String>,
}

/// Where a source table's rows go. The default leaves both names to the sink's options.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Destination {
    pub database: String,
    pub table: String,
    /// Whether a route has named the part. If not, the sink's options may.
    pub names_database: bool,
    pub names_table: bool,
}

/// Flink CDC's form: patterns with commas, in which `.` parts database from table and `\.` is any character.
#[derive(Clone, Debug)]
pub struct TablePattern {
    written: String,
    alternatives: Vec<Vec<Regex>>,
}

impl TableFilter {
    pub fn takes(&self, table: &SourceTable) -> bool {
        let matches = |pattern: &TablePattern| pattern.matches(table);
        self.included.as_ref().is_none_or(matches) && !self.excluded.as_ref().is_some_and(matches)
    }
}

impl Destination {
    /// One for each route that matches, or else the table's own name.
    pub fn all_of(table: &SourceTable, routes: &[Route]) -> Vec<Self> {
        let own = Self {
            database: table.namespace().to_owned(),
            table: table.name.clone(),
            ..Self::default()
        };
        let mut found = Vec::new();
        for route in routes.iter().filter(|route| route.from.matches(table)) {
            let fill = |part: &str| match &route.symbol {
                Some(symbol) => part.replace(symbol, &table.name),
                None => part.to_owned(),
            };
            let routed = match route.to.split_once('.') {
                Some((database, name)) => Self {
                    database: fill(database),
                    table: fill(name),
                    names_database: true,
                    names_table: true,
                },
                None => Self {
                    table: fill(&route.to),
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
