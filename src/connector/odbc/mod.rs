//! Db2 through IBM's CLI driver, and any other database with an ODBC driver.

mod address;
mod connection;
mod diagnostic;
mod handle;
mod statement;
mod types;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub use address::{DB2_SCHEME, ODBC_SCHEME};

use self::address::Address;
use self::connection::OdbcConnection;
use self::diagnostic::Diagnostic;
use self::handle::{Attribute, ConnectionHandle, TextInfo};
use super::database::options::{FETCH_SIZE, PASSWORD, URL, USERNAME, max_value_size};
use super::database::{Connection, Driver, QueryError, SqlSyntax, TableName};
use crate::error::ServiceError;
use crate::lookup::LookupError;
use crate::settings::{ConfigError, Kind, Opt, Options, Secret};

const DRIVER: Opt = Opt::new(
    "odbc.driver",
    Kind::Text,
    "The ODBC driver's file, or its name in odbcinst.ini. For Db2 the default is the one in IBM_DB_HOME, or else in odbcinst.ini.",
);
const KEYWORDS: Opt = Opt::new(
    "odbc.keyword.*",
    Kind::Text,
    "A keyword that is added to the ODBC connection string.",
);
const ISOLATION: Opt = Opt::new(
    "lookup.isolation",
    Kind::Choice(&["CS", "UR"]),
    "Db2's isolation clause. UR never waits for a lock, but may read, and cache, rows that are then rolled back.",
);
pub const OPTIONS: &[Opt] = &[DRIVER, KEYWORDS, ISOLATION];

const UTF_8: usize = 1208;
const HOW_TO_INSTALL: &str = "Install IBM's driver, as with `pip install --only-binary :all: --target /opt/ibm ibm-db`, \
    and set IBM_DB_HOME=/opt/ibm/clidriver, or give the path of libdb2.so in the option `odbc.driver`";

#[derive(Clone)]
pub struct Odbc {
    address: Address,
    /// The address at each server, and which of them is tried first.
    servers: Arc<[Address]>,
    first_server: Arc<AtomicUsize>,
    password: Option<Secret>,
    driver: Option<String>,
    table: TableName,
    suffix: String,
    receive_timeout: Duration,
    fetch_size: usize,
    max_value_size: usize,
}

impl Odbc {
    /// `timeout` is the watchdog's.
    pub fn configure(options: &Options, timeout: Duration) -> Result<Self, ConfigError> {
        let at = |opt| {
            move |error: ConfigError| ConfigError {
                help: error.help,
                ..options.error(opt, error.message)
            }
        };
        let url: String = options.get(&URL)?;
        let mut address = Address::parse(url.trim()).map_err(at(&URL))?;
        let driver = options.maybe::<String>(&DRIVER)?;
        let needs_login = address.is_db2
            && address.get("DRIVER").is_none()
            && address
                .get("AUTHENTICATION")
                .is_none_or(|way| way.contains("SERVER"));
        address.is_db2 |= driver
            .as_ref()
            .is_some_and(|driver| driver.contains("libdb2"));
        // The driver's own timeouts end a thread that the watchdog has left behind, so they come a little later.
        let later = Duration::from_secs(timeout.as_secs().min(32_000) + 2);
        if address.is_db2 && address.get("ConnectTimeout").is_none() {
            // With alternate servers, each must get its turn before the watchdog ends the attempt.
            let seconds = match address.servers().map_err(at(&URL))?.len() as u64 {
                1 => later.as_secs(),
                count => (later.as_secs() / (count + 1)).max(1),
            };
            address.set("ConnectTimeout", &seconds.to_string())?;
        }
        for (keyword, setting) in options.family(&KEYWORDS) {
            address
                .set(keyword, &setting.value)
                .map_err(|error| setting.error(error))?;
        }
        for (opt, keyword) in [(&USERNAME, "UID"), (&PASSWORD, "PWD")] {
            if options.is_set(opt) || (needs_login && address.get(keyword).is_none()) {
                address
                    .set(keyword, &options.get::<String>(opt)?)
                    .map_err(at(opt))?;
            }
        }
        let suffix = match (address.is_db2, options.maybe::<String>(&ISOLATION)?) {
            (true, None) => " FOR READ ONLY".to_owned(),
            (true, Some(level)) => format!(" FOR READ ONLY WITH {level}"),
            (false, None) => String::new(),
            (false, Some(_)) => {
                return Err(options.error(&ISOLATION, "`lookup.isolation` is for Db2 only"));
            }
        };
        Ok(Self {
            receive_timeout: address.receive_timeout.unwrap_or(later),
            servers: address.servers().map_err(at(&URL))?.into(),
            first_server: Arc::default(),
            address,
            password: options.secret(&PASSWORD),
            driver,
            table: TableName::read(options)?,
            suffix,
            fetch_size: options.get::<NonZeroUsize>(&FETCH_SIZE)?.get(),
            max_value_size: max_value_size(options)?,
        })
    }

