//! METADATA columns that a change event fills.

use super::event::{Event, Producer, is_present};
use crate::expr::{self, Context, Conversion, Expr};
use crate::format::json::{JsonReader, Leniency};
use crate::schema::Column;
use crate::settings::ConfigError;
use crate::value::{Arena, Cell, Field, RecordError, Timestamp, Type};

type Part = for<'a> fn(&Event<'a>) -> &'a str;

fn known(producer: Producer) -> Vec<(&'static str, Type, Part)> {
    let map_of = |value| Type::Map(Box::new(Type::STRING), Box::new(value));
    match producer {
        Producer::Canal => vec![
            ("value.database", Type::STRING, |event| event.database),
            ("value.table", Type::STRING, |event| event.table),
            ("value.sql-type", map_of(Type::Int), |event| {
                event.jdbc_types
            }),
            (
                "value.pk-names",
                Type::Array(Box::new(Type::STRING)),
                |event| event.key_names,
            ),
            (
                "value.ingestion-timestamp",
                Type::TimestampLtz(3),
                |event| event.sent_at,
            ),
            ("value.event-timestamp", Type::TimestampLtz(3), |event| {
                event.changed_at
            }),
        ],
        Producer::Debezium => vec![
            ("value.schema", Type::STRING, |event| event.types),
            (
                "value.ingestion-timestamp",
                Type::TimestampLtz(3),
                |event| event.sent_at,
            ),
            ("value.source.timestamp", Type::TimestampLtz(3), |event| {
                event.changed_at
            }),
            ("value.source.database", Type::STRING, |event| {
                event.database
            }),
            ("value.source.schema", Type::STRING, |event| event.namespace),
            ("value.source.table", Type::STRING, |event| event.table),
            ("value.source.properties", map_of(Type::STRING), |event| {
                event.source
            }),
        ],
    }
}

#[derive(Debug)]
pub struct EventMetadata {
    part: Part,
    /// Reads a timestamp as its milliseconds.
    reader: JsonReader,
    /// From the metadata's own type to the declared one.
    cast: Expr,
}

impl EventMetadata {
    pub fn configure(
        producer: Producer,
        column: &Column,
        key: &str,
        context: &Context,
    ) -> Result<Self, ConfigError> {
        let Some((_, ty, part)) = known(producer)
            .into_iter()
            .find(|(name, ..)| name.eq_ignore_ascii_case(key))
        else {
            let names: Vec<_> = known(producer).into_iter().map(|(name, ..)| name).collect();
            let error = ConfigError::new(format!("a {producer:?} event has no metadata `{key}`"));
            return Err(error
                .help(format!("it has {}", names.join(", ")))
                .at(column.span.clone()));
        };
        let written = if matches!(ty, Type::TimestampLtz(_)) {
            Type::BigInt
        } else {
            ty.clone()
        };
        let cast = expr::convert(Expr::column(0, ty), &column.ty, Conversion::Cast, context);
        Ok(Self {
            part,
            reader: JsonReader::new(&[Field::new(&column.name, written)], Leniency::default()),
            cast: cast.map_err(|error| error.at(column.span.clone()))?,
        })
    }

    pub fn read(&self, event: &Event<'_>, arena: &mut Arena) -> Result<Cell, RecordError> {
        let part = (self.part)(event);
        let cell = match if is_present(part) {
            self.reader.read_field(0, part, arena)?
        } else {
            Cell::Null
        } {
            Cell::Int(millis) => Cell::Timestamp(Timestamp::from_millis(millis).checked()?),
            cell => cell,
        };
        self.cast.eval(&[cell], arena)
    }
}
