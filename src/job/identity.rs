//! What makes two jobs the same one: they write to some same table or topic.

use super::Job;
use crate::connector::kafka::JobIdentity;
use crate::plan::Discovery;
use crate::schema::{Destination, SourceTable, TablePattern};
use crate::settings::ConfigError;

const ALL_TABLES: &str = r"\.*.\.*";

impl Job {
    pub fn identity(&self) -> Result<JobIdentity, ConfigError> {
        let mut keys = match self.discovery() {
            Some(discovery) => self.pipeline_destinations(discovery)?,
            None => self
                .sinks()?
                .iter()
                .filter_map(|sink| sink.destination())
                .collect(),
        };
        keys.sort_unstable();
        keys.dedup();
        let name = self
            .daemon
            .name
            .as_ref()
            .map_or(String::new(), |name| format!("`{name}`, which "));
        if !keys.is_empty() {
            let label = format!("{name}writes {}", keys.join(", "));
            return Ok(JobIdentity::new(&label, &keys));
        }
        // A job that only prints has nothing but its names.
        let mut sources: Vec<_> = self
            .plan
            .sources
            .iter()
            .map(|source| source.table.name.clone())
            .collect();
        let mut sinks: Vec<_> = self
            .plan
            .sinks
            .iter()
            .map(|sink| sink.name.clone())
            .collect();
        if let Some(tables) = self
            .discovery()
            .and_then(|discovery| discovery.tables.included.as_ref())
        {
            sources = alternatives(tables);
        }
        for names in [&mut sources, &mut sinks] {
            names.sort_unstable();
            names.dedup();
        }
        let label = format!(
            "{name}prints {} to {}",
            sources.join(", "),
            sinks.join(", ")
        );
        Ok(JobIdentity::new(&label, std::slice::from_ref(&label)))
    }

    pub(super) fn discovery(&self) -> Option<&Discovery> {
        self.plan
            .sources
            .iter()
            .find_map(|source| source.discovery.as_ref())
    }

    /// A pipeline's tables are known only from its events, so each pattern stands for its tables as if it were a name.
    fn pipeline_destinations(&self, discovery: &Discovery) -> Result<Vec<String>, ConfigError> {
        let sink = &self.sinks[0];
        if !["oceanbase", "jdbc", "kafka"].contains(&sink.name) {
            return Ok(Vec::new());
        }
        let option = |name: &str| -> Result<Option<String>, ConfigError> {
            let opt = sink
                .connector
                .option_set
                .iter()
                .find(|opt| opt.name == name);
            opt.map_or(Ok(None), |opt| sink.options.maybe(opt))
        };
        if let Some(topic) = option("topic")? {
            return Ok(vec![format!("topic {topic}")]);
        }
        let default_database = option("schema-name")?;
        let default_table = option("table-name")?;
        let name = |to: Destination| {
            let database = default_database
                .clone()
                .filter(|_| !to.names_database)
                .unwrap_or(to.database);
            let table = default_table
                .clone()
                .filter(|_| !to.names_table)
                .unwrap_or(to.table);
            let (database, table) = table.split_once('.').unwrap_or((&database, &table));
            if sink.name == "kafka" {
                return format!("topic {database}.{table}");
            }
            format!(
                "table `{}`.`{}`",
                database.trim_matches('`'),
                table.trim_matches('`')
            )
        };
        Ok(pattern_destinations(discovery)
            .into_iter()
            .map(name)
            .collect())
    }
}

fn pattern_destinations(discovery: &Discovery) -> Vec<Destination> {
    let mut destinations = Vec::new();
    let mut routed = Vec::new();
    for route in &discovery.routes.rules {
        for pattern in alternatives(&route.from) {
            // A pattern need not match its own text.
            destinations.push(route.destination(&as_table(&pattern), &[]));
            routed.push(pattern);
        }
    }
    let read = match &discovery.tables.included {
        Some(tables) => alternatives(tables),
        None if discovery.routes.rules.is_empty() => vec![ALL_TABLES.to_owned()],
        // The routes may well cover every table.
        None => Vec::new(),
    };
    for pattern in read.iter().filter(|pattern| !routed.contains(pattern)) {
        destinations.extend(discovery.routes.destinations(&as_table(pattern)));
    }
    destinations
}

/// Splits at the commas that are not inside brackets, which are those that end a whole pattern.
fn alternatives(patterns: &TablePattern) -> Vec<String> {
    let mut found = Vec::new();
    let mut pending = String::new();
    for piece in patterns.to_string().split_inclusive(',') {
        pending.push_str(piece);
        let pattern = pending.trim_end_matches(',').trim();
        if TablePattern::parse(pattern).is_ok() {
            found.push(pattern.to_owned());
            pending.clear();
        }
    }
    found
}

/// `shop.order_\.*` becomes the table `order_?*` of the database `shop`.
fn as_table(pattern: &str) -> SourceTable {
    let pattern = pattern.replace(r"\.", "?");
    let mut parts = pattern.rsplit('.').map(|part| part.trim().to_owned());
    let name = parts.next().unwrap_or_default();
    let namespace = parts.next().unwrap_or_default();
    match parts.next() {
        Some(database) => SourceTable {
            database,
            schema: namespace,
            name,
        },
        None => SourceTable {
            database: namespace,
            schema: String::new(),
            name,
        },
    }
}
