//! A rule and one schema of a table, to typed expressions and the schema of their result.

use super::{Output, ParsedRule, dialect, too_large};
use crate::expr::{Context, Expr, Node};
use crate::plan::{TableTransform, TransformRule, Unrepeatable, keeps_apart};
use crate::schema::{Column, SourceTable, TableSchema};
use crate::settings::ConfigError;
use crate::sql::planner::{find, numbered, weight};
use crate::sql::syntax::tree::{Expression, ExpressionKind, Name};
use crate::sql::{limits, on_deep_stack};
use crate::value::{Cell, Type, name};

/// Enough for a name of MySQL or Db2, and short enough for a key.
const NAME: Type = Type::Varchar(128);

/// Errors have no place, since they come long after the file was read.
pub fn compile_transform(
    rule: &TransformRule,
    table: &SourceTable,
    source: &TableSchema,
) -> Result<TableTransform, ConfigError> {
    on_deep_stack(|| {
        let parsed = ParsedRule::of(rule)?;
        let mut scope = Scope::of(table, source, Context { zone: rule.zone });
        let (mut columns, values) = project(&parsed, &scope, source)?;
        // In a filter, a column of the projection hides the source's.
        for (column, value) in columns.iter().zip(&values) {
            scope.define(&column.name, value.clone());
        }
        let filter = parsed.filter.as_ref().map(|term| scope.condition(term));
        for key in &rule.partition_keys {
            position(key, &columns, "partition-keys")?;
        }
        let primary_key = primary_key(rule, source, &columns, &values)?;
        for key in &primary_key {
            columns[*key].not_null = true;
        }
        Ok(TableTransform {
            filter: filter.transpose()?,
            values,
            schema: TableSchema {
                columns,
                primary_key,
                comment: rule.comment.clone().or(source.comment.clone()),
            },
            source_key: source.primary_key.clone(),
            source_width: source.columns.len(),
            soft_delete: rule.soft_delete,
        })
    })
}

/// A listed column takes the place of the one that `*` gives under its name.
fn project(
    parsed: &ParsedRule,
    scope: &Scope,
    source: &TableSchema,
) -> Result<(Vec<Column>, Vec<Expr>), ConfigError> {
    let mut outputs: Vec<(Column, Expr)> = Vec::new();
    for output in &parsed.projection {
        let given = match output {
            Output::All => scope.names[..source.columns.len()].to_vec(),
            Output::Column(name, term) => vec![(name.text.clone(), scope.expr(term)?)],
        };
        for (name, value) in given {
            let known = (outputs.iter()).position(|(known, _)| name::alike(&known.name, &name));
            let column = column(name, &value, source)?;
            match (known, output) {
                (None, _) => outputs.push((column, value)),
                (Some(index), Output::Column(..)) => outputs[index] = (column, value),
                (Some(index), Output::All) if copied(&outputs[index].1) == copied(&value) => {}
                (Some(_), Output::All) => {
                    let message = format!("the table has a column `{}` too", column.name);
                    return Err(ConfigError::new(message)
                        .help("to replace it, put the computed column after the `*`"));
                }
            }
        }
    }
    Ok(outputs.into_iter().unzip())
}

/// The position of the cell that the value is a plain copy of.
fn copied(value: &Expr) -> Option<usize> {
    match value.node {
        Node::Column(position) => Some(position),
        _ => None,
    }
}

fn column(name: String, value: &Expr, source: &TableSchema) -> Result<Column, ConfigError> {
    if let Some(original) = copied(value).and_then(|position| source.columns.get(position)) {
        return Ok(Column {
            name,
            ..original.clone()
        });
    }
    match value.ty {
        Type::Null | Type::IntervalMonths | Type::IntervalMillis => {
            let message = format!("no table can store `{name}` of type {}", value.ty);
            Err(ConfigError::new(message).help("add a CAST"))
        }
        // A literal's length says nothing of what another rule, or a later one, puts into the column.
        Type::Char(_) => Ok(Column::new(name, Type::STRING)),
        _ => Ok(Column::new(name, value.ty.clone())),
    }
}

