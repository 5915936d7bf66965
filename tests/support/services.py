"""scripts/services, from Python."""

import functools
import shlex
import subprocess
import uuid
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def control(*arguments):
    done = subprocess.run([ROOT / "scripts/services", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@functools.cache
def variables():
    """The addresses and logins that `scripts/services env` prints."""
    return dict(word.split("=", 1) for word in shlex.split(control("env")) if word != "export")


@functools.cache
def require(service):
    control("start", service)


def fresh_name(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:10]}"


def sql_options(options):
    """The inside of a WITH clause."""
    return ", ".join("'{}' = '{}'".format(key, str(value).replace("'", "''")) for key, value in options.items())


class Faults:
    """Breaks a service, by its name in scripts/services. It is whole again when the test ends."""

    def __init__(self):
        self._touched = set()

    def _do(self, command, service):
        self._touched.add(service)
        control(command, service)

    def kill(self, service):
        self._do("down", service)

    def start(self, service):
        self._do("start", service)

    def freeze(self, service):
        self._do("freeze", service)

    def thaw(self, service):
        self._do("thaw", service)

    def cut(self, service):
        self._do("cut", service)

    def restore(self):
        while self._touched:
            service = self._touched.pop()
            control("thaw", service)
            control("start", service)
