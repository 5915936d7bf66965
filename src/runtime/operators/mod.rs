//! The steps of a branch that need no I/O. Each skips the rows of bad records, and marks a record bad at its first error.
//!
//! A retraction has not met its lookups, so it passes a filter that needs them, and gets NULL for a value that does.

mod each_row;
mod filter;
mod project;
mod transform;
mod unnest;

pub use filter::filter;
pub use project::project;
pub use transform::transform;
pub use unnest::unnest;
