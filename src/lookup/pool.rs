//! Sessions on threads of their own, under a watchdog.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, oneshot};

use super::login::{Login, SharedLogin};
use super::{LookupError, Policy, Session, Table};
use crate::error::ServiceError;

type Slot = Option<Box<dyn Session>>;
/// A thread that runs jobs on its session. It closes the session and ends when this is dropped.
type SessionThread = mpsc::Sender<Box<dyn FnOnce(&mut Slot) + Send>>;

pub struct Pool {
    component: String,
    table: Arc<dyn Table>,
    idle: Mutex<Vec<SessionThread>>,
    permits: Semaphore,
    timeout: Duration,
    in_service: AtomicBool,
    login: SharedLogin,
}

/// How a long job tells the watchdog that it is getting on.
pub struct Heartbeat(Arc<Mutex<Instant>>);

impl Heartbeat {
    /// Fails once nobody waits for the job any more.
    pub fn beat(&self) -> Result<(), ServiceError> {
        *self.0.lock().unwrap() = Instant::now();
        if Arc::strong_count(&self.0) == 1 {
            Err(ServiceError::Outage("the query was given up".into()))
        } else {
            Ok(())
        }
    }
}

impl Pool {
    pub fn new(component: String, table: Arc<dyn Table>, policy: &Policy) -> Self {
        Self {
            component,
            login: Login::shared(table.account()),
            table,
            idle: Mutex::default(),
            permits: Semaphore::new(policy.connections),
            timeout: policy.timeout,
            in_service: AtomicBool::new(false),
        }
    }

    /// From now on a missing table is an outage: it was there, and a nightly load may bring it back.
    pub fn enter_service(&self) {
        self.in_service.store(true, Ordering::Relaxed);
    }

    pub fn disconnect(&self) {
        self.idle.lock().unwrap().clear();
    }

    /// One attempt.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Session, &Heartbeat) -> Result<T, LookupError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let _permit = self.permits.acquire().await;
        let thread = self.connected_thread().await?;
        let job = |slot: &mut Slot, heartbeat: &Heartbeat| {
            work(
                slot.as_deref_mut().expect("the thread is connected"),
                heartbeat,
            )
        };
        let value = self
            .watch(&thread, job)
            .await
            .map_err(|error| self.classify(error))?;
        self.idle.lock().unwrap().push(thread);
        Ok(value)
    }

    async fn connected_thread(&self) -> Result<SessionThread, ServiceError> {
        let idle = || self.idle.lock().unwrap().pop();
        if let Some(thread) = idle() {
            return Ok(thread);
        }
        let mut login = self.login.lock().await;
        if let Some(thread) = idle() {
            return Ok(thread);
        }
        login.check()?;
        let thread = start_thread()?;
        let table = self.table.clone();
        let connect = move |slot: &mut Slot, _: &Heartbeat| {
            *slot = Some(table.connect()?);
            Ok(())
        };
        let outcome = self.watch(&thread, connect).await;
        login.record(&outcome, &self.component);
        login.check()?;
        outcome.map_err(|error| self.classify(error))?;
        Ok(thread)
    }

    fn classify(&self, error: LookupError) -> ServiceError {
        error.into_service_error(self.in_service.load(Ordering::Relaxed))
    }

    /// A thread that stays silent is left behind, since a driver's call cannot be interrupted.
    async fn watch<T: Send + 'static>(
        &self,
        thread: &SessionThread,
        job: impl FnOnce(&mut Slot, &Heartbeat) -> Result<T, LookupError> + Send + 'static,
    ) -> Result<T, LookupError> {
        let last_beat = Arc::new(Mutex::new(Instant::now()));
        let heartbeat = Heartbeat(last_beat.clone());
        let (reply, mut answer) = oneshot::channel();
        let _ = thread.send(Box::new(move |slot| {
            drop(reply.send(job(slot, &heartbeat)))
        }));
        let time_left = || {
            self.timeout
                .saturating_sub(last_beat.lock().unwrap().elapsed())
        };
        let outcome = loop {
            if let Ok(received) = tokio::time::timeout(time_left(), &mut answer).await {
                let ended = ServiceError::Fatal("the connection's thread has ended".into());
                break received.unwrap_or(Err(ended.into()));
            }
            if time_left().is_zero() {
                let silence = format!("no answer within lookup.timeout ({:?})", self.timeout);
                break Err(ServiceError::Outage(silence).into());
            }
        };
        if outcome.is_err() {
            // What broke this connection has most likely broken the idle ones too.
            self.disconnect();
        }
        outcome
    }
}

fn start_thread() -> Result<SessionThread, ServiceError> {
    let (thread, jobs): (SessionThread, _) = mpsc::channel();
    let serve = move || {
        let mut session = None;
        jobs.iter().for_each(|job| job(&mut session));
    };
    // C drivers expect the stack that a C program's threads have.
    let started = std::thread::Builder::new()
        .name("lookup".into())
        .stack_size(8 << 20)
        .spawn(serve);
    started
        .map(|_| thread)
        .map_err(|error| ServiceError::Outage(format!("cannot start a thread: {error}")))
}
