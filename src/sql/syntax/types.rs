//! Type names.

use std::ops::RangeInclusive;

use super::cursor::{Parsed, Parser};
use super::tokens::Kind;
use crate::settings::ConfigError;
use crate::sql::limits;
use crate::value::decimal::MAX_PRECISION;
use crate::value::{Field, Type};

const NAMES: &str = "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL CHAR VARCHAR STRING BINARY VARBINARY \
    BYTES DATE TIME TIMESTAMP TIMESTAMP_LTZ ARRAY MAP ROW";

impl Parser {
    /// A column's type, and whether it is NOT NULL.
    pub fn type_and_nullability(&mut self) -> Parsed<(Type, bool)> {
        let ty = self.nested(Self::plain_type)?;
        self.type_suffix(ty)
    }

    fn type_suffix(&mut self, ty: Type) -> Parsed<(Type, bool)> {
        let not_null = self.eat_any(&["NOT NULL", "NULL"]) == Some("NOT NULL");
        if !self.eat("ARRAY") {
            return Ok((ty, not_null));
        }
        self.note_inner_not_null(not_null);
        self.nested(|this| this.type_suffix(Type::Array(Box::new(ty))))
    }

    /// A type in a CAST or inside another type.
    pub fn data_type(&mut self) -> Parsed<Type> {
        let (ty, not_null) = self.type_and_nullability()?;
        self.note_inner_not_null(not_null);
        Ok(ty)
    }

    fn note_inner_not_null(&mut self, not_null: bool) {
        if not_null {
            self.no_effect
                .push("NOT NULL in a CAST or inside a ROW, ARRAY or MAP".to_owned());
        }
    }

    fn plain_type(&mut self) -> Parsed<Type> {
        if self.peek().kind != Kind::Word {
            return Err(self.expected("a type"));
        }
        let word = self.take();
        Ok(match word.text.to_ascii_uppercase().as_str() {
            "BOOLEAN" => Type::Boolean,
            "TINYINT" => Type::TinyInt,
            "SMALLINT" => Type::SmallInt,
            "INT" | "INTEGER" => Type::Int,
            "BIGINT" => Type::BigInt,
            "FLOAT" | "REAL" => Type::Float,
            "DOUBLE" => {
                self.eat("PRECISION");
                Type::Double
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal()?,
            "CHAR" | "CHARACTER" if !self.eat("VARYING") => Type::Char(self.length(1)?),
            "VARCHAR" | "CHAR" | "CHARACTER" => Type::Varchar(self.length(Type::UNBOUNDED)?),
            "STRING" => Type::STRING,
            "BINARY" if !self.eat("VARYING") => Type::Binary(self.length(1)?),
            "VARBINARY" | "BINARY" => Type::Varbinary(self.length(Type::UNBOUNDED)?),
            "BYTES" => Type::BYTES,
            "DATE" => Type::Date,
            "TIME" => {
                let precision = self.precision(0)?;
                self.eat("WITHOUT TIME ZONE");
                Type::Time(precision)
            }
            "TIMESTAMP" | "DATETIME" => self.timestamp()?,
            "TIMESTAMP_LTZ" => Type::TimestampLtz(self.precision(6)?),
            "INTERVAL" => self.interval_type()?,
            "ARRAY" => Type::Array(self.type_between("<", Some(">"))?),
            "MAP" => Type::Map(
                self.type_between("<", None)?,
                self.type_between(",", Some(">"))?,
            ),
            "ROW" => self.row()?,
            other => return Err(unknown_type(other).at(word.span)),
        })
    }

    fn type_between(&mut self, open: &str, close: Option<&str>) -> Parsed<Box<Type>> {
        self.expect(open)?;
        let ty = self.data_type()?;
        close.map_or(Ok(()), |close| self.expect(close))?;
        Ok(Box::new(ty))
    }

    fn decimal(&mut self) -> Parsed<Type> {
        let mut precision = 10;
        let mut scale = 0;
        if self.eat("(") {
            precision = self.whole_number("a precision", 1..=MAX_PRECISION.into())?;
            if self.eat(",") {
                scale = self.whole_number("a scale", 0..=precision)?;
            }
            self.expect(")")?;
        }
        Ok(Type::Decimal {
            precision: precision as u8,
            scale: scale as u8,
        })
    }

    fn timestamp(&mut self) -> Parsed<Type> {
        let precision = self.precision(6)?;
        if self.sees("WITH TIME ZONE") {
            return Err(unknown_type("TIMESTAMP WITH TIME ZONE").at(self.here()));
        }
        Ok(
            match self.eat_any(&["WITH LOCAL TIME ZONE", "WITHOUT TIME ZONE"]) {
                Some("WITH LOCAL TIME ZONE") => Type::TimestampLtz(precision),
                _ => Type::Timestamp(precision),
            },
        )
    }

    fn row(&mut self) -> Parsed<Type> {
        let close = if self.expect_any(&["<", "("])? == "<" {
            ">"
        } else {
            ")"
        };
        let mut fields: Vec<Field> = Vec::new();
        self.list_until(close, |this| {
            let name = this.any_name()?;
            if fields.iter().any(|field| field.name == name.text) {
                return Err(ConfigError::new(format!(
                    "the ROW has a field `{}` already",
                    name.text
                ))
                .at(name.span));
            } else if fields.len() == limits::COLUMNS {
                return Err(ConfigError::new(format!(
                    "the ROW has more than {} fields",
                    limits::COLUMNS
                ))
                .at(name.span));
            }
            fields.push(Field::new(name.text, this.data_type()?));
            if this.eat("COMMENT") || this.peek().kind == Kind::Text {
                this.text()?;
            }
            Ok(())
        })?;
        Ok(Type::Row(fields))
    }

    fn length(&mut self, default: u32) -> Parsed<u32> {
        self.size("a length", 1..=Type::UNBOUNDED, default)
    }

    pub fn precision(&mut self, default: u8) -> Parsed<u8> {
        Ok(self.size("a precision", 0..=9, default.into())? as u8)
    }

    fn size(&mut self, what: &str, range: RangeInclusive<u32>, default: u32) -> Parsed<u32> {
        if !self.eat("(") {
            return Ok(default);
        }
        let size = self.whole_number(what, range)?;
        self.expect(")")?;
        Ok(size)
    }

    pub fn whole_number(&mut self, what: &str, range: RangeInclusive<u32>) -> Parsed<u32> {
        let number = self
            .peek()
            .text
            .parse()
            .ok()
            .filter(|n| self.peek().kind == Kind::Number && range.contains(n));
        let number = number.ok_or_else(|| {
            self.expected(&format!("{what} from {} to {}", range.start(), range.end()))
        })?;
        self.take();
        Ok(number)
    }
}

fn unknown_type(name: &str) -> ConfigError {
    let error = ConfigError::new(format!("the type {name} is not supported"));
    let instead = match name {
        "TEXT" | "CLOB" | "JSON" | "VARCHAR2" | "GRAPHIC" | "VARGRAPHIC" => "STRING",
        "BLOB" | "RAW" => "BYTES",
        "LONG" => "BIGINT",
        "NUMBER" | "DECFLOAT" => "DECIMAL(p, s)",
        "TIMESTAMP WITH TIME ZONE" => "TIMESTAMP_LTZ",
        "MULTISET" => "MAP<element, INT>",
        "STRUCT" => "ROW<name type, …>",
        _ => return error.suggest(name, NAMES.split(' ')),
    };
    error.help(format!("use {instead}"))
}
