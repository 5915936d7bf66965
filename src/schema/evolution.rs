//! Which of the source's schema changes a pipeline applies: Flink CDC's `schema.change.behavior`, and its two lists.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Behavior {
    /// Applies what destroys nothing.
    #[default]
    Lenient,
    Evolve,
    /// As `Evolve`, but goes on where the server refuses a drop, a truncate or a conversion.
    TryEvolve,
    Ignore,
    Exception,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    CreateTable,
    AddColumn,
    AlterColumnType,
    RenameColumn,
    RenameTable,
    DropColumn,
    TruncateTable,
    DropTable,
    /// Flink CDC has it, and so a list may name it.
    AlterTableComment,
}

const KINDS: [(ChangeKind, &str); 9] = [
    (ChangeKind::CreateTable, "create.table"),
    (ChangeKind::AddColumn, "add.column"),
    (ChangeKind::AlterColumnType, "alter.column.type"),
    (ChangeKind::RenameColumn, "rename.column"),
    (ChangeKind::RenameTable, "rename.table"),
    (ChangeKind::DropColumn, "drop.column"),
    (ChangeKind::TruncateTable, "truncate.table"),
    (ChangeKind::DropTable, "drop.table"),
    (ChangeKind::AlterTableComment, "alter.table.comment"),
];

const BEHAVIORS: [(Behavior, &str); 5] = [
    (Behavior::Lenient, "lenient"),
    (Behavior::Evolve, "evolve"),
    (Behavior::TryEvolve, "try_evolve"),
    (Behavior::Ignore, "ignore"),
    (Behavior::Exception, "exception"),
];

#[derive(Clone, Debug, Default)]
pub struct Evolution {
    pub behavior: Behavior,
    /// Empty for all.
    pub included: Vec<ChangeKind>,
    pub excluded: Vec<ChangeKind>,
}

impl Evolution {
    pub fn applies(&self, kind: ChangeKind) -> bool {
        use ChangeKind::*;
        let is_listed = self.included.contains(&kind);
        match (self.behavior, kind) {
            _ if self.excluded.contains(&kind) => false,
            (_, CreateTable) => true,
            (Behavior::Ignore | Behavior::Exception, _) | (Behavior::Lenient, DropColumn) => false,
            (Behavior::Lenient, TruncateTable | DropTable) => is_listed,
            _ => is_listed || self.included.is_empty(),
        }
    }

    /// Whether a column takes the source's new type even where that changes its values.
    pub fn converts_columns(&self) -> bool {
        self.behavior != Behavior::Lenient && self.applies(ChangeKind::AlterColumnType)
    }

    /// A line for `check`.
    pub fn describe(&self) -> String {
        let applied = KINDS[..8].iter().filter(|(kind, _)| self.applies(*kind));
        let names: Vec<_> = applied.map(|(_, name)| *name).collect();
        format!("applies these schema changes: {}", names.join(", "))
    }
}

impl Behavior {
    pub fn parse(written: &str) -> Result<Self, String> {
        let found = BEHAVIORS
            .iter()
            .find(|(_, name)| name.eq_ignore_ascii_case(written.trim()));
        found.map(|(behavior, _)| *behavior).ok_or_else(|| {
            let names = BEHAVIORS.map(|(_, name)| name).join(", ");
            format!("`schema.change.behavior` is one of {names}")
        })
    }
}

impl ChangeKind {
    /// The kinds that a name such as `drop.column` stands for, or a word of one, such as `drop`.
    pub fn named(written: &str) -> Result<Vec<Self>, String> {
        let wanted = written.trim().to_ascii_lowercase();
        let fits =
            |name: &str| name == wanted || name.split('.').take(2).any(|word| word == wanted);
        let found = KINDS.iter().filter(|(_, name)| fits(name));
        let kinds: Vec<_> = found.map(|(kind, _)| *kind).collect();
        if kinds.is_empty() {
            let names = KINDS.map(|(_, name)| name).join(", ");
            return Err(format!("`{written}` is none of {names}, nor a word of one"));
        }
        Ok(kinds)
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = KINDS.iter().find(|(kind, _)| kind == self);
        f.write_str(found.map_or("", |(_, name)| name))
    }
}
