//! A consumer, and the questions that it can ask of the brokers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::MetadataTopic;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::committed::Committed;
use super::identity::TopicIds;
use super::listener::{Listener, Rebalance};
use super::native::{self, admin, admin::AdminRequest};
use super::partitions::{Offsets, Partitions, TopicNames, list_at, offsets_in, topics_of};
use super::subscription::Position;
use crate::delivery::Partition;
use crate::error::ServiceError;

/// How long a thread sleeps between looks at things that cannot wake it, such as a signal.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Cluster {
    pub consumer: Arc<BaseConsumer<Listener>>,
    config: ClientConfig,
    /// A second consumer, which never joins the group. See [`Self::ask_coordinator`].
    admin_client: Mutex<Option<Box<Cluster>>>,
    group: Option<String>,
}

impl Cluster {
    /// An event unparks the calling thread.
    pub fn connect(config: &ClientConfig) -> Result<Self, ServiceError> {
        let mut consumer: BaseConsumer<_> = config
            .create_with_context(Listener::new(config))
            .map_err(not_created)?;
        let owner = thread::current();
        consumer.set_nonempty_callback(move || owner.unpark());
        Ok(Self {
            consumer: Arc::new(consumer),
            config: config.clone(),
            admin_client: Mutex::default(),
            group: config.get("group.id").map(str::to_owned),
        })
    }

    pub fn listener(&self) -> &Listener {
        self.consumer.context()
    }

    /// Hands the waiting events to the listener. That also keeps the membership alive.
    pub fn serve(&self) -> Result<(), ServiceError> {
        // Bounded, since a consumer that has closed leaves its last events where they are.
        for _ in 0..1000 {
            if let Some(Ok(_)) = self.consumer.poll(Duration::ZERO) {
                return Err(ServiceError::Fatal(
                    "a record came outside the record queue".into(),
                ));
            }
            if !native::has_events(self.consumer.client()) {
                break;
            }
        }
        self.listener().check()?;
        fatal_error(self.consumer.client())
    }

    /// For a command that asks and ends: a refused login comes back at once, and an outage after some seconds.
    pub fn retry_a_few_times<T>(
        &self,
        ask: impl Fn(Duration) -> Result<T, ServiceError>,
    ) -> Result<T, ServiceError> {
        retry_a_few_times(|timeout| self.serve().and_then(|()| ask(timeout)))
    }

    pub fn partitions_of(
        &self,
        topic: &str,
        timeout: Duration,
    ) -> Result<Partitions, ServiceError> {
        partitions_of(self.consumer.client(), self.listener(), topic, timeout)
    }

    pub fn all_partitions(&self, timeout: Duration) -> Result<Partitions, ServiceError> {
        let metadata = self.consumer.fetch_metadata(None, timeout);
        let metadata =
            metadata.map_err(|error| self.listener().explain("list the topics", &error))?;
        Ok(metadata.topics().iter().flat_map(listed).collect())
    }

    pub fn id(&self) -> Option<String> {
        self.consumer.client().fetch_cluster_id(Duration::ZERO)
    }

    /// Those of `partitions` that have a leader. A question about any other fails, and takes the whole request with it.
    pub fn with_leader(
        &self,
        partitions: &Partitions,
        timeout: Duration,
    ) -> Result<Partitions, ServiceError> {
        let mut led = Partitions::new();
        for topic in topics_of(partitions) {
            let metadata = self.consumer.fetch_metadata(Some(&topic), timeout);
            let metadata =
                metadata.map_err(|error| self.listener().explain("find the leaders", &error))?;
            let listed = metadata.topics().iter().flat_map(MetadataTopic::partitions);
            for partition in listed.filter(|partition| partition.leader() >= 0) {
                led.insert(Partition {
                    topic: Arc::clone(&topic),
                    number: partition.id(),
                });
            }
        }
        Ok(&led & partitions)
    }

    pub fn topic_ids(
        &self,
        topics: &TopicNames,
        timeout: Duration,
    ) -> Result<TopicIds, ServiceError> {
        let answer = admin::topic_ids(&self.consumer, topics, timeout).wait();
        answer.map_err(|error| self.listener().explain("describe the topics", &error))
    }

    /// The group's offsets, in whatever topic.
    pub fn committed(&self, timeout: Duration) -> Result<Committed, ServiceError> {
        let Some(group) = &self.group else {
            return Ok(Committed::default());
        };
        let answer = self.ask_coordinator(timeout, |client, timeout| {
            admin::group_offsets(client, group, None, timeout)
        })?;
        answer.map_err(|error| self.listener().explain("read the offsets", &error))
    }

