//! The order of a row's columns. A swap of two names changes nothing else that a row shows.

use sha1::{Digest, Sha1};

use super::History;
use super::entry::{Entry, Kind};
use crate::schema::change::EventOrigin;
use crate::schema::table::Column;
use crate::value::name::{alike, folded};

/// A row's columns, as its event names them.
pub struct Layout {
    pub names: Vec<String>,
    /// A digest of the names in any order, and of the types in theirs.
    family: String,
    /// A digest of the names in their order.
    order: String,
}

impl Layout {
    pub fn of(columns: &[Column]) -> Self {
        let digest = |parts: &[String]| hex::encode(&Sha1::digest(parts.join("\0"))[..8]);
        let mut parts: Vec<String> = columns
            .iter()
            .map(|column| folded(&column.name).collect())
            .collect();
        let order = digest(&parts);
        parts.sort();
        parts.extend(columns.iter().map(|column| column.ty.to_string()));
        Self {
            names: columns.iter().map(|column| column.name.clone()).collect(),
            family: digest(&parts),
            order,
        }
    }

    /// Whether the entry is of the same source table, with the same names and types. If so, whether the order is too.
    pub(super) fn has_order_of(&self, entry: &Entry, origin: &EventOrigin) -> Option<bool> {
        let is_kin = entry.kind == Kind::Layout
            && entry.column == self.family
            && entry.source == origin.source;
        is_kin.then(|| entry.new_name == self.order)
    }
}

impl History {
    /// What to record of this layout. None if it is known.
    pub fn new_layout(&self, layout: &Layout, origin: &EventOrigin) -> Option<Entry> {
        let is_known = |entry| layout.has_order_of(entry, origin) == Some(true);
        (!self.current().iter().any(is_known)).then(|| Entry {
            new_name: layout.order.clone(),
            ..Entry::new(Kind::Layout, &layout.family, origin)
        })
    }

    /// Whether the same columns have come in another order, with no statement between the two.
    pub(super) fn is_reordered(&self, layout: &Layout, origin: &EventOrigin) -> bool {
        let entries = self.current();
        let is_other = |entry| layout.has_order_of(entry, origin) == Some(false);
        let Some(at) = entries.iter().rposition(is_other) else {
            return false;
        };
        let explains = |(index, entry): (usize, &Entry)| {
            (entry.kind.is_new_version() || entry.kind == Kind::Modify)
                && (index > at || entry.time >= origin.time)
        };
        self.new_layout(layout, origin).is_some() && !entries.iter().enumerate().any(explains)
    }

    /// A source table whose name differs from this one's only in letter case, if its rows have come here too.
    pub fn twin_of(&self, origin: &EventOrigin) -> Option<&str> {
        let mut sources = self.of_kind(Kind::Layout).map(|layout| &*layout.source);
        sources.find(|source| *source != origin.source && alike(source, &origin.source))
    }
}
