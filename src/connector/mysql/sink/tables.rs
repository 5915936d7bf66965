//! The tables that workers have bound, as the writer finds them. An encoded row starts with the number of its binding.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::arrange::PendingRow;
use super::journal::{self, Written};
use super::migrator::{Placed, Placement, TableMigrator};
use super::options::Settings;
use super::session::{Session, Sessions};
use super::table::{Misfit, Remedy, Schema, Target};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote::TableName;
use crate::error::ServiceError;
use crate::schema::EventOrigin;
use crate::schema::history::{Landmark, Side};
use crate::sink::{Chunk, Encoder, Refusal};
use crate::value::RecordError;
use crate::value::name::alike;

/// The table that a script declares is bound when the sink is opened, and so comes first.
pub const DECLARED_BINDING: u32 = 0;

const DOUBTFUL: &str = "it has the same time as a statement in another partition that gives it another meaning, \
                        and nothing tells which came first";

#[derive(Default)]
pub struct Tables {
    pub sessions: Sessions,
    bindings: Mutex<Vec<Bound>>,
}

/// The rows of one layout.
#[derive(Clone)]
struct Bound {
    /// Its encoder writes them all.
    first: Arc<Target>,
    /// The columns as the source's events name them. None for the table that the job declares.
    discovered: Option<Arc<(Schema, EventOrigin)>>,
    /// The statements whose place in the stream decides where a row goes. Most tables have none.
    landmarks: Arc<[Landmark]>,
    /// Where the rows go that are on these sides of them. It is emptied when one of the tables changes.
    known: Vec<(Vec<Side>, Placement, Arc<Target>)>,
}

impl Tables {
    /// Returns the binding's number.
    pub fn add(&self, placed: Placed, discovered: Option<(Schema, EventOrigin)>) -> u32 {
        for notice in &placed.target.notices {
            tracing::warn!(table = %placed.target.schema.name, "{notice}");
        }
        let mut bindings = self.bindings.lock().unwrap();
        let first = share(&bindings, placed.target);
        let sides = discovered
            .iter()
            .flat_map(|(_, origin)| sides(&placed.landmarks, origin));
        bindings.push(Bound {
            known: vec![(sides.collect(), placed.placement, Arc::clone(&first))],
            landmarks: placed.landmarks.into(),
            discovered: discovered.map(Arc::new),
            first,
        });
        bindings.len() as u32 - 1
    }

    pub fn encoder(&self, binding: u32) -> Box<dyn Encoder> {
        self.bound(binding).first.encoder.bound(binding)
    }

    /// Returns the rows' targets, and makes each row's binding an index into them. Rows of a table that the source has
    /// emptied since are taken out. A table that was altered is checked and described anew.
    pub async fn place(
        &self,
        rows: &mut Vec<PendingRow<'_>>,
        chunks: &[Chunk],
        connection: &mut Connection,
        settings: &Settings,
    ) -> Result<Result<Vec<Arc<Target>>, Vec<Refusal>>, ServiceError> {
        const GONE: u32 = u32::MAX;
        let mut bindings = BTreeMap::new();
        let mut targets = Vec::new();
        let mut indexes = BTreeMap::new();
        let mut latest = BTreeMap::new();
        let mut refusals = Vec::new();
        let lease = |row: &PendingRow<'_>| chunks[row.chunk].batch().lease(row.record);
        let is_one_run = |a: &PendingRow<'_>, b: &PendingRow<'_>| {
            a.key.binding == b.key.binding
                && (!settings.is_pipeline || Arc::ptr_eq(lease(a), lease(b)))
        };
        for run in rows.chunk_by_mut(is_one_run) {
            let binding = run[0].key.binding;
            let partition = &lease(&run[0]).partition;
            let bound = bindings
                .entry(binding)
                .or_insert_with(|| self.bound(binding));
            let may_overtake = bound.discovered.as_deref().is_some_and(|(_, first)| {
                first.sends_ddl && (first.has_ddl_topic || partition.number != 0)
            });
            let mut last = None;
            for row in run {
                let chunk = &chunks[row.chunk];
                let (placement, index) = match last {
                    Some(same) if bound.landmarks.is_empty() => same,
                    _ => {
                        let origin = || EventOrigin {
                            partition: partition.to_string(),
                            offset: chunk.batch().record(row.record).offset,
                            time: chunk.time_of(row.record),
                            ..EventOrigin::default()
                        };
                        let (placement, target) =
                            self.find(binding, bound, origin, settings).await?;
                        let index = *indexes.entry(Arc::as_ptr(&target)).or_insert(targets.len());
                        targets.extend((index == targets.len()).then_some(target));
                        *last.insert((placement, index))
                    }
                };
                row.key.binding = index as u32;
                match placement {
                    Placement::Written if may_overtake => {
                        let time = latest.entry((index, binding, partition)).or_insert(0);
                        *time = chunk.time_of(row.record).max(*time);
                    }
                    Placement::Written => {}
                    Placement::Gone => row.key.binding = GONE,
                    Placement::Doubtful => {
                        refusals.push(row.refusal(RecordError::refused(DOUBTFUL)))
                    }
                }
            }
        }
        if !refusals.is_empty() {
            return Ok(Err(refusals));
        }
        rows.retain(|row| row.key.binding != GONE);
        let mut written = BTreeMap::<_, Vec<_>>::new();
        for ((index, binding, partition), time) in latest.into_iter().filter(|(_, time)| *time > 0)
        {
            let target: &Target = &targets[index];
            if let (Some(stamp), Some((shape, first))) =
                (&target.history, bindings[&binding].discovered.as_deref())
            {
                let (source, partition) = (&first.source, partition.to_string());
                let of_database = written.entry(&target.schema.name.database).or_default();
                of_database.push(Written {
                    stamp,
                    shape,
                    source,
                    partition,
                    time,
                });
            }
        }
        for (database, written) in written {
            journal::note_written(connection, database, &written)
                .await
                .map_err(Error::in_service)?;
        }
        Ok(Ok(targets))
    }

