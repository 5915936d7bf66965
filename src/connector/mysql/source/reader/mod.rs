//! One session: it follows the log, and copies a chunk between two transactions while a table still needs that.

mod rows;
mod snapshot;
mod statements;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use hashbrown::HashMap;

use self::rows::MappedTable;
use self::snapshot::Snapshots;
use super::binlog::{Coordinates, Event, LogStream, RawEvent, Step, TableMap};
use super::catalog::{Definition, Stage, TableId};
use super::charset::Charsets;
use super::column::Layout;
use super::feed::{Feed, Payloads};
use super::options::Config;
use super::server::SourceServer;
use super::state::{BookmarkedRows, Count, State};
use crate::error::ServiceError;
use crate::format::Operation;

/// The most that is kept of an XA transaction until it commits. It is stored with the position meanwhile.
const MAX_XA_BYTES: usize = 4 << 20;
/// The server gives a table a new id whenever it opens it anew.
const MAX_TABLE_IDS: usize = 4096;

pub struct Reader<'a> {
    config: &'a Config,
    server: SourceServer<'a>,
    stream: LogStream,
    pub feed: Feed<'a>,
    /// After the last record, or after the events without records that followed it.
    state: State,
    /// None between two transactions.
    transaction: Option<Transaction>,
    /// Where the last transaction of this session ended.
    last_commit: Coordinates,
    /// Whether the last record leaves the position inside a transaction.
    needs_mark: bool,
    needs_definitions: bool,
    /// The tables whose snapshot is not finished, with the next one first.
    uncopied: VecDeque<TableId>,
    snapshots: Snapshots,
    collations: BTreeMap<u16, String>,
    charsets: Charsets,
    layouts: HashMap<TableId, (Arc<Definition>, Rc<Layout>)>,
    mapped: HashMap<u64, MappedTable>,
    payloads: Payloads,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Transaction {
    /// Rows by table, those that an earlier session has read included.
    rows: Vec<(TableId, u64)>,
    has_statement: bool,
    xa: Xa,
}

/// An XA transaction's changes are logged when it is prepared, which is before anyone knows whether it will commit.
#[derive(Default)]
struct Xa {
    id: String,
    table_ids: Vec<u64>,
    events: Vec<RawEvent>,
    bytes: usize,
}

impl<'a> Reader<'a> {
    pub async fn open(
        config: &'a Config,
        mut server: SourceServer<'a>,
        feed: Feed<'a>,
        mut state: State,
    ) -> Result<Self, ServiceError> {
        let stream = server
            .stream(Some(config.server_id), &state.progress.log)
            .await?;
        state.progress.log = stream.position().clone();
        let mut reader = Self {
            collations: server.collations().await?,
            config,
            server,
            stream,
            feed,
            state,
            transaction: None,
            last_commit: Coordinates::default(),
            needs_mark: false,
            needs_definitions: true,
            uncopied: VecDeque::new(),
            snapshots: Snapshots::default(),
            charsets: Charsets::default(),
            layouts: HashMap::new(),
            mapped: HashMap::new(),
            payloads: Payloads::default(),
            scratch: Vec::new(),
        };
        reader.stages_changed();
        Ok(reader)
    }

    /// If it `is_bounded`, it returns once all tables are copied, and the log is read as far as it went then.
    pub async fn run(&mut self, is_bounded: bool) -> Result<(), ServiceError> {
        loop {
            if !self.uncopied.is_empty() {
                self.copy_some().await?;
            } else if is_bounded {
                self.catch_up().await?;
                if self.uncopied.is_empty() {
                    self.mark();
                    return self.feed.barrier().await;
                }
            } else {
                self.step().await?;
            }
        }
    }

    /// Has the position stored as it is now, unless that is inside a transaction.
    pub fn mark(&mut self) {
        if self.transaction.is_none() {
            self.feed.mark(&self.state);
            self.needs_mark = false;
        }
    }

    async fn catch_up(&mut self) -> Result<(), ServiceError> {
        let end = self.server.end().await?;
        self.read_to(&end).await
    }

    async fn read_to(&mut self, end: &Coordinates) -> Result<(), ServiceError> {
        while self.transaction.is_some() || !self.state.progress.log.at.has_reached(end) {
            self.step().await?;
        }
        Ok(())
    }

    async fn step(&mut self) -> Result<(), ServiceError> {
        if self.transaction.is_none() && std::mem::take(&mut self.needs_definitions) {
            Box::pin(self.define_tables()).await?;
        }
        let step = match self.stream.try_next()? {
            Some(step) => step,
            None => {
                if self.needs_mark {
                    self.mark();
                }
                self.feed.dispatch();
                self.feed.tick()?;
                self.stream.expect_next().await?
            }
        };
        if let Some(number) = step.transaction {
            self.begin(number);
        }
        self.follow(&step).await?;
        if let Some(end) = step.end {
            let ended = self.transaction.take();
            if ended.is_some() {
                self.state.progress.rows_read.clear();
                self.last_commit = end.at.clone();
            }
            self.state.progress.log = end;
            if self.mapped.len() > MAX_TABLE_IDS {
                self.mapped.clear();
            }
            if ended.is_some_and(|ended| ended.has_statement) {
                // So at most one statement is ever sent again.
                self.mark();
                self.feed.barrier().await?;
            } else if self.feed.quiet_time() >= self.config.heartbeat {
                self.mark();
            }
        }
        self.feed.pass();
        if self.feed.needs_room() {
            self.feed.wait_for_room().await?;
        }
        Ok(())
    }

    fn begin(&mut self, number: u64) {
        let progress = &mut self.state.progress;
        // Another server may have its transactions in another order.
        if std::mem::replace(&mut progress.transaction, number) != number {
            progress.rows_read.clear();
        }
        self.transaction.get_or_insert_default();
    }

