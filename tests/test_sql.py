"""Scripts as people write them, through the binary. Flink's answers for single queries are in cases/."""

import pytest

TABLES = """\
CREATE TABLE orders (
  id INT, customer INT, region STRING, at_time TIMESTAMP(3), tags ARRAY<STRING>, extra MAP<STRING, STRING>,
  proc AS PROCTIME(), WATERMARK FOR at_time AS at_time - INTERVAL '5' SECOND
) WITH ('connector' = 'kafka', 'topic' = 'orders', 'properties.bootstrap.servers' = '127.0.0.1:9',
  'properties.group.id' = 'g', 'format' = 'json');
CREATE TABLE customers (ID INT, NAME STRING) WITH ('connector' = 'filesystem', 'path' = 'customers', 'format' = 'json');
CREATE TABLE shown (id INT, name STRING) WITH ('connector' = 'print');
"""
AS_OF = "FOR SYSTEM_TIME AS OF o.proc"
JOIN = f"FROM orders o LEFT JOIN customers {AS_OF} AS c ON o.customer = c.ID"
ORDERS = [{"id": 1, "customer": 7, "region": "it's; --"}, {"id": 2, "customer": 8, "region": "eu"}]


@pytest.fixture
def rows(enrichd):
    enrichd.file([{"ID": 7, "NAME": "李雷"}], "customers")
    return lambda script, *arguments, **options: enrichd.try_job(script, ORDERS, *arguments, **options).rows


def test_a_script_saved_on_windows_in_another_letter_case_gives_the_same_rows(rows):
    script = f"-- 订单\n{TABLES}\nINSERT INTO shown SELECT o.id, c.NAME {JOIN} WHERE region <> 'a\nb';\n"
    saved = "\ufeff" + script.replace("SELECT o.id, c.NAME", "\n\nselect\tO.ID,\u00a0C.name").replace("\n", "\r\n")
    saved = saved.replace("INSERT INTO shown", "insert into SHOWN").rstrip(";\r\n")
    assert rows(saved) == rows(script) == [{"id": 1, "name": "李雷"}, {"id": 2, "name": None}]


def test_a_bare_select_prints_its_columns_under_their_names(rows):
    printed = rows(f"{TABLES} SELECT o.id, c.*, o.id + 1, NULL AS 空, o.id {JOIN} WHERE o.id = 1")
    assert printed == [{"id": 1, "ID": 7, "NAME": "李雷", "EXPR$3": 2, "空": None, "id0": 1}]


@pytest.mark.parametrize("wrapper", ["{}", "BEGIN STATEMENT SET; {} END;", "EXECUTE STATEMENT SET BEGIN {} END"])
def test_several_inserts_into_one_table_keep_the_order_of_the_records(rows, wrapper):
    inserts = "INSERT INTO shown SELECT id, 'a' FROM orders; INSERT INTO shown SELECT id, 'b' FROM orders;"
    printed = rows(TABLES + wrapper.format(inserts))
    assert [(row["id"], row["name"]) for row in printed] == [(1, "a"), (1, "b"), (2, "a"), (2, "b")]


def test_create_table_as_select_writes_to_the_new_table(rows):
    script = f"{TABLES} CREATE TABLE copy WITH ('connector' = 'print') AS SELECT id * 2 AS twice FROM orders"
    assert rows(script) == [{"twice": 2}, {"twice": 4}]


def test_a_view_of_a_lookup_table_can_be_looked_up(rows):
    view = "CREATE VIEW known AS SELECT ID AS k, 'yes' AS known FROM customers WHERE NAME IS NOT NULL;"
    query = f"SELECT known FROM orders o LEFT JOIN known {AS_OF} AS c ON customer = k"
    assert rows(TABLES + view + query) == [{"known": "yes"}, {"known": None}]


def test_a_parameter_is_text_inside_quotes_and_sql_outside(rows):
    script = TABLES + "SELECT ${COLUMN}, ${N:-40} + 2 AS n FROM orders WHERE region = '${REGION}' -- ${UNSET}"
    assert rows(script, "-p", "COLUMN=id AS k", env={"REGION": "it's; --"}) == [{"k": 1, "n": 42}]


