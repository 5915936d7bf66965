//! Local files: records for `try`, lookup tables, and dead letters.

mod input;
mod letters;
pub mod lookup;

pub use input::{Input, Inputs};
pub use letters::LetterFile;
