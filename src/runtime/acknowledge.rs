//! The end of a record's way: it is acknowledged once every sink has its rows, and any dead letter is durable.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::bad_records::{BadRecords, LettersInFlight, LettersLost, RecordErrors};
use super::flush::ChunkAck;
use super::outcome::{RunError, RunOutcome};
use crate::delivery::{Batch, Reservation};

/// Records whose rows the sinks have been given.
pub struct Submitted {
    pub batch: Arc<Batch>,
    pub records: Range<u32>,
    pub errors: RecordErrors,
    pub acks: Vec<oneshot::Receiver<ChunkAck>>,
    pub reservation: Reservation,
}

/// Records whose rows are durable. They are as in [`Sorted::finished`](super::bad_records::Sorted::finished).
struct Finished {
    batch: Arc<Batch>,
    runs: Vec<(Range<u32>, u64)>,
    _reservation: Reservation,
}

impl Finished {
    fn acknowledge(self) {
        for (records, bad_in_a_row) in self.runs {
            self.batch.acknowledge(records, bad_in_a_row);
        }
    }
}

/// Takes one worker's records in their order. It returns when there are no more, or at a record that stops the run,
/// and in either case only after the letters in flight are durable.
pub async fn acknowledge(
    mut submitted: mpsc::UnboundedReceiver<Submitted>,
    bad_records: &BadRecords,
    outcome: &RunOutcome,
) {
    let (with_letters, mut awaiting_letters) =
        mpsc::unbounded_channel::<(Finished, LettersInFlight)>();
    let rows = async move {
        while let Some(mut next) = submitted.recv().await {
            for ack in next.acks {
                let Ok(refused) = ack.await else {
                    return outcome.failed().await;
                };
                for (record, error) in refused {
                    next.errors.entry(record).or_insert(("sink", error));
                }
            }
            let sorted = bad_records
                .sort(&next.batch, next.records, &next.errors)
                .await;
            let stops = sorted.stop.is_some();
            // The error comes first, since the run may end as soon as the records are let go.
            if let Some(bad_record) = sorted.stop {
                outcome.fail(RunError::BadRecord(bad_record));
            }
            let finished = Finished {
                batch: next.batch,
                runs: sorted.finished,
                _reservation: next.reservation,
            };
            match sorted.letters {
                Some(letters) => drop(with_letters.send((finished, letters))),
                None => finished.acknowledge(),
            }
            if stops {
                return;
            }
        }
    };
    let letters = async {
        while let Some((finished, letters)) = awaiting_letters.recv().await {
            match letters.durable().await {
                Ok(()) => finished.acknowledge(),
                Err(LettersLost::Refused(error)) => outcome.fail(error),
                Err(LettersLost::WriterFailed) => outcome.failed().await,
            }
        }
    };
    tokio::join!(rows, letters);
}
