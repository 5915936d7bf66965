//! A group's committed offsets with their metadata, and what that says of their owner and their topics.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rdkafka::{Offset, TopicPartitionList};

use super::identity::{JobIdentity, OffsetMetadata, TopicId, TopicIds};
use super::partitions::{Checkpoints, Offsets, Partitions};
use crate::delivery::{Checkpoint, Partition};
use crate::error::ServiceError;

/// The broker writes a commit as one batch, which must stay under its limit of 1 MB.
const PARTITIONS_PER_COMMIT: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedOffset {
    pub offset: i64,
    /// None if Flink, a tool or an early release has committed the offset.
    pub metadata: Option<OffsetMetadata>,
}

#[derive(Clone, Default)]
pub struct Committed(pub BTreeMap<Partition, CommittedOffset>);

impl Committed {
    /// The offsets as `job` commits them, with no bad record before them.
    pub fn by(job: &JobIdentity, offsets: &Offsets, topic_ids: &TopicIds) -> Self {
        Self::at(job, &Self::default().checkpoints_at(offsets), topic_ids)
    }

    /// The checkpoints as `job` commits them.
    pub fn at(job: &JobIdentity, checkpoints: &Checkpoints, topic_ids: &TopicIds) -> Self {
        let entry = |(partition, checkpoint): (&Partition, &Checkpoint)| {
            let topic_id = topic_ids.get(&partition.topic).and_then(Option::as_ref);
            let mut metadata = OffsetMetadata::new(job, topic_id);
            metadata.bad_in_a_row = checkpoint.bad_in_a_row;
            let committed = CommittedOffset {
                offset: checkpoint.offset,
                metadata: Some(metadata),
            };
            (partition.clone(), committed)
        };
        Self(checkpoints.iter().map(entry).collect())
    }

    /// Each of `offsets`, with the count of bad records that is stored with that very offset.
    pub fn checkpoints_at(&self, offsets: &Offsets) -> Checkpoints {
        let entry = |(partition, &offset): (&Partition, &i64)| {
            let stored = self.0.get(partition).filter(|at| at.offset == offset);
            let metadata = stored.and_then(|stored| stored.metadata.as_ref());
            let checkpoint = Checkpoint {
                offset,
                bad_in_a_row: metadata.map_or(0, |metadata| metadata.bad_in_a_row),
            };
            (partition.clone(), checkpoint)
        };
        offsets.iter().map(entry).collect()
    }

    pub fn offsets_of(&self, partitions: &Partitions) -> Offsets {
        let entry =
            |partition: &Partition| Some((partition.clone(), self.0.get(partition)?.offset));
        partitions.iter().filter_map(entry).collect()
    }

    /// The jobs that have committed offsets in the topics that `is_wanted` accepts.
    pub fn owners(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<&JobIdentity> {
        self.0
            .iter()
            .filter(|(partition, _)| is_wanted(&partition.topic))
            .filter_map(|(_, committed)| Some(&committed.metadata.as_ref()?.owner))
            .collect()
    }

    /// The different job that owns the group, if there is one.
    ///
    /// The topics that `job` reads decide. The others count only where those name no owner, since a topic that the job
    /// has stopped reading keeps the identity that the job had then.
    pub fn other_owner(
        &self,
        job: &JobIdentity,
        reads: impl Fn(&str) -> bool,
    ) -> Option<&JobIdentity> {
        let of_own_topics = self.owners(reads);
        if !of_own_topics.is_empty() {
            return of_own_topics
                .into_iter()
                .find(|owner| !job.is_same_job(owner));
        }
        let all = self.owners(|_| true);
        if all.iter().any(|owner| job.is_same_job(owner)) {
            return None;
        }
        all.first().copied()
    }

    /// Takes out the offsets that count in an earlier topic of the same name, and returns those names.
    pub fn remove_stale(&mut self, topic_ids: &TopicIds) -> BTreeSet<Arc<str>> {
        let is_stale = |partition: &Partition, committed: &mut CommittedOffset| {
            let metadata = committed.metadata.as_ref();
            TopicId::has_changed(
                metadata.and_then(|metadata| metadata.topic_id.as_ref()),
                topic_ids.get(&partition.topic).and_then(Option::as_ref),
            )
        };
        self.0
            .extract_if(.., is_stale)
            .map(|(partition, _)| partition.topic)
            .collect()
    }

    /// Makes `job` the owner of every offset. Each still counts in the topic that it did.
    pub fn transfer_to(&mut self, job: &JobIdentity) {
        for committed in self.0.values_mut() {
            let topic_id = committed.metadata.take().and_then(|old| old.topic_id);
            committed.metadata = Some(OffsetMetadata::new(job, topic_id.as_ref()));
        }
    }

    /// One list for each request that commits these.
    pub fn requests(&self) -> Vec<TopicPartitionList> {
        let entries: Vec<_> = self.0.iter().collect();
        let mut requests = Vec::new();
        for entries in entries.chunks(PARTITIONS_PER_COMMIT) {
            let mut list = TopicPartitionList::new();
            for (partition, committed) in entries {
                let mut entry = list.add_partition(&partition.topic, partition.number);
                entry
                    .set_offset(Offset::Offset(committed.offset))
                    .expect("no offset is negative");
                if let Some(metadata) = &committed.metadata {
                    entry.set_metadata(metadata.encode());
                }
            }
            requests.push(list);
        }
        requests
    }
}

pub fn owned_by_another(group: &str, owner: &JobIdentity, job: &JobIdentity) -> ServiceError {
    ServiceError::Misconfigured(format!(
        "group `{group}` belongs to a different job ({owner}), and this job ({job}) would get only part of the records; \
         give it a `properties.group.id` of its own, or, if it replaces that job, stop that one and run \
         `enrichd offsets JOB --take-over`"
    ))
}
