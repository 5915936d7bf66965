//! The only list of connectors, and how a table chooses one.

use crate::connector::{
    Connector, LookupConnector, SinkConnector, console, file, jdbc, kafka, mysql,
};
use crate::plan::Table;
use crate::settings::{ConfigError, Kind, Opt, Options, Origin, Setting};

pub const SOURCES: &[Connector<()>] = &[
    Connector {
        names: kafka::SOURCE_NAMES,
        option_set: kafka::SOURCE_OPTIONS,
        configure: (),
    },
    Connector {
        names: mysql::source::NAMES,
        option_set: mysql::source::OPTIONS,
        configure: (),
    },
];

pub const LOOKUPS: &[LookupConnector] = &[
    jdbc::CHUNJUN,
    jdbc::FLINK,
    file::lookup::FILESYSTEM,
    kafka::lookup::TOPIC_TABLE,
];

pub const SINKS: &[SinkConnector] = &[
    console::STREAM,
    console::FLINK_PRINT,
    console::BLACKHOLE,
    mysql::sink::OCEANBASE,
    mysql::sink::CHUNJUN,
    mysql::sink::JDBC,
    kafka::SINK,
    kafka::UPSERT_SINK,
];

/// Those that take any number of tables, with the schemas that a pipeline's source finds.
pub const PIPELINE_SINKS: &[SinkConnector] = &[
    mysql::sink::OCEANBASE,
    mysql::sink::JDBC,
    kafka::PIPELINE_SINK,
    console::STREAM,
    console::FLINK_PRINT,
    console::VALUES,
    console::BLACKHOLE,
];

pub const CONNECTOR: Opt = Opt::new("connector", Kind::Text, "Which connector the table uses.");
pub const PRIMARY_KEY: Opt = Opt::new(
    "primary-key",
    Kind::Text,
    "Gives a sink a key, or another one: its columns, separated by commas.",
);

/// A table's connector and its validated options.
pub struct Chosen<C: 'static> {
    pub name: &'static str,
    pub connector: &'static Connector<C>,
    pub options: Options,
    /// Options of another connector, which a layer has switched away from or could switch to.
    pub inactive: Vec<String>,
    /// Set if a layer gives such options and leaves the job's connector, as by an oversight.
    pub warning: Option<String>,
}

/// `role` reads as "a source". Of `settings`, a later one wins.
pub fn choose<C>(
    table: &Table,
    role: &str,
    connectors: &'static [Connector<C>],
    settings: Vec<Setting>,
) -> Result<Chosen<C>, ConfigError> {
    let owner = format!("table `{}`", table.name);
    let names = || {
        connectors
            .iter()
            .flat_map(|connector| connector.names.iter().map(move |name| (*name, connector)))
    };
    let available = || {
        format!(
            "{role} can use {}",
            names().map(|(name, _)| name).collect::<Vec<_>>().join(", ")
        )
    };
    if let Some(legacy) = settings.iter().find(|setting| setting.is("connector.type")) {
        return Err(legacy
            .error("`connector.type` and its options are not supported")
            .help(format!("write 'connector' = '…': {}", available())));
    }
    let (choices, settings): (Vec<_>, Vec<_>) = settings
        .into_iter()
        .partition(|setting| setting.is(CONNECTOR.name));
    let choice = choices.last().ok_or_else(|| {
        ConfigError::new(format!("{owner} has no 'connector'"))
            .help(available())
            .at(table.span.clone())
    })?;
    if choice.value.trim().is_empty() {
        return Err(choice
            .error(format!("the connector of {owner} is empty"))
            .help(available()));
    }
    let (name, connector) = names()
        .find(|(name, _)| name.eq_ignore_ascii_case(choice.value.trim()))
        .ok_or_else(|| {
            choice
                .error(format!(
                    "{owner} is used as {role}, and the connector `{}` is not supported there",
                    choice.value
                ))
                .help(available())
        })?;

    let (options, unknown) = Options::resolve(
        owner.clone(),
        Some(table.span.clone()),
        connector.option_set,
        settings,
    )?;
    let in_job = |setting: &Setting| matches!(setting.origin, Origin::Job(_));
    let mut inactive = Vec::new();
    for setting in unknown {
        let is_another_connectors = connectors
            .iter()
            .find_map(|other| other.option_set.name_of(&setting));
        match is_another_connectors.filter(|_| !in_job(&setting) || !in_job(choice)) {
            Some(name) => inactive.push(name),
            None => {
                let known = connector
                    .option_set
                    .iter()
                    .flat_map(Opt::names)
                    .chain([CONNECTOR.name, PRIMARY_KEY.name]);
                return Err(setting.unknown(&format!("{owner} ({name})"), known));
            }
        }
    }
    let warning = (in_job(choice) && !inactive.is_empty()).then(|| {
        format!(
            "{owner} uses the connector `{name}`, so these have no effect until `connector` is set: {}",
            inactive.join(", ")
        )
    });
    Ok(Chosen {
        name,
        connector,
        options,
        inactive,
        warning,
    })
}
