//! Sets of partitions and their offsets, to and from librdkafka's lists.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use crate::delivery::{Checkpoint, Partition};

pub type Partitions = BTreeSet<Partition>;
pub type Offsets = BTreeMap<Partition, i64>;
pub type Checkpoints = BTreeMap<Partition, Checkpoint>;
pub type TopicNames = BTreeSet<Arc<str>>;

pub fn topics_of<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> TopicNames {
    partitions
        .into_iter()
        .map(|partition| Arc::clone(&partition.topic))
        .collect()
}

pub fn list_of(offsets: &Offsets) -> TopicPartitionList {
    list(
        offsets
            .iter()
            .map(|(partition, offset)| (partition, Offset::Offset(*offset))),
    )
}

pub fn list_at<'a>(
    partitions: impl IntoIterator<Item = &'a Partition>,
    offset: Offset,
) -> TopicPartitionList {
    list(partitions.into_iter().map(|partition| (partition, offset)))
}

fn list<'a>(entries: impl Iterator<Item = (&'a Partition, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in entries {
        list.add_partition(&partition.topic, partition.number)
            .set_offset(offset)
            .expect("no offset is negative");
    }
    list
}

pub fn partitions_in(list: &TopicPartitionList) -> Partitions {
    list.elements()
        .iter()
        .map(|entry| Partition {
            topic: entry.topic().into(),
            number: entry.partition(),
        })
        .collect()
}

/// The entries that have an offset, unless one has an error.
pub fn offsets_in(list: &TopicPartitionList) -> KafkaResult<Offsets> {
    let mut offsets = Offsets::new();
    for entry in list.elements() {
        entry.error()?;
        if let Offset::Offset(offset @ 0..) = entry.offset() {
            offsets.insert(
                Partition {
                    topic: entry.topic().into(),
                    number: entry.partition(),
                },
                offset,
            );
        }
    }
    Ok(offsets)
}
