//! The tables that workers have bound, as the writer finds them. An encoded row starts with the number of its binding.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex};

use super::arrange::PendingRow;
use super::journal;
use super::migrator::TableMigrator;
use super::options::Settings;
use super::session::{Session, Sessions};
use super::table::{Schema, Target};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote::TableName;
use crate::error::ServiceError;
use crate::schema::EventOrigin;
use crate::sink::Encoder;

#[derive(Default)]
pub struct Tables {
    pub sessions: Sessions,
    bindings: Mutex<Vec<Bound>>,
}

#[derive(Clone)]
struct Bound {
    target: Arc<Target>,
    /// The columns as the source's events name them. None for the table that the job declares.
    discovered: Option<Arc<(Schema, EventOrigin)>>,
    is_stale: bool,
}

impl Tables {
    /// Returns the binding's number.
    pub fn add(&self, target: Target, discovered: Option<(Schema, EventOrigin)>) -> u32 {
        for notice in &target.notices {
            tracing::warn!(table = %target.schema.name, "{notice}");
        }
        let mut bindings = self.bindings.lock().unwrap();
        let target = share(&bindings, target);
        bindings.push(Bound {
            target,
            discovered: discovered.map(Arc::new),
            is_stale: false,
        });
        bindings.len() as u32 - 1
    }

    pub fn encoder(&self, binding: u32) -> Box<dyn Encoder> {
        self.bound(binding).target.encoder.bound(binding)
    }

    /// The target of each of the rows' bindings. A table that was altered is checked and described anew.
    pub async fn targets(
        &self,
        rows: &[PendingRow<'_>],
        settings: &Settings,
    ) -> Result<BTreeMap<u32, Arc<Target>>, ServiceError> {
        let mut targets = BTreeMap::new();
        for rows in rows.chunk_by(|a, b| a.key.binding == b.key.binding) {
            let binding = rows[0].key.binding;
            if let Entry::Vacant(vacant) = targets.entry(binding) {
                vacant.insert(self.target(binding, settings).await?);
            }
        }
        Ok(targets)
    }

    pub async fn target(
        &self,
        binding: u32,
        settings: &Settings,
    ) -> Result<Arc<Target>, ServiceError> {
        let Bound {
            target: older,
            discovered,
            is_stale,
        } = self.bound(binding);
        if !is_stale {
            return Ok(older);
        }
        let described = self.sessions.with(settings, async |session| {
            let target = match discovered.as_deref() {
                Some((shape, origin)) => {
                    let mut migrator = TableMigrator::open(session, &shape.name, settings).await?;
                    migrator.target(shape, origin).await?
                }
                None => older.check_again(&mut session.connection, settings).await?,
            };
            target.with_encoder_of(&older)
        });
        let target = described
            .await
            .map_err(|error| error.within("the table was altered while the job ran"))?;
        tracing::info!(table = %target.schema.name, "the table was altered, and still fits the job");
        let mut bindings = self.bindings.lock().unwrap();
        let target = share(&bindings, target);
        bindings[binding as usize] = Bound {
            target: Arc::clone(&target),
            discovered,
            is_stale: false,
        };
        Ok(target)
    }

    /// Whether each table, and its history, is still as described. One that is not is described anew at its next use.
    ///
    /// If this holds after rows were sent, no column had begun to change when they were.
    pub async fn are_current(
        &self,
        targets: impl IntoIterator<Item = &Target>,
        connection: &mut Connection,
    ) -> Result<bool, Error> {
        let mut targets = Vec::from_iter(targets);
        targets.sort_by_key(|target| (&target.schema.name, std::ptr::from_ref(*target)));
        targets.dedup_by_key(|target| std::ptr::from_ref(*target));
        let mut are_current = true;
        for targets in targets.chunk_by(|a, b| a.schema.name.database == b.schema.name.database) {
            let names = targets
                .iter()
                .map(|target| target.schema.name.table.as_str());
            let versions = match targets[0].history_version {
                Some(_) => {
                    journal::versions(connection, &targets[0].schema.name.database, names).await?
                }
                None => Default::default(),
            };
            for target in targets {
                let name = &target.schema.name;
                if versions.get(&name.table).copied().unwrap_or(0)
                    != target.history_version.unwrap_or(0)
                    || !target.is_current(connection).await?
                {
                    self.forget(name);
                    are_current = false;
                }
            }
        }
        Ok(are_current)
    }

    /// Runs a statement that was made for `target`, unless the table has changed since.
    pub async fn widen(
        &self,
        target: &Target,
        statement: String,
        settings: &Settings,
    ) -> Result<(), ServiceError> {
        let name = &target.schema.name;
        let widen = async |session: &mut Session| {
            let mut migrator = TableMigrator::open(session, name, settings).await?;
            migrator.widen(&target.stored, statement).await
        };
        self.sessions.with(settings, widen).await?;
        self.forget(name);
        Ok(())
    }

    pub fn forget(&self, name: &TableName) {
        for bound in self.bindings.lock().unwrap().iter_mut() {
            bound.is_stale |= bound.target.schema.name == *name;
        }
    }

    fn bound(&self, binding: u32) -> Bound {
        self.bindings.lock().unwrap()[binding as usize].clone()
    }
}

fn share(bindings: &[Bound], target: Target) -> Arc<Target> {
    let known = bindings.iter().find(|bound| bound.target.is_like(&target));
    known.map_or_else(|| Arc::new(target), |bound| Arc::clone(&bound.target))
}
