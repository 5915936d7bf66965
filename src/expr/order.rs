//! How values compare.

use std::cmp::Ordering;

use super::typing::{common_type, digits};
use super::{Context, Conversion, Expr, convert};
use crate::settings::Mistake;
use crate::value::{Arena, Cell, Decimal, Type};

/// Converts `values` so that [`compare`] can take any two. Text that meets another type is cast to it.
pub fn comparable(values: Vec<Expr>, context: &Context) -> Result<Vec<Expr>, Mistake> {
    let types = || values.iter().map(|value| &value.ty).filter(|ty| **ty != Type::Null);
    if types().all(|ty| digits(ty).is_some()) {
        return Ok(values);
    }
    let common = common_type(types())
        .or_else(|| common_type(types().filter(|ty| !ty.is_text())).filter(|ty| !ty.is_nested()))
        .ok_or_else(|| {
            let mut names: Vec<_> = types().map(Type::to_string).collect();
            names.dedup();
            Mistake::new(format!("cannot compare {}", names.join(" with "))).help("CAST one side to the other's type")
        })?;
    values.into_iter().map(|value| convert(value, &common, Conversion::Cast, context)).collect()
}

/// `None` if either is NaN. NULL, which a nested value may hold, comes first.
#[inline]
pub fn compare(left: Cell, left_home: &Arena, right: Cell, right_home: &Arena) -> Option<Ordering> {
    Some(match (left, right) {
        (Cell::Int(a), Cell::Int(b)) | (Cell::Time(a), Cell::Time(b)) => a.cmp(&b),
        (Cell::Text(a), Cell::Text(b)) => left_home.text(a).cmp(right_home.text(b)),
        (Cell::Decimal(a), Cell::Decimal(b)) => a.compare(b),
        (Cell::Decimal(a), Cell::Int(b)) => a.compare(Decimal::new(b.into(), 0)),
        (Cell::Int(a), Cell::Decimal(b)) => Decimal::new(a.into(), 0).compare(b),
        (Cell::Double(a), Cell::Double(b)) => a.partial_cmp(&b)?,
        (Cell::Float(a), Cell::Float(b)) => a.partial_cmp(&b)?,
        (Cell::Bool(a), Cell::Bool(b)) => a.cmp(&b),
        (Cell::Date(a), Cell::Date(b)) => a.cmp(&b),
        (Cell::Timestamp(a), Cell::Timestamp(b)) => a.cmp(&b),
        (Cell::Bytes(a), Cell::Bytes(b)) => left_home.bytes(a).cmp(right_home.bytes(b)),
        (Cell::List(a), Cell::List(b)) => compare_lists(left_home.list(a), left_home, right_home.list(b), right_home)?,
        _ => right.is_null().cmp(&left.is_null()),
    })
}

#[inline(never)]
fn compare_lists(left: &[Cell], left_home: &Arena, right: &[Cell], right_home: &Arena) -> Option<Ordering> {
    (left.iter().zip(right).map(|(a, b)| compare(*a, left_home, *b, right_home)))
        .find(|order| *order != Some(Ordering::Equal))
        .unwrap_or(Some(left.len().cmp(&right.len())))
}

/// Whether two values of `ty` are equal. NULL equals NULL, and the order of a map's entries does not count.
#[inline]
pub fn same(left: Cell, right: Cell, ty: &Type, arena: &Arena) -> bool {
    match (left, right) {
        (Cell::List(a), Cell::List(b)) => a.len() == b.len() && same_lists(arena.list(a), arena.list(b), ty, arena),
        _ => compare(left, arena, right, arena) == Some(Ordering::Equal),
    }
}

#[inline(never)]
fn same_lists(left: &[Cell], right: &[Cell], ty: &Type, arena: &Arena) -> bool {
    let pairs = left.iter().zip(right);
    match ty {
        Type::Array(element) => pairs.into_iter().all(|(a, b)| same(*a, *b, element, arena)),
        Type::Row(fields) => pairs.zip(fields).all(|((a, b), field)| same(*a, *b, &field.ty, arena)),
        Type::Map(key, value) => left.as_chunks().0.iter().all(|&[key_a, a]| {
            (right.as_chunks().0.iter()).any(|&[key_b, b]| same(key_a, key_b, key, arena) && same(a, b, value, arena))
        }),
        _ => false,
    }
}
