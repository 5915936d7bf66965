//! A group's offsets, seen and moved from outside it.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::cluster::Cluster;
use super::committed::{Committed, owned_by_another};
use super::group::Group;
use super::identity::{JobIdentity, TopicIds};
use super::marks::GroupMarks;
use super::partitions::{Offsets, Partitions, topics_of};
use super::subscription::Position;
use crate::delivery::Partition;
use crate::error::ServiceError;

const COMMIT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug)]
pub struct PartitionOffsets {
    pub committed: Option<i64>,
    /// The committed offset counts in an earlier topic of the same name.
    pub is_stale: bool,
    pub earliest: i64,
    pub latest: i64,
}

impl PartitionOffsets {
    /// The offsets that are still there to read.
    pub fn lag(&self) -> Option<i64> {
        let next = if self.is_stale {
            self.earliest
        } else {
            self.committed?
        };
        Some((self.latest - next.max(self.earliest)).max(0))
    }
}

/// What becomes of a mark when its partition's offset is moved to a place before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkMove {
    /// The mark goes back too, so the sink writes the records in between again.
    Rewind,
    /// The mark stays, so the sink skips them.
    Keep,
}

/// A connection that never joins its group.
pub struct GroupOffsets {
    group: Group,
    cluster: Cluster,
    partitions: Partitions,
    topic_ids: TopicIds,
    job: JobIdentity,
}

impl Group {
    pub fn offsets(&self, job: &JobIdentity) -> Result<GroupOffsets, ServiceError> {
        let mut group = self.clone();
        group.policy.kip_848 = false;
        let cluster = group.connect()?;
        let partitions =
            cluster.retry_a_few_times(|timeout| group.partitions(&cluster, timeout))?;
        let topic_ids = cluster
            .retry_a_few_times(|timeout| cluster.topic_ids(&topics_of(&partitions), timeout))?;
        Ok(GroupOffsets {
            topic_ids,
            job: job.clone(),
            group,
            cluster,
            partitions,
        })
    }
}

impl GroupOffsets {
    pub fn name(&self) -> &str {
        self.group.name()
    }

    fn committed(&self) -> Result<Committed, ServiceError> {
        self.cluster
            .retry_a_few_times(|timeout| self.cluster.committed(timeout))
    }

    /// The different job that owns the group, if there is one.
    pub fn other_owner(&self) -> Result<Option<JobIdentity>, ServiceError> {
        Ok(self
            .committed()?
            .other_owner(&self.job, |topic| self.group.reads(topic))
            .cloned())
    }

    pub fn refusal(&self, owner: &JobIdentity) -> ServiceError {
        owned_by_another(self.name(), owner, &self.job)
    }

    pub fn partition_offsets(&self) -> Result<BTreeMap<Partition, PartitionOffsets>, ServiceError> {
        let mut stored = self.committed()?;
        let committed = stored.offsets_of(&self.partitions);
        stored.remove_stale(&self.topic_ids);
        let earliest = self.at(&Position::Earliest)?;
        let latest = self.at(&Position::Latest)?;
        let offsets_of = |partition: &Partition| {
            let committed = committed.get(partition).copied();
            (
                partition.clone(),
                PartitionOffsets {
                    committed,
                    is_stale: committed.is_some() && !stored.0.contains_key(partition),
                    earliest: earliest[partition],
                    latest: latest[partition],
                },
            )
        };
        Ok(self.partitions.iter().map(offsets_of).collect())
    }

    pub fn at(&self, position: &Position) -> Result<Offsets, ServiceError> {
        self.cluster.retry_a_few_times(|timeout| {
            self.cluster.offsets_at(&self.partitions, position, timeout)
        })
    }

    /// Makes this job the owner of all the group's offsets, and moves none.
    pub fn take_over(&self) -> Result<(), ServiceError> {
        self.cluster
            .retry_a_few_times(|timeout| self.cluster.check_stable(&self.partitions, timeout))?;
        let mut committed = self.committed()?;
        // Another tool's rewind would pass for a crash once it named this job.
        let marks = self.marks()?;
        committed.0.retain(|at, committed| {
            committed.metadata.is_some() || marks.highest(at) <= Some(committed.offset)
        });
        committed.transfer_to(&self.job);
        self.commit(&committed)
    }

    pub fn marks(&self) -> Result<GroupMarks, ServiceError> {
        self.group.read_marks(&self.partitions, &self.topic_ids)
    }

