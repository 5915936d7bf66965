"""MySQL to OceanBase: a snapshot, a backlog of inserts, a backlog of updates, and then lone changes.

Flink CDC's own OceanBase sink for pipelines is not published with the rest of it. So its `mysql-cdc` source runs in Flink
SQL here, into the `oceanbase` connector, which is the writer under that sink.
"""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from pymysql.cursors import Cursor

from bench import baselines
from bench.engines import FLINK, WORK, Process, Sample, Settings, start_enrichd, start_flink
from bench.sinks import KeyedTable
from support.mysql import MySql
from support.services import require, sql_options

ROWS, TRANSACTION_ROWS, LONE_CHANGES = 400_000, 1000, 9
FLINK_COLUMNS = """id BIGINT, customer INT, name STRING, note STRING, price DECIMAL(12, 2), weight DOUBLE,
    placed TIMESTAMP(3), due DATE, PRIMARY KEY (id) NOT ENFORCED"""
CHECKSUM = "SELECT COUNT(*), SUM(CRC32(CONCAT_WS(',', id, customer, name, note, price, weight, placed, due))) FROM {}"


class Orders(KeyedTable):
    key = "id"
    columns = """id BIGINT PRIMARY KEY, customer INT, name VARCHAR(64), note VARCHAR(128), price DECIMAL(12,2),
        weight DOUBLE, placed DATETIME(3), due DATE"""


@dataclass
class Run:
    phases: dict[str, Sample] = field(default_factory=dict)
    delays: list[float] = field(default_factory=list)


def in_transactions(source: MySql, statement: str, first: int, last: int) -> None:
    starts = range(first, last + 1, TRANSACTION_ROWS)
    source.sql(*(statement.format(first=start, last=min(start + TRANSACTION_ROWS - 1, last)) for start in starts))


def insert(source: MySql, first: int, last: int) -> None:
    statement = """INSERT INTO orders WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {last})
        SELECT i, i % 9973, CONCAT('customer ', i), MD5(i), i / 100, i / 8, '2026-01-02 03:04:05.678' + INTERVAL i SECOND,
        '2026-01-02' FROM n"""
    in_transactions(source, statement, first, last)


def update(source: MySql, last: int) -> None:
    in_transactions(
        source, "UPDATE orders SET customer = -1, note = MD5(note) WHERE id BETWEEN {first} AND {last}", 1, last
    )


def start(settings: Settings, name: str, engine: str, source: MySql, sink: Orders) -> Process:
    """Both flush at their defaults, every second or 1,000 rows."""
    login = {"hostname": "127.0.0.1", "port": source.port, "username": source.user, "password": source.password}
    login |= {"server-time-zone": "UTC"}
    database = sink.database
    table = {"username": database.user, "password": database.password}
    table |= {"schema-name": database.database, "table-name": "sink"}
    if engine != FLINK:
        pipeline = {
            "source": {"type": "mysql", "tables": f"{source.database}.orders", **login},
            "sink": {"type": "oceanbase", "url": database.url, **table},
        }
        (path := WORK / f"{name}-{engine}.yaml").write_text(json.dumps(pipeline, indent=2))
        return start_enrichd(settings.binaries[engine], path, [], subprocess.DEVNULL)
    login |= {"database-name": source.database, "table-name": "orders", "jdbc.properties.allowPublicKeyRetrieval": True}
    url = f"{database.url}?rewriteBatchedStatements=true&useSSL=false"
    # Without checkpoints, the source never moves on from the snapshot.
    (path := WORK / f"{name}-{engine}.sql").write_text(f"""SET 'execution.checkpointing.interval' = '3s';
CREATE TABLE source ({FLINK_COLUMNS}) WITH ({sql_options({"connector": "mysql-cdc", **login})});
CREATE TABLE sink ({FLINK_COLUMNS}) WITH ({sql_options({"connector": "oceanbase", "url": url, **table})});
INSERT INTO sink SELECT * FROM source;
""")
    return start_flink(settings, [(path, Path("/dev/stdout"))], first_jars=os.environ["FLINK_CDC_CLASS_PATH"])


