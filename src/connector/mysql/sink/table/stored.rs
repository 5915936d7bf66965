//! The table as the server has it.

use std::collections::BTreeMap;

use mysql_async::Row;

use super::schema::MAX_FRACTION;
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote::TableName;
use crate::value::Type;

#[derive(Clone, Debug, Default)]
pub struct StoredTable {
    pub columns: Vec<StoredColumn>,
    /// The primary key and the unique indexes, by name.
    pub unique: BTreeMap<String, Vec<KeyPart>>,
}

#[derive(Clone, Debug)]
pub struct StoredColumn {
    pub name: String,
    /// The type in the server's words.
    pub sql_type: String,
    pub kind: ColumnType,
    pub collation: Option<String>,
    pub nullable: bool,
    pub has_default: bool,
    pub is_auto_increment: bool,
    pub is_generated: bool,
}

#[derive(Clone, Debug)]
pub struct KeyPart {
    /// Empty for an expression.
    pub column: String,
    /// Whether only the value's beginning is indexed.
    pub is_prefix: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Integer {
        min: i64,
        max: i64,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    Bit,
    /// With the most characters that can fit, where that is a limit worth checking.
    Text(Option<usize>),
    Bytes(Option<usize>),
    Json,
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
    Other,
}

pub fn same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

impl StoredTable {
    pub async fn read(connection: &mut Connection, name: &TableName) -> Result<Self, Error> {
        let text = |row: &Row, field: &str| {
            row.get_opt::<Option<String>, _>(field)
                .and_then(Result::ok)
                .flatten()
        };
        let mut stored = Self::default();
        for row in connection
            .query::<Row>(&format!("SHOW FULL COLUMNS FROM {name}"))
            .await?
        {
            let word = |field| text(&row, field).unwrap_or_default().to_lowercase();
            stored.columns.push(StoredColumn {
                name: text(&row, "Field").unwrap_or_default(),
                kind: ColumnType::parse(&word("Type")),
                sql_type: word("Type"),
                collation: text(&row, "Collation"),
                nullable: word("Null") == "yes",
                has_default: text(&row, "Default").is_some(),
                is_auto_increment: word("Extra").contains("auto_increment"),
                is_generated: word("Extra").contains(" generated"),
            });
        }
        for row in connection
            .query::<Row>(&format!("SHOW INDEX FROM {name}"))
            .await?
        {
            if text(&row, "Non_unique").as_deref() == Some("0") {
                let column = text(&row, "Column_name").unwrap_or_default();
                let parts = stored
                    .unique
                    .entry(text(&row, "Key_name").unwrap_or_default())
                    .or_default();
                parts.push(KeyPart {
                    column,
                    is_prefix: text(&row, "Sub_part").is_some(),
                });
            }
        }
        Ok(stored)
    }

    pub fn column(&self, name: &str) -> Option<&StoredColumn> {
        self.columns
            .iter()
            .find(|column| same_name(&column.name, name))
    }

    pub fn rename(&mut self, old: &str, new: &str) {
        let names = self.columns.iter_mut().map(|column| &mut column.name);
        let indexed = self
            .unique
            .values_mut()
            .flatten()
            .map(|part| &mut part.column);
        names
            .chain(indexed)
            .filter(|name| same_name(name, old))
            .for_each(|name| *name = new.to_owned());
    }
}

impl StoredColumn {
    /// Whether two values are equal to the server only if their bytes are.
    pub fn compares_exactly(&self) -> bool {
        let is_padded = self.sql_type.starts_with("char") || self.sql_type.starts_with("binary");
        let is_exact = |collation: &str| {
            matches!(
                collation,
                "binary" | "utf8mb4_0900_bin" | "utf8mb4_nopad_bin"
            )
        };
        !is_padded
            && (!matches!(self.kind, ColumnType::Text(_))
                || self.collation.as_deref().is_some_and(is_exact))
    }
}

impl ColumnType {
    /// From a type such as `decimal(10,2) unsigned`.
    fn parse(sql_type: &str) -> Self {
        let name = sql_type.split(['(', ' ']).next().unwrap_or_default();
        let inside = sql_type.split(['(', ')']).nth(1).unwrap_or_default();
        let mut sizes = inside
            .split(',')
            .map(|size| size.trim().parse::<usize>().ok());
        let length = sizes.next().flatten();
        let scale = sizes.next().flatten();
        let small = |size: Option<usize>| size.unwrap_or(0) as u8;
        let integer = |bits: u32| {
            let max = i64::MAX >> (64 - bits);
            match sql_type.contains("unsigned") {
                true => Self::Integer {
                    min: 0,
                    max: max.saturating_mul(2).saturating_add(1),
                },
                false => Self::Integer { min: -max - 1, max },
            }
        };
        match name {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "decimal" => Self::Decimal {
                precision: small(length),
                scale: small(scale),
            },
            // With a scale, these round.
            "float" if scale.is_none() => Self::Float,
            "double" if scale.is_none() => Self::Double,
            "float" | "double" => Self::Decimal {
                precision: small(length),
                scale: small(scale),
            },
            "bit" if length == Some(1) => Self::Bit,
            "char" | "varchar" => Self::Text(length),
            "tinytext" => Self::Text(Some(0xff)),
            "text" => Self::Text(Some(0xffff)),
            "mediumtext" | "longtext" | "enum" | "set" => Self::Text(None),
            "binary" | "varbinary" => Self::Bytes(length),
            "tinyblob" | "blob" | "mediumblob" | "longblob" => Self::Bytes(None),
            "json" => Self::Json,
            "date" => Self::Date,
            "time" => Self::Time(small(length)),
            "datetime" => Self::DateTime(small(length)),
            "timestamp" => Self::Timestamp(small(length)),
            _ => Self::Other,
        }
    }

