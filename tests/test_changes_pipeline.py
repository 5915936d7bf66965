"""A pipeline file: tables made from their events, and columns that are added, renamed, dropped and changed."""

import json
import re

import pytest

from support.changes import PipelineJob, canal, canal_ddl, canal_insert, captured
from support.services import ROOT

EXAMPLE = ROOT / "config/change-pipeline.yaml"
RENAME = canal_ddl("ALTER TABLE orders RENAME COLUMN a TO b")


@pytest.fixture
def pipeline(enrichd, kafka, oceanbase):
    return lambda *arguments, **options: PipelineJob(enrichd, kafka, oceanbase, *arguments, **options)


def test_the_example_routes_its_tables_in_a_trial(enrichd):
    events = [value for _, value in captured("canal", "orders", "scratch")]
    rows = enrichd.try_job(EXAMPLE, events).rows
    assert {row["rowTable"] for row in rows} == {"warehouse.shop_orders"}
    assert rows[-1] == {"rowTable": "warehouse.shop_orders", "id": 5, "product": "box", "price": 3, "remark": "last"}
    assert r"shop.\.* → warehouse.shop_<>" in enrichd.run("check", EXAMPLE).stdout


def test_layers_apply_to_the_source_and_the_sink(enrichd):
    env = {"ENRICHD_TABLE__SOURCE__TABLES": "other.t", "OCEANBASE_PASSWORD": "0071#x"}
    shown = enrichd.run("check", EXAMPLE, "--set", "table.sink.connector=print", env=env)
    assert "reads other.t" in shown.stdout and "prints +I" in shown.stdout
    assert "0071" not in shown.stdout + shown.stderr


@pytest.mark.parametrize(
    ("written", "wrong", "message"),
    [
        ("type: kafka", "type: postgres", "a source can use kafka"),
        ("canal-json", "json", "reads canal-json or debezium-json"),
        ("type: oceanbase", "type: oceanbase\n  direct-load.enabled: true", "direct load cannot"),
        ("route:", "routes:", "did you mean `route`"),
        ("parallelism", "paralelism", "did you mean `parallelism`"),
        ("topic:", "topik:", "did you mean `topic`"),
        ("shop.scratch", "shop.*", "is not a valid pattern"),
        ("  format:", "  topic: again\n  format:", "duplicate"),
    ],
)
def test_a_wrong_pipeline_file_is_refused_with_the_cause(enrichd, written, wrong, message):
    job = enrichd.job("\ufeff" + EXAMPLE.read_text().replace(written, wrong).replace("\n", "\r\n"), ".YML")
    assert message in enrichd.run("check", job, expect=2).stderr


def test_routes_merge_and_copy_tables_and_the_rest_keep_their_names(pipeline, oceanbase):
    routes = [
        {"source-table": r"shop.orders_\d", "sink-table": f"{oceanbase.database}.merged"},
        {"source-table": "shop.orders_1", "sink-table": "copy_of_<>", "replace-symbol": "<>"},
    ]
    job = pipeline(source={"tables": r"shop.orders\.*, shop.we`ird"}, route=routes)
    names = ["orders_1", "orders_2", "we`ird", "users"]
    job.produce(*(canal_insert({"id": number, "a": name}, table=name) for number, name in enumerate(names)))
    # One shard is renamed before the other.
    job.produce(RENAME | {"table": "orders_1"}, canal_insert({"id": 7, "a": "late"}, table="orders_2"))
    job.produce(RENAME | {"table": "orders_2"}, canal_insert({"id": 8, "b": "new"}, table="orders_2"))
    job.drain()
    assert sorted(oceanbase.sql("SHOW TABLES")) == [
        ("_enrichd_columns",),
        ("copy_of_orders_1",),
        ("merged",),
        ("we`ird",),
    ]
    assert [row["b"] for row in oceanbase.rows("merged")] == ["orders_1", "orders_2", "late", "new"]
    assert oceanbase.rows("copy_of_orders_1") == [{"id": 0, "b": "orders_1"}]