    /// `None` if the connection string names it.
    fn find_driver(&self) -> Result<Option<String>, ServiceError> {
        if self.driver.is_some() || !self.address.is_db2 || self.address.get("DRIVER").is_some() {
            return Ok(self.driver.clone());
        }
        if let Some(home) = std::env::var_os("IBM_DB_HOME").filter(|home| !home.is_empty()) {
            let files =
                ["lib", "lib64"].map(|folder| Path::new(&home).join(folder).join("libdb2.so"));
            return Ok(Some(
                files
                    .iter()
                    .find(|file| file.exists())
                    .unwrap_or(&files[0])
                    .display()
                    .to_string(),
            ));
        }
        let installed = odbc_api::environment()
            .and_then(|environment| environment.drivers())
            .unwrap_or_default();
        let db2 = installed.into_iter().find(|driver| {
            driver
                .attributes
                .values()
                .any(|value| value.contains("libdb2"))
        });
        let missing = || {
            ServiceError::Misconfigured(format!(
                "neither IBM_DB_HOME nor odbcinst.ini has a Db2 driver. {HOW_TO_INSTALL}"
            ))
        };
        db2.map(|driver| Some(driver.description))
            .ok_or_else(missing)
    }

    /// The settings with the password that is now in use.
    fn with_password(&self) -> Result<Self, ServiceError> {
        let mut current = self.clone();
        if let Some(password) = &self.password {
            let set = current.address.set("PWD", &password.value());
            set.map_err(|error| ServiceError::Misconfigured(error.message))?;
        }
        Ok(current)
    }

    fn is_password_rotated(&self) -> bool {
        let sent = self.address.get("PWD").unwrap_or_default();
        self.password
            .as_ref()
            .is_some_and(|password| password.is_rotated(sent))
    }

    fn log_in(&self) -> Result<Box<dyn Connection>, LookupError> {
        let driver = self.find_driver()?;
        let current = self.with_password()?;
        let mut opened = current.open(driver.as_deref());
        if opened.as_ref().is_err_and(Diagnostic::refuses_the_login)
            && current.is_password_rotated()
        {
            opened = self.with_password()?.open(driver.as_deref());
        }
        match opened {
            Ok(connection) => Ok(Box::new(connection)),
            Err(diagnostic) if diagnostic.is_missing_driver() => {
                let way_out = if self.address.is_db2 {
                    HOW_TO_INSTALL
                } else {
                    "Give the driver's absolute path"
                };
                Err(ServiceError::Misconfigured(format!(
                    "cannot load the ODBC driver: {diagnostic}. {way_out}"
                ))
                .into())
            }
            Err(diagnostic) => Err(QueryError::from(diagnostic).into()),
        }
    }

    fn open(&self, driver: Option<&str>) -> Result<OdbcConnection, Diagnostic> {
        let connection = ConnectionHandle::new()?;
        if self.address.is_db2 {
            // Otherwise the driver follows the locale, and under LANG=C turns other than ASCII into 0x1A.
            connection.set(Attribute::ClientCodePage, UTF_8)?;
        }
        connection.connect(&self.address.connection_string(driver))?;
        if self.address.is_db2 {
            connection.set(
                Attribute::ReceiveTimeout,
                self.receive_timeout.as_secs().min(32_767) as usize,
            )?;
        } else if connection
            .info(TextInfo::DriverName)?
            .to_lowercase()
            .contains("db2")
        {
            // A data source's name has hidden the driver, and the code page can only be set before connecting.
            drop(connection);
            let mut db2 = self.clone();
            db2.address.is_db2 = true;
            return db2.open(driver);
        }
        OdbcConnection::new(connection, self)
    }
}

impl Driver for Odbc {
    fn describe(&self) -> String {
        let mut line = format!("ODBC: {}", self.address.shown());
        for alternate in &self.servers[1..] {
            line += &format!(" or at {};", alternate.server());
        }
        if !self.address.no_effect.is_empty() {
            line += &format!(
                " no effect in the URL: {}",
                self.address.no_effect.join(", ")
            );
        }
        line
    }

    fn syntax(&self) -> SqlSyntax {
        SqlSyntax {
            quote: '"',
            folds_to_upper: self.address.is_db2,
            suffix: self.suffix.clone(),
        }
    }

    fn table(&self) -> String {
        let syntax = self.syntax();
        self.table.spelled(&syntax, |name| syntax.usual_name(name))
    }

    /// Starts at the server that answered last. An HADR standby refuses a connection as if it were away.
    fn connect(&self) -> Result<Box<dyn Connection>, LookupError> {
        let first = self.first_server.load(Ordering::Relaxed);
        let mut causes = Vec::new();
        for index in (first..self.servers.len()).chain(0..first) {
            let address = self.servers[index].clone();
            match (Self {
                address,
                ..self.clone()
            })
            .log_in()
            {
                Err(LookupError::Service(ServiceError::Outage(cause))) => {
                    let next = (index + 1) % self.servers.len();
                    self.first_server.store(next, Ordering::Relaxed);
                    causes.push(cause);
                }
                outcome => return outcome,
            }
        }
        Err(ServiceError::Outage(causes.join("; ")).into())
    }
}
