//! The chunks of one flush that are not durable yet. No I/O.

use tokio::sync::oneshot;

use crate::sink::{Chunk, Refusal};
use crate::value::RecordError;

/// A chunk's refused records. All its other rows are durable, or, where a refusal stops the run, those before the first.
pub type ChunkAck = Vec<(u32, RecordError)>;

pub struct Flush {
    chunks: Vec<Chunk>,
    /// For each chunk, the index of its reply. The parts of a chunk that was split share one.
    owners: Vec<usize>,
    replies: Vec<Reply>,
}

struct Reply {
    sender: Option<oneshot::Sender<ChunkAck>>,
    refused: ChunkAck,
}

impl Flush {
    pub fn new(chunks: Vec<(Chunk, oneshot::Sender<ChunkAck>)>) -> Self {
        let (chunks, senders): (Vec<_>, Vec<_>) = chunks.into_iter().unzip();
        let reply = |sender| Reply {
            sender: Some(sender),
            refused: Vec::new(),
        };
        Self {
            owners: (0..chunks.len()).collect(),
            replies: senders.into_iter().map(reply).collect(),
            chunks,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Drops the rows of partitions that are no longer held, and acknowledges the first chunks if nothing is left of them.
    pub fn drop_lost_rows(&mut self) {
        self.chunks.iter_mut().for_each(Chunk::drop_lost_rows);
        self.acknowledge(
            self.chunks
                .iter()
                .take_while(|chunk| chunk.is_empty())
                .count(),
        );
    }

    /// The first chunks, with at most `max_rows` rows in all. A first chunk that has more is split.
    pub fn next_write(&mut self, max_rows: usize) -> &[Chunk] {
        if self.chunks[0].len() > max_rows {
            let rest = self.chunks[0].split_off(max_rows);
            self.chunks.insert(1, rest);
            self.owners.insert(1, self.owners[0]);
        }
        &self.chunks[..Chunk::count_within(&self.chunks, max_rows)]
    }

    /// Takes the refused records out. Where a refusal stops the run, all that follows the first goes too.
    pub fn set_aside(&mut self, refusals: Vec<Refusal>, stops_at_refusal: bool) {
        if refusals.is_empty() {
            return;
        }
        for Refusal {
            chunk,
            record,
            error,
        } in refusals
        {
            self.replies[self.owners[chunk]]
                .refused
                .push((record, error));
        }
        for reply in &mut self.replies {
            reply.refused.sort_by_key(|(record, _)| *record);
        }
        for (chunk, owner) in self.chunks.iter_mut().zip(&self.owners) {
            let refused = &self.replies[*owner].refused;
            match refused.first() {
                None => {}
                Some((first, _)) if stops_at_refusal => chunk.retain(|_, record| record < *first),
                Some(_) => chunk.retain(|_, record| {
                    refused
                        .binary_search_by_key(&record, |(known, _)| *known)
                        .is_err()
                }),
            }
        }
        if stops_at_refusal
            && let Some(last) = self
                .replies
                .iter()
                .position(|reply| !reply.refused.is_empty())
        {
            let kept = self.owners.partition_point(|owner| *owner <= last);
            self.chunks.truncate(kept);
            self.owners.truncate(kept);
        }
    }

    /// Takes the first `count` chunks as durable, and returns their number of rows.
    pub fn acknowledge(&mut self, count: usize) -> usize {
        let count = count.min(self.chunks.len());
        let rows = self.chunks.drain(..count).map(|chunk| chunk.len()).sum();
        let unfinished = self.owners.get(count).copied();
        for owner in self
            .owners
            .drain(..count)
            .filter(|owner| Some(*owner) != unfinished)
        {
            let reply = &mut self.replies[owner];
            if let Some(sender) = reply.sender.take() {
                let _ = sender.send(std::mem::take(&mut reply.refused));
            }
        }
        rows
    }
}
