//! What the parts of a group's source are configured with.

use std::sync::OnceLock;
use std::time::Duration;

use crate::connector::kafka::group::Group;
use crate::connector::kafka::identity::JobIdentity;
use crate::error::Retry;

pub const COMPONENT: &str = "kafka";

#[derive(Clone)]
pub struct GroupSource {
    pub group: Group,
    pub job: JobIdentity,
    pub until_end: bool,
    /// How many partitions the topics had when they were verified.
    pub partitions: OnceLock<usize>,
    /// Headers cost allocations, so they are read only for a column or a dead letter.
    pub keeps_headers: bool,
    pub outage_timeout: Option<Duration>,
}

impl GroupSource {
    pub fn retry(&self) -> Retry {
        Retry::new(COMPONENT.to_owned(), 1, self.outage_timeout)
    }
}
