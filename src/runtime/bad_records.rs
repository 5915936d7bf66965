//! What becomes of a bad record: a dead letter, or the end of the run. The limits on dead letters are here too.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::oneshot;

use super::flush::ChunkAck;
use super::outcome::BadRecord;
use super::sink_task::SinkHandle;
use crate::delivery::Batch;
use crate::error::ServiceError;
use crate::sink::{Chunk, DeadLetters};
use crate::telemetry::{self, Counter};
use crate::value::{RecordError, RowKind, RowTag};

/// Bad records by their index in a batch, each with the stage that found it and its first error.
pub type RecordErrors = BTreeMap<u32, (&'static str, RecordError)>;

/// Shared by all workers.
pub struct BadRecords {
    dead_letters: Option<(SinkHandle, DeadLetters)>,
    set_aside: AtomicU64,
    written: Counter,
}

/// Records whose rows are durable, sorted by what became of them.
pub struct Sorted {
    /// The records that may be acknowledged once their letters are durable: a range for each run of a partition,
    /// with the number of bad records that it ends in.
    pub finished: Vec<(Range<u32>, u64)>,
    pub letters: Option<LettersInFlight>,
    /// The bad record that may not become a dead letter. It and all after it are not finished.
    pub stop: Option<BadRecord>,
}

pub struct LettersInFlight {
    ack: oneshot::Receiver<ChunkAck>,
    count: usize,
    written: Counter,
}

/// Why letters were not written.
pub enum LettersLost {
    Refused(ServiceError),
    /// Their writer has given up, and gives its own error.
    WriterFailed,
}

impl BadRecords {
    pub fn new(dead_letters: Option<(SinkHandle, DeadLetters)>) -> Self {
        Self {
            dead_letters,
            set_aside: AtomicU64::new(0),
            written: telemetry::counter("records_bad", "Records that became dead letters", &[]),
        }
    }

    pub fn stop_the_run(&self) -> bool {
        self.dead_letters.is_none()
    }

    /// Must be called in the order of each partition's records, since it counts the bad ones in a row.
    pub async fn sort(
        &self,
        batch: &Arc<Batch>,
        records: Range<u32>,
        errors: &RecordErrors,
    ) -> Sorted {
        let mut letters = Chunk::new(Arc::clone(batch), records.clone(), 0);
        let mut finished = Vec::new();
        let mut stop = None;
        for (lease, run) in batch.runs(records) {
            let mut in_a_row = lease.bad_in_a_row();
            let mut next = run.start;
            let mut end = run.end;
            for (&record, (stage, error)) in errors.range(run.clone()) {
                if record > next {
                    in_a_row = 0;
                }
                next = record;
                let format = match self.admit(in_a_row + 1) {
                    Admission::Letter(format) => format,
                    Admission::Stop { limit } => {
                        stop = Some(BadRecord::new(batch, record, error.clone(), limit));
                        end = record;
                        break;
                    }
                };
                let tag = RowTag {
                    record,
                    kind: RowKind::Insert,
                };
                let _ = letters.push(tag, |out| {
                    format.write(&lease.partition, &batch.record(record), stage, error, out);
                    Ok(0)
                });
                in_a_row += 1;
                next += 1;
            }
            if next < end {
                in_a_row = 0;
            }
            lease.set_bad_in_a_row(in_a_row);
            finished.push((run.start..end, in_a_row));
            if stop.is_some() {
                break;
            }
        }
        Sorted {
            finished,
            letters: self.submit(letters).await,
            stop,
        }
    }

    fn admit(&self, in_a_row: u64) -> Admission<'_> {
        let Some((_, letters)) = &self.dead_letters else {
            return Admission::Stop { limit: None };
        };
        let in_all = self.set_aside.fetch_add(1, Ordering::Relaxed) + 1;
        let limit = match letters.stop_at {
            Some(limit) if in_all >= limit => format!(
                "That makes {in_all} bad records, and chunjun.dirty-data.max-rows is {limit}."
            ),
            _ if in_a_row > letters.max_in_a_row => format!(
                "That makes {in_a_row} bad records in a row, and dead-letter.max-records is {}. A restart goes on counting: \
                 mend the job, raise the limit, or move on with `enrichd offsets --to`.",
                letters.max_in_a_row
            ),
            _ => return Admission::Letter(letters),
        };
        Admission::Stop { limit: Some(limit) }
    }

    async fn submit(&self, letters: Chunk) -> Option<LettersInFlight> {
        let (output, _) = self.dead_letters.as_ref().filter(|_| !letters.is_empty())?;
        tracing::warn!("bad records are being set aside; each dead letter says why");
        Some(LettersInFlight {
            count: letters.len(),
            ack: output.submit(letters).await,
            written: self.written.clone(),
        })
    }
}

enum Admission<'a> {
    Letter(&'a DeadLetters),
    /// The run stops: at this limit, or for want of a place for dead letters.
    Stop {
        limit: Option<String>,
    },
}

impl LettersInFlight {
    pub async fn durable(self) -> Result<(), LettersLost> {
        let refused = self.ack.await.map_err(|_| LettersLost::WriterFailed)?;
        if let Some((_, error)) = refused.first() {
            return Err(LettersLost::Refused(ServiceError::Fatal(format!(
                "a dead letter was refused: {}",
                error.cause()
            ))));
        }
        self.written.inc_by(self.count as u64);
        Ok(())
    }
}
