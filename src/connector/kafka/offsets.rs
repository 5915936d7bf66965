//! A group's offsets, seen and moved from outside it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::cluster::Cluster;
use super::committed::{Committed, owned_by_another};
use super::group::Group;
use super::identity::{JobIdentity, TopicIds};
use super::partitions::{Offsets, Partitions, topics_of};
use super::subscription::Position;
use crate::delivery::Partition;
use crate::error::ServiceError;

const COMMIT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub struct PartitionOffsets {
    pub committed: Option<i64>,
    /// The committed offset counts in an earlier topic of the same name.
    pub is_stale: bool,
    pub earliest: i64,
    pub latest: i64,
}

impl PartitionOffsets {
    /// The offsets that are still there to read.
    pub fn lag(&self) -> Option<i64> {
        let next = if self.is_stale {
            self.earliest
        } else {
            self.committed?
        };
        Some((self.latest - next.max(self.earliest)).max(0))
    }
}

/// A connection that never joins its group.
pub struct GroupOffsets {
    group: Group,
    cluster: Cluster,
    partitions: Partitions,
    topic_ids: TopicIds,
    job: JobIdentity,
}

impl Group {
    pub fn offsets(&self, job: &JobIdentity) -> Result<GroupOffsets, ServiceError> {
        let mut group = self.clone();
        group.policy.kip_848 = false;
        let cluster = group.connect()?;
        let partitions =
            cluster.retry_a_few_times(|timeout| group.partitions(&cluster, timeout))?;
        let topic_ids = cluster
            .retry_a_few_times(|timeout| cluster.topic_ids(&topics_of(&partitions), timeout))?;
        Ok(GroupOffsets {
            topic_ids,
            job: job.clone(),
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

    fn committed(&self) -> Result<Committed, ServiceError> {
        self.cluster
            .retry_a_few_times(|timeout| self.cluster.committed(timeout))
    }

    /// The different job that owns the group, if there is one.
    pub fn other_owner(&self) -> Result<Option<JobIdentity>, ServiceError> {
        Ok(self
            .committed()?
            .other_owner(&self.job, |topic| self.group.reads(topic))
            .cloned())
    }

    pub fn refusal(&self, owner: &JobIdentity) -> ServiceError {
        owned_by_another(self.name(), owner, &self.job)
    }

    pub fn partition_offsets(&self) -> Result<BTreeMap<Partition, PartitionOffsets>, ServiceError> {
        let mut stored = self.committed()?;
        let committed = stored.offsets_of(&self.partitions);
        stored.remove_stale(&self.topic_ids);
        let earliest = self.at(&Position::Earliest)?;
        let latest = self.at(&Position::Latest)?;
        let offsets_of = |partition: &Partition| {
            let committed = committed.get(partition).copied();
            (
                partition.clone(),
                PartitionOffsets {
                    committed,
                    is_stale: committed.is_some() && !stored.0.contains_key(partition),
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

    /// Makes this job the owner of all the group's offsets, and moves none.
    pub fn take_over(&self) -> Result<(), ServiceError> {
        let mut committed = self.committed()?;
        committed.transfer_to(&self.job);
        self.commit(&committed)
    }

    pub fn move_to(&self, offsets: &Offsets) -> Result<(), ServiceError> {
        self.commit(&Committed::by(&self.job, offsets, &self.topic_ids))
    }

    /// The broker refuses this while the group has members.
    fn commit(&self, offsets: &Committed) -> Result<(), ServiceError> {
        let deadline = Instant::now() + COMMIT_TIMEOUT;
        if self
            .cluster
            .commit_from_outside(offsets, || Instant::now() > deadline)?
        {
            return Ok(());
        }
        Err(ServiceError::Fatal(format!(
            "group `{}` is running, so its offsets were not changed; stop every copy first, and after a crash wait for \
             the session timeout",
            self.name()
        )))
    }
}
