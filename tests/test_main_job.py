"""The reference job from real Kafka, through IBM's driver, to stdout and OceanBase. The daemon runs under LANG=C."""

import base64
import json
import subprocess
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest

from support.daemon import json_lines
from support.samples import REFERENCE_JOB, SIDE_COLUMNS
from support.web import LISTEN, Web

CACHE_MODES = ["none", "lru", "all"]
# More than one fetched block of a thousand.
SIDE_ROWS = 1200
FROM_SIDE = "PHONE WECHAT INCOME BIRTHDAY TODAY TIMECURRENT ABOOLEAN ADOUBLE AFLOAT ACHAR ABINARY ATINYINT".split()
ALL_SIDE = [column.split()[0] for column in SIDE_COLUMNS.strip().split("\n")]


def side_row(key):
    """Every column is NULL in its own rhythm, so a NULL that moves to a neighbouring row is seen."""
    born = datetime(1970, 1, 1, 0, 0, 1) + timedelta(days=key * 11, seconds=key * 61, microseconds=key * 10 + 1)
    values = [
        *(13_000_000_000 + key, f"微信😀'{key}", Decimal(-key * 1001), born, date(2020, 2, 28) + timedelta(key)),
        *(time(key % 24, key % 60, 59), key % 2, key + 0.1, Decimal(key), "ABC"[key % 3], key.to_bytes(3), -key),
    ]
    return {
        name: None if key % (n + 3) == 1 else value
        for n, (name, value) in enumerate(zip(FROM_SIDE, values, strict=True))
    }


