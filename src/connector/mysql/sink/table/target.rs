//! A table that fits its schema, ready for rows.

use std::sync::Arc;

use super::encoder::RowEncoder;
use super::limits::{Limits, Misfit, Need};
use super::partitions::Partitions;
use super::statements::Statements;
use super::stored::StoredColumn;
use super::{Migration, Schema, ServerInfo, StoredTable};
use crate::connector::mysql::connection::Connection;
use crate::connector::mysql::error::Error;
use crate::connector::mysql::sink::options::{OnDuplicate, Settings};
use crate::error::ServiceError;
use crate::schema::MySqlType;
use crate::value::Type;

/// All but the schema is a cache. Ask [`Target::is_current`] before a row is called durable or bad.
pub struct Target {
    pub schema: Schema,
    pub stored: StoredTable,
    server_info: ServerInfo,
    pub encoder: Arc<RowEncoder>,
    pub limits: Limits,
    pub statements: Statements,
    pub keys: Keys,
    /// [`OnDuplicate::Refuse`] for a job without a key.
    pub on_duplicate: OnDuplicate,
    /// Whether a direct load gives the result that statements give.
    pub suits_direct_load: bool,
    pub notices: Vec<String>,
    /// That of the history which gave the columns their names. A table that the job declares has none.
    pub history: Option<HistoryStamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryStamp {
    /// The table's name as its history spells it.
    pub key: String,
    pub version: usize,
}

/// What makes a pipeline's table take a value.
pub enum Remedy {
    Run(String),
    NoteNull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    None,
    /// Two keys are one to the server only if their bytes are, so rows of different keys may change places.
    Exact,
    /// A collation decides, so all rows keep their order.
    Collated,
    /// The same, but a row is refused where it would land on one whose key has other bytes.
    Guarded,
    /// The table has a second unique key. Rows keep their order, and none may land on another key's row.
    Several,
}

impl Target {
    /// Also tests the privilege to write.
    pub async fn open(
        connection: &mut Connection,
        server_info: &ServerInfo,
        schema: &Schema,
        stored: StoredTable,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        let mut partitions = None;
        let mut ungrouped = None;
        if settings.by_partition
            && schema.omitted.is_empty()
            && !(settings.is_pipeline && schema.key.is_empty())
        {
            match Partitions::read(connection, schema, &stored.columns_of(schema)).await? {
                Ok(known) => partitions = Some(known),
                Err(why) => ungrouped = Some(format!("rows are written ungrouped, since {why}")),
            }
        }
        let mut target = Self::new(server_info, schema, stored, partitions, settings)?;
        target.notices.extend(ungrouped);
        connection.execute(&target.statements.write_nothing).await?;
        Ok(target)
    }

    pub fn new(
        server_info: &ServerInfo,
        schema: &Schema,
        stored: StoredTable,
        partitions: Option<Partitions>,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        if let Some(engine) = stored
            .unsafe_engine
            .as_ref()
            .filter(|_| settings.is_exactly_once)
        {
            let name = &schema.name;
            return Err(ServiceError::Misconfigured(match engine.as_str() {
                "VIEW" => format!(
                    "exactly-once needs transactions, and the view {name} hides its engine; name its table"
                ),
                _ => format!(
                    "exactly-once needs transactions, which the engine {engine} of {name} does not have; \
                     run: ALTER TABLE {name} ENGINE = InnoDB"
                ),
            }));
        }
        let columns = stored.columns_of(schema);
        let on_duplicate = match schema.key.is_empty() {
            true => OnDuplicate::Refuse,
            false => settings.on_duplicate(),
        };
        let mut collated = schema.key.clone();
        collated.retain(|&index| !columns[index].compares_exactly());
        let keys = if schema.key.is_empty() {
            Keys::None
        } else if settings.is_pipeline && stored.other_key(schema).is_some() {
            Keys::Several
        } else if collated.is_empty() {
            Keys::Exact
        } else if settings.has_exact_keys && on_duplicate != OnDuplicate::Refuse {
            Keys::Guarded
        } else {
            Keys::Collated
        };
        let mut notices = Vec::new();
        if let Some(&index) = collated.first() {
            notices.push(collation_notice(columns[index], keys, server_info));
        }
        let guarded = if keys == Keys::Guarded {
            &collated[..]
        } else {
            &[]
        };
        let statements = Statements::new(
            schema,
            on_duplicate,
            &columns,
            guarded,
            keys == Keys::Several,
            server_info.max_packet,
        );
        let against_direct_load = against_direct_load(schema, &stored, keys, on_duplicate);
        if let Some(why) = against_direct_load
            .as_ref()
            .filter(|_| settings.direct.is_some())
        {
            notices.push(format!(
                "rows are written by statements, since a direct load would {why}"
            ));
        }
        let encoder = RowEncoder::new(
            schema,
            &columns,
            server_info,
            partitions,
            statements.max_row_bytes(),
            settings,
        )?;
        Ok(Self {
            schema: schema.clone(),
            server_info: server_info.clone(),
            encoder: Arc::new(encoder),
            limits: Limits::new(schema, &columns, settings),
            stored,
            statements,
            keys,
            on_duplicate,
            suits_direct_load: against_direct_load.is_none(),
            notices,
            history: None,
        })
    }

