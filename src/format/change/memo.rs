use std::hash::BuildHasher;
use std::sync::RwLock;

use hashbrown::HashTable;

use crate::value::RecordError;

/// Past this many bytes of keys it starts afresh, so that a stream of ever new schemas cannot fill the memory.
const KEY_BYTES: usize = 32 << 20;

/// Keeps what was made of the texts that every event of a table repeats.
#[derive(Debug)]
pub struct Memo<T> {
    hasher: foldhash::fast::RandomState,
    known: RwLock<Known<T>>,
}

#[derive(Debug)]
struct Known<T> {
    entries: HashTable<Entry<T>>,
    key_bytes: usize,
}

#[derive(Debug)]
struct Entry<T> {
    hash: u64,
    key: Vec<String>,
    value: T,
}

impl<T: Clone> Memo<T> {
    pub fn new() -> Self {
        Self {
            hasher: Default::default(),
            known: RwLock::new(Known {
                entries: HashTable::new(),
                key_bytes: 0,
            }),
        }
    }

    #[inline]
    pub fn get(
        &self,
        key: &[&str],
        make: impl FnOnce() -> Result<T, RecordError>,
    ) -> Result<T, RecordError> {
        let hash = self.hasher.hash_one(key);
        let matches = |entry: &Entry<T>| entry.key == key;
        if let Some(entry) = self.known.read().unwrap().entries.find(hash, matches) {
            return Ok(entry.value.clone());
        }
        let entry = Entry {
            hash,
            key: key.iter().map(|part| (*part).to_owned()).collect(),
            value: make()?,
        };
        let mut known = self.known.write().unwrap();
        if known.key_bytes > KEY_BYTES {
            *known = Known {
                entries: HashTable::new(),
                key_bytes: 0,
            };
        }
        known.key_bytes += key.iter().map(|part| part.len() + 256).sum::<usize>();
        let entry = known
            .entries
            .entry(hash, matches, |entry| entry.hash)
            .or_insert(entry);
        Ok(entry.get().value.clone())
    }
}
