//! Metrics, stalls, logs and secrets: process-wide, so that each component can own its own.

mod metrics;
pub mod secrets;
mod stalls;

pub use metrics::{Counter, Gauge, Histogram, counter, exposition, forget_gauge, gauge, histogram};
pub use stalls::{Stall, stalls};
