//! Where records come from, and the ledger of which are safe to commit.

mod batch;
mod control;
mod intake;
mod ledger;
mod pulse;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use batch::{Batch, Lease};
pub use control::{Control, Hurry, Permit};
pub use intake::{Intake, Slot};
pub use ledger::{Generation, Ledger};

use crate::error::ServiceError;

/// One reader: for Kafka, one consumer of one cluster and group, whatever tables it serves.
pub trait Source: Send {
    /// The topics that feed each of the plan's sources.
    fn routes(&self) -> Routes;

    /// Tests what would end [`Self::run`] at once, such as a missing topic, and changes nothing.
    /// It may block. It is called again after an outage, and has passed before any sink runs DDL.
    fn verify(&self) -> Result<(), ServiceError> {
        Ok(())
    }

    /// Reads on a thread of its own until the input ends or [`Control::deadline`] is set. Then it drains and commits.
    fn run(self: Box<Self>, intake: Intake) -> Result<(), ServiceError>;
}

/// For a topic, the indexes into [`Plan::sources`](crate::plan::Plan::sources) of the tables that read it.
pub type Routes = Arc<dyn Fn(&str) -> Vec<usize> + Send + Sync>;
