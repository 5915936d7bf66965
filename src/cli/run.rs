//! `enrichd run`, and the process around any pipeline: signals, HTTP and the progress line.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::exit::Exit;
use super::{JobArgs, OutputArgs, progress};
use crate::error::ServiceError;
use crate::http;
use crate::job::Job;
use crate::lookup::Lookup;
use crate::runtime::{self, Pipeline};
use crate::sink::{DeadLetters, Sink};
use crate::source::{Control, Source};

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
    let readers = group_readers(&mut job, args.until_end)?;
    tracing::info!(
        "enrichd {} is starting, in the time zone {}",
        env!("CARGO_PKG_VERSION"),
        job.daemon.zone
    );
    job.warnings()
        .for_each(|warning| tracing::warn!("{warning}"));
    execute(
        job,
        Ends {
            readers,
            lookups,
            sinks,
            dead_letters,
        },
    )?;
    progress::summarise(started);
    Ok(())
}

pub fn group_readers(job: &mut Job, until_end: bool) -> Result<Vec<Box<dyn Source>>, Exit> {
    let identity = job.identity()?;
    Ok(job
        .groups
        .drain(..)
        .map(|group| group.into_source(identity.clone(), until_end, &job.environment))
        .collect::<Result<_, _>>()?)
}

/// What a command connects the job's plan to.
pub struct Ends {
    pub readers: Vec<Box<dyn Source>>,
    pub lookups: Vec<Lookup>,
    pub sinks: Vec<Box<dyn Sink>>,
    pub dead_letters: Option<DeadLetters>,
}

pub fn execute(
    job: Job,
    Ends {
        readers,
        lookups,
        sinks,
        dead_letters,
    }: Ends,
) -> Result<(), Exit> {
    let Job {
        plan,
        decoders,
        daemon,
        ..
    } = job;
    let pipeline = Pipeline {
        plan,
        readers,
        decoders,
        lookups,
        sinks,
        dead_letters,
        workers: daemon.workers,
        outage_timeout: daemon.outage_timeout,
        drops_null_rows: daemon.drops_null_rows,
    };
    let (control, refresh) = (
        Control::new(pipeline.budget(), daemon.shutdown_timeout),
        Arc::new(Notify::new()),
    );
    let runtime = runtime::runtime()?;
    let outcome = runtime.block_on(async {
        if let Some(address) = daemon.http_listen {
            http::start(address, Arc::clone(&control)).await?;
        }
        tokio::spawn(progress::show());
        tokio::select! {
            biased;
            error = obey_signals(&control, &refresh) => Err(error.into()),
            ended = pipeline.run(Arc::clone(&control), Arc::clone(&refresh), daemon.shutdown_timeout) => Ok(ended?),
        }
    });
    // Dropping it would wait for any call that hangs in a driver.
    runtime.shutdown_timeout(Duration::ZERO);
    outcome
}

async fn obey_signals(control: &Control, refresh: &Notify) -> ServiceError {
    let [Ok(mut terminate), Ok(mut interrupt), Ok(mut hang_up)] = [
        SignalKind::terminate(),
        SignalKind::interrupt(),
        SignalKind::hangup(),
    ]
    .map(signal) else {
        return ServiceError::Fatal("cannot listen for signals".into());
    };
    let mut stopping = false;
    loop {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {
                tracing::info!("reloading the lookup caches");
                refresh.notify_one();
                continue;
            }
        }
        if std::mem::replace(&mut stopping, true) {
            return ServiceError::Fatal(
                "stopped at once by a second signal; what is not committed will be read again"
                    .into(),
            );
        }
        tracing::info!("stopping: flushing and committing");
        control.stop();
    }
}
