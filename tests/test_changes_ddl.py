"""The source's DDL in a pipeline. MySQL runs each statement too, and its tables are what the sink must hold."""

import pytest

from support.changes import PipelineJob, canal, canal_ddl, canal_insert, debezium

NOW = 1_700_000_000_000
START = "CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9))"
GHOST = [
    "CREATE TABLE _t_gho LIKE t",
    "ALTER TABLE _t_gho ADD m INT NOT NULL DEFAULT 5 AFTER a, CHANGE b z VARCHAR(20)",
]
MIGRATIONS = {
    "swap": [
        "ALTER TABLE t CHANGE a b VARCHAR(9), CHANGE b a VARCHAR(9)",
        "ALTER TABLE t RENAME COLUMN b TO a, RENAME COLUMN a TO b",
    ],
    "chain": ["ALTER TABLE t CHANGE a b VARCHAR(9), CHANGE b c VARCHAR(9)"],
    "name used again": [
        "ALTER TABLE t RENAME COLUMN a TO c",
        "ALTER TABLE t ADD a VARCHAR(9) AFTER id",
        "ALTER TABLE t DROP c",
    ],
    "drop and add": [
        "ALTER TABLE t DROP b",
        "ALTER TABLE t ADD b VARCHAR(9)",
        "ALTER TABLE t DROP a, ADD a INT DEFAULT -1",
    ],
    "rename onto a drop": ["ALTER TABLE t /*!50100 CHANGE b a VARCHAR(9), */ DROP a"],
    "defaults": [
        "ALTER TABLE t ADD c TEXT NOT NULL, ADD d DECIMAL(4, 2) DEFAULT 1.5 FIRST, ADD e ENUM('x', 'y') NOT NULL",
        r"ALTER TABLE t ADD f VARCHAR(9) DEFAULT 'it''s \\', ADD g BINARY(2) DEFAULT 'a', CHANGE c h TEXT",
    ],
    "wider and moved": ["ALTER TABLE t MODIFY a VARCHAR(40) AFTER b", "ALTER TABLE t MODIFY id BIGINT"],
    "renamed table": ["RENAME TABLE t TO u", "ALTER TABLE u CHANGE a c VARCHAR(9), RENAME v"],
    "swapped tables": ["CREATE TABLE u LIKE t", "RENAME TABLE t TO x, u TO t, x TO u"],
    "table made again": ["DROP TABLE t", "CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9))"],
    "gh-ost": [*GHOST, "copy", "RENAME TABLE t TO _t_del, _t_gho TO t", "DROP TABLE _t_del"],
}


class Source:
    """Queues Canal's events: the DDL in partition 0, and after each statement a row for each table and partition."""

    def __init__(self, mysql, partitions):
        self.mysql, self.queues, self.clock = mysql, [[] for _ in range(partitions)], 0

    def tables(self):
        return [name for (name,) in self.mysql.sql("SHOW TABLES")]

    def run(self, statement):
        self.clock += 1000
        if statement == "copy":
            return self.mysql.sql("DELETE FROM _t_gho", "INSERT INTO _t_gho (id, a, z) SELECT * FROM t")
        self.mysql.sql(statement)
        self.queues[0].append(canal_ddl(statement, table=statement.split()[2], time=self.clock))
        for table in self.tables():
            types = {name: written for name, written, *_ in self.mysql.sql(f"SHOW COLUMNS FROM {table}")}
            for queue in self.queues:
                self.clock += 1000
                key = self.clock // 1000
                row = {name: self.value(name, written, key) for name, written in types.items()}
                self.mysql.sql(f"INSERT INTO {table} VALUES {tuple(row.values())!r}")
                queue.append(canal("INSERT", types, row, table=table, time=self.clock))

    def value(self, name, written, key):
        fixed = {"enum": "y", "bina": "zz", "varc": f"{name}{key}"}
        return fixed.get(written[:4], key)

    def assert_copied(self, oceanbase):
        tables = [name for name in self.tables() if not name.startswith("_")]
        shown = [name for (name,) in oceanbase.sql("SHOW TABLES") if "__dropped_" not in name]
        assert sorted(shown) == ["_enrichd_columns", *tables]
        for table in tables:
            columns = ", ".join(name for name, *_ in self.mysql.sql(f"SHOW COLUMNS FROM {table}"))
            query = f"SELECT {columns} FROM {table} ORDER BY id"
            assert oceanbase.sql(query) == self.mysql.sql(query)


