//! A pipeline file in Flink CDC's YAML shape, to a plan whose tables are `source` and `sink`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Job, daemon};
use crate::plan::{Branch, Discovery, Plan, Source, Table};
use crate::schema::{Route, TableFilter, TablePattern};
use crate::settings::{ConfigError, Kind, Layers, Opt, OptionSet, Options, Origin, Setting, Span};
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

const SINK_TYPES: [&str; 5] = ["oceanbase", "jdbc", "stream-x", "print", "blackhole"];
const MAX_BYTES: usize = 1 << 20;

/// Values stay as they are written, so that a password of 007 is not 7.
type Block = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    source: Block,
    sink: Block,
    pipeline: Option<Block>,
    route: Option<Vec<RouteBlock>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct RouteBlock {
    source_table: String,
    sink_table: String,
    replace_symbol: Option<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
}

struct Reader<'a> {
    text: &'a str,
    parameter: &'a dyn Fn(&str) -> Option<String>,
    parameters: Vec<String>,
    no_effect: Vec<String>,
}

impl Job {
    /// `parameter` gives the value of `${NAME}`.
    pub fn from_pipeline_file(
        text: &str,
        layers: &Layers,
        parameter: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        secrets::register_within_yaml(text);
        let file = parse(text)?;
        let mut reader = Reader {
            text,
            parameter,
            parameters: Vec::new(),
            no_effect: Vec::new(),
        };
        let (mut source, sink) = (
            reader.table("source", &file.source)?,
            reader.table("sink", &file.sink)?,
        );
        let mut settings = reader.daemon_settings(&file.pipeline.unwrap_or_default())?;
        let routes = file
            .route
            .iter()
            .flatten()
            .map(|route| reader.route(route))
            .collect::<Result<_, _>>()?;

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
            routes,
            schema_change_timeout: options.get(&SCHEMA_CHANGE_TIMEOUT)?,
        };
        let plan = Plan {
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
        let job = Self::new(settings, &reader.parameters, |_| Ok(plan))?;
        if !SINK_TYPES.contains(&job.sinks[0].name) {
            let mistake = ConfigError::new(format!(
                "a pipeline cannot write to `{}`",
                job.sinks[0].name
            ));
            return Err(mistake
                .help(format!("its sink can be {}", SINK_TYPES.join(", ")))
                .at(job.plan.sinks[0].span.clone()));
        }
        Ok(job)
    }
}

fn parse(text: &str) -> Result<File, ConfigError> {
    if text.len() > MAX_BYTES {
        return Err(ConfigError::new(
            "the pipeline file is larger than the limit of 1 MiB",
        ));
    }
    // The library quotes a value that stands where a block should, and that may be a password.
    let mistake = |error: serde_yaml_ng::Error| {
        let message: String = error.to_string().split('"').step_by(2).collect();
        ConfigError::new(format!("the pipeline file is not as expected: {message}"))
    };
    // Read whole first, which also refuses a key that comes twice.
    let whole: serde_yaml_ng::Value = serde_yaml_ng::from_str(text).map_err(mistake)?;
    if whole.get("transform").is_some() {
        return Err(ConfigError::new("`transform` is not supported")
            .help("filter and compute in a SQL script"));
    }
    serde_yaml_ng::from_str(text).map_err(mistake)
}

