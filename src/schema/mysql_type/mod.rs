//! MySQL's column types. Sources, lookups and sinks all describe a column with [`MySqlType`].

mod fit;

use std::fmt;
use std::ops::RangeInclusive;

use super::tokens::{Token, quote_text, tokens};
use crate::value::Type;

/// The most digits of a second's fraction that a server keeps.
pub const MAX_FRACTION: u8 = 6;

const INTEGERS: [(&str, u8); 5] = [
    ("TINYINT", 8),
    ("SMALLINT", 16),
    ("MEDIUMINT", 24),
    ("INT", 32),
    ("BIGINT", 64),
];
/// What stands in front of TEXT or BLOB, and how many bytes that kind holds.
const SIZES: [(&str, u32); 4] = [
    ("TINY", 0xff),
    ("", 0xffff),
    ("MEDIUM", 0xff_ffff),
    ("LONG", u32::MAX),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MySqlType {
    Integer {
        bits: u8,
        unsigned: bool,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    /// FLOAT(m, d) or DOUBLE(m, d), which round to d places.
    Rounded {
        is_double: bool,
        precision: u8,
        scale: u8,
    },
    Bit(u8),
    Year,
    Char(u32),
    Varchar(u32),
    /// With the most bytes that it holds.
    Text(u32),
    Enum(Vec<String>),
    Set(Vec<String>),
    Json,
    Binary(u32),
    Varbinary(u32),
    Blob(u32),
    /// With its name, such as POINT. A value is four bytes of SRID, and then WKB.
    Geometry(String),
    /// OceanBase's ARRAY and VECTOR.
    Array(Box<Self>),
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
    Other,
}

impl MySqlType {
    pub const LONGTEXT: Self = Self::Text(u32::MAX);
    pub const LONGBLOB: Self = Self::Blob(u32::MAX);

    /// From a type such as `decimal(10,2) unsigned`, as a server shows it or a statement writes it.
    pub fn parse(written: &str) -> Self {
        Self::of_words(&tokens(written))
    }

    /// The type that `words` start with.
    pub fn of_words(words: &[Token]) -> Self {
        let (name, rest) = type_name(words);
        let inside = match rest {
            [Token::Sign('('), inside @ ..] => {
                inside.split(|word| *word == Token::Sign(')')).next()
            }
            _ => None,
        };
        let inside = inside.unwrap_or_default();
        let size = |at: usize| match inside.get(at) {
            Some(Token::Word(digits)) => digits.parse::<u32>().ok(),
            _ => None,
        };
        let (length, scale) = (size(0), size(2).map(|scale| scale.min(30) as u8));
        let small = |default: u32, most: u32| length.unwrap_or(default).min(most) as u8;
        let integer = |bits| Self::Integer {
            bits,
            unsigned: name == "serial"
                || rest
                    .iter()
                    .any(|word| word.is("unsigned") || word.is("zerofill")),
        };
        // The server drops a label's trailing spaces.
        let labels = || {
            let texts = inside.iter().filter_map(Token::text);
            texts
                .map(|label| label.trim_end_matches(' ').to_owned())
                .collect()
        };
        let sized = |prefix: &str| {
            let mut sizes = SIZES.iter();
            let found = match length {
                Some(length) => sizes.find(|(_, most)| length <= *most),
                None => sizes.find(|(known, _)| known.eq_ignore_ascii_case(prefix)),
            };
            found.map_or(u32::MAX, |(_, most)| *most)
        };
        let ty = match name.as_str() {
            "tinyint" | "int1" | "bool" | "boolean" => integer(8),
            "smallint" | "int2" => integer(16),
            "mediumint" | "middleint" | "int3" => integer(24),
            "int" | "integer" | "int4" => integer(32),
            "bigint" | "int8" | "serial" => integer(64),
            "decimal" | "numeric" | "dec" | "fixed" => Self::Decimal {
                precision: small(10, 65).max(scale.unwrap_or(1)),
                scale: scale.unwrap_or(0),
            },
            "float" | "double" | "real" if let Some(scale) = scale => Self::Rounded {
                is_double: name != "float",
                precision: small(0, 255),
                scale,
            },
            "float" | "float4" if length.is_none_or(|bits| bits <= 24) => Self::Float,
            "float" | "double" | "real" | "float8" => Self::Double,
            "bit" => Self::Bit(small(1, 64)),
            "year" => Self::Year,
            "char" | "character" | "nchar" => Self::Char(length.unwrap_or(1)),
            "varchar" | "nvarchar" => length.map_or(Self::LONGTEXT, Self::Varchar),
            // These three are MariaDB's.
            "uuid" => Self::Varchar(36),
            "inet4" => Self::Varchar(15),
            "inet6" => Self::Varchar(45),
            "enum" => Self::Enum(labels()),
            "set" => Self::Set(labels()),
            "json" => Self::Json,
            "binary" => Self::Binary(length.unwrap_or(1)),
            "varbinary" => length.map_or(Self::LONGBLOB, Self::Varbinary),
            _ if let Some(prefix) = name.strip_suffix("text") => Self::Text(sized(prefix)),
            _ if let Some(prefix) = name.strip_suffix("blob") => Self::Blob(sized(prefix)),
            "geomcollection" => Self::Geometry("GEOMETRYCOLLECTION".into()),
            "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
            | "multipolygon" | "geometrycollection" => Self::Geometry(name.to_uppercase()),
            "vector" => Self::Array(Box::new(Self::Float)),
            // OceanBase nests at most six deep.
            "array" if rest.len() < 64 => Self::Array(Box::new(Self::of_words(inside))),
            "date" => Self::Date,
            "time" => Self::Time(small(0, 6)),
            "datetime" => Self::DateTime(small(0, 6)),
            "timestamp" => Self::Timestamp(small(0, 6)),
            _ => Self::Other,
        };
        let holds_bytes = rest.array_windows().any(|[before, word]| {
            word.is("binary")
                && ["set", "charset", "collate"]
                    .iter()
                    .any(|key| before.is(key))
        });
        match ty {
            Self::Char(length) if holds_bytes => Self::Binary(length),
            Self::Varchar(length) if holds_bytes => Self::Varbinary(length),
            Self::Text(most) if holds_bytes => Self::Blob(most),
            _ => ty,
        }
    }

    /// The job's type that holds every value of this one. Text holds a DECIMAL of more than 38 digits.
    pub fn value_type(&self) -> Option<Type> {
        let decimal = |precision, scale| Type::Decimal { precision, scale };
        Some(match *self {
            Self::Integer { bits, unsigned } => match bits + u8::from(unsigned) {
                ..=8 => Type::TinyInt,
                9..=16 => Type::SmallInt,
                17..=32 => Type::Int,
                33..=64 => Type::BigInt,
                _ => decimal(20, 0),
            },
            Self::Decimal {
                precision: precision @ ..=38,
                scale,
            } => decimal(precision, scale),
            Self::Float
            | Self::Rounded {
                is_double: false, ..
            } => Type::Float,
            Self::Double | Self::Rounded { .. } => Type::Double,
            Self::Bit(1) => Type::Boolean,
            Self::Bit(_) => decimal(20, 0),
            Self::Year => Type::SmallInt,
            Self::Char(length) => Type::Char(length.max(1)),
            Self::Varchar(length) => Type::Varchar(length.max(1)),
            Self::Decimal { .. } | Self::Text(_) | Self::Enum(_) | Self::Set(_) | Self::Json => {
                Type::STRING
            }
            Self::Binary(length) | Self::Varbinary(length) => Type::Varbinary(length.max(1)),
            Self::Blob(_) | Self::Geometry(_) => Type::BYTES,
            Self::Date => Type::Date,
            Self::Time(digits) => Type::Time(digits),
            Self::DateTime(digits) => Type::Timestamp(digits),
            Self::Timestamp(digits) => Type::TimestampLtz(digits),
            Self::Array(_) | Self::Other => return None,
        })
    }

    /// For a source that gives a TIMESTAMP as its own wall clock, without the zone, as Canal does.
    pub fn on_wall_clock(self) -> Self {
        match self {
            Self::Timestamp(digits) => Self::DateTime(digits),
            _ => self,
        }
    }

    /// The values of a type that holds whole numbers.
    pub fn range(&self) -> Option<RangeInclusive<i128>> {
        match *self {
            Self::Integer {
                bits,
                unsigned: true,
            }
            | Self::Bit(bits) => Some(0..=(1 << bits) - 1),
            Self::Integer { bits, .. } => Some(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1),
            Self::Year => Some(0..=2155),
            _ => None,
        }
    }

    /// How many digits it keeps exactly, in front of the point and behind it.
    pub fn digits(&self) -> Option<(u8, u8)> {
        match *self {
            Self::Decimal { precision, scale } => Some((precision - scale, scale)),
            Self::Rounded {
                is_double,
                precision,
                scale,
            } => {
                let exact = precision.min(if is_double { 15 } else { 6 });
                Some((exact.saturating_sub(scale), scale))
            }
            _ => Some((self.range()?.end().checked_ilog10()? as u8 + 1, 0)),
        }
    }

    /// The most characters or bytes that can fit.
    pub fn length(&self) -> Option<u32> {
        match *self {
            Self::Char(most)
            | Self::Varchar(most)
            | Self::Text(most)
            | Self::Binary(most)
            | Self::Varbinary(most)
            | Self::Blob(most) => Some(most),
            _ => None,
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(
            self,
            Self::Char(_) | Self::Varchar(_) | Self::Text(_) | Self::Enum(_) | Self::Set(_)
        )
    }

    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Binary(_) | Self::Varbinary(_) | Self::Blob(_))
    }
}

/// A type's name as one word in lower case, and what follows it.
fn type_name(words: &[Token]) -> (String, &[Token]) {
    let (name, rest) = match words {
        [national, rest @ ..] if national.is("national") => (None, rest),
        [long, kind, rest @ ..] if long.is("long") && kind.is("varbinary") => {
            (Some("mediumblob"), rest)
        }
        [long, rest @ ..] if long.is("long") => (Some("mediumtext"), rest),
        _ => (None, words),
    };
    match (name, rest) {
        (Some(name), _) => (name.into(), rest),
        (_, [_, word, rest @ ..]) if word.is("varying") => ("varchar".into(), rest),
        (_, [_, word, rest @ ..]) if word.is("precision") => ("double".into(), rest),
        (_, [Token::Word(name), rest @ ..]) => (name.to_ascii_lowercase(), rest),
        _ => (String::new(), rest),
    }
}

/// As DDL writes it.
impl fmt::Display for MySqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = |most: &u32| {
            let found = SIZES.iter().find(|(_, size)| most <= size);
            found.map_or("", |(prefix, _)| prefix)
        };
        let list = |labels: &[String]| {
            Vec::from_iter(labels.iter().map(|label| quote_text(label))).join(",")
        };
        match self {
            Self::Integer { bits, unsigned } => {
                let found = INTEGERS.iter().find(|(_, size)| bits <= size);
                let sign = if *unsigned { " UNSIGNED" } else { "" };
                write!(f, "{}{sign}", found.map_or("", |(name, _)| name))
            }
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Rounded {
                is_double,
                precision,
                scale,
            } => {
                let name = if *is_double { "DOUBLE" } else { "FLOAT" };
                write!(f, "{name}({precision}, {scale})")
            }
            Self::Bit(bits) => write!(f, "BIT({bits})"),
            Self::Year => f.write_str("YEAR"),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::Varchar(length) => write!(f, "VARCHAR({length})"),
            Self::Text(most) => write!(f, "{}TEXT", prefix(most)),
            Self::Enum(labels) => write!(f, "ENUM({})", list(labels)),
            Self::Set(labels) => write!(f, "SET({})", list(labels)),
            Self::Json => f.write_str("JSON"),
            Self::Binary(length) => write!(f, "BINARY({length})"),
            Self::Varbinary(length) => write!(f, "VARBINARY({length})"),
            Self::Blob(most) => write!(f, "{}BLOB", prefix(most)),
            Self::Geometry(name) => f.write_str(name),
            Self::Array(element) => write!(f, "ARRAY({element})"),
            Self::Date => f.write_str("DATE"),
            Self::Time(digits) => write!(f, "TIME({digits})"),
            Self::DateTime(digits) => write!(f, "DATETIME({digits})"),
            Self::Timestamp(digits) => write!(f, "TIMESTAMP({digits})"),
            Self::Other => f.write_str("UNKNOWN"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_in_any_spelling_and_gets_a_value_type_that_holds_it() {
        for (written, plain, value_type) in [
            ("INT(10) UNSIGNED", "INT UNSIGNED", "BIGINT"),
            ("mediumint zerofill", "MEDIUMINT UNSIGNED", "INT"),
            ("serial", "BIGINT UNSIGNED", "DECIMAL(20, 0)"),
            ("numeric default 5", "DECIMAL(10, 0)", "DECIMAL(10, 0)"),
            ("decimal(65,30)", "DECIMAL(65, 30)", "STRING"),
            ("float(53)", "DOUBLE", "DOUBLE"),
            ("double precision(8,2)", "DOUBLE(8, 2)", "DOUBLE"),
            ("national character varying(3)", "VARCHAR(3)", "VARCHAR(3)"),
            ("char(4) character set binary", "BINARY(4)", "VARBINARY(4)"),
            ("blob(70000)", "MEDIUMBLOB", "BYTES"),
            ("datetime(3)", "DATETIME(3)", "TIMESTAMP(3)"),
            (
                r"enum('unsigned', 'it\'s)')",
                "ENUM('unsigned','it''s)')",
                "STRING",
            ),
        ] {
            let ty = MySqlType::parse(written);
            assert_eq!(ty.to_string(), plain);
            assert_eq!(MySqlType::parse(plain), ty);
            assert_eq!(ty.value_type().unwrap().to_string(), value_type);
        }
    }
}
