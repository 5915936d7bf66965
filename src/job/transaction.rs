//! The Kafka transaction of a job whose topics are written exactly once.

use super::Job;
use crate::connector::kafka::TransactionalSink;
use crate::settings::ConfigError;
use crate::sink::{Guarantee, Sink, Transaction};

impl Job {
    /// None if no Kafka sink asks for exactly-once. Otherwise the job's consumer group commits through it from now on.
    pub fn transaction(
        &mut self,
        sinks: &[Box<dyn Sink>],
    ) -> Result<Option<Transaction>, ConfigError> {
        let mut members = Vec::new();
        let mut with_marks = None;
        for (index, (table, chosen)) in self.plan.sinks.iter().zip(&self.sinks).enumerate() {
            let environment = &self.environment;
            match TransactionalSink::configure(
                index,
                table,
                chosen.name,
                &chosen.options,
                environment,
            )? {
                Some(member) => members.push(member),
                None if sinks[index].guarantee() == Guarantee::ExactlyOnce => {
                    with_marks = Some(table)
                }
                None => {}
            }
        }
        let Some(first) = members.first() else {
            return Ok(None);
        };
        let kafka_tables: usize = self.groups.iter().map(|group| group.tables()).sum();
        if kafka_tables < self.plan.sources.len() {
            return Err(first.refusal(
                "a transaction can hold only Kafka's offsets, and the job has a source that is not Kafka",
                "read from a topic",
            ));
        }
        let [group] = &mut self.groups[..] else {
            return Err(first.refusal(
                "a transaction holds the offsets of one consumer group, and the job has several",
                "give the sources the same `properties.group.id` and brokers, or a job each",
            ));
        };
        let daemon = &self.daemon;
        let letter_topic = daemon
            .dead_letter_topic
            .as_deref()
            .filter(|_| daemon.dead_letter_file.is_none());
        if let (Some(_), Some(table)) = (letter_topic, with_marks) {
            return Err(first.refusal(
                &format!(
                    "dead-letter.topic would be committed with it, after the marks of table `{}`, so a crash between the \
                     two would lose the letter of a row that the database has refused",
                    table.name
                ),
                "use dead-letter.file",
            ));
        }
        group
            .share_transaction(&members, letter_topic, &self.environment)
            .map(Some)
    }
}
