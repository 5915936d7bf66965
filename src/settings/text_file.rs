//! Reads the files that people write, and names places in them.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::ConfigError;

/// A text file without its byte order mark.
pub fn read_text(path: &Path, limit: u64) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    let unreadable =
        |cause: &dyn Display| ConfigError::new(format!("cannot read {}: {cause}", path.display()));
    if read.map_err(|error| unreadable(&error))? as u64 > limit {
        return Err(unreadable(&format!(
            "it is larger than the limit of {} MiB",
            limit >> 20
        )));
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| unreadable(&"it is not UTF-8").help("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

#[derive(Debug, PartialEq, Eq)]
pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
}

impl TextFile {
    /// Starts the message with `path:line:column`. The line is not quoted, since it may hold a password.
    pub fn error_at(&self, offset: usize, message: impl Display) -> ConfigError {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        let path = self.path.display();
        ConfigError::new(format!("{path}:{line}:{column}: {message}"))
    }
}
