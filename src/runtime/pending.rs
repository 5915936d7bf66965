//! Records that have been transformed and are not acknowledged yet.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::delivery::{Batch, Reservation};
use crate::sink::Chunk;
use crate::value::RecordError;

/// Bad records by their index in a batch, each with the stage that found it and its first error.
pub type RecordErrors = BTreeMap<u32, (&'static str, RecordError)>;

/// The records that may be acknowledged: a range for each run of a partition, with the number of bad records that it
/// ends in.
pub type Finished = Vec<(Range<u32>, u64)>;

pub struct Pending {
    pub batch: Arc<Batch>,
    pub records: Range<u32>,
    pub errors: RecordErrors,
    /// The rows for the exactly-once sinks, which get them last.
    pub chunks: Vec<Chunk>,
    /// A source takes the run for drained once this is let go, so an error must be reported before.
    pub _reservation: Reservation,
}

impl Pending {
    pub fn refuse(&mut self, record: u32, error: RecordError) {
        self.errors.entry(record).or_insert(("sink", error));
    }

    pub fn acknowledge(self, finished: Finished) {
        for (records, bad_in_a_row) in finished {
            self.batch.acknowledge(records, bad_in_a_row);
        }
    }
}
