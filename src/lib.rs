//! enrichd runs a Flink SQL lookup-join job as one small daemon. `docs/architecture.md` has the map.

pub mod cli;
pub mod connector;
pub mod delivery;
pub mod error;
pub mod expr;
pub mod format;
pub mod http;
pub mod job;
pub mod lookup;
pub mod plan;
pub mod runtime;
pub mod schema;
pub mod settings;
pub mod sink;
pub mod source;
pub mod sql;
pub mod telemetry;
pub mod value;
