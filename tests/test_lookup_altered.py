"""A running daemon, while the columns of its lookup table change their types."""

import signal
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import pytest

from support.lookups import MODES, SQLITE_DRIVER, Stream
from support.services import sql_options


@dataclass
class Change:
    """The table is made anew with other columns. Each side has them, its rows, and the value that each key gets."""

    declared: tuple[str, str]
    before: tuple[str, str, dict]
    after: tuple[str, str, dict]


NOON = "2020-07-30 12:00:00"
ANYWHERE = {
    "longer text": Change(
        ("STRING", "STRING"),
        ("K VARCHAR(4), V VARCHAR(4)", "('abcd', 'old')", {"abcd": "old"}),
        ("K VARCHAR(9), V VARCHAR(99)", f"('abcdef', '{'y' * 99}')", {"abcdef": "y" * 99}),
    ),
    "a number becomes text": Change(
        ("STRING", "INT"),
        ("K INT, V INT", "(7, 1)", {"007": 1}),
        ("K VARCHAR(9), V INT", "('x', 2), ('08', 3), ('8', 4)", {"x": 2, "08": 3, "8": 4, "008": None}),
    ),
}
SERVERS = {
    "a wider integer": Change(
        ("BIGINT", "INT"),
        ("K INT, V INT", "(1, 1)", {1: 1}),
        ("K BIGINT, V INT", "(3000000000, 2)", {3_000_000_000: 2}),
    ),
    "a wider scale": Change(
        ("DECIMAL(9,3)", "INT"),
        ("K DECIMAL(5,1), V INT", "(1.5, 1)", {1.5: 1}),
        ("K DECIMAL(9,3), V INT", "(1.125, 2)", {1.125: 2}),
    ),
    "a value gains a fraction": Change(
        ("INT", "DOUBLE"),
        ("K INT, V INT", "(1, 1)", {1: 1}),
        ("K INT, V DECIMAL(5,2)", "(2, 2.75)", {2: 2.75}),
    ),
    "a value loses its padding": Change(
        ("INT", "STRING"),
        ("K INT, V CHAR(4)", "(1, 'a')", {1: "a"}),
        ("K INT, V VARCHAR(4)", "(2, 'b ')", {2: "b "}),
    ),
}
OCEANBASE = {
    "a finer time": Change(
        ("TIMESTAMP(6)", "INT"),
        ("K DATETIME, V INT", f"('{NOON}', 1)", {NOON: 1}),
        ("K DATETIME(3), V INT", f"('{NOON}.5', 2)", {f"{NOON}.5": 2}),
    ),
    "case begins to count": Change(
        ("STRING", "INT"),
        ("K VARCHAR(4) COLLATE utf8mb4_general_ci, V INT", "('a', 1)", {"A": 1}),
        ("K VARCHAR(4) COLLATE utf8mb4_bin, V INT", "('b', 2), ('B', 3)", {"b": 2, "B": 3}),
    ),
    "case ceases to count": Change(
        ("STRING", "INT"),
        ("K VARCHAR(4) COLLATE utf8mb4_bin, V INT", "('a', 1)", {"a": 1}),
        ("K VARCHAR(4) COLLATE utf8mb4_general_ci, V INT", "('b', 2)", {"B": 2}),
    ),
}
SQLITE = {
    "blanks cease to count": Change(
        ("STRING", "INT"),
        ("K TEXT, V INT", "('a', 1)", {"a": 1}),
        ("K TEXT COLLATE RTRIM, V INT", "('b', 2)", {"b ": 2}),
    )
}
CHANGES = {"db2": ANYWHERE | SERVERS, "oceanbase": ANYWHERE | SERVERS | OCEANBASE, "sqlite": ANYWHERE | SQLITE}


def database(request, enrichd, name):
    """A function that runs SQL, the name of a table that exists, and its options."""
    if name == "sqlite":

        def sql(statement):
            with closing(sqlite3.connect(enrichd.folder / "db", timeout=60)) as connection, connection:
                connection.execute(statement)

        sql("CREATE TABLE t (K INT)")
        return sql, "t", sql_options({"url": f"odbc:DRIVER={SQLITE_DRIVER};Database=db", "table-name": "t"})
    server = request.getfixturevalue(name)
    if name == "db2":
        table = server.table("K INT")
    else:
        table = "t"
        server.sql("CREATE TABLE t (K INT)")
    return server.sql, table, server.options(table)


@pytest.mark.parametrize("name", CHANGES)
def test_every_cache_follows_a_column_that_changes(request, enrichd, kafka, name):
    sql, table, options = database(request, enrichd, name)

    def make(columns, rows, _):
        sql(f"DROP TABLE {table}")
        sql(f"CREATE TABLE {table} ({columns})")
        sql(f"INSERT INTO {table} VALUES {rows}")

    def check(running, expected, claim):
        running.send(*expected)
        assert running.values()[-len(expected) :] == list(expected.values()), claim

    for claim, change in CHANGES[name].items():
        make(*change.before)
        key, value = change.declared
        table_options = f"'connector' = 'jdbc', {options}"
        streams = {
            mode: Stream(enrichd, kafka, table_options, {"lookup.cache-type": mode}, key=key, value=value)
            for mode in MODES
        }
        for mode, running in streams.items():
            check(running, change.before[2], f"before {claim}, {mode}")
        make(*change.after)
        reload(streams["ALL"])
        for mode, running in streams.items():
            check(running, change.after[2], f"after {claim}, {mode}")
            running.daemon.kill()


def reload(running):
    loaded = running.metric("lookup_loaded_timestamp_seconds")
    running.daemon.signal(signal.SIGHUP)
    running.wait_until(lambda: running.metric("lookup_loaded_timestamp_seconds") > loaded)


def test_db2_columns_are_widened_in_place(enrichd, kafka, db2):
    table = db2.table("K VARCHAR(4), V VARCHAR(4)", [("a", "old")])
    running = Stream(enrichd, kafka, "'connector' = 'db2-x', " + db2.options(table), {}, key="STRING", value="STRING")
    assert running.ask("a") == "old"
    db2.sql(f"ALTER TABLE {table} ALTER COLUMN V SET DATA TYPE VARCHAR(200)")
    db2.insert(table, [("b", "y" * 100)])
    assert running.ask("b") == "y" * 100
    db2.sql(f"ALTER TABLE {table} ALTER COLUMN K SET DATA TYPE VARCHAR(20)")
    db2.insert(table, [("abcdef", "long")])
    assert running.ask("abcdef") == "long"
