//! `enrichd run`, and the process around any run: signals, HTTP and the progress line.

use std::time::Instant;

use tokio::sync::Notify;

use super::exit::Exit;
use super::signals::Signals;
use super::{JobArgs, OutputArgs, progress};
use crate::delivery::Shutdown;
use crate::http;
use crate::job::Job;
use crate::lookup::Lookup;
use crate::runtime::{self, Runtime};
use crate::sink::{DeadLetters, Sink, Transaction};
use crate::source::Source;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Stop at the end offsets found at start, flushed and committed
    #[arg(long)]
    until_end: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args) -> Result<(), Exit> {
    let (started, mut job) = (Instant::now(), args.job.load(&args.output)?);
    let (lookups, sinks, dead_letters) = (job.lookups()?, job.sinks()?, job.dead_letters(true));
    job.name_sinks_to_groups(&sinks)?;
    let mysql = job.mysql_source(&sinks)?;
    let transaction = job.transaction(&sinks)?;
    let sources: Vec<Box<dyn Source>> = match mysql {
        Some(source) => vec![Box::new(source.until_end(args.until_end))],
        None => group_sources(&mut job, args.until_end)?,
    };
    tracing::info!(
        "enrichd {} is starting, in the time zone {}",
        env!("CARGO_PKG_VERSION"),
        job.daemon.zone
    );
    job.warnings()
        .for_each(|warning| tracing::warn!("{warning}"));
    execute(
        job,
        Connectors {
            sources,
            lookups,
            sinks,
            dead_letters,
            transaction,
        },
    )?;
    progress::summarise(started);
    Ok(())
}

pub fn group_sources(job: &mut Job, until_end: bool) -> Result<Vec<Box<dyn Source>>, Exit> {
    let identity = job.identity()?;
    Ok(job
        .groups
        .drain(..)
        .map(|group| group.into_source(identity.clone(), until_end, &job.environment))
        .collect::<Result<_, _>>()?)
}

/// What a command connects the job's plan to.
pub struct Connectors {
    pub sources: Vec<Box<dyn Source>>,
    pub lookups: Vec<Lookup>,
    pub sinks: Vec<Box<dyn Sink>>,
    pub dead_letters: Option<DeadLetters>,
    pub transaction: Option<Transaction>,
}

pub fn execute(job: Job, connectors: Connectors) -> Result<(), Exit> {
    let daemon = job.daemon;
    let runtime = Runtime {
        plan: job.plan,
        decoders: job.decoders,
        sources: connectors.sources,
        lookups: connectors.lookups,
        sinks: connectors.sinks,
        dead_letters: connectors.dead_letters,
        transaction: connectors.transaction,
        workers: daemon.workers,
        memory: daemon.memory(),
        outage_timeout: daemon.outage_timeout,
        drops_null_rows: daemon.drops_null_rows,
    };
    let shutdown = Shutdown::new(daemon.shutdown_timeout);
    let signals = Signals::listen(shutdown.clone())?;
    let executor = runtime::executor()?;
    let outcome = executor.block_on(async {
        if let Some(address) = daemon.http_listen {
            http::start(address, shutdown.clone()).await?;
        }
        tokio::spawn(progress::show());
        let refresh = Notify::new();
        tokio::select! {
            biased;
            error = signals.obey(&refresh) => Err(error.into()),
            ended = runtime.run(shutdown, &refresh) => Ok(ended?),
        }
    });
    // Dropping it would wait for any call that hangs in a driver.
    executor.shutdown_background();
    outcome
}
