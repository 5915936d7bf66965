"""MySQL and MariaDB as a pipeline's source: the snapshot, the log, and what the log hides."""

import time

import pytest

from support.mysql_job import MySqlJob
from support.mysql_values import LENIENT, VALUES, create_table, edge_rows

ORDERS = "CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(20))"
EXAMPLE = r"""
source:
  type: mysql
  hostname: 127.0.0.1
  port: {mysql.port}
  username: {mysql.user}
  password: {mysql.password}
  tables: {mysql.database}.\.*
  server-id: 5400-5404
  server-time-zone: UTC

sink:
  type: oceanbase
  url: {oceanbase.url}
  username: {oceanbase.user}
  password: "{oceanbase.password}"

pipeline:
  name: MySQL to OceanBase
  parallelism: 1
"""


@pytest.fixture
def job(enrichd, oceanbase):
    return lambda mysql, **options: MySqlJob(enrichd, mysql, oceanbase, **options)


def end_of_log(mysql):
    return mysql.sql("SHOW BINARY LOG STATUS" if mysql.service == "mysql84" else "SHOW MASTER STATUS")[0][:2]


def test_flink_cdcs_pipeline_copies_a_database_and_follows_it(enrichd, mysql, oceanbase, undo):
    mysql.sql(ORDERS, "INSERT INTO orders VALUES (1, 'old'), (2, 'gone')")
    undo.callback(oceanbase.sql, f"DROP DATABASE IF EXISTS {mysql.database}")
    path = enrichd.job(EXAMPLE.format(mysql=mysql, oceanbase=oceanbase), ".yaml")
    assert f"reads {mysql.database}.orders by id" in enrichd.run("check", path, "--connect").stdout
    assert oceanbase.sql("SHOW TABLES") == []
    daemon = enrichd.start("run", path)
    copy = f"{mysql.database}.orders"
    daemon.wait_for_log("the snapshot of")
    mysql.sql("UPDATE orders SET id = 3, note = 'new' WHERE id = 1", "DELETE FROM orders WHERE id = 2")
    mysql.sql("ALTER TABLE orders ADD size INT", "INSERT INTO orders VALUES (4, 'late', 7)")
    expected = [(3, "new", None), (4, "late", 7)]
    daemon.wait_until(lambda: "reading" in daemon.stderr and oceanbase.sql(f"SHOW DATABASES LIKE '{mysql.database}'"))
    daemon.wait_until(lambda: oceanbase.count(copy) and oceanbase.sql(f"SELECT * FROM {copy} ORDER BY id") == expected)
    daemon.stop()
    assert mysql.password not in daemon.stderr


def test_every_type_arrives_unchanged_from_the_snapshot_and_from_the_log(job, any_mysql):
    values = dict(VALUES)
    if any_mysql.service == "mariadb":
        values["UUID"] = ["'123e4567-e89b-12d3-a456-426655440000'", "'00000001-0002-4003-8004-000000000500'"]
        values["INET6"] = ["'::ffff:1.2.3.4'", "'2001:db8::'"]
        values["INET4"] = ["'10.0.0.0'"]
    else:
        values["VARCHAR(9) CHARACTER SET gb18030"] = ["'数😀a'"]
        values["JSON"] = [
            *values["JSON"],
            "JSON_ARRAY(DATE'2024-01-02', TIME'-1:02:03', 1.50, TIMESTAMP'2024-1-2 3:4:5.6')",
        ]
    any_mysql.sql(LENIENT, create_table("copied", values), f"INSERT INTO copied VALUES {edge_rows(0, values)}")
    pipeline = job(any_mysql)
    pipeline.drain()
    pipeline.assert_copied()
    # One table's definition has come from the server, and the other's comes from the log.
    any_mysql.sql(
        LENIENT, f"INSERT INTO copied VALUES {edge_rows(10, values)}", "UPDATE copied SET id = id + 100 WHERE id < 3"
    )
    any_mysql.sql(LENIENT, create_table("logged", values), f"INSERT INTO logged VALUES {edge_rows(0, values)}")
    pipeline.drain()
    pipeline.assert_copied()


