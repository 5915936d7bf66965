//! What one table reads: which topics, from where, and to where.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use fancy_regex::Regex;

use super::options::*;
use crate::plan::Table;
use crate::settings::{ConfigError, Opt, Options};

#[derive(Clone, Debug)]
pub struct Subscription {
    /// An index into the plan's sources.
    pub source: usize,
    pub table: String,
    pub topics: Topics,
    /// For a group without offsets. None is `group-offsets`.
    pub start: Option<Position>,
    pub end: Option<Position>,
    pub reads_headers: bool,
    /// Options that are set, and belong to another mode.
    pub unused: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub enum Topics {
    Named(BTreeSet<String>),
    Matching {
        written: String,
        whole_name: Box<Regex>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Position {
    Earliest,
    Latest,
    /// The first record at or after these milliseconds since 1970, or else the end.
    Time(i64),
    /// Offsets by partition.
    Specific(BTreeMap<i32, i64>),
}

impl Subscription {
    pub fn configure(source: usize, table: &Table, options: &Options) -> Result<Self, ConfigError> {
        let topics = Topics::configure(options)?;
        if options.get::<String>(&BOUNDED_MODE)? == "group-offsets" {
            let error = options.error(
                &BOUNDED_MODE,
                "a run starts at the group's offsets, so it cannot end there",
            );
            return Err(error.help(
                "`enrichd offsets` shows them: give them in `scan.bounded.specific-offsets`",
            ));
        }
        let mut unused = Vec::new();
        let mut position = |opts| Position::configure(options, &topics, opts, &mut unused);
        Ok(Self {
            source,
            table: table.name.clone(),
            start: position([&STARTUP_MODE, &STARTUP_OFFSETS, &STARTUP_TIMESTAMP])?,
            end: position([&BOUNDED_MODE, &BOUNDED_OFFSETS, &BOUNDED_TIMESTAMP])?,
            reads_headers: table
                .columns
                .iter()
                .any(|column| column.metadata.as_deref() == Some("headers")),
            topics,
            unused,
        })
    }
}

impl Topics {
    pub fn configure(options: &Options) -> Result<Self, ConfigError> {
        let Some(written) = options.maybe::<String>(&TOPIC_PATTERN)? else {
            let list: String = options.get(&TOPIC)?;
            let names = list
                .trim()
                .trim_end_matches(';')
                .split(';')
                .map(topic_name)
                .collect::<Result<_, _>>();
            return names
                .map(Self::Named)
                .map_err(|why| options.error(&TOPIC, why).help(TOPIC.doc));
        };
        if options.is_set(&TOPIC) {
            return Err(options.error(&TOPIC_PATTERN, "give `topic` or `topic-pattern`, not both"));
        }
        let whole_name = Regex::new(&written)
            .and_then(|_| Regex::new(&format!("^(?:{written})$")))
            .map_err(|why| {
                options.error(
                    &TOPIC_PATTERN,
                    format!("`topic-pattern` is not a regular expression: {why}"),
                )
            })?;
        Ok(Self::Matching {
            written,
            whole_name: Box::new(whole_name),
        })
    }

    pub fn contains(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.contains(topic),
            // Kafka's own topics start so.
            Self::Matching { whole_name, .. } => {
                !topic.starts_with("__") && whole_name.is_match(topic).unwrap_or(false)
            }
        }
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Named(names), other) | (other, Self::Named(names)) => {
                names.iter().any(|name| other.contains(name))
            }
            _ => true,
        }
    }
}

/// The name, if Kafka allows it.
pub fn topic_name(name: &str) -> Result<String, String> {
    let name = name.trim();
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..250).contains(&name.len()) && name.chars().all(is_legal) {
        return Ok(name.to_owned());
    }
    Err(format!(
        "`{name}` is not a topic's name, which has 1 to 249 letters, digits, dots, underscores and hyphens"
    ))
}

impl Position {
    fn configure(
        options: &Options,
        topics: &Topics,
        [mode, offsets, time]: [&Opt; 3],
        unused: &mut Vec<&'static str>,
    ) -> Result<Option<Self>, ConfigError> {
        let chosen: String = options.get(mode)?;
        for (opt, needed) in [(offsets, "specific-offsets"), (time, "timestamp")] {
            if options.is_set(opt) && chosen != needed {
                // With no mode at all, that is surely not what was meant.
                if !options.is_set(mode) {
                    return Err(options.error(
                        opt,
                        format!("`{}` needs '{}' = '{needed}'", opt.name, mode.name),
                    ));
                }
                unused.push(opt.name);
            }
        }
        Ok(Some(match chosen.as_str() {
            "earliest-offset" => Self::Earliest,
            "latest-offset" => Self::Latest,
            "timestamp" => Self::Time(options.get::<u64>(time)? as i64),
            "specific-offsets" if matches!(topics, Topics::Named(names) if names.len() == 1) => {
                let parsed = specific_offsets(&options.get::<String>(offsets)?);
                Self::Specific(parsed.ok_or_else(|| {
                    let example = "partition:0,offset:42;partition:1,offset:300";
                    options.error(
                        offsets,
                        format!(
                            "`{}` must be like `{example}`, each partition once",
                            offsets.name
                        ),
                    )
                })?)
            }
            "specific-offsets" => {
                return Err(options.error(mode, "`specific-offsets` needs exactly one topic"));
            }
            _ => return Ok(None),
        }))
    }
}

fn specific_offsets(text: &str) -> Option<BTreeMap<i32, i64>> {
    let text = text
        .split_whitespace()
        .collect::<String>()
        .to_ascii_lowercase();
    let mut offsets = BTreeMap::new();
    for pair in text.trim_end_matches(';').split(';') {
        let (partition, offset) = pair.strip_prefix("partition:")?.split_once(",offset:")?;
        let partition = partition.parse().ok()?;
        let offset = offset.parse().ok()?;
        if partition < 0 || offset < 0 || offsets.insert(partition, offset).is_some() {
            return None;
        }
    }
    Some(offsets)
}

impl fmt::Display for Topics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(names) => f.write_str(
                &names
                    .iter()
                    .map(String::as_str)
                    .collect::<Vec<_>>()
                    .join(", "),
            ),
            Self::Matching { written, .. } => write!(f, "the topics that match `{written}`"),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Earliest => f.write_str("the earliest offsets"),
            Self::Latest => f.write_str("the latest offsets"),
            Self::Time(millis) => match chrono::DateTime::from_timestamp_millis(*millis) {
                Some(time) => write!(f, "{time}"),
                None => write!(f, "timestamp {millis}"),
            },
            Self::Specific(offsets) => {
                let pairs: Vec<_> = offsets
                    .iter()
                    .map(|(partition, offset)| format!("{partition}:{offset}"))
                    .collect();
                write!(f, "offsets {}", pairs.join(", "))
            }
        }
    }
}
