//! The SQL that is sent. Keys are always parameters.

/// Few sizes make few statements for the server to plan. A list is filled up by repeating its last key.
pub const LIST_SIZES: &[usize] = &[1, 8, 32, 128, 500];
pub const UNION_SIZES: &[usize] = &[1, 8, 50];

#[derive(Clone, Debug)]
pub struct SqlSyntax {
    pub quote: char,
    /// Whether the database turns a plain name into capitals.
    pub folds_to_upper: bool,
    /// What follows every query, with a space in front.
    pub suffix: String,
}

impl SqlSyntax {
    pub fn quoted(&self, name: &str) -> String {
        let quote = self.quote;
        format!(
            "{quote}{}{quote}",
            name.replace(quote, &format!("{quote}{quote}"))
        )
    }

    /// How the database would most likely spell a name.
    pub fn usual_name(&self, name: &str) -> String {
        if self.folds_to_upper {
            name.to_ascii_uppercase()
        } else {
            name.to_owned()
        }
    }
}

pub struct Queries {
    /// The keys, and then the other columns in use, each once.
    selected: Vec<String>,
    list: String,
    keys: Vec<String>,
    table: String,
    suffix: String,
}

impl Queries {
    /// The table, keys and columns are written as SQL.
    pub fn new(syntax: &SqlSyntax, table: String, keys: &[String], columns: &[String]) -> Self {
        let mut selected = Vec::new();
        for name in keys.iter().chain(columns) {
            if !selected.contains(name) {
                selected.push(name.clone());
            }
        }

        Self {
            list: selected.join(", "),
            selected,
            keys: keys.to_vec(),
            table,
            suffix: syntax.suffix.clone(),
        }
    }

    /// Where a key or column is in a fetched row.
    pub fn place(&self, column: &str) -> Option<usize> {
        self.selected.iter().position(|selected| selected == column)
    }

    pub fn scan(&self) -> String {
        format!("SELECT {} FROM {}{}", self.list, self.table, self.suffix)
    }

    /// The rows that have a version, which each ends with. If `is_bounded`, only those past a parameter are read.
    pub fn scan_with(&self, version: &str, is_bounded: bool) -> String {
        let Self {
            list,
            table,
            suffix,
            ..
        } = self;
        let condition = if is_bounded { "> ?" } else { "IS NOT NULL" };
        format!("SELECT {list}, {version} FROM {table} WHERE {version} {condition}{suffix}")
    }

    /// The greatest version, and the database's clock.
    pub fn newest(&self, version: &str) -> String {
        let Self { table, suffix, .. } = self;
        format!("SELECT MAX({version}), CURRENT_TIMESTAMP FROM {table}{suffix}")
    }

    /// For a key of one column.
    pub fn by_list(&self, size: usize) -> String {
        self.within(&vec!["?"; size].join(", "))
    }

    /// A query for each key, in one statement; a row ends with the number of its query.
    ///
    /// Unlike `(a = ? AND b = ?) OR ...`, this uses a composite index on every database, and lets the database say
    /// which key a row has matched.
    pub fn by_union(&self, size: usize) -> String {
        (0..size)
            .map(|number| self.branch(number))
            .collect::<Vec<_>>()
            .join(" UNION ALL ")
            + &self.suffix
    }

    /// The query for keys, shortened for `check`.
    pub fn example(&self) -> String {
        match self.keys.len() {
            1 => self.within("?, ..."),
            _ => format!("{} UNION ALL ...{}", self.branch(0), self.suffix),
        }
    }

    fn within(&self, markers: &str) -> String {
        format!(
            "SELECT {} FROM {} WHERE {} IN ({markers}){}",
            self.list,
            self.table,
            self.keys.concat(),
            self.suffix
        )
    }

    fn branch(&self, number: usize) -> String {
        format!(
            "SELECT {}, {number} FROM {} WHERE {} = ?",
            self.list,
            self.table,
            self.keys.join(" = ? AND ")
        )
    }
}
