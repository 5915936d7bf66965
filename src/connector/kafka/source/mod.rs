//! A member of a consumer group. `docs/delivery.md` says what it promises.

mod assignment;
mod bounds;
mod commits;
mod poller;
mod rebalance;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use super::Group;
use crate::error::{Retry, ServiceError};
use crate::source::{Intake, Routes, Source};

const COMPONENT: &str = "kafka";

#[derive(Clone)]
pub struct GroupSource {
    pub group: Group,
    pub until_end: bool,
    /// Headers cost allocations, so they are read only for a column or a dead letter.
    pub keeps_headers: bool,
    pub outage_timeout: Option<Duration>,
}

impl GroupSource {
    fn retry(&self) -> Retry {
        Retry::new(COMPONENT.to_owned(), 1, self.outage_timeout)
    }
}

impl Source for GroupSource {
    fn routes(&self) -> Routes {
        let tables = self.group.subscriptions.clone();
        Arc::new(move |topic| {
            tables
                .iter()
                .filter(|table| table.topics.contains(topic))
                .map(|table| table.source)
                .collect()
        })
    }

    fn run(self: Box<Self>, intake: Intake) -> Result<(), ServiceError> {
        let control = Arc::clone(intake.control());
        let outcome = poller::Poller::connect(*self, intake).and_then(poller::Poller::run);
        let named = |cause: String| match cause.strip_prefix(COMPONENT) {
            Some(_) => cause,
            None => format!("{COMPONENT}: {cause}"),
        };
        outcome
            .inspect_err(|_| control.stop())
            .map_err(|error| match error {
                ServiceError::Misconfigured(cause) => ServiceError::Misconfigured(named(cause)),
                ServiceError::Outage(cause) | ServiceError::Fatal(cause) => {
                    ServiceError::Fatal(named(cause))
                }
            })
    }
}
