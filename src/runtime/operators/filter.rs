use super::each_row::each_row;
use crate::expr::Expr;
use crate::plan::Unrepeatable;
use crate::value::{BatchContext, Cell, RowKind, Rows};

/// Some sources log only the key of a deleted row. So with `deletes_by_key`, a delete passes where the condition is NULL.
pub fn filter(
    condition: &Expr,
    deletes_by_key: bool,
    unrepeatable: &Unrepeatable,
    input: &Rows,
    context: &mut BatchContext,
) -> Rows {
    let passes_retractions = unrepeatable.affects(condition);
    each_row(input, input.width(), context, |row, output, context| {
        let passes = passes_retractions && row.tag.kind.retracts()
            || match condition.eval(row.cells, &mut context.arena) {
                Ok(Cell::Null) => deletes_by_key && row.tag.kind == RowKind::Delete,
                Ok(cell) => matches!(cell, Cell::Bool(true)),
                Err(error) => return Err(error.within("WHERE")),
            };
        if passes {
            output.push(row.tag, row.cells);
        }
        Ok(())
    })
}
