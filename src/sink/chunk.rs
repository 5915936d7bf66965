use std::ops::Range;
use std::sync::Arc;

use crate::delivery::Batch;
use crate::value::{RecordError, RowTag};

/// The encoded rows that some records of one batch gave for one sink.
#[derive(Debug)]
pub struct Chunk {
    batch: Arc<Batch>,
    records: Range<u32>,
    bytes: Vec<u8>,
    rows: Vec<Bounds>,
}

#[derive(Clone, Copy, Debug)]
struct Bounds {
    tag: RowTag,
    start: u32,
    key_end: u32,
    end: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct EncodedRow<'a> {
    pub tag: RowTag,
    pub key: &'a [u8],
    pub body: &'a [u8],
}

impl Chunk {
    pub fn new(batch: Arc<Batch>, records: Range<u32>, expected_bytes: usize) -> Self {
        Self {
            rows: Vec::with_capacity(records.len()),
            bytes: Vec::with_capacity(expected_bytes),
            batch,
            records,
        }
    }

    /// Adds the row that `encode` appends, unless it fails. `encode` returns the length of the key.
    #[inline]
    pub fn push(
        &mut self,
        tag: RowTag,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<usize, RecordError>,
    ) -> Result<(), RecordError> {
        let start = self.bytes.len();
        let key_length = encode(&mut self.bytes).inspect_err(|_| self.bytes.truncate(start))?;
        self.rows.push(Bounds {
            tag,
            start: start as u32,
            key_end: (start + key_length) as u32,
            end: self.bytes.len() as u32,
        });
        Ok(())
    }

    pub fn batch(&self) -> &Arc<Batch> {
        &self.batch
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The bytes that it takes.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(self.rows.as_slice())
    }

    /// About the bytes of its records, which are kept until it is durable.
    pub fn records_size(&self) -> usize {
        self.batch.size_of(&self.records)
    }

    /// All keys and bodies, one after another.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = EncodedRow<'_>> + DoubleEndedIterator {
        self.rows.iter().map(
            |&Bounds {
                 tag,
                 start,
                 key_end,
                 end,
             }| EncodedRow {
                tag,
                key: &self.bytes[start as usize..key_end as usize],
                body: &self.bytes[key_end as usize..end as usize],
            },
        )
    }

    /// Whether this copy still owns the partition of every row. A writer asks just before it commits.
    pub fn is_held(&self) -> bool {
        self.batch
            .runs(self.records.clone())
            .all(|(lease, records)| {
                let first = self
                    .rows
                    .partition_point(|row| row.tag.record < records.start);
                lease.is_held()
                    || self
                        .rows
                        .get(first)
                        .is_none_or(|row| row.tag.record >= records.end)
            })
    }

    /// Keeps at most `rows` rows, and returns the rest. A record's rows stay together, unless they alone are more.
    pub fn split_off(&mut self, rows: usize) -> Self {
        let record = self.rows[rows].tag.record;
        let kept = match self.rows.partition_point(|row| row.tag.record < record) {
            0 => rows,
            whole_records => whole_records,
        };
        let shift = self.rows[kept].start;
        let shifted = |row: Bounds| Bounds {
            tag: row.tag,
            start: row.start - shift,
            key_end: row.key_end - shift,
            end: row.end - shift,
        };
        let rest = Self {
            batch: Arc::clone(&self.batch),
            records: record..self.records.end,
            bytes: self.bytes.split_off(shift as usize),
            rows: self.rows.drain(kept..).map(shifted).collect(),
        };
        self.records.end = self.rows[kept - 1].tag.record + 1;
        rest
    }

    /// Keeps the rows of the records for which `keep` is true.
    pub fn retain(&mut self, keep: impl Fn(&Batch, u32) -> bool) {
        let mut length = 0;
        self.rows.retain_mut(|row| {
            let kept = keep(&self.batch, row.tag.record);
            if kept {
                self.bytes
                    .copy_within(row.start as usize..row.end as usize, length as usize);
                let shift = row.start - length;
                *row = Bounds {
                    tag: row.tag,
                    start: length,
                    key_end: row.key_end - shift,
                    end: row.end - shift,
                };
                length = row.end;
            }
            kept
        });
        self.bytes.truncate(length as usize);
    }
}
