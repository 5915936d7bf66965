//! A record on its way from a worker to the writer. The row's key is the record's; its body is a byte of flags, the
//! topic, the timestamp and the headers if it has any, and then the payload.

use std::sync::Arc;

use rdkafka::message::{Header, OwnedHeaders};

use crate::format::MessageEncoder;
use crate::plan::Table;
use crate::settings::{ConfigError, Options};
use crate::sink::{EncodedRow, Encoder};
use crate::value::{Arena, Cell, RecordError, Row, Type, Zone};

const KEY: u8 = 1;
const PAYLOAD: u8 = 2;
const TIMESTAMP: u8 = 4;
const HEADERS: u8 = 8;
const TOPIC: u8 = 16;
const FIRST_PARTITION: u8 = 32;
/// In place of a length.
const NULL: u32 = u32::MAX;

pub struct RowEncoder {
    message: MessageEncoder,
    /// The column, and the zone in which it is a wall clock.
    timestamp: Option<(usize, Zone)>,
    headers: Option<usize>,
}

impl RowEncoder {
    pub fn configure(
        table: &Table,
        options: &Options,
        is_upsert: bool,
        zone: Zone,
    ) -> Result<Self, ConfigError> {
        let message = MessageEncoder::configure(table, options, is_upsert)?;
        let mut encoder = Self {
            message,
            timestamp: None,
            headers: None,
        };
        for (index, column) in table.columns.iter().enumerate() {
            let Some(key) = &column.metadata else {
                continue;
            };
            match (key.to_ascii_lowercase().as_str(), &column.ty) {
                ("timestamp", Type::TimestampLtz(_)) => {
                    encoder.timestamp = Some((index, Zone::UTC))
                }
                ("timestamp", Type::Timestamp(_)) => encoder.timestamp = Some((index, zone)),
                ("headers", Type::Map(name, value))
                    if name.is_text() && (value.is_binary() || value.is_text()) =>
                {
                    encoder.headers = Some(index);
                }
                (_, ty) => {
                    return Err(ConfigError::new(format!("a Kafka sink cannot write metadata `{key}` of type {ty}"))
                        .help("it writes `timestamp` TIMESTAMP_LTZ(3) and `headers` MAP<STRING, BYTES>; declare others VIRTUAL")
                        .at(column.span.clone()));
                }
            }
        }
        Ok(encoder)
    }
}

impl Encoder for Arc<RowEncoder> {
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        let start = out.len();
        let mut flags = if self.message.key(row.cells, arena, out)? {
            KEY
        } else {
            0
        };
        let key_end = out.len();
        out.push(0);
        if let Some((Cell::Timestamp(time), zone)) = self
            .timestamp
            .map(|(column, zone)| (row.cells[column], zone))
        {
            let millis = zone.instant(time).millis();
            // librdkafka takes 0 to mean now.
            if millis <= 0 {
                return Err(RecordError::new(
                    "a Kafka record's timestamp must be after 1970-01-01 00:00:00 UTC",
                ));
            }
            flags |= TIMESTAMP;
            out.extend(millis.to_ne_bytes());
        }
        if let Some(Cell::List(entries)) = self.headers.map(|column| row.cells[column]) {
            flags |= HEADERS;
            write_headers(arena.list(entries), arena, out)?;
        }
        // A row that is taken back leaves a tombstone.
        if !row.tag.kind.retracts() && self.message.value(row.cells, arena, out)? {
            flags |= PAYLOAD;
        }
        out[key_end] = flags;
        Ok(key_end - start)
    }
}

fn write_headers(entries: &[Cell], arena: &Arena, out: &mut Vec<u8>) -> Result<(), RecordError> {
    out.extend((entries.len() as u32 / 2).to_ne_bytes());
    for (index, cell) in entries.iter().enumerate() {
        let bytes = match cell {
            Cell::Text(span) => Some(arena.text(*span).as_bytes()),
            Cell::Bytes(span) => Some(arena.bytes(*span)),
            _ if index % 2 == 0 => {
                return Err(RecordError::new("a Kafka header's name cannot be NULL"));
            }
            _ => None,
        };
        write_sized(bytes, out);
    }
    Ok(())
}

fn write_sized(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend(bytes.map_or(NULL, |bytes| bytes.len() as u32).to_ne_bytes());
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// What stands in front of the payload in all records of one of a pipeline's tables.
pub struct Address {
    flags: u8,
    parts: Vec<u8>,
}

impl Address {
    pub fn new(topic: &str, headers: &[(&str, &str)]) -> Self {
        let mut flags = TOPIC | PAYLOAD;
        let mut parts = Vec::new();
        write_sized(Some(topic.as_bytes()), &mut parts);
        if !headers.is_empty() {
            flags |= HEADERS;
            parts.extend((headers.len() as u32).to_ne_bytes());
            for text in headers.iter().flat_map(|(name, value)| [name, value]) {
                write_sized(Some(text.as_bytes()), &mut parts);
            }
        }
        Self { flags, parts }
    }

    pub fn write_after_key(&self, out: &mut Vec<u8>) {
        out.push(self.flags | KEY);
        out.extend_from_slice(&self.parts);
    }

    /// The record goes to partition 0, so that all such records keep their order.
    pub fn write_without_key(&self, out: &mut Vec<u8>) {
        out.push(self.flags | FIRST_PARTITION);
        out.extend_from_slice(&self.parts);
    }
}

#[derive(Default)]
pub struct Envelope<'a> {
    /// In place of the sink's own.
    pub topic: Option<&'a str>,
    pub in_first_partition: bool,
    pub key: Option<&'a [u8]>,
    pub payload: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
    pub headers: Option<OwnedHeaders>,
}

impl<'a> Envelope<'a> {
    /// Of a row that [`RowEncoder`] wrote, or that starts with an [`Address`].
    #[inline]
    pub fn open(row: &EncodedRow<'a>) -> Self {
        let mut rest = row.body;
        let [flags] = take(&mut rest);
        let topic = (flags & TOPIC != 0).then(|| str::from_utf8(take_sized(&mut rest)?).ok());
        let timestamp = (flags & TIMESTAMP != 0).then(|| i64::from_ne_bytes(take(&mut rest)));
        let headers = (flags & HEADERS != 0).then(|| {
            (0..u32::from_ne_bytes(take(&mut rest))).fold(OwnedHeaders::new(), |headers, _| {
                let name = String::from_utf8_lossy(take_sized(&mut rest).unwrap_or_default());
                headers.insert(Header {
                    key: &name,
                    value: take_sized(&mut rest),
                })
            })
        });
        let (key, payload) = (
            (flags & KEY != 0).then_some(row.key),
            (flags & PAYLOAD != 0).then_some(rest),
        );
        Self {
            topic: topic.flatten(),
            in_first_partition: flags & FIRST_PARTITION != 0,
            key,
            payload,
            timestamp,
            headers,
        }
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> [u8; N] {
    let (taken, after) = rest.split_first_chunk().expect("the encoder wrote it");
    *rest = after;
    *taken
}

fn take_sized<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_ne_bytes(take(rest));
    if length == NULL {
        None
    } else {
        rest.split_off(..length as usize)
    }
}
