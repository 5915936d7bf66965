//! What a database driver offers: it runs SQL, and says what its columns and errors are.

use std::fmt;

use super::SqlSyntax;
use crate::error::ServiceError;
use crate::lookup::{Comparison, LookupError};

pub trait Driver: Send + Sync {
    /// A line for `check`, without any secret.
    fn describe(&self) -> String;

    fn syntax(&self) -> SqlSyntax;

    /// The table's name, quoted, as the database would most likely spell it.
    fn table(&self) -> String;

    fn connect(&self) -> Result<Box<dyn Connection>, LookupError>;
}

pub trait Connection {
    /// The spellings of the table's name, quoted, in the order in which they are tried.
    fn spellings(&self) -> Vec<String>;

    fn syntax(&self) -> SqlSyntax;

    /// Runs a query that has no rows.
    fn columns(&mut self, sql: &str) -> Result<Vec<Column>, QueryError>;

    /// How the database compares a text or binary column. Both names are quoted.
    fn comparison(
        &mut self,
        table: &str,
        column: &str,
        db_type: DatabaseType,
    ) -> Result<Comparison, QueryError>;

    fn query(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        visit: &mut VisitRow,
    ) -> Result<(), QueryError>;
}

pub type VisitRow<'a> = dyn FnMut(&[Value]) -> Result<(), ServiceError> + 'a;

#[derive(Debug)]
pub enum QueryError {
    /// The database cannot even compare one of the parameters, as with a character that its encoding lacks.
    Parameter(String),
    Other(LookupError),
}

impl From<ServiceError> for QueryError {
    fn from(error: ServiceError) -> Self {
        Self::Other(error.into())
    }
}

impl From<QueryError> for LookupError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Parameter(cause) => Self::Unreadable(cause),
            QueryError::Other(error) => error,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub db_type: DatabaseType,
}

/// A column's type in the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseType {
    Boolean,
    Integer {
        bits: u8,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A decimal with no fixed scale, such as DECFLOAT.
    Number,
    Real,
    Double,
    /// `length` is known only where the database refuses to compare a longer value.
    Text {
        length: Option<usize>,
        padded: bool,
    },
    Bytes {
        length: Option<usize>,
    },
    Date,
    Time(u8),
    Timestamp(u8),
    /// Read from its text, and never a key.
    Other,
}

impl DatabaseType {
    pub fn is_numeric(self) -> bool {
        matches!(
            self,
            Self::Integer { .. } | Self::Decimal { .. } | Self::Number | Self::Real | Self::Double
        )
    }
}

impl fmt::Display for DatabaseType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Integer { bits: ..=8 } => f.write_str("TINYINT"),
            Self::Integer { bits: ..=16 } => f.write_str("SMALLINT"),
            Self::Integer { bits: ..=32 } => f.write_str("INT"),
            Self::Integer { .. } => f.write_str("BIGINT"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Number => f.write_str("a decimal of any scale"),
            Self::Real => f.write_str("REAL"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Text { .. } => f.write_str("text"),
            Self::Bytes { .. } => f.write_str("binary"),
            Self::Date => f.write_str("DATE"),
            Self::Time(precision) => write!(f, "TIME({precision})"),
            Self::Timestamp(precision) => write!(f, "TIMESTAMP({precision})"),
            Self::Other => f.write_str("of a type that cannot be compared"),
        }
    }
}

/// A value as it is fetched.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Float(f32),
    Double(f64),
    /// Meant to be UTF-8. Decimals, dates and times come this way too.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// Longer than `lookup.max-value-size`, which is this many bytes.
    TooLong(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Parameter {
    Int(i64),
    Float(f32),
    Double(f64),
    /// Decimals, dates and times go this way too.
    Text(String),
    Bytes(Vec<u8>),
}
