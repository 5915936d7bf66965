//! Dead letters as the lines of a file.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use futures_util::future::LocalBoxFuture;

use crate::error::ServiceError;
use crate::sink::{Buffering, Chunk, Outcome, Output, Writer};

/// How often one flush follows a file that keeps being rotated.
const MAX_WRITES: usize = 10;

/// Appends to the file, or writes to stderr where there is none.
pub struct LetterFile(pub Option<PathBuf>);

impl Output for LetterFile {
    fn describe(&self) -> Vec<String> {
        vec![
            self.0
                .as_ref()
                .map_or("are written to stderr".to_owned(), |path| {
                    format!("are appended to {}", path.display())
                }),
        ]
    }

    fn buffering(&self) -> Buffering {
        Buffering {
            rows: 0,
            interval: None,
            max_retries: 0,
        }
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        let file = self.0.as_deref().map_or_else(
            || io::stderr().as_fd().try_clone_to_owned().map(File::from),
            open_to_append,
        );
        let cannot_open = |error| {
            ServiceError::Misconfigured(format!(
                "cannot open {}: {error}",
                self.0.clone().unwrap_or_default().display()
            ))
        };
        let path = self.0.clone();
        let writer = file.map(|file| Box::new(Appender { file, path }) as Box<dyn Writer>);
        Box::pin(std::future::ready(writer.map_err(cannot_open)))
    }
}

fn open_to_append(path: &Path) -> io::Result<File> {
    let mut file = File::options()
        .read(true)
        .append(true)
        .create(true)
        // Letters hold whole records.
        .mode(0o600)
        .open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        // A crash may have left half a line, which must not swallow the next letter.
        let mut last = *b"\n";
        file.read_at(&mut last, metadata.len().saturating_sub(1))?;
        if last != *b"\n" {
            file.write_all(b"\n")?;
        }
        // A new file is durable only once its folder is.
        File::open(path.canonicalize()?.parent().unwrap_or(path))?.sync_all()?;
    }
    Ok(file)
}

struct Appender {
    file: File,
    path: Option<PathBuf>,
}

impl Appender {
    fn append(&mut self, chunks: &[Chunk]) -> io::Result<()> {
        // One write, so that copies which share the file do not mix their lines.
        let lines: Vec<&[u8]> = chunks
            .iter()
            .flat_map(Chunk::rows)
            .flat_map(|letter| [letter.body, b"\n"])
            .collect();
        let lines = lines.concat();
        if !self.file.metadata()?.is_file() {
            return self.file.write_all(&lines);
        }
        self.follow_path()?;
        // Whoever takes the file away during the write may have read it already, so the new file gets the letters too.
        for _ in 0..MAX_WRITES {
            self.file.write_all(&lines)?;
            self.file.sync_data()?;
            if !self.follow_path()? {
                return Ok(());
            }
        }
        Err(io::Error::other("the file is replaced during every write"))
    }

    /// Opens the path anew if the open file has been moved, removed or replaced, and says whether it did.
    fn follow_path(&mut self) -> io::Result<bool> {
        let Some(path) = &self.path else {
            return Ok(false);
        };
        let open = self.file.metadata()?;
        let is_open = |named: Metadata| named.dev() == open.dev() && named.ino() == open.ino();
        if path.metadata().is_ok_and(is_open) {
            return Ok(false);
        }
        self.file = open_to_append(path)
            .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
        tracing::info!(file = %path.display(), "the dead-letter file was moved or removed, and is opened anew");
        Ok(true)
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
