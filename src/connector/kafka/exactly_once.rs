//! Which of a job's outputs share its transaction, and the refusal of what one transaction cannot cover.

use std::sync::Arc;
use std::time::Duration;

use super::group::Group;
use super::options::{
    GUARANTEE, SERVERS, TRANSACTION_INTERVAL, TRANSACTION_TIMEOUT, TRANSACTIONAL_ID_PREFIX,
};
use super::properties::Properties;
use super::sink::{TopicSink, TransactionalOutput, changes_of};
use super::transactions::Transactions;
use crate::plan::{Environment, Table};
use crate::settings::{ConfigError, Options};
use crate::sink::{Target, Transaction};

const OR_GIVE_UP: &str = "or set its `sink.delivery-guarantee` to `at-least-once`";

/// A Kafka sink that asks for exactly-once.
pub struct TransactionalSink<'a> {
    index: usize,
    table: &'a Table,
    options: &'a Options,
    sink: TopicSink,
}

impl<'a> TransactionalSink<'a> {
    /// None if the plan's sink at `index` is of another kind.
    pub fn configure(
        index: usize,
        table: &'a Table,
        connector: &str,
        options: &'a Options,
        environment: &Environment,
    ) -> Result<Option<Self>, ConfigError> {
        // A pipeline's sink has no columns, and is another connector of the same name.
        let Some(changes) = changes_of(connector).filter(|_| !table.columns.is_empty()) else {
            return Ok(None);
        };
        let sink = TopicSink::configure(table, options, environment, changes)?;
        Ok(sink.is_transactional().then_some(Self {
            index,
            table,
            options,
            sink,
        }))
    }

    /// `why` says what one transaction cannot cover, and `remedy` how to change that.
    pub fn refusal(&self, why: &str, remedy: &str) -> ConfigError {
        let message = format!(
            "table `{}` cannot be written exactly once: {why}",
            self.table.name
        );
        self.options
            .error(&GUARANTEE, message)
            .help(format!("{remedy}, {OR_GIVE_UP}"))
    }

    fn properties(&self) -> &Properties {
        self.sink.properties()
    }

    /// Flink's jobs set many minutes, to outlast a restart. Here that would only hold readers up after a crash.
    fn timeout(&self, group: &Group) -> Result<Duration, ConfigError> {
        let timeout: Duration = self.options.get(&TRANSACTION_TIMEOUT)?;
        if timeout < Duration::from_secs(1) {
            let message = "the transaction timeout must be at least a second";
            return Err(self.options.error(&TRANSACTION_TIMEOUT, message));
        }
        Ok(timeout.min(group.session_timeout()))
    }
}

impl Group {
    /// How many of the plan's sources it reads.
    pub fn tables(&self) -> usize {
        self.subscriptions.len()
    }

    /// Makes one transaction of `sinks`, of which there is at least one, the letters' topic and this group's offsets.
    pub fn share_transaction(
        &mut self,
        sinks: &[TransactionalSink<'_>],
        letter_topic: Option<&str>,
        environment: &Environment,
    ) -> Result<Transaction, ConfigError> {
        let first = &sinks[0];
        let mut topics = Vec::new();
        let mut timeout = Duration::MAX;
        let mut interval = Duration::MAX;
        let mut id_prefix = None;
        for member in sinks {
            self.check_member(member, first)?;
            timeout = timeout.min(member.timeout(self)?);
            interval = interval.min(member.options.get(&TRANSACTION_INTERVAL)?);
            id_prefix = id_prefix.or(member.options.maybe::<String>(&TRANSACTIONAL_ID_PREFIX)?);
            topics.push((Target::Sink(member.index), member.sink.clone()));
        }
        if let Some(topic) = letter_topic {
            if let Some(name) = self
                .properties
                .login()
                .difference(&first.properties().login())
            {
                return Err(first.refusal(
                    &format!("dead-letter.topic shares its transaction and uses the source's login, which differs in `properties.{name}`"),
                    "give the two tables one login, or use dead-letter.file",
                ));
            }
            let letters = TopicSink::for_dead_letters(topic, first.properties().clone());
            topics.push((Target::DeadLetters, letters));
        }

        let id_prefix = id_prefix.unwrap_or_else(|| self.id().unwrap_or("enrichd").to_owned());
        let properties = transactional(first.properties().clone(), &id_prefix, timeout);
        let transactions = Arc::new(Transactions::new(properties, environment.outage_timeout));
        self.transactions = Some(Arc::clone(&transactions));
        Ok(Transaction {
            output: Arc::new(TransactionalOutput {
                transactions,
                topics,
                id_prefix,
                interval,
                timeout,
            }),
            sinks: sinks.iter().map(|member| member.index).collect(),
            has_dead_letters: letter_topic.is_some(),
        })
    }

    fn check_member(
        &self,
        member: &TransactionalSink<'_>,
        first: &TransactionalSink<'_>,
    ) -> Result<(), ConfigError> {
        let theirs = member.properties().servers();
        let ours = self.properties.servers();
        if theirs != ours {
            return Err(member.refusal(
                &format!("it is at {theirs} and the consumer group at {ours}, and a transaction covers one cluster"),
                &format!("if they are one cluster, give both tables the same `{}`", SERVERS.name),
            ));
        }
        match member.properties().difference(first.properties()) {
            None => Ok(()),
            Some(name) => Err(member.refusal(
                &format!(
                    "it shares a producer with table `{}`, and they differ in `properties.{name}`",
                    first.table.name
                ),
                "make them agree",
            )),
        }
    }
}

fn transactional(mut properties: Properties, id_prefix: &str, timeout: Duration) -> Properties {
    let millis = timeout.as_millis();
    // The group fences a former owner, so the id only has to differ from that of every other process.
    let id = format!("{id_prefix}-{}", uuid::Uuid::new_v4().simple());
    properties.set("transactional.id", id);
    properties.set("transaction.timeout.ms", millis);
    // librdkafka wants these within the transaction's timeout.
    properties.set("delivery.timeout.ms", millis);
    properties.set("socket.timeout.ms", millis);
    properties.set("linger.ms", millis / 2);
    // After a new bootstrap librdkafka goes on waiting for the group's coordinator on a connection that it has given up.
    // A producer that fails is replaced instead.
    properties.set("metadata.recovery.strategy", "none");
    // A transaction that follows another closely is told to try again, and would wait for 100 ms.
    if properties.get("retry.backoff.ms").is_none() {
        properties.set("retry.backoff.ms", 5);
    }
    properties
}
