//! A source table's columns, from the types that its events state.

use serde_json::Value;

use super::debezium;
use super::event::text;
use crate::format::json::{Encoding, scan};
use crate::schema::{Column, MySqlType};
use crate::value::{RecordError, Type};

#[derive(Debug)]
pub struct SourceColumn {
    pub column: Column,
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
        let column = canal_column(name, &written).ok_or_else(|| {
            RecordError::malformed(format!(
                "column `{name}` has the type `{written}`, which is not supported"
            ))
        })?;
        let encoding = match column.ty {
            Type::Date | Type::Time(_) | Type::Timestamp(_) => Some(Encoding::MySqlText),
            _ => column.ty.is_binary().then_some(Encoding::Latin1),
        };
        let labels = match column.source_type.clone() {
            Some(MySqlType::Enum(names)) => Some(Labels {
                names,
                is_set: false,
            }),
            Some(MySqlType::Set(names)) => Some(Labels {
                names,
                is_set: true,
            }),
            _ => None,
        };
        columns.push(SourceColumn {
            column,
            encoding,
            labels,
        });
        Ok(())
    })?;
    Ok(columns)
}

fn canal_column(name: &str, written: &str) -> Option<Column> {
    use MySqlType::*;
    // Some producers leave out the sizes, which then do not have their defaults.
    let unsized_type = match MySqlType::parse(written) {
        Decimal { .. } | Char(_) | Enum(_) | Set(_) if !written.contains('(') => Type::STRING,
        Binary(_) if !written.contains('(') => Type::BYTES,
        Bit(_) if !written.contains('(') => Bit(64).value_type()?,
        ty => return Column::of_mysql(name, ty.on_wall_clock()),
    };
    Some(Column::new(name, unsized_type))
}

/// From Debezium's `schema`.
pub fn of_debezium(schema: &str) -> Result<Vec<SourceColumn>, RecordError> {
    let column = |column: &Value| {
        let name = column["field"]
            .as_str()
            .ok_or_else(|| RecordError::malformed("its schema has a column without a name"))?;
        let source_type = debezium_source_type(column);
        let (ty, encoding) = match (&source_type, debezium::logical_type(column)) {
            (Some(MySqlType::Geometry(_)), _) => (Type::BYTES, Some(Encoding::Geometry)),
            (_, Some((ty @ Type::Time(_), Encoding::Ticks(6)))) => {
                (ty, Some(Encoding::MicroDuration))
            }
            (_, Some((ty, encoding))) => (ty, Some(encoding)),
            (Some(ty @ MySqlType::Integer { .. }), _) => (
                ty.value_type().unwrap_or(Type::BigInt),
                Some(Encoding::Wrapped),
            ),
            _ => (connect_type(column), None),
        };
        Ok(SourceColumn {
            column: Column {
                source_type,
                ..Column::new(name, ty)
            },
            encoding,
            labels: None,
        })
    };
    debezium::columns(schema)?.iter().map(column).collect()
}

/// The source's type, where the schema tells more of it than the value's type does.
fn debezium_source_type(column: &Value) -> Option<MySqlType> {
    let number = |name| debezium::parameter::<u8>(column, name);
    // A comma within a label has a backslash in front of it.
    let labels = || {
        let allowed = debezium::parameter::<String>(column, "allowed")?.replace(r"\,", "\0");
        Some(
            allowed
                .split(',')
                .map(|label| label.replace('\0', ","))
                .collect(),
        )
    };
    Some(match column["name"].as_str().unwrap_or_default() {
        "io.debezium.time.Year" => MySqlType::Year,
        "io.debezium.data.Json" => MySqlType::Json,
        "io.debezium.data.Enum" => MySqlType::Enum(labels()?),
        "io.debezium.data.EnumSet" => MySqlType::Set(labels()?),
        "io.debezium.data.Bits" => MySqlType::Bit(number("length").filter(|bits| *bits <= 64)?),
        "io.debezium.data.geometry.Point" => MySqlType::Geometry("POINT".into()),
        "io.debezium.data.geometry.Geometry" => MySqlType::Geometry("GEOMETRY".into()),
        "org.apache.kafka.connect.data.Decimal" => {
            let precision =
                number("connect.decimal.precision").filter(|digits| (1..=65).contains(digits))?;
            let scale = number("scale").filter(|scale| *scale <= precision.min(30))?;
            MySqlType::Decimal { precision, scale }
        }
        _ if column["type"] == "int64" && stated_type(column).starts_with("BIGINT UNSIGNED") => {
            MySqlType::Integer {
                bits: 64,
                unsigned: true,
            }
        }
        _ => return None,
    })
}

/// It is there, with its length, if the connector has `column.propagate.source.type`.
fn stated_type(column: &Value) -> String {
    debezium::parameter(column, "__debezium.source.column.type").unwrap_or_default()
}

fn connect_type(column: &Value) -> Type {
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
        "string" if matches!(&*stated_type(column), "CHAR" | "VARCHAR") => {
            length.map_or(Type::STRING, Type::Varchar)
        }
        // A struct or an array is kept as its JSON.
        _ => Type::STRING,
    }
}