def test_tables_share_connections_and_a_change_concerns_only_its_own(pipeline, oceanbase, relay):
    tables, watched = [f"t{number}" for number in range(6)], relay(oceanbase.port)
    job = pipeline(sink={"url": oceanbase.url_at(watched.port)})
    job.produce(*(canal_insert({"id": 1}, table=table) for table in tables))
    daemon = job.start()
    daemon.wait_until(job.is_done)
    before = len(watched.sent)
    job.produce(canal_ddl("ALTER TABLE t0 ADD b INT", table="t0"), canal_insert({"id": 2, "b": 2}, table="t0"))
    job.produce(*(canal_insert({"id": 2}, table=table) for table in tables[1:]))
    daemon.wait_until(job.is_done)
    assert set(re.findall(rb"SHOW FULL COLUMNS FROM \S+\.`(\w+)`", watched.sent[before:])) == {b"t0"}
    # The start, the worker and the writer's connections.
    assert watched.sent.count(b"SET NAMES") <= 2 + 2 + 2 + 4
    assert oceanbase.rows("t0") == [{"id": 1, "b": None}, {"id": 2, "b": 2}]


def test_a_partition_waits_for_the_rename_while_the_others_flow(pipeline, oceanbase):
    job = pipeline(2)
    job.produce(canal_insert({"id": 0, "a": "first"}))
    daemon = job.start()
    daemon.wait_until(lambda: oceanbase.count("orders") == 1)
    # More than the daemon may hold in flight.
    padding = {"padding": "x" * 4000}
    job.produce(*(canal_insert({"id": key, "b": "new"}) | padding for key in range(10, 4010)), partition=1)
    daemon.wait_for_log("has `b` in place of `a`")
    job.produce(canal_insert({"id": 1, "a": "second"}))
    daemon.wait_until(lambda: job.committed() == {0: 2, 1: 0})
    assert oceanbase.rows("orders") == [{"id": 0, "a": "first"}, {"id": 1, "a": "second"}]
    job.produce(RENAME)
    daemon.wait_until(job.is_done)
    assert oceanbase.sql("SELECT b, COUNT(*) FROM orders GROUP BY b ORDER BY b") == [
        ("first", 1),
        ("new", 4000),
        ("second", 1),
    ]


@pytest.mark.parametrize("partition", [2, 0], ids=["beside the DDL", "in front of the DDL"])
def test_a_table_made_from_the_new_shape_takes_old_rows_under_the_new_name(pipeline, oceanbase, partition):
    job = pipeline(3)
    job.produce(canal_insert({"id": 1, "b": "new"}), partition=1)
    job.drain()
    # More than one fetch brings.
    job.produce(*[canal_insert({"id": 2, "a": "old"}) | {"padding": "x" * 4000}] * 3000, partition=partition)
    job.produce(RENAME)
    job.drain()
    assert oceanbase.rows("orders") == [{"id": 1, "b": "new"}, {"id": 2, "b": "old"}]


def test_a_name_that_is_used_again_is_another_column(pipeline, oceanbase):
    job = pipeline(3)
    job.produce(canal_insert({"id": 0, "a": "first"}))
    daemon = job.start()
    daemon.wait_until(job.is_done)
    job.produce(canal_insert({"id": 1, "b": "moved", "a": "fresh"}), partition=1)
    daemon.wait_for_log("in the middle")
    job.produce(RENAME, canal_ddl("ALTER TABLE orders ADD a VARCHAR(20)"))
    daemon.wait_until(job.is_done)
    job.produce(canal_insert({"id": 2, "a": "late"}), partition=2)
    daemon.wait_until(job.is_done)
    expected = [(0, "first", None), (1, "moved", "fresh"), (2, "late", None)]
    assert oceanbase.sql("SELECT id, b, a FROM orders ORDER BY id") == expected
    job.replay()
    assert oceanbase.sql("SELECT * FROM orders ORDER BY id") == expected


