//! Fetching without a consumer group, which the `rdkafka` crate's `assign` needs.

use std::ffi::CString;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;

use super::records::RecordQueue;
use crate::connector::kafka::listener::Listener;
use crate::delivery::Partition;

/// A partition whose records go to a queue, until this is dropped.
pub struct PartitionFetch {
    topic: NonNull<c::rd_kafka_topic_t>,
    number: i32,
    _consumer: Arc<BaseConsumer<Listener>>,
}

impl PartitionFetch {
    /// The queue's client must have no `group.id`.
    pub fn start(
        records: &RecordQueue,
        partition: &Partition,
        offset: i64,
    ) -> Result<Self, RDKafkaErrorCode> {
        let name = CString::new(partition.topic.as_bytes()).expect("the name came from a C string");
        let client = records.consumer.client().native_ptr();
        // SAFETY: the client and the queue are alive, and the partition takes a reference of its own to the queue. The
        // topic's handle is checked, and ours to release.
        unsafe {
            let topic = c::rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut());
            let topic = NonNull::new(topic).ok_or_else(|| c::rd_kafka_last_error())?;
            if c::rd_kafka_consume_start_queue(
                topic.as_ptr(),
                partition.number,
                offset,
                records.queue,
            ) != 0
            {
                let error = c::rd_kafka_last_error();
                c::rd_kafka_topic_destroy(topic.as_ptr());
                return Err(error.into());
            }
            Ok(Self {
                topic,
                number: partition.number,
                _consumer: Arc::clone(&records.consumer),
            })
        }
    }
}

impl Drop for PartitionFetch {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, the partition was started with it, and the client is still alive.
        unsafe {
            c::rd_kafka_consume_stop(self.topic.as_ptr(), self.number);
            c::rd_kafka_topic_destroy(self.topic.as_ptr());
        }
    }
}
