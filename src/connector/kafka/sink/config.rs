//! What a topic's writer is configured with.

use std::sync::Arc;
use std::time::Duration;

use super::envelope::RowEncoder;
use crate::connector::kafka::properties::Properties;
use crate::sink::{Changes, Guarantee};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Partitioner {
    /// Java's: murmur2 of the key, and a partition at a time for records without one.
    ByKey,
    First,
    RoundRobin,
}

#[derive(Clone)]
pub struct TopicSink {
    /// As in "sink orders".
    pub(super) component: String,
    /// Empty if each record names its own.
    pub(super) topic: String,
    pub(super) properties: Properties,
    pub(super) partitioner: Partitioner,
    pub(super) changes: Changes,
    pub(super) guarantee: Guarantee,
    /// A script's table has one.
    pub(super) encoder: Option<Arc<RowEncoder>>,
    /// A dead letter's body is the payload as it is, with no envelope.
    pub(super) writes_letters: bool,
    pub(super) outage_timeout: Option<Duration>,
    /// A refusal stops the run, so no more is sent after one.
    pub(super) stops_at_refusal: bool,
}

impl TopicSink {
    pub fn is_transactional(&self) -> bool {
        self.guarantee == Guarantee::ExactlyOnce
    }

    pub fn properties(&self) -> &Properties {
        &self.properties
    }
}
