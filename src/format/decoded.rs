//! What a decoder yields: runs of rows that share a schema, and changes of schemas.

use std::sync::Arc;

pub use crate::schema::DiscoveredSchema;
use crate::schema::SchemaChange;
use crate::value::Rows;

/// Neighbouring rows of one schema.
#[derive(Debug)]
pub struct Run {
    /// None is the table that the job declares.
    pub discovered: Option<Arc<DiscoveredSchema>>,
    pub rows: Rows,
    /// Each row at which [`Self::time_of`] changes, with the time from there on.
    times: Vec<(usize, i64)>,
    /// The record that has told of the table, if no row did.
    announced_by: Option<u32>,
}

impl Run {
    /// None if there is nothing to bind.
    pub fn first_record(&self) -> Option<u32> {
        let first_row = || self.rows.iter().next().map(|row| row.tag.record);
        self.announced_by.or_else(first_row)
    }

    /// When the source made the change of the row at `index`, in milliseconds since 1970. It is 0 if that is not known.
    pub fn time_of(&self, index: usize) -> i64 {
        let earlier = &self.times[..self.times.partition_point(|(first, _)| *first <= index)];
        earlier.last().map_or(0, |(_, time)| *time)
    }

    /// The same for the last row of the record at this index in its batch.
    pub fn time_of_record(&self, record: u32) -> i64 {
        self.time_of(self.rows.count_up_to(record).saturating_sub(1))
    }

    /// Each record at which the time changes, with the time from there on.
    pub fn record_times(&self) -> impl Iterator<Item = (u32, i64)> {
        let kept = self
            .times
            .iter()
            .filter(|(first, _)| *first < self.rows.len());
        kept.map(|&(first, time)| (self.rows.get(first).tag.record, time))
    }

    /// States the time of the rows that are added next.
    #[inline]
    fn set_time(&mut self, time: i64) {
        let next = self.rows.len();
        while self.times.pop_if(|(first, _)| *first >= next).is_some() {}
        if self.times.last().is_none_or(|(_, last)| *last != time) {
            self.times.push((next, time));
        }
    }
}

/// A statement about a declared table, which gives no rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatementKind {
    Ddl,
    Truncate,
}

#[derive(Debug, Default)]
pub struct Decoded {
    /// In the order of their records.
    pub runs: Vec<Run>,
    /// Each with the time at which the source made it.
    pub schema_changes: Vec<(SchemaChange, i64)>,
    /// Set by a reader that follows a declared table's statements. Otherwise they are only logged.
    pub statements: Option<Vec<StatementKind>>,
    /// The bytes of all runs but the last.
    earlier_bytes: usize,
}

impl Decoded {
    /// For a declared table, which has one run.
    pub(super) fn declared(width: usize, records: usize) -> Self {
        let run = Run {
            discovered: None,
            times: Vec::new(),
            announced_by: None,
            rows: Rows::with_capacity(width, records),
        };
        Self {
            runs: vec![run],
            ..Self::default()
        }
    }

    #[inline]
    pub(super) fn declared_rows(&mut self) -> Option<&mut Rows> {
        let run = self.runs.first_mut()?;
        run.discovered.is_none().then_some(&mut run.rows)
    }

    /// The last run's rows, after starting a run if the last one has another schema.
    #[inline]
    pub(super) fn rows_of(
        &mut self,
        discovered: Option<&Arc<DiscoveredSchema>>,
        time: impl FnOnce() -> i64,
    ) -> &mut Rows {
        if let Some(next) = discovered {
            let last = self.runs.last().and_then(|run| run.discovered.as_ref());
            if !last.is_some_and(|last| Arc::ptr_eq(last, next)) {
                self.earlier_bytes = self.size() + size_of::<Run>();
                let rows = Rows::with_capacity(next.schema.columns.len(), 2);
                self.runs.push(Run {
                    discovered: Some(Arc::clone(next)),
                    times: Vec::new(),
                    announced_by: None,
                    rows,
                });
            }
        }
        let last = self.runs.len() - 1;
        if discovered.is_some() {
            self.runs[last].set_time(time());
        }
        &mut self.runs[last].rows
    }

    /// Starts a run that may stay without rows.
    pub(super) fn announce(&mut self, table: &Arc<DiscoveredSchema>, record: u32, time: i64) {
        if self.rows_of(Some(table), || time).is_empty()
            && let Some(run) = self.runs.last_mut()
        {
            run.announced_by.get_or_insert(record);
        }
    }

    /// Drops the rows of the newest record, which has this index.
    pub fn discard(&mut self, record: u32) {
        for run in self.runs.iter_mut().rev() {
            let kept = run.rows.len()
                - run
                    .rows
                    .iter()
                    .rev()
                    .take_while(|row| row.tag.record == record)
                    .count();
            run.rows.truncate(kept);
            if kept > 0 {
                break;
            }
        }
        while self
            .runs
            .last()
            .is_some_and(|run| run.discovered.is_some() && run.first_record().is_none())
        {
            self.runs.pop();
        }
    }

    /// About the bytes that the rows take.
    #[inline]
    pub fn size(&self) -> usize {
        self.earlier_bytes + self.runs.last().map_or(0, |run| run.rows.size())
    }
}
