"""What the source reads, and where it starts and ends."""

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from support import wait_until
from support.kafka_job import KafkaJob, numbered, numbers
from support.services import fresh_name

MODE = "scan.startup.mode"
DISCOVER = {"scan.topic-partition-discovery.interval": "200ms"}
HOUR = 3_600_000
NOON = 1_600_000_000_000


@pytest.fixture
def job(enrichd, kafka):
    """Partition 0 holds 0, 2, 4 and partition 1 holds 1, 3, 5, each pair an hour after the last."""
    job = KafkaJob(enrichd, kafka, partitions=2, config={"retention.ms": -1})
    for hour in range(3):
        job.produce(numbered(2 * hour, 2 * hour + 2), timestamp=NOON + hour * HOUR)
    return job


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 2, 3, 4, 5]),
        ({"properties.auto.offset.reset": "latest"}, []),
        ({MODE: "earliest-offset", "properties.auto.offset.reset": "latest"}, [0, 1, 2, 3, 4, 5]),
        ({MODE: "latest-offset"}, []),
        ({MODE: "latest-offset", "properties.group.protocol": "consumer"}, []),
        ({MODE: "timestamp", "scan.startup.timestamp-millis": NOON + 1}, [2, 3, 4, 5]),
        ({MODE: "timestamp", "scan.startup.timestamp-millis": NOON + 9 * HOUR}, []),
        ({MODE: "specific-offsets", "scan.startup.specific-offsets": "partition:1,offset:2"}, [0, 2, 4, 5]),
    ],
)
def test_the_startup_mode_applies_to_a_new_group_and_committed_offsets_win_after_that(job, options, expected):
    assert numbers(job.drain(options)) == expected
    job.produce(numbered(6, 8))
    again = job.drain(options)
    assert numbers(again) == [6, 7]
    assert ("override scan.startup.mode" in again.stderr) == (MODE in options)
    assert job.is_caught_up()


def test_latest_offset_skips_nothing_after_a_crash(job):
    options = {MODE: "latest-offset", "properties.session.timeout.ms": 2000}
    daemon = job.start(options)
    daemon.wait_for_log("assigned")
    daemon.kill()
    job.produce(numbered(6, 8))
    assert numbers(job.drain(options)) == [6, 7]


def test_a_partition_without_an_offset_starts_at_the_earliest_once_the_group_has_any(job, kafka):
    kafka.commit(job.group, job.topic, {0: 2})
    assert numbers(job.drain({MODE: "latest-offset"})) == [1, 3, 4, 5]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"scan.bounded.mode": "latest-offset"}, [0, 1, 2, 3, 4, 5]),
        ({"scan.bounded.mode": "timestamp", "scan.bounded.timestamp-millis": NOON + HOUR}, [0, 1]),
        (
            {"scan.bounded.mode": "specific-offsets", "scan.bounded.specific-offsets": "partition:0,offset:1"},
            [0, 1, 3, 5],
        ),
    ],
)
def test_a_bounded_table_ends_the_run_and_commits_no_further(job, options, expected):
    assert numbers(job.start(options).wait(expect=0)) == expected
    assert numbers(job.drain()) == sorted(set(range(6)) - set(expected))


def test_a_list_of_topics_is_read_with_an_empty_one_among_them(job, kafka):
    other, empty = kafka.topic(), kafka.topic()
    kafka.produce(other, numbered(6, 8))
    assert numbers(job.drain({"topic": f"{job.topic}; {other};{empty}"})) == list(range(8))


def test_topics_and_partitions_that_appear_later_are_read_from_their_start(job, kafka):
    prefix = fresh_name("later")
    daemon = job.start({"topic": None, "topic-pattern": rf"{prefix}-\d+", MODE: "latest-offset", **DISCOVER})
    daemon.wait_for_log("there are none yet")
    kafka.produce(kafka.topic(name=f"{prefix}-1-not"), numbered(100, 101))
    kafka.produce(kafka.topic(name=f"{prefix}-1"), numbered(1))
    daemon.wait_for_rows(1)
    second = kafka.topic(name=f"{prefix}-2")
    kafka.produce(second, numbered(1, 2))
    daemon.wait_for_rows(2)
    kafka.admin.create_partitions([NewPartitions(second, 2)])[second].result(60)
    wait_until(lambda: len(kafka.partitions(second)) == 2)
    producer = Producer(kafka.client_config)
    producer.produce(second, '{"n": 2}', partition=1)
    assert producer.flush(60) == 0
    daemon.wait_for_rows(3)
    assert numbers(daemon.stop()) == [0, 1, 2]


def test_an_unknown_topic_is_reported_with_the_nearest_name(job):
    failed = job.drain({"topic": job.topic + "x"}, expect=2)
    assert f"topic `{job.topic}x` does not exist; did you mean `{job.topic}`?" in failed.stderr


def test_every_compression_codec_is_read(enrichd, kafka):
    job = KafkaJob(enrichd, kafka)
    for index, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        producer = Producer({**kafka.client_config, "compression.type": codec, "linger.ms": 1000})
        producer.list_topics(job.topic, 60)
        for n in range(index * 200, index * 200 + 200):
            producer.produce(job.topic, f'{{"n": {n}}}')
        assert producer.flush(60) == 0
    assert [row["n"] for row in job.drain().rows] == list(range(1000))


