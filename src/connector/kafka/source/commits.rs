//! Commits what the ledger allows, one commit at a time, and never waits for the answer.
//!
//! A commit names its topic, and would be taken for a new topic of that name too. So each one first asks for the ids.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use rdkafka::consumer::Consumer;

use super::assignment::Assignment;
use crate::connector::kafka::cluster::{Cluster, POLL_INTERVAL};
use crate::connector::kafka::committed::Committed;
use crate::connector::kafka::group::Group;
use crate::connector::kafka::identity::{JobIdentity, TopicIds};
use crate::connector::kafka::native::{
    self,
    admin::{self, AdminRequest},
};
use crate::connector::kafka::partitions::{Checkpoints, Offsets, topics_of};
use crate::connector::kafka::transactions::{Progress, Transactions};
use crate::delivery::Partition;
use crate::error::ServiceError;
use crate::telemetry::{self, Counter, Gauge};

const TOPIC_IDS_TIMEOUT: Duration = Duration::from_secs(3);

enum State {
    Idle,
    /// The records before these offsets were fetched before the request was sent, so its answer vouches for them.
    AskingForTopicIds(AdminRequest<TopicIds>, Checkpoints),
    Committing {
        requests: usize,
    },
    /// A transaction blocks, so it runs on a thread of its own.
    InTransaction(Receiver<Result<Offsets, ServiceError>>),
}

pub struct Commits {
    transactions: Option<Arc<Transactions>>,
    interval: Duration,
    /// Offsets that have not moved are committed this often, to learn whether the membership still stands.
    idle_interval: Duration,
    confirmed: Offsets,
    state: State,
    last_attempt: Instant,
    last_success: Instant,
    /// Why the last commit failed, if it did.
    pub last_error: Option<String>,
    last_warning: Option<Instant>,
    successes: Counter,
    failures: Counter,
    last_success_time: Gauge,
}

impl Commits {
    pub fn new(group: &Group) -> Self {
        let policy = &group.policy;
        Self {
            transactions: group.transactions.clone(),
            interval: policy.commit_interval.max(POLL_INTERVAL),
            idle_interval: policy.session_timeout / 4,
            confirmed: Offsets::new(),
            state: State::Idle,
            last_attempt: Instant::now(),
            last_success: Instant::now(),
            last_error: None,
            last_warning: None,
            successes: telemetry::counter(
                "kafka_commits",
                "Commits that the broker confirmed",
                &[],
            ),
            failures: telemetry::counter("kafka_commit_failures", "Commits that failed", &[]),
            last_success_time: telemetry::gauge(
                "kafka_last_commit_timestamp_seconds",
                "When the broker last confirmed a commit",
                &[],
            ),
        }
    }

    /// Notes the group's offset for a partition that has just been assigned. None has it committed at once.
    pub fn found(&mut self, partition: &Partition, offset: Option<i64>) {
        match offset {
            Some(offset) => self.confirmed.insert(partition.clone(), offset),
            None => self.confirmed.remove(partition),
        };
        self.last_success = Instant::now();
    }

    pub fn is_committed(&self, partition: &Partition, offset: i64) -> bool {
        self.confirmed.get(partition) == Some(&offset)
    }

    /// A process that ended now would leave a transaction open, and the next owner would wait for its timeout.
    pub fn is_in_transaction(&self) -> bool {
        matches!(self.state, State::InTransaction(_))
    }

    pub fn since_last_success(&self) -> Duration {
        self.last_success.elapsed()
    }

    /// Takes the answers that have come, and asks for the topics' ids if a commit is due or `urgent`. Returns the ids
    /// once they are there: the caller compares them with those that it knows, and then calls [`Self::send`].
    pub fn turn(
        &mut self,
        cluster: &Cluster,
        urgent: bool,
        offsets: impl FnOnce() -> Checkpoints,
    ) -> Result<Option<TopicIds>, ServiceError> {
        if let State::InTransaction(answer) = &self.state {
            if let Ok(answer) = answer.try_recv() {
                self.state = State::Idle;
                self.note(answer)?;
            }
            return Ok(None);
        }
        while let State::Committing { requests } = &mut self.state {
            let Some(answer) = cluster.listener().commits.lock().unwrap().pop_front() else {
                return Ok(None);
            };
            *requests -= 1;
            if *requests == 0 {
                self.state = State::Idle;
            }
            self.note(answer.map_err(|error| cluster.listener().explain("commit", &error)))?;
        }
        if matches!(self.state, State::Idle) && self.is_due(urgent) {
            self.begin(cluster, offsets());
        }
        let State::AskingForTopicIds(request, _) = &self.state else {
            return Ok(None);
        };
        // This answer wakes no one, so a caller who is waiting for the commit waits here.
        let wait = if urgent {
            POLL_INTERVAL
        } else {
            Duration::ZERO
        };
        match request.poll(wait) {
            None => Ok(None),
            Some(Ok(topic_ids)) => Ok(Some(topic_ids)),
            Some(Err(error)) => {
                self.state = State::Idle;
                self.note(Err(cluster
                    .listener()
                    .explain("describe the topics", &error)))?;
                Ok(None)
            }
        }
    }

