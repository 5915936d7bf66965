"""One contract, held on IBM's driver, SQLite's ODBC driver, OceanBase and a file, in each cache mode."""

import json
import random
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from support.lookups import MODES, SQLITE_DRIVER, job, joined
from support.services import fresh_name, sql_options


class Backend:
    """`table(columns, rows)` makes a table, and returns its options. `pads` says whether trailing blanks count."""

    def __init__(self, table, pads):
        self.table, self.pads = table, pads


def definition(columns):
    return ", ".join(f"{name} {kind}" for name, kind in columns.items())


@pytest.fixture(params=["db2", "sqlite", "oceanbase", "file"])
def backend(request, enrichd):
    def in_db2(columns, rows):
        db2 = request.getfixturevalue("db2")
        return "'connector' = 'db2-x', " + db2.options(db2.table(definition(columns), rows))

    def in_sqlite(columns, rows):
        path = enrichd.folder / fresh_name("db")
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(f"CREATE TABLE T ({definition(columns)})")
            rows = [[str(value) if isinstance(value, Decimal) else value for value in row] for row in rows]
            connection.executemany(f"INSERT INTO T VALUES ({', '.join('?' * len(columns))})", rows)
        return sql_options(
            {"connector": "jdbc", "url": f"odbc:DRIVER={SQLITE_DRIVER};Database={path}", "table-name": "T"}
        )

    def in_oceanbase(columns, rows):
        oceanbase, name = request.getfixturevalue("oceanbase"), fresh_name("t")
        oceanbase.sql(f"CREATE TABLE {name} ({definition(columns)}) COLLATE utf8mb4_bin")
        oceanbase.sql(f"INSERT INTO {name} VALUES {', '.join(['%s'] * len(rows))}", rows)
        return "'connector' = 'oceanbase-x', " + oceanbase.options(name)

    def in_file(columns, rows):
        lines = [json.dumps(dict(zip(columns, row, strict=True)), default=str) for row in rows]
        return sql_options({"connector": "filesystem", "path": enrichd.file(lines), "format": "json"})

    return {
        "db2": Backend(in_db2, pads=True),
        "sqlite": Backend(in_sqlite, pads=False),
        "oceanbase": Backend(in_oceanbase, pads=True),
        "file": Backend(in_file, pads=False),
    }[request.param]


def assert_every_mode_gives(enrichd, script, events, expected):
    """`expected(event)` lists the values of V that the event matches."""
    wanted = [sorted(expected(event)) for event in events]
    assert any(wanted) and not all(wanted), "the events hold both hits and misses"
    for mode in MODES:
        assert joined(enrichd, script, events, mode) == wanted, mode


@pytest.mark.parametrize("kind", ["CHAR(4)", "VARCHAR(4)"])
def test_text_keys_match_as_the_table_compares_them(enrichd, backend, kind):
    stored = ["a", "A", "a b", " a", "", "阿道夫", "😀", "😁", "it's", "%", "\\", "null", None, "a"]
    rows = [(key, number) for number, key in enumerate(stored)]
    script = job(backend.table({"K": kind, "V": "INT"}, rows), {"K": "STRING"})
    asked = [*stored, "a ", "a        ", " ", "a\t", "a\0", "abcde", "阿道夫阿道夫", "x" * 40_000, "' OR '1'='1", "_"]

    def matches(event):
        key = event["K"].rstrip(" ") if backend.pads and event["K"] else event["K"]
        return [number for found, number in rows if key is not None and found == key]

    assert_every_mode_gives(enrichd, script, [{"K": key} for key in asked], matches)


def test_random_composite_keys_get_the_same_rows_in_every_mode(enrichd, backend):
    draw = random.Random(4)
    parts = ["a", "b", "c", "a_b", "b_c", "_", "", "ab", "bc", "键", None]
    rows = [("a_b", "c", 1, -1), ("a", "b_c", 1, -2)]
    rows += [(*draw.choices(parts, k=2), draw.choice([0, 1, 2, None]), number) for number in range(400)]
    events = [{"K": first, "L": second, "M": third} for first in parts for second in parts for third in (0, 1, 3, None)]
    events += draw.choices(events, k=800)
    table = backend.table({"K": "VARCHAR(5)", "L": "CHAR(3)", "M": "SMALLINT", "V": "INT"}, rows)

    def matches(event):
        key = tuple(event.values())
        return [row[3] for row in rows if None not in key and row[:3] == key]

    assert max(len(matches(event)) for event in events) > 2
    assert_every_mode_gives(enrichd, job(table, {"K": "STRING", "L": "STRING", "M": "INT"}), events, matches)


