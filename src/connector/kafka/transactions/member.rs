//! The membership in whose name transactions commit offsets. The broker refuses those of a former member (KIP-447).

use std::sync::{Arc, Mutex};

use rdkafka::consumer::{Consumer, ConsumerGroupMetadata};

use crate::connector::kafka::cluster::Cluster;
use crate::connector::kafka::identity::{JobIdentity, TopicIds};
use crate::connector::kafka::native;

#[derive(Clone)]
pub struct Member {
    pub cluster: Arc<Cluster>,
    pub job: JobIdentity,
    /// The topics that the positions count in.
    pub topic_ids: TopicIds,
    /// What the group called this copy when it gave it the partitions.
    id: Option<Arc<str>>,
}

/// Empty outside the group, and from the moment that the partitions must be given up.
#[derive(Default)]
pub struct CurrentMember(Mutex<Option<Member>>);

impl CurrentMember {
    /// For a copy that holds no partition, before it takes some.
    pub fn begin(&self, cluster: &Arc<Cluster>, job: &JobIdentity) {
        *self.0.lock().unwrap() = Some(Member {
            cluster: Arc::clone(cluster),
            job: job.clone(),
            topic_ids: TopicIds::new(),
            id: native::member_id(cluster.consumer.client()),
        });
    }

    pub fn set_topic_ids(&self, topic_ids: &TopicIds) {
        if let Some(member) = &mut *self.0.lock().unwrap() {
            member.topic_ids.clone_from(topic_ids);
        }
    }

    /// Nothing more is committed for the partitions that are held now. The source sees that, and joins anew.
    pub fn end(&self) {
        // Taken out first, so that the consumer is not closed under the lock.
        let member = self.0.lock().unwrap().take();
        drop(member);
    }

    pub fn get(&self) -> Option<Member> {
        self.0.lock().unwrap().clone()
    }

    pub fn has_ended(&self) -> bool {
        self.0.lock().unwrap().is_none()
    }

    /// The member's id and generation. They are good for each lease that is still held *after* this call: the client
    /// enters a generation without a partition only once the source has ended its lease and answered the revocation.
    pub fn metadata(&self) -> Option<ConsumerGroupMetadata> {
        // The lock keeps the source from closing the consumer, which would leave these calls without an answer.
        let current = self.0.lock().unwrap();
        let member = current.as_ref()?;
        let consumer = &member.cluster.consumer;
        let metadata = consumer.group_metadata();
        // An expelled client has no id and no generation, and a broker takes such offsets unchecked.
        let is_same = member.id.is_some() && native::member_id(consumer.client()) == member.id;
        metadata.filter(|_| is_same && !consumer.assignment_lost())
    }
}
