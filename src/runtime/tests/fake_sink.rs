//! An output that misbehaves by a seed, and keeps what it has really written.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::LocalBoxFuture;

use crate::error::ServiceError;
use crate::schema::{Destination, EventOrigin, TableSchema};
use crate::sink::{
    Binding, Buffering, Changes, Chunk, Encoder, Guarantee, Outcome, Output, Refusal, Sink, Target,
    Writer,
};
use crate::value::{Arena, Cell, RecordError, Row};

/// A row as its partition, its record's offset, and its number within the record.
pub type WrittenRow = (i32, i64, i64);

#[derive(Clone)]
pub struct Behaviour {
    pub buffering: Buffering,
    /// Each write takes up to this long.
    pub delay: Duration,
    /// Of the writes that fail, half have written their rows.
    pub failure_rate: f32,
    /// Whether the rows of the record at an offset are refused.
    pub refuses: fn(i64) -> bool,
    /// A write of more rows always fails, as one does that is too slow for a transaction.
    pub capacity: usize,
    /// The bytes of an encoded row, at least.
    pub row_bytes: usize,
    pub guarantee: Guarantee,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            buffering: Buffering {
                rows: 0,
                interval: None,
                max_retries: 0,
            },
            delay: Duration::ZERO,
            failure_rate: 0.0,
            refuses: |_| false,
            capacity: usize::MAX,
            row_bytes: 0,
            guarantee: Guarantee::AtLeastOnce,
        }
    }
}

#[derive(Default)]
pub struct Written {
    pub rows: Vec<WrittenRow>,
    pub writes: usize,
    /// For each partition, the offset below which an exactly-once sink drops rows.
    pub marks: BTreeMap<i32, i64>,
}

#[derive(Clone)]
pub struct FakeSink {
    behaviour: Behaviour,
    rng: Rng,
    max_rows: usize,
    pub written: Arc<Mutex<Written>>,
    /// Where a transaction's dead letters go.
    letters: Option<Arc<Mutex<Written>>>,
}

impl FakeSink {
    pub fn new(behaviour: Behaviour, seed: u64) -> Self {
        Self {
            behaviour,
            rng: Rng::with_seed(seed),
            max_rows: usize::MAX,
            written: Arc::default(),
            letters: None,
        }
    }

    pub fn with_letters_in(&self, letters: &Self) -> Self {
        Self {
            letters: Some(Arc::clone(&letters.written)),
            ..self.clone()
        }
    }

    async fn attempt(&mut self, chunks: &[Chunk]) -> Result<Outcome, ServiceError> {
        tokio::time::sleep(self.behaviour.delay.mul_f32(self.rng.f32())).await;
        let outage = || Err(ServiceError::Outage("away".into()));
        let mut rows = Vec::new();
        let mut letters = Vec::new();
        let mut refusals = Vec::new();
        let marks = self.written.lock().unwrap().marks.clone();
        for (index, chunk) in chunks.iter().enumerate() {
            for row in chunk.rows() {
                let record = row.tag.record;
                let offset = chunk.batch().record(record).offset;
                let number = row.key.try_into().map_or(0, i64::from_ne_bytes);
                let partition = chunk.batch().lease(record).partition.number;
                if marks.get(&partition).is_some_and(|mark| offset < *mark) {
                    continue;
                }
                if self.letters.is_some() && chunk.target() == Target::DeadLetters {
                    letters.push((partition, offset, number));
                    continue;
                }
                rows.push((partition, offset, number));
                if (self.behaviour.refuses)(offset) {
                    refusals.push(Refusal {
                        chunk: index,
                        record,
                        error: RecordError::refused("refused"),
                    });
                }
            }
        }
        if rows.len() > self.behaviour.capacity {
            self.max_rows = rows.len() / 2;
            return outage();
        }
        if !refusals.is_empty() || !chunks.iter().all(Chunk::is_held) {
            return Ok(Outcome::RolledBack(refusals));
        }
        let fails = self.rng.f32() < self.behaviour.failure_rate;
        if !fails || self.rng.bool() {
            let mut written = self.written.lock().unwrap();
            written.rows.extend(rows);
            written.writes += 1;
            if let Some(written) = &self.letters {
                written.lock().unwrap().rows.extend(letters);
            }
            if self.guarantee() == Guarantee::ExactlyOnce {
                for (lease, offsets) in chunks.iter().flat_map(Chunk::progress) {
                    let mark = written.marks.entry(lease.partition.number).or_default();
                    *mark = offsets.end.max(*mark);
                }
            }
        }
        if fails {
            outage()
        } else {
            Ok(Outcome::Durable(Vec::new()))
        }
    }
}

impl Output for FakeSink {
    fn describe(&self) -> Vec<String> {
        Vec::new()
    }

    fn buffering(&self) -> Buffering {
        self.behaviour.buffering
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        Box::pin(async { Ok(Box::new(self.clone()) as Box<dyn Writer>) })
    }
}

impl Sink for FakeSink {
    fn changes(&self) -> Changes {
        Changes::Shown
    }

    fn guarantee(&self) -> Guarantee {
        self.behaviour.guarantee
    }

    fn bind<'a>(
        &'a self,
        _: &'a Destination,
        _: &'a TableSchema,
        _: Option<&'a EventOrigin>,
    ) -> LocalBoxFuture<'a, Result<Binding, ServiceError>> {
        Box::pin(async { Ok(Binding::Ready(Box::new(self.clone()))) })
    }
}

/// A row has one cell: its number within its record.
impl Encoder for FakeSink {
    fn encode(&self, row: Row<'_>, _: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        let &[Cell::Int(number)] = row.cells else {
            panic!("unexpected row {row:?}")
        };
        out.extend(number.to_ne_bytes());
        out.resize(out.len() + self.behaviour.row_bytes, 0);
        Ok(size_of::<i64>())
    }
}

impl Writer for FakeSink {
    fn max_rows(&self) -> usize {
        self.max_rows
    }

    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        Box::pin(self.attempt(chunks))
    }
}
