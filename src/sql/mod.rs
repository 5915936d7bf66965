//! A Flink SQL script to a [`Plan`].

use crate::plan::Plan;
use crate::settings::{Mistake, Setting};
use crate::value::Zone;

/// A script that has been parsed. Its settings come first, because they decide how it is planned.
#[derive(Debug, Default)]
pub struct Script {
    /// The SET statements, in order.
    pub settings: Vec<Setting>,
    /// The names used in `${NAME}`.
    pub parameters: Vec<String>,
}

impl Script {
    /// `parameter` gives the value of `${NAME}`. Places in mistakes and in the plan are byte offsets in `text`.
    pub fn parse(_text: &str, _parameter: &dyn Fn(&str) -> Option<String>) -> Result<Self, Mistake> {
        Ok(Self::default())
    }

    pub fn plan(&self, _zone: Zone) -> Result<Plan, Mistake> {
        Ok(Plan::default())
    }
}
