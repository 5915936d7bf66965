use std::fmt;

use super::Type;
use crate::telemetry::redact;

/// Why a value cannot be read, computed or written. It makes its record bad.
///
/// Whatever the text quotes from a record is marked by [`redact::value`], so that `Display` is safe for a daemon's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: RecordErrorKind,
    cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordErrorKind {
    /// The bytes are not in the table's format.
    Malformed,
    /// A value does not fit its column, or a function cannot take it.
    InvalidValue,
    /// The record, or what is made of it, is past a limit.
    TooLarge,
    /// The sink's server does not take the row.
    Refused,
}

impl RecordErrorKind {
    /// The kind as a label or a log field.
    pub fn name(self) -> &'static str {
        match self {
            Self::Malformed => "malformed",
            Self::InvalidValue => "invalid_value",
            Self::TooLarge => "too_large",
            Self::Refused => "refused",
        }
    }
}

impl RecordError {
    /// An invalid value.
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self::of_kind(RecordErrorKind::InvalidValue, cause)
    }

    #[cold]
    pub fn malformed(cause: impl Into<String>) -> Self {
        Self::of_kind(RecordErrorKind::Malformed, cause)
    }

    #[cold]
    pub fn too_large(cause: impl Into<String>) -> Self {
        Self::of_kind(RecordErrorKind::TooLarge, cause)
    }

    #[cold]
    pub fn refused(cause: impl Into<String>) -> Self {
        Self::of_kind(RecordErrorKind::Refused, cause)
    }

    fn of_kind(kind: RecordErrorKind, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self(Box::new(Details { kind, cause }))
    }

    pub fn kind(&self) -> RecordErrorKind {
        self.0.kind
    }

    /// The text with its values still marked, to be stored or built into another error.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The text for a dead letter.
    pub fn with_values(&self) -> String {
        redact::with_values(self.cause())
    }

    /// Puts `context` and a colon in front of the cause.
    #[cold]
    pub fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.cause.insert_str(0, &format!("{context}: "));
        self
    }

    /// The usual words for a value that does not fit its column. It marks the value.
    #[cold]
    pub fn in_column(self, name: &str, ty: &Type, value: &str) -> Self {
        let value = redact::value(value);
        self.within(format_args!("column `{name}` {ty} cannot hold {value}"))
    }
}

impl fmt::Display for RecordError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&redact::for_display(self.cause()))
    }
}

impl std::error::Error for RecordError {}
