//! Sessions on threads of their own, under a watchdog.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, oneshot};

use super::{Comparison, Policy, Session, Table, Trouble};
use crate::error::ServiceError;

type Slot = Option<Box<dyn Session>>;
/// A thread that runs jobs on its session. It closes the session and ends when this is dropped.
type Line = mpsc::Sender<Box<dyn FnOnce(&mut Slot) + Send>>;

pub struct Pool {
    table: Arc<dyn Table>,
    idle: Mutex<Vec<Line>>,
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
pub struct Pulse(Arc<Mutex<Instant>>);

impl Pulse {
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
        work: impl FnOnce(&mut dyn Session, &Pulse) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let _permit = self.permits.acquire().await;
        let line = self.line().await?;
        let job = |slot: &mut Slot, pulse: &Pulse| {
            work(slot.as_deref_mut().expect("a line is connected"), pulse)
        };
        let value = self.watch(&line, job).await?;
        self.idle.lock().unwrap().push(line);
        Ok(value)
    }

    async fn line(&self) -> Result<Line, ServiceError> {
        let idle = || self.idle.lock().unwrap().pop();
        if let Some(line) = idle() {
            return Ok(line);
        }
        let mut refusal = self.login.lock().await;
        if let Some(settled) = refusal.clone().map(Err).or_else(|| idle().map(Ok)) {
            return settled;
        }
        let (line, table) = (start_thread()?, self.table.clone());
        let connect = move |slot: &mut Slot, _: &Pulse| match table.connect() {
            Err(Trouble::Failed(refused @ ServiceError::Misconfigured(_))) => Ok(Err(refused)),
            session => Ok(Ok(slot.insert(session?).findings().comparisons.clone())),
        };
        match self.watch(&line, connect).await? {
            Ok(found) if *self.comparisons.get_or_init(|| found.clone()) == found => Ok(line),
            Ok(_) => Err(ServiceError::Fatal(
                "a key column has changed its type or collation; start the job again".into(),
            )),
            Err(refused) => Err(refusal.insert(refused).clone()),
        }
    }

    /// A thread that stays silent is left behind, since a driver's call cannot be interrupted.
    async fn watch<T: Send + 'static>(
        &self,
        line: &Line,
        job: impl FnOnce(&mut Slot, &Pulse) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let last_beat = Arc::new(Mutex::new(Instant::now()));
        let (pulse, (reply, mut answer)) = (Pulse(last_beat.clone()), oneshot::channel());
        let _ = line.send(Box::new(move |slot| drop(reply.send(job(slot, &pulse)))));
        let patience = || {
            self.timeout
                .saturating_sub(last_beat.lock().unwrap().elapsed())
        };
        let error = loop {
            break match tokio::time::timeout(patience(), &mut answer).await {
                Ok(Ok(Ok(value))) => return Ok(value),
                Ok(Ok(Err(Trouble::Refused(cause)))) if self.in_service.load(Ordering::Relaxed) => {
                    ServiceError::Outage(cause)
                }
                Ok(Ok(Err(Trouble::Refused(cause)))) => ServiceError::Misconfigured(cause),
                Ok(Ok(Err(Trouble::Failed(error)))) => error,
                Ok(Err(_)) => ServiceError::Fatal("the connection's thread has ended".into()),
                Err(_) if !patience().is_zero() => continue,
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

fn start_thread() -> Result<Line, ServiceError> {
    let (line, jobs): (Line, _) = mpsc::channel();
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
        .map(|_| line)
        .map_err(|error| ServiceError::Outage(format!("cannot start a thread: {error}")))
}
