//! A pipeline file in Flink CDC's YAML shape, to a plan whose tables are `source` and `sink`.

mod rules;

use super::{Job, daemon};
use crate::plan::{Branch, Discovery, Plan, Source, Table};
use crate::schema::{Behavior, ChangeKind, Evolution, Routes, TableFilter, TablePattern};
use crate::settings::{
    ConfigError, Content, Entry, Kind, Layers, Opt, OptionSet, Options, Origin, Setting, parse_yaml,
};
use crate::sql;
use crate::telemetry::secrets;

const TABLES: Opt = Opt::new(
    "tables",
    Kind::Text,
    "The tables to read, as `database.table` patterns with commas, in which `\\.` is any character. By default all.",
);
const EXCLUDED: Opt = Opt::new(
    "tables.exclude",
    Kind::Text,
    "Tables to leave out, written in the same way.",
);
const SCHEMA_CHANGE_TIMEOUT: Opt = Opt::new(
    "schema-change.timeout",
    Kind::Duration,
    "How long a partition waits for the DDL that explains a vanished column, before the daemon stops.",
)
.default("60s");

/// What a pipeline's source has besides the Kafka table's options.
pub const OPTIONS: OptionSet = OptionSet {
    options: &[&[TABLES, EXCLUDED, SCHEMA_CHANGE_TIMEOUT]],
    no_effect: &[],
};

struct Reader<'a> {
    file: &'a str,
    parameter: &'a dyn Fn(&str) -> Option<String>,
    parameters: Vec<String>,
    no_effect: Vec<String>,
    routes: Routes,
    evolution: Evolution,
}

impl Job {
    /// `parameter` gives the value of `${NAME}`.
    pub fn from_pipeline_file(
        text: &str,
        layers: &Layers,
        parameter: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        secrets::register_within_yaml(text);
        let file = parse_yaml(text)?;
        let blocks = ["source", "sink", "route", "transform", "pipeline"];
        let [source, sink, route, transform, pipeline] = file.fields("a pipeline file", blocks)?;
        let mut reader = Reader {
            file: text,
            parameter,
            parameters: Vec::new(),
            no_effect: Vec::new(),
            routes: Routes::default(),
            evolution: Evolution::default(),
        };
        let mut source = reader.table("source", source)?;
        let sink = sink
            .map(|block| reader.take_change_lists(block))
            .transpose()?;
        let mut sink = reader.table("sink", sink.as_ref())?;
        let mut settings = reader.daemon_settings(pipeline)?;
        sink.evolution = reader.evolution.clone();
        for rule in route.map_or(Ok(&[][..]), Entry::items)? {
            let rule = reader.route(rule)?;
            reader.routes.rules.push(rule);
        }
        let transforms = reader.transforms(transform.map_or(Ok(&[][..]), Entry::items)?)?;

        for setting in layers.iter() {
            match setting
                .of_table(&source.name)
                .filter(|own| OPTIONS.name_of(own).is_some())
            {
                Some(own) => source.options.push(own),
                None => settings.push(setting.clone()),
            }
        }
        let options;
        (options, source.options) =
            Options::resolve("the source".into(), None, OPTIONS, source.options)?;
        let pattern = |opt: &Opt| {
            let pattern = options
                .maybe::<String>(opt)?
                .map(|written| TablePattern::parse(&written));
            pattern
                .transpose()
                .map_err(|cause| options.error(opt, cause))
        };
        let discovery = Discovery {
            tables: TableFilter {
                included: pattern(&TABLES)?,
                excluded: pattern(&EXCLUDED)?,
            },
            transforms,
            routes: reader.routes,
            schema_change_timeout: options.get(&SCHEMA_CHANGE_TIMEOUT)?,
        };
        let mut plan = Plan {
            sources: vec![Source {
                table: source,
                columns: Vec::new(),
                discovery: Some(discovery),
                branches: vec![Branch {
                    steps: Vec::new(),
                    sink: 0,
                }],
            }],
            sinks: vec![sink],
            no_effect: reader.no_effect,
            ..Plan::default()
        };
        Self::new(settings, &reader.parameters, |daemon| {
            let discovery = plan.sources[0].discovery.iter_mut();
            for rule in discovery.flat_map(|discovery| &mut discovery.transforms) {
                rule.zone = daemon.zone;
            }
            Ok(plan)
        })
    }
}

