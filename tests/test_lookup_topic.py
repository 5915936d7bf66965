"""A topic as the lookup table."""

import json

import pytest

from support.changes import canal, canal_ddl
from support.lookups import ChangeTopic, Stream, job

UPSERT = {"connector": "upsert-kafka", "key.format": "json", "value.format": "json"}
BY_K = ", PRIMARY KEY (K) NOT ENFORCED"
BY_ID = ", ID INT, PRIMARY KEY (ID) NOT ENFORCED"
TYPES = {"ID": "int", "K": "int", "V": "int"}


@pytest.fixture
def topic(kafka, undo):
    return ChangeTopic(kafka, undo)


def upsert(topic, key, value):
    payload = {"K": key, "V": value} if isinstance(value, int) else value
    topic.kafka.produce(topic.name, [payload], key % 2, key=json.dumps({"K": key}))


def matches(enrichd, side, constraint, keys, *arguments, **options):
    """The sorted values of each key."""
    script = job(side, {"K": "INT"}, constraint=constraint)
    rows = enrichd.try_job(script, [{"K": key} for key in keys], *arguments, **options).rows
    return [sorted(row["V"] for row in rows if row["n"] == n and row["V"] is not None) for n in range(len(keys))]


def test_the_whole_topic_is_read_before_the_first_record_and_then_followed(enrichd, kafka, topic):
    for key, value in [(1, 10), (2, 20), (3, 30), (1, 11), (2, None)]:
        upsert(topic, key, value)
    topic.go_away()
    running = Stream(enrichd, kafka, topic.options(**UPSERT), {"lookup.max-staleness": "2s"}, constraint=BY_K)
    running.send(1, 2, 3, 4)
    running.wait_for_stall()
    topic.come_back()
    assert running.values() == [11, None, 30, None]
    for key, value in [(4, 40), (3, None), (1, 12)]:
        upsert(topic, key, value)
    running.wait_for(1, 2, 3, 4, values=[12, None, None, 40])
    assert running.metric("lookup_cache_rows") == 2
    assert b"group" not in topic.wire.sent

    topic.go_away()
    running.wait_for_stall()
    upsert(topic, 1, 13)
    running.send(1)
    topic.come_back()
    assert running.values()[-1] == 13

    kafka.delete_topic(topic.name)
    kafka.topic(2, name=topic.name)
    upsert(topic, 2, 21)
    running.wait_for(1, 2, values=[None, 21])
    running.daemon.stop()


def test_a_change_topic_is_joined_on_any_column(enrichd, kafka, topic):
    def tell(kind, row, old=None, partition=0, time=1):
        event = canal(kind, TYPES, dict(zip(TYPES, row, strict=True)), old)
        kafka.produce(topic.name, [event], partition, timestamp=10**12 + time)

    for number in range(1, 6):
        tell("INSERT", (number, 7, number * 10))
    tell("UPDATE", (2, 8, 20), {"K": 7})
    tell("UPDATE", (3, 7, 31), {"V": 30})
    tell("DELETE", (4, 7, 40))
    # Its primary key changes, and so it moves to a partition that is read first.
    tell("INSERT", (6, 9, 60), partition=1)
    tell("UPDATE", (7, 9, 61), {"ID": 6, "V": 60}, time=2)
    side = topic.options(format="canal-json")
    assert matches(enrichd, side, BY_ID, [7, 8, 9, 1]) == [[10, 31, 50], [20], [61], []]

    kafka.produce(topic.name, [canal_ddl("TRUNCATE TABLE orders")], 0, timestamp=10**12 + 3)
    tell("INSERT", (8, 9, 80), partition=1, time=4)
    assert matches(enrichd, side, BY_ID, [7, 8, 9]) == [[], [], [80]]


def test_a_bad_payload_spoils_only_its_row_and_an_event_that_tells_no_key_ends_the_run(enrichd, kafka, topic):
    for key, value in [(1, 10), (2, "{broken"), (3, "{broken"), (3, 30)]:
        upsert(topic, key, value)
    letters = enrichd.folder / "letters"
    assert matches(enrichd, topic.options(**UPSERT), BY_K, [1, 2, 3], "--dead-letter", letters) == [[10], [], [30]]
    assert f"{topic.name}[0] offset 0" in letters.read_text()
    script = job(topic.options(), {"K": "INT"}, constraint=BY_K)
    assert "cannot be read" in enrichd.try_job(script, [{"K": 1}], expect=1).stderr


def test_a_delete_whose_key_lacks_the_primary_key_is_not_passed_over(enrichd, kafka, topic):
    upsert(topic, 1, 10)
    kafka.produce(topic.name, [None], key='{"payload": {"K": 1}}')
    script = job(topic.options(**UPSERT), {"K": "INT"}, constraint=BY_K)
    assert "its key: column `K`" in enrichd.try_job(script, [{"K": 1}], expect=1).stderr
    assert enrichd.try_job(script, [{"K": 1}], "--set", "table.side.key.json.ignore-parse-errors=true").rows


def test_the_advice_for_what_is_refused_works(enrichd, topic):
    upsert(topic, 1, 10)
    script = job(topic.options(**UPSERT), {"K": "INT"}, constraint=BY_K).replace("p AS PROCTIME()", "p TIMESTAMP(3)")

    def complaint(script):
        return enrichd.try_job(script, [{"K": 1}], expect=2).stderr

    advice = "FOR SYSTEM_TIME AS OF PROCTIME()"
    assert "event-time" in complaint(script) and advice in complaint(script)
    plain = script.replace("FOR SYSTEM_TIME AS OF e.p", "")
    assert "two streams" in complaint(plain) and advice in complaint(plain)
    advised = script.replace("FOR SYSTEM_TIME AS OF e.p", advice)
    assert "needs a PRIMARY KEY" in complaint(advised.replace(BY_K, ""))
    assert enrichd.try_job(advised, [{"K": 1}]).rows == [{"n": 0, "V": 10}]


def test_a_login_is_used_and_a_wrong_password_ends_the_start(enrichd, topic):
    upsert(topic, 1, 10)
    login = {"bootstrap.servers": "${KAFKA_SASL_PLAINTEXT}", "security.protocol": "SASL_PLAINTEXT"}
    login |= {"sasl.mechanism": "PLAIN", "sasl.username": "app", "sasl.password": "${KAFKA_PASSWORD}"}
    side = topic.options(**UPSERT, **{f"properties.{name}": value for name, value in login.items()})
    assert matches(enrichd, side, BY_K, [1]) == [[10]]
    assert matches(enrichd, side, BY_K, [1], env={"KAFKA_PASSWORD": "wrong-secret"}, expect=2) == [[]]
