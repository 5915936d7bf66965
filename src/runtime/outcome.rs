//! Why a run ends early.

use std::sync::Mutex;

use crate::delivery::{Batch, Partition, Shutdown};
use crate::error::ServiceError;
use crate::value::RecordError;

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Service(#[from] ServiceError),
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

/// Why rows or letters can no longer be written.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error(transparent)]
    Failed(#[from] ServiceError),
    /// That writer's thread reports its own error.
    #[error("a writer has given up")]
    WriterGone,
}

/// Keeps the error that the run will end with.
pub struct RunOutcome {
    pub shutdown: Shutdown,
    error: Mutex<Option<RunError>>,
}

impl RunOutcome {
    pub fn new(shutdown: Shutdown) -> Self {
        Self {
            shutdown,
            error: Mutex::new(None),
        }
    }

    /// Stops the run. The first error stands, unless a sink then refuses an earlier record or fails to write one.
    pub fn fail(&self, error: impl Into<RunError>) {
        let error = error.into();
        let mut known = self.error.lock().unwrap();
        let replaces = match (&*known, &error) {
            (None, _) | (Some(RunError::BadRecord(_)), RunError::Service(_)) => true,
            (Some(RunError::BadRecord(known)), RunError::BadRecord(new)) => {
                known.partition == new.partition && new.offset < known.offset
            }
            (Some(RunError::Service(_)), _) => false,
        };
        if replaces {
            *known = Some(error);
        }
        self.shutdown.request();
    }

    pub async fn halt(&self, halt: Halt) {
        match halt {
            Halt::Failed(error) => self.fail(error),
            Halt::WriterGone => self.failed().await,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.error.lock().unwrap().is_some()
    }

    /// Whoever finds that a sink has given up waits here for its error, and keeps its records meanwhile.
    /// Otherwise a draining source could end the run as if all were well.
    pub async fn failed(&self) {
        while !self.has_failed() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }

    pub fn take(&self) -> Result<(), RunError> {
        self.error.lock().unwrap().take().map_or(Ok(()), Err)
    }
}
