"""An exactly-once database sink writes each record's rows once, whatever happens to the daemon or its connection."""

import signal
from types import SimpleNamespace

import pytest

from support.changes import PipelineJob, canal_ddl, canal_insert
from support.kafka_job import numbered
from support.ledger import QUICK_SESSION, LedgerJob
from support.relay import Trap
from support.services import variables

AT_LEAST_ONCE = {"sink.delivery-guarantee": "at-least-once"}
LARGE_FLUSH = {"buffer-flush.buffer-size": 1_000_000, "buffer-flush.interval": "0"}


@pytest.fixture
def ledger(enrichd, kafka, oceanbase):
    return lambda *arguments, **more: LedgerJob(enrichd, kafka, oceanbase, *arguments, **more)


@pytest.fixture
def trapped(ledger, oceanbase, undo):
    def make(trigger, options=None, **more):
        trap = Trap(oceanbase.port, trigger)
        undo.callback(trap.close)
        return trap, ledger(options={"url": oceanbase.url_at(trap.port), **(options or {})}, **more)

    return make


def test_a_kill_between_the_rows_and_the_offsets_repeats_no_row(trapped, oceanbase):
    trap, job = trapped(b"COMMIT", source=QUICK_SESSION, partitions=3)
    job.send(numbered(9000))
    daemon = job.start()
    daemon.wait_until(lambda: oceanbase.count("t") > 0, "the commit")
    daemon.kill()
    assert job.committed == 0
    job.options["url"] = oceanbase.url
    job.drain()
    assert job.numbers() == list(range(9000))
    assert job.marks() == {0: 3000, 1: 3000, 2: 3000}


@pytest.mark.parametrize("arrives", [True, False])
def test_a_commit_without_an_answer_is_neither_lost_nor_repeated(trapped, oceanbase, arrives):
    trap, job = trapped(b"COMMIT", LARGE_FLUSH, partitions=4)
    trap.holds_trigger = not arrives
    job.send(numbered(12_000))
    daemon = job.start("--until-end")
    daemon.wait_until(lambda: trap.sprung and (not arrives or oceanbase.count("t") > 0), "the commit")
    trap.cut()
    trap.thaw()
    log = daemon.wait(expect=0).stderr
    assert "trying again" in log and ("written already" in log or not arrives)
    assert job.numbers() == list(range(12_000))


def test_a_copy_frozen_in_mid_transaction_adds_nothing_when_it_wakes(trapped):
    trap, job = trapped(b"(`n`) VALUES (", source=QUICK_SESSION)
    job.send(numbered(100))
    frozen = job.start()
    frozen.wait_until(lambda: trap.sprung)
    frozen.signal(signal.SIGSTOP)
    trap.thaw()
    job.drain(numbered(100, 200))
    frozen.signal(signal.SIGCONT)
    job.send(numbered(200, 300))
    frozen.wait_until(lambda: job.committed == 300)
    assert job.numbers() == list(range(300))


def assert_a_moved_mark_fences(job):
    """The test writes some records, as another owner would, after the daemon has learned the mark."""
    job.send(numbered(10))
    daemon = job.start()
    daemon.wait_until(lambda: job.committed == 10)
    job.database.sql("INSERT INTO t VALUES (10), (11), (12)")
    job.database.sql("UPDATE _enrichd_marks SET next_offset = 13")
    job.send(numbered(10, 20))
    daemon.wait_until(lambda: job.committed == 20)
    daemon.stop()
    assert job.numbers() == list(range(20))


def test_an_owner_whose_mark_another_has_moved_writes_only_the_rest(ledger):
    assert_a_moved_mark_fences(ledger())


def test_a_mark_that_goes_back_under_a_running_job_stops_it(ledger, oceanbase):
    job = ledger()
    job.send(numbered(10))
    daemon = job.start()
    daemon.wait_until(lambda: job.committed == 10)
    oceanbase.sql("DELETE FROM t WHERE n >= 4")
    oceanbase.sql("UPDATE _enrichd_marks SET next_offset = 4")
    job.send(numbered(10, 20))
    assert f"--to {job.topic}:0:4" in daemon.wait(expect=1).stderr
    job.offsets("--to", "0:4")
    job.drain()
    assert job.numbers() == list(range(20))


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_copies_that_come_and_go_write_each_record_once(ledger, kafka, protocol):
    job = ledger(partitions=4, source={"properties.group.protocol": protocol})
    sent = 0

    def send_until(daemon, condition):
        def sends():
            nonlocal sent
            job.send(numbered(sent, sent + 200))
            sent += 200
            return condition()

        daemon.wait_until(sends)

    first = job.start()
    send_until(first, lambda: "assigned" in first.stderr)
    second = job.start()
    send_until(second, lambda: "assigned" in second.stderr)
    first.signal(signal.SIGTERM)
    send_until(second, lambda: not first.running)
    second.wait_until(lambda: job.committed == sent)
    assert job.numbers() == list(range(sent))


