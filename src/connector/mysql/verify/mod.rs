//! Compares a pipeline's tables in the source with their copies in the sink, while both are written.
//!
//! Each server sums up its own rows, a range of keys at a time. Only where the sums disagree are the rows read, and
//! those are read again until the pipeline has had its chance to copy them.

mod columns;
mod compare;
mod patience;
mod suspects;
mod table;

use std::time::Duration;

use self::compare::Comparison;
use super::connection::Server;
use super::quote::TableName;
use super::source::MySqlSource;
use crate::error::ServiceError;

pub struct Verifier {
    pub source: MySqlSource,
    pub sink: Server,
    /// How long the pipeline may take to catch up.
    pub wait: Duration,
    /// The most rows of one table in a range.
    pub range_rows: u64,
}

#[derive(Default)]
pub struct Report {
    /// The source's rows.
    pub rows: u64,
    /// Rows that the source changed again before the sink could be seen to have them.
    pub in_flight: usize,
    pub differences: Vec<String>,
    /// Whether there are so many that the rest of the table was left.
    pub is_cut_short: bool,
    /// Whether the pipeline had not caught up, so that the differences may yet go away.
    pub is_behind: bool,
}

impl Verifier {
    /// Compares `sink` with all the tables that are routed into it, and tells `advance` of the rows that are done.
    /// An error says why they cannot be compared.
    pub async fn compare(
        &mut self,
        sources: &[TableName],
        sink: &TableName,
        advance: &dyn Fn(u64),
    ) -> Result<Report, ServiceError> {
        Comparison::run(self, sources, sink, advance).await
    }
}
