//! Queries to relations.

use super::catalog::not_a_table;
use super::hints::LookupHints;
use super::relation::{Relation, UnionArm, Value, weight};
use super::scope::{Label, Scope, distinct, find, labels};
use super::{Planner, check_count};
use crate::expr::{self, Conversion};
use crate::settings::{ConfigError, Span};
use crate::sql::limits;
use crate::sql::syntax::tree::{
    ExpressionKind, Item, Name, Operand, Query, QueryPart, Rows, Select,
};
use crate::value::name::matching;

/// The queries that WITH has named, the innermost last.
pub type WithQueries<'a> = [(&'a str, &'a Relation)];

/// The rows of a FROM clause so far.
pub struct Joined {
    pub labels: Vec<Label>,
    pub arms: Vec<UnionArm>,
}

impl Relation {
    /// With the column list that follows the name of a view or an alias, if there is one.
    pub fn renamed(self, owner: &Name, columns: &[Name]) -> Result<Self, ConfigError> {
        Ok(Self {
            names: renamed(self.names, owner, columns)?,
            ..self
        })
    }
}

pub fn renamed(
    names: Vec<String>,
    owner: &Name,
    columns: &[Name],
) -> Result<Vec<String>, ConfigError> {
    if columns.is_empty() {
        return Ok(names);
    } else if columns.len() != names.len() {
        let message = format!(
            "`{}` names {} columns, but has {}",
            owner.text,
            columns.len(),
            names.len()
        );
        return Err(ConfigError::new(message)
            .help(format!("they are `{}`", names.join("`, `")))
            .at(owner.span.clone()));
    }
    Ok(columns.iter().map(|name| name.text.clone()).collect())
}

impl Operand {
    /// The name that its columns are known under.
    pub(super) fn name(&self) -> Option<&Name> {
        match (&self.alias, &self.rows) {
            (Some(alias), _) => Some(&alias.name),
            (None, Rows::Named { name, .. }) => Some(name),
            (None, _) => None,
        }
    }
}

impl Planner {
    pub fn query(&mut self, query: &Query, outer: &WithQueries) -> Result<Relation, ConfigError> {
        check_count(
            outer.len() + query.with.len(),
            limits::DECLARATIONS,
            "named queries",
            &query.span,
        )?;
        let mut own: Vec<(&str, Relation)> = Vec::new();
        for (alias, query) in &query.with {
            let rows = self
                .query(query, &in_reach(outer, &own))?
                .renamed(&alias.name, &alias.columns)?;
            own.push((&alias.name.text, rows));
        }
        let named = in_reach(outer, &own);
        let mut parts = Vec::new();
        for part in &query.parts {
            parts.push(match part {
                QueryPart::Select(select) => (self.select(select, &named)?, &select.span),
                QueryPart::Nested(query) => (self.query(query, &named)?, &query.span),
            });
        }
        self.union(parts)
    }

    fn union(&self, mut parts: Vec<(Relation, &Span)>) -> Result<Relation, ConfigError> {
        if parts.len() == 1 {
            return Ok(parts.remove(0).0);
        }
        let names = parts[0].0.names.clone();
        let mut types: Vec<_> = parts[0].0.types().cloned().collect();
        for (part, span) in &parts[1..] {
            if part.names.len() != names.len() {
                let message = format!(
                    "this query has {} columns, and the first has {}",
                    part.names.len(),
                    names.len()
                );
                return Err(ConfigError::new(message).at((*span).clone()));
            }
            for ((common, ty), name) in types.iter_mut().zip(part.types()).zip(&names) {
                *common = expr::common_type([&*common, ty]).ok_or_else(|| {
                    let message = format!("the column `{name}` is {ty} here, and {common} before");
                    ConfigError::new(message)
                        .help("CAST one of them")
                        .at((*span).clone())
                })?;
            }
        }
        let mut arms = Vec::new();
        for (part, span) in parts {
            for arm in part.arms {
                let values = arm.values.into_iter().zip(&types).map(|(value, ty)| {
                    let expr = expr::convert(value.expr, ty, Conversion::Assign, &self.context);
                    Ok(Value {
                        expr: expr.map_err(|error| error.at(span.clone()))?,
                        ..value
                    })
                });
                arms.push(UnionArm {
                    values: values.collect::<Result<_, ConfigError>>()?,
                    ..arm
                });
            }
            check_count(arms.len(), limits::BRANCHES, "branches", span)?;
        }
        Ok(Relation { names, arms })
    }

