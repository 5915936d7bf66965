//! The live line on a terminal, and the summary at the end. Both read the metrics.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressDrawTarget, ProgressStyle};

use super::exit::clean;
use crate::telemetry::{PROGRESS, exposition, stalls, total};

const TICK: Duration = Duration::from_millis(250);

pub async fn show() {
    if !std::io::stderr().is_terminal() {
        return;
    }
    let style = |template| ProgressStyle::with_template(template).expect("the template is fixed");
    let (spinner, bar) = (
        style("{spinner} {wide_msg}"),
        style("{bar:24} {percent:>3}% {wide_msg}"),
    );
    let (mut earlier_records, mut rate) = (0, 0.0);
    loop {
        tokio::time::sleep(TICK).await;
        let metrics = exposition();
        let value = |name| total(&metrics, name, None).map(|value| value as u64);
        if PROGRESS.is_hidden() {
            PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
        }
        let records = value("records_in_total").unwrap_or(0);
        rate = 0.7 * rate
            + 0.3 * (records - std::mem::replace(&mut earlier_records, records)) as f64
                / TICK.as_secs_f64();
        let loading = value("lookup_loading_rows").filter(|rows| *rows > 0 && records == 0);
        PROGRESS.set_message(match (loading, stalls().pop_last()) {
            (Some(rows), _) => format!("loading lookup tables: {} rows", HumanCount(rows)),
            (None, Some((component, reason))) => clean(&format!("{component}: {reason}")),
            (None, None) => format!(
                "{}, {} a second, lag {}",
                counts(&metrics),
                HumanCount(rate as u64),
                HumanCount(value("kafka_lag").unwrap_or(0))
            ),
        });
        let remaining = value("kafka_records_to_end");
        PROGRESS.set_style(if remaining.is_some() {
            bar.clone()
        } else {
            spinner.clone()
        });
        PROGRESS.set_length(records + remaining.unwrap_or(0));
        PROGRESS.set_position(records);
        PROGRESS.tick();
    }
}

pub fn summarise(started: Instant) {
    PROGRESS.finish_and_clear();
    tracing::info!(
        "done in {:.1} s: {}",
        started.elapsed().as_secs_f64(),
        counts(&exposition())
    );
}

fn counts(metrics: &str) -> String {
    let count = |name| HumanCount(total(metrics, name, Some("dead-letters")).unwrap_or(0.0) as u64);
    let mut text = format!(
        "{} records in, {} rows out",
        count("records_in_total"),
        count("rows_out_total")
    );
    for (name, what) in [
        ("rows_filtered_total", "filtered"),
        ("records_bad_total", "bad"),
        ("records_skipped_total", "skipped"),
        ("fields_ignored_total", "bad fields ignored"),
    ] {
        if count(name).0 > 0 {
            text += &format!(", {} {what}", count(name));
        }
    }
    text
}
