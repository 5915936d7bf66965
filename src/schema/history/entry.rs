//! One fact about a table, and where a row stands to it.

use crate::schema::change::EventOrigin;
use crate::value::name::alike;

/// The `event` of an entry that comes from `renamed-columns`.
pub const DECLARED: &str = "declared";

/// A statement has the time at which it began, and rows that are written while it runs have later ones.
const LONGEST_STATEMENT_MILLIS: i64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `new_name` is the literal that earlier rows get, if it is not NULL.
    Add,
    Drop,
    Rename,
    Modify,
    /// A clause that another shard of the table has had first.
    Repeat,
    /// A statement that needed nothing, kept so that a replay knows it.
    Noted,
    /// A row has had the column.
    Seen,
    /// A later row has not.
    Absent,
    /// A row has had NULL in a column that no DDL had announced.
    Null,
    /// The rows from before the addition with the same `event` have its value.
    Filled,
    /// A source table's rows have had these columns in this order. Both names are digests.
    Layout,
    /// The table has existed.
    TableExists,
    /// The source has dropped the table, and the sink has kept it.
    Dropped,
    /// The table has come here from another name.
    Arrive,
    /// A piece of the clauses that an online schema change has run on its copy, in `new_name`.
    Shadow,
    /// That copy is gone.
    ShadowEnd,
    /// Rows of `partition` were written before a statement that they came after.
    Overtaken,
    /// This and the next three are work for the sink, which is to rename one column.
    Step,
    Truncate,
    Erase,
    /// The table is to become `new_name`, in the database `column`.
    Leave,
    /// The first piece of work that had no such entry is done.
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: Kind,
    pub column: String,
    pub new_name: String,
    pub source: String,
    pub partition: String,
    pub time: i64,
    /// Tells the clause, or the record, from all others. It starts with a statement's id, and ends with the offset.
    pub event: String,
}

/// Where a row stands to a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Before,
    After,
    /// They have the same time, and are in different partitions.
    Unknown,
}

/// A statement's place in the stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Landmark {
    partition: String,
    offset: Option<i64>,
    time: i64,
}

impl Kind {
    /// Whether it changes where some rows go, or under which names.
    pub fn is_new_version(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Add | Drop | Rename | Repeat | Step | Truncate | Erase | Leave
        )
    }
}

impl Entry {
    pub fn new(kind: Kind, column: &str, origin: &EventOrigin) -> Self {
        Self {
            kind,
            column: column.to_owned(),
            new_name: String::new(),
            source: origin.source.clone(),
            partition: origin.partition.clone(),
            time: origin.time,
            event: format!("{} offset {}", origin.partition, origin.offset),
        }
    }

    /// For the statement that has this `id`.
    pub fn of_statement(kind: Kind, names: [&str; 2], id: &str, origin: &EventOrigin) -> Self {
        Self {
            new_name: names[1].to_owned(),
            event: format!("{id} offset {}", origin.offset),
            ..Self::new(kind, names[0], origin)
        }
    }

    pub fn statement_id(&self) -> &str {
        self.event.split(' ').next().unwrap_or_default()
    }

    pub fn landmark(&self) -> Landmark {
        let offset = self.event.rsplit_once(" offset ");
        Landmark {
            partition: self.partition.clone(),
            offset: offset.and_then(|(_, offset)| offset.parse().ok()),
            time: self.time,
        }
    }

    pub(super) fn is_ddl(&self) -> bool {
        matches!(self.kind, Kind::Add | Kind::Drop | Kind::Rename)
    }

    pub(super) fn is_work(&self) -> bool {
        self.kind.is_new_version() && !self.is_ddl() && self.kind != Kind::Repeat
    }

    pub(super) fn mentions(&self, name: &str) -> bool {
        let is_sighting = matches!(self.kind, Kind::Seen | Kind::Absent);
        self.gives(name) || self.takes(name) || is_sighting && alike(&self.column, name)
    }

    /// The name of the column that the source has afterwards.
    pub(super) fn given(&self) -> Option<&str> {
        match self.kind {
            Kind::Add => Some(&self.column),
            Kind::Rename => Some(&self.new_name),
            _ => None,
        }
    }

    pub(super) fn gives(&self, name: &str) -> bool {
        self.given().is_some_and(|given| alike(given, name))
    }

    /// Whether the column that had this name no longer has it.
    pub fn takes(&self, name: &str) -> bool {
        matches!(self.kind, Kind::Drop | Kind::Rename) && alike(&self.column, name)
    }
}

impl Landmark {
    /// That of a statement which a shard has yet to run.
    pub(super) const AHEAD: Self = Self {
        partition: String::new(),
        offset: None,
        time: i64::MAX,
    };

    /// Within a partition the offsets tell, unless the times show that a producer has sent old rows again, or that
    /// the topic is a new one. A time of 0 is not known.
    pub fn side(&self, origin: &EventOrigin) -> Side {
        let EventOrigin {
            ref partition,
            offset,
            time,
            ..
        } = *origin;
        let later_by = match (time, self.time) {
            (_, i64::MAX) => -1,
            (0, _) | (_, 0) => 0,
            _ => time.saturating_sub(self.time),
        };
        match self.offset {
            _ if later_by < 0 => Side::Before,
            Some(own) if later_by <= LONGEST_STATEMENT_MILLIS && *partition == self.partition => {
                if offset < own {
                    Side::Before
                } else {
                    Side::After
                }
            }
            _ if later_by > 0 => Side::After,
            _ => Side::Unknown,
        }
    }
}
