//! A compact map from bytes to bytes: entries in flat buffers, and a hash index into each.
//!
//! A new value is appended, and the old one is left behind until its buffer is full and is written again. The map is in
//! shards so that this takes a moment, and little more memory, however large the table is.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;

use foldhash::quality::RandomState;

use super::key::Keys;
use super::packed::{put_bytes, take_bytes};

/// A slot is zero, or the top of a key's hash above one more than the place of its entry.
const PLACE: u64 = (1 << 40) - 1;
const SLOTS_PER_KEY: usize = 2;
const SHARDS: usize = 64;
const CACHE_LINE: usize = 64;

/// An empty value is the same as none.
pub struct Index {
    shards: Box<[Shard; SHARDS]>,
    hasher: RandomState,
}

/// Gathers entries, and indexes them all at the end.
#[derive(Default)]
pub struct IndexBuilder {
    index: Index,
    size: usize,
}

struct Shard {
    bytes: Vec<u8>,
    slots: Vec<u64>,
    used_slots: usize,
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    key: &'a [u8],
    value: &'a [u8],
    /// All of the shard from the value on.
    tail: &'a [u8],
}

impl Default for Index {
    fn default() -> Self {
        Self {
            shards: Box::new(std::array::from_fn(|_| Shard::with_room(0, 0))),
            hasher: RandomState::default(),
        }
    }
}

impl IndexBuilder {
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        let shard = &mut self.index.shards[shard_of(hash(&self.index.hasher, key))];
        let place = shard.append(key, value);
        shard.used_slots += 1;
        self.size += shard.bytes.len() - place + SLOTS_PER_KEY * size_of::<u64>();
    }

    /// About the bytes that the index will take.
    pub fn size(&self) -> usize {
        self.size
    }

    /// `merge` makes one value of those that were added for one key, which it gets in their order.
    pub fn finish(mut self, merge: impl Fn(&[&[u8]]) -> Vec<u8>) -> Index {
        for shard in self.index.shards.iter_mut() {
            shard.index_all(&self.index.hasher, &merge);
        }
        self.index
    }
}

impl Index {
    pub fn size(&self) -> usize {
        let size = |shard: &Shard| shard.bytes.len() + size_of_val(shard.slots.as_slice());
        self.shards.iter().map(size).sum()
    }

    pub fn get(&self, key: &[u8]) -> &[u8] {
        let hash = hash(&self.hasher, key);
        let entry = self.shards[shard_of(hash)].find(key, hash);
        entry.map_or(&[], |entry| entry.value)
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        /// The most that the two lengths of an entry take.
        const LENGTHS: usize = 2 * 9;
        let hash = hash(&self.hasher, key);
        let shard = &mut self.shards[shard_of(hash)];
        let needed = key.len() + value.len() + LENGTHS;
        let spare = shard.bytes.capacity() - shard.bytes.len();
        if needed > spare || (shard.used_slots + 1) * 4 > shard.slots.len() * 3 {
            *shard = shard.compacted(needed, &self.hasher);
        }
        shard.put(key, hash, value);
    }

    /// Each key and its value.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let entries = self.shards.iter().flat_map(Shard::entries);
        entries.map(|entry| (entry.key, entry.value))
    }

    /// The value of each key. Other bytes follow it, so that its last numbers too can be read with whole loads.
    ///
    /// A lookup is two or three cache misses in a chain. Taking each step for the whole batch, in loops that hardly
    /// branch, lets the processor wait for many misses at once.
    pub fn find_all(&self, keys: &Keys) -> Vec<&[u8]> {
        let shard = |hash: u64| &self.shards[shard_of(hash)];
        let hashes: Vec<u64> = keys
            .iter()
            .map(|key| hash(&self.hasher, key.unwrap_or_default()))
            .collect();
        black_box(hashes.iter().fold(0, |sum, &hash| {
            sum ^ shard(hash).slots[shard(hash).home(hash)]
        }));
        let likely = |&hash: &u64| {
            let shard = shard(hash);
            shard.bytes_at(shard.slots[shard.probe(hash, |_| true)])
        };
        let likely: Vec<&[u8]> = hashes.iter().map(likely).collect();
        black_box(likely.iter().fold(0, |sum, bytes| sum ^ touch(bytes)));
        let find = |((key, hash), likely): ((Option<&[u8]>, u64), _)| {
            let entry = match (key, Entry::first_of(likely)) {
                (Some(key), Some(entry)) if entry.key == key => Some(entry),
                (Some(key), Some(_)) => shard(hash).find(key, hash),
                _ => None,
            };
            let found = entry.filter(|entry| !entry.value.is_empty());
            found.map_or(&[][..], |entry| entry.tail)
        };
        keys.iter().zip(hashes).zip(likely).map(find).collect()
    }
}

/// Loads the first cache lines of `bytes`.
#[inline]
pub fn touch(bytes: &[u8]) -> u8 {
    let byte = |place: usize| bytes.get(place).copied().unwrap_or(0);
    byte(0) ^ byte(CACHE_LINE) ^ byte(3 * CACHE_LINE / 2)
}

#[inline]
pub fn hash(hasher: &RandomState, key: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write(key);
    hasher.finish()
}

#[inline]
fn shard_of(hash: u64) -> usize {
    hash as usize % SHARDS
}

/// Leaves an eighth for changes.
fn capacity_for(bytes: usize) -> usize {
    bytes + bytes / 8
}

