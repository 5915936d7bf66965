//! Admin requests on a client's own connections. The `rdkafka` crate has none of these three.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as c;
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{IsError, KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};

use crate::connector::kafka::committed::{Committed, CommittedOffset};
use crate::connector::kafka::identity::{OffsetMetadata, TopicId, TopicIds};
use crate::connector::kafka::listener::Listener;
use crate::delivery::Partition;

type SharedConsumer = Arc<BaseConsumer<Listener>>;

/// A consumer or a producer.
pub trait AnyClient: 'static {
    fn as_client(&self) -> &Client<Listener>;
}

impl AnyClient for BaseConsumer<Listener> {
    fn as_client(&self) -> &Client<Listener> {
        self.client()
    }
}

impl AnyClient for BaseProducer<Listener> {
    fn as_client(&self) -> &Client<Listener> {
        self.client()
    }
}

/// A request that is under way. Its answer comes by its timeout, if only as an error.
pub struct AdminRequest<T> {
    queue: *mut c::rd_kafka_queue_t,
    /// It is given only an event that answers this request and has no error.
    read: unsafe fn(*mut c::rd_kafka_event_t) -> KafkaResult<T>,
    timeout: Duration,
    _client: Arc<dyn AnyClient>,
}

impl<T> AdminRequest<T> {
    fn start(
        owner: &Arc<impl AnyClient>,
        timeout: Duration,
        read: unsafe fn(*mut c::rd_kafka_event_t) -> KafkaResult<T>,
        send: impl FnOnce(*mut c::rd_kafka_t, *mut c::rd_kafka_AdminOptions_t, *mut c::rd_kafka_queue_t),
    ) -> Self {
        let client = owner.as_client().native_ptr();
        // SAFETY: the client is alive, and `self` keeps it for as long as the queue. A request copies its options.
        let queue = unsafe {
            let queue = c::rd_kafka_queue_new(client);
            let options =
                c::rd_kafka_AdminOptions_new(client, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
            c::rd_kafka_AdminOptions_set_request_timeout(
                options,
                timeout.as_millis() as i32,
                ptr::null_mut(),
                0,
            );
            send(client, options, queue);
            c::rd_kafka_AdminOptions_destroy(options);
            queue
        };
        Self {
            queue,
            read,
            timeout,
            _client: owner.clone(),
        }
    }

    /// The answer, if it comes within `wait`.
    pub fn poll(&self, wait: Duration) -> Option<KafkaResult<T>> {
        // SAFETY: the queue is ours and gets only this request's answer, which is ours to release.
        unsafe {
            let event =
                NonNull::new(c::rd_kafka_queue_poll(self.queue, wait.as_millis() as i32))?.as_ptr();
            let answer = check(c::rd_kafka_event_error(event)).and_then(|()| (self.read)(event));
            c::rd_kafka_event_destroy(event);
            Some(answer)
        }
    }

    pub fn wait(self) -> KafkaResult<T> {
        self.poll(self.timeout)
            .unwrap_or(Err(KafkaError::AdminOp(Code::OperationTimedOut)))
    }
}

impl<T> Drop for AdminRequest<T> {
    fn drop(&mut self) {
        // SAFETY: the queue is ours, and the client is still alive. A late answer holds a reference of its own.
        unsafe { c::rd_kafka_queue_destroy(self.queue) }
    }
}

/// The ids of those of `topics` that exist. The answer is a broker's, and never comes from the client's cache.
pub fn topic_ids(
    client: &Arc<impl AnyClient>,
    topics: &BTreeSet<Arc<str>>,
    timeout: Duration,
) -> AdminRequest<TopicIds> {
    let names: Vec<_> = topics.iter().map(|topic| c_string(topic)).collect();
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    AdminRequest::start(client, timeout, read_topic_ids, |client, options, queue| {
        // SAFETY: the names outlive the calls, which copy them. The collection is ours to release.
        unsafe {
            let topics =
                c::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
            c::rd_kafka_DescribeTopics(client, topics, options, queue);
            c::rd_kafka_TopicCollection_destroy(topics);
        }
    })
}

unsafe fn read_topic_ids(event: *mut c::rd_kafka_event_t) -> KafkaResult<TopicIds> {
    let mut ids = TopicIds::new();
    let mut count = 0;
    // SAFETY: the event answers DescribeTopics, and owns all that is read from it.
    unsafe {
        let result = c::rd_kafka_event_DescribeTopics_result(event);
        let topics = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        for &topic in slice(topics, count) {
            match check_object(c::rd_kafka_TopicDescription_error(topic)) {
                Err(KafkaError::AdminOp(Code::UnknownTopicOrPartition)) => continue,
                checked => checked?,
            }
            let id = c::rd_kafka_TopicDescription_topic_id(topic);
            let high = c::rd_kafka_Uuid_most_significant_bits(id) as u64;
            let low = c::rd_kafka_Uuid_least_significant_bits(id) as u64;
            let name = text(c::rd_kafka_TopicDescription_name(topic));
            ids.insert(name, TopicId::new(u128::from(high) << 64 | u128::from(low)));
        }
    }
    Ok(ids)
}

/// The group's offsets in `stable`, or an error while a transaction has some pending there. Without `stable`, all its
/// offsets in whatever topic, as last committed.
pub fn group_offsets(
    consumer: &SharedConsumer,
    group: &str,
    stable: Option<&TopicPartitionList>,
    timeout: Duration,
) -> AdminRequest<Committed> {
    let group = c_string(group);
    AdminRequest::start(
        consumer,
        timeout,
        read_group_offsets,
        |client, options, queue| {
            // SAFETY: the name and the list outlive the calls, which copy them. The request is ours to release, and so
            // is an error, which may be null.
            unsafe {
                let error = c::rd_kafka_AdminOptions_set_require_stable_offsets(
                    options,
                    stable.is_some().into(),
                );
                c::rd_kafka_error_destroy(error);
                let partitions = stable.map_or(ptr::null_mut(), TopicPartitionList::ptr);
                let mut request =
                    c::rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), partitions);
                c::rd_kafka_ListConsumerGroupOffsets(client, &mut request, 1, options, queue);
                c::rd_kafka_ListConsumerGroupOffsets_destroy(request);
            }
        },
    )
}

