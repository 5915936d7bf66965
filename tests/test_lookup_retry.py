"""The LOOKUP hint's retries, which hold back the records behind a miss and still let the stream flow."""

import pytest

from support.lookups import Stream, job

HINT = "LOOKUP('table'='{}', 'retry-predicate'='lookup_miss', 'retry-strategy'='fixed_delay', {})"


def hint(delay, attempts, tables=("s",)):
    waits = f"'fixed-delay'='{delay}', 'max-attempts'='{attempts}'"
    return f"/*+ {', '.join(HINT.format(table, waits) for table in tables)} */"


@pytest.fixture
def side(oceanbase):
    oceanbase.sql("CREATE TABLE t (k INT PRIMARY KEY, v INT)")
    oceanbase.sql("INSERT INTO t VALUES (1, 10)")
    return "'connector' = 'oceanbase-x', " + oceanbase.options("t")


def test_many_batches_wait_at_once_and_sigterm_does_not_wait_for_them(enrichd, kafka, oceanbase, side):
    running = Stream(enrichd, kafka, side, {}, hint("1h", 3))
    assert running.ask(1) == 10
    keys = [-index if index % 500 == 499 else 1 for index in range(40_000)]
    running.send(*keys)
    running.wait_until(lambda: running.metric("lookup_misses_total") == 1 + 80)
    printed = len(running.daemon.stop(timeout=20).rows)
    assert 1 <= printed <= 500 and kafka.committed(running.group, running.topic) == {0: printed}


@pytest.mark.parametrize("memory", ["16mb", "320mb"])
def test_every_record_comes_in_its_order_through_two_joins_that_wait(enrichd, kafka, side, memory):
    topic = kafka.topic()
    keys = [2 if index % 500 == 0 else 1 for index in range(20_000)]
    kafka.produce(topic, [{"K": key, "pad": "x" * 200} for key in keys])
    script = job(side, {"K": "INT"}, source=kafka.options(topic, kafka.group()), hint=hint("100ms", 2, "st"))
    script = script.replace("s.`K`;", "s.`K` LEFT JOIN side FOR SYSTEM_TIME AS OF e.p AS t ON t.K = e.K + 1;")
    rows = enrichd.drain(enrichd.job(script), "--set", f"memory.buffers={memory}").rows
    assert rows == [{"n": n, "V": 10 if key == 1 else None} for n, key in enumerate(keys)]


def test_the_records_that_wait_stay_within_the_memory_limit(enrichd, kafka, side):
    running = Stream(enrichd, kafka, side, {}, hint("1h", 3), more="SET 'memory.buffers' = '16mb';")
    kafka.produce(running.topic, [{"K": -index, "pad": "x" * 10_000} for index in range(2_000)])
    running.wait_until(lambda: "enrichd_kafka_paused 1" in running.page("metrics"))
    assert running.metric("lookup_misses_total") * 10_000 < 8 << 20


def test_a_stop_during_a_wait_leaves_an_exactly_once_sink_with_each_row_once(enrichd, kafka, oceanbase, side):
    target = kafka.topic()
    sink = {"connector": "kafka", "topic": target, "format": "json", "sink.delivery-guarantee": "exactly-once"}
    sink["properties.bootstrap.servers"] = kafka.bootstrap
    more = "".join(f"SET 'table.printed.{name}' = '{value}';" for name, value in sink.items())
    running = Stream(enrichd, kafka, side, {}, hint("1h", 3), more=more)
    running.send(1)
    running.wait_until(lambda: kafka.committed(running.group, running.topic) == {0: 1})
    running.send(2, 1)
    running.wait_until(lambda: running.metric("lookup_misses_total") == 2)
    running.daemon.stop(timeout=20)
    oceanbase.sql("INSERT INTO t VALUES (2, 20)")
    running.start()
    running.wait_until(lambda: kafka.committed(running.group, running.topic) == {0: 3})
    assert [row["V"] for row in kafka.consume_json(target)] == [10, 20, 10]
