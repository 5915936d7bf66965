//! One consumer per cluster and group, whatever tables it serves: two would each see half of a topic.

use std::sync::Arc;
use std::time::Duration;

use super::cluster::Cluster;
use super::fetch::{self, FetchSizes};
use super::options::*;
use super::partitions::Partitions;
use super::properties::{Properties, Role};
use super::sink::{PRODUCER, TopicSink};
use super::subscription::{Position, Subscription, Topics, topic_name};
use super::transactions::Transactions;
use crate::error::ServiceError;
use crate::plan::Table;
use crate::settings::{ConfigError, Options};
use crate::sink::{ExactlyOnceSinks, Output};

const CONSUMER: Role = Role {
    defaults: &[
        // The queue must be filled again before it runs dry.
        ("fetch.queue.backoff.ms", "2"),
        // Other requests, and partitions that became ready meanwhile, wait behind an idle fetch.
        ("fetch.wait.max.ms", "100"),
        // A new client waits for half of this between its first connections, and a start makes several clients.
        ("reconnect.backoff.ms", "20"),
        ("check.crcs", "true"),
    ],
    fixed: &[
        (
            "enable.auto.commit",
            "false",
            "offsets are committed only after the flush",
        ),
        (
            "auto.commit.enable",
            "false",
            "offsets are committed only after the flush",
        ),
        (
            "enable.auto.offset.store",
            "false",
            "offsets are committed only after the flush",
        ),
        (
            "enable.partition.eof",
            "true",
            "it moves the offset past a transaction's marker",
        ),
        (
            "allow.auto.create.topics",
            "false",
            "a source topic that does not exist is reported",
        ),
        (
            "partition.assignment.strategy",
            "cooperative-sticky",
            "rebalancing is always cooperative",
        ),
    ],
    declared: &[
        "bootstrap.servers",
        "group.id",
        "group.protocol",
        "session.timeout.ms",
        "auto.offset.reset",
        "auto.commit.interval.ms",
    ],
    no_effect: &[],
    renamed: &[("request.timeout.ms", "socket.timeout.ms")],
};

#[derive(Clone)]
pub struct Group {
    pub(super) id: Result<String, ConfigError>,
    pub(super) properties: Properties,
    /// The same properties, as the producer of dead letters takes them.
    producer: Properties,
    pub(super) policy: Policy,
    pub(super) subscriptions: Vec<Subscription>,
    /// Empty until [`Self::feed`] has named them.
    pub(super) exactly_once: ExactlyOnceSinks,
    /// Set if sinks are written exactly once. Every commit then goes through it.
    pub(super) transactions: Option<Arc<Transactions>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Policy {
    pub kip_848: bool,
    pub session_timeout: Duration,
    pub commit_interval: Duration,
    pub discovery_interval: Option<Duration>,
    /// `auto.offset.reset`, if it is set. The inner None is `none`.
    pub reset: Option<Option<Position>>,
}

/// `tables` are the plan's sources, in their order. `memory` is for what all of the groups fetch ahead.
pub fn configure_groups(
    tables: &[(&Table, &Options)],
    memory: usize,
    workers: usize,
) -> Result<Vec<Group>, ConfigError> {
    let mut groups: Vec<Group> = Vec::new();
    for (source, (table, options)) in tables.iter().enumerate() {
        let new = Group::configure(Subscription::configure(source, table, options)?, options)?;
        let is_same = |old: &&mut Group| {
            matches!((&old.id, &new.id), (Ok(old), Ok(new)) if old == new)
                && old.properties.servers() == new.properties.servers()
        };
        match groups.iter_mut().find(is_same) {
            Some(group) => group.merge(new).map_err(|why| {
                options
                    .error(&GROUP_ID, why)
                    .help("make them agree, or give each table a group of its own")
            })?,
            None => groups.push(new),
        }
    }
    let memory = memory / groups.len().max(1);
    for group in &mut groups {
        fetch::set_defaults(&mut group.properties, memory, workers);
    }
    Ok(groups)
}

impl Group {
    fn configure(subscription: Subscription, options: &Options) -> Result<Self, ConfigError> {
        let id = options
            .get::<String>(&GROUP_ID)
            .and_then(|id| match id.trim() {
                "" => Err(options
                    .error(&GROUP_ID, format!("`{}` is empty", GROUP_ID.name))
                    .help(GROUP_ID.doc)),
                _ => Ok(id),
            });
        let policy = Policy {
            kip_848: options.get::<String>(&GROUP_PROTOCOL)? == "consumer",
            session_timeout: options.get(&SESSION_TIMEOUT)?,
            commit_interval: options.get(&COMMIT_INTERVAL)?,
            discovery_interval: Some(options.get::<Duration>(&DISCOVERY_INTERVAL)?)
                .filter(|every| !every.is_zero()),
            reset: options
                .maybe::<String>(&OFFSET_RESET)?
                .map(|reset| match reset.as_str() {
                    "earliest" => Some(Position::Earliest),
                    "latest" => Some(Position::Latest),
                    _ => None,
                }),
        };
        if !(1..=3600).contains(&policy.session_timeout.as_secs()) {
            return Err(options.error(
                &SESSION_TIMEOUT,
                "the session timeout must be from a second to an hour",
            ));
        }
        let properties = Properties::translate(options, &CONSUMER)?;
        let producer = Properties::translate(options, &PRODUCER)?;
        Ok(Self {
            id,
            properties,
            producer,
            policy,
            subscriptions: vec![subscription],
            exactly_once: ExactlyOnceSinks::default(),
            transactions: None,
        })
    }

