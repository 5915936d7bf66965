//! The answers that an LRU cache remembers.
//!
//! A hit only stamps its entry with the time. Keeping a list in the order of use would cost two more cache misses for
//! each, so the least recently used entries are searched for, many at a time, when room is needed.

use std::cmp::Reverse;
use std::hint::black_box;
use std::time::Instant;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use super::backend::Answer;
use super::index::{hash, touch};
use super::key::Keys;

/// About what the table and the allocator add to an answer.
const ENTRY_OVERHEAD: usize = 128;

#[derive(Default)]
pub struct RecentAnswers {
    table: HashTable<Entry>,
    hasher: RandomState,
    bytes: usize,
    /// The last use and the hash of the entries to forget next, with the oldest at the end.
    victims: Vec<(Reverse<Instant>, u64)>,
}

pub struct Entry {
    pub answer: Answer,
    pub asked: Instant,
    pub last_used: Instant,
    pub is_miss: bool,
    /// Whether its key is going to be asked for again.
    pub is_due: bool,
    hash: u64,
}

impl Entry {
    fn size(&self) -> usize {
        self.answer.bytes().len() + ENTRY_OVERHEAD
    }
}

impl RecentAnswers {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn size(&self) -> usize {
        self.bytes
    }

    /// Returns the keys' hashes, having loaded their entries as [`super::index::Index::find_all`] does.
    pub fn prefetch(&self, keys: &Keys) -> Vec<u64> {
        let hashes: Vec<u64> = keys
            .iter()
            .map(|key| hash(&self.hasher, key.unwrap_or_default()))
            .collect();
        let mut likely = Vec::with_capacity(hashes.len());
        likely.extend(
            hashes
                .iter()
                .filter_map(|hash| self.table.find(*hash, |_| true)),
        );
        black_box(likely.iter().fold(0, |sum, entry| sum ^ entry.hash));
        black_box(
            likely
                .iter()
                .fold(0, |sum, entry| sum ^ touch(entry.answer.bytes())),
        );
        hashes
    }

    #[inline]
    pub fn get(&mut self, key: &[u8], hash: u64) -> Option<&mut Entry> {
        self.table.find_mut(hash, |entry| entry.answer.key() == key)
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<Entry> {
        self.remove_if(hash(&self.hasher, key), |entry| entry.answer.key() == key)
    }

    /// The key must not be here yet.
    pub fn insert(&mut self, answer: Answer, asked: Instant, last_used: Instant) {
        let entry = Entry {
            hash: hash(&self.hasher, answer.key()),
            is_miss: answer.matches().is_empty(),
            is_due: false,
            answer,
            asked,
            last_used,
        };
        self.bytes += entry.size();
        self.table
            .insert_unique(entry.hash, entry, |entry| entry.hash);
    }

    /// Forgets the least recently used answers.
    pub fn shrink_to(&mut self, max_keys: usize, max_bytes: usize) {
        while self.len() > max_keys || self.bytes > max_bytes {
            match self.victims.pop() {
                // One that has been used since it was chosen stays.
                Some((Reverse(used), hash)) => {
                    self.remove_if(hash, |entry| entry.hash == hash && entry.last_used == used);
                }
                None => self.choose_victims(),
            }
        }
    }

    fn choose_victims(&mut self) {
        let entries = self.table.iter();
        let mut all: Vec<_> = entries
            .map(|entry| (Reverse(entry.last_used), entry.hash))
            .collect();
        let kept = all.len() - all.len().div_ceil(8);
        all.select_nth_unstable(kept);
        self.victims = all.split_off(kept);
        self.victims.sort_unstable();
    }

    fn remove_if(&mut self, hash: u64, is_it: impl FnMut(&Entry) -> bool) -> Option<Entry> {
        let (entry, _) = self.table.find_entry(hash, is_it).ok()?.remove();
        self.bytes -= entry.size();
        Some(entry)
    }
}
