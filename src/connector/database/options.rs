//! The options that every database lookup has.

use crate::settings::{ConfigError, Kind, Opt, Options};

pub const URL: Opt = Opt::new(
    "url",
    Kind::Text,
    "`jdbc:db2://host:port/DATABASE`, `jdbc:mysql://host:port/database`, `jdbc:oceanbase://host:port/database`, or `odbc:` and a connection string.",
);
pub const USERNAME: Opt = Opt::new("username", Kind::Text, "The login.");
pub const PASSWORD: Opt = Opt::new("password", Kind::Secret, "The login's password.");
pub const TABLE_NAME: Opt = Opt::new(
    "table-name",
    Kind::Text,
    "The table or view, as `NAME` or `SCHEMA.NAME`. A part in quotes keeps its letter case.",
);
pub const SCHEMA: Opt = Opt::new(
    "schema",
    Kind::Text,
    "The table's schema, or in MySQL its database.",
);
pub const FETCH_SIZE: Opt = Opt::new(
    "lookup.fetch-size",
    Kind::Integer,
    "How many rows are taken from Db2's driver at a time. Other drivers stream.",
)
.default("1000");
const MAX_VALUE_SIZE: Opt = Opt::new(
    "lookup.max-value-size",
    Kind::Size,
    "The longest text or binary value, up to 64mb. A longer one is never cut: it makes the records that match its row bad.",
)
.default("4mb");
const COMPATIBLE_MODE: Opt = Opt::new(
    "compatible-mode",
    Kind::Choice(&["mysql"]),
    "The mode of OceanBase's tenant. Oracle's is not supported.",
);

pub const OPTIONS: &[Opt] = &[
    URL,
    TABLE_NAME,
    SCHEMA,
    USERNAME,
    PASSWORD,
    FETCH_SIZE,
    MAX_VALUE_SIZE,
    COMPATIBLE_MODE,
];

pub fn max_value_size(options: &Options) -> Result<usize, ConfigError> {
    match options.get(&MAX_VALUE_SIZE)? {
        size @ 1024..=crate::value::Arena::MAX_VALUE_BYTES => Ok(size),
        _ => Err(options.error(
            &MAX_VALUE_SIZE,
            "`lookup.max-value-size` must be from 1kb to 64mb",
        )),
    }
}
