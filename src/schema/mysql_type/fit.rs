//! Which values a column keeps unchanged, and what it must become to keep more.

use super::{INTEGERS, MAX_FRACTION, MySqlType};
use crate::value::Type;

impl MySqlType {
    /// Whether each value of `ty` is either kept as it is or refused. The server rounds the others without a word.
    pub fn keeps(&self, ty: &Type) -> bool {
        match (ty, self) {
            (Type::Binary(_) | Type::Varbinary(_), _) => {
                self.is_binary() || matches!(self, Self::Bit(_) | Self::Geometry(_))
            }
            _ if self.is_text() => true,
            (Type::Char(_) | Type::Varchar(_), _) => self.is_binary() || *self == Self::Json,
            (_, Self::Json) => ty.is_nested(),
            (Type::Array(inner), Self::Array(element)) => match **element {
                Self::Integer { .. } => inner.is_integer() || **inner == Type::Boolean,
                Self::Float | Self::Double | Self::Array(_) => {
                    element.keeps(inner) && **inner != Type::Boolean
                }
                _ => element.is_text() && inner.is_text(),
            },
            (Type::Boolean, Self::Year) => false,
            _ if let Some((_, kept)) = self.digits() => match ty {
                Type::Decimal { scale, .. } => *scale <= kept,
                _ => ty.is_integer() || *ty == Type::Boolean,
            },
            (Type::Decimal { precision, .. }, Self::Float) => *precision <= 6,
            (Type::Decimal { precision, .. }, Self::Double) => *precision <= 15,
            (
                Type::Boolean | Type::TinyInt | Type::SmallInt | Type::Float,
                Self::Float | Self::Double,
            ) => true,
            (Type::Int | Type::Double, Self::Double) => true,
            (Type::Date, Self::Date | Self::DateTime(_)) => true,
            (Type::Time(digits), Self::Time(kept))
            | (
                Type::Timestamp(digits) | Type::TimestampLtz(digits),
                Self::DateTime(kept) | Self::Timestamp(kept),
            ) => MAX_FRACTION.min(*digits) <= *kept,
            _ => false,
        }
    }

    /// The least change to this type that also holds every value of `other`. None if no type holds both.
    pub fn widened_for(&self, other: &Self) -> Option<Self> {
        let longest = || Some(self.length()?.max(other.length()?));
        Some(match (self, other) {
            _ if self == other => self.clone(),
            (Self::Bit(own), Self::Bit(bits)) => Self::Bit(*own.max(bits)),
            (Self::Enum(own), Self::Enum(labels)) => Self::Enum(merged(own, labels)),
            (Self::Set(own), Self::Set(labels)) => Self::Set(merged(own, labels)),
            (Self::Time(own), Self::Time(digits)) => Self::Time(*own.max(digits)),
            (Self::DateTime(own), Self::DateTime(digits) | Self::Timestamp(digits)) => {
                Self::DateTime(*own.max(digits))
            }
            (Self::Timestamp(own), Self::DateTime(digits) | Self::Timestamp(digits)) => {
                Self::Timestamp(*own.max(digits))
            }
            (Self::Date, Self::DateTime(digits) | Self::Timestamp(digits))
            | (Self::DateTime(digits), Self::Date) => Self::DateTime(*digits),
            (Self::Geometry(_), Self::Geometry(_)) => Self::Geometry("GEOMETRY".into()),
            (Self::Char(_), Self::Char(_)) => Self::Char(longest()?),
            (Self::Binary(_) | Self::Varbinary(_), Self::Binary(_) | Self::Varbinary(_)) => {
                Self::Varbinary(longest()?)
            }
            (_, Self::Blob(_)) | (Self::Blob(_), _) => Self::Blob(longest()?),
            (_, Self::Char(length) | Self::Varchar(length))
                if let Some(width) = self.text_width() =>
            {
                Self::Varchar(width.max(*length))
            }
            (Self::Text(most), _) if other.length().is_some_and(|length| length <= most / 4) => {
                self.clone()
            }
            (Self::Text(_) | Self::Set(_), _) if other.is_text() => Self::LONGTEXT,
            (_, Self::Text(_)) if self.text_width().is_some() || *self == Self::Json => {
                Self::LONGTEXT
            }
            (_, Self::Float | Self::Double | Self::Rounded { .. }) => {
                let is_exact = Self::Double.keeps(&self.value_type()?) && !self.is_text();
                is_exact.then_some(Self::Double)?
            }
            _ => return self.integer_for(other).or_else(|| self.decimal_for(other)),
        })
    }

