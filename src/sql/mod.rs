//! A Flink SQL script to a [`Plan`]: `syntax` reads the text into a tree, and `planner` gives the tree its meaning.
//! `transform` does the same for the expressions of a pipeline file.

mod limits;
mod planner;
mod syntax;
#[cfg(test)]
mod tests;
mod transform;

pub use syntax::expand_text;
pub use transform::{Fragment, compile_transform, project_changes};

use crate::plan::Plan;
use crate::settings::{ConfigError, Setting};
use crate::value::Zone;

/// A script that has been parsed. Its settings come first, because they decide how it is planned.
#[derive(Debug, Default)]
pub struct Script {
    /// The SET statements, in order.
    pub settings: Vec<Setting>,
    /// The names used in `${NAME}`.
    pub parameters: Vec<String>,
    statements: Vec<syntax::tree::Statement>,
    no_effect: Vec<String>,
}

impl Script {
    /// `parameter` gives the value of `${NAME}`. Places in errors and in the plan are byte offsets in `text`.
    pub fn parse(
        text: &str,
        parameter: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let expanded = syntax::expand(text, parameter)?;
        let script = on_deep_stack(|| syntax::parse(&expanded))?;
        Ok(Self {
            parameters: expanded.parameters.into_iter().collect(),
            ..script
        })
    }

    pub fn plan(&self, zone: Zone) -> Result<Plan, ConfigError> {
        on_deep_stack(|| planner::plan(&self.statements, self.no_effect.clone(), zone))
    }
}

fn on_deep_stack<T: Send>(
    work: impl FnOnce() -> Result<T, ConfigError> + Send,
) -> Result<T, ConfigError> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(limits::STACK_BYTES)
            .spawn_scoped(scope, work);
        let thread = thread.map_err(|error| {
            ConfigError::new(format!("cannot start a thread to read the job: {error}"))
        })?;
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
