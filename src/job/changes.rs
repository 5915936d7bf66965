//! What a change stream asks of the sinks that it reaches.

use crate::format::RecordDecoder;
use crate::plan::{Plan, Unrepeatable};
use crate::settings::ConfigError;
use crate::sink::{Changes, Sink};

pub fn check(
    plan: &Plan,
    decoders: &[RecordDecoder],
    sinks: &[Box<dyn Sink>],
) -> Result<(), ConfigError> {
    for (source, _) in plan
        .sources
        .iter()
        .zip(decoders)
        .filter(|(_, decoder)| decoder.producer().is_some())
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
                (Changes::Keyed | Changes::Shown, _) => {}
            }
        }
    }
    Ok(())
}
