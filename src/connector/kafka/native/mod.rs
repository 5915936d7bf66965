//! The few calls into librdkafka that the `rdkafka` crate lacks, or makes too slowly.
#![allow(unsafe_code)]

pub mod admin;
mod groupless;
mod records;

use std::ffi::CStr;
use std::ptr;
use std::sync::Arc;

pub use groupless::PartitionFetch;
use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::error::{IsError, KafkaError, KafkaResult};
use rdkafka::{ClientContext, TopicPartitionList};
pub use records::{Fetched, Message, RecordQueue};

pub fn has_events(client: &Client<impl ClientContext>) -> bool {
    // SAFETY: the client is alive, and the queue's handle is ours to release.
    unsafe {
        let queue = c::rd_kafka_queue_get_main(client.native_ptr());
        let length = c::rd_kafka_queue_length(queue);
        c::rd_kafka_queue_destroy(queue);
        length > 0
    }
}

/// The answer comes to the context's `commit_callback`. The crate's own asynchronous commit never reports one.
pub fn start_commit(
    client: &Client<impl ClientContext>,
    offsets: &TopicPartitionList,
) -> KafkaResult<()> {
    // SAFETY: the client and the list are alive, and the list is copied. The queue's handle is ours to release.
    let error = unsafe {
        let queue = c::rd_kafka_queue_get_main(client.native_ptr());
        let error = c::rd_kafka_commit_queue(
            client.native_ptr(),
            offsets.ptr(),
            queue,
            None,
            ptr::null_mut(),
        );
        c::rd_kafka_queue_destroy(queue);
        error
    };
    if error.is_error() {
        Err(KafkaError::ConsumerCommit(error.into()))
    } else {
        Ok(())
    }
}

/// What the group calls this consumer. None while it is in no generation of the group.
pub fn member_id(client: &Client<impl ClientContext>) -> Option<Arc<str>> {
    // SAFETY: the client is alive. The metadata is checked, owns its id, and is ours to release.
    unsafe {
        let metadata = c::rd_kafka_consumer_group_metadata(client.native_ptr());
        if metadata.is_null() {
            return None;
        }
        let id = CStr::from_ptr(c::rd_kafka_consumer_group_metadata_member_id(metadata));
        let generation = c::rd_kafka_consumer_group_metadata_generation_id(metadata);
        let id = (generation > 0 && !id.is_empty()).then(|| id.to_string_lossy().into());
        c::rd_kafka_consumer_group_metadata_destroy(metadata);
        id
    }
}

/// Lets the first member of a group start at once, and admin requests find a controller, on the mock broker that
/// `client` owns.
pub fn prepare_mock(client: &Client<impl ClientContext>) {
    // SAFETY: the client is alive, and so is its mock cluster if it has one.
    unsafe {
        let cluster = c::rd_kafka_handle_mock_cluster(client.native_ptr());
        if !cluster.is_null() {
            c::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
            c::rd_kafka_mock_set_controller_id(cluster, 1);
        }
    }
}

/// Sends what a producer holds, and returns as soon as all is acknowledged. The crate's own flush sleeps in steps.
pub fn flush(client: &Client<impl ClientContext>, timeout: std::time::Duration) -> bool {
    // SAFETY: the client is alive.
    !unsafe { c::rd_kafka_flush(client.native_ptr(), timeout.as_millis() as i32) }.is_error()
}
