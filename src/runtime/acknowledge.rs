//! The end of a record's way: it is acknowledged once every sink has its rows, and any dead letter is durable.

use std::collections::BTreeSet;

use tokio::sync::{mpsc, oneshot};

use super::bad_records::{BadRecords, LettersInFlight};
use super::exactly_once::CommitterHandle;
use super::flush::ChunkAck;
use super::outcome::{RunError, RunOutcome};
use super::pending::{Finished, Pending};

/// Records whose rows the at-least-once sinks have been given.
pub struct Submitted {
    pub pending: Pending,
    pub acks: Vec<oneshot::Receiver<ChunkAck>>,
}

/// The next records, once their rows are durable or refused. None if there are no more, or a sink has given up.
async fn next_written(
    submitted: &mut mpsc::UnboundedReceiver<Submitted>,
    outcome: &RunOutcome,
) -> Option<Pending> {
    let Submitted { mut pending, acks } = submitted.recv().await?;
    for ack in acks {
        let Ok(refused) = ack.await else {
            outcome.failed().await;
            return None;
        };
        for (record, error) in refused {
            pending.refuse(record, error);
        }
    }
    Some(pending)
}

/// Takes one worker's records in their order. It returns when there are no more, or at a record that stops the run,
/// and in either case only after the letters in flight are durable.
pub async fn acknowledge(
    mut submitted: mpsc::UnboundedReceiver<Submitted>,
    bad_records: &BadRecords,
    outcome: &RunOutcome,
) {
    let (with_letters, mut awaiting_letters) =
        mpsc::unbounded_channel::<(Pending, Finished, LettersInFlight)>();
    let rows = async move {
        while let Some(pending) = next_written(&mut submitted, outcome).await {
            let sorted = bad_records.sort(&pending, &BTreeSet::new());
            let letters = bad_records.submit(sorted.letters).await;
            let stops = sorted.stop.is_some();
            if let Some((_, bad_record)) = sorted.stop {
                outcome.fail(RunError::BadRecord(bad_record));
            }
            match letters {
                Some(letters) => drop(with_letters.send((pending, sorted.finished, letters))),
                None => pending.acknowledge(sorted.finished),
            }
            if stops {
                return;
            }
        }
    };
    let letters = async {
        while let Some((pending, finished, letters)) = awaiting_letters.recv().await {
            match letters.durable().await {
                Ok(()) => pending.acknowledge(finished),
                Err(halt) => outcome.halt(halt).await,
            }
        }
    };
    tokio::join!(rows, letters);
}

/// Takes the place of [`acknowledge`] in a job with exactly-once sinks, whose committer does the rest.
pub async fn forward(
    mut submitted: mpsc::UnboundedReceiver<Submitted>,
    committer: &CommitterHandle,
    bad_records: &BadRecords,
    outcome: &RunOutcome,
) {
    while let Some(pending) = next_written(&mut submitted, outcome).await {
        // The committer would find it only at its next flush, which this forces.
        let stop = bad_records.first_stop(&pending);
        let stops = stop.is_some();
        if let Some(bad_record) = stop {
            outcome.fail(RunError::BadRecord(bad_record));
        }
        if !committer.submit(pending) || stops {
            return;
        }
    }
}
