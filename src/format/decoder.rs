use super::captured::CapturedReader;
use super::change::{ChangeReader, Producer};
use super::decoded::Decoded;
use super::json::JsonReader;
use super::metadata::Metadata;
use super::options::{FormatOptions, KEY, Layout, VALUE, refuse_foreign};
use super::raw::Raw;
use crate::delivery::{Partition, Record};
use crate::expr::Context;
use crate::plan;
use crate::schema::Column;
use crate::settings::{ConfigError, Options};
use crate::telemetry::{self, Counter};
use crate::value::{Arena, Cell, Field, RecordError, RowKind, RowTag, Zone};

pub const MAX_PAYLOAD_BYTES: usize = 64 << 20;

/// Turns the records of one of the plan's sources into rows and schema changes.
#[derive(Debug)]
pub struct RecordDecoder {
    /// The cells of a declared row. None if the schemas come from the events.
    width: Option<usize>,
    value: Reader,
    /// Only for columns that the payload does not hold: as in Flink, the payload's copy wins.
    key: Option<Reader>,
    /// The cells that an upsert table's key must fill.
    primary_key: Vec<(usize, String)>,
    metadata: Vec<(usize, Metadata)>,
    not_null: Vec<(usize, String)>,
    empty_records: Counter,
    broken_records: Counter,
}

#[derive(Debug)]
enum Reader {
    Json {
        reader: JsonReader,
        ignores_errors: bool,
    },
    Raw(Raw, Option<usize>),
    Changes(Box<ChangeReader>),
    Captured(Box<CapturedReader>),
}

impl RecordDecoder {
    pub fn configure(
        source: &plan::Source,
        options: &Options,
        zone: Zone,
    ) -> Result<Self, ConfigError> {
        Self::configure_as(source, options, zone, false)
    }

    /// An `upsert` table's key is its primary key, and is always read.
    pub fn configure_as(
        source: &plan::Source,
        options: &Options,
        zone: Zone,
        upsert: bool,
    ) -> Result<Self, ConfigError> {
        let table = &source.table;
        let layout = Layout::configure(table, options, upsert)?;
        let position = |column: usize| source.columns.iter().position(|used| *used == column);
        refuse_foreign(options)?;
        let mut value = Reader::configure(source, &layout.value, &VALUE, options)?;
        let is_in_payload = |column: usize| layout.value.iter().any(|(_, other)| *other == column);
        let key_is_read = layout
            .key
            .iter()
            .any(|(_, column)| position(*column).is_some() && !is_in_payload(*column));
        let key = (key_is_read || upsert)
            .then(|| Reader::configure(source, &layout.key, &KEY, options))
            .transpose()?;

        let key_cell =
            |(field, column): &(Field, usize)| Some((position(*column)?, field.name.clone()));
        let primary_key = match key {
            Some(Reader::Json {
                ignores_errors: true,
                ..
            }) => Vec::new(),
            _ => layout.key.iter().filter_map(key_cell).collect(),
        };

        let mut metadata = Vec::new();
        for (index, column) in table.columns.iter().enumerate() {
            match (&column.metadata, &mut value) {
                (Some(key), Reader::Changes(changes)) if key.starts_with("value.") => {
                    changes.add_metadata(column, key, position(index), &Context { zone })?;
                }
                (Some(key), _) => {
                    let configured = Metadata::configure(column, key, &Context { zone })?;
                    metadata.extend(position(index).map(|position| (position, configured)));
                }
                (None, _) => {}
            }
        }
        Ok(Self {
            key,
            primary_key,
            metadata,
            ..Self::new(source, value)
        })
    }

    /// For a source that reads a database, whose times without a zone are in `server_zone`.
    pub fn captured(
        source: &plan::Source,
        server_zone: Zone,
        zone: Zone,
    ) -> Result<Self, ConfigError> {
        let reader = CapturedReader::configure(source, server_zone, &Context { zone })?;
        Ok(Self::new(source, Reader::Captured(Box::new(reader))))
    }

