//! `properties.*`, written for the Java client or for librdkafka, as librdkafka's configuration.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::LazyLock;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use regex::Regex;

use super::options::{PROPERTIES, SERVERS};
use crate::error::ServiceError;
use crate::settings::{ConfigError, Options, Setting};
use crate::telemetry::secrets;

/// What a consumer or a producer makes of the properties.
pub struct Role {
    pub defaults: &'static [(&'static str, &'static str)],
    /// A name, the value that the guarantee needs, and why.
    pub fixed: &'static [(&'static str, &'static str, &'static str)],
    /// Read from their own declarations.
    pub declared: &'static [&'static str],
    pub no_effect: &'static [&'static str],
    pub renamed: &'static [(&'static str, &'static str)],
}

const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "enrichd"),
    ("socket.keepalive.enable", "true"),
    ("reconnect.backoff.max.ms", "1000"),
    ("enable.metrics.push", "false"),
];

const RENAMED: &[(&str, &str)] = &[
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes"),
    ("send.buffer.bytes", "socket.send.buffer.bytes"),
    ("max.request.size", "message.max.bytes"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
];

/// Java's alone. A name that ends in `.` is a prefix.
const NO_EFFECT: &[&str] = &[
    "key.deserializer",
    "value.deserializer",
    "key.serializer",
    "value.serializer",
    "max.poll.records",
    "max.block.ms",
    "buffer.memory",
    "default.api.timeout.ms",
    "exclude.internal.topics",
    "metadata.max.idle.ms",
    "socket.connection.setup.timeout.max.ms",
    "metric.reporters",
    "metrics.",
    "ssl.truststore.password",
    "ssl.keymanager.algorithm",
    "ssl.trustmanager.algorithm",
    "sasl.login.refresh.",
    "flink.",
    "client.id.prefix",
    "register.consumer.metrics",
    "register.producer.metrics",
    "commit.offsets.on.checkpoint",
    "ssl.protocol",
    "ssl.enabled.protocols",
];

const JAVA_CODE: &[&str] = &[
    "interceptor.classes",
    "partitioner.class",
    "sasl.login.class",
    "sasl.login.callback.handler.class",
    "sasl.client.callback.handler.class",
    "ssl.engine.factory.class",
];

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Properties {
    values: BTreeMap<String, String>,
    /// For `check`: what was overruled, or has no effect.
    pub notes: Vec<String>,
}

impl Properties {
    pub fn translate(options: &Options, role: &Role) -> Result<Self, ConfigError> {
        let mut properties = Self::default();
        let fixed = role.fixed.iter().map(|(name, value, _)| (*name, *value));
        for (name, value) in DEFAULTS.iter().chain(role.defaults).copied().chain(fixed) {
            properties.set(name, value);
        }
        let given: BTreeMap<&str, &Setting> = options.family(&PROPERTIES).collect();
        for (name, setting) in &given {
            properties.add(name, setting, &given, role)?;
        }

        if let Some(protocol) = given.get("security.protocol")
            && protocol.value.to_ascii_lowercase().contains("sasl")
            && !["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
                .contains(&properties.get("sasl.mechanism").unwrap_or_default())
        {
            let message = "SASL needs `properties.sasl.mechanism` to be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512";
            return Err(protocol
                .error(message)
                .help("Kerberos (GSSAPI) and OAuth are not supported"));
        }

        let servers: String = options.get(&SERVERS)?;
        let mut servers: Vec<_> = servers
            .split([',', ' ', '\t', '\r', '\n'])
            .filter(|at| !at.is_empty())
            .collect();
        if servers.is_empty() {
            return Err(options
                .error(&SERVERS, format!("`{}` is empty", SERVERS.name))
                .help(SERVERS.doc));
        }
        servers.sort_unstable();
        properties.set("bootstrap.servers", servers.join(","));
        Ok(properties)
    }

    fn add(
        &mut self,
        name: &str,
        setting: &Setting,
        given: &Given<'_>,
        role: &Role,
    ) -> Result<(), ConfigError> {
        let value = if name.ends_with("password") {
            &setting.value
        } else {
            setting.value.trim()
        };
        let is_among = |names: &[&str]| {
            names
                .iter()
                .any(|known| *known == name || (known.ends_with('.') && name.starts_with(known)))
        };
        let own_name = RENAMED
            .iter()
            .chain(role.renamed)
            .find(|(other, _)| *other == name)
            .map_or(name, |to| to.1);
        if let Some((_, needed, why)) = role.fixed.iter().find(|(fixed, ..)| *fixed == own_name) {
            if !value.eq_ignore_ascii_case(needed) {
                self.notes
                    .push(format!("`properties.{name}` is overruled: {why}"));
            }
            return Ok(());
        }
        match name {
            _ if is_among(role.declared) => {}
            _ if is_among(NO_EFFECT)
                || is_among(role.no_effect)
                || (is_among(JAVA_CODE) && value.is_empty()) =>
            {
                self.notes
                    .push(format!("`properties.{name}` has no effect"));
            }
            _ if is_among(JAVA_CODE) => {
                let error = setting.error(format!(
                    "`properties.{name}` names Java code, which cannot run here"
                ));
                return Err(error.help("remove it"));
            }
            "sasl.jaas.config" => self.add_login(setting)?,
            _ if own_name == "sasl.mechanism" => self.set(own_name, value.to_ascii_uppercase()),
            "ssl.truststore.type" | "ssl.keystore.type" => {}
            "ssl.truststore.location" | "ssl.keystore.location" => {
                self.add_store(name, setting, given)?
            }
            "ssl.endpoint.identification.algorithm" if value.is_empty() => self.set(name, "none"),
            // Java's -1 leaves a buffer to the operating system, as librdkafka does by default.
            "receive.buffer.bytes" | "send.buffer.bytes" if value == "-1" => {}
            _ => {
                let value = if own_name.ends_with(".pem") {
                    pem_in_lines(value)
                } else {
                    value.to_owned()
                };
                if own_name == "ssl.key.pem" {
                    secrets::register(&setting.value);
                }
                match ClientConfig::new()
                    .set(own_name, &value)
                    .create_native_config()
                {
                    Ok(_) => self.set(own_name, value),
                    Err(KafkaError::ClientConfig(_, why, ..)) => {
                        return Err(setting
                            .error(format!("Kafka's client refuses `properties.{name}`: {why}")));
                    }
                    Err(_) => {
                        return Err(
                            setting.error(format!("`properties.{name}` holds a NUL character"))
                        );
                    }
                }
            }
        }
        Ok(())
    }

    fn add_login(&mut self, setting: &Setting) -> Result<(), ConfigError> {
        static OPTION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#)
                .expect("it is fixed")
        });
        static ESCAPE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\\(.)").expect("it is fixed"));
        let module = setting.value.split_whitespace().next().unwrap_or_default();
        let error = |what: &str| {
            setting.error(format!("`properties.sasl.jaas.config` {what}")).help(
                "write it as: org.apache.kafka.common.security.scram.ScramLoginModule required username=\"…\" password=\"…\";",
            )
        };
        if module.ends_with("PlainLoginModule") {
            self.values
                .entry("sasl.mechanism".into())
                .or_insert("PLAIN".into());
        } else if !module.ends_with("ScramLoginModule") {
            return Err(error(
                "must use PlainLoginModule or ScramLoginModule: Kerberos and OAuth are not supported",
            ));
        }
        for name in ["username", "password"] {
            let option = OPTION
                .captures_iter(&setting.value)
                .find(|option| &option[1] == name);
            let value = option.and_then(|option| option.iter().skip(2).flatten().next());
            let value = ESCAPE.replace_all(
                value
                    .ok_or_else(|| error(&format!("has no {name}")))?
                    .as_str(),
                "$1",
            );
            if name == "password" {
                secrets::register(&value);
            }
            self.set(&format!("sasl.{name}"), value);
        }
        Ok(())
    }

    fn add_store(
        &mut self,
        name: &str,
        setting: &Setting,
        given: &Given<'_>,
    ) -> Result<(), ConfigError> {
        let path = setting.value.trim();
        let declared = given
            .get(name.replace("location", "type").as_str())
            .map(|kind| kind.value.trim());
        let kind = declared
            .or(path.rsplit('.').next())
            .unwrap_or_default()
            .to_ascii_lowercase();
        match (name, kind.as_str()) {
            ("ssl.truststore.location", "pem" | "crt" | "cer") => self.set("ssl.ca.location", path),
            ("ssl.truststore.location", _) => {
                return Err(setting.error("a JKS or PKCS#12 trust store cannot be read, only PEM").help(format!(
                    "convert it with `keytool -list -rfc -keystore {path} > ca.pem`, and name ca.pem here"
                )));
            }
            (_, "pem") => ["ssl.key.location", "ssl.certificate.location"]
                .iter()
                .for_each(|to| self.set(to, path)),
            (_, "pkcs12" | "p12" | "pfx") => self.set(name, path),
            _ => {
                return Err(setting.error("a JKS key store cannot be read, only PKCS#12 or PEM").help(format!(
                    "convert it with `keytool -importkeystore -srckeystore {path} -destkeystore client.p12 \
                     -deststoretype PKCS12`, and name client.p12 here"
                )));
            }
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.get(name)?.parse().ok()
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.values.insert(name.to_owned(), value.to_string());
    }

    pub fn servers(&self) -> &str {
        self.get("bootstrap.servers").unwrap_or_default()
    }

    /// Those that say who connects, and how.
    pub fn login(&self) -> Self {
        let mut login = self.clone();
        let is_login = |name: &str| {
            ["security.", "sasl.", "ssl."]
                .iter()
                .any(|family| name.starts_with(family))
        };
        login.values.retain(|name, _| is_login(name));
        login
    }

    /// A property that the two do not agree on.
    pub fn difference<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let mut names = self.values.keys().chain(other.values.keys());
        names
            .find(|name| self.get(name) != other.get(name))
            .map(String::as_str)
    }

    /// Also opens the files that it names, since OpenSSL's error would not say which, or why.
    pub fn client_config(&self) -> Result<ClientConfig, ServiceError> {
        for (_, path) in self
            .values
            .iter()
            .filter(|(name, path)| name.ends_with(".location") && *path != "probe")
        {
            File::open(path).map_err(|error| {
                ServiceError::Misconfigured(format!("cannot read {path}: {error}"))
            })?;
        }
        let mut config: ClientConfig = self.values.clone().into_iter().collect();
        config.set_log_level(
            self.get("debug")
                .map_or(RDKafkaLogLevel::Info, |_| RDKafkaLogLevel::Debug),
        );
        Ok(config)
    }
}

type Given<'a> = BTreeMap<&'a str, &'a Setting>;

/// Java takes PEM text on one line, and OpenSSL does not.
fn pem_in_lines(text: &str) -> String {
    let lines = text
        .split("-----")
        .enumerate()
        .flat_map(|(index, part)| match index % 2 {
            0 => part.split_whitespace().map(str::to_owned).collect(),
            _ => vec![format!("-----{part}-----")],
        });
    lines.map(|line| line + "\n").collect()
}
