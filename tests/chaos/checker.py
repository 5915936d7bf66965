"""Judges a run by what the services hold. It reads no log or metric of enrichd."""

from collections import Counter
from dataclasses import dataclass

from chaos import records


@dataclass
class Findings:
    # Each fault's name, with the record numbers, keys or partitions that show it.
    faults: dict
    replays: int

    @property
    def failures(self):
        return {name: found for name, found in self.faults.items() if found}


def check(count, journal, latest, letters, lags):
    """`journal` is every row as often as it was written, and `latest` each key's row. `letters` holds the numbers of
    the dead letters, and `lags` the group's lag by partition."""
    written, set_aside, wrong = Counter(), Counter(letters), []
    for row in journal:
        written[row[0]] += 1
        if tuple(row) != records.row(row[0]):
            wrong.append(row[0])

    def is_due(n, bad):
        return 0 <= n < count and records.is_bad(n) == bad

    last = {records.key(n): n for n in range(count) if not records.is_bad(n)}
    found = {row[1]: tuple(row) for row in latest}
    faults = {
        "lost": [n for n in range(count) if n not in (set_aside if records.is_bad(n) else written)],
        "invented": [n for n in written if not is_due(n, False)] + [n for n in set_aside if not is_due(n, True)],
        "wrong values": wrong,
        "keys without their last value": [
            key for key in last.keys() | found.keys() if key not in last or found.get(key) != records.row(last[key])
        ],
        "partitions with lag": [partition for partition, lag in lags.items() if lag],
    }
    return Findings(faults, written.total() - len(written) + set_aside.total() - len(set_aside))
