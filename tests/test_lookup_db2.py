"""Db2's types, names and errors, through IBM's driver."""

import json
import sqlite3
import subprocess
from contextlib import closing
from decimal import Decimal

import pytest

from support.lookups import MODES, SQLITE_DRIVER, job, joined, settings
from support.relay import free_port
from support.services import fresh_name, sql_options
from support.waiting import wait_until

KEY = {"K": "INT"}
EVENTS = [{"K": 1}, {"K": 2}]


def options(db2, table, port=None):
    return "'connector' = 'db2-x', " + db2.options(table, port)


@pytest.fixture
def simple(db2):
    return db2.table("K INT PRIMARY KEY, V INT, SECRET VARCHAR(9)", [(1, 10, "unused")])


# The column, its declared type, and for a usual and an extreme row the SQL and the JSON.
TYPES = [
    ("SMALLINT", "SMALLINT", "7", 7, "-32768", -32768),
    ("INT", "BIGINT", "0", 0, "-2147483648", -(2**31)),
    ("BIGINT", "BIGINT", "-1", -1, "9223372036854775807", 2**63 - 1),
    ("REAL", "FLOAT", "1.1", Decimal("1.1"), "3.4028234E38", Decimal("3.4028235E38")),
    ("DOUBLE", "DOUBLE", "3.0000000000000004E-1", Decimal("0.30000000000000004"), "4.9E-300", Decimal("4.9E-300")),
    ("DECIMAL(31,10)", "DECIMAL(31,10)", "-0.5", Decimal("-0.5"), "9" * 21 + ".0123456789", Decimal("9" * 21 + ".0123456789")),
    ("DECIMAL(12,6)", "DECIMAL", "293.899778", 294, "-0.5", -1),
    ("DECIMAL(5,2)", "STRING", "1.5", "1.50", "-999.99", "-999.99"),
    ("CHAR(8)", "CHAR", "' a b'", " a b", "''", ""),
    ("VARCHAR(8)", "VARCHAR(2)", "'a '", "a ", "'阿道夫😀阿道夫'", "阿道夫😀阿道夫"),
    ("VARCHAR(9)", "INT", "' 42'", 42, "''", None),
    ("LONG VARCHAR", "STRING", "'long'", "long", "''", ""),
    ("CLOB(1K)", "STRING", "'文本'", "文本", "''", ""),
    ("BLOB(1K)", "BYTES", "CAST(X'00FF' AS BLOB)", "AP8=", "CAST(X'' AS BLOB)", ""),
    ("VARCHAR(4) FOR BIT DATA", "BYTES", "X'000120'", "AAEg", "X''", ""),
    ("BOOLEAN", "BOOLEAN", "TRUE", True, "FALSE", False),
    ("DATE", "DATE", "'2020-07-30'", "2020-07-30", "'0001-01-01'", "0001-01-01"),
    ("TIME", "TIME", "'10:08:22'", "10:08:22", "'23:59:59'", "23:59:59"),
    ("TIMESTAMP", "TIMESTAMP(9)", "'2020-07-30 10:08:22.123456789'", "2020-07-30 10:08:22.123456789", "'0001-01-01 00:00:00'", "0001-01-01 00:00:00"),
    ("TIMESTAMP", "DATETIME", "'2020-07-30 10:08:22.5'", "2020-07-30 10:08:22.5", "'9999-12-31 23:59:59'", "9999-12-31 23:59:59"),
]  # fmt: skip


def test_every_type_keeps_its_value_with_nulls_in_the_middle_of_a_block(enrichd, db2):
    names = [f"C{number}" for number in range(len(TYPES))]
    stored, declared, usual_sql, usual, extreme_sql, extreme = zip(*TYPES, strict=True)
    table = db2.table("K INT PRIMARY KEY, " + ", ".join(map(" ".join, zip(names, stored, strict=True))))
    for key, values in enumerate([usual_sql, ["NULL"] * len(TYPES), extreme_sql] * 2):
        db2.insert(table, [", ".join([str(key), *values])])
    script = job(options(db2, table), KEY, dict(zip(names, declared, strict=True)))
    for mode in MODES:
        arguments = settings({"lookup.cache-type": mode.lower(), "lookup.fetch-size": 4})
        printed = enrichd.try_job(script, [{"K": key} for key in range(6)], *arguments).stdout
        rows = [tuple(json.loads(line, parse_float=Decimal).values())[1:] for line in printed.splitlines()]
        assert rows == [usual, (None,) * len(TYPES), extreme] * 2, mode


