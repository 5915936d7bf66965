"""The Compose stack, the Kubernetes example and the alert rules, as far as they can be tested with no containers.

The binary runs with the environment that each file gives it. Only hosts, logins, names and mount points are replaced.
"""

import json
import os
import re
import subprocess

import pytest
import yaml

from support import free_port
from support.samples import CONFIG, ENRICHED, EVENTS, REFERENCE_JOB, seed_side, summary
from support.services import ROOT
from support.web import Web

KAFKA_PROFILES = {"light": {"kafka"}, "stdout": {"kafka", "db2"}, "oceanbase": {"kafka", "db2", "oceanbase"}}
PROFILES = KAFKA_PROFILES | {"mysql": {"mysql", "oceanbase"}}
DOCKERFILE = (ROOT / "Dockerfile").read_text()
IMAGE_ENV = dict(pair.split("=") for pair in re.search(r"(?m)^ENV (.*)", DOCKERFILE)[1].split())
IMAGE_COMMAND = json.loads(re.search(r"(?m)^CMD (.*)", DOCKERFILE)[1])
IMAGE_HEALTH_CHECK = json.loads(re.search(r"(?m)^HEALTHCHECK .* CMD (.*)", DOCKERFILE)[1])[1:]
DEPLOYMENT, SCALER = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
POD = DEPLOYMENT["spec"]["template"]["spec"]
POD_ENV = {variable["name"]: variable["value"] for variable in POD["containers"][0]["env"]}


def compose(profile, **variables):
    command = ["docker-compose", "--env-file", ".env.example", "config", "--format", "json"]
    env = {"PATH": os.environ["PATH"], "COMPOSE_PROFILES": profile, **variables}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def seconds(duration):
    return int(duration.removesuffix("s"))


@pytest.fixture
def local(kafka, db2, oceanbase):
    """Gives a container's environment the local services' addresses. It adds no setting, but for the fresh names."""
    topic, letters = kafka.topic(6), kafka.topic()
    kafka.produce(topic, [*EVENTS, *EVENTS, "not JSON"])
    replacements = {
        "KAFKA_BOOTSTRAP": kafka.bootstrap,
        "GROUP": kafka.group(),
        "DB2_URL": db2.url,
        "DB2_USER": db2.user,
        "ENRICHD_HTTP_LISTEN": f"127.0.0.1:{free_port()}",
        "ENRICHD_DEAD_LETTER_TOPIC": letters,
        "ENRICHD_TABLE__SINK__URL": oceanbase.url,
        "ENRICHD_TABLE__SINK__USERNAME": oceanbase.user,
        "ENRICHD_TABLE__SINK__PASSWORD": oceanbase.password,
    }

    def localise(env):
        fresh = {"TOPIC": topic} | ({"ENRICHD_TABLE__SIDE__TABLE_NAME": seed_side(db2)} if "DB2_URL" in env else {})
        return {name: replacements.get(name, value) for name, value in env.items()} | fresh

    return localise


def start_container(enrichd, kafka, arguments, env):
    """Starts the binary with `env` and nothing else, and waits until it has dealt with every event."""
    enrichd.env = env | {"IBM_DB_HOME": enrichd.env["IBM_DB_HOME"]}
    daemon = enrichd.start(*arguments)
    ends = kafka.end_offsets(env["TOPIC"])
    daemon.wait_until(lambda: kafka.committed(env["GROUP"], env["TOPIC"]) == ends, "every event's commit")
    assert [letter["payload"] for letter in kafka.consume_json(env["ENRICHD_DEAD_LETTER_TOPIC"])] == ["not JSON"]
    return daemon


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_is_safe_to_start_and_to_scale(profile):
    services = compose(profile)
    assert set(services) == {"enrichd"} | PROFILES[profile] | ({"topics", "events"} if "kafka" in services else set())
    for name, service in services.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name
        assert re.fullmatch(r"no|on-failure:\d", service.get("restart", "no")), name
        assert service["logging"]["options"]["max-size"], name
        for volume in service.get("volumes", []):
            assert volume["type"] == "volume" or (volume["read_only"] and os.path.exists(volume["source"])), name
    for server in PROFILES[profile]:
        assert services[server]["healthcheck"]["test"]
    daemon = services["enrichd"]
    assert "container_name" not in daemon and not any("published" in port for port in daemon["ports"])
    assert seconds(daemon["stop_grace_period"]) > seconds(daemon["environment"]["ENRICHD_SHUTDOWN_TIMEOUT"])


def test_each_profile_has_a_group_of_its_own():
    assert len({compose(profile)["enrichd"]["environment"]["GROUP"] for profile in PROFILES}) == len(PROFILES)


def test_oceanbases_deployer_gets_the_open_files_that_it_needs():
    assert compose("oceanbase")["oceanbase"]["ulimits"]["nofile"]["soft"] >= 20_000