    /// The table that a script declares, as it is now.
    pub async fn declared(&self, settings: &Settings) -> Result<Arc<Target>, ServiceError> {
        let mut bound = self.bound(DECLARED_BINDING);
        Ok(self
            .find(DECLARED_BINDING, &mut bound, EventOrigin::default, settings)
            .await?
            .1)
    }

    /// Where one row goes. `bound` is the caller's copy of the binding, and is kept up to date.
    async fn find(
        &self,
        binding: u32,
        bound: &mut Bound,
        origin: impl Fn() -> EventOrigin,
        settings: &Settings,
    ) -> Result<(Placement, Arc<Target>), ServiceError> {
        let wanted: Vec<_> = match bound.landmarks.is_empty() {
            true => Vec::new(),
            false => sides(&bound.landmarks, &origin()).collect(),
        };
        if let Some((_, placement, target)) =
            bound.known.iter().find(|(sides, ..)| *sides == wanted)
        {
            return Ok((*placement, Arc::clone(target)));
        }
        let origin = origin();
        let describe =
            async |session: &mut Session| bound.describe(session, &origin, settings).await;
        let placed = self.sessions.with(settings, describe).await;
        let placed =
            placed.map_err(|error| error.within("the table was altered while the job ran"))?;
        if bound.known.is_empty() {
            tracing::info!(table = %placed.target.schema.name, "the table was altered, and still fits the job");
        }
        let mut bindings = self.bindings.lock().unwrap();
        let target = share(&bindings, placed.target);
        let shared = &mut bindings[binding as usize];
        let new = placed
            .landmarks
            .iter()
            .filter(|landmark| !shared.landmarks.contains(landmark));
        if new.clone().next().is_some() {
            shared.landmarks = shared.landmarks.iter().chain(new).cloned().collect();
            shared.known.clear();
        }
        let sides = sides(&shared.landmarks, &origin).collect();
        shared
            .known
            .push((sides, placed.placement, Arc::clone(&target)));
        *bound = shared.clone();
        Ok((placed.placement, target))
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
            let stamps = targets.iter().filter_map(|target| target.history.as_ref());
            let keys = stamps.map(|stamp| stamp.key.as_str());
            let versions = match targets[0].history {
                Some(_) => {
                    journal::versions(connection, &targets[0].schema.name.database, keys).await?
                }
                None => Default::default(),
            };
            for target in targets {
                let has_moved_on = (target.history.as_ref()).is_some_and(|stamp| {
                    versions.get(&stamp.key).copied().unwrap_or(0) != stamp.version
                });
                if has_moved_on || !target.is_current(connection).await? {
                    self.forget(&target.schema.name);
                    are_current = false;
                }
            }
        }
        Ok(are_current)
    }

    pub async fn make_room(
        &self,
        target: &Target,
        misfit: &Misfit,
        remedy: Remedy,
        settings: &Settings,
    ) -> Result<(), ServiceError> {
        let name = &target.schema.name;
        let make_room = async |session: &mut Session| {
            let mut migrator = TableMigrator::open(session, name, settings).await?;
            migrator.make_room(target, misfit, remedy).await
        };
        self.sessions.with(settings, make_room).await?;
        self.forget(name);
        Ok(())
    }

    pub fn forget(&self, name: &TableName) {
        let is_it = |other: &TableName| {
            alike(&other.table, &name.table) && alike(&other.database, &name.database)
        };
        for bound in self.bindings.lock().unwrap().iter_mut() {
            if bound
                .known
                .iter()
                .any(|(.., target)| is_it(&target.schema.name))
            {
                bound.known.clear();
            }
        }
    }

    fn bound(&self, binding: u32) -> Bound {
        self.bindings.lock().unwrap()[binding as usize].clone()
    }
}

impl Bound {
    /// `place` says where the row stands in the stream.
    async fn describe(
        &self,
        session: &mut Session,
        place: &EventOrigin,
        settings: &Settings,
    ) -> Result<Placed, ServiceError> {
        let mut placed = match self.discovered.as_deref() {
            Some((shape, first)) => {
                let origin = EventOrigin {
                    partition: place.partition.clone(),
                    offset: place.offset,
                    time: place.time,
                    ..first.clone()
                };
                let placed = TableMigrator::place(session, shape, &origin, false, settings).await?;
                placed.map_err(|gap| {
                    ServiceError::Misconfigured(
                        gap.explain(&origin.source, &shape.name.to_string()),
                    )
                })?
            }
            None => Placed::from(
                self.first
                    .check_again(&mut session.connection, settings)
                    .await?,
            ),
        };
        if placed.placement == Placement::Written {
            placed.target = placed.target.with_encoder_of(&self.first)?;
        }
        Ok(placed)
    }
}

fn sides<'a>(
    landmarks: &'a [Landmark],
    origin: &'a EventOrigin,
) -> impl Iterator<Item = Side> + 'a {
    landmarks.iter().map(|landmark| landmark.side(origin))
}

fn share(bindings: &[Bound], target: Target) -> Arc<Target> {
    let mut known = bindings
        .iter()
        .flat_map(|bound| &bound.known)
        .map(|(.., known)| known);
    known
        .find(|known| known.is_like(&target))
        .map_or_else(|| Arc::new(target), Arc::clone)
}
