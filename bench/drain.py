"""Measures a job as it works through a full topic, and checks that both engines give the same rows."""

import os
import subprocess
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from bench import store
from bench.engines import ENRICHD, FLINK, OTHER, WORK, Sample, Settings, start_enrichd, start_flink, warm_windows
from bench.jobs import Job

CHECKED_RECORDS = 2000


def sample_topic(job: Job) -> str:
    return store.topic(job.records, min(job.count, CHECKED_RECORDS), job.partitions)


def enrichd_rows(settings: Settings, name: str, job: Job, engine: str = ENRICHD) -> list[object]:
    printed = WORK / f"{name}-check.{engine}.out"
    with closing(job.sink()) as sink, job.database_url(engine) as url, printed.open("wb") as stdout:
        script = job.script(f"{name}-check", engine, sample_topic(job), sink, url)
        with start_enrichd(
            settings.binaries[engine], script, ["--until-end", *job.enrichd_arguments(sink)], stdout
        ) as enrichd:
            enrichd.finish(0)
        return sink.rows(printed)


def enrichd_sample(settings: Settings, name: str, job: Job, engine: str = ENRICHD) -> Sample:
    """A whole process: its start-up and the load of its tables count against it."""
    count = settings.scaled(job.count)
    topic = store.topic(job.records, count, job.partitions)
    with closing(job.sink()) as sink, job.database_url(engine) as url:
        script, group = job.script(name, engine, topic, sink, url), store.kafka().group()
        with start_enrichd(
            settings.binaries[engine], script, ["--until-end", *job.enrichd_arguments(sink)], subprocess.DEVNULL, group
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


def compare(ours: list[object], theirs: list[object], rival: str) -> None:
    extra, missing = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
    if extra or missing or not ours:
        raise RuntimeError(
            f"{missing.total()} of the {len(theirs)} rows of {rival} differ; enrichd has {len(ours)}\n"
            f"only enrichd: {min(map(str, extra), default=None)}\nonly {rival}: {min(map(str, missing), default=None)}"
        )
    store.say(f"  enrichd and {rival} give the same {len(ours):,} rows")


def in_turns[Result](repeats: int, runs: Mapping[str, Callable[[], Result]]) -> dict[str, list[Result]]:
    """The machine's pace drifts, so the rivals take turns, and each round reverses their order."""
    results: dict[str, list[Result]] = {rival: [] for rival in runs}
    order = list(runs)
    for _ in range(repeats):
        for rival in order:
            results[rival].append(runs[rival]())
        order.reverse()
    return results


def show(samples: dict[str, list[Sample]]) -> dict[str, list[Sample]]:
    for rival, runs in samples.items():
        for run in runs:
            store.say(
                f"  {rival}: {run.records:,} records, {run.cpu_seconds:.2f} CPU-s, {run.seconds:.2f} s, {run.peak_bytes / 1e6:.0f} MB"
            )
    return samples


def flink_samples(settings: Settings, name: str, job: Job) -> list[Sample]:
    ours = enrichd_rows(settings, name, job) if ENRICHD in settings.binaries else None
    theirs, samples = flink_rows_and_samples(settings, name, job)
    if ours is not None:
        compare(ours, theirs, FLINK)
    return samples


def drain(settings: Settings, name: str, job: Job, with_flink: bool = True) -> dict[str, list[Sample]]:
    samples = {FLINK: flink_samples(settings, name, job)} if with_flink and settings.with_flink else {}
    if OTHER in settings.binaries:
        compare(enrichd_rows(settings, name, job), enrichd_rows(settings, name, job, OTHER), OTHER)
    runs = {engine: partial(enrichd_sample, settings, name, job, engine) for engine in settings.binaries}
    return show(samples | in_turns(settings.repeats, runs))


def drain_beside(settings: Settings, name: str, job: Job, rival: str, rival_job: Job) -> dict[str, list[Sample]]:
    """One enrichd on two jobs that give the same rows."""
    jobs = {ENRICHD: (name, job), rival: (f"{name}-{rival}", rival_job)}
    compare(enrichd_rows(settings, *jobs[ENRICHD]), enrichd_rows(settings, *jobs[rival]), rival)
    runs = {label: partial(enrichd_sample, settings, *named) for label, named in jobs.items()}
    return show(in_turns(settings.repeats, runs))
