use std::ffi::{CStr, CString, c_void};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::thread::{self, Thread};

use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{IsError, RDKafkaErrorCode};

use crate::connector::kafka::listener::Listener;
use crate::delivery::{Header, Partition, Record};

const MESSAGES_PER_CALL: usize = 500;
/// About this much is taken at a time, so that large records overshoot the pipeline's budget by little.
const BYTES_PER_CALL: usize = 1 << 20;

/// The fetched records, apart from the consumer's events. That allows the batch call, which would swallow a rebalance,
/// and lets a member serve its events without taking records: librdkafka stops fetching while this queue is full.
pub struct RecordQueue {
    pub(super) queue: *mut c::rd_kafka_queue_t,
    /// For the partitions whose turn it is. Between turns it passes all on to `queue`.
    turn: *mut c::rd_kafka_queue_t,
    pub(super) consumer: Arc<BaseConsumer<Listener>>,
    /// Messages in the next call.
    limit: usize,
    /// The mean of the last call.
    record_bytes: usize,
    _reader: Box<Thread>,
}

impl RecordQueue {
    /// A record that comes to an empty queue unparks the calling thread.
    pub fn new(consumer: Arc<BaseConsumer<Listener>>) -> Self {
        unsafe extern "C" fn wake(_: *mut c::rd_kafka_t, reader: *mut c_void) {
            // SAFETY: this is the boxed thread, which outlives the callback's registration.
            unsafe { &*reader.cast::<Thread>() }.unpark();
        }
        let reader = Box::new(thread::current());
        // SAFETY: the client is alive, and `self` keeps it and `reader` for as long as the queues.
        let new_queue = || unsafe {
            let queue = c::rd_kafka_queue_new(consumer.client().native_ptr());
            c::rd_kafka_queue_cb_event_enable(
                queue,
                Some(wake),
                ptr::from_ref(&*reader).cast_mut().cast(),
            );
            queue
        };
        Self {
            queue: new_queue(),
            turn: new_queue(),
            record_bytes: 0,
            consumer,
            limit: 1,
            _reader: reader,
        }
    }

    /// Must precede each assignment of the partition, since unassigning undoes it.
    pub fn attach(&self, partition: &Partition) {
        self.forward(partition, self.queue);
    }

    /// Lets `partitions` fetch although the queue is full. Their records are held back until the turn ends.
    pub fn begin_turn(&self, partitions: &[Partition]) {
        // SAFETY: the queue is ours, and null ends its forwarding.
        unsafe { c::rd_kafka_queue_forward(self.turn, ptr::null_mut()) };
        for partition in partitions {
            self.forward(partition, self.turn);
        }
    }

    pub fn end_turn(&self, partitions: &[Partition]) {
        // This moves the turn's records in one step, and comes first, so that no later record can overtake them.
        // SAFETY: both queues are ours.
        unsafe { c::rd_kafka_queue_forward(self.turn, self.queue) };
        for partition in partitions {
            self.attach(partition);
        }
    }

    /// The messages that wait to be taken.
    pub fn len(&self) -> usize {
        // SAFETY: the queue is ours.
        unsafe { c::rd_kafka_queue_length(self.queue) }
    }

    pub fn fetched_in_turn(&self) -> usize {
        // SAFETY: the queue is ours.
        unsafe { c::rd_kafka_queue_length(self.turn) }
    }

    pub fn next_take(&self) -> usize {
        self.limit
    }

    pub fn record_bytes(&self) -> usize {
        self.record_bytes
    }

    /// The partition's end as of its last fetch, or a negative number before the first.
    pub fn high_watermark(&self, partition: &Partition) -> i64 {
        let topic = topic_of(partition);
        let mut low = -1;
        let mut high = -1;
        // SAFETY: the client is alive, and the call only writes the two numbers.
        unsafe {
            let client = self.consumer.client().native_ptr();
            c::rd_kafka_get_watermark_offsets(
                client,
                topic.as_ptr(),
                partition.number,
                &mut low,
                &mut high,
            );
        }
        high
    }

    fn forward(&self, partition: &Partition, queue: *mut c::rd_kafka_queue_t) {
        let topic = topic_of(partition);
        // SAFETY: the client and our queues are alive. The partition's handle is checked, and ours to release.
        unsafe {
            let own = c::rd_kafka_queue_get_partition(
                self.consumer.client().native_ptr(),
                topic.as_ptr(),
                partition.number,
            );
            if !own.is_null() {
                c::rd_kafka_queue_forward(own, queue);
                c::rd_kafka_queue_destroy(own);
            }
        }
    }

