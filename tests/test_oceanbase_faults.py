"""The database sink loses nothing when its server, its connection or the daemon itself fails."""

import signal

import pytest

from support import wait_until
from support.relay import Trap
from support.sink_job import SinkJob

KEYS = 3000


def numbered(numbers):
    return [{"id": n % KEYS, "n": n} for n in numbers]


def assert_last_values(oceanbase, count):
    assert dict(oceanbase.sql("SELECT id, n FROM t")) == {n % KEYS: n for n in range(count)}


@pytest.fixture
def trapped(enrichd, kafka, oceanbase, undo):
    def make(trigger, options=None, **more):
        trap = Trap(oceanbase.port, trigger)
        undo.callback(trap.close)
        options = {"url": oceanbase.url_at(trap.port), **(options or {})}
        return trap, SinkJob(enrichd, kafka, oceanbase, "id INT, n INT", "id", options, **more)

    return make


def test_killing_the_engine_in_mid_flush_loses_nothing(trapped, oceanbase, faults):
    trap, job = trapped(b"(-7777,")
    once = {-n: n for n in range(1, 10_001)}
    records = [{"id": key, "n": n} for key, n in once.items()]
    job.send(records[:5000])
    daemon = job.start()
    daemon.wait_until(lambda: job.committed == 5000)
    job.send(records[5000:] + numbered(range(30_000)))
    daemon.wait_until(lambda: trap.sprung)
    faults.kill("oceanbase")
    trap.thaw()
    daemon.wait_for_log("stalled")
    assert job.committed < 7777
    faults.start("oceanbase")
    daemon.wait_until(lambda: job.committed == 40_000)
    daemon.stop()
    assert dict(oceanbase.sql("SELECT id, n FROM t")) == once | {n % KEYS: n for n in range(30_000)}


def test_a_connection_cut_just_after_a_commit_loses_nothing(trapped, oceanbase):
    trap, job = trapped(b"COMMIT")
    job.send(numbered(range(10_000)))
    daemon = job.start("--until-end")
    daemon.wait_until(lambda: oceanbase.count("t") > 0, "the commit")
    assert job.committed == 0
    trap.cut()
    trap.thaw()
    assert "trying again" in daemon.wait(expect=0).stderr
    assert_last_values(oceanbase, 10_000)


def test_a_frozen_copy_neither_holds_its_locks_nor_commits_late(trapped, oceanbase):
    trap, job = trapped(b") VALUES (", source={"properties.session.timeout.ms": 3000})
    job.send([{"id": 1, "n": 1}])
    frozen = job.start()
    frozen.wait_until(lambda: trap.sprung)
    frozen.signal(signal.SIGSTOP)
    trap.thaw()

    job.drain([{"id": 1, "n": 2}])
    frozen.signal(signal.SIGCONT)
    job.send([{"id": 2, "n": 3}])
    frozen.wait_until(lambda: job.committed == 3)
    assert oceanbase.sql("SELECT id, n FROM t ORDER BY id") == [(1, 2), (2, 3)]


def test_a_frozen_copy_sends_no_data_for_a_load_that_it_had_begun(trapped, oceanbase):
    oceanbase.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    options = {"direct-load.enabled": "true", "buffer-flush.interval": "50ms"}
    trap, job = trapped(b"never", options, source={"properties.session.timeout.ms": 3000})
    job.send([{"id": 0, "n": 0}])
    frozen = job.start()
    frozen.wait_until(lambda: job.committed == 1)
    trap.trigger, trap.holds_trigger = b"LOAD DATA", True
    job.send([{"id": 1, "n": 1}])
    frozen.wait_until(lambda: trap.sprung)
    frozen.signal(signal.SIGSTOP)
    job.options["url"] = oceanbase.url
    job.drain([{"id": 1, "n": 2}])

    trap.thaw()
    frozen.signal(signal.SIGCONT)
    job.send([{"id": 2, "n": 3}])
    frozen.wait_until(lambda: job.committed == 4)
    assert oceanbase.sql("SELECT id, n FROM t ORDER BY id") == [(0, 0), (1, 2), (2, 3)]


def test_a_flush_too_slow_for_one_transaction_is_written_in_smaller_ones(enrichd, kafka, oceanbase, relay):
    slow = relay(oceanbase.port, delay=0.06)
    options = {"url": oceanbase.url_at(slow.port), "buffer-flush.buffer-size": 12_000, "buffer-flush.interval": "0"}
    job = SinkJob(enrichd, kafka, oceanbase, "n INT", None, options, source={"properties.session.timeout.ms": 3000})
    job.drain([{"n": n} for n in range(12_000)])
    assert slow.sent.count(b"COMMIT") > 1
    assert oceanbase.sql("SELECT COUNT(*), COUNT(DISTINCT n) FROM t") == [(12_000, 12_000)]


def test_a_single_chunk_that_is_too_slow_is_split(enrichd, kafka, oceanbase):
    oceanbase.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    oceanbase.sql("CREATE TRIGGER slow BEFORE INSERT ON t FOR EACH ROW SET NEW.n = NEW.n + SLEEP(0.02)")
    job = SinkJob(enrichd, kafka, oceanbase, "id INT, n INT", "id", source={"properties.session.timeout.ms": 3000})
    assert "trying again" in job.drain(numbered(range(130))).stderr
    assert_last_values(oceanbase, 130)


def test_a_direct_load_without_heartbeats_is_given_up_and_repeated(trapped, oceanbase):
    trap, job = trapped(b"77,77\n", {"direct-load.enabled": "true", "direct-load.heartbeat-timeout": "1s"})
    job.send(numbered(range(100)))
    daemon = job.start("--until-end")
    daemon.wait_for_log("no heartbeat")
    assert job.committed == 0
    trap.cut()
    trap.thaw()
    daemon.wait(expect=0)
    assert_last_values(oceanbase, 100)


@pytest.mark.parametrize(("check", "said"), [("true", "memstore-check.threshold"), ("false", "4030")])
def test_writes_wait_while_the_memstore_is_full(enrichd, kafka, oceanbase, faults, undo, check, said):
    oceanbase.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    oceanbase.sql("CREATE TABLE ballast (v VARCHAR(1000))")
    usage = "SELECT MEMSTORE_USED / MEMSTORE_LIMIT FROM oceanbase.GV$OB_MEMSTORE"
    job = SinkJob(enrichd, kafka, oceanbase, "id INT, n INT", "id", {"memstore-check.enabled": check})
    job.send(numbered(range(100)))
    oceanbase.sql("INSERT INTO ballast SELECT REPEAT('x', 1000) FROM TABLE(GENERATOR(30000))")
    undo.callback(oceanbase.sql, "ALTER SYSTEM SET memstore_limit_percentage = 0")
    oceanbase.sql("ALTER SYSTEM SET memstore_limit_percentage = 1")
    wait_until(lambda: oceanbase.sql(usage)[0][0] > 1, "a full memstore")
    daemon = job.start("--until-end")
    daemon.wait_for_log(said)
    assert (oceanbase.count("t"), job.committed) == (0, 0)
    oceanbase.sql("ALTER SYSTEM SET memstore_limit_percentage = 0")
    daemon.wait(expect=0)
    assert_last_values(oceanbase, 100)
