"""The position of a job that reads MySQL: restarts, a second copy, `enrichd offsets`, and scripts."""

import json
import signal

import pytest

from support.mysql_job import MySqlJob
from support.services import sql_options
from support.web import LISTEN, Web

ORDERS = "CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(20))"
DIGITS = "(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7)"
# 4,096 numbers.
MANY = f"(SELECT a.n + 8 * b.n + 64 * c.n + 512 * d.n AS n FROM {DIGITS} a, {DIGITS} b, {DIGITS} c, {DIGITS} d) many"


@pytest.fixture
def job(enrichd, mysql, oceanbase):
    return lambda **options: MySqlJob(enrichd, mysql, oceanbase, **options)


def cdc_options(mysql, table):
    login = {"hostname": "127.0.0.1", "port": mysql.port, "username": mysql.user, "password": mysql.password}
    return sql_options({"connector": "mysql-cdc", **login, "database-name": mysql.database, "table-name": table})


def block_at(oceanbase, table, bad):
    """Has the sink refuse one value, which stops a job in the middle of whatever it reads."""
    oceanbase.sql(f"ALTER TABLE {table} ADD CONSTRAINT blocked CHECK (n <> {bad})")
    return lambda: oceanbase.sql(f"ALTER TABLE {table} DROP CONSTRAINT blocked")


def test_a_table_without_a_key_goes_on_inside_its_snapshot_and_inside_a_transaction(job, mysql, oceanbase):
    create = "CREATE TABLE log (n INT, padding VARCHAR(200))"
    mysql.sql(create, f"INSERT INTO log SELECT n, REPEAT('x', 200) FROM {MANY} ORDER BY n")
    oceanbase.sql(create)
    pipeline = job()
    for bad in [3000, 7000]:
        unblock = block_at(oceanbase, "log", bad)
        pipeline.drain(expect=None)
        assert oceanbase.count("log") == bad
        unblock()
        pipeline.drain()
        pipeline.assert_copied()
        mysql.sql(f"INSERT INTO log SELECT n + 4096, '' FROM {MANY} ORDER BY n")


def test_a_table_without_a_key_that_changed_under_its_snapshot_is_not_guessed_at(job, mysql, oceanbase):
    mysql.sql("CREATE TABLE log (n INT)", "INSERT INTO log VALUES (1), (2), (3)")
    oceanbase.sql("CREATE TABLE log (n INT)")
    pipeline, unblock = job(), block_at(oceanbase, "log", 3)
    pipeline.drain(expect=None)
    unblock()
    mysql.sql("DELETE FROM log WHERE n = 1")
    assert "its rows have changed since its snapshot was interrupted" in pipeline.drain(expect=1).stderr


def test_a_snapshot_goes_on_from_its_last_chunk(job, mysql, oceanbase):
    create = "CREATE TABLE t (n INT PRIMARY KEY, note VARCHAR(9))"
    mysql.sql(create, f"INSERT INTO t SELECT n, '' FROM {MANY}")
    oceanbase.sql(create)
    pipeline, unblock = job(source={"scan.incremental.snapshot.chunk.size": 100}), block_at(oceanbase, "t", 3050)
    pipeline.drain(expect=None)
    unblock()
    assert f"copying {mysql.database}.t" in pipeline.offsets().stdout
    oceanbase.sql("UPDATE t SET note = 'untouched' WHERE n < 3000")
    mysql.sql("DELETE FROM t WHERE n IN (5, 4000)")
    pipeline.drain()
    assert oceanbase.sql("SELECT note, COUNT(*) FROM t GROUP BY note ORDER BY note") == [
        ("", 1095),
        ("untouched", 2999),
    ]


def test_a_second_copy_stands_by_and_takes_over_and_the_first_is_fenced(job, mysql, oceanbase):
    mysql.sql("CREATE TABLE log (n INT)", "INSERT INTO log VALUES (1)")
    pipeline = job()
    first = pipeline.start()
    first.wait_until(lambda: oceanbase.count("log") == 1)
    second = pipeline.start(*LISTEN)
    second.wait_for_log("stands by")
    assert Web(second).metric("binlog_standby") == 1
    assert "stop all its copies first" in pipeline.offsets("--to", "latest", expect=2).stderr

    first.signal(signal.SIGSTOP)
    mysql.sql("INSERT INTO log VALUES (2)")
    # The server would free the lock by itself, after twenty seconds.
    with mysql.connect() as connection, connection.cursor() as cursor:
        cursor.execute(f"KILL {second.wait_until(lambda: lock_holder(cursor))}")
    second.wait_until(lambda: oceanbase.count("log") == 2)
    first.signal(signal.SIGCONT)
    first.wait_for_log("stands by")
    second.kill()
    mysql.sql("INSERT INTO log VALUES (3)")
    first.wait_until(lambda: oceanbase.sql("SELECT 1 FROM log WHERE n = 3"))
    pipeline.assert_copied()


