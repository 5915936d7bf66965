"""demo, try and check, and what they print."""

import base64
import json
import os
import pty
import subprocess

import pytest

from support.daemon import json_lines
from support.services import ROOT

KAFKA = "'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = '127.0.0.1:9', 'format' = 'json'"


def copy_job(columns, sink="'connector' = 'stream-x'", source=KAFKA):
    return f"""CREATE TABLE src ({columns}) WITH ({source});
CREATE TABLE snk ({columns}) WITH ({sink});
INSERT INTO snk SELECT * FROM src;
"""


def test_the_demo_prints_enriched_rows_and_a_summary(enrichd):
    result = enrichd.run("demo", "--format", "json")
    assert result.rows[1] == {"id": 2, "product": "龙井茶 250 g", "total": 54, "placed_at": "2026-03-01 09:15:02"}
    assert [row["product"] is None for row in result.rows] == [False, False, True, False]
    assert "4 records in, 4 rows out" in result.stderr.splitlines()[-1]


def test_a_box_aligns_wide_text_shows_bytes_as_hex_and_escapes_controls(enrichd):
    job = enrichd.job(copy_job("ID INT, NAME STRING, B BYTES, TS TIMESTAMP(3), N DECIMAL(4, 2)"))
    record = {"ID": 100, "NAME": "阿道夫\x1b[2J\n", "B": "AP8=", "TS": "2020-07-30 10:08:22"}
    assert enrichd.run("try", job, "--input", enrichd.file([record])).stdout.splitlines() == [
        "+---------+-----+-------------------+--------+-----------------------+------+",
        "| rowKind | ID  |       NAME        |   B    |          TS           |  N   |",
        "+---------+-----+-------------------+--------+-----------------------+------+",
        "| INSERT  | 100 | 阿道夫\\u{1b}[2J\\n | 0x00ff | 2020-07-30 10:08:22.0 | null |",
        "+---------+-----+-------------------+--------+-----------------------+------+",
    ]


def test_print_writes_flinks_lines_and_blackhole_nothing(enrichd, kafka):
    topic = kafka.topic()
    kafka.produce(topic, [{"n": 1, "t": "2020-07-30 10:08:00", "r": {"a": [1.5, None]}, "m": {"k": True}}])
    columns = "n INT, t TIMESTAMP(3), r ROW<a ARRAY<DOUBLE>>, m MAP<STRING, BOOLEAN>"
    for sink, expected in [("print", "+I[1, 2020-07-30T10:08, +I[[1.5, null]], {k=true}]\n"), ("blackhole", "")]:
        source = f"'connector' = 'kafka', 'format' = 'json', {kafka.options(topic, kafka.group())}"
        job = enrichd.job(copy_job(columns, f"'connector' = '{sink}'", source))
        assert enrichd.run("run", job, "--until-end").stdout == expected


def test_a_bad_record_exits_3_with_its_place_and_cause_after_the_earlier_rows(enrichd):
    records = [{"paid_at": "2026-02-28 10:00:00"}, {"paid_at": "2026-02-30 10:00:00"}, {"paid_at": None}]
    result = enrichd.try_job(copy_job("paid_at TIMESTAMP(3)"), records, expect=3)
    assert result.rows == records[:1]
    cause = 't[0] offset 1: column `paid_at` TIMESTAMP(3) cannot hold "2026-02-30 10:00:00": February has no day 30'
    assert cause in result.stderr and "That is line 2 of" in result.stderr


def test_a_dead_letter_holds_the_whole_record_from_any_stage(enrichd):
    job = f"""CREATE TABLE src (n INT, m INT) WITH ({KAFKA});
        CREATE TABLE snk (q INT NOT NULL) WITH ('connector' = 'print');
        INSERT INTO snk SELECT n / m FROM src;"""
    lines = [b'{"n":6,"m":2}', b"\xff\xfe", b'[{"n":1,"m":1},{"n":1,"m":0}]', b'{"m":1}', b'{"n":8,"m":2}']
    letters = enrichd.file(b'{"torn', "letters.jsonl")
    assert enrichd.try_job(job, b"\n".join(lines), "--dead-letter", letters).rows == [{"q": 3}, {"q": 4}]
    torn, _, rest = letters.read_text().partition("\n")
    decode, expression, sink = json_lines(rest)
    assert torn == '{"torn'
    assert (decode["offset"], decode["stage"], base64.b64decode(decode["payload_base64"])) == (1, "decode", lines[1])
    assert (expression["offset"], expression["stage"], expression["payload"]) == (2, "expression", lines[2].decode())
    assert (sink["topic"], sink["partition"], sink["offset"], sink["stage"]) == ("t", 0, 3, "sink")
    assert "`q` is NOT NULL" in sink["error"]


@pytest.mark.parametrize(
    ("setting", "stops_at"),
    [("dead-letter.max-records=2", 5), ("chunjun.dirty-data.max-rows=4", 4), ("chunjun.dirty-data.max-rows=0", 0)],
)
def test_too_many_bad_records_stop_the_run(enrichd, setting, stops_at):
    records = ["x", "x", {"n": 1}, "x", "x", "x"]
    result = enrichd.try_job(copy_job("n INT"), records, "--dead-letter", "bad.jsonl", "--set", setting, expect=3)
    assert f"offset {stops_at}:" in result.stderr and setting.partition("=")[0] in result.stderr
    letters = json_lines((enrichd.folder / "bad.jsonl").read_text())
    assert [letter["offset"] for letter in letters] == [offset for offset in (0, 1, 3, 4) if offset < stops_at]


