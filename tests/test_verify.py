"""`enrichd verify`: a pipeline's tables in MySQL against their copies."""

import contextlib
import os
import pty
import subprocess
import threading
from random import Random

import pytest

from support.mysql_job import MySqlJob
from support.mysql_values import LENIENT, VALUES, create_table, edge_rows

ORDERS = "CREATE TABLE {} (id INT PRIMARY KEY, note VARCHAR(20), price DECIMAL(6, 2))"
# Other tests write to the same log, and the position has to pass that too.
PROMPT = {"heartbeat.interval": "200ms"}


@pytest.fixture
def job(enrichd, oceanbase):
    return lambda mysql, **options: MySqlJob(enrichd, mysql, oceanbase, source=PROMPT, **options)


def fill(mysql, table="orders", ids=range(1, 201)):
    rows = ", ".join(f"({id}, 'note {id}', {id} / 4)" for id in ids)
    mysql.sql(ORDERS.format(table), f"INSERT INTO {table} VALUES {rows}")


def running(job):
    daemon = job.start()
    daemon.wait_until(job.is_copied)
    return job


def verify(job, *arguments, expect=0):
    """The lines, without the database's name."""
    shown = job.enrichd.run("verify", job.path, "--range", 64, *arguments, expect=expect).stdout
    return shown.replace(f"{job.oceanbase.database}.", "").splitlines()


def test_planted_differences_are_listed_by_key(job, mysql, oceanbase):
    fill(mysql)
    job = running(job(mysql))
    assert verify(job) == ["orders: equal, 200 rows", "tables: 1 equal, 0 different, 0 undecided or not compared"]
    oceanbase.sql("UPDATE orders SET note = 'Note 7' WHERE id = 7")
    oceanbase.sql("UPDATE orders SET note = CONCAT(note, ' '), price = NULL WHERE id = 64")
    oceanbase.sql("DELETE FROM orders WHERE id = 200")
    oceanbase.sql("INSERT INTO orders (id) VALUES (0), (999)")
    assert verify(job, expect=4)[:-1] == [
        "orders: 5 difference(s)",
        "  id = 0: only in the sink",
        "  id = 7: differs in note",
        "  id = 64: differs in note, price",
        "  id = 200: missing in the sink",
        "  id = 999: only in the sink",
    ]


def test_every_type_is_equal_to_its_copy_and_differs_from_another_value(job, any_mysql, oceanbase):
    any_mysql.sql(LENIENT, create_table("typed", VALUES), f"INSERT INTO typed VALUES {edge_rows(1, VALUES)}")
    job = running(job(any_mysql))
    assert verify(job)[0].startswith("typed: equal")
    key, *columns = (name for name, *_ in any_mysql.sql("SHOW COLUMNS FROM typed"))
    [(first,)] = oceanbase.sql(f"SELECT MIN({key}) FROM typed")
    oceanbase.sql(f"UPDATE typed SET {', '.join(f'{name} = NULL' for name in columns)} WHERE {key} = {first}")
    assert verify(job, expect=4)[1] == f"  {key} = {first}: differs in {', '.join(columns)}"


def test_keys_of_any_kind_and_order_are_found(job, mysql, oceanbase):
    keys = {
        "texts": ("k VARCHAR(9)", [f"('{letter}{n}', 0)" for letter in "aBé_Z" for n in range(30)]),
        "times": ("k TIMESTAMP(3)", [f"('2024-01-02 03:04:05.{n:03}', 0)" for n in range(150)]),
        "clocks": ("k DATETIME", [f"('2024-01-02 03:04:05' + INTERVAL {n} HOUR, 0)" for n in range(150)]),
        "bytes": ("k VARBINARY(4)", [f"(x'{n + 100:02x}00', 0)" for n in range(150)]),
        "labels": ("k ENUM('z', 'a', 'm')", [f"('{label}', {n})" for label in "zam" for n in range(50)]),
        "numbers": ("k DECIMAL(30, 2)", [f"({10**25 + n // 50}.50, {n})" for n in range(150)]),
    }
    for table, (column, rows) in keys.items():
        create = f"CREATE TABLE {table} ({column}, n INT, v INT, PRIMARY KEY (k, n))"
        mysql.sql(create, f"INSERT INTO {table} (k, n) VALUES {', '.join(rows)}")
    job = running(job(mysql))
    assert verify(job)[:-1] == [f"{table}: equal, 150 rows" for table in sorted(keys)]
    for table in keys:
        oceanbase.sql(f"UPDATE {table} SET v = 1 ORDER BY k DESC, n DESC LIMIT 1")
    lines = verify(job, expect=4)[:-1]
    assert lines[::2] == [f"{table}: 1 difference(s)" for table in sorted(keys)]
    assert all(line.endswith("differs in v") for line in lines[1::2])


