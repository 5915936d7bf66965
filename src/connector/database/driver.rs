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

    /// Whether a column's collation can change while its type stays the same.
    fn can_change_collation(&self) -> bool;

    /// The first column of each of the table's indexes. None if the driver cannot tell, as for a view.
    fn indexed_columns(&mut self, table: &str) -> Option<Vec<String>>;

    /// Returns the types of the result's columns as they are at this execution.
    fn query(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
        visit: &mut VisitRow,
    ) -> Result<Vec<DatabaseType>, QueryError>;
}

pub type VisitRow<'a> = dyn FnMut(&[Value]) -> Result<(), ServiceError> + 'a;

#[derive(Debug)]
pub enum QueryError {
    /// The database refuses a parameter's value, as Db2 does one that is too large for its column.
    Parameter(String),
    /// Some text is too long, or has a character that an encoding lacks. It may be a parameter, or a value in a view.
    Text(String),
    Other(LookupError),
}

impl QueryError {
    /// Whether these parameters may be the cause.
    pub fn may_blame(&self, parameters: &[Parameter]) -> bool {
        // Plain ASCII has been checked against the column's length, and is in every encoding.
        let is_unusual = |parameter: &Parameter| matches!(parameter, Parameter::Text(text) if !text.is_ascii() || text.contains('\0'));
        match self {
            Self::Parameter(_) => true,
            Self::Text(_) => parameters.iter().any(is_unusual),
            Self::Other(_) => false,
        }
    }
}

impl From<ServiceError> for QueryError {
    fn from(error: ServiceError) -> Self {
        Self::Other(error.into())
    }
}

impl From<QueryError> for LookupError {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Parameter(cause) | QueryError::Text(cause) => Self::Unreadable(cause),
            QueryError::Other(error) => error,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub db_type: DatabaseType,
    /// For a column that holds instants, the SQL that gives them as seconds since 1970.
    pub unix_time: Option<String>,
}

impl Column {
    /// The column in a select list.
    pub fn selected(&self, syntax: &SqlSyntax) -> String {
        match (&self.unix_time, self.db_type) {
            (Some(sql), DatabaseType::UnixTime) => sql.clone(),
            _ => syntax.quoted(&self.name),
        }
    }
}

/// A column's type in the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DatabaseType {
    Boolean,
    Integer {
        bits: u8,
    },
    /// MySQL's BIT: a number, or its bytes.
    Bits(u8),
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
    /// MySQL's YEAR: a number, or its first of January.
    Year,
    Date,
    Time(u8),
    Timestamp(u8),
    /// An instant that is selected as seconds since 1970, which no time zone makes ambiguous.
    UnixTime,
    /// Read from its text, and never a key.
    Other,
}

impl DatabaseType {
    pub fn is_numeric(self) -> bool {
        matches!(
            self,
            Self::Integer { .. }
                | Self::Bits(_)
                | Self::Year
                | Self::Decimal { .. }
                | Self::Number
                | Self::Real
                | Self::Double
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
            Self::Bits(count) => write!(f, "BIT({count})"),
            Self::Year => f.write_str("YEAR"),
            Self::UnixTime => f.write_str("TIMESTAMP"),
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