def test_labels_that_the_server_shows_as_question_marks_are_learned_from_rows(enrichd, any_mysql):
    any_mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, e ENUM('😀', 'why?', 'so 😢'), s SET('a', '👍', 'no 👎'))")
    any_mysql.sql("INSERT INTO t VALUES (1, 1, 3), (2, 2, 0)")
    pipeline = MySqlJob(enrichd, any_mysql, source={"position.file": "position.json"})
    assert [(row["e"], row["s"]) for row in pipeline.drain().rows] == [("😀", "a,👍"), ("why?", "")]
    any_mysql.sql("INSERT INTO t VALUES (3, 3, 7)")
    assert [(row["e"], row["s"]) for row in pipeline.drain().rows] == [("so 😢", "a,👍,no 👎")]


def test_a_snapshot_pages_by_keys_of_any_type_in_the_servers_order(enrichd, any_mysql):
    keys = {
        "VARCHAR(5) CHARACTER SET gbk": ["'a'", "'B'", "'啊'", "'座'"],
        "ENUM('z', 'm', 'a')": [1, 2, 3],
        "FLOAT": ["0.1", "0.3", "-7e20"],
        "DECIMAL(40, 20)": ["1.00000000000000000001", "1.00000000000000000002", -1],
        "TIME(1)": ["'-30:00:00.5'", "'-00:00:00.1'", "'100:00:00'"],
        "TIMESTAMP(3)": ["'2020-01-01 00:00:00.001'", "'2020-01-01 00:00:00.002'"],
        "BIGINT UNSIGNED": [2**64 - 2, 2**64 - 1],
        "BINARY(2)": ["x'00'", "x'ff'", "x'7f01'"],
        "BIT(9)": [0, 1, 256],
    }
    expected = []
    for number, (kind, values) in enumerate(keys.items()):
        rows = [(value, part) for value in values for part in (1, 2, 3)]
        listed = ", ".join(f"({value}, {part}, {number * 100 + row})" for row, (value, part) in enumerate(rows))
        any_mysql.sql(
            f"CREATE TABLE t{number} (a {kind}, b INT, n INT, PRIMARY KEY (a, b))",
            f"INSERT INTO t{number} VALUES {listed}",
        )
        expected += [number * 100 + row for row in range(len(rows))]
    rows = MySqlJob(enrichd, any_mysql, source={"scan.incremental.snapshot.chunk.size": 2}).drain().rows
    assert sorted(row["n"] for row in rows) == expected


def test_a_restart_reads_each_row_with_the_columns_that_it_had_then(enrichd, any_mysql):
    any_mysql.sql("CREATE TABLE t (id INT PRIMARY KEY, a INT UNSIGNED, b INT)")
    pipeline = MySqlJob(enrichd, any_mysql, source={"position.file": "position.json"})
    pipeline.drain()
    any_mysql.sql(
        "SET binlog_alter_two_phase = ON" if any_mysql.service == "mariadb" else "DO 0",
        "INSERT INTO t VALUES (1, 4294967295, -1)",
        "ALTER TABLE t MODIFY b INT AFTER id",
        "INSERT INTO t VALUES (2, -1, 4294967295)",
        "SET NAMES gbk",
        "ALTER TABLE t DROP a, ADD 名 ENUM('甲', '乙') FIRST".encode("gbk"),
        "INSERT INTO t VALUES (2, 3, 0)",
        "DROP TABLE t",
    )
    rows = [{name: value for name, value in row.items() if not name.startswith("row")} for row in pipeline.drain().rows]
    same = {"a": 4294967295, "b": -1}
    assert rows == [{"id": 1} | same, {"id": 2} | same, {"名": "乙", "id": 3, "b": 0}]
    assert pipeline.drain().rows == []


