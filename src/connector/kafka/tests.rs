use super::*;
use crate::plan::Table;
use crate::settings::{ConfigError, Options, Origin, Setting};

type Pairs<'a> = &'a [(&'a str, &'a str)];

const TOPIC: (&str, &str) = ("topic", "t");
const GROUP: (&str, &str) = ("properties.group.id", "g");

fn groups(tables: &[Pairs<'_>]) -> Result<Vec<Group>, ConfigError> {
    let mut resolved = Vec::new();
    for (index, pairs) in tables.iter().enumerate() {
        let settings = [("properties.bootstrap.servers", "b:1, a:1")]
            .iter()
            .chain(*pairs)
            .map(|(key, value)| Setting {
                key: (*key).into(),
                value: (*value).into(),
                origin: Origin::Job(0..0),
            });
        let (options, unknown) = Options::resolve("table".into(), None, SOURCE_OPTIONS, settings)?;
        assert_eq!(unknown, []);
        resolved.push((
            Table {
                name: format!("s{index}"),
                ..Table::default()
            },
            options,
        ));
    }
    configure_groups(
        &resolved
            .iter()
            .map(|(table, options)| (table, options))
            .collect::<Vec<_>>(),
        32 << 20,
        1,
    )
}

fn with(pairs: Pairs<'_>) -> Group {
    groups(&[&[&[TOPIC, GROUP], pairs].concat()])
        .unwrap()
        .remove(0)
}

fn error(tables: &[Pairs<'_>]) -> String {
    let error = groups(tables).err().expect("an error");
    format!("{error} {}", error.help.as_deref().unwrap_or_default())
}

#[test]
fn tables_of_one_cluster_and_group_share_a_consumer() {
    let same_cluster = ("properties.bootstrap.servers", "a:1,b:1");
    let found = groups(&[
        &[TOPIC, GROUP],
        &[TOPIC, ("properties.group.id", "h")],
        &[TOPIC, GROUP, same_cluster],
    ]);
    let sources = |group: &Group| {
        group
            .subscriptions
            .iter()
            .map(|table| table.source)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        found.unwrap().iter().map(sources).collect::<Vec<_>>(),
        [vec![0, 2], vec![1]]
    );
}

#[test]
fn tables_that_share_a_consumer_must_agree() {
    let latest = ("scan.startup.mode", "latest-offset");
    assert!(
        error(&[
            &[TOPIC, GROUP],
            &[TOPIC, GROUP, ("properties.client.id", "x")]
        ])
        .contains("properties.client.id")
    );
    assert!(
        error(&[&[TOPIC, GROUP], &[("topic-pattern", "t.*"), GROUP, latest]])
            .contains("where they start")
    );
    assert!(groups(&[&[TOPIC, GROUP], &[("topic", "u"), GROUP, latest]]).is_ok());
}

#[test]
fn a_pattern_matches_whole_names_and_none_of_kafkas_own() {
    let group = groups(&[&[("topic-pattern", r"a\d+|(?!x).*_offsets")]])
        .unwrap()
        .remove(0);
    let read = [
        "a12",
        "a12b",
        "ba1",
        "my_offsets",
        "x_offsets",
        "__consumer_offsets",
    ];
    assert_eq!(
        read.map(|topic| group.subscription_to(topic).is_some()),
        [true, false, false, true, false, false]
    );
}

#[test]
fn a_jaas_line_gives_the_login_whatever_its_password_holds() {
    let line = r#"org.apache.kafka.common.security.plain.PlainLoginModule required
        password = "a\"b; username=x\\" username='app';"#;
    let group = with(&[("properties.sasl.jaas.config", line)]);
    let login = ["sasl.mechanism", "sasl.username", "sasl.password"]
        .map(|name| group.properties.get(name).unwrap());
    assert_eq!(login, ["PLAIN", "app", r#"a"b; username=x\"#]);
}

#[test]
fn javas_names_become_librdkafkas() {
    let group = with(&[
        ("properties.fetch.max.wait.ms", "7"),
        ("properties.request.timeout.ms", "9000"),
        ("properties.ssl.endpoint.identification.algorithm", ""),
        ("properties.ssl.truststore.location", "/etc/ca.pem"),
        ("properties.ssl.keystore.location", "/etc/client"),
        ("properties.ssl.keystore.type", "PKCS12"),
    ]);
    for (name, value) in [
        ("fetch.wait.max.ms", "7"),
        ("socket.timeout.ms", "9000"),
        ("ssl.endpoint.identification.algorithm", "none"),
        ("ssl.ca.location", "/etc/ca.pem"),
        ("ssl.keystore.location", "/etc/client"),
    ] {
        assert_eq!(group.properties.get(name), Some(value), "{name}");
    }
}

#[test]
fn what_would_break_the_guarantee_is_overruled_and_said() {
    let group = with(&[
        ("properties.enable.auto.commit", "true"),
        ("properties.max.poll.records", "5"),
    ]);
    assert_eq!(group.properties.get("enable.auto.commit"), Some("false"));
    let lines = group.describe().join("\n");
    assert!(
        lines.contains("`properties.enable.auto.commit` is overruled"),
        "{lines}"
    );
    assert!(
        lines.contains("`properties.max.poll.records` has no effect"),
        "{lines}"
    );
}

#[test]
fn an_option_of_another_mode_is_said_to_have_no_effect() {
    let group = with(&[
        ("scan.startup.mode", "latest-offset"),
        ("scan.startup.timestamp-millis", "5"),
    ]);
    assert!(
        group
            .describe()
            .contains(&"`scan.startup.timestamp-millis` has no effect in this mode".to_owned())
    );
}

#[test]
fn what_cannot_work_is_refused_with_the_way_out() {
    let specific = ("scan.startup.mode", "specific-offsets");
    for (pairs, expected) in [
        (
            &[TOPIC, ("properties.ssl.truststore.location", "/a.jks")][..],
            "keytool -list -rfc",
        ),
        (
            &[TOPIC, ("properties.ssl.keystore.location", "/a.jks")],
            "keytool -importkeystore",
        ),
        (
            &[
                TOPIC,
                (
                    "properties.sasl.jaas.config",
                    "com.sun.Krb5LoginModule required;",
                ),
            ],
            "Kerberos",
        ),
        (
            &[TOPIC, ("properties.security.protocol", "SASL_SSL")],
            "PLAIN, SCRAM-SHA-256 or",
        ),
        (
            &[TOPIC, ("properties.interceptor.classes", "com.x.Y")],
            "Java code",
        ),
        (
            &[TOPIC, ("properties.fetch.min.byte", "1")],
            "fetch.min.byte",
        ),
        (&[TOPIC, ("topic-pattern", "t")], "not both"),
        (&[("topic", "a,b")], "with `;` between"),
        (&[("topic-pattern", "a)(b")], "not a regular expression"),
        (
            &[TOPIC, specific, ("scan.startup.specific-offsets", "0:42")],
            "partition:0,offset:42",
        ),
        (&[("topic", "a;b"), specific], "exactly one topic"),
        (
            &[TOPIC, ("scan.startup.mode", "timestamp")],
            "scan.startup.timestamp-millis",
        ),
        (
            &[TOPIC, ("scan.startup.timestamp-millis", "5")],
            "'scan.startup.mode' = 'timestamp'",
        ),
        (
            &[TOPIC, ("scan.bounded.mode", "group-offsets")],
            "scan.bounded.specific-offsets",
        ),
    ] {
        let said = error(&[pairs]);
        assert!(said.contains(expected), "{pairs:?}: {said}");
    }
}
