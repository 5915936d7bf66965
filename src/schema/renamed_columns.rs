//! The option `renamed-columns`: in a script what to change at start, and in a pipeline what no DDL event tells.

use super::change::EventOrigin;
use super::history::{DECLARED, Entry, Kind};
use super::table::Column;
use super::tokens::unquote;
use crate::value::name::alike;

/// Which columns may be added while the table has others that the job leaves out. That is how a misspelt name looks.
#[derive(Clone, Debug)]
pub enum Additions {
    /// A pipeline's history tells.
    Any,
    /// The job has said that these are new, or that those are left out.
    Confirmed {
        new: Vec<String>,
        left_out: Vec<String>,
    },
}

impl Additions {
    /// From the `:new` and `old:` of `renamed-columns`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut new = Vec::new();
        let mut left_out = Vec::new();
        for sides in Rename::split(text)? {
            match sides {
                ("", name) => new.push(unquote(name)),
                (name, "") => left_out.push(unquote(name)),
                _ => {}
            }
        }
        Ok(Self::Confirmed { new, left_out })
    }

    pub fn allow(&self, added: &str, unwritten: &str) -> bool {
        let lists = |names: &[String], name| names.iter().any(|listed| alike(listed, name));
        match self {
            Self::Any => true,
            Self::Confirmed { new, left_out } => lists(new, added) || lists(left_out, unwritten),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rename {
    pub old: String,
    pub new: String,
}

impl Rename {
    /// The two sides of each pair in `old:new, other:newer`.
    fn split(text: &str) -> Result<Vec<(&str, &str)>, String> {
        let pairs = text
            .split([',', ';'])
            .map(str::trim)
            .filter(|pair| !pair.is_empty());
        let sides = pairs.map(|pair| {
            pair.split_once([':', '='])
                .ok_or(format!("`{pair}` is not written as old:new"))
        });
        sides
            .map(|sides| sides.map(|(old, new)| (old.trim(), new.trim())))
            .collect()
    }

    pub fn parse_list(text: &str, columns: &[Column]) -> Result<Vec<Self>, String> {
        let rename = |(old, new)| Self {
            old: unquote(old),
            new: unquote(new),
        };
        let mut renames: Vec<_> = Self::split(text)?.into_iter().map(rename).collect();
        renames.retain(|rename| !rename.old.is_empty() && !rename.new.is_empty());
        for (index, Self { new, .. }) in renames.iter().enumerate() {
            let is_given_up = |among: &[Self]| among.iter().any(|rename| alike(&rename.old, new));
            // The table alone could not tell whether such a rename has been done.
            if is_given_up(&renames[..=index]) {
                return Err(format!(
                    "`{new}` is renamed and then used again; do that in two deployments"
                ));
            }
            if !is_given_up(&renames[index..])
                && !columns.iter().any(|column| alike(&column.name, new))
            {
                return Err(format!("the sink has no column `{new}`"));
            }
        }
        Ok(renames)
    }
}

/// Stands in for DDL that does not come.
#[derive(Clone, Debug, Default)]
pub struct DeclaredChanges(Vec<Declaration>);

#[derive(Clone, Debug)]
struct Declaration {
    /// `.table` or `.database.table`, of the source or the sink. Empty for any table.
    table: String,
    /// Empty for a column that was added.
    old: String,
    /// Empty for a column that was dropped.
    new: String,
}

impl DeclaredChanges {
    /// Reads `shop.orders.old:new, orders.dropped:, orders.:added, other:newer`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let declaration = |(old, new): (&str, &str)| {
            let (table, old) = old
                .rsplit_once('.')
                .map_or((String::new(), old), |(table, old)| {
                    (format!(".{table}"), old)
                });
            Declaration {
                table: table.replace('`', ""),
                old: unquote(old),
                new: unquote(new),
            }
        };
        Ok(Self(
            Rename::split(text)?.into_iter().map(declaration).collect(),
        ))
    }

    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|Declaration { table, old, new }| {
            let table = table.strip_prefix('.').unwrap_or("any table");
            match (old.as_str(), new.as_str()) {
                ("", _) => format!("takes `{new}` of {table} to be added"),
                (_, "") => format!("takes `{old}` of {table} to be dropped"),
                _ => format!("takes `{old}` of {table} to be renamed to `{new}`"),
            }
        })
    }

    /// Whether it says that the column was added.
    pub fn adds(&self, name: &String, sink_table: &str, origin: &EventOrigin) -> bool {
        let mut entries = self.explain(&[], &[name], sink_table, origin).into_iter();
        entries.any(|entry| entry.kind == Kind::Add)
    }

    /// What it says of the stored columns that a row lacks and the row's that are not stored. The row may be the older.
    pub fn explain(
        &self,
        vanished: &[&String],
        appeared: &[&String],
        sink_table: &str,
        origin: &EventOrigin,
    ) -> Vec<Entry> {
        let names = [format!(".{}", origin.source), format!(".{sink_table}")];
        let own = || {
            self.0
                .iter()
                .filter(|declaration| names.iter().any(|name| name.ends_with(&declaration.table)))
        };
        let entry = |kind, old: &str, new: &str| Entry {
            new_name: new.into(),
            event: DECLARED.into(),
            ..Entry::new(kind, old, origin)
        };
        let follow = |old: &str, others: &[&String]| {
            let mut name = old;
            for declaration in own() {
                if alike(&declaration.old, name) {
                    name = &declaration.new;
                    if name.is_empty() {
                        return Some(entry(Kind::Drop, old, ""));
                    } else if let Some(new) = others.iter().find(|other| alike(other, name)) {
                        return Some(entry(Kind::Rename, old, new));
                    }
                }
            }
            None
        };
        let forwards = vanished.iter().filter_map(|old| follow(old, appeared));
        let backwards = appeared.iter().filter_map(|old| follow(old, vanished));
        let is_added = |name: &str| {
            own().any(|declaration| declaration.old.is_empty() && alike(&declaration.new, name))
        };
        let added = appeared
            .iter()
            .chain(vanished)
            .filter(|name| is_added(name))
            .map(|name| entry(Kind::Add, name, ""));
        forwards.chain(backwards).chain(added).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Type;

    #[test]
    fn renames_must_lead_to_a_column_and_be_safe_to_repeat() {
        let parse = |text| {
            Rename::parse_list(
                text,
                &[Column::new("a", Type::Int), Column::new("c", Type::Int)],
            )
        };
        assert_eq!(parse("x:b, b:C").unwrap().len(), 2);
        assert!(parse("x:b").unwrap_err().contains("no column `b`"));
        assert!(parse("a:t, c:a, t:c").unwrap_err().contains("used again"));
        assert!(parse("a").unwrap_err().contains("old:new"));
    }
}
