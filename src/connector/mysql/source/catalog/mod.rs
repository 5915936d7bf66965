//! The tables that are read, as they were defined at the reader's position. No I/O.
//!
//! By default the log names no columns, and the server knows only today's. So each table's definition follows the
//! log's DDL, and is stored with the position.

mod alter;
mod definition;
mod statement;
mod table_id;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::definition::{Address, ColumnDefinition, Definition, UNKNOWN_LABEL, cascades};
pub use self::statement::{Names, Statement};
pub use self::table_id::TableId;
use crate::schema::Words;
use crate::value::name::alike;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    /// Each database's default character set.
    pub databases: BTreeMap<String, Arc<str>>,
    pub tables: BTreeMap<TableId, Table>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub stage: Stage,
    /// None until the server is asked.
    pub definition: Option<Arc<Definition>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Its changes are passed over, since its snapshot will have them.
    Waiting,
    /// Its changes are passed on, between the chunks of its snapshot.
    Copying,
    Following,
    /// It is not read, but may be about to replace a table that is.
    Shadow {
        is_rewritten: bool,
    },
}

/// What the job and the statement's session add to a statement.
pub struct Circumstances<'a> {
    pub takes: &'a dyn Fn(&TableId) -> bool,
    /// The stage of a table that appears with rows that the log has not shown.
    pub first_stage: Stage,
    pub is_mariadb: bool,
    pub is_strict: bool,
    pub server_charset: &'a str,
}

/// What a statement asks of the reader.
#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    /// The tables for which the sinks must hear of it, by their names before it.
    pub announced: Vec<TableId>,
    /// The tables whose rows it has changed in ways that the log does not show.
    pub rewritten: Vec<TableId>,
    pub renamed: Vec<(TableId, TableId)>,
}

impl Stage {
    pub fn passes_changes(self) -> bool {
        matches!(self, Self::Copying | Self::Following)
    }
}

impl Table {
    pub fn undefined(stage: Stage) -> Self {
        Self {
            stage,
            definition: None,
        }
    }
}

impl Catalog {
    pub fn stage(&self, table: &TableId) -> Option<Stage> {
        Some(self.tables.get(table)?.stage)
    }

    pub fn apply(
        &mut self,
        statement: &Statement<'_>,
        circumstances: &Circumstances<'_>,
    ) -> Effects {
        // A sink may have the table of one that waits, from a session that stored nothing.
        let concerned = self.tables.keys().filter(|id| statement.concerns(id));
        let mut effects = Effects {
            announced: concerned.cloned().collect(),
            ..Effects::default()
        };
        match statement {
            Statement::Database {
                name,
                may_exist: true,
                ..
            } if self.databases.contains_key(name) => {}
            Statement::Database {
                name,
                options,
                creates,
                ..
            } => {
                let default = creates.then(|| circumstances.server_charset.to_owned());
                let charset = options.charset().or(default);
                self.databases
                    .extend(charset.map(|charset| (name.clone(), charset.into())));
            }
            Statement::DropDatabase(name) => {
                self.databases.remove(name);
                self.tables.retain(|id, _| *id.database != **name);
            }
            Statement::Create {
                table,
                may_exist: true,
                ..
            } if self.tables.contains_key(table) => {}
            Statement::Create {
                table, like, words, ..
            } => {
                if let Some(created) = self.create(table, like.as_ref(), *words, circumstances) {
                    effects.announced = vec![table.clone()];
                    self.tables.insert(table.clone(), created);
                }
            }
            Statement::Alter {
                table,
                clauses,
                new_name,
                other,
                ..
            } => {
                let rewrites = self.alter(table, *clauses, circumstances);
                if let Some(new_name) = new_name {
                    self.rename(
                        &[(table.clone(), new_name.clone())],
                        circumstances,
                        &mut effects,
                    );
                }
                effects
                    .rewritten
                    .extend(rewrites.then(|| new_name.as_ref().unwrap_or(table).clone()));
                effects.rewritten.extend(other.clone());
            }
            Statement::DropIndex { table, index } => {
                if let Some(Table { definition, .. }) = self.tables.get_mut(table) {
                    definition
                        .take_if(|old| alike(old.key_index.as_deref().unwrap_or("primary"), index));
                }
            }
            Statement::Rename(pairs) => self.rename(pairs, circumstances, &mut effects),
            Statement::Drop(tables) => self.tables.retain(|id, _| !tables.contains(id)),
            Statement::Truncate(_) | Statement::Write(_) | Statement::Other => {}
        }
        effects
            .rewritten
            .retain(|table| self.stage(table).is_some_and(Stage::passes_changes));
        effects
    }

