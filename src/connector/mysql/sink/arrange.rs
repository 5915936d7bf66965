//! Which rows of a flush are sent, in what order, and on which connection. The table ends as if each had been sent in turn.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashMap;

use super::options::OnDuplicate;
use super::table::{Key, Keys, Misfit, Target};
use crate::connector::mysql::quote::literals;
use crate::sink::{Chunk, EncodedRow, Refusal};
use crate::value::RecordError;

/// Fewer rows are not worth a connection and a commit of their own.
pub const ROWS_PER_CONNECTION: usize = 1024;

/// Rows with their targets, in the order in which they are sent.
pub type Runs<'a> = Vec<(&'a Target, Vec<PendingRow<'a>>)>;

#[derive(Clone, Copy, Debug)]
pub struct PendingRow<'a> {
    pub chunk: usize,
    pub record: u32,
    pub deletes: bool,
    pub key: Key<'a>,
    pub body: &'a [u8],
}

impl<'a> PendingRow<'a> {
    pub fn all(chunks: &'a [Chunk]) -> Vec<Self> {
        let mut rows = Vec::with_capacity(chunks.iter().map(Chunk::len).sum());
        for (index, chunk) in chunks.iter().enumerate() {
            rows.extend(chunk.rows().map(|row| Self::of(index, row)));
        }
        rows
    }

    #[inline]
    fn of(chunk: usize, row: EncodedRow<'a>) -> Self {
        Self {
            chunk,
            record: row.tag.record,
            deletes: row.tag.kind.retracts(),
            key: Key::read(row.key),
            body: row.body,
        }
    }

    /// What a statement lists for this row.
    #[inline]
    pub fn values(&self) -> &'a [u8] {
        if self.deletes {
            self.key.values
        } else {
            self.body
        }
    }

    pub fn shares_statement_with(&self, other: &Self) -> bool {
        self.deletes == other.deletes && self.key.partition == other.key.partition
    }

    /// Fails for a value that the table, as it was last seen, would refuse or change.
    #[inline]
    pub fn check(&self, target: &Target) -> Result<(), Misfit> {
        if self.deletes {
            target.limits.check_key(self.key.values)
        } else {
            target.limits.check_row(self.body)
        }
    }

    pub fn refusal(&self, error: RecordError) -> Refusal {
        Refusal {
            chunk: self.chunk,
            record: self.record,
            error,
        }
    }
}

/// Takes the values out of each row that its target omits. What is left of them is kept in `bodies`.
pub fn omit_values<'a>(
    rows: &mut [PendingRow<'a>],
    targets: &[Arc<Target>],
    bodies: &'a mut Vec<(usize, Vec<u8>)>,
) {
    let mut index = 0;
    for rows in rows.chunk_by(|a, b| a.key.binding == b.key.binding) {
        let omitted = &targets[rows[0].key.binding as usize].schema.omitted;
        for (row, index) in rows.iter().zip(index..).filter(|_| !omitted.is_empty()) {
            let values = literals(row.body).enumerate();
            let kept = values.filter(|(at, _)| omitted.iter().all(|(position, _)| position != at));
            bodies.push((
                index,
                kept.map(|(_, value)| value).collect::<Vec<_>>().join(&b','),
            ));
        }
        index += rows.len();
    }
    for (index, body) in bodies {
        rows[*index].body = body;
    }
}

/// Each table's rows, which keep their order from target to target.
pub fn by_table<'a>(rows: &[PendingRow<'a>], targets: &'a [Arc<Target>]) -> Vec<Runs<'a>> {
    let mut tables = BTreeMap::<_, Runs<'a>>::new();
    for rows in rows.chunk_by(|a, b| a.key.binding == b.key.binding) {
        let target = &*targets[rows[0].key.binding as usize];
        let runs = tables.entry(&target.schema.name).or_default();
        match runs.last_mut() {
            Some((last, run)) if std::ptr::eq(*last, target) => run.extend(rows),
            _ => runs.push((target, rows.to_vec())),
        }
    }
    tables.into_values().collect()
}