def test_a_file_as_people_save_it_gives_the_clean_files_rows(enrichd):
    job = enrichd.job("\ufeff" + copy_job("id INT, day DATE").replace("\n", "\r\n"))
    saved = '\ufeff{"ID":1,"Day":"2020/7/3"}\r\n\r\n  \r\n{"id":"2","day":""}'
    result = enrichd.run("try", job, "--input", "-", "--format", "JSON", stdin=saved)
    assert result.rows == [{"id": 1, "day": "2020-07-03"}, {"id": 2, "day": None}]
    assert "2 skipped" in result.stderr


def test_keys_that_differ_only_in_case_are_ambiguous(enrichd):
    assert "ambiguous" in enrichd.try_job(copy_job("id INT"), ['{"ID":1,"Id":2}'], expect=3).stderr


def test_a_record_past_the_size_limit_is_refused(enrichd):
    records = b'{"n":1}\n' + b" " * (65 << 20) + b"{}\n"
    result = enrichd.try_job(copy_job("n INT"), records, expect=3)
    assert result.rows == [{"n": 1}] and "offset 1: it is larger than the limit of 64 MiB" in result.stderr


def test_a_batch_that_fans_out_is_done_in_parts_and_in_order(enrichd):
    job = f"""CREATE TABLE src (n INT, pad STRING, xs ARRAY<INT>) WITH ({KAFKA});
        SELECT n, x, pad FROM src CROSS JOIN UNNEST(xs) AS t (x);"""
    records = [{"n": n, "pad": "." * 10_000, "xs": list(range(300))} for n in range(12)]
    result = enrichd.try_job(job, records)
    assert [(row["n"], row["x"]) for row in result.rows] == [(n, x) for n in range(12) for x in range(300)]
    assert "12 records in" in result.stderr


def test_inputs_are_named_where_the_job_reads_several_topics(enrichd):
    other = KAFKA.replace("'t'", "'u'")
    job = enrichd.job(f"""CREATE TABLE a (n INT) WITH ({KAFKA}); CREATE TABLE b (n INT) WITH ({other});
        SELECT n FROM a UNION ALL SELECT -n FROM b;""")
    records = enrichd.file([{"n": 1}])
    assert "--input NAME=" in enrichd.run("try", job, "--input", records, expect=2).stderr
    result = enrichd.run("try", job, "--input", f"B={records}", "--input", f"a={records}", "--format", "json")
    assert result.rows == [{"n": -1}, {"n": 1}]


def test_a_missing_input_is_named(enrichd):
    result = enrichd.run("try", enrichd.job(copy_job("n INT")), "--input", "absent.jsonl", expect=2)
    assert "cannot read absent.jsonl" in result.stderr


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_a_closed_or_full_stdout_commits_nothing(enrichd, kafka, redirection):
    topic, group = kafka.topic(), kafka.group()
    kafka.produce(topic, [{"n": 1}])
    job = enrichd.job(copy_job("n INT", source=f"'connector'='kafka', 'format'='json', {kafka.options(topic, group)}"))
    command = ["sh", "-c", f'exec "$0" run "$1" --until-end {redirection}', enrichd.binary, job]
    result = subprocess.run(command, env=enrichd.env, stderr=subprocess.PIPE, text=True, timeout=90)
    assert result.returncode == 1 and "closed or full" in result.stderr
    assert kafka.committed(group, topic).get(0, 0) == 0


def test_a_terminal_gets_a_live_line(enrichd):
    terminal, stderr = pty.openpty()
    command = [enrichd.binary, "try", enrichd.job(copy_job("n INT")), "--input", "-", "--format", "json"]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    with subprocess.Popen(command, env=enrichd.env | {"TERM": "xterm"}, **streams) as process:
        process.stdin.write(b'{"n":1}\n')
        process.stdin.flush()
        shown = b""
        while b"1 records in, 1 rows out" not in shown:
            shown += os.read(terminal, 4096)
        assert json.loads(process.communicate()[0]) == {"n": 1}


def test_check_shows_the_plan_offline(enrichd):
    switch = {"CONNECTOR": "oceanbase", "URL": "jdbc:mysql://127.0.0.1:9/d", "USERNAME": "u", "PASSWORD": ""}
    env = {f"ENRICHD_TABLE__SNK__{name}": value for name, value in (switch | {"PRIMARY_KEY": "id"}).items()}
    job = enrichd.job(f"""SET 'execution.checkpointing.interval' = '1min';
        CREATE TABLE src (id INT, unused STRING, p AS PROCTIME()) WITH ({KAFKA});
        CREATE TABLE dim (ID INT, NAME STRING, OTHER INT) WITH ('connector' = 'db2-x', 'table-name' = 'DIM',
          'url' = 'jdbc:db2://127.0.0.1:9/D', 'username' = 'u', 'password' = 'p', 'druid.maxActive' = '5');
        CREATE TABLE snk (id INT, name STRING) WITH ('connector' = 'stream-x', 'print' = 'true');
        INSERT INTO snk SELECT s.id, NAME FROM src s JOIN dim FOR SYSTEM_TIME AS OF s.p d ON s.id = d.ID;
    """)
    plan = enrichd.run("check", job, env=env).stdout
    for expected in [
        "reads id INT\n",
        "inner join dim",
        "key ID INT",
        'FROM "DIM"',
        "CREATE TABLE",
        "PRIMARY KEY (`id`)",
    ]:
        assert expected in plan
    for expected in ["no effect: druid.maxActive", "another connector: print", "execution.checkpointing.interval"]:
        assert expected in plan


def test_the_option_reference_is_current(enrichd):
    page = (ROOT / "docs/options.md").read_text()
    assert enrichd.run("options").stdout == page, "run: enrichd options > docs/options.md"
