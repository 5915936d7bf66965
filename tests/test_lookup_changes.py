"""A cache that follows a change topic."""

import signal
import threading

import pytest
from confluent_kafka.admin import NewPartitions

from support.lookups import ChangeTopic, Stream, job, settings

CACHES = ["LRU", "ALL"]


@pytest.fixture
def changes(kafka, undo):
    return ChangeTopic(kafka, undo)


@pytest.fixture
def wire(oceanbase, relay):
    oceanbase.sql("CREATE TABLE t (id INT PRIMARY KEY, k INT, v INT, KEY (k))")
    oceanbase.sql("INSERT INTO t VALUES " + ", ".join(f"({key}, {key}, {key * 10})" for key in range(20)))
    return relay(oceanbase.port)


@pytest.fixture
def stream(enrichd, kafka, oceanbase, wire, changes):
    def start(mode, declaration=None, **options):
        options = {"cache-type": mode, "changes": "changes", "recheck-delay": 0} | options
        options = {f"lookup.{name}": value for name, value in options.items()}
        table = "'connector' = 'jdbc', " + oceanbase.options("t", wire.port)
        return Stream(enrichd, kafka, table, options, more=declaration or changes.declaration())

    return start


class HeldAnswer:
    """Holds back the database's next answer that has this number in it, which the table has by then given."""

    def __init__(self, wire, number):
        self.is_held, self._released = threading.Event(), threading.Event()

        def hold(data):
            if number.to_bytes(4, "little") in data and not self.is_held.is_set():
                self.is_held.set()
                self._released.wait(90)
            return data

        wire.rewrite = hold

    def release(self):
        self._released.set()


@pytest.mark.parametrize("mode", CACHES)
def test_each_kind_of_change_shows_and_no_other_key_is_asked_for(stream, oceanbase, changes, mode):
    running = stream(mode)
    keys = [1, 2, 3, 4, 100, 300]
    running.wait_for(*keys, values=[10, 20, 30, 40, None, None])
    asked = running.metric("lookup_misses_total")
    for statement, before, after in [
        ("UPDATE t SET v = 11 WHERE id = 1", (1, 10), (1, 11)),
        ("DELETE FROM t WHERE id = 2", (2, 20), None),
        ("UPDATE t SET k = 300 WHERE id = 3", (3, 30), (300, 30)),
        ("INSERT INTO t VALUES (100, 100, 1000)", None, (100, 1000)),
    ]:
        oceanbase.sql(statement)
        changes.tell(before, after, partition=len(statement) % 2)
    running.wait_for(*keys, values=[11, None, None, 40, 1000, 30])
    assert running.metric("lookup_misses_total") - asked == 5
    assert running.metric("lookup_changes_total") == 4
    assert running.daemon.stop().stderr.count("loaded") == (mode == "ALL")


def test_db2_rows_that_share_a_padded_key_are_all_read_again(enrichd, kafka, db2, changes):
    table = db2.table("K CHAR(5), V INT", [("a", 1)])
    options = {"lookup.cache-type": "ALL", "lookup.changes": "CHANGES"}
    side = "'connector' = 'db2-x', " + db2.options(table)
    running = Stream(enrichd, kafka, side, options, key="STRING", more=changes.declaration("STRING"))
    assert running.ask("a") == 1
    db2.insert(table, [("a", 2)])
    changes.tell(None, ("a    ", 2))
    running.wait_until(lambda: running.metric("lookup_cache_rows") == 2)
    running.send("a ")
    assert sorted(row["V"] for row in running.daemon.wait_for_rows(3)[1:]) == [1, 2]


@pytest.mark.parametrize("load", ["first", "later"])
def test_a_change_during_a_load_is_never_undone_by_it(stream, oceanbase, wire, changes, load):
    oceanbase.sql("UPDATE t SET v = 77777777 WHERE id = 7")
    if load == "later":
        running = stream("ALL")
        assert running.ask(7) == 77777777
    held = HeldAnswer(wire, 77777777)
    if load == "later":
        running.daemon.signal(signal.SIGHUP)
    else:
        running = stream("ALL")
    running.wait_until(held.is_held.is_set)
    oceanbase.sql("UPDATE t SET v = 71 WHERE id = 7")
    changes.tell((7, 77777777), (7, 71))
    running.wait_until(lambda: running.metric("lookup_changes_total") == 1)
    if load == "later":
        running.wait_for(7, values=[71])
    loaded_at = running.metric("lookup_loaded_timestamp_seconds")
    held.release()
    running.wait_until(lambda: running.metric("lookup_loaded_timestamp_seconds") > loaded_at)
    assert running.ask(7) == 71