    /// Fails while an open transaction has offsets for some of `partitions`, since those may yet be committed.
    pub fn check_stable(
        &self,
        partitions: &Partitions,
        timeout: Duration,
    ) -> Result<(), ServiceError> {
        let Some(group) = self.group.as_ref().filter(|_| !partitions.is_empty()) else {
            return Ok(());
        };
        let list = list_at(partitions, Offset::Invalid);
        // A transaction that has just been committed takes a moment to reach the group.
        for _ in 0..4 {
            let answer = self.ask_coordinator(timeout, |client, timeout| {
                admin::group_offsets(client, group, Some(&list), timeout)
            })?;
            match answer {
                Ok(_) => return Ok(()),
                Err(KafkaError::AdminOp(Code::UnstableOffsetCommit)) => {
                    thread::sleep(POLL_INTERVAL)
                }
                Err(error) => return Err(self.listener().explain("read the offsets", &error)),
            }
        }
        Err(ServiceError::Outage(format!(
            "group `{group}` has offsets in an open transaction; that of a copy that has crashed ends at its timeout"
        )))
    }

    pub fn group_exists(&self, timeout: Duration) -> Result<bool, ServiceError> {
        let Some(group) = &self.group else {
            return Ok(false);
        };
        let answer = self.ask_coordinator(timeout, |client, timeout| {
            admin::group_exists(client, group, timeout)
        })?;
        answer.map_err(|error| self.listener().explain("describe the group", &error))
    }

    /// Sends an admin request to the group's coordinator, on a client that is replaced when one fails. `send` is given
    /// that client and the timeout that the request must have.
    ///
    /// No such failure clears librdkafka's cache of coordinators, so after a broker's restart every request may time out.
    /// It also uses freed memory if the coordinator returns after a request's timeout, so a late one ends with its client.
    fn ask_coordinator<T>(
        &self,
        timeout: Duration,
        send: impl FnOnce(&Arc<BaseConsumer<Listener>>, Duration) -> AdminRequest<T>,
    ) -> Result<KafkaResult<T>, ServiceError> {
        const LONGEST_TIMEOUT: Duration = Duration::from_hours(1);
        // Another thread that asks meanwhile makes a client of its own, and so waits for nobody.
        let kept = self.admin_client.lock().unwrap().take();
        let client = kept.map_or_else(|| Self::connect(&self.config).map(Box::new), Ok)?;
        let answer = send(&client.consumer, LONGEST_TIMEOUT).poll(timeout);
        let answer = answer.unwrap_or(Err(KafkaError::AdminOp(Code::OperationTimedOut)));
        client.serve()?;
        if matches!(
            answer,
            Ok(_) | Err(KafkaError::AdminOp(Code::UnstableOffsetCommit))
        ) {
            *self.admin_client.lock().unwrap() = Some(client);
        }
        Ok(answer)
    }

    /// Under KIP-848 a static member cannot join until the session of the last one with its id has ended.
    pub fn instance_id_is_taken(&self) -> bool {
        matches!(
            self.consumer.client().fatal_error(),
            Some((Code::UnreleasedInstanceId, _))
        )
    }

    /// The offset at `position` in each of `partitions`. A specific position leaves out those that it does not name.
    pub fn offsets_at(
        &self,
        partitions: &Partitions,
        position: &Position,
        timeout: Duration,
    ) -> Result<Offsets, ServiceError> {
        let wanted = match position {
            _ if partitions.is_empty() => return Ok(Offsets::new()),
            Position::Earliest => Offset::Beginning,
            Position::Latest => Offset::End,
            Position::Time(millis) => Offset::Offset(*millis),
            Position::Specific(offsets) => return specific(partitions, offsets),
        };
        // Asked first, so that a record that arrives between the two questions is not passed over.
        let mut offsets = match position {
            Position::Time(_) => self.offsets_at(partitions, &Position::Latest, timeout)?,
            _ => Offsets::new(),
        };
        let answer = self
            .consumer
            .offsets_for_times(list_at(partitions, wanted), timeout);
        let found = answer.and_then(|list| offsets_in(&list));
        let found = found.map_err(|error| self.listener().explain("list the offsets", &error))?;
        offsets.extend(found);
        match partitions
            .iter()
            .find(|partition| !offsets.contains_key(partition))
        {
            Some(partition) => Err(ServiceError::Outage(format!(
                "the brokers give no offset for {partition}"
            ))),
            None => Ok(offsets),
        }
    }

