//! What to record for the source's ALTER TABLE, and in which steps the sink's columns get their new names.

use super::entry::{DECLARED, Entry, Kind};
use super::{History, contains};
use crate::schema::change::EventOrigin;
use crate::value::name::alike;

const SET_ASIDE: &str = "__dropped_";
/// A column's name while it changes places with another.
const IN_TRANSIT: &str = "__enrichd_swap";

/// Whether it is the name that a column or table gets once the source has dropped it and used its name again.
pub fn is_set_aside(name: &str) -> bool {
    name.rsplit_once(SET_ASIDE)
        .is_some_and(|(_, step)| step.parse::<usize>().is_ok())
}

impl History {
    /// The `nth` such name for the next entry. It stays within a server's 64 characters.
    pub fn name_aside(&self, name: &str, nth: usize) -> String {
        let start: String = name.chars().take(44).collect();
        format!("{start}{SET_ASIDE}{}", self.0.len() + 1 + nth)
    }

    /// Turns each clause that another shard or a declaration has brought already into a repeat.
    pub fn mark_repeats(&self, clauses: &mut [Entry]) {
        for at in 0..clauses.len() {
            let (earlier, clause) = (&clauses[..at], &clauses[at]);
            let is_vacated =
                clause.kind == Kind::Add && earlier.iter().any(|other| other.takes(&clause.column));
            if clause.is_ddl() && !is_vacated && self.repeats(clause) {
                clauses[at].kind = Kind::Repeat;
            }
        }
    }

    pub fn repeats(&self, clause: &Entry) -> bool {
        let is_same = |known: &&Entry| {
            known.kind == clause.kind
                && alike(&known.column, &clause.column)
                && alike(&known.new_name, &clause.new_name)
        };
        let mut same = self.current().iter().filter(is_same);
        same.any(|known| self.repeat_by(known, &clause.source) == Some(None))
            || self
                .last_ddl(&clause.column)
                .is_some_and(|last| match clause.kind {
                    Kind::Add => {
                        last.gives(&clause.column)
                            || last.event == DECLARED && last.kind == Kind::Rename
                    }
                    Kind::Drop => last.kind == Kind::Drop,
                    _ => last.kind == Kind::Rename && !last.gives(&clause.column),
                })
    }

    /// The names that the clauses give out, and that another column has had.
    pub fn reused_names<'a>(&self, clauses: &'a [Entry]) -> Vec<&'a str> {
        let is_reused = |name: &&str| {
            self.current()
                .iter()
                .chain(clauses)
                .any(|entry| entry.takes(name))
        };
        clauses
            .iter()
            .filter_map(Entry::given)
            .filter(is_reused)
            .collect()
    }

    /// The renames that take a table with the columns `stored` past these clauses, one column at a time. A dropped
    /// column is set aside when its name is needed. It fails with a clause whose new name a live column has.
    pub fn steps<'a>(
        &self,
        clauses: &'a [Entry],
        stored: &[String],
    ) -> Result<Vec<(String, String)>, &'a Entry> {
        let is_dropped = |name: &str| {
            self.is_dropped(name)
                || clauses
                    .iter()
                    .any(|clause| clause.kind == Kind::Drop && clause.takes(name))
        };
        let mut steps = Vec::new();
        for name in clauses.iter().filter_map(Entry::given) {
            if contains(stored, name) && is_dropped(name) {
                steps.push((name.to_owned(), self.name_aside(name, steps.len())));
            }
        }
        let is_due =
            |clause: &&Entry| clause.kind == Kind::Rename && contains(stored, &clause.column);
        let mut renames: Vec<_> = clauses.iter().filter(is_due).collect();
        while let Some(at) = renames.iter().position(|rename| {
            let name = &rename.new_name;
            contains(stored, name)
                && !is_dropped(name)
                && !renames.iter().any(|other| other.takes(name))
        }) {
            let blocked = renames.remove(at);
            if !self.came_together(&blocked.column, &blocked.new_name) {
                return Err(blocked);
            }
        }
        let mut waiting: Vec<_> = renames
            .iter()
            .map(|rename| (&*rename.column, &*rename.new_name))
            .collect();
        while !waiting.is_empty() {
            let is_free = |(_, new): &(&str, &str)| !waiting.iter().any(|(old, _)| alike(old, new));
            let (old, new) = match waiting.iter().position(is_free) {
                Some(at) => waiting.remove(at),
                // A statement that names a column twice would go round for ever, and no server runs one.
                None if waiting[0].0 == IN_TRANSIT => break,
                None => (std::mem::replace(&mut waiting[0].0, IN_TRANSIT), IN_TRANSIT),
            };
            steps.push((old.to_owned(), new.to_owned()));
        }
        Ok(steps)
    }

    /// Whether no stored column can be a later name of one that the statement at `origin` adds.
    pub fn all_precede(&self, stored: &[String], origin: &EventOrigin) -> bool {
        let precedes = |seen: &Entry| seen.time < origin.time || seen.partition == origin.partition;
        stored.iter().all(|name| {
            self.is_announced(name)
                || self.is_gone(name)
                || self.first_seen(name).is_some_and(precedes)
        })
    }

    /// Whether one row brought both, so that the table is from after `old` was renamed and its name used again.
    fn came_together(&self, old: &str, new: &str) -> bool {
        let event = |name| self.first_seen(name).map(|entry| &entry.event);
        event(old).is_some() && event(old) == event(new)
    }

    /// Whether a row has brought the column ahead of its DDL, which may yet give the earlier rows a value. Up to the
    /// first NULL that is written to it, those are the rows that have NULL.
    pub fn has_only_unfilled_nulls(&self, name: &str) -> bool {
        let first = self.of_kind(Kind::Seen).next().map(|entry| &entry.event);
        !self.is_announced(name)
            && self
                .first_seen(name)
                .is_none_or(|seen| Some(&seen.event) != first)
            && !self
                .of_kind(Kind::Null)
                .any(|entry| alike(&entry.column, name))
    }
}