    /// What is waiting, up to a limit. It does not block.
    pub fn take(&mut self) -> Fetched<'_> {
        let mut messages = Vec::<Message>::with_capacity(self.limit);
        // SAFETY: a `Message` is a non-null pointer, and the call writes as many of those as it returns, within the
        // capacity. `&mut self` rules out a concurrent call.
        unsafe {
            let count = c::rd_kafka_consume_batch_queue(
                self.queue,
                0,
                messages.as_mut_ptr().cast(),
                self.limit,
            );
            messages.set_len(count.max(0) as usize);
        }
        let emptied_the_queue = messages.len() < self.limit;
        if let Some(largest) = messages.iter().map(|message| message.raw().len).max() {
            self.limit = (BYTES_PER_CALL / (largest + 1)).clamp(1, MESSAGES_PER_CALL);
            let bytes: usize = messages.iter().map(|message| message.raw().len).sum();
            self.record_bytes = bytes / messages.len();
        }
        Fetched {
            messages,
            emptied_the_queue,
            _queue: self,
        }
    }
}

fn topic_of(partition: &Partition) -> CString {
    CString::new(partition.topic.as_bytes()).expect("the name came from a C string")
}

impl Drop for RecordQueue {
    fn drop(&mut self) {
        for queue in [self.turn, self.queue] {
            // SAFETY: the queue is ours, and the client is still alive. Callbacks run under the queue's lock, so none
            // runs after the first call.
            unsafe {
                c::rd_kafka_queue_cb_event_enable(queue, None, ptr::null_mut());
                c::rd_kafka_queue_destroy(queue);
            }
        }
    }
}

/// Messages, which must not outlive their client.
pub struct Fetched<'a> {
    messages: Vec<Message>,
    pub emptied_the_queue: bool,
    _queue: &'a RecordQueue,
}

impl Fetched<'_> {
    /// Neighbouring messages of one partition, with its topic and number.
    pub fn runs(&self) -> impl Iterator<Item = (&str, i32, &[Message])> {
        (self
            .messages
            .chunk_by(|a, b| (a.raw().rkt, a.raw().partition) == (b.raw().rkt, b.raw().partition)))
        .map(|run| (run[0].topic(), run[0].raw().partition, run))
    }
}

/// A record, or an event about its partition.
#[repr(transparent)]
pub struct Message(NonNull<c::rd_kafka_message_t>);

impl Message {
    #[inline]
    fn raw(&self) -> &c::rd_kafka_message_t {
        // SAFETY: the message is ours until it is dropped.
        unsafe { self.0.as_ref() }
    }

    fn topic(&self) -> &str {
        if self.raw().rkt.is_null() {
            return "";
        }
        // SAFETY: the message holds a reference to its topic, whose name is a C string.
        unsafe { CStr::from_ptr(c::rd_kafka_topic_name(self.raw().rkt)) }
            .to_str()
            .unwrap_or_default()
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.raw().offset
    }

    #[inline]
    pub fn error(&self) -> Option<RDKafkaErrorCode> {
        self.raw().err.is_error().then(|| self.raw().err.into())
    }

    /// An error's words, which are its payload.
    pub fn reason(&self) -> String {
        String::from_utf8_lossy(
            self.bytes(self.raw().payload, self.raw().len)
                .unwrap_or_default(),
        )
        .into_owned()
    }

    #[inline]
    pub fn record<'a>(&'a self, headers: &'a [Header]) -> Record<'a> {
        let raw = self.raw();
        let mut kind = c::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        // SAFETY: the message is alive.
        let (timestamp, epoch) = unsafe {
            (
                c::rd_kafka_message_timestamp(raw, &mut kind),
                c::rd_kafka_message_leader_epoch(raw),
            )
        };
        Record {
            context: None,
            offset: raw.offset,
            key: self.bytes(raw.key, raw.key_len),
            payload: self.bytes(raw.payload, raw.len),
            headers,
            timestamp: (timestamp != -1).then_some(timestamp),
            log_append_time: kind
                == c::rd_kafka_timestamp_type_t::RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME,
            leader_epoch: (epoch >= 0).then_some(epoch),
        }
    }

    /// Puts the headers in `out`, whose buffers it uses again, and returns how many there are.
    pub fn read_headers(&self, out: &mut Vec<Header>) -> usize {
        let mut headers = ptr::null_mut();
        let mut name = ptr::null();
        let mut value = ptr::null();
        let mut size = 0;
        // SAFETY: the message is alive, and owns the headers.
        if unsafe { c::rd_kafka_message_headers(self.0.as_ptr(), &mut headers) }.is_error() {
            return 0;
        }
        let mut count = 0;
        // SAFETY: as above. An index past the end is an error.
        while !unsafe {
            c::rd_kafka_header_get_all(headers, count, &mut name, &mut value, &mut size)
        }
        .is_error()
        {
            if out.len() == count {
                out.push(Header::default());
            }
            let (own_name, own_value) = &mut out[count];
            own_name.clear();
            // SAFETY: a header's name is a C string.
            own_name.push_str(&unsafe { CStr::from_ptr(name) }.to_string_lossy());
            match self.bytes(value, size) {
                Some(value) => value.clone_into(own_value.get_or_insert_default()),
                None => *own_value = None,
            }
            count += 1;
        }
        count
    }

    #[inline]
    fn bytes(&self, start: *const c_void, length: usize) -> Option<&[u8]> {
        // SAFETY: each caller passes a buffer of this message with its length.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
    }
}

impl Drop for Message {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the message is ours, and is not used again.
        unsafe { c::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}
