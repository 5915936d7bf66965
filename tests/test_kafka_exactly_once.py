"""Kafka sinks whose rows commit in one transaction with the group's offsets. Readers are `read_committed`."""

import json
import signal
from contextlib import closing

import pytest
from confluent_kafka import Producer

from support import wait_until
from support.kafka_job import BRISK, KafkaJob, numbered, traffic
from support.kafka_relay import ADD_OFFSETS_TO_TXN, END_TXN, PRODUCE, TXN_OFFSET_COMMIT, KafkaRelay
from support.services import fresh_name, sql_options

PROTOCOLS = pytest.mark.parametrize("protocol", ["classic", "consumer"])
ONCE = {"connector": "kafka", "format": "json", "sink.delivery-guarantee": "exactly-once"}
SHORT_SESSION = {"properties.session.timeout.ms": 3000}


def behind(relay):
    return [f"--set=table.{name}.properties.bootstrap.servers={relay.bootstrap}" for name in ("source", "sink")]


class CopyJob(KafkaJob):
    """Copies its topic to `target`, exactly once."""

    def __init__(self, enrichd, kafka, options=None, target_config=None, **tables):
        self.target = kafka.topic(config=target_config)
        sink = f"{kafka.options(self.target)}, {sql_options(ONCE | (options or {}))}"
        super().__init__(enrichd, kafka, sink=sink, **tables)

    def start_behind(self, relay, options=None, *arguments):
        return self.start(options, *behind(relay), *arguments)

    def written(self, isolation="read_committed"):
        return [json.loads(message.value())["n"] for message in self.kafka.consume(self.target, isolation)]


@pytest.fixture
def broker(kafka, undo):
    return undo.enter_context(closing(KafkaRelay(kafka)))


def table(name, options):
    return f"CREATE TABLE {name} (n BIGINT) WITH ({sql_options(options)});\n"


def test_two_sinks_and_the_dead_letters_commit_with_the_offsets(enrichd, kafka, broker):
    source, even, large, letters, group = kafka.topic(2), kafka.topic(3), kafka.topic(), kafka.topic(), kafka.group()

    def script(servers):
        at = {"properties.bootstrap.servers": servers}
        read = {"connector": "kafka", "format": "json", "topic": source, "properties.group.id": group}
        return enrichd.job(
            f"SET 'dead-letter.topic' = '{letters}';\n"
            + table("source", read | at | BRISK | SHORT_SESSION)
            + table("even", ONCE | at | {"topic": even})
            + table("large", ONCE | at | {"topic": large})
            + "INSERT INTO even SELECT n FROM source WHERE MOD(n, 2) = 0;"
            + "INSERT INTO large SELECT n FROM source WHERE n >= 50;"
        )

    kafka.produce(source, ["bad", *numbered(100)])
    broker.freeze_at(PRODUCE, END_TXN)
    killed = enrichd.start("run", script(broker.bootstrap))
    killed.wait_until(lambda: broker.sprung, "the commit")
    killed.kill()
    broker.close()
    assert any(kafka.consume(topic, "read_uncommitted") for topic in (even, large))

    enrichd.drain(script(kafka.bootstrap))
    assert sorted(row["n"] for row in kafka.consume_json(even)) == list(range(0, 100, 2))
    assert sorted(row["n"] for row in kafka.consume_json(large)) == list(range(50, 100))
    assert [letter["payload"] for letter in kafka.consume_json(letters)] == ["bad"]
    assert kafka.committed(group, source) == kafka.end_offsets(source)


def test_a_table_with_marks_and_a_topic_each_get_a_record_once(enrichd, kafka, oceanbase, broker):
    job = CopyJob(enrichd, kafka)
    ledger = f"'connector' = 'mysql-x', {oceanbase.options('ledger')}, 'sink.delivery-guarantee' = 'exactly-once'"
    both = f"CREATE TABLE ledger (n BIGINT) WITH ({ledger}); INSERT INTO ledger SELECT * FROM source;"
    script = enrichd.job(job.script(SHORT_SESSION).read_text() + both)
    refused = enrichd.run("check", script, "--set", "dead-letter.topic=letters", expect=2).stderr
    assert "after the marks of table `ledger`" in refused

    job.produce(numbered(100))
    broker.freeze_at(PRODUCE, END_TXN)
    killed = enrichd.start("run", script, *behind(broker))
    killed.wait_until(lambda: broker.sprung, "the commit")
    killed.kill()
    broker.close()
    assert oceanbase.count("ledger") > 0
    enrichd.drain(script)
    assert job.written() == sorted(row["n"] for row in oceanbase.rows("ledger")) == list(range(100))


