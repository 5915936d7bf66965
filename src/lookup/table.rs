//! What a lookup connector offers. Every call may block: each session has a thread of its own.

use super::{Comparison, Mode};
use crate::error::ServiceError;
use crate::value::{Arena, Cell, RecordError, Rows};

pub trait Table: Send + Sync {
    /// Lines for `check`, made without any I/O.
    fn describe(&self, mode: Mode) -> Vec<String>;

    /// The server and user, where there is a login.
    fn account(&self) -> Option<String> {
        None
    }

    fn connect(&self) -> Result<Box<dyn Session>, LookupError>;
}

/// One connection. It is dropped after any error, with the rows that it has visited.
///
/// A scan or fetch fails if [`Session::info`] no longer holds at its end, so that a new session looks at the table again.
pub trait Session {
    fn info(&self) -> &TableInfo;

    /// Visits every row.
    fn scan(&mut self, visit: &mut Visit) -> Result<(), LookupError>;

    /// Visits, once each, the rows that have one of `keys`. Rows with other keys do no harm.
    fn fetch(&mut self, keys: &Rows, arena: &Arena, visit: &mut Visit) -> Result<(), LookupError>;

    /// Fetches some key and drops the answer, so that what cannot work fails at start.
    fn try_fetch(&mut self) -> Result<(), LookupError>;
}

/// What connecting has shown about the table.
#[derive(Clone, Debug, Default)]
pub struct TableInfo {
    /// One per key column.
    pub comparisons: Vec<Comparison>,
    pub facts: Vec<String>,
    pub warnings: Vec<String>,
}

pub type Visit<'a> = dyn FnMut(TableRow) -> Result<(), ServiceError> + 'a;

/// A row of the table, in the declared types.
pub struct TableRow<'a> {
    /// A part that no value of its declared type equals is NULL.
    pub key: &'a [Cell],
    /// The columns in use, or why they cannot be read.
    pub cells: Result<&'a [Cell], RecordError>,
    pub arena: &'a Arena,
}

#[derive(Debug)]
pub enum LookupError {
    /// The table cannot be read, as when it, a column or a privilege is missing.
    /// That is a configuration error at start, and an outage later on.
    Unreadable(String),
    /// The server could not check the password. That may pass, but each try may count towards locking the account.
    LoginUnchecked(String),
    Service(ServiceError),
}

impl From<ServiceError> for LookupError {
    fn from(error: ServiceError) -> Self {
        Self::Service(error)
    }
}
