//! The formats `canal-json` and `debezium-json`: a database's inserts, updates and deletes.

mod canal;
mod debezium;
mod event;
mod memo;
mod metadata;
pub(super) mod options;
mod reader;

pub(super) use reader::ChangeReader;
