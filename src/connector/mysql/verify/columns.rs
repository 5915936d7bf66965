//! How a column is read so that equal values look equal, whatever type each server keeps them in. No I/O.

use serde_json::Value;

use crate::connector::mysql::quote;
use crate::connector::mysql::sink::StoredColumn;
use crate::error::ServiceError;
use crate::schema::MySqlType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Integers, decimals and years.
    Number,
    Bit,
    Float,
    Text,
    /// ENUM and SET, which sort by their numbers and compare by their labels.
    Label,
    Bytes,
    Json,
    /// DATE, TIME and DATETIME.
    Clock,
    /// TIMESTAMP.
    Instant,
}

impl Kind {
    fn of(column: &StoredColumn) -> Self {
        use MySqlType::*;
        match &column.kind {
            Integer { .. } | Decimal { .. } | Year => Self::Number,
            Bit(_) => Self::Bit,
            Float | Double | Rounded { .. } => Self::Float,
            Enum(_) | Set(_) => Self::Label,
            Json => Self::Json,
            Date | Time(_) | DateTime(_) => Self::Clock,
            Timestamp(_) => Self::Instant,
            Binary(_) | Varbinary(_) | Blob(_) | Geometry(_) => Self::Bytes,
            _ => Self::Text,
        }
    }

    fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Label)
    }

    fn is_bytes(self) -> bool {
        self == Self::Bytes
    }
}

/// A column of the source, and the sink's of the same name.
pub struct ColumnPair {
    pub name: String,
    source: Kind,
    sink: Kind,
    /// Whether both servers sort it in the same way.
    pub sorts_alike: bool,
    /// Whether both servers print every value in the same way.
    pub prints_alike: bool,
}

impl ColumnPair {
    pub fn new(source: &StoredColumn, sink: &StoredColumn) -> Result<Self, ServiceError> {
        let kinds = (Kind::of(source), Kind::of(sink));
        if kinds.0 == Kind::Instant && kinds.1 != Kind::Instant {
            return Err(ServiceError::Fatal(format!(
                "`{}` is a TIMESTAMP, and the sink's {} says nothing of its zone",
                source.name, sink.sql_type
            )));
        }
        let has_fraction =
            |column: &StoredColumn| matches!(column.kind, MySqlType::Decimal { scale: 1.., .. });
        Ok(Self {
            name: source.name.clone(),
            source: kinds.0,
            sink: kinds.1,
            sorts_alike: match kinds {
                (Kind::Text, Kind::Text) => source.collation == sink.collation,
                (Kind::Number | Kind::Bit, Kind::Number | Kind::Bit) => true,
                (Kind::Clock, Kind::Instant) => true,
                _ => kinds.0 == kinds.1 && kinds.0 != Kind::Label,
            },
            prints_alike: match kinds {
                (Kind::Json | Kind::Float, _) => false,
                (Kind::Number, Kind::Number) if !has_fraction(source) && !has_fraction(sink) => {
                    true
                }
                _ if kinds.0.is_text() && kinds.1.is_text() => true,
                _ if kinds.0.is_bytes() && kinds.1.is_bytes() => true,
                (Kind::Clock, Kind::Instant) => source.kind == sink.kind.clone().on_wall_clock(),
                _ => source.kind == sink.kind,
            },
        })
    }

    pub fn is_instant(&self) -> bool {
        self.source == Kind::Instant
    }

    /// Whether a row can be found again by the text of its value.
    pub fn can_be_key(&self) -> bool {
        !self.is_either(Kind::Float) && !self.is_either(Kind::Json)
    }

    fn is_either(&self, kind: Kind) -> bool {
        self.source == kind || self.sink == kind
    }