    fn select(&mut self, select: &Select, named: &WithQueries) -> Result<Relation, ConfigError> {
        let mut hints = LookupHints::read(&select.hints, &mut self.no_effect)?;
        if let Rows::Named {
            as_of: Some(time), ..
        } = &select.from.rows
        {
            let error = ConfigError::new("a lookup table cannot come first").at(time.span.clone());
            return Err(error.help("write FROM stream JOIN table FOR SYSTEM_TIME AS OF …"));
        }
        let Relation { names, arms } = self.operand(&select.from, named)?;
        let mut joined = Joined {
            labels: labels(select.from.name(), names),
            arms,
        };
        joined.arms.iter_mut().for_each(UnionArm::settle);
        for join in &select.joins {
            self.join(&mut joined, join, named, &mut hints)?;
        }
        hints.all_used()?;
        let mut names = Vec::new();
        for arm in &mut joined.arms {
            if let Some(filter) = &select.filter {
                self.restrict(arm, &joined.labels, filter)?;
            }
            (names, arm.values) = items(
                Scope {
                    planner: self,
                    labels: &joined.labels,
                    values: &arm.values,
                },
                select,
            )?;
        }
        Ok(Relation {
            names,
            arms: joined.arms,
        })
    }

    pub fn operand(
        &mut self,
        operand: &Operand,
        named: &WithQueries,
    ) -> Result<Relation, ConfigError> {
        let rows = match &operand.rows {
            Rows::Named { name, options, .. } => {
                let innermost = named
                    .iter()
                    .rfind(|(known, _)| *known == name.text)
                    .map(|(_, rows)| *rows);
                let is_near = || !matching(&name.text, named.iter().copied()).is_empty();
                match innermost {
                    None if self.catalog.has_exactly(&name.text) || !is_near() => {
                        self.catalog.read(name, options)?
                    }
                    _ if !options.is_empty() => return Err(not_a_table(name)),
                    None => find("table", name, named.iter().copied())?.clone(),
                    Some(rows) => rows.clone(),
                }
            }
            Rows::Query(query) => self.query(query, named)?,
            Rows::Unnest(_) => {
                let error = ConfigError::new("UNNEST cannot come first")
                    .help("write FROM stream CROSS JOIN UNNEST(…)");
                return Err(error.at(operand.span.clone()));
            }
        };
        self.spend(rows.weight(), &operand.span)?;
        match &operand.alias {
            Some(alias) => rows.renamed(&alias.name, &alias.columns),
            None => Ok(rows),
        }
    }
}

fn in_reach<'a>(
    outer: &WithQueries<'a>,
    own: &'a [(&'a str, Relation)],
) -> Vec<(&'a str, &'a Relation)> {
    outer
        .iter()
        .copied()
        .chain(own.iter().map(|(name, rows)| (*name, rows)))
        .collect()
}

fn items(scope: Scope, select: &Select) -> Result<(Vec<String>, Vec<Value>), ConfigError> {
    let mut columns = Vec::new();
    for item in &select.items {
        match item {
            Item::All(path) => {
                let all = scope.all(path)?;
                scope.planner.spend(
                    all.iter().map(|(_, value)| weight(&value.expr)).sum(),
                    &select.span,
                )?;
                let mut taken = columns
                    .iter()
                    .map(|(name, _): &(String, _)| name.clone())
                    .collect();
                columns.extend(
                    all.into_iter()
                        .map(|(name, value)| (distinct(&name, &mut taken), value)),
                );
            }
            Item::One(term, alias) => {
                let own = match &*term.form {
                    ExpressionKind::Path(path) => path.last(),
                    ExpressionKind::Field(_, name) => Some(name),
                    _ => None,
                };
                let name = alias.as_ref().or(own).map(|name| name.text.clone());
                columns.push((
                    name.unwrap_or_else(|| format!("EXPR${}", columns.len())),
                    scope.value(term)?,
                ));
            }
        }
        check_count(columns.len(), limits::COLUMNS, "columns", &select.span)?;
    }
    Ok(columns.into_iter().unzip())
}
