//! A replica's connection: the events in their order, and the position after each transaction.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use mysql_async::binlog::BinlogChecksumAlg;
use mysql_async::binlog::events::{Event as Frame, GtidEvent};
use mysql_async::{BinlogStream, BinlogStreamRequest, Sid};
use uuid::Uuid;

use super::bytes::Bytes;
use super::event::{self, Event, RawEvent};
use super::gtid::{Gtid, Gtids};
use super::position::{Coordinates, LogPosition};
use crate::connector::mysql::connection::{Connection, within};
use crate::connector::mysql::error::{ACCESS_DENIED, Error};
use crate::error::ServiceError;

/// How often an idle server says where its log ends.
const HEARTBEAT: Duration = Duration::from_millis(200);
/// The most that [`LogStream::look_ahead`] keeps.
const MAX_AHEAD_BYTES: usize = 4 << 20;
/// What the driver keeps for an event besides its body.
const FRAME_BYTES: usize = 256;
/// Flags of MariaDB's GTID: its transaction is one statement, or the first phase of an XA one.
const STANDALONE: u8 = 1;
const PREPARED_XA: u8 = 64;
/// Others say that the GTID has a commit's id, or ends an XA transaction.
const HAS_COMMIT_ID: u8 = 2;
const COMPLETED_XA: u8 = 128;
/// Of its further flags: under `binlog_alter_two_phase`, an ALTER is also logged as it starts, and if it fails.
const ALTER_WITHOUT_EFFECT: u8 = 2 | 8;
/// An event that is in no file.
const ARTIFICIAL: u16 = 0x20;

pub struct LogStream {
    frames: BinlogStream,
    timeout: Duration,
    /// After the last event that was read. Its GTIDs lack the open transaction.
    position: LogPosition,
    transaction: Option<Transaction>,
    ahead: VecDeque<Step>,
}

#[derive(Default)]
struct Transaction {
    gtid: Option<Gtid>,
    /// When it committed, if the log says so.
    time: Option<i64>,
    /// Whether it has a BEGIN. Otherwise it is one statement.
    has_begun: bool,
    is_xa: bool,
    has_no_effect: bool,
    /// Its events have neither checksums nor offsets of their own.
    is_compressed: bool,
}

/// One event, and where it leaves the reader.
pub struct Step {
    frame: Frame,
    has_no_effect: bool,
    /// Milliseconds since 1970.
    pub time: i64,
    /// Set if it belongs to a transaction: the number in its GTID, or 0.
    pub transaction: Option<u64>,
    /// Whether it belongs to an XA transaction, which may yet be rolled back.
    pub is_xa: bool,
    /// Set if no transaction is open after it.
    pub end: Option<LogPosition>,
}

impl Step {
    pub fn event(&self) -> Result<Event<'_>, ServiceError> {
        if self.has_no_effect {
            return Ok(Event::Other);
        }
        let kind = self.frame.header().event_type_raw();
        Event::parse(kind, self.frame.data()).ok_or_else(|| broken(kind))
    }

    pub fn to_raw(&self) -> RawEvent {
        RawEvent::new(self.frame.header().event_type_raw(), self.frame.data())
    }
}

