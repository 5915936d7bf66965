//! What ALTER TABLE makes of a definition.
//!
//! As in the server, DROP and CHANGE name the columns as they were before the statement, and AFTER as they become.

use super::definition::{ColumnClause, ColumnDefinition, Definition, index, is_column, is_primary};
use crate::schema::Words;
use crate::schema::tokens::Token;
use crate::schema::{Fill, MySqlType};
use crate::value::name::alike;

pub struct Altered {
    pub definition: Definition,
    /// Whether rows got values that only the server knows. The log has no rows for that.
    pub rewrites: bool,
}

enum Place<'a> {
    Last,
    First,
    After(&'a str),
}

struct Alteration<'a> {
    old: &'a Definition,
    new: Definition,
    /// For each old column, what becomes of it.
    kept: Vec<Option<ColumnDefinition>>,
    /// The columns that are added or moved, in the order of their clauses.
    placed: Vec<(Option<usize>, ColumnDefinition, Place<'a>)>,
    new_key: Option<Vec<String>>,
    keeps_key: bool,
    rewrites: bool,
    is_mariadb: bool,
    is_strict: bool,
}

/// None if the result cannot be known from the statement.
pub fn alter(
    old: &Definition,
    clauses: Words<'_>,
    is_mariadb: bool,
    is_strict: bool,
) -> Option<Altered> {
    let is_option = |clause: &Words<'_>| {
        !{ *clause }.skip_any(&[
            "add", "modify", "change", "alter", "rename", "drop", "order",
        ])
    };
    let charset = clauses
        .list()
        .filter(is_option)
        .filter_map(Words::charset)
        .last();
    let mut alteration = Alteration {
        old,
        new: Definition {
            charset: charset.unwrap_or_else(|| old.charset.clone()),
            key_index: old.key_index.clone(),
            ..Definition::default()
        },
        kept: old.columns.iter().cloned().map(Some).collect(),
        placed: Vec::new(),
        new_key: None,
        keeps_key: true,
        rewrites: false,
        is_mariadb,
        is_strict,
    };
    clauses
        .list()
        .try_for_each(|clause| alteration.follow(clause))?;
    let mut altered = alteration.finish()?;
    if let Some(conversion) = clauses.list().find(|clause| { *clause }.skip("convert to")) {
        let charset = conversion.charset()?;
        let texts = altered
            .definition
            .columns
            .iter_mut()
            .filter(|column| column.charset.is_some());
        texts.for_each(|column| column.set_charset(&charset));
        altered.rewrites |= charset == "binary" || !is_strict;
    }
    Some(altered)
}

impl<'a> Alteration<'a> {
    fn follow(&mut self, mut clause: Words<'a>) -> Option<()> {
        if clause.skip("add") {
            self.add(clause)
        } else if clause.skip("drop") {
            self.remove(clause)
        } else if { clause }.skip_any(&["modify", "change"]) {
            self.change(clause)
        } else if clause.skip("rename column") {
            let may_lack = clause.skip("if exists");
            let Some(position) = self.old.position(clause.name()?) else {
                return may_lack.then_some(());
            };
            self.kept[position].as_mut()?.name = clause.value_of("to")?.to_owned();
            Some(())
        } else if clause.skip_any(&["rename index", "rename key"]) {
            if self.is_key_index(clause.name()?) {
                self.new.key_index = Some(clause.value_of("to")?.to_owned());
            }
            Some(())
        } else {
            self.rewrites |= clause.skip_any(&["exchange partition", "import", "convert table"]);
            Some(())
        }
    }

    fn add(&mut self, mut clause: Words<'a>) -> Option<()> {
        if !clause.skip("column") && clause.skip_any(&["partition", "system versioning"]) {
            return Some(());
        }
        let may_exist = clause.skip("if not exists");
        for entry in clause.bracketed().unwrap_or(clause).list() {
            if !is_column(entry) {
                if let Some((_, columns)) = index(entry, "primary key") {
                    self.new_key = Some(columns);
                }
                continue;
            }
            let ColumnClause { column, words } = self.column(entry)?;
            if !may_exist || self.old.position(&column.name).is_none() {
                self.rewrites |= !Fill::of_definition(entry.0).is_constant();
                self.placed.push((None, column, place(words)));
            }
        }
        Some(())
    }

