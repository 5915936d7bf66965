use super::each_row::each_row;
use crate::expr::{Expr, Node};
use crate::plan::Unrepeatable;
use crate::schema::Column;
use crate::value::{BatchContext, Rows};

/// `sink_columns` name the values in errors, if this is the last step before it.
pub fn project(
    values: &[Expr],
    sink_columns: &[Column],
    unrepeatable: &Unrepeatable,
    input: &Rows,
    context: &mut BatchContext,
) -> Rows {
    let mut copied = Vec::new();
    let mut computed = Vec::new();
    for (index, value) in values.iter().enumerate() {
        match value.node {
            Node::Column(position) => copied.push((index, position)),
            _ => computed.push((index, value, unrepeatable.affects(value))),
        }
    }
    each_row(input, values.len(), context, |row, output, context| {
        let cells = output.push(row.tag, &[]);
        copied
            .iter()
            .for_each(|&(index, position)| cells[index] = row.cells[position]);
        for &(index, value, _) in computed
            .iter()
            .filter(|(.., unrepeatable)| !(*unrepeatable && row.tag.kind.retracts()))
        {
            cells[index] = value.eval(row.cells, &mut context.arena).map_err(|error| {
                match sink_columns.get(index) {
                    Some(column) => error.within(format_args!("column `{}`", column.name)),
                    None => error,
                }
            })?;
        }
        Ok(())
    })
}
