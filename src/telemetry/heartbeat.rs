use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

static THREADS: Mutex<Vec<(String, Weak<Mutex<Instant>>)>> = Mutex::new(Vec::new());

/// Shows that the thread of a source, worker or sink is not blocked. A thread that waits out an outage goes on beating.
#[derive(Debug)]
pub struct Heartbeat(Arc<Mutex<Instant>>);

impl Heartbeat {
    pub fn start(component: &str) -> Self {
        let last_beat = Arc::new(Mutex::new(Instant::now()));
        let mut threads = THREADS.lock().unwrap();
        threads.retain(|(_, last_beat)| last_beat.strong_count() > 0);
        threads.push((component.to_owned(), Arc::downgrade(&last_beat)));
        Self(last_beat)
    }

    pub fn beat(&self) {
        *self.0.lock().unwrap() = Instant::now();
    }
}

/// Each component that has not beaten for `limit`, with the reason in words.
pub fn blocked_for(limit: Duration) -> Vec<(String, String)> {
    let threads = THREADS.lock().unwrap();
    let blocked = threads.iter().filter_map(|(component, last_beat)| {
        let silence = last_beat.upgrade()?.lock().unwrap().elapsed();
        let reason = format!("it has been blocked for {} s", silence.as_secs());
        (silence > limit).then(|| (component.clone(), reason))
    });
    blocked.collect()
}
