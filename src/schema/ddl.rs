//! As much of the source's DDL as says what became of a table's columns.

use super::change::{ColumnChange, Statement};
use super::mysql_type::MySqlType;
use super::tokens::{Token, tokens};

struct Words<'a>(&'a [Token]);

/// What follows ADD or DROP where the clause is not about a column.
const NOT_COLUMNS: [&str; 10] = [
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
];

impl Statement {
    pub fn parse(sql: &str) -> Self {
        let tokens = tokens(sql);
        let mut words = Words(&tokens);
        if words.skip("truncate") {
            return Self::Withheld("TRUNCATE");
        } else if words.skip("drop table") {
            return Self::Withheld("DROP TABLE");
        } else if words.skip("drop database") || words.skip("drop schema") {
            return Self::Withheld("DROP DATABASE");
        } else if words.skip("rename table") {
            return Self::Withheld("RENAME TABLE");
        } else if !["alter table", "alter ignore table", "alter online table"]
            .iter()
            .any(|start| words.skip(start))
        {
            return Self::Other;
        }
        words.skip("if exists");
        while words.name().is_some() && words.sign('.') {}
        if words.skip("truncate partition") || words.skip("drop partition") {
            return Self::Withheld("removal of a partition");
        }
        let mut changes: Vec<_> = words.list().flat_map(Words::changes).collect();
        changes.sort_by_key(|change| match change {
            ColumnChange::Drop(_) => 0,
            ColumnChange::Rename { .. } => 1,
            ColumnChange::Add { .. } => 2,
        });
        if changes.is_empty()
            && words.skip("rename")
            && !["index", "key", "column"]
                .iter()
                .any(|what| words.skip(what))
        {
            return Self::Withheld("RENAME TABLE");
        }
        Self::Alter(changes)
    }
}

impl<'a> Words<'a> {
    fn skip(&mut self, phrase: &str) -> bool {
        let mut rest = self.0.iter();
        let found = phrase
            .split(' ')
            .all(|keyword| rest.next().is_some_and(|word| word.is(keyword)));
        if found {
            self.0 = rest.as_slice();
        }
        found
    }

    fn sign(&mut self, sign: char) -> bool {
        self.0
            .strip_prefix(&[Token::Sign(sign)])
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn name(&mut self) -> Option<String> {
        let [Token::Word(name) | Token::Name(name), rest @ ..] = self.0 else {
            return None;
        };
        self.0 = rest;
        Some(name.clone())
    }

    /// Splits at the commas that are outside brackets.
    fn list(&self) -> impl Iterator<Item = Self> + use<'a> {
        let mut depth = 0;
        let ends = move |token: &Token| {
            depth += i64::from(*token == Token::Sign('(')) - i64::from(*token == Token::Sign(')'));
            depth == 0 && *token == Token::Sign(',')
        };
        self.0.split(ends).map(Self)
    }

    /// Skips the words in front of a column's name. False if the clause is about something else.
    fn is_about_a_column(&mut self) -> bool {
        let is_column = self.skip("column") || !NOT_COLUMNS.iter().any(|word| self.skip(word));
        let _ = self.skip("if exists") || self.skip("if not exists");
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
            self.name().map(ColumnChange::Drop).into_iter().collect()
        } else if (self.skip("rename column") || self.skip("change")) && self.is_about_a_column() {
            let (old, _, new) = (self.name(), self.skip("to"), self.name());
            let names = old
                .zip(new)
                .filter(|(old, new)| old.to_lowercase() != new.to_lowercase());
            names
                .map(|(old, new)| ColumnChange::Rename { old, new })
                .into_iter()
                .collect()
        } else {
            Vec::new()
        }
    }

    fn addition(mut self) -> Option<ColumnChange> {
        let name = self.is_about_a_column().then(|| self.name())??;
        let fills = |pair: &[Token]| {
            if pair[1].is("null") {
                pair[0].is("not")
            } else {
                pair[0].is("default")
            }
        };
        Some(ColumnChange::Add {
            name,
            ty: MySqlType::of_words(self.0).on_wall_clock().value_type(),
            fills: self.0.windows(2).any(fills),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Type;

    #[test]
    fn an_alter_gives_its_column_changes_whatever_surrounds_them() {
        let sql = "/* app */ ALTER TABLE `a``b`.t ADD INDEX i (x, y), add `key` decimal(5,2) not null comment 'drop z, ',\n\
                   CHANGE COLUMN a b INT, -- drop y\n RENAME COLUMN `c` TO `d`, DROP e, DROP KEY k, change f F int, ADD (g int, h date)";
        let rename = |old: &str, new: &str| ColumnChange::Rename {
            old: old.into(),
            new: new.into(),
        };
        let add = |name: &str, ty, fills| ColumnChange::Add {
            name: name.into(),
            ty: Some(ty),
            fills,
        };
        let expected = vec![
            ColumnChange::Drop("e".into()),
            rename("a", "b"),
            rename("c", "d"),
            add(
                "key",
                Type::Decimal {
                    precision: 5,
                    scale: 2,
                },
                true,
            ),
            add("g", Type::Int, false),
            add("h", Type::Date, false),
        ];
        assert_eq!(Statement::parse(sql), Statement::Alter(expected));
    }

    #[test]
    fn a_statement_that_is_cut_anywhere_is_still_read() {
        let sql = "ALTER TABLE `é` ADD (é enum('a\\'é') /* x */ default \"é\"), RENAME COLUMN a TO";
        for (end, _) in sql.char_indices().skip(11) {
            assert!(matches!(Statement::parse(&sql[..end]), Statement::Alter(_)));
        }
    }
}