    fn new(source: &plan::Source, value: Reader) -> Self {
        let table = &source.table;
        Self {
            width: source.discovery.is_none().then_some(source.columns.len()),
            value,
            key: None,
            primary_key: Vec::new(),
            metadata: Vec::new(),
            not_null: not_null_columns(source.columns.iter().map(|column| &table.columns[*column])),
            empty_records: records_skipped(&table.name, "empty"),
            broken_records: records_skipped(&table.name, "broken"),
        }
    }

    /// Whether its rows can take earlier ones back.
    pub fn is_change_stream(&self) -> bool {
        matches!(self.value, Reader::Changes(_) | Reader::Captured(_))
    }

    /// Whether the partition holds DDL among its rows. The first does, if Canal or a pipeline writes the topic.
    pub fn carries_ddl(&self, partition: &Partition) -> bool {
        matches!(self.value, Reader::Changes(_)) && partition.number == 0
    }

    /// A place for what so many records yield.
    pub fn begin(&self, records: usize) -> Decoded {
        self.width
            .map_or_else(Decoded::default, |width| Decoded::declared(width, records))
    }

    /// Adds what the record at `index` in its batch yields, or nothing if there is an error.
    #[inline]
    pub fn decode(
        &self,
        partition: &Partition,
        record: &Record<'_>,
        index: u32,
        decoded: &mut Decoded,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        let earlier_rows = decoded.declared_rows().map_or(0, |rows| rows.len());
        let earlier_changes = decoded.schema_changes.len();
        let mut outcome = self.read_payload(record, index, decoded, arena);
        if outcome.is_ok()
            && let Some(rows) = decoded.declared_rows()
        {
            outcome = (earlier_rows..rows.len())
                .try_for_each(|row| self.complete(partition, record, rows.cells_mut(row), arena));
        }
        if outcome.is_err() {
            decoded.discard(index);
            decoded.schema_changes.truncate(earlier_changes);
        }
        outcome
    }

    /// The cells of a declared row.
    pub fn width(&self) -> usize {
        self.width.unwrap_or_default()
    }

    /// Fills only the cells of an upsert table's key.
    pub fn decode_key(
        &self,
        record: &Record<'_>,
        cells: &mut [Cell],
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        match (&self.key, record.key) {
            (Some(reader), Some(key)) => self
                .read_key(reader, key, cells, arena)
                .and_then(|()| require_values(&self.primary_key, cells))
                .map_err(|error| error.within("its key")),
            _ => Err(RecordError::malformed("it has no key")),
        }
    }

    /// Reads only the record's schema changes. A bad record has none.
    pub fn schema_changes(&self, record: &Record<'_>) -> Decoded {
        let mut decoded = Decoded::default();
        if let (Reader::Changes(changes), Some(payload)) = (&self.value, record.payload)
            && changes.read_schema_changes(payload, &mut decoded).is_err()
        {
            decoded.schema_changes.clear();
        }
        decoded
    }

