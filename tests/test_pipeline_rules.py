"""A pipeline file's `transform` and `route`."""

import json

import pytest

from support.changes import PipelineJob, canal, canal_ddl, canal_insert

TYPES = {"id": "int", "a": "varchar(20)", "n": "int"}
HEAD = """\
source:
  type: kafka
  topic: orders
  properties.bootstrap.servers: 127.0.0.1:9
  format: canal-json
sink:
  type: values
"""


@pytest.fixture
def pipeline(enrichd, kafka, oceanbase):
    return lambda *arguments, **options: PipelineJob(enrichd, kafka, oceanbase, *arguments, **options)


def rule(**keys):
    return [{"source-table": "shop.orders"} | {key.replace("_", "-"): value for key, value in keys.items()}]


def change(kind, id, a, n, time=0, old=None):
    return canal(kind, TYPES, {"id": id, "a": a, "n": n}, old, time=time)


def update(id, a, n, /, **old):
    return change("UPDATE", id, a, n, old=old)


def trial(enrichd, events, expect=0, **blocks):
    text = HEAD + "".join(f"{name}: {json.dumps(block, ensure_ascii=False)}\n" for name, block in blocks.items())
    return enrichd.try_job(enrichd.job(text, ".yaml"), events, expect=expect)


def shown(enrichd, events, **keys):
    """Each row's kind and values."""
    rows = trial(enrichd, events, transform=rule(**keys)).rows
    return [(row.pop("rowKind", "INSERT"), *list(row.values())[1:]) for row in rows]


def test_a_rule_as_flink_cdc_users_write_it_prints_through_values(enrichd):
    rules = r"""
transform:
  - source-table: shop.orders
    projection: \*, UPPER(a) AS a, __schema_name__ || '.' || __table_name__ origin
    filter: a = 'X' AND n > ${LEAST}
    description: the filter sees the computed column
  - source-table: \.*.\.*
    projection: id
"""
    events = [change("INSERT", 1, "x", 5), change("INSERT", 2, "x", 1), canal_insert({"id": 3, "z": 4}, table="other")]
    job = enrichd.job(HEAD + rules, ".yaml")
    assert enrichd.try_job(job, events, "-p", "LEAST=2").rows == [
        {"rowTable": "shop.orders", "id": 1, "a": "X", "n": 5, "origin": "shop.orders"},
        {"rowTable": "shop.other", "id": 3},
    ]
    plan = enrichd.run("check", job, "-p", "LEAST=2").stdout
    assert "where a = 'X' AND n > 2" in plan and "prints +I" in plan


def test_an_update_that_leaves_the_filter_is_a_delete_and_one_that_enters_it_an_insert(enrichd):
    # One event with two updates, of which the first leaves and the second enters.
    both = update(1, "x", 0) | {"old": [{"n": "9"}, {"n": "0"}]}
    both["data"].append({"id": "2", "a": "y", "n": "9"})
    events = [both, update(3, "z", 9, n=8), change("DELETE", 4, "z", 0)]
    assert shown(enrichd, events, projection="id, n", filter="n > 5") == [
        ("DELETE", 1, 9),
        ("INSERT", 2, 9),
        ("UPDATE_BEFORE", 3, 8),
        ("UPDATE_AFTER", 3, 9),
    ]


def test_a_delete_that_has_only_its_key_passes_a_filter_on_the_other_columns(enrichd):
    events = [canal("DELETE", TYPES, {"id": 1})]
    assert shown(enrichd, events, projection="id", filter="n > 5") == [("DELETE", 1)]
    assert shown(enrichd, events, projection="id", filter="id > 5") == []
    assert shown(enrichd, events, projection="id", filter="n > 5 AND __data_event_type__ <> '-D'") == []


def test_hidden_columns_tell_the_kind_and_time_of_each_change(enrichd):
    events = [change("INSERT", 1, "x", 1, 1000), change("UPDATE", 1, "y", 1, 2000), change("DELETE", 1, "y", 1, 3000)]
    assert shown(enrichd, events, projection="id, __data_event_type__, op_ts, __namespace_name__") == [
        ("INSERT", 1, "+I", 1000, None),
        ("UPDATE_BEFORE", 1, "-U", 2000, None),
        ("UPDATE_AFTER", 1, "+U", 2000, None),
        ("DELETE", 1, "-D", 3000, None),
    ]
    kept = shown(enrichd, events, projection="id", filter="__data_event_type__ <> '-D'")
    assert [kind for kind, _ in kept] == ["INSERT", "UPDATE_BEFORE", "UPDATE_AFTER"]


