//! A table's URL and login as an ODBC connection string.

use std::time::Duration;

use crate::settings::{ConfigError, FromOption};

pub const DB2_SCHEME: &str = "jdbc:db2:";
pub const ODBC_SCHEME: &str = "odbc:";

/// JDBC properties whose value becomes that of a keyword of IBM's driver.
const RENAMED: &[(&str, &str)] = &[
    ("user", "UID"),
    ("password", "PWD"),
    ("currentSchema", "CurrentSchema"),
    ("currentSQLID", "CurrentSQLID"),
    ("currentFunctionPath", "CurrentFunctionPath"),
    ("currentPackageSet", "CurrentPackageSet"),
    ("currentLockTimeout", "LockTimeout"),
    ("sslCertLocation", "SSLServerCertificate"),
    ("sslClientHostnameValidation", "SSLClientHostnameValidation"),
    ("clientProgramName", "ProgramName"),
    ("clientUser", "ClientUserID"),
    ("clientWorkstation", "ClientWrkStnName"),
    ("clientApplicationInformation", "ClientApplName"),
    ("clientAccountingInformation", "ClientAcctStr"),
];
const TRANSLATED: &str = "sslConnection securityMechanism loginTimeout connectionTimeout blockingReadConnectionTimeout \
    commandTimeout sslTrustStoreLocation encryptionAlgorithm sslVersion defaultIsolationLevel jdbcCollection \
    clientRerouteAlternateServerName clientRerouteAlternatePortNumber";
/// These tune the Java driver.
const NO_EFFECT: &str = "retrieveMessagesFromServerOnGetMessage fullyMaterializeLobData fullyMaterializeInputStreams \
    progressiveStreaming progresssiveLocators deferPrepares useJDBC4ColumnNameAndLabelSemantics driverType readOnly \
    resultSetHoldability allowNextOnExhaustedResultSet keepAliveTimeOut queryDataSize fetchSize traceLevel \
    sslTrustStorePassword enableClientAffinitiesList enableSeamlessFailover maxRetriesForClientReroute \
    retryIntervalForClientReroute affinityFailbackInterval";
/// The Java driver's, and that of Db2 for z/OS and i.
const DEFAULT_PORT: &str = "446";

#[derive(Clone, Default)]
pub struct Address {
    /// What the URL says in ODBC's own syntax, which is passed on as it is.
    raw: String,
    keywords: Vec<(String, String)>,
    /// Whether IBM's driver reads it.
    pub is_db2: bool,
    /// The longest silence that the URL allows.
    pub receive_timeout: Option<Duration>,
    pub no_effect: Vec<&'static str>,
    /// For client reroute: the other servers, each with the port at its place.
    alternate_hosts: Vec<String>,
    alternate_ports: Vec<u16>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, ConfigError> {
        let after = |scheme: &str| {
            url.split_at_checked(scheme.len())
                .filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
        };
        match after(DB2_SCHEME) {
            Some((_, rest)) => Self::db2(rest),
            None => {
                let raw = after(ODBC_SCHEME)
                    .unwrap_or_default()
                    .1
                    .trim_end_matches([';', ' '])
                    .to_owned();
                Ok(Self {
                    is_db2: raw.contains("libdb2"),
                    raw,
                    ..Self::default()
                })
            }
        }
    }

    fn db2(rest: &str) -> Result<Self, ConfigError> {
        let malformed = |what| {
            ConfigError::new(format!("the URL {what}"))
                .help("write it as jdbc:db2://host:50000/DATABASE:name=value;")
        };
        let (server, rest) = rest
            .strip_prefix("//")
            .and_then(|rest| rest.split_once('/'))
            .ok_or_else(|| malformed("needs a host and a database"))?;
        let with_port = server.rsplit_once(':').filter(|_| !server.ends_with(']'));
        let (host, port) = with_port.unwrap_or((server, DEFAULT_PORT));
        if port.parse::<u16>().is_err() {
            return Err(malformed("has a port that is not a number up to 65535"));
        }
        let (database, properties) = rest.split_once(':').unwrap_or((rest, ""));
        if host.is_empty()
            || database.is_empty()
            || host.contains('@')
            || database.contains(['?', ';', '='])
        {
            return Err(malformed("is not one of Db2's"));
        }
        let mut address = Self {
            is_db2: true,
            ..Self::default()
        };
        // PATCH2=15 keeps the decimal point a point in every territory.
        let fixed = [
            ("DATABASE", database),
            ("HOSTNAME", host.trim_matches(['[', ']'])),
            ("PORT", port),
            ("PROTOCOL", "TCPIP"),
            ("PATCH2", "15"),
        ];
        fixed
            .into_iter()
            .try_for_each(|(keyword, value)| address.set(keyword, value))?;
        for property in properties
            .split(';')
            .filter(|property| !property.trim().is_empty())
        {
            let (name, value) = property
                .split_once('=')
                .ok_or_else(|| malformed("has a property without a value"))?;
            address.translate(name.trim(), value)?;
        }
        if address.alternate_hosts.len() != address.alternate_ports.len() {
            return Err(ConfigError::new(
                "the URL needs one `clientRerouteAlternatePortNumber` for each `clientRerouteAlternateServerName`",
            ));
        }
        Ok(address)
    }

