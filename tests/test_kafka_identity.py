"""A consumer group belongs to one job."""

import json

import pytest
from confluent_kafka import Consumer, TopicPartition

from support import wait_until
from support.changes import PipelineJob, canal_insert
from support.kafka_job import KafkaJob, numbered, numbers

PROTOCOLS = pytest.mark.parametrize("protocol", ["classic", "consumer"])


def named(name):
    return "--set", f"pipeline.name={name}"


def writing(job, *topics, where="TRUE"):
    """The job's source, copied to each of the topics."""
    table = "CREATE TABLE {} (n BIGINT) WITH ('connector' = 'kafka', 'format' = 'json', {});"
    script = table.format("source", job.kafka.options(job.topic, job.group))
    for index, topic in enumerate(topics):
        script += table.format(f"sink{index}", job.kafka.options(topic))
        script += f"INSERT INTO sink{index} SELECT n FROM source WHERE {where};"
    return job.enrichd.job(script)


def owners(job):
    stored = job.kafka.offset_metadata(job.group, job.topic).values()
    return {json.loads(text)["job"] if text else None for text in stored}


@pytest.fixture
def job(enrichd, kafka):
    return KafkaJob(enrichd, kafka, partitions=4)


@PROTOCOLS
def test_a_different_job_is_refused_before_it_disturbs_an_owner_that_has_read_nothing(job, kafka, protocol):
    options = {"properties.group.protocol": protocol}
    owner = job.start(options, *named("orders"))
    owner.wait_for_log("assigned")
    for stranger in [options, options | {"topic": kafka.topic()}]:
        refused = job.drain(stranger, *named("audit"), expect=2)
        assert "belongs to a different job (`orders`, which prints source to sink)" in refused.stderr
        assert "--take-over" in refused.stderr
    job.produce(numbered(100))
    owner.wait_for_rows(100)
    assert owner.metric("kafka_rebalances_total") == 1
    assert numbers(owner.stop()) == list(range(100))


def test_jobs_are_the_same_if_they_write_to_some_same_topic(job, enrichd, kafka):
    first, second, third = (kafka.topic() for _ in range(3))
    job.produce(numbered(4))
    enrichd.drain(writing(job, first))
    enrichd.drain(writing(job, second, first, where="n > 0"), *named("renamed"))
    enrichd.drain(writing(job, second))
    job.produce(numbered(4, 8))
    for stranger in [writing(job, third), job.script()]:
        assert f"(writes topic {second})" in enrichd.drain(stranger, expect=2).stderr
        assert f"(writes topic {second})" in enrichd.run("check", stranger, "--connect", expect=2).stdout
    enrichd.run("check", writing(job, second), "--connect")
    assert (kafka.consume(third), sum(job.committed().values())) == ([], 4)


def test_a_job_with_many_sinks_and_a_long_name_fits_the_brokers_limit(job, enrichd, kafka):
    topics = [kafka.topic(name=f"{job.topic}-{n}".ljust(200, "x")) for n in range(36)]
    script = writing(job, *topics)
    for _ in range(2):
        enrichd.drain(script, *named("名" * 2000))
    assert max(len(text.encode()) for text in kafka.offset_metadata(job.group, job.topic).values()) < 600


@pytest.mark.parametrize("metadata", ["", "AQAAAYvP5WgA", '{"job": "of another program"}'])
def test_offsets_without_an_identity_are_adopted(job, enrichd, kafka, metadata):
    job.produce(numbered(8))
    kafka.commit(job.group, job.topic, {0: 2, 1: 2, 2: 2, 3: 1}, metadata)
    assert "will adopt" in enrichd.run("check", job.script(), "--connect").stdout
    assert numbers(job.drain()) == [7]
    assert owners(job) == {"prints source to sink"}
    job.drain(None, *named("other"), expect=2)


