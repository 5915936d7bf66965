use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

/// Shows whether the whole process has stood still, as under SIGSTOP or in a paused machine. Any thread can tell as
/// soon as it wakes, before the group has had the chance to say that the partitions are gone.
#[derive(Debug)]
pub struct Pulse {
    started: Instant,
    limit: Duration,
    last_beat_millis: AtomicU64,
}

impl Pulse {
    /// Beats on a thread of its own, until it is dropped or has missed `limit`.
    pub fn start(limit: Duration) -> io::Result<Arc<Self>> {
        let pulse = Arc::new(Self {
            started: Instant::now(),
            limit,
            last_beat_millis: AtomicU64::new(0),
        });
        let weak = Arc::downgrade(&pulse);
        thread::Builder::new().name("pulse".into()).spawn(move || {
            while weak.upgrade().is_some_and(|pulse| pulse.beat()) {
                thread::sleep(limit / 20);
            }
        })?;
        Ok(pulse)
    }

    /// Once true, it stays true.
    pub fn has_stopped(&self) -> bool {
        self.had_stopped_at(self.started.elapsed())
    }

    fn had_stopped_at(&self, age: Duration) -> bool {
        age > Duration::from_millis(self.last_beat_millis.load(Ordering::Acquire)) + self.limit
    }

    fn beat(&self) -> bool {
        let age = self.started.elapsed();
        // A little early, so that no beat revives a pulse that another thread has just seen stopped.
        let in_time = !self.had_stopped_at(age + self.limit / 20);
        if in_time {
            self.last_beat_millis
                .store(age.as_millis() as u64, Ordering::Release);
        }
        in_time
    }
}
