"""A running daemon, while its lookup table changes, vanishes or cannot be reached."""

import signal
import time

import pytest

from support.lookups import MODES, Stream
from support.services import sql_options

ROWS = [(key, key * 10) for key in range(300)]


@pytest.fixture
def table(db2):
    return db2.table("K INT PRIMARY KEY, V INT", ROWS)


@pytest.fixture
def wire(db2, relay):
    return relay(db2.port)


@pytest.fixture
def stream(enrichd, kafka, db2, table, wire):
    def start(mode, hint="", **options):
        options = {"lookup.cache-type": mode} | {f"lookup.{name}": value for name, value in options.items()}
        return Stream(enrichd, kafka, "'connector' = 'db2-x', " + db2.options(table, wire.port), options, hint)

    return start


def disturb(running, wire, fault):
    """Breaks the wire in mid-stream, and checks that the job waits, and then gives every row."""
    running.send(*range(100))
    running.values()
    if fault == "cut":
        wire.refusing = True
        wire.cut()
    else:
        wire.freeze()
    running.send(*range(100, 200))
    running.wait_for_stall()
    written = len(running.daemon.rows)
    running.send(*range(200, 300))
    assert running.kafka.committed(running.group, running.topic).get(0, 0) <= len(running.daemon.rows) == written
    wire.refusing = False
    wire.cut()
    wire.thaw()
    assert running.values() == [value for _, value in ROWS]
    running.wait_until(lambda: "lookup side" not in running.page("readyz"))
    running.daemon.stop()
    assert running.kafka.committed(running.group, running.topic) == {0: len(ROWS)}


@pytest.mark.parametrize("fault", ["cut", "freeze"])
@pytest.mark.parametrize("mode", MODES)
def test_db2_going_away_in_mid_stream_gives_no_null_row_and_loses_none(stream, wire, mode, fault):
    period = {"cache-period": "700ms"} if mode == "ALL" else {}
    disturb(stream(mode, timeout="2s", **{"max-retries": 0}, **period), wire, fault)


@pytest.mark.parametrize("fault", ["cut", "freeze"])
def test_oceanbase_going_away_in_mid_stream_gives_no_null_row_and_loses_none(enrichd, kafka, oceanbase, relay, fault):
    oceanbase.sql("CREATE TABLE t (k INT PRIMARY KEY, v INT)")
    oceanbase.sql(f"INSERT INTO t VALUES {', '.join(['%s'] * len(ROWS))}", ROWS)
    wire = relay(oceanbase.port)
    table = "'connector' = 'jdbc', " + oceanbase.options("t", wire.port)
    disturb(Stream(enrichd, kafka, table, {"lookup.timeout": "2s", "lookup.max-retries": 0}), wire, fault)


def test_a_connection_that_never_answers_again_is_replaced(stream, wire):
    running = stream("NONE", timeout="2s")
    assert running.ask(1) == 10
    wire.strand()
    assert running.ask(2) == 20
    assert "no answer within lookup.timeout" in running.daemon.stderr
    running.daemon.stop()


def test_a_database_that_is_away_at_start_is_waited_for(stream, wire):
    wire.refusing = True
    running = stream("ALL", **{"max-retries": 0})
    running.send(7)
    running.daemon.wait_for_log("stalled")
    wire.refusing = False
    assert running.values() == [70]


def test_none_sees_an_update_at_once_even_after_its_idle_connection_was_closed(stream, db2, table, wire):
    running = stream("NONE")
    assert running.ask(1) == 10
    db2.sql(f"UPDATE {table} SET V = 11 WHERE K = 1")
    wire.cut()
    assert running.ask(1) == 11


def test_lru_remembers_rows_and_misses_until_sighup(stream, db2, table):
    running = stream("LRU", **{"cache.ttl": "1h"})
    assert (running.ask(1), running.ask(-1)) == (10, None)
    db2.sql(f"UPDATE {table} SET V = 11 WHERE K = 1", f"INSERT INTO {table} VALUES (-1, -10)")
    assert (running.ask(1), running.ask(-1)) == (10, None)
    assert [running.metric(f"lookup_{name}_total") for name in ("hits", "misses", "unmatched")] == [2, 2, 2]
    running.daemon.signal(signal.SIGHUP)
    running.wait_until(lambda: running.metric("lookup_cache_rows") == 0)
    assert (running.ask(1), running.ask(-1)) == (11, -10)


def test_lru_never_gives_an_answer_older_than_its_ttl(stream, db2, table):
    running = stream("LRU", **{"cache.ttl": "500"})
    assert running.ask(1) == 10
    db2.sql(f"UPDATE {table} SET V = 11 WHERE K = 1")
    time.sleep(0.5)
    assert running.ask(1) == 11


