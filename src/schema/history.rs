//! What is known of a table's columns, and what that makes of a row's. No I/O.
//!
//! The source's DDL arrives in order, but rows arrive from any time before or after it. So a column is added only when
//! it cannot be another name of one that is there, and a row's names are brought up to date through the renames.

use super::change::EventOrigin;
use crate::value::name::alike;

/// The `event` of an entry that comes from `renamed-columns`.
pub const DECLARED: &str = "declared";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Add,
    Drop,
    Rename,
    /// DDL that said nothing new, kept so that a replay knows it.
    Repeat,
    /// A row has had the column.
    Seen,
    /// A later row has not.
    Absent,
    /// The table has existed.
    TableExists,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub column: String,
    /// Empty but for a rename.
    pub new_name: String,
    pub source: String,
    pub partition: String,
    pub time: i64,
    /// Tells the clause, or the record, from all others.
    pub event: String,
}

#[derive(Debug, Default)]
pub struct History(pub Vec<Entry>);

/// Why rows cannot be written yet.
#[derive(Debug, PartialEq, Eq)]
pub enum Gap {
    /// Either may be the other under a new name.
    Exchange { older: String, newer: String },
    /// This column has come or gone in the middle of the row, as it would if another had taken over its name.
    Doubt(String),
}

impl Gap {
    /// Says what to do if no DDL comes.
    pub fn explain(&self, source: &str, table: &str) -> String {
        match self {
            Self::Exchange { older, newer } => format!(
                "{source} has `{newer}` in place of `{older}`, and no DDL event says why, so {table} is not changed. \
                 If the column was renamed, set the sink's `renamed-columns` to {source}.{older}:{newer} \
                 (the older name first); if it was dropped, to {source}.{older}:"
            ),
            Self::Doubt(name) => format!(
                "`{name}` has come or gone in the middle of {source}, and no DDL event says whether another column took \
                 over a name. If it was only added, set the sink's `renamed-columns` to {source}.:{name} and if it was \
                 only dropped, to {source}.{name}:"
            ),
        }
    }
}

impl Entry {
    pub fn new(kind: Kind, column: &str, origin: &EventOrigin) -> Self {
        let EventOrigin {
            source,
            partition,
            time,
            offset,
            ..
        } = origin.clone();
        let event = format!("{partition} offset {offset}");
        Self {
            kind,
            column: column.to_owned(),
            new_name: String::new(),
            source,
            partition,
            time,
            event,
        }
    }

    fn is_ddl(&self) -> bool {
        matches!(self.kind, Kind::Add | Kind::Drop | Kind::Rename)
    }

    fn mentions(&self, name: &str) -> bool {
        self.kind != Kind::Repeat && (alike(&self.column, name) || alike(&self.new_name, name))
    }

    /// Whether the source has a column of this name afterwards.
    fn gives(&self, name: &str) -> bool {
        self.kind == Kind::Add || self.kind == Kind::Rename && alike(&self.new_name, name)
    }
}

pub fn contains(names: &[String], name: &str) -> bool {
    names.iter().any(|known| alike(known, name))
}

impl History {
    /// Grows before any column changes its name or meaning.
    pub fn version(&self) -> usize {
        self.0.iter().filter(|entry| entry.is_ddl()).count()
    }

