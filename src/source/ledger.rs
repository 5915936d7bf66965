use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::value::Partition;

/// One assignment of a partition. An acknowledgement from an earlier one counts for nothing.
pub type Generation = u64;

/// Which offsets are safe to commit. Pure: it does no I/O and has no clock.
#[derive(Debug, Default)]
pub struct Ledger {
    accounts: HashMap<Partition, Account>,
    generations: Generation,
}

#[derive(Debug)]
struct Account {
    generation: Generation,
    /// Everything before this is durable.
    durable_to: i64,
    /// Durable ranges beyond a hole, as end by start.
    ahead: BTreeMap<i64, i64>,
}

impl Ledger {
    pub fn assigned(&mut self, partition: Partition, start: i64) -> Generation {
        self.generations += 1;
        self.accounts.insert(
            partition,
            Account {
                generation: self.generations,
                durable_to: start,
                ahead: BTreeMap::new(),
            },
        );
        self.generations
    }

    /// `offsets` includes the gap before each of its records, so that ranges meet.
    pub fn durable(&mut self, partition: &Partition, generation: Generation, offsets: Range<i64>) {
        let Some(account) = self
            .accounts
            .get_mut(partition)
            .filter(|account| account.generation == generation)
        else {
            return;
        };
        let end = account.ahead.entry(offsets.start).or_insert(offsets.end);
        *end = offsets.end.max(*end);
        while let Some(next) = account
            .ahead
            .first_entry()
            .filter(|next| *next.key() <= account.durable_to)
        {
            account.durable_to = account.durable_to.max(next.remove());
        }
    }

    /// The partition was revoked or lost.
    pub fn released(&mut self, partition: &Partition) {
        self.accounts.remove(partition);
    }

    pub fn durable_to(&self, partition: &Partition) -> Option<i64> {
        self.accounts
            .get(partition)
            .map(|account| account.durable_to)
    }

    /// Offsets that are safe to commit: per partition, the end of the unbroken run of durable records.
    pub fn committable(&self) -> impl Iterator<Item = (&Partition, i64)> {
        self.accounts
            .iter()
            .map(|(partition, account)| (partition, account.durable_to))
    }
}
