"""Measures a job as it works through a full topic, and checks that both engines give the same rows."""

import os
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

from bench import store
from bench.engines import ENRICHD, FLINK, WORK, Sample, Settings, start_enrichd, start_flink, warm_windows
from bench.jobs import Job

CHECKED_RECORDS = 2000


def sample_topic(job: Job) -> str:
    return store.topic(job.records, min(job.count, CHECKED_RECORDS), job.partitions)


def enrichd_rows(settings: Settings, name: str, job: Job) -> list[object]:
    printed = WORK / f"{name}-check.enrichd.out"
    with closing(job.sink()) as sink, job.database_url(ENRICHD) as url, printed.open("wb") as stdout:
        script = job.script(f"{name}-check", ENRICHD, sample_topic(job), sink, url)
        with start_enrichd(settings, script, ["--until-end", *job.enrichd_arguments(sink)], stdout) as enrichd:
            enrichd.finish(0)
        return sink.rows(printed)


def enrichd_sample(settings: Settings, name: str, job: Job) -> Sample:
    """A whole process: its start-up and the load of its tables count against it."""
    count = settings.scaled(job.count)
    topic = store.topic(job.records, count, job.partitions)
    with closing(job.sink()) as sink, job.database_url(ENRICHD) as url:
        script, group = job.script(name, ENRICHD, topic, sink, url), store.kafka().group()
        with start_enrichd(
            settings, script, ["--until-end", *job.enrichd_arguments(sink)], subprocess.DEVNULL, group
        ) as enrichd:
            sample = enrichd.finish(count)
        committed, stored = sum(store.kafka().committed(group, topic).values()), sink.stored()
        if committed != count or stored not in (None, count):
            raise RuntimeError(f"of {count} records, enrichd committed {committed} and stored {stored}")
        return sample


def flink_rows_and_samples(settings: Settings, name: str, job: Job) -> tuple[list[object], list[Sample]]:
    count = settings.scaled(job.flink_count or job.count)
    topic = store.topic(job.records, count, job.partitions)
    printed = WORK / f"{name}-check.flink.out"
    with closing(job.sink()) as checked, closing(job.sink()) as sink, job.database_url(FLINK) as url:
        check = job.script(f"{name}-check", FLINK, sample_topic(job), checked, url)
        script = job.script(name, FLINK, topic, sink, url)
        with start_flink(settings, [(check, printed), (script, Path(os.devnull))]) as flink:
            peak = flink.finish(count).peak_bytes
        return checked.rows(printed), warm_windows(script, count, settings.repeats, peak)


def compare(ours: list[object], theirs: list[object]) -> None:
    extra, missing = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
    if extra or missing or not ours:
        raise RuntimeError(
            f"the engines disagree on {missing.total()} of Flink's {len(theirs)} rows; enrichd has {len(ours)}\n"
            f"only enrichd: {min(map(str, extra), default=None)}\nonly Flink:   {min(map(str, missing), default=None)}"
        )


def drain(settings: Settings, name: str, job: Job, with_flink: bool = True) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {}
    if with_flink and FLINK in settings.engines:
        ours = enrichd_rows(settings, name, job) if ENRICHD in settings.engines else None
        theirs, samples[FLINK] = flink_rows_and_samples(settings, name, job)
        if ours is not None:
            compare(ours, theirs)
            store.say(f"  both engines give the same {len(ours):,} rows")
    if ENRICHD in settings.engines:
        samples[ENRICHD] = [enrichd_sample(settings, name, job) for _ in range(settings.repeats)]
    for engine, runs in samples.items():
        for run in runs:
            store.say(
                f"  {engine}: {run.records:,} records, {run.cpu_seconds:.2f} CPU-s, {run.seconds:.2f} s, {run.peak_bytes / 1e6:.0f} MB"
            )
    return samples