@pytest.mark.parametrize(
    ("stored", "declared", "present", "hits", "misses"),
    [
        ("TIMESTAMP", "TIMESTAMP(9)", "'2020-07-30 10:08:22.5'", ["2020-07-30T10:08:22.500"], ["2020-07-30 10:08:22"]),
        ("DATE", "TIMESTAMP", "'2020-07-30'", ["2020-07-30 00:00:00"], ["2020-07-30 00:00:01"]),
        ("TIME", "TIME(3)", "'10:08:22'", ["10:08:22"], ["10:08:22.5"]),
        ("DOUBLE", "DOUBLE", "0.0", [0.0, -0.0], [1e-300, "NaN", "Infinity"]),
        ("DECIMAL(5,2)", "DECIMAL(9,3)", "1.5", [1.5], [1.501, 100000]),
        ("SMALLINT", "STRING", "7", ["7", "007", "7.0"], ["seven", "70000", "7.5", ""]),
        ("CHAR(3) FOR BIT DATA", "BYTES", "X'00FF'", ["AP8=", "AP8g"], ["AP8A", "AAAAAAAA"]),
        ("BOOLEAN", "BOOLEAN", "TRUE", [True], [False]),
    ],
)
def test_a_key_of_any_type_matches_only_its_equals(enrichd, db2, stored, declared, present, hits, misses):
    script = job(options(db2, db2.table(f"K {stored}, V INT", [f"{present}, 1"])), {"K": declared})
    for mode in ("NONE", "ALL"):
        found = joined(enrichd, script, [{"K": key} for key in hits + misses], mode)
        assert found == [[1]] * len(hits) + [[]] * len(misses), mode


def test_a_key_type_that_loses_digits_never_matches_a_rounded_row(enrichd, db2):
    table = db2.table("K DECIMAL(5,2), V INT", [(Decimal("1.40"), 1), (Decimal("2.00"), 2)])
    for mode in MODES:
        assert joined(enrichd, job(options(db2, table), {"K": "DECIMAL"}), EVENTS, mode) == [[], [2]]
    refused = enrichd.try_job(
        job(options(db2, table), {"K": "FLOAT"}), [], *settings({"lookup.cache-type": "ALL"}), expect=2
    )
    assert "cannot match keys as the database does" in refused.stderr


def test_a_number_declared_over_a_text_key_is_refused(enrichd, db2):
    refused = enrichd.try_job(job(options(db2, db2.table("K VARCHAR(5), V INT")), KEY), EVENTS, expect=2)
    assert "the key `K` is declared INT, and is text in the database" in refused.stderr


@pytest.mark.parametrize("driver", ["db2", "sqlite"])
def test_a_long_value_comes_whole_up_to_the_limit_and_is_a_bad_record_beyond(enrichd, db2, driver):
    piece = "长文 text " * 1000
    if driver == "db2":
        table = db2.table("K INT PRIMARY KEY, V CLOB(1M)", [(1, piece), (2, piece)])
        db2.sql(*[f"UPDATE {table} SET V = V || V"] * 4, f"UPDATE {table} SET V = V || '夫' WHERE K = 2")
        table = options(db2, table)
    else:
        with closing(sqlite3.connect(enrichd.folder / "db")) as connection, connection:
            connection.execute("CREATE TABLE t (k INT, v VARCHAR(5))")
            connection.executemany("INSERT INTO t VALUES (?, ?)", [(1, piece * 16), (2, piece * 16 + "夫")])
        table = sql_options(
            {"connector": "jdbc", "url": "odbc:Database=db", "odbc.driver": SQLITE_DRIVER, "table-name": "t"}
        )
    script, letters = job(table, KEY, {"V": "STRING"}), enrichd.folder / "dead.jsonl"
    limit = settings({"lookup.max-value-size": len((piece * 16).encode())})
    for mode in ("NONE", "ALL"):
        assert joined(enrichd, script, EVENTS, mode) == [[piece * 16], [piece * 16 + "夫"]]
        assert joined(enrichd, script, EVENTS, mode, *limit, "--dead-letter", letters) == [[piece * 16], None]
        assert "longer than lookup.max-value-size" in letters.read_text()