def test_a_partition_that_comes_while_the_database_is_away_waits_for_its_marks(ledger, oceanbase, relay):
    job = ledger(partitions=2)
    first = job.start()
    first.wait_for_log("assigned")
    link = relay(oceanbase.port)
    job.options["url"] = oceanbase.url_at(link.port)
    second = job.start()
    second.wait_for_log("assigned")
    link.refusing = True
    link.cut()
    first.stop()
    job.send(numbered(100))
    second.wait_for_log("the marks of sink")
    link.refusing = False
    second.wait_until(lambda: job.committed == 100)
    assert job.numbers() == list(range(100))


def test_records_with_no_rows_and_with_very_many_move_the_mark_as_wholes(trapped, oceanbase):
    trap, job = trapped(b"COMMIT", columns="n INT, parts ARRAY<INT>")
    job.statements = (
        "INSERT INTO sink SELECT part, CAST(NULL AS ARRAY<INT>) FROM source CROSS JOIN UNNEST(parts) AS p (part);"
    )
    job.send([{"parts": []}, {"parts": list(range(20_000))}, {"parts": []}, {"parts": [20_000]}, {"parts": []}])
    daemon = job.start()
    daemon.wait_until(lambda: trap.sprung)
    trap.cut()
    trap.thaw()
    daemon.wait_until(lambda: job.committed == 5)
    assert job.numbers() == list(range(20_001))
    job.send([{"parts": []}] * 3)
    daemon.wait_until(lambda: job.committed == 8)
    assert job.marks() == {0: 8}


def test_a_large_flush_is_shared_by_partition(ledger, oceanbase, relay):
    seen = relay(oceanbase.port)
    job = ledger(options={"url": oceanbase.url_at(seen.port), **LARGE_FLUSH}, partitions=4)
    job.drain(numbered(12_000))
    assert job.numbers() == list(range(12_000))
    assert seen.sent.count(b"SET ob_trx_timeout") > 1


def test_partitions_that_write_one_key_do_not_wait_for_each_other(ledger, oceanbase):
    job = ledger("id INT, n INT", "id", LARGE_FLUSH, partitions=4)
    log = job.drain([{"id": n % 3001 if n % 4 < 2 else -n, "n": n} for n in range(12_000)]).stderr
    assert "trying again" not in log
    assert oceanbase.count("t") == 6000 + len({n % 3001 for n in range(12_000) if n % 4 < 2})


def test_a_refused_row_stops_the_mark_before_its_record(ledger, oceanbase):
    oceanbase.sql("CREATE TABLE t (n INT, CHECK (n <> 40))")
    job = ledger()
    for records in numbered(100), []:
        job.drain(records, expect=3)
        assert (job.numbers(), job.marks(), job.committed) == (list(range(40)), {0: 40}, 40)
    job.offsets("--to", "0:41")
    job.drain()
    assert job.numbers() == [n for n in range(100) if n != 40]


def test_refused_rows_become_letters_once_and_a_replay_makes_none(ledger, oceanbase):
    oceanbase.sql("CREATE TABLE t (n INT PRIMARY KEY, CHECK (n % 500 <> 7))")
    job = ledger(options=LARGE_FLUSH, partitions=3)
    job.drain(numbered(6000), *job.with_dead_letters)
    job.set_back({0: 0, 1: 0, 2: 0})
    job.drain([], *job.with_dead_letters)
    assert job.numbers() == [n for n in range(6000) if n % 500 != 7]
    assert (len(job.dead_letters), job.committed) == (12, 6000)


def test_each_of_two_sinks_gets_a_record_once_though_one_was_ahead(ledger, oceanbase):
    oceanbase.sql("CREATE TABLE u (n INT, CONSTRAINT no_forty CHECK (n <> 40))")
    job = ledger(options=LARGE_FLUSH)
    job.other_sinks = {"u": {}, "copy": AT_LEAST_ONCE}
    job.drain(numbered(100), expect=3)
    assert job.marks("t")[0] > job.marks("u")[0] == 40
    oceanbase.sql("ALTER TABLE u DROP CHECK no_forty")
    job.drain()
    assert job.numbers("t") == job.numbers("u") == sorted(set(job.numbers("copy"))) == list(range(100))


def test_a_replay_neither_rewrites_nor_refuses_a_record_whose_lookup_row_has_changed(ledger, oceanbase):
    oceanbase.sql("CREATE TABLE rates (n INT PRIMARY KEY, rate INT)")
    oceanbase.sql("INSERT INTO rates VALUES (0, 10), (1, 10), (2, 10)")
    job = ledger("n INT, rate INT", "n")
    job.statements = f"""
        CREATE TABLE rates (n INT, rate INT) WITH ('connector' = 'jdbc', {oceanbase.options("rates")});
        INSERT INTO sink SELECT s.n, 100 / r.rate FROM (SELECT n, PROCTIME() AS now FROM source) s
        JOIN rates FOR SYSTEM_TIME AS OF s.now AS r ON r.n = s.n;"""
    job.drain(numbered(2))
    job.set_back({0: 0})
    # The new rate of record 1 divides by zero.
    oceanbase.sql("UPDATE rates SET rate = IF(n = 1, 0, 20)")
    job.drain(numbered(2, 3))
    assert oceanbase.sql("SELECT n, rate FROM t ORDER BY n") == [(0, 10), (1, 10), (2, 5)]


