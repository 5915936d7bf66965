//! Finds the values that a stored column would refuse, or would change without a word.
//!
//! The writer does this, on encoded rows, because only it can tell whether its description of the table still holds.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use super::Schema;
use super::stored::StoredColumn;
use crate::connector::mysql::quote::{literals, unescape};
use crate::connector::mysql::sink::options::Settings;
use crate::schema::{Column, MAX_FRACTION, MySqlType};
use crate::value::time::parse_timestamp;
use crate::value::{RecordError, Type};

pub struct Limits {
    /// In the schema's order.
    columns: Vec<ColumnLimits>,
    /// Indexes into `columns`.
    key: Vec<usize>,
    /// How many of a row's first values have to be looked at.
    checked: usize,
}

pub struct Misfit {
    /// An index into the schema's columns.
    pub column: usize,
    pub error: RecordError,
    pub need: Need,
}

/// What a column must do to take a value.
#[derive(Clone, Debug)]
pub enum Need {
    AllowNull,
    /// With a type that would do, where the value tells one.
    Widen(Option<MySqlType>),
}

struct ColumnLimits {
    ty: Type,
    stored: StoredColumn,
    refuses_null: bool,
    limits: Vec<Limit>,
}

enum Limit {
    Range(RangeInclusive<i128>),
    /// The server would read 24 as 2024.
    Year,
    /// In front of the point, and behind it.
    Digits(u8, u8),
    /// Of a second.
    Fraction(u8),
    /// Unlike DATETIME, TIMESTAMP takes no date that the calendar lacks, but for the zero.
    RealDate,
    /// The server would cut trailing spaces to make a text fit.
    Characters(usize),
    Bytes(usize),
    /// BINARY would fill a shorter value with zeros.
    AtLeastBytes(usize),
    /// CHAR would drop it, which makes another key.
    NoTrailingSpace,
    /// An ENUM would take another letter case, or a digit as a member's position.
    OneOf(Vec<String>),
    SetOf(Vec<String>),
    /// JSON keeps a number as a double, unless it is a whole one of 64 bits.
    JsonNumbers,
}

impl Limits {
    /// `stored` are the table's columns, in the schema's order.
    pub fn new(schema: &Schema, stored: &[&StoredColumn], settings: &Settings) -> Self {
        let mut columns = Vec::new();
        for (index, (column, &stored)) in schema.columns.iter().zip(stored).enumerate() {
            let is_key = schema.key.contains(&index);
            let mut limits = Vec::from_iter(Limit::of_size(column, &stored.kind));
            if settings.is_pipeline {
                limits.extend(Limit::of_source(column, stored));
            } else if !settings.is_change_stream {
                // A change stream comes from a column with the same rules, and may name a member by its position.
                let is_exact_key = is_key && settings.has_exact_keys;
                limits.extend(Limit::of_form(&column.ty, stored, is_exact_key));
            }
            columns.push(ColumnLimits {
                ty: column.ty.clone(),
                stored: stored.clone(),
                refuses_null: !(is_key || stored.nullable || stored.is_auto_increment)
                    || schema.watched.contains(&column.name),
                limits,
            });
        }
        let last = columns
            .iter()
            .rposition(|column| column.refuses_null || !column.limits.is_empty());
        Self {
            checked: last.map_or(0, |last| last + 1),
            key: schema.key.clone(),
            columns,
        }
    }

    pub fn check_row(&self, values: &[u8]) -> Result<(), Misfit> {
        self.check(0..self.checked, values)
    }

    pub fn check_key(&self, values: &[u8]) -> Result<(), Misfit> {
        self.check(self.key.iter().copied(), values)
    }

    fn check(&self, columns: impl Iterator<Item = usize>, values: &[u8]) -> Result<(), Misfit> {
        for (column, literal) in columns.zip(literals(values)) {
            self.columns[column]
                .check(literal)
                .map_err(|(error, need)| Misfit {
                    column,
                    error,
                    need,
                })?;
        }
        Ok(())
    }
}

impl ColumnLimits {
    #[inline]
    fn check(&self, literal: &[u8]) -> Result<(), (RecordError, Need)> {
        let StoredColumn { name, sql_type, .. } = &self.stored;
        if literal == b"NULL" {
            if self.refuses_null {
                let cause =
                    format!("column `{name}` cannot hold NULL: the table's column is NOT NULL");
                return Err((RecordError::new(cause), Need::AllowNull));
            }
            return Ok(());
        }
        match self.limits.iter().find(|limit| !limit.admits(literal)) {
            None => Ok(()),
            Some(limit) => {
                let error =
                    RecordError::new(format!("it {} the table's {sql_type}", limit.complaint()));
                let error = error.in_column(name, &self.ty, &String::from_utf8_lossy(literal));
                Err((error, Need::Widen(limit.wider(&self.stored.kind, literal))))
            }
        }
    }
}

