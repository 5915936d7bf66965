use std::sync::Arc;
use std::time::Duration;

use crate::delivery::TablesOfTopic;
use crate::error::Retry;
use crate::format::RecordDecoder;
use crate::lookup::Cache;
use crate::plan::{Plan, Step, Unrepeatable};
use crate::sink::Sink;
use crate::telemetry::{self, Counter};

/// A plan with its open caches and sinks: what all workers share to turn records into chunks.
pub struct Program {
    pub plan: Plan,
    /// One for each of the plan's sources, as are the next two.
    pub decoders: Vec<RecordDecoder>,
    /// For each branch, and for the input of each of its steps.
    pub unrepeatable: Vec<Vec<Vec<Unrepeatable>>>,
    pub records_in: Vec<Counter>,
    pub caches: Vec<Arc<Cache>>,
    pub sinks: Vec<Arc<dyn Sink>>,
    pub bind_retry: Retry,
    pub rows_filtered: Counter,
    readers: Vec<TablesOfTopic>,
}

impl Program {
    pub fn new(
        plan: Plan,
        decoders: Vec<RecordDecoder>,
        caches: Vec<Arc<Cache>>,
        sinks: Vec<Arc<dyn Sink>>,
        readers: Vec<TablesOfTopic>,
        outage_timeout: Option<Duration>,
    ) -> Self {
        let mut unrepeatable = Vec::new();
        let mut records_in = Vec::new();
        for source in &plan.sources {
            let branches = source.branches.iter();
            unrepeatable.push(
                branches
                    .map(|branch| Unrepeatable::along(&plan, source, branch))
                    .collect(),
            );
            let labels = [("table", source.table.name.as_str())];
            records_in.push(telemetry::counter(
                "records_in",
                "Records that a source table has read",
                &labels,
            ));
        }
        let max_retries = sinks.iter().map(|sink| sink.buffering().max_retries).max();
        Self {
            bind_retry: Retry::new("schema".into(), max_retries.unwrap_or(0), outage_timeout),
            rows_filtered: telemetry::counter(
                "rows_filtered",
                "Rows that a condition or an inner join left out",
                &[],
            ),
            plan,
            decoders,
            unrepeatable,
            records_in,
            caches,
            sinks,
            readers,
        }
    }

    pub fn reads_topic(&self, topic: &str) -> bool {
        self.readers
            .iter()
            .any(|tables_of| !tables_of(topic).is_empty())
    }

    /// Whether a worker gains from having several parts in progress. Schema changes must be followed one by one.
    pub fn overlaps_parts(&self) -> bool {
        !self.caches.is_empty()
            && self
                .plan
                .sources
                .iter()
                .all(|source| source.discovery.is_none())
    }

    /// How many joins wait for a row that is missing.
    pub fn retrying_joins(&self) -> usize {
        let branches = self.plan.sources.iter().flat_map(|source| &source.branches);
        let retries =
            |step: &&Step| matches!(step, Step::Join(join) if join.retry_on_miss.is_some());
        branches
            .flat_map(|branch| &branch.steps)
            .filter(retries)
            .count()
    }

    pub fn branches_into(&self, sink: usize) -> usize {
        let branches = self.plan.sources.iter().flat_map(|source| &source.branches);
        branches.filter(|branch| branch.sink == sink).count()
    }
}
