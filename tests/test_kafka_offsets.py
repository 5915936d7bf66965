"""`enrichd offsets`."""

import pytest

from support.kafka_job import KafkaJob, numbered, numbers

NOON = 1_599_998_400_000  # 2020-09-13 12:00:00 UTC


@pytest.fixture
def job(enrichd, kafka):
    job = KafkaJob(enrichd, kafka, partitions=2, config={"retention.ms": -1})
    for hour in range(3):
        job.produce(numbered(2 * hour, 2 * hour + 2), timestamp=NOON + hour * 3_600_000)
    return job


def offsets(job, *targets, options=None, **how):
    return job.enrichd.run("offsets", job.script(options), *(f"--to={target}" for target in targets), **how)


def test_offsets_and_lag_are_shown_and_nothing_changes(job, kafka):
    assert "no offsets" in offsets(job).stdout
    kafka.commit(job.group, job.topic, {0: 1})
    assert [line.split() for line in offsets(job).stdout.splitlines()] == [
        ["group", f"{job.group}:", "lag", "2"],
        ["TOPIC", "PARTITION", "COMMITTED", "EARLIEST", "LATEST", "LAG"],
        [job.topic, "0", "1", "0", "3", "2"],
        [job.topic, "1", "-", "0", "3", "-"],
    ]
    assert job.committed() == {0: 1}


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_stopped_group_is_moved_and_resumes_there(job, protocol):
    options = {"properties.group.protocol": protocol}
    job.drain(options)
    for targets, expected in [
        (["earliest"], {0: 0, 1: 0}),
        (["LATEST"], {0: 3, 1: 3}),
        (["2020-09-13 20:30:00"], {0: 1, 1: 1}),
        (["2020-09-13T14:00:00Z"], {0: 2, 1: 2}),
        ([NOON], {0: 0, 1: 0}),
        (["2021-01-01"], {0: 3, 1: 3}),
        (["1:1"], {0: 3, 1: 1}),
        (["latest", f"{job.topic}:0:2,1:1"], {0: 2, 1: 1}),
    ]:
        offsets(job, *targets, options=options, env={"TZ": "Asia/Shanghai"})
        assert job.committed() == expected, targets
    assert numbers(job.drain(options)) == [3, 4, 5]


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_running_group_is_not_moved(job, protocol):
    daemon = job.start({"properties.group.protocol": protocol})
    daemon.wait_until(job.is_caught_up, "the commit")
    assert "lag 0" in offsets(job).stdout
    assert "stop every copy first" in offsets(job, "earliest", expect=1).stderr
    assert job.is_caught_up()


def test_a_target_that_does_not_fit_moves_nothing(job, kafka):
    two_topics = {"topic": f"{job.topic};{kafka.topic()}"}
    for target, options, message in [
        ("1:4", None, "offsets 0 to 3"),
        ("2:0", None, "no partition 2"),
        ("42", None, "PARTITION:OFFSET"),
        ("0:0", two_topics, "name the topic"),
        ("latest", {"properties.group.id": None}, "properties.group.id"),
    ]:
        assert message in offsets(job, "earliest", target, options=options, expect=2).stderr
    assert job.committed() == {}