def test_offsets_pass_filtered_records_and_markers_and_name_their_job_and_topic(enrichd, kafka):
    job = CopyJob(enrichd, kafka, partitions=2)
    producer = Producer({**kafka.client_config, "transactional.id": fresh_name("tx")})
    producer.init_transactions(60)
    for n, end in enumerate([producer.commit_transaction] * 3 + [producer.abort_transaction]):
        producer.begin_transaction()
        producer.produce(job.topic, json.dumps({"n": n}), partition=0)
        producer.flush(60)
        end(60)
    wait_until(lambda: kafka.end_offsets(job.topic)[0] == 8, "the last marker")
    enrichd.drain(enrichd.job(job.script().read_text().replace("FROM source", "FROM source WHERE n = 1")))
    assert job.written() == [1]
    assert job.committed() == {0: 8, 1: 0}
    for metadata in map(json.loads, kafka.offset_metadata(job.group, job.topic).values()):
        assert job.target in metadata["job"] and metadata["topic_id"]


@PROTOCOLS
@pytest.mark.parametrize("delivered", [False, True], ids=["before-the-commit", "before-its-answer"])
def test_a_killed_copy_writes_no_row_twice(enrichd, kafka, broker, protocol, delivered):
    job, options = CopyJob(enrichd, kafka), {"properties.group.protocol": protocol, **SHORT_SESSION}
    job.produce(numbered(100))
    broker.freeze_at(PRODUCE, END_TXN, delivered=delivered)
    killed = job.start_behind(broker, options)
    killed.wait_until(lambda: broker.sprung, "the commit")
    killed.kill()
    broker.close()
    job.drain(options)
    assert job.written() == list(range(100))
    assert (len(job.written("read_uncommitted")) == 100) == delivered


@PROTOCOLS
def test_a_frozen_copy_cannot_commit_what_its_successor_has_written(enrichd, kafka, broker, protocol):
    job, options = CopyJob(enrichd, kafka), {"properties.group.protocol": protocol, **SHORT_SESSION}
    job.produce(numbered(100))
    broker.freeze_at(PRODUCE, TXN_OFFSET_COMMIT)
    frozen = job.start_behind(broker, options)
    frozen.wait_until(lambda: broker.sprung, "the offsets")
    frozen.signal(signal.SIGSTOP)
    job.drain(options)
    broker.thaw()
    frozen.signal(signal.SIGCONT)
    job.produce(numbered(100, 200))
    frozen.wait_until(job.is_caught_up, "it to work again")
    frozen.stop()
    assert job.written() == list(range(200))


@PROTOCOLS
def test_first_offsets_that_arrive_late_do_not_move_the_group_back(enrichd, kafka, broker, protocol):
    job, options = CopyJob(enrichd, kafka), {"properties.group.protocol": protocol}
    job.produce(numbered(100))
    broker.freeze_at(ADD_OFFSETS_TO_TXN)
    late = job.start_behind(broker, options, "--until-end")
    late.wait_until(lambda: broker.sprung, "its first commit")
    job.drain(options)
    broker.thaw()
    late.wait(expect=0)
    assert job.written() == list(range(100))


def test_a_new_owner_waits_for_the_transaction_that_the_former_one_has_left_open(enrichd, kafka, broker):
    # Under KIP-848 the broker's session timeout applies, so here the transaction outlasts the membership.
    job = CopyJob(enrichd, kafka, {"properties.transaction.timeout.ms": 120_000})
    options = {"properties.group.protocol": "consumer", "properties.session.timeout.ms": "2min"}
    job.produce(numbered(100))
    broker.freeze_at(PRODUCE, END_TXN)
    former = job.start_behind(broker, options)
    former.wait_until(lambda: broker.sprung, "the commit")
    former.signal(signal.SIGSTOP)
    successor = job.start(options, "--until-end")
    successor.wait_for_log("has offsets in an open transaction")
    broker.thaw()
    successor.wait(expect=0)
    assert job.written("read_uncommitted") == job.written() == list(range(100))


