"""The workloads. Each takes the settings and its own name, and yields its figures."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random
from statistics import median

from bench import baselines, data, store
from bench.drain import drain, enrichd_rows, enrichd_sample
from bench.engines import ENRICHD, WORK, Sample, Settings
from bench.jobs import HEAVY, REFERENCE, Job, reference_job, sql_file
from bench.live import session
from bench.report import Figure
from bench.shapes import SHAPES
from bench.sinks import Box, KeyedTable, Print, Topic

Workload = Callable[[Settings, str], Iterator[Figure]]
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


def cpu_bound(title: str, job: Job) -> Workload:
    return lambda settings, name: iter([per_cpu_second(title, drain(settings, name, job))])


def reference(settings: Settings, name: str) -> Iterator[Figure]:
    samples = drain(settings, name, reference_job(5_000_000))
    yield per_cpu_second("Reference job, ALL, JSON out", samples)
    yield peak_memory("Reference job", samples)


def distant_job(settings: Settings, keys: Callable[[int], Callable[[], Iterator[int]]], count: int) -> Job:
    rows = 1_000_000 if settings.scale >= 0.1 else 100_000
    return Job(
        REFERENCE, data.events(keys(rows)), count, {"side": data.side(rows)}, cache="lru", round_trip_delay=MILLISECOND
    )


def lru(settings: Settings, name: str) -> Iterator[Figure]:
    yield per_second(
        "LRU, Zipf keys, 1 ms to the database", drain(settings, name, distant_job(settings, data.zipf, 400_000))
    )


def cold_cache(settings: Settings, name: str) -> Iterator[Figure]:
    job = distant_job(settings, data.distinct, 200_000)
    table = job.tables["side"]
    assert isinstance(table, data.Table)
    ours = per_second("Cold cache, no key twice, 1 ms to the database", drain(settings, name, job, with_flink=False))
    keys = data.distinct(table.rows)()
    rates = [baselines.one_query_per_key(store.table(table), keys, MILLISECOND, 1000) for _ in range(settings.repeats)]
    yield replace(ours, rival="one query per key", theirs=median(rates))


def oceanbase(settings: Settings, name: str) -> Iterator[Figure]:
    title, job = (
        "Kafka to OceanBase, keyed",
        replace(reference_job(400_000, rows=10_000), sink=KeyedTable, flink_count=1_600_000),
    )
    samples = drain(settings, name, job)
    yield measured(
        title, "µs of CPU per record", samples, lambda run: run.cpu_seconds / run.records * 1e6, lower_wins=True
    )
    yield per_second(title, samples)
    if ENRICHD in settings.engines:
        statements = baselines.upserts(enrichd_rows(settings, name, job), settings.scaled(job.count))
        # In turns, since the server's pace drifts.
        turns = [
            (baselines.bare_load(statements), enrichd_sample(settings, name, job)) for _ in range(settings.repeats + 2)
        ]
        ours = per_second(title, {ENRICHD: [run for _, run in turns]})
        yield replace(ours, rival="a bare loader", theirs=median(rate for rate, _ in turns))


def start_up(settings: Settings, name: str) -> Iterator[Figure]:
    def seconds(engine: str) -> float:
        with session(settings, name, engine, reference_job(1, rows=1000)) as live:
            return time.monotonic() - live.process.started

    values = {engine: [seconds(engine) for _ in range(settings.repeats)] for engine in settings.engines}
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
    with session(settings, name, ENRICHD, replace(reference_job(1), sql=sql, tables={"side": view})) as live:
        store.say(
            f"  loaded in {time.monotonic() - live.process.started:.1f} s, {live.process.cpu_seconds():.1f} CPU-s"
        )
        resident = live.process.memory("VmRSS")
    size = copies * sum(map(data.side_row_bytes, base.lines()))
    yield Figure(
        f"ALL, {copies * base.rows:,} rows",
        "resident memory, MB",
        resident / 1e6,
        "the data's own size",
        size / 1e6,
        True,
    )


def changes_job(event: Callable[[Random], str], format: str) -> Job:
    return Job(sql_file("changes.sql"), lambda: data.pool(event), 5_000_000, sink=Print, format=format)


WORKLOADS: dict[str, Workload] = {
    "reference": reference,
    "heavy": cpu_bound("Heavy job", HEAVY),
    "kafka": cpu_bound("Kafka to Kafka", replace(reference_job(5_000_000), sink=Topic)),
    "canal": cpu_bound("canal-json", changes_job(data.canal_event, "canal-json")),
    "debezium": cpu_bound("debezium-json", changes_job(data.debezium_event, "debezium-json")),
    "box": cpu_bound("The stream-x box", replace(reference_job(5_000_000), sink=Box)),
    "lru": lru,
    "cold-cache": cold_cache,
    "start-up": start_up,
    "latency": latency,
    "large-table": large_table,
    "oceanbase": oceanbase,
}


def shape(settings: Settings, name: str) -> Iterator[Figure]:
    samples = drain(settings, name, SHAPES[name.removeprefix("shape-")], with_flink=False)
    (WORK / "dead-letters.jsonl").unlink(missing_ok=True)
    yield from (per_cpu_second(name, samples), per_second(name, samples), peak_memory(name, samples))


SHAPE_WORKLOADS: dict[str, Workload] = {f"shape-{name}": shape for name in SHAPES}
