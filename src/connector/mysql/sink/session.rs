//! The connections on which tables are described and altered. They are kept, since a login costs more than that work.

use std::collections::HashMap;
use std::sync::Mutex;
use std::thread::{self, ThreadId};

use super::options::Settings;
use super::table::ServerInfo;
use super::transaction::WriteConnection;
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::error::ServiceError;

pub struct Session {
    pub connection: Connection,
    pub server_info: ServerInfo,
    /// DDL ends a transaction, so a lock needs a connection of its own.
    locking: Option<WriteConnection>,
}

/// One for each thread, since a connection belongs to the runtime that made it.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<ThreadId, Session>>);

impl Session {
    pub async fn open(settings: &Settings) -> Result<Self, ServiceError> {
        let mut connection = settings.server.connect().await?;
        Ok(Self {
            server_info: ServerInfo::of(&mut connection).await?,
            connection,
            locking: None,
        })
    }

    /// Runs the statement in a transaction that stays open until [`Self::unlock`].
    pub async fn lock(&mut self, statement: &str, settings: &Settings) -> Result<(), Error> {
        let locking = match self.locking.take() {
            Some(locking) => locking,
            None => WriteConnection::open(&settings.server, settings.transaction_limit).await?,
        };
        let locking = self.locking.insert(locking);
        locking.begin().await?;
        locking.connection.execute(statement).await
    }

    pub async fn unlock(&mut self) -> Result<(), Error> {
        match &mut self.locking {
            Some(locking) => locking.end(false).await,
            None => Ok(()),
        }
    }
}

impl Sessions {
    /// A session whose work fails is closed, which frees its lock too.
    pub async fn with<T>(
        &self,
        settings: &Settings,
        work: impl AsyncFnOnce(&mut Session) -> Result<T, ServiceError>,
    ) -> Result<T, ServiceError> {
        let thread = thread::current().id();
        let mut idle = self.0.lock().unwrap().remove(&thread);
        // The server may have closed it meanwhile, which is no outage.
        if let Some(session) = &mut idle
            && session.connection.execute("SELECT 1").await.is_err()
        {
            idle = None;
        }
        let mut session = match idle {
            Some(session) => session,
            None => Session::open(settings).await?,
        };
        let done = work(&mut session).await?;
        if session.unlock().await.is_ok() {
            self.0.lock().unwrap().insert(thread, session);
        }
        Ok(done)
    }
}
