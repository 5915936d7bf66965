"""A name in another letter case means the same thing everywhere."""

import pytest

from support.kafka_job import KafkaJob

SOURCE = (
    "'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = '127.0.0.1:1', 'properties.group.id' = 'g'"
)
JSON = f"{SOURCE}, 'format' = 'json'"


def test_metadata_in_capitals_is_read_and_written(enrichd, kafka):
    out = kafka.topic()
    sink = f"'connector' = 'kafka', 'format' = 'json', {kafka.options(out)}"
    headers = "HEADERS MAP<STRING, BYTES> METADATA"
    columns = f"n INT, {headers}, O BIGINT METADATA FROM 'Offset'"
    job = KafkaJob(enrichd, kafka, columns=columns, sink=sink, sink_columns=f"n INT, {headers}, O BIGINT")
    job.produce([{"n": 1}], headers={"trace": "abc"})
    job.drain()
    [message] = kafka.consume(out)
    assert (message.value(), message.headers()) == (b'{"n":1,"O":0}', [("trace", b"abc")])


def test_a_change_events_metadata_may_be_in_capitals(enrichd):
    script = f"""CREATE TABLE t (n INT, origin STRING METADATA FROM 'VALUE.TABLE') WITH ({SOURCE}, 'format' = 'canal-json');
        SELECT * FROM t"""
    event = {"type": "INSERT", "database": "shop", "table": "orders", "data": [{"n": "1"}]}
    assert enrichd.try_job(script, [event]).rows == [{"n": 1, "origin": "orders"}]


def test_json_keys_and_row_fields_match_in_any_case_and_alphabet(enrichd):
    script = f"CREATE TABLE t (`größe` INT, `имя` STRING, r ROW<a INT>) WITH ({JSON}); SELECT `größe`, `имя`, r['A'] AS a FROM t"
    record = {"ИМЯ": "x", "GRÖßE": 1, "R": {"A": 2}}
    assert enrichd.try_job(script, [record]).rows == [{"größe": 1, "имя": "x", "a": 2}]


def test_reset_takes_back_a_key_in_another_case(enrichd):
    script = f"""SET 'table.local-time-zone' = 'Asia/Tokyo'; RESET 'TABLE.LOCAL-TIME-ZONE';
        CREATE TABLE t (n INT) WITH ({JSON}); SELECT FROM_UNIXTIME(n) AS t FROM t"""
    assert enrichd.try_job(script, [{"n": 0}]).rows == [{"t": "1970-01-01 00:00:00"}]


@pytest.mark.parametrize("change", ["SET 'TABLE.LOCAL-TIME-ZONE' = 'UTC'", "RESET 'table.local-time-zone'", "RESET"])
def test_no_spelling_changes_the_zone_of_an_earlier_query(enrichd, change):
    script = (
        f"SET 'table.local-time-zone' = 'Asia/Tokyo'; CREATE TABLE t (n INT) WITH ({JSON}); SELECT n FROM t; {change};"
    )
    assert "a job has one time zone" in enrichd.run("check", enrichd.job(script), expect=2).stderr


def test_like_overwrites_an_option_in_another_case(enrichd):
    script = f"""CREATE TABLE base (n INT) WITH ({JSON});
        CREATE TABLE t WITH ('TOPIC' = 'other') LIKE base (INCLUDING OPTIONS); SELECT n FROM t"""
    assert "has the option `TOPIC` already" in enrichd.run("check", enrichd.job(script), expect=2).stderr
    overwriting = script.replace("INCLUDING", "OVERWRITING")
    assert "other" in enrichd.run("check", enrichd.job(overwriting)).stdout
