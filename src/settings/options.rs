use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::secret::read_secret;
use super::text_file::TextFile;
use super::{ConfigError, FromOption, Kind, Opt, OptionSet, Secret, Span};
use crate::telemetry::secrets;

/// A key and its value, as the user wrote them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Job(Span),
    /// A settings file, and the byte offset of the key.
    File(Arc<TextFile>, usize),
    /// The variable's whole name. The setting's key is then in the environment's spelling.
    Environment(String),
    CommandLine,
}

impl Setting {
    /// An error that points at this setting.
    pub fn error(&self, message: impl std::fmt::Display) -> ConfigError {
        match &self.origin {
            Origin::Job(span) => ConfigError::new(message.to_string()).at(span.clone()),
            Origin::File(file, offset) => file.error_at(*offset, message),
            Origin::Environment(name) => ConfigError::new(format!("{name}: {message}")),
            Origin::CommandLine => ConfigError::new(format!("--set: {message}")),
        }
    }

    /// The setting's key, if `name` is that key or its family. A family's member comes back under the family's `canonical` name.
    pub(super) fn key_as(&self, name: &str, canonical: &str) -> Option<String> {
        let key = environment_name(&self.key);
        let name = environment_name(name);
        let Some(prefix) = name.strip_suffix('*') else {
            return (key == name).then(|| canonical.to_owned());
        };
        let member = self
            .key
            .get(prefix.len()..)
            .filter(|member| key.starts_with(prefix) && !member.is_empty())?;
        let member = match self.origin {
            Origin::Environment(_) => member.to_ascii_lowercase().replace('_', "."),
            _ => member.to_owned(),
        };
        Some(format!("{}{member}", canonical.trim_end_matches('*')))
    }
}

impl OptionSet {
    /// The declared name of what `setting` sets, if it is known here.
    pub fn name_of(&self, setting: &Setting) -> Option<String> {
        let ignored = || {
            self.no_effect
                .iter()
                .find_map(|name| setting.key_as(name, name))
        };
        let secret_file = setting.key.strip_suffix("_FILE").map(|key| Setting {
            key: key.to_owned(),
            ..setting.clone()
        });
        let declared = self
            .declaration_of(setting)
            .or_else(|| self.declaration_of(&secret_file?));
        declared.map(|(_, key)| key).or_else(ignored)
    }

    fn declaration_of(&self, setting: &Setting) -> Option<(&'static Opt, String)> {
        let find = |family: bool| {
            (self.iter().filter(|opt| opt.name.ends_with('*') == family)).find_map(|opt| {
                Some((
                    opt,
                    opt.names()
                        .find_map(|name| setting.key_as(name, opt.name))?,
                ))
            })
        };
        find(false).or_else(|| find(true))
    }
}

/// A key in capitals, with `_` for each `.`, `-` and space.
pub fn environment_name(key: &str) -> String {
    key.to_ascii_uppercase().replace(['.', '-', ' '], "_")
}

/// The validated options of one table, or of the daemon.
#[derive(Clone, Debug)]
pub struct Options {
    owner: String,
    span: Option<Span>,
    option_set: OptionSet,
    /// By declared name.
    values: BTreeMap<String, Setting>,
    /// The file that a value was read from, by declared name.
    files: BTreeMap<String, PathBuf>,
    /// What was set and changes nothing.
    pub no_effect: Vec<String>,
}

impl Options {
    /// Validates `settings`, of which a later one wins. Those that `option_set` does not know are returned.
    /// `owner` reads as "table `side`".
    pub fn resolve(
        owner: String,
        span: Option<Span>,
        option_set: OptionSet,
        settings: impl IntoIterator<Item = Setting>,
    ) -> Result<(Self, Vec<Setting>), ConfigError> {
        let mut options = Self {
            owner,
            span,
            option_set,
            values: BTreeMap::new(),
            files: BTreeMap::new(),
            no_effect: Vec::new(),
        };
        let mut known = BTreeMap::new();
        let mut unknown = Vec::new();
        for setting in settings {
            let (setting, file) = options.with_secret_from_file(setting)?;
            let no_effect = |family: bool| {
                option_set
                    .no_effect
                    .iter()
                    .filter(|name| name.ends_with('*') == family)
                    .find_map(|name| setting.key_as(name, name))
            };
            match (no_effect(false), option_set.declaration_of(&setting)) {
                (None, Some((opt, key))) => {
                    let secret = is_secret(opt, &key);
                    if secret {
                        secrets::register(&setting.value)
                    } else {
                        secrets::register_within(&setting.value)
                    }
                    if secret
                        || !setting.value.is_empty()
                        || !matches!(setting.origin, Origin::Environment(_))
                    {
                        known.insert(key, (opt, setting, file));
                    }
                }
                (key, _) => match key.or_else(|| no_effect(true)) {
                    Some(key) => options.no_effect.push(key),
                    None => unknown.push(setting),
                },
            }
        }
        for (key, (opt, mut setting, file)) in known {
            if opt.kind == Kind::Refused {
                return Err(setting
                    .error(format!("`{key}` is not supported"))
                    .help(opt.doc));
            }
            let validated = opt.kind.validate(&setting.value);
            setting.value = validated.map_err(|expected| unexpected(&key, &setting, &expected))?;
            if let Some(file) = file {
                options.files.insert(key.clone(), file);
            }
            options.values.insert(key, setting);
        }
        Ok((options, unknown))
    }

