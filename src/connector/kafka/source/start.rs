//! Whether this job may go on from the group's offsets: they must be its own, and still lie in their topics.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use super::bounds::Bounds;
use super::config::GroupSource;
use crate::connector::kafka::cluster::Cluster;
use crate::connector::kafka::committed::{Committed, owned_by_another};
use crate::connector::kafka::identity::TopicIds;
use crate::connector::kafka::partitions::{Offsets, Partitions, topics_of};
use crate::connector::kafka::subscription::Position;
use crate::delivery::Partition;
use crate::error::ServiceError;

impl GroupSource {
    /// Tests all that would end the run at its start, and changes nothing.
    pub fn check_start(
        &self,
        cluster: &Cluster,
        timeout: Duration,
    ) -> Result<Bounds, ServiceError> {
        let partitions = self.group.partitions(cluster, timeout)?;
        self.refuse_second_address(cluster)?;
        let topic_ids = cluster.topic_ids(&topics_of(&partitions), timeout)?;
        // Topic ids came with Kafka 2.8, and so vouch for KIP-447, which came with 2.5.
        if self.group.transactions.is_some() && topic_ids.values().any(Option::is_none) {
            return Err(ServiceError::Misconfigured(
                "exactly-once needs Kafka 2.8 or later, and these brokers give their topics no id; upgrade them, or set \
                 `sink.delivery-guarantee` to `at-least-once`".into(),
            ));
        }
        let committed = self.usable_offsets(cluster, &topic_ids, timeout)?;
        let marks = self.group.read_marks(&partitions, &topic_ids)?;
        self.group.refuse_outside_rewind(&committed, &marks)?;
        if self.group.reset().is_none() {
            let losses = overtaken(cluster, &committed.offsets_of(&partitions), timeout)?;
            if !losses.is_empty() {
                return Err(lost_offsets(losses.into_values()));
            }
        }
        Bounds::find(self, cluster, partitions, &topic_ids, timeout)
    }

    /// The group's offsets, unless a different job owns them.
    pub fn own_offsets(
        &self,
        cluster: &Cluster,
        timeout: Duration,
    ) -> Result<Committed, ServiceError> {
        let committed = cluster.committed(timeout)?;
        match committed.other_owner(&self.job, |topic| self.group.reads(topic)) {
            Some(owner) => Err(owned_by_another(self.group.name(), owner, &self.job)),
            None => Ok(committed),
        }
    }

    /// This job's offsets, without those of a topic that has been created again since.
    pub fn usable_offsets(
        &self,
        cluster: &Cluster,
        topic_ids: &TopicIds,
        timeout: Duration,
    ) -> Result<Committed, ServiceError> {
        let mut committed = self.own_offsets(cluster, timeout)?;
        for topic in committed.remove_stale(topic_ids) {
            self.accept_recreated(&topic)?;
        }
        Ok(committed)
    }

    /// Fails, unless the job accepts lost offsets.
    pub fn accept_recreated(&self, topic: &str) -> Result<(), ServiceError> {
        let loss = format!(
            "topic `{topic}` was deleted and created again, so its offsets are lost, and so is any record that was not yet read"
        );
        if self.group.reset().is_none() {
            return Err(lost_offsets([loss]));
        }
        tracing::warn!(%topic, "kafka: {loss}; reading the new topic from its start, since properties.auto.offset.reset is set");
        Ok(())
    }

    /// Stores this job's identity before it joins, with the first offsets of a new group or with those that it adopts.
    ///
    /// The broker takes that commit only while the group has no members. So of different jobs that start at once, the
    /// last to commit is the owner from the first join on, and the others find that before they read. In a group that
    /// has members, the identity is stored by the first commit after the assignment. A transaction's claim has the
    /// same effect, since each member waits for stable offsets before it reads.
    pub fn claim_group(
        &self,
        cluster: &Cluster,
        bounds: &Bounds,
        timeout: Duration,
        give_up: impl Fn() -> bool,
    ) -> Result<(), ServiceError> {
        let partitions = self.group.partitions(cluster, timeout)?;
        let topic_ids = cluster.topic_ids(&topics_of(&partitions), timeout)?;
        let committed = self.own_offsets(cluster, timeout)?;
        if !committed.owners(|topic| self.group.reads(topic)).is_empty() {
            return Ok(());
        }
        let marks = self.group.read_marks(&partitions, &topic_ids)?;
        self.group.refuse_outside_rewind(&committed, &marks)?;
        let mut offsets = committed.offsets_of(&partitions);
        if offsets.is_empty() {
            // For all partitions at once, since a second copy must find either no offsets or every one.
            offsets = bounds.starts_of(cluster, &partitions, timeout)?;
        }
        let claim = Committed::by(&self.job, &offsets, &topic_ids);
        if let Some(transactions) = &self.group.transactions {
            transactions.claim(cluster, &claim, &committed)?;
            cluster.check_stable(&partitions, timeout)?;
        } else {
            cluster.commit_from_outside(&claim, give_up)?;
        }
        self.own_offsets(cluster, timeout).map(drop)
    }

