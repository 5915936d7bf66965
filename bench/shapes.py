"""The reference job on inputs and settings that it was not tuned to. These run on enrichd alone, and only when named."""

import json
from collections.abc import Callable
from dataclasses import replace
from random import Random

from bench import data
from bench.jobs import HEAVY, REFERENCE, Job, reference_job

ROWS = 10_000
PLAIN = reference_job(1_000_000, ROWS)
KEY = {"id": "KEY"}
TWO_WORKERS = ("--set", "parallelism.default=2")


def shaped(fields: Callable[[Random], dict[str, object]], count: int = PLAIN.count, escaped: bool = False) -> Job:
    def template(random: Random) -> str:
        return json.dumps(fields(random), ensure_ascii=escaped, separators=(",", ":")).replace('"KEY"', "%(key)d")

    return replace(PLAIN, records=data.events(data.uniform(ROWS), template), count=count)


def usual(random: Random) -> dict[str, object]:
    return {**KEY, **data.event_fields(random)}


def shuffled(random: Random) -> dict[str, object]:
    fields = list(usual(random).items())
    return dict(random.sample(fields, len(fields)))


def with_unknown_fields(random: Random) -> dict[str, object]:
    trace = {"spans": [{"id": random.randbytes(8).hex(), "ms": random.random()} for _ in range(4)], "sampled": True}
    return {"trace": trace, **usual(random), **{f"extra_{n}": data.name(random) for n in range(10)}}


def wide() -> Job:
    types = ["INT", "STRING", "DECIMAL(10, 2)", "TIMESTAMP(3)"] * 50
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(types))
    sql = f"CREATE TABLE source ({columns}) WITH ();\nCREATE TABLE sink ({columns}) WITH ();\nINSERT INTO sink SELECT * FROM source;\n"

    def fields(random: Random) -> dict[str, object]:
        four = [random.randrange(10**6), data.name(random), random.randrange(10**6) / 100, data.timestamp(random, 3)]
        return {f"c{n}": value for n, value in enumerate(four * 50)}

    return replace(shaped(fields, 100_000), sql=sql, tables={})


def keyed_by(condition: str, table: data.Table) -> Job:
    return replace(PLAIN, sql=REFERENCE.replace("e.id = d.ID", condition), tables={"side": table})


def text_key() -> Job:
    table = replace(
        data.side(ROWS),
        name="TEXT_KEYED",
        columns=data.SIDE_COLUMNS.replace("ID INT", "ID VARCHAR(20)"),
        key_format="customer-%d",
    )
    job = keyed_by("CONCAT('customer-', CAST(e.id AS STRING)) = d.ID", table)
    return replace(job, sql=job.sql.replace("side (\n    ID          INT", "side (ID STRING"))


SHAPES: dict[str, Job] = {
    "plain": PLAIN,
    "100-bytes": shaped(lambda random: dict(list(usual(random).items())[:5])),
    "100-kb": shaped(lambda random: usual(random) | {"name": (data.name(random) + " ").ljust(50, ".") * 2000}, 5_000),
    "200-columns": wide(),
    "shuffled-keys": shaped(shuffled),
    "unknown-fields": shaped(with_unknown_fields),
    "escaped-text": shaped(
        lambda random: usual(random) | {"name": f'"{data.name(random)}"\n订单已发货' * 3}, escaped=True
    ),
    "text-key": text_key(),
    "composite-key": keyed_by("e.id = d.ID AND CAST(MOD(e.id, 2) AS SMALLINT) = d.ABOOLEAN", data.side(ROWS)),
    "1-partition": replace(PLAIN, partitions=1),
    "200-partitions": replace(PLAIN, partitions=200),
    "a-tenth-bad": replace(
        shaped(lambda random: usual(random) | ({} if random.randrange(10) else {"dtdate": "2023-02-30"})),
        arguments=("--dead-letter", "dead-letters.jsonl"),
    ),
    "large-table": reference_job(5_000_000, 1_000_000),
    "lru": replace(PLAIN, cache="lru"),
    "no-cache": replace(PLAIN, cache="none", count=200_000),
    "two-workers": replace(PLAIN, arguments=TWO_WORKERS),
    "heavy": HEAVY,
    "heavy-two-workers": replace(HEAVY, arguments=TWO_WORKERS),
}
