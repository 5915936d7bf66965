//! Whether rows with new columns can be written yet, or must wait for the DDL that explains them.

use super::entry::{DECLARED, Entry, Kind};
use super::layout::Layout;
use super::{History, contains};
use crate::schema::change::EventOrigin;

/// Why rows cannot be written yet.
#[derive(Debug, PartialEq, Eq)]
pub enum Gap {
    /// Either may be the other under a new name.
    Exchange { older: String, newer: String },
    /// This column has come or gone in the middle of the row, as it would if another had taken over its name.
    Doubt(String),
    /// The columns have changed places, as they seem to when two swap their names.
    Order,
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
            Self::Order => format!(
                "the columns of {source} have another order, and no DDL event says whether they have swapped names. \
                 If a column was only moved, set the sink's `renamed-columns` to {source}.: and its name"
            ),
            Self::Doubt(name) => format!(
                "`{name}` has come or gone in the middle of {source}, and no DDL event says whether another column took \
                 over a name. If it was only added, set the sink's `renamed-columns` to {source}.:{name} and if it was \
                 only dropped, to {source}.{name}:"
            ),
        }
    }
}

impl History {
    /// Whether rows with these current `names` may go into a table that has `stored`, and what to record if so.
    pub fn fit(
        &self,
        layout: &Layout,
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
                .current()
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
        if expects_ddl && self.is_reordered(layout, origin) {
            return Err(Gap::Order);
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
            .chain(self.new_layout(layout, origin))
            .collect())
    }
}
