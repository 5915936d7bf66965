//! Admin requests to a group's coordinator, on a client that is replaced when one fails.
//!
//! librdkafka 2.16 keeps a coordinator in a cache that no such failure clears, so after a broker's restart every
//! request may time out. It also uses freed memory if a request times out in its hands and the coordinator then comes back.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::listener::Listener;
use super::native::{self, admin::AdminRequest};

/// The longest that librdkafka takes. A request that is late ends with its client instead.
const REQUEST_TIMEOUT: Duration = Duration::from_hours(1);

type SharedConsumer = Arc<BaseConsumer<Listener>>;

#[derive(Default)]
pub struct Coordinator {
    config: ClientConfig,
    client: Mutex<Option<SharedConsumer>>,
}

impl Coordinator {
    /// It connects at the first request.
    pub fn new(consumer: &ClientConfig) -> Self {
        let mut config = consumer.clone();
        config.remove("group.id");
        Self {
            config,
            client: Mutex::default(),
        }
    }

    /// `send` is given the client, and the timeout that the request must have.
    pub fn ask<T>(
        &self,
        timeout: Duration,
        send: impl FnOnce(&SharedConsumer, Duration) -> AdminRequest<T>,
    ) -> KafkaResult<T> {
        // Another thread that asks meanwhile makes a client of its own, and so waits for nobody.
        let kept = self.client.lock().unwrap().take();
        let client = match kept {
            Some(client) => client,
            None => Arc::new(
                self.config
                    .create_with_context(Listener::new(&self.config))?,
            ),
        };
        let answer = send(&client, REQUEST_TIMEOUT).poll(timeout);
        // Its logs and errors would pile up. The consumer hears of the same causes, and reports them.
        while native::has_events(client.client()) {
            client.poll(Duration::ZERO);
        }
        let answer = answer.ok_or(KafkaError::AdminOp(Code::OperationTimedOut))?;
        if matches!(
            answer,
            Ok(_) | Err(KafkaError::AdminOp(Code::UnstableOffsetCommit))
        ) {
            *self.client.lock().unwrap() = Some(client);
        }
        answer
    }
}
