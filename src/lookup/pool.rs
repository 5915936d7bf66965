//! Sessions on threads of their own, under a watchdog.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, oneshot};

use super::{Comparison, Policy, Session, Table, Trouble};
use crate::failure::Failure;

type Job = Box<dyn FnOnce(&mut Option<Box<dyn Session>>) + Send>;

pub struct Pool {
    table: Arc<dyn Table>,
    /// A thread ends, and closes its session, when its sender is dropped.
    idle: Mutex<Vec<mpsc::Sender<Job>>>,
    permits: Semaphore,
    timeout: Duration,
    in_service: AtomicBool,
    /// As the first session found them. The caches' keys depend on them.
    comparisons: Arc<OnceLock<Vec<Comparison>>>,
}

/// How a long job tells the watchdog that it is getting on.
pub struct Pulse {
    last: Mutex<Instant>,
}

impl Pulse {
    /// Fails once nobody waits for the job any more.
    pub fn beat(self: &Arc<Self>) -> Result<(), Failure> {
        *self.last.lock().unwrap() = Instant::now();
        if Arc::strong_count(self) == 1 { Err(Failure::Outage("the query was given up".into())) } else { Ok(()) }
    }

    fn silence(&self) -> Duration {
        self.last.lock().unwrap().elapsed()
    }
}

impl Pool {
    pub fn new(table: Arc<dyn Table>, policy: &Policy) -> Self {
        Self {
            table,
            idle: Mutex::default(),
            permits: Semaphore::new(policy.connections),
            timeout: policy.timeout,
            in_service: AtomicBool::new(false),
            comparisons: Arc::default(),
        }
    }

    /// From now on a missing table is an outage: it was there, and a nightly load may bring it back.
    pub fn enter_service(&self) {
        self.in_service.store(true, Ordering::Relaxed);
    }

    pub fn disconnect(&self) {
        self.idle.lock().unwrap().clear();
    }

    /// One attempt. A thread that stays silent is left behind, since a driver's call cannot be interrupted.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Session, &Arc<Pulse>) -> Result<T, Trouble> + Send + 'static,
    ) -> Result<T, Failure> {
        let _permit = self.permits.acquire().await;
        let idle = self.idle.lock().unwrap().pop();
        let thread = idle.map_or_else(start_thread, Ok)?;
        let pulse = Arc::new(Pulse { last: Mutex::new(Instant::now()) });
        let (reply, mut answer) = oneshot::channel();
        let (table, comparisons, job_pulse) = (self.table.clone(), self.comparisons.clone(), pulse.clone());
        let _ = thread.send(Box::new(move |slot| {
            let session = slot.take().map_or_else(|| connect(&*table, &comparisons), Ok);
            let _ = reply.send(session.and_then(|session| work(&mut **slot.insert(session), &job_pulse)));
        }));
        let trouble = loop {
            match tokio::time::timeout(self.timeout.saturating_sub(pulse.silence()), &mut answer).await {
                Ok(Ok(Ok(value))) => {
                    self.idle.lock().unwrap().push(thread);
                    return Ok(value);
                }
                Ok(Ok(Err(trouble))) => break trouble,
                Ok(Err(_)) => break Failure::Fatal("the connection's thread has ended".into()).into(),
                Err(_) if pulse.silence() < self.timeout => {}
                Err(_) => {
                    break Failure::Outage(format!("no answer within lookup.timeout ({:?})", self.timeout)).into();
                }
            }
        };
        // What broke this connection has most likely broken the idle ones too.
        self.disconnect();
        Err(match trouble {
            Trouble::Refused(cause) if self.in_service.load(Ordering::Relaxed) => Failure::Outage(cause),
            Trouble::Refused(cause) => Failure::Misconfigured(cause),
            Trouble::Failed(failure) => failure,
        })
    }
}

fn connect(table: &dyn Table, expected: &OnceLock<Vec<Comparison>>) -> Result<Box<dyn Session>, Trouble> {
    let session = table.connect()?;
    let found = &session.findings().comparisons;
    if expected.get_or_init(|| found.clone()) != found {
        return Err(Failure::Fatal("a key column has changed its type or collation; start the job again".into()).into());
    }
    Ok(session)
}

fn start_thread() -> Result<mpsc::Sender<Job>, Failure> {
    let (sender, jobs) = mpsc::channel::<Job>();
    let serve = move || {
        let mut session = None;
        jobs.iter().for_each(|job| job(&mut session));
    };
    // IBM's driver keeps large buffers on the stack.
    let started = std::thread::Builder::new().name("lookup".into()).stack_size(8 << 20).spawn(serve);
    started.map(|_| sender).map_err(|error| Failure::Outage(format!("cannot start a thread: {error}")))
}