def test_rows_in_flight_are_no_difference_and_hide_none(job, mysql, oceanbase):
    fill(mysql)
    job = running(job(mysql, sink={"buffer-flush.interval": "700ms"}))
    done, random = threading.Event(), Random(1)

    def write():
        with mysql.connect() as connection:
            while not done.wait(0.005):
                id = random.randrange(1, 100)
                connection.query(
                    random.choice([f"DELETE FROM orders WHERE id = {id}", f"REPLACE orders (id) VALUES ({id})"])
                )
                connection.query("UPDATE orders SET price = price + 0.01 WHERE id = 100")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        assert verify(job)[0].startswith("orders: equal")
        oceanbase.sql("DELETE FROM orders WHERE id = 150")
        assert verify(job, expect=4)[1:-1] == ["  id = 150: missing in the sink"]
    finally:
        done.set()
        writer.join()


def test_what_a_stopped_job_has_yet_to_copy_is_undecided(job, mysql):
    fill(mysql)
    job = job(mysql)
    job.drain()
    mysql.sql("DELETE FROM orders WHERE id = 5")
    assert verify(job, "--wait", 0, expect=5)[:-1] == [
        "orders: undecided: the job has not caught up, and 1 difference(s) remain",
        "  id = 5: only in the sink",
    ]


def test_shards_are_compared_together_and_a_transformed_table_is_not_passed(job, mysql, oceanbase):
    for table, ids in {"part_1": range(0, 200, 2), "part_2": range(1, 200, 2), "some": range(9)}.items():
        fill(mysql, table, ids)
    mysql.sql(
        "CREATE TABLE plain (a INT, b TEXT)", "INSERT INTO plain VALUES (1, 'x'), (1, 'x')", ORDERS.format("none")
    )
    route = [{"source-table": rf"{mysql.database}.part_\d", "sink-table": "whole"}]
    job = job(mysql, route=route, transform=[{"source-table": f"{mysql.database}.some", "filter": "id > 3"}])
    job.drain()
    assert verify(job, expect=5)[:-1] == [
        "none: equal, 0 rows",
        "plain: equal, 2 rows",
        "some: not compared: it has a transform",
        "whole: equal, 200 rows",
    ]
    oceanbase.sql("UPDATE plain SET b = 'y'")
    oceanbase.sql("ALTER TABLE whole RENAME COLUMN note TO other")
    job.start()
    lines = verify(job, expect=4)
    assert "  it has no key; the source's 2 rows are not the sink's 2" in lines
    assert "  the sink lacks the column `note`" in lines


def test_a_terminal_gets_a_progress_bar(enrichd, job, mysql):
    fill(mysql)
    job = job(mysql)
    job.drain()
    screen, terminal = pty.openpty()
    command = [enrichd.binary, "verify", job.path]
    subprocess.run(command, env=enrichd.env | {"TERM": "xterm"}, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as output:
        while part := output.read(4096):
            shown += part
    assert b"% " in shown and b" rows" in shown


def test_a_job_that_is_no_copy_of_mysql_is_refused(enrichd, mysql):
    assert "needs a pipeline file from `mysql`" in enrichd.run("verify", MySqlJob(enrichd, mysql).path, expect=2).stderr
