//! A source table's columns, from the types that its events state.

use serde_json::Value;

use super::debezium;
use super::event::text;
use crate::format::json::{Encoding, scan};
use crate::schema::mysql_type::mysql_type;
use crate::schema::tokens::{Token, tokens};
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
            RecordError::malformed(format!(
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

/// From Debezium's `schema`.
pub fn of_debezium(schema: &str) -> Result<Vec<SourceColumn>, RecordError> {
    let column = |column: &Value| {
        let name = column["field"]
            .as_str()
            .ok_or_else(|| RecordError::malformed("its schema has a column without a name"))?;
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
