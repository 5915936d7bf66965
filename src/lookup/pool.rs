//! Sessions on threads of their own, under a watchdog.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, oneshot};

use super::{Comparison, LookupError, Policy, Session, Table};
use crate::error::ServiceError;

type Slot = Option<Box<dyn Session>>;
/// A thread that runs jobs on its session. It closes the session and ends when this is dropped.
type SessionThread = mpsc::Sender<Box<dyn FnOnce(&mut Slot) + Send>>;

pub struct Pool {
    table: Arc<dyn Table>,
    idle: Mutex<Vec<SessionThread>>,
    permits: Semaphore,
    timeout: Duration,
    in_service: AtomicBool,
    login: Login,
    /// As the first session found them. The caches' keys depend on them.
    comparisons: OnceLock<Vec<Comparison>>,
}

/// An account's refusal, if there has been one. It is locked while connecting, so that a wrong password is sent only
/// once, however many tables and connections share it: more could lock the account.
type Login = Arc<tokio::sync::Mutex<Option<ServiceError>>>;

static LOGINS: Mutex<BTreeMap<String, Login>> = Mutex::new(BTreeMap::new());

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
    pub fn new(table: Arc<dyn Table>, policy: &Policy) -> Self {
        let login = table
            .account()
            .map(|account| LOGINS.lock().unwrap().entry(account).or_default().clone());
        Self {
            table,
            idle: Mutex::default(),
            permits: Semaphore::new(policy.connections),
            timeout: policy.timeout,
            in_service: AtomicBool::new(false),
            login: login.unwrap_or_default(),
            comparisons: OnceLock::new(),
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
        let thread = self.thread().await?;
        let job = |slot: &mut Slot, heartbeat: &Heartbeat| {
            work(slot.as_deref_mut().expect("a line is connected"), heartbeat)
        };
        let value = self.watch(&thread, job).await?;
        self.idle.lock().unwrap().push(thread);
        Ok(value)
    }

    async fn thread(&self) -> Result<SessionThread, ServiceError> {
        let idle = || self.idle.lock().unwrap().pop();
        if let Some(thread) = idle() {
            return Ok(thread);
        }
        let mut refusal = self.login.lock().await;
        if let Some(settled) = refusal.clone().map(Err).or_else(|| idle().map(Ok)) {
            return settled;
        }
        let (thread, table) = (start_thread()?, self.table.clone());
        let connect = move |slot: &mut Slot, _: &Heartbeat| match table.connect() {
            Err(LookupError::Service(refused @ ServiceError::Misconfigured(_))) => Ok(Err(refused)),
            session => Ok(Ok(slot.insert(session?).info().comparisons.clone())),
        };
        match self.watch(&thread, connect).await? {
            Ok(found) if *self.comparisons.get_or_init(|| found.clone()) == found => Ok(thread),
            Ok(_) => Err(ServiceError::Fatal(
                "a key column has changed its type or collation; start the job again".into(),
            )),
            Err(refused) => Err(refusal.insert(refused).clone()),
        }
    }

    /// A thread that stays silent is left behind, since a driver's call cannot be interrupted.
    async fn watch<T: Send + 'static>(
        &self,
        thread: &SessionThread,
        job: impl FnOnce(&mut Slot, &Heartbeat) -> Result<T, LookupError> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let last_beat = Arc::new(Mutex::new(Instant::now()));
        let (heartbeat, (reply, mut answer)) = (Heartbeat(last_beat.clone()), oneshot::channel());
        let _ = thread.send(Box::new(move |slot| {
            drop(reply.send(job(slot, &heartbeat)))
        }));
        let time_left = || {
            self.timeout
                .saturating_sub(last_beat.lock().unwrap().elapsed())
        };
        let error = loop {
            break match tokio::time::timeout(time_left(), &mut answer).await {
                Ok(Ok(Ok(value))) => return Ok(value),
                Ok(Ok(Err(LookupError::Unreadable(cause))))
                    if self.in_service.load(Ordering::Relaxed) =>
                {
                    ServiceError::Outage(cause)
                }
                Ok(Ok(Err(LookupError::Unreadable(cause)))) => ServiceError::Misconfigured(cause),
                Ok(Ok(Err(LookupError::Service(error)))) => error,
                Ok(Err(_)) => ServiceError::Fatal("the connection's thread has ended".into()),
                Err(_) if !time_left().is_zero() => continue,
                Err(_) => ServiceError::Outage(format!(
                    "no answer within lookup.timeout ({:?})",
                    self.timeout
                )),
            };
        };
        // What broke this connection has most likely broken the idle ones too.
        self.disconnect();
        Err(error)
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
