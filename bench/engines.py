"""Starts enrichd and Flink on a script, and reads their cost from the kernel."""

import functools
import itertools
import os
import re
import shlex
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from bench.store import say
from support.services import ROOT, fresh_name, variables

WORK = Path(ROOT) / "target/bench"
ENRICHD, FLINK = "enrichd", "Flink"
# The enrichd that --against names.
OTHER = "other"


@dataclass(frozen=True)
class Settings:
    binaries: dict[str, Path]
    """ENRICHD and OTHER, as far as they run."""
    with_flink: bool
    scale: float
    repeats: int
    flink_seconds: float

    @property
    def engines(self) -> list[str]:
        return [*self.binaries, *([FLINK] if self.with_flink else [])]

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


@dataclass(frozen=True)
class Sample:
    records: int
    cpu_seconds: float
    seconds: float
    peak_bytes: int = 0


class Process:
    """An engine at work, with its messages in a log file."""

    def __init__(self, command: list[str], log: Path, stdout: IO[bytes] | int) -> None:
        self.log, self.started = log, time.monotonic()
        environment = {"PATH": os.environ["PATH"], "TZ": "UTC", "IBM_DB_HOME": variables()["IBM_DB_HOME"]}
        with log.open("w") as messages:
            print(f"IBM_DB_HOME={environment['IBM_DB_HOME']}", shlex.join(command), file=messages, flush=True)
            self.child = subprocess.Popen(command, env=environment, cwd=WORK, stdout=stdout, stderr=messages)

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self.child.kill()
        self.child.wait()

    def failure(self) -> RuntimeError:
        return RuntimeError(f"see {self.log}, which ends:\n{self.log.read_text(errors='replace')[-1500:]}")

    def cpu_seconds(self) -> float:
        """Of all its threads, by the clock that clock_getcpuclockid(3) would name."""
        return time.clock_gettime(~self.child.pid << 3 | 2)

    def memory(self, field: str) -> int:
        found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self.child.pid}/status").read_text())
        return int(found[1]) * 1024 if found else 0

    def finish(self, records: int) -> Sample:
        # The peak is read while it runs: the one that wait4 reports starts from this process's own.
        peak = 0
        while not (ended := os.wait4(self.child.pid, os.WNOHANG))[0]:
            peak = max(peak, self.memory("VmHWM"))
            time.sleep(0.02)
        self.child.returncode = os.waitstatus_to_exitcode(ended[1])
        if self.child.returncode != 0:
            raise self.failure()
        return Sample(records, ended[2].ru_utime + ended[2].ru_stime, time.monotonic() - self.started, peak)


def start_enrichd(
    binary: Path, script: Path, arguments: list[str], stdout: IO[bytes] | int, group: str = ""
) -> Process:
    command = [str(binary), "run", str(script), "-p", f"GROUP={group or fresh_name('group')}", *arguments]
    return Process(command, script.with_suffix(".log"), stdout)


@functools.cache
def flink_class_path() -> str:
    classes, jars = WORK / "classes", os.environ["FLINK_CLASS_PATH"]
    javac = f"{os.environ['FLINK_JDK']}/bin/javac"
    sources = sorted((Path(ROOT) / "bench/flink").glob("*.java"))
    subprocess.run([javac, "-nowarn", "-proc:none", "-Xlint:none", "-cp", jars, "-d", classes, *sources], check=True)
    services = classes / "META-INF/services"
    services.mkdir(parents=True, exist_ok=True)
    (services / "org.apache.flink.table.factories.Factory").write_text("Stdout\nWholeTable\n")
    (services / "org.apache.flink.metrics.reporter.MetricReporterFactory").write_text("Runner$Progress\n")
    return f"{classes}:{jars}"


def start_flink(
    settings: Settings, jobs: list[tuple[Path, Path]], stdout: int = subprocess.DEVNULL, first_jars: str = ""
) -> Process:
    """Runs scripts one after another in one JVM. Each comes with the file that it prints to."""
    # The heap of a default task manager, and the collector that costs the least CPU.
    java = [
        f"{os.environ['FLINK_JDK']}/bin/java",
        "-Xmx512m",
        "-XX:+UseSerialGC",
        "-Dfile.encoding=UTF-8",
        "-Djava.net.preferIPv4Stack=true",
    ]
    java += [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("lang", "util", "time")]
    arguments = [str(settings.flink_seconds), *(str(path) for job in jobs for path in job)]
    class_path = ":".join(filter(None, [first_jars, flink_class_path()]))
    return Process([*java, "-cp", class_path, "Runner", *arguments], jobs[-1][0].with_suffix(".log"), stdout)


def warm_windows(script: Path, total: int, count: int, peak_bytes: int) -> list[Sample]:
    """Splits the last two fifths of a Flink job's time into equal windows. What comes before is its warm-up."""
    lines = [line.split() for line in Path(f"{script}.progress").read_text().splitlines()]
    points = [(int(records), float(cpu), float(wall)) for records, cpu, wall in lines if int(records) < total]
    warm = points[len(points) * 3 // 5 :]
    if len(warm) <= count:
        raise RuntimeError("Flink ended too soon to be measured: raise --scale")
    if (warm_up := warm[0][2] - points[0][2]) < 10:
        say(f"  Flink had only {warm_up:.0f} s to warm up, so this figure is unfair to it")
    edges = [warm[(len(warm) - 1) * window // count] for window in range(count + 1)]
    return [Sample(b[0] - a[0], b[1] - a[1], b[2] - a[2], peak_bytes) for a, b in itertools.pairwise(edges)]
