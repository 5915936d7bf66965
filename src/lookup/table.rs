//! What a lookup connector offers. Every call may block: each session has a thread of its own.

use super::key::Comparison;
use super::policy::Mode;
use crate::error::ServiceError;
use crate::value::{Arena, Cell, RecordError, Rows, Timestamp};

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

    /// Warnings for `check --connect`. What cannot be found out gives none.
    fn missing_indexes(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The greatest value of `lookup.refresh.column`, if it has any. A time is no later than the database's clock.
    fn newest_version(&mut self) -> Result<Option<Version>, LookupError> {
        Err(no_versions())
    }

    /// Visits the rows whose version is greater than `since`, or else all that have one.
    fn scan_since(&mut self, _: Option<Version>, _: &mut VisitVersion) -> Result<(), LookupError> {
        Err(no_versions())
    }
}

fn no_versions() -> LookupError {
    LookupError::Unreadable("lookup.refresh.column needs a table in a database".into())
}

/// A value of `lookup.refresh.column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    Number(i64),
    Time(Timestamp),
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
pub type VisitVersion<'a> = dyn FnMut(TableRow, Option<Version>) -> Result<(), ServiceError> + 'a;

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

impl LookupError {
    /// A table or topic is in service once it has been read.
    pub fn into_service_error(self, in_service: bool) -> ServiceError {
        match self {
            Self::Unreadable(cause) if !in_service => ServiceError::Misconfigured(cause),
            Self::Unreadable(cause) | Self::LoginUnchecked(cause) => ServiceError::Outage(cause),
            Self::Service(error) => error,
        }
    }
}

impl From<ServiceError> for LookupError {
    fn from(error: ServiceError) -> Self {
        Self::Service(error)
    }
}
