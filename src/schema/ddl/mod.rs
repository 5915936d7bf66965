//! As much of the source's DDL as says what became of a table and its columns.

mod fill;

use super::change::{ColumnChange, Fill, Statement};
use super::mysql_type::MySqlType;
use super::table::SourceTable;
use super::tokens::{Token, tokens};
use super::words::Words;
use crate::value::name::alike;

/// What follows ADD or DROP where the clause is not about a column.
const NOT_COLUMNS: [&str; 13] = [
    "index",
    "key",
    "primary",
    "unique",
    "foreign",
    "fulltext",
    "spatial",
    "constraint",
    "check",
    "partition",
    "period for",
    "system versioning",
    "vector index",
];

impl Statement {
    pub fn parse(sql: &str) -> Self {
        let tokens = tokens(sql);
        let mut words = Words(&tokens);
        // This is MariaDB's way to set a variable for one statement.
        if words.skip("set statement") {
            words = words.after("for").unwrap_or(words);
        }
        if words.skip("truncate") {
            Self::Truncate
        } else if words.skip_any(&["drop table", "drop tables"]) {
            Self::Drop
        } else if words.skip_any(&["drop database", "drop schema"]) {
            Self::Withheld("DROP DATABASE")
        } else if words.skip("create table") {
            Self::Create { replaces: false }
        } else if words.skip("create or replace table") {
            Self::Create { replaces: true }
        } else if words.skip_any(&["rename table", "rename tables"]) {
            words.skip("if exists");
            let pair = |mut pair: Words<'_>| pair.table().zip(pair.after("to")?.table());
            Self::Rename(Vec::new(), words.list().filter_map(pair).collect())
        } else if words.skip("alter") {
            while words.skip_any(&["online", "ignore"]) {}
            words
                .skip("table")
                .then(|| words.alteration())
                .flatten()
                .unwrap_or(Self::Other)
        } else {
            Self::Other
        }
    }
}

impl Fill {
    /// For a column that is added with this name, type and attributes.
    pub fn of_definition(words: &[Token]) -> Self {
        match Words(words).addition() {
            Some(ColumnChange::Add { fill, .. }) => fill,
            _ => Self::Unknown,
        }
    }

    /// Whether the statement's text alone tells it.
    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Null | Self::Literal(_))
    }
}

impl<'a> Words<'a> {
    fn owned_name(&mut self) -> Option<String> {
        self.name().map(String::from)
    }

    fn table(&mut self) -> Option<SourceTable> {
        let mut table = SourceTable {
            name: self.owned_name()?,
            ..SourceTable::default()
        };
        if self.sign('.') {
            table.database = std::mem::replace(&mut table.name, self.owned_name()?);
        }
        Some(table)
    }

    /// From what follows ALTER TABLE.
    fn alteration(mut self) -> Option<Statement> {
        self.skip("if exists");
        let table = self.table()?;
        if !self.skip("nowait") && self.skip("wait") {
            self.owned_name();
        }
        let replaces_rows = |mut clause: Self| {
            clause.skip_any(&["truncate partition", "drop partition", "exchange partition"])
        };
        if self.list().any(replaces_rows) {
            return Some(Statement::Withheld("removal of a partition"));
        }
        let mut changes: Vec<_> = self.list().flat_map(Words::changes).collect();
        changes.sort_by_key(|change| match change {
            ColumnChange::Drop(_) => 0,
            ColumnChange::Rename { .. } => 1,
            ColumnChange::Add { .. } => 2,
            ColumnChange::Modify { .. } => 3,
        });
        Some(match self.list().filter_map(Self::new_name).last() {
            Some(new) => Statement::Rename(changes, vec![(table, new)]),
            None => Statement::Alter(changes),
        })
    }

    fn new_name(mut self) -> Option<SourceTable> {
        let renames = self.skip("rename") && !self.skip_any(&["column", "index", "key"]);
        self.skip_any(&["to", "as"]);
        renames.then(|| self.table())?
    }

    /// Skips the words in front of a column's name. False if the clause is about something else.
    fn is_about_a_column(&mut self) -> bool {
        let is_column = self.skip("column") || !self.skip_any(&NOT_COLUMNS);
        self.skip_any(&["if exists", "if not exists"]);
        is_column
    }

    fn changes(mut self) -> Vec<ColumnChange> {
        if self.skip("add") && self.is_about_a_column() {
            let definitions = if self.sign('(') {
                self.list().collect()
            } else {
                vec![self]
            };
            definitions.into_iter().filter_map(Self::addition).collect()
        } else if self.skip("drop") && self.is_about_a_column() {
            Vec::from_iter(self.owned_name().map(ColumnChange::Drop))
        } else if self.skip("rename column") && self.is_about_a_column() {
            let (old, _, new) = (self.owned_name(), self.skip("to"), self.owned_name());
            Vec::from_iter(renaming(old, new))
        } else if self.skip("change") && self.is_about_a_column() {
            let rename = renaming(self.owned_name(), { self }.owned_name());
            rename.into_iter().chain(self.modification()).collect()
        } else if self.skip("modify") && self.is_about_a_column() {
            Vec::from_iter(self.modification())
        } else {
            Vec::new()
        }
    }