    fn is_due(&self, urgent: bool) -> bool {
        let pause = match (urgent, &self.last_error) {
            (true, None) => Duration::ZERO,
            (true, Some(_)) => POLL_INTERVAL,
            (false, _) => self.interval.min(self.idle_interval),
        };
        self.last_attempt.elapsed() >= pause
    }

    fn begin(&mut self, cluster: &Cluster, mut offsets: Checkpoints) {
        self.last_attempt = Instant::now();
        if self.last_success.elapsed() < self.idle_interval {
            offsets.retain(|partition, at| !self.is_committed(partition, at.offset));
        }
        if !offsets.is_empty() {
            let request = admin::topic_ids(
                &cluster.consumer,
                &topics_of(offsets.keys()),
                TOPIC_IDS_TIMEOUT,
            );
            self.state = State::AskingForTopicIds(request, offsets);
        }
    }

    /// Commits the offsets that `topic_ids` were asked for, except in topics that are gone and in partitions that have
    /// been given up since.
    pub fn send(
        &mut self,
        cluster: &Cluster,
        job: &JobIdentity,
        topic_ids: &TopicIds,
        assignment: &Assignment,
    ) -> Result<(), ServiceError> {
        let State::AskingForTopicIds(_, mut offsets) =
            std::mem::replace(&mut self.state, State::Idle)
        else {
            return Ok(());
        };
        let committable = assignment.committable();
        offsets.retain(|partition, then| {
            committable
                .get(partition)
                .is_some_and(|now| now.offset >= then.offset)
        });
        let Some(topic) = offsets
            .keys()
            .next()
            .map(|partition| partition.topic.clone())
        else {
            return Ok(());
        };
        offsets.retain(|partition, _| topic_ids.contains_key(&partition.topic));
        if offsets.is_empty() {
            return self.note(Err(ServiceError::Outage(format!(
                "cannot commit: topic `{topic}` does not exist"
            ))));
        }
        if let Some(transactions) = &self.transactions {
            let with_lease = |(partition, at)| {
                let lease = Arc::clone(assignment.lease(&partition)?);
                Some((partition, (lease, at)))
            };
            let progress = offsets.into_iter().filter_map(with_lease).collect();
            self.state =
                start_transaction(Arc::clone(transactions), progress, self.idle_interval / 2)?;
            return Ok(());
        }
        let requests = Committed::at(job, &offsets, topic_ids).requests();
        for request in &requests {
            native::start_commit(cluster.consumer.client(), request)
                .map_err(|error| ServiceError::Fatal(error.to_string()))?;
        }
        self.state = State::Committing {
            requests: requests.len(),
        };
        Ok(())
    }

    fn note(&mut self, answer: Result<Offsets, ServiceError>) -> Result<(), ServiceError> {
        match answer {
            Ok(offsets) => {
                self.confirmed.extend(offsets);
                self.last_success = Instant::now();
                self.last_error = None;
                self.successes.inc();
                self.last_success_time.set(
                    SystemTime::UNIX_EPOCH
                        .elapsed()
                        .unwrap_or_default()
                        .as_secs_f64(),
                );
            }
            Err(ServiceError::Outage(cause)) => {
                self.failures.inc();
                // One failure is usual in a rebalance.
                if self.last_error.is_some()
                    && self
                        .last_warning
                        .is_none_or(|at| at.elapsed().as_secs() >= 30)
                {
                    self.last_warning = Some(Instant::now());
                    tracing::warn!("kafka: {cause}; trying again");
                }
                self.last_error = Some(cause);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Its end unparks the calling thread.
fn start_transaction(
    transactions: Arc<Transactions>,
    progress: Progress,
    max_age: Duration,
) -> Result<State, ServiceError> {
    let offsets = progress
        .iter()
        .map(|(partition, (_, at))| (partition.clone(), at.offset))
        .collect();
    let (reply, answer) = mpsc::channel();
    let poller = thread::current();
    let commit = move || {
        let committed = transactions.commit_offsets(progress, max_age);
        let _ = reply.send(committed.map(|()| offsets));
        poller.unpark();
    };
    match thread::Builder::new().name("commit".into()).spawn(commit) {
        Ok(_) => Ok(State::InTransaction(answer)),
        Err(error) => Err(ServiceError::Fatal(format!(
            "cannot start a thread: {error}"
        ))),
    }
}
