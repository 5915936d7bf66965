//! Lookup joins. A connector offers a table or a topic; caches, batching and retries are written once, here.

mod backend;
mod cache;
mod changes;
mod feed;
mod full_cache;
mod index;
mod join;
mod key;
mod key_cache;
mod loader;
mod login;
mod metrics;
mod open;
pub mod options;
mod packed;
mod policy;
mod pool;
mod recent;
mod refill;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;
mod topic_table;
mod weights;

pub use cache::{Cache, Joined, MissingKeys};
pub use feed::{Feed, Reading, Start, Topic, TopicReader, VisitRecord};
pub use key::{Comparison, exact_number, unpadded};
pub use open::Lookup;
pub use policy::{Mode, Policy};
pub use table::{LookupError, Session, Table, TableInfo, TableRow, Version, Visit, VisitVersion};
pub use topic_table::TopicLayout;
pub use weights::Weights;
