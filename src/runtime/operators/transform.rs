//! A pipeline's `transform`. Unlike a script's steps, it sees the two rows of an update together.

use super::project;
use crate::expr::Expr;
use crate::format::Run;
use crate::plan::{TableTransform, Unrepeatable};
use crate::value::irregular::is_irregular;
use crate::value::{BatchContext, Cell, RecordError, RowKind, RowTag, Rows};

/// Returns the rows of the transform's schema, and how many the filter has left out.
pub fn transform(rule: &TableTransform, run: &Run, context: &mut BatchContext) -> (Rows, usize) {
    let width = run.rows.width() + 2;
    let repeatable = Unrepeatable(vec![false; width]);
    // A filter that reads the clock may have let a row in, and must not keep its delete out.
    let passes_retractions = (rule.filter.as_ref()).is_some_and(|test| repeatable.affects(test));
    let labels = ["+I", "-U", "+U", "-D"].map(|label| context.arena.add_text(label));
    let mut kept = Rows::with_capacity(width, run.rows.len());
    let computed_times = rule.computed_times();
    let mut filtered = 0;
    let mut next = 0;
    while next < run.rows.len() && !context.is_overfull(&kept) {
        let kinds = kinds_of_change(rule, &run.rows, next, context);
        let first_kept = kept.len();
        for (&kind, index) in kinds.iter().zip(next..) {
            let row = run.rows.get(index);
            if computed_times.iter().any(|&at| is_irregular(row.cells[at])) {
                let cause = "the transform computes with a date that the calendar lacks, or a time outside a day";
                context.reject(row.tag.record, "expression", RecordError::new(cause));
            }
            if context.is_bad(row.tag.record) {
                continue;
            }
            let hidden = kept.push(RowTag { kind, ..row.tag }, row.cells);
            hidden.copy_from_slice(&[labels[kind as usize], Cell::Int(run.time_of(index))]);
            let last = kept.len() - 1;
            let holds = match &rule.filter {
                None => Ok(true),
                Some(_) if passes_retractions && kind.retracts() => Ok(true),
                Some(test) if kind == RowKind::Delete && cannot_judge(test, rule, row.cells) => {
                    Ok(true)
                }
                Some(test) => test.holds(kept.get(last).cells, &mut context.arena),
            };
            match holds {
                Ok(true) => {}
                Ok(false) => {
                    kept.truncate(last);
                    filtered += 1;
                }
                Err(error) => context.reject(row.tag.record, "expression", error.within("filter")),
            }
        }
        let is_whole = kept.len() - first_kept == kinds.len();
        for index in first_kept..kept.len() {
            let kind = match kept.get(index).tag.kind {
                RowKind::UpdateBefore if !is_whole => RowKind::Delete,
                RowKind::UpdateAfter if !is_whole => RowKind::Insert,
                kind => kind,
            };
            let is_soft = kind == RowKind::Delete && rule.soft_delete;
            kept.set_kind(index, if is_soft { RowKind::Insert } else { kind });
        }
        next += kinds.len();
    }
    let rows = project(
        &rule.values,
        &rule.schema.columns,
        &repeatable,
        &kept,
        context,
    );
    (rows, filtered)
}

/// Some sources log only the key of a deleted row, and the sink may have that row whatever the filter makes of NULLs.
fn cannot_judge(filter: &Expr, rule: &TableTransform, deleted: &[Cell]) -> bool {
    let is_data =
        |position: usize| position < deleted.len() && !rule.source_key.contains(&position);
    let mut data = (0..deleted.len()).filter(|position| is_data(*position));
    data.all(|position| deleted[position].is_null())
        && !rule.soft_delete
        && !rule.source_key.is_empty()
        && filter.reads(&is_data)
        && !filter.reads(&|position| position >= deleted.len())
}

/// The kinds of the one or two rows of the change at `first`. An update of the source's key is a delete and an insert,
/// as in Flink CDC, so that a soft delete keeps the row of the old key.
fn kinds_of_change(
    rule: &TableTransform,
    rows: &Rows,
    first: usize,
    context: &BatchContext,
) -> &'static [RowKind] {
    let row = rows.get(first);
    let next = (first + 1 < rows.len()).then(|| rows.get(first + 1));
    let after = next.filter(|next| next.tag.kind == RowKind::UpdateAfter);
    match (row.tag.kind, after) {
        (RowKind::UpdateBefore, Some(after)) => {
            match (context.arena).same_key(&rule.source_key, row.cells, after.cells) {
                true => &[RowKind::UpdateBefore, RowKind::UpdateAfter],
                false => &[RowKind::Delete, RowKind::Insert],
            }
        }
        (RowKind::UpdateBefore | RowKind::Delete, _) => &[RowKind::Delete],
        (RowKind::UpdateAfter, _) => &[RowKind::UpdateAfter],
        (RowKind::Insert, _) => &[RowKind::Insert],
    }
}