def test_startup_modes_begin_where_they_say(enrichd, any_mysql):
    any_mysql.sql(ORDERS, "INSERT INTO orders VALUES (1, '')", "FLUSH BINARY LOGS", "INSERT INTO orders VALUES (2, '')")
    file, offset = end_of_log(any_mysql)
    gtids = any_mysql.sql("SELECT @@gtid_binlog_pos" if any_mysql.service == "mariadb" else "SELECT @@gtid_executed")[
        0
    ][0]
    time.sleep(1 - time.time() % 1)
    now = int(time.time()) * 1000
    any_mysql.sql("INSERT INTO orders VALUES (3, '')", "DELETE FROM orders WHERE id = 1")

    def run(mode, expect=0, **options):
        options = {f"scan.startup.{name}": value for name, value in options.items()}
        return MySqlJob(enrichd, any_mysql, source={"scan.startup.mode": mode} | options).drain(expect=expect)

    def ids(mode, **options):
        return [row["id"] for row in run(mode, **options).rows]

    assert ids("snapshot") == [2, 3]
    assert ids("latest-offset") == []
    assert ids("earliest-offset") == [1, 2, 3, 1]
    assert ids("timestamp", **{"timestamp-millis": now}) == [3, 1]
    assert ids("specific-offset", **{"specific-offset.file": file, "specific-offset.pos": offset}) == [3, 1]
    if gtids:
        assert ids("specific-offset", **{"specific-offset.gtid-set": gtids}) == [3, 1]
    inside = {"specific-offset.file": file, "specific-offset.pos": offset + 1}
    assert "is not between two transactions" in run("specific-offset", 2, **inside).stderr
    any_mysql.sql("ALTER TABLE orders MODIFY note VARCHAR(20) FIRST")
    assert "does not say which columns it had then" in run("timestamp", 1, **{"timestamp-millis": now}).stderr


def test_tables_that_are_created_renamed_or_come_to_match_are_picked_up(job, mysql, oceanbase):
    mysql.sql(ORDERS, "CREATE TABLE hidden (id INT UNIQUE NOT NULL)", "CREATE TABLE later LIKE orders")
    mysql.sql(
        "INSERT INTO orders VALUES (1, 'a')", "INSERT INTO hidden VALUES (1)", "INSERT INTO later VALUES (1, 'b')"
    )
    pipeline = job(mysql, source={"tables.exclude": f"{mysql.database}.hidden, {mysql.database}.later"})
    daemon = pipeline.start()
    daemon.wait_until(lambda: oceanbase.count("orders"))
    mysql.sql("CREATE TABLE made (PRIMARY KEY (id)) SELECT * FROM orders", "RENAME TABLE hidden TO shown")
    mysql.sql("CREATE TABLE alike LIKE later", "INSERT INTO alike VALUES (5, 'c')", "UPDATE shown SET id = 2")
    daemon.wait_until(lambda: oceanbase.count("alike") and oceanbase.count("shown"))
    daemon.stop()
    assert oceanbase.count("later") == 0
    job(mysql).drain()
    pipeline.assert_copied()


def test_values_that_a_statement_computes_are_copied_again(job, mysql):
    mysql.sql(ORDERS, "INSERT INTO orders VALUES (1, 'a'), (2, 'b')")
    pipeline = job(mysql)
    pipeline.drain()
    mysql.sql("ALTER TABLE orders ADD twice INT AS (id * 2) STORED, ADD seen DATETIME(6) DEFAULT NOW(6)")
    assert "so it is copied again" in pipeline.drain().stderr
    pipeline.assert_copied()