def test_a_column_in_the_middle_without_ddl_stops_the_daemon_until_it_is_declared(pipeline, oceanbase):
    job = pipeline(source={"schema-change.timeout": "1s"})
    job.produce(canal_insert({"id": 1, "a": "old"}), canal_insert({"id": 2, "b": "inside", "a": "new"}))
    assert "`renamed-columns` to shop.orders.:b" in job.drain(expect=1).stderr
    assert oceanbase.rows("orders") == [{"id": 1, "a": "old"}]
    job.drain("--set", "table.sink.renamed-columns=shop.orders.:b")
    assert oceanbase.rows("orders") == [{"id": 1, "a": "old", "b": None}, {"id": 2, "a": "new", "b": "inside"}]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("shop.orders.a:b", [{"id": 1, "b": "old"}, {"id": 2, "b": "new"}]),
        ("orders.a:", [{"id": 1, "a": "old", "b": None}, {"id": 2, "a": None, "b": "new"}]),
    ],
)
def test_a_vanished_column_without_ddl_stops_the_daemon_until_it_is_declared(pipeline, oceanbase, declared, expected):
    job = pipeline(source={"schema-change.timeout": "1s"})
    job.produce(canal_insert({"id": 1, "a": "old"}), canal_insert({"id": 2, "b": "new"}))
    assert "`renamed-columns` to shop.orders.a:b" in job.drain(expect=1).stderr
    assert (job.committed(), oceanbase.rows("orders")) == ({0: 1}, [{"id": 1, "a": "old"}])
    job.drain("--set", f"table.sink.renamed-columns={declared}")
    job.replay()
    assert oceanbase.rows("orders") == expected


def test_a_rename_that_was_recorded_and_not_run_is_finished_by_the_next_copy(pipeline, oceanbase):
    job = pipeline()
    job.produce(canal_insert({"id": 1, "a": "old"}), RENAME)
    job.drain()
    oceanbase.sql("ALTER TABLE orders RENAME COLUMN b TO a")
    job.produce(canal_insert({"id": 2, "b": "new"}))
    job.drain()
    assert oceanbase.rows("orders") == [{"id": 1, "b": "old"}, {"id": 2, "b": "new"}]


def test_drops_and_truncates_are_logged_and_not_applied(pipeline, oceanbase):
    job = pipeline()
    statements = ["ALTER TABLE orders DROP a, ADD c DATE", "TRUNCATE TABLE orders", "DROP TABLE `orders`"]
    job.produce(canal_insert({"id": 1, "a": "kept"}), *map(canal_ddl, statements))
    job.produce(canal_ddl("DROP DATABASE shop", table=""))
    log = job.drain().stderr
    assert "DROP DATABASE on shop" in log
    assert all(f"{what} on shop.orders is not applied" in log for what in ["DROP COLUMN `a`", "TRUNCATE", "DROP TABLE"])
    assert oceanbase.rows("orders") == [{"id": 1, "a": "kept", "c": None}]


def test_bad_events_are_set_aside_and_the_stream_goes_on(pipeline, enrichd, oceanbase):
    job, types = pipeline(), {"id": "int"}
    bad = {
        "not valid JSON": "{",
        "cannot hold": canal("INSERT", types, {"id": "x"}),
        "no `mysqlType`": canal_insert({"id": 1}) | {"mysqlType": None},
        "enrichd's own": canal_insert({"id": 1}, table="_enrichd_columns"),
    }
    job.produce(*bad.values(), None, canal("INSERT", types, {"id": 9}))
    job.drain("--dead-letter", "letters.jsonl")
    errors = [json.loads(line)["error"] for line in (enrichd.folder / "letters.jsonl").read_text().splitlines()]
    assert all(cause in error for cause, error in zip(bad, errors, strict=True)), errors
    assert oceanbase.rows("orders") == [{"id": 9}]


def test_debeziums_rename_can_be_declared_where_its_ddl_is_not_read(pipeline, oceanbase):
    job = pipeline(source={"format": "debezium-json"}, sink={"renamed-columns": "item:product, orders.note:remark"})
    job.produce_pairs(pair for pair in captured("debezium", "orders") if '"ddl"' not in (pair[1] or ""))
    job.drain()
    assert oceanbase.sql("SELECT id, product, remark FROM orders WHERE id < 5 ORDER BY id") == [
        (2, "ink", "old"),
        (4, "cap", "new"),
    ]
