//! Errors of outside systems, and the one place that decides what is tried again.

use std::time::{Duration, Instant};

use crate::telemetry::{self, Counter, Stall, redact};

/// Text that may quote a record, such as a server's answer to a statement, goes through [`redact::server_text`] first.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", redact::for_display(self.cause()))]
pub enum ServiceError {
    /// The service is away, busy or slow. Worth another try, and never a miss or a bad record.
    Outage(String),
    /// The job or its settings do not fit the service: a wrong password, a missing table. Exit code 2.
    Misconfigured(String),
    /// Anything else that ends the run. Exit code 1.
    Fatal(String),
}

impl ServiceError {
    /// The text with its values still marked, to be built into another error.
    pub fn cause(&self) -> &str {
        let (Self::Outage(cause) | Self::Misconfigured(cause) | Self::Fatal(cause)) = self;
        cause
    }

    /// Puts `context` and a colon in front of the cause.
    pub fn within(mut self, context: &str) -> Self {
        let (Self::Outage(cause) | Self::Misconfigured(cause) | Self::Fatal(cause)) = &mut self;
        cause.insert_str(0, &format!("{context}: "));
        self
    }
}

/// Waits out the outages of one component.
#[derive(Clone, Debug)]
pub struct Retry {
    component: String,
    quiet_attempts: u32,
    outage_timeout: Option<Duration>,
    retries: Counter,
}

impl Retry {
    /// `component` reads as `lookup side` or `sink orders`. After `max_retries` it is reported as stalled.
    pub fn new(component: String, max_retries: u32, outage_timeout: Option<Duration>) -> Self {
        let retries = telemetry::counter(
            "retries",
            "Attempts that met an outage",
            &[("component", &component)],
        );
        Self {
            component,
            quiet_attempts: max_retries,
            outage_timeout,
            retries,
        }
    }

    /// Starts on one operation. Dropping the result ends its stall.
    pub fn begin(&self) -> Attempts<'_> {
        Attempts {
            retry: self,
            failed: 0,
            since: None,
            stall: None,
        }
    }

    pub async fn run<T, F: Future<Output = Result<T, ServiceError>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T, ServiceError> {
        let mut attempts = self.begin();
        loop {
            match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => tokio::time::sleep(attempts.pause_after(error)?).await,
            }
        }
    }
}

pub struct Attempts<'a> {
    retry: &'a Retry,
    failed: u32,
    since: Option<Instant>,
    stall: Option<Stall>,
}

impl Attempts<'_> {
    /// How long to wait before the next attempt, or the error that ends the run.
    pub fn pause_after(&mut self, error: ServiceError) -> Result<Duration, ServiceError> {
        let Retry {
            component,
            quiet_attempts,
            outage_timeout,
            retries,
        } = self.retry;
        let ServiceError::Outage(cause) = error else {
            return Err(error.within(component));
        };
        let lasted = self.since.get_or_insert_with(Instant::now).elapsed();
        if let Some(limit) = outage_timeout.filter(|limit| lasted >= *limit) {
            return Err(ServiceError::Fatal(format!(
                "{component}: still away after outage.timeout ({limit:?}): {cause}"
            )));
        }
        retries.inc();
        self.failed = self.failed.saturating_add(1);
        if self.failed > *quiet_attempts {
            self.stall
                .get_or_insert_with(|| Stall::new(component))
                .because(&cause);
        } else {
            tracing::warn!(%component, "{component}: {cause}; trying again");
        }
        let pause = Duration::from_millis(50 << self.failed.min(6));
        Ok(pause.mul_f64(0.75 + fastrand::f64() / 2.0))
    }
}
