"""Short runs of scripts/chaos, and proof that its checker sees what it claims to."""

import subprocess
from contextlib import closing

import pytest

from chaos import checker
from chaos.job import Job
from chaos.records import Records, gives_a_row, is_bad
from chaos.run import Run
from support.services import ROOT

RECORDS = Records(3000)
row = RECORDS.row


@pytest.fixture
def job(enrichd, kafka, db2, oceanbase, undo):
    return lambda **options: undo.enter_context(closing(Job(enrichd, kafka, db2, oceanbase, **options)))


@pytest.mark.timeout(600)
def test_nothing_is_lost_or_wrong_after_a_fault_of_every_kind(job, faults):
    assert Run(job(), faults, 22_000).play().failures == {}


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("protocol", "letter_topic"), [("classic", False), ("consumer", True)])
def test_exactly_once_writes_nothing_twice_when_commits_lose_their_answers(job, faults, protocol, letter_topic):
    kinds = ["lose-kafka-commit", "kill-all-at-a-commit", "freeze-copy-past-its-session"]
    kinds += [] if letter_topic else ["lose-database-commit"]
    run = Run(job(protocol=protocol, exactly_once=True, letter_topic=letter_topic), faults, 5000, kinds=kinds)
    assert run.play().failures == {}


@pytest.mark.parametrize("patch", sorted((ROOT / "tests/chaos").glob("*.patch")), ids=lambda path: path.stem)
def test_a_patch_that_makes_the_checker_fail_still_applies(patch):
    subprocess.run(["git", "apply", "--check", patch], cwd=ROOT, check=True)


def damage(part, tamper, allowed=frozenset()):
    """The failures of a clean run, one of whose parts is tampered with."""
    rows = [row(n) for n in range(RECORDS.count) if gives_a_row(n)]
    run = {"journal": rows, "latest": list({row[1]: row for row in rows}.values()), "seen": [(0, 0)], "lags": {0: 0}}
    run["letters"] = list(filter(is_bad, range(RECORDS.count)))
    run[part] = tamper(run[part])
    sinks = {sink: run[sink] for sink in ("journal", "latest")}
    return checker.check(RECORDS, sinks, {"journal": run["seen"]}, run["letters"], run["lags"], allowed).failures


@pytest.mark.parametrize(
    ("part", "tamper", "kind", "places"),
    [
        ("journal", lambda rows: rows[1:], "lost", [0]),
        ("letters", lambda letters: letters[1:], "lost", [500]),
        ("journal", lambda rows: [*rows, row(7), row(500), row(3000)], "invented", [7, 500, 3000]),
        ("letters", lambda letters: [*letters, 1], "invented", [1]),
        ("journal", lambda rows: [rows[0], (1, 1, None, None, None), *rows[2:]], "wrong values", [1]),
        ("journal", lambda rows: [rows[0], (*row(1)[:-1], 1), *rows[2:]], "wrong values", [1]),
        ("latest", lambda rows: [row(0), *rows[1:]], "keys without their last value", [0]),
        ("journal", lambda rows: rows + rows[:2], "twice", [0, 1]),
        ("letters", lambda letters: [*letters, 500], "letters twice", [500]),
        ("journal", lambda rows: [row(0, edition=1), *rows[1:]], "rewritten", [0]),
    ],
)
def test_the_checker_names_each_kind_of_damage(part, tamper, kind, places):
    assert damage(part, tamper) == {kind: [(part, place) for place in places]}


def test_the_checker_names_lag():
    assert damage("lags", lambda _: {3: 1}) == {"partitions with lag": [("source", 3)]}


def test_a_replay_at_a_newer_price_fails_only_under_exactly_once():
    def replay(rows):
        return [*rows, row(1, edition=1)]

    assert damage("journal", replay) == {"twice": [("journal", 1)], "rewritten": [("journal", 1)]}
    assert damage("journal", replay, checker.REPLAYS) == {}
