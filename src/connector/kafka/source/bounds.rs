//! Where each partition starts and ends: found once, before the group is joined.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::config::GroupSource;
use crate::connector::kafka::cluster::Cluster;
use crate::connector::kafka::partitions::{Offsets, Partitions};
use crate::connector::kafka::subscription::{Position, Subscription};
use crate::error::ServiceError;
use crate::value::Partition;

#[derive(Default)]
pub struct Bounds {
    pub partitions: Partitions,
    /// What `scan.startup.mode` chose, if the group had no offsets.
    pub starts: Offsets,
    /// For the partitions of bounded tables.
    ends: Offsets,
    /// Every table is bounded, so the run ends by itself.
    pub is_finite: bool,
}

impl Bounds {
    pub fn find(
        source: &GroupSource,
        cluster: &Cluster,
        timeout: Duration,
    ) -> Result<Self, ServiceError> {
        let group = &source.group;
        let partitions = group.partitions(cluster, timeout)?;
        let is_new = cluster.committed(&partitions, timeout)?.is_empty();
        let is_finite =
            source.until_end || group.subscriptions.iter().all(|table| table.end.is_some());
        let mut bounds = Self {
            is_finite,
            ..Self::default()
        };
        for table in &group.subscriptions {
            let own: Partitions = partitions
                .iter()
                .filter(|at| table.topics.contains(&at.topic))
                .cloned()
                .collect();
            let at = |position: &Position| cluster.offsets_at(&own, position, timeout);
            if own.is_empty() && (source.until_end || table.end.is_some()) {
                return Err(ServiceError::Misconfigured(format!(
                    "`{}` reads {}, and there are none",
                    table.table, table.topics
                )));
            }
            if is_new {
                let start = group
                    .start_of(table)
                    .ok_or_else(|| no_offsets(group.name(), table))?;
                if let Position::Specific(_) = start {
                    bounds.starts.extend(at(&Position::Earliest)?);
                }
                bounds.starts.extend(at(&start)?);
            }
            if source.until_end || table.end.is_some() {
                let mut ends = at(&Position::Latest)?;
                for (partition, end) in table.end.as_ref().map(at).transpose()?.unwrap_or_default()
                {
                    let latest = ends.entry(partition).or_default();
                    *latest = if source.until_end {
                        end.min(*latest)
                    } else {
                        end
                    };
                }
                bounds.ends.extend(ends);
            }
        }
        Ok(Self {
            partitions,
            ..bounds
        })
    }

    pub fn topics(&self) -> BTreeSet<Arc<str>> {
        self.partitions
            .iter()
            .map(|partition| Arc::clone(&partition.topic))
            .collect()
    }

    /// None is no end. A partition that appeared later is not read by a bounded table.
    pub fn end_of(&self, source: &GroupSource, partition: &Partition) -> Option<i64> {
        let table = source.group.subscription_to(&partition.topic);
        let is_bounded = source.until_end || table.is_some_and(|table| table.end.is_some());
        is_bounded.then(|| self.ends.get(partition).copied().unwrap_or(0))
    }

    /// Whether the group has committed its way to the end in the partitions that other copies hold.
    pub fn others_are_done(
        &self,
        cluster: &Cluster,
        own: &Offsets,
        timeout: Duration,
    ) -> Result<bool, ServiceError> {
        let others: Partitions = self
            .ends
            .keys()
            .filter(|partition| !own.contains_key(partition))
            .cloned()
            .collect();
        let committed = cluster.committed(&others, timeout)?;
        Ok(others.iter().all(|partition| {
            committed.get(partition).copied().unwrap_or(0) >= self.ends[partition]
        }))
    }
}

fn no_offsets(group: &str, table: &Subscription) -> ServiceError {
    ServiceError::Misconfigured(format!(
        "group `{group}` has no offsets for {}, and `properties.auto.offset.reset` is `none`; \
         set `scan.startup.mode`, or give it offsets with `enrichd offsets --to`",
        table.topics
    ))
}
