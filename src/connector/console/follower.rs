//! A pipeline's rows, each with the name of the table that it is for.

use futures_util::future::LocalBoxFuture;

use super::{Console, Form};
use crate::error::ServiceError;
use crate::plan::{Column, ColumnChange, Destination, Table};
use crate::sink::{Encoder, Follower, Placement, ShapeEncoder, Sink, Stamp};
use crate::value::json::write_string;
use crate::value::{Arena, RecordError, Row};

struct Labelled {
    row: Box<dyn Encoder>,
    label: Vec<u8>,
    /// Where in the row's text the label goes.
    at: usize,
}

impl Follower for Console {
    fn place<'a>(
        &'a self,
        to: &'a Destination,
        shape: &'a Table,
        _: &'a Stamp,
    ) -> LocalBoxFuture<'a, Result<Placement, ServiceError>> {
        let name = format!("{}.{}", to.database, to.table);
        let (label, at) = match self.form {
            Form::Json => {
                let mut member = br#""rowTable":"#.to_vec();
                write_string(&name, &mut member);
                member.push(b',');
                (member, 1)
            }
            Form::Boxes => (format!("{}\n", name.escape_debug()).into(), 0),
            Form::Flink(_) => (format!("{}> ", name.escape_debug()).into(), 0),
            Form::Nothing => (Vec::new(), 0),
        };
        let fields = shape.columns.iter().map(Column::field).collect();
        let row = Self {
            fields,
            form: self.form.clone(),
            to_stderr: self.to_stderr,
        }
        .encoder();
        Box::pin(std::future::ready(Ok(Placement::Ready(Box::new(
            Labelled { row, label, at },
        )))))
    }

    fn alter<'a>(
        &'a self,
        _: &'a Destination,
        _: &'a [ColumnChange],
        _: &'a str,
        _: &'a Stamp,
    ) -> LocalBoxFuture<'a, Result<(), ServiceError>> {
        Box::pin(std::future::ready(Ok(())))
    }
}

impl Encoder for Labelled {
    fn encode(&self, row: Row<'_>, arena: &Arena, out: &mut Vec<u8>) -> Result<usize, RecordError> {
        let at = out.len() + self.at;
        self.row.encode(row, arena, out)?;
        out.splice(at..at, self.label.iter().copied());
        Ok(0)
    }
}

impl ShapeEncoder for Labelled {}
