//! `enrichd check`.

use super::exit::{Exit, clean};
use super::{JobArgs, OutputArgs, print};
use crate::error::ServiceError;
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Also test each service, table and column. Nothing is changed
    #[arg(long)]
    connect: bool,
}

pub fn check(args: Args) -> Result<(), Exit> {
    let mut job = args.job.load(&OutputArgs::default())?;
    let (lookups, sinks) = (job.lookups()?, job.sinks()?);
    job.name_sinks_to_groups(&sinks)?;
    let mysql = job.mysql_source(&sinks)?;
    let transaction = job.transaction(&sinks)?;
    job.describe(&lookups, &sinks, transaction.as_ref())
        .iter()
        .try_for_each(|(heading, lines)| print_paragraph(heading, lines))?;
    if let Some(source) = &mysql {
        print_paragraph("MySQL", &source.describe())?;
    }
    if !args.connect {
        return Ok(());
    }
    // Every service is tested, and the first failure decides the exit code.
    let mut first_error = None;
    let mut report = |what: String, found: Result<Vec<String>, ServiceError>| match found {
        Ok(lines) => print_paragraph(&format!("{what}: ok"), &lines),
        Err(error) => {
            print_paragraph(&format!("{what}: failed"), &[error.to_string()])?;
            first_error.get_or_insert(error.within(&what));
            Ok(())
        }
    };
    let runtime = runtime::executor()?;
    let identity = job.identity()?;
    if let Some(source) = &mysql {
        report("MySQL".to_owned(), source.check())?;
    }
    for group in &job.groups {
        report("Kafka".to_owned(), group.verify(&identity))?;
    }
    for (planned, lookup) in job.plan.lookups.iter().zip(&lookups) {
        report(
            format!("lookup {}", planned.table.name),
            runtime.block_on(lookup.verify()),
        )?;
    }
    for (table, sink) in job.plan.sinks.iter().zip(&sinks) {
        report(
            format!("sink {}", table.name),
            runtime.block_on(sink.verify()),
        )?;
    }
    if let Some(letters) = job.dead_letters(true) {
        report(
            "dead letters".to_owned(),
            runtime.block_on(letters.output.verify()),
        )?;
    }
    if let Some(transaction) = transaction {
        report(
            "transaction".to_owned(),
            runtime.block_on(transaction.output.verify()),
        )?;
    }
    runtime.shutdown_background();
    first_error.map_or(Ok(()), |error| Err(error.into()))
}

fn print_paragraph(heading: &str, lines: &[String]) -> Result<(), Exit> {
    let lines: String = lines
        .iter()
        .flat_map(|text| text.lines())
        .map(|line| format!("  {}\n", clean(line)))
        .collect();
    print(&format!("{}\n{lines}\n", clean(heading)))
}
