//! Metrics, stalls, logs and secrets: process-wide, so that each component can own its own.

mod heartbeat;
mod log;
mod metrics;
pub mod redact;
pub mod secrets;
mod stalls;

use std::sync::LazyLock;

pub use heartbeat::{Heartbeat, blocked_for};
use indicatif::ProgressBar;
pub use log::{escape_controls, printable, start_log};
pub use metrics::{
    Counter, Gauge, Histogram, counter, exposition, forget_gauge, gauge, histogram, total,
};
pub use stalls::{Stall, stalls};

/// The live line on a terminal, which the log makes way for. Hidden until a command shows it.
pub static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);
