//! Statements to a plan.
//!
//! A query becomes a `Relation`: for each source that feeds it, the stages that widen the source's row, and the
//! query's columns as expressions over that row. An outer query substitutes those expressions, so a view costs
//! nothing. `lower` then drops what no sink needs and numbers the cells that remain.

mod catalog;
mod conditions;
mod hints;
mod insert;
mod join;
mod like;
mod lower;
mod query;
mod relation;
mod scope;
mod unnest;

use std::cell::Cell;

pub use relation::weight;
pub use scope::{find, numbered};
#[cfg(test)]
pub use unnest::element_fields;

use super::limits;
use super::syntax::tree::Statement;
use crate::expr::Context;
use crate::plan::Plan;
use crate::settings::{ConfigError, Span};
use crate::value::Zone;

struct Planner {
    context: Context,
    catalog: catalog::Catalog,
    outputs: Vec<insert::Output>,
    no_effect: Vec<String>,
    /// Counts toward [`limits::NODES`].
    nodes: Cell<usize>,
}

pub fn plan(
    statements: &[Statement],
    no_effect: Vec<String>,
    zone: Zone,
) -> Result<Plan, ConfigError> {
    let context = Context { zone };
    let mut planner = Planner {
        context,
        catalog: Default::default(),
        outputs: Vec::new(),
        no_effect,
        nodes: 0.into(),
    };
    for statement in statements {
        match statement {
            Statement::CreateTable(header, definition) => {
                planner.create_table(header, definition)?
            }
            Statement::CreateView(header, columns, query) => {
                planner.create_view(header, columns, query)?
            }
            Statement::Drop { name, if_exists } => planner.catalog.remove(name, *if_exists)?,
            Statement::Insert(insert) => planner.insert(insert)?,
            Statement::Select(query) => planner.print(query)?,
        }
    }
    if planner.outputs.is_empty() {
        return Err(ConfigError::new("the script has nothing to run")
            .help("add INSERT INTO sink SELECT …, or a SELECT"));
    }
    let mut plan = lower::lower(planner.outputs, planner.catalog.tables())?;
    let mut seen = std::collections::HashSet::new();
    plan.no_effect = planner
        .no_effect
        .into_iter()
        .filter(|note| seen.insert(note.clone()))
        .collect();
    Ok(plan)
}

impl Planner {
    fn spend(&self, nodes: usize, span: &Span) -> Result<(), ConfigError> {
        self.nodes.set(self.nodes.get() + nodes);
        if self.nodes.get() > limits::NODES {
            let message = format!(
                "with its views written out, the job has more than {} terms",
                limits::NODES
            );
            return Err(ConfigError::new(message).at(span.clone()));
        }
        Ok(())
    }
}

fn check_count(count: usize, limit: usize, things: &str, span: &Span) -> Result<(), ConfigError> {
    if count > limit {
        return Err(
            ConfigError::new(format!("this makes more than {limit} {things}")).at(span.clone()),
        );
    }
    Ok(())
}
