//! The steps that need no I/O. Each skips the rows of bad records, and marks a record bad at its first fault.
//!
//! A retraction has not met its lookups, so it passes a filter that needs them, and gets NULL for a value that does.

use crate::expr::{Expr, Node};
use crate::plan::{Unnest, Unrepeatable};
use crate::value::{BatchContext, Cell, RecordError, Row, Rows, Type};

#[inline]
fn each_row(
    input: &Rows,
    width: usize,
    work: &mut BatchContext,
    mut step: impl FnMut(Row<'_>, &mut Rows, &mut BatchContext) -> Result<(), RecordError>,
) -> Rows {
    let mut output = Rows::with_capacity(width, input.len());
    for row in input.iter() {
        if work.is_overfull(&output) {
            break;
        } else if !work.is_bad(row.tag.record) {
            step(row, &mut output, work)
                .unwrap_or_else(|error| work.reject(row.tag.record, "expression", error));
        }
    }
    output
}

pub fn filter(
    condition: &Expr,
    unrepeatable: &Unrepeatable,
    input: &Rows,
    work: &mut BatchContext,
) -> Rows {
    let passes_retractions = unrepeatable.affects(condition);
    each_row(input, input.width(), work, |row, output, work| {
        let passes = passes_retractions && row.tag.kind.retracts();
        if passes
            || condition
                .holds(row.cells, &mut work.arena)
                .map_err(|error| error.within("WHERE"))?
        {
            output.push(row.tag, row.cells);
        }
        Ok(())
    })
}

/// `names` are those of the sink's columns, if this is the last step before it.
pub fn project(
    values: &[Expr],
    names: &[String],
    unrepeatable: &Unrepeatable,
    input: &Rows,
    work: &mut BatchContext,
) -> Rows {
    let (mut copied, mut computed) = (Vec::new(), Vec::new());
    for (index, value) in values.iter().enumerate() {
        match value.node {
            Node::Column(position) => copied.push((index, position)),
            _ => computed.push((index, value, unrepeatable.affects(value))),
        }
    }
    each_row(input, values.len(), work, |row, output, work| {
        let cells = output.push(row.tag, &[]);
        copied
            .iter()
            .for_each(|&(index, position)| cells[index] = row.cells[position]);
        for &(index, value, _) in computed
            .iter()
            .filter(|(.., unrepeatable)| !(*unrepeatable && row.tag.kind.retracts()))
        {
            cells[index] =
                value
                    .eval(row.cells, &mut work.arena)
                    .map_err(|error| match names.get(index) {
                        Some(name) => error.within(format_args!("column `{name}`")),
                        None => error,
                    })?;
        }
        Ok(())
    })
}

pub fn unnest(
    unnest: &Unnest,
    unrepeatable: &Unrepeatable,
    input: &Rows,
    work: &mut BatchContext,
) -> Rows {
    let Unnest {
        collection,
        condition,
        outer,
    } = unnest;
    let passes_retractions = unrepeatable.affects_elements(unnest);
    let stride = if matches!(collection.ty, Type::Map(..)) {
        2
    } else {
        1
    };
    let spreads_rows =
        matches!(&collection.ty, Type::Array(element) if matches!(**element, Type::Row(_)));
    each_row(
        input,
        input.width() + unnest.width(),
        work,
        |row, output, work| {
            let passes = passes_retractions && row.tag.kind.retracts();
            let list = match if passes {
                Cell::Null
            } else {
                collection.eval(row.cells, &mut work.arena)?
            } {
                Cell::List(list) => list,
                _ => Default::default(),
            };
            let before = output.len();
            for start in (0..list.len()).step_by(stride) {
                if work.is_overfull(output) {
                    break;
                }
                let item = &work.arena.list(list)[start..start + stride];
                let cells = match item {
                    [Cell::List(fields)] if spreads_rows => work.arena.list(*fields),
                    _ if spreads_rows => continue,
                    _ => item,
                };
                output
                    .push(row.tag, row.cells)
                    .iter_mut()
                    .zip(cells)
                    .for_each(|(cell, value)| *cell = *value);
                let last = output.len() - 1;
                if let Some(condition) = condition
                    && !condition.holds(output.get(last).cells, &mut work.arena)?
                {
                    output.truncate(last);
                }
            }
            if output.len() == before && (*outer || passes) {
                output.push(row.tag, row.cells);
            }
            Ok(())
        },
    )
}
