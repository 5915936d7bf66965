"""Topics that are deleted and created again, and partitions that lose their leader."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
from confluent_kafka.admin import NewTopic

from support import free_port, wait_until
from support.kafka_job import KafkaJob, numbered, numbers
from support.services import fresh_name

RECREATED = "was deleted and created again"


def recreate(job, records):
    job.kafka.delete_topic(job.topic)
    job.kafka.topic(name=job.topic)
    job.produce(records)


def recreate_unseen(job, daemon, records):
    """The daemon sees no moment without the topic, and its position lies within the new one."""
    daemon.signal(signal.SIGSTOP)
    recreate(job, records)
    daemon.signal(signal.SIGCONT)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
@pytest.mark.parametrize("mode", ["group-offsets", "latest-offset"])
def test_a_topic_created_again_ends_the_run_and_the_next_reads_all_of_it(enrichd, kafka, protocol, mode):
    job = KafkaJob(enrichd, kafka)
    options = {"properties.group.protocol": protocol, "scan.startup.mode": mode}
    daemon = job.start(options)
    daemon.wait_for_log("assigned")
    job.produce(numbered(10))
    daemon.wait_until(job.is_caught_up, "the commit")
    recreate(job, numbered(100, 200))
    failed = daemon.wait(expect=1)
    assert RECREATED in failed.stderr and "\\n" not in failed.stderr
    assert job.committed() == {}
    assert numbers(job.drain(options)) == list(range(100, 200))


def test_a_topic_created_again_behind_a_stalled_sink_gets_no_commit(enrichd, kafka):
    job = KafkaJob(enrichd, kafka)
    job.produce(numbered(30_000))
    daemon = job.start({"properties.session.timeout.ms": "1min"}, stdout=subprocess.PIPE)
    daemon.wait_until(lambda: daemon.metric("records_in_total"), "records")
    recreate_unseen(job, daemon, numbered(30_000))
    daemon.process.stdout.read()
    assert RECREATED in daemon.wait(expect=1).stderr
    assert job.committed() == {}


def test_with_auto_offset_reset_a_topic_created_again_is_read_from_its_start(enrichd, kafka):
    job = KafkaJob(enrichd, kafka)
    job.produce(numbered(10))
    daemon = job.start({"properties.auto.offset.reset": "latest"})
    daemon.wait_for_log("assigned")
    recreate_unseen(job, daemon, numbered(100, 200))
    daemon.wait_until(lambda: set(numbers(daemon)) == set(range(100, 200)) and job.is_caught_up(), "the new topic")
    assert RECREATED in daemon.stop().stderr


def test_an_offset_that_was_committed_for_the_old_topic_is_not_used_in_the_new_one(enrichd, kafka):
    job = KafkaJob(enrichd, kafka)
    job.produce(numbered(10))
    job.drain()
    metadata = kafka.offset_metadata(job.group, job.topic)[0]
    assert len(json.loads(metadata)["topic_id"]) == 22
    recreate(job, numbered(100, 200))
    kafka.commit(job.group, job.topic, {0: 10}, metadata)
    failed = job.drain(expect=1)
    assert RECREATED in failed.stderr and failed.rows == []
    assert RECREATED in enrichd.run("check", job.script(), "--connect", expect=1).stdout
    assert "of an earlier topic" in enrichd.run("offsets", job.script()).stdout
    enrichd.run("offsets", job.script(), "--to", "earliest")
    assert numbers(job.drain()) == list(range(100, 200))


def test_a_deleted_topic_does_not_hold_back_the_commits_of_the_others(enrichd, kafka):
    job = KafkaJob(enrichd, kafka)
    other = kafka.topic()
    daemon = job.start({"topic": f"{job.topic};{other}"})
    daemon.wait_for_log("assigned")
    kafka.delete_topic(other)
    job.produce(numbered(10))
    daemon.wait_until(job.is_caught_up, "the commit")


def test_a_round_robin_sink_follows_its_topic_to_fewer_partitions(enrichd, kafka):
    target = kafka.topic(3)
    sink = f"'connector' = 'kafka', 'format' = 'json', 'sink.partitioner' = 'round-robin', {kafka.options(target)}"
    job = KafkaJob(enrichd, kafka, sink=sink)
    job.produce(numbered(30))
    daemon = job.start()
    daemon.wait_until(job.is_caught_up, "the commit")
    kafka.delete_topic(target)
    kafka.topic(2, name=target)
    job.produce(numbered(30, 60))
    daemon.wait_until(job.is_caught_up, "the commit")
    assert {row["n"] for row in kafka.consume_json(target)} == set(range(30, 60))


@pytest.fixture
def second_broker(kafka, faults, service_env, tmp_path, undo):
    """Broker 2 of the cluster. It stays registered, so like any fault it needs an instance of the services to itself."""
    home = Path(service_env["KAFKA_CA"]).parent
    first = dict(line.split("=", 1) for line in (home / "server.properties").read_text().splitlines())
    listeners = f"PLAINTEXT://127.0.0.1:{free_port()},RELAYED://127.0.0.1:{free_port()}"
    properties = {name: value for name, value in first.items() if name.startswith(("controller.", "broker.", "log."))}
    properties |= {
        "process.roles": "broker",
        "node.id": 2,
        "log.dirs": tmp_path / "broker",
        "listeners": listeners,
        "listener.security.protocol.map": first["listener.security.protocol.map"],
    }
    path = tmp_path / "broker.properties"
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    java = ["java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", f"{service_env['KAFKA_JARS']}/*"]
    cluster = kafka.admin.list_topics(timeout=60).cluster_id
    subprocess.run([*java, "kafka.tools.StorageTool", "format", "-c", path, "-t", cluster], check=True)
    log = undo.enter_context((tmp_path / "broker.log").open("w"))
    broker = undo.enter_context(subprocess.Popen([*java, "kafka.Kafka", path], stdout=log, stderr=log))
    undo.callback(broker.kill)
    wait_until(lambda: 2 in kafka.admin.list_topics(timeout=60).brokers, "the second broker")
    return broker


def test_a_partition_without_a_leader_does_not_end_a_run_whose_others_flow(enrichd, kafka, second_broker, undo):
    job = KafkaJob(enrichd, kafka)
    job.topic = fresh_name("topic")
    kafka.admin.create_topics([NewTopic(job.topic, 2, replica_assignment=[[1], [2]])])[job.topic].result(60)
    undo.callback(lambda: kafka.admin.delete_topics([job.topic])[job.topic].exception(60))
    wait_until(lambda: len(kafka.partitions(job.topic)) == 2, "the topic")
    impatient = ("--set", "outage.timeout=5s")
    daemon = job.start(None, *impatient)
    daemon.wait_for_log("assigned")
    second_broker.terminate()
    daemon.wait_for_log("1 partition(s) have no leader")

    commits = daemon.metric("kafka_commits_total")
    daemon.wait_until(lambda: daemon.metric("kafka_commits_total") >= commits + 5, "idle commits past outage.timeout")
    job.produce(numbered(10), partition=0)
    daemon.wait_until(lambda: job.committed()[0] == 10, "the commit")
    daemon.stop()

    job.produce(numbered(10, 20), partition=0)
    job.start(None, *impatient).wait_for_rows(10)
