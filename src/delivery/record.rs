//! A record as it comes from a topic.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::schema::DiscoveredSchema;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.topic, self.number)
    }
}

/// Names a partition as one group reads it, for good: a topic that is deleted and created again has another id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionId {
    pub group: Arc<str>,
    pub topic_id: Arc<str>,
    pub partition: Partition,
}

impl PartitionId {
    /// A database's log is one partition, as read under this `name`.
    pub fn of_log(name: &str) -> Self {
        Self {
            group: name.into(),
            topic_id: Self::LOG.into(),
            partition: Partition {
                topic: Self::LOG.into(),
                number: 0,
            },
        }
    }

    pub const LOG: &str = "binlog";
}

/// Where a source goes on whose offsets mean nothing outside one run. Only that source can read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourcePosition {
    pub place: String,
    /// It may be large, and is the same allocation for as long as it does not change.
    pub schemas: Arc<str>,
}

/// What such a source knows about neighbouring records.
pub trait RecordContext: fmt::Debug + Send + Sync {
    /// None unless they are rows.
    fn table(&self) -> Option<&Arc<DiscoveredSchema>>;

    fn position_after(&self, offset: i64) -> SourcePosition;
}

pub type Header = (String, Option<Vec<u8>>);

#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    pub offset: i64,
    pub key: Option<&'a [u8]>,
    pub payload: Option<&'a [u8]>,
    pub headers: &'a [Header],
    /// Milliseconds since 1970.
    pub timestamp: Option<i64>,
    /// Whether the broker set the timestamp, and not the producer.
    pub log_append_time: bool,
    pub leader_epoch: Option<i32>,
    pub context: Option<&'a Arc<dyn RecordContext>>,
}
