"""A pipeline keeps every type and value of MySQL, in tables that it creates and in those made from the source's DDL."""

import pytest

from support.changes import PipelineJob, canal, canal_insert, debezium
from support.services import variables

POINT = bytes.fromhex("000000000101000000000000000000f03f000000000000f03f").decode("latin1")
# A type, and values as Canal spells them. The server shows them in the same way, unless a pair says otherwise.
VALUES = {
    "tinyint(3) unsigned": ["0", "255"],
    "mediumint(9)": ["-8388608", "8388607"],
    "bigint(20) unsigned": ["0", "18446744073709551615"],
    "decimal(65,30)": ["-" + "9" * 35 + "." + "9" * 30, "0." + "0" * 29 + "1"],
    "double": ["-1.5", "0.1"],
    "year(4)": ["0000", "2155"],
    "bit(9)": [("1", "\0\1"), ("511", "\1\xff")],
    "enum('a','b c')": [("2", "b c"), ("1", "a")],
    "set('a','b')": [("3", "a,b"), ("0", "")],
    "varchar(3)": ["a ", "\\'"],
    "binary(2)": ["a\0", "\xff\0"],
    "json": ['{"a": [1, "b"]}', "null"],
    "point": [POINT, None],
    "date": ["0000-00-00", "2024-00-00", "2023-02-30"],
    "time(2)": ["-00:00:01.50", "838:59:59.00", "24:00:00.00"],
    "datetime(3)": ["0000-00-00 00:00:00.000", "9999-12-31 23:59:59.999", "2024-01-00 10:00:00.500"],
    "timestamp": ["0000-00-00 00:00:00", "2024-01-02 03:04:05"],
}
TYPES = {f"c{number}": written for number, written in enumerate(VALUES)}


@pytest.fixture
def pipeline(enrichd, kafka, oceanbase):
    return lambda *arguments, **options: PipelineJob(enrichd, kafka, oceanbase, *arguments, **options)


def row(number, side):
    values = [choices[number % len(choices)] for choices in VALUES.values()]
    return dict(zip(TYPES, (value[side] if isinstance(value, tuple) else value for value in values), strict=True))


def shown(server, columns, table="orders"):
    """Each value as the server spells it, in its own time zone."""
    with server.connect() as connection, connection.cursor() as cursor:
        connection.decoders = {}
        cursor.execute("SET time_zone = @@global.time_zone")
        cursor.execute(f"SELECT {', '.join(columns)} FROM {table} ORDER BY 1")
        return [[v.decode("latin1") if isinstance(v, bytes) else v for v in values] for values in cursor.fetchall()]


def types_of(server):
    return {name: written for name, written, *_ in server.sql("SHOW COLUMNS FROM orders")}


@pytest.mark.parametrize("is_created", [True, False], ids=["created", "from the source's DDL"])
@pytest.mark.parametrize("key", [("id",), None], ids=["keyed", "keyless"])
@pytest.mark.parametrize("server_name", ["oceanbase", "mysql"])
def test_every_value_arrives_unchanged_and_is_found_again(pipeline, request, server_name, key, is_created):
    server, types = request.getfixturevalue(server_name), {"id": "int"} | TYPES
    sink = {"url": f"jdbc:mysql://127.0.0.1:{server.port}", "schema-name": server.database}
    if server_name == "mysql":
        sink |= {"username": variables()["MYSQL_ADMIN"], "password": server.password}
    if not is_created:
        columns = ", ".join(f"{name} {written} NULL" for name, written in TYPES.items())
        server.sql(f"CREATE TABLE orders (id INT {'PRIMARY KEY' if key else ''}, {columns})")
        before = types_of(server)
    job = pipeline(sink=sink)
    job.produce(*(canal("INSERT", types, {"id": number} | row(number, 0), key=key) for number in range(12)))
    job.produce(*(canal("DELETE", types, {"id": number} | row(number, 0), key=key) for number in range(6, 12)))
    job.drain()
    assert shown(server, types) == [[str(number), *row(number, 1).values()] for number in range(6)]
    if is_created:
        assert {"decimal(65,30)", "bit(9)", "enum('a','b c')", "set('a','b')", "json"} < {*types_of(server).values()}
    else:
        assert types_of(server) == before


def test_a_table_made_from_the_sources_ddl_takes_debeziums_events(pipeline, oceanbase):
    oceanbase.sql("CREATE TABLE orders (id INT PRIMARY KEY, born DATETIME, took TIME, price DECIMAL(5, 2), at POINT)")
    fields = {
        "id": "int32",
        "born": ("int64", "time.Timestamp"),
        "took": ("int64", "time.MicroTime"),
        "price": "string",
    }
    fields |= {"at": ("struct", "data.geometry.Point"), "day": ("string", "time.IsoDate")}
    at = {"x": 1, "y": 1, "wkb": "AQEAAAAAAAAAAADwPwAAAAAAAPA/", "srid": None}
    after = {"id": 1, "born": 1700000000000, "took": -90_000_000_000, "price": "1.50", "at": at, "day": "2024-01-02Z"}
    job = pipeline(source={"format": "debezium-json"})
    job.produce_pairs([(None, {"ts_ms": 1}), ('{"id": 1}', debezium("c", fields, after=after))])
    assert "MODIFY" not in job.drain().stderr
    assert shown(oceanbase, fields) == [["1", "2023-11-14 22:13:20", "-25:00:00", "1.50", POINT, "2024-01-02"]]


