//! How partitions come and go: joining, assignment, revocation, loss, and offsets that the log no longer has.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;

use super::commits::Commits;
use super::config::COMPONENT;
use super::monitor::LagMonitor;
use super::poller::{Membership, Poller};
use crate::connector::kafka::listener::Rebalance;
use crate::connector::kafka::native::RecordQueue;
use crate::connector::kafka::partitions::{Offsets, Partitions, list_at, list_of};
use crate::connector::kafka::subscription::Position;
use crate::error::ServiceError;
use crate::telemetry::Stall;
use crate::value::Partition;

const REVOKE_COMMIT_TIMEOUT: Duration = Duration::from_secs(5);

impl Poller {
    /// Refuses a second consumer of this group in this process, which different addresses of one cluster would give.
    pub(super) fn claim_group(&self) -> Result<(), ServiceError> {
        static CLAIMED: Mutex<BTreeSet<(String, String)>> = Mutex::new(BTreeSet::new());
        let name = self.source.group.name();
        let cluster = self
            .cluster
            .consumer
            .client()
            .fetch_cluster_id(Duration::ZERO);
        if cluster
            .is_some_and(|cluster| !CLAIMED.lock().unwrap().insert((cluster, name.to_owned())))
        {
            return Err(ServiceError::Misconfigured(format!(
                "two tables reach group `{name}` of one cluster by different addresses, and each would see only part \
                 of the records; give them the same `properties.bootstrap.servers`"
            )));
        }
        Ok(())
    }

    pub(super) fn keep_subscribed(&mut self) -> Result<(), ServiceError> {
        if matches!(self.membership, Membership::Left) {
            self.replace_consumer()?;
        }
        let discovered = self.monitor.as_ref().map_or(Ok(None), LagMonitor::topics)?;
        let changed = discovered
            .as_ref()
            .is_some_and(|topics| *topics != self.topics);
        if let Some(topics) = discovered {
            self.topics = topics;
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
                    .intake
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
                let cause = self.cluster.listener().recent_error().unwrap_or(usual);
                stall.because(&format!("joining group `{}`: {cause}", group.name()));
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

    /// Drops every partition uncommitted, to join anew.
    fn leave(&mut self) {
        self.assignment.release_all();
        self.membership = Membership::Left;
    }

    /// A new consumer has no past. Subscribing again with the old one races with its leaving, fatally under KIP-848.
    fn replace_consumer(&mut self) -> Result<(), ServiceError> {
        let cluster = Arc::new(self.source.group.connect()?);
        self.records = RecordQueue::new(Arc::clone(&cluster.consumer));
        self.commits = Commits::new(&self.source.group.policy);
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
        let is_holding = || self.assignment.len() > 0;
        let why = match self.membership {
            Membership::Outside | Membership::Left => return,
            _ if self.assignment.intake.is_fenced() => {
                "this copy stood still for about the session timeout"
            }
            _ if self.cluster.consumer.assignment_lost() && is_holding() => {
                "the group has moved on without this copy"
            }
            _ if is_cut_off && is_holding() => {
                "the group's coordinator has been out of reach for the session timeout"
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
        let found =
            self.retry_until_stopped(|poller, timeout| poller.find_starts(partitions, timeout));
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
        for (partition, start) in &starts {
            self.assignment.assign(
                partition,
                *start,
                self.bounds.end_of(&self.source, partition),
            );
            self.commits
                .found(partition, committed.get(partition).copied());
        }
        self.cluster
            .consumer
            .incremental_assign(&list_of(&starts))
            .map_err(refused)?;
        self.membership = Membership::Member;
        if !partitions.is_empty() {
            self.rebalances.inc();
            tracing::info!(group = %self.source.group.name(), "assigned {}", named(partitions));
        }
        self.turn(true)
    }

    /// The committed offsets, and where each partition starts.
    fn find_starts(
        &self,
        partitions: &Partitions,
        timeout: Duration,
    ) -> Result<(Offsets, Offsets), ServiceError> {
        let committed = self.cluster.committed(partitions, timeout)?;
        let known = |partition| {
            committed
                .get(partition)
                .or(self.bounds.starts.get(partition))
        };
        let new = partitions
            .iter()
            .filter(|partition| known(partition).is_none())
            .cloned()
            .collect();
        let mut starts = self
            .cluster
            .offsets_at(&new, &Position::Earliest, timeout)?;
        starts.extend(
            partitions
                .iter()
                .filter_map(|partition| Some((partition.clone(), *known(partition)?))),
        );
        Ok((committed, starts))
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

    /// The next offset of `first`, and likely of others, is no longer in the log.
    pub(super) fn reset(&mut self, first: &Partition, reason: &str) -> Result<(), ServiceError> {
        let deadline = Instant::now() + self.source.group.revoke_timeout();
        self.drain(deadline)?;
        let positions = self.assignment.positions();
        let assigned: Partitions = positions.keys().cloned().collect();
        let ranges = self.retry_until_stopped(|poller, timeout| {
            let at = |position| poller.cluster.offsets_at(&assigned, &position, timeout);
            Ok((at(Position::Earliest)?, at(Position::Latest)?))
        })?;
        let Some((earliest, latest)) = ranges else {
            return Ok(());
        };
        let mut losses = Vec::new();
        for (partition, &next) in &positions {
            let low = earliest[partition];
            let high = latest[partition];
            let loss = match next {
                _ if next < low => {
                    format!(
                        "{partition}: offsets {next} to {} were deleted before they were read",
                        low - 1
                    )
                }
                _ if partition != first => continue,
                _ if next > high => {
                    format!(
                        "{partition}: offset {next} is past the end, {high}; was the topic made anew?"
                    )
                }
                _ => format!("{partition}: {reason}"),
            };
            losses.push((partition, loss));
        }
        let Some(Some(reset)) = self.source.group.policy.reset.clone() else {
            let losses: Vec<_> = losses.into_iter().map(|(_, loss)| loss).collect();
            return Err(ServiceError::Fatal(format!(
                "{}\n  To accept that and go on, run `enrichd offsets --to earliest` or `--to PARTITION:OFFSET`, or set \
                 `properties.auto.offset.reset`.",
                losses.join("\n  ")
            )));
        };
        for (partition, loss) in losses {
            let start = if reset == Position::Earliest {
                earliest[partition]
            } else {
                latest[partition]
            };
            tracing::warn!(
                            topic = %partition.topic,
            partition = partition.number,
            "kafka: {loss}; going on at offset {start}, as properties.auto.offset.reset says"
                        );
            if self.assignment.len() > 0 {
                self.assignment.assign(
                    partition,
                    start,
                    self.bounds.end_of(&self.source, partition),
                );
            }
        }
        // librdkafka has stopped fetching the partition, and only a new assignment starts it again.
        self.commit(Instant::now() + REVOKE_COMMIT_TIMEOUT, |_| Ok(()))?;
        self.leave();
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