    #[inline]
    fn read_payload(
        &self,
        record: &Record<'_>,
        index: u32,
        decoded: &mut Decoded,
        arena: &mut Arena,
    ) -> Result<(), RecordError> {
        let tag = RowTag {
            record: index,
            kind: RowKind::Insert,
        };
        let (found, ignores_errors) = match (record.payload, &self.value) {
            (_, Reader::Captured(reader)) => return reader.read(record, index, decoded, arena),
            (None, _) => (Ok(0), false),
            (Some(payload), _) if payload.len() > MAX_PAYLOAD_BYTES => {
                return Err(RecordError::too_large(
                    "it is larger than the limit of 64 MiB",
                ));
            }
            (Some(payload), Reader::Raw(raw, position)) => {
                let cells = decoded.rows_of(None, || 0).push(tag, &[]);
                if let Some(position) = position {
                    cells[*position] = raw.read(payload, arena)?;
                }
                (Ok(1), false)
            }
            (
                Some(payload),
                Reader::Json {
                    reader,
                    ignores_errors,
                },
            ) => {
                let rows = decoded.rows_of(None, || 0);
                let earlier = rows.len();
                let read = reader.read(payload, tag, rows, arena);
                (read.map(|()| rows.len() - earlier), *ignores_errors)
            }
            (Some(payload), Reader::Changes(changes)) => (
                changes.read(payload, record.key, index, decoded, arena),
                changes.ignores_errors,
            ),
        };
        match found {
            Ok(0) => {
                self.empty_records.inc();
            }
            Ok(_) => {}
            Err(_) if ignores_errors && !arena.is_overfull() => {
                decoded.discard(index);
                self.broken_records.inc();
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Fills the cells that do not come from the payload.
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
            arena.check_room(0)?;
        }
        for (position, metadata) in &self.metadata {
            cells[*position] = metadata.read(partition, record, arena)?;
            arena.check_room(0)?;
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
            Reader::Raw(_, None) | Reader::Changes(_) | Reader::Captured(_) => {}
            Reader::Json {
                reader,
                ignores_errors,
            } => {
                match JsonReader::text(key).and_then(|text| reader.read_object(text, cells, arena))
                {
                    Err(_) if *ignores_errors => {
                        self.broken_records.inc();
                    }
                    read => read?,
                }
            }
        }
        Ok(())
    }
}

impl Reader {
    /// For the key or the payload, which holds `fields`. Each has its column's index in the table.
    fn configure(
        source: &plan::Source,
        fields: &[(Field, usize)],
        side: &FormatOptions,
        options: &Options,
    ) -> Result<Self, ConfigError> {
        let table = &source.table.name;
        let format: String = options.get(&side.format)?;
        let position = |column: usize| source.columns.iter().position(|used| *used == column);
        let placed = fields
            .iter()
            .map(|(field, column)| (field.clone(), position(*column)));
        let ignored_fields = || {
            telemetry::counter(
                "fields_ignored",
                "Fields set to NULL under json.ignore-parse-errors",
                &[("table", table)],
            )
        };
        let other_table = || records_skipped(table, "other-table");
        Ok(match (Producer::named(&format), &source.discovery) {
            (Some(producer), Some(discovery)) => {
                let filter = discovery.tables.clone();
                Self::Changes(Box::new(ChangeReader::discovering(
                    producer,
                    filter,
                    options,
                    other_table(),
                )?))
            }
            (None, Some(_)) => {
                return Err(
                    options.error(&side.format, "a pipeline reads canal-json or debezium-json")
                );
            }
            (Some(producer), None) => Self::Changes(Box::new(ChangeReader::declared(
                producer,
                placed.collect(),
                options,
                ignored_fields(),
                other_table(),
            )?)),
            (None, None) if format == "raw" => {
                let raw = Raw::configure(fields, side, options)?;
                let position = position(raw.column);
                Self::Raw(raw, position)
            }
            (None, None) => {
                let leniency = side.leniency(options, ignored_fields())?;
                Self::Json {
                    ignores_errors: leniency.ignored_fields.is_some(),
                    reader: JsonReader::placed(placed, leniency),
                }
            }
        })
    }
}

fn records_skipped(table: &str, reason: &str) -> Counter {
    let help = "Records that were empty, broken and ignored, or of another table";
    telemetry::counter(
        "records_skipped",
        help,
        &[("table", table), ("reason", reason)],
    )
}

/// The position and name of each NOT NULL column.
pub fn not_null_columns<'a>(columns: impl Iterator<Item = &'a Column>) -> Vec<(usize, String)> {
    let not_null = columns.enumerate().filter(|(_, column)| column.not_null);
    not_null
        .map(|(position, column)| (position, column.name.clone()))
        .collect()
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