def test_all_sees_an_update_after_its_period(stream, db2, table):
    running = stream("ALL", **{"cache-period": "500"})
    assert running.ask(1) == 10
    db2.sql(f"UPDATE {table} SET V = 11 WHERE K = 1")
    running.wait_until(lambda: running.ask(1) == 11)


def test_all_keeps_its_rows_through_a_nightly_truncate_and_load(stream, db2, table):
    running = stream("ALL", **{"settle-time": "1s"})
    assert running.ask(1) == 10
    db2.sql(f"DELETE FROM {table}")
    running.daemon.signal(signal.SIGHUP)
    running.daemon.wait_for_log("had 300 rows and is now empty")
    db2.sql(f"DROP TABLE {table}")
    running.daemon.wait_for_log("cannot read")
    assert running.ask(1) == 10
    assert running.metric("lookup_reload_failures_total") >= 2 and running.metric("lookup_cache_rows") == 300
    db2.sql(f"CREATE TABLE {table} (K INT, V INT)", f"INSERT INTO {table} VALUES (1, 11)")
    running.wait_until(lambda: running.metric("lookup_cache_rows") == 1)
    assert (running.ask(1), running.ask(2)) == (11, None)


def test_all_keeps_its_rows_while_the_table_is_half_filled(stream, db2, table):
    running = stream("ALL")
    assert running.ask(299) == 2990
    db2.sql(f"DELETE FROM {table} WHERE K >= 10")
    running.daemon.signal(signal.SIGHUP)
    running.daemon.wait_for_log("rows=10 rows_before=300")
    db2.insert(table, [(key, -key) for key in range(10, 290)])
    running.daemon.wait_for_log("rows=290 rows_before=300")
    assert running.ask(299) == 2990
    db2.insert(table, [(key, -key) for key in range(290, 300)])
    running.wait_until(lambda: running.ask(299) == -299)


def test_all_takes_a_smaller_table_that_stands_still_and_soon_looks_again(stream, db2, table):
    running = stream("ALL", **{"settle-time": "500ms"})
    assert running.ask(299) == 2990
    db2.sql(f"DELETE FROM {table} WHERE K >= 10")
    running.daemon.signal(signal.SIGHUP)
    running.wait_until(lambda: running.ask(299) is None)
    db2.insert(table, [(299, 1)])
    running.wait_until(lambda: running.ask(299) == 1)


def test_a_file_is_reloaded_unless_it_is_half_written_and_may_be_allowed_to_be_empty(enrichd, kafka):
    path = enrichd.file([{"K": 1, "V": 10}], "side.jsonl")
    table = sql_options({"connector": "filesystem", "path": path, "lookup.allow-empty-reload": "true"})
    running = Stream(enrichd, kafka, table, {})
    assert running.ask(1) == 10
    path.write_text('{"K": 1, "V": 11}\n{"K": 2,')
    running.daemon.signal(signal.SIGHUP)
    running.daemon.wait_for_log("side.jsonl line 2")
    assert running.ask(1) == 10
    path.write_text("")
    running.wait_until(lambda: running.ask(1) is None)


def test_the_lookup_hint_waits_for_a_row_that_arrives_after_its_event(stream, db2, table):
    hint = "'table'='s', 'retry-predicate'='lookup_miss', 'retry-strategy'='fixed_delay'"
    running = stream("LRU", f"/*+ LOOKUP({hint}, 'fixed-delay'='100ms', 'max-attempts'='900') */")
    running.send(1, -1, 2)
    running.wait_until(lambda: running.metric("lookup_misses_total") >= 6)
    db2.insert(table, [(-1, -10)])
    assert running.values() == [10, -10, 20]


def test_a_load_that_is_cut_in_the_middle_starts_again_and_never_gives_a_part(enrichd, kafka, db2, table, wire):
    view = f"{table}_SQUARED"
    db2.sql(f"CREATE VIEW {view} AS SELECT A.K * 300 + B.K AS K, B.V FROM {table} A, {table} B")
    try:
        wire.delay = 0.1
        running = Stream(
            enrichd, kafka, "'connector' = 'db2-x', " + db2.options(view, wire.port), {"lookup.cache-type": "ALL"}
        )
        running.wait_until(lambda: running.metric("lookup_loading_rows") > 0)
        wire.cut()
        wire.delay = 0
        running.send(1, 89_999)
        assert running.values() == [10, 2990]
        assert "trying again" in running.daemon.stderr and running.metric("lookup_cache_rows") == 90_000
    finally:
        db2.sql(f"DROP VIEW {view}")
