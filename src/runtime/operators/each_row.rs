use crate::value::{BatchContext, RecordError, Row, Rows};

/// Gives `step` each row of a good record, and returns the rows that it adds.
#[inline]
pub fn each_row(
    input: &Rows,
    width: usize,
    context: &mut BatchContext,
    mut step: impl FnMut(Row<'_>, &mut Rows, &mut BatchContext) -> Result<(), RecordError>,
) -> Rows {
    let mut output = Rows::with_capacity(width, input.len());
    for row in input.iter() {
        if context.is_overfull(&output) {
            break;
        } else if !context.is_bad(row.tag.record) {
            step(row, &mut output, context)
                .unwrap_or_else(|error| context.reject(row.tag.record, "expression", error));
        }
    }
    output
}
