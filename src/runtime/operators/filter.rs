use super::each_row::each_row;
use crate::expr::Expr;
use crate::plan::Unrepeatable;
use crate::value::{BatchContext, Rows};

pub fn filter(
    condition: &Expr,
    unrepeatable: &Unrepeatable,
    input: &Rows,
    context: &mut BatchContext,
) -> Rows {
    let passes_retractions = unrepeatable.affects(condition);
    each_row(input, input.width(), context, |row, output, context| {
        let passes = passes_retractions && row.tag.kind.retracts();
        if passes
            || condition
                .holds(row.cells, &mut context.arena)
                .map_err(|error| error.within("WHERE"))?
        {
            output.push(row.tag, row.cells);
        }
        Ok(())
    })
}
