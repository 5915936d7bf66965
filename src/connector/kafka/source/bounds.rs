//! Where each partition starts and ends: found once, before the group is joined.

use std::time::Duration;

use super::config::GroupSource;
use crate::connector::kafka::cluster::Cluster;
use crate::connector::kafka::identity::TopicIds;
use crate::connector::kafka::partitions::{Offsets, Partitions};
use crate::connector::kafka::subscription::{Position, Subscription};
use crate::delivery::Partition;
use crate::error::ServiceError;

#[derive(Default)]
pub struct Bounds {
    pub partitions: Partitions,
    /// What the sinks' marks or else `scan.startup.mode` chose, if the group had no offsets.
    pub starts: Offsets,
    pub starts_at_marks: bool,
    /// The group has run before and has lost its offsets, so it starts at the earliest.
    pub offsets_were_deleted: bool,
    /// For the partitions of bounded tables.
    ends: Offsets,
    /// Every table is bounded, so the run ends by itself.
    pub is_finite: bool,
}

impl Bounds {
    pub fn find(
        source: &GroupSource,
        cluster: &Cluster,
        partitions: Partitions,
        topic_ids: &TopicIds,
        timeout: Duration,
    ) -> Result<Self, ServiceError> {
        let group = &source.group;
        let committed = cluster.committed(timeout)?.offsets_of(&partitions);
        let without_offset = partitions.iter().filter(|at| !committed.contains_key(at));
        let marks = group.read_marks(without_offset, topic_ids)?;
        let is_new = committed.is_empty() && marks.is_empty();
        let is_finite =
            source.until_end || group.subscriptions.iter().all(|table| table.end.is_some());
        let mut bounds = Self {
            is_finite,
            starts_at_marks: !marks.is_empty(),
            starts: group.offsets_from_marks(&marks)?,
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
                let mut start = group
                    .start_of(table)
                    .ok_or_else(|| no_offsets(group.name(), table))?;
                if matches!(start, Position::Latest | Position::Specific(_))
                    && !own.is_empty()
                    && offsets_were_deleted(cluster, timeout)?
                {
                    bounds.offsets_were_deleted = true;
                    start = Position::Earliest;
                }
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

    /// Where `partitions` start if the group has no offset for them.
    pub fn starts_of(
        &self,
        cluster: &Cluster,
        partitions: &Partitions,
        timeout: Duration,
    ) -> Result<Offsets, ServiceError> {
        let is_new = |partition: &&Partition| !self.starts.contains_key(partition);
        let new: Partitions = partitions.iter().filter(is_new).cloned().collect();
        let mut starts = cluster.offsets_at(
            &cluster.with_leader(&new, timeout)?,
            &Position::Earliest,
            timeout,
        )?;
        for partition in partitions {
            // A partition without a leader must not hold up the others. If its log starts later, the fetch says so.
            let start = self.starts.get(partition).copied().unwrap_or(0);
            starts.entry(partition.clone()).or_insert(start);
        }
        Ok(starts)
    }

    pub fn ends_in(&self, topic: &str) -> bool {
        self.ends.keys().any(|partition| *partition.topic == *topic)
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
        if others.is_empty() {
            return Ok(true);
        }
        let committed = cluster.committed(timeout)?.offsets_of(&others);
        Ok(others.iter().all(|partition| {
            committed.get(partition).copied().unwrap_or(0) >= self.ends[partition]
        }))
    }
}

/// Kafka deletes a topic's offsets with the topic, and keeps their group for some minutes more.
fn offsets_were_deleted(cluster: &Cluster, timeout: Duration) -> Result<bool, ServiceError> {
    // In this order, since another copy creates a new group by its first commit.
    Ok(cluster.group_exists(timeout)? && cluster.committed(timeout)?.0.is_empty())
}

fn no_offsets(group: &str, table: &Subscription) -> ServiceError {
    ServiceError::Misconfigured(format!(
        "group `{group}` has no offsets for {}, and `properties.auto.offset.reset` is `none`; \
         set `scan.startup.mode`, or give it offsets with `enrichd offsets --to`",
        table.topics
    ))
}
