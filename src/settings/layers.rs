//! Settings from outside the job: a file, the environment and `--set`, of which a later one wins.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::file::read_settings;
use super::options::environment_name;
use super::{ConfigError, Origin, Setting};

const PREFIX: &str = "ENRICHD_";

/// What Kubernetes puts into a pod's environment for a Service whose name starts with `enrichd`.
static SERVICE_LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_\w+)?)=|_PORT=(tcp|udp|sctp)://")
        .expect("the pattern is fixed")
});

#[derive(Clone, Debug, Default)]
pub struct Layers {
    settings: Vec<Setting>,
}

impl Layers {
    pub fn gather(
        file: Option<&Path>,
        assignments: &[(String, String)],
    ) -> Result<Self, ConfigError> {
        let mut settings = file.map(read_settings).transpose()?.unwrap_or_default();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let Some(key) = name
                .strip_prefix(PREFIX)
                .filter(|key| !matches!(*key, "JOB" | "CONFIG"))
                .map(str::to_owned)
            else {
                continue;
            };
            let value = value
                .into_string()
                .map_err(|_| ConfigError::new(format!("{name} is not UTF-8")))?;
            let unset = value.is_empty() && !key.ends_with("PASSWORD");
            if !unset && !SERVICE_LINK.is_match(&format!("{name}={value}")) {
                settings.push(Setting {
                    key,
                    value,
                    origin: Origin::Environment(name),
                });
            }
        }
        settings.extend(assignments.iter().cloned().map(|(key, value)| Setting {
            key,
            value,
            origin: Origin::CommandLine,
        }));
        Ok(Self { settings })
    }

    /// Adds a setting above all others, for a flag that stands for one.
    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.settings.push(Setting {
            key: key.to_owned(),
            value: value.into(),
            origin: Origin::CommandLine,
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = &Setting> {
        self.settings.iter()
    }
}

impl Setting {
    /// The option of `table` that this sets, as `table.side.url` or `ENRICHD_TABLE__SIDE__URL` does.
    pub fn of_table(&self, table: &str) -> Option<Self> {
        let prefix = match self.origin {
            Origin::Environment(_) => format!("TABLE__{}__", environment_name(table)),
            _ => format!("table.{table}."),
        };
        let (start, key) = self.key.split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(&prefix).then(|| Self {
            key: key.to_owned(),
            ..self.clone()
        })
    }

    /// Whether it has the form of some table's option.
    pub fn is_for_a_table(&self) -> bool {
        match self.origin {
            Origin::Environment(_) => self.key.starts_with("TABLE__"),
            _ => self
                .key
                .to_ascii_lowercase()
                .strip_prefix("table.")
                .is_some_and(|rest| rest.contains('.')),
        }
    }

    pub fn is(&self, name: &str) -> bool {
        self.key_as(name, name).is_some()
    }

    /// The error for a key that `owner` does not have, with the nearest of `known` in the spelling of its layer.
    pub fn unknown<'a>(&self, owner: &str, known: impl Iterator<Item = &'a str>) -> ConfigError {
        let error = self.error(format!("{owner} has no option `{}`", self.key));
        match &self.origin {
            Origin::Environment(name) => match super::nearest(&self.key, known.map(environment_name)) {
                Some(near) => {
                    error.help(format!("did you mean {}{near}?", name.strip_suffix(&self.key).unwrap_or(PREFIX)))
                }
                None if self.key.starts_with("TABLE_") => {
                    error.help("a table's option has two double underscores, as ENRICHD_TABLE__SIDE__PASSWORD does")
                }
                None => error,
            },
            _ => error.suggest(&self.key, known),
        }
    }
}