MEANINGS = {
    "n > 1": False,
    "NOT (n > 1)": True,
    "n <> 1": True,
    "n NOT IN (1, 2)": True,
    "n NOT BETWEEN 1 AND 2": True,
    "a LIKE 'b.d'": True,
    "a LIKE '^b'": False,
    "a LIKE ''": True,
    "a NOT LIKE '[%]'": True,
    "a LIKE 'a%' ESCAPE '!'": True,
    "a || CAST(n AS STRING)": "abcd5null",
    r"REGEXP_REPLACE(a, '\\d', '#')": "abcd#",
    r"REGEXP_REPLACE(a, '\d', '\t')": "abcd\t",
    r"TRIM('\t x\n')": "x",
    "CAST(a AS INT)": None,
    "CAST('12.7' AS INT)": 12,
    "CAST(a AS VARCHAR(2))": "abcd5",
    "CAST(id = 1 AS VARCHAR)": "true",
    "CAST('1' AS BOOLEAN)": False,
    "CAST('2024-02-03T04:05:06' AS TIMESTAMP(0))": "2024-02-03 04:05:06",
    "DATE_ADD('2024-02-28 10:00:00', 2)": "2024-03-01",
    "DATE_FORMAT_TZ(TO_TIMESTAMP_LTZ(0), 'Asia/Tokyo')": "1970-01-01 09:00:00",
    "DATE_FORMAT(TO_TIMESTAMP_LTZ('2024-01-01 00:00', 'yyyy-MM-dd HH:mm', '+01:00'), 'd H')": "1 7",
    "TIMESTAMP_DIFF(DAY, TO_TIMESTAMP('2024-01-01 00:00:00'), TO_TIMESTAMP('2024/1/9', 'yyyy/M/d'))": 8,
    "TO_DATE(TO_TIMESTAMP('2024-01-01 23:00:00'))": "2024-01-01",
    "MD5('')": "d41d8cd98f00b204e9800998ecf8427e",
}


def test_expressions_mean_what_they_mean_in_flink_cdc(enrichd):
    projection = "id, " + ", ".join(f"{term} AS c{number}" for number, term in enumerate(MEANINGS))
    events = [change("INSERT", 1, "abcd5", None)]
    settings = {"local-time-zone": "Asia/Shanghai"}
    [row] = trial(enrichd, events, transform=rule(projection=projection), pipeline=settings).rows
    assert dict(zip(MEANINGS, list(row.values())[2:], strict=True)) == MEANINGS


@pytest.mark.parametrize(
    ("line", "message", "place"),
    [
        ("filter: a LIKE 'x%'", "add ESCAPE '!'", "10:13"),
        ("filter: a LIKE 'x_y'", "`_` is no wildcard", "10:13"),
        ("filter: a LIKE '('", "REGEXP", "10:13"),
        (r"filter: a = '\b'", "Java's escape", "10:17"),
        ("filter: id > 1 ORDER BY id", "expected an operator", "10:20"),
        ("projection: id, addone(id) AS b", "Java functions are out of scope", "10:21"),
        ("projection: id, UPPER(a)", "needs a name", "10:21"),
        ("projection: id, a AS ID", "twice", "10:26"),
        ("projection: id, PARSE_JSON(a) AS b", "JSON_VALUE", "10:21"),
        ("projection: *, id", "needs quotes", "10:17"),
        ("primary-keys: id,,a", "each column once", "10:5"),
        ("table-options: fast", "key=value", "10:5"),
        ("converter-after-transform: org.example.Converter", "runs no Java code", "10:5"),
        ("filter: id > 1\n  - source-table: shop.orders", "only the first applies", "11:5"),
        ("filter: " + "CASE " * 30 + "a" + " WHEN 1, 2 THEN 1 END" * 30, "terms", "10:13"),
    ],
)
def test_a_wrong_or_doubtful_rule_is_refused_at_start(enrichd, line, message, place):
    job = enrichd.job(f"{HEAD}transform:\n  - source-table: shop.orders\n    {line}\n", ".yaml")
    said = enrichd.run("check", job, expect=2).stderr
    assert message in said and f".yaml:{place}" in said


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"filter": "m > 1"}, "unknown column `m`"),
        ({"filter": "n + 1"}, "must be BOOLEAN"),
        ({"projection": "a, n"}, "loses `id`"),
        ({"projection": "*, id / 10 AS id"}, "loses `id`"),
        ({"projection": "*, UUID() AS u", "primary_keys": "u"}, "clock or chance"),
        ({"projection": "id, a", "primary_keys": "n"}, "`primary-keys` has `n`"),
        ({"projection": "UPPER(a) AS a, *"}, "after the `*`"),
        ({"projection": "*, CAST(NOW() AS STRING) AS t"}, "DATE_FORMAT"),
        ({"projection": "id, " + "CAST(" * 40 + "a" + " AS INT) AS STRING)" * 20 + " AS b"}, "terms"),
    ],
)
def test_a_rule_that_does_not_fit_its_table_stops_the_job(enrichd, keys, message):
    said = trial(enrichd, [change("INSERT", 1, "x", 1)], expect=2, transform=rule(**keys)).stderr
    assert "the transform of shop.orders" in said and message in said


