//! Bytes to rows and back: a record's payload, key and metadata.

mod captured;
mod change;
mod decoded;
mod decoder;
mod encoder;
mod json;
mod metadata;
mod options;
mod raw;

pub use captured::{Operation, Value, captured_as_json};
pub use change::{EventFormat, EventWriter, Producer};
pub use decoded::{Decoded, DiscoveredSchema, Run, StatementKind};
pub use decoder::{MAX_PAYLOAD_BYTES, RecordDecoder, not_null_columns, require_values};
pub use encoder::MessageEncoder;
pub use json::scan::objects;
pub use json::{JsonReader, JsonWriter, Leniency};
pub use options::{CHANGE_OPTIONS, SINK_OPTIONS, SOURCE_OPTIONS, is_upsert};
