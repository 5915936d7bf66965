//! The records of a source that reads a database itself. Their table's schema travels beside them, in the record's
//! context, so a payload is only an operation and its values.

mod letter;
mod reader;
mod value;

pub use letter::captured_as_json;
pub(super) use reader::CapturedReader;
pub use value::{Operation, Value};
