//! The items of `route` and `transform`.

use super::Reader;
use crate::plan::TransformRule;
use crate::schema::{Route, TablePattern};
use crate::settings::{ConfigError, Entry, Node};
use crate::sql::Fragment;
use crate::value::{Zone, name};

impl Reader<'_> {
    pub fn route(&mut self, rule: &Node) -> Result<Route, ConfigError> {
        let keys = [
            "source-table",
            "sink-table",
            "replace-symbol",
            "description",
        ];
        let [from, to, symbol, _] = rule.fields("a route", keys)?;
        let (Some(from), Some(to)) = (from, to) else {
            let message = "a route needs `source-table` and `sink-table`";
            return Err(ConfigError::new(message).at(rule.span.clone()));
        };
        let symbol = filled(symbol).map(Entry::text).transpose()?;
        Route::new(self.pattern(from)?, self.text(to)?, symbol.map(Into::into))
            .map_err(|error| error.at(to.span.clone()))
    }

    /// The rules have the zone UTC, until the daemon's settings are known.
    pub fn transforms(&mut self, items: &[Node]) -> Result<Vec<TransformRule>, ConfigError> {
        let mut rules: Vec<TransformRule> = Vec::new();
        for item in items {
            let rule = self.transform(item)?;
            let tables = rule.tables.to_string();
            // Flink CDC 3.6 ignores such a rule, and earlier releases give it the rows that the first one leaves.
            if rules.iter().any(|other| other.tables.to_string() == tables) {
                let message =
                    format!("`{tables}` has a transform already, and only the first applies");
                return Err(ConfigError::new(message)
                    .help("make one rule of the two, with OR in its filter and CASE in its projection")
                    .at(item.span.clone()));
            }
            rules.push(rule);
        }
        Ok(rules)
    }

    fn transform(&mut self, rule: &Node) -> Result<TransformRule, ConfigError> {
        let keys = [
            "source-table",
            "projection",
            "filter",
            "primary-keys",
            "partition-keys",
            "table-options",
            "table-options.delimiter",
            "converter-after-transform",
            "description",
        ];
        let [
            tables,
            projection,
            filter,
            primary_keys,
            partition_keys,
            options,
            delimiter,
            converter,
            _,
        ] = rule.fields("a transform", keys)?.map(filled);
        let Some(tables) = tables else {
            return Err(ConfigError::new("a transform needs `source-table`").at(rule.span.clone()));
        };
        if partition_keys.is_some() {
            self.note("transform.partition-keys".into());
        }
        if let Some(converter) = converter
            && !self.text(converter)?.eq_ignore_ascii_case("SOFT_DELETE")
        {
            return Err(converter
                .error("the only converter is SOFT_DELETE")
                .help("enrichd runs no Java code"));
        }
        Ok(TransformRule {
            tables: self.pattern(tables)?,
            projection: (self.fragment(projection, Fragment::Projection)?).unwrap_or("*".into()),
            filter: self.fragment(filter, Fragment::Filter)?,
            primary_keys: self.columns(primary_keys)?,
            partition_keys: self.columns(partition_keys)?,
            comment: self.comment(options, delimiter)?,
            soft_delete: converter.is_some(),
            zone: Zone::UTC,
        })
    }

    fn pattern(&mut self, entry: &Entry) -> Result<TablePattern, ConfigError> {
        TablePattern::parse(&self.text(entry)?).map_err(|cause| entry.error(cause))
    }

    fn fragment(
        &mut self,
        entry: Option<&Entry>,
        kind: Fragment,
    ) -> Result<Option<String>, ConfigError> {
        let Some(entry) = entry else {
            return Ok(None);
        };
        let written = entry.text()?;
        let (text, parameters) = kind.check(written, self.parameter).map_err(|error| {
            // An error can point into the text only if YAML has neither folded nor unescaped it.
            let value = &entry.value.span;
            let start = self
                .file
                .get(value.clone())
                .and_then(|raw| raw.find(written));
            let span = match (start.map(|start| value.start + start), error.span) {
                (Some(start), Some(span)) => start + span.start..start + span.end,
                _ => entry.span.clone(),
            };
            ConfigError {
                span: Some(span),
                ..error
            }
        })?;
        self.parameters.extend(parameters);
        Ok(Some(text))
    }

    fn columns(&mut self, entry: Option<&Entry>) -> Result<Vec<String>, ConfigError> {
        let Some(entry) = entry else {
            return Ok(Vec::new());
        };
        let mut columns: Vec<String> = Vec::new();
        for column in self.text(entry)?.split(',') {
            let column = column.trim().trim_matches('`');
            if column.is_empty() || columns.iter().any(|known| name::alike(known, column)) {
                let message = format!("`{}` must name each column once, with commas", entry.key);
                return Err(entry.error(message));
            }
            columns.push(column.to_owned());
        }
        Ok(columns)
    }

    /// The only one of `table-options` that a table of MySQL's kind has.
    fn comment(
        &mut self,
        options: Option<&Entry>,
        delimiter: Option<&Entry>,
    ) -> Result<Option<String>, ConfigError> {
        let Some(options) = options else {
            return Ok(None);
        };
        let delimiter = delimiter.map_or(Ok(","), Entry::text)?;
        let mut comment = None;
        for option in self.text(options)?.split(delimiter) {
            match option
                .split_once('=')
                .map(|(key, value)| (key.trim(), value.trim()))
            {
                Some((key, value)) if key.eq_ignore_ascii_case("comment") => {
                    comment = Some(value.to_owned());
                }
                Some((key, _)) => self.note(format!("transform.table-options.{key}")),
                None => {
                    return Err(options
                        .error("`table-options` must be written as key=value,key=value")
                        .help("if a value has a comma, set `table-options.delimiter`"));
                }
            }
        }
        Ok(comment)
    }

    fn note(&mut self, no_effect: String) {
        if !self.no_effect.contains(&no_effect) {
            self.no_effect.push(no_effect);
        }
    }
}

/// A key without a value counts as left out.
fn filled(entry: Option<&Entry>) -> Option<&Entry> {
    entry.filter(|entry| !entry.text().is_ok_and(|text| text.trim().is_empty()))
}
