//! A pipeline's rows, each with the name of the table that it is for.

use crate::sink::Encoder;
use crate::value::json::write_string;
use crate::value::{Arena, RecordError, Row};

pub struct Labelled {
    row: Box<dyn Encoder>,
    label: Vec<u8>,
    /// Where in the row's text the label goes.
    at: usize,
}

impl Labelled {
    /// The table is the JSON object's first member.
    pub fn member(row: Box<dyn Encoder>, table: &str) -> Self {
        let mut label = br#""rowTable":"#.to_vec();
        write_string(table, &mut label);
        label.push(b',');
        Self { row, label, at: 1 }
    }

    pub fn prefix(row: Box<dyn Encoder>, table: &str, separator: &str) -> Self {
        let label = format!("{}{separator}", table.escape_debug()).into();
        Self { row, label, at: 0 }
    }
}

impl Encoder for Labelled {
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        let at = out.len() + self.at;
        self.row.encode(row, arena, out)?;
        out.splice(at..at, self.label.iter().copied());
        Ok(0)
    }
}
