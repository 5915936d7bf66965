//! The owner of flow control: one memory limit for the process, divided among the stages.
//!
//! A source waits while the input stage is full, and a worker while the output stage is.
//! Only the output stage is held by the sinks, so only a wait for it forces a flush.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, watch};

/// The bytes that each stage may take.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimits {
    /// What the sources' clients have fetched ahead.
    pub fetch: usize,
    /// Records that no worker has finished.
    pub input: usize,
    /// The rows that one worker is computing.
    pub work: usize,
    /// Encoded rows, and their records, until they are durable.
    pub output: usize,
    /// The records of partitions that wait for a schema change.
    pub waiting: usize,
    /// One worker's records and rows that wait for a lookup's retry. No job has both these and the last.
    pub retrying: usize,
    /// The rows of one record, which takes the whole output stage and a share of its own.
    pub record: usize,
}

impl MemoryLimits {
    /// Divides `total` in twentieths.
    pub fn new(total: usize, workers: usize) -> Self {
        /// More input than this would only wait.
        const INPUT_PER_WORKER: usize = 4 << 20;
        /// Positions in an arena or a chunk have 32 bits.
        const MAX_RECORD: usize = 1 << 30;
        let share = total / 20;
        Self {
            fetch: 2 * share,
            input: share.min(workers * INPUT_PER_WORKER),
            work: 3 * share / workers,
            output: 7 * share,
            waiting: 4 * share,
            retrying: 4 * share / workers,
            record: (10 * share).min(MAX_RECORD),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Input,
    Output,
    Waiting,
    Retrying,
}

#[derive(Debug)]
pub struct MemoryBudget {
    limits: MemoryLimits,
    /// Bytes, indexed by [`Stage`].
    used: Mutex<[usize; 4]>,
    /// Wakes sources, which block their threads.
    released: Condvar,
    /// Wakes the worker at the head of `output_queue`.
    output_released: Notify,
    /// Workers get output memory in turn, so that small requests cannot starve a large one.
    output_queue: tokio::sync::Mutex<()>,
    flush_requests: watch::Sender<usize>,
}

/// Bytes of one stage, which are given back when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: Arc<MemoryBudget>,
    stage: Stage,
    bytes: usize,
}

/// Makes the sinks flush at once, for as long as it lives.
pub struct FlushRequest<'a>(&'a MemoryBudget);

impl MemoryBudget {
    pub fn new(limits: MemoryLimits) -> Arc<Self> {
        Arc::new(Self {
            limits,
            used: Mutex::default(),
            released: Condvar::new(),
            output_released: Notify::new(),
            output_queue: tokio::sync::Mutex::default(),
            flush_requests: watch::Sender::new(0),
        })
    }

    pub fn limits(&self) -> &MemoryLimits {
        &self.limits
    }

    /// Counts records that have been read already. A source stays within the limit by [`Self::wait_for_input_room`].
    pub fn reserve_input(self: &Arc<Self>, bytes: usize) -> Reservation {
        self.reserve(Stage::Input, bytes)
    }

    /// Counts records that have been read already. Their partition is paused once [`Self::has_waiting_room`] is false.
    pub fn reserve_waiting(self: &Arc<Self>, bytes: usize) -> Reservation {
        self.reserve(Stage::Waiting, bytes)
    }

    /// Counts records that make way for more input while they wait for a retry. Each worker keeps to its own limit.
    pub fn reserve_retrying(self: &Arc<Self>, bytes: usize) -> Reservation {
        self.reserve(Stage::Retrying, bytes)
    }

    /// Waits for room, and makes the sinks flush meanwhile. A request past the limit gets the whole stage.
    pub async fn reserve_output(self: &Arc<Self>, bytes: usize) -> Reservation {
        let bytes = bytes.min(self.limits.output);
        let _turn = self.output_queue.lock().await;
        while self.used(Stage::Output) + bytes > self.limits.output {
            let _flush = self.request_flush();
            self.output_released.notified().await;
        }
        self.reserve(Stage::Output, bytes)
    }

    pub fn has_waiting_room(&self) -> bool {
        self.used(Stage::Waiting) < self.limits.waiting
    }

    pub fn is_input_half_full(&self) -> bool {
        self.used(Stage::Input) >= self.limits.input / 2
    }

    /// False if `timeout` ran out first, here and in the next two.
    pub fn wait_for_input_room(&self, timeout: Duration) -> bool {
        self.wait_until(timeout, |used| {
            used[Stage::Input as usize] < self.limits.input
        })
    }

    /// Waits until the workers have finished every record that they were given.
    pub fn wait_for_workers(&self, timeout: Duration) -> bool {
        self.wait_until(timeout, |used| with_workers(used) == 0)
    }

    /// Waits until no record is on its way to a sink.
    pub fn wait_for_sinks(&self, timeout: Duration) -> bool {
        self.wait_until(timeout, |used| {
            with_workers(used) + used[Stage::Output as usize] == 0
        })
    }

    pub fn request_flush(&self) -> FlushRequest<'_> {
        self.flush_requests.send_modify(|count| *count += 1);
        FlushRequest(self)
    }

    /// Returns once someone waits for the sinks.
    pub async fn flush_requested(&self) {
        let _ = self
            .flush_requests
            .subscribe()
            .wait_for(|count| *count > 0)
            .await;
    }

    fn used(&self, stage: Stage) -> usize {
        self.used.lock().unwrap()[stage as usize]
    }

    fn reserve(self: &Arc<Self>, stage: Stage, bytes: usize) -> Reservation {
        self.used.lock().unwrap()[stage as usize] += bytes;
        Reservation {
            budget: Arc::clone(self),
            stage,
            bytes,
        }
    }

    fn wait_until(&self, timeout: Duration, condition: impl Fn(&[usize; 4]) -> bool) -> bool {
        let used = self.used.lock().unwrap();
        let waited = self
            .released
            .wait_timeout_while(used, timeout, |used| !condition(used));
        condition(&waited.unwrap().0)
    }
}

fn with_workers(used: &[usize; 4]) -> usize {
    used[Stage::Input as usize] + used[Stage::Retrying as usize]
}

impl Reservation {
    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let released = self.bytes.saturating_sub(bytes);
        self.bytes -= released;
        self.budget.used.lock().unwrap()[self.stage as usize] -= released;
        self.budget.released.notify_all();
        if matches!(self.stage, Stage::Output) {
            self.budget.output_released.notify_one();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Drop for FlushRequest<'_> {
    fn drop(&mut self) {
        self.0.flush_requests.send_modify(|count| *count -= 1);
    }
}
