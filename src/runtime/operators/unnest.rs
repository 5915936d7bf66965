use super::each_row::each_row;
use crate::plan::{Unnest, Unrepeatable};
use crate::value::{BatchContext, Cell, Rows, Type};

pub fn unnest(
    unnest: &Unnest,
    unrepeatable: &Unrepeatable,
    input: &Rows,
    context: &mut BatchContext,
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
        context,
        |row, output, context| {
            let passes = passes_retractions && row.tag.kind.retracts();
            let list = match if passes {
                Cell::Null
            } else {
                collection.eval(row.cells, &mut context.arena)?
            } {
                Cell::List(list) => list,
                _ => Default::default(),
            };
            let before = output.len();
            for start in (0..list.len()).step_by(stride) {
                if context.is_overfull(output) {
                    break;
                }
                let item = &context.arena.list(list)[start..start + stride];
                let cells = match item {
                    [Cell::List(fields)] if spreads_rows => context.arena.list(*fields),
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
                    && !condition.holds(output.get(last).cells, &mut context.arena)?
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
