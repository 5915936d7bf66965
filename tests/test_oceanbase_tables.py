"""The database sink creates tables, follows the job's schema, and stores every value as it is."""

import base64
import json
import re
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from support.sink_job import SinkJob

AWKWARD = "order `a` 'b' \"c\" \\ \\N \\' %_ \0 \r\n\t\x1a ,),( 🙂 中文 -- "
EVERY_BYTE = bytes(range(256))

# column: (declared, created, sent, read back)
TYPES = {
    "flag": ("BOOLEAN", "tinyint(1)", True, 1),
    "tiny": ("TINYINT", "tinyint(4)", -128, -128),
    "small": ("SMALLINT", "smallint(6)", 32767, 32767),
    "big": ("BIGINT", "bigint(20)", -(2**63), -(2**63)),
    "single": ("FLOAT", "float", 1.5, 1.5),
    "wide": ("DOUBLE", "double", 0.1 + 0.2, 0.1 + 0.2),
    "least": ("DOUBLE", "double", 5e-324, 5e-324),
    "money": ("DECIMAL(38, 10)", "decimal(38,10)", f"-{'9' * 28}.0123456789", Decimal(f"-{'9' * 28}.0123456789")),
    "born": ("DATE", "date", "0001-01-01", date(1, 1, 1)),
    "clock": ("TIME(3)", "time(3)", "23:59:59.999", timedelta(seconds=86399, milliseconds=999)),
    "moment": ("TIMESTAMP(9)", "timestamp(6)", "9999-12-31 23:59:59.999999999", datetime.max),
    "coarse": ("TIMESTAMP(0)", "timestamp", "1960-02-29 10:08:22.6", datetime(1960, 2, 29, 10, 8, 22)),
    "code": ("CHAR(256)", "char(256)", "NULL", "NULL"),
    "longer": ("CHAR(257)", "varchar(257)", "é" * 257, "é" * 257),
    "name": ("VARCHAR(100)", "varchar(100)", AWKWARD, AWKWARD),
    "story": ("STRING", "longtext", "长" * 30_000, "长" * 30_000),
    "short": ("BINARY(4)", "varbinary(4)", "AAE=", b"\0\1"),
    "data": ("BYTES", "longblob", base64.b64encode(EVERY_BYTE).decode(), EVERY_BYTE),
    "tags": ("ARRAY<STRING>", "json", [AWKWARD, None], [AWKWARD, None]),
    "nested": ("ROW<a INT, m MAP<STRING, INT>>", "json", {"a": 1, "m": {"'": 2}}, {"a": 1, "m": {"'": 2}}),
}


def as_default_client(oceanbase, query):
    with oceanbase.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SET time_zone = @@global.time_zone")
        cursor.execute(query)
        return list(cursor.fetchall())


def column_types(oceanbase, table="t"):
    return {name: kind for name, kind, *_ in oceanbase.sql(f"SHOW COLUMNS FROM {table}")}


@pytest.mark.parametrize("direct", ["false", "true"], ids=["statements", "direct load"])
def test_every_type_is_created_and_read_back_exactly(enrichd, kafka, oceanbase, direct):
    columns = "id INT, " + ", ".join(f"`{name}` {declared}" for name, (declared, *_) in TYPES.items())
    job = SinkJob(enrichd, kafka, oceanbase, columns, "id", {"direct-load.enabled": direct})
    job.drain([{"id": 0} | {name: sent for name, (_, _, sent, _) in TYPES.items()}, {"id": 1}])

    assert column_types(oceanbase) == {"id": "int(11)"} | {name: created for name, (_, created, *_) in TYPES.items()}
    full, empty = as_default_client(oceanbase, "SELECT * FROM t ORDER BY id")
    assert [*full[1:-2], *map(json.loads, full[-2:])] == [read for *_, read in TYPES.values()]
    assert empty == (1, *[None] * len(TYPES))


def test_the_largest_float_fits_and_nan_is_a_bad_record(enrichd, kafka, oceanbase):
    job = SinkJob(enrichd, kafka, oceanbase, "f FLOAT")
    result = job.drain([{"f": 3.4028235e38}, {"f": 0.1}, {"f": "NaN"}], expect=3)
    assert "NaN" in result.stderr
    assert oceanbase.sql("SELECT f + 0e0 FROM t ORDER BY f") == [(0.10000000149011612,), (3.4028234663852886e38,)]


