//! The names that an expression can use, and terms turned into typed expressions.

use std::collections::HashSet;

use super::Planner;
use super::relation::{Value, type_weight, weight};
use crate::expr::{self, Expr};
use crate::settings::ConfigError;
use crate::sql::syntax::DEFAULT_PATH;
use crate::sql::syntax::tree::{Expression, ExpressionKind, Name};
use crate::value::Type;
use crate::value::name::matching;

/// How a query names one value of its rows.
#[derive(Clone)]
pub struct Label {
    pub table: Option<String>,
    pub column: String,
    /// The lookup's copy of a USING column, which needs its table's name.
    pub hidden: bool,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub planner: &'a Planner,
    pub labels: &'a [Label],
    /// One for each label.
    pub values: &'a [Value],
}

pub fn labels(table: Option<&Name>, columns: impl IntoIterator<Item = String>) -> Vec<Label> {
    let label = |column| Label {
        table: table.map(|table| table.text.clone()),
        column,
        hidden: false,
    };
    columns.into_iter().map(label).collect()
}

/// The one candidate that `name` means. `kind` reads as "column".
pub fn find<'a, T>(
    kind: &str,
    name: &Name,
    candidates: impl Iterator<Item = (&'a str, T)> + Clone,
) -> Result<T, ConfigError> {
    let mut found = matching(&name.text, candidates.clone());
    let error = match &found[..] {
        [_] => return Ok(found.remove(0).1),
        [] => {
            let known: Vec<_> = candidates.map(|(candidate, _)| candidate).collect();
            let error = ConfigError::new(format!("unknown {kind} `{}`", name.text));
            let listed = (1..=12)
                .contains(&known.len())
                .then(|| format!("there is `{}`", known.join("`, `")));
            ConfigError {
                help: listed,
                ..error
            }
            .suggest(&name.text, known)
        }
        [(first, _), (second, _), ..] => {
            let help = match first == second {
                true => "put its table's name before it, or give one of them another name with AS"
                    .to_owned(),
                false => format!("write `{first}` or `{second}`"),
            };
            ConfigError::new(format!("the {kind} `{}` is ambiguous", name.text)).help(help)
        }
    };
    Err(error.at(name.span.clone()))
}

/// Takes the first free one of `name`, `name0`, `name1`, …, as Flink does for a repeated column.
pub fn distinct(name: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (0..).map(|number: usize| format!("{name}{number}"));
    std::iter::once(name.to_owned())
        .chain(numbered)
        .find(|name| taken.insert(name.clone()))
        .unwrap_or_default()
}

/// Names with their positions, for [`find`].
pub fn numbered<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
) -> impl Iterator<Item = (&'a str, usize)> + Clone {
    names.zip(0..)
}

impl<'a> Scope<'a> {
    pub fn value(self, term: &Expression) -> Result<Value, ConfigError> {
        let context = &self.planner.context;
        let expr = match &*term.form {
            ExpressionKind::Path(path) => return self.path(path),
            ExpressionKind::Literal(literal) => Ok(literal.clone()),
            ExpressionKind::Call(name, args) => {
                let args = args
                    .iter()
                    .map(|arg| self.expr(arg))
                    .collect::<Result<_, _>>()?;
                expr::call(name, args, context)
            }
            ExpressionKind::Cast(value, ty, conversion) => {
                expr::convert(self.expr(value)?, ty, *conversion, context)
            }
            ExpressionKind::Field(row, name) => field(self.expr(row)?, name),
        };
        let expr = expr.map_err(|error| error.at(term.span.clone()))?;
        self.planner.spend(type_weight(&expr.ty), &term.span)?;
        Ok(Value {
            expr,
            is_proctime: term.call_of("PROCTIME").is_some(),
        })
    }

    pub fn expr(self, term: &Expression) -> Result<Expr, ConfigError> {
        Ok(self.value(term)?.expr)
    }

    pub fn condition(self, term: &Expression) -> Result<Expr, ConfigError> {
        let expr = self.expr(term)?;
        if !matches!(expr.ty, Type::Boolean | Type::Null) {
            return Err(
                ConfigError::new(format!("a condition must be BOOLEAN, not {}", expr.ty))
                    .at(term.span.clone()),
            );
        }
        Ok(expr)
    }

