"""Kafka as a sink, and as the place for dead letters."""

import json
from collections import Counter

import pytest

from support.kafka_job import KafkaJob, numbered, numbers
from support.services import sql_options

RAW_KEY = {"key.format": "raw", "key.fields": "k"}


def copy_job(enrichd, kafka, options=None, partitions=1, config=None, **tables):
    target = kafka.topic(partitions, config=config)
    sink = f"{kafka.options(target)}, {sql_options({'connector': 'kafka', 'format': 'json', **(options or {})})}"
    return KafkaJob(enrichd, kafka, sink=sink, **tables), target


def test_rows_arrive_once_and_in_order(enrichd, kafka):
    job, target = copy_job(enrichd, kafka, {"properties.compression.type": "lz4", "properties.acks": "0"})
    job.produce(numbered(50_000))
    job.drain()
    assert kafka.consume_json(target) == numbered(50_000)


def test_a_key_goes_to_the_partition_that_javas_client_would_choose(enrichd, kafka):
    job, target = copy_job(enrichd, kafka, RAW_KEY, partitions=7, columns="k STRING")
    # From Utils.murmur2 in Kafka's own Java client.
    expected = {"": 2, "a": 5, "order-1": 4, "order-2": 1, "customer 42": 5, "abcdefgh": 0, "中文": 1}
    job.produce([{"k": key} for key in expected])
    job.drain()
    assert {message.key().decode(): message.partition() for message in kafka.consume(target)} == expected


@pytest.mark.parametrize(("partitioner", "counts"), [("fixed", {0: 9}), ("round-robin", {0: 3, 1: 3, 2: 3})])
def test_the_partitioner_places_rows_without_a_key(enrichd, kafka, partitioner, counts):
    job, target = copy_job(enrichd, kafka, {"sink.partitioner": partitioner}, partitions=3)
    job.produce(numbered(9))
    job.drain()
    assert Counter(message.partition() for message in kafka.consume(target)) == counts


def test_the_timestamp_and_headers_are_written_from_metadata_columns(enrichd, kafka):
    columns = "n BIGINT, ts TIMESTAMP(3) METADATA FROM 'timestamp', h MAP<STRING, BYTES> METADATA FROM 'headers'"
    forever = {"retention.ms": -1}
    job, target = copy_job(enrichd, kafka, config=forever, columns=columns, sink_columns=columns)
    job.produce(numbered(1), timestamp=1_600_000_000_123, headers=[("a", b"\xff"), ("b", None), ("c", b"")])
    job.drain(env={"TZ": "Asia/Shanghai"})
    [message] = kafka.consume(target)
    assert (message.key(), message.value(), message.timestamp()[1]) == (None, b'{"n":0}', 1_600_000_000_123)
    assert message.headers() == [("a", b"\xff"), ("b", None), ("c", b"")]


def test_upsert_kafka_keys_each_row_by_its_primary_key(enrichd, kafka):
    options = {"connector": "upsert-kafka", "key.format": "json", "value.fields-include": "EXCEPT_KEY"}
    keyed = "k STRING, n BIGINT, PRIMARY KEY (k) NOT ENFORCED"
    job, target = copy_job(enrichd, kafka, options, columns="k STRING, n BIGINT", sink_columns=keyed)
    job.produce([{"k": "a", "n": 1}, {"k": "a", "n": 2}])
    job.drain()
    assert [(m.key(), m.value()) for m in kafka.consume(target)] == [(b'{"k":"a"}', b'{"n":%d}' % n) for n in (1, 2)]


def test_upsert_kafka_writes_a_tombstone_only_for_a_key_that_goes_away(enrichd, kafka):
    options = {"connector": "upsert-kafka", "key.format": "raw"}
    keyed = "k STRING, n BIGINT, PRIMARY KEY (k) NOT ENFORCED"
    job, target = copy_job(enrichd, kafka, options, columns=keyed, sink_columns=keyed)
    a1, a2, b2 = {"k": "a", "n": 1}, {"k": "a", "n": 2}, {"k": "b", "n": 2}
    changes = [("c", None, a1), ("u", a1, a2), ("u", a2, b2), ("d", b2, None)]
    job.produce([{"op": op, "before": before, "after": after} for op, before, after in changes])
    job.drain({"format": "debezium-json"})
    assert [message.key() for message in kafka.consume(target)] == [b"a", b"a", b"a", b"b", b"b"]
    assert kafka.consume_json(target) == [a1, a2, None, b2, None]


def test_a_row_that_the_topic_refuses_is_a_bad_record_and_the_others_are_written_once(enrichd, kafka):
    config = {"max.message.bytes": 5000, "cleanup.policy": "compact"}
    job, target = copy_job(enrichd, kafka, RAW_KEY, config=config, columns="k STRING, n BIGINT, padding STRING")
    rows = [{"k": f"key-{n}", "n": n} for n in range(600)]
    rows[100]["padding"], rows[200]["k"], rows[300]["padding"] = "x" * 6000, None, "x" * 990_000
    job.produce(rows)
    assert "offset 100: a record of about" in job.drain(expect=3).stderr
    assert job.committed() == {0: 100}

    job.drain(None, "--dead-letter", "letters.jsonl")
    letters = [json.loads(line) for line in (enrichd.folder / "letters.jsonl").read_text().splitlines()]
    assert [(letter["offset"], letter["stage"]) for letter in letters] == [(100, "sink"), (200, "sink"), (300, "sink")]
    assert [row["n"] for row in kafka.consume_json(target)] == [n for n in range(600) if n not in (100, 200, 300)]


