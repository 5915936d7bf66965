//! What the marks of exactly-once sinks mean for a group's offsets: where it resumes, and which offsets it refuses.

use std::collections::BTreeMap;

use super::committed::Committed;
use super::group::Group;
use super::identity::TopicIds;
use super::partitions::Offsets;
use crate::delivery::{Partition, PartitionId};
use crate::error::ServiceError;
use crate::sink::{ExactlyOnceSinks, MarkStore, Marks};

/// For each sink that keeps marks, by its name, those of some partitions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GroupMarks(pub BTreeMap<String, Offsets>);

impl GroupMarks {
    pub fn is_empty(&self) -> bool {
        self.0.values().all(Offsets::is_empty)
    }

    /// The first mark that lies beyond its partition's offset in `offsets`, with its sink.
    pub fn first_beyond(&self, offsets: &Offsets) -> Option<(&str, &Partition, i64)> {
        self.0.iter().find_map(|(sink, marks)| {
            let (partition, mark) = marks.iter().find(|(partition, mark)| {
                offsets.get(partition).is_some_and(|offset| *mark > offset)
            })?;
            Some((sink.as_str(), partition, *mark))
        })
    }

    pub(super) fn highest(&self, partition: &Partition) -> Option<i64> {
        self.0
            .values()
            .filter_map(|marks| marks.get(partition).copied())
            .max()
    }

    /// None unless every sink has a mark for the partition.
    pub(super) fn lowest(&self, partition: &Partition) -> Option<i64> {
        let marks = self.0.values().map(|marks| marks.get(partition).copied());
        marks.min().flatten()
    }
}

impl Group {
    pub fn feed(&mut self, sinks: ExactlyOnceSinks) {
        self.exactly_once = sinks;
    }

    pub(super) fn has_marks(&self) -> bool {
        !self.exactly_once.stores.is_empty()
    }

    /// None if the brokers give the topic no id.
    pub(super) fn partition_id(
        &self,
        partition: &Partition,
        topic_ids: &TopicIds,
    ) -> Option<PartitionId> {
        Some(PartitionId {
            group: self.name().into(),
            topic_id: topic_ids.get(&partition.topic)?.as_ref()?.as_str().into(),
            partition: partition.clone(),
        })
    }

    /// Without an id, the marks of a deleted topic would hide the records of a new one with its name.
    fn require_id(
        &self,
        partition: &Partition,
        topic_ids: &TopicIds,
    ) -> Result<PartitionId, ServiceError> {
        let topic = &partition.topic;
        self.partition_id(partition, topic_ids)
            .ok_or_else(|| match topic_ids.contains_key(topic) {
                true => ServiceError::Misconfigured(format!(
                    "exactly-once needs the topic ids of Kafka 2.8 or later, and the brokers give `{topic}` none; \
                     use at-least-once with a primary key"
                )),
                false => ServiceError::Outage(format!("the brokers do not know `{topic}` just now")),
            })
    }

    pub(super) fn read_marks<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a Partition>,
        topic_ids: &TopicIds,
    ) -> Result<GroupMarks, ServiceError> {
        let mut found = GroupMarks::default();
        if !self.has_marks() {
            return Ok(found);
        }
        let id = |partition| self.require_id(partition, topic_ids);
        let ids: Vec<_> = partitions.into_iter().map(id).collect::<Result<_, _>>()?;
        for (sink, store) in &self.exactly_once.stores {
            let marks = store.read(&ids).map_err(|error| blame(sink, error))?;
            let marks = marks.into_iter().map(|(id, mark)| (id.partition, mark));
            found.0.insert(sink.clone(), marks.collect());
        }
        Ok(found)
    }

    /// Hands each sink its part of `marks`, through [`MarkStore::add`] or [`MarkStore::replace`].
    pub(super) fn store_marks(
        &self,
        marks: &GroupMarks,
        topic_ids: &TopicIds,
        write: impl Fn(&dyn MarkStore, &Marks) -> Result<(), ServiceError>,
    ) -> Result<(), ServiceError> {
        for (sink, offsets) in &marks.0 {
            let mut marks = Marks::new();
            for (partition, offset) in offsets {
                marks.insert(self.require_id(partition, topic_ids)?, *offset);
            }
            write(&*self.exactly_once.stores[sink], &marks).map_err(|error| blame(sink, error))?;
        }
        Ok(())
    }

    /// Where a partition goes on whose committed offset is `offset`. None if nothing says so.
    ///
    /// The records before every mark are not read again, so a lookup row that has changed since cannot make them bad.
    pub(super) fn resume_at(
        &self,
        partition: &Partition,
        offset: Option<i64>,
        marks: &GroupMarks,
    ) -> Option<i64> {
        match self.exactly_once.unmarked {
            Some(_) => offset,
            None => offset.max(marks.lowest(partition)),
        }
    }

    /// Where the partitions go on that have `marks` and have lost their offsets.
    pub(super) fn offsets_from_marks(&self, marks: &GroupMarks) -> Result<Offsets, ServiceError> {
        let marked = marks.0.values().flat_map(Offsets::keys);
        if let Some(sink) = &self.exactly_once.unmarked
            && let Some(partition) = marked.clone().next()
        {
            return Err(ServiceError::Misconfigured(format!(
                "group `{}` has run before and has no offset for {partition} any more, and only that could say \
                 how far sink {sink} has come; see the marks with `enrichd offsets JOB`, and choose with `--to`",
                self.name(),
            )));
        }
        let lowest = |partition: &Partition| Some((partition.clone(), marks.lowest(partition)?));
        Ok(marked.filter_map(lowest).collect())
    }

    /// Refuses offsets that another program has set before a mark, since the records in between would be skipped.
    ///
    /// This job's own offsets lie there after any crash, and then those records are the replay that it must skip.
    pub(super) fn refuse_outside_rewind(
        &self,
        committed: &Committed,
        marks: &GroupMarks,
    ) -> Result<(), ServiceError> {
        let foreign: Offsets = committed
            .0
            .iter()
            .filter(|(at, committed)| committed.metadata.is_none() && self.reads(&at.topic))
            .map(|(at, committed)| (at.clone(), committed.offset))
            .collect();
        let Some((sink, partition, mark)) = marks.first_beyond(&foreign) else {
            return Ok(());
        };
        let target = |at: &Partition, offset| format!("{}:{}:{offset}", at.topic, at.number);
        let mut again = Vec::new();
        let mut onward = Vec::new();
        for (at, &offset) in &foreign {
            again.push(target(at, offset));
            onward.extend(
                self.resume_at(at, Some(offset), marks)
                    .map(|offset| target(at, offset)),
            );
        }
        Err(ServiceError::Misconfigured(format!(
            "another tool, or an `enrichd offsets` that did not finish, has moved {partition} of group `{}` to offset \
             {}, and sink {sink} has written it up to {mark}; to write those records again, run \
             `enrichd offsets JOB --to {}`, or to skip them, `enrichd offsets JOB --to {} --marks keep`",
            self.name(),
            foreign[partition],
            again.join(","),
            onward.join(",")
        )))
    }
}

fn blame(sink: &str, error: ServiceError) -> ServiceError {
    error.within(&format!("the marks of sink {sink}"))
}
