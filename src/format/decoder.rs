use super::JsonReader;
use super::change::{ChangeReader, Producer};
use super::metadata::Metadata;
use super::options::{FormatOptions, KEY, Layout, VALUE, refuse_foreign};
use super::raw::Raw;
use crate::expr::Context;
use crate::plan;
use crate::settings::{ConfigError, Options};
use crate::telemetry::{self, Counter};
use crate::value::{
    Arena, Cell, Field, Partition, Record, RecordError, RowKind, RowTag, Rows, Zone,
};

pub const MAX_PAYLOAD_BYTES: usize = 64 << 20;

/// Turns a record into the rows of one source table.
#[derive(Debug)]
pub struct RecordDecoder {
    value: Reader,
    /// Only for columns that the payload does not hold: as in Flink, the payload's copy wins.
    key: Option<Reader>,
    metadata: Vec<(usize, Metadata)>,
    not_null: Vec<(usize, String)>,
    empty_records: Counter,
    broken_records: Counter,
}

#[derive(Debug)]
enum Reader {
    Json {
        reader: JsonReader,
        ignore_errors: bool,
    },
    Raw(Raw, Option<usize>),
    Changes(Box<ChangeReader>),
}

impl RecordDecoder {
    pub fn configure(
        source: &plan::Source,
        options: &Options,
        zone: Zone,
    ) -> Result<Self, ConfigError> {
        let table = &source.table;
        let Layout { key, value } = Layout::configure(table, options, false)?;
        let position = |column: usize| source.columns.iter().position(|used| *used == column);
        let reader = |fields: &[(Field, usize)], side: &FormatOptions| {
            let format: String = options.get(&side.format)?;
            if format == "raw" {
                let raw = Raw::configure(fields, side, options)?;
                let position = position(raw.column);
                return Ok(Reader::Raw(raw, position));
            }
            let help = "Fields set to NULL under json.ignore-parse-errors";
            let ignored = telemetry::counter("fields_ignored", help, &[("table", &table.name)]);
            let placed = fields
                .iter()
                .map(|(field, column)| (field.clone(), position(*column)));
            if let Some(changes) =
                ChangeReader::configure(&format, placed.clone(), options, ignored.clone())?
            {
                return Ok(Reader::Changes(Box::new(changes)));
            }
            let leniency = side.leniency(options, ignored)?;
            let ignore_errors = leniency.ignored_fields.is_some();
            Ok::<_, ConfigError>(Reader::Json {
                reader: JsonReader::placed(placed, leniency),
                ignore_errors,
            })
        };
        let key_is_read = key.iter().any(|(_, column)| {
            position(*column).is_some() && value.iter().all(|(_, other)| other != column)
        });
        refuse_foreign(options)?;
        let (mut value, mut metadata) = (reader(&value, &VALUE)?, Vec::new());
        for (index, column) in table.columns.iter().enumerate() {
            match (&column.metadata, &mut value) {
                (Some(key), Reader::Changes(changes)) if key.starts_with("value.") => {
                    changes.add_metadata(column, key, position(index), &Context { zone })?
                }
                (Some(key), _) => metadata.extend(position(index).zip(Some(Metadata::configure(
                    column,
                    key,
                    &Context { zone },
                )?))),
                (None, _) => {}
            }
        }
        let used = source
            .columns
            .iter()
            .map(|column| &table.columns[*column])
            .enumerate();
        Ok(Self {
            value,
            key: key_is_read.then(|| reader(&key, &KEY)).transpose()?,
            metadata,
            not_null: used
                .filter(|(_, column)| column.not_null)
                .map(|(position, column)| (position, column.name.clone()))
                .collect(),
            empty_records: records_skipped(&table.name, "empty"),
            broken_records: records_skipped(&table.name, "broken"),
        })
    }

    /// Whose change events it reads, if its rows can take earlier ones back.
    pub fn producer(&self) -> Option<Producer> {
        if let Reader::Changes(changes) = &self.value {
            Some(changes.producer)
        } else {
            None
        }
    }

    /// Adds the rows of the record at `index` in its batch, or none if there is a fault.
    #[inline]
    pub fn decode(
        &self,
        partition: &Partition,
        record: &Record<'_>,
        index: u32,
        rows: &mut Rows,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        let (tag, first) = (
            RowTag {
                record: index,
                kind: RowKind::Insert,
            },
            rows.len(),
        );
        match (payload_of(record)?, &self.value) {
            (None, _) => {}
            (Some(payload), Reader::Raw(raw, position)) => {
                let (cell, cells) = (
                    position.map(|_| raw.read(payload, arena)).transpose()?,
                    rows.push(tag, &[]),
                );
                position
                    .zip(cell)
                    .into_iter()
                    .for_each(|(position, cell)| cells[position] = cell);
            }
            (
                Some(payload),
                Reader::Json {
                    reader,
                    ignore_errors,
                },
            ) => match reader.read(payload, tag, rows, arena) {
                Err(_) if *ignore_errors => {
                    self.broken_records.inc();
                    return Ok(());
                }
                read => read?,
            },
            (Some(payload), Reader::Changes(changes)) => {
                match changes.read(payload, index, rows, arena) {
                    Err(_) if changes.ignores_errors() => {
                        self.broken_records.inc();
                        return Ok(());
                    }
                    read => read?,
                }
            }
        }
        if rows.len() == first {
            self.empty_records.inc();
        }
        (first..rows.len())
            .try_for_each(|row| self.complete(partition, record, rows.cells_mut(row), arena))
            .inspect_err(|_| rows.truncate(first))
    }

    #[inline]
    fn complete(
        &self,
        partition: &Partition,
        record: &Record<'_>,
        cells: &mut [Cell],
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        if let (Some(reader), Some(key)) = (&self.key, record.key) {
            self.read_key(reader, key, cells, arena)
                .map_err(|error| error.within("its key"))?;
        }
        for (position, metadata) in &self.metadata {
            cells[*position] = metadata.read(partition, record, arena)?;
        }
        require_values(&self.not_null, cells)
    }

    fn read_key(
        &self,
        reader: &Reader,
        key: &[u8],
        cells: &mut [Cell],
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        match reader {
            Reader::Raw(raw, Some(position)) => cells[*position] = raw.read(key, arena)?,
            Reader::Raw(_, None) | Reader::Changes(_) => {}
            Reader::Json {
                reader,
                ignore_errors,
            } => {
                match JsonReader::text(key).and_then(|text| reader.read_object(text, cells, arena))
                {
                    Err(_) if *ignore_errors => _ = self.broken_records.inc(),
                    read => read?,
                }
            }
        }
        Ok(())
    }
}

#[inline]
pub fn payload_of<'a>(record: &Record<'a>) -> Result<Option<&'a [u8]>, RecordError> {
    match record.payload {
        Some(payload) if payload.len() > MAX_PAYLOAD_BYTES => {
            Err(RecordError::new("it is larger than the limit of 64 MiB"))
        }
        payload => Ok(payload),
    }
}

pub fn records_skipped(table: &str, reason: &str) -> Counter {
    let help = "Records that were empty, broken and ignored, or of another table";
    telemetry::counter(
        "records_skipped",
        help,
        &[("table", table), ("reason", reason)],
    )
}

/// Enforces NOT NULL on the named cells.
#[inline]
pub fn require_values(not_null: &[(usize, String)], cells: &[Cell]) -> Result<(), RecordError> {
    match not_null
        .iter()
        .find(|(position, _)| cells[*position].is_null())
    {
        Some((_, name)) => Err(RecordError::new(format!(
            "column `{name}` is NOT NULL, and has no value"
        ))),
        None => Ok(()),
    }
}
