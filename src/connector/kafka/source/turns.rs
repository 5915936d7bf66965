//! Makes partitions with a backlog take turns.
//!
//! librdkafka fetches for no partition whose queue is full, and when there is room again it asks for the same
//! partitions first. So under a backlog the shared queue is kept full, and only the partitions whose turn it is get a
//! queue with room. What they fetch then joins the end of the shared queue.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::assignment::{Assignment, Backlog};
use crate::connector::kafka::fetch::FetchSizes;
use crate::connector::kafka::native::RecordQueue;
use crate::delivery::Partition;

/// A turn that has brought nothing by now is given up: its broker may be away, or a transaction open.
const TURN_TIMEOUT: Duration = Duration::from_millis(250);
/// Partitions without a backlog join a turn this often. A fetch that finds nothing holds up the next one.
const QUIET_INTERVAL: Duration = Duration::from_secs(1);
/// About how many turns the shared queue holds.
const TURNS_IN_QUEUE: usize = 2;

pub struct Turns {
    sizes: FetchSizes,
    current: Option<(Vec<Partition>, Instant)>,
    /// The last turns, whose records have not been counted yet, with the records of each partition on average.
    queued: VecDeque<(Vec<Partition>, i64)>,
    quiet_had_turn: Instant,
}

impl Turns {
    pub fn new(sizes: FetchSizes) -> Self {
        Self {
            sizes,
            current: None,
            queued: VecDeque::new(),
            quiet_had_turn: Instant::now(),
        }
    }

    /// Ends and begins turns. False if no records should be taken until the current turn has fetched some.
    pub fn advance(&mut self, records: &RecordQueue, assignment: &mut Assignment) -> bool {
        let full = self.sizes.records_in_full_queue(records.record_bytes());
        if let Some((partitions, began)) = &self.current {
            let waiting = records.len();
            if waiting >= full + records.next_take() {
                return true;
            }
            let fetched = records.fetched_in_turn();
            if fetched == 0 && waiting > 0 && began.elapsed() < TURN_TIMEOUT {
                // Fairness gives way before the workers run out of records.
                return !assignment.batcher.has_reserve();
            }
            records.end_turn(partitions);
            if fetched == 0 && waiting > 0 {
                assignment.charge(partitions, full.div_ceil(partitions.len()) as i64);
            }
            let each = (fetched / partitions.len()) as i64;
            self.queued.push_front((partitions.clone(), each));
            self.queued.truncate(TURNS_IN_QUEUE);
            self.current = None;
        }
        let waiting = records.len();
        if (full / 2..2 * full + records.next_take()).contains(&waiting) && assignment.len() > 1 {
            let backlogs = assignment.backlogs(|partition| records.high_watermark(partition));
            let partitions = self.choose(backlogs, waiting as i64, full as i64);
            if !partitions.is_empty() {
                records.begin_turn(&partitions);
                self.current = Some((partitions, Instant::now()));
            }
        }
        true
    }

    /// The partitions that have had the fewest records. None if the shared queue holds most of the backlog already.
    fn choose(&mut self, backlogs: Vec<Backlog<'_>>, waiting: i64, full: i64) -> Vec<Partition> {
        if backlogs.iter().map(|backlog| backlog.lag).sum::<i64>() <= 2 * waiting {
            return Vec::new();
        }
        let (mut lagging, mut quiet): (Vec<_>, Vec<_>) =
            backlogs.into_iter().partition(|backlog| backlog.lag > 0);
        // Counts are kept near zero, so that nothing is saved up while a partition is quiet or belongs to another copy.
        let has_more = |backlog: &Backlog<'_>| backlog.lag > waiting;
        let has_deep_backlog = lagging.iter().any(has_more);
        let counted = |backlog: &Backlog<'_>| has_more(backlog) || !has_deep_backlog;
        let counts = lagging.iter().filter(|backlog| counted(backlog));
        let least = counts.map(|backlog| *backlog.taken).min().unwrap_or(0);
        for backlog in &mut lagging {
            *backlog.taken = (*backlog.taken - least).max(-2 * full);
        }
        for backlog in &mut quiet {
            *backlog.taken = 0;
        }

        // A short backlog may be in the shared queue already, so it waits for the quiet partitions' turn.
        let is_for_all = self.quiet_had_turn.elapsed() >= QUIET_INTERVAL;
        if is_for_all {
            self.quiet_had_turn = Instant::now();
        } else {
            lagging.retain(counted);
            quiet.clear();
        }
        let mut ranked: Vec<(i64, Partition)> = lagging
            .into_iter()
            .map(|backlog| {
                (
                    *backlog.taken + self.in_queue(&backlog.partition),
                    backlog.partition,
                )
            })
            .collect();
        ranked.sort();
        ranked.truncate(self.sizes.partitions_in_a_fetch());
        // One that is far behind goes alone, since the large batches of others may fill each fetch before it.
        let least = ranked.first().map_or(0, |(count, _)| *count);
        ranked.retain(|(count, _)| *count - least < 2 * full);
        let chosen = ranked.into_iter().map(|(_, partition)| partition);
        chosen
            .chain(quiet.into_iter().map(|backlog| backlog.partition))
            .collect()
    }

    fn in_queue(&self, partition: &Partition) -> i64 {
        let turns = self.queued.iter();
        let own = turns.filter(|(partitions, _)| partitions.contains(partition));
        own.map(|(_, each)| each).sum()
    }
}
