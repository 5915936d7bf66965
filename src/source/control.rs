use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// What the sources, workers and sinks of one run share: the bytes in flight, the call to flush, and the call to stop.
#[derive(Debug)]
pub struct Control {
    budget: usize,
    in_flight: Mutex<usize>,
    released: Condvar,
    /// How many are waiting for the sinks.
    hurry: watch::Sender<usize>,
    shutdown_timeout: Duration,
    deadline: OnceLock<Instant>,
    started: Instant,
    last_turn_millis: AtomicU64,
}

/// Bytes in flight, given back when it is dropped.
#[derive(Debug)]
pub struct Permit {
    control: Arc<Control>,
    bytes: usize,
}

impl Drop for Permit {
    fn drop(&mut self) {
        *self.control.in_flight.lock().unwrap() -= self.bytes;
        self.control.released.notify_all();
    }
}

/// Makes the sinks flush at once, for as long as it lives.
pub struct Hurry<'a>(&'a Control);

impl Drop for Hurry<'_> {
    fn drop(&mut self) {
        self.0.hurry.send_modify(|waiting| *waiting -= 1);
    }
}

impl Control {
    pub fn new(budget: usize, shutdown_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            budget,
            in_flight: Mutex::new(0),
            released: Condvar::new(),
            hurry: watch::Sender::new(0),
            shutdown_timeout,
            deadline: OnceLock::new(),
            started: Instant::now(),
            last_turn_millis: AtomicU64::new(0),
        })
    }

    pub fn budget(&self) -> usize {
        self.budget
    }

    pub fn permit(self: &Arc<Self>, bytes: usize) -> Permit {
        *self.in_flight.lock().unwrap() += bytes;
        Permit {
            control: Arc::clone(self),
            bytes,
        }
    }

    /// Forces a flush if more than `bytes` are in flight, and waits until that is over. False if `patience` ran out first.
    pub fn wait_for_at_most(&self, bytes: usize, patience: Duration) -> bool {
        let in_flight = self.in_flight.lock().unwrap();
        if *in_flight <= bytes {
            return true;
        }
        let _hurry = self.hurry();
        *self
            .released
            .wait_timeout_while(in_flight, patience, |in_flight| *in_flight > bytes)
            .unwrap()
            .0
            <= bytes
    }

    pub fn hurry(&self) -> Hurry<'_> {
        self.hurry.send_modify(|waiting| *waiting += 1);
        Hurry(self)
    }

    /// Returns once someone waits for the sinks.
    pub async fn hurried(&self) {
        let _ = self
            .hurry
            .subscribe()
            .wait_for(|waiting| *waiting > 0)
            .await;
    }

    /// Asks the sources to drain, commit and return. A fifth of the shutdown timeout is kept for the commit.
    pub fn stop(&self) {
        self.deadline
            .get_or_init(|| Instant::now() + self.shutdown_timeout.mul_f64(0.8));
    }

    /// When the last drain must end, once the run is stopping.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline.get().copied()
    }

    /// When the last commit must end, which leaves a little of the shutdown timeout for the exit.
    pub fn commit_deadline(&self) -> Option<Instant> {
        self.deadline()
            .map(|deadline| deadline + self.shutdown_timeout.mul_f64(0.15))
    }

    /// Called by a source on each turn of its loop.
    pub fn note_turn(&self) {
        self.last_turn_millis
            .store(self.started.elapsed().as_millis() as u64, Ordering::Relaxed);
    }

    /// How long ago a source's loop last turned, if one has started.
    pub fn since_last_turn(&self) -> Option<Duration> {
        let last_turn = self.last_turn_millis.load(Ordering::Relaxed);
        (last_turn > 0).then(|| {
            self.started
                .elapsed()
                .saturating_sub(Duration::from_millis(last_turn))
        })
    }
}