    /// The names and values that `path.*` stands for.
    pub fn all(self, path: &[Name]) -> Result<Vec<(String, Value)>, ConfigError> {
        let path = without_default_path(path, 1);
        let table = if let [name] = path {
            self.table(name)?
        } else {
            None
        };
        if let (Some(name), None) = (path.last(), table) {
            let row = self.path(path)?.expr;
            let Type::Row(fields) = &row.ty else {
                return Err(not_a_row(&row.ty, name));
            };
            self.planner
                .spend(fields.len() * weight(&row), &name.span)?;
            let value = |index| expr::field(row.clone(), index).into();
            return Ok(fields
                .iter()
                .enumerate()
                .map(|(index, field)| (field.name.clone(), value(index)))
                .collect());
        }
        Ok(self
            .columns(table)
            .map(|(name, value)| (name.to_owned(), value.clone()))
            .collect())
    }

    /// Those of `table`, or all that need no table's name.
    fn columns(self, table: Option<&'a str>) -> impl Iterator<Item = (&'a str, &'a Value)> + Clone {
        (self.labels.iter().zip(self.values))
            .filter(move |(label, _)| {
                if table.is_some() {
                    label.table.as_deref() == table
                } else {
                    !label.hidden
                }
            })
            .map(|(label, value)| (label.column.as_str(), value))
    }

    fn tables(self) -> Vec<(&'a str, &'a str)> {
        let mut tables: Vec<_> = self
            .labels
            .iter()
            .filter_map(|label| label.table.as_deref())
            .collect();
        tables.dedup();
        tables.into_iter().map(|table| (table, table)).collect()
    }

    /// The table that `name` means, unless a column has the name more exactly.
    fn table(self, name: &Name) -> Result<Option<&'a str>, ConfigError> {
        let tables = self.tables().into_iter();
        let is_column = || self.columns(None).any(|(column, _)| column == name.text);
        match matching(&name.text, tables.clone()).first() {
            Some((table, _)) if *table == name.text || !is_column() => {
                find("table", name, tables).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn path(self, path: &[Name]) -> Result<Value, ConfigError> {
        let path = without_default_path(path, 2);
        let has = |name: &Name| !matching(&name.text, self.columns(None)).is_empty();
        let mut table = None;
        match path {
            [first, second, ..] => {
                // A ROW column may have its table's name.
                let is_column = |table| {
                    self.columns(Some(table))
                        .any(|(column, _)| column == second.text)
                };
                let is_row = |(_, value): &(_, &Value)| matches!(value.expr.ty, Type::Row(_));
                let could_be_row = matching(&first.text, self.columns(None)).iter().any(is_row);
                table = self
                    .table(first)?
                    .filter(|table| is_column(table) || !could_be_row);
                if table.is_none() && !has(first) {
                    let known = self.tables().into_iter().map(|(table, _)| (table, ()));
                    let rows = self.columns(None).filter(is_row);
                    find(
                        "table or column",
                        first,
                        known.chain(rows.map(|(column, _)| (column, ()))),
                    )?;
                }
            }
            [name] if name.text.eq_ignore_ascii_case("PI") && !has(name) => {
                return expr::call("PI", Vec::new(), &self.planner.context).map(Value::from);
            }
            _ => {}
        }
        let path = &path[usize::from(table.is_some())..];
        let value = find("column", &path[0], self.columns(table))?;
        self.planner.spend(weight(&value.expr), &path[0].span)?;
        Ok(Value {
            expr: path[1..].iter().try_fold(value.expr.clone(), field)?,
            ..*value
        })
    }
}

/// Drops the default catalog and database from the front, while `keep` names remain.
fn without_default_path(path: &[Name], keep: usize) -> &[Name] {
    DEFAULT_PATH.iter().fold(path, |path, part| match path {
        [first, rest @ ..] if rest.len() >= keep && first.text.eq_ignore_ascii_case(part) => rest,
        _ => path,
    })
}

fn field(row: Expr, name: &Name) -> Result<Expr, ConfigError> {
    let Type::Row(fields) = &row.ty else {
        return Err(not_a_row(&row.ty, name));
    };
    let index = find(
        "field",
        name,
        numbered(fields.iter().map(|field| field.name.as_str())),
    )?;
    Ok(expr::field(row, index))
}

fn not_a_row(ty: &Type, name: &Name) -> ConfigError {
    let error =
        ConfigError::new(format!("only a ROW has fields, and this is {ty}")).at(name.span.clone());
    match ty {
        Type::Map(..) => error.help(format!("write ['{}']", name.text)),
        Type::Array(_) => error.help("pick an element first, as in [1], or use UNNEST"),
        _ if ty.is_text() => error.help(format!(
            "for JSON text, use JSON_VALUE(…, '$.{}')",
            name.text
        )),
        _ => error,
    }
}
