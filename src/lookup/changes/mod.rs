//! Following a table's changes. A topic or a column tells which keys have changed, and only those are read again.
//!
//! Values always come from the table itself. So they are the same as in every other mode, and it does not matter in
//! which order, or how often, a change is told.

mod column;
mod feed;
mod patcher;
mod queue;

pub use column::ColumnPoller;
pub use feed::ChangedKeys;
pub use patcher::Patcher;
pub use queue::ChangeQueue;
