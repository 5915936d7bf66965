"""A record's values stay out of a daemon's log and pages, and its dead letters are private and survive rotation."""

import os
import pty
import stat
import subprocess

import pytest

from support.daemon import json_lines
from support.kafka_job import KafkaJob
from support.web import LISTEN, Web

CARD = "4111111111111111"
SHAPE = "9" * len(CARD)
COLUMNS = "k INT, s STRING, b BIGINT, i INT, d DATE, m MAP<INT, INT>, r ROW<x ARRAY<INT>>"

# Each fails for the record whose `k` is its index.
EXPRESSIONS = [
    "CAST(s AS INT)",
    "CAST(b AS INT)",
    "CAST(ARRAY[s] AS ARRAY<DATE>)",
    "CAST(b AS DECIMAL(5, 2))",
    "b * b",
    "FROM_UNIXTIME(b)",
    "TO_TIMESTAMP_LTZ(1, b)",
    "TO_DATE(s, 'dd/MM/yyyy')",
    "DATE_FORMAT(TIMESTAMP '2020-01-01 00:00:00', s)",
    "CONVERT_TZ('2020-01-01 00:00:00', s, 'UTC')",
    "REGEXP('a', '\\k<' || s || '>')",
    "'a' LIKE s ESCAPE 'Z'",
    "JSON_VALUE('{}', '$[' || s)",
    "JSON_VALUE('{\"a\": \"' || s || '\"}', '$.b' ERROR ON ERROR)",
    "JSON_VALUE('{\"a\": \"' || s || '\"}', '$.a' RETURNING INT)",
    "SHA2('a', b)",
    "ENCODE('a', s)",
    "FROM_BASE64(s)",
]
UNREADABLE = [
    {"i": int(CARD)},
    {"i": f"\u27e7{CARD}"},
    {"d": f"Zelda {CARD}"},
    {"m": {CARD: 1}},
    {"r": {"x": [1, f"Zelda {CARD}"]}},
]
BROKEN = [f'{{"s": "Zelda {CARD}', f"Zelda {CARD}", b"\xff" + CARD.encode()]


def assert_hidden(text):
    assert "4111" + "1111" not in text and "Zelda" not in text


@pytest.fixture
def job(enrichd, kafka):
    return KafkaJob(enrichd, kafka, columns="n INT")


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_kind_of_bad_record_shows_its_values_in_the_log_or_on_a_page(enrichd, kafka, log_format):
    topic, group = kafka.topic(), kafka.group()
    failing = [{"k": k, "s": f"Zelda {CARD}!", "b": int(CARD)} for k in range(len(EXPRESSIONS))]
    records = failing + UNREADABLE + BROKEN
    kafka.produce(topic, records, key=CARD, headers={"card": CARD})
    selected = ", ".join(f"CASE WHEN k = {k} THEN {expression} END" for k, expression in enumerate(EXPRESSIONS))
    script = enrichd.job(f"""SET 'chunjun.dirty-data.max-rows' = '-1';
        CREATE TABLE source ({COLUMNS}) WITH ('connector' = 'kafka', 'format' = 'json', {kafka.options(topic, group)});
        SELECT i, d, m, r, {selected} FROM source;""")

    daemon = enrichd.start("run", script, "--set", f"log.format={log_format}", "--set", "log.level=debug", *LISTEN)
    daemon.wait_until(lambda: kafka.committed(group, topic) == {0: len(records)}, "every record's commit")
    web = Web(daemon)
    assert_hidden("".join(web.get(path)[1] for path in ("/", "/readyz", "/healthz", "/metrics")))
    log = daemon.stop().stderr
    assert_hidden(log)
    letters = json_lines("".join(line for line in log.splitlines(True) if line.startswith('{"topic"')))
    assert [letter["offset"] for letter in letters] == list(range(len(records)))
    assert [letter["error"] for letter in letters[: -len(BROKEN)] if SHAPE not in letter["error"]] == []


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_the_last_words_give_the_place_the_column_and_the_shape(enrichd, kafka, log_format):
    job = KafkaJob(enrichd, kafka, columns="born DATE")
    job.produce([{"born": "31/12/1980"}])
    log = job.drain(None, "--set", f"log.format={log_format}", expect=3).stderr
    assert "31/12" not in log
    assert all(part in log for part in ("offset 0", "column `born` DATE", "99/99/9999", "log.values"))


