//! How partitions come and go: joining, assignment, revocation and loss.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;

use super::commits::Commits;
use super::config::COMPONENT;
use super::monitor::LagMonitor;
use super::poller::{InstanceWait, Membership, Poller};
use crate::connector::kafka::committed::Committed;
use crate::connector::kafka::listener::Rebalance;
use crate::connector::kafka::native::RecordQueue;
use crate::connector::kafka::partitions::{Offsets, Partitions, list_at, list_of, topics_of};
use crate::error::ServiceError;
use crate::telemetry::Stall;

pub const REVOKE_COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// A join that has met an error is begun anew after this, or after the session timeout if that is longer.
const JOIN_TIMEOUT: Duration = Duration::from_secs(10);
const INSTANCE_RETRY_INTERVAL: Duration = Duration::from_secs(2);

impl Poller {
    pub(super) fn keep_subscribed(&mut self) -> Result<(), ServiceError> {
        if matches!(self.membership, Membership::Left) {
            if self
                .instance_wait
                .as_ref()
                .is_some_and(|wait| Instant::now() < wait.next_attempt)
            {
                return Ok(());
            }
            self.replace_consumer()?;
        }
        let discovered = self.monitor.as_ref().map_or(Ok(None), LagMonitor::topics)?;
        let had_no_topics = self.topics.is_empty();
        let changed = discovered
            .as_ref()
            .is_some_and(|topics| *topics != self.topics);
        if let Some(topics) = discovered {
            self.topics = topics;
        }
        let is_first_subscription = match self.membership {
            Membership::Outside => true,
            _ => changed && had_no_topics,
        };
        if is_first_subscription && !self.claim_group()? {
            return Ok(());
        }
        let group = &self.source.group;
        match &mut self.membership {
            Membership::Outside => {
                let stall =
                    Stall::expected(COMPONENT, &format!("joining group `{}`", group.name()));
                self.membership = Membership::Joining {
                    since: Instant::now(),
                    stall,
                };
                self.assignment
                    .batcher
                    .fence(group.policy.session_timeout - group.heartbeat_interval())?;
            }
            _ if changed => {}
            Membership::Joining { stall, .. } if self.topics.is_empty() => {
                stall.because(&format!(
                    "it reads {}, and there are none yet",
                    group.subscriptions[0].topics
                ));
                return Ok(());
            }
            Membership::Joining { since, stall } if since.elapsed().as_secs() >= 5 => {
                let usual = "a copy that has crashed keeps its place until its session times out"
                    .to_owned();
                let error = self.cluster.listener().recent_error();
                let cause = error.as_ref().unwrap_or(&usual);
                stall.because(&format!("joining group `{}`: {cause}", group.name()));
                // A client that was made while the brokers were away can be left with none to connect to.
                let timeout = group.policy.session_timeout.max(JOIN_TIMEOUT);
                if error.is_some() && since.elapsed() > timeout {
                    self.leave();
                }
                return Ok(());
            }
            _ => return Ok(()),
        }
        match self.topics.iter().map(|topic| &**topic).collect::<Vec<_>>() {
            none if none.is_empty() && matches!(self.membership, Membership::Member) => {
                self.leave()
            }
            none if none.is_empty() => {}
            topics => self.cluster.consumer.subscribe(&topics).map_err(refused)?,
        }
        Ok(())
    }

    /// False if the run was stopped first.
    fn claim_group(&mut self) -> Result<bool, ServiceError> {
        // A copy that has been a member has stored the identity, and may be rejoining while a topic is away.
        if self.topics.is_empty() || !self.topic_ids.is_empty() {
            return Ok(true);
        }
        let _claiming = Stall::expected(COMPONENT, "connecting");
        let claimed = self.retry_until_stopped(|poller, timeout| {
            poller
                .source
                .claim_group(&poller.cluster, &poller.bounds, timeout, || {
                    poller.is_stopping()
                })?;
            poller.source.start_marks(&poller.cluster, timeout)
        })?;
        Ok(claimed.is_some())
    }