    /// The column as a key, for a table that keeps it as `stored`. It stays bare where it can, so that the index is used.
    /// `zone` is the one in which the table's clocks were written, if the session has another.
    pub fn key(&self, stored: &StoredColumn, zone: Option<&str>) -> String {
        let name = quote::name(&stored.name);
        match (Kind::of(stored), zone) {
            (Kind::Bit, _) => format!("({name} + 0)"),
            (Kind::Label, _) => format!("CONCAT({name})"),
            (Kind::Instant, Some(zone)) if !self.is_instant() => {
                let zone = quote::text(zone);
                format!("COALESCE(CONVERT_TZ({name}, '+00:00', {zone}), {name})")
            }
            _ => name,
        }
    }

    /// The column's value, or a digest of it where it may be long.
    pub fn value(&self, stored: &StoredColumn, zone: Option<&str>) -> String {
        let name = quote::name(&stored.name);
        match Kind::of(stored) {
            _ if self.source.is_text() && self.sink.is_text() => {
                format!("MD5(CONVERT({name} USING utf8mb4))")
            }
            _ if self.source.is_bytes() && self.sink.is_bytes() => format!("MD5(HEX({name}))"),
            Kind::Bytes if self.is_either(Kind::Bit) => {
                format!("CONV(HEX({name}), 16, 10)")
            }
            Kind::Bytes => format!("HEX({name})"),
            Kind::Text | Kind::Label | Kind::Json => format!("CONVERT({name} USING utf8mb4)"),
            // A FLOAT prints only six of its digits, and ZEROFILL pads.
            Kind::Float => format!("({name} + 0e0)"),
            Kind::Number => format!("({name} + 0)"),
            Kind::Instant if self.is_instant() => format!("UNIX_TIMESTAMP({name})"),
            _ => self.key(stored, zone),
        }
    }

    /// One spelling for all the ways in which servers print a value.
    pub fn normalised(&self, printed: Vec<u8>) -> Vec<u8> {
        let Ok(text) = str::from_utf8(&printed) else {
            return printed;
        };
        let normal = match self.source {
            _ if self.is_either(Kind::Json) => serde_json::from_str(text)
                .ok()
                .map(|json| normal_json(json).to_string()),
            _ if self.is_either(Kind::Float) => text.parse::<f64>().ok().map(normal_float),
            Kind::Number | Kind::Clock | Kind::Instant if text.contains('.') => {
                Some(text.trim_end_matches('0').trim_end_matches('.').to_owned())
            }
            _ => None,
        };
        normal.map_or(printed, String::into_bytes)
    }

    /// A key's value as SQL.
    pub fn literal(&self, value: &[u8]) -> String {
        let is_number = |byte: &u8| byte.is_ascii_digit() || b"-.".contains(byte);
        let is_numeric = |kind| matches!(kind, Kind::Number | Kind::Bit);
        if self.source.is_bytes() {
            format!("x'{}'", hex::encode(value))
        } else if is_numeric(self.source) && is_numeric(self.sink) && value.iter().all(is_number) {
            String::from_utf8_lossy(value).into_owned()
        } else {
            quote::text(&String::from_utf8_lossy(value))
        }
    }

    /// As [`Self::normalised`], and without the zeros of ZEROFILL, which a bare column has.
    pub fn normalised_key(&self, printed: Vec<u8>) -> Vec<u8> {
        let mut key = self.normalised(printed);
        if self.source == Kind::Number {
            let zeros = key
                .array_windows()
                .take_while(|[a, b]| *a == b'0' && b.is_ascii_digit());
            key.drain(..zeros.count());
        }
        key
    }
}

fn normal_float(value: f64) -> String {
    // Adding zero turns -0 into 0, which servers take as equal.
    (value + 0.0).to_string()
}

fn normal_json(json: Value) -> Value {
    match json {
        Value::Array(items) => items.into_iter().map(normal_json).collect(),
        Value::Object(mut members) => {
            members.sort_keys();
            let normal = |(name, value)| (name, normal_json(value));
            Value::Object(members.into_iter().map(normal).collect())
        }
        Value::Number(number) if !number.is_i64() && !number.is_u64() => {
            let normal = number
                .as_f64()
                .and_then(|value| normal_float(value).parse().ok());
            Value::Number(normal.unwrap_or(number))
        }
        other => other,
    }
}
