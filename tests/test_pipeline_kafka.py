"""A pipeline that writes to Kafka, and another that reads what it wrote."""

import json

import pytest

from support.changes import PipelineJob, canal, canal_ddl, canal_insert
from support.mysql_job import MySqlJob
from support.mysql_values import LENIENT, VALUES, create_table, edge_rows
from support.services import fresh_name
from test_changes_types import TYPES, row, shown, types_of

FORMS = {
    "debezium": {},
    "debezium with its schema": {"sink.debezium-json.include-schema.enabled": True},
    "canal": {"value.format": "canal-json", "canal-json.timestamp-format.standard": "ISO-8601"},
}
ORDERS = {"id": "int", "a": "varchar(20)"}
LIFE = [
    canal("INSERT", ORDERS, {"id": 1, "a": "x"}, time=1000),
    canal("UPDATE", ORDERS, {"id": 1, "a": None}, {"a": "x"}, time=2000),
    canal("UPDATE", ORDERS, {"id": 2, "a": None}, {"id": 1}, time=3000),
]


@pytest.fixture
def pipeline(enrichd, kafka, oceanbase):
    return lambda *arguments, **options: PipelineJob(enrichd, kafka, oceanbase, *arguments, **options)


@pytest.fixture
def to_kafka(pipeline, kafka):
    """A pipeline with these options in its sink."""

    def make(options, **blocks):
        job = pipeline(**blocks)
        sink = {"type": "kafka", "properties.bootstrap.servers": kafka.bootstrap} | options
        job.path.write_text(json.dumps(json.loads(job.path.read_text()) | {"sink": sink}))
        return job

    return make


@pytest.fixture
def relayed(pipeline, to_kafka):
    """A pipeline into a topic, and one from there into OceanBase."""

    def make(form, partitions=1, **blocks):
        options = FORMS[form] | {"partition.strategy": "hash-by-key"}
        reader = pipeline(partitions, source={"format": options.get("value.format", "debezium-json")})
        return to_kafka(options | {"topic": reader.topic}, **blocks), reader

    return make


def test_debeziums_events_go_to_a_topic_named_after_the_table(to_kafka, kafka):
    database = fresh_name("shop")
    topic = kafka.topic(3, f"{database}.orders")
    job = to_kafka({"sink.add-tableId-to-header-enabled": True, "sink.custom-header": "from: a;to:b"})
    job.produce(*(event | {"database": database} for event in LIFE))
    job.drain()
    records = kafka.consume(topic)
    events = [json.loads(record.value()) for record in records]
    assert events[0] == {
        "before": None,
        "after": {"id": 1, "a": "x"},
        "op": "c",
        "pkNames": ["id"],
        "columnTypes": {"id": "INT", "a": "VARCHAR(20)"},
        "source": {"db": database, "table": "orders", "ts_ms": 1000},
    }
    assert [(event["op"], event["before"], event["after"], event["source"]["ts_ms"]) for event in events[1:]] == [
        ("u", {"id": 1, "a": "x"}, {"id": 1, "a": None}, 2000),
        ("d", {"id": 1, "a": None}, None, 3000),
        ("c", None, {"id": 2, "a": None}, 3000),
    ]
    assert [json.loads(record.key()) for record in records] == [{"TableId": topic, "id": id} for id in (1, 1, 1, 2)]
    assert {record.partition() for record in records} == {0}
    headers = {"namespace": b"", "schemaName": database.encode(), "tableName": b"orders", "from": b"a", "to": b"b"}
    assert {name: value or b"" for name, value in records[0].headers()} == headers


def test_canals_events_follow_routes_and_the_mapping(to_kafka, kafka):
    mapped, routed = kafka.topic(), kafka.topic()
    options = {"value.format": "canal-json", "key.format": "csv", "sink.include-ddl.enabled": False}
    options["sink.tableId-to-topic.mapping"] = rf"other.t:{routed};shop.ord\.*:{mapped}"
    job = to_kafka(options, route=[{"source-table": "shop.users", "sink-table": routed}])
    job.produce(*LIFE, canal_ddl("ALTER TABLE orders ADD b INT"), canal_insert({"id": 'a "b"'}, table="users"))
    job.drain()
    assert [(event["type"], event["old"], event["data"]) for event in kafka.consume_json(mapped)] == [
        ("INSERT", None, [{"id": 1, "a": "x"}]),
        ("UPDATE", [{"id": 1, "a": "x"}], [{"id": 1, "a": None}]),
        ("DELETE", None, [{"id": 1, "a": None}]),
        ("INSERT", None, [{"id": 2, "a": None}]),
    ]
    assert [record.key() for record in kafka.consume(routed)] == [f'{routed},"a ""b"""'.encode()]


