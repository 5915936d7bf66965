//! The log's rows, to records.

use std::rc::Rc;

use super::Reader;
use crate::connector::mysql::source::binlog::{RowDecoder, RowsEvent, TableMap};
use crate::connector::mysql::source::catalog::{Stage, Table, TableId};
use crate::connector::mysql::source::column::Layout;
use crate::connector::mysql::source::state::{Count, count_of};
use crate::error::ServiceError;

/// What a table's id in the log stands for.
pub struct MappedTable {
    /// The map, which every transaction repeats.
    event: Vec<u8>,
    /// None if its rows are passed over.
    rows: Option<Rc<(Rc<Layout>, RowDecoder)>>,
}

impl Reader<'_> {
    #[inline]
    pub(super) async fn map_table(&mut self, event: &[u8]) -> Result<(), ServiceError> {
        let map = TableMap::parse(event).ok_or_else(|| self.stop("a table map cannot be read"))?;
        if self
            .mapped
            .get(&map.id)
            .is_none_or(|known| known.event != event)
        {
            let mapped = MappedTable {
                event: event.to_vec(),
                rows: Box::pin(self.decoder(&map)).await?.map(Rc::new),
            };
            self.mapped.insert(map.id, mapped);
        }
        Ok(())
    }

    async fn decoder(
        &mut self,
        map: &TableMap<'_>,
    ) -> Result<Option<(Rc<Layout>, RowDecoder)>, ServiceError> {
        let id = map.name();
        if self.state.catalog().stage(&id).is_none() && self.config.takes(&id) {
            let stage = self.config.stage_of_new_tables();
            self.state
                .edit_catalog()
                .tables
                .insert(id.clone(), Table::undefined(stage));
            self.uncopied
                .extend((stage == Stage::Waiting).then(|| id.clone()));
        }
        let table = self.state.catalog().tables.get(&id);
        let Some(table) = table.filter(|table| table.stage.passes_changes()).cloned() else {
            return Ok(None);
        };
        let mut cause = "the log does not say which columns it had then".to_owned();
        if let Some(definition) = &table.definition {
            let layout = self.layout(&id, definition)?;
            match map.decoder(&layout.columns) {
                Ok(decoder) => return Ok(Some((layout, decoder))),
                Err(difference) => cause = difference,
            }
        }
        let Some(definition) = self.definitions_here(vec![id.clone()]).await?.remove(&id) else {
            let cause = format!(
                "has rows that cannot be read: {cause}, and it has been altered or dropped since"
            );
            return Err(self.stop_for(&id, &cause));
        };
        let layout = self.layout(&id, &definition)?;
        let unreadable =
            |difference| self.stop_for(&id, &format!("has rows that cannot be read: {difference}"));
        let decoder = map.decoder(&layout.columns).map_err(unreadable)?;
        let table = Table {
            definition: Some(definition),
            ..table
        };
        self.state.edit_catalog().tables.insert(id, table);
        Ok(Some((layout, decoder)))
    }

    #[inline]
    pub(super) async fn read_rows(
        &mut self,
        event: &RowsEvent<'_>,
        time: i64,
    ) -> Result<(), ServiceError> {
        let Some(mapped) = self.mapped.get(&event.table_id) else {
            return Err(self.stop("the log has rows without their table map"));
        };
        let Some(mapped) = mapped.rows.clone() else {
            return Ok(());
        };
        let (layout, decoder) = &*mapped;
        let table = &layout.table;
        if let Some(setting) = event.distortion {
            return Err(self.stop_for(
                table,
                &format!("was changed by a session with {setting}, so the log lacks values"),
            ));
        }
        let images = event
            .images()
            .ok_or_else(|| self.stop("compressed rows cannot be inflated"))?;
        let already_read = *count_of(&mut self.state.progress.rows_read, table);
        let first = *count_of(&mut self.transaction.get_or_insert_default().rows, table);
        let mut count = first;
        let mut input = &*images;
        while !input.is_empty() {
            let out = &mut self.payloads.bytes;
            let rest = decoder.read(
                event.operation,
                input,
                &layout.columns,
                out,
                &mut self.scratch,
            );
            let Some(rest) = rest else {
                return Box::pin(self.redefine(table)).await;
            };
            input = rest;
            count += 1;
            if count > already_read {
                self.payloads.finish();
            } else {
                self.payloads.discard();
            }
            if input.is_empty() && self.charsets.have_gaps() {
                self.payloads.clear();
                Box::pin(self.charsets.learn(&mut self.server.connection)).await?;
                input = &images;
                count = first;
            }
        }
        *count_of(&mut self.transaction.get_or_insert_default().rows, table) = count;
        let pushed = self.payloads.len() as u64;
        self.push_rows(layout, Count::InTransaction, time);
        self.state.progress.count_rows(table, pushed);
        self.needs_mark = true;
        Ok(())
    }

    /// For rows that do not fit the table's definition. It always fails: with an outage if the server has a better
    /// definition, so that the next session reads them with that.
    pub(super) async fn redefine(&mut self, id: &TableId) -> Result<(), ServiceError> {
        let fresh = self.definitions_here(vec![id.clone()]).await?.remove(id);
        match self.state.edit_catalog().tables.get_mut(id) {
            Some(table) if fresh.is_some() && fresh != table.definition => table.definition = fresh,
            _ => return Err(self.stop_for(id, "has rows that do not fit its definition")),
        }
        self.feed.mark(&self.state);
        Err(ServiceError::Outage(format!(
            "the definition of {id} was incomplete"
        )))
    }
}
