"""Measures an engine that keeps up with its topic: its first row, its latency, and its cost at rest."""

import itertools
import os
import select
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Producer

from bench import store
from bench.engines import ENRICHD, Process, Settings, start_enrichd, start_flink
from bench.jobs import Job
from support.services import fresh_name

RECORDS_A_MILLISECOND = 20


class Session:
    """An engine on a topic of one partition, with a job that prints a line per record: line n answers record n."""

    def __init__(self, process: Process, topic: str, records: Iterator[str]) -> None:
        assert process.child.stdout
        self.process, self._topic, self._records, self._output = process, topic, records, process.child.stdout.fileno()

    def read_lines(self, timeout: float) -> int:
        if not select.select([self._output], [], [], max(timeout, 0))[0]:
            return 0
        if not (printed := os.read(self._output, 1 << 20)):
            raise self.process.failure()
        return printed.count(b"\n")

    def await_lines(self) -> int:
        deadline = time.monotonic() + 900
        while not (lines := self.read_lines(1)):
            if time.monotonic() > deadline:
                raise self.process.failure()
        return lines

    def latencies(self, seconds: float) -> list[float]:
        """Produces at a steady rate. Each delay counts from when its record was due, so a stall here hides nothing."""
        producer = Producer({**store.kafka().client_config, "linger.ms": 0, "socket.nagle.disable": True})
        producer.list_topics(self._topic, 60)
        ticks, sent, arrivals = round(seconds * 1000), 0, list[float]()
        records = iter(list(itertools.islice(self._records, ticks * RECORDS_A_MILLISECOND)))
        start = time.monotonic()
        while sent < ticks:
            if (wait := start + sent / 1000 - time.monotonic()) <= 0:
                for record in itertools.islice(records, RECORDS_A_MILLISECOND):
                    producer.produce(self._topic, record, partition=0)
                producer.poll(0)
                sent += 1
            lines = self.read_lines(wait)
            arrivals += [time.monotonic()] * lines
        while len(arrivals) < ticks * RECORDS_A_MILLISECOND:
            lines = self.await_lines()
            arrivals += [time.monotonic()] * lines
        return [arrival - start - index // RECORDS_A_MILLISECOND / 1000 for index, arrival in enumerate(arrivals)]

    def p99(self, seconds: float) -> float:
        return statistics.quantiles(self.latencies(seconds), n=100)[-1]

    def idle_share(self, seconds: float) -> float:
        before = self.process.cpu_seconds()
        time.sleep(seconds)
        return (self.process.cpu_seconds() - before) / seconds


@contextmanager
def session(settings: Settings, name: str, engine: str, job: Job) -> Iterator[Session]:
    """Starts an engine on a topic that holds one record, and hands it over once that record's row is out."""
    topic, records, sink = store.kafka().topic(1, fresh_name("bench-live")), job.records(), job.sink()
    store.kafka().produce(topic, [next(records)])
    try:
        with job.database_url(engine) as url:
            script = job.script(name, engine, topic, sink, url, bounded=False)
            with (
                start_enrichd(settings, script, job.enrichd_arguments(sink), subprocess.PIPE)
                if engine == ENRICHD
                else start_flink(settings, [(script, Path("/dev/stdout"))], subprocess.PIPE)
            ) as process:
                live = Session(process, topic, records)
                live.await_lines()
                yield live
    finally:
        store.drop_topic(topic)