    /// The driver ignores a keyword that it does not know, so an unknown property is refused here.
    fn translate(&mut self, written: &str, value: &str) -> Result<(), ConfigError> {
        let known = || {
            RENAMED
                .iter()
                .map(|(name, _)| *name)
                .chain(TRANSLATED.split(' '))
                .chain(NO_EFFECT.split(' '))
        };
        let Some(name) = known().find(|name| name.eq_ignore_ascii_case(written)) else {
            return Err(ConfigError::new(format!("the URL property `{written}` is not supported"))
                .help("a keyword of IBM's CLI driver can be given as the option `odbc.keyword.NAME`")
                .suggest(written, known()));
        };
        let wrong = |expected: String| {
            ConfigError::new(format!("the URL property `{name}` must be {expected}"))
        };
        let seconds = || u32::from_option(value).map_err(wrong);
        match name {
            "sslConnection" if bool::from_option(value).map_err(wrong)? => {
                self.set("Security", "SSL")?
            }
            "sslConnection" => {}
            "securityMechanism" => self.set(
                "AUTHENTICATION",
                match value {
                    "3" => "SERVER",
                    "7" | "9" => "SERVER_ENCRYPT",
                    "11" => "KERBEROS",
                    "13" => "DATA_ENCRYPT",
                    "15" => "GSSPLUGIN",
                    "18" => "CERTIFICATE",
                    _ => return Err(wrong("3, 7, 9, 11, 13, 15 or 18".into())),
                },
            )?,
            "encryptionAlgorithm" => match value {
                "1" | "2" => self.set("ClientEncAlg", value)?,
                _ => return Err(wrong("1 or 2".into())),
            },
            "sslVersion" => match value.to_ascii_uppercase().as_str() {
                "TLSV1.2" => self.set("TLSVersion", "TLSV12")?,
                "TLSV1.3" => self.set("TLSVersion", "TLSV13")?,
                "TLS" => {}
                _ => return Err(wrong("TLSv1.2, TLSv1.3 or TLS".into())),
            },
            // JDBC and ODBC give the levels the same numbers.
            "defaultIsolationLevel" => match value {
                "1" | "2" | "4" | "8" => self.set("TxnIsolation", value)?,
                _ => return Err(wrong("1, 2, 4 or 8".into())),
            },
            "jdbcCollection" if self.get("CurrentPackageSet").is_none() => {
                self.set("CurrentPackageSet", value)?
            }
            "clientRerouteAlternateServerName" => {
                let hosts = value
                    .split(',')
                    .map(|host| host.trim().trim_matches(['[', ']']));
                self.alternate_hosts = hosts.map(str::to_owned).collect();
            }
            "clientRerouteAlternatePortNumber" => {
                let ports = value.split(',').map(|port| port.trim().parse());
                let ports = ports.collect::<Result<_, _>>();
                self.alternate_ports =
                    ports.map_err(|_| wrong("port numbers, with commas".into()))?;
            }
            "loginTimeout" | "connectionTimeout" if seconds()? > 0 => {
                self.set("ConnectTimeout", value)?
            }
            "blockingReadConnectionTimeout" | "commandTimeout" if seconds()? > 0 => {
                self.receive_timeout = Some(Duration::from_secs(seconds()?.into()));
            }
            "sslTrustStoreLocation" => {
                return Err(ConfigError::new("the URL names a Java key store, which IBM's CLI driver cannot read").help(
                    "export the certificate as PEM (keytool -exportcert -rfc), and name that file in `sslCertLocation`",
                ));
            }
            _ => match RENAMED.iter().find(|(property, _)| *property == name) {
                Some((_, keyword)) => self.set(keyword, value)?,
                None => self.no_effect.push(name),
            },
        }
        Ok(())
    }

    /// This address, and then the same at each alternate server.
    pub fn servers(&self) -> Result<Vec<Self>, ConfigError> {
        let mut servers = vec![self.clone()];
        for (host, port) in self.alternate_hosts.iter().zip(&self.alternate_ports) {
            let mut other = self.clone();
            other.set("HOSTNAME", host)?;
            other.set("PORT", &port.to_string())?;
            // With client affinities, the list starts with the URL's own server.
            if other.server() != self.server() {
                servers.push(other);
            }
        }
        Ok(servers)
    }

