//! JDBC URLs, as MySQL's and OceanBase's Java drivers read them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use mysql_async::{ClientIdentity, SslOpts};
use percent_encoding::percent_decode_str;

use crate::settings::{ConfigError, FromOption};
use crate::telemetry::secrets;

const SCHEMES: [&str; 3] = ["jdbc:mysql:", "jdbc:oceanbase:", "jdbc:mariadb:"];

const UNDERSTOOD: &str = "user password connectTimeout socketTimeout sessionVariables useCompression \
    zeroDateTimeBehavior sslMode useSSL requireSSL verifyServerCertificate trustServerCertificate \
    disableSslHostnameVerification serverSslCert trustCertificateKeyStoreUrl clientCertificateKeyStoreUrl \
    clientCertificateKeyStorePassword compatibleMode compatible-mode";

/// These tune the Java driver, or work around it. Text is always utf8mb4 here, and times follow the declared types.
const NO_EFFECT: &str = "useUnicode characterEncoding characterSetResults connectionCollation serverTimezone \
    connectionTimeZone useTimezone useLegacyDatetimeCode useJDBCCompliantTimezoneShift preserveInstants \
    rewriteBatchedStatements allowMultiQueries allowPublicKeyRetrieval allowLoadLocalInfile allowLocalInfile \
    allowUrlInLocalInfile autoDeserialize autoReconnect autoReconnectForPools failOverReadOnly maxReconnects \
    initialTimeout useServerPrepStmts cachePrepStmts prepStmtCacheSize prepStmtCacheSqlLimit cacheResultSetMetadata \
    cacheServerConfiguration useLocalSessionState useLocalTransactionState elideSetAutoCommits maintainTimeStats \
    useCursorFetch defaultFetchSize netTimeoutForStreamingResults tcpKeepAlive tcpNoDelay tinyInt1isBit \
    transformedBitIsBoolean yearIsDateType useAffectedRows useOldAliasMetadataBehavior useInformationSchema \
    nullCatalogMeansCurrent nullDatabaseMeansCurrent createDatabaseIfNotExist maxAllowedPacket jdbcCompliantTruncation \
    useBatchMultiSend connectionAttributes enabledTLSProtocols tlsVersions trustCertificateKeyStoreType \
    trustCertificateKeyStorePassword clientCertificateKeyStoreType loadBalanceStrategy loadBalanceBlacklistTimeout \
    loadBalanceBlocklistTimeout loadBalanceConnectionGroup retriesAllDown";

#[derive(Clone)]
pub struct Url {
    pub hosts: Vec<(String, u16)>,
    /// Whether connections are spread over the hosts. Otherwise each takes the first that answers.
    balances_load: bool,
    pub database: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub tls: Option<SslOpts>,
    /// Whether a server that offers no TLS is used without.
    pub tls_is_optional: bool,
    pub connect_timeout: Duration,
    /// The longest wait for one answer.
    pub socket_timeout: Option<Duration>,
    /// What follows `SET`.
    pub session_variables: Option<String>,
    pub compress: bool,
    /// Whether `0000-00-00` is read as NULL.
    pub zero_dates_are_null: bool,
    /// The parameters that were given and change nothing.
    pub no_effect: Vec<&'static str>,
}

impl Url {
    /// Whether the URL is meant for this driver.
    pub fn is_mysql(text: &str) -> bool {
        SCHEMES
            .iter()
            .any(|scheme| text.trim().to_ascii_lowercase().starts_with(scheme))
    }

