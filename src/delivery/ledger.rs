use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::record::Partition;

/// One assignment of a partition. An acknowledgement from an earlier one counts for nothing.
pub type Generation = u64;

/// What a source saves for a partition, and what its next owner starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// The next offset to read.
    pub offset: i64,
    /// How many of the records just before it were bad. It is saved so that a restart does not renew their limit.
    pub bad_in_a_row: u64,
}

impl Checkpoint {
    pub fn at(offset: i64) -> Self {
        Self {
            offset,
            bad_in_a_row: 0,
        }
    }
}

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
    durable: Checkpoint,
    /// Durable ranges beyond a hole, by their start.
    ahead: BTreeMap<i64, RangeEnd>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct RangeEnd {
    offset: i64,
    bad_in_a_row: Option<u64>,
}

impl Ledger {
    pub fn assigned(&mut self, partition: Partition, start: Checkpoint) -> Generation {
        self.generations += 1;
        let account = Account {
            generation: self.generations,
            durable: start,
            ahead: BTreeMap::new(),
        };
        self.accounts.insert(partition, account);
        self.generations
    }

    /// `offsets` includes the gap before each of its records, so that ranges meet.
    /// `bad_in_a_row` is the count at their end, or None if they hold no record.
    pub fn durable(
        &mut self,
        partition: &Partition,
        generation: Generation,
        offsets: Range<i64>,
        bad_in_a_row: Option<u64>,
    ) {
        let account = self.accounts.get_mut(partition);
        let Some(account) = account.filter(|account| account.generation == generation) else {
            return;
        };
        let known = account.ahead.entry(offsets.start).or_default();
        *known = RangeEnd {
            offset: offsets.end,
            bad_in_a_row,
        }
        .max(*known);
        while let Some(next) = account.ahead.first_entry()
            && *next.key() <= account.durable.offset
        {
            let end = next.remove();
            if end.offset > account.durable.offset {
                account.durable = Checkpoint {
                    offset: end.offset,
                    bad_in_a_row: end.bad_in_a_row.unwrap_or(account.durable.bad_in_a_row),
                };
            }
        }
    }

    /// The partition was revoked or lost.
    pub fn released(&mut self, partition: &Partition) {
        self.accounts.remove(partition);
    }

    pub fn durable_to(&self, partition: &Partition) -> Option<i64> {
        self.accounts
            .get(partition)
            .map(|account| account.durable.offset)
    }

    /// What is safe to commit: for each partition, the end of the unbroken run of durable records.
    pub fn committable(&self) -> impl Iterator<Item = (&Partition, Checkpoint)> {
        self.accounts
            .iter()
            .map(|(partition, account)| (partition, account.durable))
    }
}