def lock_holder(cursor):
    """The connection that has the lock for which another waits."""
    cursor.execute("SELECT info FROM information_schema.processlist WHERE info LIKE 'SELECT GET_LOCK%'")
    for (statement,) in cursor.fetchall():
        cursor.execute("SELECT IS_USED_LOCK(%s)", statement.split("'")[1])
        return cursor.fetchone()[0]


def test_an_idle_position_moves_on_and_a_purged_one_is_named(job, mysql, faults):
    def purge():
        file = mysql.sql("SHOW BINARY LOG STATUS")[0][0]
        return mysql.sql(f"PURGE BINARY LOGS TO '{file}'", "SHOW BINARY LOGS")[0][0] == file

    mysql.sql(ORDERS, "INSERT INTO orders VALUES (1, 'a')")
    pipeline = job(source={"heartbeat.interval": "100ms"})
    daemon = pipeline.start(*LISTEN)
    daemon.wait_for_log("tables left: 0")
    file = mysql.sql("CREATE USER IF NOT EXISTS cdc", "FLUSH BINARY LOGS", "SHOW BINARY LOG STATUS")[0][0]
    daemon.wait_until(lambda: f"stored  {file}" in pipeline.offsets().stdout)
    daemon.wait_until(lambda: 29 * 86400 < Web(daemon).metric("binlog_purge_margin_seconds") <= 30 * 86400)
    daemon.kill()
    assert purge()
    pipeline.drain()

    mysql.sql("INSERT INTO orders VALUES (2, 'b')", "FLUSH BINARY LOGS")
    assert purge()
    assert "--to initial" in pipeline.drain(expect=1).stderr
    pipeline.offsets("--to", "initial")
    pipeline.drain()
    pipeline.assert_copied()


def test_offsets_pass_over_a_transaction_and_go_back(job, mysql, oceanbase):
    mysql.sql(ORDERS)
    pipeline = job()
    assert "none is stored" in pipeline.offsets().stdout
    pipeline.drain()
    assert oceanbase.sql("SELECT * FROM orders") == []
    mysql.sql("INSERT INTO orders VALUES (1, 'passed over')")
    gtids = mysql.sql("SELECT GTID_SUBTRACT(@@gtid_executed, '')")[0][0]
    mysql.sql("INSERT INTO orders VALUES (2, 'next')", "INSERT INTO orders VALUES (3, 'read')")
    pipeline.offsets("--to", "latest")
    pipeline.drain()
    pipeline.offsets("--to", gtids)
    pipeline.offsets("--to", "next")
    pipeline.drain()
    assert oceanbase.sql("SELECT id FROM orders") == [(3,)]
    assert "FILE:POSITION" in pipeline.offsets("--to", "0:5", expect=2).stderr


def test_a_position_is_not_shared_with_another_job_nor_lost_with_a_new_name(job, mysql):
    mysql.sql(ORDERS, "CREATE TABLE other LIKE orders")
    orders, other = ({"tables": f"{mysql.database}.{table}"} for table in ["orders", "other"])
    job(source=orders).drain()
    assert "belongs to a different job" in job(source=other).drain(expect=2).stderr
    assert "from this server as `default`" in job(source=orders, pipeline={"name": "new"}).drain(expect=2).stderr
    job(source=other, pipeline={"name": "other"}).drain()
    job().offsets("--take-over")
    job().drain()


def test_a_sink_that_cannot_store_the_position_needs_a_file(job, mysql, oceanbase):
    mysql.sql(ORDERS, "INSERT INTO orders VALUES (1, 'a')")
    sink = {"sink.delivery-guarantee": "at-least-once"}
    assert "position.file" in job(sink=sink).drain(expect=2).stderr
    pipeline = job(sink=sink, source={"position.file": "position.json"})
    pipeline.drain()
    mysql.sql("UPDATE orders SET id = 2")
    pipeline.drain()
    pipeline.assert_copied()
    assert oceanbase.count("_enrichd_marks") == 0


def test_a_refused_row_becomes_a_letter_that_shows_it(job, mysql, oceanbase, tmp_path):
    mysql.sql("CREATE TABLE t (n INT PRIMARY KEY, day DATE)")
    pipeline = job()
    pipeline.drain()
    block_at(oceanbase, "t", 2)
    mysql.sql("INSERT INTO t VALUES (1, NULL), (2, '2024-05-01'), (3, NULL)")
    pipeline.drain("--dead-letter", "letters.jsonl")
    assert oceanbase.sql("SELECT n FROM t ORDER BY n") == [(1,), (3,)]
    letter = json.loads((tmp_path / "letters.jsonl").read_text())
    assert json.loads(letter["payload"])["after"] == {"n": 2, "day": "2024-05-01"}