    fn about<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.0.iter().filter(move |entry| entry.mentions(name))
    }

    fn last_ddl(&self, name: &str) -> Option<&Entry> {
        self.about(name).rfind(|entry| entry.is_ddl())
    }

    /// Whether the DDL so far says that the source has this column.
    fn is_announced(&self, name: &str) -> bool {
        self.last_ddl(name).is_some_and(|entry| entry.gives(name))
    }

    fn is_dropped(&self, name: &str) -> bool {
        self.last_ddl(name)
            .is_some_and(|entry| entry.kind == Kind::Drop)
    }

    fn is_gone(&self, name: &str) -> bool {
        self.is_dropped(name)
            || self
                .about(name)
                .next_back()
                .is_some_and(|entry| entry.kind == Kind::Absent)
    }

    /// The last sign that the source has this column.
    fn sighting(&self, name: &str) -> Option<&Entry> {
        self.about(name)
            .rfind(|entry| entry.kind == Kind::Seen || entry.gives(name))
    }

    /// What the columns of a row from `time` are called now.
    pub fn current_names(&self, shape: &[String], time: i64) -> Vec<String> {
        let mut names = shape.to_vec();
        let mut dropped = vec![false; shape.len()];
        for entry in self.0.iter().filter(|entry| entry.is_ddl()) {
            let find =
                |name: &str| (0..names.len()).find(|at| !dropped[*at] && alike(&names[*at], name));
            let target = find(&entry.column);
            let brings = if entry.kind == Kind::Rename {
                &entry.new_name
            } else {
                &entry.column
            };
            let had = shape.iter().position(|name| alike(name, brings));
            // A row that has what the statement brought is from after it, and from after all before it.
            let is_later = match entry.kind {
                Kind::Drop => {
                    target.is_some_and(|at| names[at] != shape[at] && self.is_announced(&shape[at]))
                }
                Kind::Add => {
                    had.is_some_and(|at| names[at] == shape[at] || dropped[at] || time > entry.time)
                }
                _ => {
                    had.is_some_and(|at| names[at] == shape[at] || dropped[at])
                        || target.and(find(brings)).is_some()
                }
            };
            match (entry.kind, target) {
                _ if is_later => (names, dropped) = (shape.to_vec(), vec![false; shape.len()]),
                (Kind::Drop, Some(at)) => dropped[at] = true,
                (Kind::Rename, Some(at)) => names[at].clone_from(&entry.new_name),
                _ => {}
            }
        }
        names
    }

    /// Whether rows with these current `names` may go into a table that has `stored`, and what to record if so.
    pub fn fit(
        &self,
        names: &[String],
        stored: &[String],
        origin: &EventOrigin,
    ) -> Result<Vec<Entry>, Gap> {
        let appeared: Vec<_> = names
            .iter()
            .filter(|name| !contains(stored, name) && !self.is_dropped(name))
            .collect();
        let vanished: Vec<_> = stored
            .iter()
            .filter(|name| !contains(names, name) && !self.is_gone(name))
            .collect();
        for &vanished in &vanished {
            if let Some(&appeared) = appeared
                .iter()
                .find(|name| !(self.is_announced(name) && self.is_announced(vanished)))
            {
                let row_is_older = self
                    .sighting(vanished)
                    .is_some_and(|seen| seen.time > origin.time);
                let (older, newer) = if row_is_older {
                    (appeared, vanished)
                } else {
                    (vanished, appeared)
                };
                return Err(Gap::Exchange {
                    older: older.clone(),
                    newer: newer.clone(),
                });
            }
        }
        let is_inside = |name: &str, row: &[String], other: &[String]| {
            let mut after = row.iter().skip_while(|before| *before != name).skip(1);
            !self.is_announced(name)
                && after.any(|next| contains(other, next) && self.sighting(next).is_some())
        };
        let expects_ddl = origin.sends_ddl
            || self
                .0
                .iter()
                .any(|entry| entry.is_ddl() && entry.event != DECLARED);
        let doubtful =
            (appeared.iter().find(|name| is_inside(name, names, stored))).or_else(|| {
                vanished
                    .iter()
                    .find(|name| self.sighting(name).is_some() && is_inside(name, stored, names))
            });
        if let Some(&name) = doubtful.filter(|_| expects_ddl) {
            return Err(Gap::Doubt(name.clone()));
        }

        let is_news = |name: &&String| match self.about(name).rfind(|entry| !entry.is_ddl()) {
            Some(last) => {
                last.kind == Kind::Absent
                    && (last.time < origin.time || self.sighting(name).is_none())
            }
            None => true,
        };
        // Where no DDL comes, the source's clock tells a column that was dropped from one that is yet to be added.
        let has_left = |name: &&&String| match self.sighting(name) {
            Some(seen) => !expects_ddl && seen.source == origin.source && seen.time < origin.time,
            None => true,
        };
        let seen = names
            .iter()
            .filter(is_news)
            .map(|name| Entry::new(Kind::Seen, name, origin));
        Ok(seen
            .chain(
                vanished
                    .iter()
                    .filter(has_left)
                    .map(|name| Entry::new(Kind::Absent, name, origin)),
            )
            .collect())
    }

    /// Whether the same has been recorded from another shard of the table, or from a declaration.
    pub fn repeats(&self, entry: &Entry) -> bool {
        self.last_ddl(&entry.column)
            .is_some_and(|last| match entry.kind {
                Kind::Add => {
                    last.gives(&entry.column) || last.event == DECLARED && last.kind == Kind::Rename
                }
                Kind::Drop => last.kind == Kind::Drop,
                _ => last.kind == Kind::Rename && !last.gives(&entry.column),
            })
    }

    /// Whether no stored column can be a later name of one that the statement at `origin` adds.
    pub fn all_precede(&self, stored: &[String], origin: &EventOrigin) -> bool {
        let precedes = |seen: &Entry| seen.time < origin.time || seen.partition == origin.partition;
        let first_seen = |name: &str| self.about(name).find(|entry| entry.kind == Kind::Seen);
        stored.iter().all(|name| {
            self.is_announced(name) || self.is_gone(name) || first_seen(name).is_some_and(precedes)
        })
    }

    /// Whether one row brought both, so that the table is from after `old` was renamed and its name used again.
    pub fn came_together(&self, old: &str, new: &str) -> bool {
        let first_seen = |name| {
            self.about(name)
                .find(|entry| entry.kind == Kind::Seen)
                .map(|entry| &entry.event)
        };
        !self.is_dropped(new) && first_seen(old).is_some() && first_seen(old) == first_seen(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Vec<String> {
        text.split_whitespace().map(String::from).collect()
    }

    /// From steps such as `+a`, `-a` and `a>b`, whose times count from 1.
    fn history(steps: &str) -> History {
        let entry = |(step, time): (&str, i64)| {
            let origin = EventOrigin {
                time,
                ..EventOrigin::default()
            };
            match (step.split_at(1), step.split_once('>')) {
                (_, Some((old, new))) => Entry {
                    new_name: new.into(),
                    ..Entry::new(Kind::Rename, old, &origin)
                },
                (("+", name), _) => Entry::new(Kind::Add, name, &origin),
                (("-", name), _) => Entry::new(Kind::Drop, name, &origin),
                _ => Entry::new(Kind::Seen, step, &origin),
            }
        };
        History(steps.split_whitespace().zip(1..).map(entry).collect())
    }

    #[test]
    fn a_row_from_any_time_gets_todays_names_even_where_names_are_used_again() {
        for (steps, shape, time, expected) in [
            ("a>b b>c", "id A", 0, "id c"),
            ("a>b b>a", "b", 0, "a"),
            ("a>b b>a", "a", 0, "a"),
            ("a>b +a", "a", 0, "b"),
            ("a>b +a", "b a", 0, "b a"),
            ("a>b +a", "a", 9, "a"),
            ("a>b c>a", "a c", 0, "b a"),
            ("a>b c>a", "b a", 0, "b a"),
            ("a>b +a b>d", "d a", 0, "d a"),
            ("a>b +a a>e", "b a", 0, "b e"),
            ("a>b +a -b", "a", 0, "a"),
            ("a>b -b +a", "a", 0, "a"),
            ("a>c b>c", "a", 0, "c"),
        ] {
            assert_eq!(
                history(steps).current_names(&names(shape), time),
                names(expected),
                "{shape} after {steps}"
            );
        }
    }

    #[test]
    fn a_column_is_added_only_if_it_cannot_be_a_stored_one_under_another_name() {
        let origin = EventOrigin {
            sends_ddl: true,
            time: 9,
            ..EventOrigin::default()
        };
        let gap = |steps, shape, stored| {
            history(steps)
                .fit(&names(shape), &names(stored), &origin)
                .err()
        };
        assert_eq!(gap("id a", "id a b", "id a"), None);
        assert_eq!(gap("id a", "id", "id a"), None);
        assert_eq!(gap("id a -a", "id b", "id a"), None);
        assert_eq!(
            gap("id a +b", "id b", "id a"),
            Some(Gap::Exchange {
                older: "a".into(),
                newer: "b".into()
            })
        );
        assert_eq!(gap("id a", "id b a", "id a"), Some(Gap::Doubt("b".into())));
        assert_eq!(gap("id a +b", "id b a", "id a"), None);
    }

    #[test]
    fn without_ddl_a_later_row_shows_that_a_column_was_dropped() {
        let absent = |time| {
            let entries = history("id a").fit(
                &names("id"),
                &names("id a"),
                &EventOrigin {
                    time,
                    ..EventOrigin::default()
                },
            );
            entries
                .unwrap()
                .iter()
                .any(|entry| entry.kind == Kind::Absent)
        };
        assert!(absent(3) && !absent(2));
    }
}
