"""Measures an engine that keeps up with its topic: its first row, its latency, and its cost at rest."""

import itertools
import os
import select
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from confluent_kafka import Consumer, Producer

from bench import store
from bench.engines import FLINK, Process, Settings, start_enrichd, start_flink
from bench.jobs import Job
from bench.sinks import Topic
from support.services import fresh_name

RECORDS_A_MILLISECOND = 20


def printed_rows(process: Process, timeout: float) -> int:
    assert process.child.stdout
    output = process.child.stdout.fileno()
    return os.read(output, 1 << 20).count(b"\n") if select.select([output], [], [], timeout)[0] else 0


def committed_rows(reader: Consumer, timeout: float) -> int:
    # `consume` would wait until it has all that it is asked for.
    messages = [first, *reader.consume(1000, 0)] if (first := reader.poll(timeout)) is not None else []
    return sum(not message.error() for message in messages)


class Session:
    """An engine on a topic of one partition, with a job that gives a row per record: row n answers record n.

    `read_rows` waits for up to so many seconds, and says how many rows have come.
    """

    def __init__(self, process: Process, topic: str, records: Iterator[str], read_rows: Callable[[float], int]) -> None:
        self.process, self._topic, self._records, self._read_rows = process, topic, records, read_rows

    def await_rows(self) -> int:
        deadline = time.monotonic() + 900
        while not (rows := self._read_rows(1)):
            if time.monotonic() > deadline or self.process.child.poll() is not None:
                raise self.process.failure()
        return rows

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
            rows = self._read_rows(max(wait, 0))
            arrivals += [time.monotonic()] * rows
        while len(arrivals) < ticks * RECORDS_A_MILLISECOND:
            rows = self.await_rows()
            arrivals += [time.monotonic()] * rows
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
    topic, records = store.kafka().topic(1, fresh_name("bench-live")), job.records()
    store.kafka().produce(topic, [next(records)])
    with ExitStack() as stack:
        stack.callback(store.drop_topic, topic)
        sink = stack.enter_context(closing(job.sink()))
        script = job.script(name, engine, topic, sink, stack.enter_context(job.database_url(engine)), bounded=False)
        process = stack.enter_context(
            start_flink(settings, [(script, Path("/dev/stdout"))], subprocess.PIPE)
            if engine == FLINK
            else start_enrichd(settings.binaries[engine], script, job.enrichd_arguments(sink), subprocess.PIPE)
        )
        read_rows = partial(printed_rows, process)
        if isinstance(sink, Topic):
            read_rows = partial(committed_rows, stack.enter_context(closing(sink.reader())))
        live = Session(process, topic, records, read_rows)
        live.await_rows()
        yield live