unsafe fn read_group_offsets(event: *mut c::rd_kafka_event_t) -> KafkaResult<Committed> {
    let mut committed = Committed::default();
    let mut count = 0;
    // SAFETY: the event answers ListConsumerGroupOffsets, and owns all that is read from it. The list is checked.
    unsafe {
        let result = c::rd_kafka_event_ListConsumerGroupOffsets_result(event);
        let groups = c::rd_kafka_ListConsumerGroupOffsets_result_groups(result, &mut count);
        for &group in slice(groups, count) {
            check_object(c::rd_kafka_group_result_error(group))?;
            let Some(list) = c::rd_kafka_group_result_partitions(group).as_ref() else {
                continue;
            };
            for entry in slice(list.elems, list.cnt as usize) {
                check(entry.err)?;
                if entry.offset >= 0 {
                    let partition = Partition {
                        topic: text(entry.topic),
                        number: entry.partition,
                    };
                    let metadata =
                        OffsetMetadata::parse(slice(entry.metadata.cast(), entry.metadata_size));
                    committed.0.insert(
                        partition,
                        CommittedOffset {
                            offset: entry.offset,
                            metadata,
                        },
                    );
                }
            }
        }
    }
    Ok(committed)
}

/// Whether the coordinator knows the group.
pub fn group_exists(
    consumer: &SharedConsumer,
    group: &str,
    timeout: Duration,
) -> AdminRequest<bool> {
    let group = c_string(group);
    AdminRequest::start(
        consumer,
        timeout,
        read_group_exists,
        |client, options, queue| {
            // SAFETY: the name outlives the call, which copies it.
            unsafe {
                c::rd_kafka_DescribeConsumerGroups(client, &mut group.as_ptr(), 1, options, queue)
            }
        },
    )
}

unsafe fn read_group_exists(event: *mut c::rd_kafka_event_t) -> KafkaResult<bool> {
    const DEAD: c::rd_kafka_consumer_group_state_t =
        c::rd_kafka_consumer_group_state_t::RD_KAFKA_CONSUMER_GROUP_STATE_DEAD;
    let mut count = 0;
    // SAFETY: the event answers DescribeConsumerGroups, and owns all that is read from it.
    unsafe {
        let result = c::rd_kafka_event_DescribeConsumerGroups_result(event);
        let groups = c::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
        let Some(&group) = slice(groups, count).first() else {
            return Ok(false);
        };
        match check_object(c::rd_kafka_ConsumerGroupDescription_error(group)) {
            Ok(()) => Ok(c::rd_kafka_ConsumerGroupDescription_state(group) != DEAD),
            Err(KafkaError::AdminOp(Code::GroupIdNotFound)) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

fn check(code: c::rd_kafka_resp_err_t) -> KafkaResult<()> {
    if code.is_error() {
        Err(KafkaError::AdminOp(code.into()))
    } else {
        Ok(())
    }
}

/// `error` must be null or alive.
unsafe fn check_object(error: *const c::rd_kafka_error_t) -> KafkaResult<()> {
    // SAFETY: the call takes null for no error.
    check(unsafe { c::rd_kafka_error_code(error) })
}

/// `start` must be null, or point to `count` values that outlive the result.
unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: the caller vouches for it.
    unsafe { std::slice::from_raw_parts(start, count) }
}

/// `start` must be a C string.
unsafe fn text(start: *const c_char) -> Arc<str> {
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}

fn c_string(name: &str) -> CString {
    CString::new(name).expect("the client has taken this name as a C string before")
}