@pytest.fixture
def pipeline(enrichd, kafka, oceanbase):
    return lambda *arguments, **options: PipelineJob(enrichd, kafka, oceanbase, *arguments, **options)


@pytest.mark.parametrize("name", MIGRATIONS)
def test_the_copy_equals_its_source_with_a_partition_that_lags_and_after_a_replay(pipeline, mysql, oceanbase, name):
    source, job = Source(mysql, 2), pipeline(2)
    for statement in [START, *MIGRATIONS[name]]:
        source.run(statement)
    for partition, queue in enumerate(source.queues):
        job.produce(*queue, partition=partition)
        job.drain()
    source.assert_copied(oceanbase)
    assert " ran " not in job.replay().stderr
    source.assert_copied(oceanbase)


def test_a_row_that_overtakes_a_swap_waits_for_it(pipeline, oceanbase):
    job = pipeline(2)
    job.produce(canal_insert({"id": 1, "a": "A1", "b": "B1"}))
    daemon = job.start()
    daemon.wait_until(job.is_done)
    job.produce(canal_insert({"id": 2, "b": "A2", "a": "B2"}), partition=1)
    daemon.wait_for_log("another order")
    job.produce(canal_ddl("ALTER TABLE orders RENAME COLUMN a TO b, RENAME COLUMN b TO a"))
    daemon.wait_until(job.is_done)
    assert oceanbase.sql("SELECT b, a FROM orders ORDER BY id") == [("A1", "B1"), ("A2", "B2")]


def test_a_row_that_has_overtaken_the_reuse_of_a_name_stops_the_pipeline_until_a_replay(pipeline, enrichd, oceanbase):
    job = pipeline(2)
    job.produce(canal_insert({"id": 1, "a": "old"}, time=NOW + 100_000))
    job.produce(canal_insert({"id": 2, "a": "new"}, time=NOW + 400_000), partition=1)
    job.drain()
    job.produce(canal_ddl("ALTER TABLE orders DROP a", time=NOW + 200_000))
    job.produce(canal_ddl("ALTER TABLE orders ADD a VARCHAR(20)", time=NOW + 300_000))
    job.drain(expect=2)
    log = job.drain(expect=2).stderr
    enrichd.run("offsets", job.path, "--to", log.split("--to ")[1].split("`")[0])
    oceanbase.sql(log.rsplit("run: ", 1)[1].splitlines()[0])
    job.drain()
    assert oceanbase.rows("orders") == [{"id": 1, "a": None}, {"id": 2, "a": "new"}]
    aside = next(name for name, *_ in oceanbase.sql("SHOW COLUMNS FROM orders") if name.startswith("a__dropped_"))
    assert oceanbase.sql(f"SELECT {aside} FROM orders WHERE id = 1") == [("old",)]
    # The same second as the statement, and another partition.
    job.produce(canal_ddl("ALTER TABLE orders DROP a, ADD a VARCHAR(20)", time=NOW + 500_000))
    job.drain()
    job.produce(canal_insert({"id": 3, "a": "which"}, time=NOW + 500_000), partition=1)
    assert "which came first" in job.drain(expect=3).stderr


@pytest.mark.parametrize(("value", "code"), [(7, 0), (None, 2)])
def test_a_default_is_given_to_earlier_rows_after_a_row_has_overtaken_it(pipeline, oceanbase, value, code):
    job = pipeline(2)
    job.produce(canal_insert({"id": 1}))
    job.drain()
    job.produce(canal("INSERT", {"id": "int", "c": "int"}, {"id": 2, "c": value}), partition=1)
    job.drain()
    job.produce(canal_ddl("ALTER TABLE orders ADD c INT DEFAULT 5"))
    job.drain(expect=code)
    assert oceanbase.sql("SELECT c FROM orders ORDER BY id") == [(None if code else 5,), (value,)]


def test_a_value_that_the_statement_does_not_tell_stops_the_pipeline_until_the_sink_has_it(pipeline, oceanbase):
    job = pipeline()
    job.produce(canal_insert({"id": 1}), canal_ddl("ALTER TABLE orders ADD twice INT AS (id * 2)"))
    job.produce(canal_insert({"id": 2, "twice": 4}))
    assert "does not say which" in job.drain(expect=2).stderr
    oceanbase.sql("ALTER TABLE orders ADD twice INT AS (id * 2)")
    job.drain()
    assert oceanbase.sql("SELECT twice FROM orders ORDER BY id") == [(2,), (4,)]


