//! `enrichd demo`: a real consumer group on librdkafka's in-process broker.

use std::time::Instant;

use super::exit::Exit;
use super::load::start_log;
use super::run::{Connectors, execute, group_sources};
use super::{OutputArgs, progress};
use crate::connector::{file, kafka};
use crate::job::Job;
use crate::settings::Layers;

pub fn demo(output: OutputArgs) -> Result<(), Exit> {
    let started = Instant::now();
    let broker = kafka::demo::Broker::start("orders", 1, include_str!("orders.jsonl").lines())?;
    let mut layers = Layers::default();
    layers.set(
        "table.orders.properties.bootstrap.servers",
        broker.bootstrap_servers(),
    );
    output.apply(&mut layers);
    let mut job =
        Job::from_script(include_str!("job.sql"), &layers, &|_| None).inspect(start_log)?;
    let connectors = Connectors {
        lookups: job
            .plan
            .lookups
            .iter()
            .map(|lookup| file::lookup::from_text(lookup, include_str!("products.jsonl")))
            .collect(),
        sinks: job.sinks()?,
        dead_letters: job.dead_letters(true),
        transaction: None,
        sources: group_sources(&mut job, true)?,
    };
    execute(job, connectors)?;
    progress::summarise(started);
    Ok(())
}
