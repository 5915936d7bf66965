"""canal-json and debezium-json, on events that Canal and Debezium made (see tests/changes/README.md)."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from support.changes import PipelineJob, canal, captured
from support.services import ROOT

KINDS = """id INT, tiny TINYINT, uint BIGINT, money DECIMAL(10, 2), single FLOAT, wide DOUBLE, name STRING, bytes BYTES,
    `day` DATE, clock TIME(6), born TIMESTAMP(0), moment TIMESTAMP(6), flag BOOLEAN"""
VALUES = {"id": 2, "tiny": -128, "uint": 4294967295, "money": -12345678.9, "single": 1.5, "wide": -2.25e100}
VALUES |= {"name": 'grüße "🙂"', "bytes": "AP8Q", "day": "1969-12-31", "clock": "23:59:59.123456", "flag": True}
VALUES |= {"born": "1960-02-29 10:08:22", "moment": "2020-07-30 10:08:22.123456"}
MODES = ", 'debezium-json.decimal.handling.mode' = 'precise'"
MODES += ", 'debezium-json.time.precision.mode' = 'adaptive_time_microseconds'"
STREAMS = [("canal", ""), ("debezium", ""), ("debezium-bare", MODES)]
OFFLINE = "'topic' = 't', 'properties.bootstrap.servers' = '127.0.0.1:1'"
TYPES = {"id": "int", "item": "varchar(9)"}


def source(stream, columns, options="", connection=OFFLINE):
    options = f"'connector' = 'kafka', {connection}, 'format' = '{stream.removesuffix('-bare')}-json'{options}"
    return f"CREATE TABLE source ({columns}) WITH ({options});"


def printed(stream, columns, options="", metadata=None):
    metadata = (metadata or {}).items()
    read = "".join(f", m{index} {ty} METADATA FROM '{key}'" for index, (key, ty) in enumerate(metadata))
    written = "".join(f", m{index} {ty}" for index, (_, ty) in enumerate(metadata))
    sink = f"CREATE TABLE sink ({columns}{written}) WITH ('connector' = 'print');"
    return f"{source(stream, columns + read, options)} {sink} INSERT INTO sink SELECT * FROM source;"


def events(stream, table):
    return [value for _, value in captured(stream, table) if value]


@pytest.mark.parametrize(("stream", "options"), STREAMS)
def test_every_type_is_read_as_the_source_had_it(enrichd, stream, options):
    rows = enrichd.try_job(printed(stream, KINDS, options), events(stream, "kinds")).rows
    assert rows[-2:] == [VALUES, dict.fromkeys(VALUES) | {"id": 3}]
    # Only Debezium takes a snapshot.
    assert [row["name"] for row in rows[:-2]] == ([] if stream == "canal" else ["before"])


@pytest.mark.parametrize(("stream", "options"), STREAMS)
def test_updates_and_deletes_keep_their_kinds_and_order(enrichd, stream, options):
    rows = enrichd.try_job(printed(stream, "id INT, price DECIMAL(10, 2)", options), events(stream, "orders")).rows
    moved = ["UPDATE_BEFORE", "UPDATE_AFTER"] if stream == "canal" else ["DELETE", "INSERT"]
    assert [(row.get("rowKind", "INSERT"), row["id"], row["price"]) for row in rows[3:10]] == [
        ("UPDATE_BEFORE", 1, 2.5),
        ("UPDATE_AFTER", 1, 9.99),
        ("UPDATE_BEFORE", 2, None),
        ("UPDATE_AFTER", 2, 9.99),
        (moved[0], 3, 0.05),
        (moved[1], 30, 0.05),
        ("DELETE", 1, 9.99),
    ]


@pytest.mark.parametrize(
    ("column", "option"),
    [("money DECIMAL(10, 2)", "decimal.handling.mode"), ("moment TIMESTAMP(6)", "time.precision.mode")],
)
def test_without_a_schema_an_ambiguous_value_is_never_guessed(enrichd, column, option):
    job = printed("debezium", column)
    assert f"set debezium-json.{option}" in enrichd.try_job(job, events("debezium-bare", "kinds"), expect=3).stderr


def test_the_schema_and_not_the_declared_type_gives_the_scale_and_the_unit(enrichd):
    columns = "money DECIMAL(20, 4), born TIMESTAMP(6), moment BIGINT, instant TIMESTAMP_LTZ(3)"
    row = enrichd.try_job(printed("debezium", columns), events("debezium", "kinds")).rows[1]
    assert list(row.values()) == [-12345678.9, "1960-02-29 10:08:22", 1596103702123456, "2020-07-30 10:08:22.123Z"]


def test_canals_metadata_columns_and_table_filter_work_on_the_whole_stream(enrichd):
    metadata = {"value.database": "STRING", "value.table": "STRING", "value.pk-names": "ARRAY<STRING>"}
    metadata |= {"value.sql-type": "MAP<STRING, INT>", "value.event-timestamp": "TIMESTAMP(3)"}
    job = printed("canal", "id INT", ", 'canal-json.table.include' = 'scr.*'", metadata)
    rows = enrichd.try_job(job, [value for _, value in captured("canal")]).rows
    changed = datetime(1970, 1, 1) + timedelta(milliseconds=json.loads(events("canal", "scratch")[-1])["es"])
    assert [row["id"] for row in rows] == [1, 424242]
    assert list(rows[1].values()) == [424242, "shop", "scratch", ["id"], {"id": 4}, str(changed)]


def test_debeziums_metadata_columns_come_from_its_source_block(enrichd):
    metadata = {"value.source.table": "STRING", "value.source.properties": "MAP<STRING, STRING>", "offset": "BIGINT"}
    row = enrichd.try_job(printed("debezium", "id INT", "", metadata), events("debezium", "scratch")[-1:]).rows[0]
    assert (row["m0"], row["m1"]["server_id"], row["m2"]) == ("scratch", "1", 0)


@pytest.mark.parametrize(
    ("stream", "event", "cause"),
    [
        ("canal", {"id": 1}, "not a Canal flat message"),
        ("canal", {"type": "UPDATE", "data": [{}, {}], "old": [{}]}, "differ in length"),
        ("debezium", {"id": 1}, "not a Debezium event"),
        ("debezium", {"op": "u", "before": None, "after": {"id": 1}}, "must log whole rows"),
    ],
)
def test_a_broken_event_is_bad_unless_errors_are_ignored(enrichd, stream, event, cause):
    assert cause in enrichd.try_job(printed(stream, "id INT"), [event], expect=3).stderr
    assert (
        enrichd.try_job(printed(stream, "id INT", f", '{stream}-json.ignore-parse-errors' = 'true'"), [event]).rows
        == []
    )


@pytest.mark.parametrize("stream", ["canal", "debezium"])
def test_a_pipeline_makes_the_source_tables_of_the_producers_events(enrichd, kafka, oceanbase, stream):
    job = PipelineJob(enrichd, kafka, oceanbase, source={"format": f"{stream}-json"})
    job.produce_pairs(captured(stream))
    assert "DROP COLUMN `spare` on shop.scratch is not applied" in job.drain().stderr
    assert oceanbase.rows("orders") == [
        {"id": 2, "product": "ink", "price": Decimal("9.99"), "remark": "old"},
        {"id": 4, "product": "cap", "price": Decimal("1.00"), "remark": "new"},
        {"id": 5, "product": "box", "price": Decimal("3.00"), "remark": "last"},
        {"id": 30, "product": "pad", "price": Decimal("0.05"), "remark": None},
    ]
    assert oceanbase.rows("scratch") == [{"id": 1, "spare": 1}, {"id": 424242, "spare": None}]
    # A wall clock is stored in the server's zone, and read here in UTC.
    shift = timedelta(hours=8)
    expected = VALUES | {"money": Decimal("-12345678.90"), "bytes": b"\0\xff\x10", "image": b"\x80", "era": 2024}
    expected |= {
        "day": date(1969, 12, 31),
        "clock": timedelta(days=1, microseconds=-876544),
        "code": "ab",
        "bits": b"\x02\x01",
    }
    expected |= {name: datetime.fromisoformat(VALUES[name]) - shift for name in ["born", "moment"]}
    expected |= {"body": "long\ntext", "size": "large", "colours": "red,blue", "doc": '{"a": [1, 2]}'}
    instant = datetime(2020, 7, 30, 10, 8, 22, 123000)
    if stream == "canal":
        expected |= {"ubig": 2**64 - 1, "instant": instant - shift}
    else:
        expected |= {"ubig": -1, "instant": instant}
    assert oceanbase.rows("kinds")[-2] == expected


def test_the_example_script_deletes_the_rows_that_the_source_deletes(enrichd):
    rows = enrichd.try_job(ROOT / "config/change-script.sql", events("debezium", "orders")).rows
    assert [(row["rowKind"], row["id"]) for row in rows if row.get("rowKind") == "DELETE"] == [
        ("DELETE", 3),
        ("DELETE", 1),
    ]


def joined(enrichd, sink, key="id", connection=OFFLINE):
    return enrichd.job(f"""
        {source("canal", "id INT, item STRING, p AS PROCTIME()", ", 'scan.startup.mode' = 'earliest-offset'", connection)}
        CREATE TABLE side (item STRING, shelf INT) WITH ('connector' = 'filesystem', 'path' = 'side.jsonl', 'format' = 'json');
        CREATE TABLE sink (id INT, shelf INT {key and f", PRIMARY KEY ({key}) NOT ENFORCED"}) WITH ({sink});
        INSERT INTO sink SELECT s.id, side.shelf FROM source AS s
        JOIN side FOR SYSTEM_TIME AS OF s.p ON side.item = s.item WHERE s.id < 100;""")


def run_changes(enrichd, kafka, sink):
    """Rows 1 to 5 are written. Then all but the last go, each for its own reason, after the lookup table has changed."""
    topic = kafka.topic()
    job = joined(enrichd, sink, connection=kafka.options(topic, kafka.group()))
    enrichd.file([{"item": "pen", "shelf": 1}, {"item": "gone", "shelf": 2}], "side.jsonl")
    kafka.produce(topic, [canal("INSERT", TYPES, {"id": key, "item": "gone"}) for key in range(1, 6)])
    enrichd.drain(job)
    enrichd.file([{"item": "pen", "shelf": 1}], "side.jsonl")
    changes = [
        canal("DELETE", TYPES, {"id": 1, "item": "gone"}),
        canal("UPDATE", TYPES, {"id": 20, "item": "pen"}, {"id": 2, "item": "gone"}),
        canal("UPDATE", TYPES, {"id": 300, "item": "pen"}, {"id": 3, "item": "gone"}),
        canal("UPDATE", TYPES, {"id": 4, "item": "unknown"}, {"item": "gone"}),
        canal("UPDATE", TYPES, {"id": 5, "item": "pen"}, {"item": "gone"}),
    ]
    kafka.produce(topic, [*changes, None])
    enrichd.drain(job)


def test_a_row_goes_when_it_is_deleted_rekeyed_filtered_or_no_longer_joined(enrichd, kafka, oceanbase):
    run_changes(enrichd, kafka, f"'connector' = 'oceanbase', {oceanbase.options('shelves')}")
    assert oceanbase.sql("SELECT * FROM shelves ORDER BY id") == [(5, 1), (20, 1)]


def test_upsert_kafka_gets_a_tombstone_for_each_key_that_goes(enrichd, kafka):
    topic = kafka.topic()
    formats = "'key.format' = 'json', 'value.format' = 'json'"
    run_changes(enrichd, kafka, f"'connector' = 'upsert-kafka', {kafka.options(topic)}, {formats}")
    written = [(json.loads(message.key())["id"], message.value() is not None) for message in kafka.consume(topic)]
    assert written[5:] == [(1, False), (2, False), (20, True), (3, False), (4, False), (5, True)]


@pytest.mark.parametrize(
    ("key", "cause"), [("shelf", "depends on a lookup"), ("", "cannot take its updates and deletes")]
)
def test_a_sink_that_could_not_follow_a_delete_is_refused_at_start(enrichd, key, cause):
    sink = "'connector' = 'oceanbase', 'url' = 'jdbc:mysql://127.0.0.1:1/d', 'username' = 'u'"
    assert cause in enrichd.run("check", joined(enrichd, sink, key), expect=2).stderr


def test_a_sink_that_keeps_values_under_null_is_refused_at_start(enrichd):
    sink = "'connector' = 'oceanbase-x', 'url' = 'jdbc:mysql://127.0.0.1:1/d', 'username' = 'u'"
    assert "sink.all-replace" in enrichd.run("check", joined(enrichd, sink), expect=2).stderr
    enrichd.run("check", joined(enrichd, f"{sink}, 'sink.all-replace' = 'true'"))


def test_a_value_that_the_source_has_not_logged_never_replaces_the_stored_one(enrichd):
    update = {"op": "u", "before": {"id": 1}, "after": {"id": 1, "item": "__debezium_unavailable_value"}}
    assert "REPLICA IDENTITY" in enrichd.try_job(printed("debezium", "item STRING"), [update], expect=3).stderr
    partial = [canal("INSERT", TYPES, {"id": 1, "item": "pen"}), canal("UPDATE", {"id": "int"}, {"id": 2}, {"id": 1})]
    assert "binlog_row_image" in enrichd.try_job(printed("canal", "item STRING"), partial, expect=3).stderr
    assert len(enrichd.try_job(printed("canal", "id INT, absent STRING"), partial).rows) == 3


def test_milliseconds_are_not_taken_for_the_microseconds_of_a_bare_timestamp(enrichd):
    event = {"op": "c", "after": {"d": 1700000000000}}
    assert "TIMESTAMP(0)" in enrichd.try_job(printed("debezium", "d TIMESTAMP", MODES), [event], expect=3).stderr


def test_a_delete_that_has_only_its_key_passes_a_filter(enrichd, kafka, oceanbase):
    topic = kafka.topic()
    kafka.produce(topic, [{"op": "c", "after": {"id": key, "n": 5}} for key in [1, 2]])
    kafka.produce(topic, [{"op": "d", "before": {"id": 1, "n": None}}])
    job = enrichd.job(f"""
        {source("debezium", "id INT, n INT", connection=kafka.options(topic, kafka.group()))}
        CREATE TABLE sink (id INT PRIMARY KEY NOT ENFORCED, n INT) WITH ('connector' = 'oceanbase', {oceanbase.options("t")});
        INSERT INTO sink SELECT * FROM source WHERE n > 0;""")
    enrichd.drain(job)
    assert oceanbase.sql("SELECT id FROM t") == [(2,)]
