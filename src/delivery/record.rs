//! A record as it comes from a topic.

use std::fmt;
use std::sync::Arc;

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
}
