//! For how long something that looks wrong is looked at again, since it may be on its way.

use std::time::{Duration, Instant};

use super::Verifier;
use crate::connector::mysql::source::Coordinates;
use crate::error::ServiceError;

/// How often it must still look wrong, once the pipeline has caught up, to count as a difference.
const CONFIRMATIONS: u32 = 4;
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Patience {
    /// The time of the first look, and where the source's log ended after it.
    start: Option<(Instant, Coordinates)>,
    /// The looks that were begun after the pipeline had got there.
    confirmations: u32,
}

impl Patience {
    /// Called after each look. It pauses and returns true if there is to be another.
    pub async fn waits(&mut self, verifier: &mut Verifier) -> Result<bool, ServiceError> {
        let (since, end) = match &mut self.start {
            Some(start) => start,
            none => none.insert((Instant::now(), verifier.source.log_end().await?)),
        };
        if self.confirmations > 0 || verifier.source.has_copied(end)? {
            self.confirmations += 1;
        } else if since.elapsed() >= verifier.wait {
            // The other tables would wait in vain too.
            verifier.wait = Duration::ZERO;
            return Ok(false);
        }
        tokio::time::sleep(PAUSE).await;
        Ok(self.confirmations <= CONFIRMATIONS)
    }

    pub fn is_behind(&self) -> bool {
        self.start.is_some() && self.confirmations == 0
    }
}
