//! Records on their way from a source to the sinks: their batches, who owns their partitions,
//! the memory that they may take, and which offsets are safe to commit.

mod batch;
mod batcher;
mod budget;
mod freeze;
mod lease;
mod ledger;
mod record;
mod shutdown;
#[cfg(test)]
mod tests;

pub use batch::Batch;
pub use batcher::{Batcher, QueuedBatch, Slot, TablesOfTopic};
pub use budget::{FlushRequest, MemoryBudget, MemoryLimits, Reservation};
pub use lease::Lease;
pub use ledger::{Checkpoint, Generation, Ledger};
pub use record::{Header, Partition, PartitionId, Record, RecordContext, SourcePosition};
pub use shutdown::Shutdown;
