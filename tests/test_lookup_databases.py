"""Scripts, URLs and collations as people have them."""

import random

import pytest

from support.lookups import MODES, Stream, job, joined, settings
from support.services import sql_options

AS_OF = "FOR SYSTEM_TIME AS OF e.p"


def mysql_table(mysql, table="t", url="jdbc:mysql://{server}/{database}"):
    url = url.format(server=f"127.0.0.1:{mysql.port}", database=mysql.database)
    login = {"username": mysql.user, "password": mysql.password}
    return sql_options({"connector": "mysql-x", "url": url, "table-name": table} | login)


def test_a_plain_join_scans_its_table_once_and_check_says_so(enrichd, kafka, db2):
    table = db2.table("K CHAR(3), V INT", [("a", 1), ("a", 2), ("b", 3)])
    side = "'connector' = 'db2-x', 'lookup.cache-type' = 'NONE', " + db2.options(table)
    topic = kafka.topic()
    script = enrichd.job(job(side, {"K": "STRING"}, source=kafka.options(topic, kafka.group())).replace(AS_OF, ""))
    shown = enrichd.run("check", script).stdout
    assert "scanned once at start" in shown and "no effect with this cache: lookup.cache-type" in shown
    kafka.produce(topic, [{"K": "a"}, {"K": "c"}])
    daemon = enrichd.start("run", script, "--format", "json")
    assert [row["V"] for row in daemon.wait_for_rows(3)] == [1, 2, None]
    db2.sql(f"UPDATE {table} SET V = 4")
    kafka.produce(topic, [{"K": "b"}])
    assert daemon.wait_for_rows(4)[-1]["V"] == 3


def test_a_plain_join_compares_text_as_flink_does_and_a_lookup_as_the_database_does(enrichd, oceanbase):
    oceanbase.sql("CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_unicode_ci, v INT)")
    oceanbase.sql("INSERT INTO t VALUES ('a', 1)")
    script = job("'connector' = 'jdbc', " + oceanbase.options("t"), {"K": "STRING"})
    events = [{"K": "a"}, {"K": "A"}]
    assert joined(enrichd, script, events, "LRU") == [[1], [1]]
    assert joined(enrichd, script.replace(AS_OF, ""), events, "LRU") == [[1], []]


def test_every_mode_matches_keys_as_mysql_8_does_by_default(enrichd, mysql):
    pieces = [
        *"aAáàÅsSßeé ŁlĿ·йиæÆ한ㅎ中\t\0\u0301\u0306\u00ad\u0e40\u0e01😀😁𝐚\U0002f800丽\U000e0041\U00030000",
        "ss",
        "ae",
    ]
    pieces += ["\u1112\u1161\u11ab", "\ufdfa", "\ufffd", "\uffff", "\U0010fffd"]
    seeded = random.Random(16)
    texts = pieces + ["".join(seeded.choices(pieces, k=seeded.randrange(4))) for _ in range(400)]
    rows = ", ".join(f"(_utf8mb4 x'{text.encode().hex()}', {index})" for index, text in enumerate(texts))
    mysql.sql("CREATE TABLE t (k VARCHAR(20), v INT, KEY (k))", f"INSERT INTO t VALUES {rows}")
    assert mysql.sql("SELECT COLLATION(k) FROM t LIMIT 1") == [("utf8mb4_0900_ai_ci",)]
    expected = [[] for _ in texts]
    for asked, found in mysql.sql("SELECT a.v, b.v FROM t a JOIN t b ON a.k = b.k ORDER BY 1, 2"):
        expected[asked].append(found)
    assert len(expected[0]) >= 5
    script = job(mysql_table(mysql), {"K": "STRING"})
    for mode in MODES:
        assert joined(enrichd, script, [{"K": text} for text in texts], mode) == expected, mode


def test_a_load_balanced_url_passes_over_a_host_that_is_away(enrichd, oceanbase, relay):
    oceanbase.sql("CREATE TABLE t (k INT, v INT)")
    oceanbase.sql("INSERT INTO t VALUES (1, 10)")
    away = relay(oceanbase.port)
    away.refusing = True
    url = f"jdbc:oceanbase:loadbalance://127.0.0.1:{away.port},127.0.0.1:{oceanbase.port}/{oceanbase.database}"
    script = job("'connector' = 'oceanbase-x', 'compatible-mode' = 'mysql', " + oceanbase.options("t"), {"K": "INT"})
    assert joined(enrichd, script, [{"K": 1}], "LRU", *settings({"url": url + "?compatibleMode=mysql"})) == [[10]]
    for oracle in [{"url": url + "?compatibleMode=oracle"}, {"compatible-mode": "oracle"}]:
        assert "mysql" in enrichd.run("check", enrichd.job(script), *settings(oracle), expect=2).stderr.lower()


def test_the_properties_of_a_db2_url_become_the_drivers_keywords(enrichd):
    url = "jdbc:db2://127.0.0.1/SALES:securityMechanism=7;encryptionAlgorithm=2;sslVersion=TLSv1.2;"
    url += "defaultIsolationLevel=1;currentLockTimeout=5;jdbcCollection=APP;"
    side = sql_options({"connector": "db2-x", "url": url, "table-name": "T", "username": "u", "password": "secret"})
    shown = enrichd.run("check", enrichd.job(job(side, {"K": "INT"}))).stdout
    keywords = "AUTHENTICATION=SERVER_ENCRYPT;ClientEncAlg=2;TLSVersion=TLSV12;TxnIsolation=1;LockTimeout=5;"
    assert "PORT=446;" in shown and keywords + "CurrentPackageSet=APP;" in shown


def test_db2_fails_over_to_an_alternate_server_and_back(enrichd, kafka, db2, relay):
    table = db2.table("K INT PRIMARY KEY, V INT", [(1, 10), (2, 20), (3, 30)])
    primary, standby = relay(db2.port), relay(db2.port)
    url = db2.url_at(primary.port)
    url += ("" if url.endswith(";") else ":") + "clientRerouteAlternateServerName=127.0.0.1;"
    url += f"clientRerouteAlternatePortNumber={standby.port};maxRetriesForClientReroute=3;"
    running = Stream(enrichd, kafka, "'connector' = 'db2-x', " + db2.options(table), {"url": url})
    assert running.ask(1) == 10 and standby.connections == 0
    for key, away, back in [(2, primary, standby), (3, standby, primary)]:
        away.refusing, back.refusing = True, False
        away.cut()
        assert running.ask(key) == key * 10


@pytest.mark.parametrize("database", ["db2", "oceanbase"])
def test_check_warns_of_a_key_that_no_index_starts_with(enrichd, kafka, request, database):
    server = request.getfixturevalue(database)
    columns = "A INT NOT NULL, B INT NOT NULL, V INT, PRIMARY KEY (A, B)"
    table = server.table(columns) if database == "db2" else "t"
    if database == "oceanbase":
        server.sql(f"CREATE TABLE t ({columns})")
    source = kafka.options(kafka.topic())

    def check(key, table=table):
        script = job("'connector' = 'db2-x', " + server.options(table), {key: "INT"}, source=source)
        return enrichd.run("check", enrichd.job(script), "--connect").stdout

    assert "no index" not in check("A")
    assert "starts with B, so each query for keys scans the table" in check("B")
    server.sql(f"CREATE VIEW {table}_VIEW AS SELECT * FROM {table}")
    try:
        assert "no index" not in check("A", f"{table}_VIEW")
    finally:
        server.sql(f"DROP VIEW {table}_VIEW")