def test_a_pipeline_file_keeps_one_mark_for_all_its_tables(enrichd, kafka, oceanbase):
    job = PipelineJob(enrichd, kafka, oceanbase, sink={"sink.delivery-guarantee": "exactly-once"})
    job.produce(
        canal_insert({"a": 1}, table="log", key=None),
        canal_insert({"id": 1, "a": 1}),
        canal_ddl("ALTER TABLE orders RENAME COLUMN a TO b"),
        canal_insert({"id": 2, "b": 2}),
    )
    job.drain()
    kafka.commit(job.group, job.topic, {0: 0}, kafka.offset_metadata(job.group, job.topic)[0])
    job.produce(canal_insert({"a": 2}, table="log", key=None))
    job.drain()
    assert oceanbase.sql("SELECT a FROM log ORDER BY a") == oceanbase.sql("SELECT b FROM orders ORDER BY b")
    assert oceanbase.sql("SELECT target, next_offset FROM _enrichd_marks") == [("*", 5)]


def test_a_ledger_needs_only_select_and_insert(ledger, oceanbase, undo):
    user = oceanbase.database
    oceanbase.sql("CREATE TABLE t (n INT PRIMARY KEY)")
    oceanbase.sql(f"CREATE USER {user} IDENTIFIED BY 'secret'")
    undo.callback(oceanbase.sql, f"DROP USER {user}")
    oceanbase.sql(f"GRANT SELECT, INSERT ON t TO {user}")
    job = ledger(options={"sink.ddl": "none"})
    said = job.drain(expect=2).stderr
    create = said[said.index("CREATE TABLE") :].splitlines()[0]
    job.options |= {"username": f"{user}@sys", "password": "secret"}
    assert "SELECT, INSERT and UPDATE" in job.check("--connect", expect=2)

    oceanbase.sql(create)
    oceanbase.sql(f"GRANT SELECT, INSERT ON _enrichd_marks TO {user}")
    assert "SELECT, INSERT and UPDATE" in job.check("--connect", expect=2)
    oceanbase.sql(f"GRANT UPDATE ON _enrichd_marks TO {user}")
    job.drain(numbered(10))
    assert job.numbers() == list(range(10))


def test_groups_that_differ_only_in_letter_case_keep_their_own_marks(ledger):
    job = ledger()
    job.drain(numbered(5))
    job.group = job.group.upper()
    job.drain()
    assert job.numbers() == sorted([*range(5)] * 2)


def test_mysql_is_fenced_too_and_an_engine_without_transactions_is_refused(enrichd, kafka, any_mysql):
    server = SimpleNamespace(
        url=f"jdbc:mysql://127.0.0.1:{any_mysql.port}/{any_mysql.database}",
        user=variables()["MYSQL_ADMIN"],
        password=any_mysql.password,
        database=any_mysql.database,
        sql=any_mysql.sql,
    )
    job = LedgerJob(enrichd, kafka, server)
    any_mysql.sql("CREATE TABLE t (n INT) ENGINE = MyISAM")
    assert "the engine MyISAM" in job.drain(expect=2).stderr
    any_mysql.sql("ALTER TABLE t ENGINE = InnoDB", "CREATE VIEW v AS SELECT n FROM t")
    assert "hides its engine" in job.check("--connect", "--set", "table.sink.table-name=v", expect=2)
    assert_a_moved_mark_fences(job)
    job.offsets("--to", "0:18")
    job.drain()
    assert job.numbers() == [*range(18), 18, 18, 19, 19]
    any_mysql.sql("ALTER TABLE _enrichd_marks MODIFY target VARCHAR(255) COLLATE utf8mb4_general_ci NOT NULL")
    assert "takes different names for equal" in job.drain(expect=2).stderr


@pytest.mark.parametrize("connector", ["oceanbase", "oceanbase-x", "mysql-x", "jdbc"])
def test_check_states_the_guarantee_and_shows_the_marks_table(ledger, connector):
    options = {"sink.delivery-guarantee": None, "buffer-flush.interval": None, "sink.semantic": "EXACTLY-ONCE"}
    options |= {"connector": connector, "sink.transactional-id-prefix": "a", "sink.xa.timeout": "30s"}
    said = ledger(options=options).check()
    assert "delivery: exactly once" in said and "`_enrichd_marks` (" in said
    assert "repeat rows" not in said


def test_what_cannot_be_exactly_once_is_refused_offline(ledger):
    assert "direct load cannot be exactly-once" in ledger(options={"direct-load.enabled": "true"}).check(expect=2)
    assert "both rows and marks" in ledger(options={"sink.marks-table": "T"}).check(expect=2)
    job = ledger()
    job.other_sinks = {"twin": {"table-name": "t"}}
    assert "sink.marks-name" in job.check(expect=2)


def test_a_trial_prints_the_rows_and_keeps_no_marks(ledger, enrichd, oceanbase):
    assert enrichd.try_job(ledger().path, numbered(2)).rows == numbered(2)
    assert oceanbase.sql("SHOW TABLES") == []
