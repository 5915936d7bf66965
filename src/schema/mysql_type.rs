//! MySQL's column types.

use super::tokens::Token;
use crate::value::Type;

/// The type that holds every value of the one that `words` start with.
pub fn mysql_type(words: &[Token]) -> Option<Type> {
    let [Token::Word(name), rest @ ..] = words else {
        return None;
    };
    let size = |at: usize| match (rest.first(), rest.get(at - 1), rest.get(at)) {
        (Some(Token::Sign('(')), Some(Token::Sign('(' | ',')), Some(Token::Word(digits))) => {
            digits.parse::<u32>().ok()
        }
        _ => None,
    };
    let (length, fraction) = (size(1), size(1).unwrap_or(0).min(6) as u8);
    let unsigned = rest
        .iter()
        .any(|word| word.is("unsigned") || word.is("zerofill"));
    const UNSIGNED_BIGINT: Type = Type::Decimal {
        precision: 20,
        scale: 0,
    };
    Some(match (name.to_ascii_lowercase().as_str(), unsigned) {
        ("tinyint" | "bool" | "boolean", false) => Type::TinyInt,
        ("tinyint", true) | ("smallint", false) | ("year", _) => Type::SmallInt,
        ("smallint", true) | ("mediumint", _) | ("int" | "integer", false) => Type::Int,
        ("int" | "integer", true) | ("bigint", false) => Type::BigInt,
        ("bigint" | "serial", _) => UNSIGNED_BIGINT,
        ("bit", _) if length == Some(1) => Type::Boolean,
        ("bit", _) => UNSIGNED_BIGINT,
        ("float", _) if length.is_none_or(|bits| bits <= 24) || size(3).is_some() => Type::Float,
        ("float" | "double" | "real", _) => Type::Double,
        ("decimal" | "numeric" | "dec" | "fixed", _) => match (length, size(3).unwrap_or(0)) {
            (Some(precision @ 1..=38), scale) if scale <= precision => Type::Decimal {
                precision: precision as u8,
                scale: scale as u8,
            },
            // Text keeps digits that are too many, or whose number is not stated.
            _ => Type::STRING,
        },
        ("char" | "nchar", _) => length
            .filter(|length| *length > 0)
            .map_or(Type::STRING, Type::Char),
        ("varchar" | "nvarchar", _) => length.map_or(Type::STRING, Type::Varchar),
        ("tinytext" | "text" | "mediumtext" | "longtext" | "json" | "enum" | "set", _) => {
            Type::STRING
        }
        ("binary" | "varbinary", _) => length.map_or(Type::BYTES, Type::Varbinary),
        (
            "tinyblob" | "blob" | "mediumblob" | "longblob" | "geometry" | "point" | "linestring"
            | "polygon",
            _,
        ) => Type::BYTES,
        ("date", _) => Type::Date,
        ("time", _) => Type::Time(fraction),
        // Canal gives a TIMESTAMP as its own wall clock, without the zone.
        ("datetime" | "timestamp", _) => Type::Timestamp(fraction),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::tokens::tokens;

    #[test]
    fn a_mysql_type_becomes_one_that_holds_all_its_values() {
        for (written, expected) in [
            ("INT(10) UNSIGNED", "BIGINT"),
            ("bigint unsigned", "DECIMAL(20, 0)"),
            ("decimal(10, 2)", "DECIMAL(10, 2)"),
            ("decimal(10) default 5", "DECIMAL(10, 0)"),
            ("decimal(65,30)", "STRING"),
            ("float(53)", "DOUBLE"),
            ("datetime(3)", "TIMESTAMP(3)"),
            ("enum('unsigned')", "STRING"),
        ] {
            assert_eq!(mysql_type(&tokens(written)).unwrap().to_string(), expected);
        }
    }
}
