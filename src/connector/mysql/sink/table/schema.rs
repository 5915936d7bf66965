//! The table that the job wants, and its DDL.

use super::ServerInfo;
use crate::connector::mysql::quote::{self, TableName};
use crate::schema::{Additions, Column, MAX_FRACTION, MySqlType, Rename, TableSchema};
use crate::settings::ConfigError;
use crate::value::Type;
use crate::value::name::alike;

#[derive(Clone, Debug)]
pub struct Schema {
    pub name: TableName,
    /// Those that are written.
    pub columns: Vec<Column>,
    /// A pipeline's columns that are not, each with its place in a row, in their order.
    pub omitted: Vec<(usize, Column)>,
    /// Columns that the source has added since these rows, each with the literal that a new row gets.
    pub fills: Vec<(String, String)>,
    /// Columns whose first NULL must be noted in the table's history.
    pub watched: Vec<String>,
    /// Indexes into `columns`.
    pub key: Vec<usize>,
    pub comment: Option<String>,
    /// Oldest first.
    pub renames: Vec<Rename>,
    pub additions: Additions,
}

impl Schema {
    pub fn new(
        name: TableName,
        table: &TableSchema,
        renames: Vec<Rename>,
    ) -> Result<Self, ConfigError> {
        for (index, column) in table.columns.iter().enumerate() {
            let Column { name, ty, .. } = column;
            let cause = if table.columns[..index]
                .iter()
                .any(|other| alike(&other.name, name))
            {
                "differs from another only in letter case, which the server ignores".into()
            } else if column.metadata.is_some() {
                "is METADATA, which a database table does not have".into()
            } else if matches!(ty, Type::Null | Type::IntervalMonths | Type::IntervalMillis) {
                format!("is {ty}, which the server has no type for; CAST it")
            } else if ty.is_nested() && table.primary_key.contains(&index) {
                format!("is {ty}, which is stored as JSON and cannot be part of a key")
            } else {
                continue;
            };
            return Err(
                ConfigError::new(format!("column `{name}` {cause}")).at(column.span.clone())
            );
        }
        Ok(Self {
            name,
            columns: table.columns.clone(),
            omitted: Vec::new(),
            fills: Vec::new(),
            watched: Vec::new(),
            key: table.primary_key.clone(),
            comment: table.comment.clone(),
            renames,
            additions: Additions::Any,
        })
    }

    pub fn of_column(name: &TableName, column: Column) -> Self {
        Self {
            name: name.clone(),
            columns: vec![column],
            omitted: Vec::new(),
            fills: Vec::new(),
            watched: Vec::new(),
            key: Vec::new(),
            comment: None,
            renames: Vec::new(),
            additions: Additions::Any,
        }
    }

    /// Leaves out the columns for which `is_omitted` holds, given their place in a row, but none of the key.
    pub fn omit(&mut self, is_omitted: impl Fn(usize, &Column) -> bool) {
        for (index, position) in self.positions().into_iter().enumerate().rev() {
            if !self.key.contains(&index) && is_omitted(position, &self.columns[index]) {
                self.omitted.push((position, self.columns.remove(index)));
                for key in &mut self.key {
                    *key -= usize::from(*key > index);
                }
            }
        }
        self.omitted.sort_by_key(|(position, _)| *position);
    }

