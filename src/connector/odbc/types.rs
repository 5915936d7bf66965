//! ODBC's and IBM's type codes, and the form in which each type is fetched.

use odbc_api::sys::CDataType;

use crate::connector::database::{DatabaseType, Value};

/// A column as the driver describes it.
#[derive(Clone, Debug, Default)]
pub struct ColumnDescription {
    pub name: String,
    pub code: i16,
    pub type_name: String,
    /// In characters, bytes or digits.
    pub size: usize,
    pub digits: i16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CType {
    Int,
    Float,
    Double,
    Text,
    Bytes,
}

impl ColumnDescription {
    /// Only Db2 is known to keep to the sizes that it describes, and to refuse a key beyond them.
    pub fn db_type(&self, is_db2: bool) -> DatabaseType {
        let length = Some(self.size).filter(|size| is_db2 && *size > 0);
        let digits = self.digits.clamp(0, 255) as u8;
        let is_named = |start: &str| self.type_name.to_ascii_lowercase().starts_with(start);
        match self.code {
            // BIT, and IBM's BOOLEAN
            -7 | 16 => DatabaseType::Boolean,
            // PostgreSQL, too, refuses an integer key that is out of range.
            -6 | 5 if is_db2 || matches!(self.type_name.as_str(), "int2" | "smallserial") => {
                DatabaseType::Integer { bits: 16 }
            }
            4 if is_db2 || matches!(self.type_name.as_str(), "int4" | "serial") => {
                DatabaseType::Integer { bits: 32 }
            }
            -6 | 5 | 4 | -5 => DatabaseType::Integer { bits: 64 },
            2 | 3 if is_db2 => DatabaseType::Decimal {
                precision: self.size.min(255) as u8,
                scale: digits,
            },
            // NUMERIC, DECIMAL, DECFLOAT
            2 | 3 | -360 => DatabaseType::Number,
            // SQLite's driver describes a type that it does not know as text.
            12 if is_named("decimal") => DatabaseType::Number,
            7 => DatabaseType::Real,
            6 | 8 => DatabaseType::Double,
            // CHAR, WCHAR, GRAPHIC
            1 | -8 | -95 => DatabaseType::Text {
                length,
                padded: true,
            },
            // VARCHAR, WVARCHAR and VARGRAPHIC, their LONG kinds, CLOB, DBCLOB
            12 | -9 | -96 | -1 | -10 | -97 | -99 | -350 => DatabaseType::Text {
                length,
                padded: false,
            },
            // BINARY, VARBINARY, their LONG kind, BLOB
            -2 | -3 | -4 | -98 => DatabaseType::Bytes { length },
            9 | 91 => DatabaseType::Date,
            10 | 92 => DatabaseType::Time(if is_db2 { digits } else { 9 }),
            11 | 93 => DatabaseType::Timestamp(if is_db2 { digits } else { 9 }),
            _ => DatabaseType::Other,
        }
    }

    /// The form, and the most bytes that a value takes in it, up to `limit`.
    pub fn c_type(&self, is_db2: bool, limit: usize) -> (CType, usize) {
        let sized = |length: Option<usize>, unit| {
            length.map_or(limit, |length| length.saturating_mul(unit).min(limit))
        };
        match self.db_type(is_db2) {
            // Elsewhere an integer may be unsigned, or in SQLite no number at all.
            DatabaseType::Integer { .. } if is_db2 => (CType::Int, 8),
            // As text they would have 15 digits only.
            DatabaseType::Real => (CType::Float, 4),
            DatabaseType::Double => (CType::Double, 8),
            // A size counts units of the database's encoding, each of which may take four bytes in UTF-8.
            DatabaseType::Text { length, .. } => (CType::Text, sized(length, 4)),
            DatabaseType::Bytes { length } => (CType::Bytes, sized(length, 1)),
            DatabaseType::Other => (CType::Text, limit),
            _ => (CType::Text, 64),
        }
    }
}

impl CType {
    pub fn code(self) -> CDataType {
        match self {
            Self::Int => CDataType::SBigInt,
            Self::Float => CDataType::Float,
            Self::Double => CDataType::Double,
            Self::Text => CDataType::Char,
            Self::Bytes => CDataType::Binary,
        }
    }

    #[inline]
    pub fn fixed_size(self) -> Option<usize> {
        match self {
            Self::Int | Self::Double => Some(8),
            Self::Float => Some(4),
            Self::Text | Self::Bytes => None,
        }
    }

    #[inline]
    pub fn value(self, bytes: &[u8]) -> Value<'_> {
        match self {
            Self::Int => Value::Int(i64::from_ne_bytes(bytes.try_into().unwrap_or_default())),
            Self::Float => Value::Float(f32::from_ne_bytes(bytes.try_into().unwrap_or_default())),
            Self::Double => Value::Double(f64::from_ne_bytes(bytes.try_into().unwrap_or_default())),
            Self::Text => Value::Text(bytes),
            Self::Bytes => Value::Bytes(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ibms_own_type_codes_get_a_type_and_room_for_their_longest_value() {
        let column = |code, size, digits| {
            let described = ColumnDescription {
                code,
                size,
                digits,
                ..ColumnDescription::default()
            };
            (described.db_type(true), described.c_type(true, 1000))
        };
        let text = |length, padded| DatabaseType::Text {
            length: Some(length),
            padded,
        };
        assert_eq!(
            column(-360, 34, 0),
            (DatabaseType::Number, (CType::Text, 64)),
            "DECFLOAT"
        );
        assert_eq!(
            column(-95, 10, 0),
            (text(10, true), (CType::Text, 40)),
            "GRAPHIC"
        );
        assert_eq!(
            column(-96, 10, 0),
            (text(10, false), (CType::Text, 40)),
            "VARGRAPHIC"
        );
        assert_eq!(
            column(-97, 16350, 0),
            (text(16350, false), (CType::Text, 1000)),
            "LONG VARGRAPHIC"
        );
        assert_eq!(
            column(-350, 1 << 30, 0),
            (text(1 << 30, false), (CType::Text, 1000)),
            "DBCLOB"
        );
        assert_eq!(
            column(-98, 500, 0),
            (
                DatabaseType::Bytes { length: Some(500) },
                (CType::Bytes, 500)
            ),
            "BLOB"
        );
        assert_eq!(
            column(16, 1, 0),
            (DatabaseType::Boolean, (CType::Text, 64)),
            "BOOLEAN"
        );
        assert_eq!(
            column(93, 32, 12),
            (DatabaseType::Timestamp(12), (CType::Text, 64)),
            "TIMESTAMP(12)"
        );
        assert_eq!(
            column(-370, 0, 0),
            (DatabaseType::Other, (CType::Text, 1000)),
            "XML"
        );
    }
}
