//! Kafka, through librdkafka: a consumer group as a source, and a producer as a sink.

mod check;
mod cluster;
mod committed;
pub mod demo;
mod exactly_once;
mod fetch;
mod group;
mod identity;
mod listener;
pub mod lookup;
mod marks;
mod native;
mod offsets;
mod options;
mod partitions;
mod positions;
mod producer;
mod properties;
mod reader;
mod sink;
mod source;
mod subscription;
#[cfg(test)]
mod tests;
mod transactions;

pub use exactly_once::TransactionalSink;
pub use group::{Group, configure_groups};
pub use identity::JobIdentity;
pub use marks::GroupMarks;
pub use offsets::{GroupOffsets, MarkMove, PartitionOffsets};
pub use options::{SOURCE_NAMES, SOURCE_OPTIONS};
pub use sink::{PIPELINE_SINK, SINK, UPSERT_SINK};
pub use subscription::Position;
