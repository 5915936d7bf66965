//! Debezium's events, as Kafka Connect's JSON converter writes them, with or without their schemas.

use std::cell::RefCell;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::Value;

use super::event::{Action, Event, is_present, text};
use crate::format::json::Encoding;
use crate::format::json::JsonReader;
use crate::format::json::scan::{self, Recent};
use crate::telemetry::redact;
use crate::value::{Arena, RecordError, RowKind, RowTag, Rows, Type};

/// What stands for a value that the source has not logged, as text and as bytes in base64.
static PLACEHOLDERS: LazyLock<[Finder<'static>; 2]> = LazyLock::new(|| {
    [
        r#""__debezium_unavailable_value""#,
        r#""X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==""#,
    ]
    .map(Finder::new)
});

pub fn parse(object: &str) -> Result<Event<'_>, RecordError> {
    const PARTS: [&str; 11] = [
        "before",
        "after",
        "source",
        "op",
        "ts_ms",
        "schema",
        "payload",
        "ddl",
        "status",
        "pkNames",
        "columnTypes",
    ];
    thread_local!(static SCHEMAS: RefCell<Recent> = RefCell::default());
    let mut parts = SCHEMAS.with_borrow_mut(|schemas| {
        scan::pick_with(object, PARTS, |index, json| {
            if matches!(PARTS[index], "schema" | "columnTypes") {
                schemas.value(json)
            } else {
                json.value()
            }
        })
    })?;
    let mut types = "";
    let mut event = object;
    match parts {
        [_, _, _, "", _, _, "null", ..] => return Ok(Event::default()),
        [_, _, _, "", _, schema, payload, ..] if !payload.is_empty() => {
            (parts, types) = (scan::pick(payload, PARTS)?, schema);
            event = payload;
        }
        _ => {}
    }
    let [
        before,
        after,
        source,
        op,
        sent_at,
        _,
        _,
        sql,
        status,
        key_names,
        column_types,
    ] = parts;
    let action = match &*text(op)? {
        "c" | "r" => Action::Insert,
        "u" => Action::Update,
        "d" => Action::Delete,
        "t" => Action::Truncate,
        "m" => Action::Nothing,
        "" if !sql.is_empty() => Action::Ddl,
        "" if matches!(status, r#""BEGIN""# | r#""END""#) => Action::Nothing,
        "" if is_heartbeat(event, sent_at) => Action::Nothing,
        "" => {
            return Err(RecordError::malformed(
                "it has no `op`, so it is not a Debezium event; events that were flattened are read with the format json",
            ));
        }
        _ => return Err(RecordError::malformed("its `op` is not c, r, u, d or t")),
    };
    Ok(Event {
        action,
        before,
        after,
        source,
        sent_at,
        sql,
        types,
        key_names,
        column_types,
        ..Event::default()
    })
}

/// A heartbeat has nothing but its time.
fn is_heartbeat(event: &str, sent_at: &str) -> bool {
    let mut has_more = false;
    let listed = scan::members(event, |name, _| {
        has_more |= !name.starts_with("ts_");
        Ok(())
    });
    listed.is_ok() && !has_more && !sent_at.is_empty()
}

#[inline]
pub fn read_rows(
    event: &Event<'_>,
    reader: &JsonReader,
    tag: impl Fn(RowKind) -> RowTag,
    rows: &mut Rows,
    arena: &mut Arena,
) -> Result<(), RecordError> {
    let mut add = |kind: RowKind| match if kind.retracts() {
        event.before
    } else {
        event.after
    } {
        row if is_present(row) => reader.read_object(row, rows.push(tag(kind), &[]), arena),
        _ if kind.retracts() => Err(RecordError::malformed(
            "it has no `before`; the source must log whole rows (binlog_row_image=FULL, REPLICA IDENTITY FULL)",
        )),
        _ => Err(RecordError::malformed("it has no `after`")),
    };
    if event.action == Action::Update
        && PLACEHOLDERS
            .iter()
            .any(|finder| finder.find(event.after.as_bytes()).is_some())
    {
        return Err(RecordError::malformed(
            "an unchanged large value is sent as __debezium_unavailable_value, and would replace the stored one; \
             have the source log whole rows (REPLICA IDENTITY FULL), or use Debezium's ReselectColumnsPostProcessor",
        ));
    }
    match event.action {
        Action::Insert => add(RowKind::Insert),
        Action::Update => add(RowKind::UpdateBefore).and_then(|()| add(RowKind::UpdateAfter)),
        Action::Delete => add(RowKind::Delete),
        _ => Ok(()),
    }
}