impl Limit {
    fn of_size(column: &Column, kind: &MySqlType) -> Option<Self> {
        let ty = &column.ty;
        let own = ty
            .integer_range()
            .map(|all| [*all.start(), *all.end()].map(i128::from));
        match (kind, kind.range(), kind.digits()) {
            (MySqlType::Year, ..) => Some(Self::Year),
            (MySqlType::Rounded { .. }, ..) if column.source_type.as_ref() == Some(kind) => None,
            (_, Some(range), _) => {
                let takes_all = own.is_some_and(|ends| ends.iter().all(|end| range.contains(end)));
                (!takes_all && !ty.is_binary()).then_some(Self::Range(range))
            }
            (_, _, Some((whole, kept))) => {
                let takes_all = matches!(*ty, Type::Decimal { precision, scale } if precision - scale <= whole && scale <= kept);
                (!takes_all && *ty != Type::Boolean).then_some(Self::Digits(whole, kept))
            }
            (MySqlType::Json, ..) => has_long_decimal(ty).then_some(Self::JsonNumbers),
            // No packet is larger.
            _ if kind.length().is_none_or(|most| most > 1 << 30) => None,
            (MySqlType::Char(most) | MySqlType::Varchar(most), ..) => {
                Some(Self::Characters(*most as usize))
            }
            _ => kind.length().map(|most| Self::Bytes(most as usize)),
        }
    }

    fn of_form(ty: &Type, stored: &StoredColumn, is_exact_key: bool) -> Option<Self> {
        let pads = !matches!(ty, Type::Char(_) | Type::Binary(_));
        match stored.kind {
            MySqlType::Binary(length) if pads => Some(Self::AtLeastBytes(length as usize)),
            MySqlType::Char(_) if pads && is_exact_key => Some(Self::NoTrailingSpace),
            _ if ty.is_text() => Self::of_labels(stored),
            _ => None,
        }
    }

    /// What a pipeline's types do not rule out, since its columns are judged by their values.
    fn of_source(column: &Column, stored: &StoredColumn) -> Vec<Self> {
        match (&stored.kind, &column.source_type) {
            (MySqlType::Timestamp(digits), _) => vec![Self::Fraction(*digits), Self::RealDate],
            (MySqlType::Time(digits) | MySqlType::DateTime(digits), _) => {
                vec![Self::Fraction(*digits)]
            }
            (MySqlType::Char(_), Some(MySqlType::Varchar(_) | MySqlType::Text(_))) => {
                vec![Self::NoTrailingSpace]
            }
            (MySqlType::Binary(length), Some(MySqlType::Varbinary(_) | MySqlType::Blob(_))) => {
                vec![Self::AtLeastBytes(*length as usize)]
            }
            (_, Some(_)) => Vec::from_iter(Self::of_labels(stored)),
            (_, None) => Vec::new(),
        }
    }

    fn of_labels(stored: &StoredColumn) -> Option<Self> {
        match stored.kind {
            MySqlType::Enum(_) => Some(Self::OneOf(members(&stored.sql_type))),
            MySqlType::Set(_) => Some(Self::SetOf(members(&stored.sql_type))),
            _ => None,
        }
    }

    /// What a column of type `kind` could become to take a literal that this limit refuses.
    fn wider(&self, kind: &MySqlType, literal: &[u8]) -> Option<MySqlType> {
        match (self, kind) {
            (Self::Fraction(_), MySqlType::Time(_)) => Some(MySqlType::Time(MAX_FRACTION)),
            (Self::Fraction(_), _) => kind.widened_for(&MySqlType::DateTime(MAX_FRACTION)),
            (Self::RealDate, MySqlType::Timestamp(digits)) => Some(MySqlType::DateTime(*digits)),
            (Self::OneOf(_), _) => Some(MySqlType::Varchar(255)),
            (Self::SetOf(_), _) => Some(MySqlType::LONGTEXT),
            (Self::Digits(..), _) => {
                let (whole, scale) = digits(literal)?;
                kind.widened_for(&MySqlType::Decimal {
                    precision: whole.checked_add(scale).filter(|digits| *digits <= 65)?,
                    scale,
                })
            }
            _ => None,
        }
    }