    /// Once the group has offsets: tests that each mark lies in its partition, and adds those that are missing.
    /// Otherwise a partition that stays quiet until the offsets expire would have nothing to resume from.
    pub fn start_marks(&self, cluster: &Cluster, timeout: Duration) -> Result<(), ServiceError> {
        if !self.group.has_marks() {
            return Ok(());
        }
        let partitions = self.group.partitions(cluster, timeout)?;
        let topic_ids = cluster.topic_ids(&topics_of(&partitions), timeout)?;
        // Before the ends, which other copies may be moving the marks towards.
        let mut marks = self.group.read_marks(&partitions, &topic_ids)?;
        let led = cluster.with_leader(&partitions, timeout)?;
        let ends = cluster.offsets_at(&led, &Position::Latest, timeout)?;
        if let Some((sink, partition, mark)) = marks.first_beyond(&ends) {
            return Err(log_is_shorter(&format!(
                "{partition}: the mark of sink {sink}, {mark}, is past the end, {}",
                ends[partition]
            )));
        }
        let mut committed = cluster.committed(timeout)?;
        committed.remove_stale(&topic_ids);
        for known in marks.0.values_mut() {
            let mut missing = committed.offsets_of(&partitions);
            missing.retain(|partition, _| !known.contains_key(partition));
            *known = missing;
        }
        self.group
            .store_marks(&marks, &topic_ids, |store, marks| store.add(marks))
    }

    /// Refuses a second consumer of this group in this process, which different addresses of one cluster would give.
    fn refuse_second_address(&self, cluster: &Cluster) -> Result<(), ServiceError> {
        static ADDRESSES: Mutex<BTreeMap<(String, String), String>> = Mutex::new(BTreeMap::new());
        let Some(cluster_id) = cluster.id() else {
            return Ok(());
        };
        let name = self.group.name();
        let servers = self.group.properties.servers();
        let mut addresses = ADDRESSES.lock().unwrap();
        let first = addresses
            .entry((cluster_id, name.to_owned()))
            .or_insert_with(|| servers.to_owned());
        if first == servers {
            return Ok(());
        }
        Err(ServiceError::Misconfigured(format!(
            "two tables reach group `{name}` of one cluster by different addresses, and each would see only part \
             of the records; give them the same `properties.bootstrap.servers`"
        )))
    }
}

/// Describes each of `offsets` that retention has overtaken. A partition without a leader cannot be asked.
pub fn overtaken(
    cluster: &Cluster,
    offsets: &Offsets,
    timeout: Duration,
) -> Result<BTreeMap<Partition, String>, ServiceError> {
    let partitions: Partitions = offsets.keys().cloned().collect();
    let partitions = cluster.with_leader(&partitions, timeout)?;
    let earliest = cluster.offsets_at(&partitions, &Position::Earliest, timeout)?;
    let mut losses = BTreeMap::new();
    for (partition, first) in earliest {
        let next = offsets[&partition];
        if next < first {
            let loss = format!(
                "{partition}: offsets {next} to {} were deleted before they were read",
                first - 1
            );
            losses.insert(partition, loss);
        }
    }
    Ok(losses)
}

pub fn lost_offsets(losses: impl IntoIterator<Item = String>) -> ServiceError {
    let losses: Vec<_> = losses.into_iter().collect();
    ServiceError::Fatal(format!(
        "{}. To accept that and go on, run `enrichd offsets JOB --to earliest` or `--to PARTITION:OFFSET`, or set \
         `properties.auto.offset.reset`",
        losses.join("; ")
    ))
}

/// The brokers have lost the end of a log, and give its offsets to new records, which a mark would hide.
pub fn log_is_shorter(loss: &str) -> ServiceError {
    ServiceError::Fatal(format!(
        "{loss}, so an exactly-once sink would take new records for written ones. Choose where to go on with \
         `enrichd offsets JOB --to PARTITION:OFFSET`"
    ))
}
