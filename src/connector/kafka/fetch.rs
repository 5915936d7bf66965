//! How much a consumer fetches at once and ahead, within its share of the memory budget.

use super::properties::Properties;

const FETCH_BYTES: &str = "fetch.max.bytes";
pub const PARTITION_BYTES: &str = "max.partition.fetch.bytes";
const QUEUE_RECORDS: &str = "queued.min.messages";
const QUEUE_KILOBYTES: &str = "queued.max.messages.kbytes";

/// Smaller shares would make turns finer, and a single busy partition slower.
const MAX_PARTITIONS_IN_A_FETCH: usize = 8;

#[derive(Clone, Copy)]
pub struct FetchSizes {
    fetch_bytes: usize,
    pub partition_bytes: usize,
    queue_records: usize,
    queue_bytes: usize,
}

/// Sets what the job has left open. `memory` is for all that is fetched ahead.
pub fn set_defaults(properties: &mut Properties, memory: usize, workers: usize) {
    // The shared queue holds two turns, a third is being fetched, and each may end in a whole fetch.
    let queue_bytes = (memory / 4).clamp(64 << 10, 1 << 30);
    // A fetch is small, since it may grow twentyfold when it is unpacked.
    let fetch_bytes = (workers.min(4) * (512 << 10)).min(queue_bytes);
    for (name, value) in [
        (FETCH_BYTES, fetch_bytes),
        (QUEUE_RECORDS, workers.min(4) * 5000),
        (QUEUE_KILOBYTES, queue_bytes >> 10),
    ] {
        if properties.get(name).is_none() {
            properties.set(name, value);
        }
    }
}

impl FetchSizes {
    /// For topics with so many `partitions` in all.
    pub fn new(properties: &Properties, partitions: usize) -> Self {
        let number = |name| properties.number(name).map(|number| number.max(1));
        let fetch_bytes = number(FETCH_BYTES).unwrap_or(1);
        let shares = (partitions / 2).clamp(1, MAX_PARTITIONS_IN_A_FETCH);
        Self {
            fetch_bytes,
            partition_bytes: number(PARTITION_BYTES).unwrap_or(fetch_bytes.div_ceil(shares)),
            queue_records: number(QUEUE_RECORDS).unwrap_or(1),
            queue_bytes: number(QUEUE_KILOBYTES).unwrap_or(1) << 10,
        }
    }

    pub fn partitions_in_a_fetch(&self) -> usize {
        self.fetch_bytes.div_ceil(self.partition_bytes)
    }

    pub fn records_in_full_queue(&self, record_bytes: usize) -> usize {
        let by_size = self.queue_bytes.div_ceil(record_bytes.max(1));
        self.queue_records.min(by_size)
    }
}
