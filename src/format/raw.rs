//! The `raw` format: one column, whose bytes are the whole key or payload.

use super::options::FormatOptions;
use crate::settings::{ConfigError, Options};
use crate::value::{Arena, Cell, Field, RecordError, Type};

#[derive(Debug)]
pub struct Raw {
    field: Field,
    little_endian: bool,
    /// The index of its column in the table.
    pub column: usize,
}

impl Raw {
    pub fn configure(
        fields: &[(Field, usize)],
        side: &FormatOptions,
        options: &Options,
    ) -> Result<Self, ConfigError> {
        match fields {
            [(field, column)] if field.ty.is_text() || field.ty.is_binary() || width(&field.ty) > 0 => {
                Ok(Self { field: field.clone(), little_endian: side.little_endian(options)?, column: *column })
            }
            _ => Err(options.error(
                &side.format,
                "the raw format holds one column of text, bytes, BOOLEAN, an integer, FLOAT or DOUBLE",
            )),
        }
    }

    pub fn read(&self, bytes: &[u8], arena: &mut Arena) -> Result<Cell, RecordError> {
        let Field { name, ty } = &self.field;
        let error = |cause: String| {
            let length = bytes.len();
            RecordError::new(format!(
                "column `{name}` {ty} cannot hold {length} raw bytes: {cause}"
            ))
        };
        if ty.is_binary() {
            return Ok(arena.add_bytes(bytes));
        } else if ty.is_text() {
            return str::from_utf8(bytes)
                .map(|text| arena.add_text(text))
                .map_err(|_| error("they are not UTF-8".into()));
        } else if bytes.len() != width(ty) {
            return Err(error(format!("it takes {}", width(ty))));
        }
        let mut big_endian = [0; 8];
        big_endian[..bytes.len()].copy_from_slice(bytes);
        if self.little_endian {
            big_endian[..bytes.len()].reverse();
        }
        let bits = i64::from_be_bytes(big_endian) >> (64 - 8 * bytes.len());
        Ok(match ty {
            Type::Boolean => Cell::Bool(bits != 0),
            Type::Float => Cell::Float(f32::from_bits(bits as u32)),
            Type::Double => Cell::Double(f64::from_bits(bits as u64)),
            _ => Cell::Int(bits),
        })
    }

    /// False for NULL, which has no bytes.
    pub fn write(&self, cell: Cell, arena: &Arena, out: &mut Vec<u8>) -> bool {
        let mut number = |bits: i64| match width(&self.field.ty) {
            width if self.little_endian => out.extend_from_slice(&bits.to_le_bytes()[..width]),
            width => out.extend_from_slice(&bits.to_be_bytes()[8 - width..]),
        };
        match cell {
            Cell::Bool(value) => number(value.into()),
            Cell::Int(value) => number(value),
            Cell::Float(value) => number(value.to_bits().into()),
            Cell::Double(value) => number(value.to_bits() as i64),
            Cell::Text(span) => out.extend_from_slice(arena.text(span).as_bytes()),
            Cell::Bytes(span) => out.extend_from_slice(arena.bytes(span)),
            _ => return false,
        }
        true
    }
}

fn width(ty: &Type) -> usize {
    match ty {
        Type::Boolean | Type::TinyInt => 1,
        Type::SmallInt => 2,
        Type::Int | Type::Float => 4,
        Type::BigInt | Type::Double => 8,
        _ => 0,
    }
}
