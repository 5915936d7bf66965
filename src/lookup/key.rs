//! Keys as bytes that are equal exactly when the table's owner finds the keys equal.

use std::sync::Arc;

use super::join::STAGE;
use super::packed::{each_text, put_bytes, put_cell};
use super::policy::{Mode, Policy};
use super::weights::Weights;
use crate::error::ServiceError;
use crate::expr::Expr;
use crate::value::decimal::{MAX_PRECISION, Numeral};
use crate::value::{Arena, BatchContext, Cell, Decimal, RowKind, RowTag, Rows};

/// How a table compares the values of one key column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Comparison {
    Exact,
    /// Trailing blanks do not count.
    Unpadded,
    /// By the weights of a collation.
    Weighted(Arc<Weights>),
    /// Text that stands for a number, so that `007` is `7`.
    Number,
    /// Only the database can tell, for this reason. It reports a row under the key that was asked for.
    Opaque(String),
}

/// Fails if only the database can tell which keys are equal, and the cache has to.
pub fn check_comparisons(comparisons: &[Comparison], policy: &Policy) -> Result<(), ServiceError> {
    for comparison in comparisons {
        let message = match comparison {
            Comparison::Opaque(reason) if policy.follows.is_some() => format!(
                "a cache that follows changes cannot match keys as the database does: {reason}. Use plain LRU, without lookup.changes or lookup.refresh.column"
            ),
            Comparison::Opaque(reason) if policy.mode == Mode::All => format!(
                "the ALL cache cannot match keys as the database does: {reason}. Set lookup.cache-type to LRU"
            ),
            _ => continue,
        };
        return Err(ServiceError::Misconfigured(message));
    }
    Ok(())
}

/// Appends a key. Returns false, and appends nothing, if it can match nothing.
#[inline]
pub fn encode(key: &[Cell], comparisons: &[Comparison], arena: &Arena, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    let can_match = key
        .iter()
        .zip(comparisons)
        .all(|(cell, comparison)| put_part(*cell, comparison, arena, out));
    if !can_match {
        out.truncate(start);
    }
    can_match
}

#[inline]
fn put_part(cell: Cell, comparison: &Comparison, arena: &Arena, out: &mut Vec<u8>) -> bool {
    match (cell, comparison) {
        (Cell::Null, _) => return false,
        (Cell::Float(value), _) if value.is_nan() => return false,
        (Cell::Double(value), _) if value.is_nan() => return false,
        // Adding zero turns -0.0 into 0.0.
        (Cell::Float(value), _) => put_cell(Cell::Float(value + 0.0), arena, out),
        (Cell::Double(value), _) => put_cell(Cell::Double(value + 0.0), arena, out),
        (Cell::Text(span), Comparison::Unpadded) => {
            put_bytes(unpadded(arena.text(span).as_bytes()), out)
        }
        (Cell::Bytes(span), Comparison::Unpadded) => put_bytes(unpadded(arena.bytes(span)), out),
        (Cell::Text(span), Comparison::Weighted(weights)) => {
            let length = out.len();
            out.extend([0; 4]);
            weights.each(arena.text(span), |weight| out.extend(weight.to_le_bytes()));
            let bytes = (out.len() - length) as u32;
            out[length..][..4].copy_from_slice(&bytes.to_le_bytes());
        }
        (Cell::Text(span), Comparison::Number) => match exact_number(arena.text(span)) {
            Some(number) => put_cell(Cell::Decimal(number), arena, out),
            // It equals no number, but is asked for all the same, since the column may have become text.
            None => put_bytes(arena.text(span).as_bytes(), out),
        },
        (Cell::Text(_) | Cell::List(_), _) => {
            put_cell(cell, arena, out);
            each_text(&[cell], arena, &mut |text| {
                out.extend_from_slice(text.as_bytes())
            });
        }
        _ => put_cell(cell, arena, out),
    }
    true
}

/// The number that `text` spells, at the least scale that holds it.
pub fn exact_number(text: &str) -> Option<Decimal> {
    let numeral = Numeral::parse(text.trim_ascii()).ok()?;
    (0..=MAX_PRECISION).find_map(|scale| match numeral.at_scale(scale)? {
        (unscaled, true) => Some(Decimal::new(unscaled, scale)),
        _ => None,
    })
}

pub fn unpadded(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes
        .iter()
        .rposition(|byte| *byte != b' ')
        .map_or(0, |last| last + 1)]
}

/// The key of each row of a batch.
pub struct Keys {
    /// What the bytes were encoded for.
    pub comparisons: Arc<[Comparison]>,
    width: usize,
    cells: Vec<Cell>,
    bytes: Vec<u8>,
    /// Where each key starts, and where the last one ends. A row that is not looked up has no bytes.
    bounds: Vec<usize>,
    present: usize,
}

impl Keys {
    pub fn of(
        rows: &Rows,
        parts: &[Expr],
        comparisons: &Arc<[Comparison]>,
        work: &mut BatchContext,
    ) -> Self {
        let width = parts.len();
        let mut cells = vec![Cell::Null; rows.len() * width];
        let mut bytes = Vec::with_capacity(cells.len() * 8);
        let mut bounds = Vec::with_capacity(rows.len() + 1);
        let mut present = 0;
        bounds.push(0);
        for (index, row) in rows.iter().enumerate() {
            if !row.tag.kind.retracts() && !work.is_bad(row.tag.record) {
                let key = &mut cells[index * width..][..width];
                for (cell, part) in key.iter_mut().zip(parts) {
                    match part.eval(row.cells, &mut work.arena) {
                        Ok(value) => *cell = value,
                        Err(error) => work.reject(row.tag.record, STAGE, error),
                    }
                }
                present += usize::from(encode(key, comparisons, &work.arena, &mut bytes));
            }
            bounds.push(bytes.len());
        }
        Self {
            comparisons: comparisons.clone(),
            width,
            cells,
            bytes,
            bounds,
            present,
        }
    }

    /// How many rows have a key to look up.
    pub fn present(&self) -> usize {
        self.present
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        self.bounds
            .windows(2)
            .map(|bounds| Some(&self.bytes[bounds[0]..bounds[1]]).filter(|key| !key.is_empty()))
    }

    pub fn cells(&self, row: usize) -> &[Cell] {
        &self.cells[row * self.width..][..self.width]
    }
}

/// Keys as values, which outlive the batch or record that they came from.
#[derive(Clone, Default)]
pub struct KeyList {
    pub rows: Rows,
    pub arena: Arena,
}

impl KeyList {
    pub fn push(&mut self, key: &[Cell], arena: &Arena) {
        if self.rows.is_empty() {
            self.rows = Rows::with_capacity(key.len(), 0);
        }
        let tag = RowTag {
            record: 0,
            kind: RowKind::Insert,
        };
        for (copy, cell) in self.rows.push(tag, &[]).iter_mut().zip(key) {
            *copy = self.arena.import(*cell, arena);
        }
    }

    pub fn extend(&mut self, other: &Self) {
        for row in other.rows.iter() {
            self.push(row.cells, &other.arena);
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn size(&self) -> usize {
        self.rows.size() + self.arena.size()
    }
}
