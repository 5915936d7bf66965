"""Lookups over MySQL's protocol: its types and collations."""

import json
from decimal import Decimal

import pytest

from support.lookups import MODES, job, joined, settings

TEXTS = ["a", "A", "a ", "á", "ß", "s", "ss", "😀", "😁", "阿", "b", "a\t", "", " ", "ǆ", "Ǆ", "?", "nowhere"]


def options(oceanbase):
    return "'connector' = 'mysql-x', " + oceanbase.options("t")


@pytest.mark.parametrize(
    ("collation", "is_followed"),
    [("utf8mb4_general_ci", True), ("utf8mb4_bin", True), ("utf8mb4_0900_bin", True), ("utf8mb4_unicode_ci", False)],
)
def test_a_batch_gets_the_servers_own_answer_for_each_key_under_any_collation(
    enrichd, oceanbase, collation, is_followed
):
    oceanbase.sql(f"CREATE TABLE t (k VARCHAR(9) COLLATE {collation}, v INT, KEY (k))")
    rows = [(text, number) for number, text in enumerate(TEXTS[:-1]) if text not in ("A", "😁", "Ǆ")]
    oceanbase.sql(f"INSERT INTO t VALUES {', '.join(['%s'] * len(rows))}", rows)
    singly = [sorted(v for (v,) in oceanbase.sql("SELECT v FROM t WHERE k = %s", [text])) for text in TEXTS]
    assert bool(singly[1]) == collation.endswith("_ci")
    script, events = job(options(oceanbase), {"K": "STRING"}), [{"K": text} for text in TEXTS]
    for mode in MODES if is_followed else ("NONE", "LRU"):
        assert joined(enrichd, script, events, mode) == singly, mode
    if not is_followed:
        refused = enrichd.try_job(script, events, *settings({"lookup.cache-type": "ALL"}), expect=2)
        assert f"has the collation {collation}" in refused.stderr


TYPES = [
    ("TINYINT(1)", "BOOLEAN", "1", True),
    ("TINYINT(1)", "BOOLEAN", "21", True),
    ("DECIMAL(3,1)", "BOOLEAN", "-0.5", True),
    ("BIT(16)", "BYTES", "258", "AQI="),
    ("BIT(1)", "BYTES", "1", "AQ=="),
    ("BIT(64)", "DECIMAL(20,0)", "18446744073709551615", 2**64 - 1),
    ("YEAR", "DATE", "2024", "2024-01-01"),
    ("BIT(1)", "BOOLEAN", "b'0'", False),
    ("BIT(12)", "INT", "b'100000000001'", 2049),
    ("INT UNSIGNED", "BIGINT", "4294967295", 2**32 - 1),
    ("BIGINT UNSIGNED", "DECIMAL(20,0)", "18446744073709551615", 2**64 - 1),
    ("FLOAT", "FLOAT", "1.2345678", Decimal("1.2345678")),
    ("DOUBLE", "DOUBLE", "0.30000000000000004", Decimal("0.30000000000000004")),
    ("DECIMAL(38,8)", "DECIMAL(38,8)", "9" * 30 + ".00000001", Decimal("9" * 30 + ".00000001")),
    ("YEAR", "INT", "2020", 2020),
    ("DATE", "DATE", "'2020-07-30'", "2020-07-30"),
    ("TIME(3)", "STRING", "'-100:08:22.05'", "-100:08:22.050"),
    ("TIME", "TIME", "'10:08:22'", "10:08:22"),
    ("DATETIME(6)", "TIMESTAMP(6)", "'2020-07-30 10:08:22.000456'", "2020-07-30 10:08:22.000456"),
    ("DATETIME", "TIMESTAMP", "'2020-07-30 00:00:00'", "2020-07-30 00:00:00"),
    ("TIMESTAMP NULL", "TIMESTAMP", "'2020-07-30 10:08:22'", "2020-07-30 10:08:22"),
    ("ENUM('x','y')", "STRING", "'y'", "y"),
    ("TEXT", "STRING", "'阿道夫😀 '", "阿道夫😀 "),
    ("JSON", "STRING", "'[1]'", "[1]"),
    ("BLOB", "BYTES", "x'00ff'", "AP8="),
]


