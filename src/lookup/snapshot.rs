//! A whole table in memory: each row's key and packed cells in one buffer, and a hash index into it.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;
use std::sync::Arc;

use foldhash::quality::RandomState;

use super::key::{self, Comparison, Keys};
use super::{TableRow, packed};

/// A slot is zero, or the top of a key's hash above one more than the place of its first row.
const PLACE: u64 = (1 << 40) - 1;
const SLOTS_PER_ROW: usize = 2;
const CACHE_LINE: usize = 64;

pub struct Snapshot {
    /// How the table compared its keys when it was loaded.
    pub comparisons: Arc<[Comparison]>,
    bytes: Vec<u8>,
    slots: Vec<u64>,
    hasher: RandomState,
    rows: usize,
}

pub struct Builder {
    comparisons: Arc<[Comparison]>,
    bytes: Vec<u8>,
    places: Vec<usize>,
    key: Vec<u8>,
}

impl Builder {
    pub fn new(comparisons: &[Comparison]) -> Self {
        Self {
            comparisons: comparisons.into(),
            bytes: Vec::new(),
            places: Vec::new(),
            key: Vec::new(),
        }
    }

    /// Leaves out a row that no key can match.
    pub fn add(&mut self, found: TableRow) {
        self.key.clear();
        if key::encode(found.key, &self.comparisons, found.arena, &mut self.key) {
            self.places.push(self.bytes.len());
            packed::put_bytes(&self.key, &mut self.bytes);
            packed::pack(found.cells, found.arena, &mut self.bytes);
        }
    }

    /// The bytes that the snapshot will take.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.places.len() * SLOTS_PER_ROW * size_of::<u64>()
    }

    pub fn finish(self) -> Snapshot {
        let Self {
            comparisons,
            mut bytes,
            places,
            ..
        } = self;
        bytes.shrink_to_fit();
        let slots = vec![0; places.len() * SLOTS_PER_ROW + 1];
        let mut snapshot = Snapshot {
            comparisons,
            bytes,
            slots,
            hasher: RandomState::default(),
            rows: places.len(),
        };
        // Last row first, so that each goes to the front of its key's matches, and they keep their order.
        places
            .into_iter()
            .rev()
            .for_each(|place| snapshot.index(place));
        snapshot
    }
}

impl Snapshot {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(self.slots.as_slice())
    }

    /// The packed matches of each key.
    ///
    /// A lookup is two or three cache misses in a chain. Taking each step for the whole batch, in loops that hardly
    /// branch, lets the processor wait for many misses at once.
    pub fn find_all(&self, keys: &Keys) -> Vec<&[u8]> {
        let hashes: Vec<u64> = keys
            .iter()
            .map(|key| self.hash(key.unwrap_or_default()))
            .collect();
        black_box(
            hashes
                .iter()
                .fold(0, |sum, hash| sum ^ self.slots[self.home(*hash)]),
        );
        let likely: Vec<u64> = hashes
            .iter()
            .map(|hash| self.slots[self.probe(*hash, |_| true)])
            .collect();
        let touch = |place: usize| self.bytes.get(place).copied().unwrap_or(0);
        let places = likely
            .iter()
            .map(|slot| (slot & PLACE).saturating_sub(1) as usize);
        black_box(places.fold(0, |sum, at| {
            sum ^ touch(at) ^ touch(at + CACHE_LINE) ^ touch(at + 3 * CACHE_LINE / 2)
        }));
        let find = |((key, hash), likely)| match (key, self.entry(likely)) {
            (Some(key), Some((found, matches))) if found == key => matches,
            (Some(key), Some(_)) => {
                self.entry(self.slots[self.slot_of(key, hash)])
                    .unwrap_or_default()
                    .1
            }
            _ => &[],
        };
        keys.iter().zip(hashes).zip(likely).map(find).collect()
    }

    fn index(&mut self, place: usize) {
        let (key, row) = packed::take_bytes(&self.bytes[place..]);
        let hash = self.hash(key);
        let slot = self.slot_of(key, hash);
        let row = self.bytes.len() - row.len();
        if let Some(next) = self
            .entry(self.slots[slot])
            .map(|(_, next)| self.bytes.len() - next.len())
        {
            packed::link(&mut self.bytes, row, next);
        }
        self.slots[slot] = hash & !PLACE | (place as u64 + 1);
    }

    /// The slot that has `key`, or the empty one where it would go.
    fn slot_of(&self, key: &[u8], hash: u64) -> usize {
        self.probe(hash, |slot| {
            self.entry(slot).is_some_and(|(found, _)| found == key)
        })
    }

    #[inline]
    fn probe(&self, hash: u64, is_it: impl Fn(u64) -> bool) -> usize {
        let mut index = self.home(hash);
        loop {
            let slot = self.slots[index];
            if slot == 0 || ((slot ^ hash) & !PLACE == 0 && is_it(slot)) {
                return index;
            }
            index = if index + 1 == self.slots.len() {
                0
            } else {
                index + 1
            };
        }
    }

    /// A slot's key and matches.
    #[inline]
    fn entry(&self, slot: u64) -> Option<(&[u8], &[u8])> {
        let place = (slot & PLACE).checked_sub(1)?;
        Some(packed::take_bytes(&self.bytes[place as usize..]))
    }

    /// Scales the part of the hash that a slot does not keep to the number of slots.
    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash & PLACE) * self.slots.len() as u128) >> PLACE.count_ones()) as usize
    }

    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}
