use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::redact;

static STALLS: Mutex<BTreeMap<u64, (String, String)>> = Mutex::new(BTreeMap::new());
static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// A component that cannot go on for now. While one exists, the daemon is not ready.
#[derive(Debug)]
pub struct Stall {
    id: u64,
    component: String,
    logged: Option<Instant>,
}

impl Stall {
    pub fn new(component: &str) -> Self {
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            component: component.to_owned(),
            logged: None,
        }
    }

    /// A wait that is expected, such as a first load: shown, but not logged as a warning.
    pub fn expected(component: &str, reason: &str) -> Self {
        let stall = Self::new(component);
        stall.show(reason);
        stall
    }

    /// Sets the reason, and logs it twice a minute at most.
    pub fn because(&mut self, reason: &str) {
        self.show(reason);
        if self
            .logged
            .is_none_or(|logged| logged.elapsed() > Duration::from_secs(30))
        {
            self.logged = Some(Instant::now());
            let component = &self.component;
            tracing::warn!(%component, "{component} is stalled, and keeps trying: {reason}");
        }
    }

    fn show(&self, reason: &str) {
        STALLS
            .lock()
            .unwrap()
            .insert(self.id, (self.component.clone(), redact::shapes(reason)));
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        STALLS.lock().unwrap().remove(&self.id);
        if self.logged.is_some() {
            let component = &self.component;
            tracing::info!(%component, "{component} is no longer waiting");
        }
    }
}

/// The reason of each stalled component, without records' values.
pub fn stalls() -> BTreeMap<String, String> {
    STALLS.lock().unwrap().values().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_reaches_the_pages_without_its_values() {
        let mut stall = Stall::new("sink cards");
        stall.because(&redact::server_text("Lock wait timeout on '4111-A'"));
        assert_eq!(stalls()["sink cards"], "Lock wait timeout on '9999-A'");
    }
}
