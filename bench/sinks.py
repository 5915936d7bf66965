"""Where a job's rows go: each sink's options for either engine, and how its rows are read back to be compared."""

import json
from contextlib import closing
from decimal import Decimal
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from bench import store
from bench.engines import FLINK
from support.oceanbase import OceanBase
from support.services import fresh_name, require, variables

Options = dict[str, object]
EXACTLY_ONCE: Options = {"sink.delivery-guarantee": "exactly-once"}


def parsed(line: str | bytes) -> object:
    """Equal numbers are equal, however they are spelled."""
    return tuple(json.loads(line, parse_float=Decimal).items())


class Sink:
    """JSON lines on stdout. An instance serves one run of one job."""

    format = "json"
    key = ""

    def options(self, engine: str) -> Options:
        return {"connector": "stream-x"} if engine != FLINK else {"connector": "stdout", "format": self.format}

    def preamble(self, engine: str) -> str:
        """The SET statements that the sink needs."""
        return ""

    def rows(self, printed: Path) -> list[object]:
        return [parsed(line) for line in printed.read_bytes().splitlines()]

    def stored(self) -> int | None:
        """How many rows have arrived, where they are kept."""
        return None

    def close(self) -> None:
        pass


class Box(Sink):
    format = "table"

    def rows(self, printed: Path) -> list[object]:
        lines = [line for line in printed.read_text().splitlines() if line.startswith("|")]
        return [tuple(cell.strip() for cell in line.split("|")) for line in lines[1::2]]


class Print(Sink):
    format = ""

    def options(self, engine: str) -> Options:
        return {"connector": "print"}

    def rows(self, printed: Path) -> list[object]:
        return list(printed.read_text().splitlines())


class Topic(Sink):
    format = ""

    def __init__(self, partitions: int = 4) -> None:
        self.partitions = partitions
        self.name = store.kafka().topic(partitions, fresh_name("bench-output"))

    def reader(self, **config: object) -> Consumer:
        """Reads committed rows, from the start."""
        config |= {"group.id": "reader", "enable.auto.commit": False, "isolation.level": "read_committed"}
        reader = Consumer({**store.kafka().client_config, "fetch.queue.backoff.ms": 10, **config})
        reader.assign([TopicPartition(self.name, partition, OFFSET_BEGINNING) for partition in range(self.partitions)])
        return reader

    def options(self, engine: str) -> Options:
        options: Options = {"connector": "kafka", "topic": self.name, "format": "json"}
        options["properties.bootstrap.servers"] = variables()["KAFKA_DIRECT"]
        # Java's producer sends small batches by default, which would cost Flink more.
        return options if engine != FLINK else options | {"properties.linger.ms": 20, "properties.batch.size": 262_144}

    def rows(self, printed: Path) -> list[object]:
        return [parsed(message.value()) for message in store.kafka().consume(self.name)]

    def stored(self) -> int:
        return int(sum(store.kafka().end_offsets(self.name).values()))

    def close(self) -> None:
        store.drop_topic(self.name)


class ExactlyOnceTopic(Topic):
    def options(self, engine: str) -> Options:
        # Flink's own timeout, an hour, is more than a broker allows.
        flink: Options = {"sink.transactional-id-prefix": self.name, "properties.transaction.timeout.ms": 60_000}
        return super().options(engine) | EXACTLY_ONCE | (flink if engine == FLINK else {})

    def preamble(self, engine: str) -> str:
        """Flink commits at each checkpoint."""
        return "SET 'execution.checkpointing.interval' = '1s';\n" if engine == FLINK else ""

    def stored(self) -> int:
        """The rows are counted, because each transaction's marker takes an offset too."""
        rows, ends = 0, 0
        with closing(self.reader(**{"enable.partition.eof": True})) as reader:
            while ends < self.partitions:
                for message in reader.consume(10_000, 0.2):
                    if message.error():
                        ends += 1
                    else:
                        rows += 1
        return rows


class KeyedTable(Sink):
    """The reference job's sink as a table in OceanBase."""

    format = ""
    key = "AGE"
    columns = """ID INT, NAME VARCHAR(100), MONEY DECIMAL(10), DATEONE DATETIME(6), AGE BIGINT PRIMARY KEY,
        DATETHREE DATETIME(6), DATESIX DATETIME(6), PHONE BIGINT, WECHAT VARCHAR(40), INCOME DECIMAL(10),
        BIRTHDAY DATETIME(6), DTDATE DATE, DTTIME TIME, TODAY DATE, TIMECURRENT TIME, ABOOLEAN SMALLINT, ADOUBLE DOUBLE,
        AFLOAT DECIMAL(10), ACHAR CHAR(1), ABINARY VARBINARY(16), ATINYINT SMALLINT"""

    def __init__(self) -> None:
        require("oceanbase")
        self.database = OceanBase()
        self.database.sql(f"CREATE TABLE sink ({self.columns})")

    def options(self, engine: str) -> Options:
        login: Options = {"table-name": "sink", "username": self.database.user, "password": self.database.password}
        if engine != FLINK:
            return {"connector": "oceanbase", "url": self.database.url, **login}
        url = f"{self.database.url}?rewriteBatchedStatements=true&useSSL=false&characterEncoding=UTF-8"
        return {"connector": "jdbc", "url": url, "sink.buffer-flush.max-rows": 1000, **login}

    def rows(self, printed: Path) -> list[object]:
        return list(self.database.sql("SELECT * FROM sink"))

    def stored(self) -> int:
        return int(self.database.count("sink"))

    def close(self) -> None:
        self.database.close()


class ExactlyOnceTable(KeyedTable):
    def options(self, engine: str) -> Options:
        return super().options(engine) | EXACTLY_ONCE
