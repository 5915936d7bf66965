//! librdkafka's in-process broker, for `enrichd demo`. It keeps only the last 5 MB of each partition.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::native;
use crate::error::ServiceError;

/// Listens on loopback for as long as it lives.
pub struct Broker {
    _owner: BaseProducer,
    address: String,
}

impl Broker {
    /// The records go to the partitions in turn.
    pub fn start<'a>(
        topic: &str,
        partitions: i32,
        records: impl Iterator<Item = &'a str>,
    ) -> Result<Self, ServiceError> {
        Self::fill(topic, partitions, records)
            .map_err(|error| ServiceError::Fatal(format!("the demo's broker: {error}")))
    }

    fn fill<'a>(
        topic: &str,
        partitions: i32,
        records: impl Iterator<Item = &'a str>,
    ) -> KafkaResult<Self> {
        let owner: BaseProducer = (ClientConfig::new().set("test.mock.num.brokers", "1"))
            .set("delivery.report.only.error", "true")
            .set("queue.buffering.max.messages", "0")
            .create()?;
        native::prepare_mock(owner.client());
        let address = {
            let mock = owner
                .client()
                .mock_cluster()
                .ok_or(KafkaError::ClientCreation("it did not start".into()))?;
            mock.create_topic(topic, partitions, 1)?;
            mock.bootstrap_servers()
        };
        for (record, partition) in records.zip((0..partitions).cycle()) {
            let record = BaseRecord::<(), _>::to(topic)
                .partition(partition)
                .payload(record);
            owner.send(record).map_err(|(error, _)| error)?;
        }
        // Otherwise the producer may not look for the topic until its next scan, a second later.
        owner
            .client()
            .fetch_metadata(Some(topic), Duration::from_secs(30))?;
        if !(0..300).any(|_| native::flush(owner.client(), Duration::from_millis(100))) {
            owner.flush(Duration::ZERO)?;
        }
        Ok(Self {
            _owner: owner,
            address,
        })
    }

    pub fn bootstrap_servers(&self) -> &str {
        &self.address
    }
}