def test_names_are_found_as_written_or_in_capitals(enrichd, db2, simple):
    mixed = db2.table('"k" INT, "v" INT, V INT', [(1, -1, 10)], name=f'"{fresh_name("a.b")}"')
    lower = db2.table("K INT, V INT", [(1, 10)], name=f'"{fresh_name("t")}"')
    for name, more in [
        (simple.lower(), {}),
        (f"app.{simple}", {}),
        (simple, {"schema": "APP"}),
        (mixed, {}),
        (lower.strip('"'), {}),
    ]:
        assert joined(enrichd, job(options(db2, name), KEY), EVENTS, "LRU", *settings(more)) == [[10], []], name


def test_a_batchs_keys_go_out_together_and_only_the_columns_in_use_are_selected(enrichd, db2, simple, relay):
    wire = relay(db2.port)
    script = job(options(db2, simple, wire.port), KEY).replace(
        "`V` INT) WITH ('connector' = 'db2-x'", "`V` INT, SECRET STRING) WITH ('connector' = 'db2-x'"
    )
    assert "SECRET" in script
    found = joined(enrichd, script, [{"K": key % 300} for key in range(900)], "LRU")
    assert found.count([10]) == 3
    opened_queries = wire.sent.count(b"\x20\x0c\x00\x44\x21\x13")  # DRDA's OPNQRY, and the start of its package name
    assert 2 <= opened_queries <= 10
    assert b'SELECT "K", "V" FROM' in wire.sent and b"SECRET" not in wire.sent


def test_a_wrong_password_is_tried_once_for_all_tables_and_never_shown(enrichd, db2, simple, relay):
    wire = relay(db2.port)
    table = options(db2, simple, wire.port).replace(db2.password, "not-the-one")
    script = f"CREATE TABLE second (K INT) WITH ({table});" + job(table, KEY).rstrip().removesuffix(";")
    script += " JOIN second FOR SYSTEM_TIME AS OF e.p AS t ON e.K = t.K;"
    result = enrichd.try_job(script, EVENTS, expect=2)
    assert "the login was refused" in result.stderr and "not-the-one" not in result.stderr
    assert wire.sent.count(b"not-the-one") + wire.sent.count("not-the-one".encode("cp500")) == 1


def test_what_is_missing_at_start_is_named(enrichd, db2, simple):
    def refusal(table=simple, columns=None, url=db2.url, **run):
        return enrichd.try_job(
            job(options(db2, table), KEY, columns), EVENTS, *settings({"url": url}), expect=2, **run
        ).stderr

    assert 'cannot read "NOWHERE"' in refusal("NOWHERE")
    assert "has no column `SECRETS`; did you mean `SECRET`?" in refusal(columns={"SECRETS": "STRING"})
    assert "NO_SUCH" in refusal(url=db2.url.replace("DT_TEST", "NO_SUCH"))
    assert "the table does not exist" in refusal("NOWHERE")
    assert "pip install" in refusal(env={"IBM_DB_HOME": None, "ODBCSYSINI": enrichd.folder})
    assert "pip install" in refusal(env={"IBM_DB_HOME": enrichd.folder})


def test_the_driver_is_found_through_the_option_or_odbcinst_ini(enrichd, db2, simple, service_env):
    library, script = f"{service_env['IBM_DB_HOME']}/lib/libdb2.so", job(options(db2, simple), KEY)
    enrichd.env |= {"IBM_DB_HOME": None, "ODBCSYSINI": enrichd.folder, "DB2CODEPAGE": 819, "DB2TERRITORY": 49}
    assert joined(enrichd, script, EVENTS, "LRU", *settings({"odbc.driver": library})) == [[10], []]
    enrichd.file(f"[Other]\nDriver={SQLITE_DRIVER}\n[IBM]\nDriver={library}\n", "odbcinst.ini")
    assert joined(enrichd, script, EVENTS, "LRU", *settings({"lookup.isolation": "ur"})) == [[10], []]
    raw = f"odbc:DRIVER=IBM;DATABASE=DT_TEST;HOSTNAME=127.0.0.1;PORT={db2.port};PROTOCOL=TCPIP;AUTHENTICATION=SERVER"
    table = db2.table("K VARCHAR(3), V DECIMAL(3,1)", [("阿道夫", Decimal("1.5")), ("x", None)])
    script = job(options(db2, table), {"K": "STRING"}, {"V": "DOUBLE"})
    assert joined(enrichd, script, [{"K": "阿道夫"}, {"K": "x"}], "LRU", *settings({"url": raw})) == [[1.5], []]


