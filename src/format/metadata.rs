//! METADATA columns that a Kafka record fills.

use crate::delivery::{Partition, Record};
use crate::expr::{self, Context, Conversion, Expr};
use crate::schema::Column;
use crate::settings::ConfigError;
use crate::value::{Arena, Cell, RecordError, Timestamp, Type};

type Read = fn(&Partition, &Record<'_>, &mut Arena) -> Cell;

fn known() -> [(&'static str, Type, Read); 7] {
    [
        ("topic", Type::STRING, |partition, _, arena| {
            arena.add_text(&partition.topic)
        }),
        ("partition", Type::Int, |partition, _, _| {
            Cell::Int(partition.number.into())
        }),
        ("offset", Type::BigInt, |_, record, _| {
            Cell::Int(record.offset)
        }),
        ("leader-epoch", Type::Int, |_, record, _| {
            record
                .leader_epoch
                .map_or(Cell::Null, |epoch| Cell::Int(epoch.into()))
        }),
        ("timestamp", Type::TimestampLtz(3), |_, record, _| {
            record.timestamp.map_or(Cell::Null, |millis| {
                Cell::Timestamp(Timestamp::from_millis(millis))
            })
        }),
        ("timestamp-type", Type::STRING, |_, record, arena| {
            arena.add_text(match (record.timestamp, record.log_append_time) {
                (None, _) => "NoTimestampType",
                (_, true) => "LogAppendTime",
                (_, false) => "CreateTime",
            })
        }),
        (
            "headers",
            Type::Map(Box::new(Type::STRING), Box::new(Type::BYTES)),
            headers,
        ),
    ]
}

/// Of several headers with one name, the last wins.
fn headers(_: &Partition, record: &Record<'_>, arena: &mut Arena) -> Cell {
    let last: std::collections::BTreeMap<_, _> = record
        .headers
        .iter()
        .map(|(name, value)| (name, value))
        .collect();
    let list = arena.add_nulls(last.len() * 2);
    for (index, (name, value)) in last.into_iter().enumerate() {
        let name = arena.add_text(name);
        let value = value
            .as_ref()
            .map_or(Cell::Null, |bytes| arena.add_bytes(bytes));
        arena.set(list, index * 2, name);
        arena.set(list, index * 2 + 1, value);
    }
    Cell::List(list)
}

#[derive(Debug)]
pub struct Metadata {
    name: String,
    read: Read,
    /// From the metadata's own type to the declared one.
    cast: Expr,
}

impl Metadata {
    pub fn configure(column: &Column, key: &str, context: &Context) -> Result<Self, ConfigError> {
        let Some((_, ty, read)) = known().into_iter().find(|(name, ..)| *name == key) else {
            let names = known().map(|(name, ..)| name);
            let error = ConfigError::new(format!("a Kafka record has no metadata `{key}`"))
                .help(format!("it has {}", names.join(", ")));
            return Err(error.at(column.span.clone()));
        };
        let cast = expr::convert(Expr::column(0, ty), &column.ty, Conversion::Cast, context);
        Ok(Self {
            name: column.name.clone(),
            read,
            cast: cast.map_err(|error| error.at(column.span.clone()))?,
        })
    }

    pub fn read(
        &self,
        partition: &Partition,
        record: &Record<'_>,
        arena: &mut Arena,
    ) -> Result<Cell, RecordError> {
        let cell = match (self.read)(partition, record, arena) {
            Cell::Timestamp(time) => time.checked().map(Cell::Timestamp),
            cell => Ok(cell),
        };
        cell.and_then(|cell| self.cast.eval(&[cell], arena))
            .map_err(|error| error.within(format_args!("column `{}`", self.name)))
    }
}
