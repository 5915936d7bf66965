//! Signals, and the promise that the process ends.
//!
//! They have a thread of their own that never writes, since a reader of stdout or stderr that stops can block any other.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;

use super::exit::leave;
use crate::delivery::Shutdown;
use crate::error::ServiceError;
use crate::runtime;

/// How long the main thread has for its last words.
const GRACE: Duration = Duration::from_secs(1);

enum Request {
    Reload,
    Stop,
    StopAtOnce,
}

pub struct Signals(mpsc::UnboundedReceiver<Request>);

impl Signals {
    pub fn listen(shutdown: Shutdown) -> Result<Self, ServiceError> {
        let failed = |error| ServiceError::Fatal(format!("cannot listen for signals: {error}"));
        let executor = runtime::executor()?;
        let [terminate, interrupt, hang_up] = {
            let _context = executor.enter();
            [
                SignalKind::terminate(),
                SignalKind::interrupt(),
                SignalKind::hangup(),
            ]
            .map(signal)
        };
        let stops = [terminate.map_err(failed)?, interrupt.map_err(failed)?];
        let hang_up = hang_up.map_err(failed)?;
        let (requests, received) = mpsc::unbounded_channel();
        let watch = async move {
            let overdue = async {
                shutdown.requested().await;
                sleep(shutdown.timeout()).await;
            };
            tokio::select! {
                () = forward(stops, hang_up, &shutdown, &requests) => {}
                () = overdue => {}
            }
            sleep(GRACE).await;
            leave(1)
        };
        let thread = std::thread::Builder::new().name("signals".into());
        thread
            .spawn(move || executor.block_on(watch))
            .map_err(failed)?;
        Ok(Self(received))
    }

    /// Logs each signal, and returns at the second that asks for a stop.
    pub async fn obey(mut self, refresh: &Notify) -> ServiceError {
        loop {
            match self.0.recv().await {
                Some(Request::Reload) => {
                    tracing::info!("reloading the lookup caches");
                    refresh.notify_one();
                }
                Some(Request::Stop) => tracing::info!("stopping: flushing and committing"),
                Some(Request::StopAtOnce) | None => {
                    return ServiceError::Fatal("stopped at once by a second signal; what is not committed will be read again".into());
                }
            }
        }
    }
}

async fn forward(
    [mut terminate, mut interrupt]: [Signal; 2],
    mut hang_up: Signal,
    shutdown: &Shutdown,
    requests: &mpsc::UnboundedSender<Request>,
) {
    let mut is_stopping = false;
    loop {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {
                let _ = requests.send(Request::Reload);
                continue;
            }
        }
        if is_stopping {
            let _ = requests.send(Request::StopAtOnce);
            return;
        }
        is_stopping = true;
        let _ = requests.send(Request::Stop);
        shutdown.request();
    }
}
