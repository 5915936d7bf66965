//! Tells each consumer group of the exactly-once sinks, whose marks have a say in where it starts.

use std::collections::BTreeMap;

use super::Job;
use crate::settings::ConfigError;
use crate::sink::{ExactlyOnceSinks, Guarantee, Sink};

impl Job {
    pub fn name_sinks_to_groups(&mut self, sinks: &[Box<dyn Sink>]) -> Result<(), ConfigError> {
        let mut exactly_once = ExactlyOnceSinks::default();
        let mut owners = BTreeMap::new();
        for (table, sink) in self.plan.sinks.iter().zip(sinks) {
            let Some(store) = sink.marks() else {
                if sink.guarantee() == Guarantee::ExactlyOnce {
                    exactly_once.unmarked = Some(table.name.clone());
                }
                continue;
            };
            if let Some(other) = owners.insert(store.name(), &table.name) {
                let message = format!(
                    "sinks `{other}` and `{}` would both keep their marks as {}, and drop each other's rows",
                    table.name,
                    store.name()
                );
                return Err(ConfigError::new(message)
                    .help("give one of them a `sink.marks-name` of its own")
                    .at(table.span.clone()));
            }
            exactly_once.stores.insert(table.name.clone(), store);
        }
        for group in &mut self.groups {
            group.feed(exactly_once.clone());
        }
        Ok(())
    }
}
