//! Shares a flush among connections by the source's partitions, since a partition's rows must commit with its mark.
//!
//! Partitions that write the same key stay together. Apart, their transactions would wait for each other's lock, and
//! the key's rows would lose their order.

use std::cmp::Reverse;

use hashbrown::HashMap;

use super::table::Advance;
use crate::connector::mysql::sink::arrange::{self, PendingRow, ROWS_PER_CONNECTION, Runs};
use crate::connector::mysql::sink::table::Keys;

/// One connection's transaction.
pub struct Share<'a> {
    /// Empty under at-least-once.
    pub marks: Vec<Advance<'a>>,
    pub rows: Runs<'a>,
}

impl<'a> Share<'a> {
    pub fn unmarked(rows: Runs<'a>) -> Self {
        Self {
            marks: Vec::new(),
            rows,
        }
    }
}

/// `advances` has an entry for each partition, and `partition_of` gives a row's index into it.
pub fn by_partition<'a>(
    tables: Vec<Runs<'a>>,
    advances: Vec<Option<Advance<'a>>>,
    partition_of: impl Fn(&PendingRow<'_>) -> usize,
    max_connections: usize,
) -> Vec<Share<'a>> {
    let count = connections_for(&tables, max_connections);
    let mut groups = Groups::new(advances.len());
    if count > 1 {
        for runs in &tables {
            groups.join_rivals(runs, &partition_of);
        }
    }
    let connection_of = groups.spread(count);

    let mut shares: Vec<_> = (0..count).map(|_| Share::unmarked(Runs::new())).collect();
    for (advance, connection) in advances.into_iter().zip(&connection_of) {
        shares[*connection].marks.extend(advance);
    }
    for (target, rows) in tables.into_iter().flatten() {
        let mut parts = vec![Vec::new(); count];
        for row in rows {
            parts[connection_of[partition_of(&row)]].push(row);
        }
        for (share, part) in shares.iter_mut().zip(parts) {
            let arranged = arrange::by_connection(vec![vec![(target, part)]], 1);
            share.rows.extend(arranged.into_iter().flatten());
        }
    }
    shares.retain(|share| !share.marks.is_empty());
    shares
}

/// For a database's log, which is one partition. The first connection has the mark, and commits after the others.
///
/// Only rows with an exact key go to those others. If the mark then fails to commit, the log's changes come again in
/// their order, and leave such rows as they were.
pub fn beside_mark<'a>(
    tables: Vec<Runs<'a>>,
    advance: Advance<'a>,
    max_connections: usize,
) -> Vec<Share<'a>> {
    let is_repeatable = |runs: &Runs<'_>| runs.iter().all(|(target, _)| target.keys == Keys::Exact);
    let (repeatable, others): (Vec<_>, _) = tables.into_iter().partition(is_repeatable);
    let count = connections_for(&repeatable, max_connections);
    let mut parts = arrange::by_connection(repeatable, count).into_iter();
    let with_mark = parts
        .next()
        .into_iter()
        .chain(arrange::by_connection(others, 1));
    let mut shares = vec![Share {
        marks: vec![advance],
        rows: with_mark.flatten().collect(),
    }];
    shares.extend(parts.map(Share::unmarked));
    shares
}

fn connections_for(tables: &[Runs<'_>], max_connections: usize) -> usize {
    let rows: usize = tables.iter().flatten().map(|(_, rows)| rows.len()).sum();
    (rows / ROWS_PER_CONNECTION).clamp(1, max_connections)
}

/// Partitions, in groups that each need one connection.
struct Groups {
    /// For each partition, its group's number, which is that of one of its partitions.
    group_of: Vec<usize>,
    /// By the group's number.
    rows: Vec<usize>,
}

impl Groups {
    fn new(partitions: usize) -> Self {
        Self {
            group_of: (0..partitions).collect(),
            rows: vec![0; partitions],
        }
    }

    /// Counts one table's rows, and joins the partitions whose rows may meet in it.
    fn join_rivals(&mut self, runs: &Runs<'_>, partition_of: impl Fn(&PendingRow<'_>) -> usize) {
        let mut first_writers = HashMap::new();
        for (target, rows) in runs {
            let never_meet = target.keys == Keys::None
                && target.stored.clashing_keys(&target.schema).next().is_none();
            // Otherwise only the server knows which rows meet, so all count as one key.
            let meet_by_bytes = target.keys == Keys::Exact && runs.len() == 1;
            for row in rows {
                let partition = partition_of(row);
                self.rows[self.group_of[partition]] += 1;
                if !never_meet {
                    let key = if meet_by_bytes { row.key.values } else { &[] };
                    self.join(*first_writers.entry(key).or_insert(partition), partition);
                }
            }
        }
    }

    fn join(&mut self, one: usize, other: usize) {
        let kept = self.group_of[one];
        let dissolved = self.group_of[other];
        if kept != dissolved {
            self.rows[kept] += std::mem::take(&mut self.rows[dissolved]);
            for group in self
                .group_of
                .iter_mut()
                .filter(|group| **group == dissolved)
            {
                *group = kept;
            }
        }
    }

    /// Each partition's connection. The largest group goes first, and each to the connection with the fewest rows.
    fn spread(&self, connections: usize) -> Vec<usize> {
        let mut groups: Vec<_> = (0..self.rows.len())
            .filter(|group| self.rows[*group] > 0)
            .collect();
        groups.sort_by_key(|group| Reverse(self.rows[*group]));
        let mut loads = vec![0; connections];
        let mut connection_of = vec![0; self.rows.len()];
        for group in groups {
            let lightest = (0..connections)
                .min_by_key(|connection| loads[*connection])
                .unwrap_or(0);
            loads[lightest] += self.rows[group];
            connection_of[group] = lightest;
        }
        self.group_of
            .iter()
            .map(|group| connection_of[*group])
            .collect()
    }
}
