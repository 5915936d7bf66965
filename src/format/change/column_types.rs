//! The member `columnTypes` of the events that a pipeline writes, from which another one makes the same table.
//!
//! It has MySQL's types, and BOOLEAN, STRING and BYTES for the job's own that MySQL has no one type for.

use serde_json::{Value, json};

use super::columns::SourceColumn;
use super::event::text;
use crate::format::json::{Encoding, scan};
use crate::schema::{Column, MySqlType};
use crate::value::{RecordError, Type};

const OWN_TYPES: [Type; 3] = [Type::Boolean, Type::STRING, Type::BYTES];

pub fn written(columns: &[Column]) -> Value {
    let type_of = |column: &Column| match (&column.source_type, &column.ty) {
        (Some(stated), ty) if stated.value_type().as_ref() == Some(ty) => stated.to_string(),
        (_, Type::Timestamp(digits)) => format!("DATETIME({digits})"),
        (_, Type::TimestampLtz(digits)) => format!("TIMESTAMP({digits})"),
        (_, ty) if ty.is_nested() => "JSON".to_owned(),
        (_, ty) => ty.to_string(),
    };
    let members = columns.iter().map(|column| (&column.name, type_of(column)));
    members.collect()
}

pub fn read(types: &str) -> Result<Vec<SourceColumn>, RecordError> {
    let mut columns = Vec::new();
    scan::members(types, |name, written| {
        let written = text(written)?;
        let own = OWN_TYPES.into_iter().find(|ty| ty.to_string() == written);
        let column = (own.map(|ty| Column::new(name, ty)))
            .or_else(|| Column::of_mysql(name, MySqlType::parse(&written)))
            .ok_or_else(|| {
                RecordError::malformed(format!("column `{name}` has the unknown type `{written}`"))
            })?;
        let is_time = matches!(
            column.ty,
            Type::Date | Type::Time(_) | Type::Timestamp(_) | Type::TimestampLtz(_)
        );
        columns.push(SourceColumn {
            encoding: is_time.then_some(Encoding::TextOrCount),
            column,
            labels: None,
        });
        Ok(())
    })?;
    Ok(columns)
}

/// The schema of an event, as Kafka Connect's JSON converter takes it.
pub fn connect_schema(columns: &[Column]) -> Value {
    let optional = |name: &str, mut schema: Value| {
        schema["optional"] = true.into();
        schema["field"] = name.into();
        schema
    };
    let plain = |name: &str, ty: &str| optional(name, json!({"type": ty}));
    let structure =
        |name: &str, fields: &[Value]| optional(name, json!({"type": "struct", "fields": fields}));
    let row: Vec<_> = (columns.iter())
        .map(|column| optional(&column.name, connect_type(&column.ty)))
        .collect();
    let source = [
        plain("db", "string"),
        plain("table", "string"),
        plain("ts_ms", "int64"),
    ];
    let fields = [
        structure("before", &row),
        structure("after", &row),
        plain("op", "string"),
        structure("source", &source),
    ];
    json!({"type": "struct", "fields": fields, "optional": false})
}

fn connect_type(ty: &Type) -> Value {
    let time = |stored: &str, name: &str| json!({"type": stored, "name": format!("io.debezium.time.{name}")});
    let plain = match ty {
        Type::Boolean => "boolean",
        Type::TinyInt | Type::SmallInt => "int16",
        Type::Int => "int32",
        Type::BigInt => "int64",
        Type::Float => "float",
        Type::Double => "double",
        Type::Binary(_) | Type::Varbinary(_) => "bytes",
        Type::Date => return time("int32", "Date"),
        Type::Time(_) => return time("int64", "MicroTime"),
        Type::Timestamp(..=3) => return time("int64", "Timestamp"),
        Type::Timestamp(_) => return time("int64", "MicroTimestamp"),
        Type::TimestampLtz(_) => return time("string", "ZonedTimestamp"),
        // The converter takes a decimal as a number too.
        Type::Decimal { precision, scale } => {
            let parameters = json!({"scale": scale.to_string(), "connect.decimal.precision": precision.to_string()});
            return json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": parameters});
        }
        _ => "string",
    };
    json!({"type": plain})
}
