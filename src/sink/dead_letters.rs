//! Bad records that are set aside, each as one JSON object.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::Output;
use crate::delivery::{Partition, Record};
use crate::format::captured_as_json;
use crate::telemetry::redact;
use crate::value::RecordError;

pub struct DeadLetters {
    /// Takes each letter as a row's body.
    pub output: Arc<dyn Output>,
    /// How many in a row one partition may set aside.
    pub max_in_a_row: u64,
    /// The run stops at this many in all.
    pub stop_at: Option<u64>,
    /// The letters go to stderr, and so show no more of a record than the log does.
    pub in_log: bool,
}

impl DeadLetters {
    pub fn write(
        &self,
        partition: &Partition,
        record: &Record<'_>,
        stage: &str,
        error: &RecordError,
        out: &mut Vec<u8>,
    ) {
        let shows_values = !self.in_log || redact::log_shows_values();
        let cause = if shows_values {
            error.with_values()
        } else {
            redact::shapes(error.cause())
        };
        let mut letter = Map::new();
        letter.extend([
            ("topic".into(), json!(*partition.topic)),
            ("partition".into(), json!(partition.number)),
            ("offset".into(), json!(record.offset)),
            ("timestamp".into(), json!(record.timestamp)),
            ("stage".into(), json!(stage)),
            ("error".into(), json!(cause)),
        ]);
        let header = |(name, value): &(String, Option<Vec<u8>>)| {
            Value::from_iter([
                ("name".into(), json!(name)),
                member("value", value.as_deref()),
            ])
        };
        if shows_values {
            let captured = captured_as_json(record);
            let payload = captured.as_deref().map(str::as_bytes).or(record.payload);
            letter.extend([member("payload", payload), member("key", record.key)]);
            letter.insert(
                "headers".into(),
                record.headers.iter().map(header).collect(),
            );
        }
        out.extend_from_slice(Value::Object(letter).to_string().as_bytes());
    }

    /// What stands in for a `letter` that is too large for its topic: its coordinates, and the start of its payload.
    pub fn cut(letter: &[u8], record: &Record<'_>) -> Vec<u8> {
        /// A multiple of four, so that base64 stays whole.
        const KEPT_BYTES: usize = 256;
        let mut letter: Map<String, Value> = serde_json::from_slice(letter).unwrap_or_default();
        letter.retain(|name, _| !name.starts_with("key") && name != "headers");
        for value in letter.values_mut() {
            if let Value::String(text) = value {
                text.truncate(text.floor_char_boundary(KEPT_BYTES));
            }
        }
        letter.insert("payload_cut".into(), json!(true));
        letter.insert(
            "payload_bytes".into(),
            json!(record.payload.map_or(0, <[u8]>::len)),
        );
        Value::Object(letter).to_string().into_bytes()
    }
}

/// Bytes as text under `name`, or else in base64 under `name_base64`.
fn member(name: &str, bytes: Option<&[u8]>) -> (String, Value) {
    match bytes
        .map(|bytes| str::from_utf8(bytes).map_err(|_| STANDARD.encode(bytes)))
        .transpose()
    {
        Ok(text) => (name.to_owned(), json!(text)),
        Err(base64) => (format!("{name}_base64"), json!(base64)),
    }
}
