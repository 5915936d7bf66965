//! Local files.

pub mod lookup;
