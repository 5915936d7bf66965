//! Lookup joins.

use super::conditions::Condition;
use super::hints::LookupHints;
use super::query::{Joined, WithQueries};
use super::relation::{Action, Lookup, Relation, Stage, TableUse, UnionArm, Value, moved};
use super::scope::{Label, Scope, find, labels, numbered};
use super::{Planner, check_count};
use crate::expr::{self, Expr, Node};
use crate::plan::RetryOnMiss;
use crate::settings::ConfigError;
use crate::sql::limits;
use crate::sql::syntax::tree::{Expression, Join, Name, Rows};
use crate::value::Cell;

/// When a join reads its table.
#[derive(Clone, Copy)]
enum Reading {
    AsOfNow(Option<RetryOnMiss>),
    /// At start, as Flink does for a JOIN without FOR SYSTEM_TIME AS OF.
    Once,
}

impl Planner {
    pub fn join(
        &mut self,
        left: &mut Joined,
        join: &Join,
        named: &WithQueries,
        hints: &mut LookupHints,
    ) -> Result<(), ConfigError> {
        let operand = &join.operand;
        if let Some(name) = operand.name()
            && left
                .labels
                .iter()
                .any(|label| label.table.as_ref() == Some(&name.text))
        {
            let error = ConfigError::new(format!(
                "two tables of this query are called `{}`",
                name.text
            ));
            return Err(error
                .help("give one of them an alias with AS")
                .at(name.span.clone()));
        }
        match &operand.rows {
            Rows::Unnest(collection) => self.unnest(left, join, collection)?,
            Rows::Named {
                name,
                as_of: Some(time),
                ..
            } => {
                let right = self.operand(operand, named)?;
                self.check_time(left, time)?;
                let retry = hints.retry_for([name, operand.name().unwrap_or(name)]);
                let table = single_table(&right).ok_or_else(|| not_one_table(name))?;
                self.lookup_join(left, &right, table, join, Reading::AsOfNow(retry))?;
            }
            _ => {
                let right = self.operand(operand, named)?;
                let table = single_table(&right).filter(|table| !is_topic(table));
                let table = table.ok_or_else(|| two_streams(left, join))?;
                self.lookup_join(left, &right, table, join, Reading::Once)?;
            }
        }
        check_count(left.labels.len(), limits::COLUMNS, "columns", &operand.span)
    }

    fn lookup_join(
        &self,
        left: &mut Joined,
        right: &Relation,
        table: &TableUse,
        join: &Join,
        reading: Reading,
    ) -> Result<(), ConfigError> {
        let operand = &join.operand;
        let filters = &right.arms[0].stages[0].filters;
        let values = &right.arms[0].values;
        let outer = join.outer;
        let span = operand.span.clone();
        let lookup = Lookup {
            table: table.clone(),
            keys: Vec::new(),
            condition: None,
            outer,
            retry_on_miss: match reading {
                Reading::AsOfNow(retry) => retry,
                Reading::Once => None,
            },
            scans_once: matches!(reading, Reading::Once),
            span,
        };
        let first = left.labels.len();
        left.labels
            .extend(labels(operand.name(), right.names.iter().cloned()));
        let shared = join
            .using
            .iter()
            .map(|name| shared_column(&left.labels, first, name));
        let shared = shared.collect::<Result<Vec<_>, _>>()?;
        for arm in &mut left.arms {
            self.spend(right.weight(), &operand.span)?;
            let start = arm.width();
            let shifted = |expr: &Expr| moved(expr.clone(), &|position| start + position);
            arm.values
                .extend(values.iter().map(|value| Value::from(shifted(&value.expr))));
            let scope = Scope {
                planner: self,
                labels: &left.labels,
                values: &arm.values,
            };
            let mut conditions: Vec<_> = filters
                .iter()
                .map(|test| Condition {
                    test: shifted(test),
                    sides: None,
                })
                .collect();
            for (pair, name) in shared.iter().zip(&join.using) {
                let sides = pair.map(|index| arm.values[index].expr.clone());
                conditions.push(
                    self.equality(sides)
                        .map_err(|error| error.at(name.span.clone()))?,
                );
            }
            conditions.extend(self.conditions(scope, join.on.as_ref())?);
            self.look_up(arm, lookup.clone(), conditions, first)?;
        }
        left.put_first(&shared);
        Ok(())
    }

    /// The arm's values from `first` on are the lookup's.
    fn look_up(
        &self,
        arm: &mut UnionArm,
        mut lookup: Lookup,
        conditions: Vec<Condition>,
        first: usize,
    ) -> Result<(), ConfigError> {
        let start = arm.width();
        let cells = lookup.table.table.columns.len();
        if lookup.outer {
            let others = conditions
                .into_iter()
                .filter(|condition| !self.add_key(&mut lookup, start, condition));
            lookup.condition = self.all_of(others.map(|condition| condition.test))?;
            // Without a key here, WHERE has to give one, and then no miss remains.
            if let Some((index, _)) = lookup.keys.first() {
                let key =
                    Expr::column(start + index, lookup.table.table.columns[*index].ty.clone());
                for value in arm.values[first..]
                    .iter_mut()
                    .filter(|value| !matches!(value.expr.node, Node::Column(_)))
                {
                    value.expr = self.null_on_a_miss(&value.expr, &key)?;
                }
            }
            arm.push(Action::Lookup(lookup), cells);
        } else {
            arm.push(Action::Lookup(lookup), cells);
            conditions
                .into_iter()
                .for_each(|condition| self.apply(arm, condition));
        }
        arm.settle();
        Ok(())
    }

