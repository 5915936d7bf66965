//! A source table's columns, from the types that its events state.

use serde_json::Value;

use super::debezium;
use super::event::text;
use super::statement::{Token, tokens};
use crate::format::json::{Encoding, scan};
use crate::value::{Field, RecordError, Type};

#[derive(Debug)]
pub struct SourceColumn {
    pub field: Field,
    pub encoding: Option<Encoding>,
    pub labels: Option<Labels>,
}

/// Those of an ENUM or SET, whose values Canal gives as numbers.
#[derive(Debug)]
pub struct Labels {
    names: Vec<String>,
    is_set: bool,
}

impl Labels {
    /// None if `value` is not a number that they explain.
    pub fn spell(&self, value: &str) -> Option<String> {
        if !self.is_set {
            let index = value.parse::<usize>().ok()?;
            return index
                .checked_sub(1)
                .map_or(Some(String::new()), |index| self.names.get(index).cloned());
        }
        let bits = value
            .parse::<u64>()
            .or_else(|_| value.parse().map(i64::cast_unsigned))
            .ok()?;
        let chosen = (0..64)
            .filter(|bit| bits >> bit & 1 == 1)
            .map(|bit| self.names.get(bit).map(String::as_str));
        Some(chosen.collect::<Option<Vec<_>>>()?.join(","))
    }
}

/// From Canal's `mysqlType`.
pub fn of_canal(types: &str) -> Result<Vec<SourceColumn>, RecordError> {
    let mut columns = Vec::new();
    scan::members(types, |name, written| {
        let written = text(written)?;
        let words = tokens(&written);
        let ty = mysql_type(&words).ok_or_else(|| {
            RecordError::new(format!(
                "column `{name}` has the type `{written}`, which is not supported"
            ))
        })?;
        let names = words.iter().filter_map(|word| {
            if let Token::Text(label) = word {
                Some(label.clone())
            } else {
                None
            }
        });
        let labels = Labels {
            names: names.collect(),
            is_set: words.first().is_some_and(|word| word.is("set")),
        };
        columns.push(SourceColumn {
            encoding: ty.is_binary().then_some(Encoding::Latin1),
            field: Field::new(name, ty),
            labels: (!labels.names.is_empty()).then_some(labels),
        });
        Ok(())
    })?;
    Ok(columns)
}

/// The type that holds every value of the one that `words` start with.
pub fn mysql_type(words: &[Token]) -> Option<Type> {
    let [Token::Word(name), rest @ ..] = words else {
        return None;
    };
    let size = |at: usize| match (rest.first(), rest.get(at - 1), rest.get(at)) {
        (Some(Token::Sign('(')), Some(Token::Sign('(' | ',')), Some(Token::Word(digits))) => {
            digits.parse::<u32>().ok()
        }
        _ => None,
    };
    let (length, fraction) = (size(1), size(1).unwrap_or(0).min(6) as u8);
    let unsigned = rest
        .iter()
        .any(|word| word.is("unsigned") || word.is("zerofill"));
    const UNSIGNED_BIGINT: Type = Type::Decimal {
        precision: 20,
        scale: 0,
    };
    Some(match (name.to_ascii_lowercase().as_str(), unsigned) {
        ("tinyint" | "bool" | "boolean", false) => Type::TinyInt,
        ("tinyint", true) | ("smallint", false) | ("year", _) => Type::SmallInt,
        ("smallint", true) | ("mediumint", _) | ("int" | "integer", false) => Type::Int,
        ("int" | "integer", true) | ("bigint", false) => Type::BigInt,
        ("bigint" | "serial", _) => UNSIGNED_BIGINT,
        ("bit", _) if length == Some(1) => Type::Boolean,
        ("bit", _) => UNSIGNED_BIGINT,
        ("float", _) if length.is_none_or(|bits| bits <= 24) || size(3).is_some() => Type::Float,
        ("float" | "double" | "real", _) => Type::Double,
        ("decimal" | "numeric" | "dec" | "fixed", _) => match (length, size(3).unwrap_or(0)) {
            (Some(precision @ 1..=38), scale) if scale <= precision => Type::Decimal {
                precision: precision as u8,
                scale: scale as u8,
            },
            // Text keeps digits that are too many, or whose number is not stated.
            _ => Type::STRING,
        },
        ("char" | "nchar", _) => length
            .filter(|length| *length > 0)
            .map_or(Type::STRING, Type::Char),
        ("varchar" | "nvarchar", _) => length.map_or(Type::STRING, Type::Varchar),
        ("tinytext" | "text" | "mediumtext" | "longtext" | "json" | "enum" | "set", _) => {
            Type::STRING
        }
        ("binary" | "varbinary", _) => length.map_or(Type::BYTES, Type::Varbinary),
        (
            "tinyblob" | "blob" | "mediumblob" | "longblob" | "geometry" | "point" | "linestring"
            | "polygon",
            _,
        ) => Type::BYTES,
        ("date", _) => Type::Date,
        ("time", _) => Type::Time(fraction),
        // Canal gives a TIMESTAMP as its own wall clock, without the zone.
        ("datetime" | "timestamp", _) => Type::Timestamp(fraction),
        _ => return None,
    })
}

/// From Debezium's `schema`.
pub fn of_debezium(schema: &str) -> Result<Vec<SourceColumn>, RecordError> {
    let column = |column: &Value| {
        let name = column["field"]
            .as_str()
            .ok_or_else(|| RecordError::new("its schema has a column without a name"))?;
        let (ty, encoding) = match debezium::logical_type(column) {
            Some((ty, encoding)) => (ty, Some(encoding)),
            None => (connect_type(column), None),
        };
        Ok(SourceColumn {
            field: Field::new(name, ty),
            encoding,
            labels: None,
        })
    };
    debezium::columns(schema)?.iter().map(column).collect()
}

fn connect_type(column: &Value) -> Type {
    // Both are there if the connector has `column.propagate.source.type`.
    let source_type =
        debezium::parameter::<String>(column, "__debezium.source.column.type").unwrap_or_default();
    let length = debezium::parameter(column, "__debezium.source.column.length");
    match column["type"].as_str().unwrap_or_default() {
        _ if column["name"] == "io.debezium.time.ZonedTimestamp" => Type::TimestampLtz(6),
        "boolean" => Type::Boolean,
        "int8" => Type::TinyInt,
        "int16" => Type::SmallInt,
        "int32" => Type::Int,
        "int64" => Type::BigInt,
        "float" | "float32" => Type::Float,
        "double" | "float64" => Type::Double,
        "bytes" => Type::BYTES,
        "string" if matches!(&*source_type, "CHAR" | "VARCHAR") => {
            length.map_or(Type::STRING, Type::Varchar)
        }
        // A struct or an array is kept as its JSON.
        _ => Type::STRING,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mysql_type_becomes_one_that_holds_all_its_values() {
        for (written, expected) in [
            ("INT(10) UNSIGNED", "BIGINT"),
            ("bigint unsigned", "DECIMAL(20, 0)"),
            ("decimal(10, 2)", "DECIMAL(10, 2)"),
            ("decimal(10) default 5", "DECIMAL(10, 0)"),
            ("decimal(65,30)", "STRING"),
            ("float(53)", "DOUBLE"),
            ("datetime(3)", "TIMESTAMP(3)"),
            ("enum('unsigned')", "STRING"),
        ] {
            assert_eq!(mysql_type(&tokens(written)).unwrap().to_string(), expected);
        }
    }
}