/// What each connection sends. A table with several targets stays on one.
pub fn by_connection(tables: Vec<Runs<'_>>, max_connections: usize) -> Vec<Runs<'_>> {
    let mut connections: Vec<Runs<'_>> = vec![Vec::new(); max_connections];
    for (table, runs) in tables.into_iter().enumerate() {
        let most = if runs.len() == 1 { max_connections } else { 1 };
        for (target, rows) in runs {
            let parts = split_by_connection(rows, target.keys, target.on_duplicate, most);
            for (part, rows) in parts.into_iter().enumerate() {
                connections[(table + part) % max_connections].push((target, rows));
            }
        }
    }
    connections.retain(|runs| !runs.is_empty());
    connections
}

/// Leaves out each row that changes nothing in the end.
pub fn drop_superseded(rows: &mut Vec<PendingRow<'_>>, on_duplicate: OnDuplicate) {
    if on_duplicate == OnDuplicate::Refuse {
        return;
    }
    // Under IGNORE, which never meets a delete, the first row of a key counts; otherwise the last does.
    let backwards = on_duplicate != OnDuplicate::Ignore;
    if backwards {
        rows.reverse();
    }
    let mut settled = HashMap::with_capacity_and_hasher(rows.len(), RandomState::default());
    rows.retain(|row| {
        let is_settled = settled.entry(row.key.values).or_insert(false);
        let settles =
            *is_settled || row.deletes || on_duplicate != OnDuplicate::OverwriteUnlessNull;
        !std::mem::replace(is_settled, settles)
    });
    if backwards {
        rows.reverse();
    }
}

/// The rows for each connection, none of them empty. All rows of one key are on one.
fn split_by_connection(
    mut rows: Vec<PendingRow<'_>>,
    keys: Keys,
    on_duplicate: OnDuplicate,
    max_connections: usize,
) -> Vec<Vec<PendingRow<'_>>> {
    let is_grouped = rows.iter().all(|row| row.key.partition.is_some());
    if !is_grouped {
        rows.iter_mut().for_each(|row| row.key.partition = None);
    }
    let mut count = 1;
    if keys == Keys::Exact {
        // What is left of a key is at most one delete and the rows after it, so all deletes can go first.
        drop_superseded(&mut rows, on_duplicate);
        rows.sort_by_key(|row| (row.key.partition, !row.deletes));
        count = (rows.len() / ROWS_PER_CONNECTION).clamp(1, max_connections);
    } else if keys != Keys::Several {
        rows.sort_by_key(|row| row.key.partition);
    }
    let mut parts: Vec<_> = (0..count)
        .map(|_| Vec::with_capacity(rows.len() / count * 9 / 8))
        .collect();
    let hasher = RandomState::default();
    for row in rows {
        let number = row
            .key
            .partition
            .map_or_else(|| hasher.hash_one(row.key.values) as usize, usize::from);
        parts[number % count].push(row);
    }
    parts.retain(|part| !part.is_empty());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A table whose rows are one value, with an empty one for NULL.
    fn apply<'a>(
        table: &mut BTreeMap<&'a [u8], &'a [u8]>,
        rows: &[PendingRow<'a>],
        on_duplicate: OnDuplicate,
    ) {
        for row in rows {
            if row.deletes {
                table.remove(row.key.values);
                continue;
            }
            let stored = table.entry(row.key.values).or_insert(row.body);
            if on_duplicate == OnDuplicate::Overwrite
                || on_duplicate != OnDuplicate::Ignore && !row.body.is_empty()
            {
                *stored = row.body;
            }
        }
    }

    #[test]
    fn parts_in_any_order_leave_the_table_as_the_rows_in_turn_would() {
        let words: Vec<String> = (0..3000).map(|number| number.to_string()).collect();
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let action = [
                OnDuplicate::Overwrite,
                OnDuplicate::OverwriteUnlessNull,
                OnDuplicate::Ignore,
            ][seed as usize % 3];
            let row = |record| {
                let number = random.usize(..words.len());
                let partition = (seed % 2 == 0).then_some(number as u16 % 5);
                let body = if random.bool() {
                    &[]
                } else {
                    words[random.usize(..words.len())].as_bytes()
                };
                let deletes = action != OnDuplicate::Ignore && random.u8(..4) == 0;
                PendingRow {
                    chunk: 0,
                    record,
                    deletes,
                    key: Key {
                        binding: 0,
                        partition,
                        values: words[number].as_bytes(),
                    },
                    body,
                }
            };
            let rows: Vec<_> = (0..8000).map(row).collect();
            let mut expected: BTreeMap<_, _> = words
                .iter()
                .step_by(2)
                .map(|key| (key.as_bytes(), &b"old"[..]))
                .collect();
            let mut table = expected.clone();
            apply(&mut expected, &rows, action);
            let mut parts = split_by_connection(rows, Keys::Exact, action, 4);
            assert!(parts.len() > 1);
            random.shuffle(&mut parts);
            parts
                .iter()
                .for_each(|part| apply(&mut table, part, action));
            assert_eq!(table, expected, "seed {seed}");
        }
    }
}
