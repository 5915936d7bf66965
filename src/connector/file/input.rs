//! Records from the lines of files, for `try`. A line's offset is its number from 0.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use crate::delivery::{Batcher, Checkpoint, Partition, Record, TablesOfTopic};
use crate::error::ServiceError;
use crate::format::MAX_PAYLOAD_BYTES;
use crate::source::Source;

const TURN: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Input {
    /// What the file stands for. No two inputs share one.
    pub topic: String,
    /// `-` is stdin.
    pub path: PathBuf,
    /// The plan's sources that read it.
    pub tables: Vec<usize>,
}

/// Read one after another.
pub struct Inputs(pub Vec<Input>);

impl Source for Inputs {
    fn name(&self) -> &str {
        "input"
    }

    fn tables_of_topic(&self) -> TablesOfTopic {
        let inputs = self.0.clone();
        Arc::new(move |topic| {
            inputs
                .iter()
                .find(|input| input.topic == topic)
                .map(|input| input.tables.clone())
                .unwrap_or_default()
        })
    }

    fn run(self: Box<Self>, mut batcher: Batcher) -> Result<(), ServiceError> {
        let read = self.0.iter().try_for_each(|input| {
            let failure = |error| {
                ServiceError::Misconfigured(format!(
                    "cannot read {}: {error}",
                    input.path.display()
                ))
            };
            input.feed(&mut batcher).map_err(failure)
        });
        while !batcher.drain(Instant::now() + TURN)
            && batcher
                .shutdown()
                .drain_deadline()
                .is_none_or(|deadline| Instant::now() < deadline)
        {}
        read
    }
}

impl Input {
    fn feed(&self, batcher: &mut Batcher) -> io::Result<()> {
        let file: Box<dyn Read + Send> = if self.path.as_os_str() == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        };
        // A read from a terminal or a pipe can block for good, and must not keep the run from stopping.
        let (sender, blocks) = sync_channel(1);
        let reader = std::thread::spawn(move || read_lines(file, &sender));
        let slot = batcher.assign(
            Partition {
                topic: self.topic.as_str().into(),
                number: 0,
            },
            Checkpoint::at(0),
        );
        let mut offset = 0;
        while !batcher.shutdown().is_requested() {
            match batcher
                .wait_for_room(TURN)
                .then(|| blocks.recv_timeout(TURN))
            {
                Some(Ok(block)) => {
                    let (timestamp, mut start) = (Some(chrono::Utc::now().timestamp_millis()), 0);
                    for end in memchr::memchr_iter(b'\n', &block) {
                        let line = &block[start..end];
                        let line = line.strip_suffix(b"\r").unwrap_or(line);
                        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
                        batcher.push(
                            slot,
                            &Record {
                                offset,
                                payload: Some(line),
                                timestamp,
                                ..Record::default()
                            },
                        );
                        (offset, start) = (offset + 1, end + 1);
                    }
                    batcher.dispatch();
                }
                Some(Err(RecvTimeoutError::Disconnected)) => {
                    return reader.join().unwrap_or(Ok(()));
                }
                Some(Err(RecvTimeoutError::Timeout)) | None => {}
            }
        }
        Ok(())
    }
}

/// Sends blocks of whole lines. Of a line past the limit it keeps just enough to be refused.
fn read_lines(file: impl Read, blocks: &SyncSender<Vec<u8>>) -> io::Result<()> {
    let mut file = BufReader::with_capacity(256 << 10, file);
    loop {
        let mut block = file.fill_buf()?.to_vec();
        file.consume(block.len());
        if block.last().is_some_and(|last| *last != b'\n') {
            (&mut file)
                .take(MAX_PAYLOAD_BYTES as u64 + 8)
                .read_until(b'\n', &mut block)?;
        }
        if block.last().is_some_and(|last| *last != b'\n') {
            file.skip_until(b'\n')?;
            block.push(b'\n');
        }
        if block.is_empty() || blocks.send(block).is_err() {
            return Ok(());
        }
    }
}
