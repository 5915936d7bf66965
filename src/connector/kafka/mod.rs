//! Kafka, through librdkafka: a consumer group as a source, and a producer as a sink.

mod cluster;
pub mod demo;
mod group;
mod listener;
mod native;
mod options;
mod properties;
mod sink;
mod source;
mod subscription;

pub use group::{Group, configure_groups};
pub use options::{SOURCE_NAMES, SOURCE_VOCABULARY};
pub use sink::{SINK, UPSERT_SINK};
