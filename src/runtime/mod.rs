//! Runs a plan: a thread for each source, worker and sink. `run`, `try` and `demo` share it.

mod acknowledge;
mod bad_records;
mod binder;
mod buffer;
mod encode;
mod exactly_once;
mod flush;
mod inbox;
mod operators;
mod outcome;
mod outputs;
mod pending;
mod program;
mod retry;
mod sink_task;
mod start;
#[cfg(test)]
mod tests;
mod threads;
mod transform;
mod worker;

pub use outcome::{BadRecord, RunError};
pub use start::Runtime;
pub use threads::executor;
