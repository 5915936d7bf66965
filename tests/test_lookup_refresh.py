"""A cache that finds changed rows by a column."""

import pytest

from support.lookups import Stream, job, settings

OPTIONS = {"lookup.refresh.column": "changed", "lookup.refresh.interval": "100ms", "lookup.recheck-delay": 0}


@pytest.fixture
def stream(enrichd, kafka, oceanbase):
    def start(mode, column, old, **options):
        oceanbase.sql(f"CREATE TABLE t (k INT PRIMARY KEY, v INT, changed {column}, KEY (changed))")
        oceanbase.sql("INSERT INTO t VALUES " + ", ".join(f"({key}, {key * 10}, {old})" for key in range(200)))
        table = "'connector' = 'jdbc', " + oceanbase.options("t")
        return Stream(enrichd, kafka, table, OPTIONS | {"lookup.cache-type": mode} | options)

    return start


@pytest.mark.parametrize("mode", ["LRU", "ALL"])
@pytest.mark.parametrize(
    ("column", "old", "earlier", "later"),
    [("TIMESTAMP NULL", "'2020-01-01'", "NOW() - INTERVAL 1 SECOND", "NOW()"), ("BIGINT", 1, 2, 3)],
    ids=["time", "number"],
)
def test_only_changed_rows_are_read_and_a_late_commit_is_found(stream, oceanbase, mode, column, old, earlier, later):
    running = stream(mode, column, old)
    running.wait_for(1, 2, 500, values=[10, 20, None])
    with oceanbase.connect() as connection, connection.cursor() as cursor:
        connection.begin()
        cursor.execute(f"UPDATE t SET v = 11, changed = {earlier} WHERE k = 1")
        oceanbase.sql(f"INSERT INTO t VALUES (500, 5, {later})")
        running.wait_for(1, 500, values=[10, 5])
        connection.commit()
    running.wait_for(1, values=[11])
    # A second change that leaves the version as it is, as within one second.
    oceanbase.sql("UPDATE t SET v = 12 WHERE k = 1")
    running.wait_for(1, 2, values=[12, 20])
    assert running.metric("lookup_changes_total") == 3
    assert running.daemon.stop().stderr.count("loaded") == (mode == "ALL")


def test_a_row_from_the_future_hides_no_change_and_the_reload_finds_a_delete(stream, oceanbase):
    running = stream("ALL", "TIMESTAMP NULL", "'2037-01-01'", **{"lookup.cache-period": "3s"})
    assert running.ask(1) == 10
    oceanbase.sql("UPDATE t SET v = 11, changed = NOW() WHERE k = 1")
    oceanbase.sql("DELETE FROM t WHERE k = 2")
    running.wait_until(lambda: running.metric("lookup_changes_total") == 1)
    running.wait_for(1, 2, values=[11, None])


def test_db2_rows_grow_stale_while_it_is_away(enrichd, kafka, db2, relay):
    table = db2.table("K INT PRIMARY KEY, V INT, CHANGED TIMESTAMP", ["1, 10, CURRENT_TIMESTAMP"])
    wire = relay(db2.port)
    options = OPTIONS | {"lookup.cache-type": "ALL", "lookup.max-staleness": "2s"}
    running = Stream(enrichd, kafka, "'connector' = 'db2-x', " + db2.options(table, wire.port), options)
    assert running.ask(1) == 10
    wire.refusing = True
    wire.cut()
    running.wait_for_stall()
    db2.sql(f"UPDATE {table} SET V = 11, CHANGED = CURRENT_TIMESTAMP")
    running.send(1)
    wire.refusing = False
    assert running.values() == [10, 11]


def test_a_hidden_column_is_found_and_an_unfit_one_is_refused(enrichd, mysql):
    mysql.sql(
        "CREATE TABLE t (k INT, v INT, name TEXT, changed TIMESTAMP INVISIBLE)", "INSERT INTO t VALUES (1, 2, '')"
    )
    url = f"jdbc:mysql://127.0.0.1:{mysql.port}/{mysql.database}"
    script = job(f"'connector' = 'mysql-x', 'url' = '{url}', 'table-name' = 't'", {"K": "INT"})

    def run(column, **options):
        login = {"username": mysql.user, "password": mysql.password, "lookup.refresh.column": column}
        return enrichd.try_job(script, [{"K": 1}], *settings(login), **options)

    assert run("changed").rows == [{"n": 0, "V": 2}]
    assert "must be a timestamp or an integer" in run("name", expect=2).stderr
    assert "did you mean `name`?" in run("nme", expect=2).stderr