def test_an_answer_that_was_in_flight_when_its_key_changed_is_not_remembered(stream, oceanbase, wire, changes):
    oceanbase.sql("UPDATE t SET v = 77777777 WHERE id = 7")
    running = stream("LRU")
    assert running.ask(1) == 10
    held = HeldAnswer(wire, 77777777)
    running.send(7)
    running.wait_until(held.is_held.is_set)
    oceanbase.sql("UPDATE t SET v = 71 WHERE id = 7")
    changes.tell((7, 77777777), (7, 71))
    changes.tell((1, 10), (1, 10))
    running.wait_until(lambda: running.metric("lookup_cache_rows") == 0)
    held.release()
    assert running.values()[-1] == 77777777
    assert running.ask(7) == 71


@pytest.mark.parametrize("mode", CACHES)
def test_a_change_that_the_database_shows_after_its_event_is_found(stream, oceanbase, changes, mode):
    running = stream(mode, **{"recheck-delay": "3s"})
    assert running.ask(1) == 10
    with oceanbase.connect() as connection, connection.cursor() as cursor:
        connection.begin()
        cursor.execute("UPDATE t SET v = 11 WHERE id = 1")
        queries = running.metric("lookup_query_seconds_count")
        changes.tell((1, 10), (1, 11))
        running.wait_until(lambda: running.ask(1) == 10 and running.metric("lookup_query_seconds_count") > queries)
        connection.commit()
    running.wait_for(1, values=[11])


def test_all_pauses_while_the_topic_is_away_and_then_has_what_it_missed(stream, oceanbase, changes):
    running = stream("ALL", **{"max-staleness": "2s"})
    assert running.ask(1) == 10
    changes.go_away()
    running.wait_for_stall()
    oceanbase.sql("UPDATE t SET v = 11 WHERE id = 1")
    changes.tell((1, 10), (1, 11))
    running.send(1)
    assert "lookup.max-staleness" in running.page("readyz")
    changes.come_back()
    assert running.values() == [10, 11]
    running.wait_until(lambda: "lookup side" not in running.page("readyz"))


def test_lru_asks_the_database_while_the_topic_is_away(stream, oceanbase, changes):
    running = stream("LRU", **{"max-staleness": "2s"})
    assert running.ask(1) == 10
    changes.go_away()
    oceanbase.sql("UPDATE t SET v = 11 WHERE id = 1")
    running.wait_for(1, values=[11])
    assert "lookup side" not in running.page("readyz")


@pytest.mark.parametrize("mode", CACHES)
def test_all_rows_are_read_again_when_the_changed_keys_cannot_be_told(stream, kafka, oceanbase, changes, mode):
    running = stream(mode)
    assert running.ask(1) == 10

    def recreate():
        kafka.delete_topic(changes.name)
        kafka.topic(name=changes.name)

    causes = [
        lambda: kafka.produce(changes.name, ['{"op": "u", "before": null, "after": {"K": "secret"}}']),
        lambda: kafka.produce(changes.name, [{"op": "t", "source": {"db": "shop", "table": "t"}}]),
        recreate,
    ]
    for value, cause in enumerate(causes):
        oceanbase.sql(f"UPDATE t SET v = {value} WHERE id = 1")
        cause()
        running.wait_for(1, values=[value])
    assert "secret" not in running.daemon.stop().stderr


def test_a_new_partition_and_an_upsert_topic_are_followed(stream, kafka, oceanbase, changes):
    formats = {"connector": "upsert-kafka", "key.format": "json", "value.format": "json"}
    table = f"CREATE TABLE changes (K INT, PRIMARY KEY (K) NOT ENFORCED) WITH ({changes.options(**formats)});"
    running = stream("ALL", table)
    assert running.ask(1) == 10
    kafka.admin.create_partitions([NewPartitions(changes.name, 3)])[changes.name].result(60)
    running.wait_until(lambda: len(kafka.partitions(changes.name)) == 3)
    oceanbase.sql("DELETE FROM t WHERE id = 1")
    kafka.produce(changes.name, [None], partition=2, key='{"K": 1}')
    running.wait_for(1, values=[None])
    assert running.daemon.stderr.count("loaded") == 1


