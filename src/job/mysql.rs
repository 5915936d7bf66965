//! What a job needs whose source is MySQL's log.

use super::Job;
use super::connectors::Chosen;
use super::daemon::{DEAD_LETTER_TOPIC, Daemon};
use crate::connector::mysql::source::{Config, MySqlSource, NAMES};
use crate::connector::{ConfigureSink, mysql};
use crate::plan::Plan;
use crate::settings::{ConfigError, Origin, Setting};
use crate::sink::Sink;

/// None unless the job reads MySQL.
pub fn configure(
    plan: &Plan,
    sources: &[Chosen<()>],
    daemon: &Daemon,
) -> Result<Option<Config>, ConfigError> {
    let Some(index) = sources
        .iter()
        .position(|chosen| NAMES.contains(&chosen.name))
    else {
        return Ok(None);
    };
    let source = &plan.sources[index];
    let refusal = |message: String, help: &str| {
        Err(ConfigError::new(message)
            .help(help)
            .at(source.table.span.clone()))
    };
    if sources.len() > 1 {
        let message = format!(
            "table `{}` reads MySQL's log, so it must be the job's only source",
            source.table.name
        );
        return refusal(message, "run a job for each source");
    }
    if daemon.dead_letter_topic.is_some() {
        let message = format!("`{}` needs a source in Kafka", DEAD_LETTER_TOPIC.name);
        return refusal(message, "set dead-letter.file");
    }
    Config::new(
        source,
        &sources[index].options,
        daemon.name.as_deref(),
        daemon.zone,
    )
    .map(Some)
}

/// The setting that has a sink store the position with its rows. None if it cannot, or the job says otherwise.
pub fn position_setting(sink: &Chosen<ConfigureSink>, config: &Config) -> Option<Setting> {
    let guarantee = mysql::sink::GUARANTEE;
    let keeps_marks = sink
        .connector
        .option_set
        .iter()
        .any(|opt| opt.name == mysql::sink::MARKS_TABLE.name);
    (keeps_marks && !sink.options.is_set(&guarantee) && config.position_file.is_none()).then(|| {
        Setting {
            key: guarantee.name.into(),
            value: "exactly-once".into(),
            origin: Origin::CommandLine,
        }
    })
}

impl Job {
    pub fn mysql_source(
        &self,
        sinks: &[Box<dyn Sink>],
    ) -> Result<Option<MySqlSource>, ConfigError> {
        let Some(config) = self.mysql.clone() else {
            return Ok(None);
        };
        let named = self.plan.sinks.iter().zip(sinks);
        let named: Vec<_> = named
            .map(|(table, sink)| (table.name.as_str(), &**sink))
            .collect();
        MySqlSource::new(config, &named, self.identity()?, self.daemon.outage_timeout).map(Some)
    }

    pub fn reads_mysql(&self) -> bool {
        self.mysql.is_some()
    }
}
