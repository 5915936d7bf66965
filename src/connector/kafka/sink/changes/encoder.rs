//! A change of a row as a record.

use crate::connector::kafka::sink::envelope::Address;
use crate::format::{EventWriter, JsonWriter};
use crate::schema::TableSchema;
use crate::sink::Encoder;
use crate::value::json::{Style, write_string};
use crate::value::{Arena, Cell, RecordError, Row, Type};

pub struct ChangeEncoder {
    pub address: Address,
    pub key: KeyWriter,
    pub event: EventWriter,
}

impl Encoder for ChangeEncoder {
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        self.encode_change(None, row, 0, arena, out)
    }

    fn encode_change(
        &self,
        before: Option<&[Cell]>,
        row: Row<'_>,
        time: i64,
        arena: &Arena,
        out: &mut Vec<u8>,
    ) -> Result<usize, RecordError> {
        let start = out.len();
        self.key.write(row.cells, arena, out)?;
        let key_length = out.len() - start;
        self.address.write_after_key(out);
        let images = match row.tag.kind.retracts() {
            true => [Some(row.cells), None],
            false => [before, Some(row.cells)],
        };
        self.event.write(images, time, arena, out)?;
        Ok(key_length)
    }
}

/// Flink CDC's key: the table's name, and then the columns of its primary key.
pub enum KeyWriter {
    Json {
        /// The object up to the end of its first member.
        table: Vec<u8>,
        columns: Option<JsonWriter>,
    },
    Csv {
        table: Vec<u8>,
        columns: Vec<(usize, Type)>,
    },
}

impl KeyWriter {
    pub fn new(name: &str, schema: &TableSchema, style: Style, is_csv: bool) -> Self {
        let key = (schema.primary_key.iter()).map(|key| (schema.columns[*key].field(), *key));
        let mut table = Vec::new();
        if is_csv {
            write_csv_text(name, &mut table);
            let columns = key.map(|(field, position)| (position, field.ty)).collect();
            return Self::Csv { table, columns };
        }
        table.extend_from_slice(br#"{"TableId":"#);
        write_string(name, &mut table);
        let columns = (key.len() > 0).then(|| JsonWriter::new(key, style));
        Self::Json { table, columns }
    }

    fn write(&self, cells: &[Cell], arena: &Arena, out: &mut Vec<u8>) -> Result<(), RecordError> {
        let (Self::Json { table, .. } | Self::Csv { table, .. }) = self;
        out.extend_from_slice(table);
        match self {
            Self::Json { columns: None, .. } => out.push(b'}'),
            Self::Json {
                columns: Some(columns),
                ..
            } => {
                let opening = out.len();
                columns.write(cells, arena, out)?;
                out[opening] = b',';
            }
            Self::Csv { columns, .. } => {
                for (position, ty) in columns {
                    out.push(b',');
                    match cells[*position] {
                        Cell::Text(text) => write_csv_text(arena.text(text), out),
                        // No other value has a quote within its own.
                        cell => Style::default().write(cell, ty, arena, out)?,
                    }
                }
            }
        }
        Ok(())
    }
}

fn write_csv_text(text: &str, out: &mut Vec<u8>) {
    match text.contains(|c: char| c <= ',' || c == '\\') {
        true => out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes()),
        false => out.extend_from_slice(text.as_bytes()),
    }
}
