//! Asks the brokers each second where the partitions end. That gives the lag, also while nothing is fetched, and shows
//! an outage, which librdkafka waits out in silence. It also finds new topics for a pattern, and a different job in the group.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::config::{COMPONENT, GroupSource};
use crate::connector::kafka::cluster::Cluster;
use crate::connector::kafka::partitions::{Offsets, Partitions, TopicNames};
use crate::connector::kafka::subscription::{Position, Topics};
use crate::delivery::{Ledger, Partition};
use crate::error::ServiceError;
use crate::telemetry::{self, Gauge, Stall};

const INTERVAL: Duration = Duration::from_secs(1);
const OWNER_INTERVAL: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(3);

/// The thread ends when this is dropped.
pub struct LagMonitor {
    discoveries: Receiver<Result<TopicNames, ServiceError>>,
    away: Arc<AtomicBool>,
    clusters: Sender<Arc<Cluster>>,
}

struct MonitorThread {
    source: GroupSource,
    cluster: Arc<Cluster>,
    ledger: Arc<Mutex<Ledger>>,
    discoveries: Sender<Result<TopicNames, ServiceError>>,
    away: Arc<AtomicBool>,
    last_discovery: Instant,
    last_owner_check: Instant,
    /// Set while some of the assigned partitions have no leader.
    leaderless: Option<Stall>,
    lags: BTreeMap<Partition, Gauge>,
}

impl LagMonitor {
    pub fn start(
        source: GroupSource,
        cluster: Arc<Cluster>,
        ledger: Arc<Mutex<Ledger>>,
    ) -> Result<Self, ServiceError> {
        let (found, discoveries) = mpsc::channel();
        let (clusters, next_cluster) = mpsc::channel();
        let away = Arc::new(AtomicBool::new(false));
        let monitor = MonitorThread {
            source,
            cluster,
            ledger,
            discoveries: found,
            away: Arc::clone(&away),
            last_discovery: Instant::now(),
            last_owner_check: Instant::now(),
            leaderless: None,
            lags: BTreeMap::new(),
        };
        let thread = thread::Builder::new()
            .name("kafka-monitor".into())
            .spawn(move || monitor.run(&next_cluster));
        thread.map_err(|error| ServiceError::Fatal(format!("cannot start a thread: {error}")))?;
        Ok(Self {
            discoveries,
            away,
            clusters,
        })
    }

    pub fn switch_to(&self, cluster: Arc<Cluster>) {
        let _ = self.clusters.send(cluster);
    }

    pub fn brokers_are_away(&self) -> bool {
        self.away.load(Ordering::Relaxed)
    }

    /// The topics to read, if they have been looked up again.
    pub fn topics(&self) -> Result<Option<TopicNames>, ServiceError> {
        self.discoveries.try_recv().ok().transpose()
    }
}

impl MonitorThread {
    fn run(mut self, next_cluster: &Receiver<Arc<Cluster>>) {
        let retry = self.source.retry();
        let mut attempts = retry.begin();
        let mut pause = INTERVAL / 4;
        loop {
            match next_cluster.recv_timeout(pause) {
                Ok(cluster) => self.cluster = cluster,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            pause = INTERVAL;
            let answer = self.measure_lag().and_then(|()| self.discover());
            self.away.store(answer.is_err(), Ordering::Relaxed);
            match answer.and_then(|()| self.check_owner()) {
                Ok(()) => attempts = retry.begin(),
                // The run has ended meanwhile.
                Err(_) if Arc::strong_count(&self.away) == 1 => return,
                Err(error) => {
                    if let Err(error) = attempts.pause_after(error) {
                        let _ = self.discoveries.send(Err(error));
                        return;
                    }
                }
            }
        }
    }

    fn measure_lag(&mut self) -> Result<(), ServiceError> {
        let durable = |ledger: &Mutex<Ledger>| -> Offsets {
            ledger
                .lock()
                .unwrap()
                .committable()
                .map(|(partition, checkpoint)| (partition.clone(), checkpoint.offset))
                .collect()
        };
        let assigned: Partitions = durable(&self.ledger).into_keys().collect();
        for (Partition { topic, number }, _) in self
            .lags
            .extract_if(.., |partition, _| !assigned.contains(partition))
        {
            telemetry::forget_gauge(
                "kafka_lag",
                &[("topic", &topic), ("partition", &number.to_string())],
            );
        }
        if assigned.is_empty() {
            self.leaderless = None;
            return self.ping();
        }
        let ends = self.ends(&assigned)?;
        self.cluster.listener().forget_error();
        for (partition, offset) in durable(&self.ledger) {
            let Some(end) = ends.get(&partition) else {
                continue;
            };
            let lag =
                self.lags
                    .entry(partition)
                    .or_insert_with_key(|Partition { topic, number }| {
                        let labels = [("topic", &**topic), ("partition", &number.to_string())];
                        telemetry::gauge(
                            "kafka_lag",
                            "Offsets between the last durable record and the partition's end",
                            &labels,
                        )
                    });
            lag.set((end - offset).max(0) as f64);
        }
        Ok(())
    }

    /// Partitions without a leader are reported, and are an outage only if no other is left to read.
    fn ends(&mut self, assigned: &Partitions) -> Result<Offsets, ServiceError> {
        let ends_of = |partitions| {
            self.cluster
                .offsets_at(partitions, &Position::Latest, TIMEOUT)
        };
        if self.leaderless.is_none()
            && let Ok(ends) = ends_of(assigned)
        {
            return Ok(ends);
        }
        let led = self.cluster.with_leader(assigned, TIMEOUT)?;
        let Some(first) = assigned.difference(&led).next() else {
            self.leaderless = None;
            return ends_of(assigned);
        };
        let cause = format!(
            "{} partition(s) have no leader or no longer exist, such as {first}",
            assigned.len() - led.len()
        );
        if led.is_empty() {
            self.leaderless = None;
            return Err(ServiceError::Outage(cause));
        }
        self.leaderless
            .get_or_insert_with(|| Stall::new(COMPONENT))
            .because(&cause);
        ends_of(&led)
    }

    /// Two jobs can both adopt a group that has members, each in its own partitions, and see no rebalance afterwards.
    fn check_owner(&mut self) -> Result<(), ServiceError> {
        if self.last_owner_check.elapsed() < OWNER_INTERVAL {
            return Ok(());
        }
        self.last_owner_check = Instant::now();
        match self.source.own_offsets(&self.cluster, TIMEOUT) {
            // The commits report a coordinator that is away.
            Ok(_) | Err(ServiceError::Outage(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn ping(&self) -> Result<(), ServiceError> {
        match self.source.group.partitions(&self.cluster, TIMEOUT) {
            // A topic that was there at start may come back.
            Err(ServiceError::Misconfigured(cause)) => Err(ServiceError::Outage(cause)),
            answer => answer.map(drop),
        }
    }

    fn discover(&mut self) -> Result<(), ServiceError> {
        let group = &self.source.group;
        if group
            .policy
            .discovery_interval
            .is_none_or(|interval| self.last_discovery.elapsed() < interval)
        {
            return Ok(());
        }
        let matching = group.matching_partitions(&self.cluster, TIMEOUT)?;
        let mut topics: TopicNames = matching
            .into_iter()
            .map(|partition| partition.topic)
            .collect();
        for table in &group.subscriptions {
            if let Topics::Named(names) = &table.topics {
                topics.extend(names.iter().map(|name| name.as_str().into()));
            }
        }
        self.last_discovery = Instant::now();
        let _ = self.discoveries.send(Ok(topics));
        Ok(())
    }
}
