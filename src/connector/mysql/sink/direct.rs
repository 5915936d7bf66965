//! OceanBase's bypass import, through LOAD DATA and its hints.
//!
//! Where the server cannot bypass, it falls back to a load that cuts text and keeps old rows, and reports no error.
//! So [`check_table`] rules that out, at start and before each load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hashbrown::HashSet;
use mysql_async::prelude::Queryable;

use super::arrange::{PendingRow, drop_superseded};
use super::options::{DirectLoad, OnDuplicate};
use super::table::{Keys, StoredTable, Target};
use super::transaction::WriteConnection;
use crate::connector::mysql::connection::{Connection, within};
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote::{self, TableName};
use crate::error::ServiceError;
use crate::sink::{Chunk, Refusal};
use crate::telemetry::{self, Counter};

/// Well under any server's packet limit.
const PIECE_BYTES: usize = 256 << 10;
/// Makes a line of SQL literals read as it does in a statement.
const FORMAT: &str = concat!(
    "CHARACTER SET utf8mb4 ",
    r"FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\'' ESCAPED BY '\\' LINES TERMINATED BY '\n'"
);

pub struct Loader {
    settings: DirectLoad,
    /// One for the load and one for heartbeats. A load takes them out, so one that fails closes them.
    idle: Option<(WriteConnection, Connection)>,
    /// Rows refused since the last load that went through.
    errors: usize,
    loads: Counter,
}

pub enum Load {
    Done,
    /// Nothing was loaded because of some row. A load does not say which, so a transaction has to find it.
    HasBadRow,
    /// This copy no longer owns some row's partition, and has not sent the end of the data.
    LeaseLost,
}

impl Loader {
    pub fn new(component: &str, settings: DirectLoad) -> Self {
        let loads = telemetry::counter(
            "sink_direct_loads",
            "Batches written by direct load",
            &[("component", component)],
        );
        Self {
            settings,
            idle: None,
            errors: 0,
            loads,
        }
    }

    pub async fn load(&mut self, target: &Target, chunks: &[Chunk]) -> Result<Load, ServiceError> {
        let settings = &self.settings;
        let (mut loading, mut heartbeat) = match self.idle.take() {
            Some(idle) => idle,
            None => (
                WriteConnection::open(&settings.server, settings.timeout).await?,
                settings.server.connect().await?,
            ),
        };
        let mut rows = PendingRow::all(chunks);
        let is_keyed = target.keys != Keys::None;
        if is_keyed {
            drop_superseded(&mut rows, target.on_duplicate);
        }
        loading.set_time_zone(target).await?;
        let connection = &mut loading.connection;
        let refuses_duplicates = is_keyed && target.on_duplicate == OnDuplicate::Refuse;
        check_table(connection, &target.schema.name, &target.stored).await?;
        if refuses_duplicates
            && has_duplicates(connection, target, &rows)
                .await
                .map_err(Error::in_service)?
        {
            self.idle = Some((loading, heartbeat));
            return Ok(Load::HasBadRow);
        }
        let is_sent = Arc::new(AtomicBool::new(false));
        let loaded = tokio::select! {
            biased;
            () = lease_lost(chunks, &is_sent) => return Ok(Load::LeaseLost),
            loaded = run(connection, target, settings, &rows, Arc::clone(&is_sent)) => loaded,
            lost = heartbeats(&mut heartbeat, settings.heartbeat_timeout) => return Err(lost),
        };
        let load = match loaded {
            Err(error) if error.refuses_a_row => Load::HasBadRow,
            Err(error) => return Err(error.in_service()),
            Ok(count) if refuses_duplicates && count < rows.len() as u64 => {
                return Err(ServiceError::Fatal(format!(
                    "only {count} of {} rows were loaded: another writer took their keys meanwhile; \
                     a restart makes dead letters of the whole batch",
                    rows.len()
                )));
            }
            Ok(_) => {
                self.loads.inc();
                self.errors = 0;
                Load::Done
            }
        };
        self.idle = Some((loading, heartbeat));
        Ok(load)
    }

    /// Holds what a transaction has found against `direct-load.max-error-rows`.
    pub fn count_errors(
        &mut self,
        refusals: &[Refusal],
        duplicates: usize,
    ) -> Result<(), ServiceError> {
        self.errors += refusals.len() - duplicates;
        match (self.settings.max_error_rows, refusals.first()) {
            (Some(most), Some(first)) if self.errors > most => Err(ServiceError::Fatal(format!(
                "{} rows of one load are bad, more than direct-load.max-error-rows ({most}); the first: {}",
                self.errors, first.error
            ))),
            _ => Ok(()),
        }
    }
}

