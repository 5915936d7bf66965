use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

/// Shows whether the whole process has stood still, as under SIGSTOP or in a paused machine. Any thread can tell as
/// soon as it wakes, before the group has had the chance to say that the partitions are gone.
#[derive(Debug)]
pub struct FreezeDetector {
    started: Instant,
    limit: Duration,
    last_tick_millis: AtomicU64,
}

impl FreezeDetector {
    /// Ticks on a thread of its own, until it is dropped or has missed `limit`.
    pub fn start(limit: Duration) -> io::Result<Arc<Self>> {
        let detector = Arc::new(Self {
            started: Instant::now(),
            limit,
            last_tick_millis: AtomicU64::new(0),
        });
        let weak = Arc::downgrade(&detector);
        thread::Builder::new()
            .name("freeze-detector".into())
            .spawn(move || {
                while weak.upgrade().is_some_and(|detector| detector.tick()) {
                    thread::sleep(limit / 20);
                }
            })?;
        Ok(detector)
    }

    /// Once true, it stays true.
    pub fn has_frozen(&self) -> bool {
        self.had_frozen_at(self.started.elapsed())
    }

    fn had_frozen_at(&self, age: Duration) -> bool {
        age > Duration::from_millis(self.last_tick_millis.load(Ordering::Acquire)) + self.limit
    }

    fn tick(&self) -> bool {
        let age = self.started.elapsed();
        // A little early, so that no tick undoes a freeze that another thread has just seen.
        let in_time = !self.had_frozen_at(age + self.limit / 20);
        if in_time {
            self.last_tick_millis
                .store(age.as_millis() as u64, Ordering::Release);
        }
        in_time
    }
}
