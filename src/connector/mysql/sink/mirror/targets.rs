//! The writer's side: which table each row is for, and the names that its columns have at the moment of the flush.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::journal;
use super::migrator::TableMigrator;
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::connector::mysql::quote::TableName;
use crate::connector::mysql::sink::arrange::{self, ConnectionRows, PendingRow};
use crate::connector::mysql::sink::options::Settings;
use crate::connector::mysql::sink::table::{Schema, Target};
use crate::error::ServiceError;
use crate::schema::EventOrigin;
use crate::sink::{Chunk, EncodedRow};

/// The shapes that workers have placed. An encoded row starts with the number of its own.
#[derive(Clone, Default)]
pub struct BoundSchemas(Arc<Mutex<Vec<(Schema, EventOrigin)>>>);

impl BoundSchemas {
    pub fn add(&self, shape: Schema, origin: EventOrigin) -> [u8; 4] {
        let mut shapes = self.0.lock().unwrap();
        shapes.push((shape, origin));
        (shapes.len() as u32 - 1).to_ne_bytes()
    }
}

pub struct Targets {
    shapes: BoundSchemas,
    /// Indexes into `targets`. The shards of a table share one, and so their rows share statements.
    by_shape: BTreeMap<u32, usize>,
    targets: Vec<Target>,
    /// Of each database's journal, read before any of its targets was made.
    versions: BTreeMap<String, u64>,
}

impl Targets {
    pub fn new(shapes: BoundSchemas) -> Self {
        Self {
            shapes,
            by_shape: BTreeMap::new(),
            targets: Vec::new(),
            versions: BTreeMap::new(),
        }
    }

    pub async fn prepare(
        &mut self,
        chunks: &[Chunk],
        connection: &mut Connection,
        settings: &Settings,
    ) -> Result<(), ServiceError> {
        for (number, _) in chunks.iter().flat_map(Chunk::rows).map(split) {
            if self.by_shape.contains_key(&number) {
                continue;
            }
            let (shape, origin) = self.shapes.0.lock().unwrap()[number as usize].clone();
            if !self.versions.contains_key(&shape.name.database) {
                self.versions.insert(
                    shape.name.database.clone(),
                    journal::version(connection, &shape.name.database).await?,
                );
            }
            let mut migrator = TableMigrator::open(&shape.name, settings).await?;
            let target = migrator.target(&shape, &origin).await?;
            migrator.close().await?;
            let known = self
                .targets
                .iter()
                .position(|known| is_alike(&known.schema, &target.schema));
            self.by_shape
                .insert(number, known.unwrap_or(self.targets.len()));
            match known {
                Some(known) => self.targets[known] = target,
                None => self.targets.push(target),
            }
        }
        Ok(())
    }

    /// The row's table, and the row as that table's encoder wrote it.
    pub fn target_of<'a>(&self, row: EncodedRow<'a>) -> (&Target, EncodedRow<'a>) {
        let (number, row) = split(row);
        (&self.targets[self.by_shape[&number]], row)
    }

    /// The rows of one table keep their order from shape to shape.
    pub fn rows_by_connection<'a>(
        &'a self,
        chunks: &'a [Chunk],
        max_connections: usize,
    ) -> Vec<ConnectionRows<'a>> {
        let mut runs: Vec<(usize, Vec<PendingRow<'_>>)> = Vec::new();
        let mut by_table = BTreeMap::<_, Vec<usize>>::new();
        for (index, chunk) in chunks.iter().enumerate() {
            for (number, row) in chunk.rows().map(split) {
                let target = self.by_shape[&number];
                let name = &self.targets[target].schema.name;
                let own = by_table.entry((&name.database, &name.table)).or_default();
                if own.last().is_none_or(|run| runs[*run].0 != target) {
                    own.push(runs.len());
                    runs.push((target, Vec::new()));
                }
                runs[own[own.len() - 1]].1.push(PendingRow::of(index, row));
            }
        }
        let mut by_connection: Vec<ConnectionRows<'_>> =
            (0..max_connections).map(|_| Vec::new()).collect();
        for (table, own) in by_table.values().enumerate() {
            for run in own {
                let target = &self.targets[runs[*run].0];
                let rows = std::mem::take(&mut runs[*run].1);
                let parts = arrange::split_by_connection(
                    rows,
                    target.keys,
                    target.on_duplicate,
                    if own.len() == 1 { max_connections } else { 1 },
                );
                for (part, rows) in parts.into_iter().enumerate() {
                    by_connection[(table + part) % max_connections].push((target, rows));
                }
            }
        }
        by_connection.retain(|share| !share.is_empty());
        by_connection
    }

    /// Asked after rows are sent and before they are committed. If true, no column had begun to change when they were sent.
    pub async fn are_current(&self, connection: &mut Connection) -> Result<bool, Error> {
        for (database, known) in &self.versions {
            if journal::version(connection, database).await? != *known {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The next [`Self::prepare`] checks and describes these tables anew.
    pub fn forget_tables(&mut self, names: &[TableName]) {
        self.by_shape
            .retain(|_, target| !names.contains(&self.targets[*target].schema.name));
    }

    pub fn forget(&mut self) {
        self.by_shape.clear();
        self.targets.clear();
        self.versions.clear();
    }
}

fn is_alike(one: &Schema, other: &Schema) -> bool {
    let mut pairs = one.columns.iter().zip(&other.columns);
    (&one.name, &one.key, one.columns.len()) == (&other.name, &other.key, other.columns.len())
        && pairs.all(|(a, b)| a.name == b.name && a.ty == b.ty)
}

fn split(row: EncodedRow<'_>) -> (u32, EncodedRow<'_>) {
    let (number, key) = row
        .key
        .split_first_chunk()
        .expect("the encoder wrote the shape's number");
    (u32::from_ne_bytes(*number), EncodedRow { key, ..row })
}
