//! A producer, plain or transactional, and the answers to what it has sent.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer as _, PurgeConfig};
use rdkafka::{ClientConfig, TopicPartitionList};

use super::cluster::{fatal_error, not_created};
use super::listener::{Listener, classify};
use super::native;
use crate::error::ServiceError;

/// How long an answer may take before that counts as an outage.
pub const ACK_TIMEOUT: Duration = Duration::from_secs(5);

/// How long one write may go on looking for more refused rows, at an aborted transaction for each step.
const SEARCH_TIME: Duration = Duration::from_secs(1);

pub struct Producer {
    pub client: Arc<BaseProducer<Listener>>,
    pub is_transactional: bool,
    config: ClientConfig,
    /// When rows first went with a transaction that was aborted, since [`Self::begin`].
    restarted_at: Option<Instant>,
    has_undelivered: bool,
}

/// Why rows were not all written.
pub enum Interruption {
    /// A partition has gone to another copy, or the transaction cannot be committed as it is.
    RolledBack,
    Failed(ServiceError),
}

impl From<ServiceError> for Interruption {
    fn from(error: ServiceError) -> Self {
        Self::Failed(error)
    }
}

impl Producer {
    /// With a `transactional.id`, it first ends any transaction that an earlier producer of that id has left open.
    pub fn connect(config: &ClientConfig) -> Result<Self, ServiceError> {
        let producer = Self {
            client: config
                .create_with_context(Listener::new(config))
                .map(Arc::new)
                .map_err(not_created)?,
            is_transactional: config.get("transactional.id").is_some(),
            config: config.clone(),
            restarted_at: None,
            has_undelivered: false,
        };
        if producer.is_transactional {
            let started = producer.client.init_transactions(ACK_TIMEOUT);
            started.map_err(|error| producer.explain("start transactions", &error))?;
            producer.serve()?;
            producer.listener().forget_error();
        }
        Ok(producer)
    }

    pub fn listener(&self) -> &Listener {
        self.client.context()
    }

    pub fn explain(&self, doing: &str, error: &KafkaError) -> ServiceError {
        // The cause comes as an event.
        let _ = self.serve();
        self.listener().explain(doing, error)
    }

    pub fn serve(&self) -> Result<(), ServiceError> {
        while native::has_events(self.client.client()) {
            self.client.poll(Duration::ZERO);
        }
        self.listener().check()?;
        match self.client.client().fatal_error() {
            // No other process has this id, so only a timeout fences it.
            Some((Code::Fenced, _)) => Err(ServiceError::Outage(
                "the broker has aborted a transaction that outlasted its timeout".into(),
            )),
            // A new producer can go on with no duplicates.
            Some((code, reason)) if self.is_transactional => {
                Err(classify(code, &format!("{code}: {reason}")))
            }
            _ => fatal_error(self.client.client()),
        }
    }

    pub fn reach_brokers(&self, timeout: Duration) -> Result<(), ServiceError> {
        let listed = self.client.client().fetch_metadata(None, timeout);
        listed.map_err(|error| self.explain("list the topics", &error))?;
        self.serve()
    }

    /// False if some record is still without an answer after `timeout`.
    pub fn flush(&self, timeout: Duration) -> bool {
        native::flush(self.client.client(), timeout)
    }

    /// Stops waiting for the records that have no answer yet. They count as undelivered.
    pub fn purge(&self) {
        self.client.purge(PurgeConfig::default().queue().inflight());
        while !self.flush(Duration::from_millis(1)) {
            let _ = self.serve();
        }
    }

    /// The records that have failed since the last call, by the index that each was sent with.
    pub fn take_undelivered(&mut self) -> Vec<(usize, Code)> {
        let undelivered = std::mem::take(&mut *self.listener().undelivered.lock().unwrap());
        self.has_undelivered |= !undelivered.is_empty();
        undelivered
    }

    pub fn begin(&mut self) -> Result<(), ServiceError> {
        self.restarted_at = None;
        let begun = self.client.begin_transaction();
        begun.map_err(|error| self.explain("begin a transaction", &error))
    }

    /// While the group's coordinator is away, librdkafka's call ignores its timeout. So a thread of its own makes it.
    pub fn send_offsets(
        &self,
        requests: Vec<TopicPartitionList>,
        member: ConsumerGroupMetadata,
    ) -> KafkaResult<()> {
        let client = Arc::clone(&self.client);
        let (reply, answer) = mpsc::channel();
        let send = move || {
            let sent = requests.iter().try_for_each(|offsets| {
                client.send_offsets_to_transaction(offsets, &member, ACK_TIMEOUT)
            });
            drop(client);
            let _ = reply.send(sent);
        };
        // Without a thread there is no answer either.
        let _ = thread::Builder::new().name("offsets".into()).spawn(send);
        let no_answer = Err(KafkaError::Global(Code::OperationTimedOut));
        answer.recv_timeout(ACK_TIMEOUT).unwrap_or(no_answer)
    }

    pub fn abort(&self) -> Result<(), ServiceError> {
        let aborted = self.client.abort_transaction(ACK_TIMEOUT);
        aborted.map_err(|error| self.explain("abort a transaction", &error))
    }

    /// A refused batch spoils its transaction, and leaves a gap in the client's sequence numbers. The transaction that
    /// takes its place serves only to find the row at fault.
    pub fn restart(&mut self) -> Result<(), ServiceError> {
        let first = self.restarted_at.unwrap_or_else(Instant::now);
        self.abort()?;
        *self = Self::connect(&self.config)?;
        self.begin()?;
        self.restarted_at = Some(first);
        Ok(())
    }

    pub fn has_restarted(&self) -> bool {
        self.restarted_at.is_some()
    }

    /// The source's commits wait meanwhile, and without them it gives its partitions up.
    pub fn has_searched_long(&self) -> bool {
        self.restarted_at
            .is_some_and(|at| at.elapsed() > SEARCH_TIME)
    }

    /// False if a request may still be on its way, on a connection that has broken or with its answer given up.
    /// The broker would count it to the next transaction, unless a new producer has fenced this one.
    pub fn is_settled(&self) -> bool {
        self.serve().is_ok() && !self.has_undelivered && self.listener().recent_error().is_none()
    }
}