impl<'a> Entry<'a> {
    #[inline]
    fn first_of(bytes: &'a [u8]) -> Option<Self> {
        if bytes.is_empty() {
            return None;
        }
        let (key, rest) = take_bytes(bytes);
        let (value, after) = take_bytes(rest);
        let tail = &rest[rest.len() - after.len() - value.len()..];
        Some(Self { key, value, tail })
    }

    /// The bytes of the shard that follow it.
    fn bytes_after(&self) -> usize {
        self.tail.len() - self.value.len()
    }
}

impl Shard {
    fn with_room(keys: usize, bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(capacity_for(bytes)),
            slots: vec![0; (keys + 1) * SLOTS_PER_KEY],
            used_slots: 0,
        }
    }

    /// Returns the entry's place.
    fn append(&mut self, key: &[u8], value: &[u8]) -> usize {
        let place = self.bytes.len();
        put_bytes(key, &mut self.bytes);
        put_bytes(value, &mut self.bytes);
        place
    }

    fn put(&mut self, key: &[u8], hash: u64, value: &[u8]) {
        let slot = self.slot_of(key, hash);
        let place = self.append(key, value);
        self.point(slot, hash, place);
    }

    fn point(&mut self, slot: usize, hash: u64, place: usize) {
        self.used_slots += usize::from(self.slots[slot] == 0);
        self.slots[slot] = hash & !PLACE | (place as u64 + 1);
    }

    /// Gives a slot to each entry that was appended.
    fn index_all(&mut self, hasher: &RandomState, merge: impl Fn(&[&[u8]]) -> Vec<u8>) {
        self.slots = Self::with_room(std::mem::take(&mut self.used_slots), 0).slots;
        let mut repeats = Vec::new();
        let mut place = 0;
        while let Some(entry) = Entry::first_of(&self.bytes[place..]) {
            let next = self.bytes.len() - entry.bytes_after();
            let hash = hash(hasher, entry.key);
            let slot = self.slot_of(entry.key, hash);
            match self.slots[slot] {
                0 => self.point(slot, hash, place),
                _ => repeats.push((slot, place)),
            }
            place = next;
        }
        repeats.sort_unstable();
        for group in repeats.chunk_by(|(one, _), (other, _)| one == other) {
            let first = self.bytes_at(self.slots[group[0].0]);
            let others = group.iter().map(|(_, place)| &self.bytes[*place..]);
            let all = std::iter::once(first).chain(others);
            let values: Vec<_> = all.filter_map(Entry::first_of).map(|e| e.value).collect();
            let merged = merge(&values);
            let key = take_bytes(first).0.to_vec();
            self.put(&key, hash(hasher, &key), &merged);
        }
        if repeats.is_empty() {
            self.bytes.shrink_to(capacity_for(self.bytes.len()));
        } else {
            *self = self.compacted(0, hasher);
        }
    }

    /// A copy without what was replaced or removed, and with room for `more` bytes.
    fn compacted(&self, more: usize, hasher: &RandomState) -> Self {
        let mut bytes = more;
        let mut keys = 1;
        for slot in &self.slots {
            let start = self.bytes_at(*slot);
            if let Some(entry) = Entry::first_of(start).filter(|entry| !entry.value.is_empty()) {
                bytes += start.len() - entry.bytes_after();
                keys += 1;
            }
        }
        let mut copy = Self::with_room(keys, bytes);
        for entry in self.entries() {
            copy.put(entry.key, hash(hasher, entry.key), entry.value);
        }
        copy
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let all = self.slots.iter().filter_map(|slot| self.entry(*slot));
        all.filter(|entry| !entry.value.is_empty())
    }

    fn find(&self, key: &[u8], hash: u64) -> Option<Entry<'_>> {
        self.entry(self.slots[self.slot_of(key, hash)])
    }

    /// The slot that has `key`, or the empty one where it would go.
    fn slot_of(&self, key: &[u8], hash: u64) -> usize {
        self.probe(hash, |slot| take_bytes(self.bytes_at(slot)).0 == key)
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

    fn entry(&self, slot: u64) -> Option<Entry<'_>> {
        Entry::first_of(self.bytes_at(slot))
    }

    /// All bytes from a slot's entry on, or none for an empty slot.
    #[inline]
    fn bytes_at(&self, slot: u64) -> &[u8] {
        let place = ((slot & PLACE) as usize).wrapping_sub(1);
        self.bytes.get(place..).unwrap_or_default()
    }

    /// Scales the part of the hash that a slot does not keep to the number of slots.
    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash & PLACE) * self.slots.len() as u128) >> PLACE.count_ones()) as usize
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn it_holds_what_a_plain_map_holds_and_does_not_grow_with_changes() {
        let mut random = fastrand::Rng::with_seed(16);
        let mut expected = HashMap::<Vec<u8>, Vec<u8>>::new();
        let mut builder = IndexBuilder::default();
        for _ in 0..8_000 {
            let key = random.u16(..5_000).to_le_bytes();
            let value = vec![random.u8(..); random.usize(1..100)];
            builder.add(&key, &value);
            expected.entry(key.to_vec()).or_default().extend(value);
        }
        let mut index = builder.finish(|values| values.concat());
        let loaded = index.size();
        for round in 0..50_000 {
            let key = random.u16(..6_000).to_le_bytes();
            let before = expected.remove(&key[..]).unwrap_or_default();
            assert_eq!(index.get(&key), before, "round {round}");
            let value = vec![random.u8(..); random.usize(..150).saturating_sub(20)];
            index.put(&key, &value);
            if !value.is_empty() {
                expected.insert(key.to_vec(), value);
            }
        }
        assert_eq!(index.iter().count(), expected.len());
        assert!(index.size() < loaded * 13 / 10);
    }
}
