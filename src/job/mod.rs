//! A script and its settings to a validated plan, with no I/O.

mod changes;
pub mod connectors;
pub mod daemon;
mod describe;
mod feeds;
mod identity;
mod marks;
mod mysql;
mod pipeline_file;
mod reference;
mod transaction;
mod verify;

use std::sync::Arc;
use std::time::Duration;

use connectors::{Chosen, LOOKUPS, PIPELINE_SINKS, PRIMARY_KEY, SINKS, SOURCES, choose};
pub use daemon::Daemon;
pub use reference::option_reference;

use crate::connector::file::LetterFile;
use crate::connector::{ConfigureLookup, ConfigureSink, kafka};
use crate::format::RecordDecoder;
use crate::lookup::Lookup;
use crate::plan::{Environment, Plan, Table};
use crate::settings::{ConfigError, Layers, Opt, Origin, Setting};
use crate::sink::{DeadLetters, Output, Sink};
use crate::sql::Script;

pub struct Job {
    pub plan: Plan,
    pub daemon: Daemon,
    pub environment: Environment,
    pub groups: Vec<kafka::Group>,
    pub decoders: Vec<RecordDecoder>,
    /// Set if the job reads MySQL, and then it has no groups.
    mysql: Option<crate::connector::mysql::source::Config>,
    sources: Vec<Chosen<()>>,
    lookups: Vec<Chosen<ConfigureLookup>>,
    /// For each lookup, the table that carries its changes.
    feeds: Vec<Option<feeds::ChangeTable>>,
    sinks: Vec<Chosen<ConfigureSink>>,
}

impl Job {
    /// `parameter` gives the value of `${NAME}`.
    pub fn from_script(
        text: &str,
        layers: &Layers,
        parameter: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let script = Script::parse(text, parameter)?;
        let settings = script
            .settings
            .iter()
            .chain(layers.iter())
            .cloned()
            .collect();
        Self::new(settings, &script.parameters, |daemon| {
            script.plan(daemon.zone)
        })
    }

