//! One connection's part of a flush: its statements, and the search for the rows that the server refuses.

use std::time::Duration;

use tokio::time::Instant;

use super::arrange::{PendingRow, Runs};
use super::table::{Keys, Target};
use crate::connector::mysql::connection::{Connection, Server};
use crate::connector::mysql::error::{DUPLICATE_KEY, Error, OVERFLOW};
use crate::connector::mysql::quote;
use crate::error::ServiceError;
use crate::sink::Refusal;
use crate::telemetry::redact;
use crate::value::RecordError;

/// No statement here is large, so one that takes longer is waiting for a lock.
const STATEMENT_LIMIT: Duration = Duration::from_secs(10);
/// The server's own timeout should come first, since it says why.
const GRACE: Duration = Duration::from_secs(3);

/// A connection that is set up for writing.
pub struct WriteConnection {
    pub connection: Connection,
    limit: Duration,
    zone: String,
    statement: Vec<u8>,
}

/// What a connection has found so far. It is kept even if the connection then fails.
#[derive(Default)]
pub struct Refusals {
    pub rows: Vec<Refusal>,
    /// How many of them are only duplicates.
    pub duplicates: usize,
}

impl WriteConnection {
    /// The server ends any transaction after `limit`, so a frozen copy holds no locks and cannot commit late.
    pub async fn open(server: &Server, limit: Duration) -> Result<Self, ServiceError> {
        let mut connection = server.connect().await?;
        let statement_limit = limit.min(STATEMENT_LIMIT);
        connection.timeout = server.url.socket_timeout.unwrap_or(statement_limit + GRACE);
        let timeouts = if connection.is_oceanbase {
            format!(
                "SET ob_trx_timeout = {}, ob_query_timeout = {}",
                limit.as_micros(),
                statement_limit.as_micros()
            )
        } else {
            format!(
                "SET innodb_lock_wait_timeout = {}",
                statement_limit.as_secs().max(1)
            )
        };
        connection.execute(timeouts).await?;
        Ok(Self {
            connection,
            limit,
            zone: String::new(),
            statement: Vec::new(),
        })
    }

    pub async fn begin(&mut self) -> Result<(), Error> {
        // MySQL has no limit on a transaction, but it does close a connection that falls silent.
        if !self.connection.is_oceanbase {
            self.connection
                .execute(format!(
                    "SET wait_timeout = {}",
                    self.limit.as_secs().max(1)
                ))
                .await?;
        }
        self.connection.execute("BEGIN").await
    }

    pub async fn end(&mut self, commit: bool) -> Result<(), Error> {
        self.connection
            .execute(if commit { "COMMIT" } else { "ROLLBACK" })
            .await?;
        if !self.connection.is_oceanbase {
            self.connection
                .execute("SET wait_timeout = DEFAULT")
                .await?;
        }
        Ok(())
    }

    pub async fn set_time_zone(&mut self, target: &Target) -> Result<(), Error> {
        if self.zone != target.encoder.zone {
            self.connection
                .execute(format!(
                    "SET time_zone = {}",
                    quote::text(&target.encoder.zone)
                ))
                .await?;
            self.zone.clone_from(&target.encoder.zone);
        }
        Ok(())
    }

    pub async fn send_all(
        &mut self,
        runs: &Runs<'_>,
        deadline: Instant,
        max_refusals: usize,
        refused: &mut Refusals,
    ) -> Result<(), Error> {
        for (target, rows) in runs {
            self.send(target, rows, deadline, max_refusals, refused)
                .await?;
        }
        Ok(())
    }

    /// Sends the rows in their order. A statement that is refused undoes only itself, and is sent again in halves.
    async fn send(
        &mut self,
        target: &Target,
        rows: &[PendingRow<'_>],
        deadline: Instant,
        max_refusals: usize,
        refused: &mut Refusals,
    ) -> Result<(), Error> {
        self.set_time_zone(target).await?;
        let mut parts: Vec<_> = rows
            .chunk_by(PendingRow::shares_statement_with)
            .rev()
            .collect();
        while let Some(part) = parts.pop() {
            if refused.rows.len() >= max_refusals {
                break;
            }
            check_deadline(deadline)?;
            let template = if part[0].deletes {
                &target.statements.delete
            } else {
                &target.statements.write
            };
            let count = if part[0].deletes && target.keys == Keys::None {
                target
                    .statements
                    .delete_equal(part[0].body, &mut self.statement);
                1
            } else {
                template.fill(part.iter().map(PendingRow::values), &mut self.statement)
            };
            let (sent, rest) = part.split_at(count);
            parts.extend(Some(rest).filter(|rest| !rest.is_empty()));
            match (self.connection.execute(&self.statement).await, sent) {
                (Err(error), _)
                    if target.keys == Keys::Several
                        && matches!(error.code, Some(OVERFLOW | DUPLICATE_KEY)) =>
                {
                    return Err(clash(target).into());
                }
                (Err(error), [row]) if error.refuses_a_row => {
                    refused.duplicates += usize::from(error.code == Some(DUPLICATE_KEY));
                    refused.rows.push(row.refusal(explain(&error, row, target)));
                }
                (Err(error), _) if error.refuses_a_row => {
                    parts.extend(sent.chunks(sent.len() / 2).rev())
                }
                (other, _) => other?,
            }
        }
        Ok(())
    }
}

fn explain(error: &Error, row: &PendingRow<'_>, target: &Target) -> RecordError {
    let key = redact::value(String::from_utf8_lossy(row.key.values));
    let cause = error.cause.cause();
    RecordError::refused(match target.keys {
        Keys::None => format!("the server refused the row: {cause}"),
        Keys::Guarded if error.code == Some(OVERFLOW) => format!(
            "the key ({key}) would land on the row of a different key, which the table's collation takes for equal; \
             give the key a binary collation, or set 'sink.key-comparison' = 'collation' if they are meant to be one"
        ),
        _ => format!("the server refused the row with the key ({key}): {cause}"),
    })
}

/// No row is to blame, since the source has stored both.
fn clash(target: &Target) -> ServiceError {
    let table = &target.schema.name;
    let index = quote::name(target.stored.other_key(&target.schema).unwrap_or_default());
    ServiceError::Misconfigured(format!(
        "two rows of {table} meet in a second unique key, as they can in a replay or from different partitions; \
         make it a plain index, or run: ALTER TABLE {table} DROP INDEX {index}"
    ))
}

pub fn check_deadline(deadline: Instant) -> Result<(), ServiceError> {
    if Instant::now() >= deadline {
        return Err(ServiceError::Outage(
            "the flush took longer than its transaction may last".into(),
        ));
    }
    Ok(())
}
