//! Where records come from.

use crate::delivery::{Batcher, TablesOfTopic};
use crate::error::ServiceError;

/// One reader: for Kafka, one consumer of one cluster and group, whatever tables it serves.
///
/// Its duties:
///
/// - **Order.** It pushes a partition's records in the order of their offsets, between `assign` and `release`.
/// - **Memory.** It asks [`Batcher::wait_for_room`] before each megabyte or so, and keeps what its client has
///   fetched ahead within the fetch stage of the budget. While it waits, it goes on serving its group.
/// - **Fairness.** Partitions with a backlog take turns, and a quiet partition does not wait for their backlog.
/// - **Positions.** It saves only what the batcher's ledger calls committable. Records after that may come twice.
/// - **Fencing.** It releases a partition as soon as another copy may own it, which drops the rows still on their way.
/// - **Stopping.** Once shutdown is requested, it drains, commits and returns, within the shutdown's deadlines.
pub trait Source: Send {
    /// What the log and `/readyz` call it.
    fn name(&self) -> &str;

    fn tables_of_topic(&self) -> TablesOfTopic;

    /// Tests what would end [`Self::run`] at once, such as a missing topic, and changes nothing.
    /// It may block. It is called again after an outage, and has passed before any sink runs DDL.
    fn verify(&self) -> Result<(), ServiceError> {
        Ok(())
    }

    /// Reads on a thread of its own, until the input ends or shutdown is requested.
    fn run(self: Box<Self>, batcher: Batcher) -> Result<(), ServiceError>;
}
