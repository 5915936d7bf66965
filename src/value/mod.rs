//! Types, values and rows, with their text forms.

mod arena;
mod cell;
pub mod decimal;
mod decimal_math;
mod error;
pub mod irregular;
pub mod json;
pub mod name;
pub mod read;
mod rows;
#[cfg(test)]
pub mod tests;
pub mod text;
pub mod time;
mod types;
mod zone;

pub use arena::Arena;
pub use cell::{ArenaRange, Cell};
pub use decimal::Decimal;
pub use decimal_math::Rounding;
pub use error::{RecordError, RecordErrorKind};
pub use rows::{BatchContext, Row, RowKind, RowTag, Rows};
pub use time::Timestamp;
pub use types::{Field, Type};
pub use zone::Zone;
