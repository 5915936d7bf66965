//! What a writer knows of its marks, and how far a flush moves them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use super::sharing::{self, Share};
use super::table::{Advance, MarksTable};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::connector::mysql::sink::arrange::{PendingRow, Runs};
use crate::delivery::{Lease, PartitionId, SourcePosition};
use crate::error::ServiceError;
use crate::sink::Chunk;

/// A cache. Only [`MarksTable::advance`] decides whether rows are committed.
pub struct KnownMarks {
    table: Arc<MarksTable>,
    marks: BTreeMap<PartitionId, Known>,
}

struct Known {
    lease: Arc<Lease>,
    offset: Option<i64>,
    /// False from the start of a transaction until its commit is answered.
    is_certain: bool,
    /// Those that are stored with the mark, if this writer has stored any.
    schemas: Option<Arc<str>>,
}

/// The partitions of one flush.
pub struct Progress<'a> {
    pub table: Arc<MarksTable>,
    chunks: &'a [Chunk],
    /// In the order of their ids, so that all transactions lock marks in the same order.
    spans: Vec<Span<'a>>,
    /// Indexes into `spans`.
    by_lease: HashMap<*const Lease, usize>,
}

struct Span<'a> {
    id: &'a PartitionId,
    lease: &'a Arc<Lease>,
    mark: Option<i64>,
    offsets: Range<i64>,
    /// Only a database's log has one.
    position: Option<SourcePosition>,
    has_new_schemas: bool,
}

impl KnownMarks {
    pub fn new(table: Arc<MarksTable>) -> Self {
        Self {
            table,
            marks: BTreeMap::new(),
        }
    }

    /// Reads the marks that are new to it or in doubt. None if a partition has been lost.
    pub async fn begin<'a>(
        &mut self,
        chunks: &'a [Chunk],
        connection: &mut Connection,
    ) -> Result<Option<Progress<'a>>, ServiceError> {
        self.marks.retain(|_, known| known.lease.is_held());
        let mut covered = BTreeMap::new();
        for (lease, offsets) in chunks.iter().flat_map(Chunk::progress) {
            if !lease.is_held() {
                return Ok(None);
            }
            let id = lease.id.as_ref().ok_or_else(|| {
                let cause = format!(
                    "exactly-once needs an id for {}, and it has none",
                    lease.partition
                );
                ServiceError::Misconfigured(cause)
            })?;
            covered.entry(id).or_insert((lease, offsets.clone())).1.end = offsets.end;
        }
        self.read(&covered, connection).await?;

        let mut spans = Vec::new();
        let mut by_lease = HashMap::new();
        for (id, (lease, offsets)) in covered {
            let known = self.marks.get_mut(id).expect("it has just been read");
            known.is_certain = false;
            by_lease.insert(Arc::as_ptr(lease), spans.len());
            let position = chunks
                .iter()
                .rev()
                .find_map(Chunk::last_record)
                .and_then(|record| Some(record.context?.position_after(record.offset)));
            let schemas = position.as_ref().map(|position| &position.schemas);
            spans.push(Span {
                has_new_schemas: schemas != known.schemas.as_ref(),
                position,
                id,
                lease,
                mark: known.offset,
                offsets,
            });
        }
        Ok(Some(Progress {
            table: Arc::clone(&self.table),
            chunks,
            spans,
            by_lease,
        }))
    }

    async fn read(
        &mut self,
        covered: &BTreeMap<&PartitionId, (&Arc<Lease>, Range<i64>)>,
        connection: &mut Connection,
    ) -> Result<(), ServiceError> {
        let mut doubtful: Vec<_> = covered.keys().map(|&id| id.clone()).collect();
        doubtful.retain(|id| !self.marks.get(id).is_some_and(|known| known.is_certain));
        let stored = self.table.select_settled(connection, &doubtful).await;
        let stored = stored.map_err(Error::in_service)?;
        for id in doubtful {
            let (lease, offsets) = &covered[&id];
            let offset = stored.get(&id).copied();
            let before = self.marks.get(&id).and_then(|known| known.offset);
            if offset < before && lease.is_held() {
                return Err(gone_back(&id, offset));
            }
            if let Some(mark) = offset.filter(|mark| *mark > offsets.start) {
                tracing::info!(
                    topic = %id.partition.topic,
                    partition = id.partition.number,
                    "{}: the rows before offset {mark} are written already, and are skipped",
                    id.partition
                );
            }
            let known = Known {
                lease: Arc::clone(lease),
                offset,
                is_certain: true,
                schemas: None,
            };
            self.marks.insert(id, known);
        }
        Ok(())
    }

    pub fn committed(&mut self, progress: &Progress<'_>) {
        for span in &progress.spans {
            if let Some(known) = self.marks.get_mut(span.id) {
                known.offset = span.mark.max(Some(span.offsets.end));
                known.is_certain = true;
                known.schemas = span
                    .position
                    .as_ref()
                    .map(|position| Arc::clone(&position.schemas));
            }
        }
    }
}

fn gone_back(id: &PartitionId, mark: Option<i64>) -> ServiceError {
    let partition = &id.partition;
    ServiceError::Fatal(match mark {
        None => format!("the mark of {partition} was deleted while the job ran"),
        Some(mark) => format!(
            "the mark of {partition} has gone back to {mark}, so the database has lost rows that it had committed, as in \
             a failover or a restore; to write them again, compare the marks with the offsets in `enrichd offsets JOB`, \
             and move each partition to its mark, as in `--to {}:{}:{mark}`",
            partition.topic, partition.number
        ),
    })
}

impl<'a> Progress<'a> {
    fn span_of(&self, row: &PendingRow<'_>) -> usize {
        let lease = self.chunks[row.chunk].batch().lease(row.record);
        self.by_lease[&Arc::as_ptr(lease)]
    }

    /// Takes out the rows of the records before their marks.
    pub fn drop_written(&self, rows: &mut Vec<PendingRow<'_>>) {
        if self
            .spans
            .iter()
            .all(|span| span.mark <= Some(span.offsets.start))
        {
            return;
        }
        rows.retain(|row| {
            let offset = self.chunks[row.chunk].batch().record(row.record).offset;
            self.spans[self.span_of(row)].mark <= Some(offset)
        });
    }

    /// What each connection commits: whole partitions, with their marks. There are none if all is a replay.
    pub fn share(&'a self, tables: Vec<Runs<'a>>, max_connections: usize) -> Vec<Share<'a>> {
        let advances = self.spans.iter().map(|span| {
            (span.mark < Some(span.offsets.end)).then_some(Advance {
                id: span.id,
                from: span.mark,
                to: span.offsets.end,
                position: span.position.as_ref().map(|position| {
                    (
                        &*position.place,
                        span.has_new_schemas.then_some(&*position.schemas),
                    )
                }),
            })
        });
        let mut advances: Vec<_> = advances.collect();
        // With new schemas a table may have begun its snapshot, and the changes of one that has not do not come again.
        if let [
            Span {
                position: Some(_),
                has_new_schemas: false,
                ..
            },
        ] = self.spans[..]
            && let Some(advance) = advances[0].take()
        {
            return sharing::beside_mark(tables, advance, max_connections);
        }
        sharing::by_partition(tables, advances, |row| self.span_of(row), max_connections)
    }

    /// Unlike [`Chunk::is_held`], this counts the partitions that have no rows too.
    pub fn is_held(&self) -> bool {
        self.spans.iter().all(|span| span.lease.is_held())
    }
}
