//! The loop of a group member. Every wait in it goes on serving the group, through [`Poller::turn`].

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::assignment::Assignment;
use super::bounds::Bounds;
use super::commits::Commits;
use super::config::{COMPONENT, GroupSource};
use super::monitor::LagMonitor;
use super::turns::Turns;
use crate::connector::kafka::cluster::{Cluster, POLL_INTERVAL, timeout_of_attempt};
use crate::connector::kafka::identity::TopicIds;
use crate::connector::kafka::native::RecordQueue;
use crate::connector::kafka::partitions::{TopicNames, list_at, topics_of};
use crate::connector::kafka::subscription::Position;
use crate::delivery::{Batcher, Shutdown};
use crate::error::ServiceError;
use crate::telemetry::{self, Counter, Gauge, Stall};

pub struct Poller {
    pub(super) source: GroupSource,
    pub(super) records: RecordQueue,
    turns: Turns,
    pub(super) cluster: Arc<Cluster>,
    pub(super) shutdown: Shutdown,
    pub(super) assignment: Assignment,
    pub(super) commits: Commits,
    pub(super) bounds: Bounds,
    pub(super) topics: TopicNames,
    /// Of every topic that has been assigned in this run. The positions count in the topics with these ids.
    pub(super) topic_ids: TopicIds,
    pub(super) membership: Membership,
    pub(super) monitor: Option<LagMonitor>,
    /// Set while another member has this one's `group.instance.id`.
    pub(super) instance_wait: Option<InstanceWait>,
    pub(super) rebalances: Counter,
    paused: GaugePart,
    to_end: Option<GaugePart>,
}

pub(super) struct InstanceWait {
    pub since: Instant,
    pub next_attempt: Instant,
    pub stall: Stall,
}

pub(super) enum Membership {
    /// The consumer has not subscribed yet.
    Outside,
    Joining {
        since: Instant,
        stall: Stall,
    },
    Member,
    /// The consumer reads nothing more, and is to be replaced.
    Left,
}

/// One group's part of a gauge that sums over the job's groups.
struct GaugePart {
    gauge: Gauge,
    value: f64,
}

impl GaugePart {
    fn new(gauge: Gauge) -> Self {
        Self { gauge, value: 0.0 }
    }

    fn set(&mut self, value: f64) {
        self.gauge.inc_by(value - self.value);
        self.value = value;
    }
}

impl Poller {
    pub fn connect(mut source: GroupSource, batcher: Batcher) -> Result<Self, ServiceError> {
        let partitions = source.partitions.get().copied().unwrap_or(1);
        let turns = Turns::new(source.group.share_fetches(partitions));
        let cluster = Arc::new(source.group.connect()?);
        Ok(Self {
            records: RecordQueue::new(Arc::clone(&cluster.consumer)),
            turns,
            shutdown: batcher.shutdown().clone(),
            assignment: Assignment::new(batcher, source.keeps_headers),
            commits: Commits::new(&source.group),
            bounds: Bounds::default(),
            topics: TopicNames::new(),
            topic_ids: TopicIds::new(),
            instance_wait: None,
            membership: Membership::Outside,
            monitor: None,
            rebalances: telemetry::counter(
                "kafka_rebalances",
                "Times that partitions were assigned or revoked",
                &[],
            ),
            paused: GaugePart::new(telemetry::gauge(
                "kafka_paused",
                "1 while no records are taken, for lack of room",
                &[],
            )),
            to_end: None,
            source,
            cluster,
        })
    }

    pub fn run(mut self) -> Result<(), ServiceError> {
        let read = self.read();
        if read.is_err() {
            self.shutdown.request();
        }
        let finished = self
            .shutdown
            .drain_deadline()
            .map_or(Ok(()), |deadline| self.finish(deadline));
        self.monitor = None;
        self.leave();
        self.paused.set(0.0);
        let give_up_at = Instant::now() + Duration::from_secs(3);
        self.cluster.close(
            self.shutdown
                .commit_deadline()
                .map_or(give_up_at, |deadline| deadline.min(give_up_at)),
        );
        read.and(finished)
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.shutdown.is_requested()
    }

