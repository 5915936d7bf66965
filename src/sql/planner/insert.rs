//! A query's rows bound to a sink.

use std::collections::HashSet;
use std::rc::Rc;

use super::relation::{Relation, TableUse, UnionArm, Value};
use super::scope::{distinct, find, numbered};
use super::{Planner, check_count};
use crate::expr::{self, Conversion, Expr};
use crate::plan::Table;
use crate::schema::Column;
use crate::settings::{ConfigError, Origin, Setting, Span};
use crate::sql::limits;
use crate::sql::syntax::tree::{ColumnDefinition, Insert, Name, Query};
use crate::value::{Cell, Type};

/// An arm whose values are a sink's columns. Each stage's filters have become one.
pub struct Output {
    pub arm: UnionArm,
    pub sink: TableUse,
    /// The indexes of the table's columns that are written.
    pub columns: Vec<usize>,
}

impl Planner {
    pub fn insert(&mut self, insert: &Insert) -> Result<(), ConfigError> {
        self.catalog.table(&insert.table)?;
        let rows = self.query(&insert.query, &[])?;
        self.write(rows, &insert.table, &insert.options, &insert.columns)
    }

    /// A bare SELECT writes to a `print` table of its own.
    pub fn print(&mut self, query: &Query) -> Result<(), ConfigError> {
        let rows = self.query(query, &[])?;
        let span = query.span.clone();
        let sinks = self.outputs.iter().map(|output| &output.sink.table);
        let name = distinct(
            "result",
            &mut sinks
                .chain(self.catalog.tables())
                .map(|table| table.name.to_lowercase())
                .collect(),
        );
        let connector = Setting {
            key: "connector".into(),
            value: "print".into(),
            origin: Origin::Job(span.clone()),
        };
        let columns = columns_for(&rows, &span);
        let all: Vec<_> = (0..columns.len()).collect();
        let table = Table {
            name,
            columns,
            options: vec![connector],
            span,
            ..Table::default()
        };
        self.add_outputs(
            rows,
            &TableUse {
                table: Rc::new(table),
                hint: Vec::new(),
            },
            &all,
            &all,
            &query.span,
        )
    }

    /// `listed` is the INSERT's column list, which may be empty.
    pub fn write(
        &mut self,
        rows: Relation,
        name: &Name,
        hint: &[Setting],
        listed: &[Name],
    ) -> Result<(), ConfigError> {
        let declared = self.catalog.table(name)?;
        let is_virtual = declared
            .schema
            .columns
            .iter()
            .filter_map(|column| match column {
                ColumnDefinition::Stored { is_virtual, .. } => Some(*is_virtual),
                ColumnDefinition::Computed(..) => None,
            });
        let written: Vec<_> = is_virtual
            .zip(0..)
            .filter(|(is_virtual, _)| !is_virtual)
            .map(|(_, index)| index)
            .collect();
        let sink = TableUse {
            table: declared.table.clone(),
            hint: hint.to_vec(),
        };
        let mut targets = if listed.is_empty() {
            written.clone()
        } else {
            Vec::new()
        };
        for column in listed {
            let names = numbered(sink.table.columns.iter().map(|column| column.name.as_str()));
            let index = find(
                "writable column",
                column,
                names.filter(|(_, index)| written.binary_search(index).is_ok()),
            )?;
            if targets.contains(&index) {
                return Err(
                    ConfigError::new(format!("`{}` is listed twice", column.text))
                        .at(column.span.clone()),
                );
            }
            targets.push(index);
        }
        if targets.len() != rows.names.len() {
            let message = format!(
                "the query has {} columns, and `{}` takes {}",
                rows.names.len(),
                name.text,
                targets.len()
            );
            let wanted: Vec<_> = targets
                .iter()
                .map(|index| sink.table.columns[*index].name.as_str())
                .collect();
            let help = format!(
                "columns match by position: ({}) into ({})",
                rows.names.join(", "),
                wanted.join(", ")
            );
            return Err(ConfigError::new(message).help(help).at(name.span.clone()));
        }
        self.add_outputs(rows, &sink, &written, &targets, &name.span)
    }

    /// `targets` has the table's column for each column of `rows`. The others of `written` get NULL.
    fn add_outputs(
        &mut self,
        rows: Relation,
        sink: &TableUse,
        written: &[usize],
        targets: &[usize],
        span: &Span,
    ) -> Result<(), ConfigError> {
        check_count(
            self.outputs.len() + rows.arms.len(),
            limits::BRANCHES,
            "branches",
            span,
        )?;
        self.spend(rows.arms.len() * written.len(), span)?;
        for mut arm in rows.arms {
            for stage in &mut arm.stages {
                stage.filters = self.all_of(stage.filters.drain(..))?.into_iter().collect();
            }
            let mut given = vec![None; sink.table.columns.len()];
            for ((value, name), target) in arm.values.into_iter().zip(&rows.names).zip(targets) {
                given[*target] = Some((value.expr, name.as_str()));
            }
            let values = written
                .iter()
                .map(|index| self.assigned(given[*index].take(), &sink.table.columns[*index]));
            let values = values
                .collect::<Result<_, _>>()
                .map_err(|error| error.at(span.clone()))?;
            self.outputs.push(Output {
                arm: UnionArm { values, ..arm },
                sink: sink.clone(),
                columns: written.to_vec(),
            });
        }
        Ok(())
    }

    fn assigned(&self, given: Option<(Expr, &str)>, column: &Column) -> Result<Value, ConfigError> {
        match given {
            Some((value, name)) => {
                expr::convert(value, &column.ty, Conversion::Assign, &self.context)
                    .map(Value::from)
                    .map_err(|error| {
                        let message = format!(
                            "`{name}` cannot go into the column `{}`: {}",
                            column.name, error.message
                        );
                        ConfigError { message, ..error }
                    })
            }
            None if column.not_null => Err(ConfigError::new(format!(
                "the column `{}` is NOT NULL, and the INSERT leaves it out",
                column.name
            ))),
            None => Ok(Expr::literal(Cell::Null, column.ty.clone()).into()),
        }
    }
}

/// Columns that can hold `rows`.
pub fn columns_for(rows: &Relation, span: &Span) -> Vec<Column> {
    let mut taken = HashSet::new();
    let column = |(name, ty): (&String, &Type)| {
        let name = distinct(name, &mut taken);
        let ty = if *ty == Type::Null {
            Type::STRING
        } else {
            ty.clone()
        };
        Column {
            span: span.clone(),
            ..Column::new(name, ty)
        }
    };
    rows.names.iter().zip(rows.types()).map(column).collect()
}
