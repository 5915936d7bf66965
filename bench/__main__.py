import argparse
import os
import subprocess
import sys
import time
import traceback
from dataclasses import replace
from pathlib import Path

from bench import report
from bench.engines import ENRICHD, OTHER, WORK, Settings
from bench.store import say
from bench.workloads import EXACTLY_ONCE_WORKLOADS, LOOKUP_WORKLOADS, SHAPE_WORKLOADS, WORKLOADS
from support.services import ROOT

KNOWN = WORKLOADS | EXACTLY_ONCE_WORKLOADS | LOOKUP_WORKLOADS | SHAPE_WORKLOADS
GROUPS = {"exactly-once": EXACTLY_ONCE_WORKLOADS, "lookups": LOOKUP_WORKLOADS, "shapes": SHAPE_WORKLOADS}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description="Measures enrichd beside Apache Flink. Scripts, and logs that begin with their command, go to target/bench.",
    )
    parser.add_argument(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help=f"default: {', '.join(WORKLOADS)}, exactly-once. "
        + " ".join(f"`{word}` stands for {', '.join(names)}." for word, names in GROUPS.items()),
    )
    rivals = parser.add_mutually_exclusive_group()
    rivals.add_argument("--only", choices=["enrichd", "flink"], help="run one engine, and so compare no rows")
    rivals.add_argument(
        "--against", type=Path, metavar="BINARY", help="run in turns with this other enrichd, in place of Flink"
    )
    parser.add_argument("--binary", type=Path, help="the enrichd to measure; default: a release build of this checkout")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's size; default: 1")
    parser.add_argument("--repeats", type=int, default=3, help="measurements behind each median; default: 3")
    parser.add_argument(
        "--flink-seconds", type=float, default=40, help="the longest that a Flink job runs; default: 40"
    )
    parser.add_argument("--publish", action="store_true", help="write the table and the chart into docs/")
    arguments = parser.parse_args()
    is_one_enrichd = not arguments.against and arguments.only != "flink"
    words = arguments.workloads or [*WORKLOADS, *(["exactly-once"] if is_one_enrichd else [])]
    arguments.workloads = [name for word in words for name in GROUPS.get(word, [word])]
    if not is_one_enrichd and set(arguments.workloads) & set(EXACTLY_ONCE_WORKLOADS):
        parser.error("the exactly-once workloads have rivals of their own: leave out --against and --only flink")
    if not is_one_enrichd and set(arguments.workloads) & set(LOOKUP_WORKLOADS):
        parser.error("the lookup workloads measure one enrichd: leave out --against and --only flink")
    if arguments.against and arguments.publish:
        parser.error("--publish is for the figures beside Flink, not those of --against")
    if unknown := set(arguments.workloads) - set(KNOWN):
        parser.error(f"no workload is named {', '.join(unknown)}; there are {', '.join(KNOWN)}")
    if min(arguments.scale, arguments.repeats, arguments.flink_seconds) <= 0:
        parser.error("--scale, --repeats and --flink-seconds must be above 0")
    return arguments


def release_build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return Path(ROOT) / "target/release/enrichd"


def main() -> int:
    arguments = parse_arguments()
    binaries = {} if arguments.only == "flink" else {ENRICHD: (arguments.binary or release_build()).resolve()}
    if arguments.against:
        binaries[OTHER] = arguments.against.resolve()
    with_flink = arguments.only != "enrichd" and not arguments.against
    settings = Settings(binaries, with_flink, arguments.scale, arguments.repeats, arguments.flink_seconds)
    WORK.mkdir(parents=True, exist_ok=True)
    names = arguments.workloads
    results: dict[str, list[report.Figure]] = {}
    for name in names:
        say(name)
        started = time.monotonic()
        try:
            results[name] = [replace(figure, load=os.getloadavg()[0]) for figure in KNOWN[name](settings, name)]
            say(f"  took {time.monotonic() - started:.0f} s")
        except Exception:  # The other workloads are still worth their figures.
            say(f"  FAILED: {traceback.format_exc(limit=-1)}")
    print(f"{report.tables([figure for figures in results.values() for figure in figures])}\n\n{report.machine()}")
    if arguments.publish:
        report.publish(results, list(KNOWN))
    say(
        f"The servers keep running for the next run. To end them: SERVICES_PORT={os.environ['SERVICES_PORT']} scripts/services remove"
    )
    return 0 if len(results) == len(set(names)) else 1


sys.exit(main())