    /// The order in which a new connection tries the hosts.
    pub fn hosts_in_turn(&self) -> Vec<(String, u16)> {
        let mut hosts = self.hosts.clone();
        if self.balances_load {
            fastrand::shuffle(&mut hosts);
        }
        hosts
    }

    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let (scheme, rest) = text.trim().split_once("//").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let balances_load = scheme.ends_with(":loadbalance:");
        let scheme = scheme.replace(":loadbalance:", ":");
        if scheme == "jdbc:oceanbase:oracle:" {
            return Err(ConfigError::new(ORACLE_MODE));
        }
        if !SCHEMES.contains(&scheme.as_str()) {
            return Err(ConfigError::new("the URL must start with jdbc:mysql:// or jdbc:oceanbase://")
                .help("write it as jdbc:mysql://host:2881/database; several hosts, with commas, are tried in turn"));
        }
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = address.split_once('/').unwrap_or((address, ""));
        if address.contains('@') {
            return Err(ConfigError::new("the URL has a login before its host")
                .help("set `username` and `password`"));
        }
        let default_port = if scheme == "jdbc:oceanbase:" {
            2881
        } else {
            3306
        };
        let parameters = Parameters::parse(query)?;
        let modes = ["compatibleMode", "compatible-mode"].map(|name| parameters.text(name));
        if modes
            .iter()
            .flatten()
            .any(|mode| !mode.eq_ignore_ascii_case("mysql"))
        {
            return Err(ConfigError::new(ORACLE_MODE));
        }
        let timeout = |name| {
            Ok(parameters
                .get::<Duration>(name)?
                .filter(|timeout| !timeout.is_zero()))
        };
        let mode = parameters.tls_mode(scheme != "jdbc:mysql:")?;
        let zero_dates = parameters
            .text("zeroDateTimeBehavior")
            .unwrap_or_default()
            .replace('_', "");
        Ok(Self {
            hosts: authority
                .split(',')
                .map(|host| host_and_port(host, default_port))
                .collect::<Result<_, _>>()?,
            balances_load,
            database: Some(decoded(database)).filter(|database| !database.is_empty()),
            user: parameters.text("user"),
            password: parameters.text("password"),
            tls: parameters.tls(mode)?,
            tls_is_optional: mode == TlsMode::Preferred,
            connect_timeout: timeout("connectTimeout")?.unwrap_or(Duration::from_secs(10)),
            socket_timeout: timeout("socketTimeout")?,
            session_variables: parameters.text("sessionVariables"),
            compress: parameters.get("useCompression")?.unwrap_or(false),
            zero_dates_are_null: zero_dates.eq_ignore_ascii_case("convertToNull"),
            no_effect: NO_EFFECT
                .split(' ')
                .filter(|name| parameters.0.contains_key(name))
                .collect(),
        })
    }
}

pub const ORACLE_MODE: &str =
    "an Oracle-mode tenant of OceanBase is not supported; use a MySQL-mode tenant";

