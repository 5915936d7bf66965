//! The `json` format.

mod encoding;
mod reader;
pub mod scan;
mod scanner;
#[cfg(test)]
mod tests;
mod writer;

pub use encoding::Encoding;
pub use reader::{JsonReader, Leniency};
pub use writer::JsonWriter;
