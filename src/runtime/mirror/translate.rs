//! From change events to the sink's rows. The sink is asked once for each table and shape.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::Mirroring;
use crate::error::ServiceError;
use crate::format::{Change, Shape, Statement, records_skipped};
use crate::plan::{ColumnChange, SourceTable};
use crate::runtime::transform::{Transformed, records_in};
use crate::sink::{Changes, Chunk, Follower, Placement, ShapeEncoder, Stamp};
use crate::source::Batch;
use crate::telemetry::{self, Counter};
use crate::value::{Arena, RecordError, RowKind, Rows};

/// Past this many bytes of shapes a worker forgets them, and asks again.
const SHAPE_BYTES: usize = 64 << 20;

/// Why a record is not translated, nor any after it.
pub enum Stop {
    Held(Hold),
    Failed(ServiceError),
}

pub struct Hold {
    pub table: SourceTable,
    pub reason: String,
}

enum Trouble {
    Bad(&'static str, RecordError),
    Stop(Stop),
}

impl From<RecordError> for Trouble {
    fn from(error: RecordError) -> Self {
        Self::Bad("decode", error)
    }
}

impl From<ServiceError> for Trouble {
    fn from(error: ServiceError) -> Self {
        Self::Stop(Stop::Failed(error))
    }
}

enum Course {
    Placed(Box<Placed>),
    LeftOut,
    Refused(RecordError),
}

struct Placed {
    shape: Shape,
    /// One for each destination.
    encoders: Vec<Box<dyn ShapeEncoder>>,
    /// Those of the event at hand.
    rows: Rows,
}

pub struct Translator<'a> {
    shared: &'a Mirroring,
    follower: &'a dyn Follower,
    courses: HashMap<Vec<u8>, Course>,
    shape_bytes: usize,
    /// Of the event at hand.
    identity: Vec<u8>,
    arena: Arena,
    records_in: Counter,
    empty: Counter,
    left_out: Counter,
}

impl<'a> Translator<'a> {
    pub fn new(shared: &'a Mirroring) -> Result<Self, ServiceError> {
        let unfit =
            || ServiceError::Misconfigured("the sink cannot follow a pipeline's tables".into());
        Ok(Self {
            follower: shared.sink.follower().ok_or_else(unfit)?,
            shared,
            courses: HashMap::default(),
            shape_bytes: 0,
            identity: Vec::new(),
            arena: Arena::default(),
            records_in: records_in("source"),
            empty: records_skipped("source", "empty"),
            left_out: records_skipped("source", "other-table"),
        })
    }

    /// The result ends before the record that stops it.
    pub async fn translate(
        &mut self,
        batch: &Arc<Batch>,
        mut records: Range<u32>,
    ) -> (Transformed, Option<Stop>) {
        let mut chunk = Chunk::new(Arc::clone(batch), records.clone(), 0);
        let (mut bad, mut stop, mut changes) = (BTreeMap::new(), None, Vec::new());
        for record in records.clone() {
            changes.clear();
            let mut done = self
                .shared
                .producer
                .changes(&batch.record(record), &mut changes)
                .map_err(Trouble::from);
            if done.is_ok() && changes.is_empty() {
                self.empty.inc();
            }
            for change in &changes {
                if done.is_ok() {
                    done = self.follow(change, record, &mut chunk).await;
                }
            }
            match done {
                Ok(()) => {}
                Err(Trouble::Bad(stage, error)) => {
                    bad.insert(record, (stage, error));
                    if self.shared.stops_at_bad_record {
                        records.end = record + 1;
                        break;
                    }
                }
                Err(Trouble::Stop(reason)) => {
                    (records.end, stop) = (record, Some(reason));
                    break;
                }
            }
        }
        if stop.is_some() || !bad.is_empty() {
            chunk.retain(|_, record| record < records.end && !bad.contains_key(&record));
        }
        self.records_in.inc_by(records.len() as u64);
        (
            Transformed {
                batch: Arc::clone(batch),
                records,
                chunks: vec![chunk],
                bad,
            },
            stop,
        )
    }

    async fn follow(
        &mut self,
        change: &Change<'_>,
        record: u32,
        chunk: &mut Chunk,
    ) -> Result<(), Trouble> {
        if !change.has_rows() {
            return Box::pin(self.follow_statement(change, record, chunk.batch())).await;
        }
        change.identify(&mut self.identity)?;
        let course = match self.courses.get_mut(&self.identity) {
            Some(course) => course,
            None => {
                let course = Box::pin(self.find_course(change, record, chunk.batch())).await?;
                self.shape_bytes += self.identity.len() * 8;
                if self.shape_bytes > SHAPE_BYTES {
                    (self.courses, self.shape_bytes) = Default::default();
                }
                self.courses.entry(self.identity.clone()).or_insert(course)
            }
        };
        match course {
            Course::Placed(placed) => {
                self.arena.clear();
                change.read(&placed.shape, record, &mut placed.rows, &mut self.arena)?;
                placed.encode(self.shared.sink.changes(), &self.arena, chunk)
            }
            Course::LeftOut => {
                self.left_out.inc();
                Ok(())
            }
            Course::Refused(error) => Err(Trouble::Bad("sink", error.clone())),
        }
    }

