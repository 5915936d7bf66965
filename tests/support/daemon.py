"""Runs the binary as a user would, in the test's own folder and a known environment."""

import itertools
import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.services import ROOT, variables
from support.waiting import wait_until

BINARY = Path(os.environ.get("TEST_BINARY", ROOT / "target/debug/enrichd")).resolve()


def json_lines(text):
    """The complete lines, parsed. Only \\n ends one: JSON may hold Unicode's other line breaks."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str

    @property
    def rows(self):
        return json_lines(self.stdout)


class Daemon:
    """A running enrichd. `stdout`, `stderr` and `rows` are what it has written so far."""

    def __init__(self, process, stdout_path, stderr_path):
        self.process = process
        self.pid = process.pid
        self._stdout_path, self._stderr_path = stdout_path, stderr_path

    @property
    def stdout(self):
        return self._stdout_path.read_bytes().decode(errors="replace")

    @property
    def stderr(self):
        return self._stderr_path.read_bytes().decode(errors="replace")

    @property
    def rows(self):
        return json_lines(self.stdout)

    @property
    def running(self):
        return self.process.poll() is None

    @property
    def peak_megabytes(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1000

    def wait_until(self, condition, what="the condition", timeout=90):
        """As support.wait_until, but gives up as soon as the daemon has exited."""

        def met():
            running = self.running
            value = condition()
            assert value or running, f"exit {self.process.returncode} while waiting for {what}:\n{self.stderr}"
            return value

        return wait_until(met, what, timeout)

    def wait_for_rows(self, count, timeout=90):
        self.wait_until(lambda: self.stdout.count("\n") >= count, f"{count} rows", timeout)
        return self.rows

    def wait_for_log(self, text, timeout=90):
        self.wait_until(lambda: text in self.stderr, f"{text!r} in the log", timeout)

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self, timeout=90, expect=None):
        result = Result(self.process.wait(timeout), self.stdout, self.stderr)
        assert expect in (None, result.returncode), f"exit {result.returncode}, not {expect}:\n{result.stderr}"
        return result

    def stop(self, timeout=90, expect=0):
        self.signal(signal.SIGTERM)
        return self.wait(timeout, expect)

    def kill(self):
        self.process.kill()
        return self.wait()


class Enrichd:
    """The environment has LANG=C, TZ=UTC and all of `scripts/services env`, so a job may say ${DB2_URL}.

    `env` adds to it, and a value of None removes a name.
    """

    def __init__(self, folder):
        self.folder = folder
        self.binary = BINARY
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C", "TZ": "UTC", **variables()}
        self._daemons = []
        self._numbers = itertools.count()

    def file(self, content, name=None):
        """Writes text, bytes or a list of JSON lines (each a value, or text as it is) and returns the path."""
        if isinstance(content, list):
            content = "".join(
                (row if isinstance(row, str) else json.dumps(row, ensure_ascii=False)) + "\n" for row in content
            )
        path = self.folder / (name or f"file-{next(self._numbers)}.jsonl")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def job(self, text, suffix=".sql"):
        return self.file(text, f"job-{next(self._numbers)}{suffix}")

    def start(self, *arguments, env=None, stdin="", stdout=None):
        """`stdout` may be subprocess.PIPE or a descriptor, to be read through `process` instead."""
        out, err = (self.folder / f"{stream}-{len(self._daemons)}.txt" for stream in ("stdout", "stderr"))
        environment = {name: str(value) for name, value in {**self.env, **(env or {})}.items() if value is not None}
        with self.file(stdin).open("rb") as source, out.open("wb") as rows, err.open("wb") as log:
            process = subprocess.Popen(
                [self.binary, *map(str, arguments)],
                cwd=self.folder,
                env=environment,
                stdin=source,
                stdout=rows if stdout is None else stdout,
                stderr=log,
            )
        self._daemons.append(Daemon(process, out, err))
        return self._daemons[-1]

    def run(self, *arguments, env=None, stdin="", expect=0, timeout=120):
        """Runs any command to its end, and checks its exit code unless `expect` is None."""
        return self.start(*arguments, env=env, stdin=stdin).wait(timeout, expect)

    def drain(self, job, *arguments, **options):
        """`enrichd run --until-end`, with rows as JSON."""
        return self.run("run", job, "--until-end", "--format", "json", *arguments, **options)

    def try_job(self, job, records, *arguments, tables=None, **options):
        """`enrichd try`, with rows as JSON. `job` is a path or a script, and `tables` maps names to lists of rows."""
        job = job if isinstance(job, Path) else self.job(job)
        files = [word for name, rows in (tables or {}).items() for word in ("--table", f"{name}={self.file(rows)}")]
        return self.run("try", job, "--input", self.file(records), "--format", "json", *files, *arguments, **options)

    def close(self):
        """Ends what still runs, and prints each log, which pytest shows if the test has failed."""
        for daemon in self._daemons:
            daemon.process.kill()
            print(f"--- exit {daemon.process.wait()}: {daemon.process.args[1:]}\n{daemon.stderr[-4000:]}")
