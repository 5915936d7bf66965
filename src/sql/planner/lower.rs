//! Outputs to a plan: shares sources, lookups and sinks, drops what nothing reads, and numbers the cells that remain.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use super::insert::Output;
use super::relation::{Action, Lookup, TableUse, UnionArm, moved, visit_columns};
use super::unnest::element_fields;
use crate::expr::Expr;
use crate::plan::{self, Branch, Join, Plan, Source, Step, Table, Unnest};
use crate::settings::ConfigError;
use crate::value::Type;

/// A table that is read in one way, and the columns that any of its readers needs.
struct SharedRead {
    table: TableUse,
    access: Access,
    columns: BTreeSet<usize>,
}

/// How a lookup finds its rows. A source or sink has the default.
#[derive(Default, PartialEq)]
struct Access {
    keys: Vec<usize>,
    scans_once: bool,
}

#[derive(Default)]
struct Readers(Vec<SharedRead>);

impl Readers {
    fn index(&mut self, table: &TableUse, access: Access) -> usize {
        self.0
            .iter()
            .position(|shared| shared.table == *table && shared.access == access)
            .unwrap_or_else(|| {
                self.0.push(SharedRead {
                    table: table.clone(),
                    access,
                    columns: BTreeSet::new(),
                });
                self.0.len() - 1
            })
    }
}

#[derive(Default)]
struct Lowering {
    sources: Readers,
    lookups: Readers,
}

pub fn lower<'a>(
    mut outputs: Vec<Output>,
    declared: impl Iterator<Item = &'a Rc<Table>>,
) -> Result<Plan, ConfigError> {
    let mut lowering = Lowering::default();
    let live = outputs
        .iter_mut()
        .map(|output| lowering.note_uses(&mut output.arm))
        .collect::<Result<Vec<_>, _>>()?;
    let mut plan = Plan::default();
    let columns = |shared: &SharedRead| shared.columns.iter().copied().collect();
    for shared in &lowering.sources.0 {
        plan.sources.push(Source {
            discovery: None,
            table: shared.table.to_table(),
            columns: columns(shared),
            branches: Vec::new(),
        });
    }
    for shared in &lowering.lookups.0 {
        plan.lookups.push(plan::Lookup {
            table: shared.table.to_table(),
            keys: shared.access.keys.clone(),
            scans_once: shared.access.scans_once,
            columns: columns(shared),
        });
    }
    let mut sinks = Readers::default();
    for (output, live) in outputs.into_iter().zip(live) {
        let sink = sinks.index(&output.sink, Access::default());
        if sink == plan.sinks.len() {
            plan.sinks.push(sink_table(&output));
        }
        let (source, steps) = lowering.steps(output.arm, &live);
        plan.sources[source].branches.push(Branch { steps, sink });
    }
    let used = || {
        [&lowering.sources, &lowering.lookups, &sinks]
            .into_iter()
            .flat_map(|readers| &readers.0)
    };
    let unused =
        declared.filter(|table| !used().any(|shared| Rc::ptr_eq(&shared.table.table, table)));
    plan.unused = unused.map(|table| (**table).clone()).collect();
    Ok(plan)
}

fn sink_table(output: &Output) -> Table {
    let table = output.sink.to_table();
    Table {
        columns: output
            .columns
            .iter()
            .map(|index| table.columns[*index].clone())
            .collect(),
        primary_key: table
            .primary_key
            .iter()
            .filter_map(|key| output.columns.binary_search(key).ok())
            .collect(),
        ..table
    }
}

fn without_key(lookup: &Lookup) -> ConfigError {
    let help = "ON needs an `=` between a plain column of the lookup table and a value of the stream; \
                    put any CAST or function on the stream's side, and use two joins in place of OR";
    ConfigError::new(format!(
        "the join with `{}` has no key",
        lookup.table.table.name
    ))
    .help(help)
    .at(lookup.span.clone())
}

fn access(lookup: &Lookup) -> Access {
    Access {
        keys: lookup.keys.iter().map(|(column, _)| *column).collect(),
        scans_once: lookup.scans_once,
    }
}

