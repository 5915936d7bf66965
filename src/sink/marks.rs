//! The marks by which a sink writes each record once, as the source and `enrichd offsets` see them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::delivery::PartitionId;
use crate::error::ServiceError;

/// How far one sink has come in each partition: it has dealt with every record before this offset, and with no other.
/// So have the job's at-least-once sinks and dead letters, which are written first.
pub type Marks = BTreeMap<PartitionId, i64>;

/// Where a sink keeps its marks. Its writer moves them in the same transaction as the rows.
///
/// The calls block, so they must not be made from asynchronous code.
pub trait MarkStore: Send + Sync {
    /// Two sinks with the same name would take each other's marks for their own.
    fn name(&self) -> String;

    /// The marks of those partitions that have one. It works before the sink has ever been opened.
    fn read(&self, partitions: &[PartitionId]) -> Result<Marks, ServiceError>;

    /// Stores those of `marks` whose partition has none yet.
    fn add(&self, marks: &Marks) -> Result<(), ServiceError>;

    /// Stores all of `marks`, or none. No copy of the job may be running.
    fn replace(&self, marks: &Marks) -> Result<(), ServiceError>;
}

/// A job's exactly-once sinks. Each follows every partition of the job, whether or not that gives it rows.
#[derive(Clone, Default)]
pub struct ExactlyOnceSinks {
    /// Those that keep marks, by name.
    pub stores: BTreeMap<String, Arc<dyn MarkStore>>,
    /// One that commits with the group's offsets. It does so last, so it may be behind every mark.
    pub unmarked: Option<String>,
}