    /// None for a table of no interest.
    fn create(
        &self,
        id: &TableId,
        like: Option<&TableId>,
        words: Words<'_>,
        circumstances: &Circumstances<'_>,
    ) -> Option<Table> {
        let Circumstances {
            takes, is_mariadb, ..
        } = circumstances;
        let stage = if !takes(id) {
            id.replaces().filter(takes)?;
            Stage::Shadow {
                is_rewritten: false,
            }
        } else if words.has("select") {
            // Only a session in statement format logs the query in place of its rows.
            return Some(Table::undefined(circumstances.first_stage));
        } else {
            Stage::Following
        };
        let definition = match like {
            Some(model) => self
                .tables
                .get(model)
                .and_then(|model| model.definition.clone()),
            None => {
                let charset = words
                    .charset()
                    .map(Arc::from)
                    .or(self.databases.get(&*id.database).cloned());
                charset
                    .and_then(|charset| Definition::parse(words, &charset, *is_mariadb))
                    .map(Arc::new)
            }
        };
        Some(Table { stage, definition })
    }

    /// Returns whether rows may have been rewritten.
    fn alter(
        &mut self,
        id: &TableId,
        clauses: Words<'_>,
        circumstances: &Circumstances<'_>,
    ) -> bool {
        let Some(table) = self.tables.get_mut(id) else {
            return false;
        };
        let old = table
            .definition
            .take()
            .filter(|_| table.stage != Stage::Waiting);
        let altered = old.and_then(|old| {
            alter::alter(
                &old,
                clauses,
                circumstances.is_mariadb,
                circumstances.is_strict,
            )
        });
        let rewrites = altered.as_ref().is_none_or(|altered| altered.rewrites);
        table.definition = altered.map(|altered| Arc::new(altered.definition));
        if let Stage::Shadow { is_rewritten } = &mut table.stage {
            *is_rewritten |= rewrites;
        }
        rewrites
    }

    /// The pairs take effect one after another, so a table may pass through a name that is not read.
    fn rename(
        &mut self,
        pairs: &[(TableId, TableId)],
        circumstances: &Circumstances<'_>,
        effects: &mut Effects,
    ) {
        let earlier: Vec<_> = pairs.iter().map(|(_, new)| self.stage(new)).collect();
        for ((old, new), earlier) in pairs.iter().zip(earlier) {
            let moved = self.tables.remove(old);
            let replaced = earlier.filter(|_| old.replaces().as_ref() == Some(new));
            let table = match (moved, replaced) {
                (
                    Some(Table {
                        stage: Stage::Shadow { is_rewritten },
                        definition,
                    }),
                    Some(stage),
                ) => {
                    effects.rewritten.extend(is_rewritten.then(|| new.clone()));
                    Table { stage, definition }
                }
                (None, Some(stage)) => {
                    effects.rewritten.push(new.clone());
                    Table::undefined(stage)
                }
                (
                    None
                    | Some(Table {
                        stage: Stage::Shadow { .. },
                        ..
                    }),
                    None,
                ) => Table::undefined(circumstances.first_stage),
                (Some(moved), _) => moved,
            };
            self.tables.insert(new.clone(), table);
            effects.renamed.push((old.clone(), new.clone()));
        }
        for (_, new) in pairs.iter().filter(|(_, new)| !(circumstances.takes)(new)) {
            self.tables.remove(new);
        }
    }
}