@pytest.mark.parametrize("delivered", [False, True], ids=["lost-commit", "lost-answer"])
@pytest.mark.parametrize("outlasts_session", [False, True], ids=["brief", "past-the-session"])
def test_a_commit_without_an_answer_is_settled(enrichd, kafka, broker, delivered, outlasts_session):
    job = CopyJob(enrichd, kafka)
    job.produce(numbered(100))
    broker.freeze_at(PRODUCE, END_TXN, delivered=delivered)
    daemon = job.start_behind(broker, SHORT_SESSION)
    daemon.wait_until(lambda: broker.sprung, "the commit")
    if outlasts_session:
        daemon.wait_for_log("are lost")
    broker.cut()
    broker.thaw()
    job.produce(numbered(100, 200))
    daemon.wait_until(job.is_caught_up, "the commit")
    daemon.stop()
    assert job.written() == list(range(200))


@PROTOCOLS
def test_copies_that_come_and_go_write_each_row_once(enrichd, kafka, protocol):
    job, options = CopyJob(enrichd, kafka, partitions=6), {"properties.group.protocol": protocol}
    with traffic(job) as sent:
        first = job.start(options)
        first.wait_until(lambda: first.metric("rows_out_total"), "rows")
        others = [job.start(options), job.start(options)]
        job.wait_for_shares(2, 2, 2)
        for other in others:
            other.wait_until(lambda other=other: other.metric("rows_out_total"), "rows")
        for other in others:
            other.stop()
        job.wait_for_shares(6)
    first.wait_until(job.is_caught_up, "the commit")
    assert "lost" not in first.stop().stderr
    assert sorted(job.written()) == sent


def test_a_broker_that_is_cut_off_and_restarted_is_waited_out(enrichd, kafka, faults):
    job = CopyJob(enrichd, kafka)
    daemon = job.start()
    with traffic(job) as sent:
        for _ in range(3):
            before = daemon.metric("rows_out_total") or 0
            daemon.wait_until(lambda before=before: (daemon.metric("rows_out_total") or 0) > before, "rows")
            faults.cut("kafka")
        faults.kill("kafka")
        faults.start("kafka")
    daemon.wait_until(job.is_caught_up, "the commit")
    daemon.stop()
    assert job.written() == sent


def test_a_flush_too_slow_for_one_transaction_is_written_in_smaller_ones(enrichd, kafka, broker):
    slow = {"properties.transaction.timeout.ms": 2000, "sink.transaction-interval": "1min"}
    job = CopyJob(enrichd, kafka, slow, columns="n BIGINT, padding STRING")
    job.produce([{"n": n, "padding": "x" * 1000} for n in range(12_000)])
    broker.delay = 0.06
    job.start_behind(broker, None, "--until-end").wait(expect=0)
    assert job.written() == list(range(12_000))


def test_a_refused_row_stops_the_run_or_becomes_a_letter_and_the_others_are_written_once(enrichd, kafka):
    job = CopyJob(
        enrichd,
        kafka,
        {"key.format": "raw", "key.fields": "k"},
        {"max.message.bytes": 20_000, "cleanup.policy": "compact"},
        columns="k STRING, n BIGINT, padding STRING",
    )
    letters = kafka.topic(config={"max.message.bytes": 10_000})
    rows = [{"k": f"key-{n}", "n": n} for n in range(600)]
    rows[100]["padding"], rows[200]["k"], rows[300]["padding"] = "x" * 30_000, None, "x" * 990_000
    job.produce(rows)
    assert "offset 100: a record of about" in job.drain(expect=3).stderr
    assert (job.committed(), job.written()) == ({0: 100}, list(range(100)))

    job.drain(None, "--set", f"dead-letter.topic={letters}")
    found = sorted((letter["offset"], letter.get("payload_cut", False)) for letter in kafka.consume_json(letters))
    assert found == [(100, True), (200, False), (300, True)]
    assert job.written() == [n for n in range(600) if n not in (100, 200, 300)]