    fn merge(&mut self, mut other: Self) -> Result<(), String> {
        let new = other.subscriptions.remove(0);
        let differ = |old: &Subscription, what: &str| {
            Err(format!(
                "tables `{}` and `{}` share a consumer group, and differ in {what}",
                old.table, new.table
            ))
        };
        if let Some(name) = self.properties.difference(&other.properties) {
            return differ(&self.subscriptions[0], &format!("`properties.{name}`"));
        }
        if self.policy != other.policy {
            let what = "the group protocol, session timeout, offset reset, commit interval or discovery interval";
            return differ(&self.subscriptions[0], what);
        }
        for old in self
            .subscriptions
            .iter()
            .filter(|old| old.topics.may_overlap(&new.topics))
        {
            if self.start_of(old) != self.start_of(&new) || old.end != new.end {
                return differ(old, "where they start or end on a topic that both read");
            }
        }
        other
            .properties
            .notes
            .retain(|note| !self.properties.notes.contains(note));
        self.properties.notes.append(&mut other.properties.notes);
        self.subscriptions.push(new);
        Ok(())
    }

    /// Where a group without offsets starts, unless it must not.
    pub(super) fn start_of(&self, subscription: &Subscription) -> Option<Position> {
        subscription.start.clone().or_else(|| {
            self.policy
                .reset
                .clone()
                .unwrap_or(Some(Position::Earliest))
        })
    }

    pub(super) fn subscription_to(&self, topic: &str) -> Option<&Subscription> {
        self.subscriptions
            .iter()
            .find(|subscription| subscription.topics.contains(topic))
    }

    pub(super) fn reads(&self, topic: &str) -> bool {
        self.subscription_to(topic).is_some()
    }

    /// Where to go on after offsets are lost, if the job accepts that.
    pub(super) fn reset(&self) -> Option<&Position> {
        self.policy.reset.as_ref()?.as_ref()
    }

    pub fn id(&self) -> Result<&str, ConfigError> {
        self.id.as_deref().map_err(ConfigError::clone)
    }

    pub(super) fn name(&self) -> &str {
        self.id.as_deref().unwrap_or_default()
    }

    pub(super) fn heartbeat_interval(&self) -> Duration {
        let given = self
            .properties
            .number("heartbeat.interval.ms")
            .map(|millis| Duration::from_millis(millis as u64));
        // A member hears of a rebalance with its next heartbeat.
        given
            .unwrap_or(Duration::from_secs(1))
            .min(self.policy.session_timeout / 3)
    }

    /// How long a revoked partition may take to drain. The group waits for no longer than `max.poll.interval.ms`.
    pub(super) fn revoke_timeout(&self) -> Duration {
        self.policy.session_timeout.min(self.poll_interval() / 2)
    }

