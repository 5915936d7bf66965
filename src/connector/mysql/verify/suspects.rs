//! The keys whose rows were not seen to be equal, and what reading them again shows. No I/O.

use std::collections::{BTreeMap, HashMap};

use super::table::{Key, Layout, Values};

/// For each key, its rows: none, one, or one from each of the shards that share it.
pub type Sample = HashMap<Key, Vec<Values>>;

#[derive(Default)]
pub struct Suspects(BTreeMap<Key, Suspect>);

#[derive(Default)]
struct Suspect {
    /// What the source had when it was first read again.
    source: Option<Vec<Values>>,
    sink: Vec<Values>,
    has_changed: bool,
}

impl Suspects {
    pub fn add(&mut self, key: Key) {
        self.0.entry(key).or_default();
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> Vec<&Key> {
        self.0.keys().collect()
    }

    /// Clears each key for which the sink has what the source has, or had when it was first read.
    pub fn observe(&mut self, mut source: Sample, mut sink: Sample) {
        self.0.retain(|key, suspect| {
            let now = source.remove(key).unwrap_or_default();
            suspect.sink = sink.remove(key).unwrap_or_default();
            let first = suspect.source.get_or_insert_with(|| now.clone());
            suspect.has_changed |= *first != now;
            suspect.sink != now && suspect.sink != *first
        });
    }

    /// How many the source keeps changing, each time with a whole row for the sink, and what is wrong with the others.
    pub fn conclude(self, layout: &Layout) -> (usize, Vec<String>) {
        let (changing, mut wrong): (Vec<_>, Vec<_>) = self
            .0
            .into_iter()
            .partition(|(_, suspect)| suspect.has_changed);
        // Shorter first, which puts most numbers in their order.
        wrong.sort_by_key(|(key, _)| key.iter().map(Vec::len).sum::<usize>());
        let describe = |(key, suspect): (Key, Suspect)| {
            format!("{}: {}", layout.describe(&key), suspect.fault(layout))
        };
        (changing.len(), wrong.into_iter().map(describe).collect())
    }
}

impl Suspect {
    fn fault(&self, layout: &Layout) -> String {
        match (self.source.as_deref().unwrap_or_default(), &self.sink[..]) {
            ([_, _, ..], _) => "in several of the source's tables".into(),
            (_, [_, _, ..]) => "several times in the sink".into(),
            ([], _) => "only in the sink".into(),
            (_, []) => "missing in the sink".into(),
            ([source], [sink]) => {
                let columns = layout.columns.iter().zip(source.iter().zip(sink));
                let names: Vec<_> = columns
                    .filter(|(_, (source, sink))| source != sink)
                    .map(|(column, _)| column.name.as_str())
                    .collect();
                format!("differs in {}", names.join(", "))
            }
        }
    }
}
