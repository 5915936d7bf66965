//! Dead letters as the lines of a file.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use futures_util::future::LocalBoxFuture;

use crate::error::ServiceError;
use crate::sink::{Buffering, Changes, Chunk, Encoder, Outcome, Sink, Writer};
use crate::value::{Arena, RecordError, Row};

/// Appends to the file, or writes to stderr where there is none.
pub struct LetterFile(pub Option<PathBuf>);

impl Sink for LetterFile {
    fn describe(&self) -> Vec<String> {
        vec![
            self.0
                .as_ref()
                .map_or("are written to stderr".to_owned(), |path| {
                    format!("are appended to {}", path.display())
                }),
        ]
    }

    fn changes(&self) -> Changes {
        Changes::Shown
    }

    fn buffering(&self) -> Buffering {
        Buffering {
            rows: 0,
            interval: None,
            max_retries: 0,
        }
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(Self(None))
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        let file = self.0.as_deref().map_or_else(
            || io::stderr().as_fd().try_clone_to_owned().map(File::from),
            open_to_append,
        );
        let failure = |error| {
            ServiceError::Misconfigured(format!(
                "cannot open {}: {error}",
                self.0.clone().unwrap_or_default().display()
            ))
        };
        Box::pin(std::future::ready(
            file.map(|file| Box::new(Appender(file)) as Box<dyn Writer>)
                .map_err(failure),
        ))
    }
}

impl Encoder for LetterFile {
    fn encode(&self, _: Row<'_>, _: &Arena, _: &mut Vec<u8>) -> Result<usize, RecordError> {
        Err(RecordError::new("a dead-letter file takes no rows"))
    }
}

fn open_to_append(path: &Path) -> io::Result<File> {
    let mut file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        // A crash may have left half a line, which must not swallow the next letter.
        let mut last = [b'\n'];
        file.read_at(&mut last, metadata.len().saturating_sub(1))?;
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        // A new file is durable only once its folder is.
        File::open(path.canonicalize()?.parent().unwrap_or(path))?.sync_all()?;
    }
    Ok(file)
}

struct Appender(File);

impl Appender {
    fn append(&mut self, chunks: &[Chunk]) -> io::Result<()> {
        // One write, so that copies which share the file do not mix their lines.
        let lines: Vec<&[u8]> = chunks
            .iter()
            .flat_map(Chunk::rows)
            .flat_map(|letter| [letter.body, b"\n"])
            .collect();
        self.0.write_all(&lines.concat())?;
        if self.0.metadata()?.is_file() {
            self.0.sync_data()
        } else {
            Ok(())
        }
    }
}

impl Writer for Appender {
    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        let written = self
            .append(chunks)
            .map_err(|error| ServiceError::Fatal(format!("cannot write: {error}")));
        Box::pin(std::future::ready(
            written.map(|()| Outcome::Durable(Vec::new())),
        ))
    }
}