def test_a_key_in_use_is_asked_for_again_before_it_expires(enrichd, kafka, oceanbase, wire):
    oceanbase.sql("UPDATE t SET v = 77777777 WHERE id = 7")
    table = "'connector' = 'jdbc', " + oceanbase.options("t", wire.port)
    running = Stream(enrichd, kafka, table, {"lookup.cache.ttl": "12s"})
    assert running.ask(7) == 77777777
    held = HeldAnswer(wire, 77777777)
    # Each of these is answered although the database's second answer never comes.
    running.wait_until(lambda: running.ask(7) and held.is_held.is_set())
    assert running.metric("lookup_misses_total") == 2


@pytest.mark.parametrize(
    ("declaration", "options", "complaint"),
    [
        ("(K INT) WITH ({topic}, 'format' = 'canal-json')", {"lookup.changes": "chnages"}, "did you mean `changes`?"),
        ("(ID INT) WITH ({topic}, 'format' = 'canal-json')", {}, "needs the join's key `K` INT"),
        ("(K STRING) WITH ({topic}, 'format' = 'canal-json')", {}, "needs the join's key `K` INT"),
        ("(K INT) WITH ({topic}, 'format' = 'json')", {}, "a change format such as debezium-json"),
        ("(K INT) WITH ('connector' = 'print')", {}, "is used as a change topic"),
        ("(K INT) WITH ({topic}, 'format' = 'canal-json')", {"lookup.refresh.column": "U"}, "not both"),
        ("(K INT) WITH ({topic}, 'format' = 'canal-json')", {"lookup.max-staleness": "1s"}, "must be longer"),
        (
            "(K INT, ID INT, PRIMARY KEY (ID) NOT ENFORCED) WITH ({topic}, 'key.format' = 'json', 'format' = 'json')",
            {},
            "a delete would not tell it",
        ),
    ],
)
def test_a_topic_that_cannot_tell_the_changed_keys_is_refused(enrichd, declaration, options, complaint):
    topic = "'connector' = 'kafka', 'topic' = 'x', 'properties.bootstrap.servers' = '127.0.0.1:9'"
    side = "'connector' = 'mysql-x', 'url' = 'jdbc:mysql://127.0.0.1:9/d', 'table-name' = 't', 'username' = 'u'"
    script = f"CREATE TABLE changes {declaration.format(topic=topic)};" + job(side, {"K": "INT"})
    arguments = settings({"lookup.changes": "changes"} | options)
    assert complaint in enrichd.run("check", enrichd.job(script), *arguments, expect=2).stderr


def test_the_change_topic_may_be_a_source_of_the_same_job(enrichd, kafka, oceanbase, wire, changes):
    own = {"format": "debezium-json", "properties.group.id": kafka.group(), "scan.startup.mode": "earliest-offset"}
    own |= {"properties.partition.discovery.interval.ms": 1000, "properties.auto.offset.reset": "earliest"}
    changes.tell(None, (1, 0))
    script = f"""
        CREATE TABLE changes (K INT, V INT) WITH ({changes.options(**own)});
        CREATE TABLE side (K INT, V INT) WITH ('connector' = 'jdbc', 'lookup.changes' = 'changes', {oceanbase.options("t")});
        SELECT s.V FROM changes AS c JOIN side FOR SYSTEM_TIME AS OF PROCTIME() AS s ON c.K = s.K;"""
    assert [row["V"] for row in enrichd.drain(enrichd.job(script)).rows] == [10]


def test_check_shows_the_topic_and_a_missing_one_ends_the_start(enrichd, kafka, oceanbase, wire, changes):
    side = "'connector' = 'jdbc', 'lookup.changes' = 'changes', " + oceanbase.options("t")
    script = enrichd.job(changes.declaration() + job(side, {"K": "INT"}, source=kafka.options(kafka.topic(), "g")))
    shown = enrichd.run("check", script, "--connect").stdout
    assert "outside any consumer group" in shown and "can be read" in shown and "never connected" not in shown
    assert "does not exist" in enrichd.drain(script, "--set", "table.changes.topic=absent", expect=2).stderr
