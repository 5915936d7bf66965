//! What `enrichd check` says of a consumer group.

use super::group::Group;
use super::identity::JobIdentity;
use super::options::GROUP_ID;
use super::subscription::Subscription;
use crate::error::ServiceError;

impl Group {
    /// Lines for `check`.
    pub fn describe(&self) -> Vec<String> {
        let servers = self.properties.servers();
        let protocol = if self.policy.kip_848 {
            "the KIP-848 protocol"
        } else {
            "cooperative rebalancing"
        };
        let mut lines = vec![match &self.id {
            Ok(id) => format!("consumer group `{id}` at {servers}, with {protocol}"),
            Err(_) => format!(
                "Kafka at {servers}, with no `{}`, which `run` needs",
                GROUP_ID.name
            ),
        }];
        for subscription @ Subscription {
            table, topics, end, ..
        } in &self.subscriptions
        {
            let start = self
                .start_of(subscription)
                .map_or("is refused".into(), |start| format!("starts at {start}"));
            let end = end
                .as_ref()
                .map_or(String::new(), |end| format!(", up to {end}"));
            lines.push(format!(
                "`{table}` reads {topics} from the committed offsets{end}; a new group {start}"
            ));
            lines.extend(
                subscription
                    .unused
                    .iter()
                    .map(|name| format!("`{name}` has no effect in this mode")),
            );
        }
        lines.extend(self.properties.notes.iter().cloned());
        lines
    }

    /// For `check --connect`: finds the topics, the group's offsets and their owner, and changes nothing.
    pub fn verify(&self, job: &JobIdentity) -> Result<Vec<String>, ServiceError> {
        let cluster = self.connect()?;
        let partitions = cluster.retry_a_few_times(|timeout| self.partitions(&cluster, timeout))?;
        let mut lines = Vec::new();
        for Subscription { table, topics, .. } in &self.subscriptions {
            let count = partitions
                .iter()
                .filter(|partition| topics.contains(&partition.topic))
                .count();
            lines.push(format!("`{table}`: {count} partition(s) in {topics}"));
        }
        let Ok(id) = &self.id else {
            return Ok(lines);
        };
        let starts_at_marks = self.check_start(job, &cluster)?;
        let committed = cluster.retry_a_few_times(|timeout| cluster.committed(timeout))?;
        let count = committed.offsets_of(&partitions).len();
        lines.push(if starts_at_marks {
            format!("group `{id}` has lost offsets, and resumes at the sinks' marks")
        } else if count == 0 {
            format!("group `{id}` has no offsets, so `scan.startup.mode` applies")
        } else {
            format!("group `{id}` has offsets for {count} partition(s), and resumes there")
        });
        if count > 0 && committed.owners(|topic| self.reads(topic)).is_empty() {
            lines.push("they name no job, so this one will adopt them".to_owned());
        }
        Ok(lines)
    }
}