impl LogStream {
    /// Without a `server_id` it displaces no other reader, and ends where the log does.
    pub async fn open(
        mut connection: Connection,
        is_mariadb: bool,
        server_id: Option<u32>,
        from: &LogPosition,
    ) -> Result<Self, ServiceError> {
        let period = HEARTBEAT.as_nanos();
        // A slow sink holds the reader up, and the server must not give up on it.
        let settings = format!(
            "SET @master_heartbeat_period = {period}, @source_heartbeat_period = {period}, \
             @mariadb_slave_capability = 4, net_write_timeout = 86400"
        );
        connection.execute(settings).await?;
        let mut position = from.clone();
        let mut request = BinlogStreamRequest::new(server_id.unwrap_or(0));
        if server_id.is_none() {
            request = request.with_non_blocking();
        }
        if let Some(gtids) = &from.gtids {
            // The server may be another one by now, with other files.
            position.at = Coordinates::default();
            position.file_time = 0;
            if is_mariadb {
                connection
                    .execute(format!("SET @slave_connect_state = '{gtids}'"))
                    .await?;
            } else {
                let origins: Result<Vec<Sid<'_>>, _> =
                    gtids.parts().iter().map(|part| part.parse()).collect();
                let foreign =
                    |_| ServiceError::Misconfigured(format!("{gtids} are not GTIDs of MySQL's"));
                request = request.with_gtid().with_gtid_set(origins.map_err(foreign)?);
            }
        } else {
            request = request
                .with_filename(from.at.file.as_bytes())
                .with_pos(from.at.offset);
        }
        let timeout = connection.timeout;
        Ok(Self {
            frames: within(timeout, connection.raw.get_binlog_stream(request))
                .await
                .map_err(explain)?,
            timeout,
            position,
            transaction: None,
            ahead: VecDeque::new(),
        })
    }

    /// After the last event that has been received.
    pub fn position(&self) -> &LogPosition {
        &self.position
    }

    /// The next event if it has arrived.
    #[inline]
    pub fn try_next(&mut self) -> Result<Option<Step>, ServiceError> {
        if let Some(step) = self.ahead.pop_front() {
            return Ok(Some(step));
        }
        // Tokio would otherwise report no data now and then, to let other tasks run.
        match tokio::task::unconstrained(self.frames.next()).now_or_never() {
            Some(Some(frame)) => self
                .track(frame.map_err(|error| explain(error.into()))?)
                .map(Some),
            Some(None) => Err(ended()),
            None => Ok(None),
        }
    }

    /// Waits for the next event, which is a heartbeat if the server is idle. None if the server has ended the stream.
    pub async fn next(&mut self) -> Result<Option<Step>, ServiceError> {
        match self.ahead.pop_front() {
            Some(step) => Ok(Some(step)),
            None => self.receive().await,
        }
    }

    /// As [`Self::next`], for a stream that should have no end.
    pub async fn expect_next(&mut self) -> Result<Step, ServiceError> {
        self.next().await?.ok_or_else(ended)
    }

    /// The events from here to `end` at least, which [`Self::next`] will still give. None if they are too many.
    pub async fn look_ahead(
        &mut self,
        end: &Coordinates,
    ) -> Result<Option<&VecDeque<Step>>, ServiceError> {
        let size = |step: &Step| step.frame.data().len() + FRAME_BYTES;
        let mut bytes: usize = self.ahead.iter().map(size).sum();
        while self.transaction.is_some() || !self.position.at.has_reached(end) {
            if bytes > MAX_AHEAD_BYTES {
                return Ok(None);
            }
            let step = self.receive().await?.ok_or_else(ended)?;
            bytes += size(&step);
            self.ahead.push_back(step);
        }
        Ok(Some(&self.ahead))
    }

    async fn receive(&mut self) -> Result<Option<Step>, ServiceError> {
        let frame = within(self.timeout, self.frames.next().map(Option::transpose));
        frame
            .await
            .map_err(explain)?
            .map(|frame| self.track(frame))
            .transpose()
    }

