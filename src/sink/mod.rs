//! Where rows go. A connector gives an encoder and a writer; buffering and retries are written once, here.

mod chunk;
mod dead_letters;
mod driver;
mod follower;

use std::time::Duration;

pub use chunk::{Chunk, EncodedRow};
pub use dead_letters::DeadLetters;
pub use driver::{Driver, Inlet, Receipt};
pub use follower::{Follower, Placement, ShapeEncoder, Stamp};
use futures_util::future::LocalBoxFuture;

use crate::error::ServiceError;
use crate::value::{Arena, RecordError, Row};

/// A configured sink. Nothing has been connected yet.
pub trait Sink: Send + Sync {
    /// Lines for `check`, such as the DDL, and what the user should know.
    fn describe(&self) -> Vec<String>;

    /// For `check --connect`: tests the service without changing anything, and returns what it found.
    fn verify(&self) -> LocalBoxFuture<'_, Result<Vec<String>, ServiceError>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// The table or topic that it writes, such as `table shop.orders`. None if it only prints, or has many.
    fn destination(&self) -> Option<String> {
        None
    }

    fn changes(&self) -> Changes;

    fn buffering(&self) -> Buffering;

    /// Shared by all workers, and first used after [`Self::open`] has succeeded.
    fn encoder(&self) -> Box<dyn Encoder>;

    /// Stands in for the encoder in a pipeline file's job.
    fn follower(&self) -> Option<&dyn Follower> {
        None
    }

    /// Runs on the sink's own thread, inside a tokio runtime. Called again after an outage.
    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>>;
}

/// What a sink does with rows that take earlier ones back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    /// It cannot, so a change stream is refused at start, with this way out.
    InsertOnly(&'static str),
    /// It shows every row with its kind.
    Shown,
    /// It deletes by the table's primary key. An UPDATE_BEFORE reaches it only if the key goes away.
    Keyed,
}

#[derive(Clone, Copy, Debug)]
pub struct Buffering {
    /// A flush starts once this many rows wait. It takes whole chunks, and all that are waiting.
    pub rows: usize,
    /// …or once the oldest has waited this long.
    pub interval: Option<Duration>,
    pub max_retries: u32,
}

pub trait Encoder: Send + Sync {
    /// Appends the row to `out`: its key, if the writer needs one, and then its body. Returns the key's length.
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError>;
}

pub trait Writer {
    /// How many of these chunks, one at least, the next [`Self::write`] can take. The others follow.
    fn portion(&self, chunks: &[Chunk]) -> usize {
        chunks.len()
    }

    /// Writes the chunks' rows in their order. After an outage it is called again with the same rows, and reconnects by itself.
    /// Its thread is its own, so it may block.
    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>>;
}

#[derive(Debug)]
pub enum Outcome {
    /// Every row is durable, but for the refused ones.
    Durable(Vec<Refusal>),
    /// Nothing was written, because rows were refused or [`Chunk::is_held`] turned false. The rest is offered again.
    RolledBack(Vec<Refusal>),
}

/// A row that the server will never take. Its record is bad.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// An index into the chunks that were written.
    pub chunk: usize,
    /// [`EncodedRow::tag`]'s record.
    pub record: u32,
    pub error: RecordError,
}
