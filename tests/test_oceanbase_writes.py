"""How the database sink buffers, upserts, groups and loads rows, and what it does with those that the server refuses."""

import random
import re
import time

import pytest

from support.sink_job import SinkJob, inserted_keys

DIRECT = {"direct-load.enabled": "true"}
CHECKED = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(5) NOT NULL, n TINYINT, CHECK (n <> 13))"


@pytest.fixture
def keyed(enrichd, kafka, oceanbase):
    def make(options=None, columns="id INT, v STRING, n INT", **more):
        return SinkJob(enrichd, kafka, oceanbase, columns, "id", options, **more)

    return make


def good(keys):
    return [{"id": key, "v": "ok", "n": 1} for key in keys]


def stored_keys(oceanbase, where=""):
    return [key for (key,) in oceanbase.sql(f"SELECT id FROM t {where} ORDER BY id")]


def test_each_key_ends_with_its_last_value_in_statements_of_a_few_sizes(keyed, oceanbase, relay):
    tap, choose = relay(oceanbase.port), random.Random(1)
    records = [{"id": choose.randrange(8000), "n": n} for n in range(20_000)]
    pool = {"druid-properties": "druid.maxActive=3; testOnBorrow=true", "driver-class-name": "com.mysql.jdbc.Driver"}
    keyed({"url": oceanbase.url_at(tap.port), "buffer-flush.buffer-size": 10_000, **pool}).drain(records)

    assert dict(oceanbase.sql("SELECT id, n FROM t")) == {record["id"]: record["n"] for record in records}
    assert {len(keys) for keys in inserted_keys(tap)} <= {2**power for power in range(9)}
    # One checks the table at start, and one stays open for DDL.
    assert tap.connections == 2 + 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"connector": "oceanbase-x"}, "kept"),
        ({"connector": "mysql-x", "sink.all-replace": "true"}, None),
        ({"connector": "jdbc"}, None),
    ],
)
def test_a_null_keeps_the_stored_value_only_under_chunjuns_default(keyed, oceanbase, options, expected):
    job = keyed(options)
    job.drain([{"id": 1, "v": "kept"}, {"id": 2, "v": "kept"}, {"id": 2, "n": 2}])
    job.drain([{"id": 1, "n": 1}])
    assert oceanbase.sql("SELECT v, n FROM t ORDER BY id") == [(expected, 1), (expected, 2)]


def test_a_table_of_key_columns_alone_takes_repeats(keyed, oceanbase):
    job = keyed(columns="id INT")
    job.drain([{"id": 1}])
    job.drain([{"id": 1}, {"id": 2}])
    assert stored_keys(oceanbase) == [1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"buffer-flush.interval": "0", "buffer-flush.buffer-size": 3},
        {"connector": "mysql-x", "sink.buffer-flush.interval": "0", "sink.buffer-flush.max-rows": 3},
    ],
)
def test_without_a_timer_rows_and_offsets_wait_for_a_full_buffer(keyed, oceanbase, options):
    job = keyed(options)
    job.send(good(range(3)))
    daemon = job.start()
    daemon.wait_until(lambda: job.committed == 3)
    job.send(good([3, 4]))
    time.sleep(2)
    assert (oceanbase.count("t"), job.committed) == (3, 3)
    daemon.stop()
    assert (oceanbase.count("t"), job.committed) == (5, 5)


@pytest.mark.parametrize(
    "options", [{"buffer-flush.interval": "50ms"}, {"buffer-flush.interval": "0", "sync-write": "true"}]
)
def test_a_lone_row_is_written_by_the_timer_or_by_sync_write(keyed, oceanbase, options):
    job = keyed(options)
    job.send(good([1]))
    job.start().wait_until(lambda: oceanbase.count("t") == 1)


@pytest.mark.parametrize(
    ("bad", "said"), [({"v": "toolong"}, "is too long"), ({"n": 13}, "check constraint")], ids=["length", "check"]
)
def test_a_refused_row_stops_the_run_after_the_rows_before_it(keyed, oceanbase, bad, said):
    oceanbase.sql(CHECKED)
    records = good(range(3000))
    records[2500] |= bad
    job = keyed()
    error = job.drain(records, expect=3).stderr
    assert "offset 2500" in error and said in error
    assert (stored_keys(oceanbase), job.committed) == (list(range(2500)), 2500)


