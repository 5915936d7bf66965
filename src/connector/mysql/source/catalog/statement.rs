//! What a statement in the log does, and to which tables.

use super::table_id::TableId;
use crate::schema::Words;
use crate::schema::tokens::Token;

/// Words that may stand between a statement's verb and its first table.
const MODIFIERS: [&str; 8] = [
    "low_priority",
    "high_priority",
    "delayed",
    "quick",
    "ignore",
    "online",
    "into",
    "from",
];

pub enum Statement<'a> {
    /// It is created or altered. The words are its options.
    Database {
        name: String,
        options: Words<'a>,
        creates: bool,
        may_exist: bool,
    },
    DropDatabase(String),
    /// The words follow its name.
    Create {
        table: TableId,
        like: Option<TableId>,
        words: Words<'a>,
        may_exist: bool,
    },
    /// The other table is one with which it exchanges a partition.
    Alter {
        table: TableId,
        clauses: Words<'a>,
        new_name: Option<TableId>,
        other: Option<TableId>,
        /// MariaDB's ALTER IGNORE deletes the rows that a new unique key refuses.
        drops_rows: bool,
    },
    DropIndex {
        table: TableId,
        index: &'a str,
    },
    Rename(Vec<(TableId, TableId)>),
    Drop(Vec<TableId>),
    Truncate(TableId),
    /// It changes rows, and the log has its text in their place. The tables are all that it may change.
    Write(Vec<TableId>),
    Other,
}

/// How a statement's names are to be read.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    /// The session's default.
    pub database: &'a str,
    /// The server's `lower_case_table_names`.
    pub are_folded: bool,
}

impl Names<'_> {
    fn fold(self, name: &str) -> String {
        if self.are_folded {
            name.to_lowercase()
        } else {
            name.to_owned()
        }
    }

    fn table(self, words: &mut Words<'_>) -> Option<TableId> {
        let first = words.name()?;
        let (database, name) = if words.sign('.') {
            (first, words.name()?)
        } else {
            (self.database, first)
        };
        Some(TableId::new(&self.fold(database), &self.fold(name)))
    }

    /// Everything in `words` that could be a table's name.
    fn all(self, mut words: Words<'_>) -> Vec<TableId> {
        let mut tables = Vec::new();
        while let [first, rest @ ..] = words.0 {
            match first {
                Token::Word(_) | Token::Name(_) => tables.extend(self.table(&mut words)),
                _ => words.0 = rest,
            }
        }
        tables
    }
}

impl<'a> Statement<'a> {
    pub fn parse(tokens: &'a [Token], names: Names<'_>) -> Self {
        let mut words = Words(tokens.strip_suffix(&[Token::Sign(';')]).unwrap_or(tokens));
        // MariaDB's way to set a variable for one statement.
        if words.skip("set statement") {
            words = words.after("for").unwrap_or(words);
        }
        Self::read(words, names).unwrap_or(Self::Other)
    }

    fn read(mut words: Words<'a>, names: Names<'_>) -> Option<Self> {
        words.sign('(');
        let verb = words.name()?.to_ascii_lowercase();
        words.skip("or replace");
        let ignores = { words }.skip_any(&["ignore", "online ignore"]);
        while words.skip_any(&MODIFIERS) {}
        let is_database = words.skip_any(&["database", "schema"]);
        let is_table = !is_database && words.skip_any(&["table", "tables"]);
        let may_exist = words.skip("if not exists");
        words.skip("if exists");
        Some(match verb.as_str() {
            "create" | "alter" if is_database => {
                let is_unnamed =
                    { words }.skip_any(&["default", "character", "charset", "collate"]);
                Self::Database {
                    name: names.fold(if is_unnamed {
                        names.database
                    } else {
                        words.name()?
                    }),
                    options: words,
                    creates: verb == "create",
                    may_exist,
                }
            }
            "drop" if is_database => Self::DropDatabase(names.fold(words.name()?)),
            "create" if is_table => {
                let table = names.table(&mut words)?;
                let mut like = { words }.bracketed().unwrap_or(words);
                let like = like.skip("like").then(|| names.table(&mut like)).flatten();
                Self::Create {
                    table,
                    like,
                    words,
                    may_exist,
                }
            }
            "alter" if is_table => {
                let table = names.table(&mut words)?;
                if words.skip("wait") {
                    words.name();
                }
                words.skip("nowait");
                let new_name = |mut clause: Words<'_>| {
                    let renames =
                        clause.skip("rename") && !clause.skip_any(&["column", "index", "key"]);
                    clause.skip_any(&["to", "as"]);
                    renames.then(|| names.table(&mut clause))?
                };
                Self::Alter {
                    table,
                    clauses: words,
                    drops_rows: ignores && (words.has("unique") || words.has("primary key")),
                    new_name: words.list().filter_map(new_name).last(),
                    other: words
                        .after("with table")
                        .and_then(|mut rest| names.table(&mut rest)),
                }
            }
            "drop" if is_table => Self::Drop(
                words
                    .list()
                    .filter_map(|mut item| names.table(&mut item))
                    .collect(),
            ),
            "drop" if words.skip("index") => {
                words.skip("if exists");
                let index = words.name()?;
                Self::DropIndex {
                    table: names.table(&mut words.after("on")?)?,
                    index,
                }
            }
            "rename" if is_table => {
                let pair = |mut item: Words<'_>| {
                    Some((
                        names.table(&mut item)?,
                        names.table(&mut item.after("to")?)?,
                    ))
                };
                Self::Rename(words.list().map(pair).collect::<Option<_>>()?)
            }
            "truncate" => Self::Truncate(names.table(&mut words)?),
            "insert" | "replace" => Self::Write(vec![names.table(&mut words)?]),
            "load" => Self::Write(vec![names.table(&mut words.after("into table")?)?]),
            "update" | "delete" | "with" | "select" | "do" | "call" => {
                let end = ["set", "where"]
                    .iter()
                    .find_map(|word| words.after(word))
                    .filter(|_| verb != "with");
                let length = words.0.len() - end.map_or(0, |rest| rest.0.len() + 1);
                let mut tables = names.all(Words(&words.0[..length]));
                // An alias or a keyword looks like a table of the default database.
                if let [_, Token::Sign('.'), _] = words.0[..length] {
                    tables.truncate(1);
                }
                Self::Write(tables)
            }
            _ => return None,
        })
    }

    /// Whether it may change the table's definition, or replace its rows.
    pub fn concerns(&self, id: &TableId) -> bool {
        match self {
            Self::DropDatabase(name) => **name == *id.database,
            Self::Create {
                table, may_exist, ..
            } => table == id && !may_exist,
            Self::Alter {
                table,
                new_name,
                other,
                ..
            } => table == id || new_name.as_ref() == Some(id) || other.as_ref() == Some(id),
            Self::DropIndex { table, .. } | Self::Truncate(table) => table == id,
            Self::Rename(pairs) => pairs.iter().any(|(old, new)| old == id || new == id),
            Self::Drop(tables) => tables.contains(id),
            Self::Database { .. } | Self::Write(_) | Self::Other => false,
        }
    }
}