class Watcher:
    """Reads the clock and the engine's CPU time when the sink has got somewhere."""

    def __init__(self, process: Process, cursor: Cursor) -> None:
        self.process, self.cursor = process, cursor

    def now(self) -> tuple[float, float]:
        return self.process.cpu_seconds(), time.monotonic()

    def reach(self, first: int, last: int, condition: str = "TRUE", pause: float = 0.05) -> tuple[float, float]:
        """Waits for the rows from `first` to `last`. They are counted only once the last is there."""
        deadline = time.monotonic() + 600
        for start in (last, first):
            while True:
                self.cursor.execute(f"SELECT COUNT(*) FROM sink WHERE id BETWEEN {start} AND {last} AND {condition}")
                if self.cursor.fetchone() == (last - start + 1,):
                    break
                if self.process.child.poll() is not None or time.monotonic() > deadline:
                    raise self.process.failure()
                time.sleep(pause)
        return self.now()

    def backlog(self, write: Callable[[], None]) -> tuple[float, float]:
        self.process.child.send_signal(signal.SIGSTOP)
        write()
        self.process.child.send_signal(signal.SIGCONT)
        return self.now()

    def phase(self, engine: str, began: tuple[float, float], first: int, rows: int, condition: str = "TRUE") -> Sample:
        """All of enrichd's time counts, and only the second half of Flink's, which warms up in the first."""
        last = first + rows - 1
        if engine == FLINK:
            rows -= rows // 2
            began = self.reach(last - rows, last - rows, condition)
        cpu, wall = self.reach(first, last, condition)
        return Sample(rows, cpu - began[0], wall - began[1], self.process.memory("VmHWM"))


def run(settings: Settings, name: str, engine: str) -> Run:
    """MySQL 8.0, since no Flink CDC before 3.6 reads 8.4."""
    require("mysql80")
    rows, result = settings.scaled(ROWS), Run()
    with closing(MySql("mysql80")) as source, closing(Orders()) as sink, sink.database.connect() as connection:
        source.sql(f"CREATE TABLE orders ({Orders.columns})")
        insert(source, 1, rows)
        with start(settings, name, engine, source, sink) as process:
            watcher = Watcher(process, connection.cursor())
            result.phases["snapshot"] = watcher.phase(engine, (0, process.started), 1, rows)
            # This row shows that the engine has moved on to the log.
            insert(source, rows + 1, rows + 1)
            watcher.reach(rows + 1, rows + 1)
            began = watcher.backlog(lambda: insert(source, rows + 2, 2 * rows + 1))
            result.phases["inserts"] = watcher.phase(engine, began, rows + 2, rows)
            began = watcher.backlog(lambda: update(source, rows))
            result.phases["updates"] = watcher.phase(engine, began, 1, rows, "customer = -1")
            for key in range(2 * rows + 2, 2 * rows + 2 + LONE_CHANGES):
                time.sleep(0.37)
                insert(source, key, key)
                sent = time.monotonic()
                result.delays.append(watcher.reach(key, key, pause=0.005)[1] - sent)
        if source.sql(CHECKSUM.format("orders")) != sink.database.sql(CHECKSUM.format("sink")):
            raise RuntimeError(f"the copy that {engine} made differs from the source")
    return result


def bare_rates(settings: Settings) -> Iterator[float]:
    """Rows a second at which OceanBase takes the same rows as ready-made statements."""
    with closing(MySql("mysql80")) as source:
        source.sql(f"CREATE TABLE orders ({Orders.columns})")
        insert(source, 1, TRANSACTION_ROWS)
        statements = baselines.upserts(source.sql("SELECT * FROM orders"), settings.scaled(ROWS), Orders)
    return (baselines.bare_load(statements, Orders) for _ in range(settings.repeats))