@pytest.mark.parametrize(
    ("stored", "declared", "in_event"),
    [
        ("INT", "BIGINT", "BIGINT"),
        ("BIGINT", "INT", "INT"),
        ("BIGINT", "BIGINT", "INT"),
        ("DECIMAL(12,2)", "INT", "INT"),
        ("DECIMAL(12,2)", "DECIMAL(14,3)", "BIGINT"),
    ],
)
def test_random_numeric_keys_match_by_value_whatever_their_types(enrichd, backend, stored, declared, in_event):
    draw = random.Random(stored + declared)
    numbers = [0, -(2**31), 2**31 - 1, *range(-600, 600)]
    wide = [2**32 + 1, 2**31, -(2**32)]
    keys = draw.choices(numbers, k=700) + numbers[:3] + [None] + (wide if stored != "INT" else [])
    if stored.startswith("DECIMAL"):
        keys += [Decimal(number) + Decimal("0.25") for number in range(50)]
    rows = [(key, number) for number, key in enumerate(keys)]
    asked = numbers + [None] + ([*wide, 2**63 - 1] if in_event == "BIGINT" else []) + draw.choices(numbers, k=500)
    script = job(backend.table({"K": stored, "V": "INT"}, rows), {"K": declared}, event_keys={"K": in_event})

    def matches(event):
        return [number for key, number in rows if key is not None and key == event["K"]]

    assert_every_mode_gives(enrichd, script, [{"K": key} for key in asked], matches)


def test_a_date_is_a_key(enrichd, backend):
    rows = [("2020-07-30", 1), ("0001-01-01", 2), ("9999-12-31", 3)]
    script = job(backend.table({"K": "DATE", "V": "INT"}, rows), {"K": "DATE"})
    events = [{"K": day} for day in ("2020-07-30", "2020-07-31", "0001-01-01", "9999-12-31")]
    assert_every_mode_gives(enrichd, script, events, lambda event: [v for day, v in rows if day == event["K"]])


@pytest.mark.parametrize("mode", MODES)
def test_a_row_that_cannot_be_read_makes_only_its_own_records_bad(enrichd, backend, mode):
    table = backend.table({"K": "INT", "V": "BIGINT"}, [(1, 10), (2, 2**40), (3, 30), (4, 2**41)])
    letters = enrichd.folder / "dead.jsonl"
    events = [{"K": key} for key in (1, 2, 3)]
    assert joined(enrichd, job(table, {"K": "INT"}), events, mode, "--dead-letter", letters) == [[10], None, [30]]
    [letter] = map(json.loads, letters.read_text().splitlines())
    assert (letter["offset"], letter["stage"]) == (1, "lookup")
    assert "column `V` INT cannot hold" in letter["error"] and str(2**40) in letter["error"]


def test_a_looked_up_value_shows_in_the_log_only_as_its_shape(enrichd, backend):
    script = job(backend.table({"K": "INT", "V": "VARCHAR(30)"}, [(1, "4111-1111-x")]), {"K": "INT"})
    log = enrichd.try_job(script, [{"K": 1}], "--set", "log.values=false", expect=3).stderr
    assert "9999-9999-a" in log and "4111-1111" not in log


def test_a_files_key_is_never_rounded_and_one_that_cannot_be_read_is_refused(enrichd):
    def script(*keys):
        path = enrichd.file([{"K": key, "V": number} for number, key in enumerate(keys)])
        return job(sql_options({"connector": "filesystem", "path": path}), {"K": "DECIMAL(5,0)"})

    assert joined(enrichd, script(1.4, 2.0, 10**9), [{"K": 1}, {"K": 2}], "ALL") == [[], [1]]
    assert "line 2: column `K`" in enrichd.try_job(script(1, "1,000"), [], expect=2).stderr


def test_a_time_in_sqlite_is_a_key_only_as_the_text_that_it_is(enrichd):
    with closing(sqlite3.connect(enrichd.folder / "db")) as connection, connection:
        connection.execute("CREATE TABLE t (k TIMESTAMP, v INT)")
        connection.execute("INSERT INTO t VALUES ('2020-07-30T10:08:22.000', 1)")
    table = sql_options({"connector": "jdbc", "url": f"odbc:DRIVER={SQLITE_DRIVER};Database=db", "table-name": "t"})
    assert "is text in the database" in enrichd.try_job(job(table, {"K": "TIMESTAMP"}), [], expect=2).stderr
    for mode in MODES:
        assert joined(enrichd, job(table, {"K": "STRING"}), [{"K": "2020-07-30T10:08:22.000"}], mode) == [[1]]