    /// All marks as they must be after a move to `offsets`. Unless `wish` says otherwise, only a move back lowers a
    /// mark: one sink may be far past the bad record that the job is to step over.
    pub fn plan_marks(
        &self,
        marks: &GroupMarks,
        offsets: &Offsets,
        wish: Option<MarkMove>,
    ) -> Result<GroupMarks, ServiceError> {
        let mut planned = marks.clone();
        if offsets.is_empty() || marks.is_empty() {
            return Ok(planned);
        }
        let mut committed = self.committed()?;
        committed.remove_stale(&self.topic_ids);
        // Another tool has begun to rewind these, or an earlier call has.
        let is_begun = |partition: &Partition| {
            committed
                .0
                .get(partition)
                .is_some_and(|at| at.metadata.is_none())
        };
        let direction = |partition: &Partition| {
            let position = match committed.0.get(partition) {
                Some(at) => self.group.resume_at(partition, Some(at.offset), marks),
                None => marks.lowest(partition),
            };
            position.map_or(Ordering::Equal, |position| {
                offsets[partition].cmp(&position)
            })
        };
        let is_rewind = offsets
            .keys()
            .any(|partition| !is_begun(partition) && direction(partition).is_lt());
        for (partition, &offset) in offsets {
            for (sink, marks) in &mut planned.0 {
                let Some(mark) = marks.get_mut(partition) else {
                    continue;
                };
                let choice = match (wish, direction(partition)) {
                    (Some(wish), _) => wish,
                    (None, _) if is_begun(partition) => MarkMove::Rewind,
                    (None, Ordering::Greater) => MarkMove::Keep,
                    // This may be a step forward that is given twice, or a rewind of the sink that is ahead.
                    (None, Ordering::Equal) if !is_rewind && *mark > offset => {
                        return Err(ServiceError::Misconfigured(format!(
                            "{partition} is at offset {offset} already, and sink {sink} has written it up to {mark}; add \
                             `--marks rewind` to write those records again, or `--marks keep` to skip them"
                        )));
                    }
                    (None, _) => MarkMove::Rewind,
                };
                *mark = match choice {
                    MarkMove::Rewind => offset,
                    MarkMove::Keep => offset.max(*mark),
                };
            }
            let resume = self.group.resume_at(partition, Some(offset), &planned);
            if let Some(mark) = resume.filter(|resume| *resume > offset) {
                return Err(ServiceError::Misconfigured(format!(
                    "the job resumes {partition} at its lowest mark, {mark}, so with `--marks keep` this move would do \
                     nothing; to fill an at-least-once sink alone, give it a job of its own"
                )));
            }
        }
        Ok(planned)
    }

    /// Moves to `offsets`, and the marks from `old` to `new`.
    ///
    /// The offsets go first, since the broker's consent shows that no copy is running. Those whose marks go back name
    /// no job until the marks have followed, so a run refuses a rewind that is half done, as it does another tool's.
    pub fn move_to(
        &self,
        offsets: &Offsets,
        old: &GroupMarks,
        new: &GroupMarks,
    ) -> Result<(), ServiceError> {
        if offsets.is_empty() {
            return Ok(());
        }
        let finished = Committed::by(&self.job, offsets, &self.topic_ids);
        let mut begun = finished.clone();
        for (partition, committed) in &mut begun.0 {
            let goes_back = |(sink, marks): (&String, &Offsets)| {
                marks.get(partition) < old.0[sink].get(partition)
            };
            if new.0.iter().any(goes_back) {
                committed.metadata = None;
            }
        }
        self.commit(&begun)?;
        self.replace_marks(old, new).map_err(|error| {
            error.within("the offsets have moved and the marks have not, so repeat the command")
        })?;
        if begun.0 != finished.0 {
            // A copy that has started meanwhile adopts the offsets by itself.
            self.try_commit(&finished)?;
        }
        Ok(())
    }

    fn replace_marks(&self, old: &GroupMarks, new: &GroupMarks) -> Result<(), ServiceError> {
        if new == old {
            return Ok(());
        }
        if self.marks()? != *old {
            return Err(ServiceError::Fatal("a copy was still writing".into()));
        }
        self.group
            .store_marks(new, &self.topic_ids, |store, marks| store.replace(marks))
    }

    /// False if the group has members.
    fn try_commit(&self, offsets: &Committed) -> Result<bool, ServiceError> {
        let deadline = Instant::now() + COMMIT_TIMEOUT;
        self.cluster
            .commit_from_outside(offsets, || Instant::now() > deadline)
    }

    /// The broker refuses this while the group has members.
    fn commit(&self, offsets: &Committed) -> Result<(), ServiceError> {
        if self.try_commit(offsets)? {
            return Ok(());
        }
        Err(ServiceError::Fatal(format!(
            "group `{}` is running, so its offsets were not changed; stop every copy first, and after a crash wait for \
             the session timeout",
            self.name()
        )))
    }
}
