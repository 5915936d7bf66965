//! One table of the sink against the source's tables that are routed into it.

use std::collections::HashSet;

use super::columns::ColumnPair;
use super::patience::Patience;
use super::suspects::{Sample, Suspects};
use super::table::{Checksum, Key, KeyRange, Layout, Table};
use super::{Report, Verifier};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::quote::TableName;
use crate::connector::mysql::sink::StoredTable;
use crate::error::ServiceError;
use crate::value::name;

/// Suspects are settled when there are this many, and a table is left after this many differences.
const MAX_KEYS: usize = 10_000;
const KEYS_IN_A_QUERY: usize = 500;
const IN_UTC: &str = "SET time_zone = '+00:00'";

/// The tables on one server.
struct Side<'a> {
    connection: Connection,
    tables: Vec<Table<'a>>,
}

pub struct Comparison<'a> {
    verifier: &'a mut Verifier,
    layout: &'a Layout,
    /// The source, and the sink.
    sides: [Side<'a>; 2],
    advance: &'a dyn Fn(u64),
    suspects: Suspects,
    report: Report,
}

impl Comparison<'_> {
    pub async fn run(
        verifier: &mut Verifier,
        source_names: &[TableName],
        sink_name: &TableName,
        advance: &dyn Fn(u64),
    ) -> Result<Report, ServiceError> {
        let mut source = verifier.source.server().connect().await?;
        let mut sink = verifier.sink.connect().await?;
        source.execute(IN_UTC).await?;
        // A table or column that the sink lacks may be on its way too.
        let mut patience = Patience::default();
        let (sources, stored) = loop {
            let mut sources = Vec::new();
            for name in source_names {
                sources.push(StoredTable::read(&mut source, name).await?);
            }
            let lack = match StoredTable::read(&mut sink, sink_name).await {
                Ok(stored) => match lacking_column(&sources, &stored) {
                    Some(name) => format!("the sink lacks the column `{name}`"),
                    None => break (sources, stored),
                },
                Err(error) if !error.is_missing_table() => return Err(error.into()),
                // A table is created at its first row.
                Err(_) if are_empty(&mut source, source_names).await? => {
                    return Ok(Report::default());
                }
                Err(_) => "the sink lacks the table".to_owned(),
            };
            if !patience.waits(verifier).await? {
                return Ok(Report {
                    differences: vec![lack],
                    is_behind: patience.is_behind(),
                    ..Report::default()
                });
            }
        };
        let layout = layout(&sources, &stored)?;
        // The sink's clocks were written in its session's own zone, but a key must be spelled alike on both sides.
        let mut zone: Option<String> = None;
        if layout.key_columns().any(ColumnPair::is_instant) {
            zone = sink.query("SELECT @@time_zone").await?.pop();
            sink.execute(IN_UTC).await?;
        }
        let shards = source_names.iter().zip(&sources);
        let source = Side {
            connection: source,
            tables: (shards.map(|(name, stored)| Table::new(name, stored, &layout, None)))
                .collect(),
        };
        let sink = Side {
            connection: sink,
            tables: vec![Table::new(sink_name, &stored, &layout, zone.as_deref())],
        };
        let mut comparison = Comparison {
            verifier,
            layout: &layout,
            sides: [source, sink],
            advance,
            suspects: Suspects::default(),
            report: Report::default(),
        };
        if layout.key.is_empty() {
            comparison.as_a_whole().await?;
        } else if layout.key_columns().all(|column| column.sorts_alike) {
            comparison.by_ranges(&[0, 1]).await?;
        } else {
            comparison.by_ranges(&[0]).await?;
            comparison.by_ranges(&[1]).await?;
        }
        Ok(comparison.report)
    }

    /// Walks the keys of these sides. Sides that sort their keys differently have no range in common, so each is
    /// walked alone, and every key of it is looked up in both.
    async fn by_ranges(&mut self, sides: &[usize]) -> Result<(), ServiceError> {
        let mut range = KeyRange::default();
        while !self.report.is_cut_short {
            for &side in sides {
                let Side { connection, tables } = &mut self.sides[side];
                for table in tables {
                    let last = table.key_at(connection, &range, self.verifier.range_rows);
                    range.last = last.await?.or(range.last);
                }
            }
            let rows = self.compare_range(&range, sides).await?;
            self.report.rows += rows;
            (self.advance)(rows);
            if range.last.is_none() || self.suspects.len() >= MAX_KEYS {
                self.settle().await?;
            }
            if range.last.is_none() {
                break;
            }
            self.report.is_cut_short = self.report.differences.len() >= MAX_KEYS;
            range.after = range.last.take();
        }
        // A second walk finds again what the first has found.
        let mut seen = HashSet::new();
        self.report
            .differences
            .retain(|line| seen.insert(line.clone()));
        Ok(())
    }

    /// Returns how many rows the source has in the range.
    async fn compare_range(
        &mut self,
        range: &KeyRange,
        sides: &[usize],
    ) -> Result<u64, ServiceError> {
        if sides.len() == 2 {
            let [source, sink] = self.checksums(range).await?;
            if source == sink {
                return Ok(source.rows);
            }
        }
        let mut hashes = [Sample::new(), Sample::new()];
        for &side in sides {
            let Side { connection, tables } = &mut self.sides[side];
            for table in tables {
                for (key, hash) in table.hashes(connection, range).await? {
                    hashes[side].entry(key).or_default().push(hash);
                }
            }
        }
        let [source, sink] = &hashes;
        let mut keys: Vec<_> = source.keys().chain(sink.keys()).collect();
        keys.retain(|key| source.get(*key) != sink.get(*key));
        keys.sort_unstable();
        keys.dedup();
        // Most of these rows are equal, and were only printed differently or read at different moments.
        let [now, copied] = rows_of(&mut self.sides, &keys).await?;
        for key in keys
            .into_iter()
            .filter(|key| now.get(*key) != copied.get(*key))
        {
            self.suspects.add(key.clone());
        }
        Ok(source.len() as u64)
    }

    /// Reads the suspects again until none is left, or the pipeline has had its chance.
    async fn settle(&mut self) -> Result<(), ServiceError> {
        let mut patience = Patience::default();
        while !self.suspects.is_empty() {
            let [source, sink] = rows_of(&mut self.sides, &self.suspects.keys()).await?;
            self.suspects.observe(source, sink);
            if self.suspects.is_empty() || !patience.waits(self.verifier).await? {
                break;
            }
        }
        let (in_flight, differences) = std::mem::take(&mut self.suspects).conclude(self.layout);
        self.report.in_flight += in_flight;
        self.report.is_behind |= patience.is_behind() && in_flight + differences.len() > 0;
        self.report.differences.extend(differences);
        Ok(())
    }

    /// Without a key there are no ranges, and no row can be named.
    async fn as_a_whole(&mut self) -> Result<(), ServiceError> {
        let mut patience = Patience::default();
        let mut first = None;
        let (source, sink) = loop {
            let [source, sink] = self.checksums(&KeyRange::default()).await?;
            self.report.rows = source.rows;
            if sink == source || sink == *first.get_or_insert(source) {
                (self.advance)(source.rows);
                return Ok(());
            } else if !patience.waits(self.verifier).await? {
                break (source, sink);
            }
        };
        let unlike = self
            .layout
            .columns
            .iter()
            .find(|column| !column.prints_alike);
        let why_not = match unlike.filter(|_| source.rows == sink.rows) {
            _ if first != Some(source) => "it keeps changing".to_owned(),
            Some(column) => format!("the servers may print `{}` differently", column.name),
            None => {
                self.report.is_behind = patience.is_behind();
                self.report.differences.push(format!(
                    "it has no key; the source's {} rows are not the sink's {}",
                    source.rows, sink.rows
                ));
                return Ok(());
            }
        };
        Err(ServiceError::Fatal(format!("it has no key, and {why_not}")))
    }

    async fn checksums(&mut self, range: &KeyRange) -> Result<[Checksum; 2], ServiceError> {
        let [source, sink] = &mut self.sides;
        let (source, sink) = tokio::try_join!(source.checksum(range), sink.checksum(range))?;
        Ok([source, sink])
    }
}