def event_and_row(serial):
    """One event in five misses, and one in fifty has no key."""
    key = None if serial % 50 == 49 else serial * 7 % (SIDE_ROWS * 5 // 4)
    at = datetime(2020, 7, 30, 10, 8, 22) + timedelta(seconds=serial * 4001)
    name = None if serial % 9 == 8 else f'阿道夫 "{serial}"\\\t'
    event = {"id": key, "name": name, "money": serial + (0.5 if serial % 2 else 0.499999), "age": str(serial)}
    event |= {"dateone": f"{at}", "datethree": f"{at}.123", "datesix": f"{at}.123456", "datenigth": f"{at}.123456789"}
    event |= {"dtdate": f"{at.date()}", "dttime": f"{at.time()}"}
    row = {"ID": key, "NAME": name, "MONEY": Decimal(serial + serial % 2), "AGE": serial, "DATEONE": at}
    row |= {"DATETHREE": at.replace(microsecond=123_000), "DATESIX": at.replace(microsecond=123_456)}
    row |= {"DTDATE": at.date(), "DTTIME": at.time()}
    return event, row | (side_row(key) if key is not None and key < SIDE_ROWS else dict.fromkeys(FROM_SIDE))


def as_json(value):
    match value:
        case datetime() if value.microsecond:
            return str(value).rstrip("0")
        case date() | time():
            return str(value)
        case bytes():
            return base64.b64encode(value).decode()
    return value


def as_stored(value):
    """PyMySQL gives a TIME as a duration."""
    return timedelta(hours=value.hour, minutes=value.minute, seconds=value.second) if isinstance(value, time) else value


class Stream:
    """A topic of three partitions, a lookup table, and the environment that points the reference job at them."""

    def __init__(self, kafka, db2):
        self.kafka, self.topic, self.group, self.rows = kafka, kafka.topic(3), kafka.group(), []
        rows = [{"ID": key} | side_row(key) for key in range(SIDE_ROWS)]
        table = db2.table(SIDE_COLUMNS, [tuple(row.get(name) for name in ALL_SIDE) for row in rows])
        self.env = {
            "ENRICHD_TABLE__SOURCE__TOPIC": self.topic,
            "ENRICHD_TABLE__SOURCE__PROPERTIES_GROUP_ID": self.group,
            "ENRICHD_TABLE__SIDE__TABLE_NAME": table,
            # The next copy waits this long for one that was killed.
            "ENRICHD_TABLE__SOURCE__PROPERTIES_SESSION_TIMEOUT_MS": 6000,
            "ENRICHD_TABLE__SOURCE__PROPERTIES_HEARTBEAT_INTERVAL_MS": 1000,
        }

    def write_to(self, oceanbase):
        # A TIMESTAMP is to read back unchanged for a client with default settings.
        oceanbase.time_zone = "@@global.time_zone"
        sink = {
            "CONNECTOR": "oceanbase",
            "URL": oceanbase.url,
            "USERNAME": oceanbase.user,
            "PASSWORD": oceanbase.password,
        }
        self.env |= {f"ENRICHD_TABLE__SINK__{name}": value for name, value in (sink | {"PRIMARY_KEY": "AGE"}).items()}

    def produce(self, count):
        events, rows = zip(*map(event_and_row, range(len(self.rows), len(self.rows) + count)), strict=True)
        self.kafka.produce(self.topic, events)
        self.rows += rows

    def expected(self, form):
        return [{name: form(value) for name, value in row.items()} for row in self.rows]

    def committed(self):
        return self.kafka.committed(self.group, self.topic)

    def is_committed(self):
        return self.committed() == self.kafka.end_offsets(self.topic)


@pytest.fixture
def stream(kafka, db2):
    return Stream(kafka, db2)


def by_serial(rows):
    return sorted(rows, key=lambda row: row["AGE"])


@pytest.mark.parametrize("cache", CACHE_MODES)
def test_every_value_reaches_stdout_in_its_partitions_order(enrichd, stream, cache):
    stream.produce(2000)
    rows = enrichd.drain(REFERENCE_JOB, env=stream.env | {"ENRICHD_TABLE__SIDE__LOOKUP_CACHE_TYPE": cache}).rows
    assert by_serial(rows) == stream.expected(as_json)
    for partition in range(3):
        assert [row["AGE"] for row in rows if row["AGE"] % 3 == partition] == list(range(partition, 2000, 3))
    assert stream.is_committed()


@pytest.mark.parametrize("cache", CACHE_MODES)
def test_the_environment_alone_sends_every_value_to_oceanbase(enrichd, stream, oceanbase, cache):
    stream.write_to(oceanbase)
    stream.produce(2000)
    result = enrichd.run(
        "run", REFERENCE_JOB, "--until-end", env=stream.env | {"ENRICHD_TABLE__SIDE__LOOKUP_CACHE_TYPE": cache}
    )
    assert result.stdout == ""
    assert oceanbase.rows("sink", "AGE") == stream.expected(as_stored)
    assert stream.is_committed()


def test_a_row_prints_as_a_box_by_default(enrichd, stream):
    stream.produce(1)
    _, names, _, values, _ = [
        line for line in enrichd.run("run", REFERENCE_JOB, "--until-end", env=stream.env).stdout.splitlines() if line
    ]
    cells = {name.strip(): value.strip() for name, value in zip(names.split("|"), values.split("|"), strict=True)}
    assert (cells["rowKind"], cells["WECHAT"], cells["ABINARY"]) == ("INSERT", "微信😀'0", "0x000000")


def test_later_runs_of_a_group_write_nothing_twice(enrichd, stream):
    stream.produce(300)
    daemon = enrichd.start("run", REFERENCE_JOB, "--format", "json", env=stream.env)
    daemon.wait_for_rows(300)
    first = daemon.stop().rows
    assert stream.is_committed()
    assert enrichd.drain(REFERENCE_JOB, env=stream.env).rows == []
    stream.produce(100)
    assert by_serial(first + enrichd.drain(REFERENCE_JOB, env=stream.env).rows) == stream.expected(as_json)


def test_a_kill_in_mid_stream_loses_no_printed_row(enrichd, stream):
    stream.produce(300)
    daemon = enrichd.start("run", REFERENCE_JOB, "--format", "json", env=stream.env, stdout=subprocess.PIPE)
    printed = [json.loads(daemon.process.stdout.readline()) for _ in range(300)]
    daemon.wait_until(stream.is_committed, "the first commit")
    # The rest cannot fit into the pipe, so the daemon dies with records read and not written.
    stream.produce(9000)
    printed += [json.loads(daemon.process.stdout.readline()) for _ in range(3000)]
    daemon.kill()
    printed += json_lines(daemon.process.stdout.read().decode(errors="replace"))
    assert len(printed) < len(stream.rows)
    for partition, offset in stream.committed().items():
        assert offset <= sum(row["AGE"] % 3 == partition for row in printed)

    again = enrichd.drain(REFERENCE_JOB, env=stream.env).rows
    assert min(row["AGE"] for row in again) >= 300
    assert by_serial({row["AGE"]: row for row in printed + again}.values()) == stream.expected(as_json)


def test_a_kill_with_rows_in_the_buffer_loses_none_of_oceanbases(enrichd, stream, oceanbase):
    stream.write_to(oceanbase)
    stream.produce(1000)
    no_timer = {
        "ENRICHD_TABLE__SINK__BUFFER_FLUSH_INTERVAL": "0",
        "ENRICHD_TABLE__SINK__BUFFER_FLUSH_BUFFER_SIZE": 1000,
    }
    daemon = enrichd.start("run", REFERENCE_JOB, *LISTEN, env=stream.env | no_timer)
    web = Web(daemon)
    daemon.wait_until(lambda: oceanbase.count("sink") == 1000 and stream.is_committed(), "a full buffer's flush")
    stream.produce(600)
    daemon.wait_until(lambda: web.metric("records_in_total") == 1600, "the records to be read")
    daemon.kill()
    assert (oceanbase.count("sink"), sum(stream.committed().values())) == (1000, 1000)

    enrichd.run("run", REFERENCE_JOB, "--until-end", env=stream.env)
    assert oceanbase.rows("sink", "AGE") == stream.expected(as_stored)
