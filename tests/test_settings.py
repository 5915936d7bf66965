"""The layers of settings, and the mistakes that they can hold."""

import json

import pytest

JOB = """CREATE TABLE src (n INT) WITH (
  'connector' = 'kafka', 'topic' = 'job', 'properties.bootstrap.servers' = '127.0.0.1:9',
  'format' = 'json');
CREATE TABLE `the-sink` (n INT) WITH ('connector' = 'print');
INSERT INTO `the-sink` SELECT n FROM src;
"""


def topic_in_force(enrichd, *arguments, job=JOB, env=None):
    return enrichd.try_job(job, ["bad"], *arguments, env=env, expect=3).stderr.split("error: ")[1].split("[")[0]


def test_each_layer_beats_those_before_it(enrichd):
    config = ["--config", enrichd.file('[table.src]\ntopic = "file"\n', "settings.toml")]
    env = {"ENRICHD_TABLE__SRC__TOPIC": "environment"}
    assert topic_in_force(enrichd) == "job"
    assert topic_in_force(enrichd, *config) == "file"
    assert topic_in_force(enrichd, *config, env=env) == "environment"
    assert topic_in_force(enrichd, *config, env={"ENRICHD_TABLE__SRC__TOPIC": ""}) == "file"
    assert topic_in_force(enrichd, *config, "--set", "table.src.topic=flag", env=env) == "flag"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", '\ufeff\r\n[Table.SRC]\r\n\r\n"Topic" = "file"\r\n'),
        ("a.TOML", 'table.src.topic = "file"'),
        ("a.yaml", "\ufefftable:\r\n  src:\r\n\r\n    topic: file\r\n"),
        ("a.yml", "table.src.topic: file"),
    ],
)
def test_a_settings_file_may_be_saved_in_any_usual_way(enrichd, name, text):
    assert topic_in_force(enrichd, "--config", enrichd.file(text, name)) == "file"


def test_a_parameter_comes_from_the_flag_the_environment_or_its_default(enrichd):
    job = JOB.replace("'job'", "'${ENRICHD_TOPIC:-default}'")
    assert topic_in_force(enrichd, job=job) == "default"
    assert topic_in_force(enrichd, job=job, env={"ENRICHD_TOPIC": "variable"}) == "variable"
    assert topic_in_force(enrichd, "-p", "ENRICHD_TOPIC=flag", job=job, env={"ENRICHD_TOPIC": "variable"}) == "flag"


def test_the_environment_alone_names_the_job_and_kubernetes_links_are_let_be(enrichd):
    env = {
        "ENRICHD_JOB": enrichd.job(JOB),
        "ENRICHD_TABLE__THE_SINK__CONNECTOR": "blackhole",
        "ENRICHD_SERVICE_HOST": "10.0.0.1",
        "ENRICHD_METRICS_PORT": "tcp://10.0.0.1:9464",
        "ENRICHD_PORT_9464_TCP_ADDR": "10.0.0.1",
    }
    assert "sink the-sink (blackhole)" in enrichd.run("check", env=env).stdout


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"ENRICHD_DEADLETTER_TOPIC": "x"}, "did you mean ENRICHD_DEAD_LETTER_TOPIC?"),
        ({"ENRICHD_TABLE__SRC__TOPICS": "x"}, "did you mean ENRICHD_TABLE__SRC__TOPIC?"),
        ({"ENRICHD_TABLE__SRC__GROUP_ID": "x"}, "did you mean ENRICHD_TABLE__SRC__PROPERTIES_GROUP_ID?"),
        ({"ENRICHD_TABLE_SRC_PASSWORD": "x"}, "two double underscores"),
        ({"ENRICHD_TABLE__SOURCE__TOPIC": "x"}, "its tables are src, the-sink"),
        ({"ENRICHD_TABLE__THE_SINK__PRIMARY_KEY": "m"}, "has no column `m`"),
        ({"ENRICHD_SHUTDOWN_TIMEOUT": "soon"}, "`shutdown.timeout` must be a duration"),
        ({"ENRICHD_PARALLELISM_DEFAULT": "0"}, "1 or more"),
        ({"ENRICHD_TABLE_LOCAL_TIME_ZONE": "Mars/Olympus"}, "is not a time zone"),
    ],
)
def test_a_wrong_variable_exits_2_with_the_likely_fix(enrichd, env, expected):
    assert expected in enrichd.run("check", enrichd.job(JOB), env=env, expect=2).stderr


def test_a_wrong_option_is_shown_as_a_compiler_would(enrichd):
    job = enrichd.file(JOB.replace("'format'", "'fromat'"), "job.sql")
    lines = enrichd.run("check", "job.sql", expect=2).stderr.splitlines()
    assert lines[:2] == ["error: table `src` (kafka) has no option `fromat`", f" --> {job.name}:3:3"]
    assert "'fromat' = 'json'" in lines[3] and lines[4].startswith("  |   ^^^^^^^^")
    assert lines[-1].endswith("help: did you mean `format`?")


@pytest.mark.parametrize(
    ("key", "value", "code"),
    [
        ("yarn.application.queue", "default", 0),
        ("table.exec.mini-batch.enabled", "true", 0),
        ("dead-letter.topc", "x", 2),
        ("table.local-timezone", "UTC", 2),
        ("table.exec.legacy-cast-behaviour", "enabled", 2),
    ],
)
def test_other_tools_set_keys_pass_unless_they_are_near_ours_or_change_rows(enrichd, key, value, code):
    result = enrichd.run("check", enrichd.job(f"SET '{key}' = '{value}';\n{JOB}"), expect=code)
    assert key in (result.stderr if code else result.stdout)


def test_null_rows_are_dropped_on_request(enrichd):
    job = "SET 'table.exec.sink.not-null-enforcer' = 'drop';" + JOB.replace("` (n INT)", "` (n INT NOT NULL)")
    assert enrichd.try_job(job, [{}, {"n": 1}]).rows == [{"n": 1}]


def test_a_json_log_stays_json_to_its_last_line(enrichd):
    result = enrichd.try_job(JOB, ["bad"], "--set", "log.format=json", expect=3)
    last = [json.loads(line) for line in result.stderr.splitlines()][-1]
    assert last["level"] == "ERROR" and "offset 0" in last["message"]


def test_a_run_warns_when_a_sink_has_a_url_and_still_prints(enrichd):
    env = {"ENRICHD_TABLE__THE_SINK__URL": "jdbc:mysql://127.0.0.1:9/d", "ENRICHD_TABLE__SRC__PROPERTIES_GROUP_ID": "g"}
    enrichd.start("run", enrichd.job(JOB), env=env).wait_for_log("no effect until `connector` is set: url")
