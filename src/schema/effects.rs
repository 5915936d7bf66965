//! What one of the source's statements does to the tables that a pipeline writes.

use sha1::{Digest, Sha1};

use super::change::{ColumnChange, EventOrigin, SchemaChange, Statement, TableChange};
use super::evolution::ChangeKind;
use super::routes::{Destination, Routes, TableFilter};
use super::table::SourceTable;
use super::tokens::quote_name;

#[derive(Debug)]
pub struct Effect {
    pub table: SourceTable,
    pub to: Destination,
    pub change: TableChange,
}

struct Effects<'a> {
    tables: &'a TableFilter,
    routes: &'a Routes,
    found: Vec<Effect>,
}

impl SchemaChange {
    /// In the order in which they happen.
    pub fn effects(&self, tables: &TableFilter, routes: &Routes) -> Vec<Effect> {
        let mut effects = Effects {
            tables,
            routes,
            found: Vec::new(),
        };
        let table = &self.table;
        let qualified = |named: &SourceTable| match named.database.is_empty() {
            true => SourceTable {
                name: named.name.clone(),
                ..table.clone()
            },
            false => named.clone(),
        };
        match &self.statement {
            Statement::Alter(changes) => effects.add(table, TableChange::Alter(changes.clone())),
            Statement::Rename(changes, pairs) => {
                for (old, new) in pairs {
                    effects.add(&qualified(old), TableChange::Alter(changes.clone()));
                    effects.rename(&qualified(old), &qualified(new));
                }
            }
            Statement::Create { replaces } => {
                if *replaces {
                    effects.add(table, TableChange::Drop);
                }
                effects.add(table, TableChange::Create);
            }
            Statement::Drop => effects.add(table, TableChange::Drop),
            Statement::Truncate => effects.add(table, TableChange::Truncate),
            Statement::Withheld(_) | Statement::Other => {}
        }
        effects.found
    }

    /// The statement to pass on, which must not tell of columns that a transform has taken out of its `effects`.
    /// None if nothing of it is left.
    pub fn as_projected(&self, effects: &[Effect]) -> Option<Self> {
        let mut change = self.clone();
        let Some(first) = effects.first() else {
            let is_withheld = matches!(self.statement, Statement::Withheld(_));
            return (is_withheld && !self.table.name.is_empty()).then_some(change);
        };
        let name = quote_name(&self.table.name);
        match &first.change {
            TableChange::Alter(kept) | TableChange::AlterShadow(kept)
                if *kept != change.statement.column_changes() =>
            {
                let mut clauses: Vec<_> = kept.iter().map(ToString::to_string).collect();
                let mut altered = name;
                if let Statement::Rename(_, pairs) = &self.statement
                    && let [(old, new)] = &pairs[..]
                {
                    altered = quote_name(&old.name);
                    clauses.push(format!("RENAME TO {}", quote_name(&new.name)));
                }
                change.sql = format!("ALTER TABLE {altered} {}", clauses.join(", "));
                (!clauses.is_empty()).then_some(change)
            }
            // The definition would tell of all columns. Those that are kept come with the rows.
            TableChange::Create if matches!(self.statement, Statement::Create { .. }) => None,
            _ => Some(change),
        }
    }

    /// Tells the statement's effect of this number from all others, and is the same whenever it is sent again.
    pub fn id(&self, number: usize, origin: &EventOrigin) -> String {
        let digest = Sha1::digest(format!("{} {} {}", origin.source, origin.time, self.sql));
        match self.statement {
            Statement::Alter(_) => hex::encode(digest),
            _ => format!("{}-{number}", hex::encode(digest)),
        }
    }
}

impl Effects<'_> {
    fn add(&mut self, table: &SourceTable, change: TableChange) {
        match (self.tables.shadow(table), change) {
            (_, TableChange::Alter(changes)) if changes.is_empty() => {}
            (None, change) => self.add_for_each_route(table, &change),
            (Some(shadow), _) if !shadow.is_copy => {}
            (Some(shadow), TableChange::Alter(changes)) => {
                self.add_for_each_route(&shadow.of, &TableChange::AlterShadow(changes));
            }
            (Some(shadow), TableChange::Create | TableChange::Drop) => {
                self.add_for_each_route(&shadow.of, &TableChange::DropShadow);
            }
            (Some(_), _) => {}
        }
    }

    fn add_for_each_route(&mut self, table: &SourceTable, change: &TableChange) {
        for to in self.destinations(table) {
            self.push(table, to, change.clone());
        }
    }

    fn push(&mut self, table: &SourceTable, to: Destination, change: TableChange) {
        self.found.push(Effect {
            table: table.clone(),
            to,
            change,
        });
    }

    fn destinations(&self, table: &SourceTable) -> Vec<Destination> {
        match self.tables.takes(table) {
            true => self.routes.destinations(table),
            false => Vec::new(),
        }
    }

    /// A table that leaves those that are read counts as dropped, and one that joins them as created.
    fn rename(&mut self, old: &SourceTable, new: &SourceTable) {
        match (self.tables.shadow(old), self.tables.shadow(new)) {
            (Some(shadow), None) if shadow.is_copy && shadow.of == *new => {
                return self.add_for_each_route(new, &TableChange::SwapShadow);
            }
            (None, Some(shadow)) if shadow.of == *old => return,
            _ => {}
        }
        let (mut left, mut reached) = (self.destinations(old), self.destinations(new));
        let kept: Vec<_> = left.extract_if(.., |to| reached.contains(to)).collect();
        reached.retain(|to| !kept.contains(to));
        for to in &reached {
            self.push(new, to.clone(), TableChange::Create);
        }
        let mut reached = reached.into_iter();
        for from in left {
            self.push(
                old,
                from,
                reached
                    .next()
                    .map_or(TableChange::Drop, TableChange::Rename),
            );
        }
    }
}

impl TableChange {
    /// Each of its parts, with its words for the log.
    pub fn kinds(&self) -> Vec<(ChangeKind, String)> {
        let clause = |change: &ColumnChange| match change {
            ColumnChange::Drop(name) => (ChangeKind::DropColumn, format!("DROP COLUMN `{name}`")),
            ColumnChange::Rename { old, .. } => {
                (ChangeKind::RenameColumn, format!("RENAME COLUMN `{old}`"))
            }
            ColumnChange::Add { name, .. } => {
                (ChangeKind::AddColumn, format!("ADD COLUMN `{name}`"))
            }
            ColumnChange::Modify { name, .. } => (
                ChangeKind::AlterColumnType,
                format!("MODIFY COLUMN `{name}`"),
            ),
        };
        let (kind, words) = match self {
            Self::Alter(changes) | Self::AlterShadow(changes) => {
                return changes.iter().map(clause).collect();
            }
            Self::DropShadow | Self::SwapShadow => return Vec::new(),
            Self::Rename(_) => (ChangeKind::RenameTable, "RENAME TABLE"),
            Self::Create => (ChangeKind::CreateTable, "CREATE TABLE"),
            Self::Drop => (ChangeKind::DropTable, "DROP TABLE"),
            Self::Truncate => (ChangeKind::TruncateTable, "TRUNCATE"),
        };
        vec![(kind, words.to_owned())]
    }
}
