"""SASL and TLS against the real broker, with properties as they are written for the Java client."""

import subprocess
from pathlib import Path

import pytest

from support.kafka_job import KafkaJob, numbered, numbers
from support.services import sql_options

TRUST = {"ssl.truststore.type": "PEM", "ssl.truststore.location": "${KAFKA_CA}"}


def listener(variable, protocol, properties):
    properties = {"bootstrap.servers": f"${{{variable}}}", "security.protocol": protocol, **properties}
    return {f"properties.{name}": value for name, value in properties.items()}


def login(mechanism, password="${KAFKA_PASSWORD}"):
    module = "plain.PlainLoginModule" if mechanism == "PLAIN" else "scram.ScramLoginModule"
    line = f'org.apache.kafka.common.security.{module} required username="app" password="{password}";'
    return {"sasl.mechanism": mechanism, "sasl.jaas.config": line}


@pytest.fixture
def job(enrichd, kafka):
    job = KafkaJob(enrichd, kafka)
    job.produce(numbered(3))
    return job


@pytest.mark.parametrize(
    "options",
    [
        listener("KAFKA_SASL_PLAINTEXT", "SASL_PLAINTEXT", login("PLAIN")),
        listener("KAFKA_SASL_PLAINTEXT", "SASL_PLAINTEXT", login("SCRAM-SHA-256")),
        listener("KAFKA_SASL_SSL", "SASL_SSL", login("SCRAM-SHA-512") | TRUST),
        listener("KAFKA_SSL", "SSL", TRUST),
    ],
    ids=["plain", "scram-256", "scram-512-over-tls", "tls"],
)
def test_a_secured_listener_is_read_and_takes_dead_letters(job, kafka, options):
    letters = kafka.topic()
    job.produce(["not json"])
    assert numbers(job.drain(options, "--set", f"dead-letter.topic={letters}")) == [0, 1, 2]
    assert [letter["payload"] for letter in kafka.consume_json(letters)] == ["not json"]


@pytest.mark.parametrize("form", ["pem-file", "pem-text", "pkcs12"])
def test_a_client_certificate_is_taken_in_each_form(job, enrichd, service_env, form):
    key, certificate = (Path(service_env[f"KAFKA_CLIENT_{name}"]).read_text() for name in ("KEY", "CERT"))
    both, store = enrichd.file(key + certificate, "client.pem"), enrichd.folder / "client.p12"
    subprocess.run(
        ["openssl", "pkcs12", "-export", "-in", both, "-out", store, "-passout", "pass:store-key"], check=True
    )
    properties = {
        "pem-file": {"ssl.keystore.type": "PEM", "ssl.keystore.location": both},
        "pem-text": {"ssl.keystore.key": key.replace("\n", " "), "ssl.keystore.certificate.chain": certificate},
        "pkcs12": {"ssl.keystore.type": "PKCS12", "ssl.keystore.location": store, "ssl.keystore.password": "store-key"},
    }[form]
    assert numbers(job.drain(listener("KAFKA_MUTUAL_SSL", "SSL", TRUST | properties))) == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (listener("KAFKA_SASL_PLAINTEXT", "SASL_PLAINTEXT", login("PLAIN", "wrong-secret")), "Authentication failed"),
        (
            listener("KAFKA_SASL_SSL", "SASL_SSL", login("SCRAM-SHA-512", "wrong-secret") | TRUST),
            "Authentication failed",
        ),
        (listener("KAFKA_SSL", "SSL", {}), "certificate verify failed"),
        (listener("KAFKA_MUTUAL_SSL", "SSL", TRUST), "certificate"),
        (listener("KAFKA_SSL", "SSL", {"ssl.truststore.location": "gone.pem"}), "cannot read gone.pem"),
    ],
    ids=["plain", "scram", "unknown-authority", "no-client-certificate", "no-file"],
)
def test_a_refused_login_ends_the_run_and_shows_no_password(job, options, cause):
    failed = job.drain(options, expect=2)
    assert cause in failed.stderr
    assert "wrong-secret" not in failed.stderr


@pytest.mark.parametrize("variable", ["KAFKA_SSL", "KAFKA_SASL_PLAINTEXT"])
def test_a_listener_that_wants_another_protocol_is_named_as_the_likely_cause(job, variable):
    job.start(listener(variable, "PLAINTEXT", {})).wait_for_log("security.protocol")


def test_a_sink_logs_in_too_and_a_wrong_password_commits_nothing(job, kafka):
    target = kafka.topic()

    def drain(password, expect):
        secured = listener("KAFKA_SASL_SSL", "SASL_SSL", login("SCRAM-SHA-256", password) | TRUST)
        job.sink = sql_options({"connector": "kafka", "format": "json", "topic": target, **secured})
        return job.drain(expect=expect)

    assert "Authentication failed" in drain("wrong-secret", 2).stderr
    drain("${KAFKA_PASSWORD}", 0)
    assert kafka.consume_json(target) == numbered(3)


def test_check_names_what_is_overruled_and_connects_without_changing_anything(job, enrichd, service_env):
    options = listener("KAFKA_SASL_SSL", "SASL_SSL", login("PLAIN") | TRUST | {"enable.auto.commit": "true"})
    checked = enrichd.run("check", job.script(options), "--connect")
    said = checked.stdout + checked.stderr
    assert "`properties.enable.auto.commit` is overruled" in said
    assert f"1 partition(s) in {job.topic}" in said
    assert service_env["KAFKA_PASSWORD"] not in said
    assert job.committed() == {}