    fn modification(mut self) -> Option<ColumnChange> {
        Some(ColumnChange::Modify {
            name: self.owned_name()?,
            ty: MySqlType::of_words(self.0),
        })
    }

    fn addition(mut self) -> Option<ColumnChange> {
        let name = self.is_about_a_column().then(|| self.owned_name())??;
        let ty = MySqlType::of_words(self.0);
        let has = |phrase| self.after(phrase).is_some();
        let not_null = has("not null") || has("primary key");
        let is_computed =
            has("auto_increment") || has("as") || { self }.skip("serial") || has("serial default");
        let fill = match self.after("default") {
            _ if is_computed => Fill::Unknown,
            Some(default) => fill::of_default(default.0, &ty),
            None => fill::implicit(&ty, not_null),
        };
        Some(ColumnChange::Add {
            name,
            ty,
            fill,
            not_null,
        })
    }
}

fn renaming(old: Option<String>, new: Option<String>) -> Option<ColumnChange> {
    let (old, new) = old.zip(new)?;
    (!alike(&old, &new)).then_some(ColumnChange::Rename { old, new })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clauses(sql: &str) -> Vec<String> {
        let mut statement = Statement::parse(sql);
        statement
            .column_changes()
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    #[test]
    fn an_alter_gives_its_column_changes_whatever_surrounds_them() {
        let sql = "/* app */ ALTER TABLE `a``b`.t ADD INDEX i (x, y), add `key` decimal(5,2) not null comment 'drop z, ',\n\
                   CHANGE COLUMN a b INT, -- drop y\n /*!50100 RENAME COLUMN `c` TO `d` */, DROP e, DROP KEY k, \
                   change f F int, ADD (g int check (g is not null), h date), RENAME u";
        let expected = [
            "DROP COLUMN `e`",
            "RENAME COLUMN `a` TO `b`",
            "RENAME COLUMN `c` TO `d`",
            "ADD COLUMN `key` DECIMAL(5, 2) NOT NULL DEFAULT 0",
            "ADD COLUMN `g` INT NULL DEFAULT NULL",
            "ADD COLUMN `h` DATE NULL DEFAULT NULL",
            "MODIFY COLUMN `b` INT",
            "MODIFY COLUMN `F` INT",
        ];
        assert_eq!(clauses(sql), expected);
        assert_eq!(
            clauses(&format!("ALTER TABLE t {}", expected.join(", "))),
            expected
        );
        assert!(
            matches!(Statement::parse(sql), Statement::Rename(_, tables) if tables[0].1.name == "u")
        );
        assert_eq!(
            Statement::parse("DROP /*!40005 TEMPORARY */ TABLE t"),
            Statement::Other
        );
    }

    #[test]
    fn a_default_is_taken_only_if_it_is_a_constant() {
        for (definition, expected) in [
            ("double default -1.5e-3 comment 'x'", "-1.5e-3"),
            ("decimal(3,2) default .5 first", ".5"),
            (r"varchar(9) default _utf8mb4'it''s' '\n\\'", r"'it''s\n\\'"),
            ("binary(3) default 'a'", "x'610000'"),
            ("bit(3) default b'101'", "b'101'"),
            ("bool default true", "1"),
            ("text default ('x')", "'x'"),
            ("enum('a','b') not null", "'a'"),
            ("timestamp default now()", "CURRENT_TIMESTAMP"),
            ("datetime default current_timestamp", "(unknown)"),
            ("int default (1 + 1)", "(unknown)"),
            ("int as (a * 2)", "(unknown)"),
        ] {
            let clause = &clauses(&format!("ALTER TABLE t ADD c {definition}"))[0];
            assert!(clause.ends_with(&format!("DEFAULT {expected}")), "{clause}");
            assert_eq!(clauses(&format!("ALTER TABLE t {clause}"))[0], *clause);
        }
    }

    #[test]
    fn a_statement_that_is_cut_anywhere_is_still_read() {
        let sql = "ALTER TABLE `é` ADD (é enum('a\\'é') /*! x */ default \"é\"), ADD b binary(2) default (0x1), RENAME COLUMN a TO";
        for (end, _) in sql.char_indices().skip(13) {
            assert_ne!(Statement::parse(&sql[..end]), Statement::Other);
        }
    }
}
