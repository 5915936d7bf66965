"""The checks of the start hold while the job runs, and a harmless change to the table stops nothing."""

from decimal import Decimal

import pytest

from support.changes import PipelineJob, canal_ddl, canal_insert
from support.sink_job import SinkJob

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, k VARCHAR(5), amount DECIMAL(10, 2), `at` DATETIME(3))"
COLUMNS = "id INT, k STRING, amount DECIMAL(12, 2), `at` TIMESTAMP(3)"
DIRECT = {"direct-load.enabled": "true"}


def record(key, **fields):
    return {"id": key, "k": "same", "amount": "1.55", "at": "2026-01-01 23:59:59.999"} | fields


@pytest.fixture
def running(enrichd, kafka, oceanbase):
    """A job that has written and committed one record."""

    def start(options):
        oceanbase.sql(TABLE)
        job = SinkJob(enrichd, kafka, oceanbase, COLUMNS, "id", {"buffer-flush.interval": "50ms", **options})
        job.send([record(1)])
        daemon = job.start(*job.with_dead_letters)
        daemon.wait_until(lambda: job.committed == 1)
        return job, daemon

    return start


@pytest.mark.parametrize(
    ("statements", "options", "said"),
    [
        (["ALTER TABLE t ADD UNIQUE KEY u (k)"], {}, "unique key u"),
        (["ALTER TABLE t MODIFY amount DECIMAL(10, 0)"], {}, "would change values"),
        (["ALTER TABLE t MODIFY amount DECIMAL(10, 0)"], DIRECT, "would change values"),
        (["ALTER TABLE t MODIFY `at` DATETIME"], {}, "would change values"),
        (["ALTER TABLE t MODIFY `at` TIMESTAMP(3) NULL"], {}, "start the job again"),
        (["CREATE TABLE n AS SELECT * FROM t", "RENAME TABLE t TO o, n TO t"], {}, "no unique key"),
        (["ALTER TABLE t DROP COLUMN k"], {}, "ADD COLUMN `k`"),
        (["CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.k = 'x'"], DIRECT, "TRIGGER"),
    ],
    ids=["unique", "scale", "scale under direct load", "fraction", "zone", "no key", "column", "trigger"],
)
def test_a_table_that_no_longer_fits_stops_the_job_before_a_row_is_written(
    running, oceanbase, statements, options, said
):
    job, daemon = running(options)
    for statement in statements:
        oceanbase.sql(statement)
    before = oceanbase.rows("t")
    job.send([record(1, amount="2.55"), record(2, amount="3.55")])
    assert said in daemon.wait(expect=2).stderr
    assert (oceanbase.rows("t"), job.committed, job.dead_letters) == (before, 1, [])


@pytest.mark.parametrize("options", [{}, DIRECT], ids=["statements", "direct load"])
def test_values_are_held_to_the_table_as_it_is_now(running, oceanbase, options):
    job, daemon = running(options)
    oceanbase.sql("ALTER TABLE t MODIFY k VARCHAR(20), MODIFY amount DECIMAL(14, 2)")
    oceanbase.sql("ALTER TABLE t ADD COLUMN note TEXT")
    oceanbase.sql("CREATE INDEX plain ON t (k)")
    job.send([record(2, k="much longer", amount="1234567890.12")])
    daemon.wait_until(lambda: job.committed == 2)
    assert oceanbase.sql("SELECT k, amount FROM t WHERE id = 2") == [("much longer", Decimal("1234567890.12"))]

    oceanbase.sql("ALTER TABLE t MODIFY k VARCHAR(11)")
    job.send([record(3, k="cut" + " " * 10), record(4)])
    daemon.wait_until(lambda: job.committed == 4)
    daemon.stop()
    assert [letter["offset"] for letter in job.dead_letters] == [2]
    assert oceanbase.sql("SELECT id FROM t ORDER BY id") == [(1,), (2,), (4,)]


def test_a_key_that_turns_case_blind_merges_no_rows(enrichd, kafka, oceanbase):
    job = SinkJob(enrichd, kafka, oceanbase, "k VARCHAR(9), n INT", "k", {"buffer-flush.interval": "50ms"})
    job.send([{"k": "a", "n": 1}])
    daemon = job.start()
    daemon.wait_until(lambda: job.committed == 1)
    oceanbase.sql("ALTER TABLE t MODIFY k VARCHAR(9) COLLATE utf8mb4_general_ci NOT NULL")
    job.send([{"k": "A", "n": 2}])
    daemon.wait(expect=3)
    assert oceanbase.sql("SELECT * FROM t") == [("a", 1)]


def test_a_moving_counter_is_no_change(enrichd, kafka, oceanbase):
    oceanbase.sql("CREATE TABLE t (id BIGINT AUTO_INCREMENT PRIMARY KEY)")
    job = SinkJob(enrichd, kafka, oceanbase, "id BIGINT", "id")
    assert "altered" not in job.drain([{"id": 10**power} for power in range(12)]).stderr
    assert oceanbase.count("t") == 12


def test_a_pipeline_follows_a_widened_table_and_stops_at_one_that_would_merge_rows(enrichd, kafka, oceanbase):
    oceanbase.sql("CREATE TABLE orders (id INT PRIMARY KEY, v VARCHAR(3))")
    job = PipelineJob(enrichd, kafka, oceanbase)
    job.produce(canal_insert({"id": 1, "v": "a"}))
    daemon = job.start()
    daemon.wait_until(job.is_done)
    oceanbase.sql("ALTER TABLE orders MODIFY v VARCHAR(20)")
    job.produce(canal_insert({"id": 2, "v": "longer"}))
    daemon.wait_until(job.is_done)
    oceanbase.sql("ALTER TABLE orders ADD UNIQUE KEY u (v)")
    job.produce(canal_insert({"id": 3, "v": "a"}))
    assert "DROP INDEX `u`" in daemon.wait(expect=2).stderr
    assert oceanbase.sql("SELECT * FROM orders ORDER BY id") == [(1, "a"), (2, "longer")] and not job.is_done()


def test_a_pipeline_without_ddl_creates_and_alters_nothing(enrichd, kafka, oceanbase):
    job = PipelineJob(enrichd, kafka, oceanbase)
    no_ddl = ("--set", "table.sink.sink.ddl=none")
    job.produce(canal_insert({"id": 1, "a": "x"}))
    assert "CREATE TABLE" in job.drain(*no_ddl, expect=2).stderr
    assert oceanbase.sql("SHOW TABLES") == []
    job.drain()
    job.produce(canal_ddl("ALTER TABLE orders RENAME COLUMN a TO b", time=1), canal_insert({"id": 2, "b": "y"}, time=2))
    assert "RENAME COLUMN `a` TO `b`" in job.drain(*no_ddl, expect=2).stderr
    oceanbase.sql("ALTER TABLE orders RENAME COLUMN a TO b")
    job.drain(*no_ddl)
    assert oceanbase.rows("orders") == [{"id": 1, "b": "x"}, {"id": 2, "b": "y"}]
