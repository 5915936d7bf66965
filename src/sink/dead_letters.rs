//! Bad records that are set aside, each as one JSON object.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::Sink;
use crate::source::{Partition, Record};
use crate::value::Fault;

pub struct DeadLetters {
    /// Takes each letter as a row's body, without its encoder.
    pub sink: Arc<dyn Sink>,
    pub max_bytes: usize,
    /// How many in a row one worker may set aside.
    pub max_in_a_row: u64,
    /// The run stops at this many in all.
    pub stop_at: Option<u64>,
}

impl DeadLetters {
    pub fn write(&self, partition: &Partition, record: &Record<'_>, stage: &str, fault: &Fault, out: &mut Vec<u8>) {
        let mut letter = Map::new();
        letter.extend([
            ("topic".into(), json!(*partition.topic)),
            ("partition".into(), json!(partition.number)),
            ("offset".into(), json!(record.offset)),
            ("timestamp".into(), json!(record.timestamp)),
            ("stage".into(), json!(stage)),
            ("error".into(), json!(fault.to_string())),
        ]);
        let mut whole = letter.clone();
        let header = |(name, value): &(String, Option<Vec<u8>>)| {
            Value::from_iter([("name".into(), json!(name)), member("value", value.as_deref())])
        };
        whole.extend([member("payload", record.payload), member("key", record.key)]);
        whole.insert("headers".into(), record.headers.iter().map(header).collect());
        let mut text = Value::Object(whole).to_string();
        if text.len() > self.max_bytes {
            // Escaping makes at most six bytes of one.
            let payload = record.payload.unwrap_or_default();
            let start = &payload[..payload.len().min(self.max_bytes.saturating_sub(4096) / 6)];
            let whole_characters = str::from_utf8(start).err().filter(|error| error.error_len().is_none());
            let start = whole_characters.map_or(start, |error| &start[..error.valid_up_to()]);
            letter.extend([
                member("payload", Some(start)),
                ("payload_cut".into(), json!(true)),
                ("payload_bytes".into(), json!(payload.len())),
            ]);
            text = Value::Object(letter).to_string();
        }
        out.extend_from_slice(text.as_bytes());
    }
}

/// Bytes as text under `name`, or else in base64 under `name_base64`.
fn member(name: &str, bytes: Option<&[u8]>) -> (String, Value) {
    match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| STANDARD.encode(bytes))).transpose() {
        Ok(text) => (name.to_owned(), json!(text)),
        Err(base64) => (format!("{name}_base64"), json!(base64)),
    }
}
