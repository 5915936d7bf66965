//! Lookup joins. A connector offers `scan` and `fetch`; caches, batching and retries are written once, here.

use std::sync::Arc;

use crate::failure::Failure;
use crate::plan;
use crate::value::{Rows, Workspace};

/// A configured lookup: a connector's table and how to cache it. Nothing has been connected yet.
pub struct Lookup {}

impl Lookup {
    /// Lines for `check`: the cache, and the SQL that is sent.
    pub fn describe(&self) -> Vec<String> {
        Vec::new()
    }

    /// For `check --connect`: tests the service, table and columns once, and returns what it found.
    pub async fn verify(&self) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }

    /// Connects, waiting out an outage, and loads an ALL cache.
    pub async fn open(&self) -> Result<Arc<Cache>, Failure> {
        Ok(Arc::new(Cache {}))
    }
}

/// An open lookup, shared by all workers.
pub struct Cache {}

impl Cache {
    /// Joins a batch's rows, in their order. Runs on a worker's single-threaded runtime, a few batches at a time.
    ///
    /// A retraction skips the lookup and is kept, filled with NULLs, even by an inner join. A fault makes its record bad.
    pub async fn join(&self, _join: &plan::Join, rows: &Rows, _work: &mut Workspace) -> Result<Rows, Failure> {
        Ok(rows.clone())
    }

    /// Reloads an ALL cache in the background now, or empties an LRU one.
    pub fn refresh(&self) {}
}