def test_tls_needs_the_right_certificate(enrichd, db2, simple, undo):
    for name in ("server", "other"):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout {name}.key -out {name}.pem"
        subprocess.run(
            ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
            cwd=enrichd.folder,
            check=True,
            capture_output=True,
        )
    port, log = free_port(), enrichd.folder / "socat.log"
    listen = f"OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,cert=server.pem,key=server.key,verify=0"
    socat = subprocess.Popen(["socat", "-dd", f"-lf{log}", listen, f"TCP:127.0.0.1:{db2.port}"], cwd=enrichd.folder)
    undo.callback(socat.wait)
    undo.callback(socat.terminate)
    wait_until(lambda: log.exists() and "listening" in log.read_text(), "the TLS relay")

    def trusting(name):
        return settings({"url": f"{db2.url_at(port)}sslConnection=true;sslCertLocation={enrichd.folder}/{name}.pem;"})

    script = job(options(db2, simple), KEY)
    assert joined(enrichd, script, EVENTS, "LRU", *trusting("server")) == [[10], []]
    assert "414" in enrichd.try_job(script, EVENTS, *trusting("other"), expect=2).stderr


def test_check_shows_the_sql_and_points_out_a_narrower_type(enrichd, db2, kafka):
    table = db2.table("K INT, V DECIMAL(12,2), W SMALLINT")
    source = kafka.options(kafka.topic(), kafka.group())
    script = enrichd.job(
        job(options(db2, table) + ", 'lookup.cache-period' = '5'", KEY, {"V": "DECIMAL", "W": "INT"}, source=source)
    )
    result = enrichd.run("check", script, "--connect")
    report = result.stdout + result.stderr
    assert f'SELECT "K", "V", "W" FROM "{table}" WHERE "K" IN (?, ...) FOR READ ONLY' in report
    assert "`V` is declared DECIMAL(10, 0), narrower than the database's column, which is DECIMAL(12, 2)" in report
    assert "no effect with this cache: lookup.cache-period" in report
    assert "`W` is declared" not in report and db2.password not in report


def test_another_drivers_collation_is_followed_in_a_batch_and_refused_for_all(enrichd):
    with closing(sqlite3.connect(enrichd.folder / "db")) as connection, connection:
        connection.execute("CREATE TABLE t (k TEXT COLLATE NOCASE, v BLOB)")
        connection.executemany("INSERT INTO t VALUES (?, ?)", [("Ab", b"\0\xff" * 300), ("c", b"")])
    table = sql_options({"connector": "jdbc", "url": f"odbc:DRIVER={SQLITE_DRIVER};Database=db", "table-name": "t"})
    script, events = job(table, {"K": "STRING"}, {"V": "BYTES"}), [{"K": key} for key in ("ab", "x", "AB", "C")]
    assert joined(enrichd, script, events, "LRU") == [["AP8A/wD/" * 100], [], ["AP8A/wD/" * 100], [""]]
    refused = enrichd.try_job(script, events, *settings({"lookup.cache-type": "ALL"}), expect=2)
    assert "finds different texts equal" in refused.stderr


def test_a_key_that_db2_cannot_compare_fails_at_start(enrichd, db2):
    script = job(options(db2, db2.table("K CLOB(9), V INT")), {"K": "STRING"})
    assert "CLOB" in enrichd.try_job(script, [], expect=2).stderr


def test_a_value_in_a_drivers_error_shows_in_the_log_only_as_its_shape(enrichd):
    with closing(sqlite3.connect(enrichd.folder / "db")) as connection, connection:
        connection.execute("CREATE TABLE t (k INT, path TEXT)")
        connection.execute("INSERT INTO t VALUES (1, 'card-4111-1111')")
        connection.execute("CREATE VIEW w AS SELECT k, json_extract('{}', path) AS v FROM t")
    table = sql_options({"connector": "jdbc", "url": f"odbc:DRIVER={SQLITE_DRIVER};Database=db", "table-name": "w"})
    arguments = [*settings({"lookup.cache-type": "ALL"}), "--set", "log.values=false"]
    log = enrichd.try_job(job(table, KEY), EVENTS, *arguments, expect=2).stderr
    assert "aaaa-9999-9999" in log and "4111-1111" not in log