def test_a_group_that_has_members_is_adopted_at_the_assignment(job, kafka):
    kafka.commit(job.group, job.topic, dict.fromkeys(range(4), 0))
    config = {"group.id": job.group, "partition.assignment.strategy": "cooperative-sticky", "enable.auto.commit": False}
    earlier_release = Consumer({**kafka.client_config, **config, "heartbeat.interval.ms": 200})
    earlier_release.subscribe([job.topic])
    wait_until(lambda: earlier_release.poll(0.1) or earlier_release.assignment(), "its assignment")
    daemon = job.start({"properties.session.timeout.ms": "5min", "properties.auto.commit.interval.ms": "1h"})
    daemon.wait_until(lambda: earlier_release.poll(0.1) or "prints source to sink" in owners(job), "the adoption")
    job.drain(None, *named("other"), expect=2)

    # As a different job would that has adopted the other partitions at the same moment.
    stranger = json.dumps({"enrichd": 1, "job": "a stranger", "keys": ["AAAAAAAA"]})
    partition = earlier_release.assignment()[0].partition
    earlier_release.commit(offsets=[TopicPartition(job.topic, partition, 0, stranger)], asynchronous=False)
    assert "(a stranger)" in daemon.wait(expect=2).stderr
    earlier_release.close()


@pytest.mark.parametrize("adopting", [False, True])
def test_of_different_jobs_that_start_at_once_one_gets_every_record(job, kafka, adopting):
    job.produce(numbered(100))
    if adopting:
        kafka.commit(job.group, job.topic, dict.fromkeys(range(4), 0))
    rivals = [job.start(None, *named(name)) for name in "abc"]
    wait_until(lambda: sum(rival.running for rival in rivals) <= 1, "the refusals")
    [winner] = [rival for rival in rivals if rival.running]
    assert [rival.wait(expect=2).rows for rival in rivals if rival is not winner] == [[], []]
    winner.wait_for_rows(100)
    assert numbers(winner.stop()) == list(range(100))


def test_only_its_owner_moves_a_group_until_it_is_taken_over(job, enrichd, kafka):
    def offsets(name, *arguments, options=None, **how):
        return enrichd.run("offsets", job.script(options), *named(name), *arguments, **how)

    job.produce(numbered(8))
    offsets("old", "--to", "latest")
    assert "belongs to a different job (`old`" in offsets("new").stdout
    assert "--take-over" in offsets("new", "--to", "earliest", expect=2).stderr
    old = job.start(None, *named("old"))
    old.wait_for_log("assigned")
    assert "stop every copy first" in offsets("new", "--take-over", expect=1).stderr
    old.stop()

    offsets("new", "--take-over", "--to", "3:1")
    assert numbers(job.drain(None, *named("new"))) == [7]
    job.drain(None, *named("old"), expect=2)

    elsewhere = {"topic": kafka.topic()}
    offsets("third", "--take-over", options=elsewhere)
    job.drain(elsewhere, *named("third"))
    assert job.is_caught_up()


def test_pipelines_are_told_apart_by_where_their_patterns_and_routes_lead(enrichd, kafka, oceanbase):
    def pipeline(tables, *routes, name="first"):
        route = [{"source-table": source, "sink-table": sink, "replace-symbol": "<>"} for source, sink in routes]
        source = shared | {"tables": tables}
        return PipelineJob(enrichd, kafka, oceanbase, source=source, route=route, pipeline={"name": name})

    shared = {"topic": kafka.topic(), "properties.group.id": kafka.group()}
    kafka.produce(shared["topic"], [canal_insert({"id": 1}, table="orders_1")])
    orders = r"shop.orders_[0-9]{1,2}"
    pipeline(orders, (orders, "a_<>")).drain()
    for stranger in [pipeline(orders, (orders, "b_<>")), pipeline(orders), pipeline("shop.users")]:
        assert "different job (`first`, which writes table" in stranger.drain(expect=2).stderr
    pipeline(f"shop.users, {orders}", (orders, "a_<>"), name="second").drain()
    pipeline("shop.users").drain()


def test_no_group_of_the_job_may_read_its_dead_letters(enrichd, kafka):
    table = "CREATE TABLE {} (n INT) WITH ('connector' = 'kafka', 'format' = 'json', {});"
    script = table.format("a", kafka.options("orders", "g")) + table.format("b", kafka.options("letters", "h"))
    script += "SET 'dead-letter.topic' = 'letters'; SELECT n FROM a UNION ALL SELECT n FROM b;"
    assert "table `b` reads `letters`" in enrichd.run("check", enrichd.job(script), expect=2).stderr
