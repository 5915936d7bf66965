//! What a change stream asks of the sinks that it reaches.

use crate::format::RecordDecoder;
use crate::plan::{Branch, Plan, Source, Step, Unrepeatable, keeps_apart};
use crate::settings::ConfigError;
use crate::sink::{Changes, Sink};

pub fn mark_sinks(plan: &mut Plan, decoders: &[RecordDecoder]) {
    for (source, decoder) in plan.sources.iter().zip(decoders) {
        for branch in &source.branches {
            plan.sinks[branch.sink].takes_changes |= decoder.is_change_stream();
        }
    }
}

pub fn check(
    plan: &Plan,
    decoders: &[RecordDecoder],
    sinks: &[Box<dyn Sink>],
) -> Result<(), ConfigError> {
    for (source, _) in plan
        .sources
        .iter()
        .zip(decoders)
        .filter(|(_, decoder)| decoder.is_change_stream())
    {
        for branch in &source.branches {
            let table = &plan.sinks[branch.sink];
            let stream = format!("`{}` is a change stream", source.table.name);
            let stages = Unrepeatable::along(plan, source, branch);
            let looked_up = table
                .primary_key
                .iter()
                .find(|column| stages[stages.len() - 1].0[**column])
                .map(|column| &table.columns[*column]);
            match (sinks[branch.sink].changes(), looked_up) {
                (Changes::InsertOnly(way_out), _) => {
                    return Err(ConfigError::new(format!(
                        "{stream}, and table `{}` cannot take its updates and deletes",
                        table.name
                    ))
                    .help(way_out)
                    .at(table.span.clone()));
                }
                (Changes::Keyed, Some(column)) => {
                    return Err(ConfigError::new(format!("{stream}, and the key column `{}` depends on a lookup, the clock or chance", column.name))
                        .help("a delete skips lookups, since their rows may have changed; make the key of the source's columns")
                        .at(column.span.clone()));
                }
                (Changes::Keyed, None) => check_key(plan, source, branch)?,
                (Changes::Shown | Changes::Paired, _) => {}
            }
        }
    }
    Ok(())
}

/// Two of the source's rows must never share a key in the sink, or the delete of one would take the other with it.
fn check_key(plan: &Plan, source: &Source, branch: &Branch) -> Result<(), ConfigError> {
    let sink = &plan.sinks[branch.sink];
    for &column in &source.table.primary_key {
        let carriers = carriers(plan, source, branch, column);
        if !sink.primary_key.iter().any(|&index| carriers[index]) {
            let name = &source.table.columns[column].name;
            return Err(ConfigError::new(format!(
                "`{}` is a change stream with `{name}` in its key, and the key of table `{}` lacks that column, \
                 so the delete of one row could remove another",
                source.table.name, sink.name
            ))
            .help(format!(
                "put `{name}` into the sink's PRIMARY KEY; or, if the sink's key is as unique and as fixed, declare it as the source's"
            ))
            .at(sink.span.clone()));
        }
    }
    Ok(())
}

/// For each of the sink's columns, whether it differs wherever the source's `column` does.
fn carriers(plan: &Plan, source: &Source, branch: &Branch, column: usize) -> Vec<bool> {
    let mut row: Vec<_> = source.columns.iter().map(|&used| used == column).collect();
    for step in &branch.steps {
        match step {
            Step::Filter(_) => {}
            Step::Project(values) => {
                row = values
                    .iter()
                    .map(|value| keeps_apart(value, &row))
                    .collect()
            }
            Step::Unnest(unnest) => row.resize(row.len() + unnest.width(), false),
            Step::Join(join) => {
                row.resize(row.len() + plan.lookups[join.lookup].columns.len(), false)
            }
        }
    }
    row
}
