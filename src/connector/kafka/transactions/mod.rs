//! Commits rows and the group's offsets together. `docs/delivery.md` says what that promises.
//!
//! The source's own commits are transactions here too, one at a time with the sinks'. A plain commit could reach the
//! broker late, and move an offset back behind rows that are already visible.

mod member;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;
use tokio::sync::Mutex;

use self::member::{CurrentMember, Member};
use super::cluster::{Cluster, POLL_INTERVAL};
use super::committed::Committed;
use super::identity::{TopicId, TopicIds};
use super::native::admin::{self, AdminRequest};
use super::partitions::{Checkpoints, topics_of};
use super::producer::{ACK_TIMEOUT, Interruption, Producer};
use super::properties::Properties;
use crate::delivery::{Checkpoint, Lease, Partition};
use crate::error::{Retry, ServiceError};
use crate::telemetry::{self, Counter};

/// How far a transaction takes each partition, and under which lease.
pub type Progress = BTreeMap<Partition, (Arc<Lease>, Checkpoint)>;

/// What a group's source and its exactly-once sinks share.
pub struct Transactions {
    pub member: Arc<CurrentMember>,
    /// This lock is fair, so busy sinks do not starve the source.
    pub committer: Mutex<Committer>,
}

pub struct Committer {
    properties: Properties,
    member: Arc<CurrentMember>,
    /// None until it is needed, and after a failure that has left its state in doubt.
    producer: Option<Producer>,
    committed: Progress,
    last_commit: Option<Instant>,
    retry: Retry,
    commits: Counter,
    aborts: Counter,
}

impl Transactions {
    /// `properties` has a `transactional.id` that no other process has.
    pub fn new(properties: Properties, outage_timeout: Option<Duration>) -> Self {
        let member = Arc::<CurrentMember>::default();
        let committer = Committer {
            properties,
            member: Arc::clone(&member),
            producer: None,
            committed: Progress::new(),
            last_commit: None,
            retry: Retry::new("transaction".into(), 0, outage_timeout),
            commits: telemetry::counter(
                "kafka_transactions",
                "Transactions that were committed",
                &[],
            ),
            aborts: telemetry::counter(
                "kafka_transaction_failures",
                "Transactions that were aborted, or whose outcome stayed unknown",
                &[],
            ),
        };
        Self {
            member,
            committer: Mutex::new(committer),
        }
    }

    /// Commits the first offsets of a job that has not joined yet, unless the group's are no longer those it has `seen`.
    ///
    /// No generation fences this, and another copy may have come and gone since. So the offsets are compared once the
    /// claim is pending: what is committed after that outranks it.
    pub fn claim(
        &self,
        cluster: &Cluster,
        claim: &Committed,
        seen: &Committed,
    ) -> Result<(), ServiceError> {
        let Some(outsider) = cluster.consumer.group_metadata() else {
            return Ok(());
        };
        let mut committer = self.committer.blocking_lock();
        let mut producer = committer.take_producer()?;
        producer.begin()?;
        let stands = match producer.send_offsets(claim.requests(), outsider) {
            Ok(()) => cluster.committed(ACK_TIMEOUT).map(|now| now.0 == seen.0),
            Err(error) if is_fenced(&error) => Ok(false),
            Err(error) => Err(producer.explain("send the offsets", &error)),
        };
        if stands != Ok(true) {
            committer.abort(producer);
            return stands.map(drop);
        }
        let committed = producer.client.commit_transaction(ACK_TIMEOUT);
        committed.map_err(|error| producer.explain("commit a transaction", &error))?;
        committer.keep_if_settled(producer);
        Ok(())
    }

    /// Commits offsets that no rows carry: a start, a gap, or a sign of life. It waits for its turn, and does nothing
    /// if a transaction younger than `max_age` has got as far.
    pub fn commit_offsets(
        &self,
        progress: Progress,
        max_age: Duration,
    ) -> Result<(), ServiceError> {
        let mut committer = self.committer.blocking_lock();
        let is_recent = committer
            .last_commit
            .is_some_and(|at| at.elapsed() < max_age);
        let is_covered =
            |(lease, at): &(Arc<Lease>, Checkpoint)| committer.as_far(lease, *at).is_some();
        if is_recent && progress.values().all(is_covered) {
            return Ok(());
        }
        match committer.run(progress, |_| Ok(())) {
            Ok(()) => Ok(()),
            Err(Interruption::RolledBack) => Err(ServiceError::Outage(
                "cannot commit: the group is rebalancing".into(),
            )),
            Err(Interruption::Failed(error)) => Err(error),
        }
    }
}

impl Committer {
    pub fn producer(&mut self) -> Result<&Producer, ServiceError> {
        let producer = self.take_producer()?;
        Ok(self.producer.insert(producer))
    }

    fn take_producer(&mut self) -> Result<Producer, ServiceError> {
        match self.producer.take() {
            Some(producer) => Ok(producer),
            None => Producer::connect(&self.properties.client_config()?),
        }
    }

    /// What has been committed under `lease`, if that is at or past `wanted`.
    fn as_far(&self, lease: &Arc<Lease>, wanted: Checkpoint) -> Option<Checkpoint> {
        let (known, committed) = self.committed.get(&lease.partition)?;
        (Arc::ptr_eq(known, lease) && committed.offset >= wanted.offset).then_some(*committed)
    }

