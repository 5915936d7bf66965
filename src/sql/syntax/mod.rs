//! Script text to a tree.
//!
//! The reader is our own. General SQL parsers drop hints and misread Flink's DDL, types and JSON functions, keep no
//! place for a parameter's value, and accept much that would then have to be found and refused. This one reads only
//! what enrichd can run, and names the rest where it meets it.

mod calls;
mod cursor;
mod expression;
mod fragment;
mod literal;
mod parameters;
mod query;
mod refusal;
mod statement;
mod table;
mod tokens;
pub mod tree;
mod types;

use crate::settings::environment_name;

pub use fragment::{parse_condition, parse_projection};
pub use parameters::{Expanded, expand, expand_text};
pub use statement::{DEFAULT_PATH, parse};

/// Whether two keys set the same option, by the rule that options are read with.
pub fn same_key(a: &str, b: &str) -> bool {
    environment_name(a) == environment_name(b)
}
