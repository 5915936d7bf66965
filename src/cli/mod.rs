//! The commands.

mod check;
mod demo;
mod exit;
mod health;
mod load;
mod offsets;
mod progress;
mod run;
mod signals;
mod trial;
mod verify;

use std::io::Write;

use clap::{Parser, Subcommand};
use exit::Exit;
use load::{JobArgs, OutputArgs};

const EXAMPLES: &str = "\
Examples:
  enrichd demo
  enrichd try job.sql --input events.jsonl --table customers=customers.jsonl
  enrichd check job.sql --connect
  ENRICHD_TABLE__CUSTOMERS__PASSWORD=... enrichd run job.sql --set http.listen=127.0.0.1:9464

Exit codes: 0 done or stopped cleanly, 1 failed while running, 2 the job or settings are wrong, 3 a bad record.";

/// Runs a Flink SQL lookup-join job as one small daemon.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a job as a member of its consumer group
    #[command(
        after_help = "Example:\n  enrichd run job.sql --until-end --format json --dead-letter bad.jsonl"
    )]
    Run(run::Args),
    /// Validate a job offline, and show its plan
    #[command(after_help = "Example:\n  enrichd check job.sql --connect")]
    Check(check::Args),
    /// Run a job on files, with no Kafka and no sink, and print its rows
    #[command(
        after_help = "Example:\n  enrichd try job.sql --input events.jsonl --table customers=customers.jsonl"
    )]
    Try(trial::Args),
    /// Show the group's offsets and lag, or move those of a stopped group
    #[command(after_help = "Example:\n  enrichd offsets job.sql --to '2024-05-01 08:00:00'")]
    Offsets(offsets::Args),
    /// Compare a pipeline's tables in MySQL with their copies, while both are written
    #[command(
        after_help = "Example:\n  enrichd verify pipeline.yaml\n\nExit codes: 0 all equal, 4 some differ, 5 none differs and some are undecided or not compared."
    )]
    Verify(verify::Args),
    /// Run a sample job on a broker inside the process, with no set-up
    Demo(OutputArgs),
    /// Ask a running daemon whether it is alive, as a container's health check
    Health(health::Args),
    /// Print every option, as Markdown
    Options,
}

pub fn main() -> ! {
    exit::abort_on_panic();
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::run(args),
        Command::Check(args) => check::check(args),
        Command::Try(args) => trial::trial(args),
        Command::Offsets(args) => offsets::offsets(args),
        Command::Verify(args) => verify::verify(args),
        Command::Demo(args) => demo::demo(args),
        Command::Health(args) => health::health(args),
        Command::Options => print(&crate::job::option_reference()),
    };
    let code = outcome.map_or_else(Exit::report, |()| 0);
    exit::leave(code)
}

/// Writes a command's answer to stdout.
fn print(text: &str) -> Result<(), Exit> {
    let mut stdout = std::io::stdout();
    let written = stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush());
    Ok(written.map_err(|error| {
        crate::error::ServiceError::Fatal(format!("cannot write to stdout: {error}"))
    })?)
}