def test_db2s_seed_and_health_check_query_under_the_parent_that_connected(tmp_path):
    """The stand-in for `db2` keeps a connection for each parent process, as IBM's command line processor does."""
    stand_ins = {
        "su": 'bash -c "$4"; exit',
        "db2": """case $* in
            connect*) touch "connected-$PPID" ;;
            -tsf*) test -e "connected-$PPID" && touch seeded ;;
            *) test -e "connected-$PPID" && test -e seeded ;;
            esac""",
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def succeeds(*command):
        return subprocess.run(command, cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}).returncode == 0

    _, health_check = compose("stdout")["db2"]["healthcheck"]["test"]
    assert not succeeds("sh", "-c", health_check)
    assert succeeds(ROOT / "deploy/compose/seed-db2.sh")
    assert succeeds("sh", "-c", health_check)


def test_only_the_user_accepts_ibms_licence():
    assert compose("stdout")["db2"]["environment"]["LICENSE"] == ""
    assert compose("stdout", DB2_LICENSE="accept")["db2"]["environment"]["LICENSE"] == "accept"


@pytest.mark.parametrize("profile", KAFKA_PROFILES)
def test_a_profiles_environment_enriches_the_sample_events(enrichd, kafka, db2, oceanbase, local, profile):
    declared = IMAGE_ENV | compose(profile, DB2_PASSWORD=db2.password)["enrichd"]["environment"]
    env = local({name: value.replace("/etc/enrichd", str(CONFIG)) for name, value in declared.items()})
    daemon = start_container(enrichd, kafka, IMAGE_COMMAND, env)
    enrichd.run(*IMAGE_HEALTH_CHECK)
    printed = daemon.stop().rows
    assert enrichd.run(*IMAGE_HEALTH_CHECK, expect=None).returncode == 1
    if profile == "oceanbase":
        assert (summary(oceanbase.rows("enriched")), printed) == (ENRICHED, [])
    else:
        assert summary(printed) == sorted(ENRICHED * 2)


def test_the_mysql_profile_copies_its_seeded_database_as_that_changes(enrichd, mysql, oceanbase):
    services = compose("mysql", MYSQL_PASSWORD=mysql.password)
    assert services["mysql"]["environment"]["MYSQL_USER"] == mysql.user
    grant, *seed = (ROOT / "deploy/compose/seed-mysql.sql").read_text().strip().split(";\n")
    assert "GRANT REPLICATION" in grant
    mysql.sql(*seed)
    declared = IMAGE_ENV | services["enrichd"]["environment"]
    enrichd.env = {name: value.replace("/etc/enrichd", str(CONFIG)) for name, value in declared.items()} | {
        "ENRICHD_HTTP_LISTEN": f"127.0.0.1:{free_port()}",
        "MYSQL_HOST": "127.0.0.1",
        "MYSQL_PORT": mysql.port,
        "OCEANBASE_URL": oceanbase.url,
        "OCEANBASE_USER": oceanbase.user,
        "OCEANBASE_PASSWORD": oceanbase.password,
        "ENRICHD_TABLE__SOURCE__TABLES": rf"{mysql.database}.\.*",
        "ENRICHD_TABLE__SINK__SCHEMA_NAME": oceanbase.database,
    }
    daemon = enrichd.start(*IMAGE_COMMAND)
    daemon.wait_until(lambda: oceanbase.count("orders") > 2 and oceanbase.count("orders WHERE status = 'shipped'"))
    enrichd.run(*IMAGE_HEALTH_CHECK)
    assert "2 equal, 0 different" in enrichd.run("verify").stdout
    daemon.stop()


def test_the_pods_environment_fills_oceanbase_and_answers_probes_and_alerts(enrichd, kafka, db2, oceanbase, local):
    container = POD["containers"][0]
    enrichd.file(db2.password, "db2-password")
    enrichd.file(oceanbase.password, "oceanbase-password")
    enrichd.file(REFERENCE_JOB.read_text(), "job.sql")
    mounts = "|".join(mount["mountPath"] for mount in container["volumeMounts"])
    env = local({name: re.sub(mounts, str(enrichd.folder), value) for name, value in (IMAGE_ENV | POD_ENV).items()})
    daemon = start_container(enrichd, kafka, container["args"], env)
    web = Web(daemon)
    assert [web.get(container[probe]["httpGet"]["path"])[0] for probe in ("livenessProbe", "readinessProbe")] == [
        200,
        200,
    ]
    alerted = set(re.findall(r"enrichd_\w+", (ROOT / "deploy/alerts.yaml").read_text()))
    daemon.wait_until(
        lambda: alerted <= set(re.findall(r"(?m)^enrichd_\w+", web.get("/metrics")[1])), f"all of {alerted}"
    )
    daemon.stop()
    assert summary(oceanbase.rows("enriched")) == ENRICHED


def test_the_pod_has_time_to_stop_and_scales_on_its_own_group():
    assert POD["terminationGracePeriodSeconds"] > seconds(POD_ENV["ENRICHD_SHUTDOWN_TIMEOUT"])
    trigger = SCALER["spec"]["triggers"][0]["metadata"]
    assert (trigger["topic"], trigger["consumerGroup"]) == (POD_ENV["TOPIC"], POD_ENV["GROUP"])


def test_promtool_accepts_the_alert_rules_and_they_fire_as_described():
    for arguments in (["check", "rules", "deploy/alerts.yaml"], ["test", "rules", "tests/alerts.yaml"]):
        done = subprocess.run(["promtool", *arguments], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
