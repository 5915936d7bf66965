"""Holds `enrichd try` to the answers that Flink gave, in tests/cases. It needs no Java."""

import json
import os
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from conformance.casefile import Case

CASES = sorted(Path(__file__).with_name("cases").glob("*.case"))


def parse(row):
    """Numbers compare by exact value, so 1.50 equals 1.5; the tag keeps 1 apart from true."""

    def number(text):
        return "number", Decimal(text)

    return json.loads(row, parse_float=number, parse_int=number)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_script_gives_the_answers_of_flink(binary, tmp_path, path):
    case = Case.read(path)
    case.lay_out(tmp_path, ".jsonl")
    letters = tmp_path / "bad.out"
    command = [binary, "try", "job.sql", "--input", "input.jsonl", "--format", "json", "--dead-letter", letters]
    command += [word for name in case.tables for word in ("--table", f"{name}={name}.jsonl")]
    environment = {"PATH": os.environ["PATH"], "TZ": "UTC"}

    ran = subprocess.run(command, cwd=tmp_path, env=environment, input=b"", capture_output=True)

    assert ran.returncode == 0, ran.stderr.decode()
    bad = [json.loads(line) for line in letters.read_bytes().splitlines()] if letters.exists() else []
    assert [letter["offset"] for letter in bad] == [n for n, record in enumerate(case.records) if record.bad], bad
    rows = [parse(row) for row in ran.stdout.splitlines()]
    assert rows == [parse(row) for record in case.records for row in record.rows]
