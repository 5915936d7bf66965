use super::JsonWriter;
use super::options::{FormatOptions, KEY, Layout, VALUE};
use super::raw::Raw;
use crate::plan::Table;
use crate::settings::{ConfigError, Options};
use crate::value::{Arena, Cell, Field, RecordError};

/// Turns a sink's row into a record's key and payload.
#[derive(Debug)]
pub struct MessageEncoder {
    key: Option<Writer>,
    value: Writer,
}

#[derive(Debug)]
enum Writer {
    Json(JsonWriter),
    Raw(Raw),
}

impl MessageEncoder {
    /// An `upsert` table's key is its primary key.
    pub fn configure(table: &Table, options: &Options, upsert: bool) -> Result<Self, ConfigError> {
        let Layout { key, value } = Layout::configure(table, options, upsert)?;
        let writer = |fields: Vec<(Field, usize)>, side: &FormatOptions| match options
            .get::<String>(&side.format)?
            .as_str()
        {
            "json" => Ok(Writer::Json(JsonWriter::new(
                fields.into_iter(),
                side.style(options)?,
            ))),
            "raw" => Raw::configure(&fields, side, options).map(Writer::Raw),
            other => Err(options
                .error(&side.format, format!("`{other}` is read, and not written"))
                .help("use upsert-kafka with json")),
        };
        Ok(Self {
            key: (!key.is_empty()).then(|| writer(key, &KEY)).transpose()?,
            value: writer(value, &VALUE)?,
        })
    }

    /// False if the record has no key.
    pub fn key(
        &self,
        cells: &[Cell],
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<bool, RecordError> {
        self.key
            .as_ref()
            .map_or(Ok(false), |key| key.write(cells, arena, out))
    }

    /// False if the record has no payload.
    pub fn value(
        &self,
        cells: &[Cell],
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<bool, RecordError> {
        self.value.write(cells, arena, out)
    }
}

impl Writer {
    fn write(&self, cells: &[Cell], arena: &Arena, out: &mut Vec<u8>) -> Result<bool, RecordError> {
        match self {
            Self::Json(json) => json.write(cells, arena, out).map(|()| true),
            Self::Raw(raw) => Ok(raw.write(cells[raw.column], arena, out)),
        }
    }
}
