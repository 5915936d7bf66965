"""Copies that come and go, outages, and the way out."""

import os
import signal
import subprocess
import time

import pytest

from support import free_port, wait_until
from support.kafka_job import KafkaJob, numbered, numbers, traffic

NO_PERIODIC_COMMITS = {"properties.auto.commit.interval.ms": "1h", "properties.session.timeout.ms": "5min"}
QUICK_STOP = ("--set", "shutdown.timeout=2s")


def keyed_job(enrichd, kafka, oceanbase):
    sink = f"'connector' = 'mysql-x', {oceanbase.options('target')}"
    columns = "k INT, n BIGINT"
    return KafkaJob(enrichd, kafka, columns=columns, sink=sink, sink_columns=f"{columns}, PRIMARY KEY (k) NOT ENFORCED")


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_scaling_from_one_to_three_and_back_writes_no_row_twice(enrichd, kafka, protocol):
    job = KafkaJob(enrichd, kafka, partitions=6)
    options = {"properties.group.protocol": protocol, **NO_PERIODIC_COMMITS}
    with traffic(job) as sent:
        first = job.start(options)
        first.wait_for_rows(1)
        others = [job.start(options), job.start(options)]
        job.wait_for_shares(2, 2, 2)
        for other in others:
            other.wait_for_rows(100)
        for other in others:
            other.signal(signal.SIGTERM)
        for other in others:
            other.wait(expect=0)
        job.wait_for_shares(6)
    first.wait_until(lambda: len(numbers(first, *others)) >= len(sent), "every row")
    first.stop()
    assert numbers(first, *others) == sent
    assert job.is_caught_up()
    assert first.stderr.count("handed over") <= 2 and "lost" not in first.stderr, "the others keep their partitions"


def test_two_copies_that_run_until_the_end_share_the_work_and_both_finish(enrichd, kafka):
    job = KafkaJob(enrichd, kafka, partitions=4)
    job.produce(numbered(20_000))
    copies = [job.start(None, "--until-end") for _ in range(2)]
    assert numbers(*(copy.wait(expect=0) for copy in copies)) == list(range(20_000))
    assert job.is_caught_up()


def test_a_copy_frozen_past_its_session_does_not_write_its_old_rows_over_newer_ones(enrichd, kafka, oceanbase):
    job = keyed_job(enrichd, kafka, oceanbase)
    session = {"properties.session.timeout.ms": 3000}
    frozen = job.start(session, "--set", "table.sink.sink.buffer-flush.interval=2s")
    frozen.wait_for_log("assigned")
    job.produce([{"k": 1, "n": 1}])
    frozen.wait_until(lambda: frozen.metric("records_in_total"), "the row in its buffer")
    frozen.signal(signal.SIGSTOP)
    job.produce([{"k": 1, "n": 2}])
    job.drain(session)
    assert oceanbase.rows("target") == [{"k": 1, "n": 2}]

    frozen.signal(signal.SIGCONT)
    frozen.wait_for_log("this copy stood still")
    job.produce([{"k": 2, "n": 3}])
    frozen.wait_until(job.is_caught_up, "it to work again")
    assert oceanbase.rows("target") == [{"k": 1, "n": 2}, {"k": 2, "n": 3}]


def test_a_sink_that_is_away_past_the_poll_interval_costs_neither_the_membership_nor_memory(enrichd, kafka):
    job = KafkaJob(enrichd, kafka, partitions=4, columns="n BIGINT, text STRING")
    job.produce([{"n": n, "text": "x" * 1000, "unused": "x" * 49_000} for n in range(4000)])
    options = {"properties.session.timeout.ms": 3000, "properties.max.poll.interval.ms": 3000}
    daemon = job.start(options, stdout=subprocess.PIPE)
    daemon.wait_until(lambda: daemon.metric("kafka_paused") == 1, "the pause")
    time.sleep(4)
    job.produce(numbered(4000, 4004))
    daemon.wait_until(lambda: daemon.metric("kafka_lag") == 4004 - sum(job.committed().values()), "the lag to grow")
    assert sum(job.committed().values()) < 70, "a pipe holds 64 KB"
    assert daemon.peak_megabytes < 150, "the topic holds 200 MB"

    assert len({daemon.process.stdout.readline()[:20] for _ in range(4004)}) == 4004
    daemon.wait_until(job.is_caught_up, "the commit")
    assert daemon.metric("kafka_rebalances_total") == 1


def test_memory_stays_bounded_with_hundreds_of_partitions_and_a_join_that_fans_out(enrichd, kafka):
    job = KafkaJob(enrichd, kafka, partitions=200)
    job.produce([{"n": 1, "unused": "x" * 100_000}] * 2000)
    matches = enrichd.file([{"n": 1, "text": "x" * 10_000}] * 1000)
    script = enrichd.job(f"""
        CREATE TABLE source (n INT, p AS PROCTIME()) WITH (
            'connector' = 'kafka', 'format' = 'json', {kafka.options(job.topic, job.group)});
        CREATE TABLE side (n INT, text STRING) WITH ('connector' = 'filesystem', 'path' = '{matches}', 'format' = 'json');
        SELECT d.text FROM source s JOIN side FOR SYSTEM_TIME AS OF s.p d ON s.n = d.n;""")
    daemon = enrichd.start("run", script, "--format", "json", stdout=subprocess.PIPE)
    assert all(len(daemon.process.stdout.readline()) == 10_012 for _ in range(30_000))
    time.sleep(2)
    assert daemon.peak_megabytes < 250, "the topic holds 200 MB, and its rows 20 GB"