@pytest.mark.parametrize(("daemon_zone", "server_zone"), [("America/New_York", None), ("Asia/Tokyo", "-03:30")])
def test_wall_clocks_and_instants_hold_whatever_the_zones(enrichd, kafka, oceanbase, daemon_zone, server_zone):
    url = oceanbase.url + (f"?sessionVariables=time_zone='{server_zone}'" if server_zone else "")
    job = SinkJob(enrichd, kafka, oceanbase, "wall TIMESTAMP(3), instant TIMESTAMP_LTZ(3)", options={"url": url})
    job.drain([{"wall": "2021-03-14 02:30:00.123", "instant": "2021-11-07 05:30:00.456Z"}], env={"TZ": daemon_zone})

    client_zone = f"'{server_zone}'" if server_zone else "@@global.time_zone"
    assert oceanbase.sql(f"SELECT CONVERT_TZ(wall, '+00:00', {client_zone}), instant FROM t") == [
        (datetime(2021, 3, 14, 2, 30, 0, 123_000), datetime(2021, 11, 7, 5, 30, 0, 456_000))
    ]


def test_awkward_names_stay_names_and_the_database_is_created(enrichd, kafka, oceanbase, undo):
    database = f"{oceanbase.database}-o'k"
    undo.callback(oceanbase.sql, f"DROP DATABASE IF EXISTS `{database}`")
    columns = "`order` INT, `a``b 'c' \\ 中?` STRING COMMENT 'it''s \\'"
    job = SinkJob(enrichd, kafka, oceanbase, columns, "`order`", {"schema-name": database, "table-name": "se`lect; --"})
    job.drain([{"order": 1, "a`b 'c' \\ 中?": value} for value in ("first", AWKWARD)])

    table = f"`{database}`.`se``lect; --`"
    assert oceanbase.rows(table) == [{"order": 1, "a`b 'c' \\ 中?": AWKWARD}]
    assert oceanbase.sql(f"SHOW FULL COLUMNS FROM {table}")[1][-1] == "it's \\"


def test_text_keys_that_differ_in_any_way_stay_apart(enrichd, kafka, oceanbase):
    keys = ["a", "A", "a ", "á", "", " ", "a\0", "🙂", "🙃", "k" * 4096]
    job = SinkJob(enrichd, kafka, oceanbase, "k STRING, n INT", "k")
    job.drain([{"k": key, "n": number} for number, key in enumerate(keys)])
    assert oceanbase.sql("SELECT k FROM t ORDER BY n") == [(key,) for key in keys]


def test_a_collation_that_is_meant_merges_keys_in_their_order(enrichd, kafka, oceanbase):
    oceanbase.sql("CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n INT)")
    job = SinkJob(enrichd, kafka, oceanbase, "k STRING, n INT", "k", {"sink.key-comparison": "collation"})
    result = job.drain([{"k": f"{'aA'[n // 1500]}{n % 1500}", "n": n} for n in range(3000)])
    assert "utf8mb4_general_ci" in result.stderr
    assert oceanbase.sql("SELECT COUNT(*), MIN(n) FROM t") == [(1500, 1500)]


def test_a_table_without_a_key_keeps_equal_rows_and_check_warns_of_replays(enrichd, kafka, oceanbase):
    job = SinkJob(enrichd, kafka, oceanbase, "n INT", options={"table-name": None})
    plan = job.check("--connect")
    assert "replay" in plan and "primary-key" in plan and "CREATE TABLE" in plan
    assert oceanbase.sql("SHOW TABLES") == []
    job.drain([{"n": 1}] * 7)
    assert oceanbase.count("sink") == 7


def test_columns_are_added_and_renamed_once_by_copies_that_start_together(enrichd, kafka, oceanbase):
    def run_copies(columns, key, first, options=None):
        jobs = [SinkJob(enrichd, kafka, oceanbase, columns, key, options) for _ in range(4)]
        for number, job in enumerate(jobs, first):
            job.send([{key: number, "name": "old", "title": "new", "age": number}])
        for daemon in [job.start("--until-end") for job in jobs]:
            daemon.wait(expect=0)

    run_copies("id INT, name STRING, gone INT", "id", 0)
    renames = {"renamed-columns": "name:title, id:no_, :age"}
    run_copies("age INT NOT NULL, no_ INT, title STRING", "no_", 4, renames)
    SinkJob(enrichd, kafka, oceanbase, "no_ INT, title STRING", "no_", renames).drain()

    assert list(column_types(oceanbase)) == ["no_", "title", "gone", "age"]
    assert oceanbase.sql("SELECT no_, title, age FROM t ORDER BY 1") == [
        (n, "old", None) if n < 4 else (n, "new", n) for n in range(8)
    ]