    /// Returns when the run is stopping, or when everything up to the end is committed.
    fn read(&mut self) -> Result<(), ServiceError> {
        if !self.prepare()? {
            return Ok(());
        }
        let ledger = Arc::clone(self.assignment.batcher.ledger());
        self.monitor = Some(LagMonitor::start(
            self.source.clone(),
            Arc::clone(&self.cluster),
            ledger,
        )?);
        while !self.is_stopping() {
            self.turn(false)?;
            self.keep_subscribed()?;
            self.answer_rebalance()?;
            if self.bounds.is_finite && matches!(self.membership, Membership::Member) {
                if let Some(to_end) = &mut self.to_end {
                    to_end.set(self.assignment.records_to_end());
                }
                if self.assignment.is_at_end() && self.is_done()? {
                    break;
                }
            }
            self.follow_pauses()?;
            let has_room = self.assignment.batcher.wait_for_room(POLL_INTERVAL);
            self.paused.set(if has_room { 0.0 } else { 1.0 });
            let may_take = self.turns.advance(&self.records, &mut self.assignment);
            if has_room && may_take {
                self.take_records()?;
            } else if has_room {
                // The turn's first record ends the wait, which is short because the workers' reserve is running down.
                thread::park_timeout(Duration::from_millis(2));
            }
        }
        Ok(())
    }

    /// Finds the topics and where to start. False if the run was stopped first.
    fn prepare(&mut self) -> Result<bool, ServiceError> {
        let _connecting = Stall::expected(COMPONENT, "connecting");
        let found = self.retry_until_stopped(|poller, timeout| {
            poller.source.check_start(&poller.cluster, timeout)
        })?;
        let Some(bounds) = found else {
            return Ok(false);
        };
        self.cluster.listener().forget_error();
        self.topics = topics_of(&bounds.partitions);
        self.bounds = bounds;
        if self.bounds.is_finite {
            let gauge = telemetry::gauge(
                "kafka_records_to_end",
                "Offsets left to read before the run ends",
                &[],
            );
            self.to_end = Some(GaugePart::new(gauge));
        }
        let group = &self.source.group;
        let is_new = !self.bounds.starts.is_empty();
        for table in &group.subscriptions {
            let topics = &table.topics;
            match group.start_of(table) {
                _ if self.topics.is_empty() => {}
                _ if self.bounds.starts_at_marks => tracing::warn!(
                    group = %group.name(),
                    "the group's offsets have expired or were deleted, so {topics} resumes at the sinks' marks; \
                     to write its records again, stop the job and run `enrichd offsets JOB --to earliest`"
                ),
                Some(start @ (Position::Latest | Position::Specific(_)))
                    if self.bounds.offsets_were_deleted =>
                {
                    tracing::warn!(
                        group = %group.name(),
                        "the group has run before and its offsets were deleted, so {topics} starts at the earliest offsets, not at {start}"
                    )
                }
                Some(Position::Latest) if is_new => tracing::warn!(
                    group = %group.name(),
                    "the group has no offsets, so {topics} starts at the latest offsets, and earlier records are skipped; \
                     if this job has run before, its offsets have expired: stop it, and run `enrichd offsets JOB --to TIME`"
                ),
                Some(start) if is_new => {
                    tracing::info!(group = %group.name(), "the group has no offsets, so {topics} starts at {start}")
                }
                Some(start) if table.start.is_some() => tracing::info!(
                    group = %group.name(),
                    "{topics} resumes at the committed offsets, which override scan.startup.mode ({start})"
                ),
                _ => {
                    tracing::info!(group = %group.name(), "{topics} resumes at the committed offsets")
                }
            }
        }
        Ok(true)
    }

    /// Serves the events, notices a lost membership, and keeps commits going.
    pub(super) fn turn(&mut self, commit_now: bool) -> Result<(), ServiceError> {
        self.assignment.batcher.beat();
        let mut served = self.cluster.serve();
        if served.is_err() && self.cluster.instance_id_is_taken() {
            served = self.wait_for_instance_id();
        }
        self.notice_loss();
        if let Some(topic_ids) = self
            .commits
            .turn(&self.cluster, commit_now, || self.assignment.committable())?
        {
            self.follow_topic_ids(&topic_ids)?;
            self.commits.send(
                &self.cluster,
                &self.source.job,
                &topic_ids,
                &self.assignment,
            )?;
        }
        // A failure has been reported by then, and the last commit is still worth its try.
        if self.is_stopping() { Ok(()) } else { served }
    }

    fn take_records(&mut self) -> Result<(), ServiceError> {
        let fetched = self.records.take();
        let (events, is_idle) = (self.assignment.take(&fetched)?, fetched.emptied_the_queue);
        if is_idle {
            self.assignment.batcher.dispatch();
        }
        drop(fetched);
        if !events.past_their_end.is_empty() {
            let _ = self
                .cluster
                .consumer
                .pause(&list_at(&events.past_their_end, Offset::Invalid));
        }
        match events.out_of_range {
            Some((partition, reason)) => self.reset(&partition, &reason)?,
            None if is_idle && !self.has_just_ended() => thread::park_timeout(POLL_INTERVAL),
            None => {}
        }
        Ok(())
    }

