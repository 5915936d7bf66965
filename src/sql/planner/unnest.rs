//! A join with UNNEST.

use super::Planner;
use super::query::{Joined, renamed};
use super::relation::{Action, Value};
use super::scope::{Scope, labels};
use crate::expr::Expr;
use crate::plan::Unnest;
use crate::settings::ConfigError;
use crate::sql::syntax::tree::{Expression, Join};
use crate::value::{Field, Type};

impl Planner {
    pub fn unnest(
        &self,
        left: &mut Joined,
        join: &Join,
        term: &Expression,
    ) -> Result<(), ConfigError> {
        if let Some(name) = join.using.first() {
            return Err(ConfigError::new("UNNEST takes ON, not USING").at(name.span.clone()));
        }
        let collections = left.arms.iter().map(|arm| Scope {
            planner: self,
            labels: &left.labels,
            values: &arm.values,
        });
        let collections = collections
            .map(|scope| scope.expr(term))
            .collect::<Result<Vec<_>, _>>()?;
        let ty = &collections[0].ty;
        let fields = element_fields(ty, join.operand.name().map_or("EXPR$0", |name| &name.text))
            .ok_or_else(|| {
                ConfigError::new(format!("UNNEST needs an ARRAY or a MAP, not {ty}"))
                    .at(term.span.clone())
            })?;
        let mut names = fields.iter().map(|field| field.name.clone()).collect();
        if let Some(alias) = &join.operand.alias {
            names = renamed(names, &alias.name, &alias.columns)?;
        }
        left.labels.extend(labels(join.operand.name(), names));

        for (arm, collection) in left.arms.iter_mut().zip(collections) {
            let cells = (arm.width()..).zip(&fields);
            arm.values
                .extend(cells.map(|(position, field)| {
                    Value::from(Expr::column(position, field.ty.clone()))
                }));
            let scope = Scope {
                planner: self,
                labels: &left.labels,
                values: &arm.values,
            };
            let mut conditions = self.conditions(scope, join.on.as_ref())?;
            let condition = if join.outer {
                self.all_of(conditions.drain(..).map(|condition| condition.test))?
            } else {
                None
            };
            let collection = crate::expr::in_flink_order(collection);
            arm.push(
                Action::Unnest(Unnest {
                    collection,
                    condition,
                    outer: join.outer,
                }),
                fields.len(),
            );
            conditions
                .into_iter()
                .for_each(|condition| self.apply(arm, condition));
        }
        Ok(())
    }
}

/// The columns that UNNEST makes of a collection. An array's plain element is called `name`.
pub fn element_fields(collection: &Type, name: &str) -> Option<Vec<Field>> {
    match collection {
        Type::Array(element) => Some(match &**element {
            Type::Row(fields) => fields.clone(),
            other => vec![Field::new(name, other.clone())],
        }),
        Type::Map(key, value) => Some(vec![
            Field::new("KEY", (**key).clone()),
            Field::new("VALUE", (**value).clone()),
        ]),
        _ => None,
    }
}
