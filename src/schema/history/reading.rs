//! Which columns a row's names stand for. Where a name has been used for several, the row's place in the stream tells.

use std::ops::RangeInclusive;

use super::entry::{DECLARED, Entry, Kind, Landmark, Side};
use super::layout::Layout;
use super::{History, contains};
use crate::schema::change::EventOrigin;
use crate::value::name::alike;

#[derive(Debug)]
pub struct Reading {
    /// What each column is called now. None for one that was dropped, and whose name has gone to another.
    pub names: Vec<Option<String>>,
    /// The columns that were added after the row, each with the literal that it got in the source.
    pub fills: Vec<(String, String)>,
    /// Another row of this layout is read in the same way if it is on the same side of each of these.
    pub landmarks: Vec<Landmark>,
    /// Whether another reading fits as well.
    pub is_doubtful: bool,
}

/// The versions of the table in which one column had one name. Version n is that after n statements.
struct Tenure<'a> {
    name: &'a str,
    versions: RangeInclusive<usize>,
    /// An index into [`Lineage::columns`].
    column: usize,
}

struct Fate<'a> {
    /// The last that it has had.
    name: &'a str,
    is_dropped: bool,
    fill: &'a str,
}

/// What has become of each column that some DDL has named.
#[derive(Default)]
struct Lineage<'a> {
    tenures: Vec<Tenure<'a>>,
    columns: Vec<Fate<'a>>,
}

const OPEN: usize = usize::MAX;

impl History {
    pub fn read(&self, layout: &Layout, origin: &EventOrigin) -> Reading {
        let ddl: Vec<_> = self
            .current()
            .iter()
            .filter(|entry| entry.is_ddl())
            .collect();
        let is_one =
            |a: &&Entry, b: &&Entry| a.statement_id() == b.statement_id() && a.event != DECLARED;
        let statements: Vec<_> = ddl.chunk_by(is_one).collect();
        let lineage = Lineage::of(&statements);
        let sides: Vec<_> = statements
            .iter()
            .map(|clauses| self.side(clauses, layout, origin))
            .collect();
        let mut versions = least(0..=statements.len(), |version| {
            lineage.strangers(&layout.names, version)
        });
        let columns = |version| {
            Vec::from_iter(
                layout
                    .names
                    .iter()
                    .map(|name| lineage.column(name, version)),
            )
        };
        let is_open = |versions: &[usize]| {
            versions
                .iter()
                .any(|version| columns(*version) != columns(versions[0]))
        };
        let mut landmarks = Vec::new();
        if is_open(&versions) {
            landmarks.extend(
                statements
                    .iter()
                    .map(|clauses| self.landmark(clauses[0], origin)),
            );
            versions = least(versions, |version| {
                let (earlier, later) = sides.split_at(version);
                let count =
                    |sides: &[Side], wrong| sides.iter().filter(|side| **side == wrong).count();
                (
                    count(earlier, Side::Before) + count(later, Side::After),
                    lineage.missing(&layout.names, version),
                )
            });
        }
        let chosen = columns(versions[0]);
        let name = |(name, column): (&String, &Option<usize>)| match column {
            Some(column) => lineage.name_now(*column).map(String::from),
            None => Some(name.clone()),
        };
        let lacking = lineage.columns.iter().enumerate().filter(|(column, fate)| {
            !fate.is_dropped && !fate.fill.is_empty() && !chosen.contains(&Some(*column))
        });
        Reading {
            names: layout.names.iter().zip(&chosen).map(name).collect(),
            fills: lacking
                .map(|(_, fate)| (fate.name.into(), fate.fill.into()))
                .collect(),
            landmarks,
            is_doubtful: is_open(&versions),
        }
    }

    /// The additions whose value earlier rows have yet to get, each with the column's name now.
    pub fn unfilled(&self) -> Vec<(Entry, String)> {
        let mut found: Vec<(Entry, String)> = Vec::new();
        for clauses in self.current().chunk_by(|a, b| a.event == b.event) {
            let clause = |kind, name: &str| {
                clauses
                    .iter()
                    .find(|entry| entry.kind == kind && alike(&entry.column, name))
            };
            found.retain(|(_, name)| clause(Kind::Drop, name).is_none());
            for (_, name) in &mut found {
                if let Some(rename) = clause(Kind::Rename, name) {
                    name.clone_from(&rename.new_name);
                }
            }
            let filling = clauses
                .iter()
                .filter(|entry| entry.kind == Kind::Add && !entry.new_name.is_empty());
            found.extend(filling.map(|entry| (entry.clone(), entry.column.clone())));
        }
        let is_filled = |added: &Entry| {
            self.of_kind(Kind::Filled)
                .any(|filled| filled.event == added.event && filled.column == added.column)
        };
        found.retain(|(added, _)| !is_filled(added));
        found
    }

    fn side(&self, clauses: &[&Entry], layout: &Layout, origin: &EventOrigin) -> Side {
        let side = self.landmark(clauses[0], origin).side(origin);
        let is_given_again =
            |taken: &&Entry| clauses.iter().any(|clause| clause.gives(&taken.column));
        let is_swap = clauses
            .iter()
            .all(|clause| clause.kind == Kind::Rename && is_given_again(clause));
        let earlier = self
            .current()
            .iter()
            .take_while(|entry| !std::ptr::eq(*entry, clauses[0]));
        let since_ddl: Vec<_> = earlier.collect();
        let mut since_ddl = since_ddl
            .into_iter()
            .rev()
            .take_while(|entry| !entry.is_ddl());
        match since_ddl.find_map(|entry| layout.has_order_of(entry, origin)) {
            Some(is_same) if side == Side::Unknown && is_swap => {
                if is_same {
                    Side::Before
                } else {
                    Side::After
                }
            }
            _ => side,
        }
    }

