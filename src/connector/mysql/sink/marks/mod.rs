//! Exactly-once: a mark for each partition moves in the same transaction as its rows, and rows before it are dropped.

mod progress;
mod sharing;
mod table;

pub use progress::{KnownMarks, Progress};
pub use sharing::Share;
pub use table::MarksTable;
