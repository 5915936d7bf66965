//! The text around a table's encoded rows.

use super::Schema;
use super::stored::StoredColumn;
use crate::connector::mysql::quote;
use crate::connector::mysql::sink::options::OnDuplicate;
use crate::schema::MySqlType;

/// The server plans an upsert anew for each count of rows, so counts are powers of two, up to this.
const MAX_ROWS: usize = 256;
/// Only a single row makes a statement larger than this.
const USUAL_BYTES: usize = 1 << 20;

pub struct Statements {
    pub write: Template,
    pub delete: Template,
    /// For a table without a key: what stands around each value, to find the rows that have it.
    comparisons: Vec<(String, &'static str)>,
    /// Finds a stored row with any of the keys.
    pub find: Template,
    /// Needs the privileges that `write` needs, and changes nothing.
    pub write_nothing: String,
    /// With commas.
    pub columns: String,
}

/// A statement with a list of bracketed rows or keys in its middle.
pub struct Template {
    head: String,
    /// What each row ends with, from its first comma on.
    more_values: String,
    tail: String,
    max_packet: usize,
}

impl Statements {
    /// An upsert fails with an overflow where it meets a row that differs in the bytes of an `exact` column, or, with
    /// `has_other_keys`, a row with another key.
    pub fn new(
        schema: &Schema,
        on_duplicate: OnDuplicate,
        stored: &[&StoredColumn],
        exact: &[usize],
        has_other_keys: bool,
        max_packet: usize,
    ) -> Self {
        let names: Vec<_> = schema
            .columns
            .iter()
            .map(|column| quote::name(&column.name))
            .collect();
        let others = names
            .iter()
            .enumerate()
            .filter(|(index, _)| !schema.key.contains(index));
        let mut assignments: Vec<_> = others
            .filter_map(|(_, name)| match on_duplicate {
                OnDuplicate::Overwrite => Some(format!("{name}=VALUES({name})")),
                OnDuplicate::OverwriteUnlessNull => {
                    Some(format!("{name}=IFNULL(VALUES({name}),{name})"))
                }
                OnDuplicate::Ignore | OnDuplicate::Refuse => None,
            })
            .collect();
        // An expression has no other way to raise an error.
        for name in exact.iter().map(|&index| &names[index]) {
            let differs = format!("CAST({name} AS BINARY)<>CAST(VALUES({name}) AS BINARY)");
            assignments.push(format!("{name}=IF(~0+({differs}),{name},NULL)"));
        }
        for name in schema
            .key
            .iter()
            .map(|&index| &names[index])
            .filter(|_| has_other_keys)
        {
            assignments.push(format!(
                "{name}=IF(~0+({name}<>VALUES({name})),{name},NULL)"
            ));
        }
        // INSERT IGNORE would also cut text and turn NULL into 0.
        if assignments.is_empty() && on_duplicate != OnDuplicate::Refuse {
            assignments.extend(
                schema
                    .key
                    .first()
                    .map(|&index| format!("{0}={0}", names[index])),
            );
        }
        let update = match assignments.is_empty() {
            true => String::new(),
            false => format!(" ON DUPLICATE KEY UPDATE {}", assignments.join(",")),
        };
        let table = &schema.name;
        let key = schema.key_names();
        let columns = names.join(",");
        let filled: String = schema
            .fills
            .iter()
            .map(|(name, _)| format!(",{}", quote::name(name)))
            .collect();
        let nulls = vec!["NULL"; names.len()].join(",");
        let template = |head: String, tail: &str| Template {
            head,
            more_values: String::new(),
            tail: tail.into(),
            max_packet,
        };
        let comparison = |(name, stored): (&String, &&StoredColumn)| match &stored.kind {
            MySqlType::Json => (format!("{name}<=>CAST("), " AS JSON)"),
            MySqlType::Bit(_) => (format!("{name}+0<=>CAST("), " AS UNSIGNED)"),
            // A FLOAT(m, d) is compared at its scale, and all other types but text exactly.
            kind if kind.is_text() => (
                format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY)<=>CAST("),
                " AS BINARY)",
            ),
            _ => (format!("{name}<=>"), ""),
        };
        let delete = match schema.key.is_empty() {
            true => template(format!("DELETE FROM {table} WHERE "), " LIMIT 1"),
            false => template(format!("DELETE FROM {table} WHERE ({key}) IN ("), ")"),
        };
        Self {
            comparisons: names.iter().zip(stored).map(comparison).collect(),
            write: Template {
                more_values: schema
                    .fills
                    .iter()
                    .map(|(_, literal)| format!(",{literal}"))
                    .collect(),
                ..template(
                    format!("INSERT INTO {table} ({columns}{filled}) VALUES "),
                    &update,
                )
            },
            delete,
            find: template(
                format!("SELECT 1 FROM {table} WHERE ({key}) IN ("),
                ") LIMIT 1",
            ),
            write_nothing: format!(
                "INSERT INTO {table} ({columns}) SELECT {nulls} FROM DUAL WHERE FALSE{update}"
            ),
            columns,
        }
    }

    /// Makes `statement` delete one row that has all these `values`, from a table without a key.
    pub fn delete_equal(&self, values: &[u8], statement: &mut Vec<u8>) {
        statement.clear();
        statement.extend_from_slice(self.delete.head.as_bytes());
        for ((before, after), value) in self.comparisons.iter().zip(quote::literals(values)) {
            statement.extend([before.as_bytes(), value, after.as_bytes(), b" AND "].concat());
        }
        statement.extend_from_slice(b"TRUE");
        statement.extend_from_slice(self.delete.tail.as_bytes());
    }

    pub fn max_row_bytes(&self) -> usize {
        self.write.room().min(self.delete.room())
    }
}

impl Template {
    /// For the list, allowing for the packet's own header.
    fn room(&self) -> usize {
        self.max_packet
            .saturating_sub(self.head.len() + self.more_values.len() + self.tail.len() + 64)
    }

    /// Makes `statement` from as many of the first items as suit one, and returns how many. There must be one.
    pub fn fill<'a>(
        &self,
        items: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        statement: &mut Vec<u8>,
    ) -> usize {
        let room = self.room().min(USUAL_BYTES);
        let mut bytes = 0;
        let fitting = items.clone().take(MAX_ROWS).take_while(|item| {
            bytes += item.len() + self.more_values.len() + 3;
            bytes <= room
        });
        let count = 1 << fitting.count().max(1).ilog2();
        statement.clear();
        statement.extend_from_slice(self.head.as_bytes());
        for item in items.take(count) {
            statement.push(b'(');
            statement.extend_from_slice(item);
            statement.extend_from_slice(self.more_values.as_bytes());
            statement.extend_from_slice(b"),");
        }
        statement.pop();
        statement.extend_from_slice(self.tail.as_bytes());
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_takes_a_power_of_two_of_rows_and_stays_under_the_packet_limit() {
        let template = |max_packet| Template {
            head: "IN ".into(),
            more_values: String::new(),
            tail: ";".into(),
            max_packet,
        };
        let rows = [&b"1,'a'"[..]; 1000];
        let mut statement = Vec::new();
        assert_eq!(
            template(1 << 20).fill(rows.iter().copied(), &mut statement),
            256
        );
        assert_eq!(
            template(1024).fill(rows.iter().copied(), &mut statement),
            64
        );
        assert!(statement.len() < 1024);
        assert_eq!(
            template(1024).fill(rows[..3].iter().copied(), &mut statement),
            2
        );
        assert_eq!(statement, b"IN (1,'a'),(1,'a');");
    }
}
