import argparse
import os
import subprocess
import sys
import time
import traceback
from dataclasses import replace
from pathlib import Path

from bench import report
from bench.engines import ENRICHD, FLINK, WORK, Settings
from bench.store import say
from bench.workloads import SHAPE_WORKLOADS, WORKLOADS
from support.services import ROOT

KNOWN = WORKLOADS | SHAPE_WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description="Measures enrichd beside Apache Flink. Scripts, and logs that begin with their command, go to target/bench.",
    )
    parser.add_argument(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help=f"default: {', '.join(WORKLOADS)}. `shapes` stands for {', '.join(SHAPE_WORKLOADS)}",
    )
    parser.add_argument("--only", choices=["enrichd", "flink"], help="run one engine, and so compare no rows")
    parser.add_argument("--binary", type=Path, help="the enrichd to measure; default: a release build of this checkout")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's size; default: 1")
    parser.add_argument("--repeats", type=int, default=3, help="measurements behind each median; default: 3")
    parser.add_argument(
        "--flink-seconds", type=float, default=40, help="the longest that a Flink job runs; default: 40"
    )
    parser.add_argument("--publish", action="store_true", help="write the table and the chart into docs/")
    arguments = parser.parse_args()
    arguments.workloads = [
        name for word in arguments.workloads for name in (SHAPE_WORKLOADS if word == "shapes" else [word])
    ]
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
    engines = tuple(engine for engine in (ENRICHD, FLINK) if arguments.only in (None, engine.lower()))
    binary = arguments.binary or (release_build() if ENRICHD in engines else Path())
    settings = Settings(binary.resolve(), engines, arguments.scale, arguments.repeats, arguments.flink_seconds)
    WORK.mkdir(parents=True, exist_ok=True)
    names = arguments.workloads or list(WORKLOADS)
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
