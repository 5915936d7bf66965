//! MySQL's and MariaDB's binary log. The driver frames its events, and all that is inside them is read here.

mod bytes;
mod event;
mod gtid;
mod json;
mod position;
mod rows;
mod scalar;
mod stream;

pub use event::{Event, Query, RawEvent};
pub use gtid::Gtids;
pub use position::{Coordinates, LogPosition};
pub use rows::{RowDecoder, RowsEvent, TableMap};
pub use stream::{LogStream, Step};
