//! Where the position is kept, and whose it is.
//!
//! Each session numbers its records from the start of an epoch of its own, which it stores before it reads. The mark
//! moves only by compare-and-set, so nothing that an earlier session still has on its way can be committed.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use sha1::{Digest, Sha1};

use super::options::{Config, POSITION_FILE};
use super::state::State;
use crate::error::ServiceError;
use crate::settings::ConfigError;
use crate::sink::{Guarantee, PositionMark, PositionStore, Sink};

/// The offsets of one epoch. A session that uses them up gives way to a new one.
pub const EPOCH: i64 = 1_000_000_000_000;

#[derive(Clone)]
pub struct Keeper {
    pub name: String,
    pub store: Arc<dyn PositionStore>,
    pub kind: Keeping,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeping {
    /// The job's only sink moves the mark in the transaction of its rows.
    WithAllRows,
    /// One of its sinks does, after the others have theirs.
    WithSomeRows,
    /// The source moves it once the rows are durable.
    AfterRows,
    /// It ends with the process.
    InMemory,
}

impl Keeper {
    /// A job that writes rows for good must keep its position for good.
    pub fn choose(config: &Config, sinks: &[(&str, &dyn Sink)]) -> Result<Self, ConfigError> {
        let exactly_once: Vec<_> = sinks
            .iter()
            .filter(|(_, sink)| sink.guarantee() == Guarantee::ExactlyOnce)
            .collect();
        let lasting = sinks.iter().find(|(_, sink)| sink.is_lasting());
        let (store, kind): (Arc<dyn PositionStore>, _) = match (
            &exactly_once[..],
            &config.position_file,
        ) {
            ([], Some(file)) => (Arc::new(FileStore(file.clone())), Keeping::AfterRows),
            ([], None) if let Some(store) = sinks.iter().find_map(|(_, sink)| sink.positions()) => {
                (store, Keeping::AfterRows)
            }
            ([], None) if let Some((name, _)) = lasting => {
                let message = format!(
                    "table `{name}` cannot store MySQL's position, so a restart would lose changes"
                );
                return Err(ConfigError::new(message)
                    .help(format!("set the source's `{}`", POSITION_FILE.name)));
            }
            ([], None) => (Arc::new(MemoryStore::default()), Keeping::InMemory),
            ([(_, sink)], None)
                if let Some(store) = sink.positions().filter(|_| sink.marks().is_some()) =>
            {
                (
                    store,
                    if sinks.len() == 1 {
                        Keeping::WithAllRows
                    } else {
                        Keeping::WithSomeRows
                    },
                )
            }
            ([.., (name, _)], _) => {
                let message = format!(
                    "table `{name}` is exactly-once, and with MySQL as the source only the database sink that stores the position can be"
                );
                return Err(ConfigError::new(message)
                    .help("set its `sink.delivery-guarantee` to at-least-once"));
            }
        };
        Ok(Self {
            name: config.position_name.clone(),
            store,
            kind,
        })
    }

    pub fn describe(&self) -> String {
        match self.kind {
            Keeping::InMemory => "keeps no position, since the job only prints".to_owned(),
            _ => format!("position `{}` in {}", self.name, self.store.location()),
        }
    }

    /// The same for all copies of the job.
    pub fn lock_name(&self) -> String {
        let digest = Sha1::digest(format!("{} in {}", self.name, self.store.location()));
        format!("enrichd {}", hex::encode(digest))
    }

    pub fn read(&self) -> Result<Option<PositionMark>, ServiceError> {
        outside_runtime(|| self.store.read(&self.name))
    }

    /// The states of other jobs in the same place.
    pub fn others(&self) -> Result<BTreeMap<String, State>, ServiceError> {
        let mut states = BTreeMap::new();
        for name in outside_runtime(|| self.store.names())? {
            let mark = outside_runtime(|| self.store.read(&name))?;
            let state = mark.and_then(|mark| State::from_stored(&mark.position).ok());
            states.extend(state.map(|state| (name, state)));
        }
        Ok(states)
    }

    /// Stores `state` at the start of a new epoch, and returns that. None if the mark has moved since it was `read`.
    pub fn claim(
        &self,
        read: Option<&PositionMark>,
        state: &State,
    ) -> Result<Option<i64>, ServiceError> {
        let from = read.map(|mark| mark.offset);
        let mark = PositionMark {
            offset: (from.unwrap_or(0) / EPOCH + 1) * EPOCH,
            position: state.stored(),
        };
        let is_claimed = outside_runtime(|| self.store.swap(&self.name, from, &mark))?;
        Ok(is_claimed.then_some(mark.offset))
    }

    pub fn save(&self, from: i64, mark: &PositionMark) -> Result<(), ServiceError> {
        let is_saved = outside_runtime(|| self.store.swap(&self.name, Some(from), mark))?;
        is_saved.then_some(()).ok_or_else(|| self.taken_over())
    }

    /// Whether no other session has begun since the one that has this offset.
    pub fn has_epoch(&self, offset: i64) -> Result<bool, ServiceError> {
        let stored = outside_runtime(|| self.store.offset(&self.name))?;
        Ok(stored.is_some_and(|stored| stored / EPOCH == offset / EPOCH))
    }

    pub fn taken_over(&self) -> ServiceError {
        ServiceError::Outage(format!(
            "another copy has taken over the position `{}`",
            self.name
        ))
    }
}

/// A store may run an executor of its own, which cannot be done on a thread that is inside one.
fn outside_runtime<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let done = std::thread::scope(|scope| scope.spawn(work).join());
    done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

#[derive(Default)]
pub struct MemoryStore(Mutex<Option<PositionMark>>);

impl PositionStore for MemoryStore {
    fn location(&self) -> String {
        format!("the memory of {}", uuid::Uuid::new_v4())
    }

    fn read(&self, _: &str) -> Result<Option<PositionMark>, ServiceError> {
        Ok(self.0.lock().unwrap().clone())
    }

    fn swap(&self, _: &str, _: Option<i64>, to: &PositionMark) -> Result<bool, ServiceError> {
        *self.0.lock().unwrap() = Some(to.clone());
        Ok(true)
    }
}

/// A file with one job's position.
pub struct FileStore(pub PathBuf);

impl FileStore {
    fn failed(&self, error: impl std::fmt::Display) -> ServiceError {
        ServiceError::Misconfigured(format!("`position.file` {}: {error}", self.0.display()))
    }

    /// A crash leaves the old content or the new.
    fn replace(&self, content: &[u8]) -> io::Result<()> {
        let path = std::path::absolute(&self.0)?;
        let temporary = path.with_added_extension("new");
        let mut file = fs::File::create(&temporary)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(&temporary, &path)?;
        fs::File::open(path.parent().unwrap_or(&path))?.sync_all()
    }
}

impl PositionStore for FileStore {
    fn location(&self) -> String {
        let path = std::path::absolute(&self.0).unwrap_or_else(|_| self.0.clone());
        format!("the file {}", path.display())
    }

    fn read(&self, _: &str) -> Result<Option<PositionMark>, ServiceError> {
        match fs::read(&self.0) {
            Ok(content) => {
                serde_json::from_slice(&content).map_err(|_| self.failed("it holds no position"))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.failed(error)),
        }
    }

    fn swap(&self, name: &str, from: Option<i64>, to: &PositionMark) -> Result<bool, ServiceError> {
        if self.offset(name)? != from {
            return Ok(false);
        }
        let content = serde_json::to_vec(to).map_err(|error| self.failed(error))?;
        self.replace(&content).map_err(|error| self.failed(error))?;
        Ok(true)
    }
}
