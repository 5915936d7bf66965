//! The small languages that functions take as text. Each is compiled once and then run on many values.

mod date;
mod date_read;
mod date_write;
pub mod json_path;
mod like;
mod regex;
#[cfg(test)]
mod tests;

pub use date::{DatePattern, PatternSyntax};
pub use like::Like;
pub use regex::Regex;