def test_shards_swap_their_columns_one_after_the_other(pipeline, oceanbase):
    job, swap = pipeline(sink={"table-name": "merged"}), "ALTER TABLE x RENAME COLUMN a TO b, RENAME COLUMN b TO a"
    job.produce(*(canal_insert({"id": key, "a": "first", "b": "second"}, table=f"s{key}") for key in [1, 2]))
    job.produce(canal_ddl(swap, table="s1"), canal_insert({"id": 3, "a": "first", "b": "second"}, table="s2"))
    job.produce(canal_ddl(swap, table="s2"), canal_insert({"id": 4, "b": "first", "a": "second"}, table="s2"))
    job.drain()
    assert oceanbase.sql("SELECT b, a FROM merged") == [("first", "second")] * 4


def test_a_table_is_known_in_any_letter_case_and_two_such_tables_are_never_merged(pipeline, oceanbase):
    job = pipeline()
    job.produce(
        canal_insert({"id": 1, "a": "x"}), canal_ddl("ALTER TABLE ORDERS CHANGE a z VARCHAR(20)", table="ORDERS")
    )
    job.produce(canal_insert({"id": 2, "z": "y"}), canal_insert({"id": 1, "z": "twin"}, table="Orders"))
    assert "lower_case_table_names" in job.drain(expect=2).stderr
    assert oceanbase.rows("orders") == [{"id": 1, "z": "x"}, {"id": 2, "z": "y"}]


@pytest.mark.parametrize(
    ("behavior", "lists", "expected"),
    [
        ("lenient", {}, [{"id": 1, "b": "x", "gone": 1, "c": 5}, {"id": 2, "b": "y", "gone": None, "c": 6}]),
        ("evolve", {}, [{"id": 2, "b": "y", "c": 6}]),
        (
            "try_evolve",
            {"exclude.schema.changes": ["truncate", "add.column"]},
            [{"id": 1, "b": "x"}, {"id": 2, "b": "y"}],
        ),
        (
            "LENIENT",
            {"include.schema.changes": ["column", "truncate.table"]},
            [{"id": 2, "b": "y", "gone": None, "c": 6}],
        ),
        ("ignore", {}, [{"id": 1, "a": "x", "gone": 1}, {"id": 2, "a": None, "gone": None}]),
        ("exception", {}, [{"id": 1, "a": "x", "gone": 1}]),
    ],
)
def test_the_behavior_and_the_lists_choose_what_is_applied(pipeline, oceanbase, behavior, lists, expected):
    job = pipeline(sink=lists, pipeline={"schema.change.behavior": behavior})
    job.produce(canal_insert({"id": 1, "a": "x", "gone": 1}), canal_ddl("TRUNCATE TABLE orders"))
    job.produce(canal_ddl("ALTER TABLE orders DROP gone, RENAME COLUMN a TO b, ADD c INT DEFAULT 5"))
    job.produce(canal_insert({"id": 2, "b": "y", "c": 6}))
    job.drain(expect=2 if behavior == "exception" else 0)
    assert oceanbase.rows("orders") == expected
    if behavior != "exception":
        job.replay()
        assert oceanbase.rows("orders") == expected


def test_evolve_drops_a_table_but_not_for_a_snapshot_or_for_one_of_its_shards(pipeline, oceanbase):
    routes = [{"source-table": r"shop.s\d", "sink-table": "merged"}]
    job = pipeline(source={"format": "debezium-json"}, route=routes, pipeline={"schema.change.behavior": "evolve"})
    rows = enumerate(["s1", "s2", "kept", "lost"])
    job.produce_pairs(
        ('{"id": 0}', debezium("c", {"id": "int32"}, after={"id": key}, table=name)) for key, name in rows
    )
    for table, snapshot in [("s1", "false"), ("kept", "true"), ("lost", "false")]:
        job.produce({"source": {"db": "shop", "table": table, "snapshot": snapshot}, "ddl": f"DROP TABLE {table}"})
    job.drain()
    assert [oceanbase.count(name) for name in ["merged", "kept"]] == [2, 1] and ("lost",) not in oceanbase.sql(
        "SHOW TABLES"
    )