/// Unless the rule names a key, two of the source's rows never share one: the delete of one would take the other too.
fn primary_key(
    rule: &TransformRule,
    source: &TableSchema,
    columns: &[Column],
    values: &[Expr],
) -> Result<Vec<usize>, ConfigError> {
    let width = source.columns.len() + 2;
    let mut key = Vec::new();
    for name in &rule.primary_keys {
        key.push(position(name, columns, "primary-keys")?);
    }
    for &wanted in source
        .primary_key
        .iter()
        .filter(|_| rule.primary_keys.is_empty())
    {
        let name = &source.columns[wanted].name;
        let row: Vec<_> = (0..width).map(|position| position == wanted).collect();
        let is_derived = |index: &usize| {
            name::alike(&columns[*index].name, name)
                && keeps_apart(&values[*index], &row)
                && !values[*index].reads(&|position| {
                    position != wanted && !source.primary_key.contains(&position)
                })
        };
        let is_copy = |index: &usize| copied(&values[*index]) == Some(wanted);
        let all = || 0..columns.len();
        let Some(index) = all().find(is_derived).or_else(|| all().find(is_copy)) else {
            let message = format!("the projection loses `{name}`, which is in the table's key");
            return Err(ConfigError::new(message)
                .help("keep that column as it is, or name another key with `primary-keys`"));
        };
        key.push(index);
    }
    let repeatable = Unrepeatable(vec![false; width]);
    match key.iter().find(|key| repeatable.affects(&values[**key])) {
        Some(key) => Err(ConfigError::new(format!(
            "the key column `{}` depends on the clock or chance, so no update or delete would find its row",
            columns[*key].name
        ))),
        None => Ok(key),
    }
}

fn position(name: &str, columns: &[Column], key: &str) -> Result<usize, ConfigError> {
    let names = columns.iter().map(|column| column.name.as_str());
    name::position(name, names.clone()).ok_or_else(|| {
        ConfigError::new(format!("`{key}` has `{name}`, and the projection has not"))
            .suggest(name, names)
    })
}

/// The names that an expression can use: the table's columns, and then the hidden ones.
struct Scope {
    names: Vec<(String, Expr)>,
    context: Context,
}

impl Scope {
    fn of(table: &SourceTable, source: &TableSchema, context: Context) -> Self {
        let width = source.columns.len();
        let mut names = Vec::new();
        for (position, column) in source.columns.iter().enumerate() {
            let value = Expr::column(position, column.ty.clone());
            names.push((column.name.clone(), value));
        }
        let text = |text: &str| Expr {
            ty: NAME,
            ..Expr::text(text)
        };
        // To Flink CDC, a database of MySQL is a schema, in no namespace.
        let namespace = match table.schema.is_empty() {
            true => Expr::literal(Cell::Null, NAME),
            false => text(&table.database),
        };
        for (name, value) in [
            ("__namespace_name__", namespace),
            ("__schema_name__", text(table.namespace())),
            ("__table_name__", text(&table.name)),
            ("__data_event_type__", Expr::column(width, Type::Varchar(2))),
            ("op_ts", Expr::column(width + 1, Type::BigInt)),
        ] {
            if !names.iter().any(|(known, _)| name::alike(known, name)) {
                names.push((name.to_owned(), value));
            }
        }
        Self { names, context }
    }

    fn define(&mut self, name: &str, value: Expr) {
        self.names.retain(|(known, _)| !name::alike(known, name));
        self.names.push((name.to_owned(), value));
    }

    fn named(&self, name: &Name) -> Result<Expr, ConfigError> {
        let names = self.names.iter().map(|(name, _)| name.as_str());
        Ok(self.names[find("column", name, numbered(names))?].1.clone())
    }

    fn expr(&self, term: &Expression) -> Result<Expr, ConfigError> {
        let expr = match &*term.form {
            ExpressionKind::Literal(literal) => dialect::literal(literal)?,
            ExpressionKind::Path(path) => self.named(&path[path.len() - 1])?,
            ExpressionKind::Call(name, terms) => {
                let mut args = Vec::new();
                let mut total = 0;
                for term in terms {
                    let arg = self.expr(term)?;
                    total += weight(&arg);
                    if total > limits::TRANSFORM_NODES {
                        return Err(too_large());
                    }
                    args.push(arg);
                }
                dialect::call(name, args, self.context)?
            }
            ExpressionKind::Cast(value, ty, conversion) => {
                dialect::cast(self.expr(value)?, ty, *conversion, self.context)?
            }
            ExpressionKind::Field(..) => {
                return Err(ConfigError::new("a pipeline's columns have no fields"));
            }
        };
        match weight(&expr) > limits::TRANSFORM_NODES {
            true => Err(too_large()),
            false => Ok(expr),
        }
    }

    fn condition(&self, term: &Expression) -> Result<Expr, ConfigError> {
        let expr = self.expr(term)?;
        match expr.ty {
            Type::Boolean => Ok(expr),
            other => Err(ConfigError::new(format!(
                "the filter must be BOOLEAN, not {other}"
            ))),
        }
    }
}
