//! The formats `canal-json` and `debezium-json`: a database's inserts, updates and deletes.

mod canal;
mod column_types;
mod columns;
mod debezium;
mod declared;
mod discovered;
mod event;
mod layout;
mod memo;
mod metadata;
pub(super) mod options;
mod reader;
mod writer;

pub use event::Producer;
pub(super) use reader::ChangeReader;
pub use writer::{EventFormat, EventWriter};
