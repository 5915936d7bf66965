"""Different keys never share a row, unless the job or its change stream says that they do."""

import pytest

from support.services import sql_options
from support.sink_job import SinkJob

CASE_BLIND = "CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n INT)"
DIRECT = {"direct-load.enabled": "true"}


def numbered(keys):
    return [{"k": key, "n": number} for number, key in enumerate(keys)]


def event(kind, row, **more):
    return {"type": kind, "data": [row], "database": "d", "table": "t", "isDdl": False, **more}


@pytest.mark.parametrize(
    "options", [{}, {"connector": "mysql-x"}, DIRECT, DIRECT | {"direct-load.dup-action": "IGNORE"}], ids=str
)
def test_a_record_that_would_land_on_another_keys_row_is_bad(enrichd, kafka, oceanbase, options):
    oceanbase.sql(CASE_BLIND)
    oceanbase.sql("INSERT INTO t VALUES ('old', -1)")
    job = SinkJob(enrichd, kafka, oceanbase, "k STRING, n INT", "k", options)
    job.drain(numbered(["aB3x", "Ab3X", "é", "e", "😀", "🙂", "p", "p ", "OLD", "p"]), *job.with_dead_letters)
    assert sorted(letter["offset"] for letter in job.dead_letters) == [1, 3, 5, 7, 8]
    assert "sink.key-comparison" in job.dead_letters[0]["error"]
    last = 6 if "IGNORE" in options.values() else 9
    assert dict(oceanbase.sql("SELECT * FROM t")) == {"old": -1, "aB3x": 0, "é": 2, "😀": 4, "p": last}


@pytest.mark.parametrize(
    ("table", "other"),
    [
        ("(k CHAR(9), n INT, PRIMARY KEY (n, k))", "é "),
        ("(k VARCHAR(9) COLLATE utf8mb4_bin, n INT, UNIQUE (k, n))", "é "),
        ("(k VARCHAR(9) CHARACTER SET gbk, n INT, PRIMARY KEY (k, n)) PARTITION BY KEY (k) PARTITIONS 3", "é "),
    ],
    ids=["char", "nullable and padded", "gbk in partitions"],
)
def test_any_text_key_takes_its_own_repeats_and_no_others(enrichd, kafka, oceanbase, table, other):
    oceanbase.sql(f"CREATE TABLE t {table}")
    job = SinkJob(enrichd, kafka, oceanbase, "k STRING, n INT", "k, n")
    job.drain([{"k": key, "n": 1} for key in ("é", "é", other)], expect=3)
    assert (oceanbase.sql("SELECT * FROM t"), job.committed) == ([("é", 1)], 2)


def test_a_key_that_is_indexed_in_part_is_refused(enrichd, kafka, oceanbase):
    oceanbase.sql("CREATE TABLE t (k VARCHAR(9), n INT, UNIQUE (k(3)))")
    assert "in part" in SinkJob(enrichd, kafka, oceanbase, "k STRING, n INT", "k").drain(expect=2).stderr


def test_a_change_stream_keeps_the_tables_rule(enrichd, kafka, oceanbase):
    oceanbase.sql(CASE_BLIND)
    job = SinkJob(enrichd, kafka, oceanbase, "k STRING, n INT", "k", source={"format": "canal-json"})
    job.drain([event("INSERT", {"k": "a", "n": 1}), event("UPDATE", {"k": "A", "n": 2}, old=[{"n": 1}])])
    assert oceanbase.sql("SELECT n FROM t") == [(2,)]


@pytest.mark.parametrize("connector", ["oceanbase", "upsert-kafka"])
@pytest.mark.parametrize(
    ("key", "is_refused"),
    [
        ("email", True),
        ("CAST(id AS STRING)", True),
        ("CONCAT(shop, CAST(MOD(id, 10) AS STRING))", True),
        ("CONCAT_WS('-', shop, CAST(id AS STRING))", False),
    ],
)
def test_a_change_stream_needs_its_whole_key_in_the_sinks(enrichd, connector, key, is_refused):
    broker = {"topic": "t", "properties.bootstrap.servers": "127.0.0.1:1"}
    source = {"connector": "kafka", "format": "canal-json", "properties.group.id": "g", **broker}
    sink = {
        "oceanbase": {"url": "jdbc:mysql://127.0.0.1:1/d", "username": "u"},
        "upsert-kafka": broker | {"topic": "out", "key.format": "json", "value.format": "json"},
    }[connector]
    job = enrichd.job(f"""
        CREATE TABLE users (shop STRING, id INT, email STRING, PRIMARY KEY (shop, id) NOT ENFORCED)
        WITH ({sql_options(source)});
        CREATE TABLE sink (k STRING, id INT, PRIMARY KEY (k) NOT ENFORCED)
        WITH ({sql_options({"connector": connector, **sink})});
        INSERT INTO sink SELECT {key}, id FROM users;""")
    result = enrichd.run("check", job, expect=2 if is_refused else 0)
    assert ("lacks that column" in result.stderr) == is_refused
