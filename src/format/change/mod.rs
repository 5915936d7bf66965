//! The formats `canal-json` and `debezium-json`: a database's inserts, updates and deletes.

mod canal;
mod columns;
mod debezium;
mod event;
mod memo;
mod metadata;
pub(super) mod options;
mod reader;
mod statement;
mod stream;

pub use event::Producer;
pub(super) use reader::ChangeReader;
pub use statement::Statement;
pub use stream::{Change, Shape};