    fn new(
        mut settings: Vec<Setting>,
        parameters: &[String],
        plan: impl FnOnce(&Daemon) -> Result<Plan, ConfigError>,
    ) -> Result<Self, ConfigError> {
        let is_parameter = |setting: &Setting| matches!(&setting.origin, Origin::Environment(name) if parameters.contains(name));
        settings.retain(|setting| {
            !is_parameter(setting)
                || setting.is_for_a_table()
                || daemon::OPTIONS.name_of(setting).is_some()
        });
        let (mut daemon, for_tables) = Daemon::configure(settings)?;
        let mut plan = plan(&daemon)?;
        let tables = || {
            (plan.sources.iter().map(|source| &source.table))
                .chain(plan.lookups.iter().map(|lookup| &lookup.table))
                .chain(&plan.sinks)
                .chain(&plan.unused)
        };
        for stray in for_tables.iter().filter(|setting| {
            !is_parameter(setting) && tables().all(|table| setting.of_table(&table.name).is_none())
        }) {
            if !matches!(stray.origin, Origin::Job(_)) {
                let names: Vec<_> = tables().map(|table| table.name.as_str()).collect();
                return Err(stray
                    .error(format!("`{}` is for no table of the job", stray.key))
                    .help(format!("its tables are {}", names.join(", "))));
            }
            daemon.no_effect.push(stray.key.clone());
        }

        let settings_of = |table: &Table| -> Vec<Setting> {
            table
                .options
                .iter()
                .cloned()
                .chain(
                    for_tables
                        .iter()
                        .filter_map(|setting| setting.of_table(&table.name)),
                )
                .collect()
        };
        let sources = plan.sources.iter().map(|source| {
            choose(
                &source.table,
                "a source",
                SOURCES,
                settings_of(&source.table),
            )
        });
        let sources: Vec<_> = sources.collect::<Result<_, _>>()?;
        let mysql = mysql::configure(&plan, &sources, &daemon)?;
        let lookups = plan.lookups.iter().map(|lookup| {
            choose(
                &lookup.table,
                "a lookup",
                LOOKUPS,
                settings_of(&lookup.table),
            )
        });
        let lookups: Vec<_> = lookups.collect::<Result<_, _>>()?;
        let feeds = feeds::choose_all(&lookups, &tables().collect::<Vec<_>>(), settings_of)?;
        let mut needs_keeper = mysql.as_ref();
        let sinks = plan.sinks.iter_mut().map(|table| {
            let (keys, settings): (Vec<_>, _) = settings_of(table)
                .into_iter()
                .partition(|setting| setting.is(PRIMARY_KEY.name));
            keys.last()
                .map_or(Ok(()), |key| set_primary_key(table, key))?;
            let choose = |settings| match table.columns.is_empty() {
                true => choose(table, "a pipeline's sink", PIPELINE_SINKS, settings),
                false => choose(table, "a sink", SINKS, settings),
            };
            let chosen = choose(Vec::clone(&settings))?;
            let Some(keeping) =
                needs_keeper.and_then(|config| mysql::position_setting(&chosen, config))
            else {
                return Ok(chosen);
            };
            needs_keeper = None;
            choose([settings, vec![keeping]].concat())
        });
        let sinks = sinks.collect::<Result<_, _>>()?;

        let read = || plan.sources.iter().zip(&sources);
        let decoders: Vec<_> = read()
            .map(|(source, chosen)| match &mysql {
                Some(config) => RecordDecoder::captured(source, config.zone, daemon.zone),
                None => RecordDecoder::configure(source, &chosen.options, daemon.zone),
            })
            .collect::<Result<_, _>>()?;
        let groups = kafka::configure_groups(
            &read()
                .filter(|_| mysql.is_none())
                .map(|(source, chosen)| (&source.table, &chosen.options))
                .collect::<Vec<_>>(),
            daemon.memory().fetch,
            daemon.workers,
        )?;
        if let Some(topic) = &daemon.dead_letter_topic {
            for group in &groups {
                group.check_dead_letter_topic(topic)?;
            }
        }
        changes::mark_sinks(&mut plan, &decoders);
        let environment = Environment {
            zone: daemon.zone,
            outage_timeout: daemon.outage_timeout,
            has_dead_letters: daemon.has_dead_letters(),
            prints_json: daemon.prints_json,
            session_timeout: groups
                .iter()
                .map(kafka::Group::session_timeout)
                .min()
                .unwrap_or(Duration::from_secs(45)),
        };
        Ok(Self {
            plan,
            daemon,
            environment,
            groups,
            decoders,
            mysql,
            sources,
            lookups,
            feeds,
            sinks,
        })
    }

    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        let lookups = self.lookups.iter().flat_map(|chosen| &chosen.warning);
        lookups.chain(self.sinks.iter().flat_map(|chosen| &chosen.warning))
    }

    pub fn lookup(&self, index: usize) -> Result<Lookup, ConfigError> {
        let Chosen {
            connector, options, ..
        } = &self.lookups[index];
        let planned = &self.plan.lookups[index];
        let mut lookup = (connector.configure)(planned, options, &self.environment)?;
        if let Some(changes) = self.feeds[index]
            .as_ref()
            .filter(|_| lookup.follows_a_topic())
        {
            lookup.follow(changes.feed(planned, &self.environment)?);
        }
        Ok(lookup)
    }

    pub fn lookups(&self) -> Result<Vec<Lookup>, ConfigError> {
        (0..self.lookups.len())
            .map(|index| self.lookup(index))
            .collect()
    }

    pub fn sinks(&self) -> Result<Vec<Box<dyn Sink>>, ConfigError> {
        let configure = |(table, chosen): (&Table, &Chosen<ConfigureSink>)| {
            (chosen.connector.configure)(table, &chosen.options, &self.environment)
        };
        let sinks: Vec<_> = self
            .plan
            .sinks
            .iter()
            .zip(&self.sinks)
            .map(configure)
            .collect::<Result<_, _>>()?;
        changes::check(&self.plan, &self.decoders, &sinks)?;
        Ok(sinks)
    }

    /// Without `kafka`, letters for a topic go to stderr.
    pub fn dead_letters(&self, kafka: bool) -> Option<DeadLetters> {
        let Daemon {
            dead_letter_file,
            dead_letter_topic,
            ..
        } = &self.daemon;
        let output: Arc<dyn Output> =
            match (dead_letter_file, dead_letter_topic, self.groups.first()) {
                (None, Some(topic), Some(group)) if kafka => group.dead_letter_sink(topic).into(),
                (file, ..) => Arc::new(LetterFile(file.clone())),
            };
        let stop_at = self
            .daemon
            .max_dirty_rows
            .and_then(|rows| rows.try_into().ok());
        self.daemon.has_dead_letters().then_some(DeadLetters {
            output,
            max_in_a_row: self.daemon.max_bad_in_a_row,
            stop_at,
            in_log: dead_letter_file.is_none() && dead_letter_topic.is_none(),
        })
    }

    /// What a source's `topic` or `topic-pattern` says.
    pub fn topic_of(&self, source: usize) -> Option<String> {
        let options = &self.sources[source].options;
        let named = |opt: &&Opt| opt.name.starts_with("topic");
        kafka::SOURCE_OPTIONS
            .iter()
            .filter(named)
            .find_map(|opt| options.maybe(opt).ok()?)
    }
}

fn set_primary_key(table: &mut Table, key: &Setting) -> Result<(), ConfigError> {
    table.primary_key.clear();
    for name in key
        .value
        .split([',', ';'])
        .map(|name| name.trim().trim_matches('`'))
    {
        let unknown = || {
            key.error(format!("table `{}` has no column `{name}`", table.name))
                .suggest(name, table.columns.iter().map(|column| &column.name))
        };
        let column = table.column_named(name).ok_or_else(unknown)?;
        table.columns[column].not_null = true;
        if !table.primary_key.contains(&column) {
            table.primary_key.push(column);
        }
    }
    Ok(())
}