    /// librdkafka gives up when its instance id is taken, so each further attempt needs a new consumer.
    pub(super) fn wait_for_instance_id(&mut self) -> Result<(), ServiceError> {
        const CAUSE: &str = "another member has this `properties.group.instance.id`; a copy that has crashed keeps it \
                             until its session times out";
        if matches!(self.membership, Membership::Left) {
            return Ok(());
        }
        self.leave();
        let now = Instant::now();
        let wait = self.instance_wait.get_or_insert_with(|| InstanceWait {
            since: now,
            next_attempt: now,
            stall: Stall::new(COMPONENT),
        });
        wait.next_attempt = now + INSTANCE_RETRY_INTERVAL;
        wait.stall.because(CAUSE);
        match self.source.outage_timeout {
            Some(limit) if wait.since.elapsed() >= limit => Err(ServiceError::Fatal(format!(
                "cannot join within outage.timeout ({limit:?}): {CAUSE}"
            ))),
            _ => Ok(()),
        }
    }

    /// Drops every partition uncommitted, to join anew.
    pub(super) fn leave(&mut self) {
        self.assignment.release_all();
        if let Some(transactions) = &self.source.group.transactions {
            transactions.member.end();
        }
        self.membership = Membership::Left;
    }

    /// A new consumer has no past. Subscribing again with the old one races with its leaving, fatally under KIP-848.
    fn replace_consumer(&mut self) -> Result<(), ServiceError> {
        let cluster = Arc::new(self.source.group.connect()?);
        self.records = RecordQueue::new(Arc::clone(&cluster.consumer));
        self.commits = Commits::new(&self.source.group);
        self.cluster.close(Instant::now() + Duration::from_secs(1));
        if let Some(monitor) = &self.monitor {
            monitor.switch_to(Arc::clone(&cluster));
        }
        self.cluster = cluster;
        self.membership = Membership::Outside;
        Ok(())
    }

    pub(super) fn notice_loss(&mut self) {
        let policy = &self.source.group.policy;
        // librdkafka's own session timer runs neither under KIP-848 nor during a classic join. But commits wait behind
        // a join that is only slow, so there the brokers must be away too.
        let is_cut_off = self.commits.since_last_success() > policy.session_timeout
            && (policy.kip_848
                || self
                    .monitor
                    .as_ref()
                    .is_some_and(LagMonitor::brokers_are_away));
        let transactions = self.source.group.transactions.as_ref();
        let has_given_up = transactions.is_some_and(|shared| shared.member.has_ended());
        let is_holding = || self.assignment.len() > 0;
        let why = match self.membership {
            Membership::Outside | Membership::Left => return,
            _ if self.assignment.batcher.is_fenced() => {
                "this copy stood still for about the session timeout"
            }
            _ if self.cluster.consumer.assignment_lost() && is_holding() => {
                "the group has moved on without this copy"
            }
            _ if is_cut_off && is_holding() => {
                "the group's coordinator has been out of reach for the session timeout"
            }
            _ if has_given_up && is_holding() => {
                "a transaction could not be committed, or its outcome is unknown"
            }
            _ => return,
        };
        if let count @ 1.. = self.assignment.len() {
            tracing::warn!(
                group = %self.source.group.name(),
                partitions = count,
                "kafka: the partitions are lost, and will be read again from their last commit: {why}"
            );
        }
        self.leave();
    }

    pub(super) fn answer_rebalance(&mut self) -> Result<(), ServiceError> {
        loop {
            let Some(rebalance) = self
                .cluster
                .listener()
                .rebalances
                .lock()
                .unwrap()
                .pop_front()
            else {
                return Ok(());
            };
            match rebalance {
                Rebalance::Assign(partitions) => self.assign(&partitions)?,
                Rebalance::Revoke(partitions) => self.revoke(&partitions)?,
            }
        }
    }

    fn assign(&mut self, partitions: &Partitions) -> Result<(), ServiceError> {
        let found = self.find_starts(partitions);
        self.notice_loss();
        for partition in partitions {
            self.records.attach(partition);
        }
        let (committed, starts) = match found {
            Ok(Some(found)) if !matches!(self.membership, Membership::Left) => found,
            // This member is on its way out, and reads nothing. The group still waits for its answer.
            found => {
                let answered = self
                    .cluster
                    .consumer
                    .incremental_assign(&list_at(partitions, Offset::End));
                return found.and(answered.map_err(refused));
            }
        };
        if let Some(transactions) = &self.source.group.transactions {
            if self.assignment.len() == 0 {
                transactions.member.begin(&self.cluster, &self.source.job);
            }
            transactions.member.set_topic_ids(&self.topic_ids);
        }
        let checkpoints = committed.checkpoints_at(&starts);
        let as_own = Committed::at(&self.source.job, &checkpoints, &self.topic_ids);
        for (partition, start) in &checkpoints {
            self.assignment.assign(
                partition,
                self.source.group.partition_id(partition, &self.topic_ids),
                *start,
                self.bounds.end_of(&self.source, partition),
            );
            // An offset that is adopted gets this job's identity at once.
            let is_stored = committed.0.get(partition) == as_own.0.get(partition);
            self.commits
                .found(partition, is_stored.then_some(start.offset));
        }
        self.cluster
            .consumer
            .incremental_assign(&list_of(&starts))
            .map_err(refused)?;
        self.membership = Membership::Member;
        self.instance_wait = None;
        if !partitions.is_empty() {
            self.rebalances.inc();
            tracing::info!(group = %self.source.group.name(), "assigned {}", named(partitions));
        }
        self.turn(true)
    }

