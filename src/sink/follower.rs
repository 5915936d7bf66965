//! What a sink offers a pipeline file, whose tables are known only from its events.

use futures_util::future::LocalBoxFuture;

use super::Encoder;
use crate::error::ServiceError;
use crate::plan::{ColumnChange, Destination, Table};
use crate::value::{Arena, RecordError, Row};

/// Called by the workers. A call may be repeated, and other copies may make the same one at the same time.
pub trait Follower: Send + Sync {
    /// Gets the destination ready for rows of this shape.
    fn place<'a>(
        &'a self,
        to: &'a Destination,
        shape: &'a Table,
        stamp: &'a Stamp,
    ) -> LocalBoxFuture<'a, Result<Placement, ServiceError>>;

    /// Follows the source's statement `sql`.
    fn alter<'a>(
        &'a self,
        to: &'a Destination,
        changes: &'a [ColumnChange],
        sql: &'a str,
        stamp: &'a Stamp,
    ) -> LocalBoxFuture<'a, Result<(), ServiceError>>;
}

/// Where and when an event came from.
#[derive(Clone, Debug, Default)]
pub struct Stamp {
    pub source: String,
    pub partition: String,
    pub offset: i64,
    /// The source's, in milliseconds since 1970.
    pub time: i64,
    /// Whether the job reads the topic to which the producer sends its DDL.
    pub sends_ddl: bool,
}

pub enum Placement {
    Ready(Box<dyn ShapeEncoder>),
    /// The rows wait for the source's DDL. The text says why, and what to do if none comes.
    Held(String),
    /// No table can take them, so their records are bad.
    Refused(RecordError),
}

pub trait ShapeEncoder: Encoder {
    /// What has to be run, if a row was refused only because the source's column is wider than the stored one.
    fn remedy(&self, _: Row<'_>, _: &Arena) -> Option<String> {
        None
    }
}
