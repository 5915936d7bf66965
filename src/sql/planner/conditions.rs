//! ON and WHERE, split into lookup keys and filters.

use super::Planner;
use super::relation::{Action, Lookup, UnionArm};
use super::scope::{Label, Scope};
use crate::expr::{self, Conversion, Expr, Node};
use crate::settings::ConfigError;
use crate::sql::syntax::tree::Expression;
use crate::value::Cell;

/// One of the conditions that AND joins.
pub struct Condition {
    pub test: Expr,
    /// The two sides of an equality, as they were before `=` gave them a common type.
    pub sides: Option<[Expr; 2]>,
}

impl Planner {
    /// Applies a WHERE.
    pub fn restrict(
        &self,
        arm: &mut UnionArm,
        labels: &[Label],
        filter: &Expression,
    ) -> Result<(), ConfigError> {
        let conditions = self.conditions(
            Scope {
                planner: self,
                labels,
                values: &arm.values,
            },
            Some(filter),
        )?;
        conditions
            .into_iter()
            .for_each(|condition| self.apply(arm, condition));
        Ok(())
    }

    pub fn conditions(
        &self,
        scope: Scope,
        clause: Option<&Expression>,
    ) -> Result<Vec<Condition>, ConfigError> {
        let mut conditions = Vec::new();
        for term in clause.map(Expression::conjuncts).unwrap_or_default() {
            let pointed = |error: ConfigError| error.at(term.span.clone());
            if let Some(sides) = sides(scope, term)? {
                conditions.push(self.equality(sides).map_err(pointed)?);
                continue;
            }
            for sides in in_every_alternative(scope, term.call_of("OR").unwrap_or_default())? {
                conditions.push(self.equality(sides).map_err(pointed)?);
            }
            conditions.push(Condition {
                test: scope.condition(term)?,
                sides: None,
            });
        }
        conditions
            .retain(|condition| !matches!(condition.test.node, Node::Literal(Cell::Bool(true), _)));
        Ok(conditions)
    }

    pub fn equality(&self, sides: [Expr; 2]) -> Result<Condition, ConfigError> {
        Ok(Condition {
            test: expr::call("=", sides.to_vec(), &self.context)?,
            sides: Some(sides),
        })
    }

    /// One test for all of them, if there are any.
    pub fn all_of(
        &self,
        tests: impl IntoIterator<Item = Expr>,
    ) -> Result<Option<Expr>, ConfigError> {
        let mut tests: Vec<_> = tests.into_iter().collect();
        if tests.len() > 1 {
            expr::call("AND", tests, &self.context).map(Some)
        } else {
            Ok(tests.pop())
        }
    }

    /// Makes a condition that every row must meet the key of an earlier join if it can be one, and else a filter.
    pub fn apply(&self, arm: &mut UnionArm, condition: Condition) {
        for stage in &mut arm.stages {
            if let Action::Lookup(lookup) = &mut stage.action
                && (!lookup.outer || lookup.keys.is_empty())
                && self.add_key(lookup, stage.positions.start, &condition)
            {
                // The NULLs of a miss would fail the equality.
                lookup.outer = false;
                return;
            }
        }
        arm.filter(condition.test);
    }

    /// Takes an equality of a column of the lookup, whose cells begin at `start`, with a value that is known before it.
    pub fn add_key(&self, lookup: &mut Lookup, start: usize, condition: &Condition) -> bool {
        let Some([first, second]) = &condition.sides else {
            return false;
        };
        let key = [(first, second), (second, first)]
            .into_iter()
            .find_map(|(column, value)| {
                let Node::Column(position) = column.node else {
                    return None;
                };
                let index = position.checked_sub(start)?;
                let ty = &lookup.table.table.columns.get(index)?.ty;
                let is_taken = lookup.keys.iter().any(|(taken, _)| *taken == index);
                if is_taken || ty.is_nested() || value.reads(&|position| position >= start) {
                    return None;
                }
                Some((
                    index,
                    expr::convert(value.clone(), ty, Conversion::Key, &self.context).ok()?,
                ))
            });
        key.map(|key| lookup.keys.push(key)).is_some()
    }
}

/// The sides of `a = b`, also where it is written `(a = b) IS TRUE` or `NOT (a <> b)`.
fn sides(scope: Scope, term: &Expression) -> Result<Option<[Expr; 2]>, ConfigError> {
    if let Some([test]) = term.call_of("IS TRUE") {
        return sides(scope, test);
    }
    let not_unequal = || term.call_of("NOT")?.first()?.call_of("<>");
    let Some([left, right]) = term.call_of("=").or_else(not_unequal) else {
        return Ok(None);
    };
    Ok(Some([scope.expr(left)?, scope.expr(right)?]))
}

/// The equalities of two columns that each of an OR's alternatives requires, as in `(a = b AND …) OR (a = b AND …)`.
fn in_every_alternative(
    scope: Scope,
    alternatives: &[Expression],
) -> Result<Vec<[Expr; 2]>, ConfigError> {
    let positions = |sides: &[Expr; 2]| match (&sides[0].node, &sides[1].node) {
        (Node::Column(a), Node::Column(b)) => Some((*a.min(b), *a.max(b))),
        _ => None,
    };
    let required = |alternative: &Expression| -> Result<Vec<_>, ConfigError> {
        alternative
            .conjuncts()
            .into_iter()
            .filter_map(|term| sides(scope, term).transpose())
            .collect()
    };
    let Some((first, others)) = alternatives.split_first() else {
        return Ok(Vec::new());
    };
    let mut common = required(first)?;
    for alternative in others {
        let own: Vec<_> = required(alternative)?
            .iter()
            .filter_map(positions)
            .collect();
        common.retain(|sides| positions(sides).is_some_and(|pair| own.contains(&pair)));
        if common.is_empty() {
            break;
        }
    }
    Ok(common)
}
