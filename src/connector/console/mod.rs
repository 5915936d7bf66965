//! Sinks that print: `stream-x`, `print`, `values` and `blackhole`.

mod boxes;
mod flink;
mod labelled;

use std::io::{IsTerminal, Write};

use boxes::Boxes;
use flink::FlinkLines;
use futures_util::future::LocalBoxFuture;
use labelled::Labelled;

use super::{Connector, SinkConnector};
use crate::error::ServiceError;
use crate::format::JsonWriter;
use crate::plan::Environment;
use crate::schema::{Column, Destination, EventOrigin, TableSchema};
use crate::settings::{Kind, Opt, OptionSet};
use crate::sink::{Binding, Buffering, Changes, Chunk, Encoder, Outcome, Output, Sink, Writer};
use crate::telemetry::PROGRESS;
use crate::value::json::Style;
use crate::value::{Arena, Field, RecordError, Row, RowKind};

const PRINT: Opt = Opt::new("print", Kind::Flag, "`false` discards the rows.").default("true");
const IDENTIFIER: Opt = Opt::new(
    "print-identifier",
    Kind::Text,
    "Printed in front of each row.",
);
const STANDARD_ERROR: Opt =
    Opt::new("standard-error", Kind::Flag, "Prints to stderr.").default("false");
const VALUES_PRINT: Opt = Opt::new("print.enabled", Kind::Flag, PRINT.doc).default("true");
const VALUES_STANDARD_ERROR: Opt =
    Opt::new("sink.print.standard-error", Kind::Flag, STANDARD_ERROR.doc).default("false");

pub const STREAM: SinkConnector = Connector {
    names: &["stream-x"],
    option_set: OptionSet {
        options: &[&[PRINT]],
        no_effect: &["sink.parallelism", "number-of-rows", "rows-per-second"],
    },
    configure: |_, options, environment| {
        Ok(Box::new(Console::new(
            if options.get(&PRINT)? {
                Form::Boxes
            } else {
                Form::Nothing
            },
            environment,
        )))
    },
};

pub const FLINK_PRINT: SinkConnector = Connector {
    names: &["print"],
    option_set: OptionSet {
        options: &[&[IDENTIFIER, STANDARD_ERROR]],
        no_effect: &["sink.parallelism"],
    },
    configure: |_, options, environment| {
        let prefix = options
            .maybe::<String>(&IDENTIFIER)?
            .map(|identifier| format!("{identifier}> "))
            .unwrap_or_default();
        Ok(Box::new(Console {
            to_stderr: options.get(&STANDARD_ERROR)?,
            ..Console::new(Form::Flink(prefix), environment)
        }))
    },
};

/// Flink CDC's sink for trying a pipeline out.
pub const VALUES: SinkConnector = Connector {
    names: &["values"],
    option_set: OptionSet {
        options: &[&[VALUES_PRINT, VALUES_STANDARD_ERROR]],
        no_effect: &["materialized.in.memory", "sink.api"],
    },
    configure: |_, options, environment| {
        let form = match options.get(&VALUES_PRINT)? {
            true => Form::Flink(String::new()),
            false => Form::Nothing,
        };
        Ok(Box::new(Console {
            to_stderr: options.get(&VALUES_STANDARD_ERROR)?,
            ..Console::new(form, environment)
        }))
    },
};

pub const BLACKHOLE: SinkConnector = Connector {
    names: &["blackhole"],
    option_set: OptionSet {
        options: &[],
        no_effect: &["sink.parallelism"],
    },
    configure: |_, _, environment| Ok(Box::new(Console::new(Form::Nothing, environment))),
};

/// Prints any table's rows, whatever its own connector is.
pub fn preview(environment: &Environment) -> Box<dyn Sink> {
    Box::new(Console::new(Form::Boxes, environment))
}

struct Console {
    form: Form,
    to_stderr: bool,
}

#[derive(Clone, PartialEq)]
enum Form {
    Boxes,
    Flink(String),
    Json,
    Nothing,
}

impl Console {
    fn new(form: Form, environment: &Environment) -> Self {
        Self {
            form: if environment.prints_json && form != Form::Nothing {
                Form::Json
            } else {
                form
            },
            to_stderr: false,
        }
    }

    fn encoder(&self, fields: Vec<Field>) -> Box<dyn Encoder> {
        match &self.form {
            Form::Boxes => Box::new(Boxes::new(&fields)),
            Form::Flink(prefix) => Box::new(FlinkLines {
                prefix: prefix.clone(),
                fields,
            }),
            Form::Json => Box::new(JsonLines(JsonWriter::new(
                fields.into_iter().zip(0..),
                Style::default(),
            ))),
            Form::Nothing => Box::new(Discard),
        }
    }
}

