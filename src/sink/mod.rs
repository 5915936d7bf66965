//! Where rows go. A connector gives encoders and a writer; the runtime buffers, retries and acknowledges.

mod chunk;
mod dead_letters;
mod marks;

use std::sync::Arc;
use std::time::Duration;

pub use chunk::{Chunk, EncodedRow, Target};
pub use dead_letters::DeadLetters;
use futures_util::future::LocalBoxFuture;
pub use marks::{ExactlyOnceSinks, MarkStore, Marks, PositionMark, PositionStore};

use crate::error::ServiceError;
use crate::schema::{Destination, EventOrigin, SchemaChange, TableChange, TableSchema};
use crate::value::{Arena, Cell, RecordError, Row};

/// Takes encoded rows: a sink's, or dead letters. It is configured, and has connected to nothing yet.
pub trait Output: Send + Sync {
    /// Lines for `check`, such as the DDL, and what the user should know.
    fn describe(&self) -> Vec<String>;

    /// Finds all that [`Self::open`] would refuse, changes nothing, and returns lines for `check --connect`.
    fn verify(&self) -> LocalBoxFuture<'_, Result<Vec<String>, ServiceError>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// Must pass for every output before any is opened.
    fn check_at_start(&self) -> LocalBoxFuture<'_, Result<(), ServiceError>> {
        Box::pin(async { self.verify().await.map(drop) })
    }

    fn buffering(&self) -> Buffering;

    /// Runs on the writer's own thread, once every part of the job is verified. It may run DDL.
    /// It is called again after an outage.
    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>>;
}

/// An output that encodes the rows of tables.
///
/// Workers call [`Self::bind`] and [`Self::alter`] after the sink has been opened, in the order of a partition's
/// events. A call may be repeated, and other workers and copies may make the same one at the same time.
pub trait Sink: Output {
    /// The table or topic that it writes, such as `table shop.orders`. None if it only prints, or has many.
    fn destination(&self) -> Option<String> {
        None
    }

    /// The database and the table in which it keeps a destination's rows. None unless it is a database.
    fn table_of(&self, _to: &Destination) -> Option<[String; 2]> {
        None
    }

    fn changes(&self) -> Changes;

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    /// Where it keeps its marks, if that is how it writes each record once.
    fn marks(&self) -> Option<Arc<dyn MarkStore>> {
        None
    }

    /// Where it can keep the position of a database's log. If it keeps marks, it moves the position with them.
    fn positions(&self) -> Option<Arc<dyn PositionStore>> {
        None
    }

    /// Whether its rows outlive the process.
    fn is_lasting(&self) -> bool {
        true
    }

    /// Gets `to` ready for rows of `schema`. `origin` is the first such event's, or None for a declared schema.
    fn bind<'a>(
        &'a self,
        to: &'a Destination,
        schema: &'a TableSchema,
        origin: Option<&'a EventOrigin>,
    ) -> LocalBoxFuture<'a, Result<Binding, ServiceError>>;

    /// Follows the source's statement, which `id` tells from all others. A sink that stores no schema has nothing to do.
    fn alter<'a>(
        &'a self,
        _to: &'a Destination,
        _change: &'a TableChange,
        _id: &'a str,
        _origin: &'a EventOrigin,
    ) -> LocalBoxFuture<'a, Result<(), ServiceError>> {
        Box::pin(async { Ok(()) })
    }

    /// For a sink that passes the source's statements on: the body of a row that is written in the statement's place.
    fn encode_statement(
        &self,
        _to: &Destination,
        _change: &SchemaChange,
        _time: i64,
    ) -> Option<Vec<u8>> {
        None
    }
}

pub enum Binding {
    Ready(Box<dyn Encoder>),
    /// The rows wait for the source's DDL, and their partition with them. The text says what to do if none comes.
    Wait(String),
    /// No table can take the rows, so their records are bad.
    Refused(RecordError),
}

/// How often a record's rows reach a sink, whatever fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    AtLeastOnce,
    ExactlyOnce,
}

/// Sinks whose rows commit together with the source's offsets, through one writer. They are not opened themselves.
pub struct Transaction {
    pub output: Arc<dyn Output>,
    /// Indexes into the plan's sinks.
    pub sinks: Vec<usize>,
    pub has_dead_letters: bool,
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
    /// It gets each change whole, through [`Encoder::encode_change`]. An update of the key is a delete and an insert.
    Paired,
}

#[derive(Clone, Copy, Debug)]
pub struct Buffering {
    /// A flush starts once this many rows wait. It takes whole chunks, and all that are waiting.
    pub rows: usize,
    /// A flush also starts once the oldest row has waited this long.
    pub interval: Option<Duration>,
    pub max_retries: u32,
}

/// Runs on a worker, after all of a record's branches, so that none of a bad record's rows is written.
pub trait Encoder {
    /// Appends the row to `out`: its key, if the writer needs one, and then its body. Returns the key's length.
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError>;

    /// The same for [`Changes::Paired`], with the row that an update replaces, and when the source made the change.
    fn encode_change(
        &self,
        _before: Option<&[Cell]>,
        row: Row<'_>,
        _time: i64,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<usize, RecordError> {
        self.encode(row, arena, out)
    }
}

/// Writes chunks on a thread of its own, so it may block.
///
/// Its duties:
///
/// - **Order.** The result is as if the rows had been written one by one, in their order.
/// - **Durability.** [`Outcome::Durable`] means that the rows outlive a crash of this process or of the server.
///   Their offsets are committed next.
/// - **Duplicates.** After an error it is called again with the same rows, or with the first of them, though some may
///   have been written. It reconnects by itself.
/// - **Fencing.** It asks [`Chunk::is_held`] at the last moment at which it can still write nothing, and rolls back if
///   the answer is no. Otherwise a former owner could leave an older value over a newer one.
/// - **Errors.** One that blames a row is a [`Refusal`]. An outage is never one.
/// - **Cancellation.** A write is never dropped half-way, but the process may end in the middle of one.
///
/// An exactly-once writer commits [`Chunk::progress`] together with the rows. It gets empty chunks too, never a part of
/// a record's rows, and only records whose other rows and dead letters are durable. Its further duties:
///
/// - It writes no row twice, though it is called again after a commit whose answer was lost.
/// - It commits nothing of a partition past a record that it refuses, since that record has no dead letter yet.
///   It answers [`Outcome::RolledBack`], even if other partitions have committed.
pub trait Writer {
    /// The most rows that the next write should get. A writer whose write was too slow lowers it.
    fn max_rows(&self) -> usize {
        usize::MAX
    }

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
