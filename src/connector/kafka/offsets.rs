//! A group's offsets, seen and moved from outside it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::cluster::Cluster;
use super::group::Group;
use super::partitions::{Offsets, Partitions};
use super::subscription::Position;
use crate::error::ServiceError;
use crate::value::Partition;

const COMMIT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub struct PartitionOffsets {
    pub committed: Option<i64>,
    pub earliest: i64,
    pub latest: i64,
}

impl PartitionOffsets {
    /// The offsets that are still there to read.
    pub fn lag(&self) -> Option<i64> {
        self.committed
            .map(|committed| (self.latest - committed.max(self.earliest)).max(0))
    }
}

/// A connection that never joins its group.
pub struct GroupOffsets {
    group: Group,
    cluster: Cluster,
    partitions: Partitions,
}

impl Group {
    pub fn offsets(&self) -> Result<GroupOffsets, ServiceError> {
        let mut group = self.clone();
        group.policy.kip_848 = false;
        let cluster = group.connect()?;
        let partitions =
            cluster.retry_a_few_times(|timeout| group.partitions(&cluster, timeout))?;
        Ok(GroupOffsets {
            group,
            cluster,
            partitions,
        })
    }
}

impl GroupOffsets {
    pub fn name(&self) -> &str {
        self.group.name()
    }

    pub fn partition_offsets(&self) -> Result<BTreeMap<Partition, PartitionOffsets>, ServiceError> {
        let committed = self
            .cluster
            .retry_a_few_times(|timeout| self.cluster.committed(&self.partitions, timeout))?;
        let earliest = self.at(&Position::Earliest)?;
        let latest = self.at(&Position::Latest)?;
        let offsets_of = |partition: &Partition| {
            let committed = committed.get(partition).copied();
            (
                partition.clone(),
                PartitionOffsets {
                    committed,
                    earliest: earliest[partition],
                    latest: latest[partition],
                },
            )
        };
        Ok(self.partitions.iter().map(offsets_of).collect())
    }

    pub fn at(&self, position: &Position) -> Result<Offsets, ServiceError> {
        self.cluster.retry_a_few_times(|timeout| {
            self.cluster.offsets_at(&self.partitions, position, timeout)
        })
    }

    /// The broker refuses this while the group has members.
    pub fn move_to(&self, offsets: &Offsets) -> Result<(), ServiceError> {
        let deadline = Instant::now() + COMMIT_TIMEOUT;
        if offsets.is_empty()
            || self
                .cluster
                .commit_from_outside(offsets, || Instant::now() > deadline)?
        {
            return Ok(());
        }
        Err(ServiceError::Fatal(format!(
            "group `{}` is running, so its offsets were not moved; stop every copy first, and after a crash wait for \
             the session timeout",
            self.name()
        )))
    }
}
