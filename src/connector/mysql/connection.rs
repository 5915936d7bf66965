//! A login to a server, and a connection on which no wait is endless.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::{FromRow, Queryable};
use mysql_async::{Compression, Conn, DriverError, OptsBuilder, Row};

use super::error::{ACCESS_DENIED, Error};
use super::login::Logins;
use super::url::{ORACLE_MODE, Url};
use crate::error::ServiceError;
use crate::schema::MySqlType;
use crate::settings::{ConfigError, Kind, Opt, Options, Secret};

pub const URL: Opt = Opt::new(
    "url",
    Kind::Text,
    "The JDBC URL, such as jdbc:mysql://host:2881/database.",
);
pub const USERNAME: Opt = Opt::new(
    "username",
    Kind::Text,
    "The login, as `user`, `user@tenant` or `user@tenant#cluster`.",
);
pub const PASSWORD: Opt = Opt::new("password", Kind::Secret, "The login's password.");

/// Whatever the server's defaults: a value that does not fit is an error, 0 is a key like any other, `\` escapes, and
/// a date that a source has stored is taken.
const SESSION: &str =
    "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', autocommit = 1";

#[derive(Clone)]
pub struct Server {
    pub url: Url,
    password: Secret,
    logins: Arc<Mutex<Logins>>,
}

impl Server {
    /// From the options `url`, `username` and `password`.
    pub fn configure(options: &Options) -> Result<Self, ConfigError> {
        let url = Url::parse(&options.get::<String>(&URL)?).map_err(|error| ConfigError {
            help: error.help,
            ..options.error(&URL, error.message)
        })?;
        Self::at(url, options)
    }

    /// With the options `username` and `password`.
    pub fn at(mut url: Url, options: &Options) -> Result<Self, ConfigError> {
        url.user = if url.user.is_some() {
            options.maybe(&USERNAME)?.or(url.user)
        } else {
            Some(options.get(&USERNAME)?)
        };
        let in_url = Secret::fixed(url.password.take().unwrap_or_default());
        let password = options.secret(&PASSWORD).unwrap_or(in_url);
        Ok(Self {
            url,
            password,
            logins: Arc::default(),
        })
    }

    /// A line for `check`.
    pub fn describe(&self) -> String {
        let Url {
            hosts,
            user,
            tls,
            no_effect,
            ..
        } = &self.url;
        let hosts: Vec<_> = hosts
            .iter()
            .map(|(host, port)| format!("{host}:{port}"))
            .collect();
        let security = match tls {
            None => "without TLS",
            Some(tls) if tls.accept_invalid_certs() => "with TLS, and any certificate",
            Some(_) => "with TLS",
        };
        let mut line = format!(
            "{} as {}, {security}",
            hosts.join(" or "),
            user.as_deref().unwrap_or_default()
        );
        if !no_effect.is_empty() {
            line += &format!("; no effect in the URL: {}", no_effect.join(", "));
        }
        line
    }