    /// The place in a row of each column that is written.
    pub fn positions(&self) -> Vec<usize> {
        let is_written = |at: &usize| self.omitted.iter().all(|(position, _)| position != at);
        (0..).filter(is_written).take(self.columns.len()).collect()
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| alike(&column.name, name))
    }

    pub fn create_statement(&self, server_info: &ServerInfo) -> String {
        let mut lines: Vec<_> = (self.column_types(server_info).iter().enumerate())
            .map(|(index, ty)| {
                self.definition(
                    index,
                    ty,
                    self.columns[index].not_null || self.key.contains(&index),
                )
            })
            .collect();
        if !self.key.is_empty() {
            lines.push(format!("PRIMARY KEY ({})", self.key_names()));
        }
        let name = &self.name;
        let lines = lines.join(",\n  ");
        let comment = comment(&self.comment);
        format!(
            "CREATE TABLE IF NOT EXISTS {name} (\n  {lines}\n) DEFAULT CHARSET = utf8mb4{comment}"
        )
    }

    /// The new column allows NULL, which is what the rows before it hold.
    pub fn add_statement(&self, index: usize, server_info: &ServerInfo) -> String {
        let mut ty = self.column_types(server_info).swap_remove(index);
        if MySqlType::parse(&ty).is_text() && !ty.contains(" COLLATE ") {
            ty += " CHARACTER SET utf8mb4";
        }
        format!(
            "ALTER TABLE {} ADD COLUMN {}",
            self.name,
            self.definition(index, &ty, false)
        )
    }

    pub fn rename_statement(table: &TableName, old: &str, new: &str) -> String {
        format!(
            "ALTER TABLE {table} RENAME COLUMN {} TO {}",
            quote::name(old),
            quote::name(new)
        )
    }

    pub fn key_names(&self) -> String {
        self.key
            .iter()
            .map(|&index| quote::name(&self.columns[index].name))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn definition(&self, index: usize, ty: &str, not_null: bool) -> String {
        let column = &self.columns[index];
        let null = if not_null { "NOT NULL" } else { "NULL" };
        format!(
            "{} {ty} {null}{}",
            quote::name(&column.name),
            comment(&column.comment)
        )
    }

    pub fn column_types(&self, server_info: &ServerInfo) -> Vec<String> {
        let key_lengths = self.key_lengths(server_info);
        let mut room = server_info
            .max_row_bytes()
            .saturating_sub(key_lengths.iter().map(|(_, bytes)| bytes).sum());
        let column_type = |(index, column): (usize, &Column)| {
            if let Some(ty) = source_type(column, server_info) {
                return ty;
            }
            if let Some((_, bytes)) = key_lengths.iter().find(|(key, _)| *key == index) {
                return match server_info
                    .key_collation
                    .as_ref()
                    .filter(|_| column.ty.is_text())
                {
                    // Never CHAR, which forgets trailing spaces.
                    Some(collation) => format!("VARCHAR({}) COLLATE {collation}", bytes / 4),
                    None => format!("VARBINARY({bytes})"),
                };
            }
            match declared_bytes(&column.ty) {
                Some(bytes) if bytes > room.min(server_info.max_column_bytes()) => {
                    if column.ty.is_text() {
                        "LONGTEXT"
                    } else {
                        "LONGBLOB"
                    }
                    .into()
                }
                bytes => {
                    room -= bytes.unwrap_or(0);
                    plain_type(&column.ty, server_info)
                }
            }
        };
        self.columns.iter().enumerate().map(column_type).collect()
    }

    /// The type that a stored column is widened for: the source's, or else the one that it would be created with.
    pub fn wanted_type(&self, index: usize, server_info: &ServerInfo) -> MySqlType {
        let created = || MySqlType::parse(&self.column_types(server_info)[index]);
        self.columns[index]
            .source_type
            .clone()
            .unwrap_or_else(created)
    }

    /// The bytes for each key column of text or bytes. Those that declare too many share what the others leave.
    fn key_lengths(&self, server_info: &ServerInfo) -> Vec<(usize, u64)> {
        let mut lengths: Vec<_> = self
            .key
            .iter()
            .filter_map(|&index| Some((index, declared_bytes(&self.columns[index].ty)?)))
            .collect();
        lengths.sort_by_key(|(_, bytes)| *bytes);
        let mut room = server_info
            .max_key_bytes()
            .saturating_sub(64 * (self.key.len() - lengths.len()) as u64);
        let count = lengths.len();
        for (done, (_, bytes)) in lengths.iter_mut().enumerate() {
            *bytes = (*bytes).min(room / (count - done) as u64);
            room -= *bytes;
        }
        lengths
    }
}

fn comment(comment: &Option<String>) -> String {
    comment
        .as_ref()
        .map(|comment| format!(" COMMENT {}", quote::text(comment)))
        .unwrap_or_default()
}

