"""A table changes at random while records flow, and the daemon, the topic and the database come and go.

Each value of a key is a larger number than the one before it. A record that was sent at some time must see the table as
it was no more than the mode's bound before that. LOOKUP_SEED and LOOKUP_ROUNDS give other and longer runs.
"""

import os
import random
import re
import signal
import time
from collections import defaultdict

import pytest

from support.lookups import ChangeTopic, Stream

KEYS = range(12)
BOUND = 1.5
FOLLOWS = {"lookup.max-staleness": "1500ms"}
TOPIC = FOLLOWS | {"lookup.changes": "changes"}
COLUMN = FOLLOWS | {"lookup.refresh.column": "changed", "lookup.refresh.interval": "200ms"}
MODES = {
    "none": {"lookup.cache-type": "NONE"},
    "lru": {"lookup.cache-type": "LRU", "lookup.cache.ttl": "1500ms"},
    "all": {"lookup.cache-type": "ALL", "lookup.cache-period": "300ms", "lookup.settle-time": 0} | FOLLOWS,
    "lru-topic": {"lookup.cache-type": "LRU"} | TOPIC,
    "all-topic": {"lookup.cache-type": "ALL", "lookup.settle-time": 0} | TOPIC,
    "lru-column": {"lookup.cache-type": "LRU"} | COLUMN,
    "all-column": {"lookup.cache-type": "ALL"} | COLUMN,
    "topic": FOLLOWS,
}


class Table:
    """`history` has each key's values, with a time at which the change was surely committed and in the topic."""

    def __init__(self, connection, changes):
        self.cursor, self.changes = connection.cursor(), changes
        self.cursor.execute("CREATE TABLE t (k INT PRIMARY KEY, v INT, changed DATETIME(6), KEY (changed))")
        self.history, self.count = defaultdict(lambda: [(None, 0.0)]), 0

    def change(self, key, deletes):
        self.count += 1
        old, new = self.history[key][-1][0], None if deletes else self.count
        if old == new:
            return
        self.cursor.execute(
            f"DELETE FROM t WHERE k = {key}" if deletes else f"REPLACE INTO t VALUES ({key}, {new}, NOW(6))"
        )
        self.changes.tell(old and (key, old), new and (key, new), key % 2)
        self.history[key].append((new, time.monotonic()))

    def values_since(self, key, moment):
        history = self.history[key]
        current = max(index for index, (_, at) in enumerate(history) if at <= moment)
        return [value for value, _ in history[current:]]


@pytest.mark.parametrize("mode", MODES)
def test_no_row_is_older_than_the_bound_of_its_mode(enrichd, kafka, oceanbase, relay, undo, mode):
    seeded = random.Random(f"{os.environ.get('LOOKUP_SEED', 16)} {mode}")
    changes, database = ChangeTopic(kafka, undo), relay(oceanbase.port)
    table = Table(undo.enter_context(oceanbase.connect()), changes)
    for key in KEYS:
        table.change(key, deletes=False)
    side = changes.options() if mode == "topic" else "'connector' = 'jdbc', " + oceanbase.options("t", database.port)
    # A static member takes its partition back at once after a crash.
    more = "SET 'table.events.properties.group.instance.id' = 'only';" + changes.declaration()
    running = Stream(enrichd, kafka, side, MODES[mode], more=more, constraint=", PRIMARY KEY (K) NOT ENFORCED")
    sent, runs = [], []

    def flow(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            # Only a reload finds a delete by a column. Key 0 keeps the table from being empty.
            key = seeded.choice(KEYS)
            table.change(key, deletes=seeded.random() < 0.2 and key > 0 and "column" not in mode)
            sent.extend((key, time.monotonic()) for key in KEYS)
            running.send(*KEYS)
            time.sleep(seeded.random() / 20)

    def catch_up():
        sent.append((0, time.monotonic()))
        running.send(0)
        running.wait_until(lambda: any(row["n"] == len(sent) - 1 for row in running.daemon.rows[-1:]))

    def outage(wire):
        wire.refusing = True
        wire.cut()
        flow(BOUND + 1)
        wire.refusing = False

    def restart():
        running.daemon.signal(seeded.choice([signal.SIGKILL, signal.SIGTERM]))
        flow(0.2)
        runs.append(running.daemon.wait())
        running.start()

    def reload():
        running.daemon.signal(signal.SIGHUP)

    faults = [lambda: outage(database), lambda: outage(changes.wire), restart, reload]
    catch_up()
    for _ in range(int(os.environ.get("LOOKUP_ROUNDS", 1))):
        for fault in seeded.sample(faults, len(faults)):
            fault()
            flow(0.5)
            catch_up()
    runs.append(running.daemon.stop())

    rows = [row for run in runs for row in run.rows]
    assert {row["n"] for row in rows} == set(range(len(sent)))
    bound = 0 if mode == "none" else BOUND
    if mode == "all":
        # Its rows are as old as the start of their load.
        bound += max(float(took) for run in runs for took in re.findall(r"seconds=(\S+)", run.stderr))
    for row in rows:
        key, sent_at = sent[row["n"]]
        assert row["V"] in table.values_since(key, sent_at - bound), f"record {row['n']} of key {key}"