@pytest.mark.parametrize("form", FORMS)
def test_every_type_and_value_comes_through_a_topic_unchanged(relayed, oceanbase, form):
    writer, reader = relayed(form, 3)
    types = {"id": "int"} | TYPES
    writer.produce(*(canal("INSERT", types, {"id": number} | row(number, 0)) for number in range(12)))
    writer.produce(*(canal("DELETE", types, {"id": number} | row(number, 0)) for number in range(6, 12)))
    writer.drain()
    reader.drain()
    assert shown(oceanbase, types) == [[str(number), *row(number, 1).values()] for number in range(6)]
    assert {"decimal(65,30)", "bit(9)", "enum('a','b c')", "set('a','b')", "json"} < {*types_of(oceanbase).values()}


@pytest.mark.parametrize("form", FORMS)
def test_schema_changes_and_changed_keys_come_through_several_partitions(relayed, oceanbase, form):
    writer, reader = relayed(form, 3)
    renamed = {"id": "int", "b": "varchar(20)", "n": "int"}
    writer.produce(*(canal_insert({"id": id, "a": "old"}, time=1) for id in range(20)))
    writer.produce(canal_ddl("ALTER TABLE orders RENAME COLUMN a TO b, ADD n INT", time=2))
    for id in range(10):
        writer.produce(canal("UPDATE", renamed, {"id": id + 100, "b": "old", "n": id}, {"id": id, "n": None}, time=3))
    expected = [(id, "old", None) for id in range(10, 20)] + [(id + 100, "old", id) for id in range(10)]
    for run in (writer.drain, writer.replay):
        run()
        reader.drain()
        assert oceanbase.sql("SELECT id, b, n FROM orders ORDER BY id") == expected
        assert list(types_of(oceanbase)) == ["id", "b", "n"]


def test_mysql_is_copied_through_a_topic_as_it_is_directly(enrichd, pipeline, kafka, mysql, oceanbase):
    reader = pipeline(3, source={"format": "debezium-json"})
    sink = {"type": "kafka", "properties.bootstrap.servers": kafka.bootstrap, "topic": reader.topic}
    sink |= {"partition.strategy": "hash-by-key"}
    writer = MySqlJob(enrichd, mysql, source={"position.file": "position.json"}, sink=sink)
    mysql.sql(LENIENT, create_table("typed", VALUES), f"INSERT INTO typed VALUES {edge_rows(1, VALUES)}")
    writer.drain()
    alter = "ALTER TABLE typed RENAME COLUMN c0 TO renamed, ADD added TIMESTAMP(1) NULL"
    mysql.sql(
        LENIENT, alter, "UPDATE typed SET id = id + 10, added = NOW(1) WHERE id < 3", "DELETE FROM typed WHERE id = 6"
    )
    writer.drain()
    reader.drain()
    MySqlJob(enrichd, mysql, oceanbase).assert_copied()


def test_the_topic_tells_nothing_of_a_column_that_the_transform_leaves_out(relayed, kafka, oceanbase):
    rule = {"source-table": "shop.orders", "projection": "id, b, id > 0 AS is_late, UPPER(b) AS loud"}
    writer, reader = relayed("debezium", transform=[rule])
    writer.produce(canal_ddl("ALTER TABLE orders ADD secret INT, ADD b VARCHAR(20)"))
    writer.produce(canal_insert({"id": 1, "secret": 7, "b": "x"}))
    writer.drain()
    reader.drain()
    statement, insert = (record.value().decode() for record in kafka.consume(reader.topic))
    assert "ADD COLUMN `b`" in statement and "secret" not in statement + insert
    assert oceanbase.rows("orders") == [{"id": 1, "b": "x", "is_late": 1, "loud": "X"}]


def test_a_topic_that_cannot_be_had_is_named_and_nothing_is_lost(to_kafka, kafka):
    database = fresh_name("shop")
    job = to_kafka({})
    job.produce(LIFE[0] | {"database": database})
    assert f"topic `{database}.orders` does not exist" in job.drain(expect=2).stderr
    topic = kafka.topic(name=f"{database}.orders")
    job.produce(canal_insert({"id": 1}, table="订单"))
    assert "set `topic`, or route the table" in job.drain(expect=3).stderr
    assert len(kafka.consume(topic)) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topic": "a b"}, "not a topic's name"),
        ({"sink.custom-header": "a:b,c:d"}, "name:value;name:value"),
        ({"sink.tableId-to-topic.mapping": "orders:t"}, "database.table"),
        ({"sink.delivery-guarantee": "exactly-once"}, "at-least-once"),
        (FORMS["canal"] | FORMS["debezium with its schema"], "only debezium-json"),
    ],
)
def test_a_wrong_option_is_refused(enrichd, to_kafka, options, message):
    assert message in enrichd.run("check", to_kafka(options).path, expect=2).stderr