    /// The most characters that a value takes as text, where the server spells it as the source does.
    fn text_width(&self) -> Option<u32> {
        match self {
            Self::Char(length) | Self::Varchar(length) => Some(*length),
            Self::Enum(labels) => labels.iter().map(|label| label.len() as u32).max(),
            Self::Integer { .. } | Self::Decimal { .. } | Self::Year => {
                let (whole, scale) = self.digits()?;
                Some(u32::from(whole + scale) + 3)
            }
            Self::Date | Self::Time(_) | Self::DateTime(_) | Self::Timestamp(_) => Some(26),
            _ => None,
        }
    }

    fn integer_for(&self, other: &Self) -> Option<Self> {
        let (own, other) = (self.range()?, other.range()?);
        let unsigned = *own.start() == 0 && *other.start() == 0;
        let most = *own.end().max(other.end());
        let mut integers = INTEGERS
            .iter()
            .map(|&(_, bits)| Self::Integer { bits, unsigned });
        integers.find(|integer| integer.range().is_some_and(|range| range.contains(&most)))
    }

    fn decimal_for(&self, other: &Self) -> Option<Self> {
        if matches!(self, Self::Rounded { .. }) {
            return None;
        }
        let (own, other) = (self.digits()?, other.digits()?);
        let scale = own.1.max(other.1);
        let precision = own.0.max(other.0) + scale;
        (precision <= 65).then_some(Self::Decimal { precision, scale })
    }
}

/// The order is the newer list's, which a SET spells its values in.
fn merged(own: &[String], labels: &[String]) -> Vec<String> {
    if labels.iter().all(|label| own.contains(label)) {
        return own.to_vec();
    }
    let others = own.iter().filter(|label| !labels.contains(label));
    labels.iter().chain(others).cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_that_would_round_does_not_keep_its_type() {
        let money = Type::Decimal {
            precision: 10,
            scale: 2,
        };
        assert!(MySqlType::parse("decimal(5,2)").keeps(&money));
        assert!(MySqlType::parse("datetime(6)").keeps(&Type::Timestamp(9)));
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
                !MySqlType::parse(sql_type).keeps(&ty),
                "{sql_type} for {ty}"
            );
        }
    }

    #[test]
    fn a_widened_column_holds_the_values_of_both_types() {
        for (own, other, expected) in [
            ("int", "smallint unsigned", "int"),
            ("tinyint unsigned", "tinyint", "smallint"),
            ("bigint", "bigint unsigned", "decimal(20,0)"),
            ("decimal(5,1)", "decimal(4,2)", "decimal(6,2)"),
            ("decimal(65,0)", "decimal(2,1)", "none"),
            ("float", "double", "double"),
            ("bigint", "double", "none"),
            ("int", "varchar(9)", "varchar(13)"),
            ("char(4)", "varchar(2)", "varchar(4)"),
            ("varchar(9)", "text", "longtext"),
            ("longtext", "varchar(9)", "longtext"),
            ("enum('a','b')", "enum('c','a')", "enum('c','a','b')"),
            ("date", "datetime(3)", "datetime(3)"),
            ("time", "date", "none"),
        ] {
            let widened = MySqlType::parse(own).widened_for(&MySqlType::parse(other));
            let widened = widened.unwrap_or(MySqlType::Other);
            assert_eq!(widened, MySqlType::parse(expected), "{own} for {other}");
        }
    }
}
