//! The plan in words, for `check`.

use super::Job;
use super::connectors::Chosen;
use crate::lookup::Lookup;
use crate::plan::{Discovery, Step, Table};
use crate::sink::{Guarantee, Sink, Transaction};

impl Job {
    /// Paragraphs, each a heading and its lines.
    pub fn describe(
        &self,
        lookups: &[Lookup],
        sinks: &[Box<dyn Sink>],
        transaction: Option<&Transaction>,
    ) -> Vec<(String, Vec<String>)> {
        let mut paragraphs = Vec::new();
        for (source, chosen) in self.plan.sources.iter().zip(&self.sources) {
            let mut lines = vec![format!(
                "reads {}",
                columns(&source.table, source.columns.iter().copied())
            )];
            for branch in &source.branches {
                let steps: Vec<_> = branch
                    .steps
                    .iter()
                    .filter_map(|step| self.step(step))
                    .collect();
                lines.push(format!(
                    "{}→ {}",
                    steps.concat(),
                    self.plan.sinks[branch.sink].name
                ));
            }
            let lines = source.discovery.as_ref().map_or(lines, describe_discovery);
            paragraphs.push(paragraph("source", &source.table, chosen, lines));
        }
        paragraphs.extend(
            self.groups
                .iter()
                .map(|group| ("consumer".to_owned(), group.describe())),
        );
        for ((lookup, chosen), configured) in
            self.plan.lookups.iter().zip(&self.lookups).zip(lookups)
        {
            let lines = vec![
                format!(
                    "key {}",
                    columns(&lookup.table, lookup.keys.iter().copied())
                ),
                format!(
                    "reads {}",
                    columns(&lookup.table, lookup.columns.iter().copied())
                ),
            ];
            paragraphs.push(paragraph(
                "lookup",
                &lookup.table,
                chosen,
                [lines, configured.describe()].concat(),
            ));
        }
        for ((table, chosen), sink) in self.plan.sinks.iter().zip(&self.sinks).zip(sinks) {
            let written = format!("writes {}", columns(table, 0..table.columns.len()));
            let mut lines = Vec::from_iter((!table.columns.is_empty()).then_some(written));
            lines.push(delivery(sink.guarantee()));
            lines.extend(
                (!table.primary_key.is_empty())
                    .then(|| format!("key {}", columns(table, table.primary_key.iter().copied()))),
            );
            paragraphs.push(paragraph(
                "sink",
                table,
                chosen,
                [lines, sink.describe()].concat(),
            ));
        }
        paragraphs.push(("bad records".to_owned(), self.bad_records(transaction)));
        paragraphs.extend(transaction.map(|it| ("transaction".to_owned(), it.output.describe())));

        let mut lines = vec![
            format!("time zone {}", self.daemon.zone),
            format!("workers {}", self.daemon.workers),
            format!("buffers up to {} MiB", self.daemon.buffer_bytes >> 20),
        ];
        lines.extend(listed(
            "never connected",
            &self
                .plan
                .unused
                .iter()
                .filter(|table| !self.is_change_table(table))
                .map(|table| table.name.clone())
                .collect::<Vec<_>>(),
        ));
        lines.extend(listed(
            "no effect",
            &[&self.daemon.no_effect[..], &self.plan.no_effect].concat(),
        ));
        paragraphs.push(("daemon".to_owned(), lines));
        paragraphs
    }

    fn bad_records(&self, transaction: Option<&Transaction>) -> Vec<String> {
        let Some(letters) = self.dead_letters(true) else {
            return vec![
                "stop the daemon; set dead-letter.topic or dead-letter.file to go on".to_owned(),
            ];
        };
        let mut lines = letters.output.describe();
        lines.push(delivery(match transaction {
            Some(transaction) if transaction.has_dead_letters => Guarantee::ExactlyOnce,
            _ => Guarantee::AtLeastOnce,
        }));
        lines
    }

    fn step(&self, step: &Step) -> Option<String> {
        match step {
            Step::Project(_) => None,
            Step::Filter(_) => Some("→ filter ".to_owned()),
            Step::Unnest(_) => Some("→ unnest ".to_owned()),
            Step::Join(join) => {
                let (kind, name) = (
                    if join.outer { "left" } else { "inner" },
                    &self.plan.lookups[join.lookup].table.name,
                );
                let retry = join.retry_on_miss.map(|retry| {
                    format!(
                        "({} attempts on a miss, {:?} apart) ",
                        retry.max_attempts, retry.delay
                    )
                });
                Some(format!(
                    "→ {kind} join {name} {}",
                    retry.unwrap_or_default()
                ))
            }
        }
    }
}

fn delivery(guarantee: Guarantee) -> String {
    match guarantee {
        Guarantee::AtLeastOnce => "delivery: at least once".to_owned(),
        Guarantee::ExactlyOnce => "delivery: exactly once".to_owned(),
    }
}

fn describe_discovery(discovery: &Discovery) -> Vec<String> {
    let mut lines = vec![match &discovery.tables.included {
        Some(tables) => format!("reads {tables}"),
        None => "reads every table".to_owned(),
    }];
    lines.extend(
        discovery
            .tables
            .excluded
            .iter()
            .map(|tables| format!("except {tables}")),
    );
    for rule in &discovery.transforms {
        let mut line = format!("transforms {} to {}", rule.tables, rule.projection);
        line.extend(rule.filter.iter().map(|filter| format!(" where {filter}")));
        if !rule.primary_keys.is_empty() {
            line += &format!("; key {}", rule.primary_keys.join(", "));
        }
        line.extend(rule.soft_delete.then_some("; deleted rows are kept"));
        lines.push(line);
    }
    lines.extend(discovery.routes.rules.iter().map(ToString::to_string));
    if discovery.routes.first_match {
        lines.push("only the first route that matches applies".to_owned());
    }
    lines.push(format!(
        "a row waits up to {:?} for the DDL that it needs",
        discovery.schema_change_timeout
    ));
    lines
}

fn paragraph<C>(
    role: &str,
    table: &Table,
    chosen: &Chosen<C>,
    mut lines: Vec<String>,
) -> (String, Vec<String>) {
    lines.extend(listed("no effect", &chosen.options.no_effect));
    lines.extend(listed("inactive, of another connector", &chosen.inactive));
    (format!("{role} {} ({})", table.name, chosen.name), lines)
}

fn listed(label: &str, names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| format!("{label}: {}", names.join(", ")))
}

fn columns(table: &Table, indexes: impl Iterator<Item = usize>) -> String {
    let columns: Vec<_> = indexes
        .map(|index| format!("{} {}", table.columns[index].name, table.columns[index].ty))
        .collect();
    if columns.is_empty() {
        "no column".to_owned()
    } else {
        columns.join(", ")
    }
}
