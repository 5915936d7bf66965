"""An exactly-once sink's marks and the group's offsets: where a job resumes, and how it is rewound."""

import re

import pytest

from support.kafka_job import numbered
from support.ledger import LedgerJob
from support.relay import Trap


@pytest.fixture
def job(enrichd, kafka, oceanbase):
    return LedgerJob(enrichd, kafka, oceanbase)


def twice_from(first, end):
    return sorted([*range(end), *range(first, end)])


def suggested_moves(said):
    return [arguments.split() for arguments in re.findall(r"`enrichd offsets JOB (--to [^`]+)`", said)]


def test_offsets_shows_the_marks_and_a_rewind_moves_them(job):
    assert re.search(r"MARK\(sink\)\n.* -\n", job.offsets())
    job.drain(numbered(10))
    assert re.search(r"MARK\(sink\)\n.* 10\n", job.offsets())
    assert "the mark of sink was 10" in job.offsets("--to", "0:6")
    job.offsets("--to", "0:6")
    assert (job.marks(), job.committed) == ({0: 6}, 6)
    job.drain()
    assert job.numbers() == twice_from(6, 10)


def test_a_rewind_after_a_crash_counts_from_the_mark(job):
    job.drain(numbered(10))
    job.set_back({0: 2})
    job.offsets("--to", "0:6")
    job.drain()
    assert job.numbers() == twice_from(6, 10)


def test_a_rewind_is_refused_whole_while_a_copy_runs_or_the_database_is_away(job, oceanbase, relay):
    job.send(numbered(10))
    daemon = job.start()
    daemon.wait_until(lambda: job.committed == 10)
    job.offsets("--to", "earliest", expect=1)
    daemon.stop()
    away = relay(oceanbase.port)
    away.refusing = True
    job.options["url"] = oceanbase.url_at(away.port)
    assert "the marks of sink sink" in job.offsets("--to", "earliest", expect=1)
    assert "lag 0" in job.offsets(expect=1)
    assert (job.marks(), job.committed) == ({0: 10}, 10)


def test_a_rewind_that_is_killed_half_way_is_refused_until_it_is_repeated(job, enrichd, oceanbase, undo):
    trap = Trap(oceanbase.port, b"never")
    undo.callback(trap.close)
    job.other_sinks = {"u": {"url": oceanbase.url_at(trap.port)}}
    job.drain(numbered(10))
    trap.trigger, trap.holds_trigger = b"previous_offset=next_offset", True
    command = enrichd.start("offsets", job.path, "--to", "0:6")
    command.wait_until(lambda: trap.sprung)
    command.kill()
    trap.cut()
    trap.thaw()
    assert (job.committed, job.marks("t"), job.marks("u")) == (6, {0: 6}, {0: 10})
    assert "did not finish" in job.drain(expect=2).stderr
    job.offsets("--to", "0:6")
    job.drain()
    assert job.numbers("t") == job.numbers("u") == twice_from(6, 10)


@pytest.mark.parametrize(("choice", "written"), [(0, twice_from(4, 10)), (1, list(range(10)))])
def test_a_rewind_by_another_tool_is_refused_with_both_ways_out(job, kafka, choice, written):
    job.drain(numbered(10))
    kafka.commit(job.group, job.topic, {0: 4})
    job.offsets("--take-over")
    assert "another tool" in job.check("--connect", expect=2)
    job.offsets(*suggested_moves(job.drain(expect=2).stderr)[choice])
    job.drain()
    assert job.numbers() == written


def test_stepping_over_a_bad_record_leaves_a_sink_that_is_ahead_alone(job, oceanbase):
    oceanbase.sql("CREATE TABLE u (n INT, CHECK (n <> 4))")
    job.options |= {"buffer-flush.interval": "0"}
    job.other_sinks = {"u": {}}
    job.drain(numbered(10), expect=3)
    job.offsets("--to", "0:5")
    assert "--marks rewind" in job.offsets("--to", "0:5", expect=2)
    job.drain()
    assert (job.numbers("t"), job.numbers("u")) == (list(range(10)), [0, 1, 2, 3, 5, 6, 7, 8, 9])


def test_a_new_sink_is_filled_while_the_old_one_keeps_its_marks(job):
    job.drain(numbered(10))
    assert "would do nothing" in job.offsets("--to", "earliest", "--marks", "keep", expect=2)
    job.other_sinks = {"u": {}}
    job.offsets("--to", "earliest", "--marks", "keep")
    job.drain(numbered(10, 12))
    assert job.numbers("t") == job.numbers("u") == list(range(12))


def test_a_group_whose_offsets_have_expired_resumes_at_the_marks(enrichd, kafka, oceanbase):
    job = LedgerJob(enrichd, kafka, oceanbase, source={"scan.startup.mode": "latest-offset"}, partitions=2)
    job.other_sinks = {"copy": {"sink.delivery-guarantee": "at-least-once"}}
    job.drain(numbered(-4, 0))
    job.send(numbered(5), partition=0)
    job.drain()
    job.expire()
    job.send(numbered(5, 15))
    assert "resumes at the marks" in job.offsets()
    assert "resumes at the sinks' marks" in job.check("--connect")
    assert "resumes at the sinks' marks" in job.drain().stderr
    assert job.numbers("t") == job.numbers("copy") == list(range(15))


def test_the_marks_of_a_deleted_topic_do_not_hide_the_records_of_a_new_one(job, kafka):
    job.drain(numbered(10))
    kafka.delete_topic(job.topic)
    kafka.topic(name=job.topic)
    job.drain(numbered(10, 13))
    assert job.numbers() == list(range(13))


def test_a_mark_past_the_end_of_its_partition_is_refused(job, oceanbase):
    job.drain(numbered(10))
    oceanbase.sql("UPDATE _enrichd_marks SET next_offset = 50")
    assert "is past the end" in job.drain(numbered(10, 12), expect=1).stderr
    job.offsets("--to", "0:10")
    job.drain()
    assert job.numbers() == list(range(12))