    fn track(&mut self, frame: Frame) -> Result<Step, ServiceError> {
        let header = frame.header();
        let kind = header.event_type_raw();
        let is_inner = self
            .transaction
            .as_ref()
            .is_some_and(|open| open.is_compressed);
        let is_in_file = header.flags_raw() & ARTIFICIAL == 0
            && header.log_pos() != 0
            && kind != event::HEARTBEAT;
        if is_in_file && !is_inner {
            self.check_sum(&frame)?;
            let offset = &mut self.position.at.offset;
            // The header has only the lower 32 bits of where the event ends.
            *offset += u64::from(header.log_pos().wrapping_sub(*offset as u32));
        }
        let ends = self.follow_bounds(&frame)?;
        let open = self.transaction.as_ref();
        let time = open.and_then(|open| open.time);
        let time = time.unwrap_or(i64::from(header.timestamp()) * 1000);
        let transaction = open.map(|open| open.gtid.as_ref().map_or(0, Gtid::number));
        let has_no_effect = open.is_some_and(|open| open.has_no_effect);
        let is_xa = open.is_some_and(|open| open.is_xa);
        if let Some(ended) = self.transaction.take_if(|_| ends) {
            self.position.time = time;
            match (&mut self.position.gtids, ended.gtid) {
                (Some(gtids), Some(gtid)) => gtids.add(gtid),
                // GTIDs were turned off, so only the file says where to go on.
                (gtids, None) => *gtids = None,
                (None, Some(_)) => {}
            }
        }
        let is_between = self.transaction.is_none() && !self.position.at.file.is_empty();
        Ok(Step {
            end: is_between.then(|| self.position.clone()),
            frame,
            has_no_effect,
            time,
            transaction,
            is_xa,
        })
    }

    fn check_sum(&self, frame: &Frame) -> Result<(), ServiceError> {
        let crc = BinlogChecksumAlg::BINLOG_CHECKSUM_ALG_CRC32;
        // The server edits a file's first event as it sends it.
        let is_summed = frame.header().event_type_raw() != event::FORMAT
            && frame.footer().get_checksum_alg() == Ok(Some(crc));
        if is_summed && frame.checksum() != Some(frame.calc_checksum(crc).to_le_bytes()) {
            let cause = format!(
                "the event at {} does not match its checksum",
                self.position.at
            );
            return Err(ServiceError::Outage(cause));
        }
        Ok(())
    }

    /// Notes what the event says of files and transactions, and returns whether it ends a transaction.
    fn follow_bounds(&mut self, frame: &Frame) -> Result<bool, ServiceError> {
        let header = frame.header();
        let kind = header.event_type_raw();
        let position = &mut self.position;
        let mut body = Bytes(frame.data());
        match kind {
            event::GTID | event::ANONYMOUS_GTID | event::TAGGED_GTID | event::MARIADB_GTID => {
                let opened = Transaction::opened_by(frame).ok_or_else(|| broken(kind))?;
                // The driver passes over a compressed transaction that it cannot inflate.
                if self.transaction.replace(opened).is_some() {
                    let cause = format!(
                        "the transaction before {} cannot be read to its end",
                        position.at
                    );
                    return Err(ServiceError::Fatal(cause));
                }
            }
            event::COMPRESSED_TRANSACTION => {
                self.transaction.get_or_insert_default().is_compressed = true
            }
            event::ROTATE => {
                let offset = body.little_endian(8).ok_or_else(|| broken(kind))?;
                let file = file_name(body.0);
                if *position.at.file != *file {
                    position.file_time = 0;
                }
                position.at = Coordinates {
                    file: file.into(),
                    offset,
                };
            }
            event::FORMAT => {
                if ![0, header.timestamp()].contains(&position.file_time) {
                    return Err(lost(format!(
                        "{} is no longer the file that was being read",
                        position.at.file
                    )));
                }
                position.file_time = header.timestamp();
            }
            event::HEARTBEAT | event::MARIADB_GTID_LIST if self.transaction.is_none() => {
                // Both also stand in for the transactions that a reader with GTIDs has had.
                position.at.offset = position.at.offset.max(header.log_pos().into());
                if kind == event::HEARTBEAT {
                    position.time = chrono::Utc::now().timestamp_millis();
                }
            }
            _ => match Event::parse(kind, frame.data()).ok_or_else(|| broken(kind))? {
                Event::Commit | Event::Prepare { .. } => return Ok(true),
                Event::Query(query) => {
                    return Ok(self.transaction.get_or_insert_default().ends_at(&query.sql));
                }
                _ => {}
            },
        }
        Ok(false)
    }