def test_a_bare_set_decides_the_time_zone(rows):
    query = "SELECT CAST(TO_TIMESTAMP_LTZ(0, 0) AS STRING) AS t FROM orders WHERE id = 1"
    assert rows(f"SET table.local-time-zone=GMT+8;{TABLES}{query}") == [{"t": "1970-01-01 08:00:00.000"}]


def test_a_volatile_column_of_a_view_has_one_value_for_all_of_its_uses(rows):
    view = "CREATE VIEW tagged AS SELECT UUID() AS u FROM orders;"
    printed = rows(f"{TABLES}{view} SELECT u AS a, u AS b FROM tagged, UNNEST(ARRAY[1, 2]) AS t (n)")
    assert [len({value for row in pair for value in row.values()}) for pair in (printed[:2], printed[2:])] == [1, 1]
    assert printed[0] != printed[2]


def test_a_null_in_a_not_null_column_of_the_sink_is_a_bad_record(enrichd):
    script = TABLES.replace("name STRING", "name STRING NOT NULL") + "INSERT INTO shown SELECT id, region FROM orders"
    ran = enrichd.try_job(script, [{"id": 1, "region": "eu"}, {"id": 2}], expect=3)
    assert ran.rows == [{"id": 1, "name": "eu"}]
    assert "`name`" in ran.stderr


def test_check_lists_what_has_no_effect_and_what_is_never_connected(enrichd):
    script = f"""{TABLES} ADD JAR 'x.jar'; CREATE TABLE idle (a INT) WITH ('connector' = 'hbase');
        SELECT /*+ BROADCAST(c), LOOKUP('table' = 'c', 'async' = 'true') */ c.NAME {JOIN}"""
    ran = enrichd.run("check", enrichd.job(script))
    for words in ("WATERMARK FOR `at_time`", "ADD JAR", "BROADCAST", "`async`", "never connected: shown, idle"):
        assert words in ran.stdout + ran.stderr


@pytest.mark.parametrize("value", ["hunter2", "'hunter2' 'a' = 'b'", "'hunter2', 'a' = "])
def test_a_syntax_error_beside_a_password_does_not_show_it(enrichd, value):
    job = enrichd.job(f"CREATE TABLE t (a INT) WITH ('password' = {value})")
    assert "hunter2" not in enrichd.run("check", job, expect=2).stderr


