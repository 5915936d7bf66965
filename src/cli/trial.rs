//! `enrichd try`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::exit::Exit;
use super::load::assignments;
use super::run::{Connectors, execute};
use super::{JobArgs, OutputArgs, progress};
use crate::connector::file::{Input, Inputs};
use crate::connector::{console, file};
use crate::job::Job;
use crate::runtime::RunError;
use crate::settings::ConfigError;
use crate::telemetry::redact;
use crate::value::name;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Records, one a line; `-` is stdin. NAME is the source table, where the job reads several topics
    #[arg(long, value_name = "[NAME=]FILE", required = true)]
    input: Vec<String>,
    /// A lookup table's rows as JSON lines. A table without one is queried for real
    #[arg(long, value_name = "NAME=FILE")]
    table: Vec<String>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn trial(args: Args) -> Result<(), Exit> {
    let (started, mut job) = (Instant::now(), args.job.load(&args.output)?);
    if job.reads_mysql() {
        let help = "to see its rows, run it with `--until-end --set table.SINK.connector=print`";
        return Err(ConfigError::new("a file cannot stand in for MySQL's log")
            .help(help)
            .into());
    }
    if job.daemon.logs_values != Some(false) {
        redact::show_values_in_log();
    }
    let mut files = vec![None; job.plan.lookups.len()];
    for (name, path) in assignments("--table NAME=FILE", &args.table)? {
        // A table that is declared and not joined needs no rows.
        if name::position(
            &name,
            job.plan.unused.iter().map(|table| table.name.as_str()),
        )
        .is_none()
        {
            let lookups = named(
                job.plan
                    .lookups
                    .iter()
                    .map(|lookup| lookup.table.name.as_str()),
                &name,
                "lookup",
            )?;
            lookups
                .into_iter()
                .for_each(|index| files[index] = Some(PathBuf::from(&path)));
        }
    }
    let lookups = files.iter().enumerate().map(|(index, path)| match path {
        Some(path) => Ok(file::lookup::from_path(&job.plan.lookups[index], path)),
        None => job.lookup(index),
    });
    let inputs = inputs(&job, &args.input)?;
    let connectors = Connectors {
        lookups: lookups.collect::<Result<_, _>>()?,
        sources: vec![Box::new(Inputs(inputs.clone()))],
        sinks: job
            .plan
            .sinks
            .iter()
            .map(|_| console::preview(&job.environment))
            .collect(),
        dead_letters: job.dead_letters(false),
        transaction: None,
    };
    // A trial may stand beside the daemon whose settings it shares.
    job.daemon.http_listen = None;
    execute(job, connectors).map_err(|exit| match exit {
        Exit::RunError(RunError::BadRecord(bad))
            if let Some(input) = inputs
                .iter()
                .find(|input| *input.topic == *bad.partition.topic) =>
        {
            Exit::BadLine(bad, input.path.clone())
        }
        other => other,
    })?;
    progress::summarise(started);
    Ok(())
}

fn inputs(job: &Job, arguments: &[String]) -> Result<Vec<Input>, ConfigError> {
    let names = || {
        job.plan
            .sources
            .iter()
            .map(|source| source.table.name.as_str())
    };
    let mut inputs: Vec<Input> = Vec::new();
    for argument in arguments {
        let (tables, path) = match argument
            .split_once('=')
            .filter(|_| !Path::new(argument).exists())
        {
            Some((name, path)) => (named(names(), name, "source")?, path),
            None if (0..names().len()).all(|source| job.topic_of(source) == job.topic_of(0)) => {
                ((0..names().len()).collect(), &**argument)
            }
            None => {
                let help = format!(
                    "write --input NAME={argument}, with one of {}",
                    names().collect::<Vec<_>>().join(", ")
                );
                return Err(ConfigError::new("the job reads several topics").help(help));
            }
        };
        let topic = tables.first().and_then(|table| job.topic_of(*table));
        let topic = topic
            .filter(|topic| inputs.iter().all(|input| input.topic != *topic))
            .unwrap_or_else(|| argument.clone());
        inputs.push(Input {
            topic,
            path: path.into(),
            tables,
        });
    }
    Ok(inputs)
}

/// The places of the tables called `name`. One table has several if it is joined by several keys, or with hints.
fn named<'a>(
    tables: impl Iterator<Item = &'a str> + Clone,
    name: &str,
    role: &str,
) -> Result<Vec<usize>, ConfigError> {
    let mut distinct: Vec<_> = tables.clone().collect();
    distinct.sort_unstable();
    distinct.dedup();
    let unknown = || {
        ConfigError::new(format!("the job has no {role} table `{name}`")).suggest(name, &distinct)
    };
    let exact = distinct[name::position(name, distinct.iter().copied()).ok_or_else(unknown)?];
    Ok(tables
        .enumerate()
        .filter(|(_, table)| *table == exact)
        .map(|(index, _)| index)
        .collect())
}
