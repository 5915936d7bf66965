//! A captured record as a dead letter shows it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, json};

use super::value::{Operation, Value};
use crate::delivery::Record;

/// The change in the shape of Debezium's JSON. None unless the record is a captured row.
pub fn captured_as_json(record: &Record<'_>) -> Option<String> {
    let table = record.context?.table()?;
    let (operation, mut values) = Operation::read(record.payload?)?;
    let mut row = || {
        let member = |name: &String| Some((name.clone(), json_of(Value::read(&mut values)?)));
        let names = table.schema.columns.iter().map(|column| &column.name);
        names.map(member).collect::<Option<Map<_, _>>>()
    };
    let (op, before, after) = match operation {
        Operation::Read => ("r", None, row()),
        Operation::Insert => ("c", None, row()),
        Operation::Update => ("u", row(), row()),
        Operation::Delete => ("d", row(), None),
        Operation::Statement | Operation::Table => return None,
    };
    let source = json!({"db": table.table.database, "table": table.table.name});
    Some(json!({"op": op, "source": source, "before": before, "after": after}).to_string())
}

fn json_of(value: Value<'_>) -> serde_json::Value {
    let mut text = Vec::new();
    value.write_text(&mut text);
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Int(number) => number.into(),
        Value::Float(number) => number.into(),
        Value::Double(number) => number.into(),
        Value::Bytes(bytes) => STANDARD.encode(bytes).into(),
        _ => String::from_utf8_lossy(&text).into(),
    }
}
