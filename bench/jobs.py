"""A job is one SQL text for both engines. Only the WITH clauses are filled in for each."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench import data, store
from bench.data import Records, Table
from bench.engines import FLINK, WORK
from bench.sinks import Options, Sink
from support.relay import Relay
from support.services import ROOT, sql_options, variables

REFERENCE = (Path(ROOT) / "config/reference-job.sql").read_text()


def sql_file(name: str) -> str:
    return (Path(ROOT) / "bench/sql" / name).read_text()


@dataclass(frozen=True)
class Job:
    sql: str
    records: Records
    count: int
    tables: dict[str, Table | str] = field(default_factory=dict)
    sink: Callable[[], Sink] = Sink
    format: str = "json"
    cache: str = "all"
    round_trip_delay: float = 0
    partitions: int = 4
    arguments: tuple[str, ...] = ()
    flink_count: int = 0
    """More of the same records for Flink, where `count` would end before it is warm."""

    def enrichd_arguments(self, sink: Sink) -> list[str]:
        return [*self.arguments, *(["--format", sink.format] if sink.format else [])]

    @contextmanager
    def database_url(self, engine: str) -> Iterator[str]:
        """Flink uses Derby's own driver, and so is spared the relay that IBM's needs."""
        url = variables()["DERBY_URL" if engine == FLINK else "DB2_URL"]
        if not self.round_trip_delay:
            yield url
            return
        port = re.findall(r":(\d+)/", url)[0]
        with closing(Relay(int(port), self.round_trip_delay)) as relay:
            yield url.replace(f":{port}/", f":{relay.port}/")

    def lookup_options(self, engine: str, table: Table | str, url: str) -> Options:
        name = table if isinstance(table, str) else store.table(table)
        login: Options = {
            "url": url,
            "table-name": name,
            "username": store.db2().user,
            "password": store.db2().password,
        }
        if engine != FLINK:
            return {"connector": "db2-x", "lookup.cache-type": self.cache, **login}
        if self.cache == "all":
            return {"connector": "whole-table", **login}
        cache = {"lookup.partial-cache.max-rows": 10_000, "lookup.partial-cache.expire-after-write": "60s"}
        return {
            "connector": "jdbc",
            "driver": "org.apache.derby.jdbc.ClientDriver",
            "lookup.cache": "PARTIAL",
            **cache,
            **login,
        }

    def source_options(self, engine: str, topic: str, bounded: bool) -> Options:
        options: Options = {"connector": "kafka", "topic": topic, "format": self.format}
        options |= {"properties.bootstrap.servers": variables()["KAFKA_DIRECT"], "scan.startup.mode": "earliest-offset"}
        if engine != FLINK:
            return options | {"properties.group.id": "${GROUP}"}
        return options | ({"scan.bounded.mode": "latest-offset"} if bounded else {})

    def script(self, name: str, engine: str, topic: str, sink: Sink, url: str, bounded: bool = True) -> Path:
        options = {"source": self.source_options(engine, topic, bounded), "sink": sink.options(engine)}
        options |= {declared: self.lookup_options(engine, table, url) for declared, table in self.tables.items()}

        def fill_in(table: re.Match[str]) -> str:
            key = f", PRIMARY KEY ({sink.key}) NOT ENFORCED" if table[2] == "sink" and sink.key else ""
            return f"{table[1]}{key}) WITH ({sql_options(options[table[2]])});"

        path = WORK / f"{name}.{engine.lower()}.sql"
        path.write_text(
            sink.preamble(engine) + re.sub(r"(?s)(CREATE TABLE (\w+) .*?)\) WITH \(.*?\);", fill_in, self.sql)
        )
        return path


def reference_job(count: int, rows: int = 100_000) -> Job:
    return Job(REFERENCE, data.events(data.uniform(rows)), count, {"side": data.side(rows)})


HEAVY = Job(
    sql_file("heavy.sql"),
    data.orders,
    2_500_000,
    {"customers": data.CUSTOMERS, "products": data.PRODUCTS, "regions": data.REGIONS},
)
