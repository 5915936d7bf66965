//! A stored column's type, and which of the job's types it keeps unchanged.

use super::schema::MAX_FRACTION;
use crate::value::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Integer {
        min: i128,
        max: i128,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Float,
    Double,
    /// With its number of bits.
    Bit(u8),
    Year,
    /// With the most characters that can fit, where that is a limit worth checking.
    Text(Option<usize>),
    Bytes(Option<usize>),
    Json,
    /// OceanBase's ARRAY and VECTOR.
    Array {
        depth: u8,
        element: Element,
    },
    Date,
    Time(u8),
    DateTime(u8),
    Timestamp(u8),
    Other,
}

/// What the innermost array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Integer,
    Float,
    Double,
    Text,
}

impl ColumnType {
    /// From a type such as `decimal(10,2) unsigned`.
    pub fn parse(sql_type: &str) -> Self {
        let sql_type = sql_type.to_lowercase();
        let name = sql_type.split(['(', ' ']).next().unwrap_or_default();
        let inside = sql_type.split(['(', ')']).nth(1).unwrap_or_default();
        let mut sizes = inside
            .split(',')
            .map(|size| size.trim().parse::<usize>().ok());
        let length = sizes.next().flatten();
        let scale = sizes.next().flatten();
        let small = |size: Option<usize>| size.unwrap_or(0) as u8;
        let integer = |bits: u32| {
            let max = (1 << (bits - 1)) - 1;
            match sql_type.contains("unsigned") {
                true => Self::Integer {
                    min: 0,
                    max: 2 * max + 1,
                },
                false => Self::Integer { min: -max - 1, max },
            }
        };
        match name {
            "tinyint" | "boolean" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "decimal" => Self::Decimal {
                precision: small(length),
                scale: small(scale),
            },
            // With a scale, these round.
            "float" if scale.is_none() => Self::Float,
            "double" if scale.is_none() => Self::Double,
            // They are exact only up to so many digits, whatever their declared size.
            "float" => Self::Decimal {
                precision: small(length).min(6),
                scale: small(scale),
            },
            "double" => Self::Decimal {
                precision: small(length).min(15),
                scale: small(scale),
            },
            "bit" => Self::Bit(small(length)),
            "year" => Self::Year,
            "vector" => Self::Array {
                depth: 1,
                element: Element::Float,
            },
            "array" => Self::array_of(&sql_type),
            "char" | "varchar" => Self::Text(length),
            "tinytext" => Self::Text(Some(0xff)),
            "text" => Self::Text(Some(0xffff)),
            "mediumtext" | "longtext" | "enum" | "set" => Self::Text(None),
            "binary" | "varbinary" => Self::Bytes(length),
            "tinyblob" | "blob" | "mediumblob" | "longblob" => Self::Bytes(None),
            "json" => Self::Json,
            "date" => Self::Date,
            "time" => Self::Time(small(length)),
            "datetime" => Self::DateTime(small(length)),
            "timestamp" => Self::Timestamp(small(length)),
            _ => Self::Other,
        }
    }

    /// From a type such as `array(array(int))`.
    fn array_of(sql_type: &str) -> Self {
        let innermost = sql_type.trim_start_matches("array(").trim_end_matches(')');
        let element = match Self::parse(innermost) {
            Self::Integer { .. } => Element::Integer,
            Self::Float => Element::Float,
            Self::Double => Element::Double,
            Self::Text(_) => Element::Text,
            _ => return Self::Other,
        };
        Self::Array {
            depth: sql_type.matches("array(").count() as u8,
            element,
        }
    }

    /// Whether a literal that was written for a column of type `older` means the same to this one.
    pub fn reads_literals_for(self, older: Self) -> bool {
        match (older, self) {
            (Self::Time(written), Self::Time(kept))
            | (Self::DateTime(written), Self::DateTime(kept))
            | (Self::Timestamp(written), Self::Timestamp(kept)) => written <= kept,
            (Self::Integer { .. }, Self::Decimal { .. }) | (Self::Float, Self::Double) => true,
            _ => std::mem::discriminant(&older) == std::mem::discriminant(&self),
        }
    }