/// The schemas of the row's columns, out of the event's.
pub fn columns(schema: &str) -> Result<Vec<Value>, RecordError> {
    let schema: Value = serde_json::from_str(schema).map_err(|error| {
        RecordError::malformed(format!("its schema: {}", redact::server_text(error)))
    })?;
    let row = schema["fields"]
        .as_array()
        .and_then(|parts| parts.iter().find(|part| part["field"] == "after"));
    row.and_then(|row| row["fields"].as_array())
        .cloned()
        .ok_or_else(|| RecordError::malformed("its schema has no `after`"))
}

/// The type that a column's schema names, and how its values are spelled.
pub fn logical_type(column: &Value) -> Option<(Type, Encoding)> {
    let name = column["name"].as_str()?;
    let own = name
        .strip_prefix("io.debezium.time.")
        .or_else(|| name.strip_prefix("io.debezium.data."));
    Some(
        match own.or_else(|| name.strip_prefix("org.apache.kafka.connect.data."))? {
            "Date" => (Type::Date, Encoding::Days),
            "Time" => (Type::Time(3), Encoding::Ticks(3)),
            "MicroTime" => (Type::Time(6), Encoding::Ticks(6)),
            "NanoTime" => (Type::Time(9), Encoding::Ticks(9)),
            "Timestamp" => (Type::Timestamp(3), Encoding::Ticks(3)),
            "MicroTimestamp" => (Type::Timestamp(6), Encoding::Ticks(6)),
            "NanoTimestamp" => (Type::Timestamp(9), Encoding::Ticks(9)),
            "IsoDate" => (Type::Date, Encoding::IsoLocal),
            "IsoTime" => (Type::Time(6), Encoding::IsoLocal),
            "IsoTimestamp" => (Type::Timestamp(6), Encoding::IsoLocal),
            "VariableScaleDecimal" => (Type::STRING, Encoding::VariableScale),
            "Bits" => (
                Type::Binary(parameter::<u32>(column, "length")?.div_ceil(8)),
                Encoding::LittleEndian,
            ),
            "Decimal" => {
                let scale: i32 = parameter(column, "scale")?;
                let ty = match (
                    parameter(column, "connect.decimal.precision").unwrap_or(38),
                    u8::try_from(scale),
                ) {
                    (precision @ 1..=38, Ok(scale)) if scale <= precision => {
                        Type::Decimal { precision, scale }
                    }
                    _ => Type::STRING,
                };
                (ty, Encoding::Unscaled(scale))
            }
            _ => return None,
        },
    )
}

pub fn parameter<T: std::str::FromStr>(column: &Value, name: &str) -> Option<T> {
    column["parameters"][name].as_str()?.parse().ok()
}

/// How a script's column of type `declared` reads a source column. One declared as it is in the JSON, such as
/// BIGINT for a timestamp, gets what is there, as in Flink.
pub fn encoding_for(declared: &Type, column: &Value) -> Option<Encoding> {
    let (ty, encoding) = logical_type(column)?;
    let applies = match (encoding, declared) {
        (Encoding::Unscaled(_) | Encoding::VariableScale, _) => declared.is_numeric(),
        (Encoding::LittleEndian, _) => false,
        (_, Type::Time(_)) => matches!(ty, Type::Time(_)),
        (_, Type::Date | Type::Timestamp(_) | Type::TimestampLtz(_)) => {
            !matches!(ty, Type::Time(_))
        }
        _ => false,
    };
    applies.then_some(encoding)
}

/// The connector's settings, which stand in for a schema together with the declared types.
pub struct Modes {
    pub decimals: Option<String>,
    pub times: Option<String>,
}

impl Modes {
    pub fn encoding_for(&self, declared: &Type) -> Option<Encoding> {
        match (declared, self.decimals.as_deref(), self.times.as_deref()) {
            (Type::Decimal { scale, .. }, Some("precise"), _) => {
                Some(Encoding::Unscaled(i32::from(*scale)))
            }
            (Type::Decimal { .. }, None, _) => Some(Encoding::UnknownDecimal),
            (Type::Date, ..) => Some(Encoding::Days),
            (Type::Time(_) | Type::Timestamp(_), _, None) => Some(Encoding::UnknownTicks),
            (Type::Time(_) | Type::Timestamp(_), _, Some("connect")) => Some(Encoding::Ticks(3)),
            (Type::Time(_), _, Some("adaptive_time_microseconds")) => Some(Encoding::Ticks(6)),
            (Type::Timestamp(4..=6), ..) => Some(Encoding::LikelyMicros),
            (Type::Time(digits) | Type::Timestamp(digits), ..) => {
                Some(Encoding::Ticks(digits.div_ceil(3).max(1) * 3))
            }
            (Type::TimestampLtz(_), ..) => Some(Encoding::Ticks(3)),
            _ => None,
        }
    }
}
