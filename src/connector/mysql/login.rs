//! Whether a refused login is worth another try.
//!
//! OBProxy answers "access denied" also while it cannot locate a tenant. So a login that has worked is tried a few more
//! times, slowly, and by one connection at a time, since wrong passwords lock an account.

use std::time::{Duration, Instant};

use crate::error::ServiceError;

const PAUSES: [Duration; 3] = [
    Duration::from_secs(2),
    Duration::from_secs(4),
    Duration::from_secs(8),
];

#[derive(Default)]
pub struct Logins {
    has_reached_oceanbase: bool,
    /// Since the last login that worked.
    refusals: usize,
    /// When the password may be sent again, and why not sooner.
    pause: Option<(Instant, ServiceError)>,
}

impl Logins {
    /// Fails while the password is not to be sent.
    pub fn begin(&mut self) -> Result<(), ServiceError> {
        match &mut self.pause {
            Some((until, refusal)) if Instant::now() < *until => return Err(refusal.clone()),
            // The other connections wait for the answer to this one.
            Some((until, _)) => *until = Instant::now() + PAUSES[0],
            None => {}
        }
        Ok(())
    }

    pub fn refusals(&self) -> usize {
        self.refusals
    }

    pub fn accepted(&mut self, is_oceanbase: bool) {
        *self = Self {
            has_reached_oceanbase: is_oceanbase,
            ..Self::default()
        };
    }

    /// Makes an outage of the refusal if it may pass.
    pub fn refused(&mut self, refusal: ServiceError) -> ServiceError {
        let Some(pause) = PAUSES
            .get(self.refusals)
            .filter(|_| self.has_reached_oceanbase)
        else {
            return refusal;
        };
        let outage = ServiceError::Outage(format!("a login that worked is refused: {refusal}"));
        self.refusals += 1;
        self.pause = Some((Instant::now() + *pause, outage.clone()));
        outage
    }
}
