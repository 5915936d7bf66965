//! A lookup table in a SQL database: the queries and conversions that every driver shares.

mod convert;
mod description;
mod driver;
mod keys;
mod name;
pub mod options;
mod query;
mod session;
#[cfg(test)]
mod tests;
mod version;

use std::sync::Arc;

pub use driver::{
    Column, Connection, DatabaseType, Driver, Parameter, QueryError, Value, VisitRow,
};
pub use name::TableName;
pub use query::SqlSyntax;

use self::query::Queries;
use self::session::DatabaseSession;
use crate::lookup::{LookupError, Mode, Policy, Session, Table};
use crate::plan;
use crate::settings::ConfigError;
use crate::value::Field;

pub struct DatabaseTable {
    driver: Box<dyn Driver>,
    projection: Arc<Projection>,
}

/// The columns that the job needs, as it names and types them.
struct Projection {
    keys: Vec<Field>,
    columns: Vec<Field>,
    /// `lookup.refresh.column`, which need not be declared.
    version: Option<String>,
    /// In a join that scans the table once, Flink compares the keys, and not the database.
    compares_exactly: bool,
}

impl DatabaseTable {
    pub fn new(
        lookup: &plan::Lookup,
        policy: &Policy,
        driver: Box<dyn Driver>,
    ) -> Result<Self, ConfigError> {
        let mut in_use = lookup
            .keys
            .iter()
            .chain(&lookup.columns)
            .map(|index| &lookup.table.columns[*index]);
        if let Some(column) = in_use.find(|column| column.ty.is_nested()) {
            return Err(ConfigError::new(format!(
                "a database cannot fill the column `{}` {}",
                column.name, column.ty
            ))
            .help("declare it STRING, and take it apart with JSON_VALUE or JSON_QUERY")
            .at(column.span.clone()));
        }
        let projection = Projection {
            keys: lookup.fields(&lookup.keys),
            columns: lookup.fields(&lookup.columns),
            version: policy.refresh_column().map(str::to_owned),
            compares_exactly: lookup.scans_once,
        };
        Ok(Self {
            driver,
            projection: Arc::new(projection),
        })
    }
}

impl Table for DatabaseTable {
    fn describe(&self, mode: Mode) -> Vec<String> {
        let syntax = self.driver.syntax();
        let names = |fields: &[Field]| {
            fields
                .iter()
                .map(|field| syntax.quoted(&syntax.usual_name(&field.name)))
                .collect::<Vec<_>>()
        };
        let keys = names(&self.projection.keys);
        let columns = names(&self.projection.columns);
        let queries = Queries::new(&syntax, self.driver.table(), &keys, &columns);
        vec![
            self.driver.describe(),
            if mode == Mode::All {
                queries.scan()
            } else {
                queries.example()
            },
        ]
    }

    fn account(&self) -> Option<String> {
        Some(self.driver.describe())
    }

    fn connect(&self) -> Result<Box<dyn Session>, LookupError> {
        Ok(Box::new(DatabaseSession::open(
            &*self.driver,
            self.projection.clone(),
        )?))
    }
}
