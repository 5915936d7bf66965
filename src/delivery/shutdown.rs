use std::time::{Duration, Instant};

use tokio::sync::watch;

/// The call to stop, and the deadlines that follow from it. Clones share one state.
#[derive(Clone, Debug)]
pub struct Shutdown {
    timeout: Duration,
    requested_at: watch::Sender<Option<Instant>>,
}

impl Shutdown {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            requested_at: watch::Sender::new(None),
        }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Asks the sources to drain, commit and return. The first call starts the clock.
    pub fn request(&self) {
        self.requested_at.send_modify(|time| {
            time.get_or_insert_with(Instant::now);
        });
    }

    pub fn is_requested(&self) -> bool {
        self.requested_at.borrow().is_some()
    }

    pub async fn requested(&self) {
        let _ = self
            .requested_at
            .subscribe()
            .wait_for(Option::is_some)
            .await;
    }

    /// When the last drain must end, once the run is stopping. It leaves time for the commit.
    pub fn drain_deadline(&self) -> Option<Instant> {
        self.after(0.8)
    }

    /// When the last commit must end. It leaves time for the exit.
    pub fn commit_deadline(&self) -> Option<Instant> {
        self.after(0.95)
    }

    fn after(&self, part_of_timeout: f64) -> Option<Instant> {
        let requested_at = (*self.requested_at.borrow())?;
        Some(requested_at + self.timeout.mul_f64(part_of_timeout))
    }
}
