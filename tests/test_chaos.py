"""A short run of scripts/chaos, and proof that its checker sees what it claims to."""

import subprocess

import pytest

from chaos import checker, records
from chaos.run import Run
from support.services import ROOT

COUNT = 3000


def test_nothing_is_lost_or_wrong_after_a_fault_of_every_kind(enrichd, kafka, db2, oceanbase, faults):
    assert Run(enrichd, kafka, db2, oceanbase, faults, seed=1).play(22_000, 10).failures == {}


def test_the_patch_that_moves_commits_before_the_flush_still_applies():
    subprocess.run(["git", "apply", "--check", "tests/chaos/commit-before-flush.patch"], cwd=ROOT, check=True)


def clean_run():
    journal = [records.row(n) for n in range(COUNT) if not records.is_bad(n)]
    latest = list({row[1]: row for row in journal}.values())
    return {"journal": journal, "latest": latest, "letters": list(filter(records.is_bad, range(COUNT))), "lags": {0: 0}}


@pytest.mark.parametrize(
    ("part", "tamper", "failures", "replays"),
    [
        ("journal", lambda rows: rows + rows[:7], {}, 7),
        ("journal", lambda rows: rows[1:], {"lost": [0]}, 0),
        ("letters", lambda letters: letters[1:], {"lost": [500]}, 0),
        ("journal", lambda rows: [*rows, records.row(COUNT), records.row(500)], {"invented": [COUNT, 500]}, 0),
        ("journal", lambda rows: [(0, 0, None, None), *rows[1:]], {"wrong values": [0]}, 0),
        ("latest", lambda rows: [records.row(0), *rows[1:]], {"keys without their last value": [0]}, 0),
        ("lags", lambda _: {0: 1}, {"partitions with lag": [0]}, 0),
    ],
)
def test_the_checker_names_each_kind_of_damage(part, tamper, failures, replays):
    run = clean_run()
    findings = checker.check(COUNT, **run | {part: tamper(run[part])})
    assert (findings.failures, findings.replays) == (failures, replays)