    /// Where the row's own source table has the clause. Shards run a statement one after another.
    fn landmark(&self, clause: &Entry, origin: &EventOrigin) -> Landmark {
        match self.repeat_by(clause, &origin.source) {
            Some(repeat) => repeat.map_or(Landmark::AHEAD, Entry::landmark),
            None => clause.landmark(),
        }
    }

    /// None unless `source` is another shard, and was known before the clause. Then its repeat of it, if it has come.
    pub(super) fn repeat_by(&self, clause: &Entry, source: &str) -> Option<Option<&Entry>> {
        let entries = self.current();
        let (earlier, later) = entries.split_at(entries.element_offset(clause)?);
        let is_from = |entry: &Entry, kind| entry.kind == kind && alike(&entry.source, source);
        let is_other_shard = !alike(&clause.source, source)
            && clause.event != DECLARED
            && earlier.iter().any(|entry| is_from(entry, Kind::Layout));
        let repeats =
            |entry: &&Entry| is_from(entry, Kind::Repeat) && alike(&entry.column, &clause.column);
        is_other_shard.then(|| later.iter().find(repeats))
    }
}

/// The versions that have the lowest score.
fn least<S: Ord>(
    versions: impl IntoIterator<Item = usize>,
    score: impl Fn(usize) -> S,
) -> Vec<usize> {
    let scored: Vec<_> = versions
        .into_iter()
        .map(|version| (score(version), version))
        .collect();
    let lowest = scored.iter().map(|(score, _)| score).min();
    let best = scored.iter().filter(|(score, _)| Some(score) == lowest);
    best.map(|(_, version)| *version).collect()
}

impl<'a> Lineage<'a> {
    fn of(statements: &[&[&'a Entry]]) -> Self {
        let mut lineage = Self::default();
        for (version, clauses) in statements.iter().enumerate() {
            // All names are given up before any is given out.
            let give_up = |clause: &&'a Entry| {
                (clause.kind != Kind::Add).then(|| lineage.end(&clause.column, version))
            };
            let columns: Vec<_> = clauses.iter().map(give_up).collect();
            for (clause, column) in clauses.iter().zip(columns) {
                match (clause.given(), column) {
                    (Some(name), Some(column)) => lineage.begin(name, version + 1, column),
                    (Some(name), None) => {
                        let column = lineage.add(name, &clause.new_name);
                        lineage.begin(name, version + 1, column);
                    }
                    (None, column) => column
                        .into_iter()
                        .for_each(|column| lineage.columns[column].is_dropped = true),
                }
            }
        }
        lineage
    }

    fn add(&mut self, name: &'a str, fill: &'a str) -> usize {
        self.columns.push(Fate {
            name,
            is_dropped: false,
            fill,
        });
        self.columns.len() - 1
    }

    fn begin(&mut self, name: &'a str, version: usize, column: usize) {
        self.columns[column].name = name;
        self.tenures.push(Tenure {
            name,
            versions: version..=OPEN,
            column,
        });
    }

    /// Returns the column that has had the name up to this version.
    fn end(&mut self, name: &'a str, version: usize) -> usize {
        let last = self
            .tenures
            .iter()
            .rposition(|tenure| alike(tenure.name, name));
        let end = last.map(|last| *self.tenures[last].versions.end());
        if end != Some(OPEN) {
            let column = self.add(name, "");
            self.begin(name, end.map_or(0, |end| end + 1), column);
        }
        let at = last
            .filter(|_| end == Some(OPEN))
            .unwrap_or(self.tenures.len() - 1);
        let tenure = &mut self.tenures[at];
        tenure.versions = *tenure.versions.start()..=version;
        tenure.column
    }

    /// The tenure of this name that is nearest to the version, and how far off it is.
    fn nearest(&self, name: &str, version: usize) -> Option<(usize, usize)> {
        let own = self
            .tenures
            .iter()
            .filter(|tenure| alike(tenure.name, name));
        let distance = |versions: &RangeInclusive<usize>| {
            versions.start().saturating_sub(version) + version.saturating_sub(*versions.end())
        };
        own.map(|tenure| (distance(&tenure.versions), tenure.column))
            .min()
    }

    fn column(&self, name: &str, version: usize) -> Option<usize> {
        self.nearest(name, version).map(|(_, column)| column)
    }

    /// How many of the names the table did not have in this version.
    fn strangers(&self, names: &[String], version: usize) -> usize {
        let distances = names.iter().filter_map(|name| self.nearest(name, version));
        distances.filter(|(distance, _)| *distance > 0).count()
    }

    /// How many columns of this version are not among the names.
    fn missing(&self, names: &[String], version: usize) -> usize {
        let present = self
            .tenures
            .iter()
            .filter(|tenure| tenure.versions.contains(&version));
        present
            .filter(|tenure| !contains(names, tenure.name))
            .count()
    }

    fn name_now(&self, column: usize) -> Option<&'a str> {
        let Fate {
            name, is_dropped, ..
        } = self.columns[column];
        let last = self
            .tenures
            .iter()
            .rfind(|tenure| alike(tenure.name, name))?;
        (!is_dropped || last.column == column).then_some(name)
    }
}
