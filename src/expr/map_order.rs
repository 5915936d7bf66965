//! The order in which Flink lists a map's entries. It shows in MAP_KEYS, UNNEST and a CAST to text.

use super::{Expr, Node};
use crate::value::{Cell, Type};

/// Flink keeps a record's map in a Java hash table, so its entries come out by bucket. Any other value, and a map that
/// the query makes, stays as it is.
pub fn in_flink_order(value: Expr) -> Expr {
    let has_text_keys = matches!(&value.ty, Type::Map(key, _) if key.is_text());
    let is_read = matches!(value.node, Node::Column(_))
        || value.args_of("FIELD").or(value.args_of("ITEM")).is_some();
    if !(has_text_keys && is_read) {
        return value;
    }
    Expr::computed(
        "MAP_ORDER",
        value.ty.clone(),
        vec![value],
        |args, row, arena| {
            let Cell::List(map) = args[0].eval(row, arena)? else {
                return Ok(Cell::Null);
            };
            let mut entries = arena.list(map).as_chunks::<2>().0.to_vec();
            let buckets = (entries.len() * 4).div_ceil(3).next_power_of_two().max(16);
            entries.sort_by_key(|[key, _]| {
                let hash = if let Cell::Text(key) = key {
                    murmur(arena.text(*key).as_bytes())
                } else {
                    0
                };
                (hash ^ (hash >> 16)) as usize % buckets
            });
            Ok(arena.add_list(entries.into_flattened()))
        },
    )
}

/// MurmurHash3 with the seed 42, except that each byte after the last whole word counts as a word.
fn murmur(bytes: &[u8]) -> u32 {
    let (words, rest) = bytes.as_chunks();
    let words = words
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .chain(rest.iter().map(|byte| byte.cast_signed() as u32));
    let mixed = words.fold(42_u32, |hash, word| {
        let word = word
            .wrapping_mul(0xCC9E_2D51)
            .rotate_left(15)
            .wrapping_mul(0x1B87_3593);
        (hash ^ word)
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xE654_6B64)
    });
    let spread = |hash: u32, shift: u32| hash ^ (hash >> shift);
    let hash = spread(mixed ^ bytes.len() as u32, 16).wrapping_mul(0x85EB_CA6B);
    spread(spread(hash, 13).wrapping_mul(0xC2B2_AE35), 16)
}