    /// The group's offsets, and where each partition starts. None if the run was stopped first.
    fn find_starts(
        &mut self,
        partitions: &Partitions,
    ) -> Result<Option<(Committed, Offsets)>, ServiceError> {
        let topics = topics_of(partitions);
        let ask = |poller: &Self, timeout| poller.cluster.topic_ids(&topics, timeout);
        let Some(topic_ids) = self.retry_until_stopped(ask)? else {
            return Ok(None);
        };
        self.follow_topic_ids(&topic_ids)?;
        self.retry_until_stopped(|poller, timeout| {
            // The group refuses a former owner's offsets from now on, so these stay stable.
            poller.cluster.check_stable(partitions, timeout)?;
            let committed = poller
                .source
                .usable_offsets(&poller.cluster, &topic_ids, timeout)?;
            let group = &poller.source.group;
            let marks = group.read_marks(partitions, &topic_ids)?;
            group.refuse_outside_rewind(&committed, &marks)?;
            let mut starts = committed.offsets_of(partitions);
            let new = partitions
                .iter()
                .filter(|partition| !starts.contains_key(partition))
                .cloned()
                .collect();
            starts.extend(poller.bounds.starts_of(&poller.cluster, &new, timeout)?);
            for (partition, start) in &mut starts {
                *start = group
                    .resume_at(partition, Some(*start), &marks)
                    .unwrap_or(*start);
            }
            Ok((committed, starts))
        })
    }

    fn revoke(&mut self, partitions: &Partitions) -> Result<(), ServiceError> {
        let handed_over = if self.assignment.len() > 0 {
            self.hand_over(partitions)
        } else {
            Ok(())
        };
        for partition in partitions {
            self.assignment.release(partition);
        }
        let list = list_at(partitions, Offset::Invalid);
        // A pause would outlast the assignment.
        let _ = self.cluster.consumer.resume(&list);
        self.rebalances.inc();
        handed_over.and(
            self.cluster
                .consumer
                .incremental_unassign(&list)
                .map_err(refused),
        )
    }

    fn hand_over(&mut self, partitions: &Partitions) -> Result<(), ServiceError> {
        let drained = self.drain(Instant::now() + self.source.group.revoke_timeout())?;
        let committed = self.commit(Instant::now() + REVOKE_COMMIT_TIMEOUT, |_| Ok(()))?;
        let group = self.source.group.name();
        let replay = "the next owner reads again from the last commit";
        match (drained, committed) {
            _ if self.assignment.len() == 0 => {}
            (true, true) => tracing::info!(%group, "handed over {}", named(partitions)),
            (false, _) => tracing::warn!(
                %group,
                "kafka: gave up {} before all was written; {replay}",
                named(partitions)
            ),
            (true, false) => tracing::warn!(
                %group,
                "kafka: gave up {} before all was committed; {replay}",
                named(partitions)
            ),
        }
        Ok(())
    }
}

fn refused(error: KafkaError) -> ServiceError {
    ServiceError::Fatal(error.to_string())
}

/// `orders[0, 2], refunds[1]`, or a count where that would be long.
fn named(partitions: &Partitions) -> String {
    if partitions.len() > 32 {
        return format!("{} partitions", partitions.len());
    }
    let partitions: Vec<_> = partitions.iter().collect();
    let topics = partitions.chunk_by(|a, b| a.topic == b.topic).map(|same| {
        format!(
            "{}{:?}",
            same[0].topic,
            same.iter()
                .map(|partition| partition.number)
                .collect::<Vec<_>>()
        )
    });
    topics.collect::<Vec<_>>().join(", ")
}