    /// Reads the start of a file, and from there on counts GTIDs from those that the file lists as earlier.
    pub async fn count_gtids(&mut self) -> Result<LogPosition, ServiceError> {
        loop {
            let Step { frame, .. } = self.expect_next().await?;
            let kind = frame.header().event_type_raw();
            let gtids = match kind {
                event::PREVIOUS_GTIDS => Gtids::of_earlier_files(frame.data()),
                event::MARIADB_GTID_LIST => Gtids::of_list(frame.data()),
                _ => continue,
            };
            self.position.gtids = Some(gtids.ok_or_else(|| broken(kind))?);
            return Ok(self.position.clone());
        }
    }
}

impl Transaction {
    fn opened_by(frame: &Frame) -> Option<Self> {
        let header = frame.header();
        if header.event_type_raw() != event::MARIADB_GTID {
            let event: GtidEvent = frame.read_event().ok()?;
            let tag = event.tag().map(ToString::to_string).unwrap_or_default();
            let origin = (Uuid::from_bytes(event.sid()), tag);
            let micros = event.immediate_commit_timestamp();
            return Some(Self {
                gtid: (event.gno() > 0).then(|| Gtid::MySql(origin, event.gno())),
                time: (micros > 0).then(|| (micros / 1000).cast_signed()),
                ..Self::default()
            });
        }
        let mut body = Bytes(frame.data());
        let gtid = Gtid::MariaDb {
            sequence: body.little_endian(8)?,
            domain: body.little_endian(4)? as u32,
            server: header.server_id(),
        };
        let flags = body.byte()?;
        body.take(if flags & HAS_COMMIT_ID == 0 { 0 } else { 8 })?;
        let further_flags = body
            .byte()
            .filter(|_| flags & (PREPARED_XA | COMPLETED_XA) == 0);
        Some(Self {
            has_no_effect: further_flags.is_some_and(|further| further & ALTER_WITHOUT_EFFECT != 0),
            gtid: Some(gtid),
            has_begun: flags & STANDALONE == 0,
            is_xa: flags & PREPARED_XA != 0,
            ..Self::default()
        })
    }

    fn ends_at(&mut self, sql: &[u8]) -> bool {
        self.is_xa |= sql.starts_with(b"XA START ");
        self.has_begun |= self.is_xa || sql == b"BEGIN";
        !self.has_begun || sql == b"COMMIT" || sql == b"ROLLBACK"
    }
}

/// The first event comes before the one that says whether there are checksums, so the driver leaves its own on.
fn file_name(bytes: &[u8]) -> String {
    let is_whole = |name: &[u8]| {
        let digits = name
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        digits >= 6 && name[..name.len() - digits].ends_with(b".")
    };
    let without_sum = &bytes[..bytes.len().saturating_sub(4)];
    String::from_utf8_lossy(if is_whole(without_sum) {
        without_sum
    } else {
        bytes
    })
    .into_owned()
}

fn broken(kind: u8) -> ServiceError {
    ServiceError::Fatal(format!(
        "the log has an event of type {kind} that cannot be read"
    ))
}

fn ended() -> ServiceError {
    ServiceError::Outage("the server has ended the log's stream".into())
}

fn lost(cause: String) -> ServiceError {
    ServiceError::Fatal(format!(
        "the log cannot be read from the job's position: {cause}. If it has been purged or reset, empty the sink's \
         tables and run `enrichd offsets JOB --to initial` for a new copy"
    ))
}

/// The server has one number for all that ends a stream.
fn explain(error: Error) -> ServiceError {
    let cause = error.cause.cause();
    match error.code {
        Some(1236 | 4052) if cause.contains("with the same server_") => ServiceError::Misconfigured(
            "another reader of the log has the same `server-id`; give each its own, or leave the option out".into(),
        ),
        Some(1236) if ["Failed on my_net_write", "Unknown error"].iter().any(|text| cause.contains(text)) => {
            ServiceError::Outage(cause.to_owned())
        }
        Some(ACCESS_DENIED) => error.cause.within("the login needs REPLICATION SLAVE"),
        Some(1236) => lost(cause.to_owned()),
        _ => error.in_service(),
    }
}