    async fn find_course(
        &self,
        change: &Change<'_>,
        record: u32,
        batch: &Batch,
    ) -> Result<Course, Trouble> {
        let source = change.source()?;
        let destinations = self.shared.rules.destinations(&source);
        if destinations.is_empty() {
            return Ok(Course::LeftOut);
        }
        let shape = change
            .shape()
            .map_err(|error| error.within(format_args!("table {source}")))?;
        let (stamp, mut encoders) = (self.stamp(&source, change, record, batch), Vec::new());
        for to in &destinations {
            match self
                .shared
                .retry
                .run(|| self.follower.place(to, &shape.table, &stamp))
                .await?
            {
                Placement::Ready(encoder) => encoders.push(encoder),
                Placement::Held(reason) => {
                    return Err(Trouble::Stop(Stop::Held(Hold {
                        table: source,
                        reason,
                    })));
                }
                Placement::Refused(error) => return Ok(Course::Refused(error)),
            }
        }
        let rows = Rows::with_capacity(shape.table.columns.len(), 2);
        Ok(Course::Placed(Box::new(Placed {
            shape,
            encoders,
            rows,
        })))
    }

    async fn follow_statement(
        &self,
        change: &Change<'_>,
        record: u32,
        batch: &Batch,
    ) -> Result<(), Trouble> {
        let (source, (statement, sql)) = (change.source()?, change.statement()?);
        let destinations = self.shared.rules.destinations(&source);
        let withhold = |what: &str| {
            tracing::warn!("the source's {what} on {source} is not applied");
            telemetry::counter(
                "schema_changes_withheld",
                "Drops and truncates that were not applied",
                &[],
            )
            .inc();
        };
        match statement {
            Statement::Withheld(what) if source.name.is_empty() || !destinations.is_empty() => {
                withhold(what)
            }
            _ if destinations.is_empty() => {
                self.left_out.inc();
            }
            Statement::Alter(changes) if !changes.is_empty() => {
                self.alter(
                    &source,
                    &changes,
                    &sql,
                    &self.stamp(&source, change, record, batch),
                )
                .await?;
                for change in &changes {
                    if let ColumnChange::Drop(name) = change {
                        withhold(&format!("DROP COLUMN `{name}`"));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Applies the DDL of `table` that `batch` holds, ahead of its turn. Doing so again in its turn changes nothing.
    pub async fn anticipate(&self, table: &SourceTable, batch: &Batch) -> Result<(), ServiceError> {
        for record in 0..batch.len() {
            // A bad record is reported in its turn.
            let mut events = Vec::new();
            let _ = self
                .shared
                .producer
                .changes(&batch.record(record), &mut events);
            for event in events
                .iter()
                .filter(|event| !event.has_rows() && event.source().as_ref() == Ok(table))
            {
                if let Ok((Statement::Alter(changes), sql)) = event.statement() {
                    self.alter(
                        table,
                        &changes,
                        &sql,
                        &self.stamp(table, event, record, batch),
                    )
                    .await?;
                }
            }
        }
        Ok(())
    }

    async fn alter(
        &self,
        table: &SourceTable,
        changes: &[ColumnChange],
        sql: &str,
        stamp: &Stamp,
    ) -> Result<(), ServiceError> {
        for to in &self.shared.rules.destinations(table) {
            self.shared
                .retry
                .run(|| self.follower.alter(to, changes, sql, stamp))
                .await?;
        }
        Ok(())
    }

    fn stamp(
        &self,
        source: &SourceTable,
        change: &Change<'_>,
        record: u32,
        batch: &Batch,
    ) -> Stamp {
        Stamp {
            source: source.to_string(),
            partition: batch.lease(record).partition.to_string(),
            offset: batch.record(record).offset,
            time: change.time(),
            sends_ddl: change
                .ddl_topic()
                .is_none_or(|topic| !(self.shared.routes)(&topic).is_empty()),
        }
    }
}

impl Placed {
    fn encode(&self, changes: Changes, arena: &Arena, chunk: &mut Chunk) -> Result<(), Trouble> {
        let (table, key) = (&self.shape.table.name, &self.shape.table.primary_key);
        for (index, row) in self.rows.iter().enumerate() {
            if changes == Changes::Keyed && row.tag.kind.retracts() {
                if key.is_empty() {
                    let cause = format!(
                        "table {table} has no primary key, so its updates and deletes cannot be applied"
                    );
                    return Err(Trouble::Bad("sink", RecordError::new(cause)));
                }
                if row.tag.kind == RowKind::UpdateBefore
                    && arena.same_key(key, row.cells, self.rows.get(index + 1).cells)
                {
                    continue;
                }
            }
            for encoder in &self.encoders {
                chunk
                    .push(row.tag, |out| encoder.encode(row, arena, out))
                    .map_err(|error| match encoder.remedy(row, arena) {
                        Some(remedy) => {
                            ServiceError::Misconfigured(format!("table {table}: {error}; {remedy}"))
                                .into()
                        }
                        None => Trouble::Bad("sink", error),
                    })?;
            }
        }
        Ok(())
    }
}
