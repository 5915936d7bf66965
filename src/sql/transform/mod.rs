//! A pipeline's `transform` rule: its projection and filter, compiled against each schema that a table has.

mod changes;
mod dialect;
mod table;

pub use changes::project_changes;
pub use table::compile_transform;

use super::syntax::tree::{Expression, ExpressionKind, Item, Name};
use super::syntax::{self, Expanded};
use super::{limits, on_deep_stack};
use crate::plan::TransformRule;
use crate::settings::ConfigError;
use crate::value::name;

/// Which part of a rule some text is.
#[derive(Clone, Copy)]
pub enum Fragment {
    Projection,
    Filter,
}

impl Fragment {
    /// Finds all that is wrong with `text` whatever the table's columns are. Returns the text with its parameters
    /// filled in, and their names. Places in errors are byte offsets in `text`.
    pub fn check(
        self,
        text: &str,
        parameter: &dyn Fn(&str) -> Option<String>,
    ) -> Result<(String, Vec<String>), ConfigError> {
        let expanded = syntax::expand(text, parameter)?;
        on_deep_stack(|| match self {
            Self::Projection => projection(&expanded).map(drop),
            Self::Filter => filter(&expanded).map(drop),
        })?;
        Ok((expanded.text, expanded.parameters.into_iter().collect()))
    }
}

struct ParsedRule {
    projection: Vec<Output>,
    filter: Option<Expression>,
}

/// An item of a projection.
enum Output {
    /// `*`
    All,
    Column(Name, Expression),
}

impl ParsedRule {
    fn of(rule: &TransformRule) -> Result<Self, ConfigError> {
        let condition = rule.filter.as_deref().map(Expanded::verbatim);
        Ok(Self {
            projection: projection(&Expanded::verbatim(&rule.projection))?,
            filter: condition.as_ref().map(filter).transpose()?,
        })
    }

    /// The items other than `*`.
    fn listed(&self) -> impl Iterator<Item = (&Name, &Expression)> {
        self.projection.iter().filter_map(|output| match output {
            Output::All => None,
            Output::Column(name, value) => Some((name, value)),
        })
    }
}

fn projection(text: &Expanded) -> Result<Vec<Output>, ConfigError> {
    let mut outputs = Vec::new();
    for item in syntax::parse_projection(text)? {
        let Item::One(value, alias) = item else {
            outputs.push(Output::All);
            continue;
        };
        check_terms(&value)?;
        let Some(name) = alias.or_else(|| column_of(&value).cloned()) else {
            return Err(ConfigError::new("a computed column needs a name")
                .help("add AS and the name")
                .at(value.span));
        };
        let has_name = |output: &Output| matches!(output, Output::Column(other, _) if name::alike(&other.text, &name.text));
        if outputs.iter().any(has_name) {
            let message = format!("the projection has `{}` twice", name.text);
            return Err(ConfigError::new(message).at(name.span));
        }
        outputs.push(Output::Column(name, value));
    }
    Ok(outputs)
}

fn filter(text: &Expanded) -> Result<Expression, ConfigError> {
    let condition = syntax::parse_condition(text)?;
    check_terms(&condition)?;
    Ok(condition)
}

fn check_terms(expression: &Expression) -> Result<(), ConfigError> {
    for (count, term) in terms(expression).enumerate() {
        if count == limits::TRANSFORM_NODES {
            return Err(too_large().at(expression.span.clone()));
        }
        dialect::check(term).map_err(|error| error.at(term.span.clone()))?;
    }
    Ok(())
}

fn too_large() -> ConfigError {
    ConfigError::new(format!(
        "this expression has more than {} terms",
        limits::TRANSFORM_NODES
    ))
}

/// The expression and all of its parts.
fn terms(expression: &Expression) -> impl Iterator<Item = &Expression> {
    let mut waiting = vec![expression];
    std::iter::from_fn(move || {
        let term = waiting.pop()?;
        match &*term.form {
            ExpressionKind::Call(_, args) => waiting.extend(args.iter().rev()),
            ExpressionKind::Cast(inner, ..) | ExpressionKind::Field(inner, _) => {
                waiting.push(inner);
            }
            ExpressionKind::Literal(_) | ExpressionKind::Path(_) => {}
        }
        Some(term)
    })
}

/// The column that the term is, if it is nothing more. Flink CDC ignores a table's name in front of it.
fn column_of(term: &Expression) -> Option<&Name> {
    match &*term.form {
        ExpressionKind::Path(path) => path.last(),
        _ => None,
    }
}
