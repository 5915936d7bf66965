//! The threads of a run. An error on any of them stops it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::outcome::RunOutcome;
use crate::error::ServiceError;
use crate::telemetry::Heartbeat;

/// Expressions and JSON nest up to their limits on it.
const STACK_BYTES: usize = 16 << 20;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// The receiver hears of the thread's end.
pub fn spawn(
    name: &str,
    outcome: &Arc<RunOutcome>,
    work: impl FnOnce() -> Result<(), ServiceError> + Send + 'static,
) -> Result<oneshot::Receiver<()>, ServiceError> {
    let outcome = Arc::clone(outcome);
    let (ended, end) = oneshot::channel();
    let builder = std::thread::Builder::new()
        .name(name.to_owned())
        .stack_size(STACK_BYTES);
    let thread = builder.spawn(move || {
        if let Err(error) = work() {
            outcome.fail(error);
        }
        let _ = ended.send(());
    });
    thread.map_err(|error| ServiceError::Fatal(format!("cannot start a thread: {error}")))?;
    Ok(end)
}

/// Starts a thread with an executor of its own, and with a heartbeat under the name `component`.
pub fn spawn_async<F: Future<Output = Result<(), ServiceError>>>(
    name: &str,
    component: &str,
    outcome: &Arc<RunOutcome>,
    work: impl FnOnce() -> F + Send + 'static,
) -> Result<(), ServiceError> {
    let executor = executor()?;
    let heartbeat = Heartbeat::start(component);
    executor.spawn(async move {
        loop {
            heartbeat.beat();
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        }
    });
    spawn(name, outcome, move || {
        let result = tokio::task::LocalSet::new().block_on(&executor, work());
        // Dropping it would wait for any call that hangs in a driver.
        executor.shutdown_background();
        result
    })?;
    Ok(())
}

/// Runs futures on the thread that calls it.
pub fn executor() -> Result<tokio::runtime::Runtime, ServiceError> {
    let built = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    built.map_err(|error| ServiceError::Fatal(format!("cannot start a runtime: {error}")))
}