impl Output for Console {
    fn describe(&self) -> Vec<String> {
        let stream = if self.to_stderr { "stderr" } else { "stdout" };
        vec![match self.form {
            Form::Boxes => format!("prints a box per row to {stream}"),
            Form::Flink(_) => format!("prints +I[…] lines to {stream}"),
            Form::Json => format!("prints JSON lines to {stream}"),
            Form::Nothing => "discards its rows".to_owned(),
        }]
    }

    fn buffering(&self) -> Buffering {
        Buffering {
            rows: 0,
            interval: None,
            max_retries: 0,
        }
    }

    fn open(&self) -> LocalBoxFuture<'_, Result<Box<dyn Writer>, ServiceError>> {
        Box::pin(async {
            Ok(Box::new(Stream {
                to_stderr: self.to_stderr,
                shares_terminal: self.to_stderr || std::io::stdout().is_terminal(),
            }) as Box<dyn Writer>)
        })
    }
}

impl Sink for Console {
    fn is_lasting(&self) -> bool {
        false
    }

    fn changes(&self) -> Changes {
        Changes::Shown
    }

    fn bind<'a>(
        &'a self,
        to: &'a Destination,
        schema: &'a TableSchema,
        origin: Option<&'a EventOrigin>,
    ) -> LocalBoxFuture<'a, Result<Binding, ServiceError>> {
        let row = self.encoder(schema.columns.iter().map(Column::field).collect());
        let table = format!("{}.{}", to.database, to.table);
        let encoder = match (&self.form, origin) {
            (Form::Nothing, _) | (_, None) => row,
            (Form::Json, _) => Box::new(Labelled::member(row, &table)),
            (Form::Boxes, _) => Box::new(Labelled::prefix(row, &table, "\n")),
            (Form::Flink(_), _) => Box::new(Labelled::prefix(row, &table, "> ")),
        };
        Box::pin(async { Ok(Binding::Ready(encoder)) })
    }
}

struct Stream {
    to_stderr: bool,
    /// With the progress line, which has to make way.
    shares_terminal: bool,
}

impl Stream {
    fn print(&self, rows: &[u8]) -> std::io::Result<()> {
        // The lock keeps the rows of several sinks whole.
        let write = || {
            let mut stream: Box<dyn Write> = if self.to_stderr {
                Box::new(std::io::stderr().lock())
            } else {
                Box::new(std::io::stdout().lock())
            };
            stream.write_all(rows).and_then(|()| stream.flush())
        };
        if self.shares_terminal {
            PROGRESS.suspend(write)
        } else {
            write()
        }
    }
}

impl Writer for Stream {
    fn write<'a>(
        &'a mut self,
        chunks: &'a [Chunk],
    ) -> LocalBoxFuture<'a, Result<Outcome, ServiceError>> {
        let failure = |error| ServiceError::Fatal(format!("its output is closed or full: {error}"));
        Box::pin(async move {
            for chunk in chunks {
                self.print(chunk.bytes()).map_err(failure)?;
                // The heartbeat gets its turn, so that a slow reader does not pass for a stalled one.
                tokio::task::yield_now().await;
            }
            Ok(Outcome::Durable(Vec::new()))
        })
    }
}

fn kind_name(kind: RowKind) -> &'static str {
    match kind {
        RowKind::Insert => "INSERT",
        RowKind::UpdateBefore => "UPDATE_BEFORE",
        RowKind::UpdateAfter => "UPDATE_AFTER",
        RowKind::Delete => "DELETE",
    }
}

/// A row that is not an insert starts with the member `rowKind`.
struct JsonLines(JsonWriter);

impl Encoder for JsonLines {
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        let first_member = out.len() + 1;
        self.0.write(row.cells, arena, out)?;
        if row.tag.kind != RowKind::Insert {
            out.splice(
                first_member..first_member,
                [
                    br#""rowKind":""#,
                    kind_name(row.tag.kind).as_bytes(),
                    b"\",",
                ]
                .concat(),
            );
        }
        out.push(b'\n');
        Ok(0)
    }
}

struct Discard;

impl Encoder for Discard {
    fn encode(&self, _: Row<'_>, _: &Arena, _: &mut Vec<u8>) -> Result<usize, RecordError> {
        Ok(0)
    }
}
