"""The workloads. Each takes the settings and its own name, and yields its figures."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from random import Random
from statistics import median, quantiles

from bench import baselines, capture, data, lookups, store
from bench.drain import drain, drain_beside, enrichd_rows, enrichd_sample, flink_samples, in_turns, show
from bench.engines import ENRICHD, FLINK, OTHER, WORK, Sample, Settings
from bench.jobs import HEAVY, REFERENCE, Job, reference_job, sql_file
from bench.live import session
from bench.report import Figure
from bench.shapes import SHAPES
from bench.sinks import Box, ExactlyOnceTable, ExactlyOnceTopic, KeyedTable, Print, Topic

Workload = Callable[[Settings, str], Iterator[Figure]]
Measure = Callable[[str, dict[str, list[Sample]]], Figure]
MILLISECOND = 0.001


def figure(title: str, unit: str, values: dict[str, list[float]], lower_wins: bool = False, records: int = 0) -> Figure:
    ours = values.pop(ENRICHD, None)
    rival, theirs = next(iter(values.items()), ("", None))
    return Figure(
        title, unit, ours and median(ours) or None, rival, theirs and median(theirs) or None, lower_wins, records
    )


def measured(
    title: str,
    unit: str,
    samples: dict[str, list[Sample]],
    measure: Callable[[Sample], float],
    lower_wins: bool = False,
) -> Figure:
    values = {engine: [measure(run) for run in runs] for engine, runs in samples.items()}
    return figure(title, unit, values, lower_wins, samples[ENRICHD][0].records if ENRICHD in samples else 0)


def per_cpu_second(title: str, samples: dict[str, list[Sample]]) -> Figure:
    return measured(title, "records per CPU-second", samples, lambda run: run.records / run.cpu_seconds)


def per_second(title: str, samples: dict[str, list[Sample]]) -> Figure:
    return measured(title, "records a second", samples, lambda run: run.records / run.seconds)


def peak_memory(title: str, samples: dict[str, list[Sample]]) -> Figure:
    return measured(title, "peak memory, MB", samples, lambda run: run.peak_bytes / 1e6, lower_wins=True)


def cpu_per_record(title: str, samples: dict[str, list[Sample]]) -> Figure:
    return measured(title, "µs of CPU per record", samples, lambda run: run.cpu_seconds / run.records * 1e6, True)


def chosen(settings: Settings, title: str, samples: dict[str, list[Sample]], *measures: Measure) -> Iterator[Figure]:
    """The measures that tell most about a workload. Two builds of enrichd are compared by all."""
    if OTHER in settings.binaries:
        measures = (per_cpu_second, per_second, peak_memory)
    return (measure(title, samples) for measure in measures)


def cpu_bound(title: str, job: Job) -> Workload:
    return lambda settings, name: chosen(settings, title, drain(settings, name, job), per_cpu_second)


def reference(settings: Settings, name: str) -> Iterator[Figure]:
    samples = drain(settings, name, reference_job(5_000_000))
    return chosen(settings, "Reference job, ALL, JSON out", samples, per_cpu_second, peak_memory)


def distant_job(settings: Settings, keys: Callable[[int], Callable[[], Iterator[int]]], count: int) -> Job:
    rows = 1_000_000 if settings.scale >= 0.1 else 100_000
    return Job(
        REFERENCE, data.events(keys(rows)), count, {"side": data.side(rows)}, cache="lru", round_trip_delay=MILLISECOND
    )


def lru(settings: Settings, name: str) -> Iterator[Figure]:
    samples = drain(settings, name, distant_job(settings, data.zipf, 400_000))
    return chosen(settings, "LRU, Zipf keys, 1 ms to the database", samples, per_second)


def cold_cache(settings: Settings, name: str) -> Iterator[Figure]:
    title, job = "Cold cache, no key twice, 1 ms to the database", distant_job(settings, data.distinct, 200_000)
    samples = drain(settings, name, job, with_flink=False)
    if OTHER in settings.binaries:
        return chosen(settings, title, samples)
    table = job.tables["side"]
    assert isinstance(table, data.Table)
    keys = data.distinct(table.rows)()
    rates = [baselines.one_query_per_key(store.table(table), keys, MILLISECOND, 1000) for _ in range(settings.repeats)]
    return iter([replace(per_second(title, samples), rival="one query per key", theirs=median(rates))])


TO_OCEANBASE = replace(reference_job(400_000, rows=10_000), sink=KeyedTable, flink_count=1_600_000)
TO_KAFKA = replace(reference_job(5_000_000), sink=Topic)


def oceanbase(settings: Settings, name: str) -> Iterator[Figure]:
    title, job = "Kafka to OceanBase, keyed", TO_OCEANBASE
    yield from chosen(settings, title, drain(settings, name, job), cpu_per_record, per_second)
    if list(settings.binaries) == [ENRICHD]:
        statements = baselines.upserts(enrichd_rows(settings, name, job), settings.scaled(job.count))
        # In turns, since the server's pace drifts.
        turns = [
            (baselines.bare_load(statements), enrichd_sample(settings, name, job)) for _ in range(settings.repeats + 2)
        ]
        ours = per_second(title, {ENRICHD: [run for _, run in turns]})
        yield replace(ours, rival="a bare loader", theirs=median(rate for rate, _ in turns))


def exactly_once_oceanbase(settings: Settings, name: str) -> Iterator[Figure]:
    samples = drain_beside(settings, name, replace(TO_OCEANBASE, sink=ExactlyOnceTable), "at-least-once", TO_OCEANBASE)
    return (measure("Kafka to OceanBase, exactly once", samples) for measure in (per_second, per_cpu_second))


def exactly_once_kafka(settings: Settings, name: str) -> Iterator[Figure]:
    job = replace(TO_KAFKA, sink=ExactlyOnceTopic)
    samples = drain_beside(settings, name, job, "at-least-once", TO_KAFKA)
    comparisons = [samples]
    if settings.with_flink:
        comparisons.append({ENRICHD: samples[ENRICHD]} | show({FLINK: flink_samples(settings, name, job)}))
    title = "Kafka to Kafka, exactly once"
    return (measure(title, pair) for pair in comparisons for measure in (per_second, per_cpu_second))


def exactly_once_delay(settings: Settings, name: str) -> Iterator[Figure]:
    job, delays = replace(reference_job(1), sink=lambda: ExactlyOnceTopic(partitions=1)), {}
    for engine in settings.engines:
        with session(settings, name, engine, job) as live:
            live.latencies(settings.flink_seconds * 3 / 5)  # The broker warms up too.
            delays[engine] = [quantiles(live.latencies(4), n=100) for _ in range(settings.repeats)]
    for percent in (50, 99):
        values = {engine: [cuts[percent - 1] * 1000 for cuts in windows] for engine, windows in delays.items()}
        unit = f"p{percent} from produce to a read_committed reader, ms"
        yield figure("20,000 records a second to Kafka, exactly once", unit, values, lower_wins=True)


def mysql(settings: Settings, name: str) -> Iterator[Figure]:
    runs = in_turns(
        settings.repeats, {engine: partial(capture.run, settings, name, engine) for engine in settings.engines}
    )
    for phase in ("snapshot", "inserts", "updates"):
        title = f"MySQL to OceanBase, {phase}"
        samples = {engine: [run.phases[phase] for run in own] for engine, own in runs.items()}
        yield from (cpu_per_record(title, samples), per_second(title, samples))
        if phase != "updates" and ENRICHD in samples:
            ours = per_second(title, {ENRICHD: samples[ENRICHD]})
            yield replace(ours, rival="a bare loader", theirs=median(capture.bare_rates(settings)))
    yield peak_memory("MySQL to OceanBase", samples)
    delays = {engine: [max(run.delays) * 1000 for run in own] for engine, own in runs.items()}
    yield figure("MySQL to OceanBase, a lone change", "the longest of 9 delays, ms", delays, lower_wins=True)


def start_up(settings: Settings, name: str) -> Iterator[Figure]:
    def seconds(engine: str) -> float:
        with session(settings, name, engine, reference_job(1, rows=1000)) as live:
            return time.monotonic() - live.process.started

    values = in_turns(settings.repeats, {engine: partial(seconds, engine) for engine in settings.engines})
    yield figure("Start to first row, 1,000 lookup rows", "seconds", values, lower_wins=True)


def latency(settings: Settings, name: str) -> Iterator[Figure]:
    window, p99s, idle = max(4 * min(settings.scale, 1), 1), {}, {}
    for engine in settings.engines:
        with session(settings, name, engine, reference_job(1)) as live:
            live.latencies(settings.flink_seconds * 3 / 5)  # The broker warms up too.
            p99s[engine] = [live.p99(window) * 1000 for _ in range(settings.repeats)]
            idle[engine] = [live.idle_share(window) * 100 for _ in range(settings.repeats)]
    yield figure("20,000 records a second to stdout", "p99 from produce to print, ms", p99s, lower_wins=True)
    yield figure("Idle", "% of a core", idle, lower_wins=True)


def large_table(settings: Settings, name: str) -> Iterator[Figure]:
    """The table is a view that repeats the reference table's rows under new keys, and the job uses every column."""
    base, copies = data.side(100_000), settings.scaled(50)
    table, view = store.table(base), f"{store.table(base)}_TIMES_{copies}"
    columns = [column.split()[0] for column in base.columns.split(",")]
    if not store.db2_has(view):
        numbers = ", ".join(str(copy * base.rows) for copy in range(copies))
        selected = f"ID + N AS ID, {', '.join(columns[1:])}"
        store.db2().sql(f"CREATE VIEW {view} AS SELECT {selected} FROM {table}, (VALUES {numbers}) AS COPIES(N)")
    sql = REFERENCE[: REFERENCE.index("SELECT e.id")] + "SELECT d.* " + REFERENCE[REFERENCE.index("FROM source") :]
    job, resident = replace(reference_job(1), sql=sql, tables={"side": view}), {}
    for engine in settings.binaries:
        with session(settings, name, engine, job) as live:
            seconds = time.monotonic() - live.process.started
            store.say(f"  {engine}: loaded in {seconds:.1f} s, {live.process.cpu_seconds():.1f} CPU-s")
            resident[engine] = [live.process.memory("VmRSS") / 1e6]
    if OTHER not in resident:
        resident["the data's own size"] = [copies * sum(map(data.side_row_bytes, base.lines())) / 1e6]
    yield figure(f"ALL, {copies * base.rows:,} rows", "resident memory, MB", resident, lower_wins=True)