def test_a_database_that_is_away_past_the_poll_interval_does_not_cost_the_membership(enrichd, kafka, oceanbase, faults):
    job = keyed_job(enrichd, kafka, oceanbase)
    options = {"properties.session.timeout.ms": 3000, "properties.max.poll.interval.ms": 3000}
    daemon = job.start(options, "--set", "table.sink.sink.buffer-flush.interval=100")
    daemon.wait_for_log("assigned")
    faults.freeze("oceanbase")
    job.produce([{"k": n, "n": n} for n in range(100)])
    time.sleep(7)
    assert sum(job.committed().values()) == 0
    faults.thaw("oceanbase")
    daemon.wait_until(job.is_caught_up, "the commit")
    assert (oceanbase.count("target"), daemon.metric("kafka_rebalances_total")) == (100, 1)


def test_a_revoked_partition_that_cannot_be_drained_is_given_up_in_time(enrichd, kafka):
    job = KafkaJob(enrichd, kafka, partitions=2)
    job.produce(numbered(40_000))
    session = {"properties.session.timeout.ms": 3000}
    blocked = job.start(session, stdout=subprocess.PIPE)
    blocked.wait_until(lambda: blocked.metric("records_in_total"), "records")
    other = job.start(session)
    blocked.wait_for_log("before all was written")
    other.wait_until(lambda: max(job.committed().values()) == 20_000, "its partition's end")
    blocked.kill()
    printed = {int(line[5:-1]) for line in blocked.process.stdout.read().split(b"\n")[:-1]}
    other.wait_until(job.is_caught_up, "the other partition")
    assert printed | set(numbers(other)) == set(range(40_000))


def test_the_daemon_waits_out_a_broker_that_is_away_at_start_and_later(enrichd, kafka, faults):
    job = KafkaJob(enrichd, kafka)
    job.produce(numbered(10))
    faults.kill("kafka")
    daemon = job.start({"properties.session.timeout.ms": 3000})
    daemon.wait_for_log("Connection refused")
    faults.start("kafka")
    daemon.wait_for_rows(10)
    daemon.wait_until(job.is_caught_up, "the commit")

    faults.freeze("kafka")
    daemon.wait_for_log("are lost")
    faults.thaw("kafka")
    job.produce(numbered(10, 20))
    daemon.wait_for_rows(20)
    assert numbers(daemon.stop()) == list(range(20))


def test_outage_timeout_ends_the_wait_for_the_brokers(enrichd, kafka):
    options = {"properties.bootstrap.servers": f"127.0.0.1:{free_port()}"}
    failed = KafkaJob(enrichd, kafka).drain(options, "--set", "outage.timeout=100ms", expect=1)
    assert "still away after outage.timeout" in failed.stderr


def test_shutdown_has_a_deadline_with_the_broker_away_and_a_second_signal_does_not_wait(enrichd, kafka, faults):
    jobs = [KafkaJob(enrichd, kafka) for _ in range(2)]
    patient = jobs[0].start(NO_PERIODIC_COMMITS, *QUICK_STOP)
    hurried = jobs[1].start(NO_PERIODIC_COMMITS, "--set", "shutdown.timeout=1h")
    for job, daemon in zip(jobs, [patient, hurried], strict=True):
        job.produce(numbered(1))
        daemon.wait_for_rows(1)
    faults.freeze("kafka")
    hurried.signal(signal.SIGTERM)
    assert "will be read again" in patient.stop(timeout=30, expect=1).stderr
    assert hurried.running
    assert hurried.stop(timeout=30, expect=None).returncode != 0


@pytest.mark.parametrize("stdout", ["closed", "full"])
def test_a_closed_or_full_stdout_commits_nothing(enrichd, kafka, stdout):
    job = KafkaJob(enrichd, kafka)
    job.produce(numbered(10))
    if stdout == "closed":
        reader, descriptor = os.pipe()
        os.close(reader)
    else:
        descriptor = os.open("/dev/full", os.O_WRONLY)
    daemon = job.start(stdout=descriptor)
    os.close(descriptor)
    assert daemon.wait().returncode != 0
    wait_until(lambda: not kafka.members(job.group), "it to leave the group")
    assert job.committed() == {0: 0}


def test_a_static_member_that_restarts_after_a_crash_waits_for_its_old_session_to_end(enrichd, kafka):
    job = KafkaJob(enrichd, kafka)
    options = {"properties.group.protocol": "consumer", "properties.group.instance.id": "only"}
    crashed = job.start(options)
    crashed.wait_for_log("assigned")
    restarted = job.start(options)
    restarted.wait_for_log("another member has this `properties.group.instance.id`")
    crashed.kill()
    job.produce(numbered(10))
    restarted.wait_for_rows(10)
    restarted.stop()
    assert job.is_caught_up()
