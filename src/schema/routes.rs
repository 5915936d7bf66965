//! Which of a source's tables are read, and where each goes.

use std::fmt;

use regex::Regex;

use super::shadow::Shadow;
use super::table::SourceTable;
use crate::settings::ConfigError;

#[derive(Clone, Debug)]
pub struct TableFilter {
    /// None takes every table.
    pub included: Option<TablePattern>,
    pub excluded: Option<TablePattern>,
}

#[derive(Clone, Debug, Default)]
pub struct Routes {
    pub rules: Vec<Route>,
    /// Whether a table takes only the first route that matches it.
    pub first_match: bool,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub from: TablePattern,
    /// `table` or `database.table`.
    to: String,
    /// Stands for the source table's name in `to`. Without one, `$1` stands for the pattern's first group.
    symbol: Option<String>,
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
    /// Whether its rows are read.
    pub fn takes(&self, table: &SourceTable) -> bool {
        self.matches(table) && self.shadow(table).is_none()
    }

    /// A table that `tables` names letter for letter is never taken for a tool's.
    pub fn shadow(&self, table: &SourceTable) -> Option<Shadow> {
        let is_named = |pattern: &TablePattern| pattern.written.contains(&table.name);
        Shadow::of(table).filter(|_| !self.included.as_ref().is_some_and(is_named))
    }

    pub fn matches(&self, table: &SourceTable) -> bool {
        let matches = |pattern: &TablePattern| pattern.matches(table);
        self.included.as_ref().is_none_or(matches) && !self.excluded.as_ref().is_some_and(matches)
    }
}

impl Routes {
    /// One for each route that applies, or else the table's own name.
    pub fn destinations(&self, table: &SourceTable) -> Vec<Destination> {
        let matching = self.rules.iter().filter_map(|route| {
            let groups = route.from.groups(table)?;
            Some(route.destination(table, &groups))
        });
        let mut found = Vec::new();
        for routed in matching.take(if self.first_match { 1 } else { usize::MAX }) {
            if !found.contains(&routed) {
                found.push(routed);
            }
        }
        if found.is_empty() {
            found.push(Destination {
                database: table.namespace().to_owned(),
                table: table.name.clone(),
                ..Destination::default()
            });
        }
        found
    }
}

impl Route {
    pub fn new(
        from: TablePattern,
        to: String,
        symbol: Option<String>,
    ) -> Result<Self, ConfigError> {
        if to.split('.').count() > 2 || to.split('.').any(str::is_empty) {
            let message =
                format!("the sink-table `{to}` is not written as table or database.table");
            return Err(ConfigError::new(message));
        }
        let groups = from.alternatives.iter().flatten().map(count_groups).sum();
        if symbol.is_none() && with_groups(&to, &vec![""; groups]).is_none() {
            let message = format!("a `$` in `{to}` names no group of `{from}`, which has {groups}");
            return Err(ConfigError::new(message).help(
                "$1 is what the first pair of parentheses matched, and \\$ is the character",
            ));
        }
        Ok(Self { from, to, symbol })
    }

    /// Where a table goes that has matched with these groups. Without them, `$1` stays as it is.
    pub fn destination(&self, table: &SourceTable, groups: &[&str]) -> Destination {
        let fill = |part: &str| match &self.symbol {
            Some(symbol) => part.replace(symbol, &table.name),
            None => with_groups(part, groups).unwrap_or_else(|| part.to_owned()),
        };
        let named = self.to.split_once('.');
        Destination {
            database: named.map_or_else(|| table.namespace().into(), |(name, _)| fill(name)),
            table: fill(named.map_or(&self.to, |(_, name)| name)),
            names_database: named.is_some(),
            names_table: true,
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} → {}", self.from, self.to)
    }
}

fn count_groups(part: &Regex) -> usize {
    part.captures_len() - 1
}

/// As in Java, a group's number takes as many digits as still name a group. None if a `$` names none.
fn with_groups(mut template: &str, groups: &[&str]) -> Option<String> {
    let mut filled = String::new();
    while let Some((before, rest)) = template.split_once('$') {
        if let Some(before) = before.strip_suffix('\\') {
            filled.extend([before, "$"]);
            template = rest;
            continue;
        }
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let (group, rest) = (1..=digits).rev().find_map(|length| {
            let number: usize = rest[..length].parse().ok()?;
            Some((groups.get(number.checked_sub(1)?)?, &rest[length..]))
        })?;
        filled.extend([before, group]);
        template = rest;
    }
    Some(filled + template)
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

    pub fn matches(&self, table: &SourceTable) -> bool {
        self.groups(table).is_some()
    }

    /// What each group has matched. The groups of all alternatives are numbered together, and the others' are empty.
    fn groups<'a>(&self, table: &'a SourceTable) -> Option<Vec<&'a str>> {
        let mut groups = Vec::new();
        let mut is_found = false;
        for parts in &self.alternatives {
            let names: &[&str] = match parts.len() {
                2 => &[table.namespace(), &table.name],
                _ => &[&table.database, &table.schema, &table.name],
            };
            let found = parts
                .iter()
                .zip(names)
                .map(|(part, name)| part.captures(name));
            match found.collect::<Option<Vec<_>>>().filter(|_| !is_found) {
                Some(found) => {
                    let matched = found.iter().flat_map(|part| part.iter().skip(1));
                    groups.extend(matched.map(|group| group.map_or("", |group| group.as_str())));
                    is_found = true;
                }
                None => groups.extend(std::iter::repeat_n(
                    "",
                    parts.iter().map(count_groups).sum(),
                )),
            }
        }
        is_found.then_some(groups)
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