    /// Commits without being a member, which the broker allows while the group has none. False if it has.
    pub fn commit_from_outside(
        &self,
        offsets: &Committed,
        give_up: impl Fn() -> bool,
    ) -> Result<bool, ServiceError> {
        for request in offsets.requests() {
            if !self.commit_and_wait(&request, &give_up)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn commit_and_wait(
        &self,
        request: &TopicPartitionList,
        give_up: impl Fn() -> bool,
    ) -> Result<bool, ServiceError> {
        let explain = |error| self.listener().explain("commit the offsets", &error);
        native::start_commit(self.consumer.client(), request).map_err(explain)?;
        while !give_up() {
            self.serve()?;
            match self.listener().commits.lock().unwrap().pop_front() {
                Some(Ok(_)) => return Ok(true),
                Some(Err(error)) => {
                    return match error.rdkafka_error_code() {
                        Some(
                            Code::UnknownMemberId
                            | Code::IllegalGeneration
                            | Code::StaleMemberEpoch,
                        ) => Ok(false),
                        Some(Code::RebalanceInProgress) => Ok(false),
                        _ => Err(explain(error)),
                    };
                }
                None => {}
            }
            thread::park_timeout(POLL_INTERVAL);
        }
        Err(ServiceError::Outage("no answer to a commit".into()))
    }

    /// Leaves the group, if that can be done by `deadline`.
    pub fn close(&self, deadline: Instant) {
        let started = Instant::now();
        if self.group.is_some() && self.consumer.close_queue().is_ok() {
            while !self.consumer.closed() && Instant::now() < deadline {
                let _ = self.serve();
                let rebalance = self.listener().rebalances.lock().unwrap().pop_front();
                match rebalance {
                    Some(Rebalance::Assign(_)) => {
                        drop(self.consumer.incremental_assign(&TopicPartitionList::new()))
                    }
                    Some(Rebalance::Revoke(all)) => {
                        drop(
                            self.consumer
                                .incremental_unassign(&list_at(&all, Offset::Invalid)),
                        );
                    }
                    None => thread::park_timeout(POLL_INTERVAL.min(started.elapsed())),
                }
            }
        }
    }
}

impl Drop for Cluster {
    /// Dropping a consumer that has not closed waits for the brokers, with no deadline. So another thread does that.
    fn drop(&mut self) {
        self.close(Instant::now() + Duration::from_millis(500));
        if self.group.is_none() || self.consumer.closed() {
            return;
        }
        let mut rest = Self {
            consumer: Arc::clone(&self.consumer),
            config: ClientConfig::new(),
            admin_client: Mutex::default(),
            group: self.group.clone(),
        };
        thread::spawn(move || {
            rest.close(Instant::now() + Duration::from_secs(3600));
            // After a fatal error it never closes, and is only destroyed. That may block too, so it happens here.
            rest.group = None;
            while Arc::strong_count(&rest.consumer) > 1 {
                thread::sleep(POLL_INTERVAL);
            }
        });
    }
}

pub fn not_created(error: KafkaError) -> ServiceError {
    ServiceError::Misconfigured(match error {
        // The error's own text would show the value.
        KafkaError::ClientConfig(_, why, ..) | KafkaError::ClientCreation(why) => {
            format!("Kafka's client: {why}")
        }
        error => format!("Kafka's client: {error}"),
    })
}

pub fn fatal_error(client: &Client<impl ClientContext>) -> Result<(), ServiceError> {
    client.fatal_error().map_or(Ok(()), |(code, reason)| {
        Err(ServiceError::Fatal(format!("{code}: {reason}")))
    })
}

/// Short at first, since a refused login is only seen between attempts.
pub fn timeout_of_attempt(attempt: u32) -> Duration {
    Duration::from_millis(500 << attempt.min(3))
}

pub fn retry_a_few_times<T>(
    ask: impl Fn(Duration) -> Result<T, ServiceError>,
) -> Result<T, ServiceError> {
    for attempt in 0..3 {
        match ask(timeout_of_attempt(attempt)) {
            Err(ServiceError::Outage(_)) => thread::sleep(POLL_INTERVAL * (attempt + 1)),
            answer => return answer,
        }
    }
    ask(timeout_of_attempt(3))
}

pub fn partitions_of(
    client: &Client<impl ClientContext>,
    listener: &Listener,
    topic: &str,
    timeout: Duration,
) -> Result<Partitions, ServiceError> {
    let explain = |error| listener.explain(&format!("find topic `{topic}`"), &error);
    let metadata = client
        .fetch_metadata(Some(topic), timeout)
        .map_err(explain)?;
    match metadata
        .topics()
        .iter()
        .find_map(MetadataTopic::error)
        .map(Code::from)
    {
        None => Ok(metadata.topics().iter().flat_map(listed).collect()),
        Some(Code::UnknownTopicOrPartition) => {
            let all = client.fetch_metadata(None, timeout).map_err(explain)?;
            let near =
                crate::settings::nearest(topic, all.topics().iter().map(MetadataTopic::name));
            let hint = near.map_or(String::new(), |near| format!("; did you mean `{near}`?"));
            Err(ServiceError::Misconfigured(format!(
                "topic `{topic}` does not exist{hint}"
            )))
        }
        Some(code) => Err(explain(KafkaError::MetadataFetch(code))),
    }
}

fn listed(topic: &MetadataTopic) -> impl Iterator<Item = Partition> {
    let name: Arc<str> = topic.name().into();
    topic.partitions().iter().map(move |partition| Partition {
        topic: Arc::clone(&name),
        number: partition.id(),
    })
}

fn specific(
    partitions: &Partitions,
    offsets: &BTreeMap<i32, i64>,
) -> Result<Offsets, ServiceError> {
    let find = |(number, offset): (&i32, &i64)| match partitions
        .iter()
        .find(|partition| partition.number == *number)
    {
        Some(partition) => Ok((partition.clone(), *offset)),
        None => Err(ServiceError::Misconfigured(format!(
            "an offset is given for partition {number}, which does not exist"
        ))),
    };
    offsets.iter().map(find).collect()
}
