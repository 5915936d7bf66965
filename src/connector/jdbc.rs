//! The lookup connectors for databases. Whatever their name, the URL picks the driver.

use super::LookupConnector;
use super::database::options::{self, URL};
use super::database::{DatabaseTable, Driver};
use super::mysql::lookup::MySql;
use super::mysql::url::Url;
use super::odbc::{self, DB2_SCHEME, ODBC_SCHEME, Odbc};
use crate::lookup::{self, Lookup, Policy};
use crate::plan::{self, Environment};
use crate::settings::{ConfigError, Kind, Opt, OptionSet, Options};

const MAKE_A_VIEW: &str = "A lookup reads the whole table. Make a view in the database, or filter in the join's ON clause.";
const REFUSED: &[Opt] = &[
    Opt::new("scan.where", Kind::Refused, MAKE_A_VIEW).aliases(&["where"]),
    Opt::new("scan.custom-sql", Kind::Refused, MAKE_A_VIEW).aliases(&["custom-sql", "scan.query"]),
];

const NO_EFFECT: &[&str] = &[
    "driver",
    "druid.*",
    "vertx.*",
    "scan.partition.*",
    "scan.fetch-size",
    "scan.default-fetch-size",
    "scan.query-timeout",
    "scan.connection-query-timeout",
    "scan.auto-commit",
    "scan.parallelism",
    "sink.*",
    "connection.max-retry-timeout",
    "lookup.async",
    "lookup.error-limit",
];

pub const CHUNJUN: LookupConnector = LookupConnector {
    names: &["db2-x", "mysql-x", "oceanbase-x"],
    option_set: OptionSet {
        options: &[
            options::OPTIONS,
            &[lookup::options::CACHE_TYPE.default("LRU")],
            lookup::options::OPTIONS,
            odbc::OPTIONS,
            REFUSED,
        ],
        no_effect: NO_EFFECT,
    },
    configure,
};

/// Caches only when asked.
pub const FLINK: LookupConnector = LookupConnector {
    names: &["jdbc"],
    option_set: OptionSet {
        options: &[
            options::OPTIONS,
            &[lookup::options::CACHE_TYPE],
            lookup::options::OPTIONS,
            odbc::OPTIONS,
            REFUSED,
        ],
        no_effect: NO_EFFECT,
    },
    configure,
};

fn configure(
    lookup: &plan::Lookup,
    options: &Options,
    environment: &Environment,
) -> Result<Lookup, ConfigError> {
    let policy = Policy::read(lookup, options, environment)?;
    let url = options.get::<String>(&URL)?.trim().to_ascii_lowercase();
    let driver: Box<dyn Driver> = if url.starts_with(DB2_SCHEME) || url.starts_with(ODBC_SCHEME) {
        Box::new(Odbc::configure(options, policy.timeout)?)
    } else if Url::is_mysql(&url) {
        if let Some(opt) = odbc::OPTIONS
            .iter()
            .find(|opt| options.family(opt).next().is_some())
        {
            return Err(options.error(
                opt,
                format!("`{}` does not apply to a MySQL or OceanBase URL", opt.name),
            ));
        }
        Box::new(MySql::configure(options, policy.timeout)?)
    } else {
        return Err((options
            .error(&URL, "the URL must start with jdbc:db2:, jdbc:mysql:, jdbc:oceanbase: or odbc:"))
        .help("reach any other database through its ODBC driver, as odbc:DRIVER=/path/to/driver.so;SERVER=..."));
    };
    Ok(Lookup::new(
        lookup,
        DatabaseTable::new(lookup, &policy, driver)?,
        policy,
    ))
}