impl Reader<'_> {
    fn table(&mut self, name: &str, block: Option<&Entry>) -> Result<Table, ConfigError> {
        let block = block.ok_or_else(|| {
            ConfigError::new(format!("the pipeline file has no `{name}`"))
                .help("a pipeline needs the blocks `source:` and `sink:`")
        })?;
        let mut table = Table {
            name: name.to_owned(),
            span: block.span.clone(),
            ..Table::default()
        };
        let settings = self.settings(block)?;
        if let Some(connector) = settings.iter().find(|setting| setting.is("connector")) {
            return Err(connector
                .error("a pipeline file has no `connector`")
                .help(format!("name the {name}'s connector with `type`")));
        }
        if !settings.iter().any(|setting| setting.key == "type") {
            return Err(block.error(format!("`{name}` has no `type`")));
        }
        for mut setting in settings {
            match setting.key.as_str() {
                "type" if setting.value.is_empty() => {
                    return Err(setting.error(format!("the {name}'s `type` is empty")));
                }
                "type" => setting.key = "connector".into(),
                "name" => {
                    self.no_effect.push(format!("{name}.name"));
                    continue;
                }
                _ => {}
            }
            table.options.push(setting);
        }
        Ok(table)
    }

    /// Reads the sink's two lists of schema changes, and returns the rest of its block.
    fn take_change_lists(&mut self, sink: &Entry) -> Result<Entry, ConfigError> {
        let mut rest = Vec::new();
        for entry in sink.value.entries("`sink`")? {
            let list = match entry.key.as_str() {
                "include.schema.changes" => &mut self.evolution.included,
                "exclude.schema.changes" => &mut self.evolution.excluded,
                _ => {
                    rest.push(entry.clone());
                    continue;
                }
            };
            for item in entry.items()? {
                let item = Entry {
                    value: item.clone(),
                    ..entry.clone()
                };
                list.extend(ChangeKind::named(item.text()?).map_err(|cause| item.error(cause))?);
            }
        }
        let mut sink = sink.clone();
        sink.value.content = Content::Map(rest);
        Ok(sink)
    }

    /// Flink CDC's names for a few of them, and the daemon's own.
    fn daemon_settings(&mut self, block: Option<&Entry>) -> Result<Vec<Setting>, ConfigError> {
        let Some(block) = block else {
            return Ok(Vec::new());
        };
        let is_java = |entry: &&Entry| ["user-defined-function", "model"].contains(&&*entry.key);
        if let Some(java) = block.value.entries("`pipeline`")?.iter().find(is_java) {
            return Err(java
                .error(format!(
                    "`{}` is not supported: enrichd runs no Java code",
                    java.key
                ))
                .help("write it with the built-in functions, which docs/functions.md lists"));
        }
        let mut settings = Vec::new();
        for mut setting in self.settings(block)? {
            match setting.key.as_str() {
                "name" => setting.key = "pipeline.name".into(),
                "parallelism" => setting.key = "parallelism.default".into(),
                "local-time-zone" => setting.key = "table.local-time-zone".into(),
                "route-mode" => {
                    self.routes.first_match = match setting.value.to_ascii_uppercase().as_str() {
                        "FIRST_MATCH" => true,
                        "ALL_MATCH" => false,
                        _ => {
                            return Err(
                                setting.error("`route-mode` must be ALL_MATCH or FIRST_MATCH")
                            );
                        }
                    };
                    continue;
                }
                "schema.change.behavior" => {
                    self.evolution.behavior =
                        Behavior::parse(&setting.value).map_err(|cause| setting.error(cause))?;
                    continue;
                }
                "schema.operator.uid" | "schema-operator.rpc-timeout" => {
                    self.no_effect.push(format!("pipeline.{}", setting.key));
                    continue;
                }
                _ if daemon::OPTIONS.name_of(&setting).is_none() => {
                    let known = daemon::OPTIONS.iter().map(|opt| opt.name);
                    return Err(setting.unknown(
                        "`pipeline`",
                        known.chain(["name", "parallelism", "local-time-zone", "route-mode"]),
                    ));
                }
                _ => {}
            }
            settings.push(setting);
        }
        Ok(settings)
    }

    fn settings(&mut self, block: &Entry) -> Result<Vec<Setting>, ConfigError> {
        let mut settings = Vec::new();
        for entry in block.value.entries(&format!("`{}`", block.key))? {
            let value = self.text(entry)?;
            let key = entry.key.clone();
            if key.ends_with("password") {
                secrets::register(&value);
            }
            let origin = Origin::Job(entry.span.clone());
            settings.push(Setting { key, value, origin });
        }
        Ok(settings)
    }

    /// The entry's value, with its parameters filled in.
    fn text(&mut self, entry: &Entry) -> Result<String, ConfigError> {
        let expanded = sql::expand_text(entry.text()?, self.parameter);
        let (value, names) = expanded.map_err(|error| ConfigError {
            span: Some(entry.span.clone()),
            ..error
        })?;
        self.parameters.extend(names);
        Ok(value)
    }
}
