"""A password, set through any layer, appears in no output."""

import pytest

from support.web import LISTEN, Web

SECRET = "Zq7-distinct1ve"
LAYERS = ["job", "parameter", "config", "environment", "file", "flag", "url"]


def script(kafka_options, db2_url, oceanbase_url, extra=""):
    return f"""
        CREATE TABLE src (id INT, p AS PROCTIME()) WITH ('connector' = 'kafka', 'format' = 'json', {kafka_options});
        CREATE TABLE dim (ID INT) WITH ('connector' = 'db2-x', 'url' = '{db2_url}', 'table-name' = 'T',
          'username' = 'app' {extra});
        CREATE TABLE snk (id INT) WITH ('connector' = 'oceanbase', 'url' = '{oceanbase_url}', 'max-retries' = '0',
          'username' = 'root@sys' {extra});
        INSERT INTO snk SELECT d.ID FROM src s JOIN dim FOR SYSTEM_TIME AS OF s.p d ON s.id = d.ID;"""


def through(layer, enrichd, kafka_options, db2_url, oceanbase_url):
    """The script, arguments and environment that give both databases the password by one layer."""
    extra, arguments, env, tables = "", [], {}, ("dim", "snk")
    match layer:
        case "job":
            extra = f", 'password' = '{SECRET}'"
        case "parameter":
            extra, arguments = ", 'password' = '${P}'", ["-p", f"P={SECRET}"]
        case "config":
            text = "".join(f'[table.{table}]\npassword = "{SECRET}"\n' for table in tables)
            arguments = ["--config", enrichd.file(text, "settings.toml")]
        case "environment":
            env = {f"ENRICHD_TABLE__{table.upper()}__PASSWORD": SECRET for table in tables}
        case "file":
            env = {f"ENRICHD_TABLE__{table.upper()}__PASSWORD_FILE": enrichd.file(SECRET + "\n") for table in tables}
        case "flag":
            arguments = [f"--set=table.{table}.password={SECRET}" for table in tables]
        case "url":
            db2_url, oceanbase_url = f"{db2_url}password={SECRET};", f"{oceanbase_url}?password={SECRET}"
    return script(kafka_options, db2_url, oceanbase_url, extra), arguments, env


def assert_hidden(*texts):
    assert all(texts) and not any(SECRET in text or SECRET[4:] in text for text in texts)


@pytest.mark.parametrize("layer", LAYERS)
def test_no_failure_shows_the_password(enrichd, kafka, db2, oceanbase, relay, layer):
    source = kafka.options(kafka.topic(), kafka.group())
    text, arguments, env = through(layer, enrichd, source, db2.url, oceanbase.url)

    def said(command, text, *more, expect):
        result = enrichd.run(command, enrichd.job(text), *arguments, *more, env=env, expect=expect)
        return result.stdout + result.stderr

    assert_hidden(
        said("check", text, expect=0),
        said("check", text, "--connect", expect=2),
        said("run", text, "--set", "log.level=debug", expect=2),
        said("run", text.replace("'username' = 'app'", "'username' 'app'"), expect=2),
        said("run", text.replace("'username' = 'app'", "'usrname' = 'app'"), expect=2),
        said("run", text.replace("jdbc:db2:", "jdbc:db3:"), expect=2),
    )

    gone = relay(oceanbase.port)
    gone.close()
    away = text.replace(f":{db2.port}/", f":{gone.port}/").replace(f":{oceanbase.port}/", f":{gone.port}/")
    daemon = enrichd.start("run", enrichd.job(away), *arguments, *LISTEN, env=env)
    web = Web(daemon)
    daemon.wait_until(lambda: "sink snk" in web.get("/readyz")[1])
    assert_hidden(*(web.get(path)[1] for path in ("/", "/readyz", "/healthz", "/metrics")), daemon.stop().stderr)


@pytest.mark.parametrize(
    "login",
    [
        f"""'properties.sasl.jaas.config' = 'org.apache.kafka.common.security.plain.PlainLoginModule required username="app" password="{SECRET}";'""",  # noqa: E501
        f"""'properties.sasl.jaas.config' = 'com.example.Unknown required password="{SECRET}";'""",
        f"'properties.sasl.username' = 'app', 'properties.sasl.password' = '{SECRET}'",
        f"'properties.ssl.truststore.location' = 'a.jks', 'properties.ssl.truststore.password' = '{SECRET}'",
    ],
    ids=["jaas", "unknown-jaas", "sasl", "truststore"],
)
def test_a_refused_kafka_login_does_not_show_the_password(enrichd, kafka, service_env, login):
    job = enrichd.job(f"""CREATE TABLE src (id INT) WITH ('connector' = 'kafka', 'format' = 'json', 'topic' = 't',
        'properties.bootstrap.servers' = '{service_env["KAFKA_SASL_PLAINTEXT"]}', 'properties.group.id' = 'g',
        'properties.security.protocol' = 'SASL_PLAINTEXT', 'properties.sasl.mechanism' = 'PLAIN', {login});
        SELECT * FROM src;""")
    for command in (["run"], ["check", "--connect"]):
        result = enrichd.run(*command, job, expect=2)
        assert_hidden(result.stdout + result.stderr)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.toml", f"[table.dim]\npassword = {SECRET}\n"), ("a.yaml", f'table:\n  dim:\n    password: "{SECRET}\n')],
)
def test_a_broken_settings_file_is_not_quoted(enrichd, name, text):
    assert_hidden(enrichd.run("check", enrichd.job(""), "--config", enrichd.file(text, name), expect=2).stderr)


@pytest.mark.parametrize(
    "sink",
    [f'\n  type: oceanbase\n  password: "{SECRET}${{UNSET}}"', f" {{password: '{SECRET}''s'}}"],
    ids=["an unset parameter", "a block on one line"],
)
def test_a_mistake_in_a_pipeline_file_does_not_quote_the_password(enrichd, sink):
    shown = enrichd.run("check", enrichd.job(f"source:\n  type: kafka\nsink:{sink}\n", ".yaml"), expect=2).stderr
    assert "password: ****" in shown and SECRET not in shown