    /// Connects to the first host that answers. No database is selected, so statements name theirs.
    /// The session keeps the server's time zone.
    pub async fn connect(&self) -> Result<Connection, ServiceError> {
        self.logins.lock().unwrap().begin()?;
        let mut causes = Vec::new();
        for (host, port) in &self.url.hosts_in_turn() {
            match self.log_in(host, *port).await {
                Ok(connection) => {
                    self.logins
                        .lock()
                        .unwrap()
                        .accepted(connection.is_oceanbase);
                    return Ok(connection);
                }
                Err(error) if error.code == Some(ACCESS_DENIED) => {
                    return Err(self.logins.lock().unwrap().refused(error.cause));
                }
                Err(error) if error.is_outage() => {
                    causes.push(format!("cannot reach {host}:{port}: {error}"))
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(ServiceError::Outage(causes.join("; ")))
    }

    /// How often the login has been refused since it last worked.
    pub fn refusals(&self) -> usize {
        self.logins.lock().unwrap().refusals()
    }

    /// A refused password is looked up again in its file.
    async fn log_in(&self, host: &str, port: u16) -> Result<Connection, Error> {
        loop {
            let password = self.password.value();
            match within(
                self.url.connect_timeout,
                self.open_session(host, port, &password),
            )
            .await
            {
                Err(error)
                    if error.code == Some(ACCESS_DENIED) && self.password.is_rotated(&password) => {
                }
                other => return other,
            }
        }
    }

    async fn open_session(
        &self,
        host: &str,
        port: u16,
        password: &str,
    ) -> Result<Connection, Error> {
        let url = &self.url;
        let plain = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port)
            .user(url.user.clone())
            .pass(Some(password))
            .prefer_socket(false)
            .tcp_keepalive(Some(Duration::from_secs(30)))
            .compression(url.compress.then(Compression::fast))
            // Given here, they are not asked for with a query that an Oracle-mode tenant cannot parse.
            .max_allowed_packet(Some(1 << 30))
            .wait_timeout(Some(28_800));
        let raw = match Conn::new(plain.clone().ssl_opts(url.tls.clone())).await {
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
                if url.tls_is_optional =>
            {
                Conn::new(plain).await
            }
            other => other,
        };
        let timeout = url.socket_timeout.unwrap_or(Duration::from_secs(60));
        let raw = raw.map_err(|error| match &error {
            // OceanBase turns away a MySQL driver from such a tenant during the login.
            mysql_async::Error::Server(error) if error.message.contains("Oracle tenant") => {
                ServiceError::Misconfigured(ORACLE_MODE.into()).into()
            }
            _ => Error::from(error),
        });
        let mut connection = Connection {
            raw: raw?,
            timeout,
            is_oceanbase: false,
        };
        let variables: Vec<(String, String)> = connection
            .query("SHOW VARIABLES LIKE 'ob_compatibility_mode'")
            .await?;
        if variables
            .iter()
            .any(|(_, mode)| mode.eq_ignore_ascii_case("oracle"))
        {
            return Err(ServiceError::Misconfigured(ORACLE_MODE.into()).into());
        }
        connection.is_oceanbase = !connection
            .query::<(String, String)>("SHOW VARIABLES LIKE 'ob_query_timeout'")
            .await?
            .is_empty();
        if let Some(variables) = &url.session_variables {
            connection.execute(format!("SET {variables}")).await?;
        }
        connection.execute("SET NAMES utf8mb4").await?;
        connection.execute(SESSION).await?;
        Ok(connection)
    }
}

pub struct Connection {
    /// For what the methods here do not cover. Wait on it through [`within`].
    pub raw: Conn,
    /// The longest wait for one statement: the URL's `socketTimeout`, or a minute.
    pub timeout: Duration,
    /// Otherwise it is MySQL or MariaDB, which have no `ob_` variables.
    pub is_oceanbase: bool,
}

impl Connection {
    pub async fn execute(&mut self, statement: impl AsRef<[u8]>) -> Result<(), Error> {
        within(self.timeout, self.raw.query_drop(statement.as_ref())).await
    }

    pub async fn query<T: FromRow>(&mut self, statement: &str) -> Result<Vec<T>, Error> {
        let rows: Vec<Row> = within(self.timeout, self.raw.query(statement)).await?;
        let unexpected = |_| {
            ServiceError::Fatal(format!(
                "the server's answer to `{statement}` has an unexpected form"
            ))
            .into()
        };
        rows.into_iter()
            .map(T::from_row_opt)
            .collect::<Result<_, _>>()
            .map_err(unexpected)
    }
}

/// For a thread that has none. Its connections end with it.
pub fn executor() -> Result<tokio::runtime::Runtime, ServiceError> {
    let built = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    built.map_err(|error| ServiceError::Fatal(format!("cannot start a runtime: {error}")))
}

/// Makes an outage of a wait that is too long. The connection must then be dropped.
pub async fn within<T, E: Into<Error>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Error> {
    match tokio::time::timeout(limit, work).await {
        Ok(done) => done.map_err(Into::into),
        Err(_) => Err(ServiceError::Outage(format!("no answer in {limit:.1?}")).into()),
    }
}

/// The type of a result's column. The protocol does not tell the kinds of text apart, nor those of bytes.
pub fn column_type(column: &mysql_async::Column) -> MySqlType {
    use ColumnType::*;
    const BINARY_CHARSET: u16 = 63;
    let unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let integer = |bits| MySqlType::Integer { bits, unsigned };
    let digits = column.decimals();
    match column.column_type() {
        MYSQL_TYPE_BIT => MySqlType::Bit(column.column_length().clamp(1, 64) as u8),
        MYSQL_TYPE_YEAR => MySqlType::Year,
        MYSQL_TYPE_TINY => integer(8),
        MYSQL_TYPE_SHORT => integer(16),
        MYSQL_TYPE_INT24 => integer(24),
        MYSQL_TYPE_LONG => integer(32),
        MYSQL_TYPE_LONGLONG => integer(64),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length counts the point and the sign.
            let marks = u32::from(digits > 0) + u32::from(!unsigned);
            MySqlType::Decimal {
                precision: column.column_length().saturating_sub(marks).min(255) as u8,
                scale: digits,
            }
        }
        MYSQL_TYPE_FLOAT => MySqlType::Float,
        MYSQL_TYPE_DOUBLE => MySqlType::Double,
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => MySqlType::Date,
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => MySqlType::Time(digits.min(6)),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => MySqlType::DateTime(digits.min(6)),
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => MySqlType::Timestamp(digits.min(6)),
        MYSQL_TYPE_JSON => MySqlType::Json,
        _ if column.character_set() == BINARY_CHARSET => MySqlType::LONGBLOB,
        _ => MySqlType::LONGTEXT,
    }
}