def test_every_type_keeps_its_value(enrichd, oceanbase):
    names = [f"c{number}" for number in range(len(TYPES))]
    stored, declared, written, expected = zip(*TYPES, strict=True)
    oceanbase.sql(f"CREATE TABLE t (k INT PRIMARY KEY, {', '.join(map(' '.join, zip(names, stored, strict=True)))})")
    oceanbase.sql(f"INSERT INTO t VALUES (1, {', '.join(written)}), (2{', NULL' * len(TYPES)})")
    script = job(options(oceanbase), {"K": "INT"}, dict(zip(names, declared, strict=True)))
    url = f"{oceanbase.url}?useSSL=false&characterEncoding=utf8&sessionVariables=time_zone='%2B00:00'"
    for mode in ("NONE", "ALL"):
        printed = enrichd.try_job(
            script, [{"K": 1}, {"K": 2}], *settings({"lookup.cache-type": mode, "url": url})
        ).stdout
        rows = [tuple(json.loads(line, parse_float=Decimal).values())[1:] for line in printed.splitlines()]
        assert rows == [expected, (None,) * len(TYPES)], mode


def test_a_missing_table_or_a_wrong_password_ends_the_start(enrichd, oceanbase):
    script = job(options(oceanbase), {"K": "INT"})
    assert "error 1146" in enrichd.try_job(script, [], expect=2).stderr
    assert "error 1045" in enrichd.try_job(script, [], *settings({"password": "not-the-one"}), expect=2).stderr


def test_a_timestamp_is_an_instant_in_any_session_zone_and_a_datetime_is_none(enrichd, oceanbase):
    oceanbase.sql("CREATE TABLE t (k INT, v TIMESTAMP(6) NULL, w DATETIME)")
    oceanbase.sql("INSERT INTO t (k, v) VALUES (1, '2024-01-02 03:04:05.000006'), (2, NULL)")
    script = job(options(oceanbase), {"K": "INT"}, {"V": "TIMESTAMP_LTZ(6)"})
    zone = settings({"url": f"{oceanbase.url}?sessionVariables=time_zone='%2B05:30'"})
    for mode in MODES:
        assert joined(enrichd, script, [{"K": 1}, {"K": 2}], mode, *zone) == [["2024-01-02 03:04:05.000006Z"], []]
    refused = enrichd.try_job(job(options(oceanbase), {"K": "INT"}, {"W": "TIMESTAMP_LTZ(0)"}), [], expect=2)
    assert "`W` is declared TIMESTAMP_LTZ(0), and is TIMESTAMP(0) in the database" in refused.stderr


@pytest.mark.parametrize(
    ("stored", "declared", "rows", "keys"),
    [
        ("TINYINT(1)", "BOOLEAN", "(1, 1), (21, 2)", [True, False]),
        ("BIT(1)", "BOOLEAN", "(1, 1)", [True, False]),
        ("BIT(16)", "INT", "(258, 1), (2, 2)", [258, 65536 + 258]),
        ("YEAR", "DATE", "(2024, 1)", ["2024-01-01", "2024-01-02"]),
        ("YEAR", "INT", "(2024, 1)", [2024, 24]),
    ],
)
def test_a_key_of_mysqls_own_types_matches_only_its_equal(enrichd, oceanbase, stored, declared, rows, keys):
    oceanbase.sql(f"CREATE TABLE t (k {stored}, v INT)")
    oceanbase.sql(f"INSERT INTO t VALUES {rows}")
    script = job(options(oceanbase), {"K": declared})
    for mode in ("NONE", "ALL"):
        assert joined(enrichd, script, [{"K": key} for key in keys], mode) == [[1], []], mode