def test_xa_savepoints_and_compression_are_followed(job, any_mysql, undo):
    any_mysql.sql(ORDERS, "INSERT INTO orders VALUES (0, '')")

    def prepare(name, key):
        name = f"'{any_mysql.database}{name}'"
        any_mysql.sql(
            f"XA START {name}", f"INSERT INTO orders VALUES ({key}, 'xa')", f"XA END {name}", f"XA PREPARE {name}"
        )
        return name

    early = prepare("early", 1)
    pipeline = job(any_mysql)
    pipeline.drain()
    kept, undone = prepare("kept", 2), prepare("undone", 3)
    pipeline.drain()
    pipeline.assert_copied()
    any_mysql.sql(f"XA COMMIT {kept}", f"XA ROLLBACK {undone}")
    any_mysql.sql("XA START 'x'", "INSERT INTO orders VALUES (4, 'one')", "XA END 'x'", "XA COMMIT 'x' ONE PHASE")
    any_mysql.sql(
        "BEGIN",
        "INSERT INTO orders VALUES (5, '')",
        "SAVEPOINT s",
        "DELETE FROM orders WHERE id = 0",
        "ROLLBACK TO s",
        "COMMIT",
    )
    if any_mysql.service == "mariadb":
        undo.callback(any_mysql.sql, "SET GLOBAL log_bin_compress = OFF, log_bin_compress_min_len = DEFAULT")
        compress = "SET GLOBAL log_bin_compress = ON, log_bin_compress_min_len = 10"
    else:
        compress = "SET binlog_transaction_compression = ON"
    any_mysql.sql(
        compress, "INSERT INTO orders VALUES (6, REPEAT('z', 20))", "UPDATE orders SET note = 'zzzzzzzzz' WHERE id > 3"
    )
    pipeline.drain()
    pipeline.assert_copied()
    any_mysql.sql(f"XA COMMIT {early}", "ALTER TABLE orders ADD late INT", "INSERT INTO orders VALUES (7, '', 1)")
    pipeline.drain()
    pipeline.assert_copied()


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("binlog_format = STATEMENT", "binlog_format = STATEMENT"),
        ("binlog_row_image = MINIMAL", "binlog_row_image"),
        ("binlog_row_value_options = PARTIAL_JSON", "PARTIAL_JSON"),
    ],
)
def test_a_session_that_hides_its_rows_stops_the_job_until_the_table_is_copied_anew(job, mysql, setting, named):
    mysql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, j JSON)",
        "INSERT INTO t VALUES (1, JSON_OBJECT('a', 1, 'b', REPEAT('x', 99)))",
    )
    pipeline = job(mysql)
    pipeline.drain()
    mysql.sql(f"SET {setting}", "UPDATE t SET j = JSON_SET(j, '$.a', 2)")
    error = pipeline.drain(expect=1).stderr
    assert named in error and f"--to initial:{mysql.database}.t" in error
    pipeline.offsets("--to", f"initial:{mysql.database}.t")
    pipeline.drain()
    pipeline.assert_copied()


def test_a_cascading_foreign_key_is_refused_at_start_and_when_it_is_added(job, mysql):
    cascade = "FOREIGN KEY (id) REFERENCES orders (id) ON DELETE CASCADE"
    mysql.sql(ORDERS, f"CREATE TABLE items (id INT PRIMARY KEY, {cascade})", "CREATE TABLE parts (id INT PRIMARY KEY)")
    assert "items has a foreign key that cascades" in job(mysql).check(expect=2).stderr
    pipeline = job(mysql, source={"tables.exclude": f"{mysql.database}.items"})
    pipeline.drain()
    mysql.sql(f"ALTER TABLE parts ADD {cascade}")
    assert "parts has a foreign key that cascades" in pipeline.drain(expect=2).stderr
    pipeline.drain("--set", "table.source.scan.foreign-key-cascades=ignore")


def test_check_names_what_the_login_and_the_server_lack(enrichd, any_mysql, undo):
    user = any_mysql.database
    any_mysql.sql(ORDERS, f"CREATE USER {user} IDENTIFIED BY '{any_mysql.password}'")
    undo.callback(any_mysql.sql, f"DROP USER {user}")
    pipeline = MySqlJob(enrichd, any_mysql, source={"username": user})
    assert "REPLICATION CLIENT" in pipeline.check(expect=2).stderr
    any_mysql.sql(f"GRANT REPLICATION CLIENT ON *.* TO {user}")
    assert "REPLICATION SLAVE" in pipeline.check(expect=2).stderr
    any_mysql.sql(f"GRANT REPLICATION SLAVE ON *.* TO {user}")
    assert "grant SELECT" in pipeline.check(expect=2).stderr
    any_mysql.sql(f"GRANT SELECT ON {any_mysql.database}.* TO {user}")
    assert "logs full rows" in pipeline.check().stdout
    assert "is the server's own" in pipeline.check("--set", "table.source.server-id=1", expect=2).stderr