def test_a_restart_does_not_renew_the_limit_of_bad_records_in_a_row(enrichd, kafka):
    job, letters = CopyJob(enrichd, kafka), kafka.topic()
    job.produce([{"n": 0}] + ["bad"] * 5)
    for _ in range(2):
        job.drain(None, "--set", f"dead-letter.topic={letters}", "--set", "dead-letter.max-records=3", expect=3)
        assert [letter["offset"] for letter in kafka.consume_json(letters)] == [1, 2, 3]
        assert (job.committed(), job.written()) == ({0: 4}, [0])


def test_nothing_is_committed_onto_a_source_topic_that_was_created_again(enrichd, kafka):
    job = CopyJob(enrichd, kafka, {"sink.transaction-interval": "1min"})
    job.produce(numbered(10))
    daemon = job.start({"properties.auto.commit.interval.ms": "1h", "properties.session.timeout.ms": "5min"})
    daemon.wait_until(lambda: daemon.metric("records_in_total") == 10, "the records")
    daemon.signal(signal.SIGSTOP)
    kafka.delete_topic(job.topic)
    kafka.topic(name=job.topic)
    job.produce(numbered(100, 120))
    daemon.signal(signal.SIGCONT)
    daemon.stop(expect=None)
    assert job.committed() == {}
    job.drain()
    assert job.written() == list(range(100, 120))


def test_a_flink_script_runs_unchanged_and_check_states_each_guarantee(enrichd, kafka):
    flink = {
        "sink.transactional-id-prefix": "orders",
        "sink.transaction-naming-strategy": "POOLING",
        "properties.transaction.timeout.ms": 3_600_000,
    }
    job, letters = CopyJob(enrichd, kafka, flink), kafka.topic()
    script = enrichd.job(
        "SET 'execution.checkpointing.interval' = '1min'; SET 'execution.checkpointing.mode' = 'EXACTLY_ONCE';"
        + job.script().read_text().replace("sink.delivery-guarantee", "sink.semantic")
    )
    for setting, guarantee in [(f"topic={letters}", "exactly once"), ("file=letters.jsonl", "at least once")]:
        said = enrichd.run("check", script, "--connect", "--set", f"dead-letter.{setting}").stdout
        paragraphs = {paragraph.split("\n")[0]: paragraph for paragraph in said.split("\n\n")}
        assert "delivery: exactly once" in paragraphs["sink sink (kafka)"]
        assert f"delivery: {guarantee}" in paragraphs["bad records"]
        assert "start with `orders-`, and a transaction times out after 6s" in paragraphs["transaction"]
        assert "transaction: ok" in paragraphs
    job.produce(numbered(3))
    enrichd.drain(script)
    assert job.written() == [0, 1, 2]


HERE = {"properties.bootstrap.servers": "127.0.0.1:1"}
LOGIN = {
    "properties.security.protocol": "SASL_PLAINTEXT",
    "properties.sasl.mechanism": "PLAIN",
    "properties.sasl.username": "writer",
    "properties.sasl.password": "hidden-word",
}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"b": {"properties.bootstrap.servers": "127.0.0.1:2"}}, "a transaction covers one cluster"),
        ({"b": LOGIN}, "it shares a producer with table `a`, and they differ in `properties.sasl."),
        ({"a": LOGIN, "b": LOGIN}, "dead-letter.topic shares its transaction and uses the source's login"),
        ({"two": {"properties.group.id": "other"}}, "the offsets of one consumer group"),
        ({"a": {"properties.transaction.timeout.ms": 10}}, "at least a second"),
    ],
    ids=["cluster", "producer", "letters", "groups", "timeout"],
)
def test_what_one_transaction_cannot_cover_is_refused_at_start(enrichd, changes, said):
    source = {"connector": "kafka", "format": "json", "properties.group.id": "group"}
    tables = {"one": source, "two": source, "a": ONCE, "b": ONCE}
    script = enrichd.job(
        "".join(table(name, HERE | {"topic": name} | own | changes.get(name, {})) for name, own in tables.items())
        + "SET 'dead-letter.topic' = 'letters'; INSERT INTO a SELECT n FROM one; INSERT INTO b SELECT n FROM two;"
    )
    for command in ("check", "run"):
        refused = enrichd.run(command, script, expect=2).stderr
        assert said in refused and "hidden-word" not in refused