    /// As `host:port`.
    pub fn server(&self) -> String {
        let part = |keyword| self.get(keyword).unwrap_or_default();
        format!("{}:{}", part("HOSTNAME"), part("PORT"))
    }

    /// Replaces an earlier value.
    pub fn set(&mut self, keyword: &str, value: &str) -> Result<(), ConfigError> {
        if !keyword
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | ' '))
            || value.contains('\0')
        {
            return Err(ConfigError::new(format!(
                "`{keyword}` and its value cannot stand in a connection string"
            )));
        }
        // It takes braces as part of the value, and has no other way to quote.
        if self.is_db2 && value.contains(';') {
            return Err(ConfigError::new(format!(
                "IBM's driver cannot take a `;` in the value of {keyword}"
            )));
        }
        self.keywords
            .retain(|(earlier, _)| !earlier.eq_ignore_ascii_case(keyword));
        self.keywords.push((keyword.to_owned(), value.to_owned()));
        Ok(())
    }

    pub fn get(&self, keyword: &str) -> Option<&str> {
        let raw = self.raw.split(';').filter_map(|pair| pair.split_once('='));
        let mut pairs = raw.chain(
            self.keywords
                .iter()
                .map(|(keyword, value)| (keyword.as_str(), value.as_str())),
        );
        pairs
            .find(|(name, _)| name.trim().eq_ignore_ascii_case(keyword))
            .map(|(_, value)| value)
    }

    /// Of a keyword that comes twice a driver takes the first, so the options come before the URL's own text.
    pub fn connection_string(&self, driver: Option<&str>) -> String {
        let quoted = |value: &str| match value.contains([';', '{', '}']) || value.trim() != value {
            true if !self.is_db2 => format!("{{{}}}", value.replace('}', "}}")),
            _ => value.to_owned(),
        };
        let keywords = self
            .keywords
            .iter()
            .map(|(keyword, value)| (keyword.as_str(), value.as_str()));
        let pairs = driver
            .map(|driver| ("DRIVER", driver))
            .into_iter()
            .chain(keywords);
        pairs
            .map(|(keyword, value)| format!("{keyword}={};", quoted(value)))
            .collect::<String>()
            + &self.raw
    }

    /// The connection string without its password.
    pub fn shown(&self) -> String {
        let mut public = self.clone();
        public.keywords.retain(|(keyword, _)| {
            !["PWD", "PASSWORD"]
                .iter()
                .any(|end| keyword.to_ascii_uppercase().ends_with(end))
        });
        crate::telemetry::secrets::mask(&public.connection_string(None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(url: &str) -> ConfigError {
        Address::parse(url).err().expect("the URL is refused")
    }

    #[test]
    fn jdbc_properties_become_the_drivers_keywords() {
        let url = "jdbc:db2://db.example:50001/SALES:currentSchema=APP;sslConnection=true;sslCertLocation=/ca.pem;\
                   securityMechanism=3;loginTimeout=5;blockingReadConnectionTimeout=7;deferPrepares=false;";
        let address = Address::parse(url).unwrap();
        assert_eq!(
            address.connection_string(Some("/libdb2.so")),
            "DRIVER=/libdb2.so;DATABASE=SALES;HOSTNAME=db.example;PORT=50001;PROTOCOL=TCPIP;PATCH2=15;CurrentSchema=APP;\
             Security=SSL;SSLServerCertificate=/ca.pem;AUTHENTICATION=SERVER;ConnectTimeout=5;"
        );
        assert_eq!(
            (address.receive_timeout, address.no_effect),
            (Some(Duration::from_secs(7)), vec!["deferPrepares"])
        );
    }

    #[test]
    fn what_the_driver_would_ignore_or_misread_is_refused() {
        assert_eq!(
            refusal("jdbc:db2://h:1/D:sslConection=true;").help.unwrap(),
            "did you mean `sslConnection`?"
        );
        assert!(refusal("jdbc:db2://h:x/D").message.contains("not a number"));
        assert!(refusal("jdbc:db2:D").message.contains("needs a host"));
        assert!(
            refusal("jdbc:db2://h:1/D?user=me")
                .message
                .contains("not one of Db2's")
        );
        assert!(
            Address::parse("jdbc:db2://h:1/D")
                .unwrap()
                .set("PWD", "a;Security=none")
                .is_err()
        );
    }

    #[test]
    fn another_drivers_password_is_quoted_and_never_shown() {
        let mut address = Address::parse("odbc:DSN=shop;").unwrap();
        address.set("PWD", "a;b}").unwrap();
        assert_eq!(address.connection_string(None), "PWD={a;b}}};DSN=shop");
        assert_eq!(address.shown(), "DSN=shop");
    }
}
