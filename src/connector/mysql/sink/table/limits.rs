//! Finds the values that a stored column would refuse, or would change without a word.
//!
//! The writer does this, on encoded rows, because only it can tell whether its description of the table still holds.

use std::sync::LazyLock;

use regex::Regex;

use super::Schema;
use super::column_type::ColumnType;
use super::stored::StoredColumn;
use crate::connector::mysql::quote::{literals, unescape};
use crate::connector::mysql::sink::options::Settings;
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
}

struct ColumnLimits {
    ty: Type,
    stored: StoredColumn,
    refuses_null: bool,
    limits: Vec<Limit>,
}

enum Limit {
    Range {
        min: i128,
        max: i128,
    },
    /// The server would read 24 as 2024.
    Year,
    WholeDigits(usize),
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
            let mut limits = Vec::from_iter(Limit::of_size(&column.ty, stored.kind));
            // A change stream comes from a column with the same rules, and may name a member by its position.
            if !settings.is_change_stream {
                limits.extend(Limit::of_form(
                    &column.ty,
                    stored,
                    is_key && settings.has_exact_keys,
                ));
            }
            columns.push(ColumnLimits {
                ty: column.ty.clone(),
                stored: stored.clone(),
                refuses_null: !(is_key || stored.nullable || stored.is_auto_increment),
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
                .map_err(|error| Misfit { column, error })?;
        }
        Ok(())
    }
}

impl ColumnLimits {
    #[inline]
    fn check(&self, literal: &[u8]) -> Result<(), RecordError> {
        let StoredColumn { name, sql_type, .. } = &self.stored;
        if literal == b"NULL" {
            if self.refuses_null {
                return Err(RecordError::new(format!(
                    "column `{name}` cannot hold NULL: the table's column is NOT NULL"
                )));
            }
            return Ok(());
        }
        match self.limits.iter().find(|limit| !limit.admits(literal)) {
            None => Ok(()),
            Some(limit) => {
                let error =
                    RecordError::new(format!("it {} the table's {sql_type}", limit.complaint()));
                Err(error.in_column(name, &self.ty, &String::from_utf8_lossy(literal)))
            }
        }
    }
}

impl Limit {
    fn of_size(ty: &Type, kind: ColumnType) -> Option<Self> {
        let is_bytes = matches!(ty, Type::Binary(_) | Type::Varbinary(_));
        match kind {
            ColumnType::Integer { min, max } if kind.is_narrower_than(ty) => {
                Some(Self::Range { min, max })
            }
            ColumnType::Bit(bits) if !is_bytes => Some(Self::Range {
                min: 0,
                max: (1 << bits.min(64)) - 1,
            }),
            ColumnType::Year => Some(Self::Year),
            ColumnType::Decimal { precision, scale }
                if ty.is_integer() || kind.is_narrower_than(ty) =>
            {
                Some(Self::WholeDigits(precision.saturating_sub(scale).into()))
            }
            ColumnType::Json if has_long_decimal(ty) => Some(Self::JsonNumbers),
            ColumnType::Text(most) => most.map(Self::Characters),
            ColumnType::Bytes(most) => most.map(Self::Bytes),
            _ => None,
        }
    }

    fn of_form(ty: &Type, stored: &StoredColumn, is_exact_key: bool) -> Option<Self> {
        let pads = stored.is_padded() && !matches!(ty, Type::Char(_) | Type::Binary(_));
        match stored.kind {
            ColumnType::Bytes(Some(length)) if pads => Some(Self::AtLeastBytes(length)),
            ColumnType::Text(_) if pads && is_exact_key => Some(Self::NoTrailingSpace),
            _ if !ty.is_text() => None,
            _ if stored.sql_type.starts_with("enum") => {
                Some(Self::OneOf(members(&stored.sql_type)))
            }
            _ if stored.sql_type.starts_with("set") => Some(Self::SetOf(members(&stored.sql_type))),
            _ => None,
        }
    }

    #[inline]
    fn admits(&self, literal: &[u8]) -> bool {
        let number = || str::from_utf8(literal).ok()?.parse::<i128>().ok();
        let text = || String::from_utf8_lossy(&unescape(literal)).into_owned();
        match self {
            Self::Range { min, max } => {
                number().is_some_and(|number| (*min..=*max).contains(&number))
            }
            Self::Year => matches!(number(), Some(0 | 1901..=2155)),
            Self::WholeDigits(most) => {
                let whole = literal.iter().take_while(|byte| **byte != b'.');
                whole.skip_while(|byte| matches!(byte, b'-' | b'0')).count() <= *most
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
            Self::Range { .. } | Self::Year | Self::WholeDigits(_) => "is out of range for",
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