    /// Whether it refuses some values of `ty` for their size.
    pub fn is_narrower_than(self, ty: &Type) -> bool {
        match (self, ty) {
            (Self::Integer { min, max }, _) => ty
                .integer_range()
                .is_none_or(|all| *all.start() < min || *all.end() > max),
            (
                Self::Decimal { precision, scale },
                Type::Decimal {
                    precision: digits,
                    scale: fraction,
                },
            ) => precision.saturating_sub(scale) < digits - fraction,
            (Self::Text(Some(most)), Type::Char(length) | Type::Varchar(length))
            | (Self::Bytes(Some(most)), Type::Binary(length) | Type::Varbinary(length)) => {
                most < *length as usize
            }
            _ => false,
        }
    }

    /// Whether each value of `ty` is either kept as it is or refused. The server rounds the others without a word.
    pub fn keeps(self, ty: &Type) -> bool {
        match (ty, self) {
            (Type::Binary(_) | Type::Varbinary(_), kind) => matches!(kind, Self::Bytes(_)),
            (_, Self::Text(_)) => true,
            (Type::Char(_) | Type::Varchar(_), kind) => matches!(kind, Self::Bytes(_) | Self::Json),
            (_, Self::Json) => ty.is_nested(),
            (Type::Boolean, Self::Integer { .. } | Self::Decimal { .. } | Self::Bit) => true,
            (_, Self::Integer { .. } | Self::Decimal { .. }) if ty.is_integer() => true,
            (Type::Decimal { scale, .. }, Self::Integer { .. }) => *scale == 0,
            (Type::Decimal { scale, .. }, Self::Decimal { scale: kept, .. }) => *scale <= kept,
            (Type::Decimal { precision, .. }, Self::Double) => *precision <= 15,
            (Type::TinyInt | Type::SmallInt | Type::Float, Self::Float | Self::Double) => true,
            (Type::Int | Type::Double, Self::Double) => true,
            (Type::Date, Self::Date | Self::DateTime(_)) => true,
            (Type::Time(digits), Self::Time(kept))
            | (
                Type::Timestamp(digits) | Type::TimestampLtz(digits),
                Self::DateTime(kept) | Self::Timestamp(kept),
            ) => MAX_FRACTION.min(*digits) <= kept,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_ranges_follow_width_and_sign() {
        assert_eq!(
            ColumnType::parse("tinyint(3) unsigned"),
            ColumnType::Integer { min: 0, max: 255 }
        );
        assert_eq!(
            ColumnType::parse("mediumint"),
            ColumnType::Integer {
                min: -8_388_608,
                max: 8_388_607
            }
        );
        assert_eq!(
            ColumnType::parse("bigint(20) unsigned"),
            ColumnType::Integer {
                min: 0,
                max: i64::MAX
            }
        );
    }

    #[test]
    fn a_column_that_would_round_does_not_keep_its_type() {
        let money = Type::Decimal {
            precision: 10,
            scale: 2,
        };
        assert!(ColumnType::parse("decimal(5,2)").keeps(&money));
        assert!(ColumnType::parse("datetime(6)").keeps(&Type::Timestamp(9)));
        for (sql_type, ty) in [
            ("decimal(20,1)", money.clone()),
            ("bigint", money),
            ("datetime", Type::Timestamp(3)),
            ("date", Type::Timestamp(0)),
            ("float", Type::Double),
            ("double(8,2)", Type::Double),
            ("double", Type::BigInt),
            ("int", Type::STRING),
        ] {
            assert!(
                !ColumnType::parse(sql_type).keeps(&ty),
                "{sql_type} for {ty}"
            );
        }
    }
}