    fn remove(&mut self, mut clause: Words<'a>) -> Option<()> {
        if clause.skip("primary key") {
            self.keeps_key = false;
        } else if clause.skip_any(&["index", "key", "constraint"]) {
            clause.skip("if exists");
            let name = clause.name()?;
            self.keeps_key &= !alike(name, "primary");
            // Another index may stand in for it.
            (!self.is_key_index(name)).then_some(())?;
        } else if clause.skip("column") || is_column(clause) && !clause.skip("partition") {
            let may_lack = clause.skip("if exists");
            match self.old.position(clause.name()?) {
                Some(position) => self.kept[position] = None,
                None => may_lack.then_some(())?,
            }
        }
        Some(())
    }

    fn change(&mut self, mut clause: Words<'a>) -> Option<()> {
        let renames = clause.name()?.eq_ignore_ascii_case("change");
        clause.skip("column");
        let may_lack = clause.skip("if exists");
        let name = if renames {
            clause.name()?
        } else {
            { clause }.name()?
        };
        let Some(position) = self.old.position(name) else {
            return may_lack.then_some(());
        };
        let ColumnClause { column, words } = self.column(clause)?;
        let is_in_key = self.old.key_positions().contains(&position);
        // A unique index that takes NULL is no key.
        (!is_in_key || self.old.key_index.is_none() || words.has("not null")).then_some(())?;
        let old = &self.old.columns[position];
        let keeps_values = keeps_values(&old.ty, &column.ty)
            && (self.is_strict || *old == column && !words.has("not null"));
        self.rewrites |= !keeps_values || words.has("as");
        self.kept[position] = Some(column.clone());
        match place(words) {
            Place::Last => {}
            place => self.placed.push((Some(position), column, place)),
        }
        Some(())
    }

    fn column(&mut self, words: Words<'a>) -> Option<ColumnClause<'a>> {
        let clause = ColumnClause::parse(words, &self.new.charset, self.is_mariadb)?;
        if is_primary(clause.words) {
            self.new_key = Some(vec![clause.column.name.clone()]);
        }
        Some(clause)
    }

    fn is_key_index(&self, name: &str) -> bool {
        self.old
            .key_index
            .as_ref()
            .is_some_and(|index| alike(index, name))
    }

    fn finish(self) -> Option<Altered> {
        let mut new = self.new;
        let old_key = self
            .old
            .key_positions()
            .into_iter()
            .filter(|_| self.keeps_key);
        new.key = old_key
            .filter_map(|position| Some(self.kept[position].as_ref()?.name.clone()))
            .collect();
        if let Some(key) = self.new_key {
            new.key = key;
            new.key_index = None;
        }
        new.columns = self.kept.into_iter().flatten().collect();
        for (moved, column, place) in self.placed {
            if moved.is_some() {
                new.columns.remove(new.position(&column.name)?);
            }
            let position = match place {
                Place::Last => new.columns.len(),
                Place::First => 0,
                Place::After(name) => new.position(name)? + 1,
            };
            new.columns.insert(position, column);
        }
        new.is_whole().then_some(Altered {
            definition: new,
            rewrites: self.rewrites,
        })
    }
}

fn place(words: Words<'_>) -> Place<'_> {
    match words.0 {
        [.., after, Token::Word(name) | Token::Name(name)] if after.is("after") => {
            Place::After(name)
        }
        [.., first] if first.is("first") => Place::First,
        _ => Place::Last,
    }
}

/// Whether a strict server either refuses the change of type or leaves every value as it reads.
fn keeps_values(old: &MySqlType, new: &MySqlType) -> bool {
    use MySqlType::{
        Blob, Char, DateTime, Decimal, Enum, Integer, Set, Text, Time, Timestamp, Varbinary,
        Varchar,
    };
    match (old, new) {
        (Integer { .. }, Integer { .. } | Decimal { .. })
        | (Char(_), Char(_))
        | (Char(_) | Varchar(_) | Text(_), Varchar(_) | Text(_))
        | (Varbinary(_) | Blob(_), Varbinary(_) | Blob(_)) => true,
        (Enum(old), Enum(new)) | (Set(old), Set(new)) => new.starts_with(old),
        (Decimal { scale: old, .. }, Decimal { scale: new, .. })
        | (Time(old), Time(new))
        | (DateTime(old), DateTime(new))
        | (Timestamp(old), Timestamp(new)) => old <= new,
        _ => old == new,
    }
}
