//! Copies tables with no lock, between the log's transactions.
//!
//! A query sees all that the reader has passed on, and perhaps a little more. That little follows from the log again,
//! so a table with a key ends up right. The reader looks ahead at it first: if it has DDL for the table, or any change
//! to a table without a key, the query is put off.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Reader;
use crate::connector::mysql::connection::{Connection, within};
use crate::connector::mysql::error::Error;
use crate::connector::mysql::source::binlog::{Coordinates, Event, TableMap};
use crate::connector::mysql::source::catalog::{Definition, Stage, Statement, Table, TableId};
use crate::connector::mysql::source::column::Layout;
use crate::connector::mysql::source::select;
use crate::connector::mysql::source::state::{Count, Cursor};
use crate::error::ServiceError;
use crate::schema::tokens::tokens;
use crate::telemetry::{self, Stall};

const MAX_CHUNK_BYTES: usize = 4 << 20;
/// Nothing is known of the size of a table's rows at first.
const FIRST_CHUNK_ROWS: usize = 256;
/// The bytes of a table without a key that are pushed at once.
const GROUP_BYTES: usize = 256 << 10;
/// An open query keeps DDL waiting, and DDL all of the table's users. So it is given up if the sink is stuck.
const MAX_SCAN_PAUSE: Duration = Duration::from_secs(30);
const QUIET_PUT_OFFS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Snapshots {
    connection: Option<Connection>,
    /// For the table of the last chunk, how many rows fit in one.
    chunk_rows: Option<(TableId, usize)>,
    put_off_since: Option<Instant>,
    stall: Option<Stall>,
}

/// What the log has of a table, between the reader and the moment at which the table was opened.
#[derive(PartialEq, Eq, PartialOrd, Ord, Clone, Copy)]
enum Ahead {
    Nothing,
    Rows,
    /// Or too much to tell.
    Statement,
}

impl Snapshots {
    pub fn report(&self, tables: usize) {
        telemetry::gauge(
            "snapshot_tables_left",
            "Tables whose snapshot is not finished",
            &[],
        )
        .set(tables as f64);
    }
}