    async fn follow(&mut self, step: &Step) -> Result<(), ServiceError> {
        match step.event()? {
            event @ (Event::TableMap(_) | Event::Rows(_)) if step.is_xa => {
                self.keep_for_commit(&event, step)
            }
            Event::TableMap(body) => self.map_table(body).await,
            Event::Rows(rows) => self.read_rows(&rows, step.time).await,
            Event::Query(query) if *query.sql == *b"BEGIN" || *query.sql == *b"COMMIT" => Ok(()),
            Event::Query(query) => Box::pin(self.follow_query(&query, step.time)).await,
            Event::Prepare { commits } => {
                let Xa { id, events, .. } =
                    std::mem::take(&mut self.transaction.get_or_insert_default().xa);
                if commits {
                    return Box::pin(self.replay(&events, step.time)).await;
                }
                Arc::make_mut(&mut self.state.progress.prepared).insert(id, events.into());
                Ok(())
            }
            Event::Incident => {
                Err(self.stop("the server says that changes are missing from its log"))
            }
            Event::Unknown(kind) => {
                Err(self.stop(&format!("the log has an event of the unknown type {kind}")))
            }
            Event::Commit | Event::Other => Ok(()),
        }
    }

    fn keep_for_commit(&mut self, event: &Event<'_>, step: &Step) -> Result<(), ServiceError> {
        let xa = &mut self.transaction.get_or_insert_default().xa;
        match event {
            Event::TableMap(body) if let Some(map) = TableMap::parse(body) => {
                xa.table_ids.retain(|id| *id != map.id);
                if !self.config.takes(&map.name()) {
                    return Ok(());
                }
                xa.table_ids.push(map.id);
            }
            Event::Rows(rows) if !xa.table_ids.contains(&rows.table_id) => return Ok(()),
            _ => {}
        }
        let event = step.to_raw();
        xa.bytes += event.size();
        xa.events.push(event);
        if xa.bytes > MAX_XA_BYTES {
            return Err(self.stop(&format!(
                "an XA transaction has more than {} MiB of changes",
                MAX_XA_BYTES >> 20
            )));
        }
        Ok(())
    }

    async fn replay(&mut self, events: &[RawEvent], time: i64) -> Result<(), ServiceError> {
        for event in events {
            match event.parse() {
                Some(Event::TableMap(body)) => self.map_table(body).await?,
                Some(Event::Rows(rows)) => self.read_rows(&rows, time).await?,
                _ => return Err(self.stop("a stored XA transaction cannot be read")),
            }
        }
        Ok(())
    }

    /// To be called between statements, whenever a table comes, goes or changes its stage.
    fn stages_changed(&mut self) {
        let tables = &self.state.catalog().tables;
        let uncopied = tables
            .iter()
            .filter(|(_, table)| matches!(table.stage, Stage::Waiting | Stage::Copying));
        let mut uncopied: Vec<_> = uncopied
            .map(|(id, table)| (table.stage == Stage::Waiting, id.clone()))
            .collect();
        uncopied.sort();
        self.uncopied = uncopied.into_iter().map(|(_, id)| id).collect();
        self.layouts.retain(|id, _| tables.contains_key(id));
        self.mapped.clear();
        self.snapshots.report(self.uncopied.len());
    }

    fn layout(
        &mut self,
        table: &TableId,
        definition: &Arc<Definition>,
    ) -> Result<Rc<Layout>, ServiceError> {
        if let Some((known, layout)) = self.layouts.get(table)
            && Arc::ptr_eq(known, definition)
        {
            return Ok(Rc::clone(layout));
        }
        let layout = Rc::new(Layout::new(
            table,
            definition,
            &mut self.charsets,
            self.config.typing,
        )?);
        self.layouts
            .insert(table.clone(), (Arc::clone(definition), Rc::clone(&layout)));
        Ok(layout)
    }

    /// Has the sinks create the table, whether or not it has rows.
    fn announce_table(&mut self, id: &TableId) -> Result<(), ServiceError> {
        let table = self
            .state
            .catalog()
            .tables
            .get(id)
            .filter(|table| table.stage.passes_changes());
        if let Some(definition) = table.and_then(|table| table.definition.clone()) {
            let layout = self.layout(id, &definition)?;
            self.payloads.bytes.push(Operation::Table as u8);
            self.payloads.finish();
            self.push_rows(&layout, Count::Nothing, self.state.progress.log.time);
        }
        Ok(())
    }

    /// Sends the payloads.
    fn push_rows(&mut self, layout: &Layout, count: Count, time: i64) {
        let time = self.advance_clock(time);
        let rows = BookmarkedRows {
            table: layout.table.clone(),
            discovered: Arc::clone(&layout.discovered),
            count,
        };
        self.feed
            .push(&self.state, Some(rows), &mut self.payloads, time);
    }

    /// The time for a record, which is never before that of an earlier one.
    fn advance_clock(&mut self, time: i64) -> i64 {
        let clock = &mut self.state.progress.clock;
        *clock = time.max(*clock);
        *clock
    }

    /// For a transaction that cannot be followed.
    fn stop(&self, cause: &str) -> ServiceError {
        ServiceError::Fatal(format!(
            "after {}, {cause}. `enrichd offsets JOB --to next` passes over that transaction, and \
             `--to initial:DATABASE.TABLE` has a table copied anew",
            self.state.progress.log.at
        ))
    }

    /// The same if only one table is concerned.
    fn stop_for(&self, table: &TableId, cause: &str) -> ServiceError {
        ServiceError::Fatal(format!(
            "after {}, {table} {cause}. To copy it anew, drop its table in the sink and run \
             `enrichd offsets JOB --to initial:{table}`",
            self.state.progress.log.at
        ))
    }
}
