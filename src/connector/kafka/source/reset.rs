//! Offsets that are lost during a run: retention has overtaken them, or their topic has been created again.

use std::time::Instant;

use super::poller::Poller;
use super::rebalance::REVOKE_COMMIT_TIMEOUT;
use super::start::{log_is_shorter, lost_offsets, overtaken};
use crate::connector::kafka::identity::{TopicId, TopicIds};
use crate::connector::kafka::partitions::{Partitions, topics_of};
use crate::connector::kafka::subscription::Position;
use crate::delivery::{Checkpoint, Partition};
use crate::error::ServiceError;

impl Poller {
    /// Compares the ids that the brokers give now with those that the positions count in.
    pub(super) fn follow_topic_ids(&mut self, current: &TopicIds) -> Result<(), ServiceError> {
        for (topic, id) in current {
            let known = self.topic_ids.get(topic).and_then(Option::as_ref);
            if TopicId::has_changed(known, id.as_ref()) {
                // First, so that the way out commits nothing onto the new topic.
                self.leave();
                self.source.accept_recreated(topic)?;
                if self.bounds.ends_in(topic) {
                    return Err(ServiceError::Fatal(format!(
                        "the run was to end at offsets of the old topic `{topic}`; start it again"
                    )));
                }
                self.bounds
                    .starts
                    .retain(|partition, _| partition.topic != *topic);
            }
            self.topic_ids.insert(topic.clone(), id.clone());
        }
        Ok(())
    }

    /// The next offset of `first`, and likely of others, is no longer in the log.
    pub(super) fn reset(&mut self, first: &Partition, reason: &str) -> Result<(), ServiceError> {
        self.drain(Instant::now() + self.source.group.revoke_timeout())?;
        let positions = self.assignment.positions();

        let topics = topics_of(positions.keys());
        let ask = |poller: &Self, timeout| poller.cluster.topic_ids(&topics, timeout);
        let Some(topic_ids) = self.retry_until_stopped(ask)? else {
            return Ok(());
        };
        self.follow_topic_ids(&topic_ids)?;
        if self.assignment.len() == 0 {
            return Ok(());
        }
        let reset = self.source.group.reset().cloned();
        let found = self.retry_until_stopped(|Self { cluster, .. }, timeout| {
            let mut losses = overtaken(cluster, &positions, timeout)?;
            let only_first = Partitions::from([first.clone()]);
            let end = cluster.offsets_at(&only_first, &Position::Latest, timeout)?[first];
            losses
                .entry(first.clone())
                .or_insert_with(|| match positions.get(first) {
                    Some(&next) if next > end => {
                        format!("{first}: offset {next} is past the end, {end}")
                    }
                    _ => format!("{first}: {reason}"),
                });
            let lost = losses.keys().cloned().collect();
            let starts = reset
                .as_ref()
                .map(|reset| cluster.offsets_at(&lost, reset, timeout))
                .transpose()?;
            Ok((losses, starts))
        })?;
        let Some((losses, starts)) = found else {
            return Ok(());
        };
        // The partitions were given up meanwhile, and whoever gets them meets any loss again.
        if self.assignment.len() == 0 {
            return Ok(());
        }
        let Some(starts) = starts else {
            return Err(lost_offsets(losses.into_values()));
        };
        for (partition, loss) in &losses {
            let goes_back = positions.get(partition) > starts.get(partition);
            if goes_back && self.source.group.has_marks() {
                return Err(log_is_shorter(loss));
            }
        }
        for (partition, loss) in &losses {
            let start = starts[partition];
            tracing::warn!(
                topic = %partition.topic,
                partition = partition.number,
                "kafka: {loss}; going on at offset {start}, as properties.auto.offset.reset says"
            );
            let end = self.bounds.end_of(&self.source, partition);
            let id = self.source.group.partition_id(partition, &self.topic_ids);
            self.assignment
                .assign(partition, id, Checkpoint::at(start), end);
        }
        // librdkafka has stopped fetching the partition, and only a new assignment starts it again.
        self.commit(Instant::now() + REVOKE_COMMIT_TIMEOUT, |_| Ok(()))?;
        self.leave();
        Ok(())
    }
}
