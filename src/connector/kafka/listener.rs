//! What librdkafka says on the side: logs, errors, rebalances, and the answers to commits and records. It is only
//! noted here, and acted on by whoever polls.

use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};

use super::partitions::{Offsets, Partitions, offsets_in, partitions_in};
use crate::error::ServiceError;

pub enum Rebalance {
    Assign(Partitions),
    Revoke(Partitions),
}

pub struct Listener {
    servers: String,
    /// The user has set `properties.debug`.
    verbose: bool,
    last_error: Mutex<Option<String>>,
    final_error: OnceLock<ServiceError>,
    pub rebalances: Mutex<VecDeque<Rebalance>>,
    pub commits: Mutex<VecDeque<KafkaResult<Offsets>>>,
    /// By the index that each record was sent with.
    pub undelivered: Mutex<Vec<(usize, Code)>>,
}

impl Listener {
    pub fn new(config: &ClientConfig) -> Self {
        Self {
            servers: config
                .get("bootstrap.servers")
                .unwrap_or_default()
                .to_owned(),
            verbose: config.get("debug").is_some(),
            last_error: Mutex::default(),
            final_error: OnceLock::new(),
            rebalances: Mutex::default(),
            commits: Mutex::default(),
            undelivered: Mutex::default(),
        }
    }

    /// Fails if an error has come that no retry can mend.
    pub fn check(&self) -> Result<(), ServiceError> {
        self.final_error.get().cloned().map_or(Ok(()), Err)
    }

    pub fn recent_error(&self) -> Option<String> {
        self.last_error.lock().unwrap().clone()
    }

    /// The brokers have answered, so an earlier error explains nothing any more.
    pub fn forget_error(&self) {
        *self.last_error.lock().unwrap() = None;
    }

    /// A failed request says little more than "timed out". The cause has come as an event.
    pub fn explain(&self, doing: &str, error: &KafkaError) -> ServiceError {
        let code = error.rdkafka_error_code();
        let what = code.map_or(error.to_string(), |code| code.to_string());
        match classify(
            code.unwrap_or(Code::Fail),
            &format!("cannot {doing} at {}: {what}", self.servers),
        ) {
            ServiceError::Outage(what) => self.check().err().unwrap_or_else(|| {
                match self.recent_error() {
                    Some(cause) if cause.contains("closed by peer") => {
                        ServiceError::Outage(format!(
                            "{what}: {cause}; if that goes on, check `properties.security.protocol`"
                        ))
                    }
                    Some(cause) => ServiceError::Outage(format!("{what}: {cause}")),
                    None => ServiceError::Outage(what),
                }
            }),
            error => error,
        }
    }
}

pub fn classify(code: Code, reason: &str) -> ServiceError {
    let is_misconfigured = match code {
        // These also come when a connection breaks during its handshake.
        Code::Authentication => !reason.contains("Local: "),
        Code::SSL | Code::BrokerTransportFailure => {
            reason.contains("SSL routines")
                && (reason.contains("certificate") || reason.contains("alert unknown ca"))
        }
        Code::SaslAuthenticationFailed
        | Code::UnsupportedSASLMechanism
        | Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed
        | Code::InvalidTransactionTimeout
        | Code::InconsistentGroupProtocol
        | Code::InvalidGroupId
        | Code::InvalidSessionTimeout
        | Code::UnsupportedAssignor
        | Code::UnsupportedVersion
        | Code::OffsetMetadataTooLarge
        | Code::InvalidCommitOffsetSize
        | Code::InvalidTopic => true,
        // `Code::Fatal` is left out: it only announces the error that the client then reports with its own code.
        Code::FencedInstanceId => {
            return ServiceError::Fatal(reason.to_owned());
        }
        _ => false,
    };
    if is_misconfigured {
        ServiceError::Misconfigured(reason.to_owned())
    } else {
        ServiceError::Outage(reason.to_owned())
    }
}

impl ClientContext for Listener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // A broker that hangs up, as one that wants another security.protocol does, is only logged.
        if facility == "FAIL" {
            *self.last_error.lock().unwrap() = message
                .split_once("]: ")
                .map(|(_thread, cause)| cause.to_owned());
        }
        if self.verbose || level as i32 <= RDKafkaLogLevel::Critical as i32 {
            tracing::info!(%facility, "librdkafka: {message}");
        } else {
            tracing::debug!(%facility, "librdkafka: {message}");
        }
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {error}: {reason}");
        let code = error.rdkafka_error_code().unwrap_or(Code::Fail);
        match classify(code, reason) {
            // It follows the error that has the cause.
            ServiceError::Outage(_) if code == Code::AllBrokersDown => {}
            ServiceError::Outage(reason) => *self.last_error.lock().unwrap() = Some(reason),
            error => drop(self.final_error.set(error)),
        }
    }
}

impl ConsumerContext for Listener {
    /// The group waits until the poller answers with an assign or unassign call.
    fn rebalance(
        &self,
        _: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        self.rebalances.lock().unwrap().push_back(match kind {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => {
                Rebalance::Assign(partitions_in(list))
            }
            _ => Rebalance::Revoke(partitions_in(list)),
        });
    }

    fn commit_callback(&self, result: KafkaResult<()>, list: &TopicPartitionList) {
        self.commits
            .lock()
            .unwrap()
            .push_back(result.and_then(|()| offsets_in(list)));
    }
}

impl ProducerContext for Listener {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        if let Err((error, _)) = result {
            self.undelivered
                .lock()
                .unwrap()
                .push((index, error.rdkafka_error_code().unwrap_or(Code::Fail)));
        }
    }
}
