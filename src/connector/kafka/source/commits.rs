//! Commits what the ledger allows, one request at a time, and never waits for the answer.

use std::time::{Duration, Instant, SystemTime};

use rdkafka::consumer::Consumer;

use crate::connector::kafka::cluster::{Cluster, POLL_INTERVAL};
use crate::connector::kafka::group::Policy;
use crate::connector::kafka::native;
use crate::connector::kafka::partitions::{Offsets, list_of};
use crate::error::ServiceError;
use crate::telemetry::{self, Counter, Gauge};
use crate::value::Partition;

pub struct Commits {
    interval: Duration,
    /// Offsets that have not moved are committed this often, to learn whether the membership still stands.
    idle_interval: Duration,
    confirmed: Offsets,
    is_waiting: bool,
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
    pub fn new(policy: &Policy) -> Self {
        Self {
            interval: policy.commit_interval.max(POLL_INTERVAL),
            idle_interval: policy.session_timeout / 4,
            confirmed: Offsets::new(),
            is_waiting: false,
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

    /// Notes the group's offset for a partition that has just been assigned.
    pub fn found(&mut self, partition: &Partition, offset: Option<i64>) {
        match offset {
            Some(offset) => self.confirmed.insert(partition.clone(), offset),
            None => self.confirmed.remove(partition),
        };
        self.last_success = Instant::now();
    }

    pub fn all_committed(&self, offsets: &Offsets) -> bool {
        offsets
            .iter()
            .all(|(partition, offset)| self.confirmed.get(partition) == Some(offset))
    }

    pub fn since_last_success(&self) -> Duration {
        self.last_success.elapsed()
    }

    /// Takes the answer that has come, and starts the next commit if it is due or `urgent`.
    pub fn turn(
        &mut self,
        cluster: &Cluster,
        urgent: bool,
        offsets: impl FnOnce() -> Offsets,
    ) -> Result<(), ServiceError> {
        let answer = cluster.listener().commits.lock().unwrap().pop_front();
        if let Some(answer) = answer {
            self.is_waiting = false;
            self.note(answer.map_err(|error| cluster.listener().explain("commit", &error)))?;
        }
        let pause = match (urgent, &self.last_error) {
            (true, None) => Duration::ZERO,
            (true, Some(_)) => POLL_INTERVAL,
            (false, _) => self.interval.min(self.idle_interval),
        };
        if self.is_waiting || self.last_attempt.elapsed() < pause {
            return Ok(());
        }
        self.last_attempt = Instant::now();
        let mut offsets = offsets();
        if self.last_success.elapsed() < self.idle_interval {
            offsets.retain(|partition, offset| self.confirmed.get(partition) != Some(offset));
        }
        if !offsets.is_empty() {
            let started = native::start_commit(cluster.consumer.client(), &list_of(&offsets));
            started.map_err(|error| ServiceError::Fatal(error.to_string()))?;
            self.is_waiting = true;
        }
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