impl Side<'_> {
    async fn checksum(&mut self, range: &KeyRange) -> Result<Checksum, ServiceError> {
        let mut total = Checksum::default();
        for table in &self.tables {
            let Checksum { rows, sum } = table.checksum(&mut self.connection, range).await?;
            total.rows += rows;
            total.sum += sum;
        }
        Ok(total)
    }

    async fn rows_of(&mut self, keys: &[&Key]) -> Result<Sample, ServiceError> {
        let mut sample = Sample::new();
        for table in &self.tables {
            for keys in keys.chunks(KEYS_IN_A_QUERY) {
                let found = table.rows(&mut self.connection, keys).await?;
                let asked = |key: &Key| keys.binary_search(&key).is_ok();
                for (key, values) in found.into_iter().filter(|(key, _)| asked(key)) {
                    sample.entry(key).or_default().push(values);
                }
            }
        }
        Ok(sample)
    }
}

/// `keys` are sorted.
async fn rows_of(sides: &mut [Side<'_>; 2], keys: &[&Key]) -> Result<[Sample; 2], ServiceError> {
    let [source, sink] = sides;
    let (source, sink) = tokio::try_join!(source.rows_of(keys), sink.rows_of(keys))?;
    Ok([source, sink])
}

async fn are_empty(connection: &mut Connection, names: &[TableName]) -> Result<bool, ServiceError> {
    for name in names {
        let query = format!("SELECT 1 FROM {name} LIMIT 1");
        if !connection.query::<u8>(&query).await?.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn lacking_column<'a>(sources: &'a [StoredTable], sink: &StoredTable) -> Option<&'a str> {
    let columns = sources.iter().flat_map(|table| &table.columns);
    let mut names = columns.map(|column| column.name.as_str());
    names.find(|name| sink.column(name).is_none())
}

/// Every column of the sources. One that only the sink has is not compared.
fn layout(sources: &[StoredTable], sink: &StoredTable) -> Result<Layout, ServiceError> {
    let mut columns: Vec<ColumnPair> = Vec::new();
    for column in sources.iter().flat_map(|table| &table.columns) {
        let Some(copy) = sink.column(&column.name) else {
            continue;
        };
        let pair = ColumnPair::new(column, copy)?;
        match (columns.iter_mut()).find(|known| name::alike(&known.name, &pair.name)) {
            Some(known) => {
                known.sorts_alike &= pair.sorts_alike;
                known.prints_alike &= pair.prints_alike;
            }
            None => columns.push(pair),
        }
    }
    let key_of = |table: &StoredTable| -> Vec<usize> {
        let parts = table.unique.get("PRIMARY").into_iter().flatten();
        let names = || columns.iter().map(|column| column.name.as_str());
        (parts.filter_map(|part| name::position(&part.column, names()))).collect()
    };
    let mut key = key_of(&sources[0]);
    if sources.iter().any(|table| key_of(table) != key) {
        let cause = "the source's tables have different keys";
        return Err(ServiceError::Fatal(cause.into()));
    }
    if key.iter().any(|index| !columns[*index].can_be_key()) {
        key.clear();
    }
    Ok(Layout { columns, key })
}
