//! A password that may be rotated while the daemon runs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::{ConfigError, read_text};
use crate::telemetry::secrets;

/// The value in use of each file. All who log in with one file share it, so that after a rotation the old password is
/// not sent again for each table.
static BY_FILE: Mutex<BTreeMap<PathBuf, Arc<Mutex<String>>>> = Mutex::new(BTreeMap::new());

/// Log in with [`Secret::value`]. If the server refuses it, ask [`Secret::is_rotated`] before giving up.
#[derive(Clone)]
pub struct Secret {
    value: Arc<Mutex<String>>,
    file: Option<PathBuf>,
}

impl Secret {
    /// A password that cannot change, such as one inside a URL.
    pub fn fixed(value: String) -> Self {
        Self {
            value: Arc::new(Mutex::new(value)),
            file: None,
        }
    }

    /// `value` is what `file` held at start.
    pub(super) fn in_file(file: &Path, value: String) -> Self {
        let mut by_file = BY_FILE.lock().unwrap();
        let shared = by_file
            .entry(file.to_owned())
            .or_insert_with(|| Arc::new(Mutex::new(value)));
        Self {
            value: shared.clone(),
            file: Some(file.to_owned()),
        }
    }

    pub fn value(&self) -> String {
        self.value.lock().unwrap().clone()
    }

    /// Reads the file again, and tells whether there is now another password to try than the `refused` one.
    pub fn is_rotated(&self, refused: &str) -> bool {
        let Some(file) = &self.file else {
            return false;
        };
        let mut value = self.value.lock().unwrap();
        match read_secret(file) {
            // An empty file is one that is being written.
            Ok(read) if read.is_empty() || read == *value => {}
            Ok(read) => {
                secrets::register(&read);
                tracing::info!(file = %file.display(), "the password file has changed");
                *value = read;
            }
            Err(error) => tracing::warn!(%error, "the password file cannot be read again"),
        }
        *value != refused
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// A file's text without the line break that an editor adds.
pub(super) fn read_secret(file: &Path) -> Result<String, ConfigError> {
    let text = read_text(file, 1 << 20)?;
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}
