use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crate::telemetry::{Counter, Gauge, Histogram, counter, gauge, histogram};

pub struct Metrics {
    pub hits: Counter,
    pub misses: Counter,
    pub unmatched: Counter,
    pub query_seconds: Histogram,
    pub rows: GaugePart,
    pub bytes: GaugePart,
    table: String,
}

/// The metrics that only an ALL cache has.
pub struct LoadMetrics {
    pub loading_rows: GaugePart,
    pub loaded_at: Gauge,
    pub failures: Counter,
}

impl Metrics {
    pub fn new(table: &str) -> Self {
        let labels = &[("table", table)];
        Self {
            hits: counter(
                "lookup_hits",
                "Keys answered without a query of their own",
                labels,
            ),
            misses: counter("lookup_misses", "Keys sent to the database", labels),
            unmatched: counter("lookup_unmatched", "Rows that found no match", labels),
            query_seconds: histogram(
                "lookup_query_seconds",
                "Time of a query for keys, or of a whole load",
                labels,
            ),
            rows: GaugePart::of(gauge(
                "lookup_cache_rows",
                "Rows in an ALL cache, or keys in an LRU one",
                labels,
            )),
            bytes: GaugePart::of(gauge(
                "lookup_cache_bytes",
                "Memory that the cache holds",
                labels,
            )),
            table: table.to_owned(),
        }
    }

    pub fn changes(&self) -> Counter {
        let help = "Records of a lookup's topic, or changed rows that a refresh found";
        counter("lookup_changes", help, &[("table", &self.table)])
    }

    /// Shows that the cache has every change from before `moment`.
    pub fn note_complete(&self, moment: Instant) {
        let help = "Every change from before this time is in the cache";
        let time = (SystemTime::now() - moment.elapsed()).duration_since(UNIX_EPOCH);
        gauge(
            "lookup_fresh_timestamp_seconds",
            help,
            &[("table", &self.table)],
        )
        .set(time.unwrap_or_default().as_secs_f64());
    }

    pub fn for_loads(&self) -> LoadMetrics {
        let labels = &[("table", self.table.as_str())];
        LoadMetrics {
            loading_rows: GaugePart::of(gauge(
                "lookup_loading_rows",
                "Rows read so far by a load in progress",
                labels,
            )),
            loaded_at: gauge(
                "lookup_loaded_timestamp_seconds",
                "When the ALL cache was last loaded",
                labels,
            ),
            failures: counter(
                "lookup_reload_failures",
                "Reloads that failed and left the old rows in use",
                labels,
            ),
        }
    }
}

/// One cache's part of a gauge. A table that is joined on two keys has two caches, which add up.
pub struct GaugePart {
    gauge: Gauge,
    value: AtomicUsize,
}

impl GaugePart {
    fn of(gauge: Gauge) -> Self {
        Self {
            gauge,
            value: AtomicUsize::new(0),
        }
    }

    pub fn set(&self, value: usize) {
        self.gauge
            .inc_by(value as f64 - self.value.swap(value, Ordering::Relaxed) as f64);
    }
}
