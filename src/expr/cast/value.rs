//! Casting one value.

use super::fit::{integer, out_of_range, wall_clock};
use super::parse;
use super::render::{part, write_as_text, written};
use crate::value::{
    Arena, ArenaRange, Cell, Decimal, RecordError, Rounding, Timestamp, Type, Zone,
};

#[derive(Clone, Copy)]
pub struct Caster {
    pub zone: Zone,
    /// Text and bytes are cut and padded to their type's length.
    pub fits_length: bool,
}

impl Caster {
    pub fn cast(
        self,
        cell: Cell,
        from: &Type,
        to: &Type,
        arena: &mut Arena,
    ) -> Result<Cell, RecordError> {
        match (cell, to) {
            (Cell::Null, _) => Ok(Cell::Null),
            (Cell::Text(_), Type::Char(_) | Type::Varchar(_))
            | (Cell::Bytes(_), Type::Binary(_) | Type::Varbinary(_)) => self.fit(cell, to, arena),
            (_, Type::Char(_) | Type::Varchar(_)) => {
                let text = written(arena, |arena, out| {
                    write_as_text(cell, from, self.zone, arena, out)
                })?;
                self.fit(text, to, arena)
            }
            (Cell::Text(span), Type::Binary(_) | Type::Varbinary(_)) => {
                let bytes = arena.build_bytes(|arena, out| {
                    out.extend_from_slice(arena.text(span).as_bytes());
                    Ok(())
                })?;
                self.fit(bytes, to, arena)
            }
            (Cell::Text(span), _) => parse::from_text(arena.text(span), to, self.zone),
            (Cell::Bool(value), _) => exact(Decimal::new(value.into(), 0), to),
            (Cell::Int(value), Type::Double) => Ok(Cell::Double(value as f64)),
            (Cell::Int(value), Type::Float) => Ok(Cell::Float(value as f32)),
            (Cell::Int(value), _) => exact(Decimal::new(value.into(), 0), to),
            (Cell::Decimal(value), _) => exact(value, to),
            (Cell::Float(value), _) => approximate(value.into(), to),
            (Cell::Double(value), _) => approximate(value, to),
            (Cell::Date(day), _) => wall_clock(Timestamp::new(day, 0), to, self.zone),
            (Cell::Time(time), _) => wall_clock(Timestamp::new(0, time), to, self.zone),
            (Cell::Timestamp(time), _) => match (from, to) {
                (Type::TimestampLtz(a), Type::TimestampLtz(b))
                | (Type::Timestamp(a), Type::Timestamp(b)) => Ok(Cell::Timestamp(if a <= b {
                    time
                } else {
                    time.truncated(*b)
                })),
                (Type::TimestampLtz(_), _) => wall_clock(self.zone.wall_clock(time), to, self.zone),
                _ => wall_clock(time, to, self.zone),
            },
            (Cell::List(items), _) => self.nested(items, from, to, arena),
            (Cell::Bytes(_), _) => Ok(cell),
        }
    }

    fn fit(self, cell: Cell, to: &Type, arena: &mut Arena) -> Result<Cell, RecordError> {
        match (cell, to) {
            _ if !self.fits_length => Ok(cell),
            (Cell::Text(span), Type::Varchar(length)) if span.len() <= *length as usize => Ok(cell),
            (Cell::Text(span), Type::Char(length) | Type::Varchar(length)) => {
                let text = arena.text(span);
                let length = *length as usize;
                match text.char_indices().nth(length) {
                    Some((end, _)) => Ok(Cell::Text(span.part(0..end))),
                    None if matches!(to, Type::Varchar(_)) => Ok(cell),
                    None => {
                        let size = span.len() + length - text.chars().count();
                        arena.build_text(|arena, out| {
                            pad(arena.text(span).as_bytes(), size, b' ', arena, out)
                        })
                    }
                }
            }
            (Cell::Bytes(span), Type::Binary(length)) if span.len() < *length as usize => arena
                .build_bytes(|arena, out| pad(arena.bytes(span), *length as usize, 0, arena, out)),
            (Cell::Bytes(span), Type::Binary(length) | Type::Varbinary(length)) => {
                Ok(Cell::Bytes(span.part(0..span.len().min(*length as usize))))
            }
            _ => Ok(cell),
        }
    }

    fn nested(
        self,
        items: ArenaRange,
        from: &Type,
        to: &Type,
        arena: &mut Arena,
    ) -> Result<Cell, RecordError> {
        let list = arena.add_nulls(items.len());
        for index in 0..items.len() {
            let item = self.cast(
                arena.list(items)[index],
                part(from, index),
                part(to, index),
                arena,
            )?;
            arena.set(list, index, item);
        }
        Ok(Cell::List(list))
    }
}

fn pad(
    value: &[u8],
    size: usize,
    filler: u8,
    arena: &Arena,
    out: &mut Vec<u8>,
) -> Result<(), RecordError> {
    arena.make_room(size)?;
    out.extend_from_slice(value);
    out.resize(size, filler);
    Ok(())
}

fn exact(value: Decimal, to: &Type) -> Result<Cell, RecordError> {
    match *to {
        Type::Boolean => Ok(Cell::Bool(value.unscaled() != 0)),
        Type::Float | Type::Double => approximate(value.to_f64(), to),
        Type::Decimal { precision, scale } => value.rescale(precision, scale).map(Cell::Decimal),
        _ if value.scale() == 0 => integer(value.unscaled(), to),
        _ => integer(value.round(0, Rounding::TowardZero, 38, 0)?.unscaled(), to),
    }
}

fn approximate(value: f64, to: &Type) -> Result<Cell, RecordError> {
    match *to {
        Type::Boolean => Ok(Cell::Bool(value != 0.0)),
        Type::Double => Ok(Cell::Double(value)),
        Type::Float if value.is_finite() && (value as f32).is_infinite() => Err(out_of_range()),
        Type::Float => Ok(Cell::Float(value as f32)),
        Type::Decimal { precision, scale } => {
            Decimal::from_f64(value, precision, scale).map(Cell::Decimal)
        }
        _ if value.is_nan() => Err(RecordError::new("it is not a number")),
        _ => integer(value as i128, to),
    }
}
