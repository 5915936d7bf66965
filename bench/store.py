"""Puts topics and lookup tables into the services, once: a later run finds them there."""

import functools
import itertools
import sys
import tempfile
import zlib
from collections.abc import Iterable

from confluent_kafka import Producer

from bench.data import Records, Table
from support.db2 import Db2
from support.kafka import Kafka
from support.services import require
from support.waiting import wait_until


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@functools.cache
def kafka() -> Kafka:
    require("kafka")
    return Kafka()


@functools.cache
def db2() -> Db2:
    require("db2")
    return Db2()


def fingerprint(lines: Iterable[str]) -> str:
    """Changes with the generator, so that stale data is not reused."""
    return f"{zlib.crc32(''.join(itertools.islice(lines, 50)).encode()):08X}"


def topic(records: Records, count: int, partitions: int) -> str:
    name = f"bench-{fingerprint(records())}-{count}-{partitions}"
    if name in kafka().admin.list_topics(timeout=60).topics:
        if sum(kafka().end_offsets(name).values()) == count:
            return name
        drop_topic(name)
    say(f"  producing {count:,} records")
    kafka().topic(partitions, name, {"retention.ms": "-1"})
    producer = Producer({**kafka().client_config, "enable.idempotence": True, "linger.ms": 100})
    for record, partition in zip(itertools.islice(records(), count), itertools.cycle(range(partitions)), strict=False):
        while True:
            try:
                producer.produce(name, record, partition=partition)
                break
            except BufferError:
                producer.flush()
    producer.flush()
    if (stored := sum(kafka().end_offsets(name).values())) != count:
        raise RuntimeError(f"{name} holds {stored} records, not {count}")
    return name


def drop_topic(name: str) -> None:
    kafka().admin.delete_topics([name])[name].result(60)
    wait_until(lambda: name not in kafka().admin.list_topics(timeout=60).topics, f"the end of {name}")


def db2_has(name: str) -> bool:
    return bool(db2().sql(f"SELECT 1 FROM SYS.SYSTABLES WHERE TABLENAME = '{name}'"))


@functools.cache
def table(wanted: Table) -> str:
    name = f"{wanted.name}_{fingerprint(wanted.lines())}"
    if db2_has(name):
        return name
    say(f"  loading {wanted.rows:,} lookup rows")
    if db2_has("LOADING"):
        db2().sql("DROP TABLE LOADING")
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as file:
        file.writelines(wanted.lines())
        file.flush()
        db2().sql(
            f"CREATE TABLE LOADING ({wanted.columns})",
            f"CALL SYSCS_UTIL.SYSCS_IMPORT_TABLE('APP', 'LOADING', '{file.name}', ',', '\"', 'UTF-8', 1)",
            f"ALTER TABLE LOADING ADD PRIMARY KEY ({wanted.columns.split()[0]})",
            f"RENAME TABLE LOADING TO {name}",
        )
    return name
