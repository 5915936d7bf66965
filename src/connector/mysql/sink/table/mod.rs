//! One table: the job's schema, what the server has, the DDL between the two, and how its rows are written.

mod encoder;
mod grants;
mod limits;
mod migration;
mod partitions;
mod schema;
mod server_info;
mod statements;
mod stored;
mod target;

pub use encoder::Key;
pub use limits::Misfit;
pub use migration::{DDL_LIMIT, Migration};
pub use schema::Schema;
pub use server_info::ServerInfo;
pub use stored::{StoredColumn, StoredTable};
pub use target::{HistoryStamp, Keys, Remedy, Target};
