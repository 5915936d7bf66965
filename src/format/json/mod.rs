//! The `json` format.

mod reader;
pub mod scan;
mod writer;

pub use reader::{JsonReader, Leniency};
pub use writer::JsonWriter;