def test_a_missing_target_topic_is_reported_at_start(enrichd, kafka):
    job = KafkaJob(enrichd, kafka, sink=f"'connector' = 'kafka', 'format' = 'json', {kafka.options('not-there')}")
    assert "topic `not-there` does not exist" in job.drain(expect=2).stderr


def test_a_row_is_not_committed_until_the_broker_has_it(enrichd, kafka, faults, service_env):
    job, target = copy_job(enrichd, kafka)
    daemon = job.start({"properties.bootstrap.servers": service_env["KAFKA_DIRECT"]})
    for start in range(0, 20_000, 5000):
        job.produce(numbered(start, start + 5000))
        faults.cut("kafka")
    daemon.wait_until(job.is_caught_up, "the commit")
    assert kafka.consume_json(target) == numbered(20_000)


def test_a_dead_letter_holds_the_whole_record_and_can_be_replayed(enrichd, kafka):
    job, letters = KafkaJob(enrichd, kafka, columns="n INT"), kafka.topic()
    job.produce([{"n": 1}])
    job.produce([{"n": 2**40}], key=b"\xff", headers=[("trace", b"7")])
    job.produce([b"\xfe", {"n": 3}])
    assert numbers(job.drain(None, "--set", f"dead-letter.topic={letters}")) == [1, 3]
    assert job.is_caught_up()
    too_big, binary = kafka.consume_json(letters)
    assert (too_big["topic"], too_big["partition"], too_big["offset"], too_big["stage"]) == (job.topic, 0, 1, "decode")
    assert (too_big["key_base64"], too_big["headers"]) == ("/w==", [{"name": "trace", "value": "7"}])
    assert (binary["offset"], binary["payload_base64"]) == (2, "/g==")

    job.columns = "n BIGINT"
    job.produce([too_big["payload"]])
    assert numbers(job.drain()) == [2**40]


@pytest.mark.parametrize(("size", "limit"), [(3_000_000, 1_048_588), (50_000, 10_000)])
def test_a_dead_letter_too_large_for_its_topic_is_cut(enrichd, kafka, size, limit):
    job = KafkaJob(enrichd, kafka, config={"max.message.bytes": 5_000_000})
    letters = kafka.topic(config={"max.message.bytes": limit})
    job.produce(["small", "x" * size, {"n": 1}])
    assert numbers(job.drain(None, "--set", f"dead-letter.topic={letters}")) == [1]
    found = [(letter["offset"], letter.get("payload_cut", False)) for letter in kafka.consume_json(letters)]
    assert found == [(0, False), (1, True)]


@pytest.mark.parametrize(
    ("setting", "stops_at"), [("dead-letter.max-records=2", 5), ("chunjun.dirty-data.max-rows=3", 4)]
)
def test_a_limit_on_dead_letters_stops_the_daemon_at_the_record_that_meets_it(enrichd, kafka, setting, stops_at):
    job, letters = KafkaJob(enrichd, kafka), kafka.topic()
    job.produce([{"n": 0}, "bad", {"n": 2}, "bad", "bad", "bad", {"n": 6}])
    job.drain(None, "--set", f"dead-letter.topic={letters}", "--set", setting, expect=3)
    assert job.committed() == {0: stops_at}
    assert [letter["offset"] for letter in kafka.consume_json(letters)] == [n for n in (1, 3, 4) if n < stops_at]


def test_a_restart_does_not_renew_the_limit_of_bad_records_in_a_row(enrichd, kafka):
    job, letters = KafkaJob(enrichd, kafka, partitions=2), kafka.topic()
    limit = ("--set", f"dead-letter.topic={letters}", "--set", "dead-letter.max-records=3")
    job.produce(["bad"] * 3, partition=1)
    job.drain(None, *limit)
    job.produce(numbered(5000) + ["bad"] * 5000, partition=0)
    for _ in range(3):
        assert "4 bad records in a row" in job.drain(None, *limit, expect=3).stderr
        assert job.committed() == {0: 5003, 1: 3}
    stored = kafka.offset_metadata(job.group, job.topic)
    assert [json.loads(stored[partition])["bad_in_a_row"] for partition in (0, 1)] == [3, 3]
    assert len(kafka.consume(letters)) == 6

    enrichd.run("offsets", job.script(), "--to", "0:5003")
    job.drain(None, *limit, expect=3)
    assert job.committed() == {0: 5006, 1: 3}


def test_a_dead_letter_topic_that_the_job_would_read_is_refused(enrichd, kafka):
    job, pattern = KafkaJob(enrichd, kafka), {"topic": None, "topic-pattern": "orders.*"}
    refused = job.drain(pattern, "--set", "dead-letter.topic=orders-dead", expect=2)
    assert "reads `orders-dead`, which is also dead-letter.topic" in refused.stderr
