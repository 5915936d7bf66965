//! What each type of event means to a reader. A type that is not listed here stops it.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::rows::RowsEvent;
use crate::format::Operation;

pub(super) const ROTATE: u8 = 4;
pub(super) const FORMAT: u8 = 15;
pub(super) const HEARTBEAT: u8 = 27;
pub(super) const GTID: u8 = 33;
pub(super) const ANONYMOUS_GTID: u8 = 34;
pub(super) const PREVIOUS_GTIDS: u8 = 35;
pub(super) const COMPRESSED_TRANSACTION: u8 = 40;
pub(super) const TAGGED_GTID: u8 = 42;
pub(super) const MARIADB_GTID: u8 = 162;
pub(super) const MARIADB_GTID_LIST: u8 = 163;

pub enum Event<'a> {
    Query(Query<'a>),
    TableMap(&'a [u8]),
    Rows(RowsEvent<'a>),
    Commit,
    /// The end of an XA transaction's changes, which commits them too if it has one phase.
    Prepare {
        commits: bool,
    },
    /// The server says that changes are missing from the log.
    Incident,
    /// It changes no row.
    Other,
    Unknown(u8),
}

pub struct Query<'a> {
    /// The session's default.
    pub database: &'a [u8],
    /// In the client's character set.
    pub sql: Cow<'a, [u8]>,
    status: &'a [u8],
}

/// The settings of the session that ran a statement.
#[derive(Clone, Copy, Default)]
pub struct Session {
    sql_mode: u64,
    pub client_collation: u16,
    pub server_collation: u16,
}

/// An event's type and body, kept for later.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RawEvent(Vec<u8>);

impl<'a> Event<'a> {
    /// None if the event is cut short.
    pub(super) fn parse(kind: u8, body: &'a [u8]) -> Option<Self> {
        let rows = |operation, has_extra, is_compressed| {
            RowsEvent::parse(body, operation, has_extra, is_compressed).map(Self::Rows)
        };
        let operations = [Operation::Insert, Operation::Update, Operation::Delete];
        let operation = |first: u8| operations[usize::from(kind - first)];
        match kind {
            2 => Query::parse(body, 0, false).map(Self::Query),
            // LOAD DATA in statement format.
            18 => Query::parse(body, 13, false).map(Self::Query),
            165 => Query::parse(body, 0, true).map(Self::Query),
            16 => Some(Self::Commit),
            19 => Some(Self::TableMap(body)),
            23..=25 => rows(operation(23), false, false),
            30..=32 => rows(operation(30), true, false),
            166..=168 => rows(operation(166), false, true),
            169..=171 => rows(operation(169), true, true),
            39 => RowsEvent::parse(body, Operation::Update, true, false)
                .map(|rows| Self::Rows(rows.with_json_edits())),
            26 => Some(Self::Incident),
            38 => Some(Self::Prepare {
                commits: *body.first()? != 0,
            }),
            ROTATE
            | FORMAT
            | HEARTBEAT
            | GTID
            | ANONYMOUS_GTID
            | PREVIOUS_GTIDS
            | COMPRESSED_TRANSACTION
            | TAGGED_GTID
            | MARIADB_GTID
            | MARIADB_GTID_LIST => Some(Self::Other),
            // A stop; a statement's variables and files; the text behind rows; a group's members; MariaDB's notes.
            3 | 5 | 9 | 11 | 13 | 14 | 17 | 28 | 29 | 36 | 37 | 160 | 161 | 164 => {
                Some(Self::Other)
            }
            _ => Some(Self::Unknown(kind)),
        }
    }
}

impl<'a> Query<'a> {
    fn parse(body: &'a [u8], more_header: usize, is_compressed: bool) -> Option<Self> {
        let mut bytes = Bytes(body);
        bytes.take(8)?;
        let database_length = bytes.byte()?;
        bytes.take(2)?;
        let status_length = bytes.little_endian(2)? as usize;
        bytes.take(more_header)?;
        let status = bytes.take(status_length)?;
        let database = bytes.take(database_length.into())?;
        bytes.take(1)?;
        Some(Self {
            database,
            sql: if is_compressed {
                bytes.inflate()?.into()
            } else {
                bytes.0.into()
            },
            status,
        })
    }

    pub fn session(&self) -> Session {
        let mut session = Session::default();
        session.read(Bytes(self.status));
        session
    }
}

impl Session {
    /// The settings come in a fixed order, with those that matter here first.
    fn read(&mut self, mut status: Bytes<'_>) -> Option<()> {
        loop {
            match status.byte()? {
                0 | 3 => drop(status.take(4)?),
                1 => self.sql_mode = status.little_endian(8)?,
                6 => drop(status.prefixed(1)?),
                4 => {
                    self.client_collation = status.little_endian(2)? as u16;
                    status.take(2)?;
                    self.server_collation = status.little_endian(2)? as u16;
                }
                _ => return None,
            }
        }
    }

    pub fn has_backslash_escapes(self) -> bool {
        self.sql_mode & 1 << 20 == 0
    }

    /// Whether a value that does not fit was an error.
    pub fn is_strict(self) -> bool {
        self.sql_mode & 3 << 21 != 0
    }
}

impl RawEvent {
    pub(super) fn new(kind: u8, body: &[u8]) -> Self {
        Self([&[kind], body].concat())
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn parse(&self) -> Option<Event<'_>> {
        let (kind, body) = self.0.split_first()?;
        Event::parse(*kind, body)
    }
}

impl From<RawEvent> for String {
    fn from(event: RawEvent) -> Self {
        STANDARD.encode(event.0)
    }
}

impl TryFrom<String> for RawEvent {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        STANDARD.decode(text).map(Self)
    }
}
