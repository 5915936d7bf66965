//! The `json` format.

mod reader;
pub mod scan;
#[cfg(test)]
mod tests;
mod writer;

pub use reader::{JsonReader, Leniency};
pub use writer::JsonWriter;
