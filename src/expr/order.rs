//! How values compare.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::value::{Arena, Cell, Decimal, Type};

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
        (Cell::List(a), Cell::List(b)) => {
            compare_lists(left_home.list(a), left_home, right_home.list(b), right_home)?
        }
        _ => right.is_null().cmp(&left.is_null()),
    })
}

#[inline(never)]
fn compare_lists(
    left: &[Cell],
    left_home: &Arena,
    right: &[Cell],
    right_home: &Arena,
) -> Option<Ordering> {
    (left
        .iter()
        .zip(right)
        .map(|(a, b)| compare(*a, left_home, *b, right_home)))
    .find(|order| *order != Some(Ordering::Equal))
    .unwrap_or(Some(left.len().cmp(&right.len())))
}

/// Whether two values of `ty` are equal. NULL equals NULL, and the order of a map's entries does not count.
#[inline]
pub fn same(left: Cell, right: Cell, ty: &Type, arena: &Arena) -> bool {
    match (left, right) {
        (Cell::List(a), Cell::List(b)) => {
            a.len() == b.len() && same_lists(arena.list(a), arena.list(b), ty, arena)
        }
        _ => compare(left, arena, right, arena) == Some(Ordering::Equal),
    }
}

#[inline(never)]
fn same_lists(left: &[Cell], right: &[Cell], ty: &Type, arena: &Arena) -> bool {
    let pairs = left.iter().zip(right);
    match ty {
        Type::Array(element) => pairs.into_iter().all(|(a, b)| same(*a, *b, element, arena)),
        Type::Row(fields) => pairs
            .zip(fields)
            .all(|((a, b), field)| same(*a, *b, &field.ty, arena)),
        Type::Map(key, value) => left.as_chunks().0.iter().all(|&[key_a, a]| {
            (right.as_chunks().0.iter())
                .any(|&[key_b, b]| same(key_a, key_b, key, arena) && same(a, b, value, arena))
        }),
        _ => false,
    }
}

/// An order of all values of one type. NaN comes last.
pub fn sort_order(left: Cell, right: Cell, arena: &Arena) -> Ordering {
    match (left, right) {
        (Cell::List(a), Cell::List(b)) => {
            let mut orders = arena
                .list(a)
                .iter()
                .zip(arena.list(b))
                .map(|(a, b)| sort_order(*a, *b, arena));
            orders
                .find(|order| order.is_ne())
                .unwrap_or(a.len().cmp(&b.len()))
        }
        _ => {
            let is_nan = |cell| compare(cell, arena, cell, arena).is_none();
            compare(left, arena, right, arena).unwrap_or_else(|| is_nan(left).cmp(&is_nan(right)))
        }
    }
}

/// The distinct values of one type, numbered in the order of their arrival.
pub struct Positions<'a> {
    ty: &'a Type,
    hasher: RandomState,
    known: HashTable<(Cell, usize)>,
}

impl<'a> Positions<'a> {
    pub fn new(ty: &'a Type) -> Self {
        Self {
            ty,
            hasher: RandomState::default(),
            known: HashTable::new(),
        }
    }

    pub fn contains(&self, value: Cell, arena: &Arena) -> bool {
        self.known
            .find(hash(value, &self.hasher, arena), |(known, _)| {
                same(*known, value, self.ty, arena)
            })
            .is_some()
    }

    /// The value's number if it is known already.
    pub fn add(&mut self, value: Cell, arena: &Arena) -> Option<usize> {
        let next = self.known.len();
        let hash = |value| hash(value, &self.hasher, arena);
        let entry = self.known.entry(
            hash(value),
            |(known, _)| same(*known, value, self.ty, arena),
            |(known, _)| hash(*known),
        );
        Some(entry.or_insert((value, next)).get().1).filter(|number| *number != next)
    }
}

fn hash(value: Cell, hasher: &RandomState, arena: &Arena) -> u64 {
    match value {
        Cell::Null => 0,
        Cell::Bool(value) => hasher.hash_one(value),
        Cell::Int(value) | Cell::Time(value) => hasher.hash_one(value),
        // Adding zero makes -0.0 positive.
        Cell::Float(value) => hasher.hash_one((value + 0.0).to_bits()),
        Cell::Double(value) => hasher.hash_one((value + 0.0).to_bits()),
        Cell::Decimal(value) => hasher.hash_one(value.unscaled()),
        Cell::Text(span) => hasher.hash_one(arena.text(span)),
        Cell::Bytes(span) => hasher.hash_one(arena.bytes(span)),
        Cell::Date(day) => hasher.hash_one(day),
        Cell::Timestamp(time) => hasher.hash_one(time),
        // A sum, since the order of a map's entries does not count.
        Cell::List(span) => arena
            .list(span)
            .iter()
            .fold(0, |sum, item| sum.wrapping_add(hash(*item, hasher, arena))),
    }
}
