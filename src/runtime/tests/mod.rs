//! The invariants of `docs/architecture.md`, under seeded schedules.

mod fake_sink;
mod flow;
mod schedules;
mod simulation;
