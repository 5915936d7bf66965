//! A group's offsets, seen and moved from outside it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Group;
use super::cluster::{Cluster, Offsets, Partitions};
use super::subscription::Position;
use crate::error::ServiceError;
use crate::settings::ConfigError;
use crate::value::Partition;

const COMMIT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub committed: Option<i64>,
    pub earliest: i64,
    pub latest: i64,
}

impl Standing {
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
    pub fn id(&self) -> Result<&str, ConfigError> {
        self.id.as_deref().map_err(ConfigError::clone)
    }

    pub fn offsets(&self) -> Result<GroupOffsets, ServiceError> {
        let mut group = self.clone();
        group.policy.kip_848 = false;
        let cluster = group.connect()?;
        let partitions = cluster.briefly(|timeout| group.partitions(&cluster, timeout))?;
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

    pub fn standings(&self) -> Result<BTreeMap<Partition, Standing>, ServiceError> {
        let committed = self
            .cluster
            .briefly(|timeout| self.cluster.committed(&self.partitions, timeout))?;
        let (earliest, latest) = (self.at(&Position::Earliest)?, self.at(&Position::Latest)?);
        let standing = |partition: &Partition| {
            let committed = committed.get(partition).copied();
            (
                partition.clone(),
                Standing {
                    committed,
                    earliest: earliest[partition],
                    latest: latest[partition],
                },
            )
        };
        Ok(self.partitions.iter().map(standing).collect())
    }

    pub fn at(&self, position: &Position) -> Result<Offsets, ServiceError> {
        self.cluster
            .briefly(|timeout| self.cluster.offsets_at(&self.partitions, position, timeout))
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
