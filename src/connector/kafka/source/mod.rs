//! A member of a consumer group. `docs/delivery.md` says what it promises.

mod assignment;
mod bounds;
mod commits;
mod config;
mod monitor;
mod poller;
mod rebalance;

use std::sync::Arc;

use self::config::{COMPONENT, GroupSource};
use super::group::Group;
use crate::error::ServiceError;
use crate::plan::Environment;
use crate::settings::ConfigError;
use crate::source::{Intake, Routes, Source};

impl Group {
    pub fn into_source(
        self,
        until_end: bool,
        environment: &Environment,
    ) -> Result<Box<dyn Source>, ConfigError> {
        self.id()?;
        let keeps_headers = environment.has_dead_letters
            || self.subscriptions.iter().any(|table| table.reads_headers);
        Ok(Box::new(GroupSource {
            group: self,
            until_end,
            keeps_headers,
            outage_timeout: environment.outage_timeout,
        }))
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
