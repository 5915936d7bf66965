"""Judges a run by what the services hold. It reads no log or metric of enrichd."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from chaos.records import gives_a_row, is_bad, key

KINDS = (
    "lost",
    "invented",
    "wrong values",
    "keys without their last value",
    "partitions with lag",
    "twice",
    "rewritten",
    "letters twice",
)
# What a replay may do to a sink that is at least once.
REPLAYS = frozenset(["twice", "rewritten", "letters twice"])
KEYED = "latest"


@dataclass
class Findings:
    # For each kind of damage, the places that show it: a sink's name, and a record's number or a key.
    damage: dict
    allowed: frozenset

    @property
    def failures(self):
        return {kind: found for kind, found in self.damage.items() if found and kind not in self.allowed}


def check(records, sinks, sightings, letters, lags, allowed):
    """`sinks` has each sink's rows at the end. KEYED holds a row for each key, and the others every row written.

    `sightings` has, for some sinks, the (number, edition) pairs that a reader saw during the run. `letters` holds the
    numbers of the dead letters, and `lags` the group's lag by partition.
    """
    found = defaultdict(list)
    due = [n for n in range(records.count) if gives_a_row(n)]
    for sink, rows in sinks.items():
        for kind, place in check_sink(records, due, sink == KEYED, rows, sightings.get(sink, ())):
            found[kind].append((sink, place))
    for kind, n in check_counts(filter(is_bad, range(records.count)), Counter(letters)):
        found["letters twice" if kind == "twice" else kind].append(("letters", n))
    found["partitions with lag"] = [("source", partition) for partition, lag in lags.items() if lag]
    return Findings({kind: found[kind] for kind in KINDS}, allowed)


def check_sink(records, due, is_keyed, rows, sightings):
    numbers, editions, rewritten = [], {}, set()
    for row in rows:
        n, edition = row[0], row[-1]
        numbers.append(n)
        if row != records.row(n, edition or 0):
            yield "wrong values", n
        if editions.setdefault(n, edition) != edition:
            rewritten.add(n)
    # A keyed row that was seen may have made way for a later record's since.
    rewritten.update(n for n, edition in sightings if editions.setdefault(n, edition) != edition)
    yield from (("rewritten", n) for n in sorted(rewritten))
    if is_keyed:
        last = set({key(n): n for n in due}.values())
        yield from (("keys without their last value", k) for k in sorted(set(map(key, last ^ set(numbers)))))
    else:
        yield from check_counts(due, Counter(numbers))


def check_counts(due, written):
    due = set(due)
    yield from (("lost", n) for n in sorted(due - written.keys()))
    yield from (("invented", n) for n in sorted(written.keys() - due))
    yield from (("twice", n) for n, times in written.items() if times > 1)