def changes_job(event: Callable[[Random], str], format: str) -> Job:
    return Job(sql_file("changes.sql"), lambda: data.pool(event), 5_000_000, sink=Print, format=format)


WORKLOADS: dict[str, Workload] = {
    "reference": reference,
    "heavy": cpu_bound("Heavy job", HEAVY),
    "kafka": cpu_bound("Kafka to Kafka", TO_KAFKA),
    "canal": cpu_bound("canal-json", changes_job(data.canal_event, "canal-json")),
    "debezium": cpu_bound("debezium-json", changes_job(data.debezium_event, "debezium-json")),
    "box": cpu_bound("The stream-x box", replace(reference_job(5_000_000), sink=Box)),
    "lru": lru,
    "cold-cache": cold_cache,
    "start-up": start_up,
    "latency": latency,
    "large-table": large_table,
    "oceanbase": oceanbase,
    "mysql": mysql,
}
# These have rivals of their own, so --against leaves them out.
EXACTLY_ONCE_WORKLOADS: dict[str, Workload] = {
    "exactly-once-oceanbase": exactly_once_oceanbase,
    "exactly-once-kafka": exactly_once_kafka,
    "exactly-once-delay": exactly_once_delay,
}


def following(settings: Settings, name: str) -> Iterator[Figure]:
    title = f"Reference job, ALL, {settings.scaled(5_000_000):,} rows, following 1,000 changes a second"
    samples = lookups.following(settings, name)
    return (measure(title, samples) for measure in (per_second, per_cpu_second, peak_memory))