@pytest.mark.parametrize(
    ("stored", "later", "value", "widened"),
    [
        ("varchar(2) NOT NULL DEFAULT 'x' COMMENT 'kept'", "varchar(9)", "longer", "varchar(9)"),
        ("int NOT NULL", "int", None, "int(11)"),
        ("int", "bigint", "12345678901", "bigint(20)"),
        ("int", "varchar(20)", "text", "varchar(20)"),
        ("decimal(5,1)", "decimal(4,2)", "1.25", "decimal(6,2)"),
        ("time", "time", "03:04:05.678000", "time(6)"),
        ("enum('1')", "enum('1','b')", "b", "enum('1','b')"),
        ("enum('1')", "enum('1')", "", "varchar(255)"),
    ],
)
def test_a_column_is_widened_for_what_the_source_stores(pipeline, oceanbase, stored, later, value, widened):
    oceanbase.sql(f"CREATE TABLE orders (id INT PRIMARY KEY, a {stored})")
    job = pipeline()
    job.produce(
        canal("INSERT", {"id": "int", "a": stored.split()[0]}, {"id": 1, "a": "00:00:01" if later == "time" else 1})
    )
    job.produce(canal("INSERT", {"id": "int", "a": later}, {"id": 2, "a": value}))
    job.drain()
    assert shown(oceanbase, ["id", "a"])[1:] == [["2", value]] and types_of(oceanbase)["a"] == widened
    if "kept" in stored:
        assert "NOT NULL DEFAULT 'x' COMMENT 'kept'" in oceanbase.sql("SHOW CREATE TABLE orders")[0][1]


def test_where_no_type_holds_both_the_daemon_stops_with_the_statement_to_run(pipeline, oceanbase):
    job = pipeline()
    job.produce(canal("INSERT", {"id": "int", "a": "bigint"}, {"id": 1, "a": 1}))
    job.drain()
    job.produce(canal("INSERT", {"id": "int", "a": "double"}, {"id": 2, "a": 0.5}))
    log = job.drain("--dead-letter", "letters.jsonl", expect=2).stderr
    oceanbase.sql(log.rsplit("run: ", 1)[1].splitlines()[0])
    job.drain()
    assert oceanbase.sql("SELECT a FROM orders ORDER BY id") == [(1,), (0.5,)]


def test_a_generated_column_is_left_to_the_server(pipeline, oceanbase):
    oceanbase.sql("CREATE TABLE orders (twice INT AS (a * 2) STORED, id INT PRIMARY KEY, a INT)")
    job = pipeline()
    job.produce(*(canal_insert({"twice": 2 * key, "id": key, "a": key}) for key in [1, 2]))
    job.produce(canal_insert({"twice": 2, "id": 1, "a": 1}) | {"type": "DELETE"})
    job.drain()
    assert oceanbase.sql("SELECT * FROM orders") == [(4, 2, 2)]


def test_without_a_key_a_change_concerns_one_row_with_exactly_those_values(pipeline, oceanbase):
    job, types = pipeline(), {"a": "varchar(9)", "n": "int"}
    job.produce(*(canal("INSERT", types, {"a": a, "n": None}, key=None) for a in ["A", "a ", "a", "a"]))
    job.produce(canal("UPDATE", types, {"a": "a", "n": 1}, {"n": None}, key=None))
    job.drain()
    assert set(oceanbase.sql("SELECT * FROM orders")) == {("A", None), ("a ", None), ("a", None), ("a", 1)}
    assert oceanbase.count("orders") == 4


def test_a_second_unique_key_never_changes_another_row(pipeline, oceanbase):
    oceanbase.sql("CREATE TABLE orders (id INT PRIMARY KEY, a VARCHAR(20), n INT, UNIQUE KEY ua (a))")
    job = pipeline()
    job.produce(*(canal_insert({"id": key, "a": a, "n": key}) for key, a in zip([1, 2, 1, 2, 1], "xyzxy", strict=True)))
    job.drain()
    job.produce(canal_insert({"id": 3, "a": "x", "n": 3}))
    assert "DROP INDEX `ua`" in job.drain("--dead-letter", "letters.jsonl", expect=2).stderr
    assert oceanbase.sql("SELECT * FROM orders ORDER BY id") == [(1, "y", 1), (2, "x", 2)]


def test_a_changed_key_stops_the_daemon_with_the_statement_to_run(pipeline, oceanbase):
    job = pipeline()
    job.produce(canal_insert({"id": 1, "b": 1}), canal_insert({"id": 1, "b": 2}, key=("id", "b")))
    oceanbase.sql(job.drain(expect=2).stderr.rsplit("run: ", 1)[1].splitlines()[0])
    job.drain()
    assert oceanbase.count("orders") == 2


def test_a_transform_copies_a_zero_date_and_computes_nothing_from_it(enrichd, pipeline):
    event = canal("INSERT", {"id": "int", "d": "date"}, {"id": 1, "d": "0000-00-00"})
    rule = {"source-table": "shop.orders", "filter": "d IS NOT NULL"}
    assert enrichd.try_job(pipeline(transform=[rule]).path, [event]).rows[0]["d"] == "0000-00-00"
    job = pipeline(transform=[rule | {"projection": "id, YEAR(d) AS y"}])
    assert "calendar lacks" in enrichd.try_job(job.path, [event], expect=3).stderr
