//! The marks by which a sink writes each record once, as the source and `enrichd offsets` see them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::delivery::{PartitionId, SourcePosition};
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

/// The mark of a database's log, with the position that it stands for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PositionMark {
    pub offset: i64,
    #[serde(flatten)]
    pub position: SourcePosition,
}

/// Where such marks are kept, each under its job's name. The calls block, as those of a [`MarkStore`] do.
pub trait PositionStore: Send + Sync {
    /// Reads on from "in". It is the same for all copies of a job.
    fn location(&self) -> String;

    /// It works before the sink has ever been opened.
    fn read(&self, name: &str) -> Result<Option<PositionMark>, ServiceError>;

    fn offset(&self, name: &str) -> Result<Option<i64>, ServiceError> {
        Ok(self.read(name)?.map(|mark| mark.offset))
    }

    /// Those that have a mark, where several jobs share the place.
    fn names(&self) -> Result<Vec<String>, ServiceError> {
        Ok(Vec::new())
    }

    /// Stores the mark, if the stored one has the offset `from`. Returns whether it did.
    fn swap(&self, name: &str, from: Option<i64>, to: &PositionMark) -> Result<bool, ServiceError>;
}