    /// A computed column is NULL where no row matched. Only there is a key NULL, since NULL matches nothing.
    fn null_on_a_miss(&self, value: &Expr, key: &Expr) -> Result<Expr, ConfigError> {
        let missed = expr::call("IS NULL", vec![key.clone()], &self.context)?;
        expr::call(
            "CASE",
            vec![
                missed,
                Expr::literal(Cell::Null, value.ty.clone()),
                value.clone(),
            ],
            &self.context,
        )
    }

    fn check_time(&self, left: &Joined, time: &Expression) -> Result<(), ConfigError> {
        for arm in &left.arms {
            if !(Scope {
                planner: self,
                labels: &left.labels,
                values: &arm.values,
            })
            .value(time)?
            .is_proctime
            {
                let help = format!(
                    "enrichd reads a table as it is now: write {}",
                    as_of_clause(left)
                );
                let error = ConfigError::new(
                    "an event-time join is not supported, and this is not a PROCTIME() column",
                );
                return Err(error.help(help).at(time.span.clone()));
            }
        }
        Ok(())
    }
}

impl Joined {
    /// `*` lists each USING column once, and before the others.
    fn put_first(&mut self, shared: &[[usize; 2]]) {
        fn reorder<T>(items: &mut Vec<T>, shared: &[[usize; 2]]) {
            let mut numbered: Vec<_> = items.drain(..).enumerate().collect();
            numbered.sort_by_key(|(index, _)| {
                shared
                    .iter()
                    .position(|[left, _]| left == index)
                    .unwrap_or(usize::MAX)
            });
            items.extend(numbered.into_iter().map(|(_, item)| item));
        }
        shared
            .iter()
            .for_each(|[_, right]| self.labels[*right].hidden = true);
        reorder(&mut self.labels, shared);
        self.arms
            .iter_mut()
            .for_each(|arm| reorder(&mut arm.values, shared));
    }
}

/// The labels that a name in USING means: one before `first`, and one from there on.
fn shared_column(labels: &[Label], first: usize, name: &Name) -> Result<[usize; 2], ConfigError> {
    let visible = numbered(labels.iter().map(|label| label.column.as_str()))
        .filter(|(_, at)| !labels[*at].hidden);
    let side = |is_left| {
        find(
            "column",
            name,
            visible
                .clone()
                .filter(move |(_, at)| (*at < first) == is_left),
        )
    };
    Ok([side(true)?, side(false)?])
}

/// The table that `rows` are, or that they only select from.
fn single_table(rows: &Relation) -> Option<&TableUse> {
    if let [arm] = &rows.arms[..]
        && let [
            Stage {
                action: Action::Scan(table),
                ..
            },
        ] = &arm.stages[..]
    {
        return Some(table);
    }
    None
}

/// As the script declares it. If a setting makes it one later, its connector refuses to be scanned once.
fn is_topic(table: &TableUse) -> bool {
    let mut options = table.table.options.iter().chain(&table.hint);
    let connector = options.rfind(|setting| setting.is("connector"));
    connector.is_some_and(|setting| setting.value.to_ascii_lowercase().contains("kafka"))
}

fn not_one_table(view: &Name) -> ConfigError {
    let error = ConfigError::new(format!(
        "the view `{}` does more than select from one table",
        view.text
    ));
    error
        .help("look up each table in a join of its own")
        .at(view.span.clone())
}

fn as_of_clause(left: &Joined) -> String {
    let time = match left
        .labels
        .iter()
        .zip(&left.arms[0].values)
        .find(|(_, value)| value.is_proctime)
    {
        Some((
            Label {
                table: Some(table),
                column,
                ..
            },
            _,
        )) => format!("{table}.{column}"),
        Some((label, _)) => label.column.clone(),
        None => "PROCTIME()".to_owned(),
    };
    format!("`FOR SYSTEM_TIME AS OF {time}`")
}

fn two_streams(left: &Joined, join: &Join) -> ConfigError {
    let help = match &join.operand.rows {
        Rows::Named { name, .. } => format!(
            "put the stream first; to look rows up, add {} after `{}`",
            as_of_clause(left),
            name.text
        ),
        _ => format!(
            "to look rows up, join a table or view by its name, followed by {}",
            as_of_clause(left)
        ),
    };
    ConfigError::new("a join of two streams is not supported")
        .help(help)
        .at(join.operand.span.clone())
}