def test_a_script_enriches_a_tables_changes(enrichd, mysql, oceanbase):
    mysql.sql(
        "CREATE TABLE orders_1 (id INT UNSIGNED PRIMARY KEY, unused TEXT, customer INT, paid BOOLEAN, placed TIMESTAMP)",
        "INSERT INTO orders_1 VALUES (1, '', 10, 1, '2024-05-01 00:00:00'), (2, '', 20, 0, NULL)",
    )
    oceanbase.sql("CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(9))")
    oceanbase.sql("INSERT INTO customers VALUES (10, 'Ann'), (20, 'Bo')")
    script = enrichd.job(f"""
        CREATE TABLE orders (
          id BIGINT, paid BOOLEAN, Customer INT, placed TIMESTAMP(0), shard STRING METADATA FROM 'table_name' VIRTUAL,
          now AS PROCTIME(), PRIMARY KEY (id) NOT ENFORCED
        ) WITH ({cdc_options(mysql, "orders_[0-9]+")}, 'server-time-zone' = 'Asia/Shanghai');
        CREATE TABLE customers (id INT, name STRING) WITH ('connector' = 'jdbc', {oceanbase.options("customers")});
        CREATE TABLE enriched (id BIGINT, name STRING, paid BOOLEAN, placed STRING, shard STRING, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'oceanbase', {oceanbase.options("enriched")});
        INSERT INTO enriched SELECT o.id, c.name, paid, CAST(placed AS STRING), shard
        FROM orders AS o LEFT JOIN customers FOR SYSTEM_TIME AS OF o.`now` AS c ON o.Customer = c.id;
    """)
    enrichd.drain(script)
    mysql.sql(
        "ALTER TABLE orders_1 DROP unused",
        "UPDATE orders_1 SET customer = 20 WHERE id = 1",
        "DELETE FROM orders_1 WHERE id = 2",
    )
    enrichd.drain(script)
    assert oceanbase.sql("SELECT * FROM enriched") == [(1, "Bo", 1, "2024-05-01 08:00:00", "orders_1")]
    mysql.sql("ALTER TABLE orders_1 DROP paid", "DELETE FROM orders_1")
    assert "it has no column `paid`" in enrichd.drain(script, expect=None).stderr


def test_a_job_that_writes_to_kafka_keeps_its_position_there(enrichd, mysql, kafka):
    mysql.sql(ORDERS, "INSERT INTO orders VALUES (1, 'copied')")
    topic = kafka.topic()
    script = enrichd.job(f"""
        SET 'pipeline.name' = '{topic}';
        CREATE TABLE orders (id INT, note STRING) WITH ({cdc_options(mysql, "orders")});
        CREATE TABLE changes (id INT, note STRING, PRIMARY KEY (id) NOT ENFORCED) WITH (
          'connector' = 'upsert-kafka', 'topic' = '{topic}', 'properties.bootstrap.servers' = '{kafka.bootstrap}',
          'key.format' = 'json', 'value.format' = 'json'
        );
        INSERT INTO changes SELECT * FROM orders;
    """)
    enrichd.drain(script)
    mysql.sql("INSERT INTO orders VALUES (2, 'logged')")
    enrichd.drain(script)
    assert [row["note"] for row in kafka.consume_json(topic)] == ["copied", "logged"]
    assert "in topic `_enrichd_positions`" in enrichd.run("offsets", script).stdout


def test_tagged_gtids_are_a_part_of_the_position(enrichd, mysql, faults):
    def insert(key):
        mysql.sql("SET gtid_next = 'AUTOMATIC:batch'", f"INSERT INTO orders VALUES ({key}, '')")

    mysql.sql(ORDERS)
    insert(1)
    file = mysql.sql("FLUSH BINARY LOGS", "SHOW BINARY LOG STATUS")[0][0]
    start = {"mode": "specific-offset", "specific-offset.file": file, "specific-offset.pos": 4}
    source = {f"scan.startup.{name}": value for name, value in start.items()} | {"position.file": "position.json"}
    pipeline = MySqlJob(enrichd, mysql, source=source)
    for key in [2, 3]:
        insert(key)
        assert [row["id"] for row in pipeline.drain().rows] == [key]
    assert ":batch:" in pipeline.offsets().stdout


def test_two_readers_with_one_server_id_are_told_so(enrichd, any_mysql):
    any_mysql.sql(ORDERS)
    pipeline = MySqlJob(enrichd, any_mysql, source={"server-id": any_mysql.port})
    first = pipeline.start()
    first.wait_for_log("tables left: 0")
    pipeline.start()
    assert "has the same `server-id`" in first.wait(expect=2).stderr
