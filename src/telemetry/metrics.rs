//! A name is `<part>_<what>[_<unit>]`, shown with `enrichd_` in front, and `_total` behind a counter's.
//! Ask for a metric once, keep the handle, and update it once a batch.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, Mutex};

use prometheus_client::encoding::EncodeMetric;
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::exponential_buckets;
pub use prometheus_client::metrics::{counter::Counter, histogram::Histogram};
use prometheus_client::registry::Registry;

pub type Gauge = prometheus_client::metrics::gauge::Gauge<f64, AtomicU64>;

type Labels = Vec<(&'static str, String)>;
type Families<M> = LazyLock<Mutex<HashMap<&'static str, Family<Labels, M>>>>;

static REGISTRY: LazyLock<Mutex<Registry>> =
    LazyLock::new(|| Mutex::new(Registry::with_prefix("enrichd")));
static COUNTERS: Families<Counter> = LazyLock::new(Mutex::default);
static GAUGES: Families<Gauge> = LazyLock::new(Mutex::default);
static HISTOGRAMS: Families<Histogram> = LazyLock::new(Mutex::default);

pub fn counter(name: &'static str, help: &str, labels: &[(&'static str, &str)]) -> Counter {
    member(&COUNTERS, Counter::default, name, help, labels)
}

pub fn gauge(name: &'static str, help: &str, labels: &[(&'static str, &str)]) -> Gauge {
    member(&GAUGES, Gauge::default, name, help, labels)
}

/// For durations in seconds, from a millisecond to a minute.
pub fn histogram(name: &'static str, help: &str, labels: &[(&'static str, &str)]) -> Histogram {
    member(
        &HISTOGRAMS,
        || Histogram::new(exponential_buckets(0.001, 4.0, 9)),
        name,
        help,
        labels,
    )
}

/// Drops a series that no longer applies, such as the lag of a partition that moved away.
pub fn forget_gauge(name: &'static str, labels: &[(&'static str, &str)]) {
    if let Some(family) = GAUGES.lock().unwrap().get(name) {
        family.remove(&owned(labels));
    }
}

/// Every metric, in Prometheus's text format.
pub fn exposition() -> String {
    let mut text = String::new();
    prometheus_client::encoding::text::encode_registry(&mut text, &REGISTRY.lock().unwrap())
        .expect("a String takes any text");
    // The library writes OpenMetrics, where a counter is described without its `_total`.
    for name in COUNTERS.lock().unwrap().keys() {
        for note in ["# HELP", "# TYPE"] {
            text = text.replacen(
                &format!("{note} enrichd_{name} "),
                &format!("{note} enrichd_{name}_total "),
                1,
            );
        }
    }
    text
}

/// The sum of a metric's series in an [`exposition`], leaving out those that have the label value `except`.
pub fn total(exposition: &str, name: &str, except: Option<&str>) -> Option<f64> {
    (exposition
        .lines()
        .filter_map(|line| line.strip_prefix("enrichd_")?.strip_prefix(name)))
    .filter(|rest| {
        rest.starts_with(['{', ' '])
            && except.is_none_or(|value| !rest.contains(&format!("=\"{value}\"")))
    })
    .filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok())
    .reduce(|sum, value| sum + value)
}

fn member<M>(
    families: &Families<M>,
    new: fn() -> M,
    name: &'static str,
    help: &str,
    labels: &[(&'static str, &str)],
) -> M
where
    M: EncodeMetric + TypedMetric + Clone + Debug + Send + Sync + 'static,
{
    let mut families = families.lock().unwrap();
    let family = families.entry(name).or_insert_with(|| {
        let family = Family::new_with_constructor(new);
        REGISTRY
            .lock()
            .unwrap()
            .register(name, help, family.clone());
        family
    });
    family.get_or_create(&owned(labels)).clone()
}

fn owned(labels: &[(&'static str, &str)]) -> Labels {
    labels
        .iter()
        .map(|(name, value)| (*name, (*value).to_owned()))
        .collect()
}
