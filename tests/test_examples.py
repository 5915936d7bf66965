"""Each file in config/ does what its comment says."""

import shlex

import pytest

from support.samples import CONFIG, ENRICHED, EVENTS, REFERENCE_JOB, seed_side, summary

JOBS = sorted(path.name for pattern in ("*.sql", "*.yaml") for path in CONFIG.glob(pattern))
SETTINGS = sorted(path.name for path in CONFIG.glob("*.toml"))


def try_as_its_comment_says(enrichd, job):
    comment = job.read_text().replace("\\\n--", "")
    command = next(line for line in comment.splitlines() if "enrichd try" in line)
    (enrichd.folder / "config").symlink_to(CONFIG)
    no_services = {name: None for name in enrichd.env if name != "PATH"}
    return enrichd.run(*shlex.split(command)[2:], "--format", "json", env=no_services).rows


@pytest.fixture
def events(kafka, db2):
    """The environment that points the reference job at the sample events and table."""
    topic = kafka.topic()
    kafka.produce(topic, EVENTS)
    return {"TOPIC": topic, "GROUP": kafka.group(), "ENRICHD_TABLE__SIDE__TABLE_NAME": seed_side(db2)}


@pytest.mark.parametrize("job", JOBS)
def test_each_job_passes_check(enrichd, job):
    assert enrichd.run("check", CONFIG / job).returncode == 0


@pytest.mark.parametrize("settings", SETTINGS)
def test_each_settings_file_passes_check_with_the_reference_job(enrichd, settings):
    assert enrichd.run("check", REFERENCE_JOB, "--config", CONFIG / settings).returncode == 0


def test_the_reference_job_gives_the_same_rows_from_the_sample_file_and_from_db2(enrichd, events):
    tried = try_as_its_comment_says(enrichd, REFERENCE_JOB)
    assert summary(tried) == ENRICHED
    assert enrichd.drain(REFERENCE_JOB, env=events).rows == tried


def test_several_lookups_price_each_line_of_an_order(enrichd):
    assert [tuple(row.values()) for row in try_as_its_comment_says(enrichd, CONFIG / "several-lookups.sql")] == [
        (1001, "Mara Okafor", "TEA-01", 9),
        (1001, "Mara Okafor", "CUP-07", 11),
        (1003, "unknown", "CUP-07", None),
    ]


def test_the_oceanbase_settings_fill_a_keyed_table(enrichd, events, kafka, oceanbase):
    kafka.produce(events["TOPIC"], EVENTS)
    login = {"URL": oceanbase.url, "USERNAME": oceanbase.user, "PASSWORD": oceanbase.password}
    env = events | {f"ENRICHD_TABLE__SINK__{name}": value for name, value in login.items()}
    enrichd.run("run", REFERENCE_JOB, "--until-end", "--config", CONFIG / "oceanbase.toml", env=env)
    assert summary(oceanbase.rows("enriched")) == ENRICHED


def test_the_dead_letter_settings_set_a_bad_record_aside(enrichd, events, kafka):
    letters = kafka.topic()
    kafka.produce(events["TOPIC"], ['{"id": "one"}'])
    env = events | {"ENRICHD_DEAD_LETTER_TOPIC": letters}
    assert summary(enrichd.drain(REFERENCE_JOB, "--config", CONFIG / "dead-letters.toml", env=env).rows) == ENRICHED
    assert [letter["payload"] for letter in kafka.consume_json(letters)] == ['{"id": "one"}']


def test_the_secured_kafka_settings_log_in_over_tls(enrichd, events, service_env):
    env = events | {
        "ENRICHD_TABLE__SOURCE__PROPERTIES_BOOTSTRAP_SERVERS": service_env["KAFKA_SASL_SSL"],
        "ENRICHD_TABLE__SOURCE__PROPERTIES_SSL_CA_LOCATION": service_env["KAFKA_CA"],
        "ENRICHD_TABLE__SOURCE__PROPERTIES_SASL_PASSWORD_FILE": enrichd.file(service_env["KAFKA_PASSWORD"] + "\n"),
    }
    assert summary(enrichd.drain(REFERENCE_JOB, "--config", CONFIG / "secured-kafka.toml", env=env).rows) == ENRICHED
