"""Flow control behind a slow sink: every partition moves, and the process still ends."""

import collections
import json
import signal
import subprocess
import time

import pytest
from confluent_kafka import Producer

from support.kafka_job import KafkaJob
from support.web import LISTEN, Web

PADDED = json.dumps({"pad": "x" * 1000})
# Little memory, so that little lies between the fetch and the reader of stdout.
SMALL = ("--set", "memory.buffers=64mb")


def backlog(enrichd, kafka, partitions, each, busy=None, batch_bytes=16384):
    job = KafkaJob(enrichd, kafka, partitions, columns="p INT METADATA FROM 'partition', pad STRING")
    producer = Producer(
        {**kafka.client_config, "batch.size": batch_bytes, "linger.ms": 200, "queue.buffering.max.messages": 0}
    )
    for partition in busy or range(partitions):
        for _ in range(each):
            producer.produce(job.topic, PADDED, partition=partition)
    assert producer.flush(90) == 0
    return job


def partitions_read(daemon):
    return (json.loads(line)["p"] for line in daemon.process.stdout)


@pytest.mark.parametrize(("partitions", "each"), [(12, 2000), (500, 45)])
def test_partitions_with_a_backlog_advance_within_a_factor_of_two(enrichd, kafka, partitions, each):
    # Small fetches make short turns, so that a small backlog takes many of them.
    small = {"properties.fetch.max.bytes": 20_000, "properties.queued.min.messages": 100}
    job = backlog(enrichd, kafka, partitions, each)
    daemon = job.start(small, *SMALL, stdout=subprocess.PIPE)
    rows = partitions_read(daemon)
    counts = collections.Counter(next(rows) for _ in range(partitions * each * 3 // 4))
    read = [counts[partition] for partition in range(partitions)]
    assert max(read) <= 2 * min(read), read


def test_a_quiet_partition_does_not_wait_for_a_backlog_of_large_batches(enrichd, kafka):
    job = backlog(enrichd, kafka, 4, 60_000, busy=[0], batch_bytes=900_000)
    daemon = job.start(None, *SMALL, stdout=subprocess.PIPE)
    rows = partitions_read(daemon)
    next(rows)
    job.produce([PADDED], partition=3)
    # Quiet partitions are asked once a second, so the reader must take longer than that for the backlog.
    for count, partition in enumerate(rows):
        if partition == 3:
            break
        if count % 200 == 0:
            time.sleep(0.03)
    assert count < 40_000


def test_with_a_stalled_reader_the_daemon_is_not_ready_and_ends_by_its_shutdown_timeout(enrichd, kafka):
    job = backlog(enrichd, kafka, 1, 20_000)
    daemon = enrichd.start("run", job.script(), *LISTEN, "--set", "shutdown.timeout=2s", stdout=subprocess.PIPE)
    web = Web(daemon)
    daemon.wait_until(lambda: "blocked" in web.get("/readyz")[1], "the stall to show")
    assert web.get("/readyz")[0] == 503
    # A reader that is only slow is no stall, however long a flush takes.
    for _ in range(10):
        daemon.process.stdout.read(300_000)
        time.sleep(0.2)
    daemon.wait_until(lambda: daemon.process.stdout.read(50_000) and web.get("/readyz")[0] == 200, "readiness")
    daemon.signal(signal.SIGTERM)
    assert "shutdown.timeout" in daemon.wait(expect=1).stderr
    assert job.committed().get(0, 0) < 20_000


def test_a_record_whose_columns_would_pass_the_memory_limit_is_bad(enrichd):
    columns = ", ".join(f"c{n} INT" for n in range(200))
    job = f"""
        CREATE TABLE source (items ARRAY<ROW<{columns}>>) WITH (
            'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = '127.0.0.1:1', 'format' = 'json');
        SELECT items FROM source;"""
    result = enrichd.try_job(job, ['{"items":[' + ",".join(["{}"] * 300_000) + "]}"], expect=3)
    assert "memory.buffers" in result.stderr
