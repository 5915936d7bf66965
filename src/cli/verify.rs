//! `enrichd verify`.

use std::fmt::Write;
use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{HumanCount, ProgressDrawTarget, ProgressStyle};

use super::exit::{Exit, clean};
use super::{JobArgs, OutputArgs, print};
use crate::connector::mysql::verify::Report;
use crate::error::ServiceError;
use crate::runtime;
use crate::telemetry::PROGRESS;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// How long the pipeline may take to catch up, before rows that differ are reported as undecided
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    wait: u64,
    /// The most keys that are listed for a table
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    keys: usize,
    /// The rows that one checksum covers
    #[arg(long, value_name = "ROWS", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    range: u64,
}

#[derive(Clone, Copy)]
enum Verdict {
    Equal,
    Different,
    Undecided,
}

pub fn verify(args: Args) -> Result<(), Exit> {
    let job = args.job.load(&OutputArgs::default())?;
    let mut verifier = job.verifier(Duration::from_secs(args.wait), args.range)?;
    let runtime = runtime::executor()?;
    let origins = job.origins(runtime.block_on(verifier.source.sized_tables())?)?;
    if origins.is_empty() {
        let cause = "no table matches, of those that the source's login may see";
        return Err(ServiceError::Misconfigured(cause.into()).into());
    }
    // A wrong password is sent once, and not once for each table.
    drop(runtime.block_on(verifier.sink.connect())?);
    let compared = origins.values().filter(|origin| !origin.is_transformed);
    show_bar(compared.map(|origin| origin.estimated_rows).sum());
    let mut counts = [0; 3];
    for (table, origin) in &origins {
        let name = format!("{}.{}", table.database, table.table);
        PROGRESS.set_message(clean(&name));
        let outcome = match origin.is_transformed {
            true => Err(ServiceError::Fatal("it has a transform".into())),
            false => runtime.block_on(verifier.compare(&origin.tables, table, &advance)),
        };
        let (verdict, text) = match outcome {
            Ok(report) => describe(&report, args.keys),
            Err(cause) => (Verdict::Undecided, format!("not compared: {cause}")),
        };
        counts[verdict as usize] += 1;
        let lines = format!("{name}: {text}");
        let lines: String = lines.lines().map(|line| clean(line) + "\n").collect();
        PROGRESS.suspend(|| print(&lines))?;
    }
    PROGRESS.finish_and_clear();
    let [equal, different, undecided] = counts;
    print(&format!(
        "tables: {equal} equal, {different} different, {undecided} undecided or not compared\n"
    ))?;
    match (different, undecided) {
        (0, 0) => Ok(()),
        (0, _) => Err(Exit::Undecided),
        _ => Err(Exit::Different),
    }
}

fn describe(report: &Report, listed: usize) -> (Verdict, String) {
    let differences = &report.differences;
    let count = HumanCount(differences.len() as u64);
    let (verdict, mut text) = match (report.is_behind, differences.is_empty()) {
        (true, _) => (
            Verdict::Undecided,
            format!("undecided: the job has not caught up, and {count} difference(s) remain"),
        ),
        (false, true) => (
            Verdict::Equal,
            format!("equal, {} rows", HumanCount(report.rows)),
        ),
        (false, false) => (Verdict::Different, format!("{count} difference(s)")),
    };
    if report.is_cut_short {
        text += "; the rest of the table was left";
    }
    if report.in_flight > 0 {
        let _ = write!(text, "; {} row(s) kept changing", report.in_flight);
    }
    for difference in differences.iter().take(listed) {
        let _ = write!(text, "\n  {difference}");
    }
    if differences.len() > listed {
        text += "\n  and more; see --keys";
    }
    (verdict, text)
}

fn show_bar(estimated_rows: u64) {
    if std::io::stderr().is_terminal() {
        let style =
            ProgressStyle::with_template("{bar:24} {percent:>3}% {human_pos} rows {wide_msg}");
        PROGRESS.set_style(style.expect("the template is fixed"));
        PROGRESS.set_length(estimated_rows);
        PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
    }
}

/// The length is only the server's estimate, and grows where that was too low.
fn advance(rows: u64) {
    PROGRESS.inc(rows);
    PROGRESS.set_length(PROGRESS.position().max(PROGRESS.length().unwrap_or(0)));
}
