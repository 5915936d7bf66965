//! Bytes to rows and back: a record's payload, key and metadata.

mod change;
mod decoder;
mod encoder;
mod json;
mod metadata;
mod options;
mod raw;

pub use change::{Change, Producer, Shape, Statement};
pub use decoder::{MAX_PAYLOAD_BYTES, RecordDecoder, records_skipped, require_values};
pub use encoder::MessageEncoder;
pub use json::scan::objects;
pub use json::{JsonReader, JsonWriter, Leniency};
pub use options::{CHANGE_OPTIONS, SINK_OPTIONS, SOURCE_OPTIONS};