# Each has `»` where the caret must start, and words that the error must hold.
MISTAKES = [
    ("SELECT »regoin FROM orders", "did you mean `region`?"),
    ("SELECT id FROM »ordres", "did you mean `orders`?"),
    ("SELECT »x.id FROM orders o", "unknown table or column `x`"),
    (f"SELECT »Id {JOIN}", "write `id` or `ID`"),
    ("SELECT extra.»k FROM orders", "write ['k']"),
    ("SELECT id, »FROM orders", "remove the comma"),
    ('SELECT id FROM orders WHERE region = »"eu"', "single quotes"),
    ("SELECT id»，region FROM orders", "full-width"),
    ("SELECT id FROM orders WHERE region = »'eu", "not closed"),
    ("SELECT id FROM orders WHERE »id", "must be BOOLEAN"),
    ("SELECT id FROM orders »INSERT INTO shown SELECT id, region FROM orders", "expected `;`"),
    ("SELECT '»${MISSING}' FROM orders", "set MISSING in the environment"),
    ("SELECT CAST(id AS »CLOB) FROM orders", "use STRING"),
    ("SELECT CAST(id AS DECIMAL(»39)) FROM orders", "from 1 to 38"),
    ("SELECT »DATE '2026-02-30' FROM orders", "not a DATE"),
    ("SELECT at_time + »INTERVAL '1:75' HOUR TO MINUTE FROM orders", "hour:minute"),
    ("INSERT INTO »shown SELECT id FROM orders", "(id) into (id, name)"),
    ("INSERT INTO »shown SELECT region, region FROM orders", "CAST"),
    ("INSERT INTO shown (id, »ID) SELECT id, id FROM orders", "listed twice"),
    ("CREATE TABLE »orders (a INT)", "declared already"),
    ("CREATE TABLE t (a INT, »a INT)", "a column `a` already"),
    ("CREATE TABLE t (a INT, PRIMARY KEY (»b) NOT ENFORCED)", "unknown column `b`"),
    ("CREATE TABLE t WITH (»'topic' = 'x') LIKE orders (INCLUDING OPTIONS)", "OVERWRITING OPTIONS"),
    ("CREATE VIEW v AS SELECT id FROM orders; DROP TABLE orders; SELECT * FROM »v", "was dropped"),
    ("SELECT id FROM orders; SET »'table.local-time-zone' = 'UTC'", "before the first INSERT"),
    ("»BEGIN STATEMENT SET; INSERT INTO shown SELECT id, region FROM orders;", "add `END;`"),
    ("SELECT id FROM orders UNION ALL »SELECT tags FROM orders", "CAST one of them"),
    ("SELECT 1 FROM orders o JOIN »orders c ON o.customer = c.id", f"add `{AS_OF}` after `orders`"),
    (f"SELECT 1 FROM orders o JOIN customers c »{AS_OF} ON customer = c.ID", "in that order"),
    ("SELECT 1 FROM orders o JOIN customers FOR SYSTEM_TIME AS OF »o.at_time ON customer = ID", "event-time"),
    (f"SELECT 1 FROM orders o JOIN »customers {AS_OF} ON customer > ID", "has no key"),
    (f"SELECT 1 FROM orders o LEFT JOIN »customers {AS_OF} ON region = CAST(ID AS STRING)", "the stream's side"),
    (f"SELECT /*+ LOOKUP(»'table' = 'x') */ 1 {JOIN}", "no lookup join with `x`"),
    (f"SELECT /*+ »LOOKUP('table' = 'c', 'max-attempts' = '3') */ 1 {JOIN}", "retry-predicate"),
    ("SELECT /*+ »OPTIONS('topic' = 'x') */ id FROM orders", "after a table's name"),
    ("SELECT id FROM orders /*+ OPTIONS(»'topik' = 'x') */", "did you mean `topic`?"),
    ("SELECT id FROM orders »GROUP BY id", "aggregation"),
    ("SELECT »COUNT(*) FROM orders", "aggregation"),
    ("SELECT »SUM(id) FROM orders", "aggregate"),
    ("SELECT »DISTINCT id FROM orders", "PRIMARY KEY"),
    ("SELECT ROW_NUMBER() »OVER (ORDER BY proc) FROM orders", "window"),
    ("SELECT * FROM TABLE(»TUMBLE(TABLE orders, DESCRIPTOR(proc), INTERVAL '1' HOUR))", "window"),
    ("SELECT id FROM orders »LIMIT 3", "LIMIT"),
    ("SELECT id FROM orders »UNION SELECT id FROM orders", "UNION ALL"),
    ("SELECT id FROM orders WHERE id IN (»SELECT ID FROM customers)", "use a lookup join"),
    (f"SELECT 1 FROM orders o »RIGHT JOIN customers {AS_OF} ON customer = ID", "LEFT JOIN"),
    ("SELECT * FROM orders, LATERAL TABLE(»explode(tags))", "CROSS JOIN UNNEST"),
    ("INSERT INTO shown »VALUES (1, 'a')", "without a source table"),
    ("CREATE TEMPORARY »FUNCTION f AS 'com.example.F'", "Java function"),
    ("CREATE »CATALOG h WITH ('type' = 'hive')", "CREATE TABLE"),
    ("SELECT * FROM »hive.sales.orders", "catalog"),
    ("»ALTER TABLE orders RENAME TO o", "change the CREATE statement"),
]


@pytest.mark.parametrize(("statement", "words"), MISTAKES)
def test_a_mistake_is_pointed_at_with_its_likely_fix(enrichd, statement, words):
    stderr = enrichd.run("check", enrichd.job(TABLES + statement.replace("»", "")), expect=2).stderr
    assert f".sql:{TABLES.count(chr(10)) + 1}:{statement.index('»') + 1}\n" in stderr
    assert words in stderr
