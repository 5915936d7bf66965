//! When an account may log in. Failed logins can lock it, so all tables and connections that use it take turns here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::LookupError;
use crate::error::ServiceError;
use crate::telemetry::Stall;

/// The pause after each login that the server could not check. The next such login is the last.
const PAUSES: [Duration; 3] = [
    Duration::from_secs(5),
    Duration::from_secs(10),
    Duration::from_secs(20),
];

static BY_ACCOUNT: Mutex<BTreeMap<String, SharedLogin>> = Mutex::new(BTreeMap::new());

/// It stays locked while connecting, so that a wrong password is sent only once.
pub type SharedLogin = Arc<tokio::sync::Mutex<Login>>;

#[derive(Default)]
pub enum Login {
    #[default]
    Allowed,
    Paused {
        failures: usize,
        until: Instant,
        cause: String,
        /// The daemon is not ready, even while an ALL cache still has its rows, since the run may be about to end.
        _stall: Stall,
    },
    Refused(ServiceError),
}

impl Login {
    pub fn shared(account: Option<String>) -> SharedLogin {
        let Some(account) = account else {
            return SharedLogin::default();
        };
        let mut by_account = BY_ACCOUNT.lock().unwrap();
        by_account.entry(account).or_default().clone()
    }

    /// Fails if the password must not be sent now.
    pub fn check(&self) -> Result<(), ServiceError> {
        match self {
            Self::Refused(error) => Err(error.clone()),
            Self::Paused { until, cause, .. } if Instant::now() < *until => {
                Err(ServiceError::Outage(cause.clone()))
            }
            _ => Ok(()),
        }
    }

    pub fn record(&mut self, outcome: &Result<(), LookupError>, component: &str) {
        match outcome {
            Ok(()) | Err(LookupError::Unreadable(_)) => *self = Self::Allowed,
            Err(LookupError::LoginUnchecked(cause)) => {
                *self = self.after_unchecked(cause, component)
            }
            Err(LookupError::Service(error @ ServiceError::Misconfigured(_))) => {
                *self = Self::Refused(error.clone());
            }
            Err(LookupError::Service(_)) => {}
        }
    }

    fn after_unchecked(&self, cause: &str, component: &str) -> Self {
        let failures = match self {
            Self::Paused { failures, .. } => failures + 1,
            _ => 1,
        };
        match PAUSES.get(failures - 1) {
            Some(pause) => {
                let cause = format!("the login failed, and is tried again slowly: {cause}");
                Self::Paused {
                    failures,
                    until: Instant::now() + *pause,
                    _stall: Stall::expected(component, &cause),
                    cause,
                }
            }
            None => Self::Refused(ServiceError::Misconfigured(format!(
                "the login failed {failures} times, and is not tried again: {cause}"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_that_cannot_be_checked_gets_four_tries_in_a_row() {
        let unchecked = Err(LookupError::LoginUnchecked("reason 15".into()));
        let mut login = Login::default();
        login.record(&unchecked, "lookup side");
        login.record(&Ok(()), "lookup side");
        assert_eq!(login.check(), Ok(()));
        for _ in 0..3 {
            login.record(&unchecked, "lookup side");
            assert!(matches!(login.check(), Err(ServiceError::Outage(_))));
        }
        login.record(&unchecked, "lookup side");
        assert!(matches!(login.check(), Err(ServiceError::Misconfigured(_))));
    }
}