@pytest.mark.parametrize("route", [{}, DIRECT], ids=["statements", "direct load"])
def test_refused_rows_become_dead_letters_whatever_the_sql_mode(keyed, oceanbase, route):
    oceanbase.sql(CHECKED.replace(", CHECK (n <> 13)", "") if route else CHECKED)
    faults = [{"v": "toolong"}, {"v": "ok    "}, {"v": None}, {"n": 128}, {"id": None}, {"n": -129 if route else 13}]
    records = good(range(3000))
    for key in range(0, 3000, 10):
        records[key] |= faults[key // 10 % len(faults)]
    # This one supersedes a good row, which has to be written after all.
    records.append({"id": 1, "v": "late"} | faults[-1])
    job = keyed({"url": f"{oceanbase.url}?sessionVariables=sql_mode='NO_BACKSLASH_ESCAPES'", **route})
    job.drain(records, *job.with_dead_letters)

    assert sorted(letter["offset"] for letter in job.dead_letters) == list(range(0, 3001, 10))
    assert stored_keys(oceanbase, "WHERE v = 'ok' AND n = 1") == [key for key in range(3000) if key % 10]
    assert (oceanbase.count("t"), job.committed) == (2700, 3001)


@pytest.mark.parametrize(
    ("table", "trigger"),
    [
        ("(id VARCHAR(30) PRIMARY KEY, v TEXT, n INT, CHECK (n <> 13))", None),
        ("(id VARCHAR(30) PRIMARY KEY, v VARCHAR(5), n INT)", None),
        ("(id VARCHAR(30) PRIMARY KEY, v TEXT, n INT)", "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'no Lovelace'"),
    ],
    ids=["check", "length", "trigger"],
)
def test_the_log_shows_only_the_shapes_of_a_refused_row(keyed, oceanbase, table, trigger):
    oceanbase.sql(f"CREATE TABLE t {table}")
    if trigger:
        oceanbase.sql(f"CREATE TRIGGER guard BEFORE INSERT ON t FOR EACH ROW {trigger}")
    job = keyed(columns="id STRING, v STRING, n INT")
    log = job.drain([{"id": "4111-1111", "v": "Lovelace", "n": 13}], expect=3).stderr
    log += job.drain([], *job.with_dead_letters).stderr
    assert "4111-" not in log and "Lovelace" not in log
    assert "9999-9999" in log or "Aaaaaaaa" in log
    assert re.search("4111-1111|Lovelace", job.dead_letters[0]["error"])


def test_plain_inserts_set_duplicates_aside(enrichd, kafka, oceanbase):
    oceanbase.sql(CHECKED)
    job = SinkJob(enrichd, kafka, oceanbase, "id INT, v STRING")
    job.drain(good([1, 2, 1, 3]), *job.with_dead_letters)
    assert "Duplicate entry '1'" in job.dead_letters[0]["error"]
    assert [letter["offset"] for letter in job.dead_letters] == [2]
    assert stored_keys(oceanbase) == [1, 2, 3]


def test_statements_stay_under_the_packet_limit_and_a_row_beyond_it_is_bad(enrichd, kafka, oceanbase):
    job = SinkJob(enrichd, kafka, oceanbase, "id INT, v STRING", "id")
    job.topic = kafka.topic(config={"max.message.bytes": "20000000"})
    # Each quote takes two bytes in a statement, and the limit is 16 MiB.
    records = [{"id": key, "v": "'" * (8_500_000 if key == 5 else 300_000)} for key in range(40)]
    job.drain(records, *job.with_dead_letters)
    assert [(letter["offset"], "max_allowed_packet" in letter["error"]) for letter in job.dead_letters] == [(5, True)]
    assert oceanbase.sql("SELECT COUNT(*), SUM(LENGTH(v)) FROM t") == [(39, 39 * 300_000)]


def test_a_locked_row_is_waited_for(keyed, oceanbase):
    oceanbase.sql(CHECKED)
    job = keyed({"max-retries": 0}, source={"properties.session.timeout.ms": 4500})
    with oceanbase.connect() as other:
        other.begin()
        other.query("INSERT INTO t VALUES (1, 'other', 0)")
        job.send(good([1, 2]))
        daemon = job.start("--until-end")
        daemon.wait_for_log("stalled")
        assert job.committed == 0
        other.commit()
    daemon.wait(expect=0)
    assert oceanbase.sql("SELECT v FROM t") == [("ok",), ("ok",)]


@pytest.mark.parametrize(
    "partitioning",
    [
        "HASH (id) PARTITIONS 3",
        "RANGE (id) (PARTITION p0 VALUES LESS THAN (-5), PARTITION p1 VALUES LESS THAN (70), {last})",
        "RANGE (YEAR(d)) (PARTITION p0 VALUES LESS THAN (2001), PARTITION p1 VALUES LESS THAN (2003), {last})",
        "HASH (TO_DAYS(d)) PARTITIONS 3",
        "RANGE COLUMNS (d) (PARTITION p0 VALUES LESS THAN ('2001-06-01'), PARTITION p1 VALUES LESS THAN ('2003-01-01'),"
        " {last})",
        "LIST (id) (PARTITION p0 VALUES IN (-7, 3, 9), PARTITION p1 VALUES IN (4, 50), PARTITION p2 VALUES IN (DEFAULT))",
        "LIST COLUMNS (v) (PARTITION p0 VALUES IN ('a', 'b,'), PARTITION p1 VALUES IN ('c'), PARTITION p2 VALUES IN ('d'))",
    ],
    ids=lambda text: text.split(" (PARTITION")[0],
)
def test_each_statement_holds_the_rows_of_one_partition(enrichd, kafka, oceanbase, relay, partitioning):
    partitioning = partitioning.format(last="PARTITION p2 VALUES LESS THAN (MAXVALUE)")
    oceanbase.sql(f"CREATE TABLE t (id INT, v VARCHAR(5), d DATE, PRIMARY KEY (id, v, d)) PARTITION BY {partitioning}")
    tap, keys = relay(oceanbase.port), random.Random(2).sample(range(-200, 200), 400)
    options = {"url": oceanbase.url_at(tap.port), "partition.enabled": "true"}
    job = SinkJob(enrichd, kafka, oceanbase, "id INT, v STRING, d DATE", "id, v, d", options)
    job.drain([{"id": key, "v": ["a", "b,", "c", "d"][key % 4], "d": f"200{key % 5}-06-01"} for key in keys])

    home = {key: number for number in range(3) for key in stored_keys(oceanbase, f"PARTITION (p{number})")}
    statements = inserted_keys(tap)
    assert len(home) == sum(map(len, statements)) == 400 and len(statements) < 40
    assert {frozenset(home[key] for key in keys) for keys in statements} == {frozenset([n]) for n in range(3)}


def test_key_partitions_are_written_ungrouped_with_a_notice(keyed, oceanbase):
    oceanbase.sql("CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY KEY (id) PARTITIONS 3")
    assert "ungrouped" in keyed({"partition.enabled": "true"}).drain(good(range(9))).stderr
    assert oceanbase.count("t") == 9


def took_the_direct_path(oceanbase):
    return oceanbase.sql(
        "SELECT 1 FROM oceanbase.GV$OB_SSTABLES s JOIN oceanbase.__all_table t ON s.tablet_id = t.tablet_id"
        " JOIN oceanbase.__all_database d ON d.database_id = t.database_id"
        " WHERE d.database_name = %s AND s.table_type = 'DIRECT_LOAD_MEMTABLE'",
        [oceanbase.database],
    )


@pytest.mark.parametrize(
    ("action", "values", "duplicates"),
    [("REPLACE", [1, 3], []), ("IGNORE", [0, 2], []), ("STOP_ON_DUP", [0, 2], [0, 2])],
)
def test_direct_load_follows_its_dup_action(keyed, oceanbase, action, values, duplicates):
    oceanbase.sql("CREATE TABLE t (id INT PRIMARY KEY, v TEXT, n INT)")
    oceanbase.sql("INSERT INTO t VALUES (1, NULL, 0)")
    assert not took_the_direct_path(oceanbase)
    tuning = {"host": "127.0.0.1", "port": 2882, "parallel": 2, "timeout": "1h", "heartbeat-timeout": "20s"}
    job = keyed(DIRECT | {f"direct-load.{name}": value for name, value in (tuning | {"dup-action": action}).items()})
    job.drain([{"id": 1, "n": 1}, {"id": 2, "n": 2}, {"id": 2, "n": 3}, *good(range(3, 5000))], *job.with_dead_letters)

    assert took_the_direct_path(oceanbase)
    assert [n for (n,) in oceanbase.sql("SELECT n FROM t WHERE id < 3 ORDER BY id")] == values
    assert [letter["offset"] for letter in job.dead_letters] == duplicates
    assert (oceanbase.count("t"), job.committed) == (4999, 5000)


def test_direct_load_keeps_equal_rows_in_a_table_without_a_key(enrichd, kafka, oceanbase):
    SinkJob(enrichd, kafka, oceanbase, "v STRING", options=DIRECT).drain([{"v": ""}, {"v": None}] * 3)
    assert took_the_direct_path(oceanbase)
    assert oceanbase.sql("SELECT v, COUNT(*) FROM t GROUP BY v ORDER BY v") == [(None, 3), ("", 3)]


def test_max_error_rows_lets_that_many_rows_become_dead_letters(keyed, oceanbase):
    oceanbase.sql("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(5), n INT)")
    job = keyed(DIRECT | {"direct-load.max-error-rows": 2})
    records = [*good(range(100)), *({"id": key, "v": "toolong"} for key in range(100, 103))]
    assert "max-error-rows" in job.drain(records, *job.with_dead_letters, expect=1).stderr
    assert (oceanbase.count("t"), job.committed, job.dead_letters) == (0, 0, [])

    job.options["direct-load.max-error-rows"] = 3
    job.drain([], *job.with_dead_letters)
    assert (oceanbase.count("t"), [letter["offset"] for letter in job.dead_letters]) == (100, [100, 101, 102])


@pytest.mark.parametrize("obstacle", ["CHECK (n > 0)", "g INT AS (n + 1)"])
def test_direct_load_is_refused_where_the_server_would_fall_back(keyed, oceanbase, obstacle):
    oceanbase.sql(f"CREATE TABLE t (id INT PRIMARY KEY, v TEXT, n INT, {obstacle})")
    assert "cannot be written by direct load" in keyed(DIRECT).drain(good([1]), expect=2).stderr


def test_a_login_with_few_privileges_writes_and_is_told_once_about_the_memstore(keyed, oceanbase, undo):
    user = oceanbase.database
    oceanbase.sql(CHECKED)
    oceanbase.sql(f"CREATE USER {user} IDENTIFIED BY 'p@ss;w0rd'")
    undo.callback(oceanbase.sql, f"DROP USER {user}")
    oceanbase.sql(f"GRANT SELECT ON t TO {user}")
    job = keyed({"username": f"{user}@sys", "password": "wrong-one", "memstore-check.interval": "0"})
    job.send(good(range(5000)))
    assert "1045" in job.drain(expect=2).stderr
    job.options["password"] = "p@ss;w0rd"
    assert "INSERT command denied" in job.check("--connect", expect=2)

    oceanbase.sql(f"GRANT INSERT, UPDATE ON t TO {user}")
    assert job.drain().stderr.count("memstore cannot be checked") == 1
    assert oceanbase.count("t") == 5000


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"url": "jdbc:oceanbase:oracle://127.0.0.1/d"}, "Oracle-mode"),
        ({"url": "jdbc:mysql://127.0.0.1/"}, "schema-name"),
        ({"druid-properties": "maxActive"}, "name=value"),
        ({"memstore-check.threshold": "90"}, "up to 1"),
        (DIRECT | {"direct-load.dup-action": "STOP_ON_DUP"}, "dead-letter"),
        (DIRECT | {"direct-load.max-error-rows": 1}, "dead-letter"),
        ({"connector": "mysql-x", "sink.pre-sql": "TRUNCATE t"}, "yourself"),
    ],
)
def test_options_that_cannot_be_followed_are_refused_offline(keyed, options, said):
    assert said in keyed(options).check(expect=2)