    /// Whether it refuses some values of `ty` for their size.
    pub fn is_narrower_than(self, ty: &Type) -> bool {
        match (self, ty) {
            (Self::Integer { min, max }, _) => ty
                .integer_range()
                .is_none_or(|all| i128::from(*all.start()) < min || i128::from(*all.end()) > max),
            (
                Self::Decimal { precision, scale },
                Type::Decimal {
                    precision: digits,
                    scale: fraction,
                },
            ) => precision.saturating_sub(scale) < digits - fraction,
            (Self::Text(Some(most)), Type::Char(length) | Type::Varchar(length))
            | (Self::Bytes(Some(most)), Type::Binary(length) | Type::Varbinary(length)) => {
                most < *length as usize
            }
            _ => false,
        }
    }

    /// Whether each value of `ty` is either kept as it is or refused. The server rounds the others without a word.
    pub fn keeps(self, ty: &Type) -> bool {
        match (ty, self) {
            (Type::Binary(_) | Type::Varbinary(_), kind) => {
                matches!(kind, Self::Bytes(_) | Self::Bit(_))
            }
            (_, Self::Text(_)) => true,
            (Type::Char(_) | Type::Varchar(_), kind) => matches!(kind, Self::Bytes(_) | Self::Json),
            (_, Self::Json) => ty.is_nested(),
            (Type::Array(inner), Self::Array { depth: 1, element }) => match element {
                Element::Integer => inner.is_integer() || **inner == Type::Boolean,
                Element::Float => Self::Float.keeps(inner) && **inner != Type::Boolean,
                Element::Double => Self::Double.keeps(inner) && **inner != Type::Boolean,
                Element::Text => inner.is_text(),
            },
            (Type::Array(inner), Self::Array { depth, element }) => Self::Array {
                depth: depth - 1,
                element,
            }
            .keeps(inner),
            (
                Type::Boolean,
                Self::Integer { .. }
                | Self::Decimal { .. }
                | Self::Bit(_)
                | Self::Float
                | Self::Double,
            ) => true,
            (_, Self::Integer { .. } | Self::Decimal { .. } | Self::Bit(_) | Self::Year)
                if ty.is_integer() =>
            {
                true
            }
            (Type::Decimal { precision, .. }, Self::Float) => *precision <= 6,
            (Type::Decimal { scale, .. }, Self::Integer { .. } | Self::Bit(_) | Self::Year) => {
                *scale == 0
            }
            (Type::Decimal { scale, .. }, Self::Decimal { scale: kept, .. }) => *scale <= kept,
            (Type::Decimal { precision, .. }, Self::Double) => *precision <= 15,
            (Type::TinyInt | Type::SmallInt | Type::Float, Self::Float | Self::Double) => true,
            (Type::Int | Type::Double, Self::Double) => true,
            (Type::Date, Self::Date | Self::DateTime(_)) => true,
            (Type::Time(digits), Self::Time(kept))
            | (
                Type::Timestamp(digits) | Type::TimestampLtz(digits),
                Self::DateTime(kept) | Self::Timestamp(kept),
            ) => MAX_FRACTION.min(*digits) <= kept,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_ranges_follow_width_and_sign() {
        assert_eq!(
            ColumnType::parse("tinyint(3) unsigned"),
            ColumnType::Integer { min: 0, max: 255 }
        );
        assert_eq!(
            ColumnType::parse("mediumint"),
            ColumnType::Integer {
                min: -8_388_608,
                max: 8_388_607
            }
        );
        assert_eq!(
            ColumnType::parse("bigint(20) unsigned"),
            ColumnType::Integer {
                min: 0,
                max: u64::MAX.into()
            }
        );
    }

    #[test]
    fn a_column_that_would_round_does_not_keep_its_type() {
        let money = Type::Decimal {
            precision: 10,
            scale: 2,
        };
        assert!(ColumnType::parse("decimal(5,2)").keeps(&money));
        assert!(ColumnType::parse("datetime(6)").keeps(&Type::Timestamp(9)));
        for (sql_type, ty) in [
            ("decimal(20,1)", money.clone()),
            ("bigint", money),
            ("datetime", Type::Timestamp(3)),
            ("date", Type::Timestamp(0)),
            ("float", Type::Double),
            ("double(8,2)", Type::Double),
            ("double", Type::BigInt),
            ("int", Type::STRING),
        ] {
            assert!(
                !ColumnType::parse(sql_type).keeps(&ty),
                "{sql_type} for {ty}"
            );
        }
    }
}