    #[inline]
    fn admits(&self, literal: &[u8]) -> bool {
        let number = || str::from_utf8(literal).ok()?.parse::<i128>().ok();
        let text = || String::from_utf8_lossy(&unescape(literal)).into_owned();
        match self {
            Self::Range(range) => number().is_some_and(|number| range.contains(&number)),
            Self::Year => matches!(number(), Some(0 | 1901..=2155)),
            Self::Digits(whole, scale) => {
                digits(literal).is_some_and(|own| own.0 <= *whole && own.1 <= *scale)
            }
            Self::Fraction(most) => {
                let fraction = literal.iter().skip_while(|byte| **byte != b'.').skip(1);
                let mut beyond = fraction
                    .take_while(|byte| byte.is_ascii_digit())
                    .skip((*most).into());
                beyond.all(|digit| *digit == b'0')
            }
            Self::RealDate => {
                let mut parts = literal.split(|byte| *byte == b'\'');
                let date = parts
                    .nth(1)
                    .and_then(|text| str::from_utf8(text).ok())
                    .unwrap_or_default();
                parse_timestamp(date).is_ok() || !date.contains(|digit| matches!(digit, '1'..='9'))
            }
            Self::Characters(most) => literal.len() <= most + 2 || text().chars().count() <= *most,
            Self::Bytes(most) => literal.len() <= most + 2 || byte_count(literal) <= *most,
            Self::AtLeastBytes(least) => byte_count(literal) >= *least,
            Self::NoTrailingSpace => !literal.ends_with(b" '"),
            Self::JsonNumbers => keeps_its_numbers(&text()),
            Self::OneOf(members) => members.contains(&text()),
            Self::SetOf(members) => text()
                .split_terminator(',')
                .all(|part| members.iter().any(|member| member == part)),
        }
    }

    fn complaint(&self) -> &'static str {
        match self {
            Self::Range(_) | Self::Year | Self::Digits(..) | Self::RealDate => {
                "is out of range for"
            }
            Self::Fraction(_) => "would be rounded by",
            Self::Characters(_) | Self::Bytes(_) => "is too long for",
            Self::JsonNumbers => {
                "has a number that LONGTEXT would keep, and that would be rounded by"
            }
            Self::AtLeastBytes(_) => "would be filled with zeros by",
            Self::NoTrailingSpace => "is a key that would lose its trailing spaces in",
            Self::OneOf(_) | Self::SetOf(_) => "is not listed in",
        }
    }
}

/// How many digits of a number count, in front of its point and behind it. None for text.
fn digits(literal: &[u8]) -> Option<(u8, u8)> {
    let mut number = Cow::Borrowed(
        str::from_utf8(literal)
            .ok()
            .filter(|text| !text.starts_with('\''))?,
    );
    if number.contains('e') {
        number = number.parse::<f64>().ok()?.to_string().into();
    }
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    let count = |digits: &str| u8::try_from(digits.len()).ok();
    count(whole.trim_start_matches(['-', '0'])).zip(count(fraction.trim_end_matches('0')))
}

fn has_long_decimal(ty: &Type) -> bool {
    match ty {
        Type::Decimal { precision, .. } => *precision > 15,
        Type::Array(inner) | Type::Map(_, inner) => has_long_decimal(inner),
        Type::Row(fields) => fields.iter().any(|field| has_long_decimal(&field.ty)),
        _ => false,
    }
}

fn keeps_its_numbers(json: &str) -> bool {
    static STRING_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("the pattern is fixed")
    });
    let digits = |number: &str| {
        let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
        mantissa
            .replace(['-', '.'], "")
            .trim_matches('0')
            .to_owned()
    };
    STRING_OR_NUMBER
        .find_iter(json)
        .map(|token| token.as_str())
        .all(|token| match token.parse::<f64>() {
            Ok(double) if token.parse::<i64>().is_err() => {
                digits(token) == digits(&format!("{double:e}"))
            }
            _ => true,
        })
}

fn byte_count(literal: &[u8]) -> usize {
    match literal {
        [b'x', b'\'', digits @ .., b'\''] => digits.len() / 2,
        _ => unescape(literal).len(),
    }
}

/// From a type such as `enum('a','it''s')`. MySQL escapes the members and OceanBase does not, so both readings are listed.
fn members(sql_type: &str) -> Vec<String> {
    let list = sql_type
        .split_once("('")
        .and_then(|(_, rest)| rest.rsplit_once("')"));
    let mut members = Vec::new();
    for member in list.unwrap_or_default().0.split("','") {
        let unescaped = unescape(format!("'{member}'").as_bytes());
        members.push(String::from_utf8_lossy(&unescaped).replace("''", "'"));
        members.push(member.to_owned());
    }
    members
}