@pytest.mark.parametrize(
    ("table", "key", "options", "said"),
    [
        ("id INT PRIMARY KEY, v DECIMAL(10, 0)", "id", {}, "MODIFY `v` DECIMAL(10, 2)"),
        ("id INT, v DECIMAL(10, 2) PRIMARY KEY", "id", {}, "could change another key's row"),
        ("id INT PRIMARY KEY, w INT UNIQUE", "id", {}, "could change another key's row"),
        ("id INT", "id", {}, "no unique key"),
        ("id INT PRIMARY KEY", None, {}, "dead-letter"),
        ("id INT PRIMARY KEY, w INT NOT NULL", "id", {}, "`w` is NOT NULL"),
        ("id INT PRIMARY KEY, v DECIMAL(10, 2), w INT", "id", {"renamed-columns": "w:v"}, "it has both"),
        ("id INT PRIMARY KEY, w DECIMAL(10, 2)", "id", {}, "it has `w`, which the job does not write, and lacks `v`"),
        ("id INT PRIMARY KEY, w INT, x INT", "id", {"renamed-columns": "w:"}, "it has `x`"),
        ("id INT PRIMARY KEY", "id", {"sink.ddl": "none"}, "ADD COLUMN `v`"),
        ("id INT PRIMARY KEY, CHECK (id > 0)", "id", {"direct-load.enabled": "true"}, "CHECK constraint"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_and_left_alone(enrichd, kafka, oceanbase, table, key, options, said):
    oceanbase.sql(f"CREATE TABLE t ({table})")
    before = column_types(oceanbase)
    job = SinkJob(enrichd, kafka, oceanbase, "id INT, v DECIMAL(10, 2)", key, options)
    assert said in job.check("--connect", expect=2)
    assert said in job.drain([{"id": 1}], expect=2).stderr
    assert column_types(oceanbase) == before and oceanbase.count("t") == 0


@pytest.mark.parametrize("meaning", [":v", "w:"])
def test_a_column_is_added_beside_one_that_is_left_out_once_the_job_says_so(enrichd, kafka, oceanbase, meaning):
    oceanbase.sql("CREATE TABLE t (id INT PRIMARY KEY, w INT)")
    SinkJob(enrichd, kafka, oceanbase, "id INT, v INT", "id", {"renamed-columns": meaning}).drain([{"id": 1, "v": 2}])
    assert oceanbase.rows("t") == [{"id": 1, "w": None, "v": 2}]


def test_without_ddl_the_job_names_the_statement_and_runs_once_it_has_been_run(enrichd, kafka, oceanbase):
    job = SinkJob(enrichd, kafka, oceanbase, "id INT", "id", {"sink.ddl": "none"})
    error = job.drain([{"id": 1}], expect=2).stderr
    assert oceanbase.sql("SHOW TABLES") == []
    oceanbase.sql(re.search("CREATE TABLE .* utf8mb4", error)[0])
    job.drain()
    assert oceanbase.count("t") == 1


def test_no_ddl_runs_when_the_source_fails_its_check(enrichd, kafka, oceanbase):
    job = SinkJob(enrichd, kafka, oceanbase, "id INT", "id")
    job.topic += "_absent"
    assert "does not exist" in enrichd.drain(job.path, expect=2).stderr
    assert oceanbase.sql("SHOW TABLES") == []


def test_what_would_fail_after_the_ddl_is_found_before_it(enrichd, kafka, oceanbase, undo):
    user = oceanbase.database
    oceanbase.sql(f"CREATE USER {user} IDENTIFIED BY 'some-secret'")
    undo.callback(oceanbase.sql, f"DROP USER {user}")
    oceanbase.sql(f"GRANT CREATE, ALTER, SELECT, INSERT ON {oceanbase.database}.* TO {user}")
    job = SinkJob(enrichd, kafka, oceanbase, "id INT, v INT", "id", {"username": user, "password": "some-secret"})
    assert "UPDATE privilege" in job.check("--connect", expect=2)
    assert "UPDATE privilege" in job.drain(expect=2).stderr
    assert oceanbase.sql("SHOW TABLES") == []

    oceanbase.sql(f"GRANT UPDATE ON {oceanbase.database}.* TO {user}")
    job.drain([{"id": 1}])
    job.columns += f", fine INT, {'long' * 40} INT"
    assert "too long" in job.drain(expect=2).stderr
    assert list(column_types(oceanbase)) == ["id", "v"]


# column: (stored, declared, a value that is kept, how it reads back, values that the server would change)
EXISTING = {
    "y": ("YEAR", "INT", 2024, 2024, [24, 1900]),
    "bits": ("BIT(8)", "INT", 255, b"\xff", [256, -1]),
    "flag": ("BIT(1)", "BOOLEAN", True, b"\1", []),
    "huge": ("BIGINT UNSIGNED", "DECIMAL(20, 0)", 2**64 - 1, 2**64 - 1, [2**64, -1]),
    "choice": ("ENUM('a', 'It''s')", "STRING", "It's", "It's", ["A", "2", "a "]),
    "several": ("SET('x', 'y')", "STRING", "x,y", "x,y", ["X", "3"]),
    "fixed": ("BINARY(2)", "BYTES", "AAE=", b"\0\1", ["AQ=="]),
    "scaled": ("FLOAT(12, 2)", "DECIMAL(12, 2)", "1234.5", 1234.5, ["1234567.89"]),
    "numbers": ("ARRAY(INT)", "ARRAY<BIGINT>", [1, None], "[1,NULL]", [[2**40]]),
    "words": ("ARRAY(ARRAY(VARCHAR(9)))", "ARRAY<ARRAY<STRING>>", [["it's"], []], """[["it's"],[]]""", []),
    "money": ("JSON", "ARRAY<DECIMAL(30, 2)>", ["0.25"], "[0.25]", [["12345678901234567.89"]]),
    "point": ("VECTOR(2)", "ARRAY<FLOAT>", [1.5, 2], "[1.5,2]", []),
}


@pytest.mark.parametrize(
    ("direct", "names"),
    [("false", EXISTING), ("true", EXISTING), ("true", ["y", "huge", "choice", "several", "fixed", "scaled"])],
    ids=["statements", "direct load that gives way", "direct load"],
)
def test_an_existing_column_keeps_a_value_or_the_record_is_bad(enrichd, kafka, oceanbase, direct, names):
    stored, declared = (", ".join(f"{name} {EXISTING[name][side]}" for name in names) for side in (0, 1))
    oceanbase.sql(f"CREATE TABLE t (id INT PRIMARY KEY, {stored})")
    job = SinkJob(enrichd, kafka, oceanbase, f"id INT, {declared}", "id", {"direct-load.enabled": direct})
    bad = [{name: value} for name in names for value in EXISTING[name][4]]
    records = [{name: EXISTING[name][2] for name in names}, *bad]
    job.drain([{"id": key} | record for key, record in enumerate(records)], *job.with_dead_letters)
    assert oceanbase.sql("SELECT * FROM t") == [(0, *(EXISTING[name][3] for name in names))]
    assert len(job.dead_letters) == len(bad)


@pytest.mark.parametrize("direct", ["false", "true"], ids=["statements", "direct load"])
def test_columns_that_the_job_does_not_write_keep_their_values(enrichd, kafka, oceanbase, direct):
    keys = "ID BIGINT PRIMARY KEY" if direct == "true" else "n INT AUTO_INCREMENT PRIMARY KEY, ID BIGINT UNIQUE"
    oceanbase.sql(f"CREATE TABLE t ({keys}, v TEXT, note TEXT)")
    oceanbase.sql("INSERT INTO t (id, v, note) VALUES (1, 'old', 'mine')")
    job = SinkJob(enrichd, kafka, oceanbase, "id INT, v STRING", "id", {"direct-load.enabled": direct})
    job.drain([{"id": 1, "v": "new"}, {"id": 2}])
    assert oceanbase.sql("SELECT id, v, note FROM t ORDER BY id") == [(1, "new", "mine"), (2, None, None)]
