//! A lookup table in a file of JSON lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use crate::connector::LookupConnector;
use crate::error::ServiceError;
use crate::format::{JsonReader, Leniency, objects};
use crate::lookup::{
    self, Comparison, Lookup, LookupError, Mode, Policy, Session, Table, TableInfo, TableRow,
    Visit, exact_number,
};
use crate::plan;
use crate::settings::{Kind, Opt, OptionSet};
use crate::value::{Arena, Cell, Field, RecordError, Rows, Type, read};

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
            &[PATH, FORMAT, lookup::options::CACHE_TYPE.default("ALL")],
            lookup::options::OPTIONS,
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
            Policy::read(lookup, options, environment)?,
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

    /// Broken JSON fails the whole scan, since it may be a file that is half written. So does a key that cannot be read,
    /// since nobody can tell which records it should have matched.
    fn scan(&mut self, visit: &mut Visit) -> Result<(), LookupError> {
        let unreadable =
            |error| LookupError::Unreadable(format!("cannot read {}: {error}", self.name));
        let keys = KeyReader::new(&self.keys);
        let columns = JsonReader::new(&self.columns, Leniency::default());
        let mut key = vec![Cell::Null; self.keys.len()];
        let mut cells = vec![Cell::Null; self.columns.len()];
        let mut lines = self.open().map_err(unreadable)?;
        let mut line = Vec::new();
        let mut arena = Arena::default();
        for number in 1_u64.. {
            line.clear();
            let length = io::Read::take(&mut lines, MAX_LINE_BYTES)
                .read_until(b'\n', &mut line)
                .map_err(unreadable)?;
            let located =
                |error: RecordError| error.within(format_args!("{} line {number}", self.name));
            let broken = |error| {
                LookupError::Unreadable(format!(
                    "{}; each line must hold one JSON object, with a key of the declared type",
                    located(error).cause()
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
                cells.fill(Cell::Null);
                keys.read(object, &mut key, &mut arena)?;
                if visited.is_ok() {
                    let read = columns.read_object(object, &mut cells, &mut arena);
                    visited = visit(TableRow {
                        key: &key,
                        cells: read.map(|()| cells.as_slice()).map_err(located),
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
        Ok(())
    }

    fn fetch(&mut self, _: &Rows, _: &Arena, visit: &mut Visit) -> Result<(), LookupError> {
        self.scan(visit)
    }

    fn try_fetch(&mut self) -> Result<(), LookupError> {
        self.scan(&mut |_| Ok(()))
    }
}

/// Reads a line's key. A number that its declared type cannot hold exactly is NULL, since no key equals it.
struct KeyReader<'a> {
    fields: &'a [Field],
    /// Reads the exact numbers as text.
    json: JsonReader,
}

impl<'a> KeyReader<'a> {
    fn new(fields: &'a [Field]) -> Self {
        let mut as_text = fields.to_vec();
        for field in as_text
            .iter_mut()
            .filter(|field| exact_scale(&field.ty).is_some())
        {
            field.ty = Type::STRING;
        }
        Self {
            fields,
            json: JsonReader::new(&as_text, Leniency::default()),
        }
    }

    fn read(&self, object: &str, key: &mut [Cell], arena: &mut Arena) -> Result<(), RecordError> {
        key.fill(Cell::Null);
        self.json.read_object(object, key, arena)?;
        for (cell, Field { name, ty }) in key.iter_mut().zip(self.fields) {
            let (Cell::Text(range), Some(scale)) = (*cell, exact_scale(ty)) else {
                continue;
            };
            let text = arena.text(range).to_owned();
            let value = read::from_text(&text, ty, arena);
            *cell = match exact_number(&text) {
                Some(number) if number.scale() <= scale => value.unwrap_or(Cell::Null),
                Some(_) => Cell::Null,
                None => value.map_err(|error| error.in_column(name, ty, &text))?,
            };
        }
        Ok(())
    }
}

/// The digits after the point, if `ty` is an exact number.
fn exact_scale(ty: &Type) -> Option<u8> {
    match ty {
        Type::Decimal { scale, .. } => Some(*scale),
        _ => ty.is_integer().then_some(0),
    }
}