impl Reader<'_> {
    fn table(&mut self, name: &str, block: &Block) -> Result<Table, ConfigError> {
        let mut table = Table {
            name: name.to_owned(),
            span: self.span(name, name),
            ..Table::default()
        };
        if !block.contains_key("type") {
            return Err(ConfigError::new(format!("`{name}` has no `type`")).at(table.span));
        }
        for mut setting in self.settings(name, block)? {
            match setting.key.as_str() {
                "type"
                    if name == "source"
                        && !setting.value.to_ascii_lowercase().starts_with("kafka") =>
                {
                    return Err(setting.error(format!("a source of type `{}` is not supported", setting.value)).help(
                        "enrichd does not read a database's log; put Canal or Debezium in front and use `type: kafka`, \
                         as docs/change-streams.md shows",
                    ));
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

    /// Flink CDC's names for a few of them, and the daemon's own.
    fn daemon_settings(&mut self, block: &Block) -> Result<Vec<Setting>, ConfigError> {
        let mut settings = Vec::new();
        for mut setting in self.settings("pipeline", block)? {
            match setting.key.as_str() {
                "name" => setting.key = "pipeline.name".into(),
                "parallelism" => setting.key = "parallelism.default".into(),
                "local-time-zone" => setting.key = "table.local-time-zone".into(),
                "schema.change.behavior" if !setting.value.eq_ignore_ascii_case("lenient") => {
                    return Err((setting.error("`schema.change.behavior` can only be lenient"))
                        .help("added and renamed columns are followed, and drops and truncates are never applied"));
                }
                "schema.change.behavior"
                | "schema.operator.uid"
                | "schema-operator.rpc-timeout" => {
                    self.no_effect.push(format!("pipeline.{}", setting.key));
                    continue;
                }
                _ if daemon::OPTIONS.name_of(&setting).is_none() => {
                    let known = daemon::OPTIONS.iter().map(|opt| opt.name);
                    return Err(setting.unknown(
                        "`pipeline`",
                        known.chain(["name", "parallelism", "local-time-zone"]),
                    ));
                }
                _ => {}
            }
            settings.push(setting);
        }
        Ok(settings)
    }

    fn route(&mut self, route: &RouteBlock) -> Result<Route, ConfigError> {
        let span = self.span("route", "route");
        let (from, to) = (
            self.expand(&route.source_table, &span)?,
            self.expand(&route.sink_table, &span)?,
        );
        let from =
            TablePattern::parse(&from).map_err(|cause| ConfigError::new(cause).at(span.clone()))?;
        if to.split('.').count() > 2
            || to.split('.').any(str::is_empty)
            || to.contains('$') && route.replace_symbol.is_none()
        {
            let mistake = ConfigError::new(format!(
                "the sink-table `{to}` is not written as table or database.table"
            ));
            return Err(mistake
                .help("to use the source table's name in it, set replace-symbol")
                .at(span));
        }
        Ok(Route {
            from,
            to,
            symbol: route
                .replace_symbol
                .clone()
                .filter(|symbol| !symbol.is_empty()),
        })
    }

    fn settings(&mut self, name: &str, block: &Block) -> Result<Vec<Setting>, ConfigError> {
        let setting = |(key, value): (&String, &String)| {
            let span = self.span(name, key);
            let value = self.expand(value, &span)?;
            if key.ends_with("password") {
                secrets::register(&value);
            }
            Ok(Setting {
                key: key.clone(),
                value,
                origin: Origin::Job(span),
            })
        };
        block.iter().map(setting).collect()
    }

    fn expand(&mut self, value: &str, span: &Span) -> Result<String, ConfigError> {
        let expanded = sql::expand_text(value, self.parameter);
        let (value, names) = expanded.map_err(|mistake| ConfigError {
            span: Some(span.clone()),
            ..mistake
        })?;
        self.parameters.extend(names);
        Ok(value)
    }

    /// The parser keeps no places, so this is the first `key:` from the start of its block.
    fn span(&self, block: &str, key: &str) -> Span {
        let start = if self.text.starts_with(block) {
            0
        } else {
            self.text.find(&format!("\n{block}:")).unwrap_or(0)
        };
        let is_whole = |at: &usize| *at == 0 || self.text[..*at].ends_with([' ', '\n', '{', ',']);
        let label = format!("{key}:");
        let found = self.text[start..]
            .match_indices(&label)
            .map(|(at, _)| start + at)
            .find(is_whole);
        found.map_or(start..start, |at| at..at + key.len())
    }
}