    fn follow_pauses(&mut self) -> Result<(), ServiceError> {
        let consumer = &self.cluster.consumer;
        let failed = |error| ServiceError::Fatal(format!("kafka: {error}"));
        for paused in [true, false] {
            let partitions = self.assignment.pause_changes(paused);
            if !partitions.is_empty() {
                let list = list_at(&partitions, Offset::Invalid);
                if paused {
                    consumer.pause(&list)
                } else {
                    consumer.resume(&list)
                }
                .map_err(failed)?;
            }
        }
        Ok(())
    }

    fn has_just_ended(&self) -> bool {
        self.to_end
            .as_ref()
            .is_some_and(|to_end| to_end.value > 0.0)
            && self.assignment.is_at_end()
    }

    /// At the end: whether all is committed, by this copy and by any other.
    fn is_done(&mut self) -> Result<bool, ServiceError> {
        self.assignment
            .batcher
            .drain(Instant::now() + POLL_INTERVAL);
        self.turn(true)?;
        let positions = self.assignment.positions();
        let all_committed = positions
            .iter()
            .all(|(partition, offset)| self.commits.is_committed(partition, *offset));
        if !matches!(self.membership, Membership::Member) || !all_committed {
            return Ok(false);
        }
        match self
            .bounds
            .others_are_done(&self.cluster, &positions, timeout_of_attempt(1))
        {
            Err(ServiceError::Outage(_)) => Ok(false),
            answer => answer,
        }
    }

    /// Asks until the brokers answer. None if the run was stopped first.
    pub(super) fn retry_until_stopped<T>(
        &mut self,
        ask: impl Fn(&Self, Duration) -> Result<T, ServiceError>,
    ) -> Result<Option<T>, ServiceError> {
        let retry = self.source.retry();
        let mut attempts = retry.begin();
        let mut failed = 0;
        while !self.is_stopping() {
            let error = match ask(self, timeout_of_attempt(failed)) {
                Ok(answer) => return Ok(Some(answer)),
                Err(error) => error,
            };
            self.turn(false)?;
            failed += 1;
            // The first timeout is short enough to run out on a slow network.
            if failed > 1 || !matches!(error, ServiceError::Outage(_)) {
                let resume = Instant::now() + attempts.pause_after(error)?;
                while Instant::now() < resume && !self.is_stopping() {
                    thread::park_timeout(POLL_INTERVAL);
                    self.turn(false)?;
                }
            }
        }
        Ok(None)
    }

    /// Forces a flush, and waits until every record taken is durable or given up. False past the deadline.
    pub(super) fn drain(&mut self, deadline: Instant) -> Result<bool, ServiceError> {
        while !self
            .assignment
            .batcher
            .drain(Instant::now() + POLL_INTERVAL)
        {
            self.turn(false)?;
            if Instant::now()
                >= self
                    .shutdown
                    .drain_deadline()
                    .map_or(deadline, |stop| stop.min(deadline))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Commits what is durable now. `meanwhile` runs while it waits. False past the deadline.
    pub(super) fn commit(
        &mut self,
        deadline: Instant,
        meanwhile: impl Fn(&mut Self) -> Result<(), ServiceError>,
    ) -> Result<bool, ServiceError> {
        loop {
            self.turn(true)?;
            let mut durable = self.assignment.committable().into_iter();
            if !self.commits.is_in_transaction()
                && durable.all(|(partition, at)| self.commits.is_committed(&partition, at.offset))
            {
                return Ok(true);
            }
            if Instant::now()
                >= self
                    .shutdown
                    .commit_deadline()
                    .map_or(deadline, |stop| stop.min(deadline))
            {
                return Ok(false);
            }
            meanwhile(self)?;
            thread::park_timeout(POLL_INTERVAL);
        }
    }

    fn finish(&mut self, deadline: Instant) -> Result<(), ServiceError> {
        let drained = self.drain(deadline)?;
        // A commit fails in the middle of a rebalance, which ends only if this member plays its part.
        if !self.commit(
            self.shutdown.commit_deadline().unwrap_or(deadline),
            Self::answer_rebalance,
        )? {
            let cause = self
                .commits
                .last_error
                .as_deref()
                .unwrap_or("the brokers did not answer");
            return Err(ServiceError::Fatal(format!(
                "the last offsets were not committed within shutdown.timeout, so their records will be read again: {cause}"
            )));
        }
        if !drained {
            let message = "some rows were not written within shutdown.timeout; their records will be read again";
            return Err(ServiceError::Fatal(message.into()));
        }
        Ok(())
    }
}
