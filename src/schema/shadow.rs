//! gh-ost and pt-online-schema-change alter a copy of a table, and then swap it in. Their tables are known by name.

use std::sync::LazyLock;

use regex::Regex;

use super::table::SourceTable;

/// A table of such a tool's.
#[derive(Debug)]
pub struct Shadow {
    /// The table that is being altered.
    pub of: SourceTable,
    /// Otherwise it is the tool's own log, or the table as it was before the swap.
    pub is_copy: bool,
}

impl Shadow {
    pub fn of(table: &SourceTable) -> Option<Self> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^_(.+?)(?:_[0-9]{14})?_(gho|new|ghc|del|old)$")
                .expect("the pattern is fixed")
        });
        let (_, [name, role]) = NAME.captures(&table.name)?.extract();
        Some(Self {
            of: SourceTable {
                name: name.to_owned(),
                ..table.clone()
            },
            is_copy: matches!(role, "gho" | "new"),
        })
    }
}