def test_aborted_records_are_left_out_and_the_commit_passes_the_last_marker(enrichd, kafka):
    job = KafkaJob(enrichd, kafka)
    producer = Producer({**kafka.client_config, "transactional.id": fresh_name("tx")})
    producer.init_transactions(60)
    for n, end in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
        producer.begin_transaction()
        producer.produce(job.topic, f'{{"n": {n}}}')
        producer.flush(60)
        end(60)
    wait_until(lambda: kafka.end_offsets(job.topic) == {0: 8}, "the last marker")
    assert numbers(job.drain()) == [0, 2]
    assert job.committed() == {0: 8}


def test_a_compacted_topic_is_read_across_its_gaps(enrichd, kafka):
    compacted = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    job = KafkaJob(enrichd, kafka, config=compacted)
    for key, first in [("a", 0), ("b", 50), ("c", 100)]:
        job.produce(numbered(first, first + (1 if key == "c" else 50)), key=key, timestamp=1000 + first * 1000)
    wait_until(lambda: len(kafka.consume(job.topic)) == 3, "the compaction")
    assert numbers(job.drain()) == [49, 99, 100]
    assert job.committed() == {0: 101}


def test_the_key_and_metadata_fill_their_columns(enrichd, kafka):
    columns = """k STRING, n BIGINT, t STRING METADATA FROM 'topic', p INT METADATA FROM 'partition',
        o BIGINT METADATA FROM 'offset', ts TIMESTAMP(3) METADATA FROM 'timestamp',
        kind STRING METADATA FROM 'timestamp-type', h MAP<STRING, BYTES> METADATA FROM 'headers'"""
    job = KafkaJob(enrichd, kafka, partitions=2, columns=columns, config={"retention.ms": -1})
    job.produce(numbered(1), partition=1, key="first", timestamp=NOON, headers=[("a", b"xy"), ("b", None)])
    job.produce([None], partition=1, key="deleted")
    job.produce(numbered(1, 2), partition=1, timestamp=NOON)
    rows = job.drain({"key.format": "raw", "key.fields": "k", "value.fields-include": "EXCEPT_KEY"}).rows
    common = {"t": job.topic, "p": 1, "ts": "2020-09-13 12:26:40", "kind": "CreateTime"}
    assert rows == [
        {"k": "first", "n": 0, "o": 0, "h": {"a": "eHk=", "b": None}, **common},
        {"k": None, "n": 1, "o": 2, "h": {}, **common},
    ]


def test_a_record_larger_than_a_fetch_is_read(enrichd, kafka):
    job = KafkaJob(enrichd, kafka, config={"max.message.bytes": 20_000_000})
    job.produce([{"n": 0}, {"n": 1, "padding": "x" * 12_000_000}, {"n": 2}])
    assert numbers(job.drain()) == [0, 1, 2]


def overtake(job):
    job.kafka.commit(job.group, job.topic, {0: 0, 1: 1})
    for deletion in job.kafka.admin.delete_records([TopicPartition(job.topic, p, 2) for p in (0, 1)]).values():
        deletion.result(60)


def test_an_offset_that_retention_has_overtaken_stops_the_daemon_with_the_lost_range(job):
    overtake(job)
    failed = job.drain(expect=1)
    assert f"{job.topic}[0]: offsets 0 to 1 were deleted" in failed.stderr
    assert f"{job.topic}[1]: offsets 1 to 1 were deleted" in failed.stderr
    assert "\\n" not in failed.stderr
    assert job.committed() == {0: 0, 1: 1}


@pytest.mark.parametrize(("reset", "expected"), [("earliest", [4, 5]), ("latest", [])])
def test_auto_offset_reset_says_where_to_go_on_after_retention(job, reset, expected):
    overtake(job)
    done = job.drain({"properties.auto.offset.reset": reset})
    assert numbers(done) == expected
    assert "offsets 0 to 1 were deleted" in done.stderr
    assert job.is_caught_up()


def test_an_offset_past_the_end_is_not_taken_for_done(job, kafka):
    kafka.commit(job.group, job.topic, {0: 99, 1: 3})
    assert "offset 99 is past the end, 3" in job.drain(expect=1).stderr
    assert numbers(job.drain({"properties.auto.offset.reset": "earliest"})) == [0, 2, 4]


def test_one_group_reached_by_two_addresses_is_refused(job, enrichd, kafka, service_env):
    source = f"CREATE TABLE {{}} (n INT) WITH ('connector' = 'kafka', 'format' = 'json', {kafka.options(job.topic, job.group)});"
    script = f"""{source.format("a")} {source.format("b").replace(kafka.bootstrap, service_env["KAFKA_DIRECT"])}
        CREATE TABLE sink (n INT) WITH ('connector' = 'blackhole');
        INSERT INTO sink SELECT n FROM a UNION ALL SELECT n FROM b;"""
    assert "different addresses" in enrichd.drain(enrichd.job(script), expect=2).stderr
