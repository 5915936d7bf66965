//! Asks the brokers each second where the partitions end. That gives the lag, also while nothing is fetched, and shows
//! an outage, which librdkafka waits out in silence. It also finds new topics for a pattern.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::config::GroupSource;
use crate::connector::kafka::cluster::Cluster;
use crate::connector::kafka::partitions::{Offsets, Partitions};
use crate::connector::kafka::subscription::{Position, Topics};
use crate::error::ServiceError;
use crate::source::Ledger;
use crate::telemetry::{self, Gauge};
use crate::value::Partition;

const INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(3);

pub type TopicNames = BTreeSet<Arc<str>>;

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
            match answer {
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
                .map(|(partition, offset)| (partition.clone(), offset))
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
            return self.ping();
        }
        let ends = self
            .cluster
            .offsets_at(&assigned, &Position::Latest, TIMEOUT)?;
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
