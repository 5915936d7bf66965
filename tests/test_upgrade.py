"""What earlier releases stored opens and replays. The recordings are in tests/upgrade."""

import json
from contextlib import closing

import pytest

from support.changes import canal_ddl, canal_insert
from support.oceanbase import OceanBase
from support.services import ROOT, require
from upgrade.cases import CASES, ORDER
from upgrade.recording import DATABASE, Recording


@pytest.fixture
def oceanbase():
    require("oceanbase")
    with closing(OceanBase(DATABASE)) as database:
        yield database


@pytest.fixture(params=sorted((ROOT / "tests/upgrade").glob("version-*")), ids=lambda folder: folder.name)
def restore(request, enrichd, kafka, oceanbase):
    def restored(case):
        recording = Recording(enrichd, kafka, oceanbase, request.param / case)
        recording.restore()
        return recording

    return restored


def replay(job):
    job.run("offsets", "--to", "earliest")
    assert set(job.offsets().values()) == {0}
    job.drain()
    assert job.offsets() == job.kafka.end_offsets(job.topic)


def test_a_script_adopts_its_offsets_and_goes_on_in_its_tables(restore, kafka, oceanbase):
    job = restore("script")
    definitions, letters = [definition for definition, _ in job.tables().values()], job.letters()
    job.run("check", "--connect")
    job.drain([(0, None, ORDER | {"id": "b", "quantity": 4}), (1, None, {"id": "A", "quantity": 5})])
    assert sorted(oceanbase.sql("SELECT * FROM journal")) == [("A", 2), ("A", 5), ("a", 1), ("a", 4), ("b", 4)]
    updated, old, new = oceanbase.rows("orders")
    assert (updated["quantity"], new) == (5, old | {"id": "b"})
    assert ([definition for definition, _ in job.tables().values()], job.letters()) == (definitions, letters)
    assert all("orders" in json.loads(text)["job"] for text in kafka.offset_metadata(job.group, job.topic).values())


def test_a_replayed_script_writes_the_same_rows_and_adds_a_letter_of_the_same_form(restore, oceanbase):
    job = restore("script")
    orders, [old] = job.tables()["orders"], job.letters()
    replay(job)
    assert (job.tables()["orders"], oceanbase.count("journal")) == (orders, 6)
    kept, new = job.letters()
    # The record was produced anew for this test, and an error's words may change.
    same = old.keys() - {"timestamp", "error"}
    assert kept == old and old.keys() <= new.keys()
    assert {field: new[field] for field in same} == {field: old[field] for field in same}


def test_an_old_letter_can_be_mended_and_sent_again(restore, oceanbase):
    job = restore("script")
    [letter] = job.letters()
    job.drain([(letter["partition"], letter["key"], letter["payload"].replace('"three"', "3"))])
    assert oceanbase.sql("SELECT quantity FROM orders WHERE id = 'bad'") == [(3,)]


@pytest.mark.parametrize("case", sorted(CASES.keys() - {"script"}))
def test_a_replayed_pipeline_leaves_its_tables_as_they_are_and_keeps_their_history(restore, case):
    job = restore(case)
    before = job.tables()
    job.drain()
    replay(job)
    after = job.tables()
    (old_definition, old_history), (definition, history) = (
        tables.pop("_enrichd_columns") for tables in (before, after)
    )
    assert (after, job.letters()) == (before, [])
    # A replay may record what the earlier release did not.
    assert definition == old_definition and all(entry in history for entry in old_history)


def test_a_pipeline_goes_on_from_its_recorded_renames(restore, oceanbase):
    job = restore("renames")
    late = [
        canal_insert({"id": 4, "a": "late first", "spare": "late"}, time=11),
        canal_insert({"id": 5, "b": "late second", "spare": "late"}, time=31),
    ]
    job.drain([(1, None, event) for event in late])
    rename = canal_ddl("ALTER TABLE orders RENAME COLUMN c TO d", time=80)
    job.drain([(0, None, rename), (0, None, canal_insert({"id": 6, "d": "fourth", "a": "new"}, time=90))])
    expected = [
        (1, "first", "kept", None),
        (2, "second", "kept", None),
        (3, "third", None, "fresh"),
        (4, "late first", "late", None),
        (5, "late second", "late", None),
        (6, "fourth", None, "new"),
    ]
    assert oceanbase.sql("SELECT id, d, spare, a FROM orders ORDER BY id") == expected
    replay(job)
    assert oceanbase.sql("SELECT id, d, spare, a FROM orders ORDER BY id") == expected
