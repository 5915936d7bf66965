//! A place in the log, between two transactions.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::gtid::Gtids;

/// A place in one server's files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coordinates {
    /// Empty while only GTIDs say where to go on.
    pub file: Arc<str>,
    pub offset: u64,
}

impl Coordinates {
    pub fn has_reached(&self, other: &Self) -> bool {
        // A file's number grows a digit after 999999.
        (self.file.len(), &self.file, self.offset) >= (other.file.len(), &other.file, other.offset)
    }
}

impl fmt::Display for Coordinates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.offset)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogPosition {
    pub at: Coordinates,
    /// When the file was begun, in seconds since 1970, or 0. It tells the file from a later one of the same name.
    pub file_time: u32,
    /// Where the server has GTIDs, they say where to go on.
    pub gtids: Option<Gtids>,
    /// Milliseconds since 1970: that of the last transaction, or when the server last said that it had no more.
    pub time: i64,
}

impl LogPosition {
    /// Before a file's first event.
    pub fn start_of(file: &str) -> Self {
        Self {
            at: Coordinates {
                file: file.into(),
                offset: 4,
            },
            ..Self::default()
        }
    }
}

impl fmt::Display for LogPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.gtids {
            Some(gtids) if self.at.file.is_empty() => write!(f, "GTIDs {gtids}"),
            Some(gtids) if !gtids.is_empty() => write!(f, "{} (GTIDs {gtids})", self.at),
            _ => self.at.fmt(f),
        }
    }
}