    /// `…_PASSWORD_FILE` names the file that holds `…_PASSWORD`. That file is returned too.
    fn with_secret_from_file(
        &self,
        setting: Setting,
    ) -> Result<(Setting, Option<PathBuf>), ConfigError> {
        let (Origin::Environment(_), Some(key)) =
            (&setting.origin, setting.key.strip_suffix("_FILE"))
        else {
            return Ok((setting, None));
        };
        let secret = Setting {
            key: key.to_owned(),
            ..setting.clone()
        };
        let may_hold_one = |(opt, key): (&Opt, String)| {
            is_secret(opt, &key) || key == "url" || key.ends_with("jaas.config")
        };
        if setting.value.is_empty()
            || !self
                .option_set
                .declaration_of(&secret)
                .is_some_and(may_hold_one)
        {
            return Ok((setting, None));
        }
        let file = PathBuf::from(&setting.value);
        let value = read_secret(&file).map_err(|unread| ConfigError {
            help: unread.help,
            ..setting.error(unread.message)
        })?;
        Ok((Setting { value, ..secret }, Some(file)))
    }

    /// The value or its default. An option with neither is an error.
    pub fn get<T: FromOption>(&self, opt: &Opt) -> Result<T, ConfigError> {
        self.maybe(opt)?.ok_or_else(|| {
            self.error(
                opt,
                format!("{} needs the option `{}`", self.owner, opt.name),
            )
            .help(opt.doc)
        })
    }

    pub fn maybe<T: FromOption>(&self, opt: &Opt) -> Result<Option<T>, ConfigError> {
        if let Some(setting) = self.values.get(opt.name) {
            return T::from_option(&setting.value)
                .map(Some)
                .map_err(|expected| unexpected(opt.name, setting, &expected));
        }
        let declared = self
            .option_set
            .iter()
            .find(|declared| declared.name == opt.name)
            .unwrap_or(opt);
        let default = declared
            .default
            .map(|default| T::from_option(&declared.kind.validate(default)?));
        default.transpose().map_err(|expected| {
            ConfigError::new(format!("the default of `{}` is not {expected}", opt.name))
        })
    }

    /// A password, which follows its file if it came from one.
    pub fn secret(&self, opt: &Opt) -> Option<Secret> {
        let value = self.values.get(opt.name)?.value.clone();
        Some(match self.files.get(opt.name) {
            Some(file) => Secret::in_file(file, value),
            None => Secret::fixed(value),
        })
    }

    pub fn is_set(&self, opt: &Opt) -> bool {
        self.values.contains_key(opt.name)
    }

    /// The members of a family such as `properties.*`, without the prefix. One that has its own declaration is among them.
    pub fn family(&self, opt: &Opt) -> impl Iterator<Item = (&str, &Setting)> {
        let prefix = opt.name.trim_end_matches('*');
        self.values
            .iter()
            .filter_map(move |(key, setting)| Some((key.strip_prefix(prefix)?, setting)))
    }

    /// An error that points at where `opt` was set, or else at its table.
    pub fn error(&self, opt: &Opt, message: impl std::fmt::Display) -> ConfigError {
        match self.values.get(opt.name) {
            Some(setting) => setting.error(message),
            None => ConfigError {
                span: self.span.clone(),
                ..ConfigError::new(message.to_string())
            },
        }
    }
}

fn is_secret(opt: &Opt, key: &str) -> bool {
    opt.kind == Kind::Secret
        || (opt.name.ends_with('*')
            && ["password", "secret", "pwd", "key.pem"]
                .iter()
                .any(|end| key.to_ascii_lowercase().ends_with(end)))
}

fn unexpected(key: &str, setting: &Setting, expected: &str) -> ConfigError {
    setting.error(format!(
        "`{key}` must be {expected}, not `{}`",
        setting.value
    ))
}
