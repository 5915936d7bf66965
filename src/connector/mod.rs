//! A folder per outside system: its options, a pure `configure`, and an `open` that does the I/O.

pub mod console;
pub mod database;
pub mod file;
pub mod jdbc;
pub mod kafka;
pub mod mysql;
pub mod odbc;

use crate::lookup::Lookup;
use crate::plan::{self, Environment};
use crate::settings::{ConfigError, OptionSet, Options};
use crate::sink::Sink;

/// A connector in one role, under the names that share these options and defaults.
pub struct Connector<Configure> {
    pub names: &'static [&'static str],
    pub option_set: OptionSet,
    pub configure: Configure,
}

pub type ConfigureLookup = fn(&plan::Lookup, &Options, &Environment) -> Result<Lookup, ConfigError>;
pub type ConfigureSink =
    fn(&plan::Table, &Options, &Environment) -> Result<Box<dyn Sink>, ConfigError>;
pub type LookupConnector = Connector<ConfigureLookup>;
pub type SinkConnector = Connector<ConfigureSink>;
