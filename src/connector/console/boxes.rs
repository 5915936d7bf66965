//! ChunJun's `stream-x` form: each row is a box of its own, under the columns' names.

use std::cell::RefCell;

use unicode_width::UnicodeWidthStr;

use super::kind_name;
use crate::sink::Encoder;
use crate::telemetry::escape_controls;
use crate::value::json::Style;
use crate::value::text::{Fraction, write_date, write_float, write_time, write_timestamp};
use crate::value::{Arena, Cell, Field, RecordError, Row, Type};

pub struct Boxes {
    names: Line,
    types: Vec<Type>,
}

/// The texts of one line's cells.
#[derive(Default)]
struct Line {
    text: Vec<u8>,
    /// Where each cell ends in `text`, and how wide it is on a terminal.
    cells: Vec<(usize, usize)>,
}

impl Line {
    #[inline]
    fn add(
        &mut self,
        may_be_any_text: bool,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), RecordError>,
    ) -> Result<(), RecordError> {
        let start = self.text.len();
        write(&mut self.text)?;
        let mut width = self.text.len() - start;
        if may_be_any_text
            && !self.text[start..]
                .iter()
                .all(|byte| matches!(byte, b' '..=b'~'))
        {
            escape_controls(&mut self.text, start);
            width = String::from_utf8_lossy(&self.text[start..]).width();
        }
        self.cells.push((self.text.len(), width));
        Ok(())
    }
}

impl Boxes {
    pub fn new(fields: &[Field]) -> Self {
        let mut names = Line::default();
        for name in std::iter::once("rowKind").chain(fields.iter().map(|field| field.name.as_str()))
        {
            let _ = names.add(true, |out| write_text(name, out));
        }
        Self {
            names,
            types: fields.iter().map(|field| field.ty.clone()).collect(),
        }
    }

    /// Fills the five lines with dashes or blanks first, and then puts the rest in its place.
    fn draw(&self, values: &Line, out: &mut Vec<u8>) {
        let widths = || {
            self.names
                .cells
                .iter()
                .zip(&values.cells)
                .map(|((_, name), (_, value))| *name.max(value))
        };
        let rule_length = widths().map(|width| width + 3).sum::<usize>() + 2;
        let rule = out.len()..out.len() + rule_length;
        out.resize(rule.end, b'-');
        let mut corner = rule.start;
        for width in widths() {
            out[corner] = b'+';
            corner += width + 3;
        }
        out[corner..].copy_from_slice(b"+\n");
        for line in [&self.names, values] {
            let (mut at, mut start) = (out.len(), 0);
            out.resize(at + rule_length + line.text.len(), b' ');
            for (&(end, own_width), width) in line.cells.iter().zip(widths()) {
                let (text, spare) = (&line.text[start..end], width - own_width);
                out[at] = b'|';
                out[at + 2 + spare / 2..][..text.len()].copy_from_slice(text);
                (at, start) = (at + 3 + spare + text.len(), end);
            }
            out.truncate(at);
            out.extend_from_slice(b"|\n");
            out.extend_from_within(rule.clone());
        }
    }
}

impl Encoder for Boxes {
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        thread_local!(static VALUES: RefCell<Line> = RefCell::default());
        VALUES.with_borrow_mut(|values| {
            values.text.clear();
            values.cells.clear();
            values.add(false, |out| write_text(kind_name(row.tag.kind), out))?;
            for (cell, ty) in row.cells.iter().zip(&self.types) {
                values.add(matches!(cell, Cell::Text(_) | Cell::List(_)), |out| {
                    write_value(*cell, ty, arena, out)
                })?;
            }
            self.draw(values, out);
            Ok(0)
        })
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) -> Result<(), RecordError> {
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

#[inline]
fn write_value(cell: Cell, ty: &Type, arena: &Arena, out: &mut Vec<u8>) -> Result<(), RecordError> {
    match cell {
        Cell::Text(span) => return write_text(arena.text(span), out),
        Cell::Bytes(span) => {
            let (bytes, start) = (arena.bytes(span), out.len() + 2);
            out.extend_from_slice(b"0x");
            out.resize(start + bytes.len() * 2, 0);
            hex::encode_to_slice(bytes, &mut out[start..]).expect("the room was just made");
        }
        Cell::Float(value) => write_float(value, out),
        Cell::Double(value) => write_float(value, out),
        Cell::Date(day) => write_date(day, out),
        Cell::Time(time) => write_time(time, Fraction::AtLeast(0), out),
        Cell::Timestamp(time) => write_timestamp(time, b' ', Fraction::AtLeast(1), out),
        Cell::Null | Cell::Bool(_) | Cell::Int(_) | Cell::Decimal(_) | Cell::List(_) => {
            return Style::default().write(cell, ty, arena, out);
        }
    }
    Ok(())
}
