//! What is known of a table and its columns, and what that makes of a row. No I/O.
//!
//! The source's DDL arrives in order, but rows arrive from any time before or after it. So a column is added only when
//! it cannot be another name of one that is there, and a row's names are brought up to date through the renames.

mod admission;
mod alteration;
mod entry;
mod layout;
mod reading;
#[cfg(test)]
mod tests;

pub use admission::Gap;
pub use alteration::is_set_aside;
pub use entry::{DECLARED, Entry, Kind, Landmark, Side};
pub use layout::Layout;
pub use reading::Reading;

use super::change::EventOrigin;
use crate::value::name::alike;

/// The entries of all tables that have had one name, oldest first.
#[derive(Debug, Default)]
pub struct History(pub Vec<Entry>);

pub fn contains(names: &[String], name: &str) -> bool {
    names.iter().any(|known| alike(known, name))
}

impl History {
    pub fn version(&self) -> usize {
        self.0
            .iter()
            .filter(|entry| entry.kind.is_new_version())
            .count()
    }

    /// Those of the table that has the name now.
    pub fn current(&self) -> &[Entry] {
        let mut rest = &self.0[..];
        while let Some(last) = rest
            .iter()
            .rposition(|entry| matches!(entry.kind, Kind::Leave | Kind::Erase))
        {
            if let Some(done) = rest[last..]
                .iter()
                .position(|entry| entry.kind == Kind::Done)
            {
                return &self.0[last + done + 1..];
            }
            rest = &rest[..last];
        }
        &self.0
    }

    pub fn of_kind(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Entry> + Clone {
        self.current()
            .iter()
            .filter(move |entry| entry.kind == kind)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.of_kind(kind).next().is_some()
    }

    pub fn knows(&self, statement_id: &str) -> bool {
        self.0
            .iter()
            .any(|entry| entry.statement_id() == statement_id)
    }

    /// The first piece of work that is recorded, and not known to be done.
    pub fn unfinished(&self) -> Option<&Entry> {
        let done = self.0.iter().filter(|entry| entry.kind == Kind::Done);
        self.0
            .iter()
            .filter(|entry| entry.is_work())
            .nth(done.count())
    }

    /// The statements that ended the rows before them, or moved those to another table. Rows that have been sent on
    /// by the statement `arrival` are past all that came before it.
    pub fn ends(&self, arrival: Option<&str>) -> impl Iterator<Item = &Entry> {
        let has_arrived =
            |entry: &Entry| entry.kind == Kind::Arrive && Some(entry.statement_id()) == arrival;
        let start = self.0.iter().position(has_arrived).unwrap_or(0);
        let ends = self.0[start..]
            .iter()
            .filter(|entry| entry.is_work() && entry.kind != Kind::Step);
        let mut ends = ends.peekable();
        // Of several in a row that leave nothing, the last says all.
        std::iter::from_fn(move || {
            let mut end = ends.next()?;
            while end.kind != Kind::Leave
                && let Some(next) = ends.next_if(|next| next.kind != Kind::Leave)
            {
                end = next;
            }
            Some(end)
        })
    }

    /// What a table takes along when it gets another name.
    pub fn belongings(&self) -> impl Iterator<Item = &Entry> {
        let stays =
            |entry: &Entry| entry.is_work() || matches!(entry.kind, Kind::Done | Kind::Overtaken);
        self.current().iter().filter(move |entry| !stays(entry))
    }

    /// Whether rows of other source tables go into it, other than this one's under an earlier name.
    pub fn is_shared(&self, origin: &EventOrigin) -> bool {
        let is_own = |source: &str| {
            alike(source, &origin.source)
                || self
                    .of_kind(Kind::Arrive)
                    .any(|arrival| alike(&arrival.source, source))
        };
        self.of_kind(Kind::Layout)
            .any(|layout| !is_own(&layout.source))
    }

    /// The clauses of each statement that an online schema change has run on its copy.
    pub fn shadow_statements(&self, origin: &EventOrigin) -> Vec<String> {
        let own = self
            .current()
            .iter()
            .rev()
            .filter(|entry| alike(&entry.source, &origin.source));
        let since_end = own.take_while(|entry| entry.kind != Kind::ShadowEnd);
        let mut pieces: Vec<_> = since_end
            .filter(|entry| entry.kind == Kind::Shadow)
            .collect();
        pieces.reverse();
        let statements = pieces.chunk_by(|a, b| a.event == b.event);
        statements
            .map(|pieces| pieces.iter().map(|piece| &*piece.new_name).collect())
            .collect()
    }

    fn about<'a>(&'a self, name: &str) -> impl DoubleEndedIterator<Item = &'a Entry> {
        self.current()
            .iter()
            .filter(move |entry| entry.mentions(name))
    }

    /// A statement may both take a name away and give it, and then the latter counts.
    fn last_ddl(&self, name: &str) -> Option<&Entry> {
        let last = self.about(name).rfind(|entry| entry.is_ddl())?;
        let gives = |entry: &&Entry| {
            entry.event == last.event && entry.event != DECLARED && entry.gives(name)
        };
        self.about(name).find(gives).or(Some(last))
    }

    /// Whether the DDL so far says that the source has this column.
    fn is_announced(&self, name: &str) -> bool {
        self.last_ddl(name).is_some_and(|entry| entry.gives(name))
    }

    pub fn is_dropped(&self, name: &str) -> bool {
        self.last_ddl(name)
            .is_some_and(|entry| entry.kind == Kind::Drop)
    }

    fn is_gone(&self, name: &str) -> bool {
        let last = self.about(name).next_back();
        self.is_dropped(name) || last.is_some_and(|entry| entry.kind == Kind::Absent)
    }

    /// Whether the source has ever had a column of this name.
    pub fn has_had(&self, name: &str) -> bool {
        self.about(name).any(|entry| entry.kind != Kind::Absent)
    }

    /// The last sign that the source has this column.
    fn sighting(&self, name: &str) -> Option<&Entry> {
        self.about(name)
            .rfind(|entry| entry.kind == Kind::Seen || entry.gives(name))
    }

    fn first_seen(&self, name: &str) -> Option<&Entry> {
        self.about(name).find(|entry| entry.kind == Kind::Seen)
    }
}