/// The source's own type, where the job's would lose what the column is. Text is left out, since it can take more
/// bytes in utf8mb4, and on OceanBase so is geometry, whose SRID is refused unless the server has loaded it.
fn source_type(column: &Column, server_info: &ServerInfo) -> Option<String> {
    use MySqlType::*;
    match column.source_type.as_ref()? {
        ty @ (Enum(labels) | Set(labels)) => {
            // Under the default collation, two such labels could be one.
            let is_plain = |(at, label): (usize, &String)| {
                label.is_ascii() && !labels[..at].iter().any(|other| alike(other, label))
            };
            Some(match labels.iter().enumerate().all(is_plain) {
                true => ty.to_string(),
                false => format!("{ty} COLLATE utf8mb4_bin"),
            })
        }
        Geometry(_) if server_info.is_oceanbase => None,
        ty @ (Decimal { .. } | Bit(2..) | Year | Json | Geometry(_)) => Some(ty.to_string()),
        _ => None,
    }
}

fn declared_bytes(ty: &Type) -> Option<u64> {
    match *ty {
        Type::Char(length) | Type::Varchar(length) => Some(4 * u64::from(length)),
        Type::Binary(length) | Type::Varbinary(length) => Some(length.into()),
        _ => None,
    }
}

fn plain_type(ty: &Type, server_info: &ServerInfo) -> String {
    match *ty {
        Type::Char(length) if length > server_info.max_char() => format!("VARCHAR({length})"),
        // BINARY would pad a shorter value with zeros.
        Type::Binary(length) => format!("VARBINARY({length})"),
        Type::Time(digits) => format!("TIME({})", digits.min(MAX_FRACTION)),
        // MySQL's TIMESTAMP, unlike OceanBase's, holds only the years 1970 to 2038.
        Type::Timestamp(digits) if !server_info.is_oceanbase => {
            format!("DATETIME({})", digits.min(MAX_FRACTION))
        }
        Type::Timestamp(digits) | Type::TimestampLtz(digits) => {
            format!("TIMESTAMP({})", digits.min(MAX_FRACTION))
        }
        Type::Array(_) | Type::Map(..) | Type::Row(_) => "JSON".into(),
        _ => ty.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn types(types: &[Type], key: &[usize], server_info: &ServerInfo) -> Vec<String> {
        let columns = types
            .iter()
            .enumerate()
            .map(|(index, ty)| Column::new(format!("c{index}"), ty.clone()))
            .collect();
        let table = TableSchema {
            columns,
            primary_key: key.to_vec(),
            comment: None,
        };
        Schema::new(TableName::parse("d.t", None).unwrap(), &table, Vec::new())
            .unwrap()
            .column_types(server_info)
    }

    #[test]
    fn text_that_would_overfill_a_row_becomes_longtext() {
        let wide = Type::Varchar(262_144);
        assert_eq!(
            types(
                &[
                    wide.clone(),
                    wide,
                    Type::Char(256),
                    Type::Char(257),
                    Type::STRING
                ],
                &[],
                &ServerInfo::oceanbase()
            ),
            [
                "VARCHAR(262144)",
                "LONGTEXT",
                "CHAR(256)",
                "VARCHAR(257)",
                "LONGTEXT"
            ]
        );
    }

    #[test]
    fn unbounded_key_columns_share_what_the_others_leave() {
        let key = [Type::STRING, Type::Char(80), Type::Int, Type::BYTES];
        assert_eq!(
            types(&key, &[0, 1, 2, 3], &ServerInfo::oceanbase()),
            [
                "VARCHAR(2000) COLLATE utf8mb4_0900_bin",
                "VARCHAR(80) COLLATE utf8mb4_0900_bin",
                "INT",
                "VARBINARY(8000)"
            ]
        );
    }

    #[test]
    fn without_an_exact_collation_a_text_key_is_stored_as_bytes() {
        let server_info = ServerInfo {
            key_collation: None,
            ..ServerInfo::oceanbase()
        };
        assert_eq!(
            types(&[Type::Varchar(10)], &[0], &server_info),
            ["VARBINARY(40)"]
        );
    }
}
