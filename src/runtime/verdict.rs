use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::error::ServiceError;
use crate::source::{Batch, Control};
use crate::value::{Partition, RecordError};

/// Why a run ended early.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error(transparent)]
    Failed(#[from] ServiceError),
    #[error(transparent)]
    BadRecord(BadRecord),
}

#[derive(Debug, thiserror::Error)]
#[error("{partition} offset {offset}: {error}")]
pub struct BadRecord {
    pub partition: Partition,
    pub offset: i64,
    pub error: RecordError,
    /// The limit that kept it from becoming a dead letter.
    pub limit: Option<String>,
}

impl BadRecord {
    pub(super) fn new(
        batch: &Batch,
        record: u32,
        error: RecordError,
        limit: Option<String>,
    ) -> Self {
        Self {
            partition: batch.lease(record).partition.clone(),
            offset: batch.record(record).offset,
            error,
            limit,
        }
    }
}

/// Keeps the reason that the run will end with.
pub struct Verdict {
    control: Arc<Control>,
    reason: Mutex<Option<Halt>>,
}

impl Verdict {
    pub fn new(control: Arc<Control>) -> Self {
        Self {
            control,
            reason: Mutex::new(None),
        }
    }

    /// Stops the run. The first reason stands, unless a sink then refuses an earlier record or fails to write one.
    pub fn halt(&self, halt: Halt) {
        let mut reason = self.reason.lock().unwrap();
        let replaces = match (&*reason, &halt) {
            (None, _) | (Some(Halt::BadRecord(_)), Halt::Failed(_)) => true,
            (Some(Halt::BadRecord(known)), Halt::BadRecord(new)) => {
                known.partition == new.partition && new.offset < known.offset
            }
            (Some(Halt::Failed(_)), _) => false,
        };
        if replaces {
            *reason = Some(halt);
        }
        self.control.stop();
    }

    pub fn take(&self) -> Result<(), Halt> {
        self.reason.lock().unwrap().take().map_or(Ok(()), Err)
    }

    /// Whoever finds that a sink gave up waits here for its reason, and keeps the batch meanwhile.
    /// Otherwise a draining source could end the run as if all were well.
    pub async fn stopped(&self) {
        while self.control.deadline().is_none() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