    fn poll_interval(&self) -> Duration {
        let millis = self
            .properties
            .number("max.poll.interval.ms")
            .unwrap_or(300_000);
        Duration::from_millis(millis as u64).max(self.policy.session_timeout)
    }

    /// Divides each fetch among some of the topics' `partitions`, so that their turns are short.
    pub(super) fn share_fetches(&mut self, partitions: usize) -> FetchSizes {
        let sizes = FetchSizes::new(&self.properties, partitions);
        self.properties
            .set(fetch::PARTITION_BYTES, sizes.partition_bytes);
        sizes
    }

    pub(super) fn connect(&self) -> Result<Cluster, ServiceError> {
        let Policy {
            kip_848,
            session_timeout,
            discovery_interval,
            ..
        } = self.policy;
        let mut config = self.properties.client_config()?;
        if let Ok(id) = &self.id {
            config.set("group.id", id);
        }
        // The poller applies the user's choice itself, so that it can name what was lost.
        config.set("auto.offset.reset", "error");
        if kip_848 {
            config.set("group.protocol", "consumer");
            config
                .remove("partition.assignment.strategy")
                .remove("heartbeat.interval.ms");
        } else {
            config.set("group.protocol", "classic");
            config.set(
                "session.timeout.ms",
                session_timeout.as_millis().to_string(),
            );
            config.set(
                "heartbeat.interval.ms",
                self.heartbeat_interval().as_millis().to_string(),
            );
            config.set(
                "max.poll.interval.ms",
                self.poll_interval().as_millis().to_string(),
            );
        }
        if config.get("topic.metadata.refresh.interval.ms").is_none() {
            let millis = discovery_interval
                .map_or(3_600_000, |every| every.as_millis().clamp(100, 3_600_000));
            config.set("topic.metadata.refresh.interval.ms", millis.to_string());
        }
        // librdkafka wants these in order, and Java does not.
        let number = |name| self.properties.number(name).unwrap_or_default();
        config.set(
            "message.max.bytes",
            number("fetch.max.bytes").clamp(1000, 1_000_000).to_string(),
        );
        config.set(
            "fetch.max.bytes",
            number("fetch.max.bytes").max(1000).to_string(),
        );
        Cluster::connect(&config)
    }

    /// The partitions that the tables read. A topic that is named must exist.
    pub(super) fn partitions(
        &self,
        cluster: &Cluster,
        timeout: Duration,
    ) -> Result<Partitions, ServiceError> {
        let mut partitions = Partitions::new();
        for subscription in &self.subscriptions {
            if let Topics::Named(names) = &subscription.topics {
                for name in names {
                    partitions.extend(cluster.partitions_of(name, timeout)?);
                }
            }
        }
        partitions.extend(self.matching_partitions(cluster, timeout)?);
        Ok(partitions)
    }

    pub(super) fn matching_partitions(
        &self,
        cluster: &Cluster,
        timeout: Duration,
    ) -> Result<Partitions, ServiceError> {
        if self
            .subscriptions
            .iter()
            .all(|subscription| matches!(subscription.topics, Topics::Named(_)))
        {
            return Ok(Partitions::new());
        }
        let all = cluster.all_partitions(timeout)?;
        Ok(all
            .into_iter()
            .filter(|partition| self.reads(&partition.topic))
            .collect())
    }

    pub fn session_timeout(&self) -> Duration {
        self.policy.session_timeout
    }

    /// Dead letters that the job read again would pass for records.
    pub fn check_dead_letter_topic(&self, topic: &str) -> Result<(), ConfigError> {
        let topic = topic_name(topic)
            .map_err(|why| ConfigError::new(format!("dead-letter.topic: {why}")))?;
        let Some(Subscription { table, .. }) = self.subscription_to(&topic) else {
            return Ok(());
        };
        Err(ConfigError::new(format!(
            "table `{table}` reads `{topic}`, which is also dead-letter.topic"
        ))
        .help("choose a topic that the job does not read"))
    }

    /// On the same cluster, with the same login. It takes rows with an empty key, whose body is the payload.
    pub fn dead_letter_sink(&self, topic: &str) -> Box<dyn Output> {
        Box::new(TopicSink::for_dead_letters(topic, self.producer.clone()))
    }
}