    /// One transaction, of what `write` sends and of the offsets. After an interruption it may be run again with the
    /// same rows: either nothing was committed, or nothing more will be under these leases.
    pub fn run(
        &mut self,
        mut progress: Progress,
        write: impl FnOnce(&mut Producer) -> Result<(), Interruption>,
    ) -> Result<(), Interruption> {
        let member = self.member.get().ok_or_else(wait_for_the_source)?;
        for (lease, checkpoint) in progress.values_mut() {
            *checkpoint = self.as_far(lease, *checkpoint).unwrap_or(*checkpoint);
        }
        let mut producer = self.take_producer()?;
        producer.begin()?;
        let topics = topics_of(progress.keys());
        // The records were fetched before this request, so its answer vouches for them. On the consumer's connection it
        // would wait behind an idle fetch.
        let topic_ids = admin::topic_ids(&producer.client, &topics, ACK_TIMEOUT);
        let prepared = write(&mut producer)
            .and_then(|()| self.check_topics(&producer, &member, &progress, topic_ids))
            .and_then(|()| self.send_offsets(&producer, &member, &progress));
        if let Err(interruption) = prepared {
            self.abort(producer);
            return Err(interruption);
        }
        if let Err(interruption) = self.commit(&producer, &progress) {
            // It may have been committed all the same. Only the group's offsets can tell, once they are stable.
            self.aborts.inc();
            self.give_up(&progress);
            self.replace(producer);
            return Err(interruption);
        }
        self.keep_if_settled(producer);
        self.committed.extend(progress);
        self.last_commit = Some(Instant::now());
        self.commits.inc();
        Ok(())
    }

    fn abort(&mut self, producer: Producer) {
        self.aborts.inc();
        if producer.abort().is_ok() {
            self.keep_if_settled(producer);
        } else {
            self.replace(producer);
        }
    }

    fn keep_if_settled(&mut self, producer: Producer) {
        self.producer = producer.is_settled().then_some(producer);
    }

    /// The successor's start ends the transaction that `producer` has left open. If it fails, the timeout does.
    fn replace(&mut self, producer: Producer) {
        drop(producer);
        self.producer = self.take_producer().ok();
    }

    /// Has the source join anew, unless it has let these partitions go already.
    fn give_up(&self, progress: &Progress) {
        if progress.values().any(|(lease, _)| lease.is_held()) {
            self.member.end();
        }
    }

    /// Offsets that count in a deleted topic must not be committed onto its successor.
    fn check_topics(
        &self,
        producer: &Producer,
        member: &Member,
        progress: &Progress,
        request: AdminRequest<TopicIds>,
    ) -> Result<(), Interruption> {
        let current = request
            .wait()
            .map_err(|error| producer.explain("describe the topics", &error))?;
        let is_gone = |partition: &Partition| {
            let known = member
                .topic_ids
                .get(&partition.topic)
                .and_then(Option::as_ref);
            let current = current.get(&partition.topic);
            current.is_none_or(|id| TopicId::has_changed(known, id.as_ref()))
        };
        if progress.keys().any(is_gone) {
            self.give_up(progress);
            return Err(Interruption::RolledBack);
        }
        Ok(())
    }

    fn send_offsets(
        &self,
        producer: &Producer,
        member: &Member,
        progress: &Progress,
    ) -> Result<(), Interruption> {
        let Some(metadata) = self.member.metadata() else {
            self.give_up(progress);
            return Err(Interruption::RolledBack);
        };
        if !is_held(progress) {
            return Err(Interruption::RolledBack);
        }
        let checkpoints: Checkpoints = progress
            .iter()
            .map(|(partition, (_, checkpoint))| (partition.clone(), *checkpoint))
            .collect();
        let requests = Committed::at(&member.job, &checkpoints, &member.topic_ids).requests();
        match producer.send_offsets(requests, metadata) {
            Ok(()) => Ok(()),
            // A new generation may leave this copy its partitions. If it does not, the source hears of that.
            Err(error) if is_fenced(&error) => Err(wait_for_the_source()),
            Err(error) => Err(producer.explain("send the offsets", &error).into()),
        }
    }

    /// Asks again for as long as the answer is missing and the partitions are held.
    fn commit(&self, producer: &Producer, progress: &Progress) -> Result<(), Interruption> {
        let mut attempts = self.retry.begin();
        loop {
            let Err(error) = producer.client.commit_transaction(ACK_TIMEOUT) else {
                return Ok(());
            };
            let cause = producer.explain("commit a transaction", &error);
            let may_resume =
                matches!(&error, KafkaError::Transaction(error) if error.is_retriable());
            if !may_resume || !is_held(progress) {
                return Err(cause.into());
            }
            thread::sleep(attempts.pause_after(cause)?);
        }
    }
}

/// Whether the group has refused offsets for their sender's membership.
fn is_fenced(error: &KafkaError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(
            Code::IllegalGeneration
                | Code::StaleMemberEpoch
                | Code::RebalanceInProgress
                | Code::UnknownMemberId
                | Code::FencedInstanceId
        )
    )
}

fn is_held(progress: &Progress) -> bool {
    progress.values().all(|(lease, _)| lease.is_held())
}

/// Gives the source a moment to catch up with the group, since the same rows are offered again at once.
fn wait_for_the_source() -> Interruption {
    thread::sleep(POLL_INTERVAL);
    Interruption::RolledBack
}