impl Reader<'_> {
    /// Copies a chunk of the next table, or all of one that has no key.
    pub(super) async fn copy_some(&mut self) -> Result<(), ServiceError> {
        let mut connection = match self.snapshots.connection.take() {
            Some(connection) => connection,
            None => select::connect(self.config).await?,
        };
        self.feed.wait_for_room().await?;
        self.catch_up().await?;
        let is_done =
            self.open_view(&mut connection).await? && self.copy_in_view(&mut connection).await?;
        connection.execute("COMMIT").await?;
        self.snapshots.connection = (!self.uncopied.is_empty()).then_some(connection);
        if is_done {
            self.snapshots.put_off_since = None;
            self.snapshots.stall = None;
        } else if let Some(table) = self.uncopied.pop_front() {
            if self
                .snapshots
                .put_off_since
                .get_or_insert_with(Instant::now)
                .elapsed()
                > QUIET_PUT_OFFS
            {
                self.snapshots.stall.get_or_insert_with(|| Stall::new("snapshot")).because(&format!(
                    "{table} needs a moment without changes to start from; give it a primary key, or pause its writers"
                ));
            }
            self.uncopied.push_back(table);
            self.feed.dispatch();
            tokio::time::sleep(Duration::from_millis(fastrand::u64(1..10))).await;
        }
        Ok(())
    }

    /// Begins a transaction that sees every change that has been read. False if it may not.
    async fn open_view(&mut self, connection: &mut Connection) -> Result<bool, ServiceError> {
        if !self.server.is_mariadb {
            self.server.settle(&self.state.progress.log).await?;
        }
        connection
            .execute("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
            .await?;
        if self.server.is_mariadb {
            match select::position_of_view(connection).await? {
                Some(view) if view.has_reached(&self.last_commit) => self.read_to(&view).await?,
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// False if the table has to be put off.
    async fn copy_in_view(&mut self, connection: &mut Connection) -> Result<bool, ServiceError> {
        let Some(id) = self.uncopied.front().cloned() else {
            return Ok(true);
        };
        // From here to the transaction's end, no DDL can change the table.
        let exists = match connection
            .execute(format!("SELECT 1 FROM {} LIMIT 0", id.quoted()))
            .await
        {
            Err(error) if error.is_missing_table() => false,
            opened => opened.map(|()| true)?,
        };
        let opened_at = self.server.end().await?;
        let ahead = self.look_ahead(&id, &opened_at).await?;
        if ahead == Ahead::Statement {
            return Ok(false);
        }
        let table = self
            .state
            .catalog()
            .tables
            .get(&id)
            .filter(|_| exists)
            .cloned();
        let (stage, definition, has_transactions) = match table {
            Some(Table {
                stage: Stage::Copying,
                definition: Some(definition),
            }) => (Stage::Copying, definition, true),
            Some(Table { stage, .. })
                if let Some(described) = self.server.describe(&id).await? =>
            {
                (stage, described.definition, described.has_transactions)
            }
            _ => {
                self.state.edit_catalog().tables.remove(&id);
                self.state.progress.set_cursor(&id, None);
                self.stages_changed();
                return Ok(true);
            }
        };
        let layout = self.layout(&id, &definition)?;
        if !definition.key.is_empty() {
            self.copy_chunk(connection, &layout, &definition).await?;
        } else if stage == Stage::Copying {
            return Err(self.stop_for(&id, "has lost its key during its snapshot"));
        } else if !has_transactions {
            return Err(ServiceError::Misconfigured(format!(
                "{id} has neither a key nor transactions, so it cannot be copied without a lock; give it a primary key, \
                 or leave it out"
            )));
        } else if ahead == Ahead::Rows && !self.server.is_mariadb {
            return Ok(false);
        } else {
            self.scan(connection, &layout).await?;
            self.set_stage(&id, Stage::Following, &definition);
        }
        self.announce_table(&id)?;
        self.mark();
        Ok(true)
    }

    async fn look_ahead(
        &mut self,
        table: &TableId,
        end: &Coordinates,
    ) -> Result<Ahead, ServiceError> {
        let Some(steps) = self.stream.look_ahead(end).await? else {
            return Ok(Ahead::Statement);
        };
        let mut ahead = Ahead::Nothing;
        let mut queries = Vec::new();
        for step in steps {
            match step.event()? {
                Event::TableMap(body)
                    if TableMap::parse(body).is_none_or(|map| map.name() == *table) =>
                {
                    ahead = Ahead::Rows
                }
                Event::Query(query) if query.sql.starts_with(b"XA COMMIT") => ahead = Ahead::Rows,
                Event::Query(query) if *query.sql != *b"BEGIN" => queries.push(step.to_raw()),
                _ => {}
            }
        }
        for event in &queries {
            if let Some(Event::Query(query)) = event.parse() {
                let tokens = tokens(&self.text_of(&query).await?);
                let database = String::from_utf8_lossy(query.database);
                let statement = Statement::parse(&tokens, self.server.names(&database));
                let creates = matches!(&statement, Statement::Create { table: created, .. } if created == table);
                if creates || statement.concerns(table) {
                    return Ok(Ahead::Statement);
                }
            }
        }
        Ok(ahead)
    }

    fn set_stage(&mut self, id: &TableId, stage: Stage, definition: &Arc<Definition>) {
        let table = Table {
            stage,
            definition: Some(Arc::clone(definition)),
        };
        self.state.edit_catalog().tables.insert(id.clone(), table);
        self.state.progress.set_cursor(id, None);
        self.stages_changed();
        if stage == Stage::Following {
            tracing::info!(table = %id, "the snapshot of {id} is read; tables left: {}", self.uncopied.len());
        }
    }

    async fn copy_chunk(
        &mut self,
        connection: &mut Connection,
        layout: &Rc<Layout>,
        definition: &Arc<Definition>,
    ) -> Result<(), ServiceError> {
        let id = &layout.table;
        let fitting = self
            .snapshots
            .chunk_rows
            .take()
            .filter(|(table, _)| table == id);
        let limit = fitting
            .map_or(FIRST_CHUNK_ROWS, |(_, rows)| rows)
            .clamp(1, self.config.chunk_rows);
        let after = match self.state.progress.snapshots.get(id) {
            Some(Cursor::After(key)) => key.as_slice(),
            Some(Cursor::Scanned { .. }) => {
                return Err(self.stop_for(id, "has been given a key during its snapshot"));
            }
            None => &[],
        };
        let timeout = connection.timeout;
        let statement = select::chunk(layout, definition.key_index.is_none(), after, limit);
        let mut rows = select::run(connection, statement).await?;
        let mut last = None;
        while let Some(row) = within(timeout, rows.next())
            .await
            .map_err(Error::in_service)?
        {
            if self.payloads.bytes.len() < MAX_CHUNK_BYTES {
                self.write_row(layout, &row).await?;
                self.payloads.finish();
                last = Some(row);
            }
        }
        // The sink may keep the reader waiting from here on, and the source's DDL must not wait with it.
        connection.execute("COMMIT").await?;
        let count = self.payloads.len();
        let bytes = self.payloads.bytes.len();
        self.snapshots.chunk_rows = Some((id.clone(), count * MAX_CHUNK_BYTES / 2 / bytes.max(1)));

        let table = self.state.catalog().tables.get(id);
        if table.is_none_or(|table| table.stage != Stage::Copying || table.definition.is_none()) {
            self.set_stage(id, Stage::Copying, definition);
            // A row in the sink must not outlive its delete, which a table that waits would pass over.
            if !self.feed.is_atomic() {
                self.mark();
                self.feed.barrier().await?;
            }
        }
        self.push_copied(layout, Count::Nothing);
        match last.filter(|_| count == limit || bytes >= MAX_CHUNK_BYTES) {
            Some(row) => self
                .state
                .progress
                .set_cursor(id, Some(Cursor::After(select::key_literals(layout, &row)))),
            None => self.set_stage(id, Stage::Following, definition),
        }
        Ok(())
    }

    /// Reads a whole table in one query. Rows that an earlier session has read must come first again.
    async fn scan(
        &mut self,
        connection: &mut Connection,
        layout: &Rc<Layout>,
    ) -> Result<(), ServiceError> {
        let id = &layout.table;
        let (read_before, checksum_before) = match self.state.progress.snapshots.get(id) {
            Some(Cursor::Scanned { rows, checksum }) => (*rows, *checksum),
            _ => (0, 0),
        };
        let timeout = connection.timeout;
        let mut rows = select::run(connection, select::whole(layout)).await?;
        let mut crc = flate2::Crc::new();
        let mut checksums = Vec::new();
        let mut count = 0;
        loop {
            let row = within(timeout, rows.next())
                .await
                .map_err(Error::in_service)?;
            if let Some(row) = &row {
                self.write_row(layout, row).await?;
                crc.update(self.payloads.finish());
                checksums.push(crc.sum());
                count += 1;
            }
            if row.is_none() && count < read_before
                || count == read_before && crc.sum() != checksum_before
            {
                return Err(self.stop_for(
                    id,
                    "has no key, and its rows have changed since its snapshot was interrupted",
                ));
            }
            if row.is_some() && count != read_before && self.payloads.bytes.len() < GROUP_BYTES {
                continue;
            }
            let checksums = std::mem::take(&mut checksums);
            if count > read_before {
                self.push_copied(
                    layout,
                    Count::Scanned(count - checksums.len() as u64, checksums),
                );
                self.state.progress.set_cursor(
                    id,
                    Some(Cursor::Scanned {
                        rows: count,
                        checksum: crc.sum(),
                    }),
                );
            }
            self.payloads.clear();
            if row.is_none() {
                return Ok(());
            }
            let waited = within(MAX_SCAN_PAUSE, self.feed.wait_for_room()).await;
            waited.map_err(|error| {
                error
                    .cause
                    .within(&format!("the snapshot of {id} waits for the sink"))
            })?;
        }
    }

    #[inline]
    async fn write_row(
        &mut self,
        layout: &Layout,
        row: &mysql_async::Row,
    ) -> Result<(), ServiceError> {
        loop {
            let written =
                select::write_row(layout, row, &mut self.payloads.bytes, &mut self.scratch);
            if written.is_none() {
                return Box::pin(self.redefine(&layout.table)).await;
            }
            if !self.charsets.have_gaps() {
                return Ok(());
            }
            self.payloads.discard();
            Box::pin(self.charsets.learn(&mut self.server.connection)).await?;
        }
    }

    fn push_copied(&mut self, layout: &Layout, count: Count) {
        self.push_rows(layout, count, self.state.progress.log.time);
    }
}
