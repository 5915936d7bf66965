//! A settings file, in which nested blocks and keys with dots mean the same.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::document::{Content, Node, duplicate};
use super::text_file::{TextFile, read_text};
use super::toml::parse_toml;
use super::yaml::parse_yaml;
use super::{ConfigError, Origin, Setting};

const MAX_KEY_BYTES: usize = 512;

pub(super) fn read_settings(path: &Path) -> Result<Vec<Setting>, ConfigError> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let parse = match extension.to_str() {
        Some("toml") => parse_toml,
        Some("yaml" | "yml") => parse_yaml,
        _ => {
            return Err(ConfigError::new(format!(
                "{}: a settings file's name ends in .toml, .yaml or .yml",
                path.display()
            )));
        }
    };
    let file = Arc::new(TextFile {
        path: path.to_owned(),
        text: read_text(path, 1 << 20)?,
    });
    let mut flattener = Flattener {
        file: &file,
        keys: HashSet::new(),
        settings: Vec::new(),
    };
    let read = parse(&file.text).and_then(|document| flattener.add("", &document));
    read.map_err(|error| ConfigError {
        help: error.help,
        ..file.error_at(error.span.unwrap_or_default().start, error.message)
    })?;
    Ok(flattener.settings)
}

struct Flattener<'a> {
    file: &'a Arc<TextFile>,
    keys: HashSet<String>,
    settings: Vec<Setting>,
}

impl Flattener<'_> {
    fn add(&mut self, prefix: &str, block: &Node) -> Result<(), ConfigError> {
        for entry in block.entries("a settings file")? {
            let key = format!("{prefix}{}", entry.key);
            if key.len() > MAX_KEY_BYTES {
                return Err(entry.error(format!(
                    "this key is longer than the limit of {MAX_KEY_BYTES} bytes"
                )));
            }
            match entry.value.content {
                Content::Map(_) => self.add(&format!("{key}."), &entry.value)?,
                // No value leaves an option unset. For a connector, that would send rows to the wrong sink.
                Content::Null(_) if !key.to_ascii_lowercase().ends_with(".connector") => {}
                _ if !self.keys.insert(key.clone()) => {
                    return Err(duplicate(&key, entry.span.clone()));
                }
                _ => self.settings.push(Setting {
                    key,
                    value: entry.text()?.to_owned(),
                    origin: Origin::File(self.file.clone(), entry.span.start),
                }),
            }
        }
        Ok(())
    }
}