impl Lowering {
    /// Returns, for each position of the arm's row, whether anything reads it.
    fn note_uses(&mut self, arm: &mut UnionArm) -> Result<Vec<bool>, ConfigError> {
        let mut live = vec![false; arm.width()];
        let mark = |live: &mut [bool], expr: &Expr| {
            visit_columns(expr, &mut |position| live[position] = true)
        };
        arm.values
            .iter()
            .for_each(|value| mark(&mut live, &value.expr));
        for stage in arm.stages.iter().rev() {
            stage
                .filters
                .iter()
                .for_each(|filter| mark(&mut live, filter));
            if !matches!(stage.action, Action::Compute(_)) || live[stage.positions.start] {
                stage.exprs().for_each(|expr| mark(&mut live, expr));
            }
        }
        for stage in &mut arm.stages {
            let (readers, table, access) = match &mut stage.action {
                Action::Scan(table) => (&mut self.sources, &*table, Access::default()),
                Action::Lookup(lookup) if lookup.keys.is_empty() => {
                    return Err(without_key(lookup));
                }
                Action::Lookup(lookup) => {
                    lookup.keys.sort_by_key(|(column, _)| *column);
                    (&mut self.lookups, &lookup.table, access(lookup))
                }
                Action::Compute(_) | Action::Unnest(_) => continue,
            };
            let index = readers.index(table, access);
            let cells = live[stage.positions.clone()].iter().enumerate();
            readers.0[index].columns.extend(
                cells
                    .filter(|(_, is_live)| **is_live)
                    .map(|(column, _)| column),
            );
        }
        Ok(live)
    }

    /// Returns the index of the arm's source too.
    fn steps(&mut self, arm: UnionArm, live: &[bool]) -> (usize, Vec<Step>) {
        let mut row = Layout {
            cells: vec![0; arm.width()],
            types: Vec::new(),
        };
        let mut source = 0;
        let mut steps = Vec::new();
        for stage in arm.stages {
            let start = stage.positions.start;
            match stage.action {
                Action::Scan(table) => {
                    source = self.sources.index(&table, Access::default());
                    row.append_columns(&self.sources.0[source], start);
                }
                Action::Compute(_) if !live[start] => {}
                Action::Compute(expr) => {
                    let kept = row
                        .types
                        .iter()
                        .enumerate()
                        .map(|(cell, ty)| Expr::column(cell, ty.clone()));
                    steps.push(Step::Project(
                        kept.chain([row.span(expr.clone())]).collect(),
                    ));
                    row.append(start, expr.ty);
                }
                Action::Unnest(Unnest {
                    collection,
                    condition,
                    outer,
                }) => {
                    row.append_elements(&collection.ty, stage.positions);
                    let condition = condition.map(|condition| row.span(condition));
                    steps.push(Step::Unnest(Unnest {
                        collection: row.span(collection),
                        condition,
                        outer,
                    }));
                }
                Action::Lookup(join) => {
                    let lookup = self.lookups.index(&join.table, access(&join));
                    row.append_columns(&self.lookups.0[lookup], start);
                    let keys = join
                        .keys
                        .into_iter()
                        .map(|(_, key)| row.span(key))
                        .collect();
                    let condition = join.condition.map(|condition| row.span(condition));
                    let outer = join.outer;
                    let retry_on_miss = join.retry_on_miss;
                    steps.push(Step::Join(Join {
                        lookup,
                        keys,
                        condition,
                        outer,
                        retry_on_miss,
                    }));
                }
            }
            steps.extend(
                stage
                    .filters
                    .into_iter()
                    .map(|filter| Step::Filter(row.span(filter))),
            );
        }
        steps.push(Step::Project(
            arm.values
                .into_iter()
                .map(|value| row.span(value.expr))
                .collect(),
        ));
        (source, steps)
    }
}

/// The row as it is at run time.
struct Layout {
    /// The cell of each position in the arm that has one.
    cells: Vec<usize>,
    types: Vec<Type>,
}

impl Layout {
    fn append(&mut self, position: usize, ty: Type) {
        self.cells[position] = self.types.len();
        self.types.push(ty);
    }

    fn append_columns(&mut self, shared: &SharedRead, start: usize) {
        for column in &shared.columns {
            self.append(
                start + column,
                shared.table.table.columns[*column].ty.clone(),
            );
        }
    }

    fn append_elements(&mut self, collection: &Type, positions: Range<usize>) {
        let fields = element_fields(collection, "").unwrap_or_default();
        positions
            .zip(fields)
            .for_each(|(position, field)| self.append(position, field.ty));
    }

    fn span(&self, expr: Expr) -> Expr {
        moved(expr, &|position| self.cells[position])
    }
}
