//! The changed keys on their way to a cache.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::lookup::key::KeyList;

/// Past this, reading the whole table again is quicker than asking for each key.
const MAX_KEY_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Changes {
    pub keys: KeyList,
    /// Whether any other key may have changed too.
    pub is_unknown: bool,
    /// With these, every change from before this moment has been told.
    pub complete_at: Option<Instant>,
}

pub struct ChangeQueue {
    state: Mutex<State>,
    arrived: Notify,
    /// How much later each key is told again. A replica may show a change later than its topic does.
    recheck: Duration,
}

#[derive(Default)]
struct State {
    new: Changes,
    rechecks: VecDeque<(Instant, KeyList)>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.keys.len() == 0 && !self.is_unknown && self.complete_at.is_none()
    }

    pub fn add_keys(&mut self, keys: &KeyList) {
        self.keys.extend(keys);
        self.limit();
    }

    /// Gives up on telling the keys once they are too many.
    pub fn limit(&mut self) {
        if self.keys.size() > MAX_KEY_BYTES {
            self.keys = KeyList::default();
            self.is_unknown = true;
        }
    }
}

impl ChangeQueue {
    pub fn new(recheck: Duration) -> Self {
        Self {
            state: Mutex::default(),
            arrived: Notify::new(),
            recheck,
        }
    }

    pub fn add(&self, changes: &Changes) {
        let new = &mut self.state.lock().unwrap().new;
        new.add_keys(&changes.keys);
        new.is_unknown |= changes.is_unknown;
        new.complete_at = new.complete_at.max(changes.complete_at);
        self.arrived.notify_one();
    }

    /// All that is waiting, which may be nothing.
    pub fn take(&self) -> Changes {
        let mut state = self.state.lock().unwrap();
        let now = Instant::now();
        let mut changes = std::mem::take(&mut state.new);
        if changes.keys.len() > 0 && !self.recheck.is_zero() {
            let again = (now + self.recheck, changes.keys.clone());
            state.rechecks.push_back(again);
        }
        while let Some((_, keys)) = state.rechecks.pop_front_if(|(due, _)| *due <= now) {
            changes.add_keys(&keys);
        }
        changes
    }

    /// Waits until there is something to take. It is safe to cancel.
    pub async fn next(&self) -> Changes {
        loop {
            let changes = self.take();
            if !changes.is_empty() {
                return changes;
            }
            let due = self
                .state
                .lock()
                .unwrap()
                .rechecks
                .front()
                .map(|next| next.0);
            match due {
                Some(due) => _ = tokio::time::timeout_at(due.into(), self.arrived.notified()).await,
                None => self.arrived.notified().await,
            }
        }
    }
}