/// A load cannot be rolled back, but the server drops one whose data has no end. Polled before the load is, this looks
/// at the leases ahead of every write, up to the last. It needs no wake-up of its own.
async fn lease_lost(chunks: &[Chunk], is_sent: &AtomicBool) {
    let is_lost = || !is_sent.load(Ordering::Relaxed) && !chunks.iter().all(Chunk::is_held);
    std::future::poll_fn(|_| {
        if is_lost() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await
}

/// LOAD DATA LOCAL cannot stop at a duplicate: it drops it.
async fn has_duplicates(
    connection: &mut Connection,
    target: &Target,
    rows: &[PendingRow<'_>],
) -> Result<bool, Error> {
    let mut seen = HashSet::with_capacity(rows.len());
    if !rows.iter().all(|row| seen.insert(row.key.values)) {
        return Ok(true);
    }
    let mut rest = rows;
    let mut statement = Vec::new();
    while !rest.is_empty() {
        rest = &rest[target
            .statements
            .find
            .fill(rest.iter().map(|row| row.key.values), &mut statement)..];
        if within(
            connection.timeout,
            connection.raw.query_first::<u8, _>(&statement),
        )
        .await?
        .is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn hint(target: &Target, settings: &DirectLoad) -> String {
    let mode = if target.on_duplicate == OnDuplicate::Overwrite {
        "inc_replace"
    } else {
        "inc"
    };
    // The server drops the rows that its own error limit allows without naming them, so that limit stays 0.
    format!("direct(true, 0, '{mode}') parallel({})", settings.parallel)
}

/// Loads all of the rows or none, and returns how many the table took.
async fn run(
    connection: &mut Connection,
    target: &Target,
    settings: &DirectLoad,
    rows: &[PendingRow<'_>],
    is_sent: Arc<AtomicBool>,
) -> Result<u64, Error> {
    let mut lines = Vec::with_capacity(rows.iter().map(|row| row.body.len() + 1).sum());
    for row in rows {
        lines.extend_from_slice(row.body);
        lines.push(b'\n');
    }
    let pieces: Vec<_> = lines
        .chunks(PIECE_BYTES)
        .map(|piece| Ok(piece.to_vec().into()))
        .collect();
    drop(lines);
    let end = stream::poll_fn(move |_| {
        is_sent.store(true, Ordering::Relaxed);
        Poll::Ready(None)
    });
    connection
        .raw
        .set_infile_handler(async { Ok(stream::iter(pieces).chain(end).boxed()) });
    let statement = format!(
        "LOAD DATA /*+ {} query_timeout({}) */ LOCAL INFILE 'enrichd' {}INTO TABLE {} {FORMAT} ({})",
        hint(target, settings),
        settings.timeout.as_micros(),
        if target.on_duplicate == OnDuplicate::Overwrite {
            ""
        } else {
            "IGNORE "
        },
        target.schema.name,
        target.statements.columns,
    );
    within(settings.timeout, connection.raw.query_drop(statement)).await?;
    Ok(connection.raw.affected_rows())
}

/// Returns once the server has stopped answering.
async fn heartbeats(connection: &mut Connection, timeout: Duration) -> ServiceError {
    loop {
        tokio::time::sleep(timeout / 4).await;
        if let Err(error) = within(timeout, connection.raw.ping()).await {
            return ServiceError::Outage(format!("no heartbeat during a direct load: {error}"));
        }
    }
}

fn refusal(name: &TableName, why: &str) -> ServiceError {
    ServiceError::Misconfigured(format!(
        "{name} cannot be written by direct load: {why}; unset direct-load.enabled"
    ))
}

pub fn check_server(connection: &Connection, name: &TableName) -> Result<(), ServiceError> {
    if !connection.is_oceanbase {
        return Err(refusal(name, "it takes OceanBase 4.3.2 or later"));
    }
    Ok(())
}

/// Makes sure, without changing anything, that loads into this table take the direct path.
pub async fn check_table(
    connection: &mut Connection,
    name: &TableName,
    stored: &StoredTable,
) -> Result<(), ServiceError> {
    check_server(connection, name)?;
    let refuse = |why: &str| refusal(name, why);
    let is_it = |schema: &str, table: &str| {
        let database = quote::text(&name.database);
        let name = quote::text(&name.table);
        format!("LOWER({schema}) = LOWER({database}) AND LOWER({table}) = LOWER({name})")
    };
    let obstacles = format!(
        "SELECT CONSTRAINT_TYPE FROM information_schema.TABLE_CONSTRAINTS WHERE {} AND CONSTRAINT_TYPE <> 'PRIMARY KEY' \
         UNION ALL SELECT 'TRIGGER' FROM information_schema.TRIGGERS WHERE {}",
        is_it("TABLE_SCHEMA", "TABLE_NAME"),
        is_it("EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE"),
    );
    if let Some(obstacle) = connection.query::<String>(&obstacles).await?.first() {
        return Err(refuse(&format!("it has a {obstacle} constraint")));
    }
    if stored.columns.iter().any(|column| column.is_generated) {
        return Err(refuse("it has a generated column"));
    }
    let explain = format!(
        "EXPLAIN EXTENDED INSERT /*+ direct(true, 0, 'inc') enable_parallel_dml parallel(2) */ INTO {name} SELECT * FROM {name}"
    );
    let plan = connection.query::<String>(&explain).await?;
    if !plan
        .iter()
        .any(|line| line.contains("Direct-mode") && line.contains("is enabled"))
    {
        return Err(refuse(
            "the server does not follow the hint for it, which takes OceanBase 4.3.2 or later",
        ));
    }
    Ok(())
}

/// [`check_table`], and a load of no rows, which tests the privileges.
pub async fn probe(
    connection: &mut Connection,
    target: &Target,
    settings: &DirectLoad,
) -> Result<(), ServiceError> {
    let name = &target.schema.name;
    check_table(connection, name, &target.stored).await?;
    match run(connection, target, settings, &[], Arc::default()).await {
        Err(error) if !error.is_outage() => {
            Err(refusal(name, &format!("a load of no rows failed: {error}")))
        }
        other => Ok(other.map(drop)?),
    }
}