fn host_and_port(text: &str, default_port: u16) -> Result<(String, u16), ConfigError> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok()),
        None => (text, Some(default_port)),
    };
    match (host.trim().trim_matches(['[', ']']), port) {
        ("", _) => Err(ConfigError::new("the URL names no host")),
        (host, None) => Err(ConfigError::new(format!(
            "the port of `{host}` in the URL is not a number up to 65535"
        ))),
        (host, Some(port)) => Ok((host.to_owned(), port)),
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum TlsMode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    fn parse(query: &str) -> Result<Self, ConfigError> {
        let known = || UNDERSTOOD.split(' ').chain(NO_EFFECT.split(' '));
        let mut parameters = BTreeMap::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, "true"));
            let name = name.trim().trim_start_matches("amp;");
            let name = known()
                .find(|known| known.eq_ignore_ascii_case(name))
                .ok_or_else(|| {
                    ConfigError::new(format!("the URL parameter `{name}` is not supported"))
                        .suggest(name, known())
                })?;
            if name.ends_with("assword") {
                secrets::register(&decoded(value));
            }
            parameters.insert(name, decoded(value));
        }
        Ok(Self(parameters))
    }

    fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    fn get<T: FromOption>(&self, name: &str) -> Result<Option<T>, ConfigError> {
        let value = self
            .0
            .get(name)
            .map(|value| T::from_option(value))
            .transpose();
        value.map_err(|expected| {
            ConfigError::new(format!("the URL parameter `{name}` must be {expected}"))
        })
    }

    /// Asked only for `useSSL`, OceanBase's driver verifies the server and MySQL's does not.
    fn tls_mode(&self, verifies_by_default: bool) -> Result<TlsMode, ConfigError> {
        if let Some(mode) = self.text("sslMode") {
            return match mode.to_ascii_uppercase().replace('-', "_").as_str() {
                "DISABLED" | "DISABLE" => Ok(TlsMode::Disabled),
                "PREFERRED" => Ok(TlsMode::Preferred),
                "REQUIRED" | "TRUST" => Ok(TlsMode::Required),
                "VERIFY_CA" => Ok(TlsMode::VerifyCa),
                "VERIFY_IDENTITY" | "VERIFY_FULL" => Ok(TlsMode::VerifyIdentity),
                _ => Err(ConfigError::new(
                    "the URL parameter `sslMode` must be DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY",
                )),
            };
        }
        let is_on = |name| Ok::<_, ConfigError>(self.get(name)?.unwrap_or(false));
        let verify = is_on("verifyServerCertificate")? || self.authority().is_some();
        Ok(
            if !self
                .get("useSSL")?
                .unwrap_or(verify || is_on("requireSSL")?)
            {
                TlsMode::Disabled
            } else if is_on("trustServerCertificate")?
                || !self
                    .get("verifyServerCertificate")?
                    .unwrap_or(verify || verifies_by_default)
            {
                TlsMode::Required
            } else if verifies_by_default && !is_on("disableSslHostnameVerification")? {
                TlsMode::VerifyIdentity
            } else {
                TlsMode::VerifyCa
            },
        )
    }

    fn authority(&self) -> Option<PathBuf> {
        self.file("serverSslCert")
            .or_else(|| self.file("trustCertificateKeyStoreUrl"))
    }

    fn file(&self, name: &str) -> Option<PathBuf> {
        self.0.get(name).map(|url| {
            url.trim_start_matches("file://")
                .trim_start_matches("file:")
                .into()
        })
    }

    fn tls(&self, mode: TlsMode) -> Result<Option<SslOpts>, ConfigError> {
        if mode == TlsMode::Disabled {
            return Ok(None);
        }
        let authority = self.authority();
        let identity = self.file("clientCertificateKeyStoreUrl");
        let has_ending = |path: &Option<PathBuf>, endings: &[&str]| {
            let ending = path.as_ref().and_then(|path| path.extension());
            ending.is_some_and(|ending| {
                endings
                    .iter()
                    .any(|known| ending.eq_ignore_ascii_case(known))
            })
        };
        if has_ending(&authority, &["jks", "p12", "pfx"]) || has_ending(&identity, &["jks"]) {
            return Err(ConfigError::new("the URL names a Java key store, which cannot be read").help(
                "give the authority as PEM (keytool -exportcert -rfc), and a client's certificate and key as PKCS #12 \
                 (keytool -importkeystore -deststoretype pkcs12)",
            ));
        }
        let password = self
            .text("clientCertificateKeyStorePassword")
            .unwrap_or_default();
        let tls = SslOpts::default()
            .with_danger_accept_invalid_certs(mode < TlsMode::VerifyCa)
            .with_danger_skip_domain_validation(mode < TlsMode::VerifyIdentity)
            .with_disable_built_in_roots(authority.is_some())
            .with_root_certs(authority.into_iter().map(Into::into).collect())
            .with_client_identity(
                identity.map(|path| ClientIdentity::new(path.into()).with_password(password)),
            );
        Ok(Some(tls))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(url: &str) -> ConfigError {
        Url::parse(url).err().expect("the URL is refused")
    }

    #[test]
    fn a_url_gives_its_hosts_database_and_parameters() {
        let url =
            Url::parse("jdbc:oceanbase://a,[::1]:2883/my%20db?useUnicode=true&connectTimeout=500")
                .unwrap();
        assert_eq!(
            url.hosts,
            [("a".to_owned(), 2881), ("::1".to_owned(), 2883)]
        );
        assert_eq!(url.database.as_deref(), Some("my db"));
        assert_eq!(
            (url.connect_timeout, url.no_effect),
            (Duration::from_millis(500), vec!["useUnicode"])
        );
    }

    #[test]
    fn tls_is_as_strict_as_the_java_driver_of_that_scheme() {
        let checks = |url: &str| {
            Url::parse(url)
                .unwrap()
                .tls
                .map(|tls| (!tls.accept_invalid_certs(), !tls.skip_domain_validation()))
        };
        assert_eq!(checks("jdbc:mysql://h/d"), None);
        assert_eq!(
            checks("jdbc:mysql://h/d?useSSL=false&verifyServerCertificate=true"),
            None
        );
        assert_eq!(checks("jdbc:mysql://h/d?useSSL=true"), Some((false, false)));
        assert_eq!(
            checks("jdbc:mysql://h/d?useSSL=true&verifyServerCertificate=true"),
            Some((true, false))
        );
        assert_eq!(
            checks("jdbc:mysql://h/d?sslMode=VERIFY_IDENTITY"),
            Some((true, true))
        );
        assert_eq!(
            checks("jdbc:oceanbase://h/d?useSSL=true"),
            Some((true, true))
        );
        assert_eq!(
            checks("jdbc:oceanbase://h/d?useSSL=true&trustServerCertificate=true"),
            Some((false, false))
        );
    }

    #[test]
    fn what_cannot_be_followed_is_refused_by_name() {
        assert_eq!(
            refusal("jdbc:mysql://h/d?useSLL=true").help.unwrap(),
            "did you mean `useSSL`?"
        );
        assert!(
            refusal("jdbc:oceanbase:oracle://h/d")
                .message
                .contains("Oracle-mode")
        );
        assert!(
            refusal("jdbc:mysql://h:port/d")
                .message
                .contains("not a number")
        );
        assert!(
            refusal("jdbc:mysql://h/d?trustCertificateKeyStoreUrl=file:ca.jks")
                .message
                .contains("key store")
        );
        assert!(refusal("mysql").message.contains("must start with"));
    }
}