def warm_lru(settings: Settings, name: str) -> Iterator[Figure]:
    samples = lookups.warm_lru(settings, name)
    return (measure("Reference job, warm LRU", samples) for measure in (per_second, per_cpu_second))


def staleness(settings: Settings, name: str) -> Iterator[Figure]:
    for mode, found in lookups.freshness(settings, name):
        yield Figure(mode, "p99 from a change to its first row, ms", found.p99_seconds * 1000, lower_wins=True)
        yield Figure(mode, "queries a second", found.queries_a_second, lower_wins=True)
        yield Figure(mode, "rows that the database reads a second", found.rows_a_second, lower_wins=True)


# These measure one enrichd, in several modes.
LOOKUP_WORKLOADS: dict[str, Workload] = {"following": following, "warm-lru": warm_lru, "staleness": staleness}


def shape(settings: Settings, name: str) -> Iterator[Figure]:
    samples = drain(settings, name, SHAPES[name.removeprefix("shape-")], with_flink=False)
    (WORK / "dead-letters.jsonl").unlink(missing_ok=True)
    yield from (per_cpu_second(name, samples), per_second(name, samples), peak_memory(name, samples))


SHAPE_WORKLOADS: dict[str, Workload] = {f"shape-{name}": shape for name in SHAPES}
