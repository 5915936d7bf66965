//! Which values a retraction cannot reproduce. It skips lookups, since the row that the insert met may have changed or gone.

use super::{Branch, Plan, Source, Step, Unnest};
use crate::expr::{Expr, Node};
use crate::value::Type;

/// For each cell of a row, whether it depends on a lookup, the clock or chance.
#[derive(Clone, Debug)]
pub struct Unrepeatable(pub Vec<bool>);

impl Unrepeatable {
    /// One for the input of each step, and one for the branch's output.
    pub fn along(plan: &Plan, source: &Source, branch: &Branch) -> Vec<Self> {
        let mut stages = vec![Self(vec![false; source.columns.len()])];
        for step in &branch.steps {
            let input = &stages[stages.len() - 1];
            let appended = |count: usize, unrepeatable: bool| {
                [input.0.clone(), vec![unrepeatable; count]].concat()
            };
            stages.push(Self(match step {
                Step::Filter(_) => input.0.clone(),
                Step::Project(values) => values.iter().map(|value| input.affects(value)).collect(),
                Step::Unnest(unnest) => appended(unnest.width(), input.affects_elements(unnest)),
                Step::Join(join) => appended(plan.lookups[join.lookup].columns.len(), true),
            }));
        }
        stages
    }

    pub fn affects_elements(&self, unnest: &Unnest) -> bool {
        let appended = || Self([self.0.clone(), vec![false; unnest.width()]].concat());
        self.affects(&unnest.collection)
            || unnest
                .condition
                .as_ref()
                .is_some_and(|test| appended().affects(test))
    }

    pub fn affects(&self, expr: &Expr) -> bool {
        match &expr.node {
            Node::Column(position) => self.0[*position],
            Node::Literal(..) => false,
            Node::Call(function, args) => {
                function.volatile || args.iter().any(|arg| self.affects(arg))
            }
        }
    }
}

impl Unnest {
    /// How many cells it appends.
    pub fn width(&self) -> usize {
        match &self.collection.ty {
            Type::Map(..) => 2,
            Type::Array(element) if let Type::Row(fields) = &**element => fields.len(),
            _ => 1,
        }
    }
}
