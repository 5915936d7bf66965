//! What the source's ALTER TABLE means for the columns of a projection.

use super::{Output, ParsedRule, column_of, terms};
use crate::plan::TransformRule;
use crate::schema::ColumnChange;
use crate::settings::ConfigError;
use crate::sql::on_deep_stack;
use crate::sql::syntax::tree::Expression;
use crate::value::name::alike;

/// The changes that the sink's table is to get. The table's schema may not be known yet, so only names decide.
pub fn project_changes(
    rule: &TransformRule,
    changes: &[ColumnChange],
) -> Result<Vec<ColumnChange>, ConfigError> {
    on_deep_stack(|| {
        let parsed = ParsedRule::of(rule)?;
        let mut projected = Vec::new();
        for change in changes {
            match change {
                ColumnChange::Drop(name) => {
                    projected.extend(parsed.copies_of(name).map(ColumnChange::Drop));
                }
                ColumnChange::Add { name, .. } | ColumnChange::Modify { name, .. } => {
                    for output in parsed.copies_of(name) {
                        let mut copy = change.clone();
                        if let ColumnChange::Add { name, .. } | ColumnChange::Modify { name, .. } =
                            &mut copy
                        {
                            *name = output;
                        }
                        projected.push(copy);
                    }
                }
                // The rule is mended before this statement is passed, so that the sink's column is renamed too.
                ColumnChange::Rename { old, new } if parsed.needs(old) && !gives(changes, old) => {
                    let message = format!("the source has renamed `{old}` to `{new}`");
                    return Err(ConfigError::new(message).help(format!(
                        "write `{new}` in the transform, or `{new} AS {old}` to keep the sink's name"
                    )));
                }
                ColumnChange::Rename { old, new } => {
                    let is_vacated = parsed.passes(old) || parsed.value_of(old).is_none();
                    if parsed.passes(new) && is_vacated {
                        projected.push(change.clone());
                    } else if parsed.passes(old) {
                        projected.push(ColumnChange::Drop(old.clone()));
                    }
                }
            }
        }
        Ok(projected)
    })
}

/// Whether the statement leaves a column of this name.
fn gives(changes: &[ColumnChange], wanted: &str) -> bool {
    changes.iter().any(|change| match change {
        ColumnChange::Add { name, .. } | ColumnChange::Rename { new: name, .. } => {
            alike(name, wanted)
        }
        ColumnChange::Drop(_) | ColumnChange::Modify { .. } => false,
    })
}

fn reads(expression: &Expression, column: &str) -> bool {
    let mut names = terms(expression).filter_map(column_of);
    names.any(|name| alike(&name.text, column))
}

impl ParsedRule {
    /// What the projection lists under this name.
    fn value_of(&self, output: &str) -> Option<&Expression> {
        let listed = self.listed().find(|(name, _)| alike(&name.text, output));
        listed.map(|(_, value)| value)
    }

    /// Whether `*` gives the source's column, and nothing replaces it.
    fn is_under_star(&self, column: &str) -> bool {
        let mut outputs = self.projection.iter();
        outputs.any(|output| matches!(output, Output::All)) && self.value_of(column).is_none()
    }

    /// Whether the result has a column of this name, which is made from the source's.
    fn passes(&self, column: &str) -> bool {
        self.is_under_star(column)
            || self
                .value_of(column)
                .is_some_and(|value| reads(value, column))
    }

    /// The names under which the result has the source's column as it is.
    fn copies_of(&self, column: &str) -> impl Iterator<Item = String> {
        let is_copy = |value| column_of(value).is_some_and(|name| alike(&name.text, column));
        let listed = self.listed().filter(move |(_, value)| is_copy(value));
        let starred = self.is_under_star(column).then(|| column.to_owned());
        starred
            .into_iter()
            .chain(listed.map(|(name, _)| name.text.clone()))
    }

    /// Whether an expression fails without the source's column.
    fn needs(&self, column: &str) -> bool {
        let filter = self
            .filter
            .as_ref()
            .filter(|_| self.value_of(column).is_none());
        let mut expressions = self.listed().map(|(_, value)| value).chain(filter);
        expressions.any(|expression| reads(expression, column))
    }
}
