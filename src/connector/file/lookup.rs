//! A lookup table in a file of JSON lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::connector::LookupConnector;
use crate::error::ServiceError;
use crate::format::{JsonReader, Leniency, objects};
use crate::lookup::{
    Comparison, Lookup, LookupError, Mode, Policy, Session, Table, TableInfo, TableRow, Visit,
    policy,
};
use crate::plan;
use crate::settings::{Kind, Opt, OptionSet};
use crate::value::{Arena, Cell, Field, RecordError, Rows};

const PATH: Opt = Opt::new(
    "path",
    Kind::Text,
    "The file, with one JSON object a line. It may start with `file://`.",
);
const FORMAT: Opt =
    Opt::new("format", Kind::Choice(&["json"]), "The file's format.").default("json");

const MAX_LINE_BYTES: u64 = 64 << 20;

pub const FILESYSTEM: LookupConnector = LookupConnector {
    names: &["filesystem"],
    option_set: OptionSet {
        options: &[
            &[PATH, FORMAT, policy::CACHE_TYPE.default("ALL")],
            policy::OPTIONS,
        ],
        no_effect: &["json.timestamp-format.standard"],
    },
    configure: |lookup, options, environment| {
        let path: String = options.get(&PATH)?;
        let path = path.strip_prefix("file://").unwrap_or(&path);
        if path.contains("://") {
            return Err(options.error(&PATH, "`path` must name a local file"));
        }
        let table = JsonLines::new(lookup, Content::File(path.into()), &Comparison::Exact);
        Ok(Lookup::new(
            lookup,
            table,
            Policy::read(options, environment)?,
        ))
    },
};

/// A file that stands in for the table, whatever its connector.
pub fn from_path(lookup: &plan::Lookup, path: &Path) -> Lookup {
    stand_in(lookup, Content::File(path.to_owned()))
}

/// JSON lines that stand in for the table, whatever its connector.
pub fn from_text(lookup: &plan::Lookup, text: &'static str) -> Lookup {
    stand_in(lookup, Content::BuiltIn(text))
}

fn stand_in(lookup: &plan::Lookup, content: Content) -> Lookup {
    let names_db2 =
        |value: &str| value.eq_ignore_ascii_case("db2-x") || value.starts_with("jdbc:db2:");
    let is_db2 = lookup
        .table
        .options
        .iter()
        .any(|setting| names_db2(&setting.value));
    let text = if is_db2 {
        Comparison::Unpadded
    } else {
        Comparison::Exact
    };
    Lookup::new(
        lookup,
        JsonLines::new(lookup, content, &text),
        Policy::load_once(),
    )
}

#[derive(Clone)]
enum Content {
    File(PathBuf),
    BuiltIn(&'static str),
}

#[derive(Clone)]
struct JsonLines {
    content: Content,
    name: String,
    keys: Vec<Field>,
    columns: Vec<Field>,
    info: TableInfo,
}

impl JsonLines {
    /// `text` is how text keys are compared.
    fn new(lookup: &plan::Lookup, content: Content, text: &Comparison) -> Self {
        let keys = lookup.fields(&lookup.keys);
        let comparison = |key: &Field| {
            if key.ty.is_text() {
                text.clone()
            } else {
                Comparison::Exact
            }
        };
        let name = match &content {
            Content::File(path) => path.display().to_string(),
            Content::BuiltIn(_) => "the built-in table".to_owned(),
        };
        let facts = vec![format!("{name} can be read")];
        let info = TableInfo {
            comparisons: keys.iter().map(comparison).collect(),
            facts,
            warnings: Vec::new(),
        };
        Self {
            content,
            name,
            keys,
            columns: lookup.fields(&lookup.columns),
            info,
        }
    }

    fn open(&self) -> io::Result<Box<dyn BufRead>> {
        Ok(match &self.content {
            Content::File(path) => Box::new(BufReader::with_capacity(1 << 16, File::open(path)?)),
            Content::BuiltIn(text) => Box::new(text.as_bytes()),
        })
    }
}

impl Table for JsonLines {
    fn describe(&self, _: Mode) -> Vec<String> {
        vec![format!("JSON lines from {}", self.name)]
    }

    fn connect(&self) -> Result<Box<dyn Session>, LookupError> {
        Ok(Box::new(self.clone()))
    }
}

impl Session for JsonLines {
    fn info(&self) -> &TableInfo {
        &self.info
    }

    /// Broken JSON fails the whole scan, since it may be a file that is half written.
    fn scan(&mut self, visit: &mut Visit) -> Result<(), LookupError> {
        let unreadable =
            |error| LookupError::Unreadable(format!("cannot read {}: {error}", self.name));
        let [syntax, keys, columns] = [&[][..], &self.keys, &self.columns]
            .map(|fields| JsonReader::new(fields, Leniency::default()));
        let (mut key, mut cells) = (
            vec![Cell::Null; self.keys.len()],
            vec![Cell::Null; self.columns.len()],
        );
        let (mut lines, mut line, mut arena) = (
            self.open().map_err(unreadable)?,
            Vec::new(),
            Arena::default(),
        );
        let (mut bad_keys, mut first_bad_key) = (0, None);
        for number in 1_u64.. {
            line.clear();
            let length = io::Read::take(&mut lines, MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .map_err(unreadable)?;
            let located =
                |error: RecordError| error.within(format_args!("{} line {number}", self.name));
            let broken = |error| {
                LookupError::Unreadable(format!(
                    "{}; each line must hold one JSON object",
                    located(error)
                ))
            };
            match length as u64 {
                0 => break,
                MAX_LINE_BYTES => {
                    return Err(broken(RecordError::new(
                        "it is longer than the limit of 64 MiB",
                    )));
                }
                _ => {}
            }
            let text = JsonReader::text(&line).map_err(broken)?;
            let mut visited: Result<(), ServiceError> = Ok(());
            let read = |object| {
                arena.clear();
                key.fill(Cell::Null);
                cells.fill(Cell::Null);
                if let Err(error) = keys.read_object(object, &mut key, &mut arena) {
                    syntax.read_object(object, &mut [], &mut arena)?;
                    bad_keys += 1;
                    first_bad_key.get_or_insert_with(|| located(error));
                } else if visited.is_ok() {
                    let cells = columns
                        .read_object(object, &mut cells, &mut arena)
                        .map(|()| cells.as_slice());
                    visited = visit(TableRow {
                        key: &key,
                        cells: cells.map_err(located),
                        arena: &arena,
                    });
                }
                Ok(())
            };
            if !text.is_empty() {
                objects(text, read).map_err(broken)?;
            }
            visited?;
        }
        if let Some(error) = first_bad_key {
            tracing::warn!(
                "rows whose key cannot be read match nothing ({bad_keys} in all): {error}"
            );
        }
        Ok(())
    }

    fn fetch(&mut self, _: &Rows, _: &Arena, visit: &mut Visit) -> Result<(), LookupError> {
        self.scan(visit)
    }

    fn try_fetch(&mut self) -> Result<(), LookupError> {
        self.scan(&mut |_| Ok(()))
    }
}
