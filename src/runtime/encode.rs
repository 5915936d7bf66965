//! The last step: the rows that reach a sink become one chunk.

use std::cell::Cell;

use crate::format::{not_null_columns, require_values};
use crate::schema::TableSchema;
use crate::sink::{Changes, Chunk, Encoder};
use crate::value::{BatchContext, RecordError, Row, RowKind};

/// A sink's encoder for one schema and destination, with the rules that its rows must meet.
pub struct BoundSink {
    table: String,
    encoder: Box<dyn Encoder>,
    not_null: Vec<(usize, String)>,
    changes: Changes,
    key: Vec<usize>,
    /// Whether a row without a key can be found again by its values.
    pub finds_by_values: bool,
    /// Of the last chunk, to size the next.
    pub bytes_per_row: Cell<usize>,
}

impl BoundSink {
    pub fn new(
        table: String,
        schema: &TableSchema,
        changes: Changes,
        encoder: Box<dyn Encoder>,
    ) -> Self {
        Self {
            table,
            encoder,
            not_null: not_null_columns(schema.columns.iter()),
            changes,
            key: schema.primary_key.clone(),
            finds_by_values: false,
            bytes_per_row: Cell::new(0),
        }
    }

    fn check(&self, row: Row<'_>) -> Result<(), RecordError> {
        if !row.tag.kind.retracts() {
            return require_values(&self.not_null, row.cells);
        }
        match self.changes {
            Changes::Keyed if self.key.is_empty() && !self.finds_by_values => {
                Err(RecordError::refused(format!(
                    "table {} has no primary key, so its updates and deletes cannot be applied",
                    self.table
                )))
            }
            _ => Ok(()),
        }
    }
}

/// Adds the rows of good records to `chunk`. With `drops_null_rows`, a NULL in a NOT NULL column drops just its row.
/// `time_of` tells when the source made a record's change. Returns how many rows were dropped.
pub fn encode<'a>(
    rows: impl Iterator<Item = (Row<'a>, &'a BoundSink)>,
    time_of: impl Fn(u32) -> i64,
    drops_null_rows: bool,
    chunk: &mut Chunk,
    context: &mut BatchContext,
) -> usize {
    let mut rows = rows.peekable();
    let mut dropped = 0;
    let mut before = None;
    while let Some((row, sink)) = rows.next() {
        if context.arena.check_room(chunk.size()).is_err() {
            break;
        }
        let record = row.tag.record;
        let replaces = |(next, next_sink): &(Row<'_>, &BoundSink), key: &[usize]| {
            next.tag.record == record
                && !next.tag.kind.retracts()
                && next_sink.table == sink.table
                && context.arena.same_key(key, row.cells, next.cells)
                && (!drops_null_rows || sink.check(*next).is_ok())
        };
        let joins_updates = match sink.changes {
            Changes::Keyed => !sink.key.is_empty(),
            other => other == Changes::Paired,
        };
        let is_overwritten = row.tag.kind == RowKind::UpdateBefore
            && joins_updates
            && rows.peek().is_some_and(|next| replaces(next, &sink.key));
        let before = std::mem::replace(&mut before, is_overwritten.then_some(row.cells));
        if is_overwritten || context.is_bad(record) {
            continue;
        }
        match sink.check(row) {
            Ok(()) => {}
            Err(_) if drops_null_rows && !row.tag.kind.retracts() => {
                dropped += 1;
                continue;
            }
            Err(error) => {
                context.reject(record, "sink", error);
                continue;
            }
        }
        let pushed = chunk.push(row.tag, |out| match sink.changes {
            Changes::Paired => {
                (sink.encoder).encode_change(before, row, time_of(record), &context.arena, out)
            }
            _ => sink.encoder.encode(row, &context.arena, out),
        });
        if let Err(error) = pushed {
            context.reject(record, "sink", error);
        }
    }
    dropped
}