def test_a_value_that_cannot_be_computed_makes_its_record_bad_unless_the_filter_drops_it(enrichd):
    events = [change("INSERT", 1, "x", 0)]
    assert shown(enrichd, events, projection="id, 1 / n AS r", filter="n > 0") == []
    assert "column `r`" in trial(enrichd, events, expect=3, transform=rule(projection="id, 1 / n AS r")).stderr


def test_routes_take_groups_and_may_stop_at_the_first_match(enrichd):
    routes = [
        {"source-table": r"other.(x), (sh)op.orders_(\d+)", "sink-table": r"$2_db.t$30\$"},
        {"source-table": r"shop.\.*", "sink-table": "all"},
    ]
    events = [canal_insert({"id": 1}, table="orders_7")]
    assert [row["rowTable"] for row in trial(enrichd, events, route=routes).rows] == ["sh_db.t70$", "shop.all"]
    first = trial(enrichd, events, route=routes, pipeline={"route-mode": "FIRST_MATCH"})
    assert [row["rowTable"] for row in first.rows] == ["sh_db.t70$"]
    routes[1]["sink-table"] = "t$1"
    assert "names no group" in trial(enrichd, events, expect=2, route=routes).stderr


def test_the_sink_holds_exactly_the_rows_that_pass_under_the_keys_that_they_get(pipeline, oceanbase):
    keys = {"primary_keys": "a, number", "table_options": "comment=a, b;bucket=4", "table_options.delimiter": ";"}
    job = pipeline(transform=rule(projection="id AS number, UPPER(a) AS a, n", filter="n > 0", **keys))
    job.produce(*(change("INSERT", id, "x", id % 5) for id in range(1, 6)))
    job.produce(update(1, "x", 0, n=1), update(5, "x", 7, n=0))
    job.produce(update(2, "y", 2, a="x"), update(30, "x", 3, id=3), change("DELETE", 4, "x", 4))
    for run in (job.drain, job.replay):
        run()
        assert oceanbase.sql("SELECT * FROM orders ORDER BY 1") == [(2, "Y", 2), (5, "X", 7), (30, "X", 3)]
    created = oceanbase.sql("SHOW CREATE TABLE orders")[0][1]
    assert "PRIMARY KEY (`a`, `number`)" in created and "'a, b'" in created


def test_a_soft_delete_keeps_the_row_and_so_does_a_change_of_its_key(pipeline, oceanbase):
    projection = "id AS number, a, __data_event_type__ AS op, LOCALTIMESTAMP AS seen"
    job = pipeline(transform=rule(projection=projection, converter_after_transform="SOFT_DELETE"))
    job.produce(*(change("INSERT", id, "x", 0) for id in (1, 2, 3)))
    job.produce(change("DELETE", 1, "x", 0), update(20, "x", 0, id=2), update(3, "y", 0, a="x"))
    job.drain()
    assert oceanbase.sql("SELECT number, a, op FROM orders WHERE seen IS NOT NULL ORDER BY 1") == [
        (1, "x", "-D"),
        (2, "x", "-D"),
        (3, "y", "+U"),
        (20, "x", "+I"),
    ]


def test_schema_changes_pass_through_a_star_and_not_through_a_list(pipeline, oceanbase):
    listed = {"source-table": "shop.listed", "projection": "id, n AS amount"}
    job = pipeline(transform=[*rule(projection="*, n * 2 AS twice"), listed])
    for table in ("orders", "listed"):
        job.produce(
            canal_insert({"id": 1, "a": "old", "n": 1}, table=table),
            canal_ddl(f"ALTER TABLE {table} RENAME COLUMN a TO b, ADD secret VARCHAR(20)", table=table),
            canal_insert({"id": 2, "b": "new", "n": 2, "secret": "s"}, table=table),
        )
    job.drain()
    assert oceanbase.rows("orders") == [
        {"id": 1, "b": "old", "n": 1, "twice": 2, "secret": None},
        {"id": 2, "b": "new", "n": 2, "twice": 4, "secret": "s"},
    ]
    assert oceanbase.rows("listed") == [{"id": 1, "amount": 1}, {"id": 2, "amount": 2}]


@pytest.mark.parametrize(("mended", "column"), [("id, b", "b"), ("id, b AS a", "a")])
def test_renaming_a_listed_column_stops_the_job_until_the_rule_is_mended(pipeline, oceanbase, mended, column):
    job = pipeline(transform=rule(projection="id, a"))
    job.produce(canal_insert({"id": 1, "a": "old"}), canal_ddl("ALTER TABLE orders RENAME COLUMN a TO b"))
    job.produce(canal_insert({"id": 2, "b": "new"}))
    assert "renamed `a` to `b`" in job.drain(expect=2).stderr
    job.path.write_text(job.path.read_text().replace("id, a", mended))
    job.drain()
    assert oceanbase.rows("orders") == [{"id": 1, column: "old"}, {"id": 2, column: "new"}]