    pub async fn is_current(&self, connection: &mut Connection) -> Result<bool, Error> {
        self.stored.is_current(connection, &self.schema.name).await
    }

    /// Holds a table that has changed to the checks of the start, and runs no DDL.
    pub async fn check_again(
        &self,
        connection: &mut Connection,
        settings: &Settings,
    ) -> Result<Self, ServiceError> {
        let Self {
            schema,
            server_info,
            ..
        } = self;
        let migration = Migration::plan(connection, server_info, schema, settings).await?;
        if let Some(statement) = migration.statements.first() {
            return Err(ServiceError::Misconfigured(format!(
                "{} now needs: {statement}",
                schema.name
            )));
        }
        Self::new(server_info, schema, migration.stored, None, settings)
    }

    /// Keeps the encoder of an older description, since its rows are on their way.
    pub fn with_encoder_of(mut self, older: &Self) -> Result<Self, ServiceError> {
        if let Some(column) = older.encoder.first_outdated(
            &self.schema.positions(),
            &self.stored.columns_of(&self.schema),
        ) {
            return Err(ServiceError::Misconfigured(format!(
                "column `{}` of {} is now {}, whose values are written differently; start the job again",
                column.name, self.schema.name, column.sql_type
            )));
        }
        self.encoder = Arc::clone(&older.encoder);
        Ok(self)
    }

    /// Whether the rows of both can share statements, as those of a table's shards do.
    pub fn is_like(&self, other: &Self) -> bool {
        fn columns(target: &Target) -> impl Iterator<Item = (&String, &Type, &Option<MySqlType>)> {
            target
                .schema
                .columns
                .iter()
                .map(|column| (&column.name, &column.ty, &column.source_type))
        }
        self.schema.name == other.schema.name
            && self.schema.key == other.schema.key
            && self.schema.positions() == other.schema.positions()
            && self.schema.omitted.len() == other.schema.omitted.len()
            && self.history == other.history
            && self.schema.fills == other.schema.fills
            && self.schema.watched == other.schema.watched
            && self.encoder.zone == other.encoder.zone
            && self.stored == other.stored
            && columns(self).eq(columns(other))
    }

    /// None if the source could not have stored the value either.
    pub fn remedy(&self, misfit: &Misfit) -> Option<Remedy> {
        let column = &self.schema.columns[misfit.column];
        let stored = self.stored.column(&column.name)?;
        let modify = |ty: &MySqlType, nullable| {
            self.stored
                .modify_statement(&self.schema.name, stored, ty, nullable)
        };
        let Need::Widen(for_value) = &misfit.need else {
            return Some(if stored.nullable {
                Remedy::NoteNull
            } else {
                Remedy::Run(modify(&stored.kind, true))
            });
        };
        // Debezium by default sends the upper half of a BIGINT UNSIGNED as negative numbers.
        let is_unsigned = stored.kind
            == MySqlType::Integer {
                bits: 64,
                unsigned: true,
            };
        let wanted = self.schema.wanted_type(misfit.column, &self.server_info);
        let for_type = stored.kind.widened_for(&wanted);
        let choices = match column.source_type {
            Some(_) => [&for_type, for_value],
            None if is_unsigned => return None,
            None => [for_value, &for_type],
        };
        let wider = choices
            .into_iter()
            .flatten()
            .find(|wider| **wider != stored.kind)?;
        Some(Remedy::Run(modify(wider, false)))
    }
}

fn collation_notice(column: &StoredColumn, keys: Keys, server_info: &ServerInfo) -> String {
    let consequence = match keys {
        Keys::Guarded => {
            "a record that would land on another key's row is bad (sink.key-comparison)"
        }
        _ => "the table's rule holds",
    };
    format!(
        "key column `{}` is {} with the collation {}, under which keys that differ in letter case, accents, trailing \
         spaces or emoji can be equal, and {consequence}; a VARCHAR with {} keeps them apart, and is written faster",
        column.name,
        column.sql_type,
        column.collation.as_deref().unwrap_or("binary"),
        server_info
            .key_collation
            .as_deref()
            .unwrap_or("the binary character set"),
    )
}

/// What a direct load would do wrong, if anything.
fn against_direct_load(
    schema: &Schema,
    stored: &StoredTable,
    keys: Keys,
    on_duplicate: OnDuplicate,
) -> Option<String> {
    if keys == Keys::Guarded || (keys == Keys::Collated && on_duplicate == OnDuplicate::Refuse) {
        return Some("merge keys that the collation takes for equal".into());
    }
    stored.columns.iter().find_map(|column| {
        let name = &column.name;
        if !schema.has_column(name) {
            (on_duplicate == OnDuplicate::Overwrite)
                .then(|| format!("reset `{name}`, which the job does not write"))
        } else if matches!(
            column.kind,
            MySqlType::Bit(_) | MySqlType::Array(_) | MySqlType::Geometry(_)
        ) {
            Some(format!("take the values of `{name}` for text"))
        } else {
            None
        }
    })
}
