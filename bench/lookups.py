"""Measures the lookup caches: what following changes costs, a warm LRU's rate, and each mode's staleness."""

import itertools
import json
import os
import re
import select
import subprocess
import threading
import time
import urllib.request
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from statistics import quantiles

from confluent_kafka import Producer

from bench import data, store
from bench.drain import in_turns, show
from bench.engines import ENRICHD, WORK, Process, Sample, Settings, start_enrichd
from bench.jobs import REFERENCE, Job, reference_job
from bench.sinks import Options, Sink
from support.mysql import MySql
from support.relay import free_port
from support.services import fresh_name, require, sql_options, variables

TICK = 0.02
FOLLOWS: Options = {"lookup.changes": "changes"}
REFRESHES: Options = {
    "lookup.refresh.column": "CHANGED",
    "lookup.refresh.interval": "1s",
    "lookup.refresh.overlap": "5s",
}
ALL: Options = {"lookup.cache-type": "ALL"}
LRU: Options = {"lookup.cache-type": "LRU"}
# None stands for the change topic itself as the table.
MODES: dict[str, Options | None] = {
    "ALL with a change topic": ALL | FOLLOWS,
    "LRU with a change topic": LRU | FOLLOWS,
    "ALL refreshed every second": ALL | REFRESHES,
    "LRU refreshed every second": LRU | REFRESHES,
    "A topic as the table": None,
    "ALL reloaded every 5 s": ALL | {"lookup.cache-period": "5s"},
    "LRU for 5 s": LRU | {"lookup.cache.ttl": "5s"},
    "NONE": {"lookup.cache-type": "NONE"},
}


class ChangingTable:
    """The table `side` in MySQL, whose column PHONE counts up as it is changed, and Debezium's topic for it."""

    def __init__(self, stack: ExitStack, rows: int) -> None:
        require("mysql84")
        self.mysql = stack.enter_context(closing(MySql("mysql84")))
        self.cursor = stack.enter_context(self.mysql.connect()).cursor()
        self.topic = new_topic(stack)
        # Each flush sends one batch.
        self.producer = Producer({**store.kafka().client_config, "linger.ms": 100, "socket.nagle.disable": True})
        self.rows, self._versions = rows, itertools.count(10**11)
        self._fill(data.side(min(rows, 10_000)))

    def _fill(self, base: data.Table) -> None:
        store.say(f"  loading {self.rows:,} lookup rows")
        columns = base.columns.replace("TIMESTAMP", "DATETIME(6)").replace("VARCHAR(16) FOR BIT DATA", "VARBINARY(16)")
        names = [column.split()[0] for column in columns.split(",")]
        changed = "CHANGED DATETIME(6) DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP(6)"
        self.cursor.execute("SET sql_log_bin = 0")
        self.cursor.execute(f"CREATE TABLE base ({columns})")
        self.cursor.execute(f"CREATE TABLE side ({columns}, {changed}, PRIMARY KEY (ID), KEY (CHANGED))")
        values = [line.rstrip("\n").split(",") for line in base.lines()]
        self.cursor.executemany(f"INSERT INTO base VALUES ({', '.join(['%s'] * len(names))})", values)
        for first in range(0, self.rows, base.rows):
            selected = f"ID + {first}, {', '.join(names[1:])} FROM base WHERE ID + {first} < {self.rows}"
            self.cursor.execute(f"INSERT INTO side ({', '.join(names)}) SELECT {selected}")

    def options(self) -> Options:
        url = f"jdbc:mysql://127.0.0.1:{self.mysql.port}/{self.mysql.database}"
        return {"url": url, "table-name": "side", "username": self.mysql.user, "password": self.mysql.password}

    def declaration(self, name: str) -> str:
        options = topic_options(self.topic) | {"format": "debezium-json"}
        columns = "ID INT, PHONE BIGINT, PRIMARY KEY (ID) NOT ENFORCED"
        return f"CREATE TEMPORARY TABLE {name} ({columns}) WITH ({sql_options(options)});\n"

    def change(self, keys: list[int]) -> tuple[int, float]:
        """Returns the rows' new PHONE, and when it was committed."""
        version = next(self._versions)
        self.cursor.execute(f"UPDATE side SET PHONE = {version} WHERE ID IN ({', '.join(map(str, keys))})")
        committed = time.monotonic()
        self.tell(keys, version)
        return version, committed

    def tell(self, keys: Iterable[int], version: int) -> None:
        for key in keys:
            event = {"before": {"ID": key}, "after": {"ID": key, "PHONE": version}, "op": "u"}
            self.producer.produce(self.topic, data.compact(event))
        self.producer.flush()

    def reads(self) -> tuple[int, int]:
        """The queries, and the rows that they have read, since the server started."""
        self.cursor.execute("SHOW GLOBAL STATUS")
        status = dict(self.cursor.fetchall())
        return int(status["Com_select"]), int(status["Innodb_rows_read"]) - int(status["Innodb_rows_updated"])

    @contextmanager
    def changing(self, per_second: int) -> Iterator[None]:
        def change_until_done() -> None:
            random, start, count = Random(3), time.monotonic(), round(per_second * TICK)
            for tick in itertools.count(1):
                self.change(random.sample(range(self.rows), count))
                if is_done.wait(max(start + tick * TICK - time.monotonic(), 0)):
                    store.say(f"  {tick * count / (time.monotonic() - start):,.0f} changes a second")
                    return

        is_done, thread = threading.Event(), threading.Thread(target=change_until_done)
        thread.start()
        try:
            yield
        finally:
            is_done.set()
            thread.join()


