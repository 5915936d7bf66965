//! What becomes of a bad record: a dead letter, or the end of the run. The limits on dead letters are here too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::oneshot;

use super::flush::ChunkAck;
use super::outcome::{BadRecord, Halt};
use super::pending::{Finished, Pending};
use super::sink_task::SinkHandle;
use crate::error::ServiceError;
use crate::sink::{Chunk, DeadLetters, Target};
use crate::telemetry::{self, Counter};
use crate::value::{RecordError, RowKind, RowTag};

/// Shared by all workers.
pub struct BadRecords {
    dead_letters: Option<DeadLetters>,
    /// None also if the letters are written in a transaction with the rows.
    output: Option<SinkHandle>,
    set_aside: AtomicU64,
    written: Counter,
}

/// Records sorted by what becomes of them.
pub struct Sorted {
    /// These may be acknowledged once their rows and `letters` are durable.
    pub finished: Finished,
    pub letters: Chunk,
    /// The bad record that may not become a dead letter, with its index. It and all after it are not finished.
    pub stop: Option<(u32, BadRecord)>,
}

pub struct LettersInFlight {
    ack: oneshot::Receiver<ChunkAck>,
    count: usize,
    written: Counter,
}

impl BadRecords {
    pub fn new(dead_letters: Option<DeadLetters>, output: Option<SinkHandle>) -> Self {
        Self {
            dead_letters,
            output,
            set_aside: AtomicU64::new(0),
            written: letters_written(),
        }
    }

    pub fn stop_the_run(&self) -> bool {
        self.dead_letters.is_none()
    }

    /// The first bad record, if there are no dead letters.
    pub fn first_stop(&self, pending: &Pending) -> Option<BadRecord> {
        let (record, (_, error)) = pending.errors.first_key_value()?;
        self.stop_the_run()
            .then(|| BadRecord::new(&pending.batch, *record, error.clone(), None))
    }

    /// Must be called in the order of each partition's records, since it counts the bad ones in a row.
    /// The records in `lettered` have been sorted before, and get no second letter.
    pub fn sort(&self, pending: &Pending, lettered: &BTreeSet<u32>) -> Sorted {
        let Pending {
            batch,
            records,
            errors,
            ..
        } = pending;
        let mut letters = Chunk::new(Arc::clone(batch), records.clone(), Target::DeadLetters, 0);
        let mut finished = Vec::new();
        let mut stop = None;
        for (lease, run) in batch.runs(records.clone()) {
            let mut in_a_row = lease.bad_in_a_row();
            let mut next = run.start;
            let mut end = run.end;
            for (&record, (stage, error)) in errors.range(run.clone()) {
                if record > next {
                    in_a_row = 0;
                }
                next = record;
                let is_new = !lettered.contains(&record);
                let format = match self.admit(in_a_row + 1, is_new) {
                    Admission::Letter(format) => format,
                    Admission::Stop { limit } => {
                        stop = Some((record, BadRecord::new(batch, record, error.clone(), limit)));
                        end = record;
                        break;
                    }
                };
                let tag = RowTag {
                    record,
                    kind: RowKind::Insert,
                };
                if is_new {
                    let _ = letters.push(tag, |out| {
                        format.write(&lease.partition, &batch.record(record), stage, error, out);
                        Ok(0)
                    });
                }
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
        if !letters.is_empty() {
            tracing::warn!("bad records are being set aside; each dead letter says why");
        }
        Sorted {
            finished,
            letters,
            stop,
        }
    }

    fn admit(&self, in_a_row: u64, is_new: bool) -> Admission<'_> {
        let Some(letters) = &self.dead_letters else {
            return Admission::Stop { limit: None };
        };
        let in_all = self
            .set_aside
            .fetch_add(u64::from(is_new), Ordering::Relaxed)
            + 1;
        let limit = match letters.stop_at {
            Some(limit) if is_new && in_all >= limit => format!(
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

    pub async fn submit(&self, letters: Chunk) -> Option<LettersInFlight> {
        let output = self.output.as_ref().filter(|_| !letters.is_empty())?;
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
    pub async fn durable(self) -> Result<(), Halt> {
        let refused = self.ack.await.map_err(|_| Halt::WriterGone)?;
        if let Some((_, error)) = refused.first() {
            return Err(letter_refused(error).into());
        }
        self.written.inc_by(self.count as u64);
        Ok(())
    }
}

pub fn letters_written() -> Counter {
    telemetry::counter("records_bad", "Records that became dead letters", &[])
}

pub fn letter_refused(error: &RecordError) -> ServiceError {
    ServiceError::Fatal(format!("a dead letter was refused: {}", error.cause()))
}