def test_values_show_when_asked_for_and_in_try_and_dead_letters(enrichd, job):
    record = {"n": int(CARD)}
    job.produce([record])
    assert f"cannot hold {CARD}:" in job.drain(None, "--set", "log.values=true", expect=3).stderr
    assert f"cannot hold {CARD}:" in enrichd.try_job(job.script(), [record], expect=3).stderr
    assert_hidden(enrichd.try_job(job.script(), [record], "--set", "log.values=false", expect=3).stderr)

    assert_hidden(job.drain(None, "--dead-letter", "letters").stderr)
    [letter] = json_lines((enrichd.folder / "letters").read_text())
    assert f"cannot hold {CARD}:" in letter["error"] and CARD in letter["payload"]


@pytest.mark.parametrize(("settings", "shown"), [([], CARD), (["--set", "log.values=false"], SHAPE)])
def test_a_terminal_shows_values_unless_it_is_told_not_to(enrichd, job, settings, shown):
    job.produce([{"n": int(CARD)}])
    screen, terminal = pty.openpty()
    command = [enrichd.binary, "run", job.script(), *settings]
    process = subprocess.Popen(command, env=enrichd.env, stdout=subprocess.DEVNULL, stderr=terminal)
    os.close(terminal)
    seen = b""
    with open(screen, "rb", buffering=0) as reader, pytest.raises(OSError, match="Input/output"):
        while True:
            seen += reader.read(4096)
    assert process.wait(60) == 3
    assert f"cannot hold {shown}:" in seen.decode()


def test_a_wrong_constant_is_quoted_since_it_is_the_jobs_own_text(enrichd):
    script = "CREATE TABLE t (s STRING) WITH ('connector' = 'kafka'); SELECT REGEXP(s, 'abc(') FROM t"
    assert '"abc(" is not a regular expression' in enrichd.run("check", enrichd.job(script), expect=2).stderr


def test_a_json_log_line_has_its_fields_as_members(enrichd, job):
    daemon = job.start(None, "--dead-letter", "letters", "--set", "log.format=json")
    daemon.wait_until((enrichd.folder / "letters").exists, "the letter file")
    (enrichd.folder / "letters").unlink()
    job.produce([{"n": "x"}])
    daemon.wait_for_log("opened anew")
    [line] = [line for line in json_lines(daemon.stop().stderr) if "opened anew" in line["message"]]
    assert line["file"] == "letters" and "file=" not in line["message"]


@pytest.mark.parametrize("rotation", ["removed", "moved", "replaced"])
def test_letters_after_a_rotation_go_to_a_new_private_file(enrichd, job, rotation):
    letters, old = enrichd.folder / "letters", enrichd.folder / "letters.1"

    def offsets(path):
        return [letter["offset"] for letter in json_lines(path.read_text())]

    job.produce([{"n": "x"}])
    daemon = job.start(None, "--dead-letter", letters)
    daemon.wait_until(job.is_caught_up, "the first letter")
    assert stat.S_IMODE(letters.stat().st_mode) == 0o600
    letters.rename(old)
    if rotation == "removed":
        old.unlink()
    elif rotation == "replaced":
        letters.touch(0o640)
    job.produce([{"n": "y"}] * 3)
    daemon.wait_until(job.is_caught_up, "the later letters")
    assert offsets(letters) == [1, 2, 3]
    assert stat.S_IMODE(letters.stat().st_mode) == (0o640 if rotation == "replaced" else 0o600)
    assert rotation == "removed" or offsets(old) == [0]


def test_a_letter_whose_folder_is_gone_is_not_committed(enrichd, job):
    folder = enrichd.folder / "bad"
    folder.mkdir()
    job.produce([{"n": 1}])
    daemon = job.start(None, "--dead-letter", folder / "letters")
    daemon.wait_until(job.is_caught_up, "the good record")
    (folder / "letters").unlink()
    folder.rmdir()
    job.produce([{"n": "x"}])
    assert "bad/letters" in daemon.wait(expect=1).stderr
    assert job.committed() == {0: 1}
