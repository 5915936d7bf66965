//! Turns rows and their packed matches into joined rows.

use super::metrics::Metrics;
use super::packed;
use crate::plan::Join;
use crate::value::{Arena, BatchContext, RecordError, Row, Rows};

/// The stage that a dead letter names.
pub const STAGE: &str = "lookup";

/// `matches` has one entry per row, which is empty where there is no match.
pub fn emit(
    join: &Join,
    rows: &Rows,
    matches: &[&[u8]],
    width: usize,
    work: &mut BatchContext,
    metrics: &Metrics,
) -> Rows {
    let mut joined = Rows::with_capacity(rows.width() + width, rows.len());
    let mut unmatched = 0;
    for (row, mut matches) in rows.iter().zip(matches.iter().copied()) {
        if work.is_bad(row.tag.record) {
            continue;
        }
        let before = joined.len();
        while !matches.is_empty() {
            if let Err(error) = add_match(join, row, matches, &mut joined, &mut work.arena) {
                work.reject(row.tag.record, STAGE, error);
                joined.truncate(before);
                break;
            }
            if work.is_overfull(&joined) {
                return joined;
            }
            matches = packed::rest(matches);
        }
        if joined.len() == before && !work.is_bad(row.tag.record) {
            let retracts = row.tag.kind.retracts();
            unmatched += u64::from(!retracts);
            if join.outer || retracts {
                joined.push(row.tag, row.cells);
            }
        }
    }
    metrics.unmatched.inc_by(unmatched);
    joined
}

#[inline]
fn add_match(
    join: &Join,
    row: Row,
    packed: &[u8],
    joined: &mut Rows,
    arena: &mut Arena,
) -> Result<(), RecordError> {
    let index = joined.len();
    packed::unpack(packed, joined.push(row.tag, row.cells), arena)?;
    if let Some(condition) = &join.condition
        && !condition.holds(joined.get(index).cells, arena)?
    {
        joined.truncate(index);
    }
    Ok(())
}
