//! Holds writes back while OceanBase's memory for them is nearly full.

use std::time::Instant;

use super::options::MemstoreCheck;
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::error::ServiceError;

const USAGE: &str = "SELECT MEMSTORE_USED, MEMSTORE_LIMIT FROM oceanbase.GV$OB_MEMSTORE";
const USAGE_BEFORE_4: &str = "SELECT TOTAL, MEM_LIMIT FROM oceanbase.GV$MEMSTORE";

pub struct Memstore {
    component: String,
    check: MemstoreCheck,
    /// When there last was room, or no way to tell.
    passed: Option<Instant>,
    /// Whether the last check failed, which the log has then said.
    is_unreadable: bool,
}

impl Memstore {
    pub fn new(component: &str, check: MemstoreCheck) -> Self {
        Self {
            component: component.to_owned(),
            check,
            passed: None,
            is_unreadable: false,
        }
    }

    pub fn is_due(&self) -> bool {
        self.passed
            .is_none_or(|passed| passed.elapsed() >= self.check.interval)
    }

    /// The inner error is the outage of a full memstore, after which the connection is still good.
    pub async fn check(
        &mut self,
        connection: &mut Connection,
    ) -> Result<Result<(), ServiceError>, ServiceError> {
        match usage(connection).await? {
            Ok(used) if used > self.check.threshold => {
                return Ok(Err(ServiceError::Outage(report(used, self.check))));
            }
            Ok(_) => self.is_unreadable = false,
            Err(_) if self.is_unreadable => {}
            Err(why) => {
                tracing::warn!(component = %self.component, "{why}");
                self.is_unreadable = true;
            }
        }
        self.passed = Some(Instant::now());
        Ok(Ok(()))
    }
}

/// For `check --connect`.
pub async fn describe(
    connection: &mut Connection,
    check: MemstoreCheck,
) -> Result<String, ServiceError> {
    Ok(usage(connection)
        .await?
        .map_or_else(|why| why, |used| report(used, check)))
}

fn report(used: f64, check: MemstoreCheck) -> String {
    format!(
        "the memstore is at {used:.3} of its limit; writes wait above {} (memstore-check.threshold)",
        check.threshold
    )
}

/// The share in use on the fullest server, or why this login cannot know.
async fn usage(connection: &mut Connection) -> Result<Result<f64, String>, ServiceError> {
    let mut found = connection.query::<(f64, f64)>(USAGE).await;
    if matches!(
        found,
        Err(Error {
            code: Some(1146),
            ..
        })
    ) {
        found = connection.query(USAGE_BEFORE_4).await.or(found);
    }
    match found {
        Ok(servers) => Ok(Ok(servers
            .iter()
            .map(|(used, limit)| used / limit.max(1.0))
            .fold(0.0, f64::max))),
        Err(error) if error.is_outage() => Err(error.into()),
        Err(error) => Ok(Err(format!(
            "the memstore cannot be checked, so writes back off only once the server refuses them (error 4030); \
             the check needs GRANT SELECT ON oceanbase.*: {error}"
        ))),
    }
}
