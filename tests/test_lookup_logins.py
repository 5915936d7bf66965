"""Logins that fail, and Db2's own error numbers, which a relay puts into Derby's answers for IBM's driver to raise."""

import signal
import struct

import pytest

from support.lookups import Stream, job, joined
from support.services import fresh_name

SECCHKRM, ACCRDBRM, RDBATHRM = bytes.fromhex("1219"), bytes.fromhex("2201"), bytes.fromhex("2203")
SEVERITY = bytes.fromhex("0006 1149")


def replacing(usual, code_point, details):
    """A rewrite that ends a DRDA reply with an error where it has the `usual` message."""

    def rewrite(reply):
        start = reply.find(usual + SEVERITY) - 8
        if start < 0:
            return reply
        body = code_point + SEVERITY + bytes.fromhex("0008") + details
        head = struct.pack(">HBB2sH", len(body) + 8, 0xD0, 0x02, reply[start + 4 : start + 6], len(body) + 2)
        return reply[:start] + head + body

    return rewrite


def db2_table(db2, table, wire):
    return "'connector' = 'db2-x', " + db2.options(table, wire.port)


def logins(wire, password):
    return wire.sent.count(password.encode()) + wire.sent.count(password.encode("cp500"))


def shows(running, error):
    """Whether the daemon is not ready for this error, or has ended with it."""
    try:
        return error in running.page("readyz")
    except OSError:
        return error in running.daemon.wait(expect=2).stderr


def test_a_password_that_db2_refuses_in_a_reload_shows_without_a_record(enrichd, kafka, db2, relay):
    wire = relay(db2.port)
    table = db2_table(db2, db2.table("K INT, V INT", [(1, 10)]), wire)
    running = Stream(enrichd, kafka, table, {"lookup.cache-type": "ALL"})
    assert running.ask(1) == 10
    wire.rewrite = replacing(SECCHKRM, SECCHKRM, bytes.fromhex("0005 11a4 0f"))  # The password is wrong.
    running.daemon.signal(signal.SIGHUP)
    running.wait_until(lambda: shows(running, "the login was refused"))
    assert wire.connections == 2


def test_a_login_that_db2_cannot_check_is_tried_again_slowly(enrichd, kafka, db2, relay):
    wire = relay(db2.port)
    table = db2_table(db2, db2.table("K INT, V INT", [(1, 10)]), wire)
    running = Stream(enrichd, kafka, table, {"lookup.cache-type": "ALL"})
    assert running.ask(1) == 10
    wire.rewrite = replacing(SECCHKRM, SECCHKRM, bytes.fromhex("0005 11a4 0a"))  # The security service has failed.
    running.daemon.signal(signal.SIGHUP)
    running.wait_until(lambda: "is tried again slowly" in running.page("readyz"))
    wire.rewrite = None
    running.wait_until(lambda: "lookup side" not in running.page("readyz"))
    assert running.ask(1) == 10 and wire.connections <= 4


def test_a_login_without_the_connect_privilege_is_sent_once(enrichd, db2, relay):
    wire = relay(db2.port)
    wire.rewrite = replacing(ACCRDBRM, RDBATHRM, bytes.fromhex("0016 2110") + "DT_TEST".ljust(18).encode("cp500"))
    script = job(db2_table(db2, db2.table("K INT, V INT"), wire), {"K": "INT"})
    assert "SQL30060N" in enrichd.try_job(script, [], expect=2).stderr
    assert wire.connections == 1


def test_a_key_that_db2_refuses_with_302_is_a_miss_and_spares_its_neighbours(enrichd, db2, relay, undo):
    table = db2.table("K VARCHAR(9) PRIMARY KEY, V VARCHAR(9)", [("a", "x"), ("b", "2"), ("c", "3")])
    db2.sql(f"CREATE VIEW {table}_V AS SELECT K, CAST(V AS INT) AS V FROM {table}")
    undo.callback(db2.sql, f"DROP VIEW {table}_V")
    wire = relay(db2.port)
    script = job(db2_table(db2, f"{table}_V", wire), {"K": "STRING"})
    derbys_error, too_large = struct.pack(">i5s", -20001, b"22018"), struct.pack(">i5s", -302, b"22001")
    wire.rewrite = lambda reply: reply.replace(derbys_error, too_large)
    assert joined(enrichd, script, [{"K": key} for key in "abc"], "NONE") == [[], [2], [3]]


def test_db2_gets_a_password_file_that_was_rotated(enrichd, kafka, db2, relay):
    wire = relay(db2.port)
    wire.freeze()
    password = enrichd.file("the-old-one\n", "password")
    table = db2_table(db2, db2.table("K INT, V INT", [(1, 10)]), wire)
    running = Stream(enrichd, kafka, table, {}, env={"ENRICHD_TABLE__SIDE__PASSWORD_FILE": password})
    running.wait_until(lambda: wire.sent)
    password.write_text(f"{db2.password}\r\n")
    wire.thaw()
    assert running.ask(1) == 10
    assert logins(wire, "the-old-one") == 1


@pytest.fixture
def account(oceanbase, undo):
    user = fresh_name("u")
    oceanbase.sql("CREATE TABLE t (k INT, v INT)")
    oceanbase.sql("INSERT INTO t VALUES (1, 10)")
    oceanbase.sql(f"CREATE USER {user} IDENTIFIED BY 'first-secret'")
    undo.callback(oceanbase.sql, f"DROP USER {user}")
    oceanbase.sql(f"GRANT SELECT ON {oceanbase.database}.* TO {user}")
    return user


def test_a_reload_follows_a_rotated_password_and_shows_a_refused_one_at_once(enrichd, kafka, oceanbase, account):
    password = enrichd.file("first-secret\n", "password")
    options = {"lookup.cache-type": "ALL", "username": f"{account}@sys"}
    table = "'connector' = 'jdbc', " + oceanbase.options("t")
    running = Stream(enrichd, kafka, table, options, env={"ENRICHD_TABLE__SIDE__PASSWORD_FILE": password})
    assert running.ask(1) == 10
    oceanbase.sql(f"ALTER USER {account} IDENTIFIED BY 'second-secret'")
    oceanbase.sql("UPDATE t SET v = 11")
    password.write_text("second-secret\n")
    running.daemon.signal(signal.SIGHUP)
    running.wait_until(lambda: running.ask(1) == 11)

    oceanbase.sql(f"ALTER USER {account} IDENTIFIED BY 'third-secret'")
    running.daemon.signal(signal.SIGHUP)
    running.wait_until(lambda: shows(running, "error 1045"))
    assert "-secret" not in running.daemon.stderr