def new_topic(stack: ExitStack) -> str:
    topic: str = store.kafka().topic(1, fresh_name("bench-live"))
    stack.callback(store.drop_topic, topic)
    return topic


def topic_options(topic: str) -> Options:
    return {"connector": "kafka", "topic": topic, "properties.bootstrap.servers": variables()["KAFKA_DIRECT"]}


def side_settings(options: Options) -> tuple[str, ...]:
    return tuple(word for key, value in options.items() for word in ("--set", f"table.side.{key}={value}"))


def records_read(port: int) -> int:
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as page:
            found = re.search(rb"^enrichd_records_in_total\S* (\d+)", page.read(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0


def warm_sample(settings: Settings, name: str, job: Job) -> Sample:
    """The last two thirds of the records, by when the table is loaded and every key has been seen."""
    count, port = settings.scaled(job.count), free_port()
    script = job.script(name, ENRICHD, store.topic(job.records, count, job.partitions), Sink(), variables()["DB2_URL"])
    arguments = ["--until-end", "--set", f"http.listen=127.0.0.1:{port}", *job.enrichd_arguments(Sink())]
    with start_enrichd(settings.binaries[ENRICHD], script, arguments, subprocess.DEVNULL) as enrichd:
        while (skipped := records_read(port)) < count // 3:
            if enrichd.child.poll() is not None:
                raise enrichd.failure()
            time.sleep(0.05)
        cpu_seconds, seconds = enrichd.cpu_seconds(), time.monotonic() - enrichd.started
        whole = enrichd.finish(count)
    return Sample(count - skipped, whole.cpu_seconds - cpu_seconds, whole.seconds - seconds, whole.peak_bytes)


def warm_beside(settings: Settings, name: str, jobs: dict[str, Job]) -> dict[str, list[Sample]]:
    runs = {label: partial(warm_sample, settings, name, job) for label, job in jobs.items()}
    return show(in_turns(settings.repeats, runs))


def warm_lru(settings: Settings, name: str) -> dict[str, list[Sample]]:
    whole = reference_job(5_000_000, rows=settings.scaled(100_000))
    recent = replace(whole, cache="lru", arguments=side_settings({"lookup.cache.max-rows": 200_000}))
    return warm_beside(settings, name, {ENRICHD: recent, "ALL": whole})


def following(settings: Settings, name: str) -> dict[str, list[Sample]]:
    """The table changes under both jobs, so that the servers take the same share of the machine."""
    with ExitStack() as stack:
        table = ChangingTable(stack, settings.scaled(5_000_000))
        sql, records = table.declaration("changes") + REFERENCE, data.events(data.uniform(table.rows))
        plain = Job(sql, records, 5_000_000, {"side": "side"}, arguments=side_settings(table.options()))
        follows = replace(plain, arguments=plain.arguments + side_settings(FOLLOWS))
        store.topic(records, settings.scaled(plain.count), plain.partitions)
        stack.enter_context(table.changing(1000))
        return warm_beside(settings, name, {ENRICHD: follows, "not following": plain})


@dataclass(frozen=True)
class Freshness:
    p99_seconds: float
    queries_a_second: float
    rows_a_second: float


class Probe:
    """Each tick changes two rows and sends 200 records. Half of each are for the watched keys, whose rows are printed."""

    WATCHED = range(100)
    OTHERS = range(100, 5000)

    def __init__(self, table: ChangingTable, topic: str, enrichd: Process) -> None:
        self.table, self.topic, self.enrichd = table, topic, enrichd
        self.random, self.unread, self.printed = Random(4), b"", 0
        # For each key, the changes that no row has shown yet, each with the time of its commit.
        self.unseen: dict[int, deque[tuple[int, float]]] = defaultdict(deque)
        self.delays: list[float] = []

    def tick(self, changes: bool) -> None:
        end = time.monotonic() + TICK
        if changes:
            key = self.random.choice(self.WATCHED)
            other = self.random.randrange(len(self.WATCHED), self.table.rows)
            self.unseen[key].append(self.table.change([key, other]))
        for key in [*self.WATCHED, *self.random.choices(self.OTHERS, k=len(self.WATCHED))]:
            self.table.producer.produce(self.topic, b'{"ID":%d}' % key)
        self.table.producer.flush()
        self.read_until(end)

    def read_until(self, end: float) -> None:
        assert self.enrichd.child.stdout
        output = self.enrichd.child.stdout.fileno()
        while select.select([output], [], [], max(end - time.monotonic(), 0))[0]:
            if not (chunk := os.read(output, 1 << 20)):
                raise self.enrichd.failure()
            *lines, self.unread = (self.unread + chunk).split(b"\n")
            self.printed += len(lines)
            for row in map(json.loads, lines):
                unseen = self.unseen[row["ID"]]
                while unseen and unseen[0][0] <= row["PHONE"]:
                    self.delays.append(time.monotonic() - unseen.popleft()[1])

    def run(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.tick(changes=True)

    def measure(self, seconds: float) -> Freshness:
        self.tick(changes=False)
        while not self.printed:
            self.read_until(time.monotonic() + TICK)
        self.run(seconds / 2)
        self.unseen.clear()
        self.delays.clear()
        before = self.table.reads()
        self.run(seconds)
        queries, rows = ((late - early) / seconds for early, late in zip(before, self.table.reads(), strict=True))
        deadline = time.monotonic() + 60
        while any(self.unseen.values()):
            if time.monotonic() > deadline:
                raise RuntimeError("a change has not shown within a minute")
            self.tick(changes=False)
        return Freshness(quantiles(self.delays, n=100, method="inclusive")[-1], queries, rows)


def freshness(settings: Settings, name: str) -> Iterator[tuple[str, Freshness]]:
    with ExitStack() as stack:
        table = ChangingTable(stack, max(settings.scaled(100_000), len(Probe.OTHERS) + len(Probe.WATCHED)))
        for keys in itertools.batched(range(table.rows), 10_000, strict=False):
            table.tell(keys, 0)
        for mode, options in MODES.items():
            topic, script = new_topic(stack), WORK / f"{name}.sql"
            source = topic_options(topic) | {"format": "json", "properties.group.id": "${GROUP}"}
            side = sql_options({"connector": "mysql-x"} | table.options() | (options or {}))
            script.write_text(f"""{table.declaration("changes")}
                CREATE TABLE events (ID INT) WITH ({sql_options(source)});
                CREATE TABLE side (ID INT, PHONE BIGINT) WITH ({side});
                SELECT s.ID, s.PHONE FROM events AS e
                JOIN {"side" if options else "changes"} FOR SYSTEM_TIME AS OF PROCTIME() AS s ON e.ID = s.ID
                WHERE s.ID < {len(Probe.WATCHED)};""")
            with start_enrichd(settings.binaries[ENRICHD], script, ["--format", "json"], subprocess.PIPE) as enrichd:
                yield mode, Probe(table, topic, enrichd).measure(max(10 * min(settings.scale, 1), 2))
