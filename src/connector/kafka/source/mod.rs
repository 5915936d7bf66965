//! A member of a consumer group. `docs/delivery.md` says what it promises.

mod assignment;
mod bounds;
mod commits;
mod config;
mod monitor;
mod poller;
mod rebalance;
mod reset;
mod start;
mod turns;

use std::sync::{Arc, OnceLock};

use self::config::{COMPONENT, GroupSource};
use super::cluster::Cluster;
use super::group::Group;
use super::identity::JobIdentity;
use crate::delivery::{Batcher, TablesOfTopic};
use crate::error::ServiceError;
use crate::plan::Environment;
use crate::settings::ConfigError;
use crate::source::Source;

impl Group {
    /// Tests all that would end a run of `job` at its start, and changes nothing. True if it would start at marks.
    pub(super) fn check_start(
        &self,
        job: &JobIdentity,
        cluster: &Cluster,
    ) -> Result<bool, ServiceError> {
        let source = GroupSource {
            group: self.clone(),
            job: job.clone(),
            until_end: false,
            partitions: OnceLock::new(),
            keeps_headers: false,
            outage_timeout: None,
        };
        cluster
            .retry_a_few_times(|timeout| source.check_start(cluster, timeout))
            .map(|bounds| bounds.starts_at_marks)
    }

    pub fn into_source(
        self,
        job: JobIdentity,
        until_end: bool,
        environment: &Environment,
    ) -> Result<Box<dyn Source>, ConfigError> {
        self.id()?;
        let keeps_headers = environment.has_dead_letters
            || self.subscriptions.iter().any(|table| table.reads_headers);
        Ok(Box::new(GroupSource {
            group: self,
            job,
            until_end,
            partitions: OnceLock::new(),
            keeps_headers,
            outage_timeout: environment.outage_timeout,
        }))
    }
}

impl Source for GroupSource {
    fn name(&self) -> &str {
        COMPONENT
    }

    fn tables_of_topic(&self) -> TablesOfTopic {
        let tables = self.group.subscriptions.clone();
        Arc::new(move |topic| {
            tables
                .iter()
                .filter(|table| table.topics.contains(topic))
                .map(|table| table.source)
                .collect()
        })
    }

    fn verify(&self) -> Result<(), ServiceError> {
        let cluster = self.group.connect()?;
        let bounds = cluster.retry_a_few_times(|timeout| self.check_start(&cluster, timeout))?;
        let _ = self.partitions.set(bounds.partitions.len());
        Ok(())
    }

    fn run(self: Box<Self>, batcher: Batcher) -> Result<(), ServiceError> {
        let shutdown = batcher.shutdown().clone();
        let outcome = poller::Poller::connect(*self, batcher).and_then(poller::Poller::run);
        outcome
            .inspect_err(|_| shutdown.request())
            .map_err(|error| match name_component(error) {
                ServiceError::Outage(cause) => ServiceError::Fatal(cause),
                error => error,
            })
    }
}

fn name_component(error: ServiceError) -> ServiceError {
    if error.to_string().starts_with(COMPONENT) {
        error
    } else {
        error.within(COMPONENT)
    }
}
